//! The text of each [`Finding`].

use analysis::findings::{CpuPattern, Finding};
use model::units::{Count, HumanBytes, HumanDuration, Percent};

pub(crate) fn describe_finding(finding: &Finding) -> String {
    match *finding {
        Finding::Pending { ref reason } => describe_pending_reason(reason),
        Finding::OutOfMemory { limit_bytes } => {
            let limit = limit_bytes.map(|bytes| format!(" of {}", HumanBytes(bytes))).unwrap_or_default();
            format!("Killed at its memory limit{limit}. How much more it needs is unknown.")
        }
        Finding::Timeout { limit_seconds } => {
            let limit =
                limit_seconds.map(|seconds| format!(" of {}", HumanDuration(seconds.into()))).unwrap_or_default();
            format!("Killed at its time limit{limit}. How much longer it needs is unknown.")
        }
        Finding::StepOutOfMemory => "A step was killed at its memory limit.".into(),
        Finding::NodeFailure => "A node failed, through no fault of the job: submit it again.".into(),
        Finding::Failed { signal: Some(signal), .. } => format!("Killed by signal {signal}: see its output file."),
        Finding::Failed { exit_code: Some(code), .. } => format!("Failed with exit code {code}: see its output file."),
        Finding::Failed { .. } => "Failed: see its output file.".into(),
        Finding::CancelledBeforeStart => "Cancelled before it started.".into(),
        Finding::IdleNodes { active_count, node_count, ref idle_node_list } => {
            let active = if active_count == 1 { "one".into() } else { active_count.to_string() };
            let idle = if idle_node_list.is_empty() { String::new() } else { format!("; {idle_node_list} stood idle") };
            format!(
                "Only {active} of its {node_count} nodes worked{idle}. \
                 A program uses several nodes only through MPI or srun."
            )
        }
        Finding::CpuUsage { cpu_count, cpus_used, pattern } => describe_cpu_usage(cpu_count, cpus_used, pattern),
        Finding::SerialPhase { seconds, run_fraction } => format!(
            "A serial phase kept only one core busy for {}, {} of the run.",
            HumanDuration(seconds.round()),
            Percent(run_fraction)
        ),
        Finding::MemoryPartlyKnown { upper_bound_bytes } => format!(
            "With shared memory and file cache it held up to {}. `jobmeter record` tells the two apart.",
            HumanBytes(upper_bound_bytes)
        ),
        Finding::MemoryUnknown => {
            "Its memory peak is unknown. Add `jobmeter record` to the job script to measure it.".into()
        }
        Finding::MemoryFilledWithCache => {
            "Its memory filled up, but that may be file cache. `jobmeter record` tells the two apart.".into()
        }
        Finding::MemoryAboveRequest { peak_bytes, requested_bytes } => format!(
            "Its memory figure of {} is above the {} that it asked for.",
            HumanBytes(peak_bytes),
            HumanBytes(requested_bytes)
        ),
        Finding::MemoryNearLimit { ratio } => {
            format!("Came to {} of its memory limit: ask for more to be safe.", Percent(ratio))
        }
        Finding::MemoryOverrequested { peak_bytes, requested_bytes } => {
            format!("Asked for {} of memory and used {}.", HumanBytes(requested_bytes), HumanBytes(peak_bytes))
        }
        Finding::MemoryGrowth { start_bytes, end_bytes } => format!(
            "Its memory kept growing, from {} to {}: a leak, or a longer run will need more.",
            HumanBytes(start_bytes),
            HumanBytes(end_bytes)
        ),
        Finding::AllGpusIdle { gpu_count: Some(1) } => "Its GPU stood idle.".into(),
        Finding::AllGpusIdle { .. } => "All of its GPUs stood idle.".into(),
        Finding::SomeGpusIdle { idle_count, gpu_count, ref first_node } => {
            format!("{idle_count} of its {gpu_count} GPUs stood idle, the first on {first_node}.")
        }
        Finding::GpusUnderused { utilization } => {
            format!("Its GPUs were busy only {} of the time.", Percent(utilization))
        }
        Finding::TimeNearLimit { elapsed_seconds, limit_seconds } => {
            format!("{}: ask for more to be safe.", describe_run_time(elapsed_seconds, limit_seconds))
        }
        Finding::TimeOverrequested { elapsed_seconds, limit_seconds } => {
            format!("{}: shorter requests start sooner.", describe_run_time(elapsed_seconds, limit_seconds))
        }
        Finding::ProcessesKilled { process_count } => {
            format!("The kernel killed {} at the memory limit.", Count(process_count, "process"))
        }
        Finding::CpuThrottled { seconds } => format!("Its CPU quota held it back for {}.", HumanDuration(seconds)),
        Finding::RecordingStoppedEarly => {
            "The recording stopped early, to leave the job the last of its memory.".into()
        }
        Finding::NodesUnrecorded { ref node_list } => format!("The recording lacks {node_list}."),
        Finding::RecordingHasGaps => "The recording covers only part of the run.".into(),
        Finding::ProcessesLeftRunning { process_count } => {
            format!("It left {} running, counted up to now.", Count(process_count.into(), "process"))
        }
    }
}

fn describe_pending_reason(reason: &str) -> String {
    let explanation = match reason {
        "" => return "Waiting; the scheduler has given no reason yet.".into(),
        "Priority" => "for jobs of higher priority",
        "Resources" => "for free nodes; it is next in line",
        "Dependency" => "for another job",
        "DependencyNeverSatisfied" => "for a job that has failed, so it will never start",
        "BeginTime" => "for the start time that it asked for",
        "JobHeldUser" => "until you release it with `scontrol release`",
        "JobHeldAdmin" => "until an admin releases it",
        "JobArrayTaskLimit" => "for the array's limit of tasks at one time",
        "Reservation" => "for its reservation",
        _ if reason.starts_with("Partition") => "since its partition is closed or doesn't allow this request",
        _ if reason.starts_with("ReqNodeNotAvail") => "for nodes that are down or reserved",
        _ if reason.starts_with("QOS") || reason.starts_with("Assoc") => "at a limit of your account or QOS",
        _ => return format!("Waiting: {reason}."),
    };
    format!("Waiting {explanation} ({reason}).")
}

fn describe_cpu_usage(cpu_count: u32, cpus_used: f64, pattern: CpuPattern) -> String {
    let usage = format!("Asked for {} and kept {cpus_used:.1} busy", Count(cpu_count.into(), "CPU"));
    match pattern {
        CpuPattern::Oversubscribed => format!("{usage}: it starts more threads than it has CPUs."),
        CpuPattern::OneThreadPerCore { core_count } => format!(
            "Kept {cpus_used:.1} of its {} busy, with one thread on each: that is not waste.",
            Count(core_count.into(), "core")
        ),
        CpuPattern::GoodFit => format!("{usage}: a good fit."),
        CpuPattern::GpuBound => format!("{usage}, while the GPU did the work."),
        CpuPattern::Serial => format!("{usage}: the program looks serial."),
        CpuPattern::IoBound => format!("{usage}: it probably waits for reading and writing."),
        CpuPattern::Unobserved => "PBS saw no CPU time: it waited, or its processes detached.".into(),
        CpuPattern::PossiblyLost => format!("{usage}, though accounting can miss the CPU time of a killed job."),
        CpuPattern::MostlyIdle => format!("{usage}: it mostly waited."),
        CpuPattern::Underused => format!("{usage} on average."),
    }
}

fn describe_run_time(elapsed_seconds: u32, limit_seconds: u32) -> String {
    let elapsed = HumanDuration(elapsed_seconds.into());
    format!("Ran for {elapsed} of the {} that it asked for", HumanDuration(limit_seconds.into()))
}

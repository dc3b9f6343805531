//! The text of each [`SetupIssue`].

use model::SetupIssue;

const RECORD_FIX: &str = "Add `jobmeter record` to job scripts";

pub(crate) struct IssueText {
    pub problem: String,
    pub fix: String,
}

/// The fix for an issue that only a recording avoids.
fn suggest_recording() -> String {
    format!("{RECORD_FIX}.")
}

fn suggest_recording_or(admin_action: &str) -> String {
    format!("{RECORD_FIX}, or ask an admin to {admin_action}.")
}

pub(crate) fn describe_setup_issue(issue: SetupIssue) -> IssueText {
    let (problem, fix) = match issue {
        SetupIssue::NoAccountingDatabase => (
            "There is no accounting database, so a job is forgotten minutes after its end.",
            suggest_recording_or("set up slurmdbd"),
        ),
        SetupIssue::NoUsageGathering => (
            "Slurm gathers no usage, so memory is unknown.",
            suggest_recording_or("set JobAcctGatherType=jobacct_gather/cgroup"),
        ),
        SetupIssue::SampledMemory { interval_seconds } => (
            match interval_seconds {
                0 => "Memory is not sampled while a job runs, so every peak is unknown.",
                _ => &format!(
                    "Memory is sampled every {interval_seconds} s: shorter spikes are missed, \
                     and a shorter job's peak is unknown."
                ),
            },
            suggest_recording_or("use jobacct_gather/cgroup in Slurm 24.11 or later"),
        ),
        SetupIssue::PageCacheIncluded { is_configurable } => (
            "Memory peaks count file cache, so a job that reads or writes much seems to need all of its memory.",
            if is_configurable {
                suggest_recording_or("set JobAcctGatherParams=no_file_cache")
            } else {
                suggest_recording()
            },
        ),
        SetupIssue::SharedMemoryOmitted => (
            "Memory peaks leave out shared mappings and /dev/shm; a job that may have much of them \
             shows a lower bound.",
            suggest_recording_or("upgrade Slurm"),
        ),
        SetupIssue::SharedMemoryDoubleCounted => (
            "Memory that processes share is counted once for each of them.",
            suggest_recording_or("set JobAcctGatherParams=UsePss"),
        ),
        SetupIssue::DetachedCpuTimeLost => (
            "The CPU time of processes that detach from their parent is lost.",
            suggest_recording_or("use jobacct_gather/cgroup"),
        ),
        SetupIssue::LaterNodesOmitted => (
            "A step's tasks beyond its first node may count as no memory; such a peak is shown as unknown.",
            suggest_recording_or("upgrade Slurm"),
        ),
        SetupIssue::StepCpuTimeMissing => (
            "This release records no TotalCPU for srun steps; the sampled CPU time is used in its place.",
            suggest_recording_or("upgrade Slurm"),
        ),
        SetupIssue::CpuLayoutDiscarded => (
            "Slurm forgets a job's CPUs on each node minutes after its end.",
            format!("{RECORD_FIX}, run `jobmeter sync` from cron, or ask an admin to install the layout hook."),
        ),
        SetupIssue::NoJobHistory => (
            "The server forgets a job when it ends.",
            suggest_recording_or("set job_history_enable (Torque: keep_completed)"),
        ),
        SetupIssue::SessionPolling => (
            "Without the cgroups hook, PBS samples memory every 10 to 120 s, counts shared memory once for each \
             process, and loses detached processes. With it, peaks count file cache.",
            suggest_recording(),
        ),
        SetupIssue::AccountingLogsUnreadable => (
            "The accounting logs can't be read, so earlier runs of a rerun job, and jobs older than the history, \
             are unknown.",
            "Ask an admin for a copy of server_priv/accounting, and set JOBMETER_PBS_LOGS to it.".into(),
        ),
    };
    IssueText { problem: problem.into(), fix }
}

//! The text of each [`Reason`] for advice.

use analysis::advice::{CpuCause, CpuDecision, GpuDecision, MemoryDecision, Reason, TimeDecision};
use analysis::run_summary::PageCache;
use model::units::{Count, HumanBytes, HumanDuration, Percent};

pub(crate) fn describe_reason(reason: &Reason) -> String {
    match *reason {
        Reason::NoInformativeRun => "No run got far enough to show what it needs, so the request stays.".into(),
        Reason::CpuTimeUnknown => "CPUs stay: too few completed runs show their CPU time.".into(),
        Reason::Cpus { max_cpus_used, requested_count, decision } => describe_cpu_decision(
            decision,
            &format!("It kept at most {max_cpus_used:.1} of {requested_count} CPUs busy"),
        ),
        Reason::Memory { is_per_node, decision } => {
            describe_memory_decision(decision, if is_per_node { " on a node" } else { "" })
        }
        Reason::Time { max_elapsed_seconds, allows_for_fewer_cpus, decision } => {
            let cpu_clause = if allows_for_fewer_cpus { ", which allows for fewer CPUs" } else { "" };
            describe_time_decision(decision, HumanDuration(max_elapsed_seconds.into()), cpu_clause)
        }
        Reason::Gpus(GpuDecision::Reduce { active_count, requested_count, advised_count }) => {
            format!("It used {active_count} of {}: ask for {advised_count}.", Count(requested_count.into(), "GPU"))
        }
        Reason::Gpus(GpuDecision::KeepAllUsed) => "It used each of its GPUs: they stay.".into(),
        Reason::Gpus(GpuDecision::KeepUnknown) => {
            "GPUs stay: their use is unknown. `jobmeter record` in the script measures it.".into()
        }
    }
}

fn describe_cpu_decision(decision: CpuDecision, usage: &str) -> String {
    match decision {
        CpuDecision::Keep => format!("{usage}: CPUs stay."),
        CpuDecision::KeepRanks => {
            format!("{usage}, but CPU time alone is no reason to cut ranks or nodes: time a run with fewer.")
        }
        CpuDecision::Reduce { advised_count, cause } => {
            let cause_clause = match cause {
                Some(CpuCause::WaitsForGpu) => ", since it waits for its GPU",
                Some(CpuCause::WaitsForIo) => ", since it waits for reading and writing",
                Some(CpuCause::IdleThreads) => ", so each rank needs fewer",
                Some(CpuCause::Serial) => ", so the program looks serial",
                None => "",
            };
            format!("{usage}{cause_clause}: ask for {advised_count}.")
        }
    }
}

fn describe_page_cache(page_cache: PageCache) -> &'static str {
    match page_cache {
        PageCache::Included => ", file cache included",
        PageCache::Possible => ", perhaps with file cache",
        PageCache::Excluded => "",
    }
}

fn describe_memory_decision(decision: MemoryDecision, node_clause: &str) -> String {
    match decision {
        MemoryDecision::RaiseAfterKill { limit_bytes, killed_count, advised_bytes } => format!(
            "Memory ran out at {}{node_clause} in {}; the true need is unknown, so try {}.",
            HumanBytes(limit_bytes),
            Count(killed_count as u64, "run"),
            HumanBytes(advised_bytes)
        ),
        MemoryDecision::Keep { peak_bytes, page_cache } => format!(
            "Memory reached up to {}{node_clause}{}: the request stays.",
            HumanBytes(peak_bytes),
            describe_page_cache(page_cache)
        ),
        MemoryDecision::RaiseNearLimit { peak_bytes, advised_bytes } => format!(
            "Memory peaked at {}, too near the request: ask for {}.",
            HumanBytes(peak_bytes),
            HumanBytes(advised_bytes)
        ),
        MemoryDecision::Reduce { peak_bytes, advised_bytes, is_sampled, page_cache } => format!(
            "Memory peaked at {}{node_clause}{}{}: ask for {}, with {} headroom.",
            HumanBytes(peak_bytes),
            if is_sampled { " in samples, which can miss a spike" } else { "" },
            describe_page_cache(page_cache),
            HumanBytes(advised_bytes),
            Percent(advised_bytes as f64 / peak_bytes as f64 - 1.0)
        ),
        MemoryDecision::RaiseAboveRequest { peak_bytes, advised_bytes } => format!(
            "Memory reached {}{node_clause}, above the request: ask for {}.",
            HumanBytes(peak_bytes),
            HumanBytes(advised_bytes)
        ),
        MemoryDecision::KeepUnknown => {
            "Memory stays: its peak is unknown or doubtful. `jobmeter record` in the script measures it.".into()
        }
    }
}

fn describe_time_decision(decision: TimeDecision, max_elapsed: HumanDuration, cpu_clause: &str) -> String {
    match decision {
        TimeDecision::RaiseAfterTimeout { timeout_count, advised_seconds } => format!(
            "Time ran out after {max_elapsed} in {}; the true need is unknown, so try {}.",
            Count(timeout_count as u64, "run"),
            HumanDuration(advised_seconds.into())
        ),
        TimeDecision::RaiseNearLimit { advised_seconds } => format!(
            "It ran for up to {max_elapsed}, too near the limit: ask for {}{cpu_clause}.",
            HumanDuration(advised_seconds.into())
        ),
        TimeDecision::KeepUnfinished => "Time stays: a run that didn't finish may have needed longer.".into(),
        TimeDecision::Keep => format!("It ran for up to {max_elapsed}: the time limit stays."),
        TimeDecision::Reduce { advised_seconds } => {
            format!("It ran for up to {max_elapsed}: ask for {}{cpu_clause}.", HumanDuration(advised_seconds.into()))
        }
    }
}

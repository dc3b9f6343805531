//! The findings, each with its evidence.

#![allow(missing_docs, reason = "the fields' names state their meaning and unit")]

use model::Text;

/// How much a finding matters, the most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The job, or a part of it, failed.
    Error,
    /// Resources are wasted, or a limit is near.
    Warning,
    /// A remark.
    Info,
    /// The request fits.
    Good,
}

/// What a job's mean CPU usage suggests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CpuPattern {
    /// It used more cores than it was allocated.
    Oversubscribed,
    /// Its cores were busy, each with one of its hardware threads.
    OneThreadPerCore { core_count: u32 },
    /// Its CPUs were busy.
    GoodFit,
    /// The GPUs did the work.
    GpuBound,
    /// One task used about one of several cores.
    Serial,
    /// Low usage, with a high I/O rate.
    IoBound,
    /// See [`crate::figures::Figures::is_cpu_time_unreliable`].
    Unobserved,
    /// Accounting loses the CPU time of a killed step's children.
    PossiblyLost,
    /// It used only a small fraction of one core.
    MostlyIdle,
    /// Low usage, with no evident cause.
    Underused,
}

/// One statement about a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// `reason` is the scheduler's, and may be empty.
    Pending { reason: Text },
    /// The job was killed at its memory limit.
    OutOfMemory { limit_bytes: Option<u64> },
    /// The job was killed at its time limit.
    Timeout { limit_seconds: Option<u32> },
    /// A step was killed at its memory limit, and the job has another state.
    StepOutOfMemory,
    /// A node failed, or did not boot.
    NodeFailure,
    /// Each is set only if it is not zero.
    Failed { signal: Option<i32>, exit_code: Option<i32> },
    /// The job was cancelled while pending.
    CancelledBeforeStart,
    /// `idle_node_list` is empty unless the idle nodes are known.
    IdleNodes { active_count: u32, node_count: u32, idle_node_list: Text },
    /// `cpus_used` is the mean over the run.
    CpuUsage { cpu_count: u32, cpus_used: f64, pattern: CpuPattern },
    /// Only one core was busy for this part of a parallel run.
    SerialPhase { seconds: f64, run_fraction: f64 },
    /// Accounting cannot tell shared memory from page cache.
    MemoryPartlyKnown { upper_bound_bytes: u64 },
    /// The job has ended without a usable memory peak.
    MemoryUnknown,
    /// The peak reached the limit, but includes page cache.
    MemoryFilledWithCache,
    /// The peak exceeds the request.
    MemoryAboveRequest { peak_bytes: u64, requested_bytes: u64 },
    /// `ratio` is the peak divided by the request.
    MemoryNearLimit { ratio: f64 },
    /// The upper bound of a completed job is far below its request.
    MemoryOverrequested { peak_bytes: u64, requested_bytes: u64 },
    /// Memory grew steadily over the recording.
    MemoryGrowth { start_bytes: u64, end_bytes: u64 },
    /// The mean utilization over all GPUs is near zero.
    AllGpusIdle { gpu_count: Option<u32> },
    /// `gpu_count` counts the recorded GPUs, and `first_node` has the first idle one.
    SomeGpusIdle { idle_count: usize, gpu_count: usize, first_node: Text },
    /// No GPU is known to be idle, but the mean `utilization` (0 to 1) is low.
    GpusUnderused { utilization: f64 },
    /// A completed job used almost all of its time limit.
    TimeNearLimit { elapsed_seconds: u32, limit_seconds: u32 },
    /// A completed job used a small part of its time limit.
    TimeOverrequested { elapsed_seconds: u32, limit_seconds: u32 },
    /// The kernel killed processes at the memory limit, and the job went on.
    ProcessesKilled { process_count: u64 },
    /// The cgroup's CPU quota throttled the job; `seconds` is the maximum over its nodes.
    CpuThrottled { seconds: f64 },
    /// A probe exited to release its memory to the job.
    RecordingStoppedEarly,
    /// The nodes in `node_list` have no samples.
    NodesUnrecorded { node_list: Text },
    /// Part of the run has no samples.
    RecordingHasGaps,
    /// The command of `jobmeter run` left daemons behind.
    ProcessesLeftRunning { process_count: u32 },
}

impl Finding {
    /// The identifier that scripts match on. A released code never changes, and several variants may share one.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Pending { .. } => "pending",
            Self::OutOfMemory { .. } | Self::StepOutOfMemory | Self::ProcessesKilled { .. } => "out_of_memory",
            Self::Timeout { .. } => "timeout",
            Self::NodeFailure => "node_failure",
            Self::Failed { .. } => "failed",
            Self::CancelledBeforeStart => "cancelled_before_start",
            Self::IdleNodes { .. } => "node_idle",
            Self::CpuUsage { pattern, .. } => match pattern {
                CpuPattern::Oversubscribed => "cpu_oversubscribed",
                CpuPattern::OneThreadPerCore { .. } | CpuPattern::GoodFit => "cpu_good_fit",
                CpuPattern::GpuBound => "gpu_bound",
                CpuPattern::Serial => "cpu_serial",
                CpuPattern::IoBound => "io_wait",
                CpuPattern::Unobserved | CpuPattern::PossiblyLost => "cpu_time_unreliable",
                CpuPattern::MostlyIdle | CpuPattern::Underused => "cpu_idle",
            },
            Self::SerialPhase { .. } => "cpu_serial",
            Self::MemoryPartlyKnown { .. } | Self::MemoryUnknown | Self::MemoryFilledWithCache => "memory_unknown",
            Self::MemoryAboveRequest { .. } => "memory_above_request",
            Self::MemoryNearLimit { .. } => "memory_near_limit",
            Self::MemoryOverrequested { .. } => "memory_overrequested",
            Self::MemoryGrowth { .. } => "memory_growth",
            Self::AllGpusIdle { .. } | Self::SomeGpusIdle { .. } => "gpu_idle",
            Self::GpusUnderused { .. } => "gpu_underused",
            Self::TimeNearLimit { .. } => "time_near_limit",
            Self::TimeOverrequested { .. } => "time_overrequested",
            Self::CpuThrottled { .. } => "cpu_throttled",
            Self::RecordingStoppedEarly | Self::NodesUnrecorded { .. } | Self::RecordingHasGaps => {
                "recording_incomplete"
            }
            Self::ProcessesLeftRunning { .. } => "processes_left_running",
        }
    }

    /// How much the finding matters.
    pub fn severity(&self) -> Severity {
        match self {
            Self::OutOfMemory { .. }
            | Self::Timeout { .. }
            | Self::StepOutOfMemory
            | Self::NodeFailure
            | Self::Failed { .. }
            | Self::ProcessesKilled { .. } => Severity::Error,
            Self::CpuUsage { pattern: CpuPattern::OneThreadPerCore { .. } | CpuPattern::GoodFit, .. } => Severity::Good,
            Self::CpuUsage {
                pattern: CpuPattern::GpuBound | CpuPattern::Unobserved | CpuPattern::PossiblyLost,
                ..
            }
            | Self::Pending { .. }
            | Self::CancelledBeforeStart
            | Self::MemoryPartlyKnown { .. }
            | Self::MemoryUnknown
            | Self::MemoryFilledWithCache
            | Self::TimeOverrequested { .. }
            | Self::RecordingStoppedEarly
            | Self::NodesUnrecorded { .. }
            | Self::RecordingHasGaps
            | Self::ProcessesLeftRunning { .. } => Severity::Info,
            Self::IdleNodes { .. }
            | Self::CpuUsage { .. }
            | Self::SerialPhase { .. }
            | Self::MemoryAboveRequest { .. }
            | Self::MemoryNearLimit { .. }
            | Self::MemoryOverrequested { .. }
            | Self::MemoryGrowth { .. }
            | Self::AllGpusIdle { .. }
            | Self::SomeGpusIdle { .. }
            | Self::GpusUnderused { .. }
            | Self::TimeNearLimit { .. }
            | Self::CpuThrottled { .. } => Severity::Warning,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_of_cpu_usage_depends_on_its_pattern() {
        let patterns = [CpuPattern::Serial, CpuPattern::IoBound, CpuPattern::MostlyIdle];
        let codes = patterns.map(|pattern| Finding::CpuUsage { cpu_count: 4, cpus_used: 1.0, pattern }.code());
        assert_eq!(codes, ["cpu_serial", "io_wait", "cpu_idle"]);
    }
}

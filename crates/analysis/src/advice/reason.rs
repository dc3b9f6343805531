//! Why advice changes or keeps each resource. Memory amounts are bytes on each node, and times are seconds.

#![allow(missing_docs, reason = "the fields' names and the module's units document them")]

use crate::run_summary::PageCache;

/// The decision on one resource.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// No run got far enough to show what it needs.
    NoInformativeRun,
    /// Too few completed runs have a CPU time.
    CpuTimeUnknown,
    /// `max_cpus_used` is the highest mean of any run.
    Cpus {
        max_cpus_used: f64,
        requested_count: u32,
        decision: CpuDecision,
    },
    /// With `is_per_node`, the job has several nodes.
    Memory {
        is_per_node: bool,
        decision: MemoryDecision,
    },
    /// `allows_for_fewer_cpus`: the advised limit is stretched, since the CPUs are cut.
    Time {
        max_elapsed_seconds: u32,
        allows_for_fewer_cpus: bool,
        decision: TimeDecision,
    },
    Gpus(GpuDecision),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CpuDecision {
    Keep,
    /// Fewer CPUs would mean fewer ranks or nodes, which CPU time alone cannot justify.
    KeepRanks,
    Reduce {
        advised_count: u32,
        cause: Option<CpuCause>,
    },
}

/// Why a job leaves CPUs idle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CpuCause {
    WaitsForGpu,
    WaitsForIo,
    /// Each rank has more CPUs than it uses.
    IdleThreads,
    Serial,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryDecision {
    /// Runs were killed at `limit_bytes`, so their need is unknown.
    RaiseAfterKill {
        limit_bytes: u64,
        killed_count: usize,
        advised_bytes: u64,
    },
    /// The request fits the peak.
    Keep {
        peak_bytes: u64,
        page_cache: PageCache,
    },
    /// The peak is too near the request.
    RaiseNearLimit {
        peak_bytes: u64,
        advised_bytes: u64,
    },
    Reduce {
        peak_bytes: u64,
        advised_bytes: u64,
        is_sampled: bool,
        page_cache: PageCache,
    },
    /// An unreliable peak is above the request, which the scheduler did not enforce.
    RaiseAboveRequest {
        peak_bytes: u64,
        advised_bytes: u64,
    },
    /// The peak is unknown or unreliable.
    KeepUnknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeDecision {
    /// Runs were killed at their limit, so their need is unknown.
    RaiseAfterTimeout {
        timeout_count: usize,
        advised_seconds: u32,
    },
    RaiseNearLimit {
        advised_seconds: u32,
    },
    /// A run that did not finish may have needed longer.
    KeepUnfinished,
    Keep,
    Reduce {
        advised_seconds: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GpuDecision {
    Reduce { active_count: u32, requested_count: u32, advised_count: u32 },
    KeepAllUsed,
    KeepUnknown,
}

//! The totals that a job used.

use serde::{Deserialize, Serialize};

use crate::{JobTotals, named_enum};

named_enum! {
    /// Where a memory peak comes from.
    #[derive(Serialize, Deserialize)]
    MemorySource {
        /// The scheduler's accounting.
        Accounting = "accounting",
        /// A recording or a monitor.
        Measured = "measured",
    }
}

named_enum! {
    /// How completely a memory peak was observed, most complete first.
    #[derive(Serialize, Deserialize)]
    Sampling {
        /// From a high-water mark, so no spike was missed.
        Complete = "complete",
        /// The maximum of many samples.
        Sampled = "sampled",
        /// As `Sampled`, but much shared memory or page cache is only in the upper bound.
        Partial = "partial",
        /// Too few samples, or none for a part of the job: only a lower bound.
        Sparse = "sparse",
    }
}

/// What a whole job used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceUsage {
    /// User and system time.
    pub cpu_seconds: Option<f64>,
    /// Of all nodes together.
    pub memory_peak_bytes: Option<u64>,
    /// The highest sum that the source's figures allow. It bounds the job only if they missed no spike.
    pub memory_upper_bound_bytes: Option<u64>,
    /// As `memory_upper_bound_bytes`, for the fullest of several nodes.
    pub node_memory_upper_bound_bytes: Option<u64>,
    /// Where the memory figures come from.
    pub memory_source: Option<MemorySource>,
    /// Whether the memory figures include the page cache.
    pub includes_page_cache: Option<bool>,
    /// How completely the memory peak was observed.
    pub sampling: Option<Sampling>,
    /// Consumed by the job's nodes, according to accounting.
    pub energy_joules: Option<u64>,
    /// The mean over the job's GPUs, 0 to 1.
    pub gpu_utilization: Option<f64>,
    /// The sum over the job's GPUs.
    pub gpu_memory_peak_bytes: Option<u64>,
    /// An upper bound on the nodes that did any work, where that is fewer than were allocated.
    pub active_node_count: Option<u32>,
    /// As `active_node_count`, for GPUs.
    pub active_gpu_count: Option<u32>,
    /// The totals that the metric registry defines, such as disk I/O.
    pub totals: JobTotals,
}

impl ResourceUsage {
    /// Replaces every memory figure by that of `other`, since they are consistent only as a set.
    pub fn copy_memory_from(&mut self, other: &ResourceUsage) {
        self.memory_peak_bytes = other.memory_peak_bytes;
        self.memory_upper_bound_bytes = other.memory_upper_bound_bytes;
        self.node_memory_upper_bound_bytes = other.node_memory_upper_bound_bytes;
        self.memory_source = other.memory_source;
        self.includes_page_cache = other.includes_page_cache;
        self.sampling = other.sampling;
    }
}

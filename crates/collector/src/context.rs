//! The interface between a meter and its collectors.

use std::time::{Duration, Instant};

use model::{MIB, NodeValues, Sample};

use crate::cgroup::{Cgroup, MemoryCharge};
use crate::kernel_file::ReadBuffer;
use crate::process_table::ProcessTable;

/// Kernel memory counts as unreclaimable up to this, plus 1% of the job's memory. The rest is mostly reclaimable slab.
const BASE_KERNEL_BYTES: u64 = MIB;

/// The source of a group of metrics.
///
/// The meter applies each metric's [`model::Aggregation`], so a collector writes only what it has read: counters and
/// high-water marks are kept from decreasing, and a peak is the maximum since the previous sample.
pub(crate) trait Collector {
    /// Runs at every poll, after the process table was refreshed. `values` holds the previous poll's values, and
    /// those that earlier collectors have written in this one. It must be cheap, and should not allocate.
    fn poll(&mut self, context: &mut PollContext, values: &mut NodeValues);

    /// Adds the values that are needed only when a sample is taken, which is less often.
    fn write_sample(&mut self, _context: &mut PollContext, _sample: &mut Sample) {}
}

/// The state that a meter's collectors share.
pub(crate) struct PollContext {
    pub table: ProcessTable,
    pub cgroup: Option<Cgroup>,
    pub buffer: ReadBuffer,
    /// When the meter was created.
    pub started_at: Instant,
    /// The time between the last two polls.
    pub poll_interval: Option<Duration>,
    /// The values before the current poll.
    pub previous_values: NodeValues,
    /// The latest reading of the cgroup's memory.
    pub memory_charge: Option<MemoryCharge>,
    pub memory_limit_bytes: Option<u64>,
}

impl PollContext {
    pub fn new(cgroup: Option<Cgroup>) -> Self {
        let mut buffer = ReadBuffer::new();
        Self {
            table: ProcessTable::default(),
            memory_limit_bytes: cgroup.as_ref().and_then(|cgroup| cgroup.read_memory_limit(&mut buffer)),
            cgroup,
            buffer,
            started_at: Instant::now(),
            poll_interval: None,
            previous_values: NodeValues::default(),
            memory_charge: None,
        }
    }

    /// The memory left under the job's limit, or `None` unless this process is charged to a job that has one.
    pub fn compute_headroom_bytes(&self) -> Option<u64> {
        if !self.table.contains(std::process::id()) {
            return None;
        }
        let MemoryCharge { unreclaimable_bytes, kernel_bytes, .. } = self.memory_charge?;
        let kernel_bytes = kernel_bytes.min(BASE_KERNEL_BYTES + unreclaimable_bytes / 100);
        Some(self.memory_limit_bytes?.saturating_sub(unreclaimable_bytes + kernel_bytes))
    }
}

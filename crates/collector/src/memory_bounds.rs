//! Computes a lower and an upper bound on the memory peak.
//!
//! Polling misses what happens between two polls, and a cgroup's high-water mark includes the page cache. Each
//! process's own high-water mark, and the page faults and I/O since the previous poll, close most of the gap.

use std::time::{Duration, Instant};

use model::MIB;

use crate::cgroup::MemoryCharge;
use crate::process_table::{Process, ProcessTable};

/// The approximate precision of the kernel's RSS counters.
const RSS_PRECISION_BYTES: u64 = 2 * MIB;
/// The page faults that explain a rise of a cgroup's high-water mark may appear 2 s after it.
const MAX_COUNTER_LAG: Duration = Duration::from_secs(3);
/// A bound from delayed counters is used only if it exceeds the known peak by this much.
const MIN_DELAYED_INCREASE_BYTES: u64 = MIB;

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct MemoryBounds {
    pub lower: u64,
    pub upper: u64,
}

impl MemoryBounds {
    pub fn map(self, convert: impl Fn(u64) -> u64) -> Self {
        Self { lower: convert(self.lower), upper: convert(self.upper) }
    }
}

/// Uses each process's high-water mark, and the job's memory at the previous and at the current poll.
pub(crate) fn compute_process_bounds(table: &ProcessTable, previous_bytes: u64, current_bytes: u64) -> MemoryBounds {
    let mut bounds = MemoryBounds { lower: current_bytes, upper: current_bytes };
    let get_shmem_bytes = |process: &Process| process.memory.shmem_bytes.max(process.previous_memory.shmem_bytes);
    let max_shmem_bytes = table.iter_measured().map(get_shmem_bytes).max().unwrap_or(0);
    for process in table.iter_measured() {
        let process_bytes = process.memory.unreclaimable_bytes();
        // The pages that it has released may be mapped by other processes, and so be counted already.
        let may_share = process.stat.is_fork || get_shmem_bytes(process) > 0;
        let unmapped_shmem_bytes = if may_share { max_shmem_bytes - process.memory.shmem_bytes } else { 0 };
        let counted_bytes = process_bytes + process.shared_anonymous_bytes + unmapped_shmem_bytes;
        // Temporary file mappings raise the high-water mark too.
        if process.peak_bytes < counted_bytes + RSS_PRECISION_BYTES {
            continue;
        }
        bounds.upper += process.peak_bytes - counted_bytes;
        let has_peaked = process.memory.high_water_bytes > process.previous_memory.high_water_bytes;
        if has_peaked && !(process.is_new() && process.stat.is_fork) {
            let other_process_bytes = previous_bytes
                .saturating_sub(process.previous_memory.unreclaimable_bytes())
                .min(current_bytes.saturating_sub(process_bytes));
            bounds.lower = bounds.lower.max(other_process_bytes.saturating_sub(max_shmem_bytes) + process.peak_bytes);
        }
    }
    bounds
}

/// The change of a cgroup's memory between two polls.
pub(crate) struct ChargeDelta {
    pub previous: MemoryCharge,
    pub current: MemoryCharge,
    /// Bytes read and written, which bound the page cache that was allocated and freed in between.
    pub io_bytes: u64,
    pub has_transparent_huge_pages: bool,
}

impl ChargeDelta {
    fn has_high_water_risen(&self) -> bool {
        self.current.high_water_bytes > self.previous.high_water_bytes
    }

    fn compute_bounds(&self, process_bounds: MemoryBounds) -> MemoryBounds {
        let Self { previous, current, io_bytes, .. } = self;
        let Some(high_water_bytes) = current.high_water_bytes else { return process_bounds };
        let fault_bound = previous.unreclaimable_bytes + current.faulted_bytes.saturating_sub(previous.faulted_bytes);
        let non_cache_peak = if self.has_high_water_risen() {
            let max_cache_bytes = current.cache_bytes.max(previous.cache_bytes + io_bytes);
            // While memory changes fast, memory.stat lags the charge, and the difference appears as kernel memory.
            high_water_bytes.saturating_sub(max_cache_bytes + current.kernel_bytes.min(previous.kernel_bytes))
        } else {
            0
        };
        let lower = process_bounds.lower.max(non_cache_peak.min(fault_bound));
        // Files in /dev/shm are written without page faults.
        let uncached_io_bytes = io_bytes.saturating_sub(current.cache_bytes.saturating_sub(previous.cache_bytes));
        let upper = if current.counts_huge_page_faults || !self.has_transparent_huge_pages {
            (fault_bound + uncached_io_bytes).max(process_bounds.upper).max(non_cache_peak).min(high_water_bytes)
        } else {
            high_water_bytes
        };
        MemoryBounds { lower, upper: upper.max(lower) }
    }
}

/// A period in which a cgroup's high-water mark keeps rising.
struct GrowthPeriod {
    initial_charge: MemoryCharge,
    io_bytes: u64,
    last_rise_at: Instant,
}

/// Evaluates a whole period of growth as well as each poll, since the counters that explain a rise may be delayed.
#[derive(Default)]
pub(crate) struct GrowthTracker(Option<GrowthPeriod>);

impl GrowthTracker {
    pub fn compute_bounds(
        &mut self,
        delta: &ChargeDelta,
        process_bounds: MemoryBounds,
        known_peak_bytes: u64,
    ) -> MemoryBounds {
        if delta.has_high_water_risen() {
            let now = Instant::now();
            let new_period = GrowthPeriod { initial_charge: delta.previous, io_bytes: 0, last_rise_at: now };
            self.0.get_or_insert(new_period).last_rise_at = now;
        }
        let mut bounds = delta.compute_bounds(process_bounds);
        if let Some(period) = &mut self.0 {
            period.io_bytes += delta.io_bytes;
            let period_delta = ChargeDelta { previous: period.initial_charge, io_bytes: period.io_bytes, ..*delta };
            let period_lower = period_delta.compute_bounds(process_bounds).lower;
            if period_lower > known_peak_bytes + MIN_DELAYED_INCREASE_BYTES {
                bounds.lower = bounds.lower.max(period_lower);
            }
            bounds.upper = bounds.upper.max(period_lower);
        }
        self.0.take_if(|period| period.last_rise_at.elapsed() > MAX_COUNTER_LAG);
        bounds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_charge([unreclaimable, cache, high_water, faulted]: [u64; 4]) -> MemoryCharge {
        MemoryCharge {
            unreclaimable_bytes: unreclaimable * MIB,
            cache_bytes: cache * MIB,
            high_water_bytes: Some(high_water * MIB),
            faulted_bytes: faulted * MIB,
            ..MemoryCharge::default()
        }
    }

    /// The bounds for a change from 10 MiB without page cache to `current_mib`, as in [`build_charge`].
    fn compute_bounds_mib(current_mib: [u64; 4], io_mib: u64) -> (u64, u64) {
        let current = build_charge(current_mib);
        let previous = build_charge([10, 0, 10, 10]);
        let delta = ChargeDelta { previous, current, io_bytes: io_mib * MIB, has_transparent_huge_pages: false };
        let polled_bytes = current.unreclaimable_bytes;
        let bounds = delta.compute_bounds(MemoryBounds { lower: polled_bytes, upper: polled_bytes });
        (bounds.lower / MIB, bounds.upper / MIB)
    }

    #[test]
    fn lagging_counters_do_not_reduce_a_spike() {
        let previous = MemoryCharge { kernel_bytes: 80 * MIB, ..build_charge([300, 0, 380, 300]) };
        let current = build_charge([0, 0, 800, 800]);
        let delta = ChargeDelta { previous, current, io_bytes: 0, has_transparent_huge_pages: false };
        assert_eq!(delta.compute_bounds(MemoryBounds::default()).lower, 800 * MIB);
    }

    #[test]
    fn spike_is_distinguished_from_page_cache() {
        assert_eq!(compute_bounds_mib([10, 0, 810, 810], 0), (810, 810));
        assert_eq!(compute_bounds_mib([100, 1000, 1100, 100], 1000), (100, 100));
        // A process that started and exited between two polls wrote a file and deleted it.
        assert_eq!(compute_bounds_mib([10, 0, 1010, 12], 0), (12, 1010));
    }
}

//! The job's current memory and the bounds on its peak, from its cgroup and its processes together.

use model::{Metric, NodeValues};

use crate::context::{Collector, PollContext};
use crate::kernel_file::ReadBuffer;
use crate::memory_bounds::{ChargeDelta, GrowthTracker, MemoryBounds, compute_process_bounds};
use crate::process_table::ProcessTable;
use crate::shared_pages::{self, PssBudget, SharedPageTracker};

#[derive(Default)]
struct MemoryReading {
    current_bytes: u64,
    peak_bounds: MemoryBounds,
}

pub(crate) struct MemoryCollector {
    pub shared_pages: SharedPageTracker,
    growth: GrowthTracker,
    has_transparent_huge_pages: bool,
    /// The highest lower bound so far.
    pub peak_bytes: u64,
}

impl MemoryCollector {
    pub fn new(buffer: &mut ReadBuffer) -> Self {
        let huge_page_mode = buffer.read("/sys/kernel/mm/transparent_hugepage/enabled");
        Self {
            shared_pages: SharedPageTracker::default(),
            growth: GrowthTracker::default(),
            has_transparent_huge_pages: huge_page_mode.is_some_and(|mode| mode.starts_with(b"[always]")),
            peak_bytes: 0,
        }
    }

    /// Applies the high-water mark of the largest process among a reaped child and its descendants.
    pub fn add_reaped(&mut self, max_rss_bytes: u64, table: &mut ProcessTable, values: &mut NodeValues) {
        let child_peak_bytes = max_rss_bytes.saturating_sub(table.max_file_bytes);
        // The mark may date from any time in the child's life, so it only counts above the peak so far.
        if child_peak_bytes > self.peak_bytes {
            self.peak_bytes = child_peak_bytes;
            values.set(Metric::MemoryPeak, child_peak_bytes);
        }
        let unobserved_bytes = child_peak_bytes.saturating_sub(table.max_process_peak_bytes);
        values.set(Metric::MemoryUpperBound, values.get(Metric::MemoryUpperBound).unwrap_or(0) + unobserved_bytes);
        table.max_process_peak_bytes += unobserved_bytes;
    }

    fn read_from_processes(&mut self, context: &mut PollContext, previous_bytes: u64) -> MemoryReading {
        self.shared_pages.update(context, PssBudget::RECORDING);
        let current_bytes = shared_pages::compute_total_bytes(&context.table);
        let peak_bounds = compute_process_bounds(&context.table, previous_bytes, current_bytes);
        MemoryReading { current_bytes, peak_bounds }
    }

    /// Returns `None` if the cgroup was removed.
    fn read_from_cgroup(
        &mut self,
        context: &mut PollContext,
        previous_bytes: u64,
        io_bytes: u64,
    ) -> Option<MemoryReading> {
        let charge = context.cgroup.as_ref()?.read_memory_charge(&mut context.buffer)?;
        let table = &context.table;
        // The charge includes the probe, so the bounds are computed with the probe's memory, which is then subtracted.
        let probe_bytes = table.sum_probe_memory_bytes();
        let max_process_bytes = table.iter_measured().map(|process| process.memory.anonymous_bytes).max().unwrap_or(0);
        let current_bytes = charge.unreclaimable_bytes.saturating_sub(probe_bytes).max(max_process_bytes);
        let process_bounds =
            compute_process_bounds(table, previous_bytes, current_bytes).map(|bytes| bytes + probe_bytes);
        let bounds = match context.memory_charge.replace(charge) {
            Some(previous) => {
                let has_transparent_huge_pages = self.has_transparent_huge_pages;
                let delta = ChargeDelta { previous, current: charge, io_bytes, has_transparent_huge_pages };
                self.growth.compute_bounds(&delta, process_bounds, self.peak_bytes + probe_bytes)
            }
            // How much of the high-water mark was page cache before the first poll is unknown.
            None => {
                MemoryBounds { upper: charge.high_water_bytes.unwrap_or(0).max(process_bounds.upper), ..process_bounds }
            }
        };
        Some(MemoryReading { current_bytes, peak_bounds: bounds.map(|bytes| bytes.saturating_sub(probe_bytes)) })
    }
}

impl Collector for MemoryCollector {
    fn poll(&mut self, context: &mut PollContext, values: &mut NodeValues) {
        let get_previous = |metric| context.previous_values.get(metric).unwrap_or(0);
        let get_increase = |metric| values.get(metric).unwrap_or(0).saturating_sub(get_previous(metric));
        let previous_bytes = get_previous(Metric::Memory);
        let io_bytes = get_increase(Metric::DiskRead) + get_increase(Metric::DiskWritten);
        let reading = if context.cgroup.as_ref().is_some_and(|cgroup| cgroup.has_memory_accounting()) {
            self.read_from_cgroup(context, previous_bytes, io_bytes).unwrap_or_default()
        } else {
            self.read_from_processes(context, previous_bytes)
        };
        self.peak_bytes = self.peak_bytes.max(reading.peak_bounds.lower);
        values.set(Metric::Memory, reading.current_bytes);
        values.set(Metric::MemoryPeak, reading.peak_bounds.lower);
        values.set(Metric::MemoryUpperBound, reading.peak_bounds.upper);
    }
}

//! The total memory of a set of processes, with each shared page counted once.
//!
//! Anonymous pages are shared only through `fork`, and those that a process allocates later are private. So its
//! proportional set size (PSS), which is slow to read, stays valid until processes start, exit or write to shared
//! pages. Where it is uncertain, the sum is an underestimate.

use std::time::{Duration, Instant};

use model::MIB;

use crate::context::PollContext;
use crate::kernel_file::ReadBuffer;
use crate::process_table::{Process, ProcessTable};
use crate::procfs::ProcessStat;

/// PSS is read only if the unattributed memory exceeds both this and 1% of the total.
const MIN_UNATTRIBUTED_BYTES: u64 = 4 * MIB;
/// The PSS of a smaller process is not read.
const MIN_PROCESS_BYTES: u64 = MIB / 4;
/// A process with less shared memory is assumed to grow by private pages only.
const NEGLIGIBLE_SHMEM_BYTES: u64 = MIB;
/// An RSS counts as unchanged within this many pages plus a fraction of its size.
const RSS_TOLERANCE_PAGES: u64 = 64;
const RSS_TOLERANCE_DIVISOR: u64 = 200;

/// The total time that a meter may spend reading PSS: an initial amount plus a fraction of its age.
#[derive(Clone, Copy)]
pub(crate) struct PssBudget {
    initial: Duration,
    age_divisor: u32,
}

impl PssBudget {
    /// For a recording: 0.02% of a core.
    pub const RECORDING: Self = Self { initial: Duration::from_millis(300), age_divisor: 5000 };
    /// For a live view: 1% of a core.
    pub const INTERACTIVE: Self = Self { age_divisor: 100, ..Self::RECORDING };

    /// For an agent, which divides one recording's fraction among the `job_count` jobs of its node.
    pub fn for_node(job_count: u32) -> Self {
        Self { initial: Duration::ZERO, age_divisor: Self::RECORDING.age_divisor * job_count }
    }

    fn compute_total(self, meter_age: Duration) -> Duration {
        self.initial + meter_age / self.age_divisor
    }
}

fn get_attributed_anonymous_bytes(process: &Process) -> u64 {
    process.memory.anonymous_bytes.saturating_sub(process.shared_anonymous_bytes)
}

fn get_attributed_shmem_bytes(process: &Process) -> u64 {
    process.shmem_pss_bytes.min(process.memory.shmem_bytes)
}

/// The private memory of `process` plus its proportion of shared pages.
pub(crate) fn get_attributed_bytes(process: &Process) -> u64 {
    get_attributed_anonymous_bytes(process) + get_attributed_shmem_bytes(process)
}

/// The memory of all measured processes, which in each category is at least that of the largest one.
pub(crate) fn compute_total_bytes(table: &ProcessTable) -> u64 {
    let sum = |get_bytes: fn(&Process) -> u64| table.iter_measured().map(get_bytes).sum::<u64>();
    let max = |get_bytes: fn(&Process) -> u64| table.iter_measured().map(get_bytes).max().unwrap_or(0);
    sum(get_attributed_anonymous_bytes).max(max(|process| process.memory.anonymous_bytes))
        + sum(get_attributed_shmem_bytes).max(max(|process| process.memory.shmem_bytes))
}

/// Keeps the attribution of shared pages in a process table up to date.
#[derive(Default)]
pub(crate) struct SharedPageTracker {
    is_stale: bool,
    total_read_time: Duration,
}

impl SharedPageTracker {
    /// Reads PSS if it can change the result, and if all reads so far took less than `budget`.
    pub fn update(&mut self, context: &mut PollContext, budget: PssBudget) {
        let PollContext { table, buffer, started_at, .. } = context;
        estimate_attribution(table);
        self.is_stale |= table.has_removed_process || table.iter_measured().any(|process| process.has_memory_changed);
        let rss_bytes: u64 = table.iter_measured().map(|process| process.memory.unreclaimable_bytes()).sum();
        let attributed_bytes: u64 = table.iter_measured().map(get_attributed_bytes).sum();
        let is_significant = rss_bytes - attributed_bytes > MIN_UNATTRIBUTED_BYTES.max(rss_bytes / 100);
        if self.is_stale && is_significant && self.total_read_time < budget.compute_total(started_at.elapsed()) {
            let read_started_at = Instant::now();
            self.is_stale = !try_read_attribution(table, buffer);
            self.total_read_time += read_started_at.elapsed();
        }
    }
}

/// Accounts for `fork` and `exec` without reading PSS.
fn estimate_attribution(table: &mut ProcessTable) {
    let shmem_process_count = table.iter_measured().filter(|process| process.memory.shmem_bytes > 0).count();
    for index in 0..table.processes.len() {
        let process = &table.processes[index];
        let shared_anonymous_bytes = if process.memory.high_water_bytes < process.previous_memory.high_water_bytes {
            // Only `exec` lowers the high-water mark.
            0
        } else if process.is_new() && process.stat.is_fork {
            // An orphan may share all of its pages with a sibling.
            let parent_peak_bytes = table.get(process.stat.parent_pid).map_or(u64::MAX, |parent| parent.peak_bytes);
            process.memory.anonymous_bytes.min(parent_peak_bytes)
        } else {
            process.shared_anonymous_bytes
        };
        let process = &mut table.processes[index];
        process.shared_anonymous_bytes = shared_anonymous_bytes;
        if shmem_process_count <= 1 {
            process.shmem_pss_bytes = process.memory.shmem_bytes;
        }
    }
}

fn is_rss_stable(process: &Process, buffer: &mut ReadBuffer) -> bool {
    let previous_pages = process.stat.resident_pages;
    let current_pages = ProcessStat::read(process.pid, buffer).map_or(0, |stat| stat.resident_pages);
    let has_grown_privately = current_pages > previous_pages && process.memory.shmem_bytes < NEGLIGIBLE_SHMEM_BYTES;
    let tolerance_pages = RSS_TOLERANCE_PAGES + previous_pages / RSS_TOLERANCE_DIVISOR;
    current_pages > 0 && (has_grown_privately || current_pages.abs_diff(previous_pages) <= tolerance_pages)
}

/// Returns false if the sharing changed during the reads: PSS values from different times would sum to too much.
fn try_read_attribution(table: &mut ProcessTable, buffer: &mut ReadBuffer) -> bool {
    let is_large =
        |process: &Process| process.is_measured() && process.memory.unreclaimable_bytes() >= MIN_PROCESS_BYTES;
    let mut large_processes = table.processes.iter().filter(|process| is_large(process));
    let readings: Vec<_> =
        large_processes.clone().map(|process| process.memory.read_pss(process.pid, buffer)).collect();
    if !large_processes.all(|process| is_rss_stable(process, buffer)) {
        return false;
    }
    for (process, reading) in table.processes.iter_mut().filter(|process| is_large(process)).zip(readings) {
        if let Some(pss) = reading {
            process.shared_anonymous_bytes = process.memory.anonymous_bytes.saturating_sub(pss.anonymous_bytes);
            process.shmem_pss_bytes = pss.shmem_bytes;
        }
    }
    true
}

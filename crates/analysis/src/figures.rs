//! The ratios and bounds of one job, each defined here and nowhere else.

use std::ops::RangeInclusive;

use model::{Job, MIB, MemorySource, Metric, Sampling, State};

/// In a shorter run, start-up outweighs the work.
pub(crate) const MIN_MEANINGFUL_SECONDS: u32 = 3;
/// From this utilization on, a job's CPUs or GPUs are used well.
pub(crate) const GOOD_UTILIZATION: f64 = 0.75;
/// Below this utilization, they are used poorly.
pub(crate) const POOR_UTILIZATION: f64 = 0.3;
/// The mean busy cores of a program with one working thread.
pub(crate) const SERIAL_CPUS_USED: RangeInclusive<f64> = 0.7..=1.15;
/// A mostly idle job with more I/O than this probably waits for it.
const HEAVY_IO_BYTES_PER_SECOND: f64 = 10.0 * MIB as f64;
/// An upper bound is shown beside a peak if it is higher by both a fifth and this much.
const MIN_SIGNIFICANT_BYTES: u64 = 32 * MIB;

fn divide(dividend: Option<f64>, divisor: Option<f64>) -> Option<f64> {
    Some(dividend? / divisor.filter(|&divisor| divisor > 0.0)?)
}

/// Whether `upper_bound` is too far from `peak` for the two to be given as one figure.
pub(crate) fn is_far_above(upper_bound: u64, peak: u64) -> bool {
    upper_bound.saturating_sub(peak) > (peak / 5).max(MIN_SIGNIFICANT_BYTES)
}

/// Whether accounting polls the sessions of `job`; see [`model::SchedulerTraits::polls_sessions`].
pub(crate) fn has_polled_accounting(job: &Job) -> bool {
    job.scheduler.is_some_and(|scheduler| scheduler.traits.polls_sessions)
}

pub(crate) fn has_heavy_io(job: &Job) -> bool {
    let totals = &job.usage.totals;
    totals.get(Metric::DiskRead).zip(job.elapsed_seconds).is_some_and(|(read_bytes, seconds)| {
        let bytes = read_bytes.saturating_add(totals.get(Metric::DiskWritten).unwrap_or(0));
        bytes as f64 / f64::from(seconds.max(1)) > HEAVY_IO_BYTES_PER_SECOND
    })
}

/// The derived properties of a [`Job`].
pub trait Figures {
    /// Allocated CPUs × elapsed time.
    fn core_seconds(&self) -> Option<f64>;
    /// CPU time ÷ [`Figures::core_seconds`].
    fn cpu_efficiency(&self) -> Option<f64>;
    /// The mean number of busy cores.
    fn mean_cpus_used(&self) -> Option<f64>;
    /// The CPUs that a program with one thread on each core can keep busy.
    fn physical_core_count(&self) -> Option<u32>;
    /// The memory peak ÷ the request.
    fn memory_efficiency(&self) -> Option<f64>;
    /// Elapsed time ÷ the limit.
    fn time_efficiency(&self) -> Option<f64>;
    /// The upper bound of the memory peak. Samples give none, and a job killed for memory needed more than it had.
    fn memory_upper_bound(&self) -> Option<u64>;
    /// The peak, and the upper bound where that is much higher.
    fn memory_range(&self) -> Option<(u64, Option<u64>)>;
    /// Whether the true peak may be far above the figure.
    fn is_memory_lower_bound(&self) -> bool;
    /// Polling loses the CPU time of processes that detach, so its zero may hide all of the work.
    fn is_cpu_time_unreliable(&self) -> bool;
}

impl Figures for Job {
    fn core_seconds(&self) -> Option<f64> {
        Some(f64::from(self.cpu_count?) * self.exact_elapsed_seconds()?)
    }

    fn cpu_efficiency(&self) -> Option<f64> {
        divide(self.usage.cpu_seconds, self.core_seconds())
    }

    fn mean_cpus_used(&self) -> Option<f64> {
        divide(self.usage.cpu_seconds, self.exact_elapsed_seconds())
    }

    fn physical_core_count(&self) -> Option<u32> {
        Some(self.cpu_count?.div_ceil(self.threads_per_core.unwrap_or(1).max(1)))
    }

    fn memory_efficiency(&self) -> Option<f64> {
        divide(
            self.usage.memory_peak_bytes.map(|bytes| bytes as f64),
            self.memory_requested_bytes.map(|bytes| bytes as f64),
        )
    }

    fn time_efficiency(&self) -> Option<f64> {
        if !self.has_started() {
            return None;
        }
        divide(self.elapsed_seconds.map(f64::from), self.time_limit_seconds.map(f64::from))
    }

    fn memory_upper_bound(&self) -> Option<u64> {
        let is_complete = matches!(self.usage.sampling, None | Some(Sampling::Complete));
        if is_complete && self.state != Some(State::OutOfMemory) { self.usage.memory_upper_bound_bytes } else { None }
    }

    fn memory_range(&self) -> Option<(u64, Option<u64>)> {
        let peak = self.usage.memory_peak_bytes?;
        Some((peak, self.memory_upper_bound().filter(|&upper_bound| is_far_above(upper_bound, peak))))
    }

    fn is_memory_lower_bound(&self) -> bool {
        matches!(self.usage.sampling, Some(Sampling::Sparse | Sampling::Partial))
            || self.state == Some(State::OutOfMemory)
            || self.usage.memory_upper_bound_bytes.is_none()
    }

    fn is_cpu_time_unreliable(&self) -> bool {
        has_polled_accounting(self)
            && self.usage.cpu_seconds == Some(0.0)
            && self.usage.memory_source != Some(MemorySource::Measured)
    }
}

/// How well a request matched the usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// Far too large, or at its limit.
    Poor,
    /// Larger than needed.
    Fair,
    /// About right.
    Good,
}

/// For CPUs and GPUs, where a higher `ratio` is always better.
pub fn rate_utilization(ratio: f64) -> Fit {
    match ratio {
        ..POOR_UTILIZATION => Fit::Poor,
        ..GOOD_UTILIZATION => Fit::Fair,
        _ => Fit::Good,
    }
}

/// As [`rate_utilization`], with one busy thread on a core counted as a busy core.
pub fn rate_cpu_usage(job: &Job) -> Option<Fit> {
    divide(job.mean_cpus_used(), job.physical_core_count().map(f64::from)).map(rate_utilization)
}

/// For memory and time, which also need headroom below their limit.
pub fn rate_limit_usage(ratio: f64) -> Fit {
    const MIN_FAIR_RATIO: f64 = 0.2;
    const MIN_GOOD_RATIO: f64 = 0.5;
    const MAX_GOOD_RATIO: f64 = 0.95;
    match ratio {
        ..MIN_FAIR_RATIO | MAX_GOOD_RATIO.. => Fit::Poor,
        ..MIN_GOOD_RATIO => Fit::Fair,
        _ => Fit::Good,
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct UsageSum {
    used: f64,
    requested: f64,
}

/// Sums over many jobs. Each ratio counts only the jobs that have both of its figures.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The jobs that were added.
    pub job_count: u64,
    /// Of the jobs whose allocation is known.
    pub core_seconds: Option<f64>,
    cpu: UsageSum,
    memory: UsageSum,
}

impl Totals {
    /// Adds one run.
    pub fn add(&mut self, job: &Job) {
        self.job_count += 1;
        let Some(elapsed_seconds) = job.elapsed_seconds.map(f64::from) else { return };
        if let Some(allocated) = job.core_seconds() {
            *self.core_seconds.get_or_insert(0.0) += allocated;
            if let Some(used) = job.usage.cpu_seconds {
                self.cpu.used += used;
                self.cpu.requested += allocated;
            }
        }
        if let Some((peak, requested)) = job.usage.memory_peak_bytes.zip(job.memory_requested_bytes) {
            self.memory.used += peak as f64 * elapsed_seconds;
            self.memory.requested += requested as f64 * elapsed_seconds;
        }
    }

    /// CPU time ÷ allocated core-seconds.
    pub fn cpu_efficiency(&self) -> Option<f64> {
        divide(Some(self.cpu.used), Some(self.cpu.requested))
    }

    /// Weighted by run time.
    pub fn memory_efficiency(&self) -> Option<f64> {
        divide(Some(self.memory.used), Some(self.memory.requested))
    }
}

//! The table of usage by name and period.

use model::Text;

use super::grouping::UsageKey;
use super::periods::Periods;
use super::sums::{Row, Sums};

/// Up to this share of a cell's allocation, jobs without a figure don't make its sum unknown.
const NEGLIGIBLE_SHARE: f64 = 0.01;

/// The usage of some names over some covered time.
#[derive(Clone, Copy, Debug)]
pub struct UsageCell {
    sums: Sums,
    covered_seconds: f64,
}

impl UsageCell {
    /// The jobs that ran in that time.
    pub fn job_count(&self) -> u64 {
        self.sums.job_count
    }

    /// Allocated CPUs × time.
    pub fn cpu_hours_allocated(&self) -> f64 {
        self.sums.allocated_cpu_seconds / 3600.0
    }

    /// The part of that which rests on an estimated CPU layout.
    pub fn cpu_hours_estimated(&self) -> f64 {
        self.sums.with_estimated_layout / 3600.0
    }

    /// Of the jobs whose CPU time is known.
    pub fn cpu_hours_used_at_least(&self) -> f64 {
        self.sums.used_cpu_seconds / 3600.0
    }

    fn is_negligible(&self, cpu_seconds: f64) -> bool {
        cpu_seconds <= NEGLIGIBLE_SHARE * self.sums.allocated_cpu_seconds
    }

    /// Unknown if the jobs without a CPU time are more than negligible.
    pub fn cpu_hours_used(&self) -> Option<f64> {
        self.is_negligible(self.sums.without_cpu_time).then(|| self.cpu_hours_used_at_least())
    }

    /// Unknown if the jobs without a GPU count are more than negligible.
    pub fn gpu_hours_allocated(&self) -> Option<f64> {
        self.is_negligible(self.sums.without_gpu_count).then(|| self.sums.allocated_gpu_seconds / 3600.0)
    }

    /// Converts core-hours of this cell to mean cores.
    pub fn to_mean_cores(&self, core_hours: f64) -> f64 {
        core_hours * 3600.0 / self.covered_seconds
    }

    /// Adds the `cells` of different names over the same time.
    pub fn sum(cells: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        cells.flatten().reduce(|mut total, cell| {
            total.sums.add(&cell.sums);
            total
        })
    }
}

/// The result of `usage`.
#[derive(Clone, Debug)]
pub struct Usage {
    /// What the names are.
    pub key: UsageKey,
    /// The columns.
    pub periods: Periods,
    /// The rows, in alphabetical order.
    pub names: Vec<Text>,
    /// Jobs that ran, but lack a time or a CPU count.
    pub skipped_job_count: u64,
    pub(super) rows: Vec<Row>,
    /// For each period, the time that the data covers.
    pub(super) covered_seconds: Vec<f64>,
}

impl Usage {
    /// Returns `None` for a period that the data doesn't cover.
    pub fn get_cell(&self, name_index: usize, period: usize) -> Option<UsageCell> {
        let covered_seconds = self.covered_seconds[period];
        (covered_seconds > 0.0).then(|| UsageCell { sums: self.rows[name_index].get_cell(period), covered_seconds })
    }

    /// One name over all covered periods, with each job counted once.
    pub fn sum_name(&self, name_index: usize) -> Option<UsageCell> {
        let total = UsageCell::sum((0..self.covered_seconds.len()).map(|period| self.get_cell(name_index, period)))?;
        let sums = Sums { job_count: self.rows[name_index].job_count, ..total.sums };
        Some(UsageCell { sums, covered_seconds: self.covered_seconds.iter().sum() })
    }

    /// The indexes of the names, the largest allocation first.
    pub fn rank_names(&self) -> Vec<usize> {
        let mut indexes: Vec<usize> = (0..self.names.len()).collect();
        indexes.sort_by_cached_key(|&index| {
            std::cmp::Reverse(self.sum_name(index).map(|cell| cell.sums.allocated_cpu_seconds as u64))
        });
        indexes
    }
}

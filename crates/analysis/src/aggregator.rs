//! The interface of a summary over many jobs.

use model::Job;

/// A streaming fold. The engine creates one for each core, adds jobs in any order, and merges them.
pub trait Aggregator: Sized {
    /// The store's columns that [`Aggregator::add`] reads, beside a job's state and times.
    fn get_columns(&self) -> Vec<&'static str>;

    /// Adds one run.
    fn add(&mut self, job: &Job);

    /// Combines the summaries of two disjoint sets of jobs.
    fn merge(self, other: Self) -> Self;
}

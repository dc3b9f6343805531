//! The results that the engine returns and `render` presents.

use model::{Job, SchedulerProperty, SetupIssue};

use crate::advice::Advice;
use crate::array::ArraySummary;
use crate::findings::Finding;
use crate::measurements::Measurements;

/// The result of `job`.
pub enum JobResult {
    /// A single job, or one task of an array.
    Job(Box<JobReport>),
    /// A whole array.
    Array(Box<ArrayReport>),
}

/// One job: what it requested, what it used, and what to change.
#[derive(Default)]
pub struct JobReport {
    /// The latest run.
    pub job: Job,
    /// Its recording.
    pub measurements: Option<Measurements>,
    /// The most severe first.
    pub findings: Vec<Finding>,
    /// For a job that has ended.
    pub advice: Option<Advice>,
    /// Of the same id: before a requeue or a resize, or from before the id was reused.
    pub other_runs: Vec<Job>,
    /// The other components of a heterogeneous job.
    pub components: Vec<JobReport>,
}

/// An array: the distribution over its tasks.
pub struct ArrayReport {
    /// The figures.
    pub summary: ArraySummary,
    /// For each group of similar tasks.
    pub advice: Vec<Advice>,
    /// The scheduler's option that selects the failed tasks.
    pub resubmit_option: String,
}

/// The result of `doctor`.
pub struct DoctorReport {
    /// Of the scheduler, this machine and the store, in display order.
    pub properties: Vec<SchedulerProperty>,
    /// What the configuration makes wrong or unknown.
    pub issues: Vec<SetupIssue>,
    /// A site's agents record jobs, so the issues apply only where those don't.
    pub is_site_server_reachable: bool,
}

//! The part of a job that usage over time depends on.

use crate::Job;

/// What a run had allocated, and when. Each field is that of [`Job`] with the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AllocationInterval {
    /// When the run started.
    pub start: Option<i64>,
    /// When the run ended.
    pub end: Option<i64>,
    /// Run time, without suspension.
    pub elapsed_seconds: Option<u32>,
    /// Allocated CPUs.
    pub cpu_count: Option<u32>,
    /// Set only where it differs from `cpu_count × elapsed_seconds`.
    pub allocated_cpu_seconds: Option<u64>,
    /// Allocated GPUs.
    pub gpu_count: Option<u32>,
    /// CPU time used.
    pub cpu_seconds: Option<f64>,
}

impl From<&Job> for AllocationInterval {
    fn from(job: &Job) -> Self {
        Self {
            start: job.start,
            end: job.end,
            elapsed_seconds: job.elapsed_seconds,
            cpu_count: job.cpu_count,
            allocated_cpu_seconds: job.allocated_cpu_seconds,
            gpu_count: job.gpu_count,
            cpu_seconds: job.usage.cpu_seconds,
        }
    }
}

//! The resources that a job requests.

use crate::{Job, MemoryForm, SchedulerKind, Text};

/// What a job requests from its scheduler. Every amount is for the whole job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceRequest {
    /// The scheduler whose syntax applies.
    pub scheduler: Option<SchedulerKind>,
    /// At least 1.
    pub node_count: u32,
    /// Tasks or MPI ranks.
    pub task_count: Option<u32>,
    /// CPUs.
    pub cpu_count: Option<u32>,
    /// GPUs.
    pub gpu_count: Option<u32>,
    /// Memory.
    pub memory_bytes: Option<u64>,
    /// The form of the memory request.
    pub memory_form: Option<MemoryForm>,
    /// The wall-clock limit.
    pub time_limit_seconds: Option<u32>,
    /// As in [`Job::chunks`].
    pub chunks: Text,
}

impl From<&Job> for ResourceRequest {
    fn from(job: &Job) -> Self {
        Self {
            scheduler: job.scheduler,
            node_count: job.node_count.unwrap_or(1).max(1),
            task_count: job.task_count,
            cpu_count: job.cpu_count,
            gpu_count: job.gpu_count,
            memory_bytes: job.memory_requested_bytes,
            memory_form: job.memory_form,
            time_limit_seconds: job.time_limit_seconds,
            chunks: job.chunks.clone(),
        }
    }
}

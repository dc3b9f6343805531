//! The current usage of running jobs.

use serde::{Deserialize, Serialize};

use crate::{Job, Sample, Text};

/// One process at the latest poll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessUsage {
    /// The process id.
    pub pid: u32,
    /// The parent's process id.
    pub parent_pid: u32,
    /// The command line, or only the process name.
    pub command: String,
    /// The step that it belongs to.
    pub step_id: Text,
    /// Mean cores used since the previous poll.
    pub cpus_used: Option<f64>,
    /// With its proportional share of shared pages, and without page cache.
    pub memory_bytes: u64,
    /// Its threads.
    pub thread_count: u32,
    /// Since the process started.
    pub disk_read_bytes: Option<u64>,
    /// Since the process started.
    pub disk_written_bytes: Option<u64>,
    /// On all of the job's GPUs.
    pub gpu_memory_bytes: Option<u64>,
}

/// The processes of one step on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepUsage {
    /// As in [`crate::Step::id`].
    pub id: Text,
    /// Mean cores used since the previous poll.
    pub cpus_used: Option<f64>,
    /// The sum over its processes.
    pub memory_bytes: Option<u64>,
}

/// One job on one node, at the latest poll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The totals.
    pub sample: Sample,
    /// Mean cores used since the previous poll.
    pub cpus_used: Option<f64>,
    /// The limit of the job's cgroup.
    pub memory_limit_bytes: Option<u64>,
    /// In order of id.
    pub steps: Vec<StepUsage>,
    /// The busiest first.
    pub processes: Vec<ProcessUsage>,
}

/// One node of a running job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveNode {
    /// The node's name.
    pub name: Text,
    /// CPUs allocated on the node.
    pub cpu_count: Option<u32>,
    /// The latest snapshot.
    pub snapshot: Option<Snapshot>,
    /// Why there is no snapshot, unless the first one is still pending.
    pub error: Option<String>,
    /// Cores used at each of the latest snapshots, oldest first.
    pub cpu_history: Vec<f64>,
}

/// A running job, with the current usage on each node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveJob {
    /// The scheduler's record.
    pub job: Job,
    /// In the order of the node list.
    pub nodes: Vec<LiveNode>,
    /// No node was reachable, so `job.usage` holds accounting's figures.
    pub is_from_accounting: bool,
}

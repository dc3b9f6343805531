//! Job steps, as accounting records them.

use serde::{Deserialize, Serialize};

use crate::{State, Text};

/// The role of a step in its job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepKind {
    /// The batch script or the interactive shell, on one node.
    Script,
    /// The processes that were adopted into the job, such as an ssh login.
    Extern,
    /// Started by the scheduler's launcher.
    #[default]
    Numbered,
}

/// One step of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The part after the dot: `batch`, `0`.
    pub id: Text,
    /// The step's role.
    pub kind: StepKind,
    /// The step name, by default that of its program.
    pub name: Text,
    /// The state at the time of the record.
    pub state: Option<State>,
    /// When the step started.
    pub start: Option<i64>,
    /// When the step ended.
    pub end: Option<i64>,
    /// Run time, without suspension.
    pub elapsed_seconds: Option<u32>,
    /// Allocated CPUs.
    pub cpu_count: Option<u32>,
    /// Launched tasks.
    pub task_count: Option<u32>,
    /// Allocated nodes.
    pub node_count: Option<u32>,
    /// A host list; see [`crate::hostlist`].
    pub node_list: Text,
    /// CPU time of all tasks.
    pub cpu_seconds: Option<f64>,
    /// CPU time of the busiest task.
    pub max_task_cpu_seconds: Option<f64>,
    /// The sum of each task's peak RSS.
    pub total_memory_bytes: Option<u64>,
    /// The same for virtual memory, under which cgroup accounting reports everything that is charged.
    pub total_virtual_memory_bytes: Option<u64>,
    /// The highest of the tasks' peaks.
    pub max_task_memory_bytes: Option<u64>,
    /// The lowest of the tasks' peaks.
    pub min_task_memory_bytes: Option<u64>,
    /// Read by all tasks.
    pub disk_read_bytes: Option<u64>,
    /// Written by all tasks.
    pub disk_written_bytes: Option<u64>,
    /// Consumed by the step's nodes.
    pub energy_joules: Option<u64>,
    /// Summed over the step's GPUs, where 100 is one fully utilized GPU.
    pub gpu_percent: Option<u32>,
    /// Summed over the step's GPUs.
    pub gpu_memory_bytes: Option<u64>,
}

impl Step {
    /// The name of the steps that jobmeter starts to reach a job's nodes.
    pub const PROBE_NAME: &str = "jobmeter-probe";

    /// Whether jobmeter started this step.
    #[inline]
    pub fn is_probe(&self) -> bool {
        self.name == Self::PROBE_NAME
    }
}

//! One run of a job: its request, its allocation and its usage.

use serde::{Deserialize, Serialize};

use crate::{CpuLayout, ResourceUsage, SchedulerKind, State, Step, Text};

crate::named_enum! {
    /// The form in which a job requested memory.
    #[derive(Serialize, Deserialize)]
    MemoryForm {
        /// An amount for each CPU.
        PerCpu = "per_cpu",
        /// An amount for each node.
        PerNode = "per_node",
    }
}

/// One run of a job. A requeued or resized job has several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The scheduler that ran it.
    pub scheduler: Option<SchedulerKind>,
    /// As the scheduler displays it: `12`, `12_3`, `12+1`, `12[3]`.
    pub id: Text,
    /// The id in the scheduler's commands and cgroups, which differs from `id` for some array tasks and components.
    pub raw_id: Text,
    /// The cluster's or the server's name.
    pub cluster: Text,
    /// The job name.
    pub name: Text,
    /// The owner's login name.
    pub user: Text,
    /// The owner's Unix group.
    pub group: Text,
    /// The account or project that is charged.
    pub account: Text,
    /// The partition or queue.
    pub partition: Text,
    /// The quality of service.
    pub qos: Text,
    /// The state at the time of the record.
    pub state: Option<State>,
    /// The script's exit code.
    pub exit_code: Option<i32>,
    /// The signal that terminated the script.
    pub signal: Option<i32>,
    /// When the job was submitted.
    pub submit: Option<i64>,
    /// When the run started.
    pub start: Option<i64>,
    /// When the run ended.
    pub end: Option<i64>,
    /// Run time, without suspension.
    pub elapsed_seconds: Option<u32>,
    /// The wall-clock limit.
    pub time_limit_seconds: Option<u32>,
    /// Allocated CPUs, or for a job that never started, requested ones.
    pub cpu_count: Option<u32>,
    /// Set only where it differs from `cpu_count × elapsed_seconds`, as for a job that released nodes midway.
    pub allocated_cpu_seconds: Option<u64>,
    /// Hardware threads in each allocated core.
    pub threads_per_core: Option<u32>,
    /// Allocated nodes.
    pub node_count: Option<u32>,
    /// The highest number of tasks (MPI ranks) that ran concurrently.
    pub task_count: Option<u32>,
    /// Allocated GPUs.
    pub gpu_count: Option<u32>,
    /// For the whole job.
    pub memory_requested_bytes: Option<u64>,
    /// The form of the memory request.
    pub memory_form: Option<MemoryForm>,
    /// A request by chunks, as written: `select=2:ncpus=4` or `nodes=2:ppn=4`.
    pub chunks: Text,
    /// A host list; see [`crate::hostlist`].
    pub node_list: Text,
    /// The CPU count on each node.
    pub cpu_layout: Option<CpuLayout>,
    /// The path of the batch script.
    pub script_path: Text,
    /// What the whole job used.
    pub usage: ResourceUsage,
    /// Accounting's record of each step.
    pub steps: Vec<Step>,
    /// `steps` in the store's compact encoding, which refers to the other fields. Only a job on its way into the store
    /// has any, and such a job must not be modified.
    pub packed_steps: Box<[u8]>,
    /// Boxed, since few jobs have any.
    pub details: Option<Box<JobDetails>>,
}

/// The fields that only some sources provide.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobDetails {
    /// Why a pending job waits.
    pub pending_reason: Text,
    /// The scheduler's estimate for a pending job.
    pub expected_start: Option<i64>,
    /// The id with its server suffix.
    pub full_id: Text,
    /// The session id of the job's script.
    pub session_id: Option<u32>,
    /// With fractions of a second, for a command that `jobmeter run` timed.
    pub exact_elapsed_seconds: Option<f64>,
    /// From a recording.
    pub node_usages: Vec<NodeUsage>,
    /// The summary that Jobstats left in the job's record.
    pub node_summaries: Vec<NodeSummary>,
}

/// A monitor's totals for one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeSummary {
    /// CPU time and memory.
    pub usage: NodeUsage,
    /// CPUs allocated on the node.
    pub cpu_count: Option<u32>,
    /// For each GPU, 0 to 1.
    pub gpu_utilizations: Vec<f64>,
    /// For each GPU, in bytes.
    pub gpu_memory_peaks: Vec<u64>,
}

/// What a job used on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeUsage {
    /// The node's name.
    pub name: Text,
    /// CPU time on the node.
    pub cpu_seconds: Option<f64>,
    /// Peak memory on the node.
    pub memory_peak_bytes: Option<u64>,
}

impl Job {
    /// For an array task or a pending range: the array's id, and the index or range.
    #[inline]
    pub fn split_array_id(&self) -> Option<(&str, &str)> {
        let offset = self.id.bytes().position(|byte| byte == b'_' || byte == b'[')?;
        Some((&self.id[..offset], self.id[offset..].trim_matches(['_', '[', ']'])))
    }

    /// Whether this is a component of a heterogeneous job.
    pub fn is_component(&self) -> bool {
        self.id.contains('+')
    }

    /// The id's leading number.
    #[inline]
    pub fn number(&self) -> u64 {
        parse_leading_number(&self.id)
    }

    /// Orders ids numerically: `9_10` after `9_2`, and `10` after both.
    #[inline]
    pub fn id_sort_key(&self) -> (u64, u64) {
        let suffix = self.id.trim_start_matches(|character: char| character.is_ascii_digit());
        (self.number(), parse_leading_number(suffix.trim_start_matches(['_', '[', '+'])))
    }

    /// [`Job::raw_id`], or [`Job::id`] for a record that has none.
    #[inline]
    pub fn effective_raw_id(&self) -> &Text {
        if self.raw_id.is_empty() { &self.id } else { &self.raw_id }
    }

    /// Whether the run is over, by its state or else by its end time.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.state.map_or(self.end.is_some(), State::has_ended)
    }

    /// Whether the run has or had an allocation.
    #[inline]
    pub fn has_started(&self) -> bool {
        self.start.is_some() || self.elapsed_seconds.is_some_and(|seconds| seconds > 0)
    }

    /// Whether the run holds an allocation now; a suspended one does.
    pub fn is_running(&self) -> bool {
        matches!(self.state, Some(State::Running | State::Suspended))
    }

    /// The run time, with fractions of a second where they are known.
    pub fn exact_elapsed_seconds(&self) -> Option<f64> {
        self.details.as_ref().and_then(|details| details.exact_elapsed_seconds).or(self.elapsed_seconds.map(f64::from))
    }

    /// Advances the elapsed time of a running job to `now`.
    pub fn update_elapsed(&mut self, now: i64) {
        self.elapsed_seconds = self.start.and_then(|start| u32::try_from(now - start).ok()).or(self.elapsed_seconds);
    }

    /// The details, created if absent.
    pub fn details_mut(&mut self) -> &mut JobDetails {
        self.details.get_or_insert_default()
    }

    /// The latest time that this record describes.
    #[inline]
    pub fn last_seen(&self) -> Option<i64> {
        let running_until = self.start.map(|start| start + i64::from(self.elapsed_seconds.unwrap_or(0)));
        self.end.or(running_until).or(self.submit)
    }
}

/// The value of the leading decimal digits of `text`: 0 if there are none, and saturating on overflow.
#[inline]
pub fn parse_leading_number(text: &str) -> u64 {
    let digits = text.bytes().take_while(u8::is_ascii_digit);
    digits.fold(0, |number, digit| number.saturating_mul(10).saturating_add(u64::from(digit - b'0')))
}

//! The wire types of a job. A `required` message is stored inline, so that its buffers are reused; it may be absent.

use model::{CpuSource, MemoryForm, MemorySource, Sampling, SchedulerKind, State, StepKind};

use super::convert::{Wire, wire_enum, wire_message};

wire_enum!(State {
    Pending = 1,
    Running = 2,
    Suspended = 3,
    Completed = 4,
    Failed = 5,
    Cancelled = 6,
    Timeout = 7,
    OutOfMemory = 8,
    NodeFail = 9,
    Preempted = 10,
    Requeued = 11,
    Resizing = 12,
    Revoked = 13,
    BootFail = 14,
    Deadline = 15,
});
wire_enum!(MemoryForm { PerCpu = 1, PerNode = 2 });
wire_enum!(MemorySource { Accounting = 1, Measured = 2 });
wire_enum!(Sampling { Complete = 1, Sampled = 2, Partial = 3, Sparse = 4 });
wire_enum!(CpuSource { Estimated = 1, Derived = 2, Recorded = 3 } fallback Estimated);
wire_enum!(StepKind { Script = 1, Extern = 2, Numbered = 3 } fallback Numbered);

wire_message!(Job for model::Job {
    scheduler: Scheduler = (message, required, tag = 1),
    id: String = (string, tag = 2),
    raw_id: String = (string, tag = 3),
    cluster: String = (string, tag = 4),
    name: String = (string, tag = 5),
    user: String = (string, tag = 6),
    group: String = (string, tag = 7),
    account: String = (string, tag = 8),
    partition: String = (string, tag = 9),
    qos: String = (string, tag = 10),
    state: u32 = (uint32, tag = 11),
    exit_code: Option<i32> = (sint32, optional, tag = 12),
    signal: Option<i32> = (sint32, optional, tag = 13),
    submit: Option<i64> = (int64, optional, tag = 14),
    start: Option<i64> = (int64, optional, tag = 15),
    end: Option<i64> = (int64, optional, tag = 16),
    elapsed_seconds: Option<u32> = (uint32, optional, tag = 17),
    time_limit_seconds: Option<u32> = (uint32, optional, tag = 18),
    cpu_count: Option<u32> = (uint32, optional, tag = 19),
    allocated_cpu_seconds: Option<u64> = (uint64, optional, tag = 20),
    threads_per_core: Option<u32> = (uint32, optional, tag = 21),
    node_count: Option<u32> = (uint32, optional, tag = 22),
    task_count: Option<u32> = (uint32, optional, tag = 23),
    gpu_count: Option<u32> = (uint32, optional, tag = 24),
    memory_requested_bytes: Option<u64> = (uint64, optional, tag = 25),
    memory_form: u32 = (uint32, tag = 26),
    chunks: String = (string, tag = 27),
    node_list: String = (string, tag = 28),
    cpu_layout: Option<CpuLayout> = (message, optional, tag = 29),
    script_path: String = (string, tag = 30),
    usage: ResourceUsage = (message, required, tag = 31),
    steps: Vec<Step> = (message, repeated, tag = 32),
    details: Option<Box<JobDetails>> = (message, optional, boxed, tag = 33),
} omitted packed_steps);

wire_message!(ResourceUsage for model::ResourceUsage {
    cpu_seconds: Option<f64> = (double, optional, tag = 1),
    memory_peak_bytes: Option<u64> = (uint64, optional, tag = 2),
    memory_upper_bound_bytes: Option<u64> = (uint64, optional, tag = 3),
    node_memory_upper_bound_bytes: Option<u64> = (uint64, optional, tag = 4),
    memory_source: u32 = (uint32, tag = 5),
    includes_page_cache: Option<bool> = (bool, optional, tag = 6),
    sampling: u32 = (uint32, tag = 7),
    energy_joules: Option<u64> = (uint64, optional, tag = 8),
    gpu_utilization: Option<f64> = (double, optional, tag = 9),
    gpu_memory_peak_bytes: Option<u64> = (uint64, optional, tag = 10),
    active_node_count: Option<u32> = (uint32, optional, tag = 11),
    active_gpu_count: Option<u32> = (uint32, optional, tag = 12),
    totals: Vec<u64> = (uint64, repeated, tag = 13),
});

wire_message!(CpuLayout for model::CpuLayout {
    encoded_counts: String = (string, tag = 1),
    source: u32 = (uint32, tag = 2),
});

wire_message!(Step for model::Step {
    id: String = (string, tag = 1),
    kind: u32 = (uint32, tag = 2),
    name: String = (string, tag = 3),
    state: u32 = (uint32, tag = 4),
    start: Option<i64> = (int64, optional, tag = 5),
    end: Option<i64> = (int64, optional, tag = 6),
    elapsed_seconds: Option<u32> = (uint32, optional, tag = 7),
    cpu_count: Option<u32> = (uint32, optional, tag = 8),
    task_count: Option<u32> = (uint32, optional, tag = 9),
    node_count: Option<u32> = (uint32, optional, tag = 10),
    node_list: String = (string, tag = 11),
    cpu_seconds: Option<f64> = (double, optional, tag = 12),
    max_task_cpu_seconds: Option<f64> = (double, optional, tag = 13),
    total_memory_bytes: Option<u64> = (uint64, optional, tag = 14),
    total_virtual_memory_bytes: Option<u64> = (uint64, optional, tag = 15),
    max_task_memory_bytes: Option<u64> = (uint64, optional, tag = 16),
    min_task_memory_bytes: Option<u64> = (uint64, optional, tag = 17),
    disk_read_bytes: Option<u64> = (uint64, optional, tag = 18),
    disk_written_bytes: Option<u64> = (uint64, optional, tag = 19),
    energy_joules: Option<u64> = (uint64, optional, tag = 20),
    gpu_percent: Option<u32> = (uint32, optional, tag = 21),
    gpu_memory_bytes: Option<u64> = (uint64, optional, tag = 22),
});

wire_message!(JobDetails for model::JobDetails {
    pending_reason: String = (string, tag = 1),
    expected_start: Option<i64> = (int64, optional, tag = 2),
    full_id: String = (string, tag = 3),
    session_id: Option<u32> = (uint32, optional, tag = 4),
    exact_elapsed_seconds: Option<f64> = (double, optional, tag = 5),
    node_usages: Vec<NodeUsage> = (message, repeated, tag = 6),
    node_summaries: Vec<NodeSummary> = (message, repeated, tag = 7),
});

wire_message!(NodeSummary for model::NodeSummary {
    usage: NodeUsage = (message, required, tag = 1),
    cpu_count: Option<u32> = (uint32, optional, tag = 2),
    gpu_utilizations: Vec<f64> = (double, repeated, tag = 3),
    gpu_memory_peaks: Vec<u64> = (uint64, repeated, tag = 4),
});

wire_message!(NodeUsage for model::NodeUsage {
    name: String = (string, tag = 1),
    cpu_seconds: Option<f64> = (double, optional, tag = 2),
    memory_peak_bytes: Option<u64> = (uint64, optional, tag = 3),
});

wire_message!(SchedulerTraits for model::SchedulerTraits {
    requeue_changes_submit_time: bool = (bool, tag = 1),
    polls_sessions: bool = (bool, tag = 2),
});

/// It carries its traits, so that a client can interpret the jobs of a scheduler that only the server supports.
#[derive(prost::Message)]
struct Scheduler {
    /// Empty if the scheduler is unknown.
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, required, tag = 2)]
    traits: SchedulerTraits,
}

impl Wire<Option<SchedulerKind>> for Scheduler {
    fn assign(&mut self, scheduler: &Option<SchedulerKind>) {
        scheduler.as_ref().map_or("", SchedulerKind::name).clone_into(&mut self.name);
        self.traits.assign(&scheduler.map(|scheduler| scheduler.traits).unwrap_or_default());
    }

    fn to_model(&self) -> Option<SchedulerKind> {
        if self.name.is_empty() { None } else { SchedulerKind::new(&self.name, self.traits.to_model()) }
    }
}

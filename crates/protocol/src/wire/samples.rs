//! The wire types of recordings and of running jobs' snapshots.

use model::{EndReason, GpuValues};

use super::convert::{Wire, wire_enum, wire_message};
use super::job::Job;

wire_enum!(EndReason { JobEnded = 1, LowMemory = 2 });

wire_message!(NodeRecording for model::NodeRecording {
    header: NodeHeader = (message, required, tag = 1),
    samples: Vec<Sample> = (message, repeated, tag = 2),
    commands: Vec<CommandUsage> = (message, repeated, tag = 3),
    end_reason: u32 = (uint32, tag = 4),
    may_miss_spikes: bool = (bool, tag = 5),
});

wire_message!(NodeHeader for model::NodeHeader {
    cluster: String = (string, tag = 1),
    raw_id: String = (string, tag = 2),
    node: String = (string, tag = 3),
    owner_uid: Option<u32> = (uint32, optional, tag = 4),
    memory_limit_bytes: Option<u64> = (uint64, optional, tag = 5),
    threads_per_core: Option<u32> = (uint32, optional, tag = 6),
    gpu_models: Vec<String> = (string, repeated, tag = 7),
    counts_from_start: bool = (bool, tag = 8),
});

wire_message!(CommandUsage for model::CommandUsage {
    name: String = (string, tag = 1),
    process_count: u32 = (uint32, tag = 2),
    cpu_ms: u64 = (uint64, tag = 3),
    memory_peak_bytes: u64 = (uint64, tag = 4),
});

wire_message!(LiveJob for model::LiveJob {
    job: Job = (message, required, tag = 1),
    nodes: Vec<LiveNode> = (message, repeated, tag = 2),
    is_from_accounting: bool = (bool, tag = 3),
});

wire_message!(LiveNode for model::LiveNode {
    name: String = (string, tag = 1),
    cpu_count: Option<u32> = (uint32, optional, tag = 2),
    snapshot: Option<Snapshot> = (message, optional, tag = 3),
    error: Option<String> = (string, optional, tag = 4),
    cpu_history: Vec<f64> = (double, repeated, tag = 5),
});

wire_message!(Snapshot for model::Snapshot {
    sample: Sample = (message, required, tag = 1),
    cpus_used: Option<f64> = (double, optional, tag = 2),
    memory_limit_bytes: Option<u64> = (uint64, optional, tag = 3),
    steps: Vec<StepUsage> = (message, repeated, tag = 4),
    processes: Vec<ProcessUsage> = (message, repeated, tag = 5),
});

wire_message!(StepUsage for model::StepUsage {
    id: String = (string, tag = 1),
    cpus_used: Option<f64> = (double, optional, tag = 2),
    memory_bytes: Option<u64> = (uint64, optional, tag = 3),
});

wire_message!(ProcessUsage for model::ProcessUsage {
    pid: u32 = (uint32, tag = 1),
    parent_pid: u32 = (uint32, tag = 2),
    command: String = (string, tag = 3),
    step_id: String = (string, tag = 4),
    cpus_used: Option<f64> = (double, optional, tag = 5),
    memory_bytes: u64 = (uint64, tag = 6),
    thread_count: u32 = (uint32, tag = 7),
    disk_read_bytes: Option<u64> = (uint64, optional, tag = 8),
    disk_written_bytes: Option<u64> = (uint64, optional, tag = 9),
    gpu_memory_bytes: Option<u64> = (uint64, optional, tag = 10),
});

wire_message!(Sample for model::Sample {
    time_ms: i64 = (int64, tag = 1),
    values: Vec<u64> = (uint64, repeated, tag = 2),
    gpus: Vec<Gpu> = (message, repeated, tag = 3),
});

#[derive(prost::Message)]
struct Gpu {
    #[prost(uint64, repeated, tag = 1)]
    values: Vec<u64>,
}

impl Wire<GpuValues> for Gpu {
    fn assign(&mut self, values: &GpuValues) {
        self.values.assign(values);
    }

    fn to_model(&self) -> GpuValues {
        self.values.to_model()
    }
}

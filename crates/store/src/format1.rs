//! The frames and the pack index of format 1. They are postcard values, which are positional, so these types are frozen.

use model::{GpuValues, MIB, Metric, NodeValues, SchedulerKind, Text};
use serde::Deserialize;

/// A format 1 body begins with a variant index below this, and a format 2 body with a field key of at least this.
const MIN_FIELD_KEY: u8 = 1 << 3;
/// By the variant index of format 1's scheduler enum.
const SCHEDULER_NAMES: [&str; 3] = ["slurm", "pbs", "torque"];
const BASIS_POINTS_PER_PERCENT: u64 = 100;
const MILLIWATTS_PER_WATT: u64 = 1000;

#[derive(Deserialize)]
enum Frame {
    Job(Box<JobMetadata>),
    Node(NodeHeader),
    Sample(Sample),
    Commands(Vec<CommandUsage>),
    End(EndReason),
    GpuModels(Vec<Text>),
}

#[derive(Deserialize)]
struct JobMetadata {
    captured_at: i64,
    scheduler_index: Option<usize>,
    id: Text,
    raw_id: Text,
    cluster: Text,
    name: Text,
    user: Text,
    account: Text,
    partition: Text,
    submit: Option<i64>,
    start: Option<i64>,
    time_limit_seconds: Option<u32>,
    cpu_count: Option<u32>,
    gpu_count: Option<u32>,
    memory_requested_bytes: Option<u64>,
    memory_form: Option<MemoryForm>,
    node_list: Text,
    node_cpu_counts: Text,
}

#[derive(Deserialize)]
enum MemoryForm {
    PerCpu,
    PerNode,
}

#[derive(Deserialize)]
struct NodeHeader {
    cluster: Text,
    raw_id: Text,
    node: Text,
    memory_limit_bytes: Option<u64>,
    threads_per_core: Option<u32>,
    gpu_models: Vec<Text>,
    counts_from_start: bool,
}

#[derive(Deserialize)]
struct Sample {
    time_ms: i64,
    cpu_ms: u64,
    memory_bytes: u64,
    memory_peak_bytes: u64,
    memory_upper_bound_bytes: u64,
    disk_read_bytes: u64,
    disk_written_bytes: u64,
    process_count: u32,
    thread_count: u32,
    throttled_ms: u64,
    oom_kill_count: u32,
    gpus: Vec<GpuSample>,
}

#[derive(Deserialize)]
struct GpuSample {
    utilization_percent: Option<u8>,
    memory_mib: Option<u32>,
    power_watts: Option<u16>,
}

#[derive(Deserialize)]
struct CommandUsage {
    name: Text,
    process_count: u32,
    cpu_ms: u64,
    memory_peak_bytes: u64,
}

#[derive(Deserialize)]
enum EndReason {
    JobEnded,
    LowMemory,
}

impl JobMetadata {
    fn into_model(self, scheduler_kinds: &[SchedulerKind]) -> model::JobMetadata {
        let scheduler_name = self.scheduler_index.and_then(|index| SCHEDULER_NAMES.get(index).copied());
        model::JobMetadata {
            captured_at: self.captured_at,
            scheduler: scheduler_kinds.iter().copied().find(|kind| Some(kind.name()) == scheduler_name),
            id: self.id,
            raw_id: self.raw_id,
            cluster: self.cluster,
            name: self.name,
            user: self.user,
            account: self.account,
            partition: self.partition,
            submit: self.submit,
            start: self.start,
            time_limit_seconds: self.time_limit_seconds,
            cpu_count: self.cpu_count,
            gpu_count: self.gpu_count,
            memory_requested_bytes: self.memory_requested_bytes,
            memory_form: self.memory_form.map(|form| match form {
                MemoryForm::PerCpu => model::MemoryForm::PerCpu,
                MemoryForm::PerNode => model::MemoryForm::PerNode,
            }),
            node_list: self.node_list,
            node_cpu_counts: self.node_cpu_counts,
        }
    }
}

impl NodeHeader {
    fn into_model(self) -> model::NodeHeader {
        model::NodeHeader {
            cluster: self.cluster,
            raw_id: self.raw_id,
            node: self.node,
            owner_uid: None,
            memory_limit_bytes: self.memory_limit_bytes,
            threads_per_core: self.threads_per_core,
            gpu_models: self.gpu_models,
            counts_from_start: self.counts_from_start,
        }
    }
}

impl Sample {
    fn into_model(self) -> model::Sample {
        let mut values = NodeValues::default();
        values.set(Metric::CpuTime, self.cpu_ms);
        values.set(Metric::Memory, self.memory_bytes);
        values.set(Metric::MemoryPeak, self.memory_peak_bytes);
        values.set(Metric::MemoryUpperBound, self.memory_upper_bound_bytes);
        values.set(Metric::DiskRead, self.disk_read_bytes);
        values.set(Metric::DiskWritten, self.disk_written_bytes);
        values.set(Metric::ProcessCount, u64::from(self.process_count));
        values.set(Metric::ThreadCount, u64::from(self.thread_count));
        values.set(Metric::ThrottledTime, self.throttled_ms);
        values.set(Metric::OomKills, u64::from(self.oom_kill_count));
        model::Sample { time_ms: self.time_ms, values, gpus: self.gpus.iter().map(GpuSample::to_model).collect() }
    }
}

impl GpuSample {
    fn to_model(&self) -> GpuValues {
        let mut values = GpuValues::default();
        let utilization = self.utilization_percent.map(|percent| u64::from(percent) * BASIS_POINTS_PER_PERCENT);
        values.set(Metric::GpuUtilization, utilization);
        values.set(Metric::GpuMemory, self.memory_mib.map(|mebibytes| u64::from(mebibytes) * MIB));
        values.set(Metric::GpuPower, self.power_watts.map(|watts| u64::from(watts) * MILLIWATTS_PER_WATT));
        values
    }
}

impl CommandUsage {
    fn into_model(self) -> model::CommandUsage {
        let Self { name, process_count, cpu_ms, memory_peak_bytes } = self;
        model::CommandUsage { name, process_count, cpu_ms, memory_peak_bytes }
    }
}

/// Whether `body` is in format 1.
#[inline]
pub(crate) fn is_frame_body(body: &[u8]) -> bool {
    body.first().is_some_and(|&byte| byte < MIN_FIELD_KEY)
}

#[inline]
pub(crate) fn decode_frame(body: &[u8], scheduler_kinds: &[SchedulerKind]) -> Option<model::Frame> {
    Some(match postcard::from_bytes(body).ok()? {
        Frame::Job(metadata) => model::Frame::Job(metadata.into_model(scheduler_kinds).into()),
        Frame::Node(header) => model::Frame::Node(header.into_model()),
        Frame::Sample(sample) => model::Frame::Sample(sample.into_model()),
        Frame::Commands(commands) => {
            model::Frame::Commands(commands.into_iter().map(CommandUsage::into_model).collect())
        }
        Frame::End(EndReason::JobEnded) => model::Frame::End(model::EndReason::JobEnded),
        Frame::End(EndReason::LowMemory) => model::Frame::End(model::EndReason::LowMemory),
        Frame::GpuModels(models) => model::Frame::GpuModels(models),
    })
}

/// Decodes the name and the length of each segment in a pack.
pub(crate) fn decode_pack_index(body: &[u8]) -> Option<Vec<(String, u64)>> {
    postcard::from_bytes(body).ok()
}

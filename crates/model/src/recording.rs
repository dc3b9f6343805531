//! Recordings: the samples of a job on each node, and the frames that they are written as.

use serde::{Deserialize, Serialize};

use crate::{CpuLayout, CpuSource, GpuValues, Job, MemoryForm, Metric, NodeValues, SchedulerKind, Text};

/// One entry of an append-only recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    /// The scheduler's description of the job.
    Job(Box<JobMetadata>),
    /// Begins a node's samples.
    Node(NodeHeader),
    /// The node's next sample.
    Sample(Sample),
    /// The busiest commands so far; replaces the previous such frame.
    Commands(Vec<CommandUsage>),
    /// Ends a node's samples.
    End(EndReason),
    /// Replaces [`NodeHeader::gpu_models`], for GPUs that were found after the header.
    GpuModels(Vec<Text>),
}

/// What the scheduler reported of a job while it ran, and may discard later.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobMetadata {
    /// When this was captured.
    pub captured_at: i64,
    /// As in [`Job::scheduler`].
    pub scheduler: Option<SchedulerKind>,
    /// As in [`Job::id`].
    pub id: Text,
    /// As in [`Job::raw_id`].
    pub raw_id: Text,
    /// As in [`Job::cluster`].
    pub cluster: Text,
    /// As in [`Job::name`].
    pub name: Text,
    /// As in [`Job::user`].
    pub user: Text,
    /// As in [`Job::account`].
    pub account: Text,
    /// As in [`Job::partition`].
    pub partition: Text,
    /// As in [`Job::submit`].
    pub submit: Option<i64>,
    /// As in [`Job::start`].
    pub start: Option<i64>,
    /// As in [`Job::time_limit_seconds`].
    pub time_limit_seconds: Option<u32>,
    /// As in [`Job::cpu_count`].
    pub cpu_count: Option<u32>,
    /// As in [`Job::gpu_count`].
    pub gpu_count: Option<u32>,
    /// As in [`Job::memory_requested_bytes`].
    pub memory_requested_bytes: Option<u64>,
    /// As in [`Job::memory_form`].
    pub memory_form: Option<MemoryForm>,
    /// As in [`Job::node_list`].
    pub node_list: Text,
    /// [`CpuLayout::encoded_counts`], if the scheduler reported them.
    pub node_cpu_counts: Text,
}

/// Builds a `$target` from the fields that [`Job`] and [`JobMetadata`] share, and the given others.
macro_rules! with_shared_fields {
    ($target:ident from $source:ident { $($other_fields:tt)* }) => {
        $target {
            scheduler: $source.scheduler,
            id: $source.id.clone(),
            raw_id: $source.raw_id.clone(),
            cluster: $source.cluster.clone(),
            name: $source.name.clone(),
            user: $source.user.clone(),
            account: $source.account.clone(),
            partition: $source.partition.clone(),
            submit: $source.submit,
            start: $source.start,
            time_limit_seconds: $source.time_limit_seconds,
            cpu_count: $source.cpu_count,
            gpu_count: $source.gpu_count,
            memory_requested_bytes: $source.memory_requested_bytes,
            memory_form: $source.memory_form,
            node_list: $source.node_list.clone(),
            $($other_fields)*
        }
    };
}

impl JobMetadata {
    /// Captures `job` at the time `captured_at`.
    pub fn from_job(job: &Job, captured_at: i64) -> Self {
        let recorded_layout = job.cpu_layout.as_ref().filter(|layout| layout.source == CpuSource::Recorded);
        let node_cpu_counts = recorded_layout.map(|layout| layout.encoded_counts.clone()).unwrap_or_default();
        with_shared_fields!(JobMetadata from job { captured_at, node_cpu_counts })
    }

    /// A job with these fields, and all others unknown.
    pub fn to_job(&self) -> Job {
        let cpu_layout = (!self.node_cpu_counts.is_empty())
            .then(|| CpuLayout { encoded_counts: self.node_cpu_counts.clone(), source: CpuSource::Recorded });
        with_shared_fields!(Job from self { cpu_layout, ..Job::default() })
    }
}

/// What does not change during a node's recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeHeader {
    /// As in [`Job::cluster`].
    pub cluster: Text,
    /// As in [`Job::raw_id`].
    pub raw_id: Text,
    /// The node's name.
    pub node: Text,
    /// The uid of the job's user, as the node's agent found it.
    pub owner_uid: Option<u32>,
    /// The limit of the job's cgroup.
    pub memory_limit_bytes: Option<u64>,
    /// Hardware threads in each core that the job may use.
    pub threads_per_core: Option<u32>,
    /// The model of each GPU in [`Sample::gpus`].
    pub gpu_models: Vec<Text>,
    /// The counters cover the job from its start, even if the probe started later.
    pub counts_from_start: bool,
}

/// A job's usage on one node at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// Unix time in milliseconds.
    pub time_ms: i64,
    /// The node's metrics.
    pub values: NodeValues,
    /// Each GPU's metrics, in the order of [`NodeHeader::gpu_models`].
    pub gpus: Box<[GpuValues]>,
}

/// Every source provides these four metrics, so their accessors need no `Option`.
impl Sample {
    /// The value of [`Metric::CpuTime`].
    #[inline]
    pub fn cpu_ms(&self) -> u64 {
        self.values.get(Metric::CpuTime).unwrap_or(0)
    }

    /// The value of [`Metric::Memory`].
    #[inline]
    pub fn memory_bytes(&self) -> u64 {
        self.values.get(Metric::Memory).unwrap_or(0)
    }

    /// The value of [`Metric::MemoryPeak`].
    #[inline]
    pub fn memory_peak_bytes(&self) -> u64 {
        self.values.get(Metric::MemoryPeak).unwrap_or(0)
    }

    /// The value of [`Metric::MemoryUpperBound`].
    #[inline]
    pub fn memory_upper_bound_bytes(&self) -> u64 {
        self.values.get(Metric::MemoryUpperBound).unwrap_or(0)
    }
}

/// The totals of all processes with one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandUsage {
    /// The process name.
    pub name: Text,
    /// How many such processes were seen.
    pub process_count: u32,
    /// Their CPU time.
    pub cpu_ms: u64,
    /// The peak of the largest one.
    pub memory_peak_bytes: u64,
}

/// Why a node's recording ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndReason {
    /// The job ended on this node.
    JobEnded,
    /// The probe exited to release its memory to the job.
    LowMemory,
}

/// The samples of one writer on one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRecording {
    /// The job and the node.
    pub header: NodeHeader,
    /// In order of time.
    pub samples: Vec<Sample>,
    /// The busiest commands.
    pub commands: Vec<CommandUsage>,
    /// `None` while the writer runs, or if it was killed.
    pub end_reason: Option<EndReason>,
    /// For some of its time there is no high-water mark, only samples.
    pub may_miss_spikes: bool,
}

/// Everything recorded under one job id, which may belong to several runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recording {
    /// One entry for each time that the job was described.
    pub metadata: Vec<JobMetadata>,
    /// One entry for each node and writer.
    pub nodes: Vec<NodeRecording>,
}

impl Recording {
    /// Applies the next frame of one writer.
    pub fn push(&mut self, frame: Frame) {
        match (frame, self.nodes.last_mut()) {
            (Frame::Job(metadata), _) => self.metadata.push(*metadata),
            (Frame::Node(header), _) => self.nodes.push(NodeRecording { header, ..NodeRecording::default() }),
            (Frame::Sample(sample), Some(node)) => node.samples.push(sample),
            (Frame::Commands(commands), Some(node)) => node.commands = commands,
            (Frame::End(reason), Some(node)) => node.end_reason = Some(reason),
            (Frame::GpuModels(models), Some(node)) => node.header.gpu_models = models,
            (_, None) => {}
        }
    }

    /// The frames from which [`Recording::push`] rebuilds this recording.
    pub fn into_frames(self) -> impl Iterator<Item = Frame> {
        let node_frames = self.nodes.into_iter().flat_map(|node| {
            let trailer = [Frame::Commands(node.commands)].into_iter().chain(node.end_reason.map(Frame::End));
            [Frame::Node(node.header)].into_iter().chain(node.samples.into_iter().map(Frame::Sample)).chain(trailer)
        });
        self.metadata.into_iter().map(|metadata| Frame::Job(Box::new(metadata))).chain(node_frames)
    }

    /// Adds the recording of another writer.
    pub fn append(&mut self, mut other: Recording) {
        self.metadata.append(&mut other.metadata);
        self.nodes.append(&mut other.nodes);
    }
}

impl Extend<Frame> for Recording {
    fn extend<I: IntoIterator<Item = Frame>>(&mut self, frames: I) {
        frames.into_iter().for_each(|frame| self.push(frame));
    }
}

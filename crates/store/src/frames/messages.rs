//! The Protocol Buffers messages of format 2, and their conversion from and to the model's types.
//!
//! A released field number is never changed or reused. A field without a comment is the model's field of that name.

use model::{MemoryForm, MetricValues, SchedulerKind, Text};
use prost::{DecodeError, Enumeration, Message, Oneof};

/// The body of a frame. It has one of the two fields, or neither if a later release wrote a new kind of frame.
#[derive(Message)]
pub(super) struct FrameBody {
    /// A delta sample: how many samples after the last [`KeySample`] it comes, and then the differences from the
    /// previous sample in the time and in each of the key sample's values.
    #[prost(sint64, repeated, tag = "1")]
    pub sample_deltas: Vec<i64>,
    #[prost(oneof = "Content", tags = "2, 3, 4, 5, 6, 7")]
    pub content: Option<Content>,
}

impl FrameBody {
    /// Field 1 with the length-delimited wire type.
    const SAMPLE_DELTAS_KEY: u8 = 1 << 3 | 2;

    /// Replaces this message by `body`, reusing its allocation.
    #[inline]
    pub fn decode_from(&mut self, body: &[u8]) -> Result<(), DecodeError> {
        if self.decode_only_deltas(body).is_some() {
            self.content = None;
            return Ok(());
        }
        self.clear();
        self.merge(body)
    }

    /// The fast path for a body that has only `sample_deltas`, as nearly all do.
    #[inline]
    fn decode_only_deltas(&mut self, body: &[u8]) -> Option<()> {
        let mut packed = body.strip_prefix(&[Self::SAMPLE_DELTAS_KEY])?;
        if take_varint(&mut packed)? != packed.len() as u64 {
            return None;
        }
        self.sample_deltas.clear();
        while !packed.is_empty() {
            let zigzag = take_varint(&mut packed)?;
            self.sample_deltas.push((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
        Some(())
    }
}

/// Returns `None` if the varint is truncated, or longer than 9 bytes.
#[inline(always)]
fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for index in 0..9 {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[derive(Oneof)]
pub(super) enum Content {
    #[prost(message, tag = "2")]
    KeySample(KeySample),
    #[prost(message, boxed, tag = "3")]
    Job(Box<JobMetadata>),
    #[prost(message, boxed, tag = "4")]
    Node(Box<NodeHeader>),
    #[prost(message, tag = "5")]
    Commands(Commands),
    #[prost(enumeration = "EndReason", tag = "6")]
    End(i32),
    #[prost(message, tag = "7")]
    GpuModels(GpuModels),
}

/// A sample that can be decoded without any other.
#[derive(Message)]
pub(super) struct KeySample {
    #[prost(int64, tag = "1")]
    pub time_ms: i64,
    #[prost(message, required, tag = "2")]
    pub node: TaggedValues,
    #[prost(message, repeated, tag = "3")]
    pub gpus: Vec<TaggedValues>,
}

/// The known metrics of a node or a GPU, as parallel lists.
#[derive(Message)]
pub(super) struct TaggedValues {
    /// Each metric's [`model::MetricDefinition::tag`].
    #[prost(uint32, repeated, tag = "1")]
    pub tags: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    pub values: Vec<u64>,
}

impl<const SET: u8, const N: usize> From<&MetricValues<SET, N>> for TaggedValues {
    fn from(values: &MetricValues<SET, N>) -> Self {
        let (tags, values) = values.iter().map(|(metric, value)| (metric.definition().tag, value)).unzip();
        Self { tags, values }
    }
}

#[derive(Message)]
pub(super) struct JobMetadata {
    #[prost(int64, tag = "1")]
    captured_at: i64,
    /// [`SchedulerKind::name`].
    #[prost(string, tag = "2")]
    scheduler: String,
    #[prost(string, tag = "3")]
    id: String,
    #[prost(string, tag = "4")]
    raw_id: String,
    #[prost(string, tag = "5")]
    cluster: String,
    #[prost(string, tag = "6")]
    name: String,
    #[prost(string, tag = "7")]
    user: String,
    #[prost(string, tag = "8")]
    account: String,
    #[prost(string, tag = "9")]
    partition: String,
    #[prost(int64, optional, tag = "10")]
    submit: Option<i64>,
    #[prost(int64, optional, tag = "11")]
    start: Option<i64>,
    #[prost(uint32, optional, tag = "12")]
    time_limit_seconds: Option<u32>,
    #[prost(uint32, optional, tag = "13")]
    cpu_count: Option<u32>,
    #[prost(uint32, optional, tag = "14")]
    gpu_count: Option<u32>,
    #[prost(uint64, optional, tag = "15")]
    memory_requested_bytes: Option<u64>,
    /// [`MemoryForm::name`].
    #[prost(string, tag = "16")]
    memory_form: String,
    #[prost(string, tag = "17")]
    node_list: String,
    #[prost(string, tag = "18")]
    node_cpu_counts: String,
}

/// Builds a `$target` from `$source`: converts the `text` fields, copies the `plain` ones, and takes the others as given.
macro_rules! convert {
    ($source:ident => $($target:ident)::+, text: [$($text:ident),*], plain: [$($plain:ident),*], $($other_fields:tt)*) => {
        $($target)::+ { $($text: $source.$text.as_str().into(),)* $($plain: $source.$plain,)* $($other_fields)* }
    };
}

macro_rules! convert_job_metadata {
    ($source:ident => $($target:ident)::+, $($other_fields:tt)*) => {
        convert!($source => $($target)::+,
            text: [id, raw_id, cluster, name, user, account, partition, node_list, node_cpu_counts],
            plain: [captured_at, submit, start, time_limit_seconds, cpu_count, gpu_count, memory_requested_bytes],
            $($other_fields)*
        )
    };
}

impl JobMetadata {
    pub fn from_model(metadata: &model::JobMetadata) -> Self {
        convert_job_metadata!(metadata => JobMetadata,
            scheduler: metadata.scheduler.as_ref().map_or("", SchedulerKind::name).into(),
            memory_form: metadata.memory_form.map_or("", MemoryForm::name).into(),
        )
    }

    pub fn to_model(&self, scheduler_kinds: &[SchedulerKind]) -> model::JobMetadata {
        convert_job_metadata!(self => model::JobMetadata,
            scheduler: scheduler_kinds.iter().copied().find(|kind| kind.name() == self.scheduler),
            memory_form: MemoryForm::from_name(&self.memory_form),
        )
    }
}

#[derive(Message)]
pub(super) struct NodeHeader {
    #[prost(string, tag = "1")]
    cluster: String,
    #[prost(string, tag = "2")]
    raw_id: String,
    #[prost(string, tag = "3")]
    node: String,
    #[prost(uint32, optional, tag = "4")]
    owner_uid: Option<u32>,
    #[prost(uint64, optional, tag = "5")]
    memory_limit_bytes: Option<u64>,
    #[prost(uint32, optional, tag = "6")]
    threads_per_core: Option<u32>,
    #[prost(string, repeated, tag = "7")]
    gpu_models: Vec<String>,
    #[prost(bool, tag = "8")]
    counts_from_start: bool,
}

macro_rules! convert_node_header {
    ($source:ident => $($target:ident)::+) => {
        convert!($source => $($target)::+,
            text: [cluster, raw_id, node],
            plain: [owner_uid, memory_limit_bytes, threads_per_core, counts_from_start],
            gpu_models: $source.gpu_models.iter().map(|model| model.as_str().into()).collect(),
        )
    };
}

impl NodeHeader {
    pub fn from_model(header: &model::NodeHeader) -> Self {
        convert_node_header!(header => NodeHeader)
    }

    pub fn to_model(&self) -> model::NodeHeader {
        convert_node_header!(self => model::NodeHeader)
    }
}

#[derive(Message)]
pub(super) struct Commands {
    #[prost(message, repeated, tag = "1")]
    commands: Vec<CommandUsage>,
}

#[derive(Message)]
struct CommandUsage {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "2")]
    process_count: u32,
    #[prost(uint64, tag = "3")]
    cpu_ms: u64,
    #[prost(uint64, tag = "4")]
    memory_peak_bytes: u64,
}

macro_rules! convert_commands {
    ($commands:expr => $($target:ident)::+) => {
        $commands
            .iter()
            .map(|usage| convert!(usage => $($target)::+, text: [name], plain: [process_count, cpu_ms, memory_peak_bytes],))
            .collect()
    };
}

impl Commands {
    pub fn from_model(commands: &[model::CommandUsage]) -> Self {
        Self { commands: convert_commands!(commands => CommandUsage) }
    }

    pub fn to_model(&self) -> Vec<model::CommandUsage> {
        convert_commands!(self.commands => model::CommandUsage)
    }
}

#[derive(Clone, Copy, Debug, Enumeration)]
#[repr(i32)]
pub(super) enum EndReason {
    JobEnded = 0,
    LowMemory = 1,
}

impl EndReason {
    pub fn from_model(reason: model::EndReason) -> Self {
        match reason {
            model::EndReason::JobEnded => Self::JobEnded,
            model::EndReason::LowMemory => Self::LowMemory,
        }
    }

    pub fn to_model(self) -> model::EndReason {
        match self {
            Self::JobEnded => model::EndReason::JobEnded,
            Self::LowMemory => model::EndReason::LowMemory,
        }
    }
}

#[derive(Message)]
pub(super) struct GpuModels {
    #[prost(string, repeated, tag = "1")]
    models: Vec<String>,
}

impl GpuModels {
    pub fn from_model(models: &[Text]) -> Self {
        Self { models: models.iter().map(Text::to_string).collect() }
    }

    pub fn to_model(&self) -> Vec<Text> {
        self.models.iter().map(Text::from).collect()
    }
}

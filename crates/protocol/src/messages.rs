//! What agents and clients exchange with the server, as in-memory types. The `wire` module encodes them.

use model::{Filter, Job, LiveJob, NodeRecording, Span, Text};

/// What an agent sends to the server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The node's name in the scheduler.
    pub node: Text,
    /// Spooled parts of recordings, oldest first.
    pub chunks: Vec<Chunk>,
    /// Every job that runs on the node.
    pub jobs: Vec<JobStatus>,
}

/// Consecutive frames of one job on one node. Decoding does not validate its fields; the store does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    /// As in [`Job::raw_id`].
    pub raw_id: Text,
    /// The node's name in the scheduler.
    pub node: Text,
    /// Chosen at random whenever an agent begins a recording.
    pub stream_id: u64,
    /// The byte offset of `frames` in the stream, which makes a retransmission idempotent.
    pub offset: u64,
    /// Whole frames, in the store's encoding.
    pub frames: Vec<u8>,
}

/// The latest usage of one job on one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobStatus {
    /// As in [`Job::raw_id`].
    pub raw_id: Text,
    /// The uid of the job's user.
    pub owner_uid: Option<u32>,
    /// The Unix time of the latest sample, in milliseconds.
    pub time_ms: i64,
    /// CPU time since the job's start.
    pub cpu_ms: u64,
    /// Mean cores used since the previous poll.
    pub cpus_used: Option<f32>,
    /// The peak since the job's start.
    pub memory_peak_bytes: u64,
    /// From [`crate::encode_snapshot`]. It stays encoded, since a server holds one for every running job on every node.
    pub snapshot: Vec<u8>,
}

/// Acknowledges that a report's chunks are on the server's disk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    /// The streams whose earlier chunks the server lacks. The agent restarts those recordings.
    pub broken_stream_ids: Vec<u64>,
    /// The minimum time between two reports of one agent, which grows with the number of nodes.
    pub min_interval_ms: u32,
}

/// A client's query. [`Filter::viewer`] is never transmitted, and the server must check [`model::JobRef::server`].
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// The runs of [`Filter::ids`] with their steps, and if there are few runs, with their samples.
    JobsById(Filter),
    /// The matching runs in the server's store.
    History(Filter),
    /// The matching running jobs, with their current usage.
    Running(Filter),
}

/// One element of the response to a [`Request`].
#[derive(Clone, Debug, PartialEq)]
pub enum ResponseItem {
    /// One run of a job.
    Run(Box<Job>),
    /// A requested job's recording on one node.
    NodeSamples(NodeRecording),
    /// A running job.
    Running(Box<LiveJob>),
    /// A time range for which the history is complete.
    Coverage(Span),
    /// A message for the user.
    Notice(String),
    /// Why a part of the result is missing.
    Problem(String),
    /// The last item. A response without it is truncated.
    End,
}

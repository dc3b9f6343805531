//! The encoding of an agent's report, and of the server's receipt.

use prost::Message;

use super::codec::{DecodeError, decode_message};
use super::convert::{Wire, wire_message};
use super::samples::Snapshot;
use crate::messages;

wire_message!(Report for messages::Report {
    node: String = (string, tag = 1),
    chunks: Vec<Chunk> = (message, repeated, tag = 2),
    jobs: Vec<JobStatus> = (message, repeated, tag = 3),
});

wire_message!(Chunk for messages::Chunk {
    raw_id: String = (string, tag = 1),
    node: String = (string, tag = 2),
    stream_id: u64 = (fixed64, tag = 3),
    offset: u64 = (uint64, tag = 4),
    frames: Vec<u8> = (bytes = "vec", tag = 5),
});

wire_message!(JobStatus for messages::JobStatus {
    raw_id: String = (string, tag = 1),
    owner_uid: Option<u32> = (uint32, optional, tag = 2),
    time_ms: i64 = (int64, tag = 3),
    cpu_ms: u64 = (uint64, tag = 4),
    cpus_used: Option<f32> = (float, optional, tag = 5),
    memory_peak_bytes: u64 = (uint64, tag = 6),
    snapshot: Vec<u8> = (bytes = "vec", tag = 7),
});

wire_message!(Receipt for messages::Receipt {
    broken_stream_ids: Vec<u64> = (fixed64, repeated, tag = 1),
    min_interval_ms: u32 = (uint32, tag = 2),
});

impl messages::Report {
    /// Encodes the body of an HTTP request.
    pub fn encode(&self) -> Vec<u8> {
        Report::from_model(self).encode_to_vec()
    }

    /// Decodes a body of at most [`crate::MAX_MESSAGE_BYTES`].
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(decode_message::<Report>("report", bytes)?.to_model())
    }
}

impl messages::Receipt {
    /// Encodes the body of an HTTP response.
    pub fn encode(&self) -> Vec<u8> {
        Receipt::from_model(self).encode_to_vec()
    }

    /// Decodes a body of at most [`crate::MAX_MESSAGE_BYTES`].
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(decode_message::<Receipt>("receipt", bytes)?.to_model())
    }
}

impl messages::Chunk {
    /// Encodes a chunk by itself, for an agent's spool.
    pub fn encode(&self) -> Vec<u8> {
        Chunk::from_model(self).encode_to_vec()
    }

    /// The inverse of [`messages::Chunk::encode`].
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(decode_message::<Chunk>("chunk", bytes)?.to_model())
    }
}

/// Encodes the value of [`crate::JobStatus::snapshot`].
pub fn encode_snapshot(snapshot: &model::Snapshot) -> Vec<u8> {
    Snapshot::from_model(snapshot).encode_to_vec()
}

/// The inverse of [`encode_snapshot`]. Empty `bytes` are a snapshot in which everything is unknown.
pub fn decode_snapshot(bytes: &[u8]) -> Result<model::Snapshot, DecodeError> {
    Ok(decode_message::<Snapshot>("snapshot", bytes)?.to_model())
}

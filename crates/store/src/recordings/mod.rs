//! Recordings: one file for each writer, compacted into packs later, since quotas count files.

mod compaction;
mod index;
mod pack;
mod paths;
mod segments;
mod streams;
mod writer;

pub use index::{FrameLoss, RecordingIndex, StoredRecording};
pub use streams::{AppendOutcome, Chunk};
pub use writer::RecordingWriter;

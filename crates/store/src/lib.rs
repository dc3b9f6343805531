//! Stores jobs and recordings in a directory, which may be on NFS or Lustre. `docs/store.md` specifies the format.
//!
//! Nothing here takes a lock. A file is published by rename under a unique name, and is then immutable, except that a
//! recording is appended to. A file is removed only after all of its content is durable in another. So a crash or a
//! concurrent writer can duplicate a job, which readers merge, but cannot lose one.

mod coverage;
mod error;
mod files;
mod format1;
mod frames;
pub mod framing;
mod job_buffer;
mod jobs;
mod json_list;
mod recordings;
mod repair;
mod store;
#[cfg(test)]
mod tests;

pub use coverage::{Coverage, CoverageDepth};
pub use error::{Error, Result};
pub use frames::{FrameDecoder, FrameEncoder};
pub use job_buffer::JobBuffer;
pub use jobs::{ALLOCATION_COLUMNS, AllocationBatch, JobWriter, StepSelection, WriteSummary, pack_steps};
pub use recordings::{AppendOutcome, Chunk, FrameLoss, RecordingIndex, RecordingWriter, StoredRecording};
pub use store::Store;

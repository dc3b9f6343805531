//! The streaming, parallel reader behind `--from` and the clients' history queries. It knows no particular format.

mod chunker;
mod detection;
mod format;
mod merger;
mod options;
mod parsed;
mod pipeline;
mod source;
mod summary;

pub(crate) use format::{CandidateLine, ChunkParser, Detection, DetectionResult, InputFormat, SourceError};
pub use options::{InputOptions, RequiredField};
pub(crate) use parsed::{EventTracker, ParsedChunk, RecordError, TrackedRuns};
pub(crate) use pipeline::read_sources;
pub use source::Source;
pub use summary::ReadSummary;

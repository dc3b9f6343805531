//! The traits that a saved format implements.

use std::io;

use super::options::{InputOptions, RequiredField};
use super::parsed::{EventTracker, ParsedChunk};
use crate::time_parser::{DateOrder, TimeParser};

/// Why a source cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SourceError {
    /// No format matches. Such a file is skipped if it was found in a directory.
    #[error("{0}")]
    Unrecognized(String),
    /// The source lacks required data, or exceeds a limit.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A non-blank line near the start of a source.
#[derive(Clone, Copy)]
pub(crate) struct CandidateLine<'a> {
    /// Zero-based.
    pub index: usize,
    pub text: &'a str,
    /// The buffered text from the start of this line on.
    pub remaining_text: &'a str,
}

/// A recognized format.
pub(crate) struct Detection {
    pub parser: Box<dyn ChunkParser>,
    /// The zero-based index of the first line to parse.
    pub first_line_index: usize,
}

impl Detection {
    pub fn new(parser: impl ChunkParser + 'static, first_line_index: usize) -> Self {
        Self { parser: Box::new(parser), first_line_index }
    }
}

/// `Ok(None)` leaves the decision to other formats and later lines.
pub(crate) type DetectionResult = Result<Option<Detection>, SourceError>;

/// Recognizes a saved format. Each line is offered to every format's `detect_signature`, and then to every format's
/// `detect_header`. `detect_rows` is the fallback. A format overrides the methods that apply to it.
pub(crate) trait InputFormat: Sync {
    /// Recognizes a line that can start no other format.
    fn detect_signature(&self, _line: CandidateLine) -> DetectionResult {
        Ok(None)
    }

    /// Recognizes a line by a heuristic that another format's signature might also satisfy.
    fn detect_header(&self, _line: CandidateLine, _next: Option<CandidateLine>, _: &InputOptions) -> Option<Detection> {
        None
    }

    /// Recognizes the format from all of the unrecognized `lines`, of which there is at least one.
    fn detect_rows(&self, _lines: &[CandidateLine], _: &InputOptions) -> DetectionResult {
        Ok(None)
    }

    /// The tracker for one read, if this format's parser produces [`ParsedChunk::events`].
    fn create_tracker(&self, _: &InputOptions) -> Option<Box<dyn EventTracker>> {
        None
    }
}

/// Parses the chunks of one source, concurrently. Dynamic dispatch happens once for each chunk.
pub(crate) trait ChunkParser: Send + Sync {
    /// `text` holds complete jobs only.
    fn parse(&self, text: &str, time_parser: &TimeParser) -> ParsedChunk;

    /// Whether the source is a single chunk, whose lines may have any length.
    fn is_document(&self) -> bool {
        false
    }

    /// Whether a chunk may start at `line`. A format that is not a document overrides this.
    fn starts_job(&self, _line: &[u8], _follows_blank_line: bool) -> bool {
        false
    }

    /// The offset of the last complete line in `bytes`, other than the first, that starts a job.
    fn find_last_job_start(&self, bytes: &[u8]) -> Option<usize> {
        let mut newline_offsets = memchr::memrchr_iter(b'\n', bytes);
        let mut line_end = newline_offsets.next()?;
        for newline_offset in newline_offsets {
            let (preceding, line) = bytes[..line_end].split_at(newline_offset + 1);
            if self.starts_job(line, preceding.ends_with(b"\n\n") || preceding.ends_with(b"\n\r\n")) {
                return Some(preceding.len());
            }
            line_end = newline_offset;
        }
        None
    }

    /// Fails if the source cannot provide job ids or one of `fields`.
    fn check_fields(&self, _fields: &[RequiredField]) -> Result<(), SourceError> {
        Ok(())
    }

    /// Infers the date order from the start of the source, for a format whose dates can be ambiguous.
    fn infer_date_order(&self, _head: &str) -> Option<DateOrder> {
        None
    }
}

//! What a parser produces from one chunk of text.

use std::any::Any;

use model::hostlist::HostListTooLarge;
use model::{Job, Span};

use crate::error::{Error, Result};
use crate::lines::quote_excerpt;

/// Why a record could not be parsed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordError {
    /// Only this record is skipped.
    #[error("{0}")]
    Malformed(String),
    /// The other records are unreliable too, so the whole source is rejected.
    #[error("{0}")]
    Fatal(String),
}

impl RecordError {
    /// `expected` describes a valid value of `field`.
    #[cold]
    pub fn for_invalid_value(field: &str, value: &str, expected: &str) -> Self {
        Self::Malformed(format!("invalid {field} {}: expected {expected}", quote_excerpt(value)))
    }
}

impl From<HostListTooLarge> for RecordError {
    fn from(error: HostListTooLarge) -> Self {
        Self::Malformed(error.to_string())
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LineError {
    /// Zero-based, within the chunk.
    pub line_index: usize,
    pub message: String,
}

#[derive(Debug, Default)]
pub(crate) struct ParsedChunk {
    pub jobs: Vec<Job>,
    /// For the format's [`EventTracker`], in a type of its choice.
    pub events: Option<Box<dyn Any + Send>>,
    /// The [`RecordError::Malformed`] records.
    pub problems: Vec<LineError>,
    /// As in [`crate::input::ReadSummary::notes`].
    pub notes: Vec<String>,
    /// The first [`RecordError::Fatal`].
    pub fatal_error: Option<LineError>,
}

impl ParsedChunk {
    pub fn add_error(&mut self, line_index: usize, error: RecordError) {
        match error {
            RecordError::Malformed(message) => self.problems.push(LineError { line_index, message }),
            RecordError::Fatal(message) => {
                self.fatal_error.get_or_insert(LineError { line_index, message });
            }
        }
    }

    /// The jobs in the output of `program`, in which any malformed record is an error.
    pub fn into_command_jobs(self, program: &str) -> Result<Vec<Job>> {
        match self.fatal_error.iter().chain(&self.problems).next() {
            Some(LineError { line_index, message }) => Err(Error::CommandFailed {
                program: program.into(),
                message: format!("line {} of its output is malformed: {message}", line_index + 1),
            }),
            None => Ok(self.jobs),
        }
    }
}

/// The result of applying one chunk's events.
pub(crate) struct TrackedRuns {
    /// The runs that the events ended.
    pub ended_runs: Vec<Job>,
    /// The time from the first event to the last.
    pub span: Option<Span>,
}

/// Builds jobs from a log in which one job's records may be spread over chunks and sources.
pub(crate) trait EventTracker {
    /// Called with each [`ParsedChunk::events`] in input order. Returns `None` for the events of another format.
    fn apply_events(&mut self, events: &mut dyn Any) -> Option<TrackedRuns>;

    /// The jobs that have no final record in the input.
    fn finish(self: Box<Self>) -> Vec<Job>;
}

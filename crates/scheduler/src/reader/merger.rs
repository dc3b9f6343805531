//! Combines parsed chunks, in input order, into batches of jobs and one summary.

use model::{Job, Span};

use super::parsed::{EventTracker, LineError, ParsedChunk};
use super::summary::ReadSummary;
use crate::error::{Error, Result};

/// For the problems, and separately for the notes.
const MAX_MESSAGES: usize = 20;

/// A parser thread's result.
pub(super) struct ChunkResult {
    pub parsed: ParsedChunk,
    pub line_count: usize,
    /// The time that the chunk's jobs covered before `prepare` removed any.
    pub span: Option<Span>,
}

pub(super) struct Merger<'a> {
    pub summary: ReadSummary,
    trackers: Vec<Box<dyn EventTracker>>,
    prepare: &'a (dyn Fn(&mut Vec<Job>) + Sync),
    source_name: String,
    /// One-based, of the next chunk's first line.
    line_number: usize,
    /// The summary's last span belongs to the current source.
    source_has_span: bool,
}

impl<'a> Merger<'a> {
    /// `prepare` is applied to the jobs that `trackers` produce.
    pub fn new(trackers: Vec<Box<dyn EventTracker>>, prepare: &'a (dyn Fn(&mut Vec<Job>) + Sync)) -> Self {
        let summary = ReadSummary::default();
        Self { summary, trackers, prepare, source_name: String::new(), line_number: 1, source_has_span: false }
    }

    pub fn start_source(&mut self, name: String, first_line_index: usize) {
        self.source_name = name;
        self.line_number = first_line_index + 1;
        self.source_has_span = false;
    }

    /// Returns the jobs that this chunk completes.
    pub fn merge_chunk(&mut self, ChunkResult { parsed, line_count, mut span }: ChunkResult) -> Result<Vec<Job>> {
        let ParsedChunk { mut jobs, events, problems, notes, fatal_error } = parsed;
        if let Some(LineError { line_index, message }) = fatal_error {
            return Err(Error::InvalidInput { name: self.format_location(line_index), reason: message });
        }
        self.add_messages(&problems, &notes);
        if let Some(mut events) = events
            && let Some(tracked) = self.trackers.iter_mut().find_map(|tracker| tracker.apply_events(&mut *events))
        {
            jobs = tracked.ended_runs;
            span = tracked.span;
            (self.prepare)(&mut jobs);
        }
        if let Some(span) = span {
            match self.summary.spans.last_mut() {
                Some(source_span) if self.source_has_span => *source_span = source_span.hull(span),
                _ => self.summary.spans.push(span),
            }
            self.source_has_span = true;
        }
        self.line_number += line_count;
        Ok(jobs)
    }

    /// The jobs that the trackers still hold at the end of the input.
    pub fn take_unfinished_jobs(&mut self) -> Vec<Job> {
        let mut jobs = self.trackers.drain(..).flat_map(EventTracker::finish).collect();
        (self.prepare)(&mut jobs);
        jobs
    }

    fn format_location(&self, line_index: usize) -> String {
        format!("{}, line {}", self.source_name, self.line_number + line_index)
    }

    fn add_messages(&mut self, problems: &[LineError], notes: &[String]) {
        self.summary.problem_count += problems.len();
        for problem in problems.iter().take(MAX_MESSAGES.saturating_sub(self.summary.problems.len())) {
            let location = self.format_location(problem.line_index);
            self.summary.problems.push(format!("{location}: {}", problem.message));
        }
        for note in notes {
            let note = format!("{}: {note}", self.source_name);
            if self.summary.notes.len() < MAX_MESSAGES && !self.summary.notes.contains(&note) {
                self.summary.notes.push(note);
            }
        }
    }
}

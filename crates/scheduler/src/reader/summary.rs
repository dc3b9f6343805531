//! The result of a read, other than its jobs.

use model::Span;

/// The errors, warnings and time coverage of a read.
#[derive(Debug, Default)]
pub struct ReadSummary {
    /// The number of malformed records, which were skipped.
    pub problem_count: usize,
    /// The error messages of the first of them, each with its source and line.
    pub problems: Vec<String>,
    /// Warnings about input from which no job was lost.
    pub notes: Vec<String>,
    /// The time from the first to the last record of each source. Empty if the read was interrupted.
    pub spans: Vec<Span>,
    /// The consumer stopped the read.
    pub is_interrupted: bool,
}

impl ReadSummary {
    /// Adds the problems and notes of `other`.
    pub(crate) fn append_messages(&mut self, other: ReadSummary) {
        self.problem_count += other.problem_count;
        self.problems.extend(other.problems);
        self.notes.extend(other.notes);
    }

    pub(crate) fn into_interrupted(self) -> Self {
        Self { spans: Vec::new(), is_interrupted: true, ..self }
    }
}

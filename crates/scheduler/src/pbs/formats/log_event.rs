//! A parsed record of an accounting log.

use model::{Job, Text};

use crate::pbs::exit_status::Termination;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum RecordType {
    Queued,
    Started,
    /// From a checkpoint.
    Restarted,
    /// The run ended, and the job was requeued.
    Rerun,
    /// Deleted or aborted.
    Deleted,
    /// A phase of a job that releases nodes has ended.
    PhaseEnded,
    Ended,
    /// Only the record's time is used.
    #[default]
    Other,
}

impl RecordType {
    pub fn from_letter(letter: u8) -> Self {
        match letter {
            b'Q' => Self::Queued,
            b'S' => Self::Started,
            b'T' => Self::Restarted,
            b'R' => Self::Rerun,
            b'D' | b'A' => Self::Deleted,
            b'u' | b'e' => Self::PhaseEnded,
            b'E' => Self::Ended,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct LogEvent {
    pub record_type: RecordType,
    pub full_id: Text,
    /// On the server's clock, whose time zone the log doesn't state.
    pub local_seconds: i64,
    pub job: Job,
    pub termination: Termination,
}

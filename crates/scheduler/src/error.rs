//! The crate's error type.

use std::io;

/// A failure to query a scheduler or to read its output. Each message is one line with the cause and the next step.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No scheduler's commands are on `PATH`.
    #[error(
        "found neither Slurm's sacct nor PBS's qstat on PATH; run this on a cluster's login node, or read saved output with --from FILE"
    )]
    NoScheduler,
    /// A command could not be spawned.
    #[error("could not start {program}: {cause}; check that the scheduler's commands are on PATH")]
    Spawn {
        /// The command's name.
        program: String,
        /// The operating system's error.
        cause: io::Error,
    },
    /// A command produced no output within its timeout.
    #[error(
        "{program} gave no answer in {seconds} s; the scheduler or its database is down or overloaded: try again later, or set JOBMETER_TIMEOUT to more seconds"
    )]
    Timeout {
        /// The command's name.
        program: String,
        /// The time since it was spawned.
        seconds: u64,
    },
    /// The cluster has no accounting database.
    #[error(
        "Slurm's accounting storage is disabled, so it discards a job minutes after its end; add `jobmeter record` to job scripts, or ask an admin to set up slurmdbd"
    )]
    AccountingDisabled,
    /// The connection to the accounting database failed, for the given reason.
    #[error(
        "Slurm's accounting database is unreachable ({0}); try again later, or tell an admin that slurmdbd is down"
    )]
    DatabaseUnreachable(String),
    /// The scheduler's server did not respond to a status request.
    #[error("the PBS server doesn't respond to `qstat -Bf`; try again later, or tell an admin")]
    ServerUnreachable,
    /// The accounting database rejected a query's time range.
    #[error("Slurm's database rejects even a short time range (MaxQueryTimeRange); query jobs by id")]
    RangeTooWide,
    /// A command exited unsuccessfully, or its output is malformed.
    #[error("{program} failed: {message}; `jobmeter doctor` checks the scheduler")]
    CommandFailed {
        /// The command's name.
        program: String,
        /// The last line of its standard error, or the parse error.
        message: String,
    },
    /// A source could not be read.
    #[error("{name}: {cause}")]
    Io {
        /// The source's name.
        name: String,
        /// The operating system's or the decompressor's error.
        cause: io::Error,
    },
    /// A source has no known format, lacks a required column or exceeds a limit.
    #[error("{name}: {reason}")]
    InvalidInput {
        /// The source's name, with a line number where one applies.
        name: String,
        /// Why it was rejected.
        reason: String,
    },
}

impl Error {
    /// A [`Error::CommandFailed`] with the last non-blank line of `stderr`.
    pub(crate) fn from_stderr(program: &str, stderr: &str) -> Self {
        let line = stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no error output").trim();
        let message = line.strip_prefix(program).unwrap_or(line).trim_start_matches([':', ' ']);
        Self::CommandFailed { program: program.into(), message: message.into() }
    }
}

/// A result whose default error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

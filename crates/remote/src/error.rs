//! The errors that this crate returns.

use std::ffi::OsString;
use std::io;

/// A failure to start a recording that concerns no node in particular.
#[derive(Debug, thiserror::Error)]
#[error("cannot run the process that starts the probes of job {raw_id}: {cause}")]
pub struct Error {
    pub(crate) raw_id: model::Text,
    pub(crate) cause: io::Error,
}

/// A result with this crate's [`Error`] by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The command of [`crate::run_command`] could not be started.
#[derive(Debug, thiserror::Error)]
#[error("could not run {}: {cause}", program.display())]
pub struct SpawnError {
    /// The command's first word.
    pub program: OsString,
    /// The error of `fork` or `exec`.
    pub cause: io::Error,
}

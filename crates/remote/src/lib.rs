//! Starts probes on a job's nodes and communicates with them. A probe is this same program, which takes its task as
//! one argument and replies in JSON lines.

mod connection;
mod dispatch;
mod error;
mod pool;
mod probe;
mod protocol;
mod run;
mod target;
mod tracer;
mod watcher;

pub use dispatch::{NodeFailure, RecordingStatus, start_recording};
pub use error::{Error, Result, SpawnError};
pub use probe::run_probe;
pub use protocol::PROBE_COMMAND;
pub use run::{CommandRun, run_command};
pub use watcher::JobWatcher;

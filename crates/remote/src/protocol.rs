//! A probe's request and its messages. Both ends are the same build, so the format has no version.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use collector::RunTag;
use model::{Frame, ProcessUsage, Sample, StepUsage, Text};
use scheduler::launcher::Route;
use serde::{Deserialize, Serialize};

use crate::target::JobTarget;

/// The hidden subcommand whose argument goes to [`crate::run_probe`].
pub const PROBE_COMMAND: &str = "__probe";
/// How every encoded [`NodeMessage`] starts.
const MESSAGE_PREFIX: &[u8; 2] = b"[\"";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RecordingSettings {
    pub target: JobTarget,
    pub store_root: PathBuf,
    pub interval: Option<Duration>,
    /// Whether `jobmeter record` runs inside the job.
    pub is_inside_job: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ProbeTask {
    /// Send snapshots of the jobs in the latest line of standard input, which is a list of [`JobTarget`]s.
    Watch { interval: Duration },
    /// Record one job on this node into the store.
    Record(RecordingSettings),
    /// Start a [`ProbeTask::Record`] on each of a job's nodes.
    Dispatch(RecordingSettings),
    /// Send the frames of the processes that one `jobmeter run` has started.
    Trace { tag: RunTag, interval: Option<Duration> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ProbeRequest {
    pub task: ProbeTask,
    pub route: Route,
    /// `None` for [`Route::Step`], which gives all nodes one request, and each its name in the environment.
    pub node: Option<Text>,
}

impl ProbeRequest {
    pub fn to_command_line(&self) -> io::Result<Vec<String>> {
        let program = std::env::current_exe()?
            .into_string()
            .map_err(|path| io::Error::other(format!("jobmeter's path {} is not valid UTF-8", path.display())))?;
        Ok(vec![program, PROBE_COMMAND.into(), serde_json::to_string(self)?])
    }
}

/// A snapshot is sent as many short messages, since a launcher interleaves the long lines of different nodes.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ProbeMessage {
    /// The probe has started its task.
    Ready,
    /// The probe exits, for this reason.
    Failed(String),
    Process(ProcessUsage),
    Step(StepUsage),
    /// Completes a snapshot.
    Totals {
        raw_id: Text,
        sample: Sample,
        cpus_used: Option<f64>,
        memory_limit_bytes: Option<u64>,
    },
    ScriptExited {
        raw_id: Text,
    },
    Frame(Frame),
}

impl ProbeMessage {
    pub fn is_snapshot_part(&self) -> bool {
        matches!(self, Self::Process(_) | Self::Step(_) | Self::Totals { .. })
    }
}

/// A message with the node that has sent it.
#[derive(Debug)]
pub(crate) struct NodeMessage {
    pub node: Text,
    pub message: ProbeMessage,
}

/// Writes one line to standard output.
pub(crate) fn send_message(node: &Text, message: &ProbeMessage) -> io::Result<()> {
    let mut line = serde_json::to_vec(&(node, message))?;
    line.push(b'\n');
    io::stdout().write_all(&line)
}

/// Skips any text before the message, since a login script's output may lack a final newline.
pub(crate) fn parse_message(line: &[u8]) -> Option<NodeMessage> {
    let offset = line.array_windows().position(|window| window == MESSAGE_PREFIX)?;
    let (node, message) = serde_json::from_slice(&line[offset..]).ok()?;
    Some(NodeMessage { node, message })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_is_found_after_login_output() {
        let parsed = parse_message(br#"Welcome [alice]["n1","Ready"]"#).unwrap();
        assert!(parsed.node == "n1" && matches!(parsed.message, ProbeMessage::Ready));
        assert!(parse_message(b"Permission denied").is_none());
    }
}

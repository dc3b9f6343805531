//! Starts the probes that record a job.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use model::{Job, Text};
use scheduler::launcher::{LaunchPurpose, Route};

use crate::connection::build_command;
use crate::error::{Error, Result};
use crate::pool::{PoolEvent, ProbePool};
use crate::protocol::{NodeMessage, ProbeMessage, ProbeTask, RecordingSettings, parse_message, send_message};
use crate::target::JobTarget;

/// How often connection timeouts are checked.
const CONNECT_POLL_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_POLL_INTERVAL: Duration = Duration::from_mins(1);
/// The probe on this node must poll the dispatcher once more, to subtract its launchers from the job's CPU time.
const DISPATCHER_EXIT_DELAY: Duration = Duration::from_secs(4);

/// A node on which no probe has started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFailure {
    /// The node's name.
    pub node: Text,
    /// The error of each route that was tried.
    pub reason: String,
}

/// The nodes that have responded to [`start_recording`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordingStatus {
    /// The nodes that are being recorded.
    pub started_node_count: usize,
    /// The nodes that will not be recorded.
    pub failures: Vec<NodeFailure>,
}

impl RecordingStatus {
    fn add_response(&mut self, NodeMessage { node, message }: NodeMessage) {
        match message {
            ProbeMessage::Failed(reason) => self.failures.push(NodeFailure { node, reason }),
            _ => self.started_node_count += 1,
        }
    }
}

/// Starts a probe on each node of `job`, which records into the store at `store_root` until the job ends. A node that
/// takes longer than `timeout` to respond is still recorded, but is missing from the status.
pub fn start_recording(
    job: &Job,
    store_root: &Path,
    interval: Option<Duration>,
    is_inside_job: bool,
    timeout: Duration,
) -> Result<RecordingStatus> {
    let target = JobTarget::from_job(job);
    let nodes = target.list_nodes();
    let settings = RecordingSettings { target, store_root: store_root.to_owned(), interval, is_inside_job };
    // A local probe detaches, so it needs no dispatcher to hold its connection.
    if nodes.len() == 1 && collector::find_local_node(&nodes).is_some() {
        let mut status = RecordingStatus::default();
        start_probes(&settings, |response| status.add_response(response));
        return Ok(status);
    }
    spawn_dispatcher(&settings, timeout).map_err(|cause| Error { raw_id: settings.target.raw_id, cause })
}

fn spawn_dispatcher(settings: &RecordingSettings, timeout: Duration) -> io::Result<RecordingStatus> {
    let mut command = build_command(ProbeTask::Dispatch(settings.clone()), Route::Local, &settings.target, &[])?;
    let mut dispatcher =
        collector::spawn_detached(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()))?;
    let reader = BufReader::new(dispatcher.stdout.take().expect("stdout is piped"));
    let (sender, receiver) = channel();
    thread::spawn(move || {
        for response in reader.split(b'\n').map_while(io::Result::ok).filter_map(|line| parse_message(&line)) {
            if sender.send(response).is_err() {
                break;
            }
        }
    });
    // This returns as soon as the dispatcher has daemonized.
    dispatcher.wait()?;
    let deadline = Instant::now() + timeout;
    let mut status = RecordingStatus::default();
    while let Ok(response) = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        status.add_response(response);
    }
    Ok(status)
}

/// The dispatcher: a daemon that outlives `jobmeter record` and a logout, and keeps the probes' connections open.
pub(crate) fn run_dispatcher(settings: &RecordingSettings) -> io::Result<()> {
    let streams = collector::daemonize()?;
    collector::block_signals();
    // `jobmeter record` stops reading after its timeout, which must not stop the other nodes.
    let mut pool = start_probes(settings, |response| drop(send_message(&response.node, &response.message)));
    streams.close();
    while pool.is_active() {
        // Only the first node sees the script exit, and a step that kept running would delay the job's end.
        if let Some(PoolEvent::Message { message: ProbeMessage::ScriptExited { .. }, .. }) =
            pool.receive_event(IDLE_POLL_INTERVAL)
        {
            pool.stop_all();
        }
    }
    if settings.is_inside_job {
        thread::sleep(DISPATCHER_EXIT_DELAY);
    }
    Ok(())
}

/// Passes each node's `Ready` or `Failed` to `handle_response`, and returns the connections that must stay open.
fn start_probes(settings: &RecordingSettings, mut handle_response: impl FnMut(NodeMessage)) -> ProbePool {
    let purpose = if settings.is_inside_job { LaunchPurpose::RecordFromInside } else { LaunchPurpose::Record };
    let mut pool = ProbePool::new(ProbeTask::Record(settings.clone()));
    pool.connect(&settings.target, settings.target.list_nodes(), purpose);
    while pool.is_connecting() {
        match pool.receive_event(CONNECT_POLL_INTERVAL) {
            Some(PoolEvent::Message { node, message: message @ ProbeMessage::Ready }) => {
                handle_response(NodeMessage { node, message });
            }
            Some(PoolEvent::Unreachable { node, reason }) => {
                handle_response(NodeMessage { node, message: ProbeMessage::Failed(reason) });
            }
            _ => {}
        }
    }
    pool
}

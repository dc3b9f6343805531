//! Collects the recordings of what `jobmeter run` starts on its job's other nodes.

use std::time::{Duration, Instant};

use collector::{Meter, RunTag};
use foldhash::HashMap;
use model::{Recording, Text};
use scheduler::launcher::LaunchPurpose;

use crate::pool::{PoolEvent, ProbePool};
use crate::protocol::{ProbeMessage, ProbeTask};
use crate::target::JobTarget;

/// How long the probes may take to start, and to stop.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const EVENT_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct RemoteTracer {
    target: JobTarget,
    /// Emptied when the probes are started.
    unstarted_nodes: Vec<Text>,
    pool: ProbePool,
    has_started: bool,
    recordings_by_node: HashMap<Text, Recording>,
}

impl RemoteTracer {
    pub fn new(target: JobTarget, local_node: &Text, tag: RunTag, interval: Option<Duration>) -> Self {
        Self {
            unstarted_nodes: target.list_nodes().into_iter().filter(|node| node != local_node).collect(),
            target,
            pool: ProbePool::new(ProbeTask::Trace { tag, interval }),
            has_started: false,
            recordings_by_node: HashMap::default(),
        }
    }

    /// Starts the probes, unless that was done before or the job has no other node.
    pub fn start_probes(&mut self) {
        if !self.unstarted_nodes.is_empty() {
            self.pool.connect(&self.target, std::mem::take(&mut self.unstarted_nodes), LaunchPurpose::Record);
            self.has_started = true;
        }
    }

    /// Takes the frames that have arrived, and excludes the probes' launchers from `meter`.
    pub fn update(&mut self, meter: &mut Meter) {
        while self.has_started && self.receive_event(Duration::ZERO) {}
        for pid in self.pool.list_launcher_pids() {
            meter.exclude_child(pid);
        }
    }

    /// Blocks until every probe has responded or failed, for at most [`PROBE_TIMEOUT`].
    pub fn wait_until_connected(&mut self, meter: &mut Meter) {
        let deadline = Instant::now() + PROBE_TIMEOUT;
        self.update(meter);
        while self.pool.is_connecting() && Instant::now() < deadline {
            self.receive_event(EVENT_POLL_INTERVAL);
            self.update(meter);
        }
    }

    /// Stops the probes. Returns `None` if none was started.
    pub fn finish(mut self) -> Option<Recording> {
        let deadline = Instant::now() + PROBE_TIMEOUT;
        self.pool.stop_all();
        while self.pool.is_active() && Instant::now() < deadline {
            self.receive_event(EVENT_POLL_INTERVAL);
            // A failed connection may have started a fallback.
            self.pool.stop_all();
        }
        let mut combined = Recording::default();
        for recording in self.recordings_by_node.into_values() {
            combined.append(recording);
        }
        self.has_started.then_some(combined)
    }

    /// Returns whether there was an event within `timeout`.
    fn receive_event(&mut self, timeout: Duration) -> bool {
        let Some(event) = self.pool.receive_event(timeout) else { return false };
        if let PoolEvent::Message { node, message: ProbeMessage::Frame(frame) } = event {
            self.recordings_by_node.entry(node).or_default().push(frame);
        }
        true
    }
}

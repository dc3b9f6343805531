//! The connections to a set of probes. If one route to a node fails, the next is tried.

use std::collections::VecDeque;
use std::io::Write;
use std::process::ChildStdin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use model::Text;
use scheduler::launcher::{LaunchPurpose, Route};

use crate::connection::{self, LauncherEvent, LauncherOutput, LauncherProcess, describe_route};
use crate::protocol::{NodeMessage, ProbeMessage, ProbeTask};
use crate::target::JobTarget;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(12);
/// Each is a process, which inside a job is charged to its memory.
const MAX_PENDING_CONNECTIONS: usize = 24;

pub(crate) enum PoolEvent {
    Message {
        node: Text,
        message: ProbeMessage,
    },
    /// Every route to the node has failed.
    Unreachable {
        node: Text,
        reason: String,
    },
    /// A probe that had responded has exited or detached.
    Closed {
        node: Text,
    },
}

/// Nodes to connect to.
#[derive(Clone)]
struct ConnectAttempt {
    /// The job in which the scheduler's launcher starts the probes.
    target: JobTarget,
    nodes: Vec<Text>,
    /// The current route, and its fallbacks.
    routes: &'static [Route],
    /// Why each earlier route has failed.
    failure_reasons: Vec<String>,
}

impl ConnectAttempt {
    /// Whether only a step is left. One step serves all nodes on which the other routes have failed.
    fn is_final_step(&self) -> bool {
        self.routes == [Route::Step]
    }

    fn describe_route(&self) -> &'static str {
        describe_route(self.routes[0], &self.target)
    }

    fn with_nodes(&self, nodes: Vec<Text>) -> Self {
        Self { target: self.target.clone(), nodes, routes: self.routes, failure_reasons: self.failure_reasons.clone() }
    }
}

struct Connection {
    /// Its nodes are those that have not responded yet.
    attempt: ConnectAttempt,
    responded_nodes: Vec<Text>,
    stdin: Option<ChildStdin>,
    started_at: Instant,
}

impl Connection {
    fn is_pending(&self) -> bool {
        !self.attempt.nodes.is_empty()
    }

    /// A write error is ignored, since the launcher's exit is reported anyway.
    fn write_input(&mut self, input: &[u8]) {
        if let Some(stdin) = &mut self.stdin {
            let _ = stdin.write_all(input);
        }
    }
}

/// Probes that all have one task.
pub(crate) struct ProbePool {
    task: ProbeTask,
    queue: VecDeque<ConnectAttempt>,
    connections_by_pid: HashMap<u32, Connection>,
    events: VecDeque<PoolEvent>,
    output_sender: Sender<LauncherOutput>,
    output_receiver: Receiver<LauncherOutput>,
    /// The line that each probe gets when it starts.
    targets_line: Vec<u8>,
}

impl ProbePool {
    pub fn new(task: ProbeTask) -> Self {
        let (output_sender, output_receiver) = channel();
        Self {
            task,
            queue: VecDeque::new(),
            connections_by_pid: HashMap::default(),
            events: VecDeque::new(),
            output_sender,
            output_receiver,
            targets_line: Vec::new(),
        }
    }

    /// Starts probes on `nodes`, inside `target` if the route requires a job.
    pub fn connect(&mut self, target: &JobTarget, mut nodes: Vec<Text>, purpose: LaunchPurpose) {
        let create_attempt =
            |nodes, routes| ConnectAttempt { target: target.clone(), nodes, routes, failure_reasons: Vec::new() };
        if let Some(local_node) = collector::find_local_node(&nodes).cloned() {
            nodes.retain(|node| *node != local_node);
            self.enqueue_attempt(create_attempt(vec![local_node], &[Route::Local]));
        }
        self.enqueue_attempt(create_attempt(nodes, target.get_launcher().select_routes(purpose)));
        self.start_queued_attempts();
    }

    /// Sends the jobs to watch to every probe, including those that start later.
    pub fn broadcast_targets(&mut self, targets: &[JobTarget]) {
        let mut line = serde_json::to_vec(targets).expect("a JobTarget has only numbers and strings");
        line.push(b'\n');
        if line != self.targets_line {
            for connection in self.connections_by_pid.values_mut() {
                connection.write_input(&line);
            }
            self.targets_line = line;
        }
    }

    /// Returns `None` if there is no event within `timeout`.
    pub fn receive_event(&mut self, timeout: Duration) -> Option<PoolEvent> {
        let deadline = Instant::now() + timeout;
        while self.events.is_empty() {
            let Ok(output) = self.output_receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            else {
                self.advance_attempts();
                break;
            };
            match output.event {
                // These are frequent, and start or fail no attempt.
                LauncherEvent::Message(message) if message.message.is_snapshot_part() => {
                    self.handle_message(output.pid, message);
                    continue;
                }
                LauncherEvent::Message(message) => self.handle_message(output.pid, message),
                LauncherEvent::Exited { is_success, last_line } => self.handle_exit(output.pid, is_success, last_line),
            }
            self.advance_attempts();
        }
        self.events.pop_front()
    }

    /// Whether any node's outcome has yet to be received as an event.
    pub fn is_connecting(&self) -> bool {
        !self.queue.is_empty()
            || !self.events.is_empty()
            || self.connections_by_pid.values().any(Connection::is_pending)
    }

    /// Whether any probe still depends on its connection.
    pub fn is_active(&self) -> bool {
        self.is_connecting()
            || self.connections_by_pid.values().any(|connection| !connection.responded_nodes.is_empty())
    }

    pub fn list_launcher_pids(&self) -> impl Iterator<Item = u32> {
        self.connections_by_pid.keys().copied()
    }

    /// Asks all probes to exit. No launcher is killed, since the scheduler would count that against the job.
    pub fn stop_all(&mut self) {
        self.queue.clear();
        for connection in self.connections_by_pid.values_mut() {
            connection.stdin = None;
        }
    }

    /// Asks the probes that run in a step of job `raw_id` to exit.
    pub fn stop_steps(&mut self, raw_id: &str) {
        for Connection { attempt, stdin, .. } in self.connections_by_pid.values_mut() {
            if attempt.target.raw_id == raw_id && attempt.routes[0] == Route::Step {
                *stdin = None;
            }
        }
    }

    fn enqueue_attempt(&mut self, mut attempt: ConnectAttempt) {
        if attempt.nodes.is_empty() {
            return;
        }
        match attempt.routes.first() {
            None => {
                let reason = attempt.failure_reasons.join("; ");
                self.events.extend(
                    attempt.nodes.into_iter().map(|node| PoolEvent::Unreachable { node, reason: reason.clone() }),
                );
            }
            Some(Route::Step) => {
                let is_mergeable = |queued: &&mut ConnectAttempt| {
                    attempt.is_final_step() && queued.is_final_step() && queued.target == attempt.target
                };
                match self.queue.iter_mut().find(is_mergeable) {
                    Some(queued) => queued.nodes.append(&mut attempt.nodes),
                    None => self.queue.push_back(attempt),
                }
            }
            Some(_) => self.queue.extend(attempt.nodes.iter().map(|node| attempt.with_nodes(vec![node.clone()]))),
        }
    }

    fn fall_back(&mut self, mut attempt: ConnectAttempt, reason: String) {
        attempt.routes = &attempt.routes[1..];
        attempt.failure_reasons.push(reason);
        self.enqueue_attempt(attempt);
    }

    fn advance_attempts(&mut self) {
        self.expire_connections();
        self.start_queued_attempts();
    }

    fn dequeue_attempt(&mut self) -> Option<ConnectAttempt> {
        let pending_count = self.connections_by_pid.values().filter(|connection| connection.is_pending()).count();
        match self.queue.iter().position(|attempt| !attempt.is_final_step()) {
            Some(index) if pending_count < MAX_PENDING_CONNECTIONS => self.queue.remove(index),
            // A final step waits until no other attempt can add a node to it.
            None if pending_count == 0 => self.queue.pop_front(),
            _ => None,
        }
    }

    fn start_queued_attempts(&mut self) {
        while let Some(attempt) = self.dequeue_attempt() {
            let command =
                connection::build_command(self.task.clone(), attempt.routes[0], &attempt.target, &attempt.nodes);
            match command.and_then(|command| connection::spawn_launcher(command, self.output_sender.clone())) {
                Ok(LauncherProcess { pid, stdin }) => {
                    let mut connection =
                        Connection { attempt, responded_nodes: Vec::new(), stdin, started_at: Instant::now() };
                    connection.write_input(&self.targets_line);
                    self.connections_by_pid.insert(pid, connection);
                }
                Err(error) => {
                    let reason = format!("{}: {error}", attempt.describe_route());
                    self.fall_back(attempt, reason);
                }
            }
        }
    }

    fn expire_connections(&mut self) {
        let mut expired_attempts = Vec::new();
        for connection in self.connections_by_pid.values_mut() {
            if connection.is_pending() && connection.started_at.elapsed() > CONNECT_TIMEOUT {
                let nodes = std::mem::take(&mut connection.attempt.nodes);
                expired_attempts.push(connection.attempt.with_nodes(nodes));
                if connection.responded_nodes.is_empty() {
                    connection.stdin = None;
                }
            }
        }
        for attempt in expired_attempts {
            let reason = format!("{} did not respond within {} s", attempt.describe_route(), CONNECT_TIMEOUT.as_secs());
            self.fall_back(attempt, reason);
        }
    }

    fn handle_message(&mut self, pid: u32, NodeMessage { node, message }: NodeMessage) {
        let Some(connection) = self.connections_by_pid.get_mut(&pid) else { return };
        if let Some(index) = connection.attempt.nodes.iter().position(|pending_node| *pending_node == node) {
            connection.attempt.nodes.swap_remove(index);
            if let ProbeMessage::Failed(reason) = message {
                let attempt = connection.attempt.with_nodes(vec![node]);
                return self.fall_back(attempt, reason);
            }
            connection.responded_nodes.push(node.clone());
        }
        self.events.push_back(PoolEvent::Message { node, message });
    }

    fn handle_exit(&mut self, pid: u32, is_success: bool, last_line: Option<String>) {
        let Some(Connection { attempt, responded_nodes, .. }) = self.connections_by_pid.remove(&pid) else { return };
        self.events.extend(responded_nodes.into_iter().map(|node| PoolEvent::Closed { node }));
        if attempt.routes[0] == Route::Task && is_success && last_line.is_none() {
            // A task cannot send messages, so the launcher's success stands for one.
            self.events.extend(
                attempt.nodes.into_iter().map(|node| PoolEvent::Message { node, message: ProbeMessage::Ready }),
            );
        } else {
            let reason = last_line.unwrap_or_else(|| format!("{} exited without a response", attempt.describe_route()));
            self.fall_back(attempt, reason);
        }
    }
}

#[cfg(test)]
mod tests {
    use model::Job;

    use super::*;

    #[test]
    fn failed_nodes_share_one_final_step_and_report_every_reason() {
        let mut pool = ProbePool::new(ProbeTask::Watch { interval: Duration::ZERO });
        pool.enqueue_attempt(ConnectAttempt {
            target: JobTarget::from_job(&Job::default()),
            nodes: vec!["n1".into(), "n2".into()],
            routes: &[Route::Ssh, Route::Step],
            failure_reasons: Vec::new(),
        });
        for (expected_nodes, reason) in [(&["n1"][..], "no ssh"), (&["n2"], "no ssh"), (&["n1", "n2"], "no step")] {
            let attempt = pool.dequeue_attempt().unwrap();
            assert_eq!(attempt.nodes, expected_nodes);
            pool.fall_back(attempt, reason.into());
        }
        for expected_node in ["n1", "n2"] {
            let Some(PoolEvent::Unreachable { node, reason }) = pool.receive_event(Duration::ZERO) else {
                panic!("expected node {expected_node} to be unreachable");
            };
            assert_eq!((node.as_str(), reason.as_str()), (expected_node, "no ssh; no step"));
        }
        assert!(!pool.is_active());
    }
}

//! Keeps the usage of running jobs up to date, with one probe on each node however many jobs it runs.

use std::cmp::Reverse;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use model::{JobRef, LiveJob, LiveNode, Snapshot, Text};
use scheduler::launcher::LaunchPurpose;

use crate::pool::{PoolEvent, ProbePool};
use crate::protocol::{ProbeMessage, ProbeTask};
use crate::target::JobTarget;

/// The scheduler is shared, so it is queried rarely, and sooner only after a job or a connection has ended.
const LISTING_INTERVAL: Duration = Duration::from_secs(30);
const STALE_LISTING_INTERVAL: Duration = Duration::from_secs(3);
const CPU_HISTORY_LENGTH: usize = 60;

#[derive(PartialEq, Eq, Hash)]
struct JobNodeKey {
    raw_id: Text,
    node: Text,
}

#[derive(Clone, Copy)]
struct JobNodeIndex {
    job_index: usize,
    node_index: usize,
}

/// The current usage of a set of running jobs.
pub struct JobWatcher {
    jobs: Vec<LiveJob>,
    indexes: HashMap<JobNodeKey, JobNodeIndex>,
    pool: ProbePool,
    /// The nodes that have a probe, or were found unreachable.
    attempted_nodes: HashSet<Text>,
    partial_snapshots_by_node: HashMap<Text, Snapshot>,
    /// Each request lists the jobs that need accounting's figures.
    listing_requests: Sender<Vec<JobRef>>,
    /// `None` for a listing that has failed.
    listing_results: Receiver<Option<Vec<LiveJob>>>,
    last_listing_at: Instant,
    is_listing_pending: bool,
    is_listing_stale: bool,
}

fn is_unreachable(job: &LiveJob) -> bool {
    job.nodes.iter().all(|node| node.error.is_some())
}

impl JobWatcher {
    /// Starts probes that send a snapshot every `interval`.
    ///
    /// `list_jobs` returns the jobs to watch, each node with its name and CPU count, and with accounting's figures for
    /// the jobs in its argument. The first call's error is returned; later calls run on another thread, and one that
    /// fails leaves the list unchanged.
    pub fn start<E>(
        list_jobs: impl Fn(&[JobRef]) -> Result<Vec<LiveJob>, E> + Send + 'static,
        interval: Duration,
    ) -> Result<Self, E> {
        let jobs = list_jobs(&[])?;
        let (listing_requests, request_receiver) = channel::<Vec<JobRef>>();
        let (result_sender, listing_results) = channel();
        std::thread::spawn(move || {
            for unreachable_ids in request_receiver {
                // This fails only after the watcher was dropped, which also ends the loop.
                let _ = result_sender.send(list_jobs(&unreachable_ids).ok());
            }
        });
        let mut watcher = Self {
            jobs: Vec::new(),
            indexes: HashMap::default(),
            pool: ProbePool::new(ProbeTask::Watch { interval }),
            attempted_nodes: HashSet::default(),
            partial_snapshots_by_node: HashMap::default(),
            listing_requests,
            listing_results,
            last_listing_at: Instant::now(),
            is_listing_pending: false,
            is_listing_stale: false,
        };
        watcher.replace_jobs(jobs);
        Ok(watcher)
    }

    /// The jobs in the order of the latest listing.
    pub fn jobs(&self) -> &[LiveJob] {
        &self.jobs
    }

    /// Applies the messages that have arrived, or waits up to `timeout` for one. Returns whether anything has changed.
    pub fn update(&mut self, timeout: Duration) -> bool {
        let mut has_changed = false;
        while let Some(event) = self.pool.receive_event(if has_changed { Duration::ZERO } else { timeout }) {
            self.handle_event(event);
            has_changed = true;
        }
        if let Ok(listing) = self.listing_results.try_recv() {
            self.handle_listing(listing);
            has_changed = true;
        }
        if self.is_listing_due() {
            self.request_listing();
        }
        let now = jiff::Timestamp::now().as_second();
        for live_job in self.jobs.iter_mut().filter(|job| !job.is_from_accounting) {
            live_job.job.update_elapsed(now);
        }
        has_changed
    }

    /// Whether every node has a snapshot or an error, and each job with only errors has accounting's figures.
    pub fn is_complete(&self) -> bool {
        let has_result = |node: &LiveNode| node.snapshot.is_some() || node.error.is_some();
        self.jobs.iter().all(|job| job.nodes.iter().all(has_result) && job.is_from_accounting == is_unreachable(job))
    }

    fn is_listing_due(&self) -> bool {
        let needs_accounting = |job: &LiveJob| is_unreachable(job) && !job.is_from_accounting;
        if self.is_listing_pending {
            false
        } else if self.is_listing_stale {
            self.last_listing_at.elapsed() > STALE_LISTING_INTERVAL
        } else {
            self.last_listing_at.elapsed() > LISTING_INTERVAL || self.jobs.iter().any(needs_accounting)
        }
    }

    fn request_listing(&mut self) {
        let unreachable_jobs = self.jobs.iter().filter(|job| is_unreachable(job));
        let ids = unreachable_jobs.filter_map(|live_job| scheduler::parse_job_ref(live_job.job.effective_raw_id()));
        self.is_listing_pending = self.listing_requests.send(ids.collect()).is_ok();
        self.is_listing_stale = false;
    }

    fn handle_listing(&mut self, listing: Option<Vec<LiveJob>>) {
        self.is_listing_pending = false;
        self.last_listing_at = Instant::now();
        if let Some(jobs) = listing {
            return self.replace_jobs(jobs);
        }
        // Otherwise the failed query would be repeated at once.
        for job in &mut self.jobs {
            job.is_from_accounting = is_unreachable(job);
        }
    }

    /// Carries each node's state over to the new list.
    fn replace_jobs(&mut self, jobs: Vec<LiveJob>) {
        let mut previous_jobs = std::mem::replace(&mut self.jobs, jobs);
        let previous_indexes = std::mem::take(&mut self.indexes);
        let previous_nodes = previous_jobs.iter().flat_map(|job| &job.nodes);
        let errors_by_node: HashMap<Text, String> =
            previous_nodes.filter_map(|node| Some((node.name.clone(), node.error.clone()?))).collect();
        for (job_index, live_job) in self.jobs.iter_mut().enumerate() {
            for (node_index, node) in live_job.nodes.iter_mut().enumerate() {
                let key = JobNodeKey { raw_id: live_job.job.effective_raw_id().clone(), node: node.name.clone() };
                match previous_indexes.get(&key) {
                    Some(index) => *node = std::mem::take(&mut previous_jobs[index.job_index].nodes[index.node_index]),
                    None => node.error = errors_by_node.get(&node.name).cloned(),
                }
                self.indexes.insert(key, JobNodeIndex { job_index, node_index });
            }
            live_job.is_from_accounting = is_unreachable(live_job);
        }
        self.connect_new_nodes();
    }

    fn connect_new_nodes(&mut self) {
        let targets: Vec<_> = self.jobs.iter().map(|live_job| JobTarget::from_job(&live_job.job)).collect();
        self.pool.broadcast_targets(&targets);
        // A node's probe is charged to the job with the most memory on it.
        let mut candidates: Vec<_> = self.jobs.iter().zip(&targets).collect();
        candidates.sort_by_key(|(LiveJob { job, nodes, .. }, _)| {
            Reverse(job.memory_requested_bytes.unwrap_or(u64::MAX) / nodes.len().max(1) as u64)
        });
        let current_user = collector::get_current_user_name();
        for (LiveJob { job, .. }, target) in candidates {
            let purpose =
                if job.user == current_user { LaunchPurpose::WatchOwnJob } else { LaunchPurpose::WatchOtherJob };
            let mut nodes = target.list_nodes();
            nodes.retain(|node| self.attempted_nodes.insert(node.clone()));
            self.pool.connect(target, nodes, purpose);
        }
    }

    fn handle_event(&mut self, event: PoolEvent) {
        match event {
            PoolEvent::Message { node, message } => self.handle_message(node, message),
            PoolEvent::Unreachable { node, reason } => self.set_node_error(&node, &reason),
            PoolEvent::Closed { node } => {
                // A probe that has exited with an error, such as low memory, is not restarted.
                let mut nodes = self.jobs.iter().flat_map(|job| &job.nodes);
                if !nodes.any(|live_node| live_node.name == node && live_node.error.is_some()) {
                    self.set_node_error(&node, "the connection has closed");
                    self.attempted_nodes.remove(&node);
                    self.is_listing_stale = true;
                }
            }
        }
    }

    fn handle_message(&mut self, node: Text, message: ProbeMessage) {
        let partial_snapshots = &mut self.partial_snapshots_by_node;
        match message {
            ProbeMessage::Process(process) => partial_snapshots.entry(node).or_default().processes.push(process),
            ProbeMessage::Step(step) => partial_snapshots.entry(node).or_default().steps.push(step),
            ProbeMessage::Totals { raw_id, sample, cpus_used, memory_limit_bytes } => {
                let partial = partial_snapshots.remove(&node).unwrap_or_default();
                self.set_snapshot(
                    &JobNodeKey { raw_id, node },
                    Snapshot { sample, cpus_used, memory_limit_bytes, ..partial },
                );
            }
            ProbeMessage::ScriptExited { raw_id } => {
                self.pool.stop_steps(&raw_id);
                self.is_listing_stale = true;
            }
            ProbeMessage::Failed(reason) => self.set_node_error(&node, &reason),
            ProbeMessage::Ready | ProbeMessage::Frame(_) => {}
        }
    }

    fn set_snapshot(&mut self, key: &JobNodeKey, snapshot: Snapshot) {
        let Some(index) = self.indexes.get(key) else { return };
        let job = &mut self.jobs[index.job_index];
        job.is_from_accounting = false;
        let node = &mut job.nodes[index.node_index];
        node.cpu_history.extend(snapshot.cpus_used);
        node.cpu_history.drain(..node.cpu_history.len().saturating_sub(CPU_HISTORY_LENGTH));
        node.snapshot = Some(snapshot);
        node.error = None;
    }

    fn set_node_error(&mut self, name: &str, reason: &str) {
        for node in self.jobs.iter_mut().flat_map(|job| &mut job.nodes).filter(|node| node.name == name) {
            node.snapshot = None;
            node.error = Some(reason.into());
        }
    }
}

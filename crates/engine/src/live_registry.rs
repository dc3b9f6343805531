//! The agents' latest report on each running job. It is kept in memory only.

use std::sync::RwLock;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use model::hostlist::{self, strip_domain};
use model::{Job, LiveJob, Text};
use protocol::JobStatus;

use crate::context::Context;

/// An agent with jobs reports at least every 30 seconds.
const AGENT_TIMEOUT: Duration = Duration::from_secs(100);
/// A younger job may not have been reported yet.
const FIRST_REPORT_DELAY_SECONDS: u32 = 15;
/// A status from longer before a run's start is of an earlier run.
const MAX_CLOCK_SKEW_SECONDS: i64 = 60;
const CPU_HISTORY_LENGTH: usize = 12;

#[derive(Debug, thiserror::Error)]
enum NodeError {
    #[error("no agent has reported from it")]
    NoAgent,
    #[error("its agent has stopped reporting")]
    AgentTimeout,
    #[error("its agent finds no process of the job")]
    JobMissing,
}

struct JobEntry {
    status: JobStatus,
    /// Cores used at each of the latest reports.
    cpu_history: Vec<f32>,
}

struct NodeEntry {
    reported_at: Instant,
    jobs: Vec<JobEntry>,
}

#[derive(Default)]
pub(crate) struct LiveRegistry(RwLock<HashMap<Text, NodeEntry>>);

impl LiveRegistry {
    /// Replaces the jobs of `node`, and returns the number of nodes that have ever reported.
    pub fn update_node(&self, node: &str, statuses: Vec<JobStatus>) -> usize {
        let mut nodes = self.0.write().expect("no thread panics with the lock");
        let mut previous_jobs = nodes.remove(strip_domain(node)).map(|node| node.jobs).unwrap_or_default();
        let to_entry = |status: JobStatus| {
            let previous = previous_jobs.iter_mut().find(|entry| entry.status.raw_id == status.raw_id);
            let is_newer = previous.as_ref().is_none_or(|entry| entry.status.time_ms < status.time_ms);
            let mut cpu_history = previous.map(|entry| std::mem::take(&mut entry.cpu_history)).unwrap_or_default();
            if is_newer {
                cpu_history.extend(status.cpus_used);
                cpu_history.drain(..cpu_history.len().saturating_sub(CPU_HISTORY_LENGTH));
            }
            JobEntry { status, cpu_history }
        };
        let jobs = statuses.into_iter().map(to_entry).collect();
        nodes.insert(strip_domain(node).into(), NodeEntry { reported_at: Instant::now(), jobs });
        nodes.len()
    }

    fn read_entry<T>(
        &self,
        context: &Context,
        node: &str,
        job: &Job,
        read: impl FnOnce(&JobEntry) -> T,
    ) -> Result<T, NodeError> {
        let nodes = self.0.read().expect("no thread panics with the lock");
        let node = nodes.get(strip_domain(node)).ok_or(NodeError::NoAgent)?;
        let is_of_run = |JobEntry { status, .. }: &&JobEntry| {
            status.raw_id == *job.effective_raw_id()
                && job.start.is_none_or(|start| status.time_ms / 1000 + MAX_CLOCK_SKEW_SECONDS >= start)
        };
        let entry = node.jobs.iter().find(is_of_run).ok_or(NodeError::JobMissing)?;
        if node.reported_at.elapsed() > AGENT_TIMEOUT {
            return Err(NodeError::AgentTimeout);
        }
        let owner_uid = entry.status.owner_uid;
        let value = read(entry);
        // The name service may block, which must not hold up the agents' reports.
        drop(nodes);
        if context.has_other_owner(job, owner_uid) { Err(NodeError::JobMissing) } else { Ok(value) }
    }

    /// Advances a running job's figures to the latest reports, if each of its nodes has one.
    pub fn update_usage(&self, context: &Context, job: &mut Job) {
        let read_totals = |JobEntry { status, .. }: &JobEntry| analysis::live::NodeTotals {
            time_ms: status.time_ms,
            cpu_ms: status.cpu_ms,
            memory_peak_bytes: status.memory_peak_bytes,
        };
        let nodes = hostlist::expand(&job.node_list);
        let totals: Result<Vec<_>, _> =
            nodes.iter().map(|node| self.read_entry(context, node, job, read_totals)).collect();
        if let Ok(totals) = totals {
            analysis::live::apply_node_totals(job, &totals);
        }
    }

    /// Adds the latest snapshot of each node to `job`.
    pub fn get_live_job(&self, context: &Context, job: Job) -> LiveJob {
        let mut live = crate::live_feed::to_live_job(job);
        for node in &mut live.nodes {
            let entry = self.read_entry(context, &node.name, &live.job, |entry| {
                node.cpu_history = entry.cpu_history.iter().copied().map(f64::from).collect();
                protocol::decode_snapshot(&entry.status.snapshot)
            });
            match entry {
                Ok(Ok(snapshot)) => node.snapshot = Some(snapshot),
                Ok(Err(error)) => node.error = Some(error.to_string()),
                Err(error) => {
                    node.cpu_history.clear();
                    node.error =
                        (live.job.elapsed_seconds >= Some(FIRST_REPORT_DELAY_SECONDS)).then(|| error.to_string());
                }
            }
        }
        live
    }
}

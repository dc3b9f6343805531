//! `record`: starts the probes that record a job until it ends.

use std::time::Duration;

use model::{Frame, Job, JobMetadata, JobRef, hostlist};
use scheduler::EnclosingJob;

use crate::engine::Engine;
use crate::error::{Error, QueryError, Result};

/// How long to wait for the nodes' probes. Nodes that respond later are still recorded.
const START_TIMEOUT_INSIDE_JOB: Duration = Duration::from_secs(2);
const START_TIMEOUT_OUTSIDE_JOB: Duration = Duration::from_secs(30);
/// Takes the place of a node's name in the file that holds a job's metadata.
const METADATA_WRITER_NAME: &str = "job";

/// The arguments of `record`.
pub struct RecordRequest {
    /// By default the job that this process is part of.
    pub id: Option<JobRef>,
    /// A fixed time between samples.
    pub interval: Option<Duration>,
    /// Store only the job's CPU count on each node.
    pub layout_only: bool,
}

/// What `record` did.
pub enum RecordOutcome {
    /// It ran inside the job, where a failure must change neither the job's output nor its exit code.
    InsideJob(Result<()>),
    /// It attached to a running job from outside.
    Attached {
        /// The job.
        id: JobRef,
        /// The nodes whose probes have started.
        node_count: usize,
    },
}

impl Engine {
    /// The job and its components, from the scheduler if the environment lacks some of their description.
    fn describe_enclosing_job(&self, enclosing: EnclosingJob, request: &RecordRequest) -> Vec<Job> {
        let EnclosingJob { mut job, is_complete } = enclosing;
        let query_scheduler = || {
            let id = scheduler::parse_job_ref(&job.raw_id)?;
            self.context.get_scheduler()?.list_running_jobs(&[id], &[]).ok()
        };
        let mut jobs =
            if is_complete || request.layout_only { Vec::new() } else { query_scheduler().unwrap_or_default() };
        if jobs.is_empty() {
            if job.user.is_empty() {
                job.user = collector::get_current_user_name().into();
            }
            jobs.push(job);
        }
        // A scheduler may learn of the script's session only a moment after it has started.
        if let [job] = &mut jobs[..] {
            let details = job.details_mut();
            details.session_id = details.session_id.or_else(collector::get_own_session_id);
        }
        jobs
    }

    /// Returns the number of nodes whose probes have started.
    fn start_recording(&self, jobs: &[Job], request: &RecordRequest, is_inside_job: bool) -> Result<usize> {
        let store = self.context.open_store()?;
        let timeout = if is_inside_job { START_TIMEOUT_INSIDE_JOB } else { START_TIMEOUT_OUTSIDE_JOB };
        let mut node_count = 0;
        // Accounting keeps the layout of a job on one node.
        for job in jobs.iter().filter(|job| !(request.layout_only && job.node_count == Some(1))) {
            let metadata = Frame::Job(JobMetadata::from_job(job, self.now()).into());
            store.create_recording(job.effective_raw_id(), METADATA_WRITER_NAME)?.append(&[metadata])?;
            if request.layout_only {
                continue;
            }
            let status = remote::start_recording(job, store.root(), request.interval, is_inside_job, timeout)?;
            node_count += status.started_node_count;
            if let Some(first) = status.failures.first() {
                let nodes: Vec<_> = status.failures.iter().map(|failure| &failure.node).collect();
                let node_list = hostlist::compress(&nodes);
                return Err(Error::RecordingFailed { id: job.id.clone(), node_list, reason: first.reason.clone() });
            }
        }
        Ok(node_count)
    }

    /// Starts recording a job on all of its nodes, and returns without waiting for its end.
    pub fn record(&self, request: &RecordRequest) -> Result<RecordOutcome> {
        collector::set_probe_name();
        let is_requested = |enclosing: &EnclosingJob| request.id.as_ref().is_none_or(|id| id.matches(&enclosing.job));
        if let Some(enclosing) = scheduler::get_enclosing_job().filter(is_requested) {
            let jobs = self.describe_enclosing_job(enclosing, request);
            return Ok(RecordOutcome::InsideJob(self.start_recording(&jobs, request, true).map(drop)));
        }
        let id = request.id.clone().ok_or(QueryError::OutsideJob)?;
        let jobs = self.context.require_scheduler()?.list_running_jobs(std::slice::from_ref(&id), &[])?;
        if jobs.is_empty() {
            // An unknown id has its own message.
            self.find_job(&id)?;
            return Err(Error::NothingToRecord(id));
        }
        Ok(RecordOutcome::Attached { node_count: self.start_recording(&jobs, request, false)?, id })
    }
}

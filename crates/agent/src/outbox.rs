//! The state that the measuring thread shares with the sender.

use std::time::Duration;

use collector::{CommandDetail, NodeJob};
use protocol::JobStatus;

use crate::spool::Spool;
use crate::stream::StreamState;

/// For all jobs together.
const MAX_REPORTED_PROCESSES: usize = 4096;
/// Each sample of a younger job is reported at once, since users check a job most right after its start.
const NEW_JOB_AGE: Duration = Duration::from_secs(30);

pub(crate) struct Outbox {
    pub spool: Spool,
    /// One for each running job.
    pub statuses: Vec<JobStatus>,
    /// A job has just started or ended, so the next report should not wait.
    pub is_urgent: bool,
    /// From the server's receipts.
    pub broken_stream_ids: Vec<u64>,
}

fn restart_stream(job: &mut NodeJob<StreamState>) {
    job.state = StreamState::default();
    job.reset_recording();
}

fn build_status(job: &mut NodeJob<StreamState>, detail: CommandDetail, max_process_count: usize) -> JobStatus {
    let mut snapshot = job.build_snapshot(detail);
    snapshot.processes.truncate(max_process_count);
    JobStatus {
        raw_id: job.key.raw_id.clone(),
        owner_uid: job.get_owner_uid(),
        time_ms: snapshot.sample.time_ms,
        cpu_ms: snapshot.sample.cpu_ms(),
        cpus_used: snapshot.cpus_used.map(|cores| cores as f32),
        memory_peak_bytes: job.meter().memory_peak_bytes(),
        snapshot: protocol::encode_snapshot(&snapshot),
    }
}

impl Outbox {
    pub fn new(spool: Spool) -> Self {
        Self { spool, statuses: Vec::new(), is_urgent: true, broken_stream_ids: Vec::new() }
    }

    /// Spools the frames of `jobs`, updates their statuses, and restarts the streams that cannot continue.
    pub fn enqueue_jobs(&mut self, jobs: &mut [NodeJob<StreamState>], detail: CommandDetail) {
        let max_process_count = MAX_REPORTED_PROCESSES / jobs.len().max(1);
        let broken_stream_ids = std::mem::take(&mut self.broken_stream_ids);
        for job in jobs {
            let result = job.state.spool_frames(&job.key.raw_id, &job.key.node, &job.frames, &mut self.spool);
            if job.has_ended || !job.frames.is_empty() {
                self.statuses.retain(|status| status.raw_id != job.key.raw_id);
                if !job.has_ended {
                    self.statuses.push(build_status(job, detail, max_process_count));
                }
                self.is_urgent |= job.has_ended || job.meter().get_age() < NEW_JOB_AGE;
            }
            if result.is_err() {
                tracing::warn!("discarded samples of job {}: the spool is full or not writable", job.key.raw_id);
            }
            if result.is_err() || broken_stream_ids.contains(&job.state.id) {
                restart_stream(job);
            }
        }
    }
}

//! The [`SchedulerClient`] for PBS and Torque: qstat for the jobs that the server keeps, its logs for earlier ones.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use jiff::tz::TimeZone;
use model::{Job, JobRef, SchedulerDiagnosis, SchedulerKind, Span, State};

use super::diagnosis;
use super::dialect::Dialect;
use super::formats::FORMATS;
use super::log_files::{find_log_directory, list_logs_since};
use super::qstat::Qstat;
use super::server::ServerStatus;
use crate::client::{HistoryRequest, SchedulerClient};
use crate::error::{Error, Result};
use crate::reader::{InputOptions, ReadSummary, read_sources};

pub(super) struct PbsClient {
    dialect: Dialect,
    server_status: OnceLock<Option<ServerStatus>>,
}

impl PbsClient {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, server_status: OnceLock::new() }
    }

    /// Fetched on first use. `None` if the server is unreachable.
    fn get_server_status(&self) -> Option<&ServerStatus> {
        self.server_status.get_or_init(ServerStatus::fetch).as_ref()
    }

    fn server_keeps_history(&self) -> bool {
        self.get_server_status().is_some_and(ServerStatus::keeps_history)
    }
}

impl SchedulerClient for PbsClient {
    fn kind(&self) -> SchedulerKind {
        self.dialect.kind()
    }

    fn is_reachable(&self) -> bool {
        self.get_server_status().is_some()
    }

    fn get_cluster_name(&self) -> Option<String> {
        Some(self.get_server_status()?.get_name()?.to_owned())
    }

    fn query_jobs(&self, ids: &[JobRef], _needs_qos: bool) -> Result<Vec<Job>> {
        Qstat { dialect: self.dialect, with_history: true }.query_jobs(ids)
    }

    fn stream_jobs(
        &self,
        request: &HistoryRequest,
        prepare: &(dyn Fn(&mut Vec<Job>) + Sync),
        consume: &mut dyn FnMut(Vec<Job>) -> ControlFlow<()>,
    ) -> Result<ReadSummary> {
        let HistoryRequest { span, users, .. } = request;
        let logs = list_logs_since(span.start)?;
        let has_logs = !logs.is_empty();
        let prepare_logged_jobs = |jobs: &mut Vec<Job>| {
            // qstat's records of unfinished jobs are more complete.
            jobs.retain(|job| {
                job.state.is_none_or(State::has_ended)
                    && (users.is_empty() || users.iter().any(|user| job.user == user))
            });
            prepare(jobs);
        };
        let options = InputOptions::new(TimeZone::system());
        let mut summary = read_sources(logs, FORMATS, &options, &prepare_logged_jobs, consume)?;
        if summary.is_interrupted {
            return Ok(summary);
        }
        let with_history = !has_logs && self.server_keeps_history();
        let mut jobs = Qstat { dialect: self.dialect, with_history }.list_jobs(users)?;
        let earliest_record = if with_history {
            jobs.iter().filter_map(|job| job.end).min()
        } else {
            summary.spans.iter().map(|span| span.start).min()
        };
        summary.spans = Vec::from_iter(earliest_record.map(|time| Span { start: time.max(span.start), ..*span }));
        if !has_logs && !with_history {
            let note = "this PBS server discards a job when it ends, so only running and recorded jobs are known; see `jobmeter doctor`";
            summary.notes.push(note.into());
        }
        prepare(&mut jobs);
        Ok(if consume(jobs).is_break() { summary.into_interrupted() } else { summary })
    }

    fn list_running_jobs(&self, ids: &[JobRef], users: &[String]) -> Result<Vec<Job>> {
        let mut jobs = match ids {
            [] => Qstat { dialect: self.dialect, with_history: false }.list_jobs(users)?,
            ids => Qstat { dialect: self.dialect, with_history: true }.query_jobs(ids)?,
        };
        jobs.retain(Job::is_running);
        Ok(jobs)
    }

    fn explain_missing_job(&self, id: &JobRef) -> String {
        let id = id.array_index.map_or(id.number.to_string(), |index| format!("{}[{index}]", id.number));
        if self.server_keeps_history() {
            format!(
                "job {id} was not found in the server's history; check the id, or read an accounting log with --from"
            )
        } else {
            format!(
                "job {id} was not found, and this server keeps no history of ended jobs; add `jobmeter record` to job scripts, or read an accounting log with --from"
            )
        }
    }

    fn hides_other_users_from(&self, user: &str) -> bool {
        user != "root"
            && !self.get_server_status().is_some_and(ServerStatus::shows_other_users)
            && find_log_directory().is_none()
    }

    fn has_job_history(&self) -> bool {
        self.get_server_status().is_none_or(ServerStatus::keeps_history) || find_log_directory().is_some()
    }

    fn diagnose(&self, _user: &str) -> (SchedulerDiagnosis, Vec<Error>) {
        diagnosis::diagnose(self.dialect, self.get_server_status())
    }

    fn to_local_ref(&self, id: &JobRef) -> Option<JobRef> {
        let is_own_server = |suffix| self.get_server_status().is_some_and(|status| status.matches_suffix(suffix));
        id.server.as_deref().is_none_or(is_own_server).then_some(JobRef { server: None, ..*id })
    }
}

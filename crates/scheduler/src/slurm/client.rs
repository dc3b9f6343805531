//! The [`SchedulerClient`] for Slurm, which gets past jobs from the database and current ones from the controller.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicI64;

use model::{AccountingProfile, Job, JobRef, SECONDS_PER_DAY, SchedulerDiagnosis, SchedulerKind};

use super::cluster::ClusterContext;
use super::history::HistoryQuery;
use super::kind::SLURM;
use super::{controller, diagnosis, job_query, sacctmgr};
use crate::client::{AccountParents, HistoryRequest, Roles, SchedulerClient};
use crate::error::{Error, Result};
use crate::reader::ReadSummary;

const HISTORY_WINDOW_SECONDS: i64 = 30 * SECONDS_PER_DAY;

pub(super) struct SlurmClient {
    context: ClusterContext,
    /// See [`HistoryQuery::rejected_window_seconds`].
    rejected_window_seconds: AtomicI64,
}

impl SlurmClient {
    pub fn new(clusters: &[String]) -> Self {
        Self { context: ClusterContext::new(clusters), rejected_window_seconds: AtomicI64::new(i64::MAX) }
    }
}

impl SchedulerClient for SlurmClient {
    fn kind(&self) -> SchedulerKind {
        SLURM
    }

    fn is_reachable(&self) -> bool {
        self.context.get_config().is_some()
    }

    fn get_cluster_name(&self) -> Option<String> {
        Some(self.context.get_config()?.cluster.clone())
    }

    fn get_accounting_profile(&self, job: &Job) -> Option<AccountingProfile> {
        let config = self.context.get_config()?;
        (job.cluster.is_empty() || job.cluster == config.cluster).then(|| config.accounting.to_profile())
    }

    fn query_jobs(&self, ids: &[JobRef], needs_qos: bool) -> Result<Vec<Job>> {
        job_query::query_jobs(&self.context, ids, needs_qos)
    }

    fn stream_jobs(
        &self,
        request: &HistoryRequest,
        prepare: &(dyn Fn(&mut Vec<Job>) + Sync),
        consume: &mut dyn FnMut(Vec<Job>) -> ControlFlow<()>,
    ) -> Result<ReadSummary> {
        let Self { context, rejected_window_seconds } = self;
        HistoryQuery { context, request, rejected_window_seconds }.stream_jobs(prepare, consume)
    }

    fn list_running_jobs(&self, ids: &[JobRef], users: &[String]) -> Result<Vec<Job>> {
        let mut ids = ids.to_vec();
        if ids.is_empty() && !users.is_empty() {
            ids = controller::list_running_ids(users)?;
            if ids.is_empty() {
                return Ok(Vec::new());
            }
        }
        let mut jobs = controller::query_jobs(&self.context, ids)?;
        jobs.retain(Job::is_running);
        Ok(jobs)
    }

    fn get_cgroup_alias(&self, job: &Job) -> Option<String> {
        self.context.get_sacct().query_sluid(job)
    }

    fn explain_missing_job(&self, id: &JobRef) -> String {
        if self.context.get_config().is_some_and(|config| config.has_private_jobs) || sacctmgr::has_private_jobs() {
            format!(
                "job {id} was not found, or it is someone else's: jobs are private here (PrivateData); ask its owner to run this"
            )
        } else {
            format!("job {id} was not found; check the id with `jobmeter jobs`, or name its cluster with --cluster")
        }
    }

    fn hides_other_users_from(&self, user: &str) -> bool {
        user != "root" && sacctmgr::has_private_jobs() && !sacctmgr::is_admin(user)
    }

    fn get_roles(&self) -> Result<Roles> {
        if self.has_job_history() { sacctmgr::query_roles() } else { Ok(Roles::default()) }
    }

    fn has_job_history(&self) -> bool {
        self.context.get_config().is_none_or(|config| config.has_database)
    }

    fn history_window_seconds(&self) -> Option<i64> {
        Some(HISTORY_WINDOW_SECONDS)
    }

    /// sacct is about 15 times as fast with `-X`.
    fn has_fast_allocation_query(&self) -> bool {
        true
    }

    fn get_account_parents(&self) -> Result<Option<AccountParents>> {
        sacctmgr::query_account_parents().map(Some)
    }

    fn diagnose(&self, user: &str) -> (SchedulerDiagnosis, Vec<Error>) {
        diagnosis::diagnose(|| {
            self.context.get_sacct().query_jobs(&["1".into()])?;
            Ok(self.hides_other_users_from(user))
        })
    }

    /// Slurm's ids have no server, so a suffix has no meaning.
    fn to_local_ref(&self, id: &JobRef) -> Option<JobRef> {
        Some(JobRef { server: None, ..*id })
    }
}

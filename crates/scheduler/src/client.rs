//! The interface to a live scheduler.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use model::{AccountingProfile, Job, JobRef, SchedulerDiagnosis, SchedulerKind, Span};

use crate::error::{Error, Result};
use crate::reader::ReadSummary;

/// Selects the jobs that were pending or running at some time in a span.
#[derive(Clone, Debug)]
pub struct HistoryRequest {
    /// The time range.
    pub span: Span,
    /// Empty for all users.
    pub users: Vec<String>,
    /// Whether to fetch steps, which hold the usage; see [`SchedulerClient::has_fast_allocation_query`].
    pub with_steps: bool,
}

/// A user who may see all jobs of one account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coordinator {
    /// The login name.
    pub user: String,
    /// The coordinated account.
    pub account: String,
}

/// The users whom the scheduler authorizes to see other users' jobs.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    /// The login names of those who may see all jobs.
    pub admins: Vec<String>,
    /// One entry for each user and account.
    pub coordinators: Vec<Coordinator>,
}

/// Maps each account to its parent account.
pub type AccountParents = BTreeMap<String, String>;

/// Queries a scheduler through its commands, each with a timeout. The defaults suit a scheduler without the feature.
pub trait SchedulerClient: Send + Sync {
    /// The scheduler that this client queries.
    fn kind(&self) -> SchedulerKind;

    /// Whether the scheduler's configuration could be fetched. The result is cached.
    fn is_reachable(&self) -> bool;

    /// The name of the local cluster or server, or `None` if it is unreachable.
    fn get_cluster_name(&self) -> Option<String>;

    /// How accounting measured `job`, or `None` if that is unknown, as for a job of another cluster.
    fn get_accounting_profile(&self, _job: &Job) -> Option<AccountingProfile> {
        None
    }

    /// Every run of `ids` that the scheduler knows, with its steps. Without `needs_qos` the query may be several
    /// times as fast, and leave [`Job::qos`] empty.
    fn query_jobs(&self, ids: &[JobRef], needs_qos: bool) -> Result<Vec<Job>>;

    /// Streams the jobs of `request` in batches, each job complete even if it crosses the span's boundary. A job may
    /// be delivered twice. `prepare` and `consume` are as for [`crate::input::read`].
    ///
    /// The summary's spans are the times for which the scheduler has records.
    fn stream_jobs(
        &self,
        request: &HistoryRequest,
        prepare: &(dyn Fn(&mut Vec<Job>) + Sync),
        consume: &mut dyn FnMut(Vec<Job>) -> ControlFlow<()>,
    ) -> Result<ReadSummary>;

    /// The running jobs among `ids`, with their CPU layouts. Without `ids`, those of `users`; without either, all.
    fn list_running_jobs(&self, ids: &[JobRef], users: &[String]) -> Result<Vec<Job>>;

    /// The name of this run's cgroup where that is not derived from its id: Slurm's SLUID, from 26.05 on.
    fn get_cgroup_alias(&self, _job: &Job) -> Option<String> {
        None
    }

    /// An error message for a job that was not found, with the likely cause and the next step.
    fn explain_missing_job(&self, id: &JobRef) -> String;

    /// Whether the scheduler hides other users' jobs from `user`.
    fn hides_other_users_from(&self, user: &str) -> bool;

    /// The scheduler's admins and coordinators.
    fn get_roles(&self) -> Result<Roles> {
        Ok(Roles::default())
    }

    /// False only if the scheduler is known to discard a job soon after its end.
    fn has_job_history(&self) -> bool;

    /// The span to request at a time when fetching a long history, or `None` if windows would only repeat work.
    fn history_window_seconds(&self) -> Option<i64> {
        None
    }

    /// Whether a [`HistoryRequest`] without steps is much faster than one with them.
    fn has_fast_allocation_query(&self) -> bool {
        false
    }

    /// The account hierarchy, or `None` if the scheduler has none.
    fn get_account_parents(&self) -> Result<Option<AccountParents>> {
        Ok(None)
    }

    /// Inspects the scheduler's current configuration on behalf of `user`. Also returns each failed check's error.
    fn diagnose(&self, user: &str) -> (SchedulerDiagnosis, Vec<Error>);

    /// `id` without its server suffix, or `None` if the suffix names any server but this client's own. The named
    /// server is not contacted. A site's server passes every caller's id through this, since a suffix selects the
    /// server that a query goes to.
    fn to_local_ref(&self, id: &JobRef) -> Option<JobRef>;
}

//! The part of a query that selects jobs, as a user states it.

use jiff::tz::TimeZone;
use model::{Filter, JobRef, SECONDS_PER_DAY, State};

use crate::error::{QueryError, Result};
use crate::time_spec::TimeSpec;

/// The value of `--cluster` that selects every cluster.
const ALL_CLUSTERS: &str = "all";

/// Selects jobs. An empty list selects every job.
#[derive(Clone, Debug, Default)]
pub struct JobSelection {
    /// Jobs, arrays or tasks.
    pub ids: Vec<JobRef>,
    /// Login names.
    pub users: Vec<String>,
    /// Accounts or projects.
    pub accounts: Vec<String>,
    /// Partitions or queues.
    pub partitions: Vec<String>,
    /// Cluster names, or `all`. They only filter; [`crate::EngineOptions::clusters`] decides which are queried.
    pub clusters: Vec<String>,
    /// Job name patterns, in which `*` matches any text.
    pub names: Vec<String>,
    /// The states to include.
    pub states: Vec<State>,
    /// The states to exclude.
    pub excluded_states: Vec<State>,
    /// The start of the time range.
    pub since: Option<TimeSpec>,
    /// The end of the time range; a date includes that day.
    pub until: Option<TimeSpec>,
    /// The length of the time range, if there are neither `ids` nor `since`.
    pub default_days: Option<i64>,
}

impl JobSelection {
    /// Whether the selection names single tasks, which a list must then not fold into their array.
    pub fn has_array_tasks(&self) -> bool {
        self.ids.iter().any(|id| id.array_index.is_some())
    }

    pub(crate) fn to_filter(&self, now: i64, zone: &TimeZone) -> Result<Filter> {
        let resolve = |time: &Option<TimeSpec>| {
            time.as_ref().map(|time| time.resolve(now, zone)).transpose().map_err(QueryError::TimeOutOfRange)
        };
        let mut since = resolve(&self.since)?.map(|span| span.start);
        let until = resolve(&self.until)?.map(|span| span.end);
        if since.zip(until).is_some_and(|(since, until)| since >= until) {
            return Err(QueryError::EmptyTimeRange.into());
        }
        if self.ids.is_empty() {
            since = since.or(self.default_days.map(|days| until.unwrap_or(now) - days * SECONDS_PER_DAY));
        }
        // The list was split at its commas, but a job name may contain some.
        let unsplit_name = (self.names.len() > 1).then(|| self.names.join(","));
        let filter = Filter {
            users: self.users.clone(),
            accounts: self.accounts.clone(),
            partitions: self.partitions.clone(),
            clusters: self.clusters.iter().filter(|name| *name != ALL_CLUSTERS).cloned().collect(),
            names: self.names.iter().cloned().chain(unsplit_name).collect(),
            states: self.states.clone(),
            excluded_states: self.excluded_states.clone(),
            since,
            until,
            ..Filter::default()
        };
        Ok(filter.with_ids(self.ids.clone()))
    }
}

/// Parses a state's name or short code, in any case.
pub fn parse_state(text: &str) -> Result<State, QueryError> {
    State::parse(text.trim()).ok_or(QueryError::InvalidState)
}

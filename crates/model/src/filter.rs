//! Selection of jobs by owner, id, state and time.

use crate::{Job, JobRef, State, parse_leading_number};

/// A user who may see only their own jobs, and those of the accounts that they coordinate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Viewer {
    /// The user's login name.
    pub user: String,
    /// The accounts that the user coordinates.
    pub accounts: Vec<String>,
}

impl Viewer {
    /// Whether the viewer may see every job of `account`.
    pub fn is_coordinator_of(&self, account: &str) -> bool {
        !account.is_empty() && self.accounts.iter().any(|coordinated| coordinated == account)
    }

    /// Whether the viewer may see a job of this `user` and `account`.
    pub fn can_see(&self, user: &str, account: &str) -> bool {
        user == self.user || self.is_coordinator_of(account)
    }
}

fn is_selected(selection: &[String], value: &str) -> bool {
    selection.is_empty() || selection.iter().any(|item| item == value)
}

/// A predicate on jobs. An empty list matches every job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Only the engine sets this, and it replaces any value that a query carries.
    pub viewer: Option<Viewer>,
    /// Sorted and unique; set them with [`Filter::with_ids`].
    pub ids: Vec<JobRef>,
    /// Login names.
    pub users: Vec<String>,
    /// Accounts or projects.
    pub accounts: Vec<String>,
    /// Partitions or queues.
    pub partitions: Vec<String>,
    /// Cluster names.
    pub clusters: Vec<String>,
    /// Job name patterns, in which `*` matches any text.
    pub names: Vec<String>,
    /// The states to include.
    pub states: Vec<State>,
    /// The states to exclude.
    pub excluded_states: Vec<State>,
    /// Excludes the jobs that ended before this time.
    pub since: Option<i64>,
    /// Excludes the jobs that began at or after this time.
    pub until: Option<i64>,
}

impl Filter {
    /// Matches the jobs that are in one of `states` and have not ended.
    pub fn unfinished(states: Vec<State>) -> Self {
        // A `since` in the far future lets the store skip every file whose jobs have all ended.
        Self { states, since: Some(i64::MAX / 4), ..Self::default() }
    }

    /// Replaces the ids, sorted for the binary search in [`Filter::find_matching_ids`].
    pub fn with_ids(mut self, mut ids: Vec<JobRef>) -> Self {
        ids.sort();
        ids.dedup();
        self.ids = ids;
        self
    }

    /// Tests `user` against [`Filter::users`].
    pub fn matches_user(&self, user: &str) -> bool {
        is_selected(&self.users, user)
    }

    /// Tests `account` against [`Filter::accounts`].
    pub fn matches_account(&self, account: &str) -> bool {
        is_selected(&self.accounts, account)
    }

    /// Tests a job's `partition`, which for a pending job lists every partition that it may run in.
    pub fn matches_partition(&self, partition: &str) -> bool {
        self.partitions.is_empty() || partition.split(',').any(|name| is_selected(&self.partitions, name))
    }

    /// Tests `name` against the patterns in [`Filter::names`].
    pub fn matches_name(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|pattern| matches_glob(pattern, name))
    }

    /// Tests `state` against the included and the excluded states.
    pub fn matches_state(&self, state: Option<State>) -> bool {
        (self.states.is_empty() || state.is_some_and(|state| self.states.contains(&state)))
            && !state.is_some_and(|state| self.excluded_states.contains(&state))
    }

    /// Tests a job's owner against the viewer's rights, the users and the accounts.
    pub fn matches_owner(&self, user: &str, account: &str) -> bool {
        self.viewer.as_ref().is_none_or(|viewer| viewer.can_see(user, account))
            && self.matches_user(user)
            && self.matches_account(account)
    }

    /// Tests `job` against every condition.
    pub fn matches(&self, job: &Job) -> bool {
        self.matches_owner(&job.user, &job.account)
            && (self.ids.is_empty() || self.find_matching_ids(job).next().is_some())
            && is_selected(&self.clusters, &job.cluster)
            && self.matches_partition(&job.partition)
            && self.matches_name(&job.name)
            && self.matches_state(job.state)
            && self.since.is_none_or(|since| !job.has_ended() || job.last_seen().is_none_or(|time| time >= since))
            && self.until.is_none_or(|until| job.start.or(job.submit).or(job.end).is_none_or(|time| time < until))
    }

    /// Whether there is any condition other than `since` and `until`.
    pub fn has_field_conditions(&self) -> bool {
        let lists = [&self.users, &self.accounts, &self.partitions, &self.clusters, &self.names];
        lists.iter().any(|list| !list.is_empty())
            || self.viewer.is_some()
            || !(self.ids.is_empty() && self.states.is_empty() && self.excluded_states.is_empty())
    }

    /// The members of [`Filter::ids`] that refer to `job`.
    pub fn find_matching_ids<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a JobRef> {
        let find_by_number = |number: u64| {
            let first_index = self.ids.partition_point(|id| id.number < number);
            self.ids[first_index..].iter().take_while(move |id| id.number == number)
        };
        let raw_number = parse_leading_number(&job.raw_id);
        let other_number = (raw_number != job.number()).then_some(raw_number);
        find_by_number(job.number())
            .chain(other_number.into_iter().flat_map(find_by_number))
            .filter(|id| id.matches(job))
    }
}

fn matches_glob(pattern: &str, text: &str) -> bool {
    let mut literals = pattern.split('*');
    let Some(mut rest) = literals.next().and_then(|prefix| text.strip_prefix(prefix)) else { return false };
    let Some(suffix) = literals.next_back() else { return rest.is_empty() };
    for literal in literals.filter(|literal| !literal.is_empty()).map(str::as_bytes) {
        // Job names are short, so the setup of `str::find` would cost more than it saves.
        match rest.as_bytes().windows(literal.len()).position(|window| window[0] == literal[0] && window == literal) {
            Some(offset) => rest = &rest[offset + literal.len()..],
            None => return false,
        }
    }
    rest.ends_with(suffix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcard_matches_any_text() {
        assert!(matches_glob("run", "run") && matches_glob("r*n*_2", "relax_n_2") && matches_glob("*", ""));
        assert!(!matches_glob("run", "run2") && !matches_glob("ab*ba", "aba"));
    }

    #[test]
    fn job_that_overlaps_the_time_range_matches() {
        let job = Job { start: Some(10), end: Some(100), ..Job::default() };
        assert!(Filter { since: Some(50), ..Filter::default() }.matches(&job));
        assert!(!Filter { since: Some(101), ..Filter::default() }.matches(&job));
        assert!(!Filter { until: Some(10), ..Filter::default() }.matches(&job));
    }
}

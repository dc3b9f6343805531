//! A site's running jobs, as of the latest sync.

use std::ops::Range;

use model::{Filter, Job, LiveJob, State, Text};
use store::{JobBuffer, StepSelection, Store};

use crate::error::Result;

/// Some of the running jobs that match a query.
pub struct RunningPage {
    /// Those in the requested range.
    pub jobs: Vec<LiveJob>,
    /// All that match.
    pub total_count: usize,
}

struct Owner {
    user: Text,
    account: Text,
}

/// The jobs are kept encoded, in a fifth of the memory. Most filters need only the owners.
#[derive(Default)]
pub(crate) struct RunningJobs {
    jobs: JobBuffer,
    owners: Vec<Owner>,
}

impl RunningJobs {
    pub fn load(store: &Store) -> Result<Self> {
        let mut running = Self::default();
        store.scan_jobs(&Filter::unfinished(vec![State::Running, State::Suspended]), StepSelection::Omit, |jobs| {
            for job in jobs {
                running.jobs.push(&job);
                running.owners.push(Owner { user: job.user, account: job.account });
            }
            Result::<()>::Ok(())
        })?;
        Ok(running)
    }

    /// The `range` of the jobs that match `filter`, the latest first, each completed by `add_usage`.
    pub fn select(&self, filter: &Filter, range: Range<usize>, add_usage: impl Fn(Job) -> LiveJob) -> RunningPage {
        let other_conditions = Filter { viewer: None, users: Vec::new(), accounts: Vec::new(), ..filter.clone() };
        let needs_decoding = other_conditions.has_field_conditions();
        let matches = |&index: &usize| {
            let Owner { user, account } = &self.owners[index];
            filter.matches_owner(user, account) && (!needs_decoding || other_conditions.matches(&self.jobs.get(index)))
        };
        let indexes: Vec<usize> = (0..self.owners.len()).rev().filter(matches).collect();
        let jobs = indexes.iter().take(range.end).skip(range.start).map(|&index| add_usage(self.jobs.get(index)));
        RunningPage { jobs: jobs.collect(), total_count: indexes.len() }
    }
}

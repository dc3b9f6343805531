//! The runs that a piece of advice rests on.

use model::State;

use super::headroom;
use crate::groups::JobGroup;
use crate::run_summary::RunSummary;

pub(super) struct Evidence<'a> {
    pub group: &'a JobGroup,
    /// The informative runs.
    pub runs: Vec<&'a RunSummary>,
    pub completed_runs: Vec<&'a RunSummary>,
}

impl<'a> Evidence<'a> {
    pub fn new(group: &'a JobGroup) -> Self {
        let runs: Vec<_> = group.runs.iter().filter(|run| run.is_informative()).collect();
        Self { group, completed_runs: runs.iter().copied().filter(|run| run.is_completed()).collect(), runs }
    }

    /// Whether `known_count` runs with a figure are at least nine tenths of the completed ones.
    pub fn is_representative(&self, known_count: usize) -> bool {
        known_count > 0 && known_count * 10 >= self.completed_runs.len() * 9
    }

    /// A limit that the next of `values` is unlikely to exceed.
    pub fn estimate_limit(&self, values: Vec<f64>) -> Option<f64> {
        let is_finished_array =
            self.group.is_single_array && self.group.runs.iter().all(|run| run.state.is_none_or(State::has_ended));
        headroom::estimate_limit(
            values,
            if is_finished_array { headroom::MAX_ARRAY_FACTOR } else { headroom::MAX_FACTOR },
        )
    }
}

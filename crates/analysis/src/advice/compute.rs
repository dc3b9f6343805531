//! Combines the advice on each resource, for a whole group and for the parts of an array.

use model::units::format_index_ranges;
use model::{ResourceRequest, State, Text};

use super::evidence::Evidence;
use super::outliers::find_outlier_indexes;
use super::reason::Reason;
use super::{cpus, gpus, memory, time};
use crate::groups::JobGroup;
use crate::run_summary::RunSummary;

/// A split is offered only with at least this many ordinary tasks for each large one.
const MIN_ORDINARY_TASKS_PER_OUTLIER: usize = 3;

type Advisor = fn(&Evidence, &mut ResourceRequest) -> Option<Reason>;

/// Each sees the request as the earlier ones have changed it.
const ADVISORS: [Advisor; 4] = [cpus::advise_cpus, memory::advise_memory, time::advise_time, gpus::advise_gpus];

/// A change to the request of a group of jobs.
#[derive(Clone, Debug, Default)]
pub struct Advice {
    /// As in [`JobGroup::name`].
    pub name: Text,
    /// The owner.
    pub user: Text,
    /// As in [`JobGroup::script_path`].
    pub script_path: Text,
    /// What the latest run requested.
    pub requested: ResourceRequest,
    /// What to request.
    pub advised: ResourceRequest,
    /// The change in the scheduler's syntax, which the engine fills in.
    pub options: String,
    /// The runs that it rests on.
    pub job_count: usize,
    /// One for each resource.
    pub reasons: Vec<Reason>,
    /// Over those runs, had they followed it.
    pub core_hours_freed: f64,
    /// Likewise.
    pub memory_byte_hours_freed: f64,
    /// An array's ordinary tasks and its few large ones, where separate requests save much.
    pub split: Vec<AdvicePart>,
}

/// Advice for some tasks of an array.
#[derive(Clone, Debug)]
pub struct AdvicePart {
    /// As ranges: `1-6,8-20`.
    pub indexes: String,
    /// For those tasks alone.
    pub advice: Advice,
}

impl Advice {
    /// Whether the advised request differs from the present one.
    pub fn has_changes(&self) -> bool {
        self.requested != self.advised
    }
}

/// What `group` should request next time.
pub fn compute_advice(group: &JobGroup) -> Advice {
    let mut advice = advise_whole_group(group);
    advice.split = split_array(group, &advice.advised).unwrap_or_default();
    advice
}

fn advise_whole_group(group: &JobGroup) -> Advice {
    let evidence = Evidence::new(group);
    let requested = group.request.clone();
    let mut advised = requested.clone();
    let reasons = if evidence.runs.is_empty() {
        vec![Reason::NoInformativeRun]
    } else {
        ADVISORS.iter().filter_map(|advise| advise(&evidence, &mut advised)).collect()
    };
    let hours = evidence.runs.iter().fold(0.0, |sum, run| sum + f64::from(run.elapsed_seconds)) / 3600.0;
    Advice {
        name: group.name.clone(),
        user: group.user.clone(),
        script_path: group.script_path.clone(),
        job_count: evidence.runs.len(),
        core_hours_freed: hours
            * f64::from(requested.cpu_count.unwrap_or(0).saturating_sub(advised.cpu_count.unwrap_or(0))),
        memory_byte_hours_freed: hours
            * requested.memory_bytes.unwrap_or(0).saturating_sub(advised.memory_bytes.unwrap_or(0)) as f64,
        requested,
        advised,
        reasons,
        ..Advice::default()
    }
}

/// Returns `None` unless the ordinary tasks then need under two thirds of the memory, or half of the time, of `whole`.
fn split_array(group: &JobGroup, whole: &ResourceRequest) -> Option<Vec<AdvicePart>> {
    if !group.is_single_array {
        return None;
    }
    let outlier_indexes = find_outlier_indexes(&group.runs);
    let is_large = |run: &RunSummary| {
        matches!(run.state, Some(State::OutOfMemory | State::Timeout))
            || run.array_index.is_some_and(|index| outlier_indexes.binary_search(&index).is_ok())
    };
    let (large_runs, ordinary_runs): (Vec<_>, Vec<_>) = group.runs.iter().cloned().partition(is_large);
    if large_runs.is_empty() || large_runs.len() * MIN_ORDINARY_TASKS_PER_OUTLIER > ordinary_runs.len() {
        return None;
    }
    let parts = [ordinary_runs, large_runs].map(|runs| AdvicePart {
        indexes: format_index_ranges(runs.iter().filter_map(|run| run.array_index).collect()),
        advice: advise_whole_group(&group.with_runs(runs, false)),
    });
    let ordinary = &parts[0].advice.advised;
    let saves_much = ordinary.memory_bytes.map(|bytes| bytes.saturating_mul(3) / 2) < whole.memory_bytes
        || ordinary.time_limit_seconds.map(|seconds| seconds.saturating_mul(2)) < whole.time_limit_seconds;
    saves_much.then(|| parts.into())
}

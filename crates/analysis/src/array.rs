//! The distribution of usage over an array's tasks.

use std::collections::BTreeMap;

use model::units::format_index_ranges;
use model::{Job, State, Text, text};

use crate::advice::find_outlier_indexes;
use crate::aggregator::Aggregator;
use crate::figures::{Figures, Totals};
use crate::groups::JobGroups;

/// The bins of a [`Distribution`]'s histogram.
pub const BIN_COUNT: usize = 20;

/// One quantity over the tasks for which it is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    /// Those tasks.
    pub task_count: usize,
    /// The lowest value.
    pub min: f64,
    /// The median.
    pub median: f64,
    /// The 95th percentile, by nearest rank.
    pub p95: f64,
    /// The highest value.
    pub max: f64,
    /// What each task requested.
    pub requested: Option<f64>,
    /// The tasks in each of equal bins from zero to `histogram_top`.
    pub histogram: [u32; BIN_COUNT],
    /// The higher of `max` and `requested`.
    pub histogram_top: f64,
}

impl Distribution {
    fn from_values(values: impl Iterator<Item = f64>, requested: Option<f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.collect();
        values.sort_unstable_by(f64::total_cmp);
        let max = *values.last()?;
        let task_count = values.len();
        let histogram_top = max.max(requested.unwrap_or(0.0));
        let mut histogram = [0; BIN_COUNT];
        for value in &values {
            histogram[((value / histogram_top * BIN_COUNT as f64) as usize).min(BIN_COUNT - 1)] += 1;
        }
        let median = (values[(task_count - 1) / 2] + values[task_count / 2]) / 2.0;
        let p95 = values[(task_count * 95).div_ceil(100) - 1];
        Some(Self { task_count, min: values[0], median, p95, max, requested, histogram, histogram_top })
    }
}

/// An array, from the last run of each task.
#[derive(Clone, Debug)]
pub struct ArraySummary {
    /// The array as one job; see [`ArrayFold`].
    pub combined_job: Job,
    /// The number of tasks in each state.
    pub state_counts: Vec<(Option<State>, u64)>,
    /// Over all tasks.
    pub totals: Totals,
    /// Of the mean busy cores.
    pub cpus_used: Option<Distribution>,
    /// Of the memory peaks.
    pub memory_peak_bytes: Option<Distribution>,
    /// Of the run times.
    pub elapsed_seconds: Option<Distribution>,
    /// The first task that started, whose request represents all.
    pub first_task: Job,
    /// The index ranges of each failure state.
    pub failed_indexes: Vec<(State, String)>,
    /// The index ranges of all failed tasks.
    pub resubmit_indexes: String,
    /// The index ranges of the tasks that need far more than the others.
    pub outlier_indexes: String,
}

impl ArraySummary {
    /// Pending ranges included.
    pub fn task_count(&self) -> u64 {
        self.state_counts.iter().map(|(_, count)| count).sum()
    }

    /// `runs` must not be empty, and each task's runs must be in order of time.
    pub fn from_runs(runs: &[Job]) -> Self {
        let last_runs: foldhash::HashMap<&Text, &Job> = runs.iter().map(|run| (&run.id, run)).collect();
        let tasks: Vec<&Job> = runs.iter().filter(|run| std::ptr::eq(last_runs[&run.id], *run)).collect();
        let mut failures = BTreeMap::<State, Vec<u64>>::new();
        let mut fold = ArrayFold::default();
        let mut groups = JobGroups::default();
        for task in &tasks {
            if let Some(state) = task.state.filter(|state| state.is_failure()) {
                failures.entry(state).or_default().push(task.id_sort_key().1);
            }
            fold.add(task);
            groups.add(task);
        }
        let first_task = *tasks.iter().find(|task| task.has_started()).unwrap_or(&tasks[0]);
        // A running task's figures still grow, so they are used only while no task has ended.
        let has_ended_task = tasks.iter().any(|task| task.has_started() && task.has_ended());
        let compute_distribution = |get_value: fn(&Job) -> Option<f64>, requested| {
            let counted_tasks = tasks.iter().filter(|task| task.has_started() && (task.has_ended() || !has_ended_task));
            Distribution::from_values(counted_tasks.filter_map(|task| get_value(task)), requested)
        };
        let combined_job = fold.to_job();
        fold.state_counts.sort_unstable();
        Self {
            combined_job,
            state_counts: fold.state_counts,
            totals: fold.totals,
            cpus_used: compute_distribution(Job::mean_cpus_used, first_task.cpu_count.map(f64::from)),
            memory_peak_bytes: compute_distribution(
                |task| task.usage.memory_peak_bytes.map(|bytes| bytes as f64),
                first_task.memory_requested_bytes.map(|bytes| bytes as f64),
            ),
            elapsed_seconds: compute_distribution(
                |task| task.elapsed_seconds.map(f64::from),
                first_task.time_limit_seconds.map(f64::from),
            ),
            first_task: first_task.clone(),
            resubmit_indexes: format_index_ranges(failures.values().flatten().copied().collect()),
            failed_indexes: failures
                .into_iter()
                .map(|(state, indexes)| (state, format_index_ranges(indexes)))
                .collect(),
            outlier_indexes: format_index_ranges(
                groups.finish().iter().flat_map(|group| find_outlier_indexes(&group.runs)).collect(),
            ),
        }
    }
}

/// Combines an array's tasks into one job: with a task's request, the longest run, the highest peak, the CPU efficiency
/// of all together, and the state that most needs attention.
#[derive(Clone, Debug, Default)]
pub struct ArrayFold {
    combined: Option<Job>,
    totals: Totals,
    state_counts: Vec<(Option<State>, u64)>,
}

/// The state that represents an array.
pub struct LeadingState {
    /// The one that most needs attention.
    pub state: Option<State>,
    /// The tasks in that state.
    pub task_count: u64,
    /// All tasks.
    pub total_task_count: u64,
}

fn get_state_priority(state: Option<State>) -> u8 {
    match state {
        Some(state) if state.is_failure() => 5,
        Some(State::Running | State::Suspended) => 4,
        Some(State::Pending) => 3,
        Some(State::Cancelled) => 2,
        Some(State::Completed) => 1,
        _ => 0,
    }
}

impl ArrayFold {
    /// Adds a task, or a pending range.
    pub fn add(&mut self, task: &Job) {
        self.totals.add(task);
        match self.state_counts.iter_mut().find(|(state, _)| *state == task.state) {
            Some((_, count)) => *count += task.count_array_tasks(),
            None => self.state_counts.push((task.state, task.count_array_tasks())),
        }
        let Some(combined) = self.combined.as_mut().filter(|combined| combined.has_started() || !task.has_started())
        else {
            self.combined = Some(Job { steps: Vec::new(), ..task.clone() });
            return;
        };
        let find_earliest = |a: Option<i64>, b: Option<i64>| a.into_iter().chain(b).min();
        combined.submit = find_earliest(combined.submit, task.submit);
        combined.start = find_earliest(combined.start, task.start);
        combined.end = combined.end.max(task.end);
        combined.elapsed_seconds = combined.elapsed_seconds.max(task.elapsed_seconds);
        combined.exit_code = combined.exit_code.max(task.exit_code);
        if task.usage.memory_peak_bytes > combined.usage.memory_peak_bytes {
            combined.usage.copy_memory_from(&task.usage);
        }
        if task.has_started() && combined.node_list != task.node_list {
            combined.node_list = Text::default();
        }
    }

    /// The state that the combined job has.
    pub fn get_leading_state(&self) -> LeadingState {
        let leading =
            self.state_counts.iter().copied().max_by_key(|&(state, count)| (get_state_priority(state), count));
        let (state, task_count) = leading.unwrap_or_default();
        LeadingState { state, task_count, total_task_count: self.state_counts.iter().map(|(_, count)| count).sum() }
    }

    /// Over the tasks so far.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// The combined job.
    pub fn to_job(&self) -> Job {
        let mut job = self.combined.clone().unwrap_or_default();
        let number = job.number();
        job.id = if job.id.contains('_') { text!("{number}") } else { text!("{number}[]") };
        job.state = self.get_leading_state().state;
        if !self.state_counts.iter().all(|(state, _)| state.is_none_or(State::has_ended)) {
            job.end = None;
        }
        job.usage.cpu_seconds =
            self.totals.cpu_efficiency().zip(job.core_seconds()).map(|(efficiency, allocated)| efficiency * allocated);
        job
    }
}

#[cfg(test)]
mod tests {
    use model::MIB;

    use super::*;
    use crate::test_support::make_job;

    #[test]
    fn partly_finished_array_counts_each_task_once() {
        let mut runs: Vec<Job> = (1..=20).map(|index| make_job(&format!("9_{index}"), "a", 100 + index)).collect();
        runs.insert(0, Job { state: Some(State::Requeued), ..make_job("9_1", "a", 1) });
        runs[3].state = Some(State::Failed);
        runs[4].state = Some(State::OutOfMemory);
        runs.push(Job { id: "9_[21-30]".into(), state: Some(State::Pending), ..Job::default() });
        let summary = ArraySummary::from_runs(&runs);
        assert_eq!((summary.task_count(), summary.resubmit_indexes.as_str()), (30, "3-4"));
        let memory = summary.memory_peak_bytes.unwrap();
        assert_eq!(
            [memory.min, memory.median, memory.p95, memory.max].map(|bytes| bytes / MIB as f64),
            [101.0, 110.5, 119.0, 120.0]
        );
    }
}

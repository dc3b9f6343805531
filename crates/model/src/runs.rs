//! Identifies the records that belong to one run, and merges them.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::{CpuLayout, Job, MemorySource};

/// A task can be requeued, and so get a later submit time, only up to this long after its array's end.
const ARRAY_REQUEUE_WINDOW_SECONDS: i64 = 3600;
/// Bounds the search where one id occurs in very many records.
const MAX_CANDIDATE_RUNS: usize = 64;

/// An empty cluster name matches any cluster.
pub fn is_same_cluster(a: &str, b: &str) -> bool {
    a == b || a.is_empty() || b.is_empty()
}

/// Ids wrap around and jobs are requeued, so a submit or start time must match as well as the id.
pub fn is_same_run(a: &Job, b: &Job) -> bool {
    let has_same_id = a.id == b.id || a.effective_raw_id() == b.effective_raw_id();
    if !has_same_id || !is_same_cluster(&a.cluster, &b.cluster) {
        return false;
    }
    let compare_times = |x: Option<i64>, y: Option<i64>| x.zip(y).map(|(x, y)| x == y);
    match (compare_times(a.submit, b.submit), compare_times(a.start, b.start)) {
        (Some(false), _) => false,
        (Some(true), Some(false)) => {
            let earlier = if a.start < b.start { a } else { b };
            a.scheduler.is_some_and(|scheduler| scheduler.traits.requeue_changes_submit_time) && !earlier.has_ended()
        }
        (has_same_submit, has_same_start) => has_same_submit.or(has_same_start) == Some(true),
    }
}

/// Detects where an array's id has been reused by a new array.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArrayReuseDetector {
    latest_end: Option<i64>,
}

impl ArrayReuseDetector {
    /// Takes the tasks of one id in order of submit time, and returns whether `task` is the first of a new array.
    pub fn starts_new_array(&mut self, task: &Job) -> bool {
        let gap_seconds = self.latest_end.zip(task.submit).map(|(end, submit)| submit.saturating_sub(end));
        let task_end = if task.has_ended() { task.last_seen() } else { None };
        self.latest_end = self.latest_end.max(Some(task_end.unwrap_or(i64::MAX)));
        gap_seconds > Some(ARRAY_REQUEUE_WINDOW_SECONDS)
    }
}

/// Orders the records of one run by how far it had progressed.
fn get_progress_key(job: &Job) -> impl Ord + use<> {
    let running_seconds = if job.has_ended() { None } else { job.elapsed_seconds };
    (job.has_started(), job.has_ended(), running_seconds, job.end, Reverse(job.count_array_tasks()))
}

/// Orders the records of one run by the quality of their memory figures.
fn get_memory_quality_key(job: &Job) -> impl Ord + use<> {
    let usage = &job.usage;
    let is_measured = usage.memory_source == Some(MemorySource::Measured);
    let measured_sampling = if is_measured { usage.sampling.map(Reverse) } else { None };
    let upper_bound = usage.memory_upper_bound_bytes.map(Reverse);
    (is_measured, usage.sampling.is_some(), usage.memory_peak_bytes, measured_sampling, upper_bound)
}

/// Merges two records of one run. The later one wins, and the other fills its unknown fields.
/// Between records of the same time, the better figures win.
pub fn merge(a: Job, b: Job) -> Job {
    let (mut new, old) = if get_progress_key(&b) > get_progress_key(&a) { (b, a) } else { (a, b) };
    macro_rules! fill {
        ($is_unknown:ident: $($($field:ident).+),+) => {
            $(if new.$($field).+.$is_unknown() { new.$($field).+ = old.$($field).+; })+
        };
    }
    if new.has_ended() == old.has_ended() && (new.has_ended() || new.elapsed_seconds == old.elapsed_seconds) {
        if get_memory_quality_key(&old) > get_memory_quality_key(&new) {
            new.usage.copy_memory_from(&old.usage);
        }
        // A query that truncates a job at its time window sees only some of the steps.
        if old.usage.cpu_seconds > new.usage.cpu_seconds {
            new.usage.cpu_seconds = old.usage.cpu_seconds;
        }
        new.usage.totals = old.usage.totals.iter().chain(new.usage.totals.iter()).collect();
        fill!(is_none: state, exit_code, signal, end, elapsed_seconds, allocated_cpu_seconds);
        fill!(is_none: usage.energy_joules, usage.gpu_utilization, usage.gpu_memory_peak_bytes);
        fill!(is_none: usage.active_node_count, usage.active_gpu_count);
        fill!(is_empty: steps);
    }
    // A record with only raw ids shows an array task as a plain number.
    if new.id == new.raw_id && old.raw_id == new.raw_id && !old.id.contains("_[") {
        new.id = old.id;
    }
    let get_source = |layout: &Option<CpuLayout>| layout.as_ref().map(|layout| layout.source);
    let has_same_nodes = new.node_list.is_empty() || old.node_list == new.node_list;
    if has_same_nodes && get_source(&old.cpu_layout) > get_source(&new.cpu_layout) {
        new.cpu_layout = old.cpu_layout;
    }
    fill!(is_empty: raw_id, cluster, name, user, group, account, partition, qos, node_list, chunks, script_path);
    fill!(is_none: scheduler, submit, start, time_limit_seconds, cpu_count, threads_per_core, node_count, task_count);
    fill!(is_none: gpu_count, memory_requested_bytes, memory_form, details);
    new
}

/// Finds the earlier runs that a record may belong to. Runs are indexed in insertion order.
#[derive(Default)]
pub struct RunIndex {
    /// The latest run for each hash of an id or a raw id.
    latest_by_key: HashMap<u64, u32>,
    /// For each run, the previous one with the same key.
    previous: Vec<Option<u32>>,
}

fn hash_ids(job: &Job) -> impl Iterator<Item = u64> {
    let raw_id = job.effective_raw_id();
    (*raw_id != job.id).then_some(raw_id).into_iter().chain([&job.id]).map(|id| FixedState::default().hash_one(id))
}

impl RunIndex {
    /// The indexes of the runs that share an id with `job`, latest first. Confirm them with [`is_same_run`].
    pub fn find_candidates(&self, job: &Job) -> impl Iterator<Item = usize> {
        let find_by_key = |key| {
            std::iter::successors(self.latest_by_key.get(&key).copied(), |&index| self.previous[index as usize])
                .take(MAX_CANDIDATE_RUNS)
        };
        hash_ids(job).flat_map(find_by_key).map(|index| index as usize)
    }

    /// Adds `job` as the next run.
    pub fn insert(&mut self, job: &Job) {
        let index = self.previous.len() as u32;
        let previous = hash_ids(job).filter_map(|key| self.latest_by_key.insert(key, index)).last();
        self.previous.push(previous);
    }

    /// Registers the ids of the run at `index` again, since a merge may have added one.
    pub fn update(&mut self, index: usize, job: &Job) {
        for key in hash_ids(job) {
            self.latest_by_key.entry(key).or_insert(index as u32);
        }
    }
}

/// Merges the records of each run into the position of its first record.
pub fn merge_duplicates(jobs: &mut Vec<Job>) {
    let mut runs = RunIndex::default();
    let mut run_count = 0;
    for next in 0..jobs.len() {
        let duplicate = runs.find_candidates(&jobs[next]).find(|&index| is_same_run(&jobs[index], &jobs[next]));
        if let Some(index) = duplicate {
            jobs[index] = merge(std::mem::take(&mut jobs[index]), std::mem::take(&mut jobs[next]));
            runs.update(index, &jobs[index]);
        } else {
            runs.insert(&jobs[next]);
            jobs.swap(run_count, next);
            run_count += 1;
        }
    }
    jobs.truncate(run_count);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metric, State};

    fn make_run(id: &str, state: State, start: Option<i64>) -> Job {
        Job { id: id.into(), raw_id: "7".into(), state: Some(state), submit: Some(1), start, ..Job::default() }
    }

    #[test]
    fn later_record_wins_in_either_order() {
        let mut running = make_run("7", State::Running, Some(5));
        running.usage.cpu_seconds = Some(3.0);
        running.name = "relax".into();
        let ended = make_run("7", State::Completed, Some(5));
        for merged in [merge(running.clone(), ended.clone()), merge(ended, running)] {
            assert_eq!((merged.state, merged.usage.cpu_seconds), (Some(State::Completed), None));
            assert_eq!(merged.name, "relax");
        }
    }

    #[test]
    fn incomplete_record_erases_nothing() {
        let incomplete = make_run("7", State::Completed, Some(5));
        let mut complete = incomplete.clone();
        complete.usage.cpu_seconds = Some(9.0);
        complete.usage.memory_peak_bytes = Some(100);
        complete.usage.totals.set(Metric::DiskRead, 4096);
        assert_eq!(merge(incomplete.clone(), complete.clone()), complete);
        assert_eq!(merge(complete.clone(), incomplete), complete);
    }

    #[test]
    fn reruns_stay_separate() {
        let mut jobs = vec![make_run("7", State::Requeued, Some(5)), make_run("7", State::Completed, Some(9))];
        merge_duplicates(&mut jobs);
        assert_eq!(jobs.len(), 2);
    }

    #[test]
    fn pending_range_merges_into_its_last_task() {
        let mut jobs = vec![make_run("7_[1-3]", State::Pending, None), make_run("7_3", State::Running, Some(9))];
        merge_duplicates(&mut jobs);
        assert_eq!(jobs.iter().map(|job| job.id.as_str()).collect::<Vec<_>>(), ["7_3"]);
    }
}

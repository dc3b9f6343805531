//! Groups of similar jobs, each of which one piece of advice applies to.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::HashMap;
use model::{Job, MIB, ResourceRequest, State, Text};

use crate::aggregator::Aggregator;
use crate::run_summary::{Confidence, RunSummary};

/// Runs whose usage differs by this factor, with none between them, are of different sizes.
const SIZE_GAP_FACTOR: f64 = 4.0;
// Below these, runs count as equally small.
const MIN_DISTINCT_MEMORY_BYTES: u64 = 128 * MIB;
const MIN_DISTINCT_SECONDS: u32 = 120;
const RUNS_PER_BLOCK: usize = 16_384;
/// What schedulers name a job that was submitted without a name or a script file.
const DEFAULT_JOB_NAMES: [&str; 4] = ["", "wrap", "sbatch", "STDIN"];

#[rustfmt::skip]
const COLUMNS: [&str; 27] = [
    "id", "cluster", "scheduler", "name", "user", "account", "script", "time_limit_seconds", "cpus", "threads_per_core",
    "node_count", "tasks", "gpus", "memory_requested_bytes", "memory_form", "chunks", "cpu_seconds", "memory_peak_bytes",
    "memory_ceiling_bytes", "node_memory_ceiling_bytes", "memory_peak_source", "memory_peak_includes_cache",
    "memory_sampling", "disk_read_bytes", "disk_written_bytes", "gpu_utilization", "working_gpus",
];

/// Runs of one user, script and size.
#[derive(Clone, Debug)]
pub struct JobGroup {
    /// With `*` for the counters and dates that differ.
    pub name: Text,
    /// The owner.
    pub user: Text,
    /// The charged account.
    pub account: Text,
    /// As in [`Job::script_path`].
    pub script_path: Text,
    /// That of the latest run.
    pub request: ResourceRequest,
    pub(crate) threads_per_core: u32,
    /// Whether all runs are tasks of one array.
    pub(crate) is_single_array: bool,
    pub(crate) runs: Vec<RunSummary>,
    latest_sort_key: (i64, u64),
}

/// `name` with `*` in place of each counter or date.
pub fn get_name_stem(mut name: &str) -> Text {
    let mut stem = Text::default();
    while let Some(start) = name.bytes().position(|byte| byte.is_ascii_digit()) {
        let rest = &name.as_bytes()[start..];
        let is_separator =
            |index: usize| b"-_.:/T".contains(&rest[index]) && rest.get(index + 1).is_some_and(u8::is_ascii_digit);
        let length = (0..rest.len()).take_while(|&index| rest[index].is_ascii_digit() || is_separator(index)).count();
        stem.push_str(&name[..start]);
        stem.push('*');
        name = &name[start + length..];
    }
    stem.push_str(name);
    stem
}

/// A hash of what a group's runs have in common. With 128 random bits, a collision is negligible.
type GroupKey = [u64; 2];

static HASHERS: LazyLock<[foldhash::quality::RandomState; 2]> = LazyLock::new(Default::default);

fn compute_group_key(job: &Job) -> GroupKey {
    let program = if DEFAULT_JOB_NAMES.contains(&job.name.as_str()) {
        // Such jobs have nothing in common but their array.
        job.split_array_id().map_or_else(|| get_name_stem(&job.name), |(array_id, _)| array_id.into())
    } else {
        get_name_stem(if job.script_path.is_empty() { &job.name } else { &job.script_path })
    };
    let fields = (&job.user, &job.account, &job.cluster, program, job.cpu_count, job.node_count, job.gpu_count);
    HASHERS.each_ref().map(|hasher| hasher.hash_one(&fields))
}

/// Sorts jobs into groups. Runs are kept in input order, which is much faster, and distributed only when needed.
#[derive(Debug, Default)]
pub struct JobGroups {
    index_by_key: HashMap<GroupKey, u32>,
    /// Without their runs.
    groups: Vec<JobGroup>,
    /// Each run with the index of its group. Blocks avoid the copy of a growing vector.
    run_blocks: Vec<Vec<(u32, RunSummary)>>,
}

impl Aggregator for JobGroups {
    fn get_columns(&self) -> Vec<&'static str> {
        COLUMNS.into()
    }

    fn add(&mut self, job: &Job) {
        if !job.has_started() {
            return;
        }
        let index = self.find_or_insert(compute_group_key(job), || JobGroup {
            name: job.name.clone(),
            user: job.user.clone(),
            account: job.account.clone(),
            script_path: job.script_path.clone(),
            request: ResourceRequest::from(job),
            threads_per_core: job.threads_per_core.unwrap_or(1).max(1),
            is_single_array: false,
            runs: Vec::new(),
            latest_sort_key: (i64::MIN, 0),
        });
        let run = RunSummary::from_job(job);
        let group = &mut self.groups[index as usize];
        group.request.task_count = group.request.task_count.max(job.task_count);
        if run.sort_key >= group.latest_sort_key {
            group.latest_sort_key = run.sort_key;
            group.request.memory_form = job.memory_form.or(group.request.memory_form);
            group.request.chunks.clone_from(&job.chunks);
        }
        match self.run_blocks.last_mut().filter(|block| block.len() < RUNS_PER_BLOCK) {
            Some(block) => block.push((index, run)),
            None => {
                let mut block = Vec::with_capacity(if self.run_blocks.is_empty() { 1 } else { RUNS_PER_BLOCK });
                block.push((index, run));
                self.run_blocks.push(block);
            }
        }
    }

    fn merge(mut self, mut other: Self) -> Self {
        let mut merged_indexes = vec![0; other.groups.len()];
        for (key, other_index) in other.index_by_key {
            let other_group = &mut other.groups[other_index as usize];
            let index = self.find_or_insert(key, || other_group.clone());
            merged_indexes[other_index as usize] = index;
            let group = &mut self.groups[index as usize];
            if other_group.latest_sort_key > group.latest_sort_key {
                std::mem::swap(group, other_group);
            }
            group.request.task_count = group.request.task_count.max(other_group.request.task_count);
            group.request.memory_form = group.request.memory_form.or(other_group.request.memory_form);
        }
        for (index, _) in other.run_blocks.iter_mut().flatten() {
            *index = merged_indexes[*index as usize];
        }
        self.run_blocks.append(&mut other.run_blocks);
        self
    }
}

impl JobGroups {
    fn find_or_insert(&mut self, key: GroupKey, create_group: impl FnOnce() -> JobGroup) -> u32 {
        *self.index_by_key.entry(key).or_insert_with(|| {
            self.groups.push(create_group());
            self.groups.len() as u32 - 1
        })
    }

    /// Without their runs, and before [`JobGroup::split_by_size`].
    pub(crate) fn unsplit_groups(&self) -> &[JobGroup] {
        &self.groups
    }

    /// Each run with its index in [`JobGroups::unsplit_groups`].
    pub(crate) fn iter_runs(&self) -> impl Iterator<Item = (usize, &RunSummary)> {
        self.run_blocks.iter().flatten().map(|(index, run)| (*index as usize, run))
    }

    /// The unsplit groups, of which those with a selected index get their runs.
    pub(crate) fn distribute_runs(mut self, is_selected: impl Fn(usize) -> bool) -> Vec<JobGroup> {
        for (index, run) in self.run_blocks.into_iter().flatten().filter(|(index, _)| is_selected(*index as usize)) {
            self.groups[index as usize].runs.push(run);
        }
        self.groups
    }

    /// The groups, split by size, the latest first.
    pub fn finish(self) -> Vec<JobGroup> {
        let mut groups: Vec<JobGroup> =
            self.distribute_runs(|_| true).into_iter().flat_map(JobGroup::split_by_size).collect();
        groups.sort_by(|a, b| (b.latest_sort_key, &a.name).cmp(&(a.latest_sort_key, &b.name)));
        groups
    }
}

/// Partitions `runs` at each wide gap between the sizes of their submissions. Those of unknown size join the largest.
fn partition_at_gaps(runs: Vec<RunSummary>, get_size: impl Fn(&RunSummary) -> Option<f64>) -> Vec<Vec<RunSummary>> {
    let mut size_by_submission: HashMap<u64, f64> = HashMap::default();
    for (run, size) in runs.iter().filter_map(|run| Some((run, get_size(run)?))) {
        size_by_submission
            .entry(run.submission_key)
            .and_modify(|max_size| *max_size = max_size.max(size))
            .or_insert(size);
    }
    let mut sizes: Vec<f64> = size_by_submission.values().copied().collect();
    sizes.sort_unstable_by(f64::total_cmp);
    let boundaries: Vec<f64> =
        sizes.array_windows().filter(|&&[a, b]| b >= SIZE_GAP_FACTOR * a).map(|&[_, b]| b).collect();
    if boundaries.is_empty() {
        return vec![runs];
    }
    let mut partitions = vec![Vec::new(); boundaries.len() + 1];
    for run in runs {
        let size = size_by_submission.get(&run.submission_key).copied().unwrap_or(f64::INFINITY);
        partitions[boundaries.partition_point(|&boundary| boundary <= size)].push(run);
    }
    partitions
}

impl JobGroup {
    pub(crate) fn split_by_size(mut self) -> Vec<JobGroup> {
        let get_memory_size = |run: &RunSummary| {
            let is_reliable = run.state == Some(State::Completed) && run.confidence > Confidence::LowerBound;
            if is_reliable {
                run.node_memory_bytes.map(|bytes| bytes.max(MIN_DISTINCT_MEMORY_BYTES) as f64)
            } else {
                None
            }
        };
        // Run times vary more than memory, so the square root requires a gap of 16 times.
        let get_time_size = |run: &RunSummary| {
            (run.state == Some(State::Completed))
                .then(|| f64::from(run.elapsed_seconds.max(MIN_DISTINCT_SECONDS)).sqrt())
        };
        let by_memory = partition_at_gaps(std::mem::take(&mut self.runs), get_memory_size);
        let partitions: Vec<_> =
            by_memory.into_iter().flat_map(|runs| partition_at_gaps(runs, get_time_size)).collect();
        // The stem would not tell the sizes apart.
        let keeps_full_name = partitions.len() > 1;
        partitions.into_iter().map(|runs| self.with_runs(runs, keeps_full_name)).collect()
    }

    /// A group like this one, of `runs`, which must not be empty.
    pub(crate) fn with_runs(&self, runs: Vec<RunSummary>, keeps_full_name: bool) -> JobGroup {
        let latest = runs.iter().max_by_key(|run| run.sort_key).expect("a group has runs");
        let has_single_name = runs.iter().all(|run| run.name == latest.name);
        JobGroup {
            name: if has_single_name || keeps_full_name { latest.name.clone() } else { get_name_stem(&latest.name) },
            user: self.user.clone(),
            account: self.account.clone(),
            script_path: self.script_path.clone(),
            request: ResourceRequest {
                memory_bytes: latest.memory_requested_bytes,
                time_limit_seconds: latest.time_limit_seconds,
                ..self.request.clone()
            },
            threads_per_core: self.threads_per_core,
            is_single_array: runs
                .iter()
                .all(|run| run.array_index.is_some() && run.submission_key == latest.submission_key),
            latest_sort_key: latest.sort_key,
            runs,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::{group_jobs, make_job};

    #[test]
    fn stem_ignores_counters_and_dates() {
        assert_eq!(
            ["run_12", "run_2025-03-09T10:15", "a1_b22.sh", "x-"].map(get_name_stem),
            ["run_*", "run_*", "a*_b*.sh", "x-"]
        );
    }

    #[test]
    fn runs_of_clearly_different_sizes_are_separated() {
        let count_runs = |jobs: &[Job]| {
            group_jobs(jobs).iter().map(|group| (group.name.to_string(), group.runs.len())).collect::<Vec<_>>()
        };
        assert_eq!(count_runs(&[make_job("1", "n_1", 500), make_job("2", "n_2", 700)]), [("n_*".into(), 2)]);
        assert_eq!(
            count_runs(&[make_job("1", "n_10", 500), make_job("2", "n_1000", 7000)]),
            [("n_1000".into(), 1), ("n_10".into(), 1)]
        );
        assert_eq!(count_runs(&[make_job("1_1", "n", 500), make_job("1_2", "n", 7000)]), [("n".into(), 2)]);
    }
}

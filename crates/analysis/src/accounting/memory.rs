//! A job's memory peak and its upper bound, from its steps.

use model::{AccountingProfile, Job, MIB, MemorySource, Sampling, State, Step, StepKind};

use super::overlap::{find_max_concurrent_sum, get_numbered_steps};
use crate::figures::is_far_above;

/// A task's only sample, if it is smaller, was taken before the program had loaded its data.
const MAX_STARTUP_BYTES: u64 = 32 * MIB;

/// A step's peak. Without the tasks' total it is the largest task's, a lower bound.
pub fn get_step_peak(step: &Step) -> Option<u64> {
    step.total_memory_bytes.or(step.max_task_memory_bytes).filter(|&bytes| bytes > 0)
}

fn get_step_upper_bound(step: &Step) -> Option<u64> {
    let task_count = step.task_count.or((step.kind == StepKind::Script).then_some(1)).or(step.cpu_count);
    match get_step_peak(step) {
        Some(peak) if step.total_memory_bytes.is_none() => Some(peak.saturating_mul(task_count?.max(1).into())),
        peak => Some(peak.unwrap_or(0)),
    }
}

/// The upper bound of a step on one node. Slurm fills a job's first node first, so no other has more tasks.
fn get_step_node_upper_bound(job: &Job, step: &Step) -> Option<u64> {
    let total = get_step_upper_bound(step)?;
    let task_count = u64::from(step.task_count.unwrap_or(1));
    let node_count = u64::from(step.node_count.unwrap_or(1).max(1));
    // Only the extern step can precede the script's.
    let script = job.steps.iter().take(2).find(|step| step.kind == StepKind::Script);
    let max_tasks_per_node = match (script.and_then(|script| script.cpu_count), job.cpu_count) {
        (Some(first_node_cpus), Some(job_cpus)) if step.node_count == job.node_count => (task_count
            * u64::from(first_node_cpus))
        .div_ceil(job_cpus.max(1).into())
        .max(task_count.div_ceil(node_count)),
        _ => task_count.saturating_sub(node_count - 1),
    };
    Some(step.max_task_memory_bytes.map_or(total, |bytes| bytes.saturating_mul(max_tasks_per_node.max(1)).min(total)))
}

/// The script's and the extern step's bounds add to those of the concurrent numbered steps.
fn sum_upper_bounds(job: &Job, get_bound: impl Fn(&Step) -> Option<u64>) -> Option<u64> {
    let mut unnumbered_bytes = 0u64;
    for step in &job.steps {
        let bytes = get_bound(step)?;
        if step.kind != StepKind::Numbered {
            unnumbered_bytes = unnumbered_bytes.saturating_add(bytes);
        }
    }
    Some(
        find_max_concurrent_sum(job, |step| get_bound(step).unwrap_or(0), u64::saturating_add)
            .saturating_add(unnumbered_bytes),
    )
}

/// `get_uncounted_bytes` is what a step may have held beyond its figures.
fn set_upper_bounds(job: &mut Job, get_uncounted_bytes: fn(&Step) -> u64) {
    job.usage.memory_upper_bound_bytes =
        sum_upper_bounds(job, |step| Some(get_step_upper_bound(step)?.saturating_add(get_uncounted_bytes(step))));
    if job.node_count > Some(1) {
        job.usage.node_memory_upper_bound_bytes = sum_upper_bounds(job, |step| {
            Some(get_step_node_upper_bound(job, step)?.saturating_add(get_uncounted_bytes(step)))
        });
    }
}

/// Raises the upper bounds to the virtual memory, and returns whether that is much more.
fn include_shared_memory(job: &mut Job) -> bool {
    let counted_bytes = job.usage.memory_upper_bound_bytes;
    set_upper_bounds(job, |step| {
        step.total_virtual_memory_bytes.unwrap_or(0).saturating_sub(get_step_upper_bound(step).unwrap_or(0))
    });
    counted_bytes.zip(job.usage.memory_upper_bound_bytes).is_some_and(|(counted, bound)| is_far_above(bound, counted))
}

fn classify_sampling(job: &Job, profile: &AccountingProfile) -> Sampling {
    if profile.captures_spikes {
        return Sampling::Complete;
    }
    let interval = u64::from(profile.sample_interval_seconds);
    let is_unsampled = |seconds: &u64| interval == 0 || *seconds <= interval;
    // The script lasts as long as the job, so its samples say nothing of short steps that did the work.
    let step_seconds = get_numbered_steps(job).map(|step| u64::from(step.elapsed_seconds.unwrap_or(0)));
    let unsampled_seconds: u64 = step_seconds.filter(is_unsampled).sum();
    let job_seconds = u64::from(job.elapsed_seconds.unwrap_or(0));
    if is_unsampled(&job_seconds) || unsampled_seconds * 2 > job_seconds { Sampling::Sparse } else { Sampling::Sampled }
}

/// Whether accounting has evidently lost some tasks, or the rise to the limit at which the job was killed.
fn is_peak_lost(job: &Job, profile: &AccountingProfile, peak: u64) -> bool {
    let has_zero_task = |step: &Step| step.node_count > Some(1) && step.min_task_memory_bytes == Some(0);
    let node_limit = job.memory_requested_bytes.unwrap_or(0) / u64::from(job.node_count.unwrap_or(1).max(1));
    (profile.omits_later_nodes && get_numbered_steps(job).any(has_zero_task))
        || (job.state == Some(State::OutOfMemory) && !profile.captures_spikes && peak < node_limit / 2)
}

pub(super) fn compute_memory_peak(job: &mut Job, profile: Option<&AccountingProfile>) {
    let unnumbered_peak =
        job.steps.iter().filter(|step| step.kind != StepKind::Numbered).filter_map(get_step_peak).max();
    let peak = find_max_concurrent_sum(job, |step| get_step_peak(step).unwrap_or(0), u64::max)
        .max(unnumbered_peak.unwrap_or(0));
    if profile.is_some_and(|profile| is_peak_lost(job, profile, peak)) {
        job.usage.sampling = Some(Sampling::Sparse);
        return;
    }
    let sampling = profile.map(|profile| classify_sampling(job, profile));
    job.usage.sampling = sampling;
    let is_startup_size = peak / u64::from(job.task_count.unwrap_or(1).max(1)) < MAX_STARTUP_BYTES;
    if peak == 0 || (sampling == Some(Sampling::Sparse) && is_startup_size) {
        return;
    }
    job.usage.memory_peak_bytes = Some(peak);
    set_upper_bounds(job, |_| 0);
    job.usage.memory_source = Some(MemorySource::Accounting);
    job.usage.includes_page_cache = profile.and_then(|profile| profile.includes_page_cache);
    if profile.is_some_and(|profile| profile.omits_shared_memory) && include_shared_memory(job) {
        job.usage.sampling = sampling.map(|sampling| sampling.max(Sampling::Partial));
        // All of the job's data may be shared, and the peak only its launcher's.
        job.usage.memory_peak_bytes = (!is_startup_size).then_some(peak);
    }
}

#[cfg(test)]
mod tests {
    use model::ResourceUsage;

    use super::*;

    /// As the cgroup gatherer of Slurm 22.05.
    const SAMPLED: AccountingProfile = AccountingProfile {
        sample_interval_seconds: 30,
        includes_page_cache: Some(false),
        captures_spikes: false,
        double_counts_shared_memory: false,
        omits_shared_memory: true,
        omits_later_nodes: true,
    };
    /// As that of Slurm 24.11.
    const HIGH_WATER_MARK: AccountingProfile = AccountingProfile {
        includes_page_cache: Some(true),
        captures_spikes: true,
        omits_shared_memory: false,
        omits_later_nodes: false,
        ..SAMPLED
    };

    fn make_step(start: i64, end: i64, mib: u64) -> Step {
        Step {
            start: Some(start),
            end: Some(end),
            elapsed_seconds: Some((end - start) as u32),
            task_count: Some(1),
            total_memory_bytes: Some(mib * MIB),
            ..Step::default()
        }
    }

    fn compute_memory(steps: Vec<Step>, profile: Option<&AccountingProfile>) -> ResourceUsage {
        let elapsed_seconds = steps.iter().filter_map(|step| step.elapsed_seconds).max();
        let mut job = Job { state: Some(State::Completed), elapsed_seconds, steps, ..Job::default() };
        compute_memory_peak(&mut job, profile);
        job.usage
    }

    #[test]
    fn only_overlapping_steps_are_summed() {
        for (steps, expected_mib) in [
            (&[(0, 60, 300), (0, 60, 300), (1, 61, 300)][..], 900),
            (&[(0, 60, 300), (60, 90, 400)], 400),
            (&[(0, 60, 300), (60, 60, 200), (60, 60, 250), (60, 90, 100)], 300),
            (&[(0, 60, 300), (30, 30, 200)], 500),
        ] {
            let steps = steps.iter().map(|&(start, end, mib)| make_step(start, end, mib)).collect();
            assert_eq!(compute_memory(steps, None).memory_peak_bytes, Some(expected_mib * MIB));
        }
    }

    #[test]
    fn script_adds_to_the_upper_bound_only() {
        let usage =
            compute_memory(vec![Step { kind: StepKind::Script, ..make_step(0, 60, 100) }, make_step(0, 60, 300)], None);
        assert_eq!((usage.memory_peak_bytes, usage.memory_upper_bound_bytes), (Some(300 * MIB), Some(400 * MIB)));
    }

    #[test]
    fn job_shorter_than_the_interval_has_a_peak_only_from_a_high_water_mark() {
        assert_eq!(compute_memory(vec![make_step(0, 5, 3)], Some(&SAMPLED)).memory_peak_bytes, None);
        let usage = compute_memory(vec![make_step(0, 5, 3)], Some(&HIGH_WATER_MARK));
        assert_eq!((usage.memory_peak_bytes, usage.includes_page_cache), (Some(3 * MIB), Some(true)));
    }

    #[test]
    fn omitted_shared_memory_is_in_the_upper_bound() {
        let compute_mib = |profile, mib, virtual_mib| {
            let step = Step { total_virtual_memory_bytes: Some(virtual_mib * MIB), ..make_step(0, 100, mib) };
            let usage = compute_memory(vec![step], Some(profile));
            let [peak, upper_bound] =
                [usage.memory_peak_bytes, usage.memory_upper_bound_bytes].map(|bytes| Some(bytes? / MIB));
            (peak, upper_bound.unwrap(), usage.sampling.unwrap())
        };
        assert_eq!(compute_mib(&SAMPLED, 1, 501), (None, 501, Sampling::Partial));
        assert_eq!(compute_mib(&SAMPLED, 100, 1100), (Some(100), 1100, Sampling::Partial));
        assert_eq!(compute_mib(&SAMPLED, 100, 104), (Some(100), 104, Sampling::Sampled));
        assert_eq!(compute_mib(&HIGH_WATER_MARK, 100, 9000), (Some(100), 100, Sampling::Complete));
    }

    #[test]
    fn step_without_its_later_nodes_gives_no_peak() {
        let step = Step { node_count: Some(3), min_task_memory_bytes: Some(0), ..make_step(0, 100, 100) };
        assert_eq!(compute_memory(vec![step], Some(&SAMPLED)).memory_peak_bytes, None);
    }
}

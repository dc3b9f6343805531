//! A job's CPU time, I/O, energy and GPU use, from its steps.

use model::{AccountingProfile, Job, MemorySource, Metric, Step, StepKind, hostlist};

use super::memory::compute_memory_peak;
use super::overlap::find_max_concurrent_sum;

/// With less CPU time than this many cores on average, or than [`MIN_WORK_SECONDS`], Slurm may have seen only a launcher.
const MIN_WORK_CORES: f64 = 0.2;
const MIN_WORK_SECONDS: f64 = 2.0;
/// A step with less of the job's CPU time makes no node active.
const MIN_ACTIVE_STEP_RATIO: f64 = 0.02;
/// A task with this much of its step's CPU time did the work alone.
const SINGLE_TASK_RATIO: f64 = 0.95;

/// Fills in `job.usage` and the CPU layout from the scheduler's record. `profile` is known only for a live cluster.
pub fn compute_usage(job: &mut Job, profile: Option<&AccountingProfile>) {
    job.steps.retain(|step| !step.is_probe());
    crate::layout::derive_layout(job);
    if !job.steps.is_empty() {
        sum_steps(job, profile);
    }
    crate::monitored::apply_node_summaries(job);
}

fn sum_steps(job: &mut Job, profile: Option<&AccountingProfile>) {
    let task_count = find_max_concurrent_sum(job, |step| step.task_count.unwrap_or(0).into(), u64::max);
    job.task_count = u32::try_from(task_count).ok().filter(|&count| count > 0).or(job.task_count);
    job.usage.cpu_seconds = compute_cpu_seconds(job);
    if job.usage.memory_source != Some(MemorySource::Measured) {
        compute_memory_peak(job, profile);
    }
    let sum = |get_value: fn(&Step) -> Option<u64>| job.steps.iter().filter_map(get_value).reduce(u64::saturating_add);
    job.usage.totals.set(Metric::DiskRead, sum(|step| step.disk_read_bytes));
    job.usage.totals.set(Metric::DiskWritten, sum(|step| step.disk_written_bytes));
    // Energy is metered for whole nodes, so concurrent steps repeat each other's.
    job.usage.energy_joules = job.usage.energy_joules.or(job.steps.iter().filter_map(|step| step.energy_joules).max());
    if let Some(gpu_count @ 1..) = job.gpu_count {
        let percent = job.steps.iter().filter_map(|step| step.gpu_percent).max();
        let memory_bytes = job.steps.iter().filter_map(|step| step.gpu_memory_bytes).max().filter(|&bytes| bytes > 0);
        // Without NVML, Slurm writes zero for both.
        let percent = percent.filter(|&percent| percent > 0 || memory_bytes.is_some());
        let utilization = percent.map(|percent| (f64::from(percent) / 100.0 / f64::from(gpu_count)).min(1.0));
        job.usage.gpu_utilization = job.usage.gpu_utilization.or(utilization);
        job.usage.gpu_memory_peak_bytes = job.usage.gpu_memory_peak_bytes.or(memory_bytes);
    }
    job.usage.active_node_count = count_active_nodes(job);
}

fn compute_cpu_seconds(job: &Job) -> Option<f64> {
    // The row of a running job counts only its finished steps.
    let is_unreported = |step: &Step| step.kind != StepKind::Extern && step.cpu_seconds.is_none();
    if !job.has_ended() && job.state.is_some() && job.steps.iter().any(is_unreported) {
        return None;
    }
    let step_seconds: f64 = job.steps.iter().filter_map(|step| step.cpu_seconds).sum();
    let seconds = job.usage.cpu_seconds.unwrap_or(0.0).max(step_seconds);
    (seconds > 0.0).then(|| (seconds * 1000.0).round() / 1000.0)
}

/// Leaves out the nodes that no step reached, or whose tasks all idled. A launcher that bypasses srun hides its work
/// from Slurm, so this holds only where the known CPU time is real work.
fn count_active_nodes(job: &Job) -> Option<u32> {
    let node_count = job.node_count.filter(|&count| count > 1)?;
    let cpu_seconds = job.usage.cpu_seconds?;
    if cpu_seconds < MIN_WORK_CORES * f64::from(job.elapsed_seconds?) || cpu_seconds < MIN_WORK_SECONDS {
        return None;
    }
    let mut hosts = foldhash::HashSet::default();
    let mut unnamed_count = 0;
    for step in job.steps.iter().filter(|step| step.cpu_seconds > Some(MIN_ACTIVE_STEP_RATIO * cpu_seconds)) {
        let is_single_task = step
            .max_task_cpu_seconds
            .zip(step.cpu_seconds)
            .is_some_and(|(max, total)| max >= SINGLE_TASK_RATIO * total);
        if step.kind == StepKind::Extern || (step.node_count == Some(node_count) && !is_single_task) {
            return None;
        } else if step.node_count != Some(1) && is_single_task {
            unnamed_count += 1;
        } else if step.node_list.is_empty() {
            unnamed_count += step.node_count.or((step.kind == StepKind::Script).then_some(1))?;
        } else {
            hosts.extend(hostlist::expand(&step.node_list));
        }
    }
    let active_count = hosts.len() as u32 + unnamed_count;
    (1..node_count).contains(&active_count).then_some(active_count)
}

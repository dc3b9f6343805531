//! A running job's totals, and the nodes that need attention.

use model::{Job, LiveJob, LiveNode, MemorySource, Metric, Sampling, State, Unit};

/// A node below this many cores, and this GPU utilization, is idle.
const IDLE_THRESHOLD: f64 = 0.05;

/// Why a node needs attention, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alert {
    /// There is no snapshot of it.
    Unreachable,
    /// Above 90% of its memory limit.
    NearMemoryLimit,
    /// Neither its CPUs nor its GPUs work.
    Idle,
    /// Less than half as busy as the job's busiest node.
    Lagging,
}

/// An agent's latest totals for a job on one node.
pub struct NodeTotals {
    /// Unix time of the sample, in milliseconds.
    pub time_ms: i64,
    /// CPU time so far.
    pub cpu_ms: u64,
    /// The peak so far.
    pub memory_peak_bytes: u64,
}

/// Cores used at the latest snapshot.
pub fn get_node_cpus_used(node: &LiveNode) -> Option<f64> {
    node.snapshot.as_ref()?.cpus_used
}

/// Bytes used at the latest snapshot.
pub fn get_node_memory(node: &LiveNode) -> Option<u64> {
    Some(node.snapshot.as_ref()?.sample.memory_bytes())
}

/// The cgroup's limit, or else the node's part of the request.
pub fn get_node_memory_limit(live: &LiveJob, node: &LiveNode) -> Option<u64> {
    node.snapshot.as_ref().and_then(|snapshot| snapshot.memory_limit_bytes).or_else(|| {
        let job = &live.job;
        Some(
            (job.memory_requested_bytes? as f64 * f64::from(node.cpu_count?) / f64::from(job.cpu_count?.max(1))) as u64,
        )
    })
}

/// The mean over the node's GPUs, 0 to 1.
pub fn get_node_gpu_utilization(node: &LiveNode) -> Option<f64> {
    let gpus = &node.snapshot.as_ref()?.sample.gpus;
    let sum =
        gpus.iter().map(|gpu| gpu.get(Metric::GpuUtilization)).try_fold(0u64, |sum, value| sum.checked_add(value?))?;
    (!gpus.is_empty()).then(|| Unit::BasisPoints.to_output(sum) / gpus.len() as f64)
}

/// The sum over the nodes; unknown unless each has a snapshot.
pub fn get_cpus_used(live: &LiveJob) -> Option<f64> {
    if live.nodes.is_empty() { None } else { live.nodes.iter().map(get_node_cpus_used).sum() }
}

/// The sum over the nodes; unknown unless each has a snapshot.
pub fn get_memory(live: &LiveJob) -> Option<u64> {
    if live.nodes.is_empty() { None } else { live.nodes.iter().map(get_node_memory).sum() }
}

/// The sum over the nodes, oldest first.
pub fn get_cpu_history(live: &LiveJob) -> Vec<f64> {
    let mut sums = vec![0.0; live.nodes.iter().map(|node| node.cpu_history.len()).max().unwrap_or(0)];
    for node in &live.nodes {
        for (sum, cores) in sums.iter_mut().rev().zip(node.cpu_history.iter().rev()) {
            *sum += cores;
        }
    }
    sums
}

/// Advances a running `job` to its agents' totals. The nodes' peaks may not have coincided, so their maximum is only a
/// lower bound.
pub fn apply_node_totals(job: &mut Job, nodes: &[NodeTotals]) {
    let Some(peak) = nodes.iter().map(|node| node.memory_peak_bytes).max() else { return };
    let Some((last_seen, elapsed_seconds)) = job.last_seen().zip(job.elapsed_seconds) else { return };
    if job.state == Some(State::Running) {
        let measured_until = nodes.iter().map(|node| node.time_ms / 1000).sum::<i64>() / nodes.len() as i64;
        job.elapsed_seconds = u32::try_from(i64::from(elapsed_seconds) + (measured_until - last_seen).max(0)).ok();
    }
    let usage = &mut job.usage;
    let cpu_seconds = nodes.iter().map(|node| node.cpu_ms).sum::<u64>() as f64 / 1000.0;
    usage.cpu_seconds = Some(cpu_seconds.max(usage.cpu_seconds.unwrap_or(0.0)));
    usage.memory_peak_bytes = (peak > 0).then_some(peak);
    usage.memory_upper_bound_bytes = None;
    usage.node_memory_upper_bound_bytes = None;
    usage.memory_source = Some(MemorySource::Measured);
    usage.includes_page_cache = Some(false);
    usage.sampling = Some(Sampling::Sparse);
}

/// One entry for each node.
pub fn get_alerts(live: &LiveJob) -> Vec<Option<Alert>> {
    let get_load = |node: &LiveNode| Some(get_node_cpus_used(node)? / f64::from(node.cpu_count.unwrap_or(1).max(1)));
    let max_load = live.nodes.iter().filter_map(get_load).fold(0.0, f64::max);
    let get_alert = |node: &LiveNode| {
        if node.error.is_some() {
            Some(Alert::Unreachable)
        } else if get_node_memory(node)
            .zip(get_node_memory_limit(live, node))
            .is_some_and(|(used, limit)| used > limit / 10 * 9)
        {
            Some(Alert::NearMemoryLimit)
        } else if get_node_cpus_used(node)? < IDLE_THRESHOLD && get_node_gpu_utilization(node) < Some(IDLE_THRESHOLD) {
            Some(Alert::Idle)
        } else {
            (get_load(node)? < max_load / 2.0).then_some(Alert::Lagging)
        }
    };
    live.nodes.iter().map(get_alert).collect()
}

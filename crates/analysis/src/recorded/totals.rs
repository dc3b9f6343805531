//! Puts the totals of a run's recordings into its figures.

use std::cmp::Reverse;

use foldhash::HashMap;
use model::hostlist::{self, strip_domain};
use model::{
    GIB, Job, JobTotals, Metric, NodeRecording, NodeUsage, Recording, Sample, Sampling, Scope, State, Text, Unit,
};

use super::matching::{apply_metadata, classify_coverage, has_other_owner, is_recording_of, truncate_at_end};
use crate::measurements::{GpuUsage, Measurements, summarize_commands, summarize_gpus};
use crate::monitored::MeasuredPeak;
use crate::segments::join_segments;
use crate::timeline::{find_combined_peak, find_node_peak, reduce_recording};

/// A node is active with more than one in this many parts of the mean node's CPU time.
const ACTIVE_NODE_DIVISOR: u64 = 20;
/// With less CPU time, no node counts as idle.
const MIN_WORK_MS: u64 = 2000;
/// A GPU that holds more, such as a model, is in use however rarely it computes.
const ACTIVE_GPU_MEMORY_BYTES: u64 = GIB;

fn get_last_sample(node: &NodeRecording) -> &Sample {
    node.samples.last().expect("nodes without samples are left out")
}

/// The most complete recording of each of the job's nodes.
fn select_nodes(job: &Job, nodes: Vec<NodeRecording>) -> Measurements {
    let mut segments_by_host: HashMap<Text, Vec<NodeRecording>> = HashMap::default();
    for node in nodes.into_iter().filter(|node| is_recording_of(node, job)) {
        segments_by_host.entry(strip_domain(&node.header.node).into()).or_default().push(node);
    }
    let mut measurements = Measurements::default();
    for host in hostlist::expand(&job.node_list) {
        let candidates = join_segments(segments_by_host.remove(strip_domain(&host)).unwrap_or_default());
        match candidates.into_iter().max_by_key(|node| (Reverse(classify_coverage(node, job)), node.samples.len())) {
            Some(mut node) => {
                truncate_at_end(&mut node, job);
                measurements.nodes.push(node);
            }
            None => measurements.unrecorded_nodes.push(host),
        }
    }
    measurements
}

/// Puts the figures of `recording` into `job`, wherever they are better than accounting's.
/// Returns `None` if it has no samples of this run.
pub fn apply_recording(job: &mut Job, recording: Recording) -> Option<Measurements> {
    if has_other_owner(job, &recording) {
        return None;
    }
    apply_metadata(job, &recording);
    let mut measurements = select_nodes(job, recording.nodes);
    raise_peak_to_limit(job, &mut measurements.nodes);
    let nodes = &measurements.nodes;
    let worst_coverage = nodes.iter().map(|node| classify_coverage(node, job)).max()?;
    measurements.has_gaps = worst_coverage == Sampling::Sparse;
    measurements.commands = summarize_commands(nodes);
    measurements.gpus = nodes.iter().flat_map(summarize_gpus).collect();
    let sampling = if measurements.unrecorded_nodes.is_empty() { worst_coverage } else { Sampling::Sparse };
    apply_memory(job, nodes, sampling);
    let node_usages = nodes.iter().map(|node| {
        let is_covered = classify_coverage(node, job) != Sampling::Sparse;
        NodeUsage {
            name: node.header.node.clone(),
            cpu_seconds: is_covered.then(|| get_last_sample(node).cpu_ms() as f64 / 1000.0),
            memory_peak_bytes: is_covered.then(|| find_node_peak(node)),
        }
    });
    job.details_mut().node_usages = node_usages.collect();
    job.threads_per_core = job.threads_per_core.or(nodes[0].header.threads_per_core);
    let has_all_gpus =
        !measurements.gpus.is_empty() && job.gpu_count.is_none_or(|count| count as usize == measurements.gpus.len());
    if has_all_gpus {
        apply_gpus(job, &measurements.gpus);
    }
    if sampling != Sampling::Sparse {
        apply_cpu_time(job, nodes, sampling);
        for metric in
            JobTotals::METRICS.into_iter().filter(|metric| has_all_gpus || metric.definition().scope == Scope::Node)
        {
            // Accounting may have seen moments that the probes did not.
            job.usage.totals.set(metric, compute_job_total(nodes, metric).max(job.usage.totals.get(metric)));
        }
    }
    Some(measurements)
}

/// Unknown unless every node, or every GPU, has `metric`.
fn compute_job_total(nodes: &[NodeRecording], metric: Metric) -> Option<u64> {
    let definition = metric.definition();
    let values: Vec<f64> = match definition.scope {
        Scope::Node => nodes.iter().map(|node| reduce_recording(node, metric, None)).collect::<Option<_>>()?,
        Scope::Gpu => nodes
            .iter()
            .flat_map(|node| (0..node.header.gpu_models.len()).map(|index| reduce_recording(node, metric, Some(index))))
            .collect::<Option<_>>()?,
    };
    let sum: f64 = values.iter().sum();
    Some(definition.unit.to_sampled(if definition.unit == Unit::BasisPoints { sum / values.len() as f64 } else { sum }))
}

/// A script that the kernel killed had reached its node's limit, though the probe may have died before it saw that.
fn raise_peak_to_limit(job: &Job, nodes: &mut [NodeRecording]) {
    // A step may have a lower limit of its own, and with several nodes it is unknown which one was full.
    if job.state == Some(State::OutOfMemory)
        && job.task_count.is_none()
        && job.node_count == Some(1)
        && let Some(node) = nodes.first_mut()
        && let Some((last, limit)) = node.samples.last_mut().zip(node.header.memory_limit_bytes)
    {
        last.values.set(Metric::MemoryPeak, last.memory_peak_bytes().max(limit));
    }
}

fn apply_cpu_time(job: &mut Job, nodes: &[NodeRecording], sampling: Sampling) {
    let node_cpu_ms = nodes.iter().map(|node| get_last_sample(node).cpu_ms());
    let cpu_ms: u64 = node_cpu_ms.clone().sum();
    // Accounting counts the probes too, so it is used only where it may have seen moments that they did not.
    let is_complete = sampling == Sampling::Complete
        && nodes.iter().all(|node| node.header.counts_from_start && node.end_reason.is_some());
    let accounted_seconds = if is_complete { None } else { job.usage.cpu_seconds };
    job.usage.cpu_seconds = Some(accounted_seconds.unwrap_or(0.0).max(cpu_ms as f64 / 1000.0));
    let active_count =
        node_cpu_ms.filter(|node_ms| node_ms * ACTIVE_NODE_DIVISOR * nodes.len() as u64 > cpu_ms).count();
    job.usage.active_node_count = (cpu_ms >= MIN_WORK_MS && active_count < nodes.len()).then_some(active_count as u32);
}

fn apply_memory(job: &mut Job, nodes: &[NodeRecording], sampling: Sampling) {
    let peak_bytes = find_combined_peak(nodes);
    if peak_bytes == 0 || (sampling == Sampling::Sparse && job.usage.memory_peak_bytes >= Some(peak_bytes)) {
        return;
    }
    let get_upper_bound =
        |node: &NodeRecording| get_last_sample(node).memory_upper_bound_bytes().max(find_node_peak(node));
    let upper_bounds: Vec<u64> =
        if sampling == Sampling::Sparse { Vec::new() } else { nodes.iter().map(get_upper_bound).collect() };
    let peak = MeasuredPeak {
        peak_bytes,
        upper_bound_bytes: upper_bounds.iter().copied().reduce(u64::saturating_add),
        node_upper_bound_bytes: if nodes.len() > 1 { upper_bounds.into_iter().max() } else { None },
        sampling,
    };
    peak.apply_to(&mut job.usage);
}

fn apply_gpus(job: &mut Job, gpus: &[GpuUsage]) {
    let usage = &mut job.usage;
    usage.gpu_memory_peak_bytes =
        gpus.iter().map(|gpu| gpu.memory_peak_bytes).sum::<Option<u64>>().or(usage.gpu_memory_peak_bytes);
    if let Some(sum) = gpus.iter().map(|gpu| gpu.utilization).sum::<Option<f64>>() {
        usage.gpu_utilization = Some(sum / gpus.len() as f64);
        let active_count =
            gpus.iter().filter(|gpu| !gpu.is_idle() || gpu.memory_peak_bytes > Some(ACTIVE_GPU_MEMORY_BYTES)).count();
        usage.active_gpu_count = (active_count < gpus.len()).then_some(active_count as u32);
    }
}

#[cfg(test)]
mod tests {
    use model::{JobMetadata, MIB};

    use super::*;
    use crate::test_support::{make_node, make_recorded_job, measure_nodes};

    #[test]
    fn peaks_add_only_where_they_coincide() {
        let nodes = vec![make_node("a", &[(1.0, 500), (1.0, 100)]), make_node("b", &[(2.0, 100), (2.0, 400)])];
        let usage = measure_nodes("a,b", nodes).0.usage;
        assert_eq!((usage.memory_peak_bytes, usage.memory_upper_bound_bytes), (Some(600 * MIB), Some(900 * MIB)));
        assert_eq!((usage.node_memory_upper_bound_bytes, usage.cpu_seconds), (Some(500 * MIB), Some(60.0)));
    }

    #[test]
    fn node_without_a_recording_leaves_only_a_lower_bound() {
        let usage = measure_nodes("a,b", vec![make_node("a", &[(1.0, 500)])]).0.usage;
        assert_eq!(
            (usage.sampling, usage.memory_upper_bound_bytes, usage.cpu_seconds),
            (Some(Sampling::Sparse), None, None)
        );
    }

    #[test]
    fn job_total_needs_the_metric_on_every_node() {
        let mut nodes = vec![make_node("a", &[(1.0, 5)]), make_node("b", &[(1.0, 5)])];
        nodes[0].samples[1].values.set(Metric::DiskWritten, 7);
        nodes.iter_mut().for_each(|node| node.samples[1].values.set(Metric::DiskRead, 100));
        let totals = measure_nodes("a,b", nodes).0.usage.totals;
        assert_eq!((totals.get(Metric::DiskRead), totals.get(Metric::DiskWritten)), (Some(200), None));
    }

    #[test]
    fn earlier_run_of_the_same_id_is_ignored() {
        let mut earlier = make_node("a", &[(1.0, 500)]);
        earlier.samples.iter_mut().for_each(|sample| sample.time_ms -= 500_000);
        assert!(measure_nodes("a", vec![earlier]).1.is_none());
    }

    #[test]
    fn recording_of_another_user_is_ignored() {
        for (owner, expected_peak) in [("ann", Some(500 * MIB)), ("bo", None)] {
            let nodes = vec![make_node("a", &[(1.0, 500)])];
            let mut job = Job { user: "ann".into(), ..make_recorded_job("a", &nodes) };
            let metadata =
                JobMetadata { raw_id: "7".into(), user: owner.into(), captured_at: 1000, ..JobMetadata::default() };
            apply_recording(&mut job, Recording { metadata: vec![metadata], nodes });
            assert_eq!(job.usage.memory_peak_bytes, expected_peak, "{owner}");
        }
    }
}

//! Joins consecutive recordings of one node, and downsamples old ones.

use model::{Aggregation, EndReason, GpuValues, MetricValues, NodeRecording, NodeValues, Recording, Sample};

use crate::timeline::{MAX_SAMPLE_GAP_SECONDS, find_combined_peak, reduce_samples};

/// A downsampled recording has about this many samples for each node.
const DOWNSAMPLED_SAMPLE_COUNT: usize = 100;
/// The last samples stay, since their gaps tell whether the recording covers the job's end.
const KEPT_TAIL_LENGTH: usize = 5;
/// Downsampling may raise the combined peak by one part in this many.
const PEAK_TOLERANCE_DIVISOR: u64 = 200;

/// Makes the cumulative `values` of a later segment continue from `previous`.
fn continue_values<const SET: u8, const N: usize>(
    values: &mut MetricValues<SET, N>,
    previous: &MetricValues<SET, N>,
    were_counters_reset: bool,
) {
    for (metric, previous_value) in previous.iter() {
        let Some(value) = values.get(metric) else { continue };
        match metric.definition().aggregation {
            Aggregation::Counter if were_counters_reset => values.set(metric, previous_value.saturating_add(value)),
            Aggregation::Counter | Aggregation::HighWaterMark => values.set(metric, previous_value.max(value)),
            Aggregation::Gauge | Aggregation::Mean | Aggregation::Peak => {}
        }
    }
}

/// An agent starts a new segment after its own restart, and when a job returns to its node with a new cgroup.
fn append_segment(joined: &mut NodeRecording, mut next: NodeRecording) {
    let last = joined.samples.last().cloned().unwrap_or_default();
    let has_new_cgroup = joined.end_reason == Some(EndReason::JobEnded);
    for sample in &mut next.samples {
        continue_values(&mut sample.values, &last.values, has_new_cgroup);
        for (gpu, last_gpu) in sample.gpus.iter_mut().zip(&last.gpus) {
            continue_values(gpu, last_gpu, has_new_cgroup);
        }
    }
    joined.samples.append(&mut next.samples);
    if !has_new_cgroup {
        // The processes that outlived the restart are in both lists.
        joined.commands.retain(|earlier| next.commands.iter().all(|command| command.name != earlier.name));
    }
    joined.commands.append(&mut next.commands);
    joined.may_miss_spikes |= next.may_miss_spikes || !next.header.counts_from_start;
    joined.end_reason = next.end_reason;
    if next.header.gpu_models.len() > joined.header.gpu_models.len() {
        joined.header.gpu_models = next.header.gpu_models;
    }
}

/// Joins each sequence of consecutive `segments`. Those of probes that ran concurrently stay separate.
pub(crate) fn join_segments(mut segments: Vec<NodeRecording>) -> Vec<NodeRecording> {
    let get_start_ms = |segment: &NodeRecording| segment.samples.first().map_or(0, |sample| sample.time_ms);
    segments.sort_by_key(get_start_ms);
    let mut recordings: Vec<NodeRecording> = Vec::new();
    for segment in segments {
        let is_predecessor = |earlier: &&mut NodeRecording| {
            let gap_ms = get_start_ms(&segment) - earlier.samples.last().map_or(0, |sample| sample.time_ms);
            gap_ms >= 0 && (segment.header.counts_from_start || gap_ms <= MAX_SAMPLE_GAP_SECONDS * 1000)
        };
        match recordings.iter_mut().find(is_predecessor) {
            Some(earlier) => append_segment(earlier, segment),
            None => recordings.push(segment),
        }
    }
    recordings
}

/// One sample in place of `samples`, which must not be empty.
fn merge_samples(samples: &[Sample], previous_time_ms: i64) -> Sample {
    let last = samples.last().expect("a chunk is not empty");
    let reduce = |metric, gpu_index| {
        let value = reduce_samples(samples, previous_time_ms, metric, gpu_index)?;
        Some((metric, metric.definition().unit.to_sampled(value)))
    };
    let reduce_gpu = |index| GpuValues::METRICS.into_iter().filter_map(|metric| reduce(metric, Some(index))).collect();
    Sample {
        time_ms: last.time_ms,
        values: NodeValues::METRICS.into_iter().filter_map(|metric| reduce(metric, None)).collect(),
        gpus: (0..last.gpus.len()).map(reduce_gpu).collect(),
    }
}

/// Keeps the first sample and the last few, and merges the others into at most `max_count`.
fn downsample_node(node: &NodeRecording, max_count: usize) -> NodeRecording {
    let Some(middle) = node.samples.get(1..node.samples.len().saturating_sub(KEPT_TAIL_LENGTH)) else {
        return node.clone();
    };
    let mut samples = vec![node.samples[0].clone()];
    for chunk in middle.chunks(middle.len().div_ceil(max_count).max(1)) {
        samples.push(merge_samples(chunk, samples[samples.len() - 1].time_ms));
    }
    samples.extend_from_slice(&node.samples[1 + middle.len()..]);
    NodeRecording { samples, header: node.header.clone(), commands: node.commands.clone(), ..*node }
}

/// Keeps each node's totals and peak. Where nodes peak at different times, it keeps enough samples to preserve the
/// peak of their sum too.
pub fn downsample(recording: &mut Recording) {
    let peak = find_combined_peak(&recording.nodes);
    let mut candidates = (0..).map(|doubling_count| -> Vec<_> {
        recording.nodes.iter().map(|node| downsample_node(node, DOWNSAMPLED_SAMPLE_COUNT << doubling_count)).collect()
    });
    let preserves_peak = |nodes: &Vec<_>| find_combined_peak(nodes) <= peak + peak / PEAK_TOLERANCE_DIVISOR;
    recording.nodes = candidates.find(preserves_peak).expect("a candidate with every sample has the same peak");
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use model::{Job, Metric, NodeHeader, Sampling};

    use super::*;
    use crate::recorded::apply_recording;

    /// `get_values` returns the CPU seconds and the memory peak at a second.
    fn make_segment(node: &str, seconds: Range<i64>, get_values: impl Fn(i64) -> (i64, u64)) -> NodeRecording {
        let header =
            NodeHeader { raw_id: "1".into(), node: node.into(), counts_from_start: true, ..NodeHeader::default() };
        let samples = seconds.map(|second| {
            let (cpu_seconds, peak) = get_values(second);
            let values = [(Metric::CpuTime, cpu_seconds as u64 * 1000), (Metric::MemoryPeak, peak)];
            Sample { time_ms: second * 1000, values: values.into_iter().collect(), ..Sample::default() }
        });
        NodeRecording { header, samples: samples.collect(), ..NodeRecording::default() }
    }

    fn compute_figures(
        node_list: &str,
        end: i64,
        nodes: Vec<NodeRecording>,
    ) -> (Option<f64>, Option<u64>, Option<Sampling>) {
        let mut job =
            Job { id: "1".into(), node_list: node_list.into(), start: Some(0), end: Some(end), ..Job::default() };
        apply_recording(&mut job, Recording { nodes, metadata: Vec::new() });
        (job.usage.cpu_seconds, job.usage.memory_peak_bytes, job.usage.sampling)
    }

    #[test]
    fn counters_continue_after_a_restart_and_add_up_after_a_new_cgroup() {
        let earlier = make_segment("a", 0..11, |second| (second, 700));
        let nodes = vec![make_segment("a", 500..601, |second| (second, 10)), earlier.clone()];
        assert_eq!(compute_figures("a", 600, nodes), (Some(600.0), Some(700), Some(Sampling::Complete)));
        let ended = NodeRecording { end_reason: Some(EndReason::JobEnded), ..earlier };
        let nodes = vec![ended, make_segment("a", 500..601, |second| (second - 500, 10))];
        assert_eq!(compute_figures("a", 600, nodes).0, Some(110.0));
    }

    #[test]
    fn downsampling_keeps_the_peak_of_nodes_that_peak_at_different_times() {
        let spike_at =
            |spike_second: i64| move |second: i64| (second, if second == spike_second { 5000 } else { 1000 });
        for (other_spike_second, max_sample_count) in [(7000, 110), (3030, 2000)] {
            let nodes = vec![
                make_segment("a", 0..10_001, spike_at(3010)),
                make_segment("b", 0..10_001, spike_at(other_spike_second)),
            ];
            let mut recording = Recording { nodes, metadata: Vec::new() };
            downsample(&mut recording);
            assert!(recording.nodes[0].samples.len() < max_sample_count);
            assert_eq!(
                compute_figures("a,b", 10_000, recording.nodes),
                (Some(20_000.0), Some(6000), Some(Sampling::Complete))
            );
        }
    }
}

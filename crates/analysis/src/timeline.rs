//! Reductions of samples over time and over nodes, as the metric registry defines them.

use model::{Aggregation, Metric, NodeRecording, Sample};

/// A probe writes a sample at least this often, unless it was given an interval.
pub(crate) const MAX_SAMPLE_GAP_SECONDS: i64 = 90;

/// Reduces the values of `metric` in `samples` to one, in the metric's output unit. `previous_time_ms` is the time of
/// the sample before them, since a mean is weighted by the time that each covers. `gpu_index` selects a GPU's values.
pub(crate) fn reduce_samples(
    samples: &[Sample],
    previous_time_ms: i64,
    metric: Metric,
    gpu_index: Option<usize>,
) -> Option<f64> {
    let get_value = |sample: &Sample| match gpu_index {
        Some(index) => sample.gpus.get(index)?.get(metric),
        None => sample.values.get(metric),
    };
    let value = match metric.definition().aggregation {
        Aggregation::Counter | Aggregation::HighWaterMark => samples.iter().rev().find_map(get_value)?,
        Aggregation::Gauge => get_value(samples.last()?)?,
        Aggregation::Peak => samples.iter().filter_map(get_value).max()?,
        Aggregation::Mean => {
            let start_times = std::iter::once(previous_time_ms).chain(samples.iter().map(|sample| sample.time_ms));
            let weighted = samples.iter().zip(start_times).filter_map(|(sample, start_ms)| {
                let weight = (sample.time_ms - start_ms).max(1) as f64;
                Some((metric.definition().unit.to_output(get_value(sample)?) * weight, weight))
            });
            return weighted.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(sum, weight)| sum / weight);
        }
    };
    Some(metric.definition().unit.to_output(value))
}

/// [`reduce_samples`] over a node's whole recording.
pub(crate) fn reduce_recording(node: &NodeRecording, metric: Metric, gpu_index: Option<usize>) -> Option<f64> {
    let (first, others) = node.samples.split_first()?;
    // The first sample covers no time.
    let samples = if metric.definition().aggregation == Aggregation::Mean { others } else { &node.samples };
    reduce_samples(samples, first.time_ms, metric, gpu_index)
}

pub(crate) fn find_node_peak(node: &NodeRecording) -> u64 {
    node.samples.iter().map(Sample::memory_peak_bytes).max().unwrap_or(0)
}

/// The highest sum of memory over `nodes`. A sample's peak applies to the whole time since the previous one.
pub(crate) fn find_combined_peak(nodes: &[NodeRecording]) -> u64 {
    if let [node] = nodes {
        return find_node_peak(node);
    }
    let mut changes = Vec::with_capacity(nodes.iter().map(|node| node.samples.len() + 1).sum());
    for node in nodes {
        let Some(first) = node.samples.first() else { continue };
        let mut start_ms = first.time_ms - 1;
        let mut level = 0;
        for sample in &node.samples {
            let peak = sample.memory_peak_bytes() as i64;
            changes.push((start_ms, peak - level));
            start_ms = sample.time_ms.max(start_ms + 1);
            level = peak;
        }
        changes.push((start_ms, -level));
    }
    changes.sort_unstable();
    let sums = changes.iter().scan(0, |sum, (_, change)| {
        *sum += change;
        Some(*sum)
    });
    sums.max().unwrap_or(0) as u64
}

//! A recording as evenly spaced points, for charts and for findings about time.

use model::{Aggregation, Metric, NodeRecording, Sample, Scope};

use crate::measurements::Measurements;

/// One metric at each point of a [`Grid`], in its output unit; `None` where there are no samples. A counter gives its
/// rate per second, a peak its maximum, so that no spike is averaged away, and any other metric its mean.
pub type Series = Vec<Option<f64>>;

/// Intervals of equal length.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The start of the first interval, in Unix milliseconds.
    pub start_ms: i64,
    /// The length of each.
    pub step_ms: f64,
    /// At least 1.
    pub point_count: usize,
}

impl Measurements {
    /// A grid from the first sample to the last.
    pub fn create_grid(&self, point_count: usize) -> Grid {
        let start_ms =
            self.nodes.iter().filter_map(|node| node.samples.first()).map(|sample| sample.time_ms).min().unwrap_or(0);
        let end_ms =
            self.nodes.iter().filter_map(|node| node.samples.last()).map(|sample| sample.time_ms).max().unwrap_or(0);
        let point_count = point_count.max(1);
        Grid { start_ms, step_ms: (end_ms - start_ms).max(1) as f64 / point_count as f64, point_count }
    }

    /// Of the node that has the most.
    pub fn max_sample_count(&self) -> usize {
        self.nodes.iter().map(|node| node.samples.len()).max().unwrap_or(0)
    }

    /// The sum over all nodes, for each of `metrics`.
    pub fn compute_total_series(&self, metrics: &[Metric], grid: Grid) -> Vec<Series> {
        let mut totals = vec![vec![None; grid.point_count]; metrics.len()];
        // Node by node, so that its samples stay in the cache for all metrics.
        for node in &self.nodes {
            for (total, &metric) in totals.iter_mut().zip(metrics) {
                for (sum, value) in total.iter_mut().zip(compute_node_series(node, metric, grid)) {
                    *sum = value.map(|value| value + sum.unwrap_or(0.0)).or(*sum);
                }
            }
        }
        totals
    }
}

/// The value of `metric` between two consecutive samples, summed over the node's GPUs.
#[inline]
fn get_interval_value(metric: Metric, previous: &Sample, sample: &Sample) -> Option<f64> {
    let definition = metric.definition();
    let convert = |previous_value: Option<u64>, value: Option<u64>| match definition.aggregation {
        Aggregation::Counter => {
            let increase = value?.saturating_sub(previous_value?) as f64;
            Some(increase * (1000.0 / definition.unit.scale() as f64) / (sample.time_ms - previous.time_ms) as f64)
        }
        _ => Some(definition.unit.to_output(value?)),
    };
    match definition.scope {
        Scope::Node => convert(previous.values.get(metric), sample.values.get(metric)),
        Scope::Gpu => (sample.gpus.iter().enumerate())
            .filter_map(|(index, gpu)| {
                convert(previous.gpus.get(index).and_then(|gpu| gpu.get(metric)), gpu.get(metric))
            })
            .reduce(|a, b| a + b),
    }
}

/// `metric` on one node.
pub fn compute_node_series(node: &NodeRecording, metric: Metric, grid: Grid) -> Series {
    let takes_maximum = matches!(metric.definition().aggregation, Aggregation::Peak | Aggregation::HighWaterMark);
    let mut series = vec![None; grid.point_count];
    let mut weights = vec![0.0; grid.point_count];
    for [previous, sample] in
        node.samples.array_windows().filter(|[previous, sample]| sample.time_ms > previous.time_ms)
    {
        let Some(value) = get_interval_value(metric, previous, sample) else { continue };
        let [start, end] = [previous, sample].map(|sample| (sample.time_ms - grid.start_ms) as f64 / grid.step_ms);
        for index in start as usize..grid.point_count.min(end.ceil() as usize) {
            if takes_maximum {
                series[index] = Some(series[index].map_or(value, |max: f64| max.max(value)));
            } else {
                let weight = end.min(index as f64 + 1.0) - start.max(index as f64);
                weights[index] += weight;
                *series[index].get_or_insert(0.0) += value * weight;
            }
        }
    }
    if !takes_maximum {
        for (sum, weight) in series.iter_mut().zip(weights) {
            *sum = if weight > 0.0 { sum.map(|sum| sum / weight) } else { None };
        }
    }
    series
}

#[cfg(test)]
mod tests {
    use model::MIB;

    use super::*;
    use crate::test_support::{make_node, measure_nodes};

    #[test]
    fn coarser_grid_averages_the_cores_and_keeps_the_peaks() {
        let node = make_node("a", &[(1.0, 10), (3.0, 900), (4.0, 10), (4.0, 20)]);
        let measurements = measure_nodes("a", vec![node]).1.unwrap();
        let metrics = [Metric::CpuTime, Metric::MemoryPeak, Metric::GpuMemory];
        assert_eq!(
            measurements.compute_total_series(&metrics, measurements.create_grid(2)),
            [[Some(2.0), Some(4.0)], [900, 20].map(|mib| Some((mib * MIB) as f64)), [None; 2]]
        );
    }
}

//! Rules on a job's memory.

use model::{Job, MIB, MemorySource, Metric, Sampling, State};

use super::finding::Finding;
use super::rule::Rule;
use crate::measurements::Measurements;

const NEAR_LIMIT_RATIO: f64 = 0.9;
const ABOVE_REQUEST_RATIO: f64 = 1.05;
/// A smaller unused part of a request is not worth a warning.
const MIN_UNUSED_BYTES: u64 = 256 * MIB;

const MIN_GROWTH_SAMPLES: usize = 8;
const MIN_GROWTH_FACTOR: f64 = 1.25;
const MIN_GROWTH_BYTES: u64 = 48 * MIB;
/// Growth is steady if each of the middle intervals has this share of it.
const MIN_INTERVAL_GROWTH_SHARE: f64 = 0.1;

pub(super) struct MemoryUsage;

impl Rule for MemoryUsage {
    fn evaluate(&self, job: &Job, _: Option<&Measurements>) -> Option<Finding> {
        let usage = &job.usage;
        let peak_bytes = match (usage.sampling, usage.memory_peak_bytes, usage.memory_upper_bound_bytes) {
            _ if job.state == Some(State::OutOfMemory) => return None,
            (Some(Sampling::Partial), _, Some(upper_bound_bytes)) => {
                return Some(Finding::MemoryPartlyKnown { upper_bound_bytes });
            }
            (Some(Sampling::Sparse), ..) | (_, None, _) => {
                return (job.has_ended() && usage.memory_source != Some(MemorySource::Measured))
                    .then_some(Finding::MemoryUnknown);
            }
            (_, Some(peak_bytes), _) => peak_bytes,
        };
        let requested_bytes = job.memory_requested_bytes?;
        match peak_bytes as f64 / requested_bytes as f64 {
            NEAR_LIMIT_RATIO.. if usage.includes_page_cache == Some(true) => Some(Finding::MemoryFilledWithCache),
            ABOVE_REQUEST_RATIO.. => Some(Finding::MemoryAboveRequest { peak_bytes, requested_bytes }),
            ratio @ NEAR_LIMIT_RATIO.. => Some(Finding::MemoryNearLimit { ratio }),
            _ => {
                let upper_bound = usage.memory_upper_bound_bytes?;
                let is_mostly_unused =
                    upper_bound < requested_bytes / 2 && requested_bytes - upper_bound > MIN_UNUSED_BYTES;
                (is_mostly_unused && job.state == Some(State::Completed))
                    .then_some(Finding::MemoryOverrequested { peak_bytes, requested_bytes })
            }
        }
    }
}

pub(super) struct MemoryGrowth;

impl Rule for MemoryGrowth {
    fn evaluate(&self, _: &Job, measurements: Option<&Measurements>) -> Option<Finding> {
        let measurements = measurements.filter(|measurements| measurements.max_sample_count() >= MIN_GROWTH_SAMPLES)?;
        let series = measurements.compute_total_series(&[Metric::MemoryPeak], measurements.create_grid(6));
        let peaks: Vec<f64> = series.into_iter().flatten().collect::<Option<_>>()?;
        // The first interval is for loading, and the run's end may cut the last one short.
        let [_, ref middle @ .., end] = peaks[..] else { return None };
        let start = *middle.first()?;
        let growth = end - start;
        let is_steady = middle.array_windows().all(|[a, b]| b - a >= growth * MIN_INTERVAL_GROWTH_SHARE)
            && end >= *middle.last()?;
        (is_steady && end > MIN_GROWTH_FACTOR * start && growth > MIN_GROWTH_BYTES as f64)
            .then_some(Finding::MemoryGrowth { start_bytes: start as u64, end_bytes: end as u64 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::{make_job, make_node, measure_nodes};

    #[test]
    fn peak_is_compared_with_the_request() {
        let evaluate_peak = |mib| MemoryUsage.evaluate(&make_job("1", "a", mib), None);
        assert!(matches!(evaluate_peak(1000), Some(Finding::MemoryOverrequested { .. })));
        assert_eq!(evaluate_peak(6000), None);
        assert!(matches!(evaluate_peak(8000), Some(Finding::MemoryNearLimit { .. })));
        assert!(matches!(evaluate_peak(9000), Some(Finding::MemoryAboveRequest { .. })));
    }

    #[test]
    fn steady_growth_is_found_but_not_loading() {
        let evaluate_run = |get_mib: fn(u64) -> u64| {
            let points: Vec<_> = (0..20).map(|index| (4.0, get_mib(index))).collect();
            let (job, measurements) = measure_nodes("a", vec![make_node("a", &points)]);
            MemoryGrowth.evaluate(&job, measurements.as_ref())
        };
        assert_eq!(
            evaluate_run(|index| 100 + 20 * index),
            Some(Finding::MemoryGrowth { start_bytes: 220 * MIB, end_bytes: 480 * MIB })
        );
        assert_eq!(evaluate_run(|index| 100 * index.min(8)), None);
    }
}

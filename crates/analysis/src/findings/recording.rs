//! Rules on the kernel's events in a recording, and on what the recording lacks.

use model::{EndReason, Job, Metric, State, hostlist};

use super::finding::Finding;
use super::rule::Rule;
use crate::measurements::Measurements;

/// Throttling counts from this share of the run time, and of at least [`MIN_THROTTLED_RUN_SECONDS`].
const MIN_THROTTLED_SHARE: f64 = 0.1;
const MIN_THROTTLED_RUN_SECONDS: u32 = 10;

pub(super) struct KernelEvents;

impl Rule for KernelEvents {
    fn evaluate(&self, job: &Job, measurements: Option<&Measurements>) -> Option<Finding> {
        let node_totals =
            measurements?.nodes.iter().filter_map(|node| node.samples.last()).map(|sample| &sample.values);
        let process_count: u64 = node_totals.clone().filter_map(|values| values.get(Metric::OomKills)).sum();
        if process_count > 0 && job.state != Some(State::OutOfMemory) {
            return Some(Finding::ProcessesKilled { process_count });
        }
        let seconds = node_totals.filter_map(|values| values.get_output(Metric::ThrottledTime)).reduce(f64::max)?;
        let run_seconds = f64::from(job.elapsed_seconds.unwrap_or(0).max(MIN_THROTTLED_RUN_SECONDS));
        (seconds > MIN_THROTTLED_SHARE * run_seconds).then_some(Finding::CpuThrottled { seconds })
    }
}

pub(super) struct RecordingGaps;

impl Rule for RecordingGaps {
    fn evaluate(&self, _: &Job, measurements: Option<&Measurements>) -> Option<Finding> {
        let measurements = measurements?;
        if measurements.nodes.iter().any(|node| node.end_reason == Some(EndReason::LowMemory)) {
            Some(Finding::RecordingStoppedEarly)
        } else if !measurements.unrecorded_nodes.is_empty() {
            Some(Finding::NodesUnrecorded { node_list: hostlist::compress(&measurements.unrecorded_nodes) })
        } else {
            measurements.has_gaps.then_some(Finding::RecordingHasGaps)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::{make_node, measure_nodes};

    #[test]
    fn killed_processes_and_missing_nodes_are_found() {
        let mut node = make_node("a", &[(1.0, 5)]);
        node.samples[1].values.set(Metric::OomKills, 2);
        let (job, measurements) = measure_nodes("a,b", vec![node]);
        assert_eq!(
            KernelEvents.evaluate(&job, measurements.as_ref()),
            Some(Finding::ProcessesKilled { process_count: 2 })
        );
        assert_eq!(
            RecordingGaps.evaluate(&job, measurements.as_ref()),
            Some(Finding::NodesUnrecorded { node_list: "b".into() })
        );
    }
}

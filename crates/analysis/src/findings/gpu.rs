//! The rule on a job's GPUs.

use model::Job;

use super::finding::Finding;
use super::rule::Rule;
use crate::figures::{MIN_MEANINGFUL_SECONDS, POOR_UTILIZATION};
use crate::measurements::{IDLE_GPU_UTILIZATION, Measurements};

pub(super) struct GpuUsage;

impl Rule for GpuUsage {
    fn evaluate(&self, job: &Job, measurements: Option<&Measurements>) -> Option<Finding> {
        if job.elapsed_seconds < Some(MIN_MEANINGFUL_SECONDS) {
            return None;
        }
        let gpus = measurements.map_or(&[][..], |measurements| &measurements.gpus);
        let idle_gpus: Vec<_> = gpus.iter().filter(|gpu| gpu.is_idle()).collect();
        match (job.usage.gpu_utilization?, idle_gpus.first()) {
            (..IDLE_GPU_UTILIZATION, _) => Some(Finding::AllGpusIdle { gpu_count: job.gpu_count }),
            (_, Some(first)) => Some(Finding::SomeGpusIdle {
                idle_count: idle_gpus.len(),
                gpu_count: gpus.len(),
                first_node: first.node.clone(),
            }),
            (utilization @ ..POOR_UTILIZATION, None) => Some(Finding::GpusUnderused { utilization }),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use model::{GpuValues, Metric};

    use super::*;
    use crate::test_support::{make_node, measure_nodes};

    fn evaluate_utilizations(basis_points: [u64; 2]) -> Option<Finding> {
        let mut node = make_node("a", &[(1.0, 100); 3]);
        node.header.gpu_models = vec!["H100".into(); basis_points.len()];
        for sample in &mut node.samples {
            sample.gpus = basis_points.map(|value| GpuValues::from_iter([(Metric::GpuUtilization, value)])).into();
        }
        let (job, measurements) = measure_nodes("a", vec![node]);
        GpuUsage.evaluate(&job, measurements.as_ref())
    }

    #[test]
    fn idle_and_underused_gpus_are_found() {
        assert_eq!(evaluate_utilizations([0, 0]), Some(Finding::AllGpusIdle { gpu_count: None }));
        assert_eq!(
            evaluate_utilizations([9000, 0]),
            Some(Finding::SomeGpusIdle { idle_count: 1, gpu_count: 2, first_node: "a".into() })
        );
        assert_eq!(evaluate_utilizations([2500, 2500]), Some(Finding::GpusUnderused { utilization: 0.25 }));
        assert_eq!(evaluate_utilizations([9000, 9000]), None);
    }
}

//! Rules on how a job used its CPUs and nodes.

use std::ops::Range;

use model::{Job, MemorySource, Metric, State, hostlist};

use super::finding::{CpuPattern, Finding};
use super::rule::Rule;
use crate::figures::{
    Figures, GOOD_UTILIZATION, MIN_MEANINGFUL_SECONDS, POOR_UTILIZATION, SERIAL_CPUS_USED, has_heavy_io,
};
use crate::layout::get_node_allocations;
use crate::measurements::Measurements;

const OVERSUBSCRIBED_UTILIZATION: f64 = 1.2;
const MAX_IDLE_CPUS_USED: f64 = 0.2;

const MAX_PHASE_POINTS: usize = 200;
const SERIAL_PHASE_CPUS_USED: Range<f64> = 0.5..1.25;
const MIN_PARALLEL_CPUS_USED: f64 = 1.6;
const MIN_SERIAL_POINTS: usize = 3;
const MIN_SERIAL_FRACTION: f64 = 0.2;

pub(super) struct IdleNodes;

impl Rule for IdleNodes {
    fn evaluate(&self, job: &Job, _: Option<&Measurements>) -> Option<Finding> {
        let active_count = job.usage.active_node_count?;
        let node_count = job.node_count?;
        let mut nodes: Vec<_> =
            get_node_allocations(job).into_iter().filter_map(|node| Some((node.cpu_seconds?, node.name))).collect();
        nodes.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let mut idle_names: Vec<_> =
            nodes.into_iter().take(node_count.saturating_sub(active_count) as usize).map(|(_, name)| name).collect();
        idle_names.sort();
        Some(Finding::IdleNodes { active_count, node_count, idle_node_list: hostlist::compress(&idle_names) })
    }
}

pub(super) struct CpuUsage;

impl Rule for CpuUsage {
    fn evaluate(&self, job: &Job, _: Option<&Measurements>) -> Option<Finding> {
        if job.elapsed_seconds < Some(MIN_MEANINGFUL_SECONDS) {
            return None;
        }
        let cpu_count = job.cpu_count?;
        let core_count = job.physical_core_count()?;
        let cpus_used = job.mean_cpus_used()?;
        let is_single_task = job.task_count <= Some(1) && job.usage.active_node_count.or(job.node_count) <= Some(1);
        let was_killed =
            matches!(job.state, Some(State::Timeout | State::Cancelled | State::OutOfMemory | State::NodeFail));
        let pattern = match cpus_used / f64::from(core_count) {
            _ if cpus_used > OVERSUBSCRIBED_UTILIZATION * f64::from(cpu_count) => CpuPattern::Oversubscribed,
            GOOD_UTILIZATION.. if cpus_used < GOOD_UTILIZATION * f64::from(cpu_count) => {
                CpuPattern::OneThreadPerCore { core_count }
            }
            GOOD_UTILIZATION.. => CpuPattern::GoodFit,
            _ if job.usage.gpu_utilization >= Some(POOR_UTILIZATION) => CpuPattern::GpuBound,
            _ if SERIAL_CPUS_USED.contains(&cpus_used) && core_count > 1 && is_single_task => CpuPattern::Serial,
            _ if has_heavy_io(job) => CpuPattern::IoBound,
            _ if job.is_cpu_time_unreliable() => CpuPattern::Unobserved,
            _ if was_killed && job.usage.memory_source != Some(MemorySource::Measured) => CpuPattern::PossiblyLost,
            _ if cpus_used < MAX_IDLE_CPUS_USED => CpuPattern::MostlyIdle,
            _ => CpuPattern::Underused,
        };
        Some(Finding::CpuUsage { cpu_count, cpus_used, pattern })
    }
}

pub(super) struct SerialPhase;

impl Rule for SerialPhase {
    fn evaluate(&self, job: &Job, measurements: Option<&Measurements>) -> Option<Finding> {
        let measurements = measurements?;
        let grid = measurements.create_grid(measurements.max_sample_count().min(MAX_PHASE_POINTS));
        let points: Vec<f64> =
            measurements.compute_total_series(&[Metric::CpuTime], grid).into_iter().flatten().flatten().collect();
        let serial_count = points.iter().filter(|cores| SERIAL_PHASE_CPUS_USED.contains(cores)).count();
        let is_partly_parallel =
            points.iter().filter(|&&cores| cores >= MIN_PARALLEL_CPUS_USED).count() * 10 >= points.len();
        let run_fraction = serial_count as f64 / points.len() as f64;
        (job.cpu_count > Some(1)
            && serial_count >= MIN_SERIAL_POINTS
            && run_fraction >= MIN_SERIAL_FRACTION
            && is_partly_parallel)
            .then(|| Finding::SerialPhase {
                seconds: (serial_count as f64 * grid.step_ms / 1000.0).round(),
                run_fraction,
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::{make_node, measure_nodes};

    #[test]
    fn one_thread_on_each_core_is_not_waste() {
        let mut job =
            Job { state: Some(State::Completed), cpu_count: Some(2), elapsed_seconds: Some(100), ..Job::default() };
        job.usage.cpu_seconds = Some(100.0);
        let with_pattern = |pattern| Some(Finding::CpuUsage { cpu_count: 2, cpus_used: 1.0, pattern });
        assert_eq!(CpuUsage.evaluate(&job, None), with_pattern(CpuPattern::Serial));
        job.threads_per_core = Some(2);
        assert_eq!(CpuUsage.evaluate(&job, None), with_pattern(CpuPattern::OneThreadPerCore { core_count: 1 }));
    }

    #[test]
    fn recording_names_the_idle_nodes() {
        let nodes = vec![
            make_node("n1", &[(1.0, 100); 10]),
            make_node("n2", &[(0.0, 5); 10]),
            make_node("n3", &[(0.0, 5); 10]),
        ];
        let expected = Finding::IdleNodes { active_count: 1, node_count: 3, idle_node_list: "n[2-3]".into() };
        assert_eq!(IdleNodes.evaluate(&measure_nodes("n[1-3]", nodes).0, None), Some(expected));
    }

    #[test]
    fn serial_phase_is_found_only_in_a_partly_parallel_run() {
        let evaluate_run = |first_cores: f64, last_cores: f64| {
            let points: Vec<_> =
                (0..20).map(|index| (if index < 10 { first_cores } else { last_cores }, 100)).collect();
            let (job, measurements) = measure_nodes("a", vec![make_node("a", &points)]);
            SerialPhase.evaluate(&job, measurements.as_ref())
        };
        assert!(matches!(evaluate_run(1.0, 4.0), Some(Finding::SerialPhase { seconds: 90.0..=100.0, .. })));
        assert_eq!([evaluate_run(1.0, 1.0), evaluate_run(4.0, 4.0)], [None, None]);
    }
}

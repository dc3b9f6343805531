//! Jobs and recordings for this crate's tests.

use model::{
    EndReason, GIB, Job, MIB, Metric, NodeHeader, NodeRecording, Recording, ResourceUsage, Sample, Sampling, State,
    hostlist,
};

use crate::aggregator::Aggregator;
use crate::groups::{JobGroup, JobGroups};
use crate::measurements::Measurements;
use crate::recorded::apply_recording;

const START_SECONDS: i64 = 1000;

/// Requested 4 CPUs, 8 GiB and 10 hours, and kept one CPU busy for an hour.
pub fn make_job(id: &str, name: &str, peak_mib: u64) -> Job {
    Job {
        id: id.into(),
        name: name.into(),
        state: Some(State::Completed),
        cpu_count: Some(4),
        node_count: Some(1),
        elapsed_seconds: Some(3600),
        time_limit_seconds: Some(36_000),
        memory_requested_bytes: Some(8 * GIB),
        usage: ResourceUsage {
            cpu_seconds: Some(3590.0),
            sampling: Some(Sampling::Complete),
            memory_peak_bytes: Some(peak_mib * MIB),
            memory_upper_bound_bytes: Some(peak_mib * MIB),
            ..ResourceUsage::default()
        },
        ..Job::default()
    }
}

pub fn group_jobs(jobs: &[Job]) -> Vec<JobGroup> {
    let mut groups = JobGroups::default();
    jobs.iter().for_each(|job| groups.add(job));
    groups.finish()
}

/// A recording of job 7 with one sample every ten seconds; each point is cores used, and MiB.
pub fn make_node(name: &str, points: &[(f64, u64)]) -> NodeRecording {
    let first_values = [(Metric::CpuTime, 0)].into_iter().collect();
    let mut samples = vec![Sample { time_ms: START_SECONDS * 1000, values: first_values, ..Sample::default() }];
    for &(cores, mib) in points {
        let previous = &samples[samples.len() - 1];
        let values = [
            (Metric::CpuTime, previous.cpu_ms() + (cores * 10_000.0) as u64),
            (Metric::Memory, mib * MIB),
            (Metric::MemoryPeak, mib * MIB),
            (Metric::MemoryUpperBound, previous.memory_upper_bound_bytes().max(mib * MIB)),
        ];
        samples.push(Sample {
            time_ms: previous.time_ms + 10_000,
            values: values.into_iter().collect(),
            ..Sample::default()
        });
    }
    let header = NodeHeader { raw_id: "7".into(), node: name.into(), ..NodeHeader::default() };
    NodeRecording { header, samples, end_reason: Some(EndReason::JobEnded), ..NodeRecording::default() }
}

/// Job 7 with 4 CPUs, which lasts as long as the first of `nodes`.
pub fn make_recorded_job(node_list: &str, nodes: &[NodeRecording]) -> Job {
    let elapsed_seconds = 10 * (nodes[0].samples.len() as u32 - 1);
    Job {
        id: "7".into(),
        node_list: node_list.into(),
        node_count: hostlist::count_hosts(node_list).ok(),
        state: Some(State::Completed),
        cpu_count: Some(4),
        start: Some(START_SECONDS),
        end: Some(START_SECONDS + i64::from(elapsed_seconds)),
        elapsed_seconds: Some(elapsed_seconds),
        ..Job::default()
    }
}

pub fn measure_nodes(node_list: &str, nodes: Vec<NodeRecording>) -> (Job, Option<Measurements>) {
    let mut job = make_recorded_job(node_list, &nodes);
    let measurements = apply_recording(&mut job, Recording { metadata: Vec::new(), nodes });
    (job, measurements)
}

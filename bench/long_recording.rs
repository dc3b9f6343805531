//! Writes a synthetic recording of one week into a store.
//!
//! usage: long_recording STORE ID NODES

use model::{EndReason, Frame, Job, JobMetadata, MIB, Metric, NodeHeader, NodeValues, Sample, text};
use store::Store;

const START_TIME: i64 = 1_735_689_600;
const DURATION_MINUTES: u64 = 7 * 24 * 60;
const CPUS_PER_NODE: u32 = 64;
const CPU_MS_PER_MINUTE: u64 = 3_500_000;

fn make_sample(minute: u64, node_number: u64) -> Sample {
    // A probe reports every node metric.
    let mut values: NodeValues = NodeValues::METRICS.into_iter().map(|metric| (metric, 0)).collect();
    values.set(Metric::CpuTime, minute * CPU_MS_PER_MINUTE);
    let memory_bytes = (50_000 + minute * node_number * 7919 % 9000) * MIB;
    for metric in [Metric::Memory, Metric::MemoryPeak, Metric::MemoryUpperBound] {
        values.set(metric, memory_bytes);
    }
    Sample { time_ms: START_TIME * 1000 + (minute * 60_000 + node_number) as i64, values, gpus: Box::default() }
}

fn main() {
    let [root, raw_id, node_count] = [1, 2, 3].map(|index| std::env::args().nth(index).unwrap());
    let node_count: u32 = node_count.parse().unwrap();
    let store = Store::open(root.as_ref(), &[]).unwrap();
    let job = Job {
        id: raw_id.as_str().into(),
        raw_id: raw_id.as_str().into(),
        start: Some(START_TIME),
        node_list: text!("n[1-{node_count}]"),
        cpu_count: Some(node_count * CPUS_PER_NODE),
        ..Job::default()
    };
    let metadata = Frame::Job(JobMetadata::from_job(&job, START_TIME).into());
    store.create_recording(&raw_id, "job").unwrap().append(&[metadata]).unwrap();
    for node_number in 1..=u64::from(node_count) {
        let node = text!("n{node_number}");
        let mut writer = store.create_recording(&raw_id, &node).unwrap();
        let header = NodeHeader { raw_id: job.raw_id.clone(), node, counts_from_start: true, ..NodeHeader::default() };
        let mut frames = vec![Frame::Node(header)];
        frames.extend((0..=DURATION_MINUTES).map(|minute| Frame::Sample(make_sample(minute, node_number))));
        frames.push(Frame::End(EndReason::JobEnded));
        writer.append(&frames).unwrap();
    }
}

//! Simulates many agents, each of which reports 8 jobs of 8 processes to a server every 30 seconds.
//!
//! usage: many_agents NODES ROUNDS    (JOBMETER_CONFIG names the server and the key)

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use client::SiteClient;
use config::Config;
use model::{Frame, Metric, NodeHeader, NodeValues, ProcessUsage, Sample, Snapshot, Text, text};
use protocol::{Chunk, JobStatus, Report};
use store::FrameEncoder;

const FIRST_JOB_ID: u64 = 20_000_000;
const JOBS_PER_NODE: u64 = 8;
const FIRST_PID: u32 = 70_000;
const PROCESSES_PER_JOB: u32 = 8;
const CPU_MS_PER_REPORT: u64 = 100_000;
const CPUS_USED: f32 = 3.3;
const REPORT_INTERVAL: Duration = Duration::from_secs(30);
const THREAD_COUNT: u32 = 250;

#[derive(Default)]
struct SimulatedJob {
    id: u64,
    cpu_ms: u64,
    stream_offset: u64,
    encoder: FrameEncoder,
}

impl SimulatedJob {
    fn take_sample(&mut self) -> Sample {
        self.cpu_ms += CPU_MS_PER_REPORT;
        let memory_bytes = self.id % 1000 * 4_000_000;
        // A real agent reports every metric, so the others are zero rather than unknown.
        let mut values = NodeValues::from_iter(NodeValues::METRICS.map(|metric| (metric, 0)));
        values.set(Metric::CpuTime, self.cpu_ms);
        values.set(Metric::ProcessCount, u64::from(PROCESSES_PER_JOB));
        for metric in [Metric::Memory, Metric::MemoryPeak, Metric::MemoryUpperBound] {
            values.set(metric, memory_bytes);
        }
        Sample { time_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64, values, ..Sample::default() }
    }

    fn build_chunk(&mut self, node: &Text, sample: &Sample) -> Chunk {
        let raw_id = text!("{}", self.id);
        let offset = self.stream_offset;
        let mut frames = Vec::new();
        if offset == 0 {
            let header = NodeHeader {
                raw_id: raw_id.clone(),
                node: node.clone(),
                counts_from_start: true,
                ..Default::default()
            };
            self.encoder.encode(&Frame::Node(header), &mut frames);
        }
        self.encoder.encode(&Frame::Sample(sample.clone()), &mut frames);
        self.stream_offset += frames.len() as u64;
        Chunk { raw_id, node: node.clone(), stream_id: self.id, offset, frames }
    }

    fn build_status(&self, sample: Sample) -> JobStatus {
        let create_process = |pid| ProcessUsage {
            pid,
            command: "solver".into(),
            cpus_used: Some(f64::from(CPUS_USED) / f64::from(PROCESSES_PER_JOB)),
            memory_bytes: sample.memory_bytes() / u64::from(PROCESSES_PER_JOB),
            ..ProcessUsage::default()
        };
        let processes = (FIRST_PID..FIRST_PID + PROCESSES_PER_JOB).map(create_process).collect();
        let snapshot = Snapshot { sample, cpus_used: Some(CPUS_USED.into()), processes, ..Snapshot::default() };
        JobStatus {
            raw_id: text!("{}", self.id),
            owner_uid: None,
            time_ms: snapshot.sample.time_ms,
            cpu_ms: self.cpu_ms,
            cpus_used: Some(CPUS_USED),
            memory_peak_bytes: snapshot.sample.memory_peak_bytes(),
            snapshot: protocol::encode_snapshot(&snapshot),
        }
    }
}

struct SimulatedNode {
    index: u32,
    jobs: Vec<SimulatedJob>,
}

impl SimulatedNode {
    fn new(index: u32) -> Self {
        let first_id = FIRST_JOB_ID + u64::from(index) * JOBS_PER_NODE;
        let jobs = (first_id..first_id + JOBS_PER_NODE).map(|id| SimulatedJob { id, ..SimulatedJob::default() });
        Self { index, jobs: jobs.collect() }
    }

    fn build_report(&mut self) -> Report {
        let mut report = Report { node: text!("c{:05}", self.index), ..Report::default() };
        for job in &mut self.jobs {
            let sample = job.take_sample();
            report.chunks.push(job.build_chunk(&report.node, &sample));
            report.jobs.push(job.build_status(sample));
        }
        report
    }
}

fn main() {
    let [node_count, round_count] = [1, 2].map(|index| std::env::args().nth(index).unwrap().parse::<u32>().unwrap());
    let config = Config::load().unwrap();
    let started_at = Instant::now();
    let failure_count = AtomicU64::new(0);
    let max_latency_ms = AtomicU64::new(0);
    let simulate_nodes = |first_index: u32| {
        let mut nodes: Vec<_> =
            (first_index..node_count).step_by(THREAD_COUNT as usize).map(SimulatedNode::new).collect();
        for round in 0..round_count {
            for node in &mut nodes {
                let due_at = started_at + REPORT_INTERVAL * round + REPORT_INTERVAL * node.index / node_count;
                std::thread::sleep(due_at.saturating_duration_since(Instant::now()));
                // A client for each report, so that no TLS session is resumed.
                let client = SiteClient::new(&config, config.server.as_ref().unwrap()).unwrap();
                let receipt = client.send_report(&node.build_report());
                let failures = receipt.map_or(1, |receipt| receipt.broken_stream_ids.len() as u64);
                failure_count.fetch_add(failures, Ordering::Relaxed);
                max_latency_ms.fetch_max(due_at.elapsed().as_millis() as u64, Ordering::Relaxed);
            }
        }
    };
    std::thread::scope(|scope| {
        for first_index in 0..THREAD_COUNT {
            scope.spawn(move || simulate_nodes(first_index));
        }
    });
    let report_count = node_count * round_count;
    println!("{report_count} reports, {failure_count:?} failed, the slowest acknowledged after {max_latency_ms:?} ms");
}

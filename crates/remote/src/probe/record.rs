//! The probe that records one job on its node into the store.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use collector::{Meter, Recorder, RecordingEnd, SamplingSchedule, Scope, Waiter};
use model::{NodeHeader, Text};
use scheduler::launcher::Route;

use super::error::ProbeError;
use crate::protocol::{ProbeMessage, RecordingSettings, send_message};
use crate::target::JobTarget;

const SCHEDULER_QUERY_INTERVAL: Duration = Duration::from_mins(1);
/// After this many consecutive failed queries, the job is assumed to have ended.
const MAX_FAILED_QUERIES: u32 = 10;

/// Detects a job's end on a node that has neither its script nor a populated cgroup.
struct JobEndDetector<'a> {
    target: &'a JobTarget,
    /// The scheduler removes it at the job's end, which saves the queries.
    job_directory: Option<PathBuf>,
    last_query_at: Instant,
    failed_query_count: u32,
}

impl<'a> JobEndDetector<'a> {
    fn new(target: &'a JobTarget) -> Self {
        let get_variable = |name: &str| std::env::var(name).unwrap_or_default().into();
        let directory = scheduler::get_locator(target.scheduler).parse_job_directory(&get_variable, &target.raw_id);
        let job_directory = directory.filter(|directory| directory.exists());
        Self { target, job_directory, last_query_at: Instant::now(), failed_query_count: 0 }
    }

    fn has_job_ended(&mut self) -> bool {
        if let Some(directory) = &self.job_directory {
            return !directory.exists();
        }
        if self.last_query_at.elapsed() < SCHEDULER_QUERY_INTERVAL {
            return false;
        }
        self.last_query_at = Instant::now();
        let id = scheduler::parse_job_ref(&self.target.raw_id);
        let client = scheduler::detect_client(Some(self.target.scheduler), &[]);
        let running_jobs = client.and_then(|client| client.list_running_jobs(id.as_slice(), &[]));
        self.failed_query_count = if running_jobs.is_ok() { 0 } else { self.failed_query_count + 1 };
        running_jobs.map_or(self.failed_query_count >= MAX_FAILED_QUERIES, |jobs| jobs.is_empty())
    }
}

pub(super) fn record_job(node: &Text, route: Route, settings: &RecordingSettings) -> Result<(), ProbeError> {
    let JobTarget { raw_id, cluster, node_list, .. } = &settings.target;
    // A step must keep running, or the scheduler would kill its processes.
    let streams = if route == Route::Step { None } else { Some(collector::daemonize()?) };
    let mut waiter = Waiter::trap_signals();
    if route == Route::Step {
        waiter.watch_stdin();
    }
    let key = settings
        .target
        .to_job_key(node)
        .ok_or_else(|| ProbeError::NodeNotAllocated { node_list: node_list.clone() })?;
    let mut meter = Meter::new(Scope::Job(key));
    if route == Route::Ssh && settings.target.get_launcher().requires_cgroup_over_ssh() && !meter.has_cgroup() {
        return Err(ProbeError::MissingCgroup { raw_id: raw_id.clone() });
    }
    meter.poll();
    if meter.is_memory_low() {
        return Err(ProbeError::LowMemory { raw_id: raw_id.clone() });
    }
    let mut writer = store::Store::open(&settings.store_root, scheduler::KINDS)?.create_recording(raw_id, node)?;
    if route != Route::Task {
        let _ = send_message(node, &ProbeMessage::Ready);
    }
    if let Some(streams) = streams {
        streams.close();
    }
    let header =
        NodeHeader { cluster: cluster.clone(), raw_id: raw_id.clone(), node: node.clone(), ..NodeHeader::default() };
    let recorder = Recorder::new(meter, SamplingSchedule::for_job(settings.interval), header);
    let mut end_detector = JobEndDetector::new(&settings.target);
    let end = collector::record_until_end(recorder, waiter, &mut || end_detector.has_job_ended(), &mut |frames| {
        writer.append(frames)
    })?;
    if end == RecordingEnd::ScriptExited {
        send_message(node, &ProbeMessage::ScriptExited { raw_id: raw_id.clone() })?;
    }
    Ok(())
}

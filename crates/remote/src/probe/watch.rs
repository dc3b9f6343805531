//! The probe that sends snapshots of all watched jobs on its node.

use std::io;
use std::time::Duration;

use collector::{Meter, Scope, Waiter, WakeReason};
use model::{Snapshot, Text};

use super::error::ProbeError;
use crate::protocol::{ProbeMessage, send_message};
use crate::target::JobTarget;

/// Long enough for the kernel's 10 ms clock ticks to give a CPU rate.
const FIRST_SNAPSHOT_DELAY: Duration = Duration::from_millis(600);
const READ_BUFFER_BYTES: usize = 4096;

struct WatchedJob {
    raw_id: Text,
    meter: Meter,
    script_pid: Option<u32>,
}

impl WatchedJob {
    fn send_snapshot(&mut self, node: &Text) -> io::Result<()> {
        let Snapshot { sample, cpus_used, memory_limit_bytes, steps, processes } = self.meter.take_snapshot();
        for message in processes.into_iter().map(ProbeMessage::Process).chain(steps.into_iter().map(ProbeMessage::Step))
        {
            send_message(node, &message)?;
        }
        send_message(node, &ProbeMessage::Totals { raw_id: self.raw_id.clone(), sample, cpus_used, memory_limit_bytes })
    }
}

/// Keeps the meters of the jobs that are still in `targets`, and creates those of the new ones.
fn update_jobs(node: &Text, jobs: &mut Vec<WatchedJob>, targets: &[JobTarget]) {
    jobs.retain(|job| targets.iter().any(|target| target.raw_id == job.raw_id));
    for key in targets.iter().filter_map(|target| target.to_job_key(node)) {
        if jobs.iter().all(|job| job.raw_id != key.raw_id) {
            let raw_id = key.raw_id.clone();
            let mut meter = Meter::new(Scope::Job(key));
            meter.poll();
            jobs.push(WatchedJob { raw_id, script_pid: meter.find_script_pid(), meter });
        }
    }
}

/// Runs until standard input closes, or this process receives SIGTERM.
pub(super) fn watch_jobs(node: &Text, interval: Duration) -> Result<(), ProbeError> {
    let mut waiter = Waiter::trap_signals();
    waiter.watch_stdin();
    let mut jobs: Vec<WatchedJob> = Vec::new();
    let mut pending_input = Vec::new();
    let mut timeout = FIRST_SNAPSHOT_DELAY;
    send_message(node, &ProbeMessage::Ready)?;
    loop {
        if let Some(job) = jobs.iter().find(|job| job.meter.is_memory_low()) {
            return Err(ProbeError::LowMemory { raw_id: job.raw_id.clone() });
        }
        waiter.watch_processes(jobs.iter().filter_map(|job| job.script_pid));
        match waiter.wait(timeout) {
            WakeReason::Terminated => return Ok(()),
            WakeReason::Input => {
                // Unbuffered, since the waiter would not report input that a buffer holds.
                let mut buffer = [0; READ_BUFFER_BYTES];
                let length = rustix::io::read(io::stdin(), &mut buffer).map_err(io::Error::from)?;
                if length == 0 {
                    return Ok(());
                }
                pending_input.extend(&buffer[..length]);
                while let Some(line_end) = pending_input.iter().position(|&byte| byte == b'\n') {
                    let targets: Vec<JobTarget> = serde_json::from_slice(pending_input.drain(..=line_end).as_slice())?;
                    update_jobs(node, &mut jobs, &targets);
                    timeout = FIRST_SNAPSHOT_DELAY.min(interval);
                }
            }
            reason @ (WakeReason::Timeout | WakeReason::ProcessExited) => {
                for job in &mut jobs {
                    job.meter.poll();
                    if job.script_pid.take_if(|pid| !job.meter.is_process_alive(*pid)).is_some() {
                        send_message(node, &ProbeMessage::ScriptExited { raw_id: job.raw_id.clone() })?;
                    } else if reason == WakeReason::Timeout {
                        job.send_snapshot(node)?;
                    }
                }
                timeout = interval;
            }
        }
    }
}

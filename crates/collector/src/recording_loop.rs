//! A probe's main loop: records one scope until its job ends.

use std::io;
use std::time::{Duration, Instant};

use model::{EndReason, Frame};

use crate::recorder::{Recorder, SampleMode};
use crate::system;
use crate::waiter::{Waiter, WakeReason};

/// For this long after a SIGTERM, the job may end at any time.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_mins(1);
const SHUTDOWN_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Exits of processes other than the script trigger a poll only while the probe's CPU time is below this, plus its
/// age divided by [`EXIT_POLL_BUDGET_AGE_DIVISOR`].
const INITIAL_EXIT_POLL_BUDGET: Duration = Duration::from_millis(200);
const EXIT_POLL_BUDGET_AGE_DIVISOR: u32 = 2000;

/// What ended [`record_until_end`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordingEnd {
    /// The job's script exited on this node, which ends the job on every node.
    ScriptExited,
    /// Anything else, which says nothing about other nodes.
    Other,
}

/// Passes frames to `write_frames` until the job ends or runs low on memory, standard input wakes `waiter`, or a write
/// fails. `has_job_ended` is called only while the job has no process on this node.
pub fn record_until_end(
    mut recorder: Recorder,
    mut waiter: Waiter,
    has_job_ended: &mut dyn FnMut() -> bool,
    write_frames: &mut dyn FnMut(&[Frame]) -> io::Result<()>,
) -> io::Result<RecordingEnd> {
    let mut wake_reason = WakeReason::Timeout;
    let mut script_pid = None;
    let mut terminated_at = None;
    loop {
        let mode = if wake_reason == WakeReason::Timeout { SampleMode::Scheduled } else { SampleMode::Forced };
        let mut frames = recorder.poll(mode);
        let meter = &mut recorder.meter;
        script_pid = script_pid.or_else(|| meter.find_script_pid());
        if wake_reason == WakeReason::Terminated {
            terminated_at = Some(Instant::now());
        }
        let is_shutting_down = terminated_at.is_some_and(|time| time.elapsed() < SHUTDOWN_GRACE_PERIOD);
        let has_script_exited = script_pid.is_some_and(|pid| !meter.is_process_alive(pid));
        let has_ended = wake_reason == WakeReason::Input
            || has_script_exited
            || (meter.get_process_count() == 0
                && (is_shutting_down
                    || meter.is_cgroup_removed()
                    || (!meter.is_cgroup_populated() && has_job_ended())));
        if has_ended || meter.is_memory_low() {
            recorder.append_end(&mut frames, if has_ended { EndReason::JobEnded } else { EndReason::LowMemory });
            write_frames(&frames)?;
            return Ok(if has_script_exited { RecordingEnd::ScriptExited } else { RecordingEnd::Other });
        }
        if !frames.is_empty() {
            write_frames(&frames)?;
        }
        // A step's cgroup is removed with its last process, and the job ends with its script: poll at once then.
        let cpu_budget = INITIAL_EXIT_POLL_BUDGET + meter.get_age() / EXIT_POLL_BUDGET_AGE_DIVISOR;
        if system::get_thread_cpu_time() < cpu_budget {
            let table = meter.table();
            let root_pids = table.iter_measured().filter(|process| table.is_root(process)).map(|process| process.pid);
            waiter.watch_processes(script_pid.into_iter().chain(root_pids));
        } else {
            waiter.watch_processes(script_pid.into_iter());
        }
        wake_reason =
            waiter.wait(if is_shutting_down { SHUTDOWN_POLL_INTERVAL } else { recorder.compute_poll_interval() });
    }
}

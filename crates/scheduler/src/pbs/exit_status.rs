//! Derives a job's final state from its exit status, since PBS has no states for why a job ended.

use model::{Job, State};

use super::dialect::Dialect;

/// The status for a signal is its number plus this.
const SIGNAL_OFFSET: i32 = 256;
/// A shell's exit code for a signal is its number plus this.
const SHELL_SIGNAL_OFFSET: i32 = 128;
const KILLED: i32 = SIGNAL_OFFSET + 9;
const TERMINATED: i32 = SIGNAL_OFFSET + 15;
const CHILD_KILLED: i32 = SHELL_SIGNAL_OFFSET + 9;
const CHILD_TERMINATED: i32 = SHELL_SIGNAL_OFFSET + 15;
/// A peak within this percentage of the request has reached the limit.
const MEMORY_LIMIT_TOLERANCE_PERCENT: u64 = 1;

/// What a job's records state about its end.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Termination {
    pub exit_status: Option<i32>,
    /// On some node, according to the cgroups hook. The page cache alone can cause that.
    pub reached_memory_limit: bool,
    /// By qdel, or by the server.
    pub was_deleted: bool,
}

/// Sets the job's state, exit code and signal.
pub(super) fn set_final_state(job: &mut Job, termination: Termination) {
    let status = termination.exit_status;
    job.exit_code = status.filter(|status| (0..SIGNAL_OFFSET).contains(status));
    job.signal = status.filter(|&status| status > SIGNAL_OFFSET).map(|status| status % SHELL_SIGNAL_OFFSET);
    job.state = match status {
        Some(status) => Some(classify_status(job, status, termination)),
        None => termination.was_deleted.then_some(State::Cancelled),
    };
}

fn classify_status(job: &Job, status: i32, termination: Termination) -> State {
    let dialect = if job.scheduler == Some(Dialect::Torque.kind()) { Dialect::Torque } else { Dialect::Pbs };
    let exceeded_time_limit = job.time_limit_seconds.is_some() && job.elapsed_seconds >= job.time_limit_seconds;
    let is_peak_at_limit = (job.usage.memory_peak_bytes.zip(job.memory_requested_bytes))
        .is_some_and(|(peak, limit)| peak.abs_diff(limit) <= limit / 100 * MEMORY_LIMIT_TOLERANCE_PERCENT);
    // Negative statuses are each dialect's JOB_EXEC_* codes.
    match (status, dialect) {
        (0, _) => State::Completed,
        (-11 | -12, Dialect::Torque) | (-28 | -29, Dialect::Pbs) => State::Timeout,
        (-10, Dialect::Torque) | (-26 | -27, Dialect::Pbs) => State::OutOfMemory,
        (-11 | -12, Dialect::Pbs) => State::Requeued,
        (-7..=-4, _) | (-14 | -20, Dialect::Pbs) => State::NodeFail,
        (CHILD_KILLED | CHILD_TERMINATED | SIGNAL_OFFSET.., _) if exceeded_time_limit => State::Timeout,
        (TERMINATED, _) => State::Cancelled,
        _ if termination.was_deleted => State::Cancelled,
        // The cgroups hook's kills are indistinguishable from any other SIGKILL.
        (CHILD_KILLED | KILLED, _) if termination.reached_memory_limit || is_peak_at_limit => State::OutOfMemory,
        _ => State::Failed,
    }
}

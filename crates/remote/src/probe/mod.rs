//! This program as a probe on a job's node.

mod error;
mod record;
mod trace;
mod watch;

use scheduler::launcher::Route;

use crate::dispatch::run_dispatcher;
use crate::protocol::{ProbeMessage, ProbeRequest, ProbeTask, send_message};

/// Performs the task in `argument`, which follows [`crate::PROBE_COMMAND`]. The caller must then exit with status 0, as
/// a panic here does: a scheduler counts any other status against the job.
pub fn run_probe(argument: &[u8]) {
    collector::set_probe_name();
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    let Ok(ProbeRequest { task, route, node }) = serde_json::from_slice(argument) else { return };
    let node = node.unwrap_or_else(collector::get_node_name);
    let result = match task {
        ProbeTask::Watch { interval } => watch::watch_jobs(&node, interval),
        ProbeTask::Record(settings) => record::record_job(&node, route, &settings),
        ProbeTask::Dispatch(settings) => run_dispatcher(&settings).map_err(Into::into),
        ProbeTask::Trace { tag, interval } => trace::trace_command(&node, tag, interval),
    };
    if let Err(error) = result
        && route != Route::Task
    {
        let _ = send_message(&node, &ProbeMessage::Failed(error.to_string()));
    }
}

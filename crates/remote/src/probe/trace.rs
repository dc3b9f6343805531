//! The probe that measures the processes of one `jobmeter run` on another node of its job.

use std::time::Duration;

use collector::{Meter, Recorder, RunTag, SamplingSchedule, Scope, Waiter};
use model::{NodeHeader, Text};

use super::error::ProbeError;
use crate::protocol::{ProbeMessage, send_message};

/// Sends frames until standard input closes.
pub(super) fn trace_command(node: &Text, tag: RunTag, interval: Option<Duration>) -> Result<(), ProbeError> {
    let mut waiter = Waiter::trap_signals();
    waiter.watch_stdin();
    let header =
        NodeHeader { raw_id: tag.raw_id.clone(), node: node.clone(), counts_from_start: true, ..NodeHeader::default() };
    let recorder =
        Recorder::new(Meter::new(Scope::ProcessTree(Some(tag))), SamplingSchedule::for_command(interval), header);
    send_message(node, &ProbeMessage::Ready)?;
    collector::record_until_end(recorder, waiter, &mut || false, &mut |frames| {
        frames.iter().try_for_each(|frame| send_message(node, &ProbeMessage::Frame(frame.clone())))
    })?;
    Ok(())
}

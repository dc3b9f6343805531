//! `run`: measures one command.

use std::ffi::OsString;
use std::process::ExitStatus;
use std::time::Duration;

use analysis::findings::{Finding, evaluate_rules};
use analysis::recorded::apply_recording;
use analysis::report::JobReport;
use model::{Job, State};
use remote::{CommandRun, SpawnError};

use crate::engine::Engine;

/// The arguments of `run`.
pub struct RunRequest {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// A fixed time between samples.
    pub interval: Option<Duration>,
}

/// A command that has ended.
pub struct RunResult {
    /// What it used.
    pub report: JobReport,
    /// How it ended.
    pub status: ExitStatus,
}

impl Engine {
    /// Runs the command to its end, and measures it on every node that it uses.
    pub fn run_command(&self, request: &RunRequest) -> Result<RunResult, SpawnError> {
        let CommandRun { mut job, recording, status, is_outside_allocation, remaining_process_count } =
            remote::run_command(&request.command, request.interval)?;
        let measurements = apply_recording(&mut job, recording);
        if is_outside_allocation {
            // In an interactive allocation, the login node is expected to idle.
            job.usage.active_node_count = None;
        }
        // The command has reported its own failure.
        let mut findings = evaluate_rules(&Job { state: Some(State::Completed), ..job.clone() }, measurements.as_ref());
        if remaining_process_count > 0 {
            findings.push(Finding::ProcessesLeftRunning { process_count: remaining_process_count });
        }
        Ok(RunResult { report: JobReport { job, measurements, findings, ..JobReport::default() }, status })
    }
}

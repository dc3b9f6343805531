//! `jobmeter record`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use engine::{RecordOutcome, RecordRequest};
use model::units::Count;

use crate::args::{parse_interval, parse_job_id};
use crate::console::print_message;
use crate::invocation::Invocation;

#[derive(clap::Args)]
pub struct RecordArgs {
    /// A running job; by default the one that this is a part of
    job: Option<OsString>,
    /// Seconds between samples [default: from 1, growing to 60 with the job's age]
    #[arg(long, value_name = "S", value_parser = parse_interval)]
    interval: Option<Duration>,
    /// Store only the job's CPUs on each node, as an admin's hook does
    #[arg(long)]
    layout_only: bool,
}

impl RecordArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let id = self.job.as_deref().map(parse_job_id).transpose()?;
        let is_verbose = std::io::stderr().is_terminal() || std::env::var_os("JOBMETER_VERBOSE").is_some();
        match invocation.engine.record(&RecordRequest { id, interval: self.interval, layout_only: self.layout_only })? {
            // The exit code stays 0, so that a script with `set -e` continues.
            RecordOutcome::InsideJob(Err(error)) if is_verbose => print_message(error),
            RecordOutcome::Attached { id, node_count } if !self.layout_only => {
                let nodes = Count(node_count as u64, "node");
                print_message(format_args!("recording job {id} on {nodes} until it ends; `jobmeter {id}` shows it"));
            }
            _ => {}
        }
        Ok(())
    }
}

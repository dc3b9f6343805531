//! `jobmeter top`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::Result;
use engine::{LiveView, TopQuery};
use render::{Format, Output};

use crate::args::{FilterArgs, parse_interval};
use crate::invocation::Invocation;
use crate::output::is_color_enabled;

/// Longer than it takes for every route to a node to time out.
const FIRST_SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(40);
const DEFAULT_DAY_COUNT: i64 = 1;

#[derive(clap::Args)]
pub struct TopArgs {
    /// By default all of my running jobs
    #[arg(value_name = "JOB")]
    jobs: Vec<OsString>,
    /// Print one snapshot
    #[arg(long)]
    once: bool,
    /// Seconds between snapshots
    #[arg(long, value_name = "S", value_parser = parse_interval, default_value = "2")]
    interval: Duration,
    #[command(flatten)]
    pub filters: FilterArgs,
}

/// Writes one snapshot, or with a `repeat_interval` one after another until no job runs.
fn write_snapshots(output: &mut Output, view: &mut LiveView, repeat_interval: Option<Duration>) -> io::Result<()> {
    loop {
        render::write_live_jobs(output, view.jobs(), jiff::Timestamp::now().as_second())?;
        let Some(interval) = repeat_interval else { return Ok(()) };
        if view.jobs().is_empty() {
            return Ok(());
        }
        output.sink.flush()?;
        let deadline = Instant::now() + interval;
        while let Some(remaining) = deadline.checked_duration_since(Instant::now()) {
            view.update(remaining);
        }
    }
}

impl TopArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let selection = self.filters.into_own_selection(&self.jobs, invocation.engine.options(), DEFAULT_DAY_COUNT)?;
        let mut view = invocation.engine.watch_jobs(&TopQuery { selection, interval: self.interval })?;
        let is_terminal = invocation.output_path.is_none() && io::stdout().is_terminal();
        if !self.once && invocation.format == Format::Table && is_terminal {
            return Ok(render::run_top_screen(is_color_enabled(), &mut |jobs| {
                if view.update(Duration::ZERO) || jobs.is_empty() {
                    *jobs = view.jobs().to_vec();
                }
            })?);
        }
        view.wait_until_complete(FIRST_SNAPSHOT_TIMEOUT);
        let repeat_interval = (!self.once && invocation.format == Format::Jsonl).then_some(self.interval);
        invocation.write_output(|output| write_snapshots(output, &mut view, repeat_interval))
    }
}

//! `jobmeter sync`.

use std::io::IsTerminal;

use anyhow::Result;
use engine::SyncRequest;
use model::units::Count;

use crate::args::FilterArgs;
use crate::console::print_message;
use crate::invocation::Invocation;

#[derive(clap::Args)]
pub struct SyncArgs {
    /// Leave out the steps: 15 times as fast, but what the jobs used stays unknown
    #[arg(long)]
    allocated_only: bool,
    /// First set damaged files of the store aside
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    pub filters: FilterArgs,
}

impl SyncArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let Self { allocated_only, repair, filters } = self;
        let summary =
            invocation.engine.sync(&SyncRequest { selection: filters.into_selection(), allocated_only, repair })?;
        // cron mails any output.
        if std::io::stderr().is_terminal() {
            let records = Count(summary.record_count, "record");
            let restriction = if summary.is_restricted { ", your own only," } else { "" };
            print_message(format_args!("fetched {records}{restriction} into {}", summary.store_directory.display()));
        }
        Ok(())
    }
}

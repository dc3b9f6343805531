//! `jobmeter usage`.

use std::path::PathBuf;

use analysis::usage::{PeriodLength, UsageKey};
use anyhow::Result;
use engine::{UsageQuery, UsageResult};

use crate::args::{FilterArgs, create_choice_parser};
use crate::console::print_message;
use crate::invocation::Invocation;

#[derive(clap::Args)]
pub struct UsageArgs {
    /// What to count under [default: account, or group with --groups]
    #[arg(long, value_name = "KEY", value_parser = create_choice_parser(UsageKey::ALL, |key| key.name()), ignore_case = true)]
    by: Option<UsageKey>,
    /// The length of a period; without --since, the last 30 days are shown
    #[arg(long, value_name = "PERIOD", value_parser = create_choice_parser(PeriodLength::ALL, |length| length.name()), ignore_case = true, default_value = "day")]
    per: PeriodLength,
    /// A table of user and group (and account, for a user in two), in place of Unix groups
    #[arg(long, value_name = "FILE")]
    groups: Option<PathBuf>,
    /// Count each Slurm account under its ancestor this many levels below the root
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, default_missing_value = "1", alias = "roll-up")]
    rollup: Option<usize>,
    /// Fetch no steps: 15 times as fast, but what the jobs used stays unknown
    #[arg(long)]
    allocated_only: bool,
    #[command(flatten)]
    pub filters: FilterArgs,
}

impl UsageArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let UsageResult { usage, notices } = invocation.engine.query_usage(&UsageQuery {
            selection: self.filters.into_selection(),
            key: self.by,
            period_length: self.per,
            groups_path: self.groups,
            rollup_level: self.rollup,
            allocated_only: self.allocated_only,
            max_period_count: None,
        })?;
        let notes: Vec<String> = notices.iter().map(ToString::to_string).collect();
        // A table or a page shows the notes itself.
        if !invocation.format.is_human_readable() {
            notes.iter().for_each(print_message);
        }
        invocation.write_output(|output| render::write_usage(output, &usage, &notes))
    }
}

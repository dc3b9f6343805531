//! The options that select jobs.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use engine::{EngineOptions, JobSelection, TimeSpec};
use model::State;

use super::job_ids::parse_job_ids;

#[derive(Args)]
#[command(next_help_heading = "Filters (each takes a list, with commas)")]
pub struct FilterArgs {
    /// The jobs of these users
    #[arg(long, short, value_delimiter = ',', conflicts_with = "all_users")]
    user: Vec<String>,
    /// Everyone's jobs
    #[arg(long, short)]
    all_users: bool,
    /// Slurm accounts, or PBS accounts or projects
    #[arg(long, short = 'A', value_delimiter = ',')]
    account: Vec<String>,
    /// Partitions or queues
    #[arg(long, short, value_delimiter = ',')]
    partition: Vec<String>,
    /// Names or codes, such as FAILED,TO,OOM
    #[arg(long, short, value_delimiter = ',', value_parser = engine::parse_state)]
    state: Vec<State>,
    /// All states but these
    #[arg(long, short = 'S', value_delimiter = ',', value_parser = engine::parse_state, value_name = "STATE")]
    not_state: Vec<State>,
    /// Job names, in which * stands for any text
    #[arg(long, value_delimiter = ',')]
    name: Vec<String>,
    /// Clusters other than this one, or all
    #[arg(long, short = 'M', value_delimiter = ',')]
    pub cluster: Vec<String>,
    /// A date, a time, or a while ago: 2025-03-09, 2025-03-09T10:00, 7d, 12h
    #[arg(long, value_name = "WHEN")]
    since: Option<TimeSpec>,
    /// As --since; a bare date includes that day
    #[arg(long, value_name = "WHEN")]
    until: Option<TimeSpec>,
}

impl FilterArgs {
    /// Exactly what the options state, with no default.
    pub fn into_selection(self) -> JobSelection {
        JobSelection {
            ids: Vec::new(),
            users: self.user,
            accounts: self.account,
            partitions: self.partition,
            clusters: self.cluster,
            names: self.name,
            states: self.state,
            excluded_states: self.not_state,
            since: self.since,
            until: self.until,
            default_days: None,
        }
    }

    /// The `jobs` that are named, or else by default the user's own of the last `day_count` days.
    /// No default applies to saved output.
    pub fn into_own_selection(
        self,
        jobs: &[OsString],
        options: &EngineOptions,
        day_count: i64,
    ) -> Result<JobSelection> {
        let selects_all_users = self.all_users;
        let mut selection = JobSelection { ids: parse_job_ids(jobs)?, ..self.into_selection() };
        if selection.ids.is_empty() && !options.has_input_paths() {
            selection.default_days = Some(day_count);
            if selection.users.is_empty() && !selects_all_users {
                selection.users.push(collector::get_current_user_name());
            }
        }
        Ok(selection)
    }
}

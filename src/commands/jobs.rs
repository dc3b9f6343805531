//! `jobmeter jobs`.

use std::ffi::OsString;

use anyhow::Result;
use model::Job;
use render::{JobListOptions, JobListWriter, SortOrder};

use crate::args::FilterArgs;
use crate::console::print_message;
use crate::invocation::Invocation;

const DEFAULT_DAY_COUNT: i64 = 7;

#[derive(clap::Args)]
pub struct JobsArgs {
    /// Ids, output files, or a directory of those
    #[arg(value_name = "JOB")]
    pub jobs: Vec<OsString>,
    /// The columns, by their names in JSON or their titles; with a leading + they are added
    #[arg(long, short, value_name = "NAMES")]
    columns: Option<String>,
    /// The columns to sort by; a leading - puts the highest first
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true)]
    sort: Option<String>,
    /// A line for each task of an array
    #[arg(long, short)]
    tasks: bool,
    #[command(flatten)]
    pub filters: FilterArgs,
}

impl JobsArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let columns = self.columns.as_deref().map(str::parse).transpose()?;
        let order: Option<SortOrder> = self.sort.as_deref().map(str::parse).transpose()?;
        let engine = &invocation.engine;
        let selection = self.filters.into_own_selection(&self.jobs, engine.options(), DEFAULT_DAY_COUNT)?;
        let options = JobListOptions {
            columns,
            collapses_arrays: !self.tasks && order.is_none() && !selection.has_array_tasks(),
            default_day_count: (!engine.options().has_input_paths()).then_some(DEFAULT_DAY_COUNT),
        };
        let history = engine.query_jobs(&selection)?;
        history.notices.iter().for_each(print_message);
        invocation.write_output(|output| {
            let mut writer = JobListWriter::new(output, options)?;
            history.for_each_sorted(order.map(|order| move |job: &Job| order.get_key(job)), |job| writer.add(job))?;
            writer.finish().map_err(engine::Error::from)
        })
    }
}

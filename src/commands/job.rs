//! `jobmeter job`.

use std::ffi::OsString;

use anyhow::Result;
use render::Detail;

use crate::args::parse_job_id;
use crate::invocation::Invocation;

#[derive(clap::Args)]
pub struct JobArgs {
    /// An id, such as 12, 12_3, 12+1 or 12[3], or the job's output file
    pub job: OsString,
    /// Every step and node, however many
    #[arg(long)]
    all: bool,
    /// The job's cluster, if it isn't this one
    #[arg(long, short = 'M')]
    pub cluster: Option<String>,
}

impl JobArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let result = invocation.engine.query_job(&parse_job_id(&self.job)?)?;
        let detail = if self.all { Detail::Full } else { Detail::Summary };
        invocation.write_output(|output| render::write_job_result(output, &result, detail))
    }
}

//! `jobmeter import`.

use std::path::PathBuf;

use anyhow::Result;
use engine::ImportRequest;
use model::units::Count;

use crate::console::print_message;
use crate::invocation::Invocation;

#[derive(clap::Args)]
pub struct ImportArgs {
    /// Files, gzipped or not, directories, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The cluster of the jobs whose records name none
    #[arg(long, short = 'M')]
    cluster: Option<String>,
    /// First set damaged files of the store aside
    #[arg(long)]
    repair: bool,
}

impl ImportArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let Self { paths, cluster, repair } = self;
        let summary = invocation.engine.import(&ImportRequest { paths, cluster, repair })?;
        let effect = if summary.has_changed || summary.record_count == 0 { "into" } else { "that were all known to" };
        let jobs = Count(summary.record_count, "job");
        print_message(format_args!("read {jobs} {effect} {}", summary.store_directory.display()));
        Ok(())
    }
}

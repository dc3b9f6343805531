//! `jobmeter advise`.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use engine::{AdviceQuery, JobSelection, ScriptAdvice};
use render::Format;

use crate::args::FilterArgs;
use crate::console::print_message;
use crate::invocation::Invocation;
use crate::output::replace_file;

const DEFAULT_DAY_COUNT: i64 = 30;

#[derive(clap::Args)]
pub struct AdviseArgs {
    /// Ids, output files, or a directory of those; by default my jobs of the last 30 days
    #[arg(value_name = "JOB")]
    jobs: Vec<OsString>,
    /// Show the change to this script's #SBATCH or #PBS lines as a diff
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Apply that change to the script
    #[arg(long, requires = "script")]
    write: bool,
    /// Only this many kinds of job, the latest first
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    pub filters: FilterArgs,
}

fn advise_script(invocation: &Invocation, selection: &JobSelection, path: &Path, write: bool) -> Result<()> {
    let ScriptAdvice { advice, original, edited } = invocation.engine.query_script_advice(selection, path)?;
    if write && edited != original {
        replace_file(path, |mut file| Ok(file.write_all(&edited)?))?;
    }
    if invocation.format != Format::Table {
        return invocation.write_output(|output| render::write_advice(output, &[advice]));
    }
    render::format_advice_reasons(&advice).into_iter().for_each(print_message);
    let diff = render::format_script_diff(&path.to_string_lossy(), &original, &edited, std::io::stdout().is_terminal());
    invocation.write_output(|output| output.sink.write_all(diff.as_bytes()))?;
    print_message(match (diff.is_empty(), write) {
        (true, _) => "the script needs no change",
        (_, true) => "the script is changed",
        (_, false) => "--write applies this",
    });
    Ok(())
}

impl AdviseArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let selection = self.filters.into_own_selection(&self.jobs, invocation.engine.options(), DEFAULT_DAY_COUNT)?;
        if let Some(path) = &self.script {
            return advise_script(invocation, &selection, path, self.write);
        }
        let advice = invocation.engine.query_advice(&AdviceQuery { selection, limit: self.limit })?;
        invocation.write_output(|output| render::write_advice(output, &advice))
    }
}

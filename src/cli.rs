//! The list of commands, and the choice among them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::args::{SharedArgs, parse_job_id, parse_job_ids};
use crate::commands;
use crate::invocation::Invocation;

const EXAMPLES: &str = "\
Examples:
  jobmeter 12345                         one job, or an array
  jobmeter                               my jobs of the last 7 days
  jobmeter top                           what my running jobs use right now
  jobmeter advise --script job.sh        what to ask for next time
  jobmeter usage --by account --per day  cores per day";

/// What Slurm and PBS jobs really use: CPU time, memory and GPUs
#[derive(Parser)]
#[command(name = "jobmeter", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(override_usage = "jobmeter [OPTIONS] [JOB]...\n       jobmeter [OPTIONS] <COMMAND>")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(Subcommand)]
enum Command {
    /// One job or array: what it asked for, what it used, and what to do about it
    Job(commands::job::JobArgs),
    /// Many jobs, a line each; by default mine, of the last 7 days
    Jobs(commands::jobs::JobsArgs),
    /// What running jobs use right now, for each node and process
    Top(commands::top::TopArgs),
    /// Run a command, and report what it used
    Run(commands::run::RunArgs),
    /// Record a job on all its nodes until it ends, and return at once
    Record(commands::record::RecordArgs),
    /// What to ask for next time
    Advise(commands::advise::AdviseArgs),
    /// Average cores and core-hours, by group and period
    Usage(commands::usage::UsageArgs),
    /// Who and what left the most cores, memory and GPUs idle
    Waste(commands::waste::WasteArgs),
    /// Fill the store from saved scheduler output
    Import(commands::import::ImportArgs),
    /// Fill the store from the scheduler
    Sync(commands::sync::SyncArgs),
    /// The dashboard: your own, or with --site everyone's
    Serve(commands::serve::ServeArgs),
    /// Record every job on this node for a site's server or Prometheus
    Agent(commands::agent::AgentArgs),
    /// Print a link that signs a browser in to the site's dashboard
    Login(commands::login::LoginArgs),
    /// The lines of Slurm's seff, for the scripts that parse them
    Seff(commands::seff::SeffArgs),
    /// What can and can't be measured here, and what would change that
    Doctor,
    /// Print completions for a shell
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a directory
    #[command(hide = true)]
    ManPages { directory: PathBuf },
}

impl Command {
    /// The value of `--cluster`, for the commands that query other clusters.
    fn get_clusters(&self) -> Vec<String> {
        match self {
            Self::Job(commands::job::JobArgs { cluster, .. })
            | Self::Seff(commands::seff::SeffArgs { cluster, .. }) => cluster.iter().cloned().collect(),
            Self::Jobs(commands::jobs::JobsArgs { filters, .. })
            | Self::Advise(commands::advise::AdviseArgs { filters, .. })
            | Self::Usage(commands::usage::UsageArgs { filters, .. })
            | Self::Waste(commands::waste::WasteArgs { filters, .. })
            | Self::Sync(commands::sync::SyncArgs { filters, .. }) => filters.cluster.clone(),
            _ => Vec::new(),
        }
    }
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        let invocation = &Invocation::new(self.shared, self.command.get_clusters());
        match self.command {
            Command::Job(args) => args.run(invocation)?,
            Command::Jobs(args) => args.run(invocation)?,
            Command::Top(args) => args.run(invocation)?,
            Command::Run(args) => return args.run(invocation),
            Command::Record(args) => args.run(invocation)?,
            Command::Advise(args) => args.run(invocation)?,
            Command::Usage(args) => args.run(invocation)?,
            Command::Waste(args) => args.run(invocation)?,
            Command::Import(args) => args.run(invocation)?,
            Command::Sync(args) => args.run(invocation)?,
            Command::Serve(args) => args.run(invocation)?,
            Command::Agent(args) => args.run(invocation)?,
            Command::Login(args) => args.run(invocation)?,
            Command::Seff(args) => return args.run(invocation),
            Command::Doctor => {
                let report = invocation.engine.diagnose()?;
                invocation.write_output(|output| render::write_doctor_report(output, &report))?;
            }
            Command::Completions { shell } => {
                // The generator panics if it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "jobmeter", &mut script);
                invocation.write_output(|output| output.sink.write_all(&script))?;
            }
            Command::ManPages { directory } => {
                clap_mangen::generate_to(Cli::command(), &directory)
                    .with_context(|| directory.display().to_string())?;
            }
        }
        Ok(invocation.get_exit_code())
    }
}

/// Without a command, one job id means `job` and anything else `jobs`. Exits on invalid arguments.
pub fn parse_arguments(arguments: Vec<OsString>) -> Cli {
    let parse_as = |command: &str| {
        Cli::try_parse_from(["jobmeter".into(), command.into()].into_iter().chain(arguments.iter().skip(1).cloned()))
    };
    if arguments.first().and_then(|program| Path::new(program).file_name()).is_some_and(|name| name == "seff") {
        return parse_as("seff").unwrap_or_else(|error| error.exit());
    }
    let error = match Cli::try_parse_from(&arguments) {
        Ok(cli) => return cli,
        Err(error) if error.exit_code() == 0 => error.exit(),
        Err(error) => error,
    };
    let has_command = || arguments.iter().any(|argument| Cli::command().find_subcommand(argument).is_some());
    match (parse_as("job"), parse_as("jobs")) {
        (Ok(cli), _) if matches!(&cli.command, Command::Job(args) if parse_job_id(&args.job).is_ok()) => cli,
        (_, Ok(cli)) if matches!(&cli.command, Command::Jobs(args) if parse_job_ids(&args.jobs).is_ok()) => cli,
        (_, Err(jobs_error)) if !has_command() => jobs_error.exit(),
        _ => error.exit(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_command(line: &str) -> Command {
        parse_arguments(line.split(' ').map(OsString::from).collect()).command
    }

    #[test]
    fn one_job_id_implies_the_job_command() {
        Cli::command().debug_assert();
        for line in ["jobmeter 12", "jobmeter --format json 12_3", "jobmeter slurm-12.out"] {
            assert!(matches!(parse_command(line), Command::Job(_)), "{line}");
        }
    }

    #[test]
    fn anything_else_implies_the_jobs_command() {
        for line in ["jobmeter", "jobmeter 12 13", "jobmeter --user ann", "jobmeter jobs 12"] {
            assert!(matches!(parse_command(line), Command::Jobs(_)), "{line}");
        }
    }
}

//! Queries the accounting database with sacct.

use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::sync::LazyLock;

use model::{Job, Span};

use super::environment::create_command;
use super::formats::DelimitedParser;
use super::table::{Columns, STANDARD_COLUMNS};
use crate::client::HistoryRequest;
use crate::command::{RunningCommand, SHORT_TIMEOUT, get_command_timeout, run_command};
use crate::error::{Error, Result};
use crate::reader::{ChunkParser, Source};
use crate::time_parser::TimeParser;

const MAX_IDS_PER_QUERY: usize = 2000;

/// What a full query requests in addition to [`STANDARD_COLUMNS`].
const EXTRA_COLUMNS: &str =
    "Reason,Suspended,ConsumedEnergyRaw,TRESUsageInMax,TRESUsageInMin,TRESUsageOutTot,AdminComment,WorkDir";

/// Without TRES and QOS columns: sacct reconnects to the database to resolve the names in each of these, which
/// triples its run time. [`Sacct::query_jobs_fast`] relies on the position of the first two columns.
const FAST_COLUMNS: &str = "AllocCPUS,ReqCPUS,JobID,JobIDRaw,Cluster,User,Group,Account,Partition,State,ExitCode,\
    Submit,Start,End,Elapsed,Suspended,Timelimit,NNodes,NTasks,NodeList,ReqMem,TotalCPU,AveCPU,MaxRSS,AveRSS,AveVMSize,\
    AveDiskRead,AveDiskWrite,ConsumedEnergyRaw,AdminComment,JobName,WorkDir";

/// Random, since a user could put any fixed delimiter into a job name.
static DELIMITER: LazyLock<String> = LazyLock::new(|| format!("\x1f{:08x}", RandomState::new().hash_one(0) as u32));

#[derive(Clone, Copy)]
enum ColumnSet {
    Full,
    Fast,
}

#[derive(Clone, Copy)]
pub(super) struct Sacct<'a> {
    /// Empty for the local cluster.
    pub clusters: &'a [String],
    /// The release has the SubmitLine column.
    pub has_submit_line: bool,
}

impl Sacct<'_> {
    /// Every run of `ids`, with its steps.
    pub fn query_jobs(self, ids: &[String]) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for batch in ids.chunks(MAX_IDS_PER_QUERY) {
            jobs.extend(self.parse_output(ColumnSet::Full, &self.run_id_query(ColumnSet::Full, batch)?)?);
        }
        Ok(jobs)
    }

    /// As [`Sacct::query_jobs`], without QOS and TRES. Returns `None` if a job's allocated CPUs differ from its
    /// requested ones, since its memory may then differ from ReqMem too.
    pub fn query_jobs_fast(self, ids: &[String]) -> Result<Option<Vec<Job>>> {
        let output = self.run_id_query(ColumnSet::Fast, ids)?;
        let mut rows = output.lines().filter_map(|line| line.split_once(&*DELIMITER));
        let matches_requests =
            rows.all(|(allocated_cpus, rest)| rest.split(&*DELIMITER).next() == Some(allocated_cpus));
        matches_requests.then(|| self.parse_output(ColumnSet::Fast, &output)).transpose()
    }

    /// Starts a query for the part `span` of `request`.
    pub fn spawn_history_query(self, request: &HistoryRequest, span: Span) -> Result<Source> {
        let mut command = self.create_query(ColumnSet::Full);
        command.args(["-S", &format!("uts{}", span.start.max(1)), "-E", &format!("uts{}", span.end)]);
        if !request.with_steps {
            command.arg("-X");
        }
        if request.users.is_empty() {
            command.arg("-a");
        } else {
            command.args(["-u", &request.users.join(",")]);
        }
        let output = spawn_query(&mut command)?.with_health_check(is_database_responsive);
        Ok(Source::from_reader("sacct", output, Box::new(self.create_parser(ColumnSet::Full))))
    }

    /// The run's original SLUID, or `None` in a release without that column.
    pub fn query_sluid(self, job: &Job) -> Option<String> {
        let raw_id = job.effective_raw_id();
        let arguments = ["-nXPD", "-o", "JobIDRaw,Submit,OriginalSLUID", "-j", raw_id];
        let output = run_command(self.create_base_command().args(arguments), get_command_timeout()).ok()?;
        let row_prefix = format!("{raw_id}|{}|", job.submit?);
        let sluid = output.lines().find_map(|line| line.strip_prefix(&row_prefix))?;
        (!sluid.is_empty() && sluid.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| sluid.into())
    }

    fn format_columns(self, column_set: ColumnSet) -> String {
        let submit_line = if self.has_submit_line { ",SubmitLine" } else { "" };
        match column_set {
            ColumnSet::Full => format!("{STANDARD_COLUMNS},{EXTRA_COLUMNS}{submit_line}"),
            ColumnSet::Fast => format!("{FAST_COLUMNS}{submit_line}"),
        }
    }

    fn create_parser(self, column_set: ColumnSet) -> DelimitedParser {
        // sacct's AveRSS is the mean of the tasks' peaks. In a saved file it may be sstat's, which is a current value.
        let names = self.format_columns(column_set).replace("AveRSS,AveVMSize", "MeanTaskPeak,MeanTaskVirtualPeak");
        DelimitedParser::new(Columns::from_names(names.split(',')), &DELIMITER)
    }

    fn create_base_command(self) -> Command {
        let mut command = create_command("sacct");
        if !self.clusters.is_empty() {
            command.arg(format!("--clusters={}", self.clusters.join(",")));
        }
        command
    }

    /// The caller adds the options that select jobs.
    fn create_query(self, column_set: ColumnSet) -> Command {
        let mut command = self.create_base_command();
        command.args(["-n", "-p", "-D", "--noconvert", &format!("--delimiter={}", *DELIMITER)]);
        command.args(["-o", &self.format_columns(column_set)]);
        command
    }

    fn run_id_query(self, column_set: ColumnSet, ids: &[String]) -> Result<String> {
        spawn_query(self.create_query(column_set).args(["-j", &ids.join(",")]))?.read_stdout()
    }

    fn parse_output(self, column_set: ColumnSet, output: &str) -> Result<Vec<Job>> {
        self.create_parser(column_set).parse(output, &TimeParser::for_utc()).into_command_jobs("sacct")
    }
}

fn spawn_query(command: &mut Command) -> Result<RunningCommand> {
    Ok(RunningCommand::spawn(command, get_command_timeout())?.with_error_parser(parse_error))
}

/// Distinguishes a slow query from an unresponsive database, by a trivial query.
fn is_database_responsive() -> bool {
    run_command(create_command("sacct").args(["-n", "-X", "-j", "1", "-o", "JobID"]), SHORT_TIMEOUT * 2).is_ok()
}

fn parse_error(program: &str, stderr: &str) -> Error {
    let lowercase = stderr.to_ascii_lowercase();
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
    match Error::from_stderr(program, stderr) {
        _ if contains_any(&["accounting storage is disabled"]) => Error::AccountingDisabled,
        _ if contains_any(&["too wide of a date range", "result exceeds size limit"]) => Error::RangeTooWide,
        Error::CommandFailed { message, .. } if contains_any(&["talking to the database", "persistent connection"]) => {
            Error::DatabaseUnreachable(message.rsplit(": ").next().unwrap_or("").into())
        }
        error => error,
    }
}

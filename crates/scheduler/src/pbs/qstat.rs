//! Queries the server for jobs, with qstat and qselect.

use std::process::Command;

use model::{Job, JobRef, runs};

use super::dialect::Dialect;
use super::formats::{QstatTextFormat, TorqueXmlFormat};
use crate::command::{CommandOutput, RunningCommand, get_command_timeout};
use crate::error::{Error, Result};
use crate::reader::ChunkParser;
use crate::time_parser::TimeParser;

const MAX_IDS_PER_QUERY: usize = 500;
/// qstat's errors about one id, after which it still prints the other jobs.
const PER_JOB_ERRORS: [&str; 3] = ["Unknown Job Id", "Job has finished", "Unauthorized Request"];

/// Runs a client command in UTC, since qstat prints local times without their zone.
pub(super) fn run_client_command(program: &str, arguments: &[&str]) -> Result<CommandOutput> {
    RunningCommand::spawn(Command::new(program).env("TZ", "UTC").args(arguments), get_command_timeout())?.read_output()
}

#[derive(Clone, Copy)]
pub(super) struct Qstat {
    pub dialect: Dialect,
    /// Whether to request finished jobs too. Torque lists those that it keeps in any case.
    pub with_history: bool,
}

impl Qstat {
    /// An id without an index may be a plain job or an array, so both forms are requested.
    pub fn query_jobs(self, ids: &[JobRef]) -> Result<Vec<Job>> {
        let mut full_ids = Vec::new();
        for JobRef { number, array_index, server, .. } in ids {
            let suffix = server.as_ref().map_or(String::new(), |server| format!(".{server}"));
            match array_index {
                Some(index) => full_ids.push(format!("{number}[{index}]{suffix}")),
                None => full_ids.extend([format!("{number}{suffix}"), format!("{number}[]{suffix}")]),
            }
        }
        self.query_in_batches(&full_ids.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The jobs of `users`, or of all users if that is empty.
    pub fn list_jobs(self, users: &[String]) -> Result<Vec<Job>> {
        if users.is_empty() {
            return self.run_query(&[]);
        }
        let history_option: &[&str] = if self.with_history && self.dialect == Dialect::Pbs { &["-x"] } else { &[] };
        let mut jobs = match run_client_command("qselect", &[history_option, &["-u", &users.join(",")]].concat()) {
            Ok(output) if output.is_success => self.query_in_batches(&output.stdout.lines().collect::<Vec<_>>())?,
            Ok(output) => return Err(Error::from_stderr("qselect", &output.stderr)),
            Err(Error::Spawn { .. }) => self.run_query(&[])?,
            Err(error) => return Err(error),
        };
        jobs.retain(|job| users.iter().any(|user| job.user == user));
        Ok(jobs)
    }

    fn query_in_batches(self, full_ids: &[&str]) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for batch in full_ids.chunks(MAX_IDS_PER_QUERY) {
            jobs.extend(self.run_query(batch)?);
        }
        runs::merge_duplicates(&mut jobs);
        Ok(jobs)
    }

    /// Without `full_ids`, lists all jobs.
    fn run_query(self, full_ids: &[&str]) -> Result<Vec<Job>> {
        let (parser, options): (&dyn ChunkParser, &[&str]) = match self.dialect {
            Dialect::Torque => (&TorqueXmlFormat, &["-x", "-t"]),
            Dialect::Pbs if self.with_history => (&QstatTextFormat, &["-f", "-t", "-w", "-x"]),
            Dialect::Pbs => (&QstatTextFormat, &["-f", "-t", "-w"]),
        };
        let CommandOutput { stdout, stderr, is_success } = run_client_command("qstat", &[options, full_ids].concat())?;
        if self.with_history && stderr.contains("not configured to maintain job history") {
            return Self { with_history: false, ..self }.run_query(full_ids);
        }
        let is_per_job_error = |line: &str| PER_JOB_ERRORS.iter().any(|phrase| line.contains(phrase));
        if !is_success && (stderr.is_empty() || !stderr.lines().all(is_per_job_error)) {
            return Err(Error::from_stderr("qstat", &stderr));
        }
        parser.parse(&stdout, &TimeParser::for_utc()).into_command_jobs("qstat")
    }
}

//! Queries the controller for jobs that are pending, running or recently ended.

use std::time::Duration;

use model::{Filter, Job, JobRef, runs};

use super::cluster::ClusterContext;
use super::environment::create_command;
use super::formats::KeyValueFormat;
use crate::command::{RunningCommand, get_command_timeout, run_command};
use crate::error::{Error, Result};
use crate::job_ref::parse_job_ref;
use crate::reader::ChunkParser;
use crate::time_parser::TimeParser;

/// `scontrol show job` takes one id or none. Up to this many ids, a query for each is cheaper than one for all jobs.
pub(super) const MAX_SINGLE_JOB_QUERIES: usize = 8;

/// Concurrent `scontrol show job` commands.
pub(super) struct ControllerQuery<'a> {
    context: &'a ClusterContext,
    commands: Vec<RunningCommand>,
}

impl<'a> ControllerQuery<'a> {
    /// The result is a superset of `ids`, or all jobs if `ids` is empty.
    pub fn spawn(context: &'a ClusterContext, ids: &[JobRef], timeout: Duration) -> Result<Self> {
        let spawn_command = |id: Option<&JobRef>| {
            let id = id.map(JobRef::to_string);
            RunningCommand::spawn(create_command("scontrol").args(["-d", "show", "job"]).args(id), timeout)
        };
        let commands = match ids.len() {
            _ if !context.includes_local_cluster() => Vec::new(),
            1..=MAX_SINGLE_JOB_QUERIES => ids.iter().map(Some).map(spawn_command).collect::<Result<_>>()?,
            _ => vec![spawn_command(None)?],
        };
        Ok(Self { context, commands })
    }

    pub fn read_jobs(self) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for mut command in self.commands {
            let output = command.read_output()?;
            let is_unknown_id = output.stderr.contains("Invalid job id") || output.stdout.contains("not found");
            if !output.is_success && !is_unknown_id {
                return Err(Error::from_stderr("scontrol", &output.stderr));
            }
            jobs.extend(KeyValueFormat.parse(&output.stdout, &TimeParser::for_utc()).jobs);
        }
        let cluster = self.context.get_config().map_or("", |config| &config.cluster);
        for job in &mut jobs {
            job.cluster = cluster.into();
        }
        Ok(jobs)
    }
}

/// The controller's records of `ids`, or of all jobs if `ids` is empty.
pub(super) fn query_jobs(context: &ClusterContext, ids: Vec<JobRef>) -> Result<Vec<Job>> {
    let mut jobs = ControllerQuery::spawn(context, &ids, get_command_timeout())?.read_jobs()?;
    let filter = Filter::default().with_ids(ids);
    jobs.retain(|job| filter.matches(job));
    runs::merge_duplicates(&mut jobs);
    Ok(jobs)
}

/// The ids of the running and suspended jobs of `users`.
pub(super) fn list_running_ids(users: &[String]) -> Result<Vec<JobRef>> {
    let arguments = ["-h", "-t", "R,S", "-o", "%A", "-u", &users.join(",")];
    let output = run_command(create_command("squeue").args(arguments), get_command_timeout())?;
    Ok(output.lines().filter_map(parse_job_ref).collect())
}

/// Adds the fields that only the controller has to `database_jobs`. Returns the `controller_jobs` that match none.
pub(super) fn merge_into_database_jobs(database_jobs: &mut [Job], controller_jobs: Vec<Job>) -> Vec<Job> {
    let index_by_raw_id: foldhash::HashMap<_, _> =
        controller_jobs.iter().map(|job| &job.raw_id).zip(0usize..).collect();
    let mut is_matched = vec![false; controller_jobs.len()];
    for job in database_jobs {
        if let Some(&index) = index_by_raw_id.get(&job.raw_id)
            && runs::is_same_run(job, &controller_jobs[index])
        {
            is_matched[index] = true;
            merge_job(job, &controller_jobs[index]);
        }
    }
    controller_jobs.into_iter().zip(is_matched).filter_map(|(job, is_matched)| (!is_matched).then_some(job)).collect()
}

fn merge_job(job: &mut Job, controller_job: &Job) {
    if !job.has_started() && !job.has_ended() {
        *job = runs::merge(controller_job.clone(), std::mem::take(job));
    } else if controller_job.cpu_count == job.cpu_count && controller_job.node_list == job.node_list {
        job.cpu_layout = controller_job.cpu_layout.clone().or(job.cpu_layout.take());
    }
    job.memory_form = controller_job.memory_form.or(job.memory_form);
    if !controller_job.script_path.is_empty() {
        job.script_path = controller_job.script_path.clone();
    }
}

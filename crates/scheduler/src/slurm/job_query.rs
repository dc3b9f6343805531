//! Queries jobs by id, combining the records of the database and the controller.

use std::time::Duration;

use foldhash::HashSet;
use model::{Filter, Job, JobRef, Step, StepKind, hostlist};

use super::cluster::{ClusterContext, get_current_time};
use super::controller::{self, ControllerQuery, MAX_SINGLE_JOB_QUERIES};
use super::sstat;
use crate::command::SHORT_TIMEOUT;
use crate::error::{Error, Result};

/// The database receives a job's end after the controller, so a job that ended this recently may lack its final record.
const FINAL_RECORD_LAG_SECONDS: i64 = 10;
const RETRY_DELAYS_MILLISECONDS: [u64; 4] = [200, 500, 1000, 2000];
/// Larger queries don't wait for final records.
const MAX_JOBS_FOR_RETRY: usize = 100;
/// A step's memory is balanced if its mean task has at least this percentage of its largest task's peak.
const MIN_BALANCED_MEMORY_PERCENT: u64 = 99;
/// A step with less CPU time is idle, so that its distribution over tasks is irrelevant.
const MIN_ACTIVE_CPU_SECONDS: f64 = 2.0;
/// More than one task was active if a step's CPU time exceeds one task's capacity by this factor.
const SINGLE_TASK_CPU_MARGIN: f64 = 1.1;

/// See [`crate::SchedulerClient::query_jobs`].
pub(super) fn query_jobs(context: &ClusterContext, ids: &[JobRef], needs_qos: bool) -> Result<Vec<Job>> {
    let id_strings: Vec<String> = ids.iter().map(JobRef::to_string).collect();
    let filter = Filter::default().with_ids(ids.to_vec());
    let has_controller = context.get_config().is_some();
    let spawn_controller_query = || ControllerQuery::spawn(context, ids, SHORT_TIMEOUT);
    // Run the controller's query concurrently, unless it would list every job.
    let concurrent_query = (has_controller && ids.len() <= MAX_SINGLE_JOB_QUERIES).then(spawn_controller_query);
    let database_result =
        if needs_qos { context.get_sacct().query_jobs(&id_strings) } else { query_without_qos(context, &id_strings) };
    let is_final = database_result
        .as_ref()
        .is_ok_and(|jobs| jobs.len() >= ids.len() && !jobs.iter().any(|job| context.is_recent(job)));
    let mut controller_jobs = Vec::new();
    if has_controller && !is_final {
        let query = concurrent_query.unwrap_or_else(spawn_controller_query);
        controller_jobs = query.and_then(ControllerQuery::read_jobs).unwrap_or_default();
        controller_jobs.retain(|job| filter.matches(job));
    }
    let mut jobs = match database_result {
        Err(Error::AccountingDisabled | Error::Spawn { .. }) if !controller_jobs.is_empty() => Vec::new(),
        result => wait_for_final_records(context, &id_strings, result?, &controller_jobs)?,
    };
    let unmatched_jobs = controller::merge_into_database_jobs(&mut jobs, controller_jobs);
    jobs.extend(unmatched_jobs);
    jobs.retain(|job| filter.matches(job));
    sstat::update_running_steps(&mut jobs);
    context.set_threads_per_core(&mut jobs);
    Ok(jobs)
}

/// Uses sacct's fast query if the TRES columns would add nothing to its result, and otherwise the full one.
fn query_without_qos(context: &ClusterContext, ids: &[String]) -> Result<Vec<Job>> {
    let sacct = context.get_sacct();
    if context.selected_clusters.is_empty()
        && let Some(config) = context.get_config()
        && let Some(jobs) = sacct.query_jobs_fast(ids)?
    {
        let nodes_without_gpus = config.list_nodes_without_gpus();
        let is_complete = |job: &Job| {
            job.has_started()
                && job.has_ended()
                && job.memory_requested_bytes.is_some()
                && !job.steps.iter().any(needs_tres_usage)
                && hostlist::expand(&job.node_list).iter().all(|node| nodes_without_gpus.contains(node))
        };
        if jobs.iter().all(is_complete) {
            return Ok(jobs.into_iter().map(|job| Job { gpu_count: Some(0), ..job }).collect());
        }
    }
    sacct.query_jobs(ids)
}

/// Only the TRES columns reveal a task on another node whose memory wasn't recorded, or one that did all the work.
fn needs_tres_usage(step: &Step) -> bool {
    if step.node_count <= Some(1) || step.kind == StepKind::Extern {
        return false;
    }
    let task_count = step.task_count.unwrap_or(1);
    let balanced_bytes =
        step.max_task_memory_bytes.unwrap_or(1) * u64::from(task_count) / 100 * MIN_BALANCED_MEMORY_PERCENT;
    let task_capacity_seconds =
        f64::from(step.elapsed_seconds.unwrap_or(0)) * f64::from(step.cpu_count.unwrap_or(1)) / f64::from(task_count);
    let is_cpu_time_conclusive = step.cpu_seconds.is_some_and(|seconds| {
        seconds < MIN_ACTIVE_CPU_SECONDS || seconds > SINGLE_TASK_CPU_MARGIN * task_capacity_seconds
    });
    step.total_memory_bytes.unwrap_or(0) < balanced_bytes || !is_cpu_time_conclusive
}

/// Repeats the database query while it lacks the final record of a job that has just ended.
fn wait_for_final_records(
    context: &ClusterContext,
    ids: &[String],
    mut database_jobs: Vec<Job>,
    controller_jobs: &[Job],
) -> Result<Vec<Job>> {
    if controller_jobs.len() > MAX_JOBS_FOR_RETRY {
        return Ok(database_jobs);
    }
    let is_final = |job: &&Job| job.has_ended() && job.steps.iter().all(|step| step.end.is_some());
    let has_just_ended = |job: &&Job| {
        job.has_started() && job.end.is_some_and(|end| end + FINAL_RECORD_LAG_SECONDS > get_current_time())
    };
    for delay in RETRY_DELAYS_MILLISECONDS.map(Duration::from_millis) {
        let final_runs: HashSet<_> =
            database_jobs.iter().filter(is_final).map(|job| (&job.raw_id, job.submit)).collect();
        if controller_jobs.iter().filter(has_just_ended).all(|job| final_runs.contains(&(&job.raw_id, job.submit))) {
            break;
        }
        std::thread::sleep(delay);
        database_jobs = context.get_sacct().query_jobs(ids)?;
    }
    Ok(database_jobs)
}

//! Streams the jobs of a time span from the database, and completes those that a windowed query misses or truncates.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;
use model::{Job, JobRef, Span, Text, runs};

use super::cluster::{ClusterContext, get_current_time};
use super::controller::{self, ControllerQuery};
use super::environment::create_command;
use super::sstat;
use crate::client::HistoryRequest;
use crate::command::{SHORT_TIMEOUT, get_command_timeout, run_command};
use crate::error::{Error, Result};
use crate::job_ref::parse_job_ref;
use crate::reader::{InputOptions, ReadSummary, read_sources};

/// A rejected window of at most this length is an error, and is not halved again.
const MIN_WINDOW_SECONDS: i64 = 600;
/// How long the database may lag behind the controller.
const DATABASE_LAG_SECONDS: i64 = 60;
/// A window that ended at most this long ago contains all steps of a running job.
const CURRENT_WINDOW_TOLERANCE_SECONDS: i64 = 5;

/// What the parser threads collect while the windows are read.
#[derive(Default)]
struct DeferredJobs {
    /// Jobs that cross a window's boundary, and so lack steps.
    truncated_jobs: Vec<Job>,
    /// Other jobs for which the controller may have more fields.
    recent_jobs: Vec<Job>,
    /// For each recent job in any window, by raw id, whether it had started.
    has_started_by_id: HashMap<Text, bool>,
}

pub(super) struct HistoryQuery<'a> {
    pub context: &'a ClusterContext,
    pub request: &'a HistoryRequest,
    /// The length of the shortest window that the database has rejected, shared by a client's queries.
    pub rejected_window_seconds: &'a AtomicI64,
}

impl HistoryQuery<'_> {
    /// See [`crate::SchedulerClient::stream_jobs`].
    pub fn stream_jobs(
        &self,
        prepare: &(dyn Fn(&mut Vec<Job>) + Sync),
        consume: &mut dyn FnMut(Vec<Job>) -> ControlFlow<()>,
    ) -> Result<ReadSummary> {
        let mut summary = ReadSummary { spans: vec![self.request.span], ..ReadSummary::default() };
        let deferred = Mutex::new(DeferredJobs::default());
        let mut windows = vec![self.request.span];
        while let Some(window) = windows.pop() {
            let window_seconds = window.duration_seconds();
            if window_seconds >= self.rejected_window_seconds.load(Ordering::Relaxed) {
                let midpoint = window.start + window_seconds / 2;
                windows.extend([Span { start: midpoint, ..window }, Span { end: midpoint, ..window }]);
                continue;
            }
            let prepare_batch = |jobs: &mut Vec<Job>| {
                self.defer_jobs(jobs, window, &mut deferred.lock().expect("a parser thread panicked"));
                self.context.set_threads_per_core(jobs);
                prepare(jobs);
            };
            let source = self.context.get_sacct().spawn_history_query(self.request, window)?;
            match read_sources(vec![source], &[], &InputOptions::new(TimeZone::UTC), &prepare_batch, consume) {
                Ok(window_summary) => {
                    let is_interrupted = window_summary.is_interrupted;
                    summary.append_messages(window_summary);
                    if is_interrupted {
                        return Ok(summary.into_interrupted());
                    }
                }
                Err(Error::RangeTooWide) if window_seconds > MIN_WINDOW_SECONDS => {
                    self.rejected_window_seconds.store(window_seconds, Ordering::Relaxed);
                    windows.push(window);
                }
                Err(error) => return Err(error),
            }
        }
        let deferred = deferred.into_inner().expect("a parser thread panicked");
        let mut jobs = self.complete_deferred_jobs(deferred.truncated_jobs, deferred.recent_jobs)?;
        if self.request.span.end >= get_current_time() - DATABASE_LAG_SECONDS {
            jobs.extend(self.query_missed_jobs(&deferred.has_started_by_id)?);
        }
        prepare(&mut jobs);
        Ok(if consume(jobs).is_break() { summary.into_interrupted() } else { summary })
    }

    /// Moves the `jobs` that need further queries to `deferred`.
    fn defer_jobs(&self, jobs: &mut Vec<Job>, window: Span, deferred: &mut DeferredJobs) {
        let recent_jobs = jobs.iter().filter(|job| self.context.is_recent(job));
        deferred.has_started_by_id.extend(recent_jobs.map(|job| (job.raw_id.clone(), job.has_started())));
        if !self.request.with_steps {
            return;
        }
        for job in jobs.extract_if(.., |job| crosses_boundary(job, window) || self.context.is_recent(job)) {
            if crosses_boundary(&job, window) {
                deferred.truncated_jobs.push(job);
            } else {
                deferred.recent_jobs.push(job);
            }
        }
    }

    /// Refetches `truncated_jobs` by id, and adds the controller's fields to all jobs.
    fn complete_deferred_jobs(&self, truncated_jobs: Vec<Job>, recent_jobs: Vec<Job>) -> Result<Vec<Job>> {
        let context = self.context;
        let mut ids: Vec<String> = truncated_jobs.iter().map(|job| job.id.to_string()).collect();
        ids.sort_unstable();
        ids.dedup();
        let run_keys: HashSet<_> = truncated_jobs.iter().map(|job| (&job.cluster, &job.raw_id, job.submit)).collect();
        let mut jobs = context.get_sacct().query_jobs(&ids)?;
        jobs.retain(|job| run_keys.contains(&(&job.cluster, &job.raw_id, job.submit)));
        jobs.extend(recent_jobs);
        runs::merge_duplicates(&mut jobs);
        // The CPU layout of a single-node job follows from its CPU count.
        let needs_layout = |job: &&Job| job.node_count > Some(1) && job.has_started() && context.is_recent(job);
        let layout_ids: Vec<JobRef> =
            jobs.iter().filter(needs_layout).filter_map(|job| parse_job_ref(&job.raw_id)).collect();
        if !layout_ids.is_empty() && context.get_config().is_some() {
            let query = ControllerQuery::spawn(context, &layout_ids, get_command_timeout());
            controller::merge_into_database_jobs(
                &mut jobs,
                query.and_then(ControllerQuery::read_jobs).unwrap_or_default(),
            );
        }
        if !self.request.users.is_empty() {
            sstat::update_running_steps(&mut jobs);
        }
        context.set_threads_per_core(&mut jobs);
        Ok(jobs)
    }

    /// The current jobs that no window returned in their current state. The database receives a submission or a
    /// start some seconds late, and a job that is held or has a dependency is in no window.
    fn query_missed_jobs(&self, has_started_by_id: &HashMap<Text, bool>) -> Result<Vec<Job>> {
        if !self.context.includes_local_cluster() || self.context.get_config().is_none() {
            return Ok(Vec::new());
        }
        let mut missed_jobs = list_current_jobs(&self.request.users);
        missed_jobs
            .retain(|id, has_started| has_started_by_id.get(id).is_none_or(|had_started| *has_started && !had_started));
        let pending_ids: Vec<String> =
            missed_jobs.iter().filter(|(_, has_started)| !**has_started).map(|(id, _)| id.to_string()).collect();
        let mut jobs = self.context.get_sacct().query_jobs(&pending_ids)?;
        jobs.retain(|job| !job.has_started() && !job.has_ended() && missed_jobs.remove(&job.raw_id).is_some());
        let remaining_ids: Vec<JobRef> = missed_jobs.keys().filter_map(|id| parse_job_ref(id)).collect();
        if !remaining_ids.is_empty() {
            let controller_jobs = controller::query_jobs(self.context, remaining_ids).unwrap_or_default();
            jobs.extend(controller_jobs.into_iter().filter(|job| missed_jobs.contains_key(&job.raw_id)));
        }
        Ok(jobs)
    }
}

/// For each job that is unfinished or ended within the database's lag, by raw id, whether it has started.
fn list_current_jobs(users: &[String]) -> HashMap<Text, bool> {
    let mut squeue = create_command("squeue");
    squeue.args(["-h", "-t", "all", "-o", "%A %t %e"]);
    if !users.is_empty() {
        squeue.arg(format!("--user={}", users.join(",")));
    }
    let output = run_command(&mut squeue, SHORT_TIMEOUT).unwrap_or_default();
    let jobs = output.lines().filter_map(|line| {
        let [id, state, end] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let ended_before_lag = end.parse().is_ok_and(|end: i64| end < get_current_time() - DATABASE_LAG_SECONDS);
        (matches!(state, "PD" | "R" | "S") || !ended_before_lag).then(|| (id.into(), state != "PD"))
    });
    jobs.collect()
}

/// sacct omits the steps outside its window, and their CPU time.
fn crosses_boundary(job: &Job, window: Span) -> bool {
    let ends_after_window = match job.end {
        Some(end) => end >= window.end,
        None => window.end < get_current_time() - CURRENT_WINDOW_TOLERANCE_SECONDS,
    };
    job.start.is_some_and(|start| start <= window.start || ends_after_window)
}

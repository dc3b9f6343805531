//! Jobs from this machine's scheduler, cached in the user's store.

use foldhash::HashMap;
use model::{Filter, Job, Span, SpanSet};
use store::{CoverageDepth, JobBuffer, StepSelection, Store};

use super::job_source::{HistoryOptions, JobSource};
use crate::context::{self, Context};
use crate::coverage::{extend_imports_to_days, find_best_coverage, find_covered_times, get_time_range};
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::history::{JobHistory, JobSet};
use crate::lookup::{self, FoundRuns, Qos, read_stored_jobs};
use crate::measure::Measurer;
use crate::notice::Notice;

pub(crate) struct LocalSource {
    /// Whether an empty store without a scheduler is an error, rather than an empty history.
    pub requires_data: bool,
}

/// Adds the runs that only their recordings describe. The scheduler's own record of a run's end is preferred.
fn add_recorded_runs(history: &JobHistory, buffer: &mut JobBuffer) -> Result<()> {
    let known: HashMap<_, _> = buffer.iter().map(|job| (job.raw_id.clone(), (job.last_seen(), job.state))).collect();
    for run in history.measurer.list_recorded_runs(0, &history.filter)? {
        let is_known = known.get(&run.raw_id).is_some_and(|&(last_seen, state)| {
            last_seen >= run.start && state.is_some_and(|state| state.has_ended() || !run.has_ended())
        });
        if !is_known {
            buffer.add(run);
        }
    }
    Ok(())
}

/// For a store that cannot be written, and for a scheduler that has no history to put there.
fn fetch_into_memory(
    context: &Context,
    history: &mut JobHistory,
    store: &Store,
    mut fetcher: Fetcher,
    depth: CoverageDepth,
) -> Result<JobBuffer> {
    let scheduler = context.require_scheduler()?;
    let range = get_time_range(&history.filter, context.now);
    let entries = extend_imports_to_days(store.read_coverage().unwrap_or_default(), &context.options.zone);
    let mut buffer = JobBuffer::default();
    if !entries.is_empty() {
        // The scheduler may report a later state.
        buffer.extend(read_stored_jobs(
            store,
            StepSelection::Omit,
            &Filter { states: Vec::new(), ..history.filter.clone() },
        )?);
    }
    let (stored_coverage, notice) = find_best_coverage(&entries, &fetcher.covered_users, range);
    history.notices.extend(notice);
    let mut spans = stored_coverage.as_slice().to_vec();
    if !scheduler.has_job_history() && (!entries.is_empty() || history.measurer.has_recordings()) {
        history.notices.push(Notice::NoJobHistory);
        buffer.extend(scheduler.list_running_jobs(&[], &history.filter.users)?);
        add_recorded_runs(history, &mut buffer)?;
    } else {
        let discard_steps = |jobs: &mut [Job]| jobs.iter_mut().for_each(|job| job.steps = Vec::new());
        spans.extend(fetcher.stream_jobs(store, range, depth, discard_steps, |jobs| {
            buffer.extend(jobs);
            Ok(())
        })?);
    }
    history.coverage = SpanSet::from_iter(spans);
    Ok(buffer)
}

impl JobSource for LocalSource {
    fn find_runs<'a>(&'a self, context: &'a Context, filter: &Filter, qos: Qos) -> Result<FoundRuns<'a>> {
        lookup::find_runs(context, None, filter, qos)
    }

    fn open_history<'a>(
        &'a self,
        context: &'a Context,
        filter: Filter,
        options: HistoryOptions,
    ) -> Result<JobHistory<'a>> {
        context::limit_thread_pool();
        let store = context.open_store()?;
        let range = get_time_range(&filter, context.now);
        let mut users = filter.users.clone();
        let measurer = Measurer::new(context, store.open_recordings().ok(), None);
        let mut history = JobHistory::new(filter, JobSet::Stored(store.clone()), measurer);
        if let Some((scheduler, depth)) = context.get_scheduler().zip(options.fetch_depth) {
            let mut fetcher = Fetcher::new(context, &users, None)?;
            users.clone_from(&fetcher.covered_users);
            if fetcher.is_restricted {
                history.notices.push(Notice::RestrictedByScheduler(users[0].clone()));
            }
            if !scheduler.has_job_history() || store.check_writable().is_err() {
                history.jobs = JobSet::Buffered(fetch_into_memory(context, &mut history, &store, fetcher, depth)?);
                return Ok(history);
            }
            fetcher.fill_gaps(&store, range, depth)?;
            fetcher.refresh_unfinished_jobs(&store)?;
        }
        let entries = extend_imports_to_days(store.read_coverage()?, &context.options.zone);
        if entries.is_empty() && context.get_scheduler().is_none() {
            if history.measurer.has_recordings() {
                let mut buffer = JobBuffer::default();
                add_recorded_runs(&history, &mut buffer)?;
                history.jobs = JobSet::Buffered(buffer);
            } else if self.requires_data {
                return Err(scheduler::Error::NoScheduler.into());
            }
        }
        let (coverage, notice) = find_best_coverage(&entries, &users, range);
        history.notices.extend(notice);
        Ok(JobHistory { coverage, ..history })
    }

    fn has_recent_jobs(&self, context: &Context, recent: Span) -> Result<bool> {
        let mut entries = context.open_store()?.read_coverage()?;
        entries.retain(|entry| entry.depth == CoverageDepth::Imported);
        let imported = find_covered_times(&entries, &[]);
        // Someone who has imported older logs is asking about those.
        Ok(context.get_scheduler().is_some() && (imported.hull().is_none() || imported.overlaps(recent)))
    }
}

//! Finds jobs by id, in the scheduler and the store.

use std::collections::BTreeSet;

use analysis::measurements::Measurements;
use analysis::recorded;
use foldhash::HashMap;
use model::{CpuSource, Filter, Job, JobRef, NodeRecording, Recording, Text, runs};
use store::{StepSelection, Store};

use crate::context::Context;
use crate::error::{JobNotFound, Result};
use crate::live_registry::LiveRegistry;
use crate::measure::Measurer;
use crate::notice::Notice;

/// Whether a lookup must return the QOS, which costs Slurm's database one more call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Qos {
    Required,
    Optional,
}

/// The runs that some ids refer to.
pub(crate) struct FoundRuns<'a> {
    pub runs: Vec<Job>,
    pub measurer: Measurer<'a>,
    /// The samples that a site's server sent, by the run's raw id and start.
    received_samples: HashMap<(Text, Option<i64>), Vec<NodeRecording>>,
}

impl<'a> FoundRuns<'a> {
    pub fn new(runs: Vec<Job>, measurer: Measurer<'a>) -> Self {
        Self { runs, measurer, received_samples: HashMap::default() }
    }

    pub fn push_with_samples(&mut self, run: Job, nodes: Vec<NodeRecording>) {
        if !nodes.is_empty() {
            self.received_samples.insert((run.effective_raw_id().clone(), run.start), nodes);
        }
        self.runs.push(run);
    }

    /// Applies the recording of `run` to it. Call this once for each run.
    pub fn measure(&mut self, run: &mut Job) -> Option<Measurements> {
        let received = self.received_samples.remove(&(run.effective_raw_id().clone(), run.start));
        received
            .and_then(|nodes| recorded::apply_recording(run, Recording { nodes, metadata: Vec::new() }))
            .or_else(|| self.measurer.measure(run))
    }

    /// Keeps the runs that match `filter`. An id without any run that the viewer may see is reported, so that a hidden
    /// job is indistinguishable from an unknown one. It is an error if no id has one.
    pub fn restrict(
        mut self,
        context: &Context,
        filter: &Filter,
        explain: impl Fn(&JobRef) -> JobNotFound,
    ) -> Result<Self> {
        let visible = Filter { viewer: filter.viewer.clone(), ..Filter::default() };
        self.runs.retain(|run| visible.matches(run));
        if let [first, others @ ..] = &find_missing_ids(filter, &self.runs)[..] {
            let mut error = match filter.viewer {
                Some(_) => JobNotFound::NotVisible(first.clone()),
                None => explain(first),
            };
            if !others.is_empty() {
                error = JobNotFound::Several { first: error.into(), other_count: others.len() };
            }
            if self.runs.is_empty() {
                return Err(error.into());
            }
            context.report_failure(error);
        }
        self.runs.retain(|run| filter.matches(run));
        Ok(self)
    }
}

/// A filter of `ids` on the clusters of `filter`, without its other conditions.
pub(crate) fn select_ids(filter: &Filter, ids: Vec<JobRef>) -> Filter {
    Filter { clusters: filter.clusters.clone(), ..Filter::default() }.with_ids(ids)
}

pub(crate) fn read_stored_jobs(store: &Store, steps: StepSelection, filter: &Filter) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    store.scan_jobs(filter, steps, |batch| {
        jobs.extend(batch);
        Result::<()>::Ok(())
    })?;
    Ok(jobs)
}

fn find_missing_ids(filter: &Filter, runs: &[Job]) -> Vec<JobRef> {
    let found: BTreeSet<&JobRef> = runs.iter().flat_map(|run| filter.find_matching_ids(run)).collect();
    filter.ids.iter().filter(|id| !found.contains(id)).cloned().collect()
}

fn lacks_recorded_layout(run: &Job) -> bool {
    run.node_count > Some(1)
        && run.has_started()
        && run.cpu_layout.as_ref().is_none_or(|layout| layout.source != CpuSource::Recorded)
}

/// Adds what the scheduler has discarded: whole jobs, and CPU layouts.
fn add_stored_runs(store: &Store, filter: &Filter, runs: &mut Vec<Job>) -> Result<()> {
    let missing = select_ids(filter, find_missing_ids(filter, runs));
    let without_layout: Vec<&Job> = runs.iter().filter(|run| lacks_recorded_layout(run)).collect();
    let ids = without_layout.iter().map(|run| JobRef::from_number(run.number())).chain(missing.ids.iter().cloned());
    let stored_filter = select_ids(filter, ids.collect());
    if stored_filter.ids.is_empty() {
        return Ok(());
    }
    let mut stored = read_stored_jobs(store, StepSelection::Include, &stored_filter)?;
    stored.retain(|job| {
        missing.find_matching_ids(job).next().is_some() || without_layout.iter().any(|run| runs::is_same_run(run, job))
    });
    runs.append(&mut stored);
    runs::merge_duplicates(runs);
    Ok(())
}

fn collect_runs<'a>(
    context: &'a Context,
    live_registry: Option<&'a LiveRegistry>,
    filter: &Filter,
    qos: Qos,
) -> Result<FoundRuns<'a>> {
    let queried = context.get_scheduler().map(|scheduler| scheduler.query_jobs(&filter.ids, qos == Qos::Required));
    let (mut runs, scheduler_error) = match queried.transpose() {
        Ok(runs) => (runs.unwrap_or_default(), None),
        Err(error) => (Vec::new(), Some(error)),
    };
    runs.iter_mut().for_each(|run| context.apply_accounting(run));
    let store = match context.open_store() {
        Ok(store) => store,
        Err(error) if runs.is_empty() => return Err(scheduler_error.map_or(error, Into::into)),
        Err(error) => {
            context.report_failure(error);
            return Ok(FoundRuns::new(runs, Measurer::without_recordings(context)));
        }
    };
    // A store that cannot be listed has nothing that could be read.
    let recordings = store.open_recordings().ok();
    if recordings.is_some() {
        add_stored_runs(&store, filter, &mut runs)?;
    }
    let measurer = Measurer::new(context, recordings, live_registry);
    let missing = select_ids(filter, find_missing_ids(filter, &runs));
    if let Some(first) = missing.ids.first() {
        runs.extend(measurer.list_recorded_runs(first.number, &missing)?);
    }
    match scheduler_error {
        Some(error) if runs.is_empty() => return Err(error.into()),
        Some(scheduler::Error::AccountingDisabled) | None => {}
        Some(error) => context.notify(Notice::SchedulerUnavailable(error)),
    }
    Ok(FoundRuns::new(runs, measurer))
}

/// The runs that match `filter`, in order of id and time: from the scheduler, else the store, else their recordings.
pub(crate) fn find_runs<'a>(
    context: &'a Context,
    live_registry: Option<&'a LiveRegistry>,
    filter: &Filter,
    qos: Qos,
) -> Result<FoundRuns<'a>> {
    let explain = |id: &JobRef| match context.get_scheduler() {
        Some(scheduler) => JobNotFound::Explained(scheduler.explain_missing_job(id)),
        None if context.options.is_offline => JobNotFound::NotInStore(id.clone()),
        None => JobNotFound::NoScheduler(id.clone()),
    };
    let mut found = collect_runs(context, live_registry, filter, qos)?.restrict(context, filter, explain)?;
    found.runs.sort_by_key(|run| (run.id_sort_key(), run.submit, run.start));
    Ok(found)
}

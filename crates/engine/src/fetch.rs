//! Fetches from the scheduler what the store lacks.

use foldhash::HashSet;
use model::runs::{self, RunIndex};
use model::{Filter, Job, JobRef, ResourceUsage, SECONDS_PER_DAY, Span, SpanSet, State, Text};
use scheduler::{HistoryRequest, SchedulerClient};
use store::{Coverage, CoverageDepth, StepSelection, Store};

use crate::context::{self, Context};
use crate::coverage::find_covered_times;
use crate::error::Result;
use crate::live_registry::LiveRegistry;
use crate::lookup::read_stored_jobs;
use crate::measure::Measurer;
use crate::notice::Progress;

/// How far back the first sync reaches.
const INITIAL_SYNC_SECONDS: i64 = 365 * SECONDS_PER_DAY;
/// For a shorter gap, a first pass without steps saves no time.
const MIN_TWO_PASS_GAP_SECONDS: i64 = 3 * SECONDS_PER_DAY;
/// Events reach the accounting database late, so each fetch overlaps the covered time by this much.
const OVERLAP_SECONDS: i64 = 600;

/// Fetches the jobs of some users, or of all.
pub(crate) struct Fetcher<'a> {
    context: &'a Context,
    scheduler: &'a dyn SchedulerClient,
    live_registry: Option<&'a LiveRegistry>,
    /// Empty for all users.
    requested_users: Vec<String>,
    /// The users whose jobs a fetch is certain to return in full. Empty for all users.
    pub covered_users: Vec<String>,
    /// Other users' jobs were requested, but the scheduler shows only the caller's.
    pub is_restricted: bool,
    cluster: String,
    /// The raw ids of the fetched jobs that have not ended.
    unfinished_ids: HashSet<Text>,
    /// Fetched in the latest pass.
    pub record_count: u64,
}

impl<'a> Fetcher<'a> {
    pub fn new(context: &'a Context, users: &[String], live_registry: Option<&'a LiveRegistry>) -> Result<Self> {
        let scheduler = &**context.require_scheduler()?;
        let caller = collector::get_current_user_name();
        let is_restricted = users != [caller.as_str()] && scheduler.hides_other_users_from(&caller);
        let cluster = match &context.options.clusters[..] {
            [] => scheduler.get_cluster_name().unwrap_or_default(),
            clusters => clusters.join(","),
        };
        Ok(Self {
            context,
            scheduler,
            live_registry,
            requested_users: users.to_vec(),
            covered_users: if is_restricted { vec![caller] } else { users.to_vec() },
            is_restricted,
            cluster,
            unfinished_ids: HashSet::default(),
            record_count: 0,
        })
    }

    /// Streams the jobs of `span` to `consume`, and returns the times that the scheduler covered.
    /// `convert_steps` packs or discards their steps, on the parser's threads.
    pub fn stream_jobs(
        &mut self,
        store: &Store,
        span: Span,
        depth: CoverageDepth,
        convert_steps: fn(&mut [Job]),
        mut consume: impl FnMut(Vec<Job>) -> Result<()>,
    ) -> Result<Vec<Span>> {
        let Self { context, scheduler, .. } = *self;
        let measurer = Measurer::new(context, store.open_recordings().ok(), self.live_registry);
        let prepare = |jobs: &mut Vec<Job>| {
            for job in jobs.iter_mut() {
                context.apply_accounting(job);
                measurer.update_usage(job);
            }
            convert_steps(jobs);
        };
        let request =
            HistoryRequest { span, users: self.requested_users.clone(), with_steps: depth == CoverageDepth::Steps };
        let summary = context::try_stream(
            |consume| scheduler.stream_jobs(&request, &prepare, consume),
            |jobs| {
                self.record_count += jobs.len() as u64;
                let unfinished = jobs.iter().filter(|job| !job.has_ended());
                self.unfinished_ids.extend(unfinished.map(|job| job.effective_raw_id().clone()));
                consume(jobs)
            },
        )?;
        context.report_read_summary(&summary);
        // A window with a malformed record stays uncovered, so that it is fetched and reported again.
        if summary.problem_count > 0 {
            return Ok(Vec::new());
        }
        Ok(summary.spans.iter().map(|covered| covered.intersect(span)).collect())
    }

    /// The times that earlier syncs covered, to at least `depth`.
    fn find_synced_times(&self, store: &Store, depth: CoverageDepth) -> Result<SpanSet> {
        let mut entries = store.read_coverage()?;
        entries.retain(|entry| entry.depth >= depth && entry.cluster == self.cluster);
        Ok(find_covered_times(&entries, &self.covered_users))
    }

    fn plan_windows(&self, store: &Store, span: Span, depth: CoverageDepth) -> Result<Vec<Span>> {
        let now = self.context.now;
        let span = Span { end: span.end.min(now + 1), ..span };
        let mut gaps = self.find_synced_times(store, depth)?.find_gaps(span);
        // What was fetched within the current second may have changed since.
        if span.end > now && gaps.last().is_none_or(|last| last.end < span.end) {
            gaps.push(Span { start: now, ..span });
        }
        let window_seconds = self.scheduler.history_window_seconds().unwrap_or(span.duration_seconds().max(1));
        let split_gap = |gap: Span| {
            let starts = (gap.start..gap.end).step_by(window_seconds as usize);
            starts.map(move |start| Span { start, end: gap.end.min(start + window_seconds) })
        };
        Ok(gaps.into_iter().flat_map(split_gap).collect())
    }

    fn fetch_window(&mut self, store: &Store, window: Span, depth: CoverageDepth) -> Result<()> {
        let mut writer = store.create_writer();
        let overlapping = Span { start: window.start - OVERLAP_SECONDS, ..window };
        let spans = self.stream_jobs(store, overlapping, depth, store::pack_steps, |jobs| Ok(writer.add(jobs)?))?;
        // A window without jobs has no steps to fetch later.
        let depth = if writer.commit()?.record_count == 0 { CoverageDepth::Steps } else { depth };
        let users = match &self.covered_users[..] {
            [] => vec![None],
            users => users.iter().cloned().map(Some).collect(),
        };
        let entries = users.iter().flat_map(|user| {
            spans.iter().map(|&span| Coverage { cluster: self.cluster.clone(), user: user.clone(), depth, span })
        });
        Ok(store.add_coverage(entries.collect())?)
    }

    /// Stores the uncovered parts of `span`. Each window is committed, the latest first, so an interrupted sync keeps
    /// what it has fetched.
    pub fn fill_gaps(&mut self, store: &Store, span: Span, depth: CoverageDepth) -> Result<()> {
        store.remove_future_coverage(jiff::Timestamp::now().as_second() + OVERLAP_SECONDS)?;
        let windows = self.plan_windows(store, span, depth)?;
        let observer = &*self.context.observer;
        let with_steps = depth == CoverageDepth::Steps;
        let result = windows.iter().rev().enumerate().try_for_each(|(fetched_windows, &window)| {
            observer.report_progress(Progress::Fetching { with_steps, fetched_windows, total_windows: windows.len() });
            self.fetch_window(store, window, depth)
        });
        observer.report_progress(Progress::Finished);
        result
    }

    /// Queries the stored jobs that had not ended, unless a window has just returned them.
    pub fn refresh_unfinished_jobs(&self, store: &Store) -> Result<()> {
        let filter = Filter {
            users: self.covered_users.clone(),
            clusters: self.cluster.split(',').map(str::to_owned).collect(),
            ..Filter::unfinished(vec![State::Pending, State::Running, State::Suspended])
        };
        let mut stale_jobs = read_stored_jobs(store, StepSelection::Omit, &filter)?;
        stale_jobs.retain(|job| !self.unfinished_ids.contains(job.effective_raw_id()));
        let ids: Vec<JobRef> =
            stale_jobs.iter().filter_map(|job| scheduler::parse_job_ref(job.effective_raw_id())).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let mut jobs = self.scheduler.query_jobs(&ids, true)?;
        let mut index = RunIndex::default();
        for job in &mut jobs {
            self.context.apply_accounting(job);
            index.insert(job);
        }
        // The scheduler has discarded the remaining ones, so they have ended, with an unknown state and usage.
        stale_jobs
            .retain(|stale| !index.find_candidates(stale).any(|candidate| runs::is_same_run(stale, &jobs[candidate])));
        let close = |job: Job| Job { state: None, end: job.last_seen(), usage: ResourceUsage::default(), ..job };
        jobs.extend(stale_jobs.into_iter().map(close));
        Ok(store.write_jobs(jobs)?)
    }

    /// Fetches all that the store lacks of the time range of `filter`: by default a year, or since the earliest sync.
    pub fn sync(&mut self, store: &Store, filter: &Filter, depth: CoverageDepth) -> Result<()> {
        context::limit_thread_pool();
        let end = filter.until.unwrap_or(i64::MAX).min(self.context.now + 1);
        let earliest_sync =
            self.find_synced_times(store, CoverageDepth::Allocations)?.hull().map_or(end, |hull| hull.start);
        let span = Span { start: filter.since.unwrap_or(earliest_sync.min(end - INITIAL_SYNC_SECONDS)), end };
        let gaps = self.find_synced_times(store, CoverageDepth::Steps)?.find_gaps(span);
        let gap_seconds: i64 = gaps.iter().map(|gap| gap.duration_seconds()).sum();
        // A quick first pass makes `usage` available long before the steps have arrived.
        if depth == CoverageDepth::Steps
            && self.scheduler.has_fast_allocation_query()
            && gap_seconds > MIN_TWO_PASS_GAP_SECONDS
        {
            self.fill_gaps(store, span, CoverageDepth::Allocations)?;
            self.record_count = 0;
        }
        self.fill_gaps(store, span, depth)?;
        self.refresh_unfinished_jobs(store)
    }
}

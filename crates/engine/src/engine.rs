//! The engine: it chooses the source of jobs, and applies the caller's rights to every query.

use std::sync::{Arc, OnceLock};

use analysis::measurements::Measurements;
use analysis::recorded;
use client::{PrometheusClient, SiteClient};
use model::{Filter, Job, JobRef, SECONDS_PER_DAY, Span, Viewer};
use store::JobBuffer;

use crate::context::Context;
use crate::error::{JobNotFound, QueryError, Result};
use crate::history::{JobHistory, JobSet};
use crate::live_registry::LiveRegistry;
use crate::lookup::{FoundRuns, Qos};
use crate::notice::{Notice, Observer};
use crate::options::EngineOptions;
use crate::selection::JobSelection;
use crate::source::{FileSource, HistoryOptions, JobSource, LocalSource, ServerSource, SiteSource};

/// The length of a report without `--since`, today included.
pub(crate) const DEFAULT_REPORT_DAYS: i64 = 30;

/// On whose behalf an engine runs.
pub(crate) enum Caller {
    /// The user who runs this process.
    Local,
    /// The same user, through their own dashboard.
    Dashboard,
    /// A user of a site's server; `viewer` is `None` for one who may see every job.
    Site { viewer: Option<Viewer>, live_registry: Arc<LiveRegistry> },
}

/// Answers the queries of one command or one request.
pub struct Engine {
    pub(crate) context: Context,
    caller: Caller,
    /// Chosen at first use, since `run`, `record` and `import` need none.
    source: OnceLock<Box<dyn JobSource>>,
}

impl Engine {
    /// An engine with the rights of the user who runs this process.
    pub fn new(options: EngineOptions, observer: Arc<dyn Observer>) -> Self {
        Self::for_caller(options, observer, Caller::Local)
    }

    pub(crate) fn for_caller(options: EngineOptions, observer: Arc<dyn Observer>, caller: Caller) -> Self {
        Self { context: Context::new(options, observer), caller, source: OnceLock::new() }
    }

    /// The options that the engine was created with.
    pub fn options(&self) -> &EngineOptions {
        &self.context.options
    }

    /// The time that results refer to.
    pub fn now(&self) -> i64 {
        self.context.now
    }

    /// Whether there is a scheduler to query.
    pub fn has_scheduler(&self) -> bool {
        self.context.get_scheduler().is_some()
    }

    pub(crate) fn get_source(&self) -> &dyn JobSource {
        self.source.get_or_init(|| self.choose_source()).as_ref()
    }

    fn choose_source(&self) -> Box<dyn JobSource> {
        let Context { options, .. } = &self.context;
        if let Caller::Site { live_registry, .. } = &self.caller {
            return Box::new(SiteSource(live_registry.clone()));
        }
        if options.has_input_paths() {
            return Box::new(FileSource);
        }
        let local = LocalSource { requires_data: !options.is_offline && matches!(self.caller, Caller::Local) };
        // A site's server knows only its own cluster.
        if options.is_offline || !options.clusters.is_empty() {
            return Box::new(local);
        }
        let config = self.context.get_config();
        match options.resolve_server_url(config.server.as_deref()).map(|url| SiteClient::new(config, url)) {
            Some(Ok(client)) => Box::new(ServerSource::new(client, local)),
            Some(Err(error)) => {
                self.context.notify(Notice::ServerUnavailable(error));
                Box::new(local)
            }
            None => Box::new(local),
        }
    }

    /// The one place where rights are applied: every query's filter passes through here before it reaches a source.
    pub(crate) fn authorize(&self, filter: Filter) -> Result<Filter> {
        let viewer = match &self.caller {
            Caller::Local => return Ok(Filter { viewer: None, ..filter }),
            Caller::Dashboard => None,
            Caller::Site { viewer, .. } => viewer.clone(),
        };
        let mut ids = Vec::new();
        let mut foreign_id = None;
        for id in &filter.ids {
            match self.to_local_ref(id) {
                Some(local_id) => ids.push(local_id),
                None => foreign_id = Some(id),
            }
        }
        match foreign_id.cloned().map(JobNotFound::ForeignServer) {
            // A filter without ids would match every job.
            Some(error) if ids.is_empty() => return Err(error.into()),
            Some(error) => self.context.report_failure(error),
            None => {}
        }
        Ok(Filter { viewer, ..filter }.with_ids(ids))
    }

    /// An id's server suffix decides whom the scheduler's commands contact, and so whose word on a job's owner counts.
    /// A request must never choose that.
    fn to_local_ref(&self, id: &JobRef) -> Option<JobRef> {
        if id.server.is_some()
            && let Some(scheduler) = self.context.get_scheduler()
        {
            return scheduler.to_local_ref(id);
        }
        Some(JobRef { server: None, ..id.clone() })
    }

    pub(crate) fn resolve_selection(&self, selection: &JobSelection) -> Result<Filter> {
        self.authorize(selection.to_filter(self.context.now, &self.context.options.zone)?)
    }

    /// Every run of `id`, oldest first.
    pub(crate) fn find_job(&self, id: &JobRef) -> Result<FoundRuns<'_>> {
        let clusters = self.context.options.clusters.clone();
        let filter =
            self.resolve_selection(&JobSelection { ids: vec![id.clone()], clusters, ..JobSelection::default() })?;
        let mut found = self.get_source().find_runs(&self.context, &filter, Qos::Optional)?;
        if found.runs.is_empty() {
            return Err(JobNotFound::NotVisible(id.clone()).into());
        }
        found
            .runs
            .sort_by_key(|run| (run.submit, run.has_started() || !run.has_ended(), run.start.unwrap_or(i64::MAX)));
        Ok(found)
    }

    pub(crate) fn open_history(&self, filter: Filter, options: HistoryOptions) -> Result<JobHistory<'_>> {
        if filter.ids.is_empty() {
            return self.get_source().open_history(&self.context, filter, options);
        }
        let found = self.get_source().find_runs(&self.context, &filter, Qos::Required)?;
        let mut buffer = JobBuffer::default();
        buffer.extend(found.runs.into_iter().map(|run| Job { steps: Vec::new(), ..run }));
        Ok(JobHistory::new(filter, JobSet::Buffered(buffer), found.measurer))
    }

    /// As [`Engine::open_history`], for a report that by default covers the last 30 days, or all that the source holds
    /// if that lies elsewhere.
    pub(crate) fn open_report_history(
        &self,
        mut filter: Filter,
        mut options: HistoryOptions,
    ) -> Result<JobHistory<'_>> {
        if filter.since.is_none() {
            let end = filter.until.unwrap_or(self.context.now);
            let days = Span { start: end - (DEFAULT_REPORT_DAYS - 1) * SECONDS_PER_DAY - 1, end };
            let recent = analysis::usage::extend_to_whole_days(days, &self.context.options.zone)
                .map_err(QueryError::TimeOutOfRange)?;
            if self.get_source().has_recent_jobs(&self.context, recent)? {
                filter.since = Some(recent.start);
            } else {
                options.fetch_depth = None;
            }
        }
        self.open_history(filter, options)
    }

    /// Gives the notices of `history` to the observer.
    pub(crate) fn report_notices(&self, history: &JobHistory) {
        history.notices.iter().for_each(|notice| self.context.observer.notify(notice));
    }

    /// Applies the recording of `run`, or else its series in Prometheus, which is too slow for many jobs.
    pub(crate) fn measure_in_detail(&self, found: &mut FoundRuns, run: &mut Job) -> Option<Measurements> {
        found.measure(run).or_else(|| {
            let Context { options, now, .. } = &self.context;
            if options.is_offline
                || (options.prometheus_url.is_none() && !self.get_source().uses_configured_prometheus())
            {
                return None;
            }
            let config = self.context.get_config();
            let url = options.resolve_prometheus_url(config.prometheus.url.as_deref())?;
            let get_cgroup_alias = || self.context.get_scheduler()?.get_cgroup_alias(run);
            let recording = PrometheusClient::new(config, url)
                .and_then(|prometheus| prometheus.fetch_recording(run, *now, get_cgroup_alias))
                .map_err(|error| self.context.notify(Notice::PrometheusUnavailable(error)));
            recorded::apply_recording(run, recording.ok()?)
        })
    }
}

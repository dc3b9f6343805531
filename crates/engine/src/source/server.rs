//! Jobs from a site's server. While that is unavailable, they come from the local source.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use client::{ClientError, SiteClient};
use model::{Filter, JobRef, Span};
use protocol::{Request, ResponseItem};
use store::JobBuffer;

use super::job_source::{HistoryOptions, JobSource};
use super::local::LocalSource;
use crate::context::Context;
use crate::error::{JobNotFound, Result};
use crate::history::{JobHistory, JobSet};
use crate::live_feed::LiveFeed;
use crate::lookup::{FoundRuns, Qos};
use crate::measure::Measurer;
use crate::notice::Notice;

pub(crate) struct ServerSource {
    client: SiteClient,
    fallback: LocalSource,
    /// Set by the first failure, so that a command waits for an unavailable server only once.
    is_unavailable: AtomicBool,
}

impl ServerSource {
    pub fn new(client: SiteClient, fallback: LocalSource) -> Self {
        Self { client, fallback, is_unavailable: AtomicBool::new(false) }
    }

    fn is_available(&self) -> bool {
        !self.is_unavailable.load(Ordering::Relaxed)
    }

    /// Returns false if there was no complete response. The caller must then discard what `consume` was given.
    fn try_query(&self, context: &Context, request: &Request, mut consume: impl FnMut(ResponseItem)) -> Result<bool> {
        if !self.is_available() {
            return Ok(false);
        }
        let mut problems = Vec::new();
        let result = self.client.send_request(request, |item| match item {
            ResponseItem::Problem(problem) => problems.push(problem),
            item => consume(item),
        });
        match result {
            Ok(()) => problems.into_iter().for_each(|problem| context.notify(Notice::SourceProblem(problem))),
            Err(ClientError::JobNotFound(message)) => return Err(JobNotFound::Explained(message).into()),
            Err(error) => {
                self.is_unavailable.store(true, Ordering::Relaxed);
                context.notify(Notice::ServerUnavailable(error));
            }
        }
        Ok(self.is_available())
    }
}

impl JobSource for ServerSource {
    fn find_runs<'a>(&'a self, context: &'a Context, filter: &Filter, qos: Qos) -> Result<FoundRuns<'a>> {
        // The user may have recorded a job on a node without an agent.
        let own_recordings = context.open_store().ok().and_then(|store| store.open_recordings().ok());
        let mut found = FoundRuns::new(Vec::new(), Measurer::new(context, own_recordings, None));
        let mut nodes = Vec::new();
        let is_complete = self.try_query(context, &Request::JobsById(filter.clone()), |item| match item {
            ResponseItem::NodeSamples(node) => nodes.push(node),
            ResponseItem::Run(run) => found.push_with_samples(*run, std::mem::take(&mut nodes)),
            _ => {}
        })?;
        if is_complete { Ok(found) } else { self.fallback.find_runs(context, filter, qos) }
    }

    fn open_history<'a>(
        &'a self,
        context: &'a Context,
        filter: Filter,
        options: HistoryOptions,
    ) -> Result<JobHistory<'a>> {
        let mut buffer = JobBuffer::default();
        let mut spans = Vec::new();
        let mut notices = Vec::new();
        let is_complete = self.try_query(context, &Request::History(filter.clone()), |item| match item {
            ResponseItem::Run(run) => buffer.push(&run),
            ResponseItem::Coverage(span) => spans.push(span),
            ResponseItem::Notice(text) => notices.push(Notice::SourceRemark(text)),
            _ => {}
        })?;
        if !is_complete {
            return self.fallback.open_history(context, filter, options);
        }
        let history = JobHistory::new(filter, JobSet::Buffered(buffer), Measurer::without_recordings(context));
        Ok(JobHistory { coverage: spans.into_iter().collect(), notices, ..history })
    }

    fn has_recent_jobs(&self, _: &Context, _: Span) -> Result<bool> {
        Ok(true)
    }

    fn can_watch(&self, _: &Context) -> bool {
        true
    }

    fn open_live_feed(&self, context: &Context, filter: &Filter, interval: Duration) -> Result<LiveFeed> {
        let mut jobs = Vec::new();
        let is_complete = self.try_query(context, &Request::Running(filter.clone()), |item| {
            if let ResponseItem::Running(job) = item {
                jobs.push(*job);
            }
        })?;
        if is_complete {
            Ok(LiveFeed::Polled { jobs, polled_at: Instant::now() })
        } else {
            self.fallback.open_live_feed(context, filter, interval)
        }
    }

    /// The server queries Prometheus for its users.
    fn uses_configured_prometheus(&self) -> bool {
        !self.is_available()
    }

    fn check_server(&self, context: &Context) -> Result<Option<bool>> {
        let matches_nothing = Filter::default().with_ids(vec![JobRef::from_number(0)]);
        self.try_query(context, &Request::Running(matches_nothing), drop).map(Some)
    }
}

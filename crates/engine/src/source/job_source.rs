//! The interface of a source of jobs.

use std::time::Duration;

use model::{Filter, Span};
use scheduler::input::RequiredField;
use store::CoverageDepth;

use crate::context::Context;
use crate::error::Result;
use crate::history::JobHistory;
use crate::live_feed::LiveFeed;
use crate::lookup::{FoundRuns, Qos};

/// What a command needs of a history.
pub(crate) struct HistoryOptions {
    /// Saved output without one of these is rejected.
    pub required_fields: Vec<RequiredField>,
    /// How much to fetch from the scheduler; `None` uses only what is stored.
    pub fetch_depth: Option<CoverageDepth>,
}

impl HistoryOptions {
    pub fn with_steps(required_fields: Vec<RequiredField>) -> Self {
        Self { required_fields, fetch_depth: Some(CoverageDepth::Steps) }
    }
}

/// Each method returns only jobs that match its `filter`, which carries the viewer's rights.
pub(crate) trait JobSource: Send + Sync {
    /// The runs of `filter.ids`, with their steps. Never returns an empty result for ids that match nothing.
    fn find_runs<'a>(&'a self, context: &'a Context, filter: &Filter, qos: Qos) -> Result<FoundRuns<'a>>;

    /// The jobs of a `filter` without ids.
    fn open_history<'a>(
        &'a self,
        context: &'a Context,
        filter: Filter,
        options: HistoryOptions,
    ) -> Result<JobHistory<'a>>;

    /// Whether a report without `--since` is about the `recent` days, rather than about all that the source holds.
    fn has_recent_jobs(&self, context: &Context, recent: Span) -> Result<bool>;

    /// Whether [`JobSource::open_live_feed`] has anything to query.
    fn can_watch(&self, context: &Context) -> bool {
        context.get_scheduler().is_some()
    }

    /// Starts watching the running jobs of `filter`.
    fn open_live_feed(&self, context: &Context, filter: &Filter, interval: Duration) -> Result<LiveFeed> {
        LiveFeed::start_probes(context, filter, interval)
    }

    /// Whether a job without a recording is looked up in the configured Prometheus.
    fn uses_configured_prometheus(&self) -> bool {
        true
    }

    /// Whether the file that a job names as its script may be read.
    fn may_read_scripts(&self) -> bool {
        true
    }

    /// Whether the site's server responds, or `None` if this source has none.
    fn check_server(&self, _context: &Context) -> Result<Option<bool>> {
        Ok(None)
    }
}

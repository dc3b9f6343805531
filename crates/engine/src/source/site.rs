//! Jobs inside a site's server, whose store a background worker keeps up to date.

use std::sync::Arc;

use model::{Filter, Span};

use super::job_source::{HistoryOptions, JobSource};
use crate::context::Context;
use crate::coverage::{extend_imports_to_days, find_best_coverage, find_covered_times, get_time_range};
use crate::error::Result;
use crate::history::{JobHistory, JobSet};
use crate::live_registry::LiveRegistry;
use crate::lookup::{self, FoundRuns, Qos};
use crate::measure::Measurer;
use crate::notice::Notice;

/// A longer delay of the sync is reported with each result.
const MAX_ACCOUNTING_LAG_SECONDS: i64 = 1800;

pub(crate) struct SiteSource(pub Arc<LiveRegistry>);

impl JobSource for SiteSource {
    fn find_runs<'a>(&'a self, context: &'a Context, filter: &Filter, qos: Qos) -> Result<FoundRuns<'a>> {
        lookup::find_runs(context, Some(&self.0), filter, qos)
    }

    fn open_history<'a>(&'a self, context: &'a Context, filter: Filter, _: HistoryOptions) -> Result<JobHistory<'a>> {
        let store = context.open_store()?;
        let range = get_time_range(&filter, context.now);
        let entries = extend_imports_to_days(store.read_coverage()?, &context.options.zone);
        let (coverage, notice) = match &filter.viewer {
            // The notice of `find_best_coverage` would name other users.
            Some(viewer) => (
                find_covered_times(&entries, &filter.users),
                (filter.users != [viewer.user.as_str()]).then(|| Notice::RestrictedByRights {
                    user: viewer.user.clone(),
                    accounts: viewer.accounts.clone(),
                }),
            ),
            None => find_best_coverage(&entries, &filter.users, range),
        };
        let mut notices = Vec::from_iter(notice);
        let lag_seconds = coverage.hull().map_or(0, |covered| range.end - covered.end);
        if lag_seconds > MAX_ACCOUNTING_LAG_SECONDS && context.get_scheduler().is_some() {
            notices.push(Notice::AccountingLag(lag_seconds));
        }
        let measurer = Measurer::new(context, store.open_recordings().ok(), Some(&self.0));
        Ok(JobHistory { coverage, notices, ..JobHistory::new(filter, JobSet::Stored(store), measurer) })
    }

    fn has_recent_jobs(&self, context: &Context, _: Span) -> Result<bool> {
        Ok(context.get_scheduler().is_some())
    }

    /// A job can name any file as its script, and the server runs as root.
    fn may_read_scripts(&self) -> bool {
        false
    }
}

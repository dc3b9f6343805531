//! `sync`: fills the store from the scheduler.

use std::path::PathBuf;

use foldhash::HashMap;
use model::{Filter, JobRef};
use store::{CoverageDepth, StepSelection, Store};

use crate::engine::Engine;
use crate::error::{QueryError, Result};
use crate::fetch::Fetcher;
use crate::lookup::read_stored_jobs;
use crate::selection::JobSelection;

/// A probe may outlive its job by this long.
const PROBE_GRACE_SECONDS: i64 = 300;

/// The arguments of `sync`.
pub struct SyncRequest {
    /// Only users, clusters and the time range may be set.
    pub selection: JobSelection,
    /// Fetch no steps, which leaves the jobs' usage unknown.
    pub allocated_only: bool,
    /// Move the store's damaged files away first.
    pub repair: bool,
}

/// What a sync did.
pub struct SyncSummary {
    /// The records that were fetched.
    pub record_count: u64,
    /// The scheduler showed only the caller's own jobs.
    pub is_restricted: bool,
    /// Where they were stored.
    pub store_directory: PathBuf,
}

pub(super) fn get_fetch_depth(allocated_only: bool) -> CoverageDepth {
    if allocated_only { CoverageDepth::Allocations } else { CoverageDepth::Steps }
}

fn compact_recordings(store: &Store, now: i64) -> Result<()> {
    let raw_ids = store.open_recordings()?.list_unpacked_raw_ids()?;
    let ids: Vec<JobRef> = raw_ids.iter().filter_map(|id| scheduler::parse_job_ref(id)).collect();
    let runs = if ids.is_empty() {
        Vec::new()
    } else {
        read_stored_jobs(store, StepSelection::Omit, &Filter::default().with_ids(ids))?
    };
    // A requeued job's last run replaces the earlier ones.
    let end_by_raw_id: HashMap<_, _> = runs.iter().map(|run| (run.effective_raw_id().as_str(), run.end)).collect();
    let has_ended =
        |raw_id: &str| matches!(end_by_raw_id.get(raw_id), Some(Some(end)) if end + PROBE_GRACE_SECONDS < now);
    Ok(store.compact_recordings(&has_ended)?)
}

impl Engine {
    /// Fetches what the store lacks, and packs the finished recordings.
    pub fn sync(&self, request: &SyncRequest) -> Result<SyncSummary> {
        let filter = self.resolve_selection(&request.selection)?;
        let store = self.context.open_store()?;
        if (Filter { users: Vec::new(), clusters: Vec::new(), ..filter.clone() }).has_field_conditions() {
            return Err(QueryError::UnsupportedSyncFilter.into());
        }
        if request.repair {
            self.repair_store(&store)?;
        }
        let mut fetcher = Fetcher::new(&self.context, &filter.users, None)?;
        fetcher.sync(&store, &filter, get_fetch_depth(request.allocated_only))?;
        compact_recordings(&store, self.now())?;
        Ok(SyncSummary {
            record_count: fetcher.record_count,
            is_restricted: fetcher.is_restricted,
            store_directory: store.root().into(),
        })
    }
}

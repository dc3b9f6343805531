//! Syncs a site's store at an interval and on demand, at a bounded cost to the scheduler.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use model::Filter;
use store::{CoverageDepth, Store};

use super::running_jobs::RunningJobs;
use crate::context::Context;
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::live_registry::LiveRegistry;

/// However often users ask, the delay after a sync is this multiple of its duration.
const COOLDOWN_FACTOR: u32 = 4;
const MIN_COOLDOWN: Duration = Duration::from_secs(1);
/// How long a request waits for a sync.
const SYNC_WAIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
struct CompletedSync {
    duration: Duration,
    cooldown_end: Instant,
}

#[derive(Default)]
struct SyncState {
    latest: Option<CompletedSync>,
    is_requested: bool,
    running_jobs: Arc<RunningJobs>,
}

pub(crate) struct SyncWorker {
    has_scheduler: bool,
    state: Mutex<SyncState>,
    state_changed: Condvar,
}

fn sync_store(context: &Context, store: &Store, live_registry: &LiveRegistry) -> Result<()> {
    let Some(scheduler) = context.get_scheduler() else { return Ok(()) };
    let mut fetcher = Fetcher::new(context, &[], Some(live_registry))?;
    if scheduler.has_job_history() {
        return fetcher.sync(store, &Filter::default(), CoverageDepth::Steps);
    }
    store.write_jobs(scheduler.list_running_jobs(&[], &[])?)?;
    fetcher.refresh_unfinished_jobs(store)
}

impl SyncWorker {
    pub fn new(has_scheduler: bool) -> Self {
        Self { has_scheduler, state: Mutex::default(), state_changed: Condvar::new() }
    }

    fn lock_state(&self) -> MutexGuard<'_, SyncState> {
        self.state.lock().expect("no thread panics with the lock")
    }

    pub fn get_running_jobs(&self) -> Arc<RunningJobs> {
        self.lock_state().running_jobs.clone()
    }

    fn sync(&self, context: &Context, live_registry: &LiveRegistry) -> Result<()> {
        let store = context.open_store()?;
        // A failed sync may still have stored some windows.
        let synced = sync_store(context, &store, live_registry);
        let running_jobs = RunningJobs::load(&store)?.into();
        self.lock_state().running_jobs = running_jobs;
        synced
    }

    /// Syncs once and gives the result to `report`, then blocks until the next sync is due.
    pub fn run_cycle(
        &self,
        context: &Context,
        live_registry: &LiveRegistry,
        interval: Duration,
        report: impl FnOnce(Result<()>),
    ) {
        let started_at = Instant::now();
        report(self.sync(context, live_registry));
        let mut state = self.lock_state();
        // The first sync may fetch a year, which predicts nothing about the next.
        let duration = if state.latest.is_some() { started_at.elapsed() } else { Duration::ZERO };
        let cooldown = (duration * COOLDOWN_FACTOR).max(MIN_COOLDOWN);
        state.latest = Some(CompletedSync { duration, cooldown_end: Instant::now() + cooldown });
        state.is_requested = false;
        drop(state);
        self.state_changed.notify_all();
        std::thread::sleep(cooldown);
        let remaining = interval.saturating_sub(cooldown);
        drop(self.state_changed.wait_timeout_while(self.lock_state(), remaining, |state| !state.is_requested));
    }

    fn is_stale(&self, state: &SyncState, at: Instant) -> bool {
        state.latest.is_none_or(|latest| self.has_scheduler && latest.cooldown_end < at)
    }

    /// Starts a sync, unless the cooldown after the latest one still lasts.
    pub fn request_sync(&self) {
        let mut state = self.lock_state();
        if self.is_stale(&state, Instant::now()) {
            state.is_requested = true;
            self.state_changed.notify_all();
        }
    }

    /// As [`SyncWorker::request_sync`], and waits for the sync if that usually takes seconds.
    pub fn wait_for_sync(&self) {
        let requested_at = Instant::now();
        self.request_sync();
        let state = self.lock_state();
        if state.latest.is_none_or(|latest| latest.duration < SYNC_WAIT_TIMEOUT) {
            drop(
                self.state_changed
                    .wait_timeout_while(state, SYNC_WAIT_TIMEOUT, |state| self.is_stale(state, requested_at)),
            );
        }
    }
}

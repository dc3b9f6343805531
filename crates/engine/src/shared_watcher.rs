//! The running jobs of a personal dashboard. Its requests share one set of probes, which runs only while they poll.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use model::LiveJob;

use crate::commands::top::LiveView;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::notice::LogObserver;
use crate::options::EngineOptions;
use crate::selection::JobSelection;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(3);
const PUBLISH_INTERVAL: Duration = Duration::from_millis(500);
/// The probes stop after this long without a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// Nodes that respond later appear at the page's next refresh.
const FIRST_SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(3);

type JobsResult = Result<Vec<LiveJob>, Arc<Error>>;

#[derive(Default)]
struct WatchState {
    /// `None` while no thread watches.
    requested_at: Option<Instant>,
    jobs: Option<JobsResult>,
}

#[derive(Default)]
pub(crate) struct SharedWatcher {
    state: Mutex<WatchState>,
    jobs_published: Condvar,
}

impl SharedWatcher {
    /// Returns whether the watching thread should continue.
    fn publish(&self, jobs: JobsResult) -> bool {
        let mut state = self.state.lock().expect("no thread panics with the lock");
        state.requested_at.take_if(|requested_at| jobs.is_err() || requested_at.elapsed() > IDLE_TIMEOUT);
        state.jobs = Some(jobs);
        self.jobs_published.notify_all();
        state.requested_at.is_some()
    }

    fn watch(&self, options: EngineOptions) -> Result<()> {
        let started_at = Instant::now();
        let engine = Engine::new(options, Arc::new(LogObserver));
        let own_jobs = JobSelection { users: vec![collector::get_current_user_name()], ..JobSelection::default() };
        let mut view = LiveView::open(&engine, engine.resolve_selection(&own_jobs)?, SAMPLE_INTERVAL)?;
        view.wait_until_complete(FIRST_SNAPSHOT_TIMEOUT.saturating_sub(started_at.elapsed()));
        while self.publish(Ok(view.jobs().to_vec())) {
            std::thread::sleep(PUBLISH_INTERVAL);
            view.update(Duration::ZERO);
        }
        Ok(())
    }

    /// Blocks for the first snapshot if the probes are not running.
    pub fn get_jobs(self: &Arc<Self>, options: &EngineOptions) -> Result<Vec<LiveJob>> {
        let mut state = self.state.lock().expect("no thread panics with the lock");
        if state.requested_at.replace(Instant::now()).is_none() {
            state.jobs = None;
            let watcher = self.clone();
            let options = options.clone();
            std::thread::spawn(move || {
                if let Err(error) = watcher.watch(options) {
                    watcher.publish(Err(error.into()));
                }
            });
        }
        let state = self.jobs_published.wait_while(state, |state| state.jobs.is_none());
        let jobs = state.expect("no thread panics with the lock").jobs.clone();
        jobs.expect("the wait ends only with jobs").map_err(Error::Shared)
    }
}

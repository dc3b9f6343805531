//! The state that a server keeps between requests.

use std::ops::Range;
use std::sync::Arc;

use config::ServeConfig;
use jiff::tz::TimeZone;
use model::Filter;

use crate::context;
use crate::engine::{Caller, Engine};
use crate::error::Result;
use crate::notice::{Notice, Observer};
use crate::options::EngineOptions;
use crate::selection::JobSelection;
use crate::shared_watcher::SharedWatcher;
use crate::site::{RunningPage, Site};

enum Scope {
    Personal(Arc<SharedWatcher>),
    Site(Arc<Site>),
}

/// Creates an engine for each request of a server. Its options are the server's own: no request can change them.
pub struct Service {
    options: EngineOptions,
    scope: Scope,
}

impl Service {
    /// A dashboard with the rights of the user who runs this process.
    pub fn new_personal(options: EngineOptions) -> Self {
        context::limit_thread_pool();
        Self { options, scope: Scope::Personal(Arc::default()) }
    }

    /// Starts a site's background work. Fails if the store is not writable.
    pub fn start_site(options: EngineOptions, settings: &ServeConfig) -> Result<Self> {
        context::limit_thread_pool();
        let site = Arc::new(Site::open(&options, settings)?);
        site.start_workers(&options, settings);
        Ok(Self { options, scope: Scope::Site(site) })
    }

    /// `None` for a personal dashboard.
    pub fn site(&self) -> Option<&Site> {
        match &self.scope {
            Scope::Personal(_) => None,
            Scope::Site(site) => Some(site),
        }
    }

    /// The server's zone, for a request that names none.
    pub fn zone(&self) -> &TimeZone {
        &self.options.zone
    }

    /// An engine with the rights of the authenticated `user`. May block on the name service.
    pub fn create_engine(&self, user: &str, zone: TimeZone, observer: Arc<dyn Observer>) -> Engine {
        let caller = match &self.scope {
            Scope::Personal(_) => Caller::Dashboard,
            Scope::Site(site) => {
                Caller::Site { viewer: site.access.get_viewer(user), live_registry: site.live_registry.clone() }
            }
        };
        Engine::for_caller(EngineOptions { zone, ..self.options.clone() }, observer, caller)
    }

    /// Has a site's store synced soon, without waiting for that.
    pub fn request_sync(&self) {
        if let Some(site) = self.site() {
            site.sync_worker.request_sync();
        }
    }

    /// Has a site's store synced, and waits a few seconds at most for that.
    pub fn wait_for_sync(&self) {
        if let Some(site) = self.site() {
            site.sync_worker.wait_for_sync();
        }
    }

    /// The `range` of the running jobs that `selection` matches and the user of `engine` may see.
    pub fn list_running_jobs(
        &self,
        engine: &Engine,
        selection: &JobSelection,
        range: Range<usize>,
    ) -> Result<RunningPage> {
        self.select_running_jobs(engine, &engine.resolve_selection(selection)?, range)
    }

    pub(crate) fn select_running_jobs(
        &self,
        engine: &Engine,
        filter: &Filter,
        range: Range<usize>,
    ) -> Result<RunningPage> {
        let mut jobs = match &self.scope {
            Scope::Site(site) => {
                return Ok(site.sync_worker.get_running_jobs().select(filter, range, |mut job| {
                    job.update_elapsed(engine.now());
                    site.live_registry.get_live_job(&engine.context, job)
                }));
            }
            Scope::Personal(watcher) if engine.get_source().can_watch(&engine.context) => {
                watcher.get_jobs(&self.options)?
            }
            Scope::Personal(_) => {
                engine.context.notify(Notice::NoLiveSource);
                Vec::new()
            }
        };
        jobs.retain(|live| filter.matches(&live.job));
        let total_count = jobs.len();
        Ok(RunningPage { jobs: jobs.into_iter().take(range.end).skip(range.start).collect(), total_count })
    }
}

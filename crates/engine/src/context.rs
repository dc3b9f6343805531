//! The resources that one command or request uses, each opened when it is first needed.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use config::Config;
use foldhash::HashMap;
use model::Job;
use scheduler::SchedulerClient;
use scheduler::input::{InputOptions, ReadSummary, RequiredField};
use store::Store;

use crate::error::{Error, QueryError, Result};
use crate::notice::{Notice, Observer};
use crate::options::EngineOptions;

/// Login nodes are shared.
const MAX_THREADS: usize = 8;

pub(crate) struct Context {
    pub options: EngineOptions,
    /// Fixed, so that all parts of a result refer to one time.
    pub now: i64,
    pub observer: Arc<dyn Observer>,
    scheduler: OnceLock<Option<Arc<dyn SchedulerClient>>>,
    config: OnceLock<Config>,
    /// The name service may be remote, and a sync checks the owner of every recording.
    user_names: Mutex<HashMap<u32, Option<String>>>,
}

impl Context {
    pub fn new(options: EngineOptions, observer: Arc<dyn Observer>) -> Self {
        Self {
            options,
            now: jiff::Timestamp::now().as_second(),
            observer,
            scheduler: OnceLock::new(),
            config: OnceLock::new(),
            user_names: Mutex::default(),
        }
    }

    fn is_scheduler_disabled(&self) -> bool {
        self.options.is_offline || self.options.has_input_paths()
    }

    /// Returns `None` if there is no scheduler, or the options disable it.
    pub fn get_scheduler(&self) -> Option<&Arc<dyn SchedulerClient>> {
        if self.is_scheduler_disabled() {
            return None;
        }
        self.scheduler
            .get_or_init(|| scheduler::detect_client(self.options.scheduler, &self.options.clusters).ok())
            .as_ref()
    }

    pub fn require_scheduler(&self) -> Result<&Arc<dyn SchedulerClient>> {
        if self.is_scheduler_disabled() {
            return Err(QueryError::SchedulerDisabled.into());
        }
        Ok(self.get_scheduler().ok_or(scheduler::Error::NoScheduler)?)
    }

    /// A query can do without the site's settings, so an invalid file is only reported.
    pub fn get_config(&self) -> &Config {
        self.config.get_or_init(|| {
            Config::load().unwrap_or_else(|error| {
                self.notify(Notice::InvalidConfig(error));
                Config::default()
            })
        })
    }

    pub fn open_store(&self) -> Result<Store> {
        let directory = self.options.store_directory.clone().or_else(find_default_store_directory);
        Ok(Store::open(&directory.ok_or(Error::NoStoreDirectory)?, scheduler::KINDS)?)
    }

    pub fn get_input_options(&self, required_fields: Vec<RequiredField>) -> InputOptions {
        InputOptions {
            time_zone: self.options.zone.clone(),
            date_order: self.options.date_order,
            sacct_format: self.options.sacct_format.clone(),
            delimiter: self.options.delimiter.clone(),
            required_fields,
        }
    }

    /// Computes what `job` used from its steps.
    pub fn apply_accounting(&self, job: &mut Job) {
        let profile = self.get_scheduler().and_then(|scheduler| scheduler.get_accounting_profile(job));
        analysis::accounting::compute_usage(job, profile.as_ref());
    }

    /// Whether data that an agent attributed to `owner_uid` is known to be of another user than `job`'s.
    pub fn has_other_owner(&self, job: &Job, owner_uid: Option<u32>) -> bool {
        // A scheduler that cannot resolve a uid reports the number.
        let Some(uid) = owner_uid.filter(|&uid| !job.user.is_empty() && job.user.parse() != Ok(uid)) else {
            return false;
        };
        let mut names = self.user_names.lock().expect("no thread panics with the lock");
        names
            .entry(uid)
            .or_insert_with(|| collector::find_user_name(uid))
            .as_ref()
            .is_some_and(|name| *name != job.user)
    }

    pub fn notify(&self, notice: Notice) {
        self.observer.notify(&notice);
    }

    /// The query continues without the part that failed.
    pub fn report_failure(&self, error: impl Into<Error>) {
        self.notify(Notice::PartialFailure(error.into()));
    }

    pub fn report_read_summary(&self, summary: &ReadSummary) {
        for note in &summary.notes {
            self.notify(Notice::SourceRemark(note.clone()));
        }
        for problem in &summary.problems {
            self.notify(Notice::SourceProblem(problem.clone()));
        }
        if summary.problem_count > summary.problems.len() {
            self.notify(Notice::MoreMalformedRecords(summary.problem_count - summary.problems.len()));
        }
    }
}

fn find_default_store_directory() -> Option<PathBuf> {
    let data_home = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(data_home.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("jobmeter"))
}

/// Call this before a scan of the store. It starts threads, so the lookup of one job does without it.
pub(crate) fn limit_thread_pool() {
    let thread_count = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    // It fails only if the pool exists already.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build_global();
}

/// Runs a scheduler's `stream` into a fallible `consume`, whose first error stops it and is returned.
pub(crate) fn try_stream(
    stream: impl FnOnce(&mut dyn FnMut(Vec<Job>) -> ControlFlow<()>) -> scheduler::Result<ReadSummary>,
    mut consume: impl FnMut(Vec<Job>) -> Result<()>,
) -> Result<ReadSummary> {
    let mut consumed = Ok(());
    let summary = stream(&mut |jobs| {
        consumed = consume(jobs);
        if consumed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    consumed.and_then(|()| Ok(summary?))
}

//! What a site's requests and background threads share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use config::ServeConfig;
use protocol::{Receipt, Report};
use store::Chunk;

use super::access::AccessPolicy;
use super::ingester::SampleIngester;
use super::maintenance::{self, STREAM_IDLE_TIMEOUT};
use super::sync_worker::SyncWorker;
use crate::context::Context;
use crate::error::{QueryError, Result};
use crate::live_registry::LiveRegistry;
use crate::notice::LogObserver;
use crate::options::EngineOptions;

const ROLE_REFRESH_INTERVAL: Duration = Duration::from_mins(1);
/// With more nodes than this, each is told to report less than once a second.
const MAX_REPORTS_PER_SECOND: usize = 300;

/// A running site: it stores the agents' reports, and keeps the store in sync with the scheduler.
pub struct Site {
    /// The store's directory, which also holds the server's generated private key.
    pub store_directory: PathBuf,
    pub(crate) access: AccessPolicy,
    pub(crate) live_registry: Arc<LiveRegistry>,
    pub(crate) sync_worker: SyncWorker,
    ingester: SampleIngester,
}

/// Logs a recurring task's error when it changes, and its recovery.
fn create_failure_logger(task: &'static str) -> impl FnMut(Result<()>) {
    let mut previous_error = None;
    move |result| {
        let error = result.err().map(|error| error.to_string());
        match &error {
            _ if error == previous_error => {}
            Some(error) => tracing::warn!("{task} fails: {error}"),
            None => tracing::info!("{task} works again"),
        }
        previous_error = error;
    }
}

impl Site {
    /// Fails if the store is not writable.
    pub(crate) fn open(options: &EngineOptions, settings: &ServeConfig) -> Result<Self> {
        let context = Context::new(options.clone(), Arc::new(LogObserver));
        let store = context.open_store()?;
        store.check_writable()?;
        Ok(Self {
            store_directory: store.root().into(),
            access: AccessPolicy::new(settings.clone()),
            live_registry: Arc::default(),
            sync_worker: SyncWorker::new(context.get_scheduler().is_some()),
            ingester: SampleIngester::start(store),
        })
    }

    /// Starts a thread that repeats `cycle` with a fresh context, so that it sees changes of the scheduler's settings.
    fn repeat(self: &Arc<Self>, options: &EngineOptions, mut cycle: impl FnMut(&Self, &Context) + Send + 'static) {
        let site = self.clone();
        let options = options.clone();
        std::thread::spawn(move || {
            loop {
                cycle(&site, &Context::new(options.clone(), Arc::new(LogObserver)));
            }
        });
    }

    pub(crate) fn start_workers(self: &Arc<Self>, options: &EngineOptions, settings: &ServeConfig) {
        let sync_interval = Duration::from_secs(settings.sync_seconds.into());
        let mut log_sync = create_failure_logger("the sync");
        self.repeat(options, move |site, context| {
            site.sync_worker.run_cycle(context, &site.live_registry, sync_interval, &mut log_sync);
        });

        let sample_retention = Duration::from_hours(24) * settings.keep_samples_days;
        let mut log_compaction = create_failure_logger("packing the recordings");
        self.repeat(options, move |site, context| {
            log_compaction(maintenance::compact_recordings(context, &site.ingester, sample_retention));
            std::thread::sleep(STREAM_IDLE_TIMEOUT);
        });

        let mut log_roles = create_failure_logger("querying the admins and coordinators");
        self.repeat(options, move |site, context| {
            if let Some(scheduler) = context.get_scheduler() {
                log_roles(scheduler.get_roles().map(|roles| site.access.set_roles(roles)).map_err(Into::into));
            }
            std::thread::sleep(ROLE_REFRESH_INTERVAL);
        });
    }

    /// Takes an agent's report without blocking. `acknowledge` is called once its chunks are on disk, or have failed.
    pub fn submit_report(
        &self,
        report: Report,
        acknowledge: impl FnOnce(Result<Receipt, Arc<store::Error>>) + Send + 'static,
    ) -> Result<(), QueryError> {
        let to_stored = |protocol::Chunk { raw_id, node, stream_id, offset, frames }| Chunk {
            raw_id,
            node,
            stream_id,
            offset,
            frames,
        };
        let chunks: Vec<Chunk> = report.chunks.into_iter().map(to_stored).collect();
        if let Some(chunk) = chunks.iter().find(|chunk| !chunk.is_well_formed()) {
            return Err(QueryError::MalformedChunk { raw_id: chunk.raw_id.clone(), node: chunk.node.clone() });
        }
        let node_count = self.live_registry.update_node(&report.node, report.jobs);
        let min_interval_ms = (node_count * 1000 / MAX_REPORTS_PER_SECOND) as u32;
        let to_receipt = move |broken_stream_ids| Receipt { broken_stream_ids, min_interval_ms };
        if chunks.is_empty() {
            acknowledge(Ok(to_receipt(Vec::new())));
        } else {
            self.ingester.submit(chunks, move |result| acknowledge(result.map(to_receipt)));
        }
        Ok(())
    }
}

//! `import`: fills the store from saved scheduler output.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use model::Job;
use scheduler::input::{self, RequiredField, Source};
use store::{Coverage, CoverageDepth, Store};

use crate::context;
use crate::engine::Engine;
use crate::error::Result;
use crate::notice::{Notice, Progress};

/// The arguments of `import`.
pub struct ImportRequest {
    /// Files, directories, or `-` for standard input.
    pub paths: Vec<PathBuf>,
    /// The cluster of the jobs whose records name none.
    pub cluster: Option<String>,
    /// Move the store's damaged files away first.
    pub repair: bool,
}

/// What an import did.
pub struct ImportSummary {
    /// The records that were read.
    pub record_count: u64,
    /// False if the store had all of them already.
    pub has_changed: bool,
    /// Where they were stored.
    pub store_directory: PathBuf,
}

impl Engine {
    pub(super) fn repair_store(&self, store: &Store) -> Result<()> {
        store.repair()?.into_iter().for_each(|path| self.context.notify(Notice::FileQuarantined(path)));
        Ok(())
    }

    /// Stores the jobs of `request.paths`: all of them, or after an error none.
    pub fn import(&self, request: &ImportRequest) -> Result<ImportSummary> {
        let store = self.context.open_store()?;
        let mut sources = Source::from_paths(&request.paths)?;
        if request.repair {
            self.repair_store(&store)?;
        }
        let bytes_read = Arc::new(AtomicU64::new(0));
        let total_bytes = sources.iter().map(Source::size_bytes).sum();
        sources.iter_mut().for_each(|source| source.set_progress_counter(bytes_read.clone()));
        let cluster = request.cluster.clone().unwrap_or_default();
        let prepare = |jobs: &mut Vec<Job>| {
            for job in jobs.iter_mut() {
                // A file may be of another cluster, or from before this one's settings changed.
                analysis::accounting::compute_usage(job, None);
                if job.cluster.is_empty() {
                    job.cluster = cluster.as_str().into();
                }
            }
            store::pack_steps(jobs);
        };
        let observer = &self.context.observer;
        let options = self.context.get_input_options(vec![RequiredField::Submit]);
        let mut writer = store.create_writer();
        let result = context::try_stream(
            |consume| input::read(sources, &options, &prepare, consume),
            |jobs| {
                observer
                    .report_progress(Progress::Reading { bytes_read: bytes_read.load(Ordering::Relaxed), total_bytes });
                Ok(writer.add(jobs)?)
            },
        );
        let result = result.and_then(|summary| Ok((summary, writer.commit()?)));
        observer.report_progress(Progress::Finished);
        let (summary, written) = result?;
        if written.record_count > 0 {
            let to_coverage =
                |&span| Coverage { cluster: cluster.clone(), user: None, depth: CoverageDepth::Imported, span };
            store.add_coverage(summary.spans.iter().map(to_coverage).collect())?;
        }
        self.context.report_read_summary(&summary);
        if written.missing_submit_count > 0 {
            self.context.notify(Notice::RecordsWithoutSubmitTime(written.missing_submit_count));
        }
        Ok(ImportSummary {
            record_count: written.record_count,
            has_changed: written.has_changed,
            store_directory: store.root().into(),
        })
    }
}

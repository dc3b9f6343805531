//! Keeps a site's store small: packs the finished streams, and downsamples old recordings.

use std::time::Duration;

use model::Filter;
use store::{StepSelection, Store};

use super::ingester::SampleIngester;
use crate::context::Context;
use crate::error::Result;
use crate::lookup::read_stored_jobs;
use crate::measure::Measurer;

/// A stream without a chunk for this long is packed.
pub(crate) const STREAM_IDLE_TIMEOUT: Duration = Duration::from_mins(10);

/// Puts the recordings that arrived after their jobs' last sync into the stored figures.
fn store_recorded_totals(context: &Context, store: &Store, raw_ids: &[String]) -> Result<()> {
    let ids = raw_ids.iter().filter_map(|id| scheduler::parse_job_ref(id)).collect();
    let measurer = Measurer::new(context, Some(store.open_recordings()?), None);
    let mut jobs = read_stored_jobs(store, StepSelection::Omit, &Filter::default().with_ids(ids))?;
    jobs.retain_mut(|job| {
        let stored_usage = job.usage.clone();
        let stored_layout = job.cpu_layout.clone();
        job.has_ended()
            && measurer.measure(job).is_some()
            && (job.usage != stored_usage || job.cpu_layout != stored_layout)
    });
    Ok(store.write_jobs(jobs)?)
}

pub(crate) fn compact_recordings(
    context: &Context,
    ingester: &SampleIngester,
    sample_retention: Duration,
) -> Result<()> {
    let store = context.open_store()?;
    for directory in store.list_recording_directories()? {
        let raw_ids = store.list_idle_streams(&directory, STREAM_IDLE_TIMEOUT)?;
        if !raw_ids.is_empty() {
            store_recorded_totals(context, &store, &raw_ids)?;
            let _paused = ingester.pause();
            store.compact_streams(&directory, STREAM_IDLE_TIMEOUT, &raw_ids)?;
        }
    }
    Ok(store.downsample_recordings(sample_retention, &analysis::segments::downsample)?)
}

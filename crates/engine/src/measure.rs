//! Applies recordings to the jobs that they belong to.

use analysis::measurements::Measurements;
use analysis::recorded;
use model::{Filter, Job, MemorySource};
use store::RecordingIndex;

use crate::context::Context;
use crate::error::Result;
use crate::live_registry::LiveRegistry;
use crate::notice::Notice;

/// Within this time of a job's end, a site's server has put its recording's totals into the store.
pub(crate) const TOTALS_STORED_AFTER_SECONDS: i64 = 1800;

/// Finds a job's recording, and puts its figures into the job.
pub(crate) struct Measurer<'a> {
    context: &'a Context,
    /// `None` if there is no store, or it cannot be listed.
    recordings: Option<RecordingIndex>,
    /// Set in a site's server, where every job has a recording: too many to read for each list.
    live_registry: Option<&'a LiveRegistry>,
}

impl<'a> Measurer<'a> {
    pub fn new(
        context: &'a Context,
        recordings: Option<RecordingIndex>,
        live_registry: Option<&'a LiveRegistry>,
    ) -> Self {
        Self { context, recordings, live_registry }
    }

    pub fn without_recordings(context: &'a Context) -> Self {
        Self::new(context, None, None)
    }

    pub fn has_recordings(&self) -> bool {
        self.recordings.as_ref().is_some_and(|recordings| !recordings.is_empty())
    }

    /// Whether the store's figures of ended jobs include their recordings' totals.
    pub fn are_totals_stored(&self) -> bool {
        self.live_registry.is_some()
    }

    /// Reads the recording of `job`, if it has one, into its figures.
    pub fn measure(&self, job: &mut Job) -> Option<Measurements> {
        if !job.has_started() {
            return None;
        }
        let loaded = self.recordings.as_ref()?.read_recording(job.effective_raw_id());
        let loaded = loaded.map_err(|error| self.context.report_failure(error)).ok()??;
        for loss in loaded.losses {
            self.context.notify(Notice::FramesLost(loss));
        }
        let mut recording = loaded.recording;
        recording.nodes.retain(|node| !self.context.has_other_owner(job, node.header.owner_uid));
        recorded::apply_recording(job, recording)
    }

    /// As [`Measurer::measure`], for one of many jobs.
    pub fn update_usage(&self, job: &mut Job) {
        match self.live_registry {
            Some(registry) if job.is_running() => registry.update_usage(self.context, job),
            _ if self.has_recordings() => drop(self.measure(job)),
            _ => {}
        }
    }

    /// As [`Measurer::update_usage`], unless the store has all that the recording would add.
    pub fn update_stored_usage(&self, job: &mut Job) {
        // The store has no figures for single nodes.
        let has_node_figures = job.usage.memory_source == Some(MemorySource::Measured) && job.node_count > Some(1);
        let is_final = job.end.is_some_and(|end| end + TOTALS_STORED_AFTER_SECONDS <= self.context.now);
        if !self.are_totals_stored() || has_node_figures || !is_final {
            self.update_usage(job);
        }
    }

    /// The runs that match `filter` among those that recordings describe, from the job number `min_number` on.
    pub fn list_recorded_runs(&self, min_number: u64, filter: &Filter) -> Result<Vec<Job>> {
        // At a site, only the scheduler may state who owns a job.
        let (Some(recordings), None) = (&self.recordings, self.live_registry) else { return Ok(Vec::new()) };
        let mut runs = Vec::new();
        for raw_id in recordings.list_raw_ids_from(min_number)? {
            if let Some(loaded) = recordings.read_recording(&raw_id)? {
                let described = recorded::reconstruct_runs(&loaded.recording, self.context.now);
                runs.extend(described.into_iter().filter(|run| filter.matches(run)));
            }
        }
        Ok(runs)
    }
}

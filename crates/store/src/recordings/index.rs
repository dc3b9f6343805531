//! Finds and reads the recording of a job.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use model::units::Count;
use model::{Recording, SchedulerKind};

use super::paths::{self, IDS_PER_DIRECTORY, ROOT_DIRECTORY};
use super::segments::{self, Segment, SegmentMap};
use crate::error::Result;
use crate::files;
use crate::frames::FrameDecoder;
use crate::store::Store;

/// Frames of one file that are damaged or cannot be decoded. A torn tail is not a loss.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameLoss {
    /// The recording file or the pack.
    pub path: PathBuf,
    /// As in [`FrameDecoder::lost_frame_count`].
    pub frame_count: u64,
}

impl fmt::Display for FrameLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is damaged: cannot decode at least {}", self.path.display(), Count(self.frame_count, "frame"))
    }
}

/// The result of reading a job's recording.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredRecording {
    /// Every frame that could be decoded.
    pub recording: Recording,
    /// One entry for each writer with lost frames. The caller should report them.
    pub losses: Vec<FrameLoss>,
}

/// Finds recordings by job. It caches the listing of each directory, so it misses the files that are created later.
pub struct RecordingIndex {
    root: PathBuf,
    scheduler_kinds: &'static [SchedulerKind],
    /// By directory number; `None` until the directory is listed.
    listings: BTreeMap<u64, Mutex<Option<Arc<SegmentMap>>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum CachePolicy {
    Reuse,
    Refresh,
}

impl RecordingIndex {
    /// Whether the store had no directory of recordings when the index was opened.
    pub fn is_empty(&self) -> bool {
        self.listings.is_empty()
    }

    fn get_listing(&self, directory_number: u64, policy: CachePolicy) -> Result<Option<Arc<SegmentMap>>> {
        let Some(listing) = self.listings.get(&directory_number) else { return Ok(None) };
        let mut listing = listing.lock().expect("no thread panics while it holds the lock");
        if policy == CachePolicy::Refresh || listing.is_none() {
            *listing = Some(Arc::new(segments::list_segments(&self.root.join(directory_number.to_string()))?));
        }
        Ok(listing.clone())
    }

    /// Reads everything that is recorded under `raw_id`, or returns `None` if nothing is.
    pub fn read_recording(&self, raw_id: &str) -> Result<Option<StoredRecording>> {
        let mut next_policy = CachePolicy::Reuse;
        files::retry_if_stale(|| {
            let policy = std::mem::replace(&mut next_policy, CachePolicy::Refresh);
            let Some(listing) = self.get_listing(paths::get_directory_number(raw_id), policy)? else { return Ok(None) };
            let mut result: Option<StoredRecording> = None;
            for (_, segment) in segments::find_job_segments(&listing, raw_id) {
                let bytes = segment.read()?;
                let mut decoder = FrameDecoder::new(&bytes, self.scheduler_kinds);
                let mut recording = Recording::default();
                recording.extend(&mut decoder);
                let stored = result.get_or_insert_default();
                if let frame_count @ 1.. = decoder.lost_frame_count() {
                    stored.losses.push(FrameLoss { path: segment.path.clone(), frame_count });
                    // A lost sample may have had the peak.
                    for node in &mut recording.nodes {
                        node.may_miss_spikes = true;
                    }
                }
                stored.recording.append(recording);
            }
            Ok(result)
        })
    }

    /// The raw ids that have a recording, from the directory of the job `min_number` on.
    pub fn list_raw_ids_from(&self, min_number: u64) -> Result<Vec<String>> {
        self.list_raw_ids(min_number, |_| true)
    }

    /// The raw ids that have a recording file that is not in a pack yet.
    pub fn list_unpacked_raw_ids(&self) -> Result<Vec<String>> {
        self.list_raw_ids(0, |segment| segment.pack_range.is_none())
    }

    fn list_raw_ids(&self, min_number: u64, is_selected: fn(&Segment) -> bool) -> Result<Vec<String>> {
        let mut raw_ids = Vec::new();
        for (&number, _) in self.listings.range(min_number / IDS_PER_DIRECTORY..) {
            let listing = files::retry_if_stale(|| self.get_listing(number, CachePolicy::Refresh))?.unwrap_or_default();
            let selected = listing.iter().filter(|(_, segment)| is_selected(segment));
            raw_ids.extend(selected.map(|(name, _)| paths::get_raw_id(name).to_owned()));
        }
        raw_ids.dedup();
        Ok(raw_ids)
    }
}

impl Store {
    /// Lists the directories of recordings, for reading.
    pub fn open_recordings(&self) -> Result<RecordingIndex> {
        let root = self.root().join(ROOT_DIRECTORY);
        let numbers = files::list_names(&root)?.into_iter().filter_map(|name| name.parse().ok());
        let listings = numbers.map(|number| (number, Mutex::default())).collect();
        Ok(RecordingIndex { root, scheduler_kinds: self.scheduler_kinds, listings })
    }
}

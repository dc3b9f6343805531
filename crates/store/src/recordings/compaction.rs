//! Moves finished recordings into packs, and downsamples old ones.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use model::{Frame, JobMetadata, Recording};

use super::pack::{self, FULL_PACK_BYTES, PackWriter};
use super::paths::{self, DOWNSAMPLED_PACK_SUFFIX, PACK_SUFFIX, ROOT_DIRECTORY, SEGMENT_SUFFIX, STREAM_SUFFIX};
use super::segments;
use crate::error::{Error, IoContext, Result};
use crate::files;
use crate::frames::{FrameDecoder, FrameEncoder};
use crate::store::Store;

/// A probe's file that has not been modified for this long counts as finished.
const MAX_IDLE_TIME: Duration = Duration::from_hours(7 * 24);

fn is_full_resolution_pack(name: &str) -> bool {
    name.ends_with(PACK_SUFFIX) && !name.ends_with(DOWNSAMPLED_PACK_SUFFIX)
}

fn encode_recording(recording: Recording) -> Vec<u8> {
    let mut encoder = FrameEncoder::default();
    let mut bytes = Vec::new();
    for frame in recording.into_frames() {
        encoder.encode(&frame, &mut bytes);
    }
    bytes
}

/// What is needed to encode a segment again, once its nodes are downsampled.
struct SegmentSummary {
    metadata: Vec<JobMetadata>,
    node_count: usize,
    has_lost_frames: bool,
}

impl Store {
    /// The directories that hold recordings, each for a range of job ids.
    pub fn list_recording_directories(&self) -> Result<Vec<PathBuf>> {
        files::list_paths(&self.root().join(ROOT_DIRECTORY), "")
    }

    /// Packs the finished recordings of probes. `has_ended` tells from a raw id whether the job has ended, since a
    /// killed probe writes no last frame.
    pub fn compact_recordings(&self, has_ended: &dyn Fn(&str) -> bool) -> Result<()> {
        let has_last_frame = |bytes: Vec<u8>| {
            FrameDecoder::new(&bytes, self.scheduler_kinds).any(|frame| matches!(frame, Frame::End(_) | Frame::Job(_)))
        };
        let is_finished = |name: &str, path: &Path| {
            Ok(!name.ends_with(STREAM_SUFFIX)
                && (has_ended(paths::get_raw_id(name))
                    || files::is_older_than(path, MAX_IDLE_TIME)
                    || has_last_frame(std::fs::read(path).with_path(path)?)))
        };
        for directory in self.list_recording_directories()? {
            files::retry_if_stale(|| self.compact_directory(&directory, &is_finished))?;
        }
        Ok(())
    }

    /// Packs the files that `is_finished` selects by name and path, together with the packs that are not full.
    pub(super) fn compact_directory(
        &self,
        directory: &Path,
        is_finished: &dyn Fn(&str, &Path) -> Result<bool>,
    ) -> Result<()> {
        let names = files::list_names(directory)?;
        let mut sources = Vec::new();
        for name in names.iter().filter(|name| name.ends_with(SEGMENT_SUFFIX)) {
            let path = directory.join(name);
            if is_finished(name, &path)? {
                sources.push(path);
            }
        }
        if sources.is_empty() {
            return Ok(());
        }
        self.upgrade_format()?;
        let packs = names.iter().filter(|name| is_full_resolution_pack(name)).map(|name| directory.join(name));
        sources.extend(packs.filter(|path| files::get_size(path) <= FULL_PACK_BYTES));
        sources.sort();
        let mut writer = PackWriter::new(directory, PACK_SUFFIX);
        for (name, segment) in segments::list_segments(directory)? {
            if sources.binary_search(&segment.path).is_ok() {
                writer.add_segment(&name, &segment.read()?);
                writer.flush_if_full()?;
            }
        }
        writer.flush()?;
        files::remove_replaced(directory, &sources);
        Ok(())
    }

    /// Applies `downsample`, once, to each packed recording whose last sample is older than `min_age`.
    /// `downsample` must keep the number and the order of the nodes.
    pub fn downsample_recordings(&self, min_age: Duration, downsample: &dyn Fn(&mut Recording)) -> Result<()> {
        for directory in self.list_recording_directories()? {
            files::retry_if_stale(|| self.downsample_directory(&directory, min_age, downsample))?;
        }
        Ok(())
    }

    fn downsample_directory(
        &self,
        directory: &Path,
        min_age: Duration,
        downsample: &dyn Fn(&mut Recording),
    ) -> Result<()> {
        let names = files::list_names(directory)?;
        let sources: Vec<_> =
            names.iter().filter(|name| is_full_resolution_pack(name)).map(|name| directory.join(name)).collect();
        if !sources.iter().any(|path| files::is_older_than(path, min_age)) {
            return Ok(());
        }
        self.upgrade_format()?;
        let cutoff_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(min_age).as_millis() as i64;
        let mut listing = segments::list_segments(directory)?;
        listing.retain(|_, segment| sources.contains(&segment.path));
        let mut raw_ids: Vec<&str> = listing.keys().map(|name| paths::get_raw_id(name)).collect();
        raw_ids.dedup();
        let mut recent_writer = PackWriter::new(directory, PACK_SUFFIX);
        let mut old_writer = PackWriter::new(directory, DOWNSAMPLED_PACK_SUFFIX);
        for raw_id in raw_ids {
            let (names, job_segments): (Vec<_>, Vec<_>) = segments::find_job_segments(&listing, raw_id).unzip();
            let mut contents = job_segments.iter().map(|segment| segment.read()).collect::<Result<Vec<_>>>()?;
            let is_old = self.downsample_job(&mut contents, cutoff_ms, downsample);
            let writer = if is_old { &mut old_writer } else { &mut recent_writer };
            // Each segment keeps its name, so that a crash before the sources are removed duplicates none.
            for (name, bytes) in names.into_iter().zip(contents) {
                writer.add_segment(name, &bytes);
            }
            writer.flush_if_full()?;
        }
        recent_writer.flush()?;
        old_writer.flush()?;
        files::remove_replaced(directory, &sources);
        Ok(())
    }

    /// Downsamples the `contents` of a job's segments in place, and returns true, if no sample is from `cutoff_ms` on.
    fn downsample_job(&self, contents: &mut [Vec<u8>], cutoff_ms: i64, downsample: &dyn Fn(&mut Recording)) -> bool {
        let mut recording = Recording::default();
        let mut summaries = Vec::new();
        for bytes in contents.iter() {
            let mut decoder = FrameDecoder::new(bytes, self.scheduler_kinds);
            let mut segment = Recording::default();
            segment.extend(&mut decoder);
            let has_lost_frames = decoder.lost_frame_count() > 0;
            summaries.push(SegmentSummary {
                metadata: segment.metadata,
                node_count: segment.nodes.len(),
                has_lost_frames,
            });
            recording.nodes.append(&mut segment.nodes);
        }
        if recording.nodes.iter().filter_map(|node| node.samples.last()).any(|sample| sample.time_ms >= cutoff_ms) {
            return false;
        }
        downsample(&mut recording);
        let mut remaining_nodes = recording.nodes.into_iter();
        for (bytes, summary) in contents.iter_mut().zip(summaries) {
            let nodes = remaining_nodes.by_ref().take(summary.node_count).collect();
            // Encoding a damaged segment again would hide its loss from later readers.
            if !summary.has_lost_frames {
                *bytes = encode_recording(Recording { metadata: summary.metadata, nodes });
            }
        }
        true
    }

    pub(crate) fn find_damaged_packs(&self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for directory in self.list_recording_directories()? {
            paths.append(&mut files::list_paths(&directory, PACK_SUFFIX)?);
        }
        paths.retain(|path| matches!(pack::read_index(path), Err(Error::Damaged { .. })));
        Ok(paths)
    }
}

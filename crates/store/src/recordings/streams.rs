//! Recordings that agents send. Each chunk carries its offset in its file, so appending it is idempotent.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use model::Text;

use super::paths::{self, STREAM_SUFFIX};
use super::segments::{self, Segment};
use crate::error::{IoContext, Result};
use crate::files::{self, StagedFile};
use crate::framing;
use crate::store::Store;

const MAX_RAW_ID_BYTES: usize = 40;
const MAX_NODE_NAME_BYTES: usize = 128;

/// Consecutive frames of one job on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    /// As in [`model::Job::raw_id`].
    pub raw_id: Text,
    /// The node's name.
    pub node: Text,
    /// The stream's id, which an agent chooses at random whenever it begins a recording.
    pub stream_id: u64,
    /// The number of bytes that precede `frames` in the stream.
    pub offset: u64,
    /// Encoded frames of either format.
    pub frames: Vec<u8>,
}

/// Whether `raw_id` has the form `12` or `12[3]`.
fn is_valid_raw_id(raw_id: &str) -> bool {
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()) && text.parse::<u64>().is_ok();
    let (number, index) = raw_id.strip_suffix(']').and_then(|text| text.split_once('[')).unwrap_or((raw_id, "0"));
    raw_id.len() <= MAX_RAW_ID_BYTES && is_number(number) && is_number(index)
}

impl Chunk {
    /// Whether `raw_id` and `node` are safe in a file name, and every frame is complete with a valid checksum.
    pub fn is_well_formed(&self) -> bool {
        is_valid_raw_id(&self.raw_id)
            && (1..=MAX_NODE_NAME_BYTES).contains(&self.node.len())
            && self.node.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && framing::is_valid(&self.frames)
    }
}

/// The result of [`Store::append_chunk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendOutcome {
    /// The chunk is in the store, possibly from an earlier call.
    Appended,
    /// The chunk was discarded, since the store lacks bytes before its offset. The agent must begin a new stream.
    MissingPrefix,
}

impl Store {
    /// Writes `chunk`, which must be [well formed](Chunk::is_well_formed). It is durable only after
    /// [`Store::flush_to_disk`].
    pub fn append_chunk(&self, chunk: &Chunk) -> Result<AppendOutcome> {
        self.upgrade_format()?;
        let name = format!("{}.{}.{:x}{STREAM_SUFFIX}", chunk.raw_id, chunk.node, chunk.stream_id);
        let relative_directory = paths::get_directory(&chunk.raw_id);
        let path = self.root().join(&relative_directory).join(&name);
        let file = match File::options().write(true).create(chunk.offset == 0).mode(0o600).open(&path) {
            Ok(file) if file.metadata().is_ok_and(|metadata| metadata.len() >= chunk.offset) => file,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error).with_path(&path),
            // A stream that was idle for long has been packed.
            _ => {
                let directory = self.create_directory(relative_directory)?;
                let read_prefix = || segments::list_segments(&directory)?.get(&name).map(Segment::read).transpose();
                let prefix = files::retry_if_stale(read_prefix)?.unwrap_or_default();
                if (prefix.len() as u64) < chunk.offset {
                    return Ok(AppendOutcome::MissingPrefix);
                }
                StagedFile::write(&directory, &prefix)?.publish(&path)?;
                File::options().write(true).open(&path).with_path(&path)?
            }
        };
        file.write_all_at(&chunk.frames, chunk.offset).with_path(&path)?;
        Ok(AppendOutcome::Appended)
    }

    /// Makes all appended chunks durable in one call, which also waits for every other write to this file system.
    pub fn flush_to_disk(&self) -> Result<()> {
        File::open(self.root()).and_then(|root| Ok(rustix::fs::syncfs(root)?)).with_path(self.root())
    }

    /// The sorted raw ids of the jobs with a stream that has not been written for `idle_time`.
    /// `directory` is one of [`Store::list_recording_directories`].
    pub fn list_idle_streams(&self, directory: &Path, idle_time: Duration) -> Result<Vec<String>> {
        let mut names = files::list_names(directory)?;
        names.retain(|name| name.ends_with(STREAM_SUFFIX) && files::is_older_than(&directory.join(name), idle_time));
        let mut raw_ids: Vec<String> = names.iter().map(|name| paths::get_raw_id(name).into()).collect();
        raw_ids.sort();
        raw_ids.dedup();
        Ok(raw_ids)
    }

    /// Packs the streams of the sorted `raw_ids` that are still idle. No chunk may be appended concurrently.
    pub fn compact_streams(&self, directory: &Path, idle_time: Duration, raw_ids: &[String]) -> Result<()> {
        let is_finished = |name: &str, path: &Path| {
            let is_listed = raw_ids.binary_search_by(|raw_id| raw_id.as_str().cmp(paths::get_raw_id(name))).is_ok();
            Ok(name.ends_with(STREAM_SUFFIX) && is_listed && files::is_older_than(path, idle_time))
        };
        files::retry_if_stale(|| self.compact_directory(directory, &is_finished))
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use model::{Frame, NodeHeader, Sample};

    use super::AppendOutcome::{Appended, MissingPrefix};
    use super::*;
    use crate::frames::FrameEncoder;

    /// Longer than the resolution of a file's modification time.
    const MTIME_DELAY: Duration = Duration::from_millis(20);

    /// One chunk with a header, and one with a sample for each of `times_ms`.
    fn make_chunks(times_ms: Range<i64>) -> Vec<Chunk> {
        let samples = times_ms.map(|time_ms| Frame::Sample(Sample { time_ms, ..Sample::default() }));
        let mut encoder = FrameEncoder::default();
        let mut offset = 0;
        let mut chunks = Vec::new();
        for frame in [Frame::Node(NodeHeader::default())].into_iter().chain(samples) {
            let mut chunk = Chunk { raw_id: "12".into(), node: "n1".into(), stream_id: 7, offset, frames: Vec::new() };
            encoder.encode(&frame, &mut chunk.frames);
            offset += chunk.frames.len() as u64;
            chunks.push(chunk);
        }
        chunks
    }

    fn read_sample_times(store: &Store) -> Vec<i64> {
        let stored = store.open_recordings().unwrap().read_recording("12").unwrap().unwrap();
        assert_eq!(stored.losses, []);
        stored.recording.nodes.iter().flat_map(|node| &node.samples).map(|sample| sample.time_ms).collect()
    }

    /// Returns the names of the remaining files.
    fn compact_all_streams(store: &Store) -> Vec<String> {
        std::thread::sleep(MTIME_DELAY);
        let directory = store.list_recording_directories().unwrap().remove(0);
        let raw_ids = store.list_idle_streams(&directory, Duration::ZERO).unwrap();
        store.compact_streams(&directory, Duration::ZERO, &raw_ids).unwrap();
        files::list_names(&directory).unwrap()
    }

    #[test]
    fn repeated_and_late_chunks_are_stored_once() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::open(root.path(), &[]).unwrap();
        let chunks = make_chunks(1..6);
        let append_chunks = |indexes: &[usize]| {
            indexes.iter().map(|&index| store.append_chunk(&chunks[index]).unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(append_chunks(&[1, 0, 1, 1, 2, 0, 3]), [[MissingPrefix].as_slice(), &[Appended; 6]].concat());
        assert!(matches!(&compact_all_streams(&store)[..], [name] if name.ends_with(".pack")));
        append_chunks(&[0, 1]);
        assert_eq!(read_sample_times(&store), [1, 2, 3]);
        assert_eq!(append_chunks(&[5, 4, 5]), [MissingPrefix, Appended, Appended]);
        assert_eq!(compact_all_streams(&store).len(), 1);
        assert_eq!(read_sample_times(&store), [1, 2, 3, 4, 5]);
    }

    #[test]
    fn only_old_recordings_are_downsampled_and_only_once() {
        let tomorrow_ms = jiff::Timestamp::now().as_millisecond() + 86_400_000;
        for (first_time_ms, expected_count) in [(1, 4), (tomorrow_ms, 5)] {
            let root = tempfile::tempdir().unwrap();
            let store = Store::open(root.path(), &[]).unwrap();
            for chunk in make_chunks(first_time_ms..first_time_ms + 5) {
                assert_eq!(store.append_chunk(&chunk).unwrap(), Appended);
            }
            compact_all_streams(&store);
            for _ in 0..2 {
                std::thread::sleep(MTIME_DELAY);
                store
                    .downsample_recordings(Duration::ZERO, &|recording| drop(recording.nodes[0].samples.pop()))
                    .unwrap();
            }
            assert_eq!(read_sample_times(&store).len(), expected_count);
        }
    }

    #[test]
    fn chunk_with_unsafe_name_or_invalid_frame_is_malformed() {
        let valid = make_chunks(1..2).remove(0);
        assert!(valid.is_well_formed() && Chunk { raw_id: "12[3]".into(), ..valid.clone() }.is_well_formed());
        for (raw_id, node) in [("../12", "n1"), ("12.5", "n1"), ("12", "a/b"), ("12", ""), ("", "n1")] {
            assert!(!Chunk { raw_id: raw_id.into(), node: node.into(), ..valid.clone() }.is_well_formed());
        }
        assert!(!Chunk { frames: valid.frames[1..].to_vec(), ..valid }.is_well_formed());
    }
}

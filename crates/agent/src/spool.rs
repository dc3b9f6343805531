//! A size-limited queue of the chunks that the server has not acknowledged, in numbered files on the node's disk.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, DirEntry, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use protocol::Chunk;

use crate::error::AgentError;
use crate::spool_format::{SpoolFormat, encode_chunk, read_spool_file};

/// A file of this size is closed, since each file is sent in one request.
const TARGET_FILE_BYTES: u64 = 512 << 10;
/// How long the spool counts as low on space after a failed append.
const APPEND_RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// The part of the size limit that is reserved for the starts and ends of jobs.
const RESERVED_PERCENT: u64 = 25;

/// Ordered by age.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId {
    number: u64,
    format: SpoolFormat,
}

impl FileId {
    fn from_path(path: &Path) -> Option<Self> {
        Some(Self { number: path.file_stem()?.to_str()?.parse().ok()?, format: SpoolFormat::from_path(path)? })
    }
}

pub(crate) struct SpoolFile {
    pub id: FileId,
    pub chunks: Vec<Chunk>,
}

pub(crate) struct Spool {
    directory: PathBuf,
    limit_bytes: u64,
    file_sizes: BTreeMap<FileId, u64>,
    /// The newest file, while it may be appended to.
    open_file: Option<File>,
    last_failure_at: Option<Instant>,
    _locked_directory: File,
}

impl Spool {
    /// Creates and locks `directory`, and adopts the files that an earlier agent left in it.
    pub fn open(directory: &Path, limit_bytes: u64) -> Result<Self, AgentError> {
        let to_spool_error = |cause| AgentError::Spool(directory.into(), cause);
        DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(to_spool_error)?;
        let locked_directory = File::open(directory).map_err(to_spool_error)?;
        locked_directory.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => AgentError::SpoolLocked(directory.into()),
            TryLockError::Error(cause) => to_spool_error(cause),
        })?;
        let parse_entry = |entry: DirEntry| Some((FileId::from_path(&entry.path())?, entry.metadata().ok()?.len()));
        Ok(Self {
            directory: directory.into(),
            limit_bytes,
            file_sizes: directory.read_dir().map_err(to_spool_error)?.flatten().filter_map(parse_entry).collect(),
            open_file: None,
            last_failure_at: None,
            _locked_directory: locked_directory,
        })
    }

    fn get_path(&self, id: FileId) -> PathBuf {
        self.directory.join(format!("{}.{}", id.number, id.format.extension()))
    }

    fn sum_file_sizes(&self) -> u64 {
        self.file_sizes.values().sum()
    }

    /// Whether only the starts and ends of jobs should be spooled.
    pub fn is_low_on_space(&self) -> bool {
        self.last_failure_at.is_some_and(|failed_at| failed_at.elapsed() < APPEND_RETRY_INTERVAL)
            || self.sum_file_sizes() > self.limit_bytes * (100 - RESERVED_PERCENT) / 100
    }

    pub fn is_empty(&self) -> bool {
        self.file_sizes.is_empty()
    }

    pub fn file_count(&self) -> usize {
        self.file_sizes.len()
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (id, mut file) = match (self.open_file.take(), self.file_sizes.last_key_value()) {
            (Some(file), Some((&id, &size))) if size < TARGET_FILE_BYTES => (id, file),
            (_, newest) => {
                let id = FileId { number: newest.map_or(0, |(id, _)| id.number + 1), format: SpoolFormat::Tagged };
                (id, File::create(self.get_path(id))?)
            }
        };
        // After a failure the file may end in a torn frame, so it stays closed.
        file.write_all(bytes)?;
        *self.file_sizes.entry(id).or_default() += bytes.len() as u64;
        self.open_file = Some(file);
        Ok(())
    }

    /// Returns false if `chunk` would exceed the size limit, or cannot be written.
    pub fn try_append(&mut self, chunk: &Chunk) -> bool {
        let bytes = encode_chunk(chunk);
        let is_within_limit = self.sum_file_sizes() + bytes.len() as u64 <= self.limit_bytes;
        let is_appended = is_within_limit && self.write_bytes(&bytes).is_ok();
        self.last_failure_at = (!is_appended).then(Instant::now);
        is_appended
    }

    /// Reads the oldest file and closes it, so that [`Spool::remove_file`] removes only chunks that were read.
    pub fn read_oldest(&mut self) -> Option<SpoolFile> {
        let (&id, _) = self.file_sizes.first_key_value()?;
        if self.file_count() == 1 {
            self.open_file = None;
        }
        let path = self.get_path(id);
        let chunks = read_spool_file(&path).unwrap_or_else(|error| {
            tracing::warn!("skipped spool file {}: {error}", path.display());
            Vec::new()
        });
        Some(SpoolFile { id, chunks })
    }

    pub fn remove_file(&mut self, id: FileId) {
        // A file that remains is sent again after a restart, which the server ignores.
        let _ = std::fs::remove_file(self.get_path(id));
        self.file_sizes.remove(&id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_size_limit_hold_across_a_restart() {
        let directory = tempfile::tempdir().unwrap();
        let limit_bytes = 4 * TARGET_FILE_BYTES;
        let create_chunk = |offset| Chunk { offset, frames: vec![7; 10_000], ..Chunk::default() };
        let mut spool = Spool::open(directory.path(), limit_bytes).unwrap();
        let chunk_count = (0..).take_while(|&offset| spool.try_append(&create_chunk(offset))).count() as u64;
        assert!(chunk_count > 200 && spool.is_low_on_space());
        assert!(matches!(Spool::open(directory.path(), limit_bytes), Err(AgentError::SpoolLocked(_))));
        let file_sizes = directory.path().read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
        assert!(file_sizes.sum::<u64>() <= limit_bytes);
        drop(spool);

        let mut spool = Spool::open(directory.path(), limit_bytes).unwrap();
        let mut offsets = Vec::new();
        while let Some(file) = spool.read_oldest() {
            offsets.extend(file.chunks.iter().map(|chunk| chunk.offset));
            spool.remove_file(file.id);
        }
        assert!(offsets.into_iter().eq(0..chunk_count) && !spool.is_low_on_space());
    }
}

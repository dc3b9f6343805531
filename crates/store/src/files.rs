//! Writes and lists files on a file system with concurrent writers.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempPath;

use crate::error::{IoContext, Result};

const STAGING_PREFIX: &str = ".staged-";
/// An older staged file was left by a killed writer.
const MAX_STAGED_AGE: Duration = Duration::from_hours(24);
const RETRY_DELAY: Duration = Duration::from_millis(10);
pub(crate) const MAX_ATTEMPTS: usize = 50;

pub(crate) fn create_private_directory(directory: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory).with_path(directory)
}

pub(crate) fn generate_unique_id() -> String {
    format!("{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}

pub(crate) fn is_older_than(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// Returns 0 for a file that does not exist.
pub(crate) fn get_size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

/// A file that readers don't see yet. It is removed when dropped.
#[derive(Debug)]
pub(crate) struct StagedFile(TempPath);

impl StagedFile {
    pub fn write(directory: &Path, bytes: &[u8]) -> Result<Self> {
        let mut file = tempfile::Builder::new().prefix(STAGING_PREFIX).tempfile_in(directory).with_path(directory)?;
        file.as_file_mut().write_all(bytes).with_path(directory)?;
        // NFS reports a full disk only at the sync.
        file.as_file().sync_all().with_path(directory)?;
        Ok(Self(file.into_temp_path()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn publish(self, target: &Path) -> Result<()> {
        match self.0.persist(target) {
            // On NFS a rename can succeed and report failure.
            Err(_) if target.exists() => Ok(()),
            // No other file has this content, so the retry that `NotFound` causes would hide the loss.
            Err(failure) if failure.error.kind() == io::ErrorKind::NotFound => {
                Err(io::Error::other("its directory was removed during the write")).with_path(target)
            }
            result => result.map_err(|failure| failure.error).with_path(target),
        }
    }
}

/// Removes files whose content has been republished in `directory`, once the new names are durable.
pub(crate) fn remove_replaced<'a>(directory: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) {
    // Some file systems cannot sync a directory, and another writer may have removed a file already.
    let _ = File::open(directory).and_then(|directory| directory.sync_all());
    for path in paths {
        let _ = fs::remove_file(path);
    }
}

/// Removes the staged files that killed writers have left.
pub(crate) fn remove_abandoned(directory: &Path) {
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        let is_staged = entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes());
        if is_staged && is_older_than(&entry.path(), MAX_STAGED_AGE) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn list_names_once(directory: &Path) -> Result<Vec<String>> {
    let entries = match directory.read_dir() {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).with_path(directory)?,
    };
    let mut names: Vec<String> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort_unstable();
    Ok(names)
}

/// The sorted names in `directory`, without hidden ones. One listing could miss both a file that is being replaced and
/// its replacement, so this repeats until two listings are equal.
pub(crate) fn list_names(directory: &Path) -> Result<Vec<String>> {
    let mut names = list_names_once(directory)?;
    for _ in 0..MAX_ATTEMPTS {
        let previous_names = std::mem::replace(&mut names, list_names_once(directory)?);
        if previous_names == names {
            break;
        }
    }
    Ok(names)
}

/// The sorted paths in `directory` whose names end with `suffix`.
pub(crate) fn list_paths(directory: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    Ok(list_names(directory)?.iter().filter(|name| name.ends_with(suffix)).map(|name| directory.join(name)).collect())
}

/// Repeats `attempt` while it fails because a listed file has been replaced.
pub(crate) fn retry_if_stale<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..MAX_ATTEMPTS {
        match attempt() {
            Err(error) if error.is_stale_listing() => std::thread::sleep(RETRY_DELAY),
            result => return result,
        }
    }
    attempt()
}

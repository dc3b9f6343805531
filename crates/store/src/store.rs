//! The store's root directory and its format version.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use model::SchedulerKind;

use crate::error::{Error, IoContext, Result};
use crate::files::{self, StagedFile};

const FORMAT_FILE: &str = "FORMAT";
const CURRENT_FORMAT: u32 = 2;
/// Limits how much of an invalid `FORMAT` file an error quotes.
const MAX_QUOTED_CHARS: usize = 20;

/// A handle to a store. It holds no file open, and is cheap to clone.
#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
    /// Resolves the scheduler names in files.
    pub(crate) scheduler_kinds: &'static [SchedulerKind],
    /// Saves reading `FORMAT` for each chunk that a server appends.
    is_format_current: Arc<AtomicBool>,
}

impl Store {
    /// Opens a store of format 1 or 2 without modifying it. `root` is created at the first write if it doesn't exist.
    /// A stored scheduler name that is not in `scheduler_kinds` is read as unknown.
    pub fn open(root: &Path, scheduler_kinds: &'static [SchedulerKind]) -> Result<Self> {
        let root = std::path::absolute(root).with_path(root)?;
        let store = Self { root, scheduler_kinds, is_format_current: Arc::default() };
        store.read_format()?;
        Ok(store)
    }

    /// The absolute path of the store's directory.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Fails if no file can be written. Creates the store if it doesn't exist, but upgrades no format.
    pub fn check_writable(&self) -> Result<()> {
        if self.read_format()?.is_none() {
            self.create_directory("")?;
        }
        StagedFile::write(&self.root, b"\n").map(drop)
    }

    fn read_format(&self) -> Result<Option<u32>> {
        let Ok(content) = std::fs::read_to_string(self.root.join(FORMAT_FILE)) else { return Ok(None) };
        match content.trim().parse() {
            Ok(format @ 1..=CURRENT_FORMAT) => Ok(Some(format)),
            _ => Err(Error::UnsupportedFormat {
                path: self.root.clone(),
                found: content.trim().chars().take(MAX_QUOTED_CHARS).collect(),
                supported: CURRENT_FORMAT,
            }),
        }
    }

    /// Creates a directory below the root, and sets `FORMAT` to the current format. Call it before every write, so
    /// that an earlier release refuses the store instead of dropping the data that it cannot read.
    pub(crate) fn create_directory(&self, relative_path: impl AsRef<Path>) -> Result<PathBuf> {
        let format = self.read_format()?;
        let directory = self.root.join(relative_path);
        files::create_private_directory(&directory)?;
        if format != Some(CURRENT_FORMAT) {
            let content = format!("{CURRENT_FORMAT}\n");
            StagedFile::write(&self.root, content.as_bytes())?.publish(&self.root.join(FORMAT_FILE))?;
        }
        self.is_format_current.store(true, Ordering::Relaxed);
        Ok(directory)
    }

    /// Replaces [`Store::create_directory`] before a write to a directory that exists.
    pub(crate) fn upgrade_format(&self) -> Result<()> {
        if self.is_format_current.load(Ordering::Relaxed) { Ok(()) } else { self.create_directory("").map(drop) }
    }
}

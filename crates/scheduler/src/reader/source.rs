//! The files, pipes and buffers to read.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::format::ChunkParser;
use crate::error::{Error, Result};

const MAX_DIRECTORY_DEPTH: usize = 16;

pub(super) enum Content {
    /// Opened on demand, since a directory may have more files than the limit on open descriptors.
    File(PathBuf),
    Stream(Box<dyn Read + Send>),
}

impl Content {
    pub fn open(self) -> io::Result<Box<dyn Read + Send>> {
        match self {
            Self::File(path) => Ok(Box::new(File::open(path)?)),
            Self::Stream(reader) => Ok(reader),
        }
    }
}

/// One stream of scheduler output, possibly gzipped.
pub struct Source {
    /// For error messages.
    pub(super) name: String,
    pub(super) content: Content,
    /// The file was found by listing a directory, and not named by the user.
    pub(super) is_directory_entry: bool,
    /// Set if the format needs no detection.
    pub(super) parser: Option<Box<dyn ChunkParser>>,
    pub(super) progress_counter: Option<Arc<AtomicU64>>,
    size_bytes: Option<u64>,
}

impl Source {
    fn new(name: String, content: Content) -> Self {
        Self { name, content, is_directory_entry: false, parser: None, progress_counter: None, size_bytes: None }
    }

    /// The sources of each of `paths`, as by [`Source::from_path`].
    pub fn from_paths(paths: &[PathBuf]) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for path in paths {
            sources.extend(Self::from_path(path)?);
        }
        Ok(sources)
    }

    /// The file at `path`, the non-hidden files under it in order of name, or for `-` standard input.
    pub fn from_path(path: &Path) -> Result<Vec<Source>> {
        if path == Path::new("-") {
            return Ok(vec![Self::new("standard input".into(), Content::Stream(Box::new(io::stdin())))]);
        }
        let mut sources = Vec::new();
        collect_sources(path, 0, &mut sources)?;
        Ok(sources)
    }

    /// An in-memory source, which error messages call `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Self {
        let size_bytes = Some(bytes.len() as u64);
        Self { size_bytes, ..Self::new(name.into(), Content::Stream(Box::new(io::Cursor::new(bytes)))) }
    }

    /// A stream whose format is known.
    pub(crate) fn from_reader(name: &str, reader: impl Read + Send + 'static, parser: Box<dyn ChunkParser>) -> Self {
        Self { parser: Some(parser), ..Self::new(name.into(), Content::Stream(Box::new(reader))) }
    }

    pub(crate) fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or("")
    }

    /// The size before decompression, or `None` for a pipe.
    pub fn size_bytes(&self) -> Option<u64> {
        self.size_bytes
    }

    /// Adds the bytes that are read, before decompression, to `counter`.
    pub fn set_progress_counter(&mut self, counter: Arc<AtomicU64>) {
        self.progress_counter = Some(counter);
    }
}

fn collect_sources(path: &Path, depth: usize, sources: &mut Vec<Source>) -> Result<()> {
    let name = path.display().to_string();
    let to_error = |cause| Error::Io { name: name.clone(), cause };
    let metadata = path.metadata().map_err(to_error)?;
    if !metadata.is_dir() {
        // A pipe is read only if the user named it, since one in a directory might never close.
        if metadata.is_file() || depth == 0 {
            sources.push(Source {
                is_directory_entry: depth > 0,
                size_bytes: metadata.is_file().then_some(metadata.len()),
                ..Source::new(name, Content::File(path.to_owned()))
            });
        }
        return Ok(());
    }
    if depth >= MAX_DIRECTORY_DEPTH {
        let reason = format!("directories are nested deeper than the limit of {MAX_DIRECTORY_DEPTH}");
        return Err(Error::InvalidInput { name, reason });
    }
    let mut entries = path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(to_error)?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(|entry| entry.file_name());
    entries.iter().try_for_each(|entry| collect_sources(&entry.path(), depth + 1, sources))
}

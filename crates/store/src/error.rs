//! The errors of the store.

use std::io;
use std::path::{Path, PathBuf};

/// Why a store cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file system operation failed.
    #[error("{}: {cause}; check the store's directory and your quota, or choose another with --store", path.display())]
    Io {
        /// The file or directory of the operation.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// A file's content is invalid.
    #[error("{} is damaged ({reason}); `jobmeter sync --repair` or `jobmeter import --repair FILE…` moves it to damaged/ and fetches its jobs again", path.display())]
    Damaged {
        /// The invalid file.
        path: PathBuf,
        /// The check that failed.
        reason: String,
    },
    /// A Parquet file in the inventory no longer exists.
    #[error("{} was deleted; restore it, or let `jobmeter sync --repair` or `jobmeter import --repair FILE…` fetch its jobs again", path.display())]
    Deleted {
        /// The missing file.
        path: PathBuf,
    },
    /// A later release wrote the store.
    #[error("the store {} has format {found}, and this jobmeter supports formats up to {supported}; upgrade jobmeter, or choose another with --store", path.display())]
    UnsupportedFormat {
        /// The store's root directory.
        path: PathBuf,
        /// The content of its `FORMAT` file.
        found: String,
        /// The highest format that this release reads.
        supported: u32,
    },
}

/// The result of a store operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), reason: reason.to_string() }
    }

    /// Whether another process has replaced the file, so that a new listing will find its content.
    pub(crate) fn is_stale_listing(&self) -> bool {
        use io::ErrorKind::{NotFound, StaleNetworkFileHandle};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), NotFound | StaleNetworkFileHandle))
    }
}

/// Adds the path to an I/O error.
pub(crate) trait IoContext<T> {
    fn with_path(self, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn with_path(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause })
    }
}

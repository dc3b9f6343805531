//! A short list, stored as the JSON files of one directory. Concurrent writers each leave a file, and a reader
//! concatenates them.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, IoContext, Result};
use crate::files::{self, StagedFile};
use crate::store::Store;

const SUFFIX: &str = ".json";

pub(crate) struct JsonList<T> {
    directory_name: &'static str,
    paths: Vec<PathBuf>,
    pub entries: Vec<T>,
}

impl<T: Serialize + DeserializeOwned> JsonList<T> {
    fn read_file(path: &Path) -> Result<Vec<T>> {
        serde_json::from_slice(&std::fs::read(path).with_path(path)?).map_err(|error| Error::damaged(path, error))
    }

    pub fn read(store: &Store, directory_name: &'static str) -> Result<Self> {
        files::retry_if_stale(|| {
            let paths = files::list_paths(&store.root().join(directory_name), SUFFIX)?;
            let mut entries = Vec::new();
            for path in &paths {
                entries.append(&mut Self::read_file(path)?);
            }
            Ok(Self { directory_name, paths, entries })
        })
    }

    pub fn find_damaged_files(store: &Store, directory_name: &str) -> Result<Vec<PathBuf>> {
        let mut paths = files::list_paths(&store.root().join(directory_name), SUFFIX)?;
        paths.retain(|path| matches!(Self::read_file(path), Err(Error::Damaged { .. })));
        Ok(paths)
    }

    /// Replaces the entries that were read by `entries`.
    pub fn replace(self, store: &Store, entries: &[T]) -> Result<()> {
        let directory = store.create_directory(self.directory_name)?;
        let json = serde_json::to_vec_pretty(entries).expect("the entries contain only strings and numbers");
        StagedFile::write(&directory, &json)?.publish(&directory.join(files::generate_unique_id() + SUFFIX))?;
        files::remove_replaced(&directory, &self.paths);
        files::remove_abandoned(&directory);
        Ok(())
    }
}

//! The list of parts that the last writer left, by which a deleted file is detected.
//!
//! A part may be replaced at any time, but its jobs remain. So some part must still span its first and its last submit
//! time.

use std::path::{Path, PathBuf};

use super::part::{self, Part};
use crate::error::{Error, Result};
use crate::files;
use crate::json_list::JsonList;
use crate::store::Store;

const DIRECTORY: &str = "inventory";

/// The Parquet files that exist, compared with the inventory.
pub(crate) struct PartListing {
    inventory: JsonList<PathBuf>,
    pub parts: Vec<Part>,
    /// Parquet files whose names are not those of parts.
    pub unrecognized_paths: Vec<PathBuf>,
    pub missing_parts: Vec<Part>,
}

impl PartListing {
    fn validate(mut self) -> Result<Self> {
        match (self.unrecognized_paths.pop(), self.missing_parts.pop()) {
            (Some(path), _) => Err(Error::damaged(&path, "its name is not one that jobmeter generates")),
            (None, Some(part)) => Err(Error::Deleted { path: part.path }),
            (None, None) => Ok(self),
        }
    }

    pub fn save_as_inventory(self, store: &Store) -> Result<()> {
        let get_relative_path = |part: &Part| part.path.strip_prefix(store.root()).ok().map(Path::to_owned);
        let paths: Vec<PathBuf> = self.parts.iter().filter_map(get_relative_path).collect();
        if paths == self.inventory.entries { Ok(()) } else { self.inventory.replace(store, &paths) }
    }
}

impl Store {
    pub(crate) fn compare_with_inventory(&self) -> Result<PartListing> {
        // The inventory is read first, so that it names no part that is newer than the listing.
        let inventory = JsonList::<PathBuf>::read(self, DIRECTORY)?;
        let mut parts = Vec::new();
        let mut unrecognized_paths = Vec::new();
        for directory in files::list_paths(&self.root().join(part::ROOT_DIRECTORY), "")? {
            for path in files::list_paths(&directory, part::SUFFIX)? {
                match Part::from_path(path.clone()) {
                    Some(part) => parts.push(part),
                    None => unrecognized_paths.push(path),
                }
            }
        }
        let is_spanned = |time| parts.iter().any(|part: &Part| (part.first_submit..=part.last_submit).contains(&time));
        let expected_parts = inventory.entries.iter().filter_map(|path| Part::from_path(self.root().join(path)));
        let missing_parts =
            expected_parts.filter(|part| !is_spanned(part.first_submit) || !is_spanned(part.last_submit)).collect();
        Ok(PartListing { inventory, parts, unrecognized_paths, missing_parts })
    }

    /// Fails if a part is missing or has an invalid name.
    pub(super) fn list_parts(&self) -> Result<Vec<Part>> {
        Ok(self.compare_with_inventory()?.validate()?.parts)
    }

    pub(super) fn update_inventory(&self) -> Result<()> {
        self.compare_with_inventory()?.validate()?.save_as_inventory(self)
    }

    pub(crate) fn find_damaged_inventory(&self) -> Result<Vec<PathBuf>> {
        JsonList::<PathBuf>::find_damaged_files(self, DIRECTORY)
    }
}

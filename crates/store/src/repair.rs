//! Makes a store with damaged or deleted files readable again.

use std::path::PathBuf;

use crate::error::{Error, IoContext, Result};
use crate::store::Store;

impl Store {
    /// Moves damaged files to `damaged/`, and removes the coverage of their jobs and of those in deleted files.
    /// Returns the new paths.
    pub fn repair(&self) -> Result<Vec<PathBuf>> {
        let quarantine = |path: PathBuf| {
            let target = self.create_directory("damaged")?.join(path.file_name().unwrap_or_default());
            std::fs::rename(&path, &target).with_path(&path)?;
            Ok(target)
        };
        let damaged_paths = [self.find_damaged_coverage()?, self.find_damaged_inventory()?, self.find_damaged_packs()?];
        let mut new_paths = damaged_paths.into_iter().flatten().map(quarantine).collect::<Result<Vec<_>>>()?;
        let mut listing = self.compare_with_inventory()?;
        let damaged_parts: Vec<_> =
            listing.parts.extract_if(.., |part| matches!(self.load_part(part), Err(Error::Damaged { .. }))).collect();
        for part in damaged_parts.iter().chain(&listing.missing_parts) {
            self.remove_coverage(part.get_active_span())?;
        }
        for path in listing.unrecognized_paths.drain(..).chain(damaged_parts.into_iter().map(|part| part.path)) {
            new_paths.push(quarantine(path)?);
        }
        listing.save_as_inventory(self)?;
        Ok(new_paths)
    }
}

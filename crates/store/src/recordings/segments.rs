//! Locates segments. A segment is the frames of one writer, in a file of its own or in a pack.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::pack;
use super::paths::{PACK_SUFFIX, SEGMENT_SUFFIX};
use crate::error::{IoContext, Result};
use crate::files;

#[derive(Clone, Debug)]
pub(super) struct Segment {
    pub path: PathBuf,
    /// `None` for a file of its own.
    pub pack_range: Option<Range<u64>>,
}

impl Segment {
    pub fn read(&self) -> Result<Vec<u8>> {
        let Some(range) = &self.pack_range else { return std::fs::read(&self.path).with_path(&self.path) };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        File::open(&self.path).and_then(|file| file.read_exact_at(&mut bytes, range.start)).with_path(&self.path)?;
        Ok(bytes)
    }

    fn get_length(&self) -> u64 {
        self.pack_range.as_ref().map_or_else(|| files::get_size(&self.path), |range| range.end - range.start)
    }
}

/// The segments of one directory, by the name of the file that their writer created.
pub(super) type SegmentMap = BTreeMap<String, Segment>;

/// Of two segments with one name, this keeps the longer: the shorter is a prefix of it, or was downsampled from it.
pub(super) fn list_segments(directory: &Path) -> Result<SegmentMap> {
    let mut segments = SegmentMap::new();
    let mut insert = |name: String, segment: Segment| {
        if segments.get(&name).is_none_or(|existing| existing.get_length() <= segment.get_length()) {
            segments.insert(name, segment);
        }
    };
    for file_name in files::list_names(directory)? {
        let path = directory.join(&file_name);
        if file_name.ends_with(PACK_SUFFIX) {
            for (name, range) in pack::read_index(&path)? {
                insert(name, Segment { path: path.clone(), pack_range: Some(range) });
            }
        } else if file_name.ends_with(SEGMENT_SUFFIX) {
            insert(file_name, Segment { path, pack_range: None });
        }
    }
    Ok(segments)
}

pub(super) fn find_job_segments<'a>(
    segments: &'a SegmentMap,
    raw_id: &str,
) -> impl Iterator<Item = (&'a String, &'a Segment)> + use<'a> {
    // In ASCII, `/` follows `.`.
    segments.range(format!("{raw_id}.")..format!("{raw_id}/"))
}

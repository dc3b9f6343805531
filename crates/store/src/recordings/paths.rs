//! The names of the files and directories of recordings.

use model::parse_leading_number;

pub(super) const ROOT_DIRECTORY: &str = "recordings";
pub(super) const IDS_PER_DIRECTORY: u64 = 1000;
pub(super) const SEGMENT_SUFFIX: &str = ".rec";
/// The suffix of a segment that an agent sends.
pub(super) const STREAM_SUFFIX: &str = ".agent.rec";
pub(super) const PACK_SUFFIX: &str = ".pack";
pub(super) const DOWNSAMPLED_PACK_SUFFIX: &str = ".thin.pack";

pub(super) fn get_directory_number(raw_id: &str) -> u64 {
    parse_leading_number(raw_id) / IDS_PER_DIRECTORY
}

/// The directory of a job's recordings, relative to the store's root.
pub(super) fn get_directory(raw_id: &str) -> String {
    format!("{ROOT_DIRECTORY}/{}", get_directory_number(raw_id))
}

/// A segment's name begins with its job's raw id and a dot.
pub(super) fn get_raw_id(segment_name: &str) -> &str {
    segment_name.split_once('.').map_or(segment_name, |(raw_id, _)| raw_id)
}

//! A pack: many segments in one file. It begins with one frame that lists their names and lengths.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use prost::Message;

use crate::error::{Error, IoContext, Result};
use crate::files::{self, StagedFile};
use crate::{format1, framing};

/// A larger pack is not rewritten to add segments.
pub(super) const FULL_PACK_BYTES: u64 = 16 << 20;
const MAX_INDEX_BYTES: usize = 64 << 20;
/// The first byte of a format 2 index. That of a format 1 index begins its entry count, which is never 0.
const INDEX_MARKER: u8 = 0;

#[derive(Message)]
struct PackIndex {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<IndexEntry>,
}

#[derive(Message)]
struct IndexEntry {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint64, tag = "2")]
    length: u64,
}

fn decode_index(body: &[u8]) -> Option<Vec<IndexEntry>> {
    if let [INDEX_MARKER, message @ ..] = body {
        return Some(PackIndex::decode(message).ok()?.entries);
    }
    Some(format1::decode_pack_index(body)?.into_iter().map(|(name, length)| IndexEntry { name, length }).collect())
}

fn try_read_index(file: &File) -> Option<Vec<(String, Range<u64>)>> {
    let mut frame = vec![0; framing::HEADER_BYTES];
    file.read_exact_at(&mut frame, 0).ok()?;
    let body_length = framing::read_body_length(&frame).filter(|&length| length < MAX_INDEX_BYTES)?;
    frame.resize(framing::HEADER_BYTES + body_length, 0);
    file.read_exact_at(&mut frame, 0).ok()?;
    let mut offset = frame.len() as u64;
    let mut segments = Vec::new();
    for IndexEntry { name, length } in decode_index(framing::read_bodies(&frame).next()?)? {
        let end = offset.checked_add(length)?;
        segments.push((name, offset..end));
        offset = end;
    }
    (file.metadata().ok()?.len() == offset).then_some(segments)
}

/// The name and the byte range of each segment in the pack at `path`.
pub(super) fn read_index(path: &Path) -> Result<Vec<(String, Range<u64>)>> {
    try_read_index(&File::open(path).with_path(path)?)
        .ok_or_else(|| Error::damaged(path, "its index is invalid or does not match its length"))
}

/// Collects segments in memory, and publishes them as packs.
pub(super) struct PackWriter<'a> {
    directory: &'a Path,
    suffix: &'static str,
    index: PackIndex,
    segment_bytes: Vec<u8>,
}

impl<'a> PackWriter<'a> {
    pub fn new(directory: &'a Path, suffix: &'static str) -> Self {
        Self { directory, suffix, index: PackIndex::default(), segment_bytes: Vec::new() }
    }

    pub fn add_segment(&mut self, name: &str, bytes: &[u8]) {
        self.index.entries.push(IndexEntry { name: name.into(), length: bytes.len() as u64 });
        self.segment_bytes.extend(bytes);
    }

    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.segment_bytes.len() as u64 > FULL_PACK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Publishes the segments that were added since the last flush, if any.
    pub fn flush(&mut self) -> Result<()> {
        if self.index.entries.is_empty() {
            return Ok(());
        }
        let index_body = [vec![INDEX_MARKER], std::mem::take(&mut self.index).encode_to_vec()].concat();
        let mut bytes = Vec::new();
        framing::append_frame(&mut bytes, &index_body);
        bytes.extend(std::mem::take(&mut self.segment_bytes));
        let target = self.directory.join(files::generate_unique_id() + self.suffix);
        StagedFile::write(self.directory, &bytes)?.publish(&target)
    }
}

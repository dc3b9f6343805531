//! Appends a probe's frames to a file of its own.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use model::Frame;

use super::paths::{self, SEGMENT_SUFFIX};
use crate::error::{IoContext, Result};
use crate::files;
use crate::frames::FrameEncoder;
use crate::store::Store;

/// An open recording file.
pub struct RecordingWriter {
    file: File,
    encoder: FrameEncoder,
    buffer: Vec<u8>,
}

impl RecordingWriter {
    /// Appends `frames` in one write. After a failure, later frames can still be appended and read.
    pub fn append(&mut self, frames: &[Frame]) -> io::Result<()> {
        self.buffer.clear();
        for frame in frames {
            self.encoder.encode(frame, &mut self.buffer);
        }
        self.file.write_all(&self.buffer).inspect_err(|_| self.encoder = FrameEncoder::default())
    }
}

impl Store {
    /// Creates a recording file for the job `raw_id` on `node`, beside any that other writers have created.
    pub fn create_recording(&self, raw_id: &str, node: &str) -> Result<RecordingWriter> {
        let name = format!("{raw_id}.{node}.{}{SEGMENT_SUFFIX}", files::generate_unique_id()).replace('/', "_");
        let path = self.create_directory(paths::get_directory(raw_id))?.join(name);
        let file = File::options().append(true).create_new(true).mode(0o600).open(&path).with_path(&path)?;
        Ok(RecordingWriter { file, encoder: FrameEncoder::default(), buffer: Vec::new() })
    }
}

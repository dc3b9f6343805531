//! Decompresses and decodes a stream, and splits it into chunks of complete jobs, within the documented limits.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::format::{ChunkParser, SourceError};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The prefix from which the format and the date order are detected.
const HEAD_BYTES: usize = 1 << 20;
/// A chunk of this size fits in the CPU cache together with its parsed jobs.
const CHUNK_BYTES: usize = 1 << 18;
const MAX_LINE_BYTES: usize = 16 << 20;
/// For one job with its steps, or one JSON or XML document.
const MAX_RECORD_BYTES: usize = 1 << 30;
/// Real logs have compression ratios of 10 to 60.
const MAX_GZIP_RATIO: u64 = 200;
/// Decompressed bytes that are exempt from [`MAX_GZIP_RATIO`].
const GZIP_ALLOWANCE_BYTES: u64 = 16 << 20;

struct CountingReader {
    inner: Box<dyn Read + Send>,
    counters: Vec<Arc<AtomicU64>>,
}

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.inner.read(buffer)?;
        for counter in &self.counters {
            counter.fetch_add(byte_count as u64, Ordering::Relaxed);
        }
        Ok(byte_count)
    }
}

pub(super) struct Chunker {
    reader: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    is_at_eof: bool,
    raw_byte_count: Arc<AtomicU64>,
    decoded_byte_count: u64,
    /// The length of the unterminated line at the buffer's end.
    partial_line_bytes: usize,
    /// Excel for Mac terminates lines with a carriage return alone.
    has_cr_line_endings: bool,
}

impl Chunker {
    /// Buffers the head of `inner`.
    pub fn new(inner: Box<dyn Read + Send>, progress_counter: Option<Arc<AtomicU64>>) -> Result<Self, SourceError> {
        let raw_byte_count = Arc::new(AtomicU64::new(0));
        let counters = progress_counter.into_iter().chain([raw_byte_count.clone()]).collect();
        let mut raw = BufReader::new(CountingReader { inner, counters });
        let is_gzip = raw.fill_buf()?.starts_with(&GZIP_MAGIC);
        let decompressed: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(raw)) } else { Box::new(raw) };
        let mut chunker = Self {
            reader: Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(decompressed)),
            buffer: Vec::new(),
            is_at_eof: false,
            raw_byte_count,
            decoded_byte_count: 0,
            partial_line_bytes: 0,
            has_cr_line_endings: false,
        };
        chunker.fill_buffer(HEAD_BYTES)?;
        Ok(chunker)
    }

    /// The start of the stream, until anything is consumed.
    pub fn head(&self) -> &[u8] {
        &self.buffer
    }

    pub fn skip_lines(&mut self, line_count: usize) {
        if let Some(last_index) = line_count.checked_sub(1) {
            let newline_offset = memchr::memchr_iter(b'\n', &self.buffer).nth(last_index);
            self.buffer.drain(..newline_offset.map_or(self.buffer.len(), |offset| offset + 1));
        }
    }

    fn fill_buffer(&mut self, requested_bytes: usize) -> Result<(), SourceError> {
        self.buffer.reserve(requested_bytes);
        let old_length = self.buffer.len();
        let byte_count = self.reader.by_ref().take(requested_bytes as u64).read_to_end(&mut self.buffer)?;
        let appended = &mut self.buffer[old_length..];
        self.is_at_eof = byte_count < requested_bytes;
        self.has_cr_line_endings |= self.decoded_byte_count == 0 && memchr::memchr(b'\n', appended).is_none();
        if self.has_cr_line_endings {
            for byte in appended.iter_mut().filter(|byte| **byte == b'\r') {
                *byte = b'\n';
            }
        }
        self.decoded_byte_count += byte_count as u64;
        self.partial_line_bytes = match memchr::memrchr(b'\n', appended) {
            Some(offset) => byte_count - offset,
            None => self.partial_line_bytes + byte_count,
        };
        let max_decoded_bytes = GZIP_ALLOWANCE_BYTES + MAX_GZIP_RATIO * self.raw_byte_count.load(Ordering::Relaxed);
        if self.decoded_byte_count > max_decoded_bytes {
            return Err(SourceError::Invalid(format!(
                "the compression ratio exceeds the limit of {MAX_GZIP_RATIO}; if the file is trusted, pipe it in with zcat"
            )));
        }
        Ok(())
    }

    /// Returns `None` at the end of the stream.
    pub fn read_chunk(&mut self, parser: &dyn ChunkParser) -> Result<Option<Vec<u8>>, SourceError> {
        let is_document = parser.is_document();
        // Doubling this keeps the boundary search linear in the size of a long record.
        let mut search_threshold = CHUNK_BYTES / 2;
        while !self.is_at_eof {
            if !is_document && self.buffer.len() >= search_threshold {
                if let Some(offset) = parser.find_last_job_start(&self.buffer) {
                    let remainder = self.buffer.split_off(offset);
                    return Ok(Some(std::mem::replace(&mut self.buffer, remainder)));
                }
                search_threshold = 2 * self.buffer.len();
            }
            if !is_document && self.partial_line_bytes > MAX_LINE_BYTES {
                let limit_mib = MAX_LINE_BYTES >> 20;
                return Err(SourceError::Invalid(format!("a line is longer than the limit of {limit_mib} MiB")));
            }
            if self.buffer.len() > MAX_RECORD_BYTES {
                return Err(SourceError::Invalid(format!(
                    "one job or one document is larger than the limit of {} GiB; save shorter time ranges",
                    MAX_RECORD_BYTES >> 30
                )));
            }
            self.fill_buffer(CHUNK_BYTES)?;
        }
        Ok(Some(std::mem::take(&mut self.buffer)).filter(|chunk| !chunk.is_empty()))
    }
}

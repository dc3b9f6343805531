//! The encoding of a response: a stream of items, each of which is a kind (one byte), the length of its message (four
//! bytes, little-endian) and that message.
//!
//! A response may have millions of runs, so the writer and the reader each reuse one wire message for them.

use std::io::{self, BufRead, Read, Write};

use prost::Message;

use super::codec::{DecodeCause, DecodeError, MAX_ITEM_BYTES};
use super::convert::{Wire, wire_message};
use super::job::Job;
use super::samples::{LiveJob, NodeRecording};
use crate::messages::ResponseItem;

const SUBJECT: &str = "response item";
const HEADER_BYTES: usize = 5;

const RUN: u8 = 1;
const NODE_SAMPLES: u8 = 2;
const RUNNING: u8 = 3;
const COVERAGE: u8 = 4;
const NOTICE: u8 = 5;
const PROBLEM: u8 = 6;
const END: u8 = 7;

wire_message!(Span for model::Span {
    start: i64 = (int64, tag = 1),
    end: i64 = (int64, tag = 2),
});

/// Writes each item of a response with one call to its sink.
pub struct ResponseWriter<W> {
    sink: W,
    buffer: Vec<u8>,
    run: Job,
}

fn write_message(sink: &mut impl Write, buffer: &mut Vec<u8>, kind: u8, message: &impl Message) -> io::Result<()> {
    buffer.clear();
    buffer.resize(HEADER_BYTES, kind);
    message.encode(buffer)?;
    let size = buffer.len() - HEADER_BYTES;
    if size > MAX_ITEM_BYTES {
        return Err(io::Error::other(format!("a {SUBJECT} has {size} bytes, but the limit is {MAX_ITEM_BYTES}")));
    }
    buffer[1..HEADER_BYTES].copy_from_slice(&(size as u32).to_le_bytes());
    sink.write_all(buffer)
}

impl<W: Write> ResponseWriter<W> {
    /// Begins a response. The caller must end it with [`ResponseItem::End`].
    pub fn new(sink: W) -> Self {
        Self { sink, buffer: Vec::new(), run: Job::default() }
    }

    /// Writes a [`ResponseItem::Run`] without a clone of `job`.
    pub fn write_run(&mut self, job: &model::Job) -> io::Result<()> {
        self.run.assign(job);
        write_message(&mut self.sink, &mut self.buffer, RUN, &self.run)
    }

    /// Writes any `item`, and flushes the sink after [`ResponseItem::End`].
    pub fn write_item(&mut self, item: &ResponseItem) -> io::Result<()> {
        let Self { sink, buffer, .. } = self;
        match item {
            ResponseItem::Run(job) => self.write_run(job),
            ResponseItem::NodeSamples(node) => {
                write_message(sink, buffer, NODE_SAMPLES, &NodeRecording::from_model(node))
            }
            ResponseItem::Running(job) => write_message(sink, buffer, RUNNING, &LiveJob::from_model(job)),
            ResponseItem::Coverage(span) => write_message(sink, buffer, COVERAGE, &Span::from_model(span)),
            ResponseItem::Notice(text) => write_message(sink, buffer, NOTICE, text),
            ResponseItem::Problem(text) => write_message(sink, buffer, PROBLEM, text),
            ResponseItem::End => write_message(sink, buffer, END, &()).and_then(|()| sink.flush()),
        }
    }
}

/// Reads the items of a response.
pub struct ResponseReader<R> {
    source: R,
    buffer: Vec<u8>,
    run: Job,
}

impl<R: BufRead> ResponseReader<R> {
    /// `source` is the body of the HTTP response.
    pub fn new(source: R) -> Self {
        Self { source, buffer: Vec::new(), run: Job::default() }
    }

    /// Reads the next item of a known kind. The end of the input is an error, so stop at [`ResponseItem::End`].
    pub fn read_item(&mut self) -> Result<ResponseItem, DecodeError> {
        loop {
            let mut header = [0; HEADER_BYTES];
            self.source
                .read_exact(&mut header)
                .map_err(|cause| DecodeError::new("response item header", HEADER_BYTES, cause))?;
            let [kind, length @ ..] = header;
            let size = u32::from_le_bytes(length) as usize;
            if let Some(item) = self.read_message(kind, size).map_err(|cause| DecodeError::new(SUBJECT, size, cause))? {
                return Ok(item);
            }
        }
    }

    fn read_message(&mut self, kind: u8, size: usize) -> Result<Option<ResponseItem>, DecodeCause> {
        if size > MAX_ITEM_BYTES {
            return Err(DecodeCause::TooLarge(MAX_ITEM_BYTES));
        }
        // The buffer grows with the bytes that arrive, not with the size that the header claims.
        self.buffer.clear();
        if self.source.by_ref().take(size as u64).read_to_end(&mut self.buffer)? < size {
            return Err(DecodeCause::Truncated);
        }
        let bytes = self.buffer.as_slice();
        Ok(Some(match kind {
            RUN => {
                self.run.clear();
                self.run.merge(bytes)?;
                ResponseItem::Run(Box::new(self.run.to_model()))
            }
            NODE_SAMPLES => ResponseItem::NodeSamples(NodeRecording::decode(bytes)?.to_model()),
            RUNNING => ResponseItem::Running(Box::new(LiveJob::decode(bytes)?.to_model())),
            COVERAGE => ResponseItem::Coverage(Span::decode(bytes)?.to_model()),
            NOTICE => ResponseItem::Notice(String::decode(bytes)?),
            PROBLEM => ResponseItem::Problem(String::decode(bytes)?),
            END => ResponseItem::End,
            _ => return Ok(None),
        }))
    }
}

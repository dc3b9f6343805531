//! The reader's threads.
//!
//! A splitter thread opens the sources and splits them into chunks, parser threads parse the chunks, and the calling
//! thread merges the results in input order.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SendError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use model::{Job, Span};

use super::chunker::Chunker;
use super::detection::detect_format;
use super::format::{ChunkParser, Detection, InputFormat, SourceError};
use super::merger::{ChunkResult, Merger};
use super::options::InputOptions;
use super::source::Source;
use super::summary::ReadSummary;
use crate::error::{Error, Result};
use crate::lines::decode_utf8;
use crate::time_parser::{DateOrder, TimeParser};

/// Limits the load on a shared login node.
const MAX_PARSER_THREADS: usize = 8;
/// Lets parsing continue while the consumer blocks on a write.
const MAX_QUEUED_CHUNKS: usize = 32;

struct ParseTask {
    parser: Arc<dyn ChunkParser>,
    date_order: Option<DateOrder>,
    bytes: Vec<u8>,
    result_sender: SyncSender<ChunkResult>,
}

/// From the splitter to the calling thread, in input order.
enum Message {
    SourceStarted { name: String, first_line_index: usize },
    Chunk(Receiver<ChunkResult>),
    SourceSkipped(Error),
    Failed(Error),
}

enum SplitError {
    Source(SourceError),
    /// The calling thread has returned.
    Disconnected,
}

impl From<SourceError> for SplitError {
    fn from(error: SourceError) -> Self {
        Self::Source(error)
    }
}

impl<T> From<SendError<T>> for SplitError {
    fn from(_: SendError<T>) -> Self {
        Self::Disconnected
    }
}

/// As [`crate::input::read`], detecting only `formats`.
pub(crate) fn read_sources(
    sources: Vec<Source>,
    formats: &[&'static dyn InputFormat],
    options: &InputOptions,
    prepare: &(dyn Fn(&mut Vec<Job>) + Sync),
    consume: &mut dyn FnMut(Vec<Job>) -> ControlFlow<()>,
) -> Result<ReadSummary> {
    let thread_count = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_PARSER_THREADS));
    // `None` terminates one parser thread.
    let (task_sender, task_receiver) = sync_channel::<Option<ParseTask>>(2 * thread_count);
    let (message_sender, message_receiver) = sync_channel(MAX_QUEUED_CHUNKS);
    let splitter = Splitter {
        formats: formats.to_vec(),
        options: options.clone(),
        task_sender: task_sender.clone(),
        message_sender,
    };
    // Detached, so that an error is returned without waiting for a pipe that stays open.
    std::thread::spawn(move || splitter.split_sources(sources));
    let task_receiver = Mutex::new(task_receiver);
    let receive_task = || task_receiver.lock().ok()?.recv().ok()?;
    std::thread::scope(|scope| {
        for _ in 0..thread_count {
            scope.spawn(|| {
                while let Some(task) = receive_task() {
                    let _ = task.result_sender.send(parse_chunk(&task, options, prepare));
                }
            });
        }
        let trackers = formats.iter().filter_map(|format| format.create_tracker(options)).collect();
        let result = consume_messages(message_receiver, Merger::new(trackers, prepare), consume);
        for _ in 0..thread_count {
            let _ = task_sender.send(None);
        }
        result
    })
}

struct Splitter {
    formats: Vec<&'static dyn InputFormat>,
    options: InputOptions,
    task_sender: SyncSender<Option<ParseTask>>,
    message_sender: SyncSender<Message>,
}

impl Splitter {
    fn split_sources(&self, sources: Vec<Source>) {
        let mut unrecognized_errors = Vec::new();
        let mut has_recognized_source = false;
        for source in sources {
            let name = source.name.clone();
            let is_directory_entry = source.is_directory_entry;
            match self.split_source(source) {
                Ok(()) => has_recognized_source = true,
                Err(SplitError::Source(SourceError::Unrecognized(reason))) if is_directory_entry => {
                    unrecognized_errors.push(Error::InvalidInput { name, reason });
                }
                Err(SplitError::Source(error)) => {
                    let error = match error {
                        // A running command wraps its own `Error` in the I/O error.
                        SourceError::Io(cause) => cause.downcast().unwrap_or_else(|cause| Error::Io { name, cause }),
                        error => Error::InvalidInput { name, reason: error.to_string() },
                    };
                    let _ = self.message_sender.send(Message::Failed(error));
                    return;
                }
                Err(SplitError::Disconnected) => return,
            }
        }
        let to_message = if has_recognized_source { Message::SourceSkipped } else { Message::Failed };
        for error in unrecognized_errors {
            let _ = self.message_sender.send(to_message(error));
        }
    }

    fn split_source(&self, source: Source) -> Result<(), SplitError> {
        let mut chunker = Chunker::new(source.content.open().map_err(SourceError::Io)?, source.progress_counter)?;
        let head = decode_utf8(chunker.head());
        let detection = match source.parser {
            Some(parser) => Some(Detection { parser, first_line_index: 0 }),
            None => detect_format(&head, &self.formats, &self.options)?,
        };
        let Some(Detection { parser, first_line_index }) = detection else { return Ok(()) };
        parser.check_fields(&self.options.required_fields)?;
        let date_order = self.options.date_order.or_else(|| parser.infer_date_order(&head));
        let parser: Arc<dyn ChunkParser> = parser.into();
        chunker.skip_lines(first_line_index);
        self.message_sender.send(Message::SourceStarted { name: source.name, first_line_index })?;
        while let Some(bytes) = chunker.read_chunk(&*parser)? {
            let (result_sender, result_receiver) = sync_channel(1);
            self.message_sender.send(Message::Chunk(result_receiver))?;
            self.task_sender.send(Some(ParseTask { parser: parser.clone(), date_order, bytes, result_sender }))?;
        }
        Ok(())
    }
}

fn parse_chunk(task: &ParseTask, options: &InputOptions, prepare: &(dyn Fn(&mut Vec<Job>) + Sync)) -> ChunkResult {
    let time_parser = TimeParser::new(options.time_zone.clone(), task.date_order);
    let mut parsed = task.parser.parse(&decode_utf8(&task.bytes), &time_parser);
    let job_spans = parsed.jobs.iter().filter_map(|job| {
        let start = job.start.or(job.submit)?;
        Some(Span { start, end: job.last_seen()?.max(start + 1) })
    });
    let span = job_spans.reduce(Span::hull);
    prepare(&mut parsed.jobs);
    ChunkResult { parsed, line_count: memchr::memchr_iter(b'\n', &task.bytes).count(), span }
}

fn consume_messages(
    messages: Receiver<Message>,
    mut merger: Merger,
    consume: &mut dyn FnMut(Vec<Job>) -> ControlFlow<()>,
) -> Result<ReadSummary> {
    for message in messages {
        match message {
            Message::SourceStarted { name, first_line_index } => merger.start_source(name, first_line_index),
            Message::Chunk(result_receiver) => {
                let jobs = merger.merge_chunk(result_receiver.recv().expect("a parser thread panicked"))?;
                if consume(jobs).is_break() {
                    return Ok(merger.summary.into_interrupted());
                }
            }
            Message::SourceSkipped(error) => merger.summary.notes.push(format!("skipped {error}")),
            Message::Failed(error) => return Err(error),
        }
    }
    Ok(match consume(merger.take_unfinished_jobs()) {
        ControlFlow::Continue(()) => merger.summary,
        ControlFlow::Break(()) => merger.summary.into_interrupted(),
    })
}

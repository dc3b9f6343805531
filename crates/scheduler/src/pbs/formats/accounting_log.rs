//! The accounting logs of PBS and Torque: `MM/DD/YYYY HH:MM:SS;TYPE;ID;key=value …`.
//!
//! A job's records may be in several files. Chunks are parsed into events on any thread, and the [`LogTracker`] then
//! applies them in order.

use super::log_event::{LogEvent, RecordType};
use super::log_tracker::LogTracker;
use crate::lines::{enumerate_lines, get_slice_offset, is_ignorable};
use crate::pbs::attributes::{Attributes, is_array_parent};
use crate::reader::{
    CandidateLine, ChunkParser, Detection, DetectionResult, EventTracker, InputFormat, InputOptions, ParsedChunk,
    RecordError,
};
use crate::time_parser::{TimeParser, to_local_seconds};
use crate::values::parse_digit_fields;

const TIMESTAMP_BYTES: usize = "01/02/2027 23:37:01".len();
const TYPE_OFFSET: usize = TIMESTAMP_BYTES + 1;
const ID_OFFSET: usize = TYPE_OFFSET + 2;
/// How many quotes or spaces are tried as the end of one value.
const MAX_END_CANDIDATES: usize = 100;

pub(super) struct AccountingLogFormat;

impl InputFormat for AccountingLogFormat {
    fn detect_signature(&self, line: CandidateLine) -> DetectionResult {
        Ok(starts_record(line.text.trim_start().as_bytes()).then(|| Detection::new(Self, line.index)))
    }

    fn create_tracker(&self, options: &InputOptions) -> Option<Box<dyn EventTracker>> {
        Some(Box::new(LogTracker::new(TimeParser::new(options.time_zone.clone(), None))))
    }
}

impl ChunkParser for AccountingLogFormat {
    fn parse(&self, text: &str, _: &TimeParser) -> ParsedChunk {
        let mut parsed = ParsedChunk::default();
        let records = split_records(text, &mut parsed);
        let mut events = Vec::with_capacity(records.len());
        let time_parser = TimeParser::for_utc();
        // An E record repeats the content of the preceding Q and S, so a reverse pass can skip parsing those.
        let mut ids_ending_next: foldhash::HashSet<&str> = Default::default();
        for (index, &(line_index, record)) in records.iter().enumerate().rev() {
            let record_type = RecordType::from_letter(record.as_bytes()[TYPE_OFFSET]);
            let (full_id, message) = record[ID_OFFSET..].split_once(';').unwrap_or((&record[ID_OFFSET..], ""));
            let is_needed = match record_type {
                RecordType::Queued | RecordType::Started | RecordType::Restarted => !ids_ending_next.contains(full_id),
                RecordType::Ended => {
                    ids_ending_next.insert(full_id);
                    true
                }
                RecordType::Rerun => {
                    ids_ending_next.remove(full_id);
                    true
                }
                RecordType::Deleted | RecordType::PhaseEnded => true,
                RecordType::Other => false,
            };
            let result = if is_needed && !is_array_parent(full_id) {
                parse_event(record, record_type, full_id, message, &time_parser)
            } else if index == 0 || index + 1 == records.len() {
                // The first and the last record determine the time that the log covers.
                parse_timestamp(record).map(|local_seconds| LogEvent { local_seconds, ..LogEvent::default() })
            } else {
                continue;
            };
            match result {
                Ok(event) => events.push(event),
                Err(error) => parsed.add_error(line_index, error),
            }
        }
        events.reverse();
        parsed.events = Some(Box::new(events));
        parsed.problems.sort();
        parsed
    }

    fn starts_job(&self, line: &[u8], _follows_blank_line: bool) -> bool {
        starts_record(line)
    }
}

fn starts_record(line: &[u8]) -> bool {
    line.len() > ID_OFFSET
        && line[2] == b'/'
        && line[5] == b'/'
        && line[TYPE_OFFSET - 1] == b';'
        && line[TYPE_OFFSET + 1] == b';'
}

/// Each record's first line index and its text. A quoted value may span lines. Other lines are errors in `parsed`.
fn split_records<'a>(text: &'a str, parsed: &mut ParsedChunk) -> Vec<(usize, &'a str)> {
    let mut records: Vec<(usize, &str)> = Vec::new();
    let mut may_continue = false;
    for (line_index, line) in enumerate_lines(text) {
        match records.last_mut() {
            _ if starts_record(line.as_bytes()) => {
                records.push((line_index, line));
                may_continue = true;
            }
            _ if is_ignorable(line) => {}
            Some((_, record))
                if may_continue
                    && memchr::memchr2(b'"', b'\'', record.as_bytes()).is_some()
                    && !line.contains(";E;") =>
            {
                *record = &text[get_slice_offset(text, record)..get_slice_offset(text, line) + line.len()];
            }
            _ => {
                parsed.add_error(line_index, RecordError::for_invalid_value("line", line, "an accounting record"));
                may_continue = false;
            }
        }
    }
    records
}

fn parse_timestamp(record: &str) -> Result<i64, RecordError> {
    let date = parse_digit_fields(record.as_bytes(), [(6, 4), (0, 2), (3, 2)]);
    let time = parse_digit_fields(record.as_bytes(), [(11, 2), (14, 2), (17, 2)]);
    let local_seconds = date.zip(time).and_then(|(date, time)| to_local_seconds(date, time));
    local_seconds.ok_or_else(|| RecordError::for_invalid_value("timestamp in", record, "MM/DD/YYYY HH:MM:SS"))
}

fn parse_event(
    record: &str,
    record_type: RecordType,
    full_id: &str,
    message: &str,
    time_parser: &TimeParser,
) -> Result<LogEvent, RecordError> {
    let local_seconds = parse_timestamp(record)?;
    let attributes = parse_attributes(message);
    let job = attributes.parse_job(full_id, time_parser)?;
    if record_type == RecordType::Ended && job.end.is_none() {
        return Err(RecordError::Malformed("the E record is truncated: it has no end time".into()));
    }
    let termination = attributes.parse_termination()?;
    Ok(LogEvent { record_type, full_id: full_id.into(), local_seconds, job, termination })
}

/// Whether `text` is blank, or whitespace followed by `key=`.
fn is_pair_boundary(text: &str) -> bool {
    let rest = text.trim_start_matches([' ', '\r', '\n']);
    let key_length = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte)).count();
    rest.is_empty() || (rest.len() < text.len() && key_length > 0 && rest[key_length..].starts_with('='))
}

/// Splits the value of `key` from the start of `text`. Nothing is escaped, so it ends only where a pair starts.
#[inline]
fn split_value<'a>(key: &str, text: &'a str) -> (&'a str, &'a str) {
    if let Some(&quote @ (b'"' | b'\'')) = text.as_bytes().first()
        && let Some(end) = (memchr::memchr_iter(quote, text.as_bytes()).skip(1).take(MAX_END_CANDIDATES))
            .find(|&offset| is_pair_boundary(&text[offset + 1..]))
    {
        return (&text[1..end], &text[end + 1..]);
    }
    let mut space_offsets = memchr::memchr_iter(b' ', text.as_bytes());
    let end = if key == "jobname" {
        space_offsets.take(MAX_END_CANDIDATES).find(|&offset| is_pair_boundary(&text[offset..]))
    } else {
        space_offsets.next()
    };
    text.split_at(end.unwrap_or(text.len()))
}

fn parse_attributes(message: &str) -> Attributes<'_> {
    let mut attributes = Attributes::default();
    let mut rest = message.trim_ascii();
    while let Some(equals) = memchr::memchr(b'=', rest.as_bytes()) {
        let key = &rest[..equals];
        let (value, remainder) = split_value(key, &rest[equals + 1..]);
        // Words without a value may precede the key.
        let key_start = key.bytes().rposition(|byte| byte == b' ').map_or(0, |offset| offset + 1);
        attributes.set_value(&key[key_start..], value);
        rest = remainder.trim_ascii_start();
    }
    attributes
}

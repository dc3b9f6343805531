//! `qstat -f`: wrapped, wide (`-w`), or one line for each job (`-F dsv`).

use super::qstat_record::QstatRecord;
use crate::lines::enumerate_lines;
use crate::reader::{CandidateLine, ChunkParser, Detection, DetectionResult, InputFormat, ParsedChunk, SourceError};
use crate::time_parser::TimeParser;

const RECORD_PREFIX: &str = "Job Id:";

pub(crate) struct QstatTextFormat;

impl InputFormat for QstatTextFormat {
    fn detect_signature(&self, line: CandidateLine) -> DetectionResult {
        if line.text.trim_start().starts_with(RECORD_PREFIX) {
            return Ok(Some(Detection::new(Self, line.index)));
        }
        if line.text.contains("Queue") && line.text.to_ascii_lowercase().starts_with("job id") {
            let reason = "qstat's short table lacks the jobs' requests and usage; save them with: qstat -fxtw";
            return Err(SourceError::Invalid(reason.into()));
        }
        Ok(None)
    }
}

impl ChunkParser for QstatTextFormat {
    fn parse(&self, text: &str, time_parser: &TimeParser) -> ParsedChunk {
        let mut parsed = ParsedChunk::default();
        let mut current: Option<QstatRecord> = None;
        let mut lines = enumerate_lines(text).peekable();
        while let Some((line_index, line)) = lines.next() {
            let mut is_job_attribute_next = || {
                lines.peek().and_then(|(_, next)| parse_attribute(next)).is_some_and(|(key, _)| key.starts_with("Job_"))
            };
            // An environment variable's value can imitate the header, but then no attribute follows it.
            if let Some(header) = line.trim_start_matches(' ').strip_prefix(RECORD_PREFIX).map(str::trim)
                && (header.contains("|Job_") || current.is_none() || is_job_attribute_next())
            {
                let (full_id, dsv_fields) = header.split_once('|').unwrap_or((header, ""));
                let record = QstatRecord { line_index, full_id: full_id.into(), attributes: parse_dsv(dsv_fields) };
                if let Some(previous) = current.replace(record) {
                    previous.parse_into(&mut parsed, time_parser);
                }
            } else if let Some(record) = &mut current {
                if let Some((key, value)) = parse_attribute(line) {
                    record.attributes.push((key.into(), value.into()));
                } else if let Some(continuation) = strip_continuation_indent(line)
                    && let Some((_, value)) = record.attributes.last_mut()
                {
                    value.push_str(continuation);
                }
            }
        }
        if let Some(record) = current {
            record.parse_into(&mut parsed, time_parser);
        }
        parsed
    }

    fn starts_job(&self, line: &[u8], follows_blank_line: bool) -> bool {
        line.starts_with(RECORD_PREFIX.as_bytes()) && (follows_blank_line || line.contains(&b'|'))
    }
}

/// qstat indents with a tab, which becomes eight spaces when copied from a terminal.
fn strip_continuation_indent(line: &str) -> Option<&str> {
    line.strip_prefix('\t').or_else(|| line.strip_prefix("        "))
}

/// The key and the value of a `key = value` line.
fn parse_attribute(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.trim_start_matches(' ').split_once(" = ")?;
    let is_valid_key = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
    (is_valid_key && strip_continuation_indent(line).is_none()).then_some((key, value))
}

/// Parses `key=value|key=value`, with backslash escapes.
fn parse_dsv(text: &str) -> Vec<(String, String)> {
    let mut fields = vec![String::new()];
    let mut characters = text.chars();
    while let Some(character) = characters.next()
        && let Some(field) = fields.last_mut()
    {
        match character {
            '|' => fields.push(String::new()),
            '\\' => field.extend(characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })),
            _ => field.push(character),
        }
    }
    fields.iter().filter_map(|field| field.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect()
}

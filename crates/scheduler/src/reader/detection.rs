//! Detects a source's format from its first lines.

use super::format::{CandidateLine, DetectionResult, InputFormat, SourceError};
use super::options::InputOptions;
use crate::lines::{enumerate_lines, get_slice_offset, is_ignorable};

/// How many lines of a title, an email or a login banner may precede the first record.
const MAX_PREAMBLE_LINES: usize = 200;

/// Returns `Ok(None)` if `head` has no data.
pub(super) fn detect_format(head: &str, formats: &[&dyn InputFormat], options: &InputOptions) -> DetectionResult {
    let mut lines = enumerate_lines(head)
        .filter(|(_, text)| !text.trim().is_empty())
        .map(|(index, text)| CandidateLine { index, text, remaining_text: &head[get_slice_offset(head, text)..] })
        .take(MAX_PREAMBLE_LINES)
        .peekable();
    let mut unrecognized_lines = Vec::new();
    while let Some(line) = lines.next() {
        if let Some(result) = formats.iter().find_map(|format| format.detect_signature(line).transpose()) {
            return result.map(Some);
        }
        if is_ignorable(line.text) {
            continue;
        }
        let next_line = lines.peek().copied();
        if let Some(detection) = formats.iter().find_map(|format| format.detect_header(line, next_line, options)) {
            return Ok(Some(detection));
        }
        unrecognized_lines.push(line);
    }
    if unrecognized_lines.is_empty() {
        return Ok(None);
    }
    match formats.iter().find_map(|format| format.detect_rows(&unrecognized_lines, options).transpose()) {
        Some(result) => result.map(Some),
        None => Err(SourceError::Unrecognized(
            "not scheduler output: expected sacct with its header, scontrol show job, qstat -f or an accounting log"
                .into(),
        )),
    }
}

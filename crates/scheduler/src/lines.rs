//! Line handling that all text formats share.

use std::borrow::Cow;

const MAX_EXCERPT_CHARS: usize = 40;

/// Decodes UTF-8 with replacement characters, faster than `String::from_utf8_lossy`.
pub(crate) fn decode_utf8(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

/// The lines of `text` with their zero-based indexes, without line terminators.
pub(crate) fn enumerate_lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let mut start = 0;
    let unterminated_end = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    let lines = memchr::memchr_iter(b'\n', text.as_bytes()).chain(unterminated_end).map(move |end| {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        line.strip_suffix('\r').unwrap_or(line)
    });
    lines.enumerate()
}

/// The offset in `text` of `slice`, which must be a part of it.
pub(crate) fn get_slice_offset(text: &str, slice: &str) -> usize {
    slice.as_ptr().addr() - text.as_ptr().addr()
}

/// Whether `line` holds no data: a shell prompt, a separator line, a code fence, an empty row or a command's warning.
pub(crate) fn is_ignorable(line: &str) -> bool {
    let line = line.trim();
    let first_word = line.split(' ').next().unwrap_or("");
    let is_prompt = line.split_once(['$', '#', '%', '>']).is_some_and(|(prefix, command)| {
        (prefix.is_empty() || (prefix.contains('@') && !prefix.contains(['|', '=', ';', ',', '\t'])))
            && (command.is_empty() || command.starts_with(' '))
    });
    is_prompt
        || line.bytes().all(|byte| b"-=+|,;\t \"`".contains(&byte))
        || (matches!(first_word, "sacct:" | "scontrol:" | "qstat:" | "srun:") && !line.contains("error"))
}

/// Whether `line` starts a JSON object.
pub(crate) fn starts_json_object(line: &str) -> bool {
    line.trim_start().strip_prefix('{').map(str::trim).is_some_and(|rest| rest.is_empty() || rest.starts_with('"'))
}

/// The start of `text`, quoted and escaped for an error message.
pub(crate) fn quote_excerpt(text: &str) -> String {
    match text.char_indices().nth(MAX_EXCERPT_CHARS) {
        Some((offset, _)) => format!("{:?}…", &text[..offset]),
        None => format!("{text:?}"),
    }
}

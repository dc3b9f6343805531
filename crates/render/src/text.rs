//! Text primitives: escaping, truncation, wrapping, and the formatting of numbers, times and bars.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The placeholder for an unknown value.
pub(crate) const UNKNOWN: &str = "-";
pub(crate) const SECONDS_PER_HOUR: f64 = 3600.0;
const BLOCK_CHARACTERS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The fill of the lowest block character that is not blank.
pub(crate) const MIN_VISIBLE_FILL: f64 = 0.125;

/// Whether `character` is a control character, a line separator or a bidirectional override.
pub(crate) fn needs_escaping(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes the characters that satisfy `predicate`, which must be false for printable ASCII.
pub(crate) fn escape_matching(text: &str, predicate: impl Fn(char) -> bool) -> Cow<'_, str> {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if predicate(character) { escaped.extend(character.escape_default()) } else { escaped.push(character) }
    }
    escaped.into()
}

/// Replaces the characters that a terminal would interpret by escape sequences such as `\u{1b}`.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    escape_matching(text, needs_escaping)
}

/// The width of `text` in terminal columns.
pub(crate) fn measure_width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

fn take_prefix(text: &str, max_width: usize) -> &str {
    let mut width = 0;
    for (offset, character) in text.char_indices() {
        width += character.width().unwrap_or(0);
        if width > max_width {
            return &text[..offset];
        }
    }
    text
}

/// Ends with an ellipsis if `text` exceeds `max_width`.
pub(crate) fn truncate_text(text: &str, max_width: usize) -> Cow<'_, str> {
    if measure_width(text) <= max_width {
        return text.into();
    }
    format!("{}…", take_prefix(text, max_width.saturating_sub(1))).into()
}

/// Breaks lines at spaces and after commas, or else within a word.
pub(crate) fn wrap_text(mut text: &str, max_width: usize) -> Vec<&str> {
    // A line must fit one double-width character.
    let max_width = max_width.max(2);
    let mut lines = Vec::new();
    while measure_width(text) > max_width {
        let line = take_prefix(text, max_width);
        let end = if text[line.len()..].starts_with(' ') {
            line.len()
        } else {
            line.rfind([' ', ',']).map_or(line.len(), |offset| offset + 1)
        };
        lines.push(text[..end].trim_end());
        text = text[end..].trim_start();
    }
    lines.push(text);
    lines
}

/// Joins the `parts` that are present.
pub(crate) fn join_present(parts: impl IntoIterator<Item = Option<String>>, separator: &str) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(separator)
}

pub(crate) fn count_filled_columns(share: f64, bar_width: usize) -> usize {
    ((share * bar_width as f64).round() as usize).min(bar_width)
}

/// An unknown `share` is a row of dots.
pub(crate) fn format_bar(share: Option<f64>, width: usize) -> String {
    let Some(share) = share else { return "·".repeat(width) };
    let filled_count = count_filled_columns(share, width);
    "█".repeat(filled_count) + &"░".repeat(width - filled_count)
}

/// The character whose height is `fill`, from 0 to 1.
pub(crate) fn get_block_character(fill: f64) -> char {
    BLOCK_CHARACTERS[count_filled_columns(fill, BLOCK_CHARACTERS.len() - 1)]
}

/// Every positive value is visible, and an unknown one is a dot.
pub(crate) fn format_sparkline(values: impl Iterator<Item = Option<f64>>, max_value: f64) -> String {
    let to_character = |value| match value {
        None => '·',
        Some(value) if value > 0.0 => get_block_character(f64::max(value / max_value, MIN_VISIBLE_FILL)),
        Some(_) => ' ',
    };
    values.map(to_character).collect()
}

/// Formats the Unix time `timestamp` by a strftime `pattern`.
pub(crate) fn format_local_time(timestamp: i64, zone: &TimeZone, pattern: &str) -> String {
    Timestamp::from_second(timestamp)
        .map_or(UNKNOWN.into(), |time| time.to_zoned_datetime(zone.clone()).strftime(pattern).to_string())
}

pub(crate) fn format_optional(value: Option<impl ToString>) -> String {
    value.map_or(UNKNOWN.into(), |value| value.to_string())
}

/// Formats `value` with about three significant digits, and with thousands separators.
pub(crate) fn format_number(value: f64) -> String {
    match value {
        0.0 | 99.95.. => {
            let mut text = format!("{value:.0}");
            for offset in (1..text.len().saturating_sub(2)).rev().step_by(3) {
                text.insert(offset, ',');
            }
            text
        }
        0.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

/// Formats `seconds` as a number of hours.
pub(crate) fn format_hours(seconds: f64) -> String {
    format_number(seconds / SECONDS_PER_HOUR)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(sanitize("a\x1b[2J\n\u{9b}é\u{202e}"), r"a\u{1b}[2J\n\u{9b}é\u{202e}");
    }

    #[test]
    fn text_is_truncated_and_wrapped_by_display_width() {
        assert_eq!(truncate_text("日本語です", 6), "日本…");
        assert_eq!(wrap_text("one two three", 7), ["one two", "three"]);
    }

    #[test]
    fn numbers_have_three_significant_digits_and_separators() {
        let formatted = [0.0, 0.123, 12.34, 999.0, 1234567.0].map(format_number);
        assert_eq!(formatted, ["0", "0.12", "12.3", "999", "1,234,567"]);
    }
}

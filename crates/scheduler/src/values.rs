//! Parses numbers, durations and sizes as schedulers print them, and as spreadsheets rewrite them.

use model::SECONDS_PER_DAY;

/// Any number of this many decimal digits fits in a `u64`.
const MAX_DIGITS: usize = 19;
const SECONDS_PER_HALF_DAY: u64 = SECONDS_PER_DAY as u64 / 2;

/// Decimal digits only, without a sign.
#[inline]
pub(crate) fn parse_integer(text: &str) -> Option<u64> {
    if text.is_empty() || text.len() > MAX_DIGITS {
        return None;
    }
    text.bytes().try_fold(0, |number, byte| byte.is_ascii_digit().then(|| number * 10 + u64::from(byte - b'0')))
}

/// The numbers in fixed-width fields of `bytes`, each given by its offset and length.
#[inline(always)]
pub(crate) fn parse_digit_fields<const N: usize>(bytes: &[u8], fields: [(usize, usize); N]) -> Option<[u32; N]> {
    let mut numbers = [0; N];
    for (number, (offset, length)) in numbers.iter_mut().zip(fields) {
        for byte in bytes.get(offset..offset + length)? {
            *number = *number * 10 + u32::from(byte.checked_sub(b'0').filter(|&digit| digit < 10)?);
        }
    }
    Some(numbers)
}

/// The value of the leading digits, and the remaining text.
#[inline]
fn split_integer(text: &str) -> Option<(u64, &str)> {
    let mut number = 0u64;
    let mut length = 0;
    for byte in text.bytes().take_while(u8::is_ascii_digit).take(MAX_DIGITS) {
        number = number * 10 + u64::from(byte - b'0');
        length += 1;
    }
    (length > 0).then(|| (number, &text[length..]))
}

/// The value of a leading `.25` or `,25`, and the remaining text.
#[inline]
fn split_fraction(text: &str) -> (f64, &str) {
    match text.strip_prefix(['.', ',']).and_then(split_integer) {
        Some((digits, rest)) => (digits as f64 / 10f64.powi((text.len() - rest.len() - 1) as i32), rest),
        None => (0.0, text),
    }
}

/// An integer, optionally with the `.0` that data frame libraries append in a column that has empty cells.
#[inline]
pub(crate) fn parse_count(text: &str) -> Option<u32> {
    let (number, rest) = split_integer(text)?;
    (rest.is_empty() || split_fraction(rest) == (0.0, "")).then(|| number.try_into().ok())?
}

/// `[D-]HH:MM:SS`, `MM:SS.mmm` or a number of seconds.
pub(crate) fn parse_seconds(text: &str) -> Option<f64> {
    // Fast path: nearly every duration has this form.
    if let [_, _, b':', _, _, b':', _, _] = text.as_bytes() {
        let [hours, minutes, seconds] = parse_digit_fields(text.as_bytes(), [(0, 2), (3, 2), (6, 2)])?;
        return Some(f64::from(hours * 3600 + minutes * 60 + seconds));
    }
    let (mut total, mut rest) = split_integer(text)?;
    let mut days = None;
    if let Some(time) = rest.strip_prefix('-') {
        days = Some(total);
        (total, rest) = split_integer(time)?;
    }
    let mut field_count = 1;
    while let Some(fields) = rest.strip_prefix(':') {
        let field;
        (field, rest) = split_integer(fields)?;
        total = total.checked_mul(60)?.checked_add(field)?;
        field_count += 1;
    }
    let (fraction, suffix) = split_fraction(rest);
    // A spreadsheet may convert a duration to a time of day.
    let total = match suffix {
        "" => total,
        " AM" if field_count == 3 => total % SECONDS_PER_HALF_DAY,
        " PM" if field_count == 3 => total % SECONDS_PER_HALF_DAY + SECONDS_PER_HALF_DAY,
        _ => return None,
    };
    let total = days.unwrap_or(0).checked_mul(SECONDS_PER_DAY as u64)?.checked_add(total)?;
    (field_count == 3 || (field_count < 3 && days.is_none())).then_some(total as f64 + fraction)
}

/// As [`parse_seconds`], rounded down.
pub(crate) fn parse_integer_seconds(text: &str) -> Option<u32> {
    u32::try_from(parse_seconds(text)? as u64).ok()
}

/// The bytes of a leading size, and the remaining text. Without `K`, `M`, `G`, `T` or `P`, `default_unit` applies.
#[inline]
pub(crate) fn split_size(text: &str, default_unit: u64) -> Option<(u64, &str)> {
    let (number, rest) = split_integer(text)?;
    let (fraction, rest) = split_fraction(rest);
    let (unit, rest) = match rest.bytes().next().map(|letter| letter.to_ascii_uppercase()) {
        Some(b'K') => (1 << 10, &rest[1..]),
        Some(b'M') => (1 << 20, &rest[1..]),
        Some(b'G') => (1 << 30, &rest[1..]),
        Some(b'T') => (1 << 40, &rest[1..]),
        Some(b'P') => (1 << 50, &rest[1..]),
        _ => (default_unit, rest),
    };
    let fraction_bytes = if fraction > 0.0 { (fraction * unit as f64 + 0.5) as u64 } else { 0 };
    Some((number.checked_mul(unit)?.checked_add(fraction_bytes)?, rest))
}

/// As [`split_size`], for text that has nothing after the size.
#[inline]
pub(crate) fn parse_size(text: &str, default_unit: u64) -> Option<u64> {
    split_size(text, default_unit).filter(|(_, rest)| rest.is_empty()).map(|(bytes, _)| bytes)
}

/// The number of ids in a list such as `0-3,8`.
pub(crate) fn count_ids_in_ranges(ranges: &str) -> Option<u32> {
    ranges.split(',').try_fold(0u32, |total, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        total.checked_add(parse_count(last)?.checked_sub(parse_count(first)?)?)?.checked_add(1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_parse_in_each_format() {
        for (text, expected) in [
            ("1-02:00:00", 93_600.0),
            ("30:00.250", 1800.25),
            ("30:00,250", 1800.25),
            ("345:36:00", 1_244_160.0),
            ("7200", 7200.0),
            ("12:10:00 AM", 600.0),
        ] {
            assert_eq!(parse_seconds(text), Some(expected), "{text}");
        }
        for text in ["", "x", "1:2:3:4", "1-02", "1:", "-5"] {
            assert_eq!(parse_seconds(text), None, "{text}");
        }
    }

    #[test]
    fn sizes_parse_with_a_unit_or_the_default() {
        assert_eq!(parse_size("1.50G", 1), Some(3 << 29));
        assert_eq!(parse_size("4000", 1 << 20), Some(4000 << 20));
        assert_eq!(split_size("2500Mc", 1), Some((2500 << 20, "c")));
        assert_eq!(parse_size("99999999999P", 1), None);
    }
}

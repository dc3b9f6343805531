//! Parses dates and times into Unix seconds.
//!
//! "Local seconds" count from 1970-01-01 00:00 on a local clock, and so lack the time zone's offset.

use std::cell::Cell;

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use model::{SECONDS_PER_DAY, Span};

use crate::values::{parse_digit_fields, parse_integer, parse_integer_seconds};

const EPOCH: Date = Date::constant(1970, 1, 1);
/// A smaller number is a spreadsheet's serial day number, or not a time at all.
const MIN_UNIX_SECONDS: u64 = 100_000_000;
/// The end of the year 2199.
const MAX_UNIX_SECONDS: i64 = 7_258_118_400;
const ABSENT_TIME_MARKERS: [&str; 4] = ["", "Unknown", "None", "N/A"];
const MONTH_NAME_FORMATS: [&str; 4] =
    ["%a %b %e %H:%M:%S %Y", "%d %b %Y %H:%M:%S", "%d-%b-%Y %H:%M:%S", "%b %d, %Y %H:%M:%S"];
/// A smaller difference between `end - start` and the duration is not caused by a daylight saving transition.
const MIN_FOLD_MISMATCH_SECONDS: i64 = 1500;
/// The difference that may remain after correcting for such a transition.
const FOLD_TOLERANCE_SECONDS: i64 = 120;

model::named_enum! {
    /// The order of the fields in a date such as `01/02/2025`.
    DateOrder {
        /// Day, month, year.
        DayFirst = "dmy",
        /// Month, day, year.
        MonthFirst = "mdy",
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum TimeError {
    Invalid,
    /// The date is valid in either [`DateOrder`], and none is known.
    AmbiguousDate,
}

/// A parser for one thread. It caches its lookups, each of which costs more than the rest of a row.
#[derive(Clone, Debug)]
pub(crate) struct TimeParser {
    time_zone: TimeZone,
    date_order: Option<DateOrder>,
    /// A span of local seconds without a zone transition, and the UTC offset in it.
    offset_cache: Cell<(Span, i64)>,
    /// The latest ISO date, and the local seconds of its midnight.
    midnight_cache: Cell<([u8; 10], Option<i64>)>,
}

/// Local seconds from `[year, month, day]` and `[hour, minute, second]`.
pub(crate) fn to_local_seconds([year, month, day]: [u32; 3], time: [u32; 3]) -> Option<i64> {
    let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    let midnight = date.duration_since(EPOCH).as_secs();
    (0..MAX_UNIX_SECONDS).contains(&midnight).then_some(midnight + to_seconds_of_day(time)?)
}

#[inline]
fn to_seconds_of_day([hour, minute, second]: [u32; 3]) -> Option<i64> {
    (hour < 24 && minute < 60 && second <= 60).then(|| i64::from(hour * 3600 + minute * 60 + second))
}

/// The three fields of a date such as `1/3/2025`, and their separator.
fn split_date(date: &str) -> Option<([u32; 3], char)> {
    let separator = date.chars().find(|character| matches!(character, '/' | '.' | '-'))?;
    let mut fields = date.splitn(3, separator).map(|field| field.parse().ok());
    Some(([fields.next()??, fields.next()??, fields.next()??], separator))
}

/// The order of the first date in `text` whose day is above 12.
pub(crate) fn infer_date_order(text: &str) -> Option<DateOrder> {
    let words = text.split(|character: char| !character.is_ascii_digit() && character != '/' && character != '-');
    let mut dates = words.filter_map(split_date).filter(|([.., year], separator)| *year >= 1970 || *separator == '/');
    dates.find_map(|(fields, _)| match fields {
        [13..=31, 1..=12, _] => Some(DateOrder::DayFirst),
        [1..=12, 13..=31, _] => Some(DateOrder::MonthFirst),
        _ => None,
    })
}

impl TimeParser {
    /// `time_zone` applies to times that have no offset.
    pub fn new(time_zone: TimeZone, date_order: Option<DateOrder>) -> Self {
        let offset_cache = Cell::new((Span { start: 0, end: 0 }, 0));
        Self { time_zone, date_order, offset_cache, midnight_cache: Cell::default() }
    }

    pub fn for_utc() -> Self {
        Self::new(TimeZone::UTC, None)
    }

    /// Parses Unix seconds, ISO 8601, C's `ctime`, or a spreadsheet's date and time. An absent time is `None`.
    pub fn parse(&self, text: &str) -> Result<Option<i64>, TimeError> {
        let bytes = text.as_bytes();
        // Fast path for `2025-03-21T14:00:00`.
        if bytes.len() == 19
            && bytes[4] == b'-'
            && bytes[16] == b':'
            && let Some(seconds) = parse_digit_fields(bytes, [(11, 2), (14, 2), (17, 2)]).and_then(to_seconds_of_day)
            && let Some(midnight) = self.parse_iso_midnight(bytes)
        {
            return Ok(Some(self.to_unix_seconds(midnight + seconds)));
        }
        match parse_integer(text.strip_suffix(".0").unwrap_or(text)) {
            Some(0) => return Ok(None),
            Some(seconds) if (MIN_UNIX_SECONDS..MAX_UNIX_SECONDS as u64).contains(&seconds) => {
                return Ok(Some(seconds as i64));
            }
            Some(_) => return Err(TimeError::Invalid),
            None => {}
        }
        if ABSENT_TIME_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text)) {
            return Ok(None);
        }
        if let Ok(timestamp) = text.parse::<Timestamp>()
            && (0..MAX_UNIX_SECONDS).contains(&timestamp.as_second())
        {
            return Ok(Some(timestamp.as_second()));
        }
        Ok(Some(self.to_unix_seconds(self.parse_local_seconds(text)?)))
    }

    /// The local seconds at the start of the ISO date that `bytes` begins with.
    fn parse_iso_midnight(&self, bytes: &[u8]) -> Option<i64> {
        let date = *bytes.first_chunk()?;
        if self.midnight_cache.get().0 != date {
            let fields = parse_digit_fields(bytes, [(0, 4), (5, 2), (8, 2)]);
            self.midnight_cache.set((date, fields.and_then(|fields| to_local_seconds(fields, [0; 3]))));
        }
        self.midnight_cache.get().1
    }

    fn parse_local_seconds(&self, text: &str) -> Result<i64, TimeError> {
        if let Some(datetime) = MONTH_NAME_FORMATS.iter().find_map(|format| DateTime::strptime(format, text).ok()) {
            let seconds = datetime.duration_since(EPOCH.at(0, 0, 0, 0)).as_secs();
            return (0..MAX_UNIX_SECONDS).contains(&seconds).then_some(seconds).ok_or(TimeError::Invalid);
        }
        let (date, time) = text.split_once([' ', 'T']).ok_or(TimeError::Invalid)?;
        let ([first, second, third], separator) = split_date(date.trim_end_matches(',')).ok_or(TimeError::Invalid)?;
        let year = if third < 100 { third + 2000 } else { third };
        let date = match self.date_order {
            _ if first > 31 => [first, second, third],
            _ if first > 12 || first == second || separator == '.' => [year, second, first],
            _ if second > 12 => [year, first, second],
            Some(DateOrder::DayFirst) => [year, second, first],
            Some(DateOrder::MonthFirst) => [year, first, second],
            None => return Err(TimeError::AmbiguousDate),
        };
        let time = time.trim();
        let (time, meridiem) = time.split_at(time.find(' ').unwrap_or(time.len()));
        let missing_seconds = if time.matches(':').count() == 1 { ":00" } else { "" };
        let seconds = parse_integer_seconds(&format!("{time}{missing_seconds}{meridiem}")).map(i64::from);
        match (to_local_seconds(date, [0; 3]), seconds) {
            (Some(midnight), Some(seconds @ ..SECONDS_PER_DAY)) => Ok(midnight + seconds),
            _ => Err(TimeError::Invalid),
        }
    }

    /// Applies the time zone. A local time that occurs twice gives the earlier instant.
    pub fn to_unix_seconds(&self, local_seconds: i64) -> i64 {
        let (cached_span, offset) = self.offset_cache.get();
        if (cached_span.start..cached_span.end).contains(&local_seconds) {
            return local_seconds - offset;
        }
        let datetime = Timestamp::from_second(local_seconds).map(|timestamp| TimeZone::UTC.to_datetime(timestamp));
        let Ok(timestamp) = datetime.and_then(|datetime| self.time_zone.to_timestamp(datetime)) else {
            return local_seconds;
        };
        let previous = self.time_zone.preceding(timestamp + SignedDuration::from_secs(1)).next();
        let next = self.time_zone.following(timestamp).next();
        // A margin of one day exceeds any UTC offset.
        let span = Span {
            start: previous.map_or(i64::MIN, |transition| transition.timestamp().as_second() + SECONDS_PER_DAY),
            end: next.map_or(i64::MAX, |transition| transition.timestamp().as_second() - SECONDS_PER_DAY),
        };
        self.offset_cache.set((span, self.time_zone.to_offset(timestamp).seconds().into()));
        timestamp.as_second()
    }

    /// The later instant with the same local time, if `unix_seconds` is in a fold: the hour that repeats when
    /// daylight saving time ends.
    pub fn find_later_in_fold(&self, unix_seconds: i64) -> Option<i64> {
        let datetime = self.time_zone.to_datetime(Timestamp::from_second(unix_seconds).ok()?);
        let candidates = self.time_zone.to_ambiguous_timestamp(datetime);
        let AmbiguousOffset::Fold { .. } = candidates.offset() else { return None };
        Some(candidates.later().ok()?.as_second()).filter(|&later| later > unix_seconds)
    }

    /// Moves `start` or `end` to the later instant of a fold, if only that is consistent with `duration_seconds`.
    pub fn resolve_fold(&self, start: &mut Option<i64>, end: &mut Option<i64>, duration_seconds: Option<u32>) {
        let (Some(start), Some(end)) = (start, end) else { return };
        let compute_mismatch = |start: i64, end: i64| match duration_seconds {
            Some(seconds) => (end - start - i64::from(seconds)).abs(),
            None if end < start => i64::MAX,
            None => 0,
        };
        if compute_mismatch(*start, *end) < MIN_FOLD_MISMATCH_SECONDS {
            return;
        }
        if let Some(later) = self.find_later_in_fold(*end)
            && compute_mismatch(*start, later) < FOLD_TOLERANCE_SECONDS
        {
            *end = later;
        } else if let Some(later) = self.find_later_in_fold(*start)
            && compute_mismatch(later, *end) < FOLD_TOLERANCE_SECONDS
        {
            *start = later;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_gives_the_same_instant() {
        let parser = TimeParser::for_utc();
        for text in [
            "2025-03-21T14:00:00",
            "2025-03-21 14:00:00",
            "2025/03/21 14:00",
            "1742565600",
            "2025-03-21T15:00:00+01:00",
            "21.03.2025 14:00",
            "3/21/2025 2:00:00 PM",
            "21/03/25 14:00",
            "Fri Mar 21 14:00:00 2025",
        ] {
            assert_eq!(parser.parse(text), Ok(Some(1_742_565_600)), "{text}");
        }
        assert_eq!(parser.parse("01/02/2025 10:00"), Err(TimeError::AmbiguousDate));
        assert_eq!(infer_date_order("x,01/02/2025 10:00,13/02/2025 10:00"), Some(DateOrder::DayFirst));
    }

    #[test]
    fn elapsed_time_resolves_a_fold() {
        let parser = TimeParser::new(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(), None);
        let parse_time = |text| parser.parse(text).unwrap();
        let mut start = parse_time("2025-10-26T02:50:00");
        let mut end = parse_time("2025-10-26T02:10:00");
        parser.resolve_fold(&mut start, &mut end, Some(1200));
        assert_eq!(end.unwrap() - start.unwrap(), 1200);
        assert_eq!(parse_time("2025-10-27T00:00:00").unwrap() - parse_time("2025-10-26T00:00:00").unwrap(), 25 * 3600);
    }
}

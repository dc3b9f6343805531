//! Times and time zones, as users type them.

use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use model::{SECONDS_PER_DAY, Span};

use crate::error::QueryError;

const DATE_FORMATS: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"];
/// Rejects `03/04/25`, which would otherwise be a date in the year 3.
const MIN_YEAR: i16 = 1970;

/// The value of `--since` or `--until`, before the current time and the zone are applied.
#[derive(Clone, Debug)]
pub enum TimeSpec {
    /// An offset from the current time.
    SecondsAgo(i64),
    /// A whole day; 0 is today.
    DaysAgo(i64),
    /// Whole days, from the first date up to but not including the second.
    DateRange(Date, Date),
    /// A time in the engine's zone.
    Local(DateTime),
    /// A time of the current day.
    Today(Time),
    /// A time with an offset.
    Exact(Timestamp),
}

/// Parses `7d`, `now-2h`, `3 weeks`, or reportseff's `h=1,m=30`.
fn parse_seconds_ago(text: &str) -> Option<i64> {
    let terms = text.trim_start_matches("now-").trim_end_matches(" ago").split(',').map(|term| {
        let (amount, unit) = match term.split_once('=') {
            Some((unit, amount)) => (amount, unit),
            None => term.split_at(term.find(|character: char| !character.is_ascii_digit())?),
        };
        let unit_seconds = match unit.trim() {
            "s" | "second" | "seconds" => 1,
            "m" | "min" | "minute" | "minutes" => 60,
            "h" | "hour" | "hours" => 3600,
            "d" | "day" | "days" => SECONDS_PER_DAY,
            "w" | "week" | "weeks" => 7 * SECONDS_PER_DAY,
            "y" | "year" | "years" => 365 * SECONDS_PER_DAY,
            _ => return None,
        };
        Some(i64::from(amount.parse::<u32>().ok()?) * unit_seconds)
    });
    terms.sum()
}

fn parse_date(text: &str) -> Option<Date> {
    DATE_FORMATS.iter().find_map(|format| Date::strptime(format, text).ok()).filter(|date| date.year() >= MIN_YEAR)
}

/// Parses a day or a month.
fn parse_date_range(text: &str) -> Option<TimeSpec> {
    let (first, last) = match parse_date(text) {
        Some(day) => (day, day),
        None => parse_date(&format!("{text}-01")).map(|first| (first, first.last_of_month()))?,
    };
    Some(TimeSpec::DateRange(first, last.tomorrow().ok()?))
}

impl FromStr for TimeSpec {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        let text = text.trim();
        let relative = match text.to_ascii_lowercase().as_str() {
            "now" => Some(Self::SecondsAgo(0)),
            "today" => Some(Self::DaysAgo(0)),
            "yesterday" => Some(Self::DaysAgo(1)),
            lowercase => parse_seconds_ago(lowercase).map(Self::SecondsAgo),
        };
        relative
            .or_else(|| parse_date_range(text))
            .or_else(|| text.parse().ok().map(Self::Exact))
            .or_else(|| text.parse().ok().map(Self::Local))
            .or_else(|| text.contains(':').then(|| text.parse().ok().map(Self::Today))?)
            .ok_or(QueryError::InvalidTime)
    }
}

impl TimeSpec {
    pub(crate) fn is_relative(&self) -> bool {
        matches!(self, Self::SecondsAgo(_))
    }

    /// The span of a day or a month, or an empty span for an instant.
    pub(crate) fn resolve(&self, now: i64, zone: &TimeZone) -> Result<Span, jiff::Error> {
        let today = Timestamp::from_second(now)?.to_zoned_datetime(zone.clone()).date();
        let to_second = |time: DateTime| time.to_zoned_datetime(zone.clone()).map(|time| time.timestamp().as_second());
        let instant = match *self {
            Self::DaysAgo(days) => {
                let day = today.checked_sub(days.days())?;
                return Self::DateRange(day, day.tomorrow()?).resolve(now, zone);
            }
            Self::DateRange(start, end) => {
                return Ok(Span { start: to_second(start.into())?, end: to_second(end.into())? });
            }
            Self::SecondsAgo(seconds) => (now - seconds).max(0),
            Self::Local(time) => to_second(time)?,
            Self::Today(time) => to_second(today.to_datetime(time))?,
            Self::Exact(time) => time.as_second(),
        };
        Ok(Span { start: instant, end: instant })
    }
}

/// Parses an IANA name, `UTC` or an offset.
pub fn parse_zone(name: &str) -> Result<TimeZone, QueryError> {
    if name.eq_ignore_ascii_case("utc") {
        return Ok(TimeZone::UTC);
    }
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| QueryError::InvalidZone)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2025-03-09T00:00:00Z.
    const MIDNIGHT: i64 = 1_741_478_400;

    fn resolve_offsets(text: &str) -> Option<(i64, i64)> {
        let span = text.parse::<TimeSpec>().ok()?.resolve(MIDNIGHT + 40_000, &TimeZone::UTC).unwrap();
        Some((span.start - MIDNIGHT, span.end - MIDNIGHT))
    }

    #[test]
    fn each_notation_resolves_to_its_span() {
        for (text, expected) in [
            ("2025-03-09", (0, 86_400)),
            ("yesterday", (-86_400, 0)),
            ("2025-03", (-8 * 86_400, 23 * 86_400)),
            ("2025-03-09 01:00", (3600, 3600)),
            ("2025-03-09T02:00:00+01:00", (3600, 3600)),
            ("01:00", (3600, 3600)),
            ("2h", (32_800, 32_800)),
            ("h=1,m=30", (34_600, 34_600)),
        ] {
            assert_eq!(resolve_offsets(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn ambiguous_text_is_rejected() {
        assert_eq!(["03/04/25", "7", "soon", ""].map(resolve_offsets), [None; 4]);
    }
}

//! The hours, days, weeks or months of a time zone.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use model::{Span, named_enum};

/// Over eleven years by the hour.
const MAX_PERIOD_COUNT: usize = 100_000;

named_enum! {
    /// The length of a period.
    PeriodLength {
        /// A clock hour.
        Hour = "hour",
        /// A calendar day.
        Day = "day",
        /// An ISO week.
        Week = "week",
        /// A calendar month.
        Month = "month",
        /// The whole range.
        Total = "total",
    }
}

/// Why a range cannot be divided into periods.
#[derive(Debug, thiserror::Error)]
pub enum PeriodsError {
    /// The range has too many.
    #[error(
        "that makes more than the limit of {MAX_PERIOD_COUNT} periods; narrow it with --since and --until, or use a longer --per"
    )]
    TooMany,
    /// The range lies outside the calendar.
    #[error("a time is out of range: {0}")]
    OutOfRange(#[from] jiff::Error),
}

/// A time range, divided into consecutive periods. The first and the last may be partial.
#[derive(Clone, Debug, Default)]
pub struct Periods {
    /// One for each period: `2025-03-09`, `2025-W10`.
    pub labels: Vec<String>,
    /// One more than the labels. The first and the last are the ends of the range.
    pub(super) boundaries: Vec<i64>,
}

fn to_zoned(second: i64, zone: &TimeZone) -> Result<ZonedDateTime, jiff::Error> {
    Ok(Timestamp::from_second(second)?.to_zoned_datetime(zone.clone()))
}

fn get_midnight(date: Date, zone: &TimeZone) -> Result<i64, jiff::Error> {
    Ok(date.to_zoned_datetime(zone.clone())?.timestamp().as_second())
}

/// Widens `span` to the days that it touches.
pub fn extend_to_whole_days(span: Span, zone: &TimeZone) -> Result<Span, jiff::Error> {
    let start = to_zoned(span.start, zone)?.start_of_day()?.timestamp().as_second();
    let last_day = to_zoned((span.end - 1).max(span.start), zone)?.date();
    Ok(Span { start, end: get_midnight(last_day.tomorrow()?, zone)? })
}

impl Periods {
    /// Divides `range` at the boundaries of `zone`'s calendar.
    pub fn new(length: PeriodLength, range: Span, zone: &TimeZone) -> Result<Self, PeriodsError> {
        let mut periods = Self { labels: Vec::new(), boundaries: vec![range.start] };
        let mut start = range.start;
        while start < range.end {
            if periods.labels.len() == MAX_PERIOD_COUNT {
                return Err(PeriodsError::TooMany);
            }
            let time = to_zoned(start, zone)?;
            let date = time.date();
            let (label, end) = match length {
                PeriodLength::Hour => (
                    time.strftime("%Y-%m-%dT%H:00:00%:z").to_string(),
                    start + 3600 - i64::from(time.minute()) * 60 - i64::from(time.second()),
                ),
                PeriodLength::Day => (date.to_string(), get_midnight(date.tomorrow()?, zone)?),
                PeriodLength::Week => {
                    let monday = date.checked_sub(i64::from(date.weekday().to_monday_zero_offset()).days())?;
                    (monday.strftime("%G-W%V").to_string(), get_midnight(monday.checked_add(7.days())?, zone)?)
                }
                PeriodLength::Month => {
                    (date.strftime("%Y-%m").to_string(), get_midnight(date.last_of_month().tomorrow()?, zone)?)
                }
                PeriodLength::Total => ("total".into(), range.end),
            };
            start = end.clamp(start + 1, range.end);
            periods.labels.push(label);
            periods.boundaries.push(start);
        }
        Ok(periods)
    }

    /// All periods together.
    #[inline]
    pub fn range(&self) -> Span {
        Span { start: self.boundaries[0], end: self.boundaries[self.labels.len()] }
    }

    /// The period at `index`.
    #[inline]
    pub fn get_span(&self, index: usize) -> Span {
        Span { start: self.boundaries[index], end: self.boundaries[index + 1] }
    }

    /// `time` must lie in the range. Jobs arrive nearly in order, so the previous job's period is a good `hint`.
    #[inline]
    pub(super) fn find_index(&self, time: i64, hint: usize) -> usize {
        if (self.boundaries[hint]..self.boundaries[hint + 1]).contains(&time) {
            hint
        } else {
            self.boundaries.partition_point(|&boundary| boundary <= time) - 1
        }
    }
}

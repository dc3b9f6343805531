//! Parsers of option values.

use std::ops::RangeInclusive;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

const INTERVAL_RANGE_SECONDS: RangeInclusive<f64> = 0.01..=3600.0;

/// Accepts the name of one of `choices`, and returns that choice.
pub fn create_choice_parser<T: Copy + Send + Sync>(
    choices: &'static [T],
    get_name: fn(&'static T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(get_name)).map(move |name| {
        *choices.iter().find(|choice| get_name(choice).eq_ignore_ascii_case(&name)).expect("clap has checked the name")
    })
}

/// Parses seconds, with an optional `s`.
pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let seconds = text.trim_end_matches('s').parse().ok().filter(|seconds| INTERVAL_RANGE_SECONDS.contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        format!("expected seconds, from {} to {}", INTERVAL_RANGE_SECONDS.start(), INTERVAL_RANGE_SECONDS.end())
    })
}

//! Human-readable formatting of quantities.

use std::fmt::{self, Display, Formatter};

/// Bytes, to three significant digits: `900 MiB`, `1.25 GiB`.
pub struct HumanBytes(pub u64);

impl Display for HumanBytes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (mut amount, mut unit) = (self.0 as f64, "B");
        for larger_unit in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
            if amount >= 1023.5 {
                (amount, unit) = (amount / 1024.0, larger_unit);
            }
        }
        let scale = if amount >= 99.95 {
            1.0
        } else if amount >= 9.995 {
            10.0
        } else {
            100.0
        };
        write!(f, "{} {unit}", (amount * scale).round() / scale)
    }
}

/// Seconds, in their two largest units: `3h 20m`, `45s`, `0.25s`.
pub struct HumanDuration(pub f64);

impl Display for HumanDuration {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let seconds = self.0.round() as u64;
        let ((large, large_unit), (small, small_unit)) = match seconds {
            _ if self.0 < 9.995 => return write!(f, "{}s", (self.0 * 100.0).round() / 100.0),
            ..60 => return write!(f, "{}s", (self.0 * 10.0).round() / 10.0),
            60..3600 => ((seconds / 60, 'm'), (seconds % 60, 's')),
            3600..86_400 => ((seconds / 3600, 'h'), (seconds % 3600 / 60, 'm')),
            _ => ((seconds / 86_400, 'd'), (seconds % 86_400 / 3600, 'h')),
        };
        write!(f, "{large}{large_unit}")?;
        if small > 0 { write!(f, " {small}{small_unit}") } else { Ok(()) }
    }
}

/// Seconds as `[D-]HH:MM:SS`.
pub struct ClockDuration(pub u64);

impl Display for ClockDuration {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0 >= 86_400 {
            write!(f, "{}-", self.0 / 86_400)?;
        }
        write!(f, "{:02}:{:02}:{:02}", self.0 % 86_400 / 3600, self.0 % 3600 / 60, self.0 % 60)
    }
}

/// A number with its noun: `1 job`, `2 jobs`.
pub struct Count(pub u64, pub &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plural_suffix = if self.0 == 1 {
            ""
        } else if self.1.ends_with('s') {
            "es"
        } else {
            "s"
        };
        write!(f, "{} {}{plural_suffix}", self.0, self.1)
    }
}

/// A ratio from 0 to 1, as a whole percentage.
pub struct Percent(pub f64);

impl Display for Percent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 100.0).round() as u64)
    }
}

/// Formats array indexes as ranges: `1-3,7`.
pub fn format_index_ranges(mut indexes: Vec<u64>) -> String {
    indexes.sort_unstable();
    indexes.dedup();
    let runs = indexes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{GIB, MIB};

    #[test]
    fn quantities_are_rounded_to_readable_units() {
        let sizes = [0, 900 * MIB, GIB - 1, 5 * GIB / 4].map(|bytes| HumanBytes(bytes).to_string());
        assert_eq!(sizes, ["0 B", "900 MiB", "1 GiB", "1.25 GiB"]);
        let times = [0.254, 59.7, 3600.0, 12_001.0, 90_000.0].map(|seconds| HumanDuration(seconds).to_string());
        assert_eq!(times, ["0.25s", "1m", "1h", "3h 20m", "1d 1h"]);
        assert_eq!(ClockDuration(90_061).to_string(), "1-01:01:01");
        assert_eq!(format_index_ranges(vec![7, 2, 1, 3, 2]), "1-3,7");
    }
}

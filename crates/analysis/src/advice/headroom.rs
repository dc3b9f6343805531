//! How far above the highest value so far the next one may lie.

use model::{GIB, MIB};

/// The share of jobs that may exceed the advice.
const TARGET_RISK: f64 = 0.004;
const MIN_HEADROOM: f64 = 0.08;
/// Of the distance between the median and the maximum, this share is added to the headroom.
const SPREAD_WEIGHT: f64 = 0.1;
/// The tail's scale for a group that has shown none yet. It weighs as much as one observed gap.
const PRIOR_TAIL_SCALE: f64 = 0.08;
/// Real tails are lighter than the exponential one that is fitted.
const TAIL_DAMPING: f64 = 0.75;
// The tail is the top eighth of the values, within these limits on its gaps.
const MIN_TAIL_GAPS: usize = 4;
const MAX_TAIL_GAPS: usize = 30;
pub(super) const MAX_FACTOR: f64 = 2.5;
/// An array's tasks are mostly all of the work, not a sample of it.
pub(super) const MAX_ARRAY_FACTOR: f64 = 1.4;
/// For shells, the launcher and the kernel's own tables.
const MEMORY_OVERHEAD_BYTES: u64 = 16 * MIB;
const MIN_MEMORY_BYTES: u64 = 100 * MIB;
/// Slurm counts whole minutes, and a busy file system can cost one.
pub(super) const TIME_OVERHEAD_SECONDS: f64 = 60.0;

/// A limit that the next value is unlikely to exceed, or `None` without positive `values`.
///
/// The next of n values exceeds the maximum with a probability of 1/(n+1). The logarithmic gaps between the highest few
/// tell by how much; their median is used, so that a second mode is not taken for a tail.
pub(super) fn estimate_limit(mut values: Vec<f64>, max_factor: f64) -> Option<f64> {
    values.retain(|&value| value > 0.0);
    values.sort_unstable_by(|a, b| b.total_cmp(a));
    let max_value = *values.first()?;
    let tail = values.array_windows().take((values.len() / 8).clamp(MIN_TAIL_GAPS, MAX_TAIL_GAPS));
    let mut gaps: Vec<f64> =
        tail.zip(1..).map(|([higher, lower], rank)| f64::from(rank) * (higher / lower).ln()).collect();
    gaps.sort_unstable_by(f64::total_cmp);
    let observed_scale = gaps.get(gaps.len() / 2).map_or(0.0, |median| median / std::f64::consts::LN_2);
    let gap_count = gaps.len() as f64;
    let tail_scale = (observed_scale * gap_count + PRIOR_TAIL_SCALE) / (gap_count + 1.0);
    let spread = 1.0 - values[values.len() / 2] / max_value;
    let tail_factor =
        (tail_scale * (1.0 / (TARGET_RISK * (values.len() as f64 + 1.0))).ln().max(0.0) * TAIL_DAMPING).exp();
    Some(max_value * (tail_factor + MIN_HEADROOM + SPREAD_WEIGHT * spread).min(max_factor))
}

fn round_up(amount: f64, step: u64) -> u64 {
    ((amount / step as f64).ceil() * step as f64) as u64
}

/// Adds the overhead, and rounds up to an amount that a person would write.
pub(super) fn round_memory(bytes: f64) -> u64 {
    let step = match bytes as u64 / GIB {
        0 => 50 * MIB,
        1..8 => 100 * MIB,
        _ => GIB,
    };
    round_up(bytes + MEMORY_OVERHEAD_BYTES as f64, step).max(MIN_MEMORY_BYTES)
}

/// As [`round_memory`], for a time limit.
pub(super) fn round_time(seconds: f64) -> u32 {
    let step = match seconds as u64 {
        ..600 => 60,
        600..7200 => 300,
        7200..86_400 => 900,
        _ => 3600,
    };
    round_up(seconds + TIME_OVERHEAD_SECONDS, step).min(u32::MAX.into()) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For `count` values that are evenly spread from 100 down to `min_value`.
    fn estimate_for(count: u32, min_value: f64) -> f64 {
        let values = (0..count).map(|index| 100.0 - (100.0 - min_value) * f64::from(index) / f64::from(count));
        estimate_limit(values.collect(), MAX_FACTOR).unwrap()
    }

    #[test]
    fn headroom_grows_with_the_spread_and_with_fewer_values() {
        assert!(estimate_for(1, 98.0) > estimate_for(5, 98.0) && estimate_for(5, 98.0) > estimate_for(500, 98.0));
        assert!(estimate_for(20, 40.0) > estimate_for(20, 98.0) && estimate_for(1000, 40.0) > estimate_for(1000, 98.0));
        assert!(estimate_for(1000, 99.0) > 105.0);
    }
}

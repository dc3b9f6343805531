//! Fixed-size maps from metrics to values. A long recording has millions, so they hold no pointer and no `Option`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Metric, Scope};

const UNKNOWN: u64 = u64::MAX;

const NODE_METRICS: u8 = 0;
const GPU_METRICS: u8 = 1;
const JOB_TOTAL_METRICS: u8 = 2;

const fn is_member(set: u8, metric: Metric) -> bool {
    let definition = metric.definition();
    match set {
        NODE_METRICS => matches!(definition.scope, Scope::Node),
        GPU_METRICS => matches!(definition.scope, Scope::Gpu),
        _ => definition.has_job_total,
    }
}

/// The number of members of `set` among the first `prefix_length` metrics.
const fn count_members(set: u8, prefix_length: usize) -> usize {
    match prefix_length.checked_sub(1) {
        Some(last) => count_members(set, last) + is_member(set, Metric::ALL[last]) as usize,
        None => 0,
    }
}

/// The values of the metrics with [`Scope::Node`].
pub type NodeValues = MetricValues<NODE_METRICS, { count_members(NODE_METRICS, Metric::ALL.len()) }>;
/// The values of the metrics with [`Scope::Gpu`].
pub type GpuValues = MetricValues<GPU_METRICS, { count_members(GPU_METRICS, Metric::ALL.len()) }>;
/// A whole job's values of the metrics that have a job total.
pub type JobTotals = MetricValues<JOB_TOTAL_METRICS, { count_members(JOB_TOTAL_METRICS, Metric::ALL.len()) }>;

/// An optional value for each of the `N` metrics of one set, in that metric's [`crate::Unit`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MetricValues<const SET: u8, const N: usize>([u64; N]);

impl<const SET: u8, const N: usize> MetricValues<SET, N> {
    /// The array index of each metric, or `N` for one outside the set.
    const INDEXES: [usize; Metric::ALL.len()] = {
        let mut indexes = [N; Metric::ALL.len()];
        let mut position = 0;
        while position < indexes.len() {
            if is_member(SET, Metric::ALL[position]) {
                indexes[position] = count_members(SET, position);
            }
            position += 1;
        }
        indexes
    };

    /// The metrics of this set, in output order.
    pub const METRICS: [Metric; N] = {
        let mut metrics = [Metric::ALL[0]; N];
        let mut position = 0;
        while position < Metric::ALL.len() {
            if Self::INDEXES[position] < N {
                metrics[Self::INDEXES[position]] = Metric::ALL[position];
            }
            position += 1;
        }
        metrics
    };

    /// Returns `None` if the value is unknown or `metric` is outside the set.
    #[inline]
    pub fn get(&self, metric: Metric) -> Option<u64> {
        self.0.get(Self::INDEXES[metric as usize]).copied().filter(|&value| value != UNKNOWN)
    }

    /// [`MetricValues::get`], converted to the metric's output unit.
    #[inline]
    pub fn get_output(&self, metric: Metric) -> Option<f64> {
        self.get(metric).map(|value| metric.definition().unit.to_output(value))
    }

    /// Sets or clears a value. A `metric` outside the set is ignored, so decoded input cannot cause a panic.
    #[inline]
    pub fn set(&mut self, metric: Metric, value: impl Into<Option<u64>>) {
        if let Some(slot) = self.0.get_mut(Self::INDEXES[metric as usize]) {
            *slot = value.into().map_or(UNKNOWN, |value| value.min(UNKNOWN - 1));
        }
    }

    /// The known values, in output order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Metric, u64)> {
        Self::METRICS.into_iter().zip(self.0).filter(|&(_, value)| value != UNKNOWN)
    }
}

impl<const SET: u8, const N: usize> Default for MetricValues<SET, N> {
    #[inline]
    fn default() -> Self {
        Self([UNKNOWN; N])
    }
}

impl<const SET: u8, const N: usize> FromIterator<(Metric, u64)> for MetricValues<SET, N> {
    fn from_iter<I: IntoIterator<Item = (Metric, u64)>>(entries: I) -> Self {
        let mut values = Self::default();
        entries.into_iter().for_each(|(metric, value)| values.set(metric, value));
        values
    }
}

impl<const SET: u8, const N: usize> std::fmt::Debug for MetricValues<SET, N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<const SET: u8, const N: usize> Serialize for MetricValues<SET, N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(Self::METRICS.map(|metric| self.get(metric)))
    }
}

impl<'de, const SET: u8, const N: usize> Deserialize<'de> for MetricValues<SET, N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

/// Fills the array in place; a `Vec` would cost an allocation for each job.
impl<'de, const SET: u8, const N: usize> serde::de::Visitor<'de> for MetricValues<SET, N> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a sequence of {N} optional integers")
    }

    fn visit_seq<A: serde::de::SeqAccess<'de>>(mut self, mut sequence: A) -> Result<Self, A::Error> {
        for metric in Self::METRICS {
            self.set(metric, sequence.next_element::<Option<u64>>()?.flatten());
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_is_distinct_from_unknown() {
        let mut values = NodeValues::from_iter([(Metric::OomKills, 0), (Metric::CpuTime, 1500)]);
        assert_eq!(values.iter().collect::<Vec<_>>(), [(Metric::CpuTime, 1500), (Metric::OomKills, 0)]);
        assert_eq!((values.get_output(Metric::CpuTime), values.get(Metric::Memory)), (Some(1.5), None));
        values.set(Metric::CpuTime, None);
        assert_eq!(values.get(Metric::CpuTime), None);
    }

    #[test]
    fn metric_outside_the_set_is_ignored() {
        assert_eq!(GpuValues::from_iter([(Metric::CpuTime, 1)]), GpuValues::default());
    }
}

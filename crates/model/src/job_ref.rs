//! A reference to a job, an array task or a component. The `scheduler` crate parses the text that users type.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Job;

/// Selects the runs of one job id, in no particular scheduler's syntax.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobRef {
    /// The job's or the array's number.
    pub number: u64,
    /// One task of an array.
    pub array_index: Option<u64>,
    /// One component of a heterogeneous job.
    pub component: Option<u64>,
    /// The server suffix, if the user gave one. It decides which server a scheduler's command contacts.
    pub server: Option<String>,
}

fn parse_digits(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

impl JobRef {
    /// Refers to a whole job, with all of its tasks and components.
    pub fn from_number(number: u64) -> Self {
        Self { number, array_index: None, component: None, server: None }
    }

    /// Whether this refers to `job`, whatever the server. A pending range matches each of its tasks.
    pub fn matches(&self, job: &Job) -> bool {
        let (number, suffix) = job.id_sort_key();
        match (self.array_index, self.component) {
            (Some(index), _) => number == self.number && job.parse_index_ranges().any(|range| range.contains(index)),
            (_, Some(component)) => number == self.number && suffix == component && job.is_component(),
            _ => number == self.number || parse_digits(&job.raw_id) == Some(self.number),
        }
    }
}

struct IndexRange {
    first: u64,
    last: u64,
    stride: u64,
}

impl IndexRange {
    fn parse(text: &str) -> Option<Self> {
        let (range, stride) = text.split_once(':').unwrap_or((text, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(Self { first: parse_digits(first)?, last: parse_digits(last)?, stride: parse_digits(stride)?.max(1) })
    }

    fn contains(&self, index: u64) -> bool {
        (self.first..=self.last).contains(&index) && (index - self.first).is_multiple_of(self.stride)
    }

    fn len(&self) -> u64 {
        (self.last.saturating_sub(self.first) / self.stride).saturating_add(1)
    }
}

impl Job {
    /// The ranges of an index list such as `1,4-9:2%3`.
    fn parse_index_ranges(&self) -> impl Iterator<Item = IndexRange> {
        let indexes = self.split_array_id().and_then(|(_, indexes)| indexes.split('%').next());
        indexes.into_iter().flat_map(|indexes| indexes.split(',')).filter_map(IndexRange::parse)
    }

    /// How many array tasks this record represents: more than one only for a range that has not started.
    pub fn count_array_tasks(&self) -> u64 {
        self.parse_index_ranges().map(|range| range.len()).fold(0, u64::saturating_add).max(1)
    }
}

/// `12`, `12_3` or `12+1`, which jobmeter accepts on any scheduler. The server is left out.
impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.array_index, self.component) {
            (Some(index), _) => write!(f, "{}_{index}", self.number),
            (_, Some(component)) => write!(f, "{}+{component}", self.number),
            _ => write!(f, "{}", self.number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pending_range_matches_its_tasks() {
        let range = Job { id: "7_[1,4-10:3%2]".into(), ..Job::default() };
        let matches_task = |index| JobRef { array_index: Some(index), ..JobRef::from_number(7) }.matches(&range);
        assert_eq!(range.count_array_tasks(), 4);
        assert!(matches_task(7) && !matches_task(5));
    }
}

//! The time spans and users for which the store has every job.

use std::collections::BTreeMap;
use std::path::PathBuf;

use model::{Span, SpanSet};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::json_list::JsonList;
use crate::store::Store;

const DIRECTORY: &str = "coverage";

/// How much is stored of a covered span, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CoverageDepth {
    /// The jobs of a file, which may be any subset.
    Imported,
    /// Every job, without its usage.
    Allocations,
    /// Every job, with the usage from its steps.
    Steps,
}

/// A time span whose jobs are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// Empty where unknown.
    pub cluster: String,
    /// `None` for all users.
    pub user: Option<String>,
    /// How much is stored of each job.
    pub depth: CoverageDepth,
    /// The covered time.
    #[serde(flatten, with = "StoredSpan")]
    pub span: Span,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Span")]
struct StoredSpan {
    #[serde(rename = "from")]
    start: i64,
    #[serde(rename = "to")]
    end: i64,
}

/// Merges the contiguous spans of entries that differ in nothing else.
fn merge_entries(entries: Vec<Coverage>) -> Vec<Coverage> {
    let mut spans_by_key = BTreeMap::<_, Vec<Span>>::new();
    for Coverage { cluster, user, depth, span } in entries {
        spans_by_key.entry((cluster, user, depth)).or_default().push(span);
    }
    let mut merged = Vec::new();
    for ((cluster, user, depth), spans) in spans_by_key {
        for &span in SpanSet::from_iter(spans).as_slice() {
            merged.push(Coverage { cluster: cluster.clone(), user: user.clone(), depth, span });
        }
    }
    merged
}

impl Store {
    /// All coverage entries, with contiguous spans merged.
    pub fn read_coverage(&self) -> Result<Vec<Coverage>> {
        Ok(merge_entries(JsonList::read(self, DIRECTORY)?.entries))
    }

    /// Call this only after the jobs of `new_entries` are committed.
    pub fn add_coverage(&self, new_entries: Vec<Coverage>) -> Result<()> {
        self.update_coverage(|entries| [entries, new_entries].concat())
    }

    /// Removes each synced span that ends after `time`. The clock of its sync was wrong, from an unknown time on.
    pub fn remove_future_coverage(&self, time: i64) -> Result<()> {
        let is_valid = |entry: &Coverage| entry.depth == CoverageDepth::Imported || entry.span.end <= time;
        self.update_coverage(|entries| entries.into_iter().filter(is_valid).collect())
    }

    pub(crate) fn remove_coverage(&self, span: Span) -> Result<()> {
        let removed = SpanSet::from_iter([span]);
        let subtract = |entry: Coverage| {
            removed.find_gaps(entry.span).into_iter().map(move |span| Coverage { span, ..entry.clone() })
        };
        self.update_coverage(|entries| entries.into_iter().flat_map(subtract).collect())
    }

    fn update_coverage(&self, update: impl FnOnce(Vec<Coverage>) -> Vec<Coverage>) -> Result<()> {
        let list = JsonList::read(self, DIRECTORY)?;
        let old_entries = merge_entries(list.entries.clone());
        let new_entries = merge_entries(update(old_entries.clone()));
        if new_entries == old_entries { Ok(()) } else { list.replace(self, &new_entries) }
    }

    pub(crate) fn find_damaged_coverage(&self) -> Result<Vec<PathBuf>> {
        JsonList::<Coverage>::find_damaged_files(self, DIRECTORY)
    }
}

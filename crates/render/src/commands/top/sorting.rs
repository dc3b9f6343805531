//! The row orders that the interactive screen offers.

use analysis::live::Alert;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum SortColumn {
    /// Keeps the order of the input.
    #[default]
    Name,
    Cpu,
    Memory,
    Alert,
}

/// The values of one row by which it can be sorted.
pub(super) struct SortValues {
    pub cpus_used: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub alert: Option<Alert>,
}

/// The indexes below `row_count`: the highest usage or the most severe alert first, and unknown values last.
pub(super) fn sort_indexes(
    row_count: usize,
    column: SortColumn,
    get_values: impl Fn(usize) -> SortValues,
) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..row_count).collect();
    indexes.sort_by_cached_key(|&index| {
        let key = match column {
            SortColumn::Name => None,
            SortColumn::Cpu => get_values(index).cpus_used.map(|cores| -(cores * 100.0) as i64),
            SortColumn::Memory => get_values(index).memory_bytes.map(|bytes| -(bytes as i64)),
            SortColumn::Alert => get_values(index).alert.map(|alert| alert as i64),
        };
        key.unwrap_or(i64::MAX)
    });
    indexes
}

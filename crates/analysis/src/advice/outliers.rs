//! The few tasks of an array that need far more than the others.

use model::MIB;

use crate::run_summary::RunSummary;

const MIN_TASK_COUNT: usize = 5;
/// An outlier needs more than this multiple of the 80th percentile.
const OUTLIER_FACTOR: u64 = 2;
// Below these, tasks count as equally small.
const MIN_DISTINCT_MEMORY_BYTES: u64 = 64 * MIB;
const MIN_DISTINCT_SECONDS: u32 = 60;

/// The sorted array indexes of the outliers in memory or time.
pub(crate) fn find_outlier_indexes(runs: &[RunSummary]) -> Vec<u64> {
    let measures: [fn(&RunSummary) -> Option<u64>; 2] = [
        |run| run.node_memory_bytes.map(|bytes| bytes.max(MIN_DISTINCT_MEMORY_BYTES)),
        |run| Some(run.elapsed_seconds.max(MIN_DISTINCT_SECONDS).into()),
    ];
    let mut indexes = Vec::new();
    for get_value in measures {
        let mut values: Vec<u64> = runs.iter().filter(|run| run.is_informative()).filter_map(get_value).collect();
        if values.len() >= MIN_TASK_COUNT {
            values.sort_unstable();
            let threshold = OUTLIER_FACTOR * values[(values.len() - 1) * 4 / 5];
            indexes
                .extend(runs.iter().filter(|run| get_value(run) > Some(threshold)).filter_map(|run| run.array_index));
        }
    }
    indexes.sort_unstable();
    indexes.dedup();
    indexes
}

//! Predicate pushdown: finds the rows that may match a filter from a few columns, so that no other row becomes a job.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, TimestampMillisecondType};
use arrow_array::{BooleanArray, RecordBatch};
use model::{Filter, State, parse_leading_number};
use parquet::arrow::arrow_reader::RowSelection;

use super::part::JOBS_PER_PART;
use super::reader::PartReader;
use crate::error::Result;

/// Usually enough for one page of jobs.
const FIRST_PAGE_ROWS: usize = 1000;
/// Each batch carries the whole dictionary, so a part is best read in one.
const MASK_BATCH_ROWS: usize = 2 * JOBS_PER_PART;

/// A condition on one string column.
struct Predicate<'a> {
    column: &'static str,
    matches: Box<dyn Fn(&str) -> bool + 'a>,
}

impl<'a> Predicate<'a> {
    fn new(column: &'static str, matches: impl Fn(&str) -> bool + 'a) -> Self {
        Self { column, matches: Box::new(matches) }
    }

    /// Tests each dictionary value once, and returns the result for each row.
    fn evaluate(&self, batch: &RecordBatch) -> Vec<bool> {
        let column = batch[self.column].as_dictionary::<Int32Type>();
        let values = column.values().as_string::<i32>();
        let results: Vec<bool> = values.iter().map(|value| (self.matches)(value.unwrap_or(""))).collect();
        let null_result = (self.matches)("");
        column.keys().iter().map(|key| key.map_or(null_result, |key| results[key as usize])).collect()
    }
}

/// The filter in conjunctive normal form: a row must match one predicate of each clause.
fn build_clauses(filter: &Filter) -> Vec<Vec<Predicate<'_>>> {
    let has_state_condition = !filter.states.is_empty() || !filter.excluded_states.is_empty();
    let field_predicates = [
        (!filter.users.is_empty(), Predicate::new("user", |user| filter.matches_user(user))),
        (!filter.accounts.is_empty(), Predicate::new("account", |account| filter.matches_account(account))),
        (!filter.partitions.is_empty(), Predicate::new("partition", |partition| filter.matches_partition(partition))),
        (!filter.names.is_empty(), Predicate::new("name", |name| filter.matches_name(name))),
        (has_state_condition, Predicate::new("state", |state| filter.matches_state(State::from_name(state)))),
    ];
    let mut clauses: Vec<_> =
        field_predicates.into_iter().filter_map(|(is_active, predicate)| is_active.then(|| vec![predicate])).collect();
    if let Some(viewer) = &filter.viewer {
        clauses.push(vec![
            Predicate::new("user", |user| user == viewer.user),
            Predicate::new("account", |account| viewer.is_coordinator_of(account)),
        ]);
    }
    clauses
}

/// The columns that [`Filter::matches`] reads.
pub(super) fn list_filter_columns(filter: &Filter) -> Vec<&'static str> {
    let mut columns = vec!["submit", "start", "end", "elapsed_seconds", "state"];
    columns.extend(build_clauses(filter).iter().flatten().map(|predicate| predicate.column));
    if !filter.clusters.is_empty() {
        columns.push("cluster");
    }
    if !filter.ids.is_empty() {
        columns.extend(["id", "raw_id"]);
    }
    columns
}

fn match_id_numbers(batch: &RecordBatch, filter: &Filter) -> Vec<bool> {
    let is_requested = |id: Option<&str>| {
        id.is_some_and(|id| filter.ids.binary_search_by_key(&parse_leading_number(id), |job| job.number).is_ok())
    };
    let ids = batch["id"].as_string::<i32>().iter().zip(batch["raw_id"].as_string::<i32>());
    ids.map(|(id, raw_id)| is_requested(id) || (raw_id != id && is_requested(raw_id))).collect()
}

fn match_submit_times(batch: &RecordBatch, before: i64) -> Vec<bool> {
    let times_ms = batch["submit"].as_primitive::<TimestampMillisecondType>().values();
    times_ms.iter().map(|time_ms| time_ms / 1000 < before).collect()
}

fn combine_masks(masks: impl Iterator<Item = Vec<bool>>, operator: impl Fn(bool, bool) -> bool) -> Option<Vec<bool>> {
    masks.reduce(|left, right| left.into_iter().zip(right).map(|(left, right)| operator(left, right)).collect())
}

/// Whether each row may match, or `None` if there is no condition to test.
fn build_mask(reader: &PartReader, filter: &Filter, submitted_before: Option<i64>) -> Result<Option<Vec<bool>>> {
    let clauses = build_clauses(filter);
    let dictionary_columns: Vec<&str> = clauses.iter().flatten().map(|predicate| predicate.column).collect();
    let mut plain_columns = if filter.ids.is_empty() { Vec::new() } else { vec!["id", "raw_id"] };
    if submitted_before.is_some() {
        plain_columns.push("submit");
    }
    if dictionary_columns.is_empty() && plain_columns.is_empty() {
        return Ok(None);
    }
    let mut mask = Vec::new();
    for batch in reader.read_columns(&plain_columns, &dictionary_columns, MASK_BATCH_ROWS)? {
        let batch = batch?;
        let clause_masks = clauses.iter().filter_map(|clause| {
            combine_masks(clause.iter().map(|predicate| predicate.evaluate(&batch)), |a, b| a | b)
        });
        let id_mask = (!filter.ids.is_empty()).then(|| match_id_numbers(&batch, filter));
        let time_mask = submitted_before.map(|before| match_submit_times(&batch, before));
        mask.extend(combine_masks(clause_masks.chain(id_mask).chain(time_mask), |a, b| a & b).unwrap_or_default());
    }
    Ok(Some(mask))
}

fn to_selection(mask: Vec<bool>) -> RowSelection {
    RowSelection::from_filters(&[BooleanArray::from(mask)])
}

/// The rows that may match `filter`, or `None` for all.
pub(super) fn select_rows(reader: &PartReader, filter: &Filter) -> Result<Option<RowSelection>> {
    Ok(build_mask(reader, filter, None)?.map(to_selection))
}

/// The rows that may match `filter` and were submitted before `before`: the last page of them, and then the others.
pub(super) fn select_latest_first(reader: &PartReader, filter: &Filter, before: i64) -> Result<[RowSelection; 2]> {
    let mut earlier_rows = build_mask(reader, filter, Some(before))?.unwrap_or_default();
    let split_row = (0..earlier_rows.len()).rev().filter(|&row| earlier_rows[row]).nth(FIRST_PAGE_ROWS).unwrap_or(0);
    let mut latest_rows = earlier_rows.clone();
    latest_rows[..split_row].fill(false);
    earlier_rows[split_row..].fill(false);
    Ok([latest_rows, earlier_rows].map(to_selection))
}

//! Recovers the cells of a row in which a value contains the delimiter, since sacct escapes nothing.
//!
//! A backtracking search assigns the surplus fragments to the columns that can contain the delimiter, until every
//! other column has a valid value.

use crate::reader::RecordError;
use crate::slurm::table::{CellType, Column, Columns, Row, is_job_id, split_step_id};
use crate::time_parser::TimeParser;

const MAX_ATTEMPTS: usize = 300;
/// For the entries of one TRES list, and for the candidate lengths of one name list.
const MAX_LIST_ENTRIES: usize = 64;
/// How many fragments are searched backwards for an opening bracket.
const MAX_BRACKET_FRAGMENTS: usize = 1000;

pub(super) struct CellSearch<'a> {
    pub columns: &'a Columns,
    pub delimiter: &'a str,
    /// A spreadsheet may have appended empty cells to the row.
    pub allows_padding: bool,
    pub time_parser: &'a TimeParser,
}

struct SearchState {
    cells: Vec<String>,
    remaining_attempts: usize,
    error: Option<RecordError>,
}

impl CellSearch<'_> {
    /// Joins `fragments`, of which there are at least as many as columns, into one cell for each column. The error is
    /// `None` if no particular value is the cause.
    pub fn find_cells(&self, fragments: &[&str]) -> Result<Vec<String>, Option<RecordError>> {
        let mut state = SearchState { cells: Vec::new(), remaining_attempts: MAX_ATTEMPTS, error: None };
        if self.assign_fragments(fragments, &mut state) { Ok(state.cells) } else { Err(state.error) }
    }

    fn assign_fragments(&self, fragments: &[&str], state: &mut SearchState) -> bool {
        let index = state.cells.len();
        if index == self.columns.len() {
            state.remaining_attempts = state.remaining_attempts.saturating_sub(1);
            return fragments.iter().all(|fragment| fragment.is_empty()) && self.validate_cells(state);
        }
        for length in self.list_candidate_lengths(index, fragments) {
            if state.remaining_attempts == 0 {
                break;
            }
            state.cells.push(fragments[..length].join(self.delimiter));
            if self.assign_fragments(&fragments[length..], state) {
                return true;
            }
            state.cells.pop();
        }
        if self.columns.cell_types[index] != CellType::Scalar {
            state.remaining_attempts = state.remaining_attempts.saturating_sub(1);
        }
        false
    }

    /// How many of `fragments` the cell at `index` may consist of, the most likely first.
    fn list_candidate_lengths(&self, index: usize, fragments: &[&str]) -> Vec<usize> {
        let later_types = &self.columns.cell_types[index + 1..];
        let max_length = fragments.len() - later_types.len();
        let is_comma = self.delimiter == ",";
        match self.columns.cell_types[index] {
            CellType::FreeText if later_types.is_empty() && self.allows_padding => {
                vec![max_length - fragments[1..].iter().rev().take_while(|fragment| fragment.is_empty()).count()]
            }
            CellType::FreeText if later_types.is_empty() => vec![max_length],
            CellType::FreeText if later_types.iter().all(|&cell_type| cell_type == CellType::Scalar) => {
                vec![max_length, 1]
            }
            CellType::FreeText if self.columns.known_columns[index] == Some(Column::JobName) && !is_comma => {
                (1..=max_length).rev().collect()
            }
            CellType::FreeText => (1..=max_length).collect(),
            CellType::TresList if is_comma => vec![count_tres_entries(&fragments[..max_length])],
            CellType::NameList if is_comma => {
                let lengths = (1..=max_length).filter(|&length| !has_open_bracket(&fragments[..length]));
                lengths.take(MAX_LIST_ENTRIES).collect()
            }
            _ => vec![1],
        }
    }

    fn validate_cells(&self, state: &mut SearchState) -> bool {
        let cells: Vec<&str> = state.cells.iter().map(String::as_str).collect();
        let cell_types = &self.columns.cell_types;
        let row = Row { columns: self.columns, cells: &cells, time_parser: self.time_parser };
        let result = match split_step_id(row.get_id()) {
            (job_id, Some(step_id)) if is_job_id(job_id) => row.parse_step(step_id).map(drop),
            _ => row.parse_job().map(drop),
        };
        let Err(error) = result else {
            let mut typed_cells = cells.iter().zip(cell_types);
            return typed_cells
                .all(|(cell, &cell_type)| cell_type != CellType::TresList || cell.is_empty() || cell.contains('='));
        };
        // Without free text, the first attempt is the likely assignment, so its error is reported.
        let is_likely_assignment =
            state.remaining_attempts + 1 == MAX_ATTEMPTS && !cell_types.contains(&CellType::FreeText);
        if is_likely_assignment || matches!(error, RecordError::Fatal(_)) {
            state.error = Some(error);
        }
        false
    }
}

/// How many of `fragments` form one TRES list. A repeated key, or `billing`, starts the next list.
fn count_tres_entries(fragments: &[&str]) -> usize {
    let keys: Vec<&str> =
        fragments.iter().take(MAX_LIST_ENTRIES).map_while(|fragment| Some(fragment.split_once('=')?.0)).collect();
    let next_list = (1..keys.len()).find(|&index| keys[..index].contains(&keys[index]) || keys[index] == "billing");
    next_list.unwrap_or(keys.len()).max(1)
}

fn has_open_bracket(fragments: &[&str]) -> bool {
    let mut reversed = fragments.iter().rev().take(MAX_BRACKET_FRAGMENTS);
    reversed.find_map(|fragment| fragment.rmatches(['[', ']']).next()) == Some("[")
}

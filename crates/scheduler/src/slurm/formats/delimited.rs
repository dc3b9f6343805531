//! `sacct -P` and `-p` with any delimiter, also after a spreadsheet has saved it.
//!
//! sacct escapes nothing, so a value may contain the delimiter or a line break.

use super::cell_search::CellSearch;
use super::split::split_terminated_cells;
use super::spreadsheet::{self, is_csv_delimiter};
use crate::lines::{decode_utf8, enumerate_lines, is_ignorable};
use crate::reader::{
    CandidateLine, ChunkParser, Detection, InputFormat, InputOptions, ParsedChunk, RecordError, RequiredField,
    SourceError,
};
use crate::slurm::table::{CellType, Column, Columns, JobAssembler, Row, is_job_id, split_step_id};
use crate::time_parser::{DateOrder, TimeParser};

/// Tried in order on a table without a header.
const COMMON_DELIMITERS: [&str; 7] = ["^|^", "|#", "|", "\x1f", "\t", ";", ","];
/// How many of a header's punctuation sequences are tried as the delimiter.
const MAX_DELIMITER_CANDIDATES: usize = 4;
const MAX_LINES_PER_ROW: usize = 1000;
/// For preallocation.
const TYPICAL_BYTES_PER_JOB: usize = 512;

pub(super) struct DelimitedFormat;

impl InputFormat for DelimitedFormat {
    fn detect_header(
        &self,
        line: CandidateLine,
        _: Option<CandidateLine>,
        options: &InputOptions,
    ) -> Option<Detection> {
        Some(Detection::new(DelimitedParser::from_header(line.text, options.delimiter.as_deref())?, line.index + 1))
    }
}

#[derive(Debug)]
pub(crate) struct DelimitedParser {
    columns: Columns,
    delimiter: String,
    has_trailing_delimiter: bool,
    /// A spreadsheet may have quoted cells.
    may_have_quotes: bool,
    /// Cells are surrounded by spaces.
    is_padded: bool,
    /// Skipped where it repeats. Empty if there is none.
    header: String,
}

impl DelimitedParser {
    /// For `sacct -n -p`, with a `delimiter` that no value contains.
    pub fn new(columns: Columns, delimiter: &str) -> Self {
        Self {
            columns,
            delimiter: delimiter.into(),
            has_trailing_delimiter: true,
            may_have_quotes: false,
            is_padded: false,
            header: String::new(),
        }
    }

    fn from_header(line: &str, preferred_delimiter: Option<&str>) -> Option<Self> {
        let punctuation = line.split(|character: char| character.is_ascii_alphanumeric()).skip(1);
        let inferred = punctuation.map(|text| text.trim_matches([' ', '"', '_'])).filter(|text| !text.is_empty());
        let mut candidates =
            preferred_delimiter.into_iter().chain(inferred.take(MAX_DELIMITER_CANDIDATES)).chain(["|"]);
        candidates.find_map(|delimiter| {
            let trimmed = if line.ends_with(delimiter) { line } else { line.trim_end_matches([' ', ',', ';']) };
            let names = trimmed.strip_suffix(delimiter);
            let columns = Columns::from_names(names.unwrap_or(trimmed).split(delimiter));
            columns.is_header().then(|| Self {
                columns,
                delimiter: delimiter.into(),
                has_trailing_delimiter: names.is_some(),
                may_have_quotes: line.contains('"') || is_csv_delimiter(delimiter),
                is_padded: line.contains(' '),
                header: line.into(),
            })
        })
    }

    /// Returns `None` if no delimiter splits `line` into enough cells for `columns`.
    pub(super) fn from_row(line: &str, columns: Columns, preferred_delimiter: Option<&str>) -> Option<Self> {
        let mut candidates = preferred_delimiter.into_iter().chain(COMMON_DELIMITERS);
        let delimiter = candidates
            .find(|delimiter| !delimiter.is_empty() && line.matches(delimiter).count() + 1 >= columns.len())?;
        Some(Self {
            has_trailing_delimiter: line.ends_with(delimiter) && line.matches(delimiter).count() >= columns.len(),
            may_have_quotes: is_csv_delimiter(delimiter),
            ..Self::new(columns, delimiter)
        })
    }

    /// Replaces the content of `cells`.
    fn split_line<'a>(&self, line: &'a str, cells: &mut Vec<&'a str>) {
        cells.clear();
        let rest = split_terminated_cells(line, self.delimiter.as_bytes(), cells);
        if !(self.has_trailing_delimiter && rest.is_empty() && cells.len() >= self.columns.len()) {
            cells.push(rest);
        }
        if self.is_padded {
            for cell in cells {
                *cell = cell.trim();
            }
        }
    }

    fn reject_row(&self, cell_count: usize) -> RecordError {
        RecordError::Malformed(match self.columns.len() {
            expected if expected == cell_count => "the row has no job id, or its values don't match the columns".into(),
            expected => format!("the row has {cell_count} columns: expected {expected}"),
        })
    }

    /// Appends to `first_line` the `lines` that continue its free text, and consumes them only if the row is complete.
    fn join_row_lines<'a>(
        &self,
        first_line: &str,
        lines: &mut (impl Iterator<Item = (usize, &'a str)> + Clone),
    ) -> String {
        let expected_delimiters = self.columns.len() - usize::from(!self.has_trailing_delimiter);
        let count_delimiters = |line: &str| line.matches(&self.delimiter).count();
        let has_open_quote = |row: &str| self.may_have_quotes && row.matches('"').count() % 2 == 1;
        let mut row = first_line.to_owned();
        let mut delimiter_count = count_delimiters(first_line);
        let mut lookahead = lines.clone();
        for _ in 0..MAX_LINES_PER_ROW {
            if delimiter_count >= expected_delimiters && !has_open_quote(&row) {
                *lines = lookahead;
                return row;
            }
            let Some((_, line)) = lookahead.next() else { break };
            let mut started_cells = self.columns.cell_types.iter().take(delimiter_count + 1);
            let has_free_text = started_cells.any(|&cell_type| cell_type == CellType::FreeText);
            let is_complete_row = count_delimiters(line) >= self.columns.len() - 1 + usize::from(delimiter_count == 0);
            if !has_free_text || is_complete_row {
                break;
            }
            row.extend(["\n", line]);
            delimiter_count += count_delimiters(line);
        }
        first_line.to_owned()
    }

    /// The slow path, for a row with quotes or with the wrong number of delimiters.
    fn recover_cells(&self, line: &str, time_parser: &TimeParser) -> Result<Vec<String>, RecordError> {
        let Self { columns, delimiter, .. } = self;
        let is_quoted = line.starts_with('"') || (self.may_have_quotes && line.contains('"'));
        if is_quoted && let Some(cells) = spreadsheet::unquote_cells(line, delimiter, columns.len()) {
            return Ok(cells);
        }
        let mut fragments = Vec::new();
        self.split_line(line, &mut fragments);
        if fragments.len() < columns.len() {
            return Err(self.reject_row(fragments.len()));
        }
        let search = CellSearch { columns, delimiter, allows_padding: self.may_have_quotes, time_parser };
        search.find_cells(&fragments).map_err(|error| error.unwrap_or_else(|| self.reject_row(fragments.len())))
    }
}

impl ChunkParser for DelimitedParser {
    fn parse(&self, text: &str, time_parser: &TimeParser) -> ParsedChunk {
        let columns = &self.columns;
        let mut assembler = JobAssembler::default();
        assembler.parsed.jobs.reserve(text.len() / TYPICAL_BYTES_PER_JOB);
        let mut cells = Vec::with_capacity(columns.len() + 1);
        let mut lines = enumerate_lines(text);
        let last_cell_may_continue =
            columns.cell_types.last() == Some(&CellType::FreeText) && !self.has_trailing_delimiter;
        let mut previous_row_is_job = false;
        while let Some((line_index, line)) = lines.next() {
            self.split_line(line, &mut cells);
            let row = Row { columns, cells: &cells, time_parser };
            let is_quoted = self.may_have_quotes && line.contains('"');
            if cells.len() == columns.len()
                && !is_quoted
                && row.get_id().starts_with(|character: char| character.is_ascii_digit())
            {
                previous_row_is_job = split_step_id(row.get_id()).1.is_none();
                assembler.add_row(line_index, row);
            } else if line == self.header || is_ignorable(line) {
                continue;
            } else if cells.len() == 1 && last_cell_may_continue && !is_job_id(split_step_id(line).0) {
                let continues_name =
                    previous_row_is_job && columns.known_columns.last() == Some(&Some(Column::JobName));
                match assembler.parsed.jobs.last_mut() {
                    Some(job) if continues_name => job.name.extend(["\n", line]),
                    Some(_) => {}
                    None => assembler.parsed.add_error(line_index, self.reject_row(1)),
                }
            } else {
                match self.recover_cells(&self.join_row_lines(line, &mut lines), time_parser) {
                    Ok(recovered_cells) => {
                        let cells: Vec<&str> = recovered_cells.iter().map(String::as_str).collect();
                        let row = Row { columns, cells: &cells, time_parser };
                        previous_row_is_job = split_step_id(row.get_id()).1.is_none();
                        assembler.add_row(line_index, row);
                    }
                    Err(error) => assembler.parsed.add_error(line_index, error),
                }
            }
        }
        assembler.finish()
    }

    fn starts_job(&self, line: &[u8], _follows_blank_line: bool) -> bool {
        let line = decode_utf8(line);
        let mut cells = Vec::new();
        self.split_line(line.trim_end_matches('\r'), &mut cells);
        let get_cell =
            |index: Option<usize>| index.and_then(|index| cells.get(index)).map_or("", |cell| cell.trim_matches('"'));
        // A spreadsheet rewrites the step id `12.0` as `12`.
        let is_rewritten_step = self.may_have_quotes
            && cells.len() == self.columns.len()
            && !get_cell(self.columns.get_index(Column::NTasks)).is_empty();
        cells.len() >= self.columns.len() && is_job_id(get_cell(self.columns.get_id_index())) && !is_rewritten_step
    }

    fn check_fields(&self, fields: &[RequiredField]) -> Result<(), SourceError> {
        self.columns.check_fields(fields)
    }

    fn infer_date_order(&self, head: &str) -> Option<DateOrder> {
        spreadsheet::infer_date_order(head)
    }
}

//! sacct's default table, whose columns have fixed widths.
//!
//! Pasting can shift cells, so each word is assigned to the column that it overlaps most.

use std::ops::Range;

use super::spreadsheet;
use crate::lines::{decode_utf8, enumerate_lines, is_ignorable, quote_excerpt};
use crate::reader::{
    CandidateLine, ChunkParser, Detection, InputFormat, InputOptions, ParsedChunk, RecordError, RequiredField,
    SourceError,
};
use crate::slurm::fields::parse_state;
use crate::slurm::table::{Column, Columns, JobAssembler, Row, is_job_id};
use crate::time_parser::{DateOrder, TimeParser};

const NAMED_STEPS: [&str; 3] = ["batch", "extern", "interactive"];
/// A cell that ends in `+` is truncated if it is at most this much narrower than its column.
const TRUNCATION_TOLERANCE_BYTES: usize = 2;

/// A header followed by a line of dashes, which gives the column widths.
pub(super) struct UnderlinedHeaderFormat;

impl InputFormat for UnderlinedHeaderFormat {
    fn detect_header(&self, line: CandidateLine, next: Option<CandidateLine>, _: &InputOptions) -> Option<Detection> {
        let underline = next.filter(|next| next.text.bytes().all(|byte| byte == b'-' || byte == b' '))?;
        let column_ranges: Vec<_> = find_word_ranges(underline.text).collect();
        let columns = Columns::from_truncated_names(line.text.split_whitespace());
        if column_ranges.len() != columns.len() || !columns.is_header() {
            return None;
        }
        let parser = FixedWidthParser { columns, column_ranges, header: line.text.trim().into() };
        Some(Detection::new(parser, underline.index + 1))
    }
}

/// A header without its line of dashes. All names but the first are right-aligned.
pub(super) struct BareHeaderFormat;

impl InputFormat for BareHeaderFormat {
    fn detect_header(&self, line: CandidateLine, _: Option<CandidateLine>, _: &InputOptions) -> Option<Detection> {
        let header = line.text;
        let columns = Columns::from_names(header.split_whitespace());
        let has_only_names = header.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b' ');
        if !(has_only_names && header.contains("  ") && columns.is_header() && columns.get_id_index().is_some()) {
            return None;
        }
        let mut column_ranges = Vec::new();
        let mut start = 0;
        for word in find_word_ranges(header) {
            let end = if word.start == 0 { get_default_width(&header[word.clone()]).max(word.end) } else { word.end };
            column_ranges.push(start.min(word.start)..end);
            start = end + 1;
        }
        Some(Detection::new(FixedWidthParser { columns, column_ranges, header: header.trim().into() }, line.index + 1))
    }
}

#[derive(Debug)]
pub(super) struct FixedWidthParser {
    columns: Columns,
    /// In bytes, since sacct pads by bytes.
    column_ranges: Vec<Range<usize>>,
    /// Skipped where it repeats. Empty if there is none.
    header: String,
}

fn find_word_ranges(line: &str) -> impl Iterator<Item = Range<usize>> {
    let mut next_start = 0;
    let ranges = line.split(' ').map(move |word| {
        let range = next_start..next_start + word.len();
        next_start = range.end + 1;
        range
    });
    ranges.filter(|range| !range.is_empty())
}

/// The width that sacct gives a column without a `%` suffix.
fn get_default_width(name: &str) -> usize {
    match name.to_ascii_lowercase().as_str() {
        "jobid" | "jobidraw" => 12,
        "submit" | "start" | "end" | "eligible" => 19,
        "user" | "group" => 9,
        "exitcode" | "nnodes" | "ntasks" | "reqcpus" | "reqnodes" => 8,
        "nodelist" => 15,
        "uid" | "gid" => 6,
        "workdir" | "submitline" => 20,
        name if name.starts_with("tresusage") || name.starts_with("avedisk") => 14,
        _ => 10,
    }
}

impl FixedWidthParser {
    /// From `names` such as `JobID%20`. Returns `None` unless `row` has a space between every two columns.
    pub fn from_row(row: &str, names: &[&str]) -> Option<Self> {
        let mut column_ranges = Vec::new();
        let mut start = 0;
        for name in names {
            let width = name.split_once('%').and_then(|(_, width)| width.trim_start_matches('-').parse::<u16>().ok());
            let end = start + width.map_or_else(|| get_default_width(name), usize::from);
            column_ranges.push(start..end);
            start = end + 1;
        }
        let is_aligned =
            column_ranges.iter().all(|range| row.as_bytes().get(range.end).is_none_or(|&byte| byte == b' '))
                && (column_ranges.last()?.start..=start).contains(&row.len());
        is_aligned.then(|| Self {
            columns: Columns::from_names(names.iter().copied()),
            column_ranges,
            header: String::new(),
        })
    }

    fn split_line<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let columns = &self.column_ranges;
        let mut cell_ranges: Vec<Option<Range<usize>>> = vec![None; columns.len()];
        let mut index = 0;
        for word in find_word_ranges(line) {
            let compute_overlap =
                |column: &Range<usize>| word.end.min(column.end) as isize - word.start.max(column.start) as isize;
            while columns.get(index + 1).is_some_and(|next| compute_overlap(next) > compute_overlap(&columns[index])) {
                index += 1;
            }
            cell_ranges[index].get_or_insert(word.clone()).end = word.end;
        }
        cell_ranges.into_iter().map(|range| range.map_or("", |range| &line[range])).collect()
    }

    /// Empties the truncated `cells`, and adds their columns to `truncated_names`. A truncated id is kept, and its
    /// index returned.
    fn clear_truncated_cells(&self, cells: &mut [&str], truncated_names: &mut Vec<&'static str>) -> Option<usize> {
        let mut truncated_id_index = None;
        for (index, (cell, range)) in cells.iter_mut().zip(&self.column_ranges).enumerate() {
            if !cell.ends_with('+') || cell.len() + TRUNCATION_TOLERANCE_BYTES < range.len() {
                continue;
            }
            match self.columns.known_columns[index] {
                Some(_) if Some(index) == self.columns.get_id_index() => truncated_id_index = Some(index),
                Some(Column::State) if parse_state(cell).is_some() => {}
                Some(column) => {
                    *cell = "";
                    if !truncated_names.contains(&column.name()) {
                        truncated_names.push(column.name());
                    }
                }
                None => {}
            }
        }
        truncated_id_index
    }
}

impl ChunkParser for FixedWidthParser {
    fn parse(&self, text: &str, time_parser: &TimeParser) -> ParsedChunk {
        let columns = &self.columns;
        let mut assembler = JobAssembler::default();
        let mut truncated_names = Vec::new();
        let rows = enumerate_lines(text).filter(|(_, line)| !is_ignorable(line) && line.trim() != self.header);
        for (line_index, line) in rows {
            let restored_id;
            let mut cells = self.split_line(line);
            if let Some(id_index) = self.clear_truncated_cells(&mut cells, &mut truncated_names) {
                let Some(id) = restore_id(Row { columns, cells: &cells, time_parser }, assembler.last_job_id()) else {
                    let id = quote_excerpt(cells[id_index]);
                    let message = format!("the job id {id} is truncated; save with sacct -P, or with -o JobID%30");
                    assembler.parsed.add_error(line_index, RecordError::Malformed(message));
                    continue;
                };
                restored_id = id;
                cells[id_index] = &restored_id;
            }
            assembler.add_row(line_index, Row { columns, cells: &cells, time_parser });
        }
        if !truncated_names.is_empty() {
            let names = truncated_names.join(", ");
            let note = format!("sacct truncated values of {names}, so they are unknown; sacct -P doesn't truncate");
            assembler.parsed.notes.push(note);
        }
        assembler.finish()
    }

    fn starts_job(&self, line: &[u8], _follows_blank_line: bool) -> bool {
        self.columns.get_id_index().is_some_and(|index| is_job_id(self.split_line(&decode_utf8(line))[index]))
    }

    fn check_fields(&self, fields: &[RequiredField]) -> Result<(), SourceError> {
        self.columns.check_fields(fields)
    }

    fn infer_date_order(&self, head: &str) -> Option<DateOrder> {
        spreadsheet::infer_date_order(head)
    }
}

/// The complete form of a row's truncated id, if its other cells or the previous job determine it.
fn restore_id(row: Row, last_job_id: &str) -> Option<String> {
    let prefix = row.get_id().strip_suffix('+')?;
    let step_by_name = NAMED_STEPS.into_iter().find(|&step_id| step_id == row.get_cell(Column::JobName));
    if let Some((job_id, step_prefix)) = prefix.split_once('.') {
        let step_by_prefix =
            NAMED_STEPS.into_iter().find(|step_id| !step_prefix.is_empty() && step_id.starts_with(step_prefix));
        return Some(format!("{job_id}.{}", step_by_prefix.or(step_by_name).unwrap_or("?")));
    }
    let raw_id = row.get_cell(Column::JobIDRaw);
    match raw_id.split_once('.') {
        Some((_, step_id)) => Some(format!("{last_job_id}.{step_id}")),
        None if is_job_id(raw_id) => Some(raw_id.to_owned()),
        // A pending range is one record, whichever tasks it includes.
        None if prefix.contains("_[") => Some(format!("{prefix}...]")),
        None if last_job_id.len() <= prefix.len() + 1 && last_job_id.starts_with(prefix) => {
            Some(format!("{last_job_id}.{}", step_by_name?))
        }
        None => None,
    }
}

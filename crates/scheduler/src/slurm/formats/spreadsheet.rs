//! Reverses what a spreadsheet does to a table that it saves: quoted cells and localized dates.

use memchr::memmem;

use crate::time_parser::{self, DateOrder};

const CSV_BUFFER_BYTES: usize = 1024;

/// Whether spreadsheets save with `delimiter`, and so may have quoted cells.
pub(super) fn is_csv_delimiter(delimiter: &str) -> bool {
    matches!(delimiter, "," | ";" | "\t")
}

/// Parses `line` as a CSV record of `column_count` cells, which only empty ones may follow.
pub(super) fn unquote_cells(line: &str, delimiter: &str, column_count: usize) -> Option<Vec<String>> {
    let &[delimiter_byte] = delimiter.as_bytes() else { return None };
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .delimiter(delimiter_byte)
        .buffer_capacity(CSV_BUFFER_BYTES)
        .from_reader(line.as_bytes());
    let record = reader.records().next()?.ok()?;
    // A spreadsheet that imported the row as one cell quotes all of it.
    let cells: Vec<&str> =
        if record.len() == 1 { record[0].split(delimiter).collect() } else { record.iter().collect() };
    let (cells, padding) = cells.split_at_checked(column_count)?;
    padding.iter().all(|cell| cell.is_empty()).then(|| cells.iter().map(|&cell| cell.to_owned()).collect())
}

/// Skips the search in a table with sacct's own ISO times, whose dates are unambiguous.
pub(super) fn infer_date_order(head: &str) -> Option<DateOrder> {
    let time_offset = memmem::find(head.as_bytes(), b"T0").or_else(|| memmem::find(head.as_bytes(), b"T1"));
    let has_iso_times =
        time_offset.is_some_and(|offset| head[..offset].ends_with(|character: char| character.is_ascii_digit()));
    if has_iso_times { None } else { time_parser::infer_date_order(head) }
}

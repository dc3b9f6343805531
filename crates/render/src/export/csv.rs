//! CSV that is safe to open in a spreadsheet or print to a terminal.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::json::{format_json, format_timestamp};
use crate::record::{Record, Value};
use crate::text::{escape_matching, needs_escaping, sanitize};

pub(super) struct CsvWriter<'a> {
    writer: csv::Writer<&'a mut dyn Write>,
    row_buffer: csv::ByteRecord,
    cell_buffer: String,
}

impl<'a> CsvWriter<'a> {
    pub fn new(writer: &'a mut dyn Write, header: &Record) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(writer);
        writer.write_record(header.fields.iter().map(|(name, _)| name)).map_err(to_io_error)?;
        Ok(Self { writer, row_buffer: csv::ByteRecord::new(), cell_buffer: String::new() })
    }

    pub fn write_record(&mut self, record: &Record, zone: &TimeZone) -> io::Result<()> {
        self.row_buffer.clear();
        for (_, value) in &record.fields {
            self.cell_buffer.clear();
            let _ = write_cell(&mut self.cell_buffer, value, zone);
            self.row_buffer.push_field(self.cell_buffer.as_bytes());
        }
        self.writer.write_byte_record(&self.row_buffer).map_err(to_io_error)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

fn write_cell(cell: &mut String, value: &Value, zone: &TimeZone) -> fmt::Result {
    match value {
        Value::Null => Ok(()),
        Value::Bool(flag) => write!(cell, "{flag}"),
        Value::Integer(number) => write!(cell, "{number}"),
        Value::Float(number) => cell.write_str(zmij::Buffer::new().format_finite(*number)),
        Value::Timestamp(seconds) => write!(cell, "{}", format_timestamp(*seconds, zone)),
        Value::Text(text) => {
            // The apostrophe prevents a spreadsheet from evaluating the text as a formula.
            if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with('\t') {
                cell.push('\'');
            }
            let is_escaped = |character| needs_escaping(character) && !matches!(character, '\n' | '\t');
            cell.write_str(&escape_matching(text, is_escaped))
        }
        Value::List(_) | Value::Record(_) => cell.write_str(&sanitize(&format_json(value, zone))),
    }
}

/// Preserves the [`io::ErrorKind`], by which callers detect a closed pipe. The `From` conversion loses it.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

//! A workbook of one sheet. Text is written as string cells, so it is never evaluated as a formula.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use model::SECONDS_PER_DAY;
use rust_xlsxwriter::{Format, Workbook, XlsxError};

use super::json::format_json;
use crate::record::{Record, Value};

const MAX_ROW_COUNT: u32 = 1_048_576;
const MAX_CELL_CHARACTERS: usize = 32_000;
/// 1970-01-01 as a spreadsheet's serial date.
const UNIX_EPOCH_SERIAL_DATE: f64 = 25_569.0;
const WIDE_COLUMN_NAMES: [&str; 5] = ["submit", "start", "end", "period", "name"];
const WIDE_COLUMN_WIDTH: usize = 20;
const MIN_COLUMN_WIDTH: usize = 10;

pub(super) struct XlsxWriter<'a> {
    writer: &'a mut dyn Write,
    workbook: Workbook,
    row_count: u32,
    time_format: Format,
}

impl<'a> XlsxWriter<'a> {
    pub fn new(writer: &'a mut dyn Write, header: &Record) -> Result<Self, XlsxError> {
        let mut workbook = Workbook::new();
        let sheet = workbook.add_worksheet_with_constant_memory()?;
        let bold = Format::new().set_bold();
        for ((name, _), column) in header.fields.iter().zip(0..) {
            let width =
                if WIDE_COLUMN_NAMES.contains(name) { WIDE_COLUMN_WIDTH } else { MIN_COLUMN_WIDTH.max(name.len() + 2) };
            sheet.set_column_width(column, width as f64)?.write_string_with_format(0, column, *name, &bold)?;
        }
        sheet.set_freeze_panes(1, 0)?;
        Ok(Self { writer, workbook, row_count: 1, time_format: Format::new().set_num_format("yyyy-mm-dd hh:mm:ss") })
    }

    pub fn write_record(&mut self, record: &Record, zone: &TimeZone) -> io::Result<()> {
        if self.row_count == MAX_ROW_COUNT {
            return Err(io::Error::other(format!(
                "an xlsx sheet holds at most {MAX_ROW_COUNT} rows; add filters, or use --format csv"
            )));
        }
        self.write_row(record, zone).map_err(io::Error::other)
    }

    fn write_row(&mut self, record: &Record, zone: &TimeZone) -> Result<(), XlsxError> {
        let sheet = self.workbook.worksheet_from_index(0)?;
        let row = self.row_count;
        let truncate_cell = |text: &str| text.chars().take(MAX_CELL_CHARACTERS).collect::<String>();
        for ((_, value), column) in record.fields.iter().zip(0..) {
            match value {
                Value::Null => continue,
                Value::Bool(flag) => sheet.write_boolean(row, column, *flag),
                Value::Integer(number) => sheet.write_number(row, column, *number as f64),
                Value::Float(number) => sheet.write_number(row, column, *number),
                Value::Timestamp(seconds) => {
                    sheet.write_number_with_format(row, column, to_serial_date(*seconds, zone), &self.time_format)
                }
                Value::Text(text) => sheet.write_string(row, column, truncate_cell(text)),
                Value::List(_) | Value::Record(_) => {
                    sheet.write_string(row, column, truncate_cell(&format_json(value, zone)))
                }
            }?;
        }
        self.row_count += 1;
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.write_all(&self.workbook.save_to_buffer().map_err(io::Error::other)?)
    }
}

/// A serial date has no offset, so it is in local time.
fn to_serial_date(unix_seconds: i64, zone: &TimeZone) -> f64 {
    let offset = zone.to_offset(Timestamp::from_second(unix_seconds).unwrap_or_default());
    UNIX_EPOCH_SERIAL_DATE + (unix_seconds + i64::from(offset.seconds())) as f64 / SECONDS_PER_DAY as f64
}

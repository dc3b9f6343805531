//! Selects the backend for a stream of records.

use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::csv::CsvWriter;
use super::json::JsonWriter;
use super::xlsx::XlsxWriter;
use crate::format::Format;
use crate::record::Record;

enum Backend<'a> {
    Json(JsonWriter<'a>),
    Csv(Box<CsvWriter<'a>>),
    Xlsx(Box<XlsxWriter<'a>>),
}

pub(crate) struct RecordWriter<'a> {
    backend: Backend<'a>,
    zone: TimeZone,
}

impl<'a> RecordWriter<'a> {
    /// Every record must have the field names of `header`.
    pub fn new(
        writer: &'a mut (dyn Write + Send),
        format: Format,
        zone: TimeZone,
        header: &Record,
    ) -> io::Result<Self> {
        let backend = match format {
            Format::Csv => Backend::Csv(Box::new(CsvWriter::new(writer, header)?)),
            Format::Xlsx => Backend::Xlsx(Box::new(XlsxWriter::new(writer, header).map_err(io::Error::other)?)),
            _ => Backend::Json(JsonWriter::new(writer, format)),
        };
        Ok(Self { backend, zone })
    }

    pub fn write_record(&mut self, record: &Record) -> io::Result<()> {
        match &mut self.backend {
            Backend::Json(writer) => writer.write_record(record, &self.zone),
            Backend::Csv(writer) => writer.write_record(record, &self.zone),
            Backend::Xlsx(writer) => writer.write_record(record, &self.zone),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.backend {
            Backend::Json(writer) => writer.finish(),
            Backend::Csv(writer) => writer.finish(),
            Backend::Xlsx(writer) => writer.finish(),
        }
    }
}

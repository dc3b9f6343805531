//! The destination of a result, and the dispatch to the backend of its format.

use std::io::{self, Write};

use jiff::tz::TimeZone;

use crate::document::Document;
use crate::export::{self, RecordWriter};
use crate::format::Format;
use crate::html;
use crate::page::Page;
use crate::record::Record;
use crate::terminal::{self, TerminalOptions};

/// Where a result is written, and in which format.
pub struct Output<'a> {
    /// Receives many small writes, so it should be buffered. The caller flushes it.
    pub sink: &'a mut (dyn Write + Send),
    /// The format to write.
    pub format: Format,
    /// The time zone in which timestamps are shown.
    pub zone: TimeZone,
    /// For [`Format::Table`]: the terminal's number of columns. A pipe or a file has none.
    pub width: Option<usize>,
    /// For [`Format::Table`]: whether to write ANSI styles.
    pub has_color: bool,
    /// For [`Format::Html`]: the dashboard's layout around the result. `None` gives a standalone report.
    pub page: Option<Page>,
}

impl Output<'_> {
    pub(crate) fn write_document(&mut self, document: &Document) -> io::Result<()> {
        if self.format == Format::Html {
            return self.sink.write_all(html::render_page(document, self.page.as_ref()).as_bytes());
        }
        terminal::write_document(self.sink, document, TerminalOptions { width: self.width, has_color: self.has_color })
    }

    /// Begins a list of records with the field names of `header`.
    pub(crate) fn start_records(&mut self, header: &Record) -> io::Result<RecordWriter<'_>> {
        RecordWriter::new(self.sink, self.format, self.zone.clone(), header)
    }

    /// Writes `records`, which have the field names of `header`.
    pub(crate) fn write_records<'r>(
        &mut self,
        header: &Record,
        records: impl IntoIterator<Item = Record<'r>>,
    ) -> io::Result<()> {
        let mut writer = self.start_records(header)?;
        for record in records {
            writer.write_record(&record)?;
        }
        writer.finish()
    }

    /// Writes a result that is one record: in JSON an object, not an array.
    pub(crate) fn write_record(&mut self, record: &Record) -> io::Result<()> {
        if self.format == Format::Json {
            return export::write_pretty_json(self.sink, record, &self.zone);
        }
        let mut writer = self.start_records(record)?;
        writer.write_record(record)?;
        writer.finish()
    }
}

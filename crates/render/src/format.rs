//! The output formats.

model::named_enum! {
    /// An output format. Its name is the value of `--format`, and its file extension.
    Format {
        /// Text for a terminal.
        Table = "table",
        /// One JSON object or array.
        Json = "json",
        /// One JSON object on each line.
        Jsonl = "jsonl",
        /// A header, and one row for each record.
        Csv = "csv",
        /// An Excel workbook of one sheet.
        Xlsx = "xlsx",
        /// A self-contained page.
        Html = "html",
    }
}

impl Format {
    /// Whether the output is a report, which can include notes, as opposed to data.
    pub fn is_human_readable(self) -> bool {
        matches!(self, Self::Table | Self::Html)
    }

    /// Whether the output consists of flat rows for a spreadsheet.
    pub fn is_spreadsheet(self) -> bool {
        matches!(self, Self::Csv | Self::Xlsx)
    }

    /// The value of the HTTP header `Content-Type`.
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Table => "text/plain; charset=utf-8",
            Self::Json => "application/json",
            Self::Jsonl => "application/x-ndjson",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Html => "text/html; charset=utf-8",
        }
    }
}

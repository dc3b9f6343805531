//! JSON and JSON Lines.

use std::fmt::Display;
use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};

use crate::format::Format;
use crate::record::{Record, Value};
use crate::text::needs_escaping;

/// Writes one record on each line.
pub(super) struct JsonWriter<'a> {
    writer: &'a mut dyn Write,
    is_array: bool,
    is_empty: bool,
    line: Vec<u8>,
}

impl<'a> JsonWriter<'a> {
    pub fn new(writer: &'a mut dyn Write, format: Format) -> Self {
        Self { writer, is_array: format == Format::Json, is_empty: true, line: Vec::new() }
    }

    pub fn write_record(&mut self, record: &Record, zone: &TimeZone) -> io::Result<()> {
        self.line.clear();
        if self.is_array {
            self.line.extend(if self.is_empty { b"[\n" } else { b",\n" });
        }
        self.is_empty = false;
        serde_json::to_writer(&mut self.line, &WithTimeZone(record, zone))?;
        if !self.is_array {
            self.line.push(b'\n');
        }
        write_escaped(self.writer, &self.line)
    }

    pub fn finish(self) -> io::Result<()> {
        if self.is_array {
            self.writer.write_all(if self.is_empty { b"[]\n" } else { b"\n]\n" })?;
        }
        Ok(())
    }
}

pub(crate) fn write_pretty_json(writer: &mut dyn Write, record: &Record, zone: &TimeZone) -> io::Result<()> {
    write_escaped(writer, &serde_json::to_vec_pretty(&WithTimeZone(record, zone))?)?;
    writeln!(writer)
}

/// Also escapes the control characters beyond ASCII, which JSON allows but a terminal would interpret.
fn write_escaped(writer: &mut dyn Write, json: &[u8]) -> io::Result<()> {
    if json.is_ascii() {
        return writer.write_all(json);
    }
    for character in String::from_utf8_lossy(json).chars() {
        if !character.is_ascii() && needs_escaping(character) {
            write!(writer, "\\u{:04x}", character as u32)?;
        } else {
            write!(writer, "{character}")?;
        }
    }
    Ok(())
}

/// Serializes a list or a nested record, for one spreadsheet cell.
pub(super) fn format_json(value: &Value, zone: &TimeZone) -> String {
    serde_json::to_string(&WithTimeZone(value, zone)).expect("a Value has only string keys")
}

/// RFC 3339, with the offset of `zone`.
pub(super) fn format_timestamp(unix_seconds: i64, zone: &TimeZone) -> impl Display {
    let timestamp = Timestamp::from_second(unix_seconds).unwrap_or_default();
    timestamp.display_with_offset(zone.to_offset(timestamp))
}

struct WithTimeZone<'a, T>(&'a T, &'a TimeZone);

impl Serialize for WithTimeZone<'_, Record<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(record, zone) = self;
        serializer.collect_map(record.fields.iter().map(|(name, value)| (name, WithTimeZone(value, zone))))
    }
}

impl Serialize for WithTimeZone<'_, Value<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(value, zone) = self;
        match value {
            Value::Null => serializer.serialize_none(),
            Value::Bool(flag) => serializer.serialize_bool(*flag),
            Value::Integer(number) => serializer.serialize_i64(*number),
            Value::Float(number) => serializer.serialize_f64(*number),
            Value::Text(text) => serializer.serialize_str(text),
            Value::Timestamp(seconds) => serializer.collect_str(&format_timestamp(*seconds, zone)),
            Value::List(items) => serializer.collect_seq(items.iter().map(|item| WithTimeZone(item, zone))),
            Value::Record(record) => WithTimeZone(record, zone).serialize(serializer),
        }
    }
}

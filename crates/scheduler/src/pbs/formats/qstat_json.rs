//! `qstat -f -F json`, which is often invalid JSON.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::qstat_record::QstatRecord;
use crate::lines::starts_json_object;
use crate::reader::{CandidateLine, ChunkParser, Detection, DetectionResult, InputFormat, ParsedChunk, RecordError};
use crate::time_parser::TimeParser;

/// One of these occurs within the document's first [`SIGNATURE_SEARCH_BYTES`].
const SIGNATURE_KEYS: [&str; 2] = ["\"pbs_version\"", "\"Jobs\""];
const SIGNATURE_SEARCH_BYTES: usize = 4096;

pub(super) struct QstatJsonFormat;

impl InputFormat for QstatJsonFormat {
    fn detect_signature(&self, line: CandidateLine) -> DetectionResult {
        let prefix = &line.remaining_text[..line.remaining_text.floor_char_boundary(SIGNATURE_SEARCH_BYTES)];
        let is_match = starts_json_object(line.text) && SIGNATURE_KEYS.iter().any(|key| prefix.contains(key));
        Ok(is_match.then(|| Detection::new(Self, line.index)))
    }
}

impl ChunkParser for QstatJsonFormat {
    fn parse(&self, text: &str, time_parser: &TimeParser) -> ParsedChunk {
        // Unlike `serde_json::from_str`, this ignores text after the document.
        let parse_document = |text: &str| Document::deserialize(&mut serde_json::Deserializer::from_str(text));
        let mut parsed = ParsedChunk::default();
        match parse_document(text).or_else(|_| parse_document(&repair_json(text))) {
            Ok(document) => {
                for record in document.records {
                    record.parse_into(&mut parsed, time_parser);
                }
            }
            Err(error) => {
                let message = format!("qstat's JSON cannot be repaired ({error}); save its text instead: qstat -fxtw");
                parsed.add_error(error.line().saturating_sub(1), RecordError::Fatal(message));
            }
        }
        parsed
    }

    fn is_document(&self) -> bool {
        true
    }
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "Jobs", default, deserialize_with = "deserialize_records")]
    records: Vec<QstatRecord>,
}

/// Preserves the order of the jobs, which a map would not.
fn deserialize_records<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<QstatRecord>, D::Error> {
    struct RecordsVisitor;
    impl<'de> Visitor<'de> for RecordsVisitor {
        type Value = Vec<QstatRecord>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a map from job ids to attributes")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut records = Vec::new();
            while let Some((full_id, attributes)) = map.next_entry()? {
                records.push(QstatRecord { line_index: 0, full_id, attributes: flatten_attributes(attributes) });
            }
            Ok(records)
        }
    }
    deserializer.deserialize_map(RecordsVisitor)
}

/// Gives nested values the dotted keys of the text format.
fn flatten_attributes(attributes: Map<String, Value>) -> Vec<(String, String)> {
    let to_text = |value: Value| if let Value::String(text) = value { text } else { value.to_string() };
    let mut pairs = Vec::new();
    for (key, value) in attributes.into_iter().filter(|(key, _)| key != "Variable_List") {
        match value {
            Value::Object(members) => {
                pairs.extend(members.into_iter().map(|(member, value)| (format!("{key}.{member}"), to_text(value))));
            }
            value => pairs.push((key, to_text(value))),
        }
    }
    pairs
}

/// Replaces each invalid value by a string of its text, which is possible since PBS writes one member on each line.
fn repair_json(text: &str) -> String {
    let mut repaired = String::with_capacity(text.len());
    for line in text.lines() {
        if let Some((key, rest)) = line.trim().split_once("\":")
            && key.starts_with('"')
            && !matches!(rest.trim(), "{" | "[")
            && let (value, comma) = rest.strip_suffix(',').map_or((rest, ""), |value| (value, ","))
            && serde_json::from_str::<Value>(value).is_err()
        {
            let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
            repaired.extend([key, "\":", &Value::from(unquoted).to_string(), comma]);
        } else {
            repaired.push_str(line);
        }
        repaired.push('\n');
    }
    repaired
}

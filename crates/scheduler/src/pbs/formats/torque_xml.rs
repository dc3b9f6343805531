//! Torque's `qstat -x`: `Data/Job/attribute`, with resources nested one level deeper.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

use super::qstat_record::QstatRecord;
use crate::reader::{CandidateLine, ChunkParser, Detection, DetectionResult, InputFormat, ParsedChunk, RecordError};
use crate::time_parser::TimeParser;

const MAX_DEPTH: usize = 16;
/// The depth of a `Job` element.
const JOB_DEPTH: usize = 2;

#[derive(Debug, thiserror::Error)]
enum XmlError {
    #[error(transparent)]
    Syntax(#[from] quick_xml::Error),
    #[error("elements are nested deeper than the limit of {MAX_DEPTH}")]
    TooDeep,
    #[error("the root element is not <Data>")]
    WrongRoot,
    #[error("unexpected end of input")]
    Truncated,
}

pub(crate) struct TorqueXmlFormat;

impl InputFormat for TorqueXmlFormat {
    fn detect_signature(&self, line: CandidateLine) -> DetectionResult {
        let text = line.text.trim_start();
        Ok((text.starts_with("<Data") || text.starts_with("<?xml")).then(|| Detection::new(Self, line.index)))
    }
}

impl ChunkParser for TorqueXmlFormat {
    fn parse(&self, text: &str, time_parser: &TimeParser) -> ParsedChunk {
        let mut parsed = ParsedChunk::default();
        let mut reader = Reader::from_str(text);
        // Torque doesn't escape ampersands in user text.
        reader.config_mut().allow_dangling_amp = true;
        if let Err(error) = read_records(text, &mut reader, |record| record.parse_into(&mut parsed, time_parser)) {
            let consumed = &text.as_bytes()[..(reader.buffer_position() as usize).min(text.len())];
            let message = format!("not Torque's XML: {error}; save qstat -f instead");
            parsed.add_error(memchr::memchr_iter(b'\n', consumed).count(), RecordError::Fatal(message));
        }
        parsed
    }

    fn is_document(&self) -> bool {
        true
    }
}

/// `reader` reads `text`.
fn read_records(
    text: &str,
    reader: &mut Reader<&[u8]>,
    mut handle_record: impl FnMut(&QstatRecord),
) -> Result<(), XmlError> {
    let mut element_path: Vec<String> = Vec::new();
    let mut record = QstatRecord::default();
    // Set while the current element has had no child.
    let mut content_start = None;
    loop {
        let event_start = reader.buffer_position() as usize;
        match reader.read_event()? {
            Event::Start(element) => {
                element_path.push(element.name().as_ref().to_owned());
                if element_path.len() > MAX_DEPTH {
                    return Err(XmlError::TooDeep);
                } else if element_path[0] != "Data" {
                    return Err(XmlError::WrongRoot);
                }
                content_start = Some(reader.buffer_position() as usize);
            }
            Event::End(_) => {
                let content = content_start.take().and_then(|start| text.get(start..event_start));
                if element_path.len() == JOB_DEPTH {
                    let id_attribute = record.attributes.iter().find(|(key, _)| key == "Job_Id");
                    record.full_id = id_attribute.map_or("", |(_, id)| id.trim()).into();
                    handle_record(&record);
                    record.attributes.clear();
                } else if element_path.len() > JOB_DEPTH
                    && let Some(content) = content
                {
                    let value = unescape(content).unwrap_or(content.into()).into_owned();
                    record.attributes.push((element_path[JOB_DEPTH..].join("."), value));
                }
                element_path.pop();
            }
            Event::Eof if element_path.is_empty() => return Ok(()),
            Event::Eof => return Err(XmlError::Truncated),
            _ => {}
        }
    }
}

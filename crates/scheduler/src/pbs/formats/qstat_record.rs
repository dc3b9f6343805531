//! The representation that all of qstat's formats are reduced to: a job id with its attributes.

use crate::lines::quote_excerpt;
use crate::pbs::attributes::{Attributes, is_array_parent};
use crate::reader::{ParsedChunk, RecordError};
use crate::time_parser::TimeParser;

#[derive(Default)]
pub(super) struct QstatRecord {
    /// Of the record's first line, or 0 in a format that doesn't track lines.
    pub line_index: usize,
    pub full_id: String,
    /// Keys and values, in input order.
    pub attributes: Vec<(String, String)>,
}

impl QstatRecord {
    /// Adds the job or its error to `parsed`. An array's parent is skipped, since its subjobs have records.
    pub fn parse_into(&self, parsed: &mut ParsedChunk, time_parser: &TimeParser) {
        if is_array_parent(&self.full_id) {
            return;
        }
        let mut attributes = Attributes::default();
        for (key, value) in &self.attributes {
            attributes.set_value(key, value.trim());
        }
        match attributes.parse_qstat_job(&self.full_id, time_parser) {
            Ok(job) => parsed.jobs.push(job),
            Err(error) => {
                let message = format!("job {}: {error}", quote_excerpt(&self.full_id));
                parsed.add_error(self.line_index, RecordError::Malformed(message));
            }
        }
    }
}

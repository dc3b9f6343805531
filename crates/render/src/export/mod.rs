//! The data backends: write records as JSON, JSON Lines, CSV or xlsx.

mod csv;
mod json;
mod writer;
mod xlsx;

pub(crate) use json::write_pretty_json;
pub(crate) use writer::RecordWriter;

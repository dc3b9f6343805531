//! Slurm's saved formats.

mod cell_search;
mod delimited;
mod fixed_width;
mod headerless;
mod json;
mod key_value;
mod split;
mod spreadsheet;

pub(super) use delimited::DelimitedParser;
pub(super) use key_value::KeyValueFormat;

use crate::reader::InputFormat;

/// In order of precedence.
pub(super) const FORMATS: &[&dyn InputFormat] = &[
    &KeyValueFormat,
    &json::JsonFormat,
    &fixed_width::UnderlinedHeaderFormat,
    &delimited::DelimitedFormat,
    &fixed_width::BareHeaderFormat,
    &headerless::HeaderlessFormat,
];

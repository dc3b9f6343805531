//! `sacct -n`, delimited or of fixed width, whose columns the user names with `--sacct-format`.

use super::delimited::DelimitedParser;
use super::fixed_width::FixedWidthParser;
use crate::job_ref::parse_job_ref;
use crate::reader::{CandidateLine, Detection, DetectionResult, InputFormat, InputOptions, SourceError};
use crate::slurm::table::Columns;

pub(super) struct HeaderlessFormat;

fn resembles_row(line: &str) -> bool {
    let starts_with_id = line.split_whitespace().next().and_then(parse_job_ref).is_some();
    line.matches('|').count() > 1 || ((starts_with_id || line.contains(',')) && line.contains("COMPLETED"))
}

impl InputFormat for HeaderlessFormat {
    fn detect_rows(&self, lines: &[CandidateLine], options: &InputOptions) -> DetectionResult {
        let Some(sacct_format) = &options.sacct_format else {
            if !lines.iter().any(|line| resembles_row(line.text)) {
                return Ok(None);
            }
            let reason =
                "the table has no header line, so its columns are unknown; name them with --sacct-format JobID,…";
            return Err(SourceError::Unrecognized(reason.into()));
        };
        let names: Vec<_> = sacct_format.split([',', ' ']).filter(|name| !name.is_empty()).collect();
        for line in lines {
            let columns = Columns::from_names(names.iter().copied());
            if let Some(parser) = DelimitedParser::from_row(line.text, columns, options.delimiter.as_deref()) {
                return Ok(Some(Detection::new(parser, line.index)));
            }
        }
        match FixedWidthParser::from_row(lines[0].text, &names) {
            Some(parser) => Ok(Some(Detection::new(parser, lines[0].index))),
            None => Err(SourceError::Invalid(format!(
                "the rows don't have the {} columns of --sacct-format; check that option, or set --delimiter",
                names.len()
            ))),
        }
    }
}

//! `job` and `run`: the report of one job or one array.

mod array;
mod charts;
mod detail;
mod gauges;
mod properties;
mod report;
mod tables;

use std::io;

use analysis::report::JobResult;
pub use array::write_array_report;
pub use detail::Detail;
pub use report::write_job_report;

use crate::output::Output;

/// Writes the report of a job or of an array. `detail` applies only to a job.
pub fn write_job_result(output: &mut Output, result: &JobResult, detail: Detail) -> io::Result<()> {
    match result {
        JobResult::Job(report) => write_job_report(output, report, detail),
        JobResult::Array(report) => write_array_report(output, report),
    }
}

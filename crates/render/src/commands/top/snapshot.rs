//! One snapshot of running jobs, in any format.

use std::io;

use model::{LiveJob, ProcessUsage};

use super::process_table::{ProcessLayout, build_process_table};
use super::records::{build_live_job_record, build_process_record};
use super::sorting::SortColumn;
use super::tables::{ACCOUNTING_NOTE, build_job_table, build_node_table, describe_node_errors};
use crate::document::{Block, Document};
use crate::output::Output;
use crate::record::{Record, Value, record};

/// A document with one row for each job.
pub(crate) fn build_overview(jobs: &[LiveJob]) -> Document {
    let mut document = Document::new_wide("Running jobs");
    if jobs.is_empty() {
        document.add_note("No job is running.");
    }
    document.add_table(build_job_table(jobs, SortColumn::Name).table);
    if jobs.iter().any(|job| job.is_from_accounting) {
        document.add_note(ACCOUNTING_NOTE);
    }
    document
}

fn build_document(jobs: &[LiveJob]) -> Document {
    let mut document = build_overview(jobs);
    for live_job in jobs {
        document.add_title(format!("Job {}  {}", live_job.job.id, live_job.job.name));
        document.push(Block::Table(build_node_table(live_job, SortColumn::Name).table));
        document.blocks.extend(describe_node_errors(live_job).map(Block::Note));
        document.add_table(build_process_table(&live_job.nodes, SortColumn::Name, ProcessLayout::Tree));
    }
    document
}

fn build_process_row<'a>(job_id: &'a str, node_name: &'a str, process: &'a ProcessUsage) -> Record<'a> {
    record! { "id": job_id, "node": node_name }.concat(build_process_record(process))
}

/// Writes the usage of `jobs` at the Unix time `now`. CSV and xlsx have one row for each process.
pub fn write_live_jobs(output: &mut Output, jobs: &[LiveJob], now: i64) -> io::Result<()> {
    if output.format.is_human_readable() {
        return output.write_document(&build_document(jobs));
    }
    if !output.format.is_spreadsheet() {
        let job_records = Value::from_items(jobs.iter().map(build_live_job_record));
        return output.write_record(&record! { "time": Value::Timestamp(now), "jobs": job_records });
    }
    let mut writer = output.start_records(&build_process_row("", "", &ProcessUsage::default()))?;
    for live_job in jobs {
        for node in &live_job.nodes {
            for process in node.snapshot.iter().flat_map(|snapshot| &snapshot.processes) {
                writer.write_record(&build_process_row(&live_job.job.id, &node.name, process))?;
            }
        }
    }
    writer.finish()
}

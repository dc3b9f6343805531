//! `jobs`: a stream of jobs, as a table or as records.

pub(super) mod table;

use std::io;

use model::Job;
use table::{ArrayRows, JobTable};

use crate::columns::build_job_record;
use crate::export::RecordWriter;
use crate::output::Output;
use crate::record::Record;
use crate::selection::ColumnSelection;

/// How a [`JobListWriter`] presents its jobs.
#[derive(Clone, Default)]
pub struct JobListOptions {
    /// `None` selects the default columns for a table, and every field for the data formats.
    pub columns: Option<ColumnSelection>,
    /// Whether a table has one row for each array, instead of one for each task.
    pub collapses_arrays: bool,
    /// If the query defaults to the caller's jobs of this many days, an empty table says so.
    pub default_day_count: Option<i64>,
}

enum Backend<'a, 'sink> {
    Table { table: Box<JobTable>, output: &'a mut Output<'sink> },
    Records(RecordWriter<'a>),
}

/// Writes jobs as they arrive. A table is buffered until [`JobListWriter::finish`], since all rows set its widths.
pub struct JobListWriter<'a, 'sink> {
    backend: Backend<'a, 'sink>,
    options: JobListOptions,
}

fn build_record<'a>(job: &'a Job, selection: Option<&ColumnSelection>) -> Record<'a> {
    match selection {
        Some(selection) => selection.columns.iter().map(|column| column.get_field(job)).collect(),
        None => build_job_record(job),
    }
}

impl<'a, 'sink> JobListWriter<'a, 'sink> {
    /// Begins the list, which for CSV writes its header.
    pub fn new(output: &'a mut Output<'sink>, options: JobListOptions) -> io::Result<Self> {
        let backend = if output.format.is_human_readable() {
            let array_rows = if options.collapses_arrays { ArrayRows::Collapsed } else { ArrayRows::PerTask };
            let table = Box::new(JobTable::new(options.columns.as_ref(), array_rows, output.zone.clone()));
            Backend::Table { table, output }
        } else {
            Backend::Records(output.start_records(&build_record(&Job::default(), options.columns.as_ref()))?)
        };
        Ok(Self { backend, options })
    }

    /// Appends `job`.
    pub fn add(&mut self, job: &Job) -> io::Result<()> {
        match &mut self.backend {
            Backend::Table { table, .. } => table.add_job(job),
            Backend::Records(writer) => writer.write_record(&build_record(job, self.options.columns.as_ref()))?,
        }
        Ok(())
    }

    /// Writes whatever is buffered, and ends the list.
    pub fn finish(self) -> io::Result<()> {
        match self.backend {
            Backend::Records(writer) => writer.finish(),
            Backend::Table { table, output } => {
                let is_empty = table.is_empty();
                let mut document = table.into_document();
                if is_empty && let Some(day_count) = self.options.default_day_count {
                    document.add_note(format!(
                        "Without --since and --all-users, only your jobs of the last {day_count} days show."
                    ));
                }
                output.write_document(&document)
            }
        }
    }
}

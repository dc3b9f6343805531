//! The pages that only the dashboard has: its two paginated lists, and its error page.

use std::io;

use model::units::Count;
use model::{Job, LiveJob};

use super::job_list::table::{ArrayRows, JobTable};
use super::top::build_overview;
use crate::document::Document;
use crate::output::Output;

/// One page of the job history.
pub struct JobHistoryPage<'a> {
    /// The newest first.
    pub jobs: &'a [Job],
    /// Whether the history has other pages, earlier or later.
    pub has_other_pages: bool,
    /// What the history lacks.
    pub notes: &'a [String],
}

/// One page of the running jobs.
pub struct RunningJobsPage<'a> {
    /// The jobs of this page.
    pub jobs: &'a [LiveJob],
    /// Starts at 1.
    pub page_number: usize,
    /// The number of jobs on a full page.
    pub page_size: usize,
    /// The number of jobs on all pages.
    pub total_count: usize,
}

/// Writes a table of `page`, with a row for each job or array.
pub fn write_job_history_page(output: &mut Output, page: &JobHistoryPage) -> io::Result<()> {
    let mut table = JobTable::new(None, ArrayRows::Collapsed, output.zone.clone());
    // Detecting a reused array id needs the tasks in chronological order.
    for job in page.jobs.iter().rev() {
        table.add_job(job);
    }
    table.is_reversed = true;
    let mut document = table.into_document();
    if page.has_other_pages {
        document.add_note("The total is of this page. The downloads have all jobs.");
    }
    document.add_notes(page.notes);
    output.write_document(&document)
}

/// Writes a table of `page`, with a row for each job, and without nodes and processes.
pub fn write_running_jobs_page(output: &mut Output, page: &RunningJobsPage) -> io::Result<()> {
    let mut document = build_overview(page.jobs);
    if page.total_count > page.page_size {
        let page_count = page.total_count.div_ceil(page.page_size);
        let job_count = Count(page.total_count as u64, "job");
        document.add_note(format!("Page {} of {page_count}, for {job_count}.", page.page_number));
    }
    output.write_document(&document)
}

/// Writes the page of `output` with `message` in place of a result, and without its links.
pub fn write_error_page(output: &mut Output, message: &str) -> io::Result<()> {
    if let Some(page) = &mut output.page {
        page.links.clear();
        page.notes.push(message.into());
    }
    output.write_document(&Document::new("No result"))
}

//! `jobs`: a list of jobs.

use jiff::Timestamp;
use jiff::civil::Date;
use model::SECONDS_PER_DAY;

use crate::coverage::find_covered_times;
use crate::engine::{DEFAULT_REPORT_DAYS, Engine};
use crate::error::Result;
use crate::history::JobHistory;
use crate::selection::JobSelection;
use crate::source::HistoryOptions;

impl Engine {
    /// The jobs of `selection`, after fetching what the store lacks of them.
    pub fn query_jobs(&self, selection: &JobSelection) -> Result<JobHistory<'_>> {
        self.open_history(self.resolve_selection(selection)?, HistoryOptions::with_steps(Vec::new()))
    }

    /// The first of the last 30 days that the scheduler or the store knows. `None` for saved files.
    pub fn find_default_start_date(&self) -> Option<Date> {
        let end = if self.has_scheduler() {
            self.now()
        } else if self.context.options.has_input_paths() {
            return None;
        } else {
            let entries = self.context.open_store().ok()?.read_coverage().ok()?;
            find_covered_times(&entries, &[]).hull()?.end.min(self.now())
        };
        let start = Timestamp::from_second(end - (DEFAULT_REPORT_DAYS - 1) * SECONDS_PER_DAY).ok()?;
        Some(start.to_zoned_datetime(self.context.options.zone.clone()).date())
    }
}

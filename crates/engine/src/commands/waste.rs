//! `waste`: who left the most resources idle.

use analysis::groups::JobGroups;
use analysis::waste::{Resource, WasteGrouping, WasteOptions, WasteRow, rank_waste};
use model::Span;
use scheduler::input::RequiredField;

use super::advise::format_options;
use crate::engine::Engine;
use crate::error::Result;
use crate::notice::Notice;
use crate::selection::JobSelection;
use crate::source::HistoryOptions;

const DEFAULT_TABLE_ROW_COUNT: usize = 20;
const DEFAULT_EXPORT_ROW_COUNT: usize = 1000;

/// The query of `waste`.
pub struct WasteQuery {
    /// By default the jobs of the last 30 days.
    pub selection: JobSelection,
    /// What a row stands for.
    pub grouping: WasteGrouping,
    /// The resource to rank by.
    pub resource: Resource,
    /// Only rows with at least this many idle hours of the resource.
    pub min_idle_hours: f64,
    /// Only rows that used at most this percentage of it.
    pub max_efficiency_percent: u8,
    /// By default 1,000 rows, or 20 for a terminal.
    pub limit: Option<usize>,
    /// Whether the rows are for a table in a terminal.
    pub is_for_terminal: bool,
}

/// The result of `waste`.
pub struct WasteResult {
    /// The most idle hours first.
    pub rows: Vec<WasteRow>,
    /// The start of the time range, unless it is all that the source holds.
    pub since: Option<i64>,
}

impl Engine {
    /// Ranks users, accounts or groups of similar jobs by their idle hours.
    pub fn query_waste(&self, query: &WasteQuery) -> Result<WasteResult> {
        let key_field =
            if query.grouping == WasteGrouping::Account { RequiredField::Account } else { RequiredField::User };
        let required_fields = vec![RequiredField::Duration, RequiredField::Cpus, RequiredField::Usage, key_field];
        let history = self.open_report_history(
            self.resolve_selection(&query.selection)?,
            HistoryOptions::with_steps(required_fields),
        )?;
        self.report_notices(&history);
        let default_row_count = if query.is_for_terminal { DEFAULT_TABLE_ROW_COUNT } else { DEFAULT_EXPORT_ROW_COUNT };
        let since = history.filter.since;
        let options = WasteOptions {
            grouping: query.grouping,
            resource: query.resource,
            min_idle_hours: query.min_idle_hours,
            max_efficiency: f64::from(query.max_efficiency_percent) / 100.0,
            max_row_count: query.limit.unwrap_or(default_row_count),
            range: Span { start: since.unwrap_or(0), end: history.filter.until.unwrap_or(i64::MAX) },
        };
        let mut rows = rank_waste(history.aggregate(JobGroups::default, |_| true)?, options);
        for advice in rows.iter_mut().flat_map(|row| &mut row.advice) {
            format_options(advice, None);
        }
        if query.limit.is_none() && rows.len() == default_row_count {
            self.context.notify(Notice::WasteTruncated(rows.len()));
        }
        Ok(WasteResult { rows, since })
    }
}

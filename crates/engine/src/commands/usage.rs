//! `usage`: cores and core-hours by group and period.

use std::path::PathBuf;

use analysis::Aggregator;
use analysis::usage::{Grouping, PeriodLength, Periods, Usage, UsageKey, UsageTally, extend_to_whole_days};
use model::Span;
use scheduler::input::RequiredField;
use store::AllocationBatch;

use super::sync::get_fetch_depth;
use crate::engine::Engine;
use crate::error::{Error, QueryError, Result};
use crate::groups::read_groups;
use crate::history::{JobHistory, JobSet};
use crate::notice::Notice;
use crate::selection::JobSelection;
use crate::source::HistoryOptions;

/// The query of `usage`.
pub struct UsageQuery {
    /// By default the jobs of the last 30 days.
    pub selection: JobSelection,
    /// What to count under: by default the account, or with `groups_path` the group.
    pub key: Option<UsageKey>,
    /// The length of a period.
    pub period_length: PeriodLength,
    /// A table of users and their groups, in place of Unix groups.
    pub groups_path: Option<PathBuf>,
    /// Count each account under its ancestor this many levels below the root.
    pub rollup_level: Option<usize>,
    /// Fetch no steps, which leaves the jobs' usage unknown.
    pub allocated_only: bool,
    /// Reject a query with more periods.
    pub max_period_count: Option<usize>,
}

/// The result of `usage`.
pub struct UsageResult {
    /// The figures.
    pub usage: Usage,
    /// Whose jobs are missing, and why. The caller shows them with the figures.
    pub notices: Vec<Notice>,
}

fn get_required_field(key: UsageKey) -> RequiredField {
    match key {
        UsageKey::Account => RequiredField::Account,
        UsageKey::Group => RequiredField::Group,
        UsageKey::User => RequiredField::User,
        UsageKey::Partition => RequiredField::Partition,
        UsageKey::Qos => RequiredField::Qos,
        UsageKey::Node => RequiredField::Nodes,
        UsageKey::Cluster => RequiredField::Cluster,
    }
}

fn tally_usage(history: &JobHistory, grouping: &Grouping, periods: &Periods) -> Result<Usage> {
    let create_tally = || UsageTally::new(grouping, periods, &history.coverage);
    let total = match (&history.jobs, grouping.get_single_column()) {
        // Several times as fast, since it builds no `Job`.
        (JobSet::Stored(store), Some(column)) if !history.filter.has_field_conditions() => {
            let add_batch = |tally: &mut UsageTally, batch: AllocationBatch| {
                let row_indexes: Vec<usize> =
                    batch.keys().map(|key| tally.get_row_index(grouping.map_value(key))).collect();
                batch
                    .for_each(|key_index, allocation| tally.add_allocation(row_indexes[key_index], &allocation, false));
            };
            store
                .fold_allocations(periods.range(), column, create_tally, add_batch)?
                .into_iter()
                .fold(create_tally(), UsageTally::merge)
        }
        _ => history.aggregate(create_tally, |_| true)?,
    };
    Ok(total.finish())
}

impl Engine {
    /// The grouping of `query`, and the field that saved output must have for it.
    fn resolve_grouping(&self, query: &UsageQuery) -> Result<(Grouping, RequiredField)> {
        let key = query.key.unwrap_or(if query.groups_path.is_some() { UsageKey::Group } else { UsageKey::Account });
        let grouping = Grouping::new(key);
        match (key, &query.groups_path, query.rollup_level) {
            (_, None, None) => Ok((grouping, get_required_field(key))),
            (UsageKey::Group, Some(path), None) => Ok((grouping.with_members(read_groups(path)?), RequiredField::User)),
            (UsageKey::Account, None, Some(level)) => {
                let scheduler = self.context.get_scheduler().ok_or(Error::NoAccountHierarchy)?;
                let parents = scheduler.get_account_parents()?.ok_or(Error::NoAccountHierarchy)?;
                Ok((grouping.with_rollup(&parents, level), RequiredField::Account))
            }
            _ => Err(QueryError::GroupingConflict.into()),
        }
    }

    /// The query's time range, else what the source covers, up to the current time.
    fn get_report_range(&self, history: &JobHistory) -> Span {
        let now = self.now();
        let covered = history.coverage.hull().unwrap_or(Span { start: now, end: now });
        let start = history.filter.since.unwrap_or(covered.start);
        let end = history.filter.until.unwrap_or(covered.end);
        Span { start, end: if start < now { end.min(now) } else { end }.max(start) }
    }

    /// Allocated and used cores for each group and period.
    pub fn query_usage(&self, query: &UsageQuery) -> Result<UsageResult> {
        let zone = &self.context.options.zone;
        let (grouping, key_field) = self.resolve_grouping(query)?;
        let mut filter = self.resolve_selection(&query.selection)?;
        // `--since 7d` would otherwise begin with a part of a day.
        if let Some(start) = filter.since
            && query.selection.since.as_ref().is_some_and(|since| since.is_relative())
            && !matches!(query.period_length, PeriodLength::Hour | PeriodLength::Total)
        {
            filter.since =
                Some(extend_to_whole_days(Span { start, end: start }, zone).map_err(QueryError::TimeOutOfRange)?.start);
        }
        let options = HistoryOptions {
            required_fields: vec![RequiredField::Start, RequiredField::Duration, RequiredField::Cpus, key_field],
            fetch_depth: Some(get_fetch_depth(query.allocated_only)),
        };
        let history = self.open_report_history(filter, options)?;
        let periods =
            Periods::new(query.period_length, self.get_report_range(&history), zone).map_err(QueryError::from)?;
        let count = periods.labels.len();
        if let Some(max_count) = query.max_period_count.filter(|&max_count| count > max_count) {
            return Err(QueryError::TooManyPeriods { count, max_count }.into());
        }
        let usage = tally_usage(&history, &grouping, &periods)?;
        if usage.skipped_job_count > 0 {
            self.context.notify(Notice::JobsWithoutAllocation(usage.skipped_job_count));
        }
        Ok(UsageResult { usage, notices: history.notices })
    }
}

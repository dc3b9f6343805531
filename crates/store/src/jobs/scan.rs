//! Reads the stored jobs that match a filter, on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};

use model::{Filter, Job, Span};
use parquet::arrow::arrow_reader::RowSelection;
use rayon::prelude::*;

use super::part::{self, BATCH_ROWS, Part};
use super::reader::{PartReader, Projection};
use super::{merge, selection, steps};
use crate::error::{Error, Result};
use crate::files;
use crate::store::Store;

/// Whether a scan also reads each job's steps and its [`model::JobDetails::node_usages`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepSelection {
    /// Leaves both empty, and decodes none of their columns.
    Omit,
    /// Reads both, as the report of a single job needs.
    Include,
}

/// Whether `part` may have a job that matches `filter`, judging by its name.
fn may_match(part: &Part, filter: &Filter) -> bool {
    let span = Span { start: filter.since.unwrap_or(i64::MIN / 2), end: filter.until.unwrap_or(i64::MAX / 2) };
    let has_id = || filter.ids.iter().any(|id| (part.min_id..=part.max_id).contains(&id.number));
    part.get_active_span().overlaps(span) && (filter.ids.is_empty() || has_id())
}

/// Calls `visit` for each job that matches `filter` among `rows`, or among all rows for `None`.
fn visit_matches(
    reader: &PartReader,
    filter: &Filter,
    rows: Option<RowSelection>,
    projection: Projection,
    mut visit: impl FnMut(&mut Job),
) -> Result<()> {
    if rows.as_ref().is_some_and(|rows| !rows.selects_any()) {
        return Ok(());
    }
    for jobs in reader.read_jobs(projection, rows, BATCH_ROWS)? {
        for job in jobs?.iter_mut().filter(|job| filter.matches(job)) {
            visit(job);
        }
    }
    Ok(())
}

impl Store {
    /// Loads the jobs of `group` that were submitted after `after`, as parts that have each run once.
    /// Only a crash or concurrent writers leave a group of several parts.
    fn load_group(&self, group: &[Part], after: i64) -> Result<Vec<PartReader>> {
        let readers = group.iter().map(|part| self.load_part(part)).collect::<Result<Vec<_>>>()?;
        if group.len() == 1 && group[0].first_submit > after {
            return Ok(readers);
        }
        let mut merged = Vec::new();
        merge::merge_parts(&readers, after, &mut |encoded| {
            merged.push(PartReader::new(group[0].path.clone(), encoded.bytes, self.scheduler_kinds)?);
            Ok(())
        })?;
        Ok(merged)
    }

    fn read_group(&self, group: &[Part], after: i64, filter: &Filter, steps: StepSelection) -> Result<Vec<Job>> {
        let projection = match steps {
            StepSelection::Omit => Projection::WithoutDetails,
            StepSelection::Include => Projection::All,
        };
        let mut jobs = Vec::new();
        for reader in self.load_group(group, after)? {
            visit_matches(&reader, filter, selection::select_rows(&reader, filter)?, projection, |job| {
                steps::unpack_steps(job);
                jobs.push(std::mem::take(job));
            })?;
        }
        Ok(jobs)
    }

    /// Passes the jobs that match `filter` to `consume`, in batches and in order of submit time.
    pub fn scan_jobs<E: From<Error>>(
        &self,
        filter: &Filter,
        steps: StepSelection,
        mut consume: impl FnMut(Vec<Job>) -> Result<(), E>,
    ) -> Result<(), E> {
        // If a writer replaces parts during the scan, a new listing resumes after this submit time.
        let mut after = i64::MIN;
        let mut failure_count = 0;
        'listing: loop {
            let mut groups = part::group_overlapping(self.list_parts()?);
            groups.retain(|group| group.iter().any(|part| part.last_submit > after && may_match(part, filter)));
            // A single group, as for one job, is read without starting the thread pool.
            let parallelism = if groups.len() > 1 { rayon::current_num_threads() } else { 1 };
            for round in groups.chunks(parallelism) {
                let results = match round {
                    [group] => self.read_group(group, after, filter, steps).map(|jobs| vec![jobs]),
                    _ => round.par_iter().map(|group| self.read_group(group, after, filter, steps)).collect(),
                };
                failure_count += usize::from(results.is_err());
                match results {
                    Err(error) if error.is_stale_listing() && failure_count < files::MAX_ATTEMPTS => continue 'listing,
                    results => results?.into_iter().try_for_each(&mut consume)?,
                }
                after = round.iter().flatten().map(|part| part.last_submit).max().unwrap_or(after);
            }
            return Ok(());
        }
    }

    /// The jobs that match `filter` and were submitted before `before`, latest first and without steps, up to the first
    /// that a predicate rejects. `create_predicate` is called again if a concurrent write restarts the search.
    pub fn find_latest_jobs<P: FnMut(&Job) -> bool>(
        &self,
        filter: &Filter,
        before: i64,
        create_predicate: impl Fn() -> P,
    ) -> Result<Vec<Job>> {
        let select_rows = |group: &Vec<Part>| {
            let readers = self.load_group(group, i64::MIN)?.into_iter();
            readers.map(|reader| Ok((selection::select_latest_first(&reader, filter, before)?, reader))).collect()
        };
        files::retry_if_stale(|| {
            let mut accepts = create_predicate();
            let mut groups = part::group_overlapping(self.list_parts()?);
            groups.retain(|group| group.iter().any(|part| part.first_submit < before && may_match(part, filter)));
            let mut jobs = Vec::new();
            for round in groups.rchunks(rayon::current_num_threads()) {
                let selected_groups = round.par_iter().map(select_rows).collect::<Result<Vec<Vec<_>>>>()?;
                for (selections, reader) in selected_groups.into_iter().flatten().rev() {
                    for rows in selections {
                        let mut matches = Vec::new();
                        let collect_match = |job: &mut Job| matches.push(std::mem::take(job));
                        visit_matches(&reader, filter, Some(rows), Projection::WithoutDetails, collect_match)?;
                        for job in matches.into_iter().rev() {
                            if !accepts(&job) {
                                return Ok(jobs);
                            }
                            jobs.push(job);
                        }
                    }
                }
            }
            Ok(jobs)
        })
    }

    /// Each thread takes the next group of parts that may match `filter`, and adds it to an accumulator of its own.
    pub(super) fn fold_parts<T: Send>(
        &self,
        filter: &Filter,
        create_accumulator: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &PartReader) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        files::retry_if_stale(|| {
            let groups = part::group_overlapping(self.list_parts()?);
            let next_index = AtomicUsize::new(0);
            let results = rayon::broadcast(|_| {
                let mut accumulator = create_accumulator();
                while let Some(group) = groups.get(next_index.fetch_add(1, Ordering::Relaxed)) {
                    if group.iter().any(|part| may_match(part, filter)) {
                        for reader in self.load_group(group, i64::MIN)? {
                            add(&mut accumulator, &reader)?;
                        }
                    }
                }
                Ok(accumulator)
            });
            results.into_iter().collect()
        })
    }

    /// Adds the jobs that match `filter`, in any order and without steps, to one accumulator for each thread.
    /// With `columns`, the fields of other columns may be unknown.
    pub fn fold_jobs<T: Send>(
        &self,
        filter: &Filter,
        columns: Option<&[&str]>,
        create_accumulator: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &mut Job) + Sync,
    ) -> Result<Vec<T>> {
        let columns = columns.map(|columns| [columns, &selection::list_filter_columns(filter)].concat());
        let projection = columns.as_deref().map_or(Projection::WithoutDetails, Projection::Named);
        self.fold_parts(filter, create_accumulator, |accumulator, reader| {
            let rows = selection::select_rows(reader, filter)?;
            visit_matches(reader, filter, rows, projection, |job| add(accumulator, job))
        })
    }
}

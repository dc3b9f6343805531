//! Many jobs, as a stream, a page or a parallel fold.

use std::cell::Cell;
use std::cmp::Reverse;
use std::io;
use std::time::{Duration, Instant};

use analysis::Aggregator;
use foldhash::HashSet;
use model::{Filter, Job, SpanSet};
use store::{JobBuffer, StepSelection, Store};

use crate::error::{Error, Result};
use crate::measure::Measurer;
use crate::notice::Notice;

/// Where matches are sparse, a page ends after this many rows and [`PAGE_SEARCH_TIMEOUT`].
const MIN_PAGE_ROW_COUNT: usize = 10;
const PAGE_SEARCH_TIMEOUT: Duration = Duration::from_millis(20);
/// A longer delay before a job means that another file had to be read for it.
const MIN_FILE_READ_TIME: Duration = Duration::from_millis(1);

pub(crate) enum JobSet {
    Stored(Store),
    Buffered(JobBuffer),
}

/// The jobs that a query selects. Stored ones are read only as they are consumed.
pub struct JobHistory<'a> {
    pub(crate) filter: Filter,
    pub(crate) jobs: JobSet,
    pub(crate) measurer: Measurer<'a>,
    /// The times whose jobs are known.
    pub coverage: SpanSet,
    /// Whose jobs are missing, and why. The caller shows them with the result.
    pub notices: Vec<Notice>,
}

/// One page of a [`JobHistory`].
pub struct JobPage {
    /// The latest first.
    pub jobs: Vec<Job>,
    /// The `before` of the next page, if there is one.
    pub next_before: Option<i64>,
}

impl<'a> JobHistory<'a> {
    pub(crate) fn new(filter: Filter, jobs: JobSet, measurer: Measurer<'a>) -> Self {
        Self { filter, jobs, measurer, coverage: SpanSet::default(), notices: Vec::new() }
    }

    fn iterate_buffer(&self, buffer: &JobBuffer) -> impl Iterator<Item = Job> {
        buffer.iter().filter(|job| self.filter.matches(job)).map(|mut job| {
            self.measurer.update_stored_usage(&mut job);
            job
        })
    }

    /// Adds each job that `includes` accepts to an aggregator for each core, and merges those.
    pub(crate) fn aggregate<A: Aggregator + Send>(
        &self,
        create: impl Fn() -> A + Sync,
        includes: impl Fn(&Job) -> bool + Sync,
    ) -> Result<A> {
        let add = |aggregator: &mut A, job: &mut Job| {
            if includes(job) {
                aggregator.add(job);
            }
        };
        let mut total = create();
        let partials = match &self.jobs {
            // Matching a recording to its job needs every column.
            JobSet::Stored(store) if self.measurer.has_recordings() && !self.measurer.are_totals_stored() => store
                .fold_jobs(&self.filter, None, create, |partial, job| {
                    self.measurer.update_usage(job);
                    add(partial, job);
                })?,
            JobSet::Stored(store) => store.fold_jobs(&self.filter, Some(&total.get_columns()), create, add)?,
            JobSet::Buffered(buffer) => {
                self.iterate_buffer(buffer).for_each(|mut job| add(&mut total, &mut job));
                return Ok(total);
            }
        };
        Ok(partials.into_iter().reduce(A::merge).unwrap_or(total))
    }

    /// Gives each job to `consume`, in order of submit time or of the input.
    pub fn for_each(&self, mut consume: impl FnMut(&Job) -> io::Result<()>) -> Result<()> {
        match &self.jobs {
            JobSet::Stored(store) => store.scan_jobs(&self.filter, StepSelection::Omit, |jobs| {
                for mut job in jobs {
                    self.measurer.update_stored_usage(&mut job);
                    consume(&job)?;
                }
                Ok::<_, Error>(())
            }),
            JobSet::Buffered(buffer) => Ok(self.iterate_buffer(buffer).try_for_each(|job| consume(&job))?),
        }
    }

    /// As [`JobHistory::for_each`], in the order of `get_key` if that is given.
    pub fn for_each_sorted<K: Ord>(
        &self,
        get_key: Option<impl Fn(&Job) -> K>,
        mut consume: impl FnMut(&Job) -> io::Result<()>,
    ) -> Result<()> {
        let Some(get_key) = get_key else { return self.for_each(consume) };
        let mut buffer = JobBuffer::default();
        self.for_each(|job| {
            buffer.push(job);
            Ok(())
        })?;
        Ok(buffer.iter_sorted_by_key(get_key).try_for_each(|job| consume(&job))?)
    }

    /// The latest jobs submitted before `before`, for `row_count` rows of which an array takes one. A page ends only
    /// between two submit times, so no array is split.
    pub fn get_page(&self, before: i64, row_count: usize) -> Result<JobPage> {
        let is_truncated = Cell::new(false);
        let started_at = Instant::now();
        // The store restarts its scan if a file is replaced meanwhile, and then needs a fresh state.
        let create_predicate = || {
            let is_truncated = &is_truncated;
            let mut numbers = HashSet::default();
            let mut previous_submit = None;
            let mut previous_at = started_at;
            move |job: &Job| {
                let has_timed_out = numbers.len() >= MIN_PAGE_ROW_COUNT
                    && previous_at.elapsed() > MIN_FILE_READ_TIME
                    && started_at.elapsed() > PAGE_SEARCH_TIMEOUT;
                is_truncated.set((numbers.len() >= row_count || has_timed_out) && previous_submit != job.submit);
                previous_submit = job.submit;
                previous_at = Instant::now();
                numbers.insert(job.number());
                !is_truncated.get()
            }
        };
        let mut jobs = match &self.jobs {
            JobSet::Stored(store) => store.find_latest_jobs(&self.filter, before, create_predicate)?,
            JobSet::Buffered(buffer) => buffer
                .iter_sorted_by_key(|job| Reverse((job.submit, job.id_sort_key())))
                .filter(|job| job.submit < Some(before) && self.filter.matches(job))
                .take_while(create_predicate())
                .collect(),
        };
        for job in jobs.iter_mut().filter(|job| !(self.measurer.are_totals_stored() && job.has_ended())) {
            self.measurer.update_usage(job);
        }
        let next_before = if is_truncated.get() { jobs.last().and_then(|job| job.submit) } else { None };
        Ok(JobPage { jobs, next_before })
    }
}

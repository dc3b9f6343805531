//! Follows each job through the events of accounting logs, and produces its runs.

use std::any::Any;

use model::{Job, Span, State, Text};

use super::log_event::{LogEvent, RecordType};
use crate::pbs::exit_status::{Termination, set_final_state};
use crate::reader::{EventTracker, TrackedRuns};
use crate::time_parser::TimeParser;

/// Every UTC offset is a multiple of this.
const UTC_OFFSET_STEP_SECONDS: i64 = 15 * 60;
const MAX_UTC_OFFSET_SECONDS: i64 = 14 * 3600;
/// How long after a job's start or end its record may be written.
const MAX_WRITE_DELAY_SECONDS: i64 = 60;
/// A walltime that exceeds `end - start` by more than this includes earlier runs.
const WALLTIME_TOLERANCE_SECONDS: u32 = 5;

/// The sums over the phases of a run that released nodes.
#[derive(Clone, Copy, Default)]
struct PhaseTotals {
    elapsed_seconds: u32,
    allocated_cpu_seconds: u64,
}

/// The state of a job that has had no E record.
#[derive(Default)]
struct OpenJob {
    /// From the latest Q or S record.
    job: Option<Box<Job>>,
    /// Orders jobs by their first event.
    sequence_number: u64,
    deleted_at: Option<i64>,
    phase_totals: Option<PhaseTotals>,
    earlier_runs_elapsed_seconds: u32,
    earlier_runs_cpu_seconds: f64,
}

pub(super) struct LogTracker {
    /// Converts record times until `utc_offset` is known.
    time_parser: TimeParser,
    /// By full id.
    open_jobs: foldhash::HashMap<Text, OpenJob>,
    /// The server's, as inferred from its records.
    utc_offset: Option<i64>,
    latest_time: i64,
    event_count: u64,
}

impl LogTracker {
    pub fn new(time_parser: TimeParser) -> Self {
        Self { time_parser, open_jobs: Default::default(), utc_offset: None, latest_time: 0, event_count: 0 }
    }

    /// Returns the run that `event`, at the Unix time `time`, ends.
    fn apply_event(&mut self, event: LogEvent, time: i64) -> Option<Job> {
        let LogEvent { record_type, full_id, mut job, termination, .. } = event;
        match record_type {
            RecordType::Other => None,
            RecordType::Ended => {
                let open_job = self.open_jobs.remove(&full_id).unwrap_or_default();
                open_job.correct_usage(&mut job);
                set_final_state(&mut job, Termination { was_deleted: open_job.deleted_at.is_some(), ..termination });
                Some(job)
            }
            _ => {
                self.event_count += 1;
                let create_entry = || OpenJob { sequence_number: self.event_count, ..OpenJob::default() };
                self.open_jobs.entry(full_id).or_insert_with(create_entry).apply_record(record_type, job, time)
            }
        }
    }
}

impl EventTracker for LogTracker {
    fn apply_events(&mut self, events: &mut dyn Any) -> Option<TrackedRuns> {
        let events: Vec<LogEvent> = std::mem::take(events.downcast_mut()?);
        let mut ended_runs = Vec::with_capacity(events.len());
        let mut span: Option<Span> = None;
        self.utc_offset = self.utc_offset.or_else(|| events.iter().find_map(infer_utc_offset));
        for event in events {
            self.utc_offset = infer_utc_offset(&event).or(self.utc_offset);
            let time = match self.utc_offset {
                Some(offset) => event.local_seconds - offset,
                None => self.time_parser.to_unix_seconds(event.local_seconds),
            };
            let event_span = Span { start: time, end: time + 1 };
            span = Some(span.map_or(event_span, |span| span.hull(event_span)));
            self.latest_time = self.latest_time.max(time);
            ended_runs.extend(self.apply_event(event, time));
        }
        Some(TrackedRuns { ended_runs, span })
    }

    /// The jobs that are pending or running at the end of the logs, and those that were deleted while pending.
    fn finish(self: Box<Self>) -> Vec<Job> {
        let mut open_jobs: Vec<OpenJob> = self.open_jobs.into_values().collect();
        open_jobs.sort_unstable_by_key(|open_job| open_job.sequence_number);
        let jobs = open_jobs.into_iter().filter_map(|open_job| {
            let mut job = *open_job.job?;
            job.elapsed_seconds = job.start.map_or(Some(0), |start| u32::try_from(self.latest_time - start).ok());
            if job.start.is_none() && open_job.deleted_at.is_some() {
                job.state = Some(State::Cancelled);
                job.end = open_job.deleted_at;
            }
            Some(job)
        });
        jobs.collect()
    }
}

impl OpenJob {
    /// `job` is the content of a record that is not final. Returns the run that it ends.
    fn apply_record(&mut self, record_type: RecordType, mut job: Job, time: i64) -> Option<Job> {
        let has_started = self.job.as_ref().is_some_and(|job| job.start.is_some());
        match record_type {
            RecordType::Queued if !has_started && self.earlier_runs_elapsed_seconds == 0 => {
                job.state = Some(State::Pending);
                job.submit = job.submit.or(self.job.as_ref().and_then(|previous| previous.submit)).or(Some(time));
                self.job = Some(Box::new(job));
            }
            RecordType::Started | RecordType::Restarted => {
                job.state = Some(State::Running);
                self.job = Some(Box::new(job));
            }
            RecordType::Deleted => self.deleted_at = Some(time),
            RecordType::PhaseEnded => {
                let seconds = job.elapsed_seconds.unwrap_or(0);
                let cpu_seconds = u64::from(seconds) * u64::from(job.cpu_count.unwrap_or(0));
                let totals = self.phase_totals.get_or_insert_default();
                totals.elapsed_seconds = totals.elapsed_seconds.saturating_add(seconds);
                totals.allocated_cpu_seconds = totals.allocated_cpu_seconds.saturating_add(cpu_seconds);
            }
            RecordType::Rerun => return self.end_run(job, time),
            _ => {}
        }
        None
    }

    fn end_run(&mut self, record: Job, time: i64) -> Option<Job> {
        let started_job = self.job.take().filter(|job| job.start.is_some());
        // Torque's R record has no attributes.
        let mut run = if record.start.is_some() { record } else { *started_job? };
        run.state = Some(State::Requeued);
        run.end = run.end.or(Some(time));
        self.correct_usage(&mut run);
        self.phase_totals = None;
        self.earlier_runs_elapsed_seconds =
            self.earlier_runs_elapsed_seconds.saturating_add(run.elapsed_seconds.unwrap_or(0));
        self.earlier_runs_cpu_seconds += run.usage.cpu_seconds.unwrap_or(0.0);
        Some(run)
    }

    /// Makes the times of `run` cover all of its phases, and none of the earlier runs.
    fn correct_usage(&self, run: &mut Job) {
        let duration_seconds = run.end.zip(run.start).and_then(|(end, start)| u32::try_from(end - start).ok());
        if let Some(totals) = self.phase_totals {
            run.elapsed_seconds = Some(totals.elapsed_seconds);
            run.allocated_cpu_seconds = Some(totals.allocated_cpu_seconds);
        }
        // The counters of a job that restarts from a checkpoint continue from their earlier values.
        if let Some((elapsed, duration)) = run.elapsed_seconds.zip(duration_seconds)
            && elapsed > duration.saturating_add(WALLTIME_TOLERANCE_SECONDS)
            && (1..=elapsed).contains(&self.earlier_runs_elapsed_seconds)
        {
            run.elapsed_seconds = Some(elapsed - self.earlier_runs_elapsed_seconds);
            run.usage.cpu_seconds =
                run.usage.cpu_seconds.map(|seconds| (seconds - self.earlier_runs_cpu_seconds).max(0.0));
        }
        if run.node_list.is_empty() && run.elapsed_seconds.is_none() {
            run.start = None;
            run.elapsed_seconds = Some(0);
        }
        run.elapsed_seconds = run.elapsed_seconds.or(duration_seconds);
    }
}

/// Compares the record's local time with the Unix time of the start or the end that it reports.
fn infer_utc_offset(event: &LogEvent) -> Option<i64> {
    let unix_seconds = if event.record_type == RecordType::Started { event.job.start? } else { event.job.end? };
    let difference = event.local_seconds - unix_seconds;
    let offset =
        (difference + UTC_OFFSET_STEP_SECONDS / 2).div_euclid(UTC_OFFSET_STEP_SECONDS) * UTC_OFFSET_STEP_SECONDS;
    ((difference - offset).abs() < MAX_WRITE_DELAY_SECONDS && offset.abs() <= MAX_UTC_OFFSET_SECONDS).then_some(offset)
}

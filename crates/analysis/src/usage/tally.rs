//! Adds jobs to the cells of their names and periods.

use foldhash::HashMap;
use model::{AllocationInterval, Job, Span, SpanSet, Text, text};

use super::grouping::Grouping;
use super::periods::Periods;
use super::result::Usage;
use super::sums::{Row, Sums};
use crate::aggregator::Aggregator;

/// What [`AllocationInterval`] is made of, beside a job's times.
const ALLOCATION_COLUMNS: [&str; 4] = ["cpus", "cpu_seconds_held", "gpus", "cpu_seconds"];

/// The [`Aggregator`] of `usage`.
#[derive(Clone, Debug)]
pub struct UsageTally<'a> {
    grouping: &'a Grouping,
    periods: &'a Periods,
    coverage: &'a SpanSet,
    row_indexes: HashMap<Text, usize>,
    rows: Vec<Row>,
    previous_period: usize,
    skipped_job_count: u64,
}

impl<'a> UsageTally<'a> {
    /// `coverage` is the time whose jobs are known.
    pub fn new(grouping: &'a Grouping, periods: &'a Periods, coverage: &'a SpanSet) -> Self {
        Self {
            grouping,
            periods,
            coverage,
            row_indexes: HashMap::default(),
            rows: Vec::new(),
            previous_period: 0,
            skipped_job_count: 0,
        }
    }

    /// The row of `name`, for [`UsageTally::add_allocation`].
    pub fn get_row_index(&mut self, name: &str) -> usize {
        self.row_indexes.get(name).copied().unwrap_or_else(|| {
            self.row_indexes.insert(name.into(), self.rows.len());
            self.rows.push(Row::default());
            self.rows.len() - 1
        })
    }

    /// Suspension and CPU time are spread evenly over the run, since accounting doesn't state when they occurred.
    #[inline(always)]
    pub fn add_allocation(&mut self, row_index: usize, allocation: &AllocationInterval, is_estimated: bool) {
        let elapsed_seconds = allocation.elapsed_seconds.map(i64::from);
        let end = allocation.end.or_else(|| Some(allocation.start? + elapsed_seconds?));
        let (Some(start), Some(end), Some(cpu_count)) = (allocation.start, end, allocation.cpu_count) else {
            self.skipped_job_count += u64::from(elapsed_seconds > Some(0));
            return;
        };
        // A job of no length still counts as a job.
        let run = Span { start, end: end.max(start + 1) };
        let counted = run.intersect(self.periods.range());
        if counted.duration_seconds() == 0 {
            return;
        }
        let run_seconds = elapsed_seconds.unwrap_or(end - start).max(0) as f64;
        let allocated_cpu_seconds =
            allocation.allocated_cpu_seconds.map_or(run_seconds * f64::from(cpu_count), |seconds| seconds as f64);
        let count_if = |applies: bool| if applies { allocated_cpu_seconds } else { 0.0 };
        let sums = Sums {
            allocated_cpu_seconds,
            used_cpu_seconds: allocation.cpu_seconds.unwrap_or(0.0),
            allocated_gpu_seconds: run_seconds * f64::from(allocation.gpu_count.unwrap_or(0)),
            without_cpu_time: count_if(allocation.cpu_seconds.is_none()),
            without_gpu_count: count_if(allocation.gpu_count.is_none()),
            with_estimated_layout: count_if(is_estimated),
            job_count: 1,
        };
        let row = &mut self.rows[row_index];
        row.job_count += 1;
        let first_period = self.periods.find_index(counted.start, self.previous_period);
        self.previous_period = first_period;
        if counted == run && run.end <= self.periods.boundaries[first_period + 1] {
            return row.get_cell_mut(first_period).add(&sums);
        }
        for period in (first_period..).take_while(|&period| self.periods.boundaries[period] < counted.end) {
            let fraction = self.periods.get_span(period).intersect(counted).duration_seconds() as f64
                / run.duration_seconds() as f64;
            row.get_cell_mut(period).add(&sums.scale(fraction));
        }
    }

    /// The table of the names that have jobs.
    pub fn finish(mut self) -> Usage {
        let key = self.grouping.key;
        let named_rows = self.row_indexes.into_iter().map(|(name, index)| {
            let name = if name.is_empty() { text!("(no {})", key.name()) } else { name };
            (name, std::mem::take(&mut self.rows[index]))
        });
        let mut named_rows: Vec<_> = named_rows.filter(|(_, row)| row.job_count > 0).collect();
        named_rows.sort_by(|(a, _), (b, _)| a.cmp(b));
        let (names, rows) = named_rows.into_iter().unzip();
        let covered_seconds = (0..self.periods.labels.len()).map(|period| {
            let span = self.periods.get_span(period);
            let gap_seconds: i64 = self.coverage.find_gaps(span).iter().map(|gap| gap.duration_seconds()).sum();
            (span.duration_seconds() - gap_seconds) as f64
        });
        let covered_seconds = covered_seconds.collect();
        Usage {
            key,
            names,
            rows,
            covered_seconds,
            periods: self.periods.clone(),
            skipped_job_count: self.skipped_job_count,
        }
    }
}

impl Aggregator for UsageTally<'_> {
    fn get_columns(&self) -> Vec<&'static str> {
        [&ALLOCATION_COLUMNS[..], &self.grouping.get_columns()].concat()
    }

    fn add(&mut self, job: &Job) {
        let mut allocation = AllocationInterval::from(job);
        // Without an elapsed time, only its state says that it runs until the end of the data.
        if job.end.is_none() && job.elapsed_seconds.is_none() && job.is_running() {
            allocation.end = Some(self.coverage.hull().map_or(0, |covered| covered.end).min(self.periods.range().end));
        }
        let grouping = self.grouping;
        grouping.split_job(job, allocation, |name, part, is_estimated| {
            let row_index = self.get_row_index(name);
            self.add_allocation(row_index, &part, is_estimated);
        });
    }

    fn merge(mut self, other: Self) -> Self {
        for (name, other_index) in other.row_indexes {
            let index = self.get_row_index(&name);
            self.rows[index].add_row(&other.rows[other_index]);
        }
        self.skipped_job_count += other.skipped_job_count;
        self
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::grouping::UsageKey;
    use super::super::periods::{PeriodLength, extend_to_whole_days};
    use super::*;

    /// Midnight UTC, two days before Berlin's clocks go forward, and back.
    const BEFORE_CLOCK_CHANGES: [i64; 2] = [1_743_120_000, 1_761_264_000];
    const LABEL_FORMATS: [(PeriodLength, &str); 4] = [
        (PeriodLength::Hour, "%Y-%m-%dT%H:00:00%:z"),
        (PeriodLength::Day, "%Y-%m-%d"),
        (PeriodLength::Week, "%G-W%V"),
        (PeriodLength::Month, "%Y-%m"),
    ];

    fn get_berlin_zone() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    /// Start, length and suspension in minutes, and CPUs.
    fn generate_runs() -> impl Strategy<Value = Vec<(i64, i64, u32, u32)>> {
        prop::collection::vec((0..5000i64, 0..3000i64, prop_oneof![Just(0), 0..50u32], 1..200u32), 1..8)
    }

    fn compute_usage(key: UsageKey, periods: &Periods, covered: Span, jobs: &[Job]) -> Usage {
        let grouping = Grouping::new(key);
        let coverage = SpanSet::from_iter([covered]);
        let mut tally = UsageTally::new(&grouping, periods, &coverage);
        jobs.iter().for_each(|job| tally.add(job));
        tally.finish()
    }

    proptest! {
        #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn usage_equals_a_count_of_every_minute(runs in generate_runs(), change_index in 0..2usize, length_index in 0..4usize) {
            let zone = get_berlin_zone();
            let base_time = BEFORE_CLOCK_CHANGES[change_index];
            let (length, label_format) = LABEL_FORMATS[length_index];
            let range = Span { start: base_time + 3600, end: base_time + 6000 * 60 };
            let mut jobs = Vec::new();
            let mut expected_seconds = HashMap::<String, f64>::default();
            for (start_minute, minutes, suspended_minutes, cpu_count) in runs {
                let start = base_time + start_minute * 60;
                let elapsed_seconds = (minutes as u32).saturating_sub(suspended_minutes) * 60;
                jobs.push(Job {
                    start: Some(start),
                    end: Some(start + minutes * 60),
                    elapsed_seconds: Some(elapsed_seconds),
                    cpu_count: Some(cpu_count),
                    ..Job::default()
                });
                for second in (0..minutes).map(|minute| start + minute * 60).filter(|second| (range.start..range.end).contains(second)) {
                    let time = jiff::Timestamp::from_second(second).unwrap().to_zoned_datetime(zone.clone());
                    *expected_seconds.entry(time.strftime(label_format).to_string()).or_default() +=
                        f64::from(cpu_count * elapsed_seconds) / minutes as f64;
                }
            }
            let usage = compute_usage(UsageKey::User, &Periods::new(length, range, &zone).unwrap(), range, &jobs);
            if !usage.names.is_empty() {
                for (period, label) in usage.periods.labels.iter().enumerate() {
                    let seconds = usage.get_cell(0, period).unwrap().cpu_hours_allocated() * 3600.0;
                    prop_assert!((seconds - expected_seconds.remove(label).unwrap_or(0.0)).abs() < 0.01, "{label}");
                }
            }
            prop_assert!(expected_seconds.is_empty());
        }
    }

    #[test]
    fn short_day_averages_over_23_hours_and_uncovered_day_is_unknown() {
        let zone = get_berlin_zone();
        let start = BEFORE_CLOCK_CHANGES[0] + 2 * 86_400;
        let range = extend_to_whole_days(Span { start, end: start + 86_400 }, &zone).unwrap();
        let periods = Periods::new(PeriodLength::Day, range, &zone).unwrap();
        let day = periods.get_span(0);
        let job = Job { start: Some(day.start), end: Some(day.end), cpu_count: Some(4), ..Job::default() };
        let usage = compute_usage(UsageKey::Group, &periods, day, &[job]);
        let cell = usage.get_cell(0, 0).unwrap();
        let hours = cell.cpu_hours_allocated();
        assert_eq!((hours, cell.to_mean_cores(hours), cell.cpu_hours_used()), (92.0, 4.0, None));
        assert!(usage.get_cell(0, 1).is_none());
        assert_eq!(usage.names, ["(no group)"]);
    }
}

//! Advises each job from earlier jobs only, and scores the jobs that would be killed and the memory that is freed.
//! `cargo test --test cli replay -- --include-ignored --nocapture` prints the scores.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::Value;

use crate::harness::{BASE_TIME, TestHome, capture_output};
use crate::inputs::read_corpus_index;
use crate::support::MIB;

const RULE_NAMES: [&str; 3] = ["jobmeter", "last + 20%", "highest + 20%"];
const MAX_KILLED_RATIO: f64 = 0.01;
const MIN_FREED_RATIO: f64 = 0.7;
/// A job counts as over-requested if it requests at least this multiple of its peak.
const OVER_REQUEST_FACTOR: u64 = 4;
const HISTORY_COUNT: usize = 30;
const JOBS_PER_HISTORY: usize = 100;
const JOB_SECONDS: i64 = 3600;

#[derive(Clone, Copy, Default)]
struct Score {
    job_count: u32,
    killed_count: u32,
    over_requested_byte_seconds: f64,
    freed_byte_seconds: f64,
}

impl Score {
    fn compute_killed_ratio(&self) -> f64 {
        f64::from(self.killed_count) / f64::from(self.job_count)
    }

    fn compute_freed_ratio(&self) -> f64 {
        self.freed_byte_seconds / self.over_requested_byte_seconds
    }

    fn meets_goal(&self) -> bool {
        self.compute_killed_ratio() <= MAX_KILLED_RATIO && self.compute_freed_ratio() >= MIN_FREED_RATIO
    }
}

struct ReplayedJob {
    id: String,
    start: i64,
    end: Option<i64>,
    elapsed_seconds: f64,
    peak_bytes: Option<u64>,
    requested_bytes: Option<u64>,
}

/// Scores each rule on `history`, the runs of one job group in order of start time. A job whose peak exceeds its own
/// request is skipped. `get_advised_bytes` returns jobmeter's advice for the given earlier jobs.
fn replay_history(
    history: &[ReplayedJob],
    scores: &mut [Score; 3],
    get_advised_bytes: impl Fn(&[&ReplayedJob]) -> Option<u64>,
) {
    for (index, job) in history.iter().enumerate() {
        let earlier_jobs: Vec<_> = history[..index].iter().filter(|other| other.end <= Some(job.start)).collect();
        let earlier_peaks: Vec<u64> = earlier_jobs.iter().filter_map(|other| other.peak_bytes).collect();
        let (Some(peak), Some(requested), Some(last_peak)) =
            (job.peak_bytes, job.requested_bytes, earlier_peaks.last())
        else {
            continue;
        };
        if peak > requested {
            continue;
        }
        let highest_peak = earlier_peaks.iter().max().unwrap();
        let limits = [get_advised_bytes(&earlier_jobs).unwrap_or(requested), last_peak * 6 / 5, highest_peak * 6 / 5];
        let seconds = if requested >= OVER_REQUEST_FACTOR * peak { job.elapsed_seconds } else { 0.0 };
        for (score, limit) in scores.iter_mut().zip(limits) {
            score.job_count += 1;
            score.over_requested_byte_seconds += (requested - peak) as f64 * seconds;
            // A killed job frees nothing, because it must run again with its original request.
            if peak > limit {
                score.killed_count += 1;
            } else {
                score.freed_byte_seconds += (requested as f64 - limit as f64) * seconds;
            }
        }
    }
}

/// Returns the largest memory advice, which a user takes who cannot predict the size of the next job.
fn find_max_advised_bytes<'a>(advice: impl Iterator<Item = &'a Value>) -> Option<u64> {
    advice.filter_map(|group| group["memory_bytes"].as_u64()).max()
}

fn print_scores(name: &str, scores: &[Score; 3]) {
    let cells = scores.iter().zip(RULE_NAMES).map(|(score, rule)| {
        let killed_percent = 100.0 * score.compute_killed_ratio();
        format!("{rule}: {killed_percent:.1}% killed, {:.0}% freed", 100.0 * score.compute_freed_ratio())
    });
    println!("{name}, {} jobs | {}", scores[0].job_count, cells.collect::<Vec<_>>().join(" | "));
}

/// A linear congruential generator, so that the histories are the same on every run.
struct Random(u64);

impl Random {
    fn sample_uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 11) as f64 + 0.5) / (1u64 << 53) as f64
    }

    /// Samples a log-normal distribution with median 1 and the given `sigma`.
    fn sample_log_normal(&mut self, sigma: f64) -> f64 {
        let radius = (-2.0 * self.sample_uniform().ln()).sqrt();
        (sigma * radius * (std::f64::consts::TAU * self.sample_uniform()).cos()).exp()
    }
}

/// Samples a job's peak relative to its history's base. The second parameter is its position, from 0 to 1.
type PeakDistribution = fn(&mut Random, f64) -> f64;

/// Generates consecutive jobs that all request `OVER_REQUEST_FACTOR` times the highest peak.
fn generate_history(random: &mut Random, distribution: PeakDistribution, first_id: usize) -> Vec<ReplayedJob> {
    let base_bytes = 4000.0 * MIB * random.sample_log_normal(0.7);
    let sample_peak = |index| (base_bytes * distribution(random, index as f64 / JOBS_PER_HISTORY as f64)) as u64;
    let peaks: Vec<u64> = (0..JOBS_PER_HISTORY).map(sample_peak).collect();
    let requested_bytes = peaks.iter().max().map(|peak| OVER_REQUEST_FACTOR * peak);
    let create_job = |(index, &peak): (usize, &u64)| {
        let start = BASE_TIME + index as i64 * JOB_SECONDS;
        ReplayedJob {
            id: (first_id + index).to_string(),
            start,
            end: Some(start + JOB_SECONDS),
            elapsed_seconds: JOB_SECONDS as f64,
            peak_bytes: Some(peak),
            requested_bytes,
        }
    };
    peaks.iter().enumerate().map(create_job).collect()
}

/// Formats a PBS accounting record. `diag_messages` marks the peak as the cgroups hook's exact high-water mark.
fn format_pbs_record(job: &ReplayedJob, user: &str) -> String {
    let ReplayedJob { id, start, .. } = job;
    format!(
        "03/09/2025 00:00:00;E;{id}.head;user={user} jobname=a start={start} end={} Exit_status=0 \
         Resource_List.ncpus=1 Resource_List.mem={}b resources_used.diag_messages='{{}}' resources_used.mem={}b \
         resources_used.walltime=01:00:00",
        job.end.unwrap(),
        job.requested_bytes.unwrap(),
        job.peak_bytes.unwrap(),
    )
}

fn check_synthetic_histories(name: &str, distribution: PeakDistribution) {
    let mut random = Random(2027);
    let histories: Vec<_> =
        (0..HISTORY_COUNT).map(|index| generate_history(&mut random, distribution, index * JOBS_PER_HISTORY)).collect();
    // Each history belongs to its own user, so one invocation advises all histories of one length.
    let home = TestHome::new();
    let mut accounting_log = String::new();
    let mut advice_by_length = Vec::new();
    for job_index in 0..JOBS_PER_HISTORY - 1 {
        for history in &histories {
            writeln!(accounting_log, "{}", format_pbs_record(&history[job_index], &format!("u{}", history[0].id)))
                .unwrap();
        }
        home.write_file("log", &accounting_log);
        advice_by_length.push(home.run_command("advise --from log --format json").parse_json());
    }
    let mut scores = [Score::default(); 3];
    for history in &histories {
        let user = format!("u{}", history[0].id);
        replay_history(history, &mut scores, |earlier_jobs| {
            let advice = advice_by_length[earlier_jobs.len() - 1].as_array().unwrap();
            find_max_advised_bytes(advice.iter().filter(|group| group["user"] == user))
        });
    }
    print_scores(name, &scores);
    assert!(scores[0].meets_goal());
}

#[test]
fn advice_meets_goal_on_tight_histories() {
    check_synthetic_histories("tight", |random, _| random.sample_log_normal(0.03));
}

#[test]
fn advice_meets_goal_on_long_tailed_histories() {
    check_synthetic_histories("long-tailed", |random, _| random.sample_log_normal(0.4));
}

#[test]
fn advice_meets_goal_on_bimodal_histories() {
    check_synthetic_histories("bimodal", |random, _| {
        random.sample_log_normal(0.05) * if random.sample_uniform() < 0.3 { 2.5 } else { 1.0 }
    });
}

#[test]
fn advice_meets_goal_on_drifting_histories() {
    check_synthetic_histories("drifting", |random, position| random.sample_log_normal(0.05) * (1.0 + position));
}

/// Replaces each number in a job name with `*`. Numbers joined by punctuation, such as a date, count as one.
fn mask_numbers(name: &str) -> String {
    let mut masked = String::new();
    for character in name.chars() {
        if !character.is_ascii_digit() {
            masked.push(character);
        } else if masked.strip_suffix(['-', '_', '.', ':', '/', 'T']).is_some_and(|rest| rest.ends_with('*')) {
            masked.pop();
        } else if !masked.ends_with('*') {
            masked.push('*');
        }
    }
    masked
}

/// Groups the started jobs of `jobs --format json` by user, masked name and request.
fn group_into_histories(jobs: &Value) -> Vec<Vec<ReplayedJob>> {
    let parse_time = |time: &Value| Some(time.as_str()?.parse::<jiff::Timestamp>().unwrap().as_second());
    let mut histories: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for job in jobs.as_array().unwrap() {
        let Some(start) = parse_time(&job["start"]) else { continue };
        let request = ["user", "cpus", "node_count", "memory_requested_bytes"].map(|field| job[field].to_string());
        histories.entry((mask_numbers(job["name"].as_str().unwrap_or("")), request)).or_default().push(ReplayedJob {
            id: job["id"].as_str().unwrap().into(),
            start,
            end: parse_time(&job["end"]),
            elapsed_seconds: job["elapsed_seconds"].as_f64().unwrap_or(0.0),
            peak_bytes: job["memory_peak_at_most_bytes"].as_u64().or(job["memory_peak_bytes"].as_u64()),
            requested_bytes: job["memory_requested_bytes"].as_u64(),
        });
    }
    histories.values_mut().for_each(|history| history.sort_by_key(|job| job.start));
    histories.into_values().collect()
}

#[test]
#[ignore = "needs the corpus"]
fn advice_meets_goal_on_corpus() {
    let home = TestHome::new();
    let mut scores = [Score::default(); 3];
    for file in read_corpus_index() {
        let build_command = |name: &str| {
            let mut command = home.build_command(&format!("{name} --format json"));
            command.args(&file.arguments);
            command
        };
        let mut jobs = capture_output(&mut build_command("jobs")).parse_json();
        jobs.as_array_mut().unwrap().retain(|job| job["state"] == "COMPLETED");
        for history in group_into_histories(&jobs) {
            replay_history(&history, &mut scores, |earlier_jobs| {
                let mut advise = build_command("advise --state COMPLETED");
                let advice = capture_output(advise.args(earlier_jobs.iter().map(|job| &job.id))).parse_json();
                find_max_advised_bytes(advice.as_array().unwrap().iter())
            });
        }
    }
    print_scores("corpus", &scores);
    assert!(scores[0].meets_goal());
    assert!(scores[0].killed_count <= scores[1].killed_count.min(scores[2].killed_count));
}

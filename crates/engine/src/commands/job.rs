//! `job` and `seff`: one job or array.

use analysis::array::ArraySummary;
use analysis::findings::evaluate_rules;
use analysis::report::{ArrayReport, JobReport, JobResult};
use model::runs::ArrayReuseDetector;
use model::{Job, JobRef};

use crate::engine::Engine;
use crate::error::Result;
use crate::lookup::FoundRuns;

/// Ids are reused, so an earlier owner's runs may have the same number.
fn is_same_submission(a: &Job, b: &Job) -> bool {
    a.number() == b.number() && a.user == b.user && a.cluster == b.cluster
}

impl Engine {
    /// `runs` are those of one id, oldest first, and not empty.
    fn build_job_report(&self, found: &mut FoundRuns, mut runs: Vec<Job>) -> JobReport {
        let mut job = runs.pop().expect("a report has at least one run");
        for run in &mut runs {
            found.measure(run);
        }
        let measurements = self.measure_in_detail(found, &mut job);
        let advice = if job.has_ended() { self.advise_jobs(std::slice::from_ref(&job)).pop() } else { None };
        JobReport {
            findings: evaluate_rules(&job, measurements.as_ref()),
            advice: advice.filter(|advice| advice.job_count > 0),
            job,
            measurements,
            other_runs: runs,
            components: Vec::new(),
        }
    }

    fn build_array_report(&self, found: &mut FoundRuns, mut tasks: Vec<Job>, latest: &Job) -> ArrayReport {
        tasks.retain(|task| is_same_submission(task, latest) && task.split_array_id().is_some());
        let mut detector = ArrayReuseDetector::default();
        let array_starts = (0..tasks.len()).filter(|&index| detector.starts_new_array(&tasks[index]));
        tasks.drain(..array_starts.max().unwrap_or(0));
        for task in &mut tasks {
            found.measure(task);
        }
        let summary = ArraySummary::from_runs(&tasks);
        let resubmit_option = scheduler::script::format_array_option(latest.scheduler, &summary.resubmit_indexes);
        ArrayReport { summary, advice: self.advise_jobs(&tasks), resubmit_option }
    }

    /// The report on the latest job or array with this `id`.
    pub fn query_job(&self, id: &JobRef) -> Result<JobResult> {
        let mut found = self.find_job(id)?;
        let mut runs = std::mem::take(&mut found.runs);
        let latest = runs.last().expect("a successful lookup has a run").clone();
        if latest.split_array_id().is_some() && id.array_index.is_none() && latest.number() == id.number {
            return Ok(JobResult::Array(self.build_array_report(&mut found, runs, &latest).into()));
        }
        if !latest.is_component() {
            return Ok(JobResult::Job(self.build_job_report(&mut found, runs).into()));
        }
        runs.retain(|run| is_same_submission(run, &latest) && run.is_component());
        runs.sort_by_key(Job::id_sort_key);
        let mut reports =
            runs.chunk_by(|a, b| a.id == b.id).map(|runs| self.build_job_report(&mut found, runs.to_vec()));
        let leader = reports.next().expect("the latest run is a component");
        Ok(JobResult::Job(JobReport { components: reports.collect(), ..leader }.into()))
    }

    /// The one run that Slurm's seff would report for `id`.
    pub fn query_single_run(&self, id: &JobRef) -> Result<Job> {
        let mut found = self.find_job(id)?;
        // An array's id is also the raw id of one of its tasks.
        let is_plain_number = id.array_index.is_none() && id.component.is_none();
        let by_raw_id = found.runs.iter().rfind(|run| is_plain_number && run.raw_id == id.number.to_string());
        let mut job = by_raw_id.or(found.runs.last()).expect("a successful lookup has a run").clone();
        self.measure_in_detail(&mut found, &mut job);
        Ok(job)
    }
}

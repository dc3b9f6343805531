//! The PromQL queries for one job, under each exporter's metric names.

use std::fmt;

use model::{Job, MIB, Span, runs};

use super::api::{Api, PrometheusError};
use super::samples::JobSeries;
use super::series::Series;

/// For all nodes together. Up to this number, samples are fetched as they were scraped.
const MAX_POINTS: i64 = 200_000;
const MIN_POINTS_PER_NODE: i64 = 60;
/// For one range query.
const MAX_STEP_COUNT: i64 = 2000;
const ASSUMED_SCRAPE_INTERVAL_SECONDS: i64 = 30;
const MIN_SUBQUERY_STEP_SECONDS: i64 = 15;
const MAX_ID_BYTES: usize = 40;

type Result<T> = std::result::Result<T, PrometheusError>;

/// An id without any character that could end or escape a PromQL string. Queries interpolate no other outside text.
#[derive(Clone, Copy)]
struct ValidatedId<'a>(&'a str);

impl<'a> ValidatedId<'a> {
    fn new(id: &'a str) -> Option<Self> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"[]".contains(&byte);
        ((1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(is_allowed)).then_some(Self(id))
    }
}

impl fmt::Display for ValidatedId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Reduces the samples of one step to one point. Unlike a plain selector, it does not extend a series past its end.
#[derive(Clone, Copy)]
enum Rollup {
    Mean,
    Max,
}

impl fmt::Display for Rollup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mean => "avg_over_time",
            Self::Max => "max_over_time",
        })
    }
}

pub(super) struct JobQuery<'a> {
    api: &'a Api,
    job: &'a Job,
    id: ValidatedId<'a>,
    span: Span,
    /// `None` fetches the raw samples.
    step_seconds: Option<i64>,
}

impl<'a> JobQuery<'a> {
    /// Returns `None` if `span` is empty, or the id of `job` cannot be put into a query.
    pub fn new(api: &'a Api, job: &'a Job, span: Span, node_count: usize) -> Option<Self> {
        let id = ValidatedId::new(job.effective_raw_id())?;
        let duration = span.duration_seconds();
        let points_per_node = (MAX_POINTS / node_count.max(1) as i64).max(MIN_POINTS_PER_NODE);
        let has_too_many_points = duration / ASSUMED_SCRAPE_INTERVAL_SECONDS > points_per_node;
        let step_seconds = has_too_many_points.then(|| duration / points_per_node.min(MAX_STEP_COUNT) + 1);
        (duration > 0).then_some(Self { api, job, id, span, step_seconds })
    }

    /// Tries Jobstats and CEEMS by the job's id, and then Jobstats by the result of `find_cgroup_id`.
    pub fn fetch_series(&self, find_cgroup_id: impl FnOnce() -> Option<String>) -> Result<Option<JobSeries>> {
        if let Some(series) = self.fetch_jobstats(self.id)? {
            return Ok(Some(series));
        }
        if let Some(series) = self.fetch_ceems()? {
            return Ok(Some(series));
        }
        find_cgroup_id().as_deref().and_then(ValidatedId::new).map_or(Ok(None), |id| self.fetch_jobstats(id))
    }

    fn retain_cluster(&self, mut series: Vec<Series>) -> Vec<Series> {
        series.retain(|series| runs::is_same_cluster(series.get_label("cluster"), &self.job.cluster));
        series
    }

    fn fetch_selector(&self, rollup: Rollup, selector: &str) -> Result<Vec<Series>> {
        let duration = self.span.duration_seconds();
        let end = self.span.end;
        let series = match self.step_seconds {
            None => self.api.query_instant(format!("{selector}[{duration}s]"), end)?,
            Some(step) => {
                let start = end - (duration / step - 1) * step;
                self.api.query_range(format!("{rollup}({selector}[{step}s])"), start, end, step)?
            }
        };
        Ok(self.retain_cluster(series))
    }

    /// An `expression` has no raw samples, so this always uses a subquery.
    fn fetch_expression(&self, rollup: Rollup, expression: &str) -> Result<Vec<Series>> {
        let duration = self.span.duration_seconds();
        let default_step = (duration / MAX_STEP_COUNT).max(MIN_SUBQUERY_STEP_SECONDS);
        let step = self.step_seconds.unwrap_or(default_step).min(duration);
        let resolution = step.min(ASSUMED_SCRAPE_INTERVAL_SECONDS);
        let query = format!("{rollup}(({expression})[{step}s:{resolution}s])");
        Ok(self.retain_cluster(self.api.query_range(query, self.span.start + step, self.span.end, step)?))
    }

    fn may_have_gpus(&self) -> bool {
        self.job.gpu_count != Some(0)
    }

    /// `cgroup_id` is the id in the name of the job's cgroup. GPU series always have the job's id.
    fn fetch_jobstats(&self, cgroup_id: ValidatedId) -> Result<Option<JobSeries>> {
        let fetch_cgroup_metric = |metric: &str| {
            self.fetch_selector(Rollup::Max, &format!("{metric}{{jobid='{cgroup_id}',step='',task=''}}"))
        };
        let fetch_gpu_metric = |rollup, metric: &str| {
            if !self.may_have_gpus() {
                return Ok(Vec::new());
            }
            let labelled = self.fetch_selector(rollup, &format!("{metric}{{jobid='{}'}}", self.id))?;
            if !labelled.is_empty() {
                return Ok(labelled);
            }
            // Older exporters have no `jobid` label, but a series whose value is the id.
            let Ok(number) = self.id.0.parse::<u64>() else { return Ok(Vec::new()) };
            self.fetch_expression(rollup, &format!("{metric} and (nvidia_gpu_jobId == {number})"))
        };
        let cpu_seconds = fetch_cgroup_metric("cgroup_cpu_total_seconds")?;
        if cpu_seconds.is_empty() {
            return Ok(None);
        }
        Ok(Some(JobSeries {
            cpu_seconds_terms: vec![cpu_seconds],
            memory_bytes_terms: vec![
                fetch_cgroup_metric("cgroup_memory_rss_bytes")?,
                fetch_cgroup_metric("cgroup_memory_shmem_bytes")?,
            ],
            memory_peak_bytes: fetch_cgroup_metric("jobmeter_memory_peak_bytes")?,
            memory_limit_bytes: fetch_cgroup_metric("cgroup_memory_total_bytes")?,
            gpu_percent: fetch_gpu_metric(Rollup::Mean, "nvidia_gpu_duty_cycle")?,
            gpu_memory: fetch_gpu_metric(Rollup::Max, "nvidia_gpu_memory_used_bytes")?,
            gpu_memory_unit_bytes: 1,
            gpu_label: "minor_number",
        }))
    }

    fn fetch_ceems(&self) -> Result<Option<JobSeries>> {
        let format_selector = |metric: &str| format!("ceems_compute_unit_{metric}{{uuid='{}'}}", self.id);
        let fetch_unit_metric = |metric: &str| self.fetch_selector(Rollup::Max, &format_selector(metric));
        let fetch_gpu_metric = |rollup, metric: &str| {
            if !self.may_have_gpus() {
                return Ok(Vec::new());
            }
            let allocated_gpus = format_selector("gpu_index_flag");
            self.fetch_expression(rollup, &format!("{metric} * on (gpuuuid, gpuiid) group_right {allocated_gpus}"))
        };
        let user_seconds = fetch_unit_metric("cpu_user_seconds_total")?;
        if user_seconds.is_empty() {
            return Ok(None);
        }
        Ok(Some(JobSeries {
            cpu_seconds_terms: vec![user_seconds, fetch_unit_metric("cpu_system_seconds_total")?],
            memory_bytes_terms: vec![fetch_unit_metric("memory_rss_bytes")?],
            memory_peak_bytes: Vec::new(),
            memory_limit_bytes: fetch_unit_metric("memory_total_bytes")?,
            gpu_percent: fetch_gpu_metric(Rollup::Mean, "DCGM_FI_DEV_GPU_UTIL")?,
            gpu_memory: fetch_gpu_metric(Rollup::Max, "DCGM_FI_DEV_FB_USED")?,
            gpu_memory_unit_bytes: MIB,
            gpu_label: "index",
        }))
    }
}

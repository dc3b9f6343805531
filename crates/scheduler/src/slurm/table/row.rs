//! Converts one table row to a job or a step.

use model::{Job, MemorySource, Step, StepKind, Text};

use super::columns::Column::{self, *};
use super::columns::Columns;
use crate::job_ref::parse_job_ref;
use crate::lines::quote_excerpt;
use crate::reader::RecordError;
use crate::slurm::kind::SLURM;
use crate::slurm::tres::{self, TresAllocation, TresUsage};
use crate::slurm::{fields, jobstats};
use crate::time_parser::{TimeError, TimeParser};
use crate::values;

type Result<T> = std::result::Result<T, RecordError>;

/// The cells of one row, one for each column.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub columns: &'a Columns,
    pub cells: &'a [&'a str],
    pub time_parser: &'a TimeParser,
}

struct RunTimes {
    start: Option<i64>,
    end: Option<i64>,
    elapsed_seconds: Option<u32>,
}

/// Splits `id` into the job id and the step id. The heterogeneous step `12.0+1` belongs to component `12+1`.
#[inline]
pub(crate) fn split_step_id(id: &str) -> (&str, Option<&str>) {
    match id.bytes().rposition(|byte| byte == b'.') {
        // sacct truncates a long list of pending tasks with dots.
        Some(dot) if !id.bytes().any(|byte| byte == b'[') => (&id[..dot], Some(&id[dot + 1..])),
        _ => (id, None),
    }
}

/// Whether `id` is valid, and not that of a step.
pub(crate) fn is_job_id(id: &str) -> bool {
    values::parse_integer(id).is_some()
        || (split_step_id(id).1.is_none() && parse_job_ref(id.split('.').next().unwrap_or(id)).is_some())
}

impl<'a> Row<'a> {
    /// Empty if the table lacks `column`.
    #[inline]
    pub fn get_cell(&self, column: Column) -> &'a str {
        self.columns.get_index(column).map_or("", |index| self.cells[index])
    }

    pub fn get_id(&self) -> &'a str {
        match self.get_cell(JobID) {
            "" => self.get_cell(JobIDRaw),
            id => id,
        }
    }

    #[inline]
    fn parse_cell<T>(&self, column: Column, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        match self.get_cell(column) {
            "" => Ok(None),
            text => match parse(text) {
                None if !matches!(text, "INVALID" | "Unknown" | "N/A") => Err(column.reject_value(text)),
                value => Ok(value),
            },
        }
    }

    /// Parses the first of `columns`, or the second if the first is empty.
    #[inline]
    fn parse_either_cell<T>(&self, columns: [Column; 2], parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
        self.parse_cell(columns[usize::from(self.get_cell(columns[0]).is_empty())], parse)
    }

    #[inline]
    fn parse_time(&self, column: Column) -> Result<Option<i64>> {
        let text = self.get_cell(column);
        if text.is_empty() {
            return Ok(None);
        }
        self.time_parser.parse(text).map_err(|error| match error {
            TimeError::Invalid => column.reject_value(text),
            TimeError::AmbiguousDate => RecordError::Fatal(format!(
                "the date {} is ambiguous: it may be day first or month first; set --date-order to dmy or mdy",
                quote_excerpt(text)
            )),
        })
    }

    #[inline]
    fn parse_run_times(&self) -> Result<RunTimes> {
        let mut start = self.parse_time(Start)?;
        let mut end = self.parse_time(End)?;
        let elapsed_seconds = self.parse_either_cell([ElapsedRaw, Elapsed], values::parse_integer_seconds)?;
        let suspended_seconds = self.parse_cell(Suspended, values::parse_integer_seconds)?.unwrap_or(0);
        let duration_seconds = elapsed_seconds.map(|seconds| seconds.saturating_add(suspended_seconds));
        self.time_parser.resolve_fold(&mut start, &mut end, duration_seconds);
        let derive_elapsed = || u32::try_from(end? - start? - i64::from(suspended_seconds)).ok();
        Ok(RunTimes { start, end, elapsed_seconds: elapsed_seconds.or_else(derive_elapsed) })
    }

    /// The node list and the node count.
    #[inline]
    fn parse_nodes(&self) -> Result<(Text, Option<u32>)> {
        let (node_list, listed_count) = fields::parse_node_list(self.get_cell(NodeList))?;
        // The list takes precedence, since sacct rounds large counts, as in `1.17K`.
        let node_count = listed_count
            .or_else(|| values::parse_count(self.get_cell(NNodes)))
            .or_else(|| values::parse_count(self.get_cell(AllocNodes)));
        Ok((node_list, node_count.filter(|&count| count > 0)))
    }

    #[inline]
    fn parse_cpu_seconds(&self) -> Result<Option<f64>> {
        if let Some(total) = self.parse_cell(TotalCPU, values::parse_seconds)? {
            return Ok(Some(total));
        }
        let user = self.parse_cell(UserCPU, values::parse_seconds)?;
        let system = self.parse_cell(SystemCPU, values::parse_seconds)?;
        Ok(user.zip(system).map(|(user, system)| user + system))
    }

    #[inline]
    fn parse_max_rss(&self) -> Result<Option<u64>> {
        // sacct prints NO_VAL64 as `16E`, or with a question mark.
        self.parse_cell(MaxRSS, |text| values::parse_size(text, 1).or(text.ends_with(['?', 'E']).then_some(0)))
    }

    #[inline]
    fn parse_energy(&self) -> Option<u64> {
        values::parse_integer(self.get_cell(ConsumedEnergyRaw)).filter(|&joules| tres::is_valid_amount(joules))
    }

    pub fn parse_job(&self) -> Result<Job> {
        let id = self.get_id();
        if !is_job_id(id) {
            return Err(JobID.reject_value(id));
        }
        let RunTimes { start, end, elapsed_seconds } = self.parse_run_times()?;
        let (node_list, node_count) = self.parse_nodes()?;
        let raw_id = match self.get_cell(JobIDRaw) {
            "" if values::parse_integer(id).is_some() => id,
            raw_id => raw_id,
        };
        let mut job = Job {
            scheduler: Some(SLURM),
            id: id.into(),
            raw_id: raw_id.into(),
            cluster: self.get_cell(Cluster).trim_ascii().into(),
            name: self.get_cell(JobName).into(),
            user: self.get_cell(User).trim_ascii().into(),
            group: self.get_cell(Group).trim_ascii().into(),
            account: self.get_cell(Account).trim_ascii().into(),
            partition: self.get_cell(Partition).trim_ascii().into(),
            qos: self.get_cell(QOS).trim_ascii().into(),
            state: self.parse_cell(State, fields::parse_state)?,
            submit: self.parse_time(Submit)?,
            start,
            end,
            elapsed_seconds,
            time_limit_seconds: self.parse_either_cell([Timelimit, TimelimitRaw], fields::parse_time_limit)?.flatten(),
            cpu_count: self.parse_either_cell([AllocCPUS, NCPUS], values::parse_count)?.filter(|&count| count > 0),
            node_count,
            node_list,
            ..Job::default()
        };
        if self.get_cell(NodeList) == fields::NO_NODES_ASSIGNED {
            fields::clear_start_without_nodes(&mut job);
        }
        fields::clear_estimated_times(&mut job);
        if job.start < job.submit && job.start.is_some_and(|start| self.time_parser.find_later_in_fold(start).is_none())
        {
            fields::move_start_to_resize(&mut job);
        }
        fields::set_exit_status(&mut job, self.parse_cell(ExitCode, fields::parse_exit_status)?);
        self.read_request(&mut job)?;
        if job.state.is_none_or(model::State::has_ended) {
            job.usage.cpu_seconds = self.parse_cpu_seconds()?.filter(|&seconds| seconds > 0.0);
        }
        // sacct leaves this empty for a job, but some exports aggregate the steps into their job's row.
        if let Some(peak_bytes @ 1..) = self.parse_max_rss()? {
            job.usage.memory_peak_bytes = Some(peak_bytes);
            job.usage.memory_source = Some(MemorySource::Accounting);
        }
        job.usage.energy_joules = self.parse_energy();
        if job.state == Some(model::State::Pending) && !matches!(self.get_cell(Reason), "" | "None") {
            job.details_mut().pending_reason = self.get_cell(Reason).into();
        }
        jobstats::read_summary(&mut job, self.get_cell(AdminComment));
        Ok(job)
    }

    fn read_request(&self, job: &mut Job) -> Result<()> {
        let mut requested = TresAllocation::parse(self.get_cell(ReqTRES));
        requested.cpu_count = requested.cpu_count.or(self.parse_cell(ReqCPUS, values::parse_count)?);
        tres::set_job_resources(job, TresAllocation::parse(self.get_cell(AllocTRES)), requested);
        if let Some(gpu_gres) = self.get_cell(AllocGRES).split(',').find_map(|gres| gres.strip_prefix("gpu:")) {
            let gres_count = gpu_gres.rsplit(':').next().and_then(values::parse_count);
            job.gpu_count = job.gpu_count.filter(|&count| count > 0).or(gres_count);
        }
        if !self.get_cell(SubmitLine).is_empty() {
            fields::read_submit_line(job, self.get_cell(SubmitLine), self.get_cell(WorkDir));
        }
        if let Some((bytes, form)) = self.parse_cell(ReqMem, fields::parse_requested_memory)? {
            fields::set_requested_memory(job, bytes, form);
        }
        job.memory_requested_bytes = job.memory_requested_bytes.or(requested.memory_bytes);
        Ok(())
    }

    pub fn parse_step(&self, step_id: &str) -> Result<Step> {
        let RunTimes { start, end, elapsed_seconds } = self.parse_run_times()?;
        let (node_list, node_count) = self.parse_nodes()?;
        let task_count = self.parse_cell(NTasks, values::parse_count)?;
        let kind = fields::get_step_kind(step_id);
        let multiply_by_tasks =
            |mean: Option<f64>| Some(mean? * f64::from(task_count.or((kind == StepKind::Script).then_some(1))?));
        let compute_total_bytes = |mean_column| {
            let mean_bytes = values::parse_size(self.get_cell(mean_column), 1);
            multiply_by_tasks(mean_bytes.map(|bytes| bytes as f64)).map(|bytes| bytes as u64)
        };
        let task_maximum = TresUsage::parse(self.get_cell(TRESUsageInMax));
        let cpu_count = self.parse_either_cell([AllocCPUS, NCPUS], values::parse_count)?;
        let mut step = Step {
            id: step_id.into(),
            kind,
            name: self.get_cell(JobName).into(),
            state: self.parse_cell(State, fields::parse_state)?,
            start,
            end,
            elapsed_seconds,
            cpu_count: cpu_count.or_else(|| TresAllocation::parse(self.get_cell(AllocTRES)).cpu_count),
            task_count,
            node_count,
            node_list,
            cpu_seconds: self.parse_cpu_seconds()?,
            max_task_cpu_seconds: task_maximum.cpu_seconds,
            max_task_memory_bytes: self.parse_max_rss()?.or(task_maximum.memory_bytes),
            min_task_memory_bytes: TresUsage::parse(self.get_cell(TRESUsageInMin)).memory_bytes,
            disk_read_bytes: compute_total_bytes(AveDiskRead),
            disk_written_bytes: TresUsage::parse(self.get_cell(TRESUsageOutTot))
                .disk_bytes
                .or_else(|| compute_total_bytes(AveDiskWrite)),
            energy_joules: self.parse_energy(),
            ..Step::default()
        };
        let mut total = TresUsage::parse(self.get_cell(TRESUsageInTot));
        if total.cpu_seconds.is_none() && step.cpu_seconds.unwrap_or(0.0) == 0.0 {
            total.cpu_seconds = multiply_by_tasks(values::parse_seconds(self.get_cell(AveCPU)));
        }
        total.memory_bytes = total.memory_bytes.or_else(|| compute_total_bytes(MeanTaskPeak));
        total.virtual_memory_bytes = total.virtual_memory_bytes.or_else(|| compute_total_bytes(MeanTaskVirtualPeak));
        tres::set_step_totals(&mut step, total);
        Ok(step)
    }
}

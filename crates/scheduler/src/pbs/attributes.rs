//! Converts a job's attributes, from qstat or an accounting log, to a job.

use model::{Job, MemoryForm, MemorySource, Sampling, State, Text, text};

use super::chunks::{ChunkTotals, parse_size};
use super::dialect::Dialect;
use super::exit_status::{Termination, set_final_state};
use super::placement::Placement;
use crate::reader::RecordError;
use crate::time_parser::TimeParser;
use crate::values;

/// PBS samples memory at intervals of 10 to 120 seconds.
const MAX_SAMPLE_INTERVAL_SECONDS: u32 = 120;
/// JOB_SUBSTATE_TERMINATED.
const DELETED_SUBSTATE: &str = "91";
const DEFAULT_PROJECT: &str = "_pbs_project_default";

type Result<T> = std::result::Result<T, RecordError>;

macro_rules! attributes {
    ($($field:ident = $($key:literal)|+),+ $(,)?) => {
        /// The raw values of the attributes that jobmeter reads; empty if absent.
        #[derive(Debug, Default)]
        pub(super) struct Attributes<'a> { $($field: &'a str),+ }

        impl<'a> Attributes<'a> {
            /// Keeps the first value of each attribute, since a later one may be user text that imitates a key.
            #[inline]
            pub fn set_value(&mut self, key: &str, value: &'a str) {
                let field = match key { $($($key)|+ => &mut self.$field,)+ _ => return };
                if field.is_empty() {
                    *field = value;
                }
            }
        }
    };
}

attributes! {
    name = "jobname" | "Job_Name",
    user = "user" | "Job_Owner" | "euser",
    torque_owner = "owner",
    group = "group" | "egroup",
    account = "account" | "Account_Name",
    project = "project",
    queue = "queue",
    server = "server",
    job_state = "job_state",
    substate = "substate",
    submit_time = "ctime",
    start_time = "start" | "stime" | "start_time",
    end_time = "end" | "obittime" | "comp_time",
    modified_time = "mtime",
    estimated_start_time = "estimated.start_time",
    exit_status = "Exit_status" | "exit_status",
    exec_host = "exec_host",
    exec_vnode = "exec_vnode",
    exec_gpus = "exec_gpus",
    select = "Resource_List.select",
    nodes = "Resource_List.nodes",
    ncpus = "Resource_List.ncpus" | "Resource_List.procs",
    ngpus = "Resource_List.ngpus" | "Resource_List.gpus" | "Resource_List.gpu",
    mpiprocs = "Resource_List.mpiprocs",
    mem = "Resource_List.mem",
    pmem = "Resource_List.pmem",
    vmem = "Resource_List.vmem",
    pvmem = "Resource_List.pvmem",
    walltime = "Resource_List.walltime",
    used_cput = "resources_used.cput",
    used_mem = "resources_used.mem",
    used_walltime = "resources_used.walltime",
    hook_messages = "resources_used.diag_messages",
    comment = "comment",
    session_id = "session_id",
}

/// Splits `12[3].head` into the id and the server.
pub(super) fn split_full_id(full_id: &str) -> (&str, &str) {
    full_id.split_once('.').unwrap_or((full_id, ""))
}

pub(super) fn is_array_parent(full_id: &str) -> bool {
    split_full_id(full_id).0.ends_with("[]")
}

/// `key` and `expected` are for the error message.
fn parse_value<T>(key: &str, text: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    if text.is_empty() {
        return Ok(None);
    }
    parse(text).map(Some).ok_or_else(|| RecordError::for_invalid_value(key, text, expected))
}

fn parse_duration<T>(key: &str, text: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    parse_value(key, text, "a duration such as 26:30:00", parse)
}

/// A size of zero is unknown.
fn parse_memory(key: &str, text: &str, dialect: Dialect) -> Result<Option<u64>> {
    Ok(parse_value(key, text, "a size such as 512mb", |text| parse_size(text, dialect))?.filter(|&bytes| bytes > 0))
}

impl Attributes<'_> {
    fn infer_dialect(&self) -> Dialect {
        let has_pbs_attribute = !(self.exec_vnode.is_empty() && self.select.is_empty() && self.project.is_empty());
        let has_torque_attribute =
            !(self.torque_owner.is_empty() && self.exec_host.is_empty() && self.nodes.is_empty());
        if has_torque_attribute && !has_pbs_attribute { Dialect::Torque } else { Dialect::Pbs }
    }

    /// Leaves the state unset, since logs and qstat express it differently.
    pub fn parse_job(&self, full_id: &str, time_parser: &TimeParser) -> Result<Job> {
        let (id, server) = split_full_id(full_id);
        if !id.starts_with(|character: char| character.is_ascii_digit()) {
            return Err(RecordError::for_invalid_value("job id", full_id, "a number such as 123 or 123[4].server"));
        }
        let dialect = self.infer_dialect();
        let parse_time = |key, text| {
            parse_value(key, text, "a date and time", |text| time_parser.parse(text).ok()).map(Option::flatten)
        };
        let account =
            if self.account.is_empty() && self.project != DEFAULT_PROJECT { self.project } else { self.account };
        let mut job = Job {
            scheduler: Some(dialect.kind()),
            id: id.into(),
            raw_id: id.into(),
            cluster: if server.is_empty() { self.server } else { server }.into(),
            name: self.name.into(),
            user: self.user.split('@').next().unwrap_or("").into(),
            group: self.group.into(),
            account: account.into(),
            partition: self.queue.into(),
            submit: parse_time("ctime", self.submit_time)?,
            start: parse_time("start time", self.start_time)?,
            end: parse_time("end time", self.end_time)?,
            elapsed_seconds: parse_duration(
                "resources_used.walltime",
                self.used_walltime,
                values::parse_integer_seconds,
            )?,
            time_limit_seconds: parse_duration("Resource_List.walltime", self.walltime, values::parse_integer_seconds)?
                .filter(|&seconds| seconds > 0),
            ..Job::default()
        };
        self.read_resources(&mut job, dialect)?;
        self.read_usage(&mut job, dialect)?;
        Ok(job)
    }

    fn read_resources(&self, job: &mut Job, dialect: Dialect) -> Result<()> {
        let placement = Placement::parse(self.exec_host, self.exec_vnode)?;
        let has_select = !self.select.is_empty();
        let requested =
            if has_select { ChunkTotals::from_select(self.select) } else { ChunkTotals::from_nodes(self.nodes) };
        job.chunks = match (self.select, self.nodes) {
            ("", "") => Text::default(),
            (select, "") => text!("select={select}"),
            (_, nodes) => text!("nodes={nodes}"),
        };
        // OpenPBS converts `ppn` to mpiprocs, even if the job uses no MPI.
        let rank_count = if self.nodes.is_empty() { values::parse_count(self.mpiprocs) } else { None };
        job.task_count = rank_count.max(Some(requested.chunk_count).filter(|&count| count > 1));
        let ncpus = values::parse_count(self.ncpus);
        // Torque keeps a default `ncpus` of 1 in addition to `nodes`.
        let requested_cpu_count =
            if has_select { ncpus.or(requested.cpu_count) } else { requested.cpu_count.max(ncpus) };
        job.cpu_count = placement.count_cpus().or(requested_cpu_count).filter(|&count| count > 0);
        placement.set_job_nodes(job);
        if job.cpu_count.is_some() {
            let exec_gpu_count = self.exec_gpus.split_terminator('+').count() as u32;
            let ngpus = values::parse_count(self.ngpus).unwrap_or(0);
            job.gpu_count = Some(placement.gpu_count.max(requested.gpu_count).max(exec_gpu_count).max(ngpus));
        }
        let multiply_by_cpus = |bytes: Option<u64>| bytes?.checked_mul(job.cpu_count?.into());
        let mem = parse_memory("Resource_List.mem", self.mem, dialect)?;
        let candidates = [
            (mem.or(placement.memory_bytes).or(requested.memory_bytes), MemoryForm::PerNode),
            (multiply_by_cpus(parse_memory("Resource_List.pmem", self.pmem, dialect)?), MemoryForm::PerCpu),
            (parse_memory("Resource_List.vmem", self.vmem, dialect)?, MemoryForm::PerNode),
            (multiply_by_cpus(parse_memory("Resource_List.pvmem", self.pvmem, dialect)?), MemoryForm::PerCpu),
        ];
        if let Some((total_bytes, form)) = candidates.into_iter().find(|(total_bytes, _)| total_bytes.is_some()) {
            job.memory_requested_bytes = total_bytes;
            job.memory_form = Some(form);
        }
        Ok(())
    }

    fn read_usage(&self, job: &mut Job, dialect: Dialect) -> Result<()> {
        let usage = &mut job.usage;
        usage.cpu_seconds = parse_duration("resources_used.cput", self.used_cput, values::parse_seconds)?;
        let Some(peak_bytes) = parse_memory("resources_used.mem", self.used_mem, dialect)? else { return Ok(()) };
        usage.memory_peak_bytes = Some(peak_bytes);
        usage.memory_upper_bound_bytes = Some(peak_bytes);
        usage.memory_source = Some(MemorySource::Accounting);
        // The cgroups hook reports the kernel's high-water mark, periodically and at the end.
        let is_from_hook = !self.hook_messages.is_empty();
        usage.includes_page_cache = is_from_hook.then_some(true);
        usage.sampling = Some(match is_from_hook {
            true if !self.exit_status.is_empty() => Sampling::Complete,
            false if job.elapsed_seconds <= Some(MAX_SAMPLE_INTERVAL_SECONDS) => Sampling::Sparse,
            _ => Sampling::Sampled,
        });
        Ok(())
    }

    pub fn parse_termination(&self) -> Result<Termination> {
        Ok(Termination {
            exit_status: parse_value("Exit_status", self.exit_status, "an integer", |text| text.parse().ok())?,
            reached_memory_limit: self.hook_messages.contains("limit exceeded"),
            was_deleted: self.substate == DELETED_SUBSTATE,
        })
    }

    /// As [`Attributes::parse_job`], with the state that qstat's attributes give.
    pub fn parse_qstat_job(&self, full_id: &str, time_parser: &TimeParser) -> Result<Job> {
        let mut job = self.parse_job(full_id, time_parser)?;
        let state = match self.job_state {
            "Q" | "H" | "W" | "T" | "M" => State::Pending,
            "R" | "E" | "B" => State::Running,
            "S" | "U" => State::Suspended,
            // The exit status refines this for a job that has run.
            "F" | "X" | "C" => State::Cancelled,
            other => return Err(RecordError::for_invalid_value("job_state", other, "a state letter such as R")),
        };
        job.state = Some(state);
        // A subjob that never ran shows its parent's times and status.
        let has_run = !(self.exec_host.is_empty() && self.exec_vnode.is_empty() && self.used_walltime.is_empty());
        if !has_run || state == State::Pending {
            job.start = None;
            job.end = None;
            job.elapsed_seconds = Some(0);
            job.usage = Default::default();
        }
        if state.has_ended() {
            job.end = job.end.or(time_parser.parse(self.modified_time).ok().flatten());
            time_parser.resolve_fold(&mut job.start, &mut job.end, job.elapsed_seconds);
            if has_run {
                set_final_state(&mut job, self.parse_termination()?);
            }
            return Ok(job);
        }
        job.end = None;
        let details = job.details_mut();
        details.full_id = full_id.into();
        details.session_id = values::parse_count(self.session_id);
        if state == State::Pending {
            let is_held_without_comment = self.comment.is_empty() && self.job_state == "H";
            details.pending_reason = if is_held_without_comment { "held" } else { self.comment }.into();
            details.expected_start = time_parser.parse(self.estimated_start_time).ok().flatten();
        }
        Ok(job)
    }
}

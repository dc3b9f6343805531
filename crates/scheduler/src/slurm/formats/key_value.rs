//! The `Key=value` records of `scontrol show job`, on one line or several, and of the job completion log.

use model::{CpuLayout, CpuSource, Job, MIB, MemoryForm, State, Text, hostlist, text};

use crate::lines::{decode_utf8, enumerate_lines, is_ignorable};
use crate::reader::{CandidateLine, ChunkParser, Detection, DetectionResult, InputFormat, ParsedChunk, RecordError};
use crate::slurm::fields;
use crate::slurm::kind::SLURM;
use crate::slurm::tres::{self, TresAllocation};
use crate::time_parser::TimeParser;
use crate::values;

const RECORD_PREFIX: &str = "JobId=";

pub(crate) struct KeyValueFormat;

impl InputFormat for KeyValueFormat {
    fn detect_signature(&self, line: CandidateLine) -> DetectionResult {
        Ok(line.text.trim_start().starts_with(RECORD_PREFIX).then(|| Detection::new(Self, line.index)))
    }
}

/// A name or a comment can contain a line break and `JobId=`, but a real record follows a blank line or is one line.
fn starts_record(line: &str, follows_blank_line: bool) -> bool {
    line.starts_with(RECORD_PREFIX) && (follows_blank_line || line.contains(" JobState="))
}

impl ChunkParser for KeyValueFormat {
    fn parse(&self, text: &str, time_parser: &TimeParser) -> ParsedChunk {
        let mut parsed = ParsedChunk::default();
        // Each record's first line index and its text.
        let mut records: Vec<(usize, String)> = Vec::new();
        let mut follows_blank_line = true;
        for (line_index, line) in enumerate_lines(text) {
            if is_ignorable(line) {
                follows_blank_line = true;
                continue;
            }
            let is_after_record = |record: &str| {
                starts_record(line, follows_blank_line)
                    || (line.starts_with(RECORD_PREFIX) && record.contains("WorkDir="))
            };
            match records.last_mut() {
                Some((_, record)) if !is_after_record(record) => {
                    if line.starts_with(' ') || record.contains('\n') || !record.contains(" JobState=") {
                        record.extend(["\n", line]);
                    } else {
                        parsed.add_error(line_index, RecordError::for_invalid_value("line", line, RECORD_PREFIX));
                    }
                }
                _ => records.push((line_index, line.to_owned())),
            }
            follows_blank_line = false;
        }
        for (line_index, record) in records {
            match Record::new(&record).parse_job(time_parser) {
                Ok(job) => parsed.jobs.push(job),
                Err(error) => parsed.add_error(line_index, error),
            }
        }
        parsed
    }

    fn starts_job(&self, line: &[u8], follows_blank_line: bool) -> bool {
        starts_record(&decode_utf8(line), follows_blank_line)
    }
}

struct Record<'a> {
    job_name: &'a str,
    pairs: Vec<(&'a str, &'a str)>,
}

impl<'a> Record<'a> {
    fn new(text: &'a str) -> Self {
        // The name is free text, which extends to the key that always follows it.
        let name_range = [("JobName=", "UserId="), (" Name=", "JobState=")].into_iter().find_map(|(key, next_key)| {
            let start = text.find(key)? + key.len();
            let search_end = text.rfind("JobState=").map_or(text.len(), |offset| offset + "JobState=".len());
            Some(start..start + text.get(start..search_end)?.rfind(next_key)?)
        });
        let name_range = name_range.unwrap_or(0..0);
        let words =
            text[..name_range.start].split_ascii_whitespace().chain(text[name_range.end..].split_ascii_whitespace());
        Self { job_name: text[name_range].trim_end(), pairs: words.filter_map(|word| word.split_once('=')).collect() }
    }

    /// Empty if `key` is absent or null.
    fn get_value(&self, key: &str) -> &'a str {
        match self.pairs.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) {
            None | Some((_, "(null)")) => "",
            Some((_, value)) => value,
        }
    }

    fn get_either_value(&self, [key, fallback_key]: [&str; 2]) -> &'a str {
        match self.get_value(key) {
            "" => self.get_value(fallback_key),
            value => value,
        }
    }

    fn format_job_id(&self, raw_id: &str) -> Text {
        let get_id = |key| Some(self.get_value(key)).filter(|id| !matches!(*id, "" | "0"));
        let indexes = self.get_value("ArrayTaskId");
        match (get_id("ArrayJobId"), get_id("HetJobId")) {
            (Some(array_id), _) if values::parse_integer(indexes).is_some() => text!("{array_id}_{indexes}"),
            (Some(array_id), _) if !indexes.is_empty() => text!("{array_id}_[{indexes}]"),
            (_, Some(leader_id)) => text!("{leader_id}+{}", self.get_value("HetJobOffset")),
            _ => raw_id.into(),
        }
    }

    fn parse_job(&self, time_parser: &TimeParser) -> Result<Job, RecordError> {
        let reject_value = |key, expected| RecordError::for_invalid_value(key, self.get_value(key), expected);
        let parse_time = |key| time_parser.parse(self.get_value(key)).map_err(|_| reject_value(key, "a date and time"));
        // As in `alice(1000)`.
        let get_name = |key| self.get_value(key).split('(').next().unwrap_or("").into();
        // A pending job's counts are ranges.
        let parse_minimum = |keys| self.get_either_value(keys).split('-').next().and_then(values::parse_count);
        let raw_id = self.get_value("JobId").split('.').next().filter(|id| values::parse_integer(id).is_some());
        let raw_id = raw_id.ok_or_else(|| reject_value("JobId", "a number"))?;
        let (node_list, node_count) = fields::parse_node_list(self.get_value("NodeList"))?;
        let state =
            fields::parse_state(self.get_value("JobState")).ok_or_else(|| reject_value("JobState", "a job state"))?;
        let mut job = Job {
            scheduler: Some(SLURM),
            id: self.format_job_id(raw_id),
            raw_id: raw_id.into(),
            cluster: self.get_value("Cluster").into(),
            name: self.job_name.into(),
            user: get_name("UserId"),
            group: get_name("GroupId"),
            account: self.get_value("Account").into(),
            partition: self.get_value("Partition").into(),
            qos: self.get_value("QOS").into(),
            state: Some(state),
            submit: parse_time("SubmitTime")?,
            start: parse_time("StartTime")?,
            end: parse_time("EndTime")?,
            time_limit_seconds: fields::parse_time_limit(self.get_value("TimeLimit")).flatten(),
            cpu_count: parse_minimum(["NumCPUs", "ProcCnt"]),
            node_count: node_count.or(parse_minimum(["NumNodes", "NodeCnt"])),
            node_list,
            script_path: Some(self.get_value("Command")).filter(|path| path.starts_with('/')).unwrap_or("").into(),
            ..Job::default()
        };
        let run_seconds = values::parse_integer_seconds(self.get_value("RunTime"));
        time_parser.resolve_fold(&mut job.start, &mut job.end, run_seconds);
        job.elapsed_seconds = run_seconds.or_else(|| u32::try_from(job.end? - job.start?).ok());
        if state == State::Pending {
            job.details_mut().expected_start = job.start;
            job.details_mut().pending_reason =
                Some(self.get_value("Reason")).filter(|&reason| reason != "None").unwrap_or("").into();
        }
        if job.node_list.is_empty() {
            fields::clear_start_without_nodes(&mut job);
        }
        fields::clear_estimated_times(&mut job);
        fields::set_exit_status(&mut job, fields::parse_exit_status(self.get_value("ExitCode")));
        self.read_resources(&mut job);
        job.cpu_layout = self.parse_cpu_layout(&job);
        Ok(job)
    }

    fn read_resources(&self, job: &mut Job) {
        let requested = TresAllocation::parse(self.get_value("ReqTRES"));
        tres::set_job_resources(job, TresAllocation::parse(self.get_either_value(["AllocTRES", "TRES"])), requested);
        if !job.has_started() {
            job.memory_requested_bytes = job.memory_requested_bytes.or(requested.memory_bytes);
        }
        for (key, form) in [("MinMemoryCPU", MemoryForm::PerCpu), ("MinMemoryNode", MemoryForm::PerNode)] {
            if let Some(bytes) = values::parse_size(self.get_value(key), MIB) {
                fields::set_requested_memory(job, bytes, Some(form));
            }
        }
    }

    /// From the `Nodes=… CPU_IDs=…` lines of `scontrol -d`, if they are consistent with the job's totals.
    fn parse_cpu_layout(&self, job: &Job) -> Option<CpuLayout> {
        let mut counts_by_node: foldhash::HashMap<Text, u32> = Default::default();
        let mut remaining_nodes = job.node_count?;
        for adjacent_pairs in self.pairs.array_windows() {
            if let [("Nodes", node_list), ("CPU_IDs", cpu_ids)] = adjacent_pairs {
                remaining_nodes = remaining_nodes.checked_sub(hostlist::count_hosts(node_list).ok()?)?;
                let cpu_count = values::count_ids_in_ranges(cpu_ids)?;
                counts_by_node.extend(hostlist::expand(node_list).into_iter().map(|node| (node, cpu_count)));
            }
        }
        if counts_by_node.is_empty() {
            return None;
        }
        let nodes = hostlist::expand(&job.node_list);
        let counts: Vec<u32> = nodes.iter().map(|node| counts_by_node.get(node).copied()).collect::<Option<_>>()?;
        let listed_total: u64 = counts.iter().copied().map(u64::from).sum();
        let job_total = u64::from(job.cpu_count?);
        // CPU_IDs lists every thread of an allocated core, even where the job's CPUs are cores.
        let threads_per_cpu = u32::try_from(listed_total.checked_div(job_total)?).ok()?;
        if threads_per_cpu == 0 || !listed_total.is_multiple_of(job_total) {
            return None;
        }
        let counts: Vec<_> = counts.iter().map(|count| Some(count / threads_per_cpu)).collect();
        Some(CpuLayout::new(&counts, CpuSource::Recorded))
    }
}

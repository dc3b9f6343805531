//! `sacct --json` and slurmrestd, from 21.08 on.
//!
//! The schema changes with most releases, so values are looked up by path, and numbers and states are accepted both
//! plain and wrapped.

use model::{Job, MIB, MemoryForm, Step, Text, text};
use serde::Deserialize;
use serde_json::Value;

use crate::lines::starts_json_object;
use crate::reader::{CandidateLine, ChunkParser, Detection, InputFormat, InputOptions, ParsedChunk, RecordError};
use crate::slurm::fields::{self, ExitStatus};
use crate::slurm::jobstats;
use crate::slurm::kind::SLURM;
use crate::slurm::tres::{self, TresAllocation, TresUsage};
use crate::time_parser::TimeParser;

/// Slurm's 32-bit sentinels.
const NO_VAL: u64 = 0xffff_fffe;
const INFINITE: u64 = 0xffff_ffff;

pub(super) struct JsonFormat;

impl InputFormat for JsonFormat {
    /// Accepts any JSON object that matches no other format's signature.
    fn detect_header(&self, line: CandidateLine, _: Option<CandidateLine>, _: &InputOptions) -> Option<Detection> {
        starts_json_object(line.text).then(|| Detection::new(Self, line.index))
    }
}

#[derive(Deserialize)]
struct Document {
    jobs: Vec<JobEntry>,
    #[serde(default)]
    errors: Vec<Value>,
}

/// Converted during deserialization, so that only one job's JSON tree is in memory at a time.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct JobEntry(Result<Job, RecordError>);

impl From<Value> for JobEntry {
    fn from(value: Value) -> Self {
        Self(parse_job(&value))
    }
}

impl ChunkParser for JsonFormat {
    fn parse(&self, text: &str, _: &TimeParser) -> ParsedChunk {
        let mut parsed = ParsedChunk::default();
        let mut documents = serde_json::Deserializer::from_str(text).into_iter::<Document>();
        // Other text, such as a prompt, may follow the last document.
        while text[documents.byte_offset()..].trim_start().starts_with('{')
            && let Some(result) = documents.next()
        {
            match result {
                Ok(document) => add_document(&mut parsed, document),
                Err(error) => {
                    let message = format!("not the JSON of sacct or qstat: {error}");
                    parsed.add_error(error.line().saturating_sub(1), RecordError::Fatal(message));
                    break;
                }
            }
        }
        parsed
    }

    fn is_document(&self) -> bool {
        true
    }
}

fn add_document(parsed: &mut ParsedChunk, document: Document) {
    for (index, JobEntry(result)) in document.jobs.into_iter().enumerate() {
        match result {
            Ok(job) => parsed.jobs.push(job),
            Err(error) => parsed.add_error(0, RecordError::Malformed(format!("jobs[{index}]: {error}"))),
        }
    }
    for error in &document.errors {
        let message = format!("sacct reported an error: {}", get_string(&error["description"]));
        parsed.add_error(0, RecordError::Malformed(message));
    }
}

fn get_number(value: &Value) -> Option<u64> {
    let unwrapped = if value["set"] == true && value["infinite"] != true { &value["number"] } else { value };
    unwrapped.as_u64().filter(|number| !matches!(*number, NO_VAL | INFINITE))
}

fn get_count(value: &Value) -> Option<u32> {
    get_number(value)?.try_into().ok()
}

fn get_time(value: &Value) -> Option<i64> {
    get_count(value).filter(|&seconds| seconds > 0).map(i64::from)
}

/// A string, or the first element of an array of strings.
fn get_string(value: &Value) -> &str {
    value.as_str().or(value[0].as_str()).unwrap_or("")
}

fn get_cpu_seconds(times: &Value) -> Option<f64> {
    let get_seconds = |key: &str| {
        Some(get_number(&times[key]["seconds"])? as f64 + get_number(&times[key]["microseconds"])? as f64 / 1e6)
    };
    get_seconds("total").filter(|&total| total > 0.0).or_else(|| Some(get_seconds("user")? + get_seconds("system")?))
}

/// The key and the amount of each entry of a TRES array.
fn list_tres_entries(list: &Value) -> impl Iterator<Item = (Text, Option<u64>)> {
    list.as_array().into_iter().flatten().map(|entry| {
        let key = match get_string(&entry["name"]) {
            "" => get_string(&entry["type"]).into(),
            name => text!("{}/{name}", get_string(&entry["type"])),
        };
        (key, entry["count"].as_u64())
    })
}

fn parse_allocation(list: &Value) -> TresAllocation {
    let mut allocation = TresAllocation::default();
    for (key, amount) in list_tres_entries(list) {
        allocation.add_entry(&key, if key == "mem" { amount.and_then(|mib| mib.checked_mul(MIB)) } else { amount });
    }
    allocation
}

fn parse_usage(list: &Value) -> TresUsage {
    let mut usage = TresUsage::default();
    for (key, amount) in list_tres_entries(list) {
        match key.as_str() {
            "cpu" => usage.cpu_seconds = amount.map(|milliseconds| milliseconds as f64 / 1000.0),
            key => usage.add_entry(key, amount),
        }
    }
    usage
}

fn format_job_id(value: &Value, raw_id: u64) -> Text {
    let array = &value["array"];
    let heterogeneous = &value["het"];
    match (get_number(&array["job_id"]), get_number(&array["task_id"]), get_number(&heterogeneous["job_id"])) {
        (Some(array_id @ 1..), Some(index), _) => text!("{array_id}_{index}"),
        (Some(array_id @ 1..), None, _) => text!("{array_id}_[{}]", get_string(&array["task"])),
        (.., Some(leader_id @ 1..)) => text!("{leader_id}+{}", get_number(&heterogeneous["job_offset"]).unwrap_or(0)),
        _ => text!("{raw_id}"),
    }
}

fn parse_exit_status(value: &Value) -> Option<ExitStatus> {
    let signal = get_count(&value["signal"]["id"]).or(get_count(&value["signal"]["signal_id"])).unwrap_or(0);
    let code = get_count(&value["return_code"]).or((signal > 0).then_some(0))?;
    Some(ExitStatus { code: code as i32, signal: signal as i32 })
}

fn parse_job(value: &Value) -> Result<Job, RecordError> {
    let raw_id = get_number(&value["job_id"]).ok_or_else(|| RecordError::Malformed("job_id is missing".into()))?;
    let times = &value["time"];
    if !times.is_object() {
        let message = "time is missing: expected the JSON of sacct, not of squeue or scontrol";
        return Err(RecordError::Malformed(message.into()));
    }
    let get_text = |key: &str| Text::from(get_string(&value[key]));
    let (node_list, node_count) = fields::parse_node_list(get_string(&value["nodes"]))?;
    let limit_minutes = get_count(&times["limit"]).filter(|&minutes| minutes > 0);
    let mut job = Job {
        scheduler: Some(SLURM),
        id: format_job_id(value, raw_id),
        raw_id: text!("{raw_id}"),
        cluster: get_text("cluster"),
        name: get_text("name"),
        user: get_text("user"),
        group: get_text("group"),
        account: get_text("account"),
        partition: get_text("partition"),
        qos: get_text("qos"),
        state: fields::parse_state(get_string(&value["state"]["current"])),
        submit: get_time(&times["submission"]),
        start: get_time(&times["start"]),
        end: get_time(&times["end"]),
        elapsed_seconds: get_count(&times["elapsed"]),
        time_limit_seconds: limit_minutes.and_then(|minutes| minutes.checked_mul(60)),
        node_count,
        node_list,
        steps: value["steps"].as_array().into_iter().flatten().map(parse_step).collect::<Result<_, _>>()?,
        ..Job::default()
    };
    if node_count.is_none() {
        fields::clear_start_without_nodes(&mut job);
    }
    fields::clear_estimated_times(&mut job);
    fields::move_start_to_resize(&mut job);
    fields::set_exit_status(&mut job, parse_exit_status(&value["exit_code"]));
    let requested = parse_allocation(&value["tres"]["requested"]);
    tres::set_job_resources(&mut job, parse_allocation(&value["tres"]["allocated"]), requested);
    fields::read_submit_line(&mut job, get_string(&value["submit_line"]), get_string(&value["working_directory"]));
    for (key, form) in [("memory_per_cpu", MemoryForm::PerCpu), ("memory_per_node", MemoryForm::PerNode)] {
        if let Some(bytes) = get_number(&value["required"][key]).and_then(|mib| mib.checked_mul(MIB)) {
            fields::set_requested_memory(&mut job, bytes, Some(form));
        }
    }
    job.memory_requested_bytes = job.memory_requested_bytes.or(requested.memory_bytes);
    if job.has_ended() {
        job.usage.cpu_seconds = get_cpu_seconds(times).filter(|&seconds| seconds > 0.0);
    }
    jobstats::read_summary(&mut job, get_string(&value["comment"]["administrator"]));
    Ok(job)
}

fn parse_step_id(value: &Value) -> Text {
    let id = if value.is_object() { &value["step_id"] } else { value };
    match id.as_u64() {
        Some(number) => text!("{number}"),
        None => get_string(id).rsplit('.').next().unwrap_or("").into(),
    }
}

fn parse_step(value: &Value) -> Result<Step, RecordError> {
    let id = parse_step_id(&value["step"]["id"]);
    let times = &value["time"];
    // The schema calls TRESUsageIn "requested", and TRESUsageOut "consumed".
    let usage_in = &value["tres"]["requested"];
    let usage_out = &value["tres"]["consumed"];
    let (node_list, node_count) = fields::parse_node_list(get_string(&value["nodes"]["range"]))?;
    let task_maximum = parse_usage(&usage_in["max"]);
    let mut step = Step {
        kind: fields::get_step_kind(&id),
        id,
        name: get_string(&value["step"]["name"]).into(),
        state: fields::parse_state(get_string(&value["state"])),
        start: get_time(&times["start"]),
        end: get_time(&times["end"]),
        elapsed_seconds: get_count(&times["elapsed"]),
        cpu_count: parse_allocation(&value["tres"]["allocated"]).cpu_count,
        task_count: get_count(&value["tasks"]["count"]),
        node_count: node_count.or(get_count(&value["nodes"]["count"])),
        node_list,
        cpu_seconds: get_cpu_seconds(times),
        max_task_cpu_seconds: task_maximum.cpu_seconds,
        max_task_memory_bytes: task_maximum.memory_bytes,
        disk_written_bytes: parse_usage(&usage_out["total"]).disk_bytes,
        ..Step::default()
    };
    tres::set_step_totals(&mut step, parse_usage(&usage_in["total"]));
    Ok(step)
}

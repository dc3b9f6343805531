//! Parses and normalizes the job fields that all of Slurm's output formats share.

use std::path::Path;

use model::hostlist::{self, HostListTooLarge};
use model::{Job, MIB, MemoryForm, State, StepKind, Text};

use super::tres::is_valid_amount;
use crate::values;

/// sacct's node list for a job without an allocation.
pub(super) const NO_NODES_ASSIGNED: &str = "None assigned";
/// In a signal's position, 125 marks an out-of-memory kill.
const MAX_SIGNAL: i32 = 64;
const NO_TIME_LIMIT_MARKERS: [&str; 5] = ["UNLIMITED", "Partition_Limit", "INVALID", "N/A", "NONE"];
/// Old releases mark a per-CPU request by the top bit of its 32-bit amount in MiB.
const PER_CPU_FLAG: u64 = (1 << 31) * MIB;
/// sbatch's options that take no separate value.
const SHORT_FLAGS: [&str; 7] = ["-H", "-O", "-Q", "-s", "-v", "-W", "-k"];
const LONG_FLAGS: [&str; 10] =
    ["parsable", "wait", "hold", "exclusive", "requeue", "no-requeue", "quiet", "verbose", "overcommit", "contiguous"];

/// Also accepts `CANCELLED by 123`, and an unambiguous name that is truncated with `+`.
pub(super) fn parse_state(text: &str) -> Option<State> {
    State::from_name(text).or_else(|| {
        let word = text.split([' ', ',']).next()?;
        let Some(prefix) = word.strip_suffix('+') else { return State::parse(word) };
        let mut candidates = State::ALL.iter().copied().filter(|state| state.name().starts_with(prefix));
        let first = candidates.next();
        if candidates.next().is_none() { first } else { None }
    })
}

pub(super) fn get_step_kind(step_id: &str) -> StepKind {
    match step_id {
        "batch" | "interactive" => StepKind::Script,
        "extern" => StepKind::Extern,
        _ => StepKind::Numbered,
    }
}

#[derive(Clone, Copy)]
pub(super) struct ExitStatus {
    pub code: i32,
    /// 0 if there is none.
    pub signal: i32,
}

/// Parses `code:signal`, which a spreadsheet may have padded to a time of day.
pub(super) fn parse_exit_status(text: &str) -> Option<ExitStatus> {
    let mut numbers = text.split(':').map(|part| i32::try_from(values::parse_count(part)?).ok());
    Some(ExitStatus { code: numbers.next()??, signal: numbers.next().unwrap_or(Some(0))? })
}

/// Ignores the placeholder status of a job that has not ended.
pub(super) fn set_exit_status(job: &mut Job, status: Option<ExitStatus>) {
    if let Some(ExitStatus { code, signal }) = status
        && job.state.is_none_or(State::has_ended)
    {
        job.exit_code = Some(code);
        job.signal = (1..=MAX_SIGNAL).contains(&signal).then_some(signal);
    }
}

/// The limit in seconds, or `Some(None)` for a job without its own limit. A plain number is in minutes.
pub(super) fn parse_time_limit(text: &str) -> Option<Option<u32>> {
    if !text.starts_with(|character: char| character.is_ascii_digit()) {
        return NO_TIME_LIMIT_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text)).then_some(None);
    }
    let seconds = match values::parse_count(text) {
        Some(minutes) => minutes.checked_mul(60),
        None => Some(values::parse_integer_seconds(text)?),
    };
    Some(seconds.filter(|&seconds| seconds > 0))
}

/// The node list and its node count, both unknown if `text` is a placeholder.
pub(super) fn parse_node_list(text: &str) -> Result<(Text, Option<u32>), HostListTooLarge> {
    if matches!(text, "" | NO_NODES_ASSIGNED | "(null)" | "None") {
        return Ok((Text::default(), None));
    }
    Ok((text.into(), Some(hostlist::count_hosts(text)?)))
}

/// For a job without nodes: Slurm sets a start time even if it was cancelled while pending.
pub(super) fn clear_start_without_nodes(job: &mut Job) {
    if job.elapsed_seconds.unwrap_or(0) == 0 {
        job.start = None;
    }
}

/// Slurm reports estimates as the start of a pending job and the end of an unfinished one.
pub(super) fn clear_estimated_times(job: &mut Job) {
    if job.state == Some(State::Pending) {
        job.start = None;
    }
    if job.state.is_some_and(|state| !state.has_ended()) {
        job.end = None;
    }
}

/// The record after a resize has the resize as its submit time, but may keep the job's original start. The time
/// between the two belongs to the previous record.
pub(super) fn move_start_to_resize(job: &mut Job) {
    if let (Some(start), Some(resize_time), Some(elapsed_seconds)) = (job.start, job.submit, job.elapsed_seconds)
        && start < resize_time
        && let Ok(seconds_since_resize) = u32::try_from(i64::from(elapsed_seconds) - (resize_time - start))
    {
        job.start = Some(resize_time);
        job.elapsed_seconds = Some(seconds_since_resize);
    }
}

/// Parses ReqMem into bytes and their form: `4Gn` per node, `500Mc` per CPU, or from 21.08 on the job's total.
pub(super) fn parse_requested_memory(text: &str) -> Option<(u64, Option<MemoryForm>)> {
    let Some((bytes, suffix)) = values::split_size(text, MIB) else {
        // A number that overflows is Slurm's NO_VAL64.
        return text.starts_with(|character: char| character.is_ascii_digit()).then_some((0, None));
    };
    Some(match suffix {
        "n" | "c" if (PER_CPU_FLAG..2 * PER_CPU_FLAG).contains(&bytes) => {
            (bytes - PER_CPU_FLAG, Some(MemoryForm::PerCpu))
        }
        "n" => (bytes, Some(MemoryForm::PerNode)),
        "c" => (bytes, Some(MemoryForm::PerCpu)),
        "" => (bytes, None),
        _ if suffix.starts_with('?') => (0, None),
        _ => return None,
    })
}

/// Sets the memory form, and the total unless that is known. Without a `form`, `bytes` is the total.
pub(super) fn set_requested_memory(job: &mut Job, bytes: u64, form: Option<MemoryForm>) {
    if !is_valid_amount(bytes) {
        return;
    }
    let multiplier = match form {
        Some(MemoryForm::PerCpu) => job.cpu_count,
        Some(MemoryForm::PerNode) => job.node_count,
        None => Some(1),
    };
    job.memory_form = form.or(job.memory_form);
    let total_bytes = multiplier.and_then(|multiplier| bytes.checked_mul(multiplier.into())).filter(|&total| total > 0);
    job.memory_requested_bytes = job.memory_requested_bytes.or(total_bytes);
}

/// Sets the script path and the memory form from the submit command, which is not kept, since it can contain secrets.
pub(super) fn read_submit_line(job: &mut Job, submit_line: &str, working_directory: &str) {
    let mut words = submit_line.split(' ').filter(|word| !word.is_empty());
    let is_batch = words.next().is_some_and(|program| program.ends_with("sbatch"));
    while let Some(word) = words.next() {
        let (option, has_value) = word.split_once('=').map_or((word, false), |(option, _)| (option, true));
        match option {
            "--mem-per-cpu" => job.memory_form = Some(MemoryForm::PerCpu),
            "--mem" => job.memory_form = Some(MemoryForm::PerNode),
            "--wrap" => return,
            _ if !word.starts_with('-') => {
                if is_batch && !has_value {
                    let path = Path::new(working_directory).join(word.trim_start_matches("./"));
                    job.script_path = path.to_string_lossy().into();
                }
                return;
            }
            _ => {}
        }
        let is_flag = SHORT_FLAGS.contains(&word) || LONG_FLAGS.contains(&word.trim_start_matches('-'));
        let has_separate_value = !has_value && !is_flag && (word.starts_with("--") || word.len() == 2);
        if has_separate_value {
            words.next();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submit_line_provides_the_script_path_and_the_memory_form() {
        let mut job = Job::default();
        read_submit_line(&mut job, "sbatch --parsable -c 4 -N2 --mem-per-cpu 1G --array=1-9 ./run.sh --mem=3", "/w");
        assert_eq!((job.script_path.as_str(), job.memory_form), ("/w/run.sh", Some(MemoryForm::PerCpu)));
        let mut job = Job::default();
        read_submit_line(&mut job, "sbatch --wrap sleep 1", "/w");
        assert_eq!(job.script_path, "");
    }

    #[test]
    fn old_memory_requests_encode_per_cpu_in_the_top_bit() {
        assert_eq!(parse_requested_memory("2147486648Mn"), Some((3000 * MIB, Some(MemoryForm::PerCpu))));
        assert_eq!(parse_requested_memory("17592186044415.99M").map(|(bytes, _)| is_valid_amount(bytes)), Some(false));
    }
}

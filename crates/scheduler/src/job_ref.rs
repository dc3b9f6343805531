//! Parses job ids and output file names, in the syntax of any scheduler.

use model::JobRef;

const MAX_RAW_ID_BYTES: usize = 40;

fn parse_digits(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

fn is_output_extension(extension: &str) -> bool {
    matches!(extension, "out" | "err" | "log" | "txt" | "stdout" | "stderr" | "o" | "e" | "OU" | "ER")
}

fn create_task_ref(array_number: u64, index: u64) -> JobRef {
    JobRef { array_index: Some(index), ..JobRef::from_number(array_number) }
}

/// Parses `12`, `12_3`, `12+1`, `12[3]`, `12[]` or `12.server`. A step or a pending range refers to its job.
pub fn parse_job_ref(text: &str) -> Option<JobRef> {
    let (id, suffix) = text.split_once('.').unwrap_or((text, ""));
    let digit_count = id.find(|character: char| !character.is_ascii_digit()).unwrap_or(id.len());
    let mut job_ref = JobRef::from_number(parse_digits(&id[..digit_count])?);
    match &id[digit_count..] {
        "" | "[]" => {}
        rest if rest.starts_with("_[") => {}
        rest if let Some(component) = rest.strip_prefix('+') => job_ref.component = Some(parse_digits(component)?),
        rest if let Some(index) = rest.strip_prefix('_') => job_ref.array_index = Some(parse_digits(index)?),
        rest => job_ref.array_index = Some(parse_digits(rest.strip_prefix('[')?.strip_suffix(']')?)?),
    }
    if suffix.contains('/') {
        return None;
    }
    let is_step = matches!(suffix, "" | "batch" | "extern" | "interactive") || parse_digits(suffix).is_some();
    if !is_step && !is_output_extension(suffix) {
        job_ref.server = Some(suffix.to_owned());
    }
    Some(job_ref)
}

/// Whether `text` has the form of a raw id, as in a cgroup's name: `12` or `12[3]`.
pub fn is_raw_id(text: &str) -> bool {
    let (number, index) = text.strip_suffix(']').and_then(|text| text.split_once('[')).unwrap_or((text, "0"));
    text.len() <= MAX_RAW_ID_BYTES && parse_digits(number).is_some() && parse_digits(index).is_some()
}

/// Parses the id in the name of a job's output file: `slurm-12_3.out`, `run_12.err`, `name.o12`, `name.o12.3`.
pub fn parse_output_file_name(name: &str) -> Option<JobRef> {
    parse_id_in_extension(name).or_else(|| parse_id_in_stem(name))
}

/// `name.o12`, `name.e12.3` or `name.o12-3`.
fn parse_id_in_extension(name: &str) -> Option<JobRef> {
    let offset = name.rfind(".o").max(name.rfind(".e"))?;
    let id = &name[offset + 2..];
    match id.split_once(['.', '-']) {
        Some((array_number, index)) => Some(create_task_ref(parse_digits(array_number)?, parse_digits(index)?)),
        None => parse_digits(id).map(JobRef::from_number),
    }
}

/// `run_12.err`, `slurm-12_3.out` or `12.server.OU`.
fn parse_id_in_stem(name: &str) -> Option<JobRef> {
    let stem = match name.rsplit_once('.') {
        Some((stem, extension)) if is_output_extension(extension) => stem,
        _ => name,
    };
    let mut parts = stem.rsplit(['_', '-', '.']);
    let last_part = parts.next()?;
    let Some(last_number) = parse_digits(last_part) else {
        return (name.ends_with(".OU") || name.ends_with(".ER")).then(|| parse_job_ref(stem))?;
    };
    // In `run_2_12345.out` the 2 is part of the name: an array's number is taken to exceed its indexes, except in
    // Slurm's default pattern, which is unambiguous.
    let follows_underscore = stem[..stem.len() - last_part.len()].ends_with('_');
    match parts.next().and_then(parse_digits) {
        Some(array_number) if follows_underscore && (array_number >= last_number || stem.starts_with("slurm-")) => {
            Some(create_task_ref(array_number, last_number))
        }
        _ => Some(JobRef::from_number(last_number)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_parse_in_each_schedulers_syntax() {
        let normalize_id = |text| parse_job_ref(text).map(|id| id.to_string());
        for (text, expected) in
            [("12", "12"), ("12_3", "12_3"), ("12+1", "12+1"), ("12[3]", "12_3"), ("12[]", "12"), ("12[3].a.b", "12_3")]
        {
            assert_eq!(normalize_id(text).as_deref(), Some(expected));
        }
        for text in ["", "x12", "12x", "12_", "12[3", "-1", "99999999999999999999999"] {
            assert_eq!(normalize_id(text), None, "{text}");
        }
    }

    #[test]
    fn output_file_names_refer_to_their_jobs() {
        for (name, expected) in [
            ("slurm-12.out", "12"),
            ("slurm-12_30.out", "12_30"),
            ("run_2_12345.out", "12345"),
            ("run_12345_2.err", "12345_2"),
            ("name.o12", "12"),
            ("name.e12.3", "12_3"),
            ("name.o12-3", "12_3"),
            ("12[3].head.OU", "12_3"),
        ] {
            assert_eq!(parse_output_file_name(name).unwrap().to_string(), expected, "{name}");
        }
        assert_eq!(parse_output_file_name("notes.txt"), None);
    }
}

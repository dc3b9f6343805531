//! Saved scheduler output, read with `--from`.

use std::io::Write;
use std::path::Path;

use base64::Engine;
use serde_json::{Value, json};

use crate::harness::{BASE_TIME, SACCT_HEADER, TestHome, capture_output, format_sacct_rows, get_data_path, list_files};
use crate::support::collect_field;

const RELATIVE_TOLERANCE: f64 = 0.001;

/// Compares only the fields that `expected` has, and numbers within `RELATIVE_TOLERANCE`.
fn matches_expected(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(fields), _) => fields
            .iter()
            .all(|(name, expected)| actual.get(name).is_some_and(|actual| matches_expected(expected, actual))),
        (Value::Array(expected), Value::Array(actual)) => {
            expected.len() == actual.len() && expected.iter().zip(actual).all(|(a, b)| matches_expected(a, b))
        }
        (Value::Number(expected), Value::Number(actual)) => {
            let expected = expected.as_f64().unwrap();
            (expected - actual.as_f64().unwrap()).abs() <= RELATIVE_TOLERANCE * expected.abs()
        }
        _ => expected == actual,
    }
}

#[test]
fn every_parser_case_gives_expected_result() {
    let entries = Path::new(&get_data_path("cases")).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut failures = Vec::new();
    for directory in entries.filter(|path| path.is_dir()) {
        let case: Value = serde_json::from_slice(&std::fs::read(directory.join("expected.json")).unwrap()).unwrap();
        let input = list_files(&directory).into_iter().find(|path| path.file_stem().unwrap() == "input").unwrap();
        let arguments = case["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap());
        let home = TestHome::new();
        let output =
            capture_output(home.build_command("jobs --tz UTC --format json --from").arg(&input).args(arguments));
        let has_succeeded = output.exit_code == Some(0);
        let has_passed = match case["error"].as_str() {
            Some(expected_text) => {
                let message = output.stderr.replace(input.to_str().unwrap(), "").to_lowercase();
                !has_succeeded && message.contains(&expected_text.to_lowercase())
            }
            None => has_succeeded && matches_expected(&case["jobs"], &serde_json::from_str(&output.stdout).unwrap()),
        };
        if !has_passed {
            failures.push(format!("{}\n{}{}", directory.display(), output.stdout, output.stderr));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// A row of the corpus's `index.tsv`.
pub struct CorpusFile {
    name: String,
    /// The options that read the file.
    pub arguments: Vec<String>,
    job_count: Option<u64>,
    core_seconds: Option<u64>,
}

pub fn read_corpus_index() -> Vec<CorpusFile> {
    let directory = std::env::var("JOBMETER_CORPUS").expect("JOBMETER_CORPUS must name the corpus directory");
    let index = std::fs::read_to_string(format!("{directory}/index.tsv")).unwrap();
    let parse_row = |line: &str| {
        let [name, _, columns, job_count, core_seconds, ..] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("index.tsv: expected at least 5 columns in {line:?}");
        };
        let mut arguments = vec![format!("--from={directory}/{name}")];
        if columns.len() > 1 {
            arguments.push(format!("--sacct-format={columns}"));
        }
        CorpusFile {
            name: name.into(),
            arguments,
            job_count: job_count.parse().ok(),
            core_seconds: core_seconds.parse().ok(),
        }
    };
    index.lines().skip(1).map(parse_row).collect()
}

#[test]
#[ignore = "needs the corpus"]
fn every_corpus_file_gives_expected_job_count_and_core_seconds() {
    let mut failures = Vec::new();
    for file in read_corpus_index() {
        let output = capture_output(TestHome::new().build_command("jobs --format json").args(&file.arguments));
        let jobs: Vec<Value> = serde_json::from_str(&output.stdout).unwrap_or_default();
        let job_count = jobs.len() as u64;
        let core_seconds: u64 = jobs
            .iter()
            .map(|job| job["cpus"].as_u64().unwrap_or(0) * job["elapsed_seconds"].as_u64().unwrap_or(0))
            .sum();
        let has_passed = output.exit_code == Some(0)
            && file.job_count.is_none_or(|expected| expected == job_count)
            && file.core_seconds.is_none_or(|expected| expected == core_seconds);
        if !has_passed {
            failures.push(format!(
                "{}: {job_count} jobs and {core_seconds} core-seconds, expected {:?} and {:?}. {}",
                file.name, file.job_count, file.core_seconds, output.stderr
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn format_valid_input() -> String {
    SACCT_HEADER.to_owned()
        + &format_sacct_rows("7", "relax", "ann", BASE_TIME, 3600, 900)
        + &format_sacct_rows("8", "scan", "bo", BASE_TIME + 60, 60, 50)
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn read_jobs(content: impl AsRef<[u8]>) -> Value {
    TestHome::new().write_file("input", content).run_command("jobs --from input --format json").parse_json()
}

/// Runs `command` on a file with `content`, expects exit code 1, and returns the error message.
#[track_caller]
fn expect_input_error(command: &str, content: impl AsRef<[u8]>) -> String {
    TestHome::new().write_file("input", content).run_command(&format!("{command} --from input")).expect_failure(1)
}

#[test]
fn encoding_delimiter_and_surrounding_text_do_not_change_result() {
    let input = format_valid_input();
    let expected = read_jobs(&input);
    assert_eq!(collect_field(&expected, "memory_peak_bytes"), json!([900 << 20, 50 << 20]));
    for variant in [
        format!("ann@login:~$ sacct -P\n{input}ann@login:~$ \n"),
        format!("\u{feff}{}", input.replace('\n', "\r\n")),
        format!("My jobs in March\n\n{}\n\n", input.replace('\n', "\n\n")),
        input.replace('\n', "\r"),
        input.replace("|ann|", "| ann |"),
        input.replace('|', ";"),
        input.replace('|', "\t"),
        input.replace('\n', "|\n"),
        input.replace(SACCT_HEADER, &SACCT_HEADER.to_uppercase()),
        input.lines().map(|line| format!("\"{}\"\n", line.replace('|', "\",\""))).collect(),
        input.repeat(2),
    ] {
        assert_eq!(read_jobs(&variant), expected, "{variant}");
    }
    assert_eq!(read_jobs(compress_gzip(input.as_bytes())), expected);
    let utf16: Vec<u8> = format!("\u{feff}{input}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read_jobs(utf16), expected);
    assert_eq!(read_jobs(""), json!([]));
}

#[test]
fn quoted_job_name_may_contain_newline() {
    let jobs = read_jobs("JobID,User,JobName\n1,ann,\"two\nlines\"\n2,bo,one\n");
    assert_eq!(collect_field(&jobs, "name"), json!(["two\nlines", "one"]));
}

#[test]
fn directory_may_mix_formats_and_duplicate_jobs() {
    let home = TestHome::new();
    home.write_file("in/a.txt", format_valid_input())
        .write_file("in/b.gz", compress_gzip(format_valid_input().as_bytes()))
        .write_file("in/notes.md", "Dear Ann, here they are.")
        .write_file("in/c", std::fs::read(get_data_path("openpbs/live/qstat-f-json-one-job.txt")).unwrap());
    let output = home.run_command("jobs --from in --format json");
    assert!(output.stderr.contains("skip") && output.stderr.contains("in/notes.md"), "{}", output.stderr);
    assert_eq!(collect_field(&output.parse_json(), "id"), json!(["7", "8", "13"]));
}

#[test]
fn malformed_row_is_reported_and_other_rows_are_shown() {
    let input = format_valid_input().replacen("|4|n1|8G|01", "|four|n1|8G|01", 1);
    let output = TestHome::new().write_file("input", input).run_command("jobs --from input");
    assert!(output.stdout.contains("scan"), "{}", output.stdout);
    let message = output.expect_failure(1);
    assert!(message.contains("input, line 2") || message.contains("input:2"), "{message}");
    assert!(message.contains("four"), "{message}");
}

#[test]
fn invalid_input_gives_one_line_with_cause() {
    assert!(expect_input_error("jobs", "Dear Ann,\nhow are you?\n").contains("scheduler"));
    let message = expect_input_error("job 99", format_valid_input());
    assert!(message.contains("job 99") && message.contains("input"), "{message}");
    let without_user = "JobID|Start|End|AllocCPUS\n1|2025-03-09T00:00:00|2025-03-09T01:00:00|4\n";
    let message = expect_input_error("usage --by user", without_user);
    assert!(["missing", "User", "sacct -P"].iter().all(|text| message.contains(text)), "{message}");
    let ambiguous_dates = "JobID,Start,End\n1,03/04/2025 10:00,03/04/2025 11:00\n";
    assert!(expect_input_error("jobs", ambiguous_dates).contains("--date-order"));
    assert!(TestHome::new().run_command("jobs --from nowhere").expect_failure(1).contains("nowhere"));
    assert!(TestHome::new().run_command("jobs").expect_failure(1).contains("--from"));
    assert!(TestHome::new().run_command("job twelve").expect_failure(2).contains("twelve"));
}

#[test]
fn input_that_exceeds_size_limit_is_rejected() {
    let input = format_valid_input();
    assert!(expect_input_error("jobs", input.replacen("|n1|", "|n[1-999999999999]|", 1)).contains("limit"));
    assert!(expect_input_error("jobs", input.clone() + &"x".repeat(20 << 20)).contains("limit"));
    let compressed_padding = compress_gzip(("-".repeat(1 << 20) + "\n").as_bytes()).repeat(100);
    assert!(
        expect_input_error("jobs", [compress_gzip(input.as_bytes()), compressed_padding].concat()).contains("limit")
    );
    let deeply_nested_json = format!("{{\"jobs\": [{{\"job_id\": 1, \"state\": {}", "[".repeat(100_000));
    assert!(expect_input_error("jobs", deeply_nested_json).contains("input"));
}

#[test]
fn jobstats_summary_overrides_accounting_unless_invalid_or_from_another_run() {
    let summary = r#"{"total_time":1000,"gpus":2,"nodes":{
        "n1":{"total_time":2500.5,"cpus":3,"used_memory":3000000000,"gpu_utilization":{"0":80},"gpu_used_memory":{"0":7}},
        "n2":{"total_time":499.5,"cpus":1,"used_memory":1000000000,"gpu_utilization":{"3":20.0},"gpu_used_memory":{"3":1}}}}"#;
    let valid_comment = format!("JS1:{}", base64::prelude::BASE64_STANDARD.encode(compress_gzip(summary.as_bytes())));
    let read_metrics = |comment: &str, elapsed_seconds: u32| {
        let record = format!(
            "JobID|State|ElapsedRaw|AllocTRES|NodeList|TotalCPU|AdminComment\n\
             7|COMPLETED|{elapsed_seconds}|cpu=4,gres/gpu=2|n[1-2]|00:00:05|{comment}\n"
        );
        let job = TestHome::new().write_file("job", record).run_command("7 --from job --format json").parse_json();
        let node = &job["nodes"][0];
        json!([
            job["cpu_seconds"],
            job["memory_peak_bytes"],
            job["memory_peak_source"],
            job["gpu_utilization"],
            node["cpus"],
            node["cpu_seconds"]
        ])
    };
    assert_eq!(read_metrics(&valid_comment, 1000), json!([3000.0, 4_000_000_000u64, "measured", 0.5, 3, 2500.5]));
    for (comment, elapsed_seconds) in [
        ("JS1:Short", 1000),
        ("JS1:None", 1000),
        (&valid_comment[..40], 1000),
        ("a note", 1000),
        (&valid_comment, 9000),
    ] {
        assert_eq!(read_metrics(comment, elapsed_seconds), json!([5.0, null, null, null, 2, null]), "{comment}");
    }
}

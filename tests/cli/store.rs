//! `import`, and the store's behavior under concurrency, crashes and corruption.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{
    BASE_TIME, ChildGuard, SACCT_HEADER, TestHome, capture_output, format_sacct_rows, get_data_path, list_files,
};
use crate::support::{CommandOutput, collect_field, get_binary_path, wait_until};

/// Returns sacct output for jobs of one hour that start ten minutes apart.
fn format_jobs(ids: impl Iterator<Item = i64>) -> String {
    let rows = ids.map(|id| format_sacct_rows(&id.to_string(), "a", "ann", BASE_TIME + 600 * id, 3600, 100));
    SACCT_HEADER.to_owned() + &rows.collect::<String>()
}

/// Returns the number of stored jobs, and asserts that each contributes its 4 core-hours exactly once.
fn count_stored_jobs(home: &TestHome) -> u64 {
    let usage = home.run_command("usage --offline --per total --format json").parse_json();
    let job_count = usage[0]["jobs"].as_u64().unwrap();
    assert_eq!(usage[0]["cpu_hours_allocated"].as_f64().map(f64::round), Some(4.0 * job_count as f64));
    job_count
}

/// Returns a home whose store has 9,000 jobs from the file `all`. The file `none` is empty.
fn create_home_with_store() -> TestHome {
    let home = TestHome::new();
    home.write_file("all", format_jobs(0..9000)).write_file("none", "").run_command("import all").expect_success();
    home
}

#[test]
fn stored_jobs_equal_jobs_of_input_file() {
    let home = TestHome::new();
    let input = get_data_path("openpbs/accounting");
    home.run_command(&format!("import {input}")).expect_success();
    let list_jobs =
        |source: &str| home.run_command(&format!("jobs {source} --sort id,start --format json")).parse_json();
    assert_eq!(list_jobs("--all-users --since 2020-01-01 --until 2030-01-01"), list_jobs(&format!("--from {input}")));
    assert_eq!(
        home.run_command("13 --format json").parse_json()["nodes"],
        home.run_command(&format!("13 --from {input} --format json")).parse_json()["nodes"]
    );
    assert_eq!(home.get_path("store").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn stored_job_has_same_report_and_steps_as_job_of_input_file() {
    let home = TestHome::new();
    let input = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    home.run_command(&format!("import {input}")).expect_success();
    let expected_report = home.run_command(&format!("job 1 --from {input} --format json")).parse_json();
    assert_ne!(expected_report["steps"], json!([]));
    assert_eq!(home.run_command("job 1 --offline --format json").parse_json(), expected_report);
}

/// Covers the store's column projection and row filtering.
#[test]
fn every_query_gives_same_result_from_store_and_from_file() {
    for input in [get_data_path("openpbs/accounting"), concat!(env!("CARGO_MANIFEST_DIR"), "/examples").into()] {
        let home = TestHome::new();
        home.write_file("groups.csv", "user,group\nalice,first\nbob,second\n");
        home.run_command(&format!("import {input}")).expect_success();
        let usage_queries = ["node", "user", "group", "group --groups groups.csv", "partition", "account"]
            .map(|key| format!("usage --per total --by {key}"));
        let other_queries = ["waste", "waste --by kind", "advise", "jobs --sort id,start"];
        for query in usage_queries.iter().map(String::as_str).chain(other_queries) {
            for filter in
                ["--all-users", "--user alice", "-a --not-state FAILED --name *e*", "-a --partition main,workq"]
            {
                let run_query = |source: &str| {
                    let range = "--since 2020-01-01 --until 2027-01-04T14:00";
                    home.run_command(&format!("{query} {filter} {source} {range} --format csv")).stdout
                };
                assert_eq!(run_query(""), run_query(&format!("--from {input}")), "{query} {filter}");
            }
        }
    }
}

#[test]
fn import_is_idempotent() {
    let home = create_home_with_store();
    home.write_file("some", format_jobs((4000..5000).rev()));
    let original_files = list_files(&home.get_path("store"));
    for inputs in ["all", "some", "some all some"] {
        assert!(home.run_command(&format!("import {inputs}")).stderr.contains("all known"));
    }
    assert_eq!(list_files(&home.get_path("store")), original_files);
    assert_eq!(count_stored_jobs(&home), 9000);
}

#[test]
fn large_unordered_input_with_duplicates_stores_each_job_once() {
    let home = TestHome::new();
    home.write_file("shuffled", format_jobs((0..60_000).map(|index| index * 7919 % 50_000)));
    home.run_command("import shuffled").expect_success();
    assert_eq!(count_stored_jobs(&home), 50_000);
    let jobs = home.run_command("jobs 0 49999 --format json").parse_json();
    assert_eq!(collect_field(&jobs, "id"), json!(["0", "49999"]));
}

#[test]
fn newer_and_more_complete_records_win_in_any_import_order() {
    let submit = BASE_TIME + 600;
    for order in [["running", "ended", "sparse"], ["sparse", "ended", "running"], ["ended", "running", "sparse"]] {
        let home = TestHome::new();
        home.write_file("ended", format_jobs(1..2))
            .write_file("sparse", format!("JobID|Submit|State\n1|{submit}|COMPLETED\n"))
            .write_file(
                "running",
                format!(
                    "JobID|Submit|Start|End|Elapsed|State|QOS\n1|{submit}|{submit}|Unknown|00:05:00|RUNNING|long\n"
                ),
            );
        for file in order {
            home.run_command(&format!("import {file}")).expect_success();
        }
        assert_eq!(
            home.run_command("jobs 1 --columns state,elapsed,memory_peak,qos --format json").parse_json(),
            json!([{"state": "COMPLETED", "elapsed_seconds": 3600, "memory_peak_bytes": 100 << 20, "qos": "long"}]),
            "{order:?}"
        );
    }
}

#[test]
fn concurrent_writers_lose_no_job_and_readers_see_no_duplicate() {
    const WRITER_COUNT: i64 = 6;
    let home = TestHome::new();
    home.write_file("first", format_jobs(0..1)).run_command("import first").expect_success();
    let start_writer = |index: i64| {
        home.write_file(
            index.to_string(),
            format_jobs((0..3000).filter(|id| id % WRITER_COUNT == index || id % 7 == 0)),
        );
        home.build_command(&format!("import {index}")).stderr(Stdio::null()).spawn().unwrap()
    };
    let mut writers: Vec<_> = (0..WRITER_COUNT).map(start_writer).collect();
    wait_until("all writers have exited", || {
        assert!(home.run_command("usage --per total --format json").parse_json()[0]["jobs"].as_u64() <= Some(3000));
        writers.iter_mut().all(|writer| writer.try_wait().unwrap().is_some())
    });
    assert!(writers.iter_mut().all(|writer| writer.wait().unwrap().success()));
    assert_eq!(count_stored_jobs(&home), 3000);
}

#[test]
fn killed_import_leaves_store_consistent_and_retry_completes_it() {
    let home = TestHome::new();
    home.write_file("old", format_jobs((0..20_000).step_by(2))).write_file("new", format_jobs(0..20_000));
    home.run_command("import old").expect_success();
    for changes_before_kill in 0..8 {
        let mut previous_files = list_files(&home.get_path("store"));
        let mut change_count = 0;
        let mut import = ChildGuard(home.build_command("import new").stderr(Stdio::null()).spawn().unwrap());
        wait_until("the import has changed the store's files or exited", || {
            let files = list_files(&home.get_path("store"));
            change_count += usize::from(files != previous_files);
            previous_files = files;
            change_count >= changes_before_kill || import.0.try_wait().unwrap().is_some()
        });
        drop(import);
        let job_count = home.run_command("usage --per total --format json").parse_json()[0]["jobs"].as_u64().unwrap();
        assert!((10_000..=20_000).contains(&job_count), "{job_count}");
    }
    home.run_command("import new").expect_success();
    assert_eq!(count_stored_jobs(&home), 20_000);
}

#[test]
fn full_disk_fails_import_and_preserves_stored_jobs() {
    let home = TestHome::new();
    home.write_file("old", format_jobs(0..10)).write_file("new", format_jobs(0..9000));
    home.run_command("import old").expect_success();
    let mut limited_import = home.build_process("/bin/sh");
    limited_import.args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$0\" import new"]).arg(get_binary_path());
    assert!(capture_output(&mut limited_import).expect_failure(1).contains("quota"));
    assert_eq!(count_stored_jobs(&home), 10);
    home.run_command("import new").expect_success();
    assert_eq!(count_stored_jobs(&home), 9000);
}

#[test]
fn import_fails_when_store_is_deleted_meanwhile() {
    const BATCH_SIZE: i64 = 10_000;
    let home = TestHome::new();
    let mut import = home.build_command("import -").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = import.stdin.take().unwrap();
    let mut next_id = 0;
    let jobs_directory = home.get_path("store/jobs");
    wait_until("the import has written a file", || {
        stdin.write_all(format_jobs(next_id..next_id + BATCH_SIZE).as_bytes()).unwrap();
        next_id += BATCH_SIZE;
        jobs_directory.exists() && !list_files(&jobs_directory).is_empty()
    });
    wait_until("the store is deleted", || std::fs::remove_dir_all(home.get_path("store")).is_ok());
    drop(stdin);
    assert!(CommandOutput::from(import.wait_with_output().unwrap()).expect_failure(1).contains("store"));
    assert!(!home.get_path("store/coverage").exists());
}

#[test]
fn corrupt_file_is_reported_and_repairable() {
    let home = create_home_with_store();
    let corrupt_file = list_files(&home.get_path("store/jobs")).remove(0);
    let mut bytes = std::fs::read(&corrupt_file).unwrap();
    bytes[200] ^= 1;
    std::fs::write(&corrupt_file, bytes).unwrap();
    let message = home.run_command("usage").expect_failure(1);
    assert!(message.contains(corrupt_file.to_str().unwrap()) && message.contains("--repair"), "{message}");
    home.run_command("import --repair none").expect_success();
    let first_day = &home.run_command("usage --since 2025-03-09 --format json").parse_json()[0];
    assert_eq!(json!([first_day["period"], first_day["cpu_hours_allocated"]]), json!(["2025-03-09", null]));
    home.run_command("import all").expect_success();
    assert_eq!(count_stored_jobs(&home), 9000);
}

#[test]
fn deleted_file_or_month_is_reported_and_its_days_become_unknown() {
    for deletes_month in [false, true] {
        let home = create_home_with_store();
        let deleted_file = list_files(&home.get_path("store/jobs")).remove(0);
        if deletes_month {
            std::fs::remove_dir_all(deleted_file.parent().unwrap()).unwrap();
        } else {
            std::fs::remove_file(&deleted_file).unwrap();
        }
        for command in ["usage", "jobs", "import none"] {
            let message = home.run_command(command).expect_failure(1);
            assert!(message.contains(deleted_file.to_str().unwrap()) && message.contains("deleted"), "{message}");
        }
        home.run_command("import --repair none").expect_success();
        let usage = home.run_command("usage --since 2025-03-09 --format json").parse_json();
        assert!(usage[0]["cpu_hours_allocated"].is_null());
        home.run_command("import all").expect_success();
        assert_eq!(count_stored_jobs(&home), 9000);
    }
}

#[test]
fn store_of_newer_format_is_rejected_and_not_modified() {
    let home = TestHome::new();
    home.write_file("all", format_jobs(0..9)).write_file("store/FORMAT", "99\n");
    for command in ["import all", "usage", "job 1"] {
        let message = home.run_command(command).expect_failure(1);
        assert!(message.contains("format") && message.contains(" 99"), "{command}: {message}");
    }
    assert_eq!(list_files(&home.get_path("store")), [home.get_path("store/FORMAT")]);
    assert_eq!(home.read_file("store/FORMAT"), "99\n");
}

#[test]
fn store_of_format_1_keeps_all_jobs_and_fields() {
    for fixture in ["store-format-1", "store-format-1-site"] {
        let expected_json = std::fs::read(get_data_path(&format!("{fixture}.json"))).unwrap();
        let expected_jobs: Vec<Value> = serde_json::from_slice(&expected_json).unwrap();
        let jobs = TestHome::new()
            .copy_fixture(fixture, "store")
            .run_command("jobs --all-users --since 2027-01-01 --until 2027-02-01 --format json")
            .parse_json();
        assert_eq!(jobs.as_array().unwrap().len(), expected_jobs.len());
        for (job, expected_job) in jobs.as_array().unwrap().iter().zip(&expected_jobs) {
            for (field, expected_value) in expected_job.as_object().unwrap() {
                assert_eq!(&job[field], expected_value, "{fixture}: {field} of job {}", job["id"]);
            }
        }
    }
}

#[test]
fn gpu_recording_of_format_1_keeps_its_metrics() {
    let job =
        TestHome::new().copy_fixture("store-format-1-gpu", "store").run_command("job 5 --format json").parse_json();
    let fields = ["gpus", "gpu_utilization", "gpu_memory_peak_bytes", "memory_peak_bytes", "cpu_seconds"];
    assert_eq!(json!(fields.map(|field| &job[field])), json!([2, 0.4, 3u64 << 30, 209_846_272, 1.99]));
}

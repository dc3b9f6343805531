//! Captures from a real OpenPBS server, with jobs of known size. See `tests/data/openpbs/README.md`.

use serde_json::{Value, json};

use crate::harness::{TestHome, get_data_path};
use crate::support::{MIB, collect_field};

fn query_capture(command: &str, path: &str) -> Value {
    let zone = if path.contains("utc") { "UTC" } else { "+05:30" };
    TestHome::new()
        .run_command(&format!(
            "{command} --format json --tz {zone} --from {}",
            get_data_path(&format!("openpbs/{path}"))
        ))
        .parse_json()
}

fn find_runs<'a>(jobs: &'a Value, id: &'a str) -> impl Iterator<Item = &'a Value> {
    jobs.as_array().unwrap().iter().filter(move |job| job["id"] == id)
}

#[test]
fn accounting_log_gives_values_that_pbs_reported() {
    let jobs = query_capture("jobs", "accounting");
    for (id, expected) in [
        ("0", json!([["COMPLETED", 4, 41, 210, 46]])),
        ("2", json!([["COMPLETED", 4, 0, 1009, 35]])),
        ("4", json!([["COMPLETED", 1, 0, null, 3]])),
        ("5", json!([["TIMEOUT", 1, 23, 111, 40]])),
        ("7", json!([["FAILED", 1, 5, null, 8]])),
        ("9", json!([["REQUEUED", 2, 15, 160, 22], ["COMPLETED", 2, 31, 160, 32]])),
        ("11", json!([["CANCELLED", 1, 9, 130, 20]])),
        ("13", json!([["COMPLETED", 4, 30, 425, 131]])),
        ("18", json!([["COMPLETED", 4, 45, 13, 50]])),
        ("19", json!([["COMPLETED", 1, 20, 8, 22]])),
        ("21", json!([["REQUEUED", 1, 20, 8, 20], ["COMPLETED", 1, 30, 8, 30]])),
        ("22", json!([["COMPLETED", 2, 60, 260, 60]])),
        ("14[]", json!([])),
    ] {
        let round_to_unit = |value: &Value, unit: f64| value.as_f64().map(|amount| (amount / unit).round() as u64);
        let actual = find_runs(&jobs, id).map(|job| {
            json!([
                job["state"],
                job["cpus"],
                round_to_unit(&job["cpu_seconds"], 1.0),
                round_to_unit(&job["memory_peak_bytes"], MIB),
                job["elapsed_seconds"]
            ])
        });
        assert_eq!(actual.collect::<Value>(), expected, "job {id}");
    }
    let job_with_quoted_account = find_runs(&jobs, "17").next().unwrap();
    assert_eq!(
        json!([
            job_with_quoted_account["user"],
            job_with_quoted_account["account"],
            job_with_quoted_account["memory_requested_bytes"]
        ]),
        json!(["alice", "grant 42; user=bob", 1 << 30])
    );
}

#[test]
fn every_qstat_format_gives_same_layout() {
    for entry in std::fs::read_dir(get_data_path("openpbs/live")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.starts_with("qstat-f") {
            let jobs = query_capture("jobs", &format!("live/{name}"));
            let nodes = &find_runs(&jobs, "13").next().unwrap()["nodes"];
            assert_eq!(
                json!([collect_field(nodes, "name"), collect_field(nodes, "cpus"), nodes[0]["cpus_source"]]),
                json!([["node01", "node02"], [2, 2], "recorded"]),
                "{name}"
            );
            assert_eq!(find_runs(&jobs, "99").count(), 0, "{name}");
        }
    }
}

#[test]
fn job_that_spans_midnight_counts_on_both_days() {
    let usage = query_capture("usage --by user --name midnight", "accounting");
    assert_eq!(collect_field(&usage, "period"), json!(["2027-01-02", "2027-01-03"]));
    let core_hours: Vec<f64> = serde_json::from_value(collect_field(&usage, "cpu_hours_allocated")).unwrap();
    assert!(
        core_hours[0] > 0.0 && core_hours[1] > 0.0 && ((core_hours[0] + core_hours[1]) * 3600.0 - 120.0).abs() < 0.01,
        "{core_hours:?}"
    );
}

#[test]
fn advice_reduces_cpus_of_sweep_job_and_keeps_memory_of_spike_job() {
    let sweep = &query_capture("advise 14[]", "accounting")[0];
    assert_eq!((&sweep["cpus"], &sweep["based_on_jobs"]), (&json!(1), &json!(8)));
    assert!((850.0..2048.0).contains(&(sweep["memory_bytes"].as_f64().unwrap() / MIB)), "{sweep}");
    assert!(sweep["options"].as_str().unwrap().starts_with("-l select=1:ncpus=1:mem="), "{sweep}");
    assert_eq!(query_capture("advise 1", "accounting")[0]["memory_bytes"], 1 << 30);
}

#[test]
fn cgroups_hook_peak_is_upper_bound_and_oom_kill_raises_advice() {
    for name in ["20270105", "qstat-fx.txt"] {
        let path = get_data_path(&format!("openpbs-hook/{name}"));
        let run_command = |command: &str| TestHome::new().run_command(&format!("{command} --tz UTC --from {path}"));
        let jobs = run_command("jobs --sort id --format json").parse_json();
        assert_eq!(
            collect_field(&jobs, "state"),
            json!(["COMPLETED", "COMPLETED", "OUT_OF_MEMORY", "OUT_OF_MEMORY", "COMPLETED"])
        );
        assert_eq!(collect_field(&jobs, "memory_peak_includes_cache"), json!(vec![true; 5]));
        assert_eq!(jobs[0]["memory_peak_at_most_bytes"], 616_812 << 10);
        assert!(run_command("job 14").expect_success().contains("up to 602 MiB"));
        let get_advised_mib = |id| {
            run_command(&format!("advise {id} --format json")).parse_json()[0]["memory_bytes"].as_f64().unwrap() / MIB
        };
        assert_eq!([17, 19].map(get_advised_mib), [400.0, 200.0], "{name}");
        assert!((800.0..900.0).contains(&get_advised_mib(18)), "{name}");
    }
}

#[test]
fn oom_kill_without_hook_message_is_inferred_from_peak() {
    let listing = std::fs::read_to_string(get_data_path("openpbs-hook/qstat-fx.txt")).unwrap();
    let listing_without_messages: String =
        listing.split_inclusive('\n').filter(|line| !line.contains("diag_messages")).collect();
    let jobs = TestHome::new()
        .write_file("qstat.txt", listing_without_messages)
        .run_command("jobs --sort id --format json --from qstat.txt")
        .parse_json();
    assert_eq!(
        collect_field(&jobs, "state"),
        json!(["COMPLETED", "COMPLETED", "OUT_OF_MEMORY", "FAILED", "COMPLETED"])
    );
}

//! Filling the store from the scheduler, and querying it.

use serde_json::{Value, json};

use crate::harness::lab::{BOB, FAKETIME, ROOT};
use crate::support::{assert_near, collect_field};

/// Expands a value of `SLURM_JOB_CPUS_PER_NODE`, such as `3,2(x2)`, to one count for each node.
fn parse_cpus_per_node(value: &str) -> Vec<u32> {
    let expand_group = |group: &str| {
        let (cpu_count, node_count) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        vec![cpu_count.parse::<u32>().unwrap(); node_count.parse().unwrap()]
    };
    value.trim().split(',').flat_map(expand_group).collect()
}

#[test]
#[ignore = "needs the lab"]
fn layout_from_sync_or_from_the_hook_outlives_the_slurmctld_record() {
    let script = "echo $SLURM_JOB_CPUS_PER_NODE; work pause";
    let synced_job_id = BOB.run_job_until_pause("--exclusive=user -N3 -n7 --mem=100", script, 1);
    BOB.run_script("jobmeter sync --store synced --since 1h").expect_success();
    BOB.finish_job(&synced_job_id);
    let hook = include_str!("../../hooks/slurm-layout.sh");
    let hooked_job_id = BOB.run_job("-N2 -n5 --mem=100", &format!("JOBMETER=jobmeter JOBMETER_STORE=hooked\n{hook}"));
    BOB.wait_for_job_purge(&synced_job_id);
    BOB.wait_for_job_purge(&hooked_job_id);
    let query_nodes = |job_id: &str, store: &str| BOB.query_json(&format!("{job_id} --store {store}"))["nodes"].take();

    let expected_cpus =
        parse_cpus_per_node(&BOB.run_script(&format!("cat slurm-{synced_job_id}.out")).expect_success());
    let nodes = query_nodes(&synced_job_id, "synced");
    assert_eq!(collect_field(&nodes, "cpus"), json!(expected_cpus));
    assert_eq!(nodes[2]["cpus_source"], "recorded");
    assert_ne!(query_nodes(&synced_job_id, "empty")[2]["cpus_source"], "recorded");
    assert_eq!(collect_field(&query_nodes(&hooked_job_id, "hooked"), "cpus_source"), json!(["recorded", "recorded"]));
}

#[test]
#[ignore = "needs the lab"]
fn job_that_started_before_the_time_range_reports_its_total_usage() {
    let job_id = BOB.run_job("--mem=100", "srun work burn 1; sleep 4");
    let since = format!("$(date -d \"$(sacct -nXP -j {job_id} -o end) 1 second ago\" +%FT%T)");
    let jobs = BOB.query_json(&format!("jobs --store range-{job_id} --since {since}"));
    let job = jobs.as_array().unwrap().iter().find(|job| job["id"] == job_id).unwrap();
    assert_near(&job["cpu_seconds"], 1.0, 0.2);
}

#[test]
#[ignore = "needs the lab"]
fn usage_agrees_with_sreport() {
    let job_id = BOB.run_job("-n3 --mem=100", "sleep 5");
    BOB.wait_for_success("[ -z \"$(squeue -h -u bob)\" ]");
    // sreport covers only whole hours in the past, so the current hour is rolled up early and read with a later clock.
    let start = "$(date -d '2 hours ago' +%FT%H:00:00)";
    let end = "$(date -d '1 hour' +%FT%H:00:00)";
    let script = format!(
        "sacctmgr -i rollup {start} {end} >&2
        {FAKETIME} FAKETIME=+2h sreport -nP -t seconds cluster AccountUtilizationByUser \
            start={start} end={end} format=login,used"
    );
    let report = ROOT.run_script(&script).expect_success();
    let expected_seconds: f64 = report.lines().find_map(|line| line.strip_prefix("bob|")).unwrap().parse().unwrap();
    let usage = BOB.query_json(&format!("usage --store usage-{job_id} --by account --per total --since {start}"));
    let row = usage.as_array().unwrap().iter().find(|row| row["name"] == "chemistry").unwrap();
    assert_eq!((row["cpu_hours_allocated"].as_f64().unwrap() * 3600.0).round(), expected_seconds);
}

#[test]
#[ignore = "needs the lab"]
fn sync_compacts_recordings_without_loss() {
    let script = "jobmeter record --store compacted; work hold 20 sleep 1; sleep 0.2";
    let job_id = BOB.run_job("-a 1-6 --mem=100", script);
    let query_peaks =
        || collect_field(&BOB.query_json(&format!("jobs {job_id} --store compacted")), "memory_peak_bytes");
    let count_files = || BOB.run_script("find compacted/recordings -type f").expect_success().lines().count();
    let original_peaks = query_peaks();
    let original_file_count = count_files();
    assert!(original_peaks.as_array().unwrap().iter().all(Value::is_number), "{original_peaks}");
    BOB.run_script("jobmeter sync --store compacted").expect_success();
    assert!(count_files() < original_file_count);
    assert_eq!(query_peaks(), original_peaks);
}

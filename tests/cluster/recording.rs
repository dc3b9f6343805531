//! Recordings of workloads whose memory and CPU time are known.

use serde_json::{Value, json};

use crate::harness::lab::{ALICE, DEFAULT_STORE};
use crate::support::{assert_mib, assert_near, collect_field};

/// Records a single-node job, and returns its report. If `paused_process_count` is not 0, the job is resumed once that
/// many processes have paused and the probe has sampled them.
#[track_caller]
fn record_job(options: &str, script: &str, paused_process_count: usize) -> Value {
    let job_id = ALICE.submit_job(options, &format!("jobmeter record\n{script}"));
    if paused_process_count > 0 {
        ALICE.wait_for_pause(&job_id, paused_process_count);
        ALICE.wait_for_new_samples(DEFAULT_STORE, &job_id, 1);
        ALICE.resume_job(&job_id);
    }
    ALICE.wait_for_job_end(&job_id);
    let job = ALICE.query_json(&job_id);
    assert_eq!(job["memory_peak_source"], "measured", "{job}");
    assert_eq!(job["memory_peak_includes_cache"], false, "{job}");
    job
}

#[test]
#[ignore = "needs the lab"]
fn peak_includes_a_spike_between_samples() {
    let job = record_job("--mem=1500", "sleep 1.3; work hold 800; work pause", 1);
    assert_mib(&job["memory_peak_bytes"], 800.0);
}

#[test]
#[ignore = "needs the lab"]
fn peak_counts_shared_memory_once() {
    assert_mib(&record_job("--mem=1500", "work share 500 fork 4 touch pause", 5)["memory_peak_bytes"], 500.0);
}

#[test]
#[ignore = "needs the lab"]
fn peak_excludes_the_page_cache() {
    assert_mib(&record_job("--mem=1500", "work hold 100 cache 1000 pause", 1)["memory_peak_bytes"], 100.0);
}

#[test]
#[ignore = "needs the lab"]
fn peak_sums_concurrent_steps() {
    let script = "for n in 1 2 3; do srun --exact -n1 --mem=400 work hold 300 pause & done; wait";
    assert_mib(&record_job("-N1 -n3 --mem=1500", script, 3)["memory_peak_bytes"], 900.0);
}

#[test]
#[ignore = "needs the lab"]
fn peak_of_an_oom_killed_job_is_its_limit() {
    assert_mib(&record_job("--mem=200", "work hold 400", 0)["memory_peak_bytes"], 200.0);
}

#[test]
#[ignore = "needs the lab"]
fn cpu_time_includes_a_daemonized_child() {
    assert_near(&record_job("", "work daemon 1 burn 3 | cat; work pause", 1)["cpu_seconds"], 3.0, 0.2);
}

#[test]
#[ignore = "needs the lab"]
fn three_nodes_are_recorded_through_ssh_or_srun() {
    for path_prefix in ["", "$PROGRAMS/no-ssh:"] {
        let script = format!("PATH={path_prefix}$PATH jobmeter record\nsrun work hold 200 burn 2 pause\nwait");
        let job_id = ALICE.run_job_until_pause("-N3 -n3 --mem=500", &script, 3);
        ALICE.wait_for_new_samples(DEFAULT_STORE, &job_id, 3);
        ALICE.resume_job(&job_id);
        assert_eq!(ALICE.get_job_outcome(&job_id), "COMPLETED|0:0|0:0\n");
        let job = ALICE.query_json(&job_id);
        assert_mib(&job["memory_peak_bytes"], 600.0);
        for node in job["nodes"].as_array().unwrap() {
            assert_mib(&node["memory_peak_bytes"], 202.0);
            assert_near(&node["cpu_seconds"], 2.0, 0.2);
        }
    }
}

#[test]
#[ignore = "needs the lab"]
fn job_is_recorded_from_the_login_node_until_it_is_cancelled() {
    let job_id = ALICE.run_job_until_pause("-N2 -n2 --mem=500", "work pause; work hold 300 burn 3; work pause", 1);
    let message = ALICE.run_script(&format!("jobmeter record {job_id}")).stderr;
    assert!(message.contains("2 nodes"), "{message}");
    ALICE.resume_job(&job_id);
    ALICE.wait_for_pause(&job_id, 1);
    ALICE.run_script(&format!("scancel {job_id}")).expect_success();
    ALICE.wait_for_job_end(&job_id);
    ALICE.wait_for_probe_exit();
    let job = ALICE.query_json(&job_id);
    assert_mib(&job["memory_peak_bytes"], 300.0);
    assert_near(&job["cpu_seconds"], 3.0, 0.2);
    assert!(job["verdicts"].to_string().contains("Only one of its 2 nodes worked"), "{job}");
}

#[test]
#[ignore = "needs the lab"]
fn run_counts_the_ranks_on_all_nodes() {
    let step = "srun work hold 200 burn 2 pause sleep 3";
    for command in [step.to_owned(), format!("sh -c 'sleep 1; {step}'")] {
        let script = format!("jobmeter run --format json -- {command}");
        let job_id = ALICE.run_job_until_pause("-N3 -n3 --mem=500", &script, 3);
        ALICE.finish_job(&job_id);
        let report = ALICE.run_script(&format!("cat slurm-{job_id}.out")).parse_json();
        assert_mib(&report["memory_peak_bytes"], 600.0);
        assert_near(&report["cpu_seconds"], 6.0, 0.2);
        assert_eq!(collect_field(&report["nodes"], "name"), json!(["cn01", "cn02", "cn03"]));
    }
}

#[test]
#[ignore = "needs the lab"]
fn advice_drops_an_idle_gpu() {
    let script = "export LD_LIBRARY_PATH=$PROGRAMS; jobmeter record; work sleep 3 pause";
    let job_id = ALICE.run_job_until_pause("--gres=gpu:2", script, 1);
    ALICE.wait_for_new_samples(DEFAULT_STORE, &job_id, 1);
    ALICE.finish_job(&job_id);
    let job = ALICE.query_json(&job_id);
    assert_eq!(json!([job["gpus"], job["gpu_utilization"], job["advice"]["gpus"]]), json!([2, 0.4, 1]), "{job}");
}

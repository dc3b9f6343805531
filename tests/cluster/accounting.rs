//! Reports on jobs that are not recorded, from Slurm's accounting alone.

use serde_json::{Value, json};

use crate::harness::lab::{ALICE, SPAN_ACCOUNTING_SAMPLES};
use crate::support::{MIB, assert_mib, assert_near, collect_field};

#[test]
#[ignore = "needs the lab"]
fn serial_job_is_reported_despite_special_characters_and_slurm_variables() {
    let script = format!("work hold 300 burn 4 {SPAN_ACCOUNTING_SAMPLES}");
    let job_id = ALICE.run_job("-c4 --mem=1G -t 10 -J $'a|b\\n\\e[2J'", &script);
    let exports = "export SACCT_FORMAT=jobid SLURM_TIME_FORMAT=relative LC_ALL=de_DE SQUEUE_STATES=PD";
    let job = ALICE.run_script(&format!("{exports} 2>&-; jobmeter {job_id} --format json")).parse_json();
    assert_eq!(
        json!([job["name"], job["state"], job["cpus"], job["gpus"], job["time_limit_seconds"]]),
        json!(["a|b\n\x1b[2J", "COMPLETED", 4, 0, 600])
    );
    assert_eq!(json!([job["memory_requested_bytes"], job["memory_peak_source"]]), json!([1 << 30, "accounting"]));
    assert_mib(&job["memory_peak_bytes"], 300.0);
    assert_near(&job["cpu_seconds"], 4.0, 0.2);
    let report = ALICE.run_script(&format!("jobmeter slurm-{job_id}.out; jobmeter seff {job_id}")).expect_success();
    assert!(report.contains("Asked for 4 CPUs and kept"), "{report}");
    assert!(report.contains("Cores per node: 4"), "{report}");
    assert!(!report.contains('\x1b'), "{report}");
}

#[test]
#[ignore = "needs the lab"]
fn peak_sums_concurrent_steps_but_not_sequential_steps() {
    let step = "srun --exact -n1 --mem=400 work hold 300";
    // Accounting has whole seconds, so the last step starts in a later second than the others end.
    let script = format!(
        "for n in 1 2 3; do {step} pause {SPAN_ACCOUNTING_SAMPLES} & done; wait
        sleep 1; {step} {SPAN_ACCOUNTING_SAMPLES}"
    );
    let job_id = ALICE.run_job_until_pause("-N1 -n3 --mem=1500", &script, 3);
    ALICE.finish_job(&job_id);
    assert_near(&ALICE.query_json(&job_id)["memory_peak_bytes"], 900.0 * MIB, 0.0);
}

#[test]
#[ignore = "needs the lab"]
fn shared_memory_peak_is_correct_or_unknown_and_advice_covers_it() {
    let job_id = ALICE.run_job("--mem=3G", &format!("work share 500 {SPAN_ACCOUNTING_SAMPLES}"));
    for job in [&ALICE.query_json(&job_id), &ALICE.query_json(&format!("jobs {job_id}"))[0]] {
        if job["memory_peak_bytes"] != Value::Null {
            assert_mib(&job["memory_peak_bytes"], 500.0);
        }
    }
    let advice = ALICE.query_json(&format!("advise {job_id}"));
    assert!((520 << 20..2 << 30).contains(&advice[0]["memory_bytes"].as_u64().unwrap()), "{advice}");
}

#[test]
#[ignore = "needs the lab"]
fn multi_node_peak_is_correct_or_unknown() {
    let script = format!("srun work hold 100 burn 1.5 pause {SPAN_ACCOUNTING_SAMPLES}");
    let job_id = ALICE.run_job_until_pause("-N3 -n6 --mem=500", &script, 6);
    assert_eq!(
        collect_field(&ALICE.query_json(&job_id)["nodes"], "cpus_source"),
        json!(["recorded", "recorded", "recorded"])
    );
    ALICE.finish_job(&job_id);
    let job = ALICE.query_json(&job_id);
    // Before Slurm 24.11, jobacct_gather/cgroup omits all nodes but the first.
    if job["memory_peak_bytes"] != Value::Null
        || !ALICE.run_script("jobmeter doctor").expect_success().contains("beyond its first node")
    {
        assert_mib(&job["memory_peak_bytes"], 605.0);
    }
    assert_near(&job["cpu_seconds"], 9.0, 0.2);
}

#[test]
#[ignore = "needs the lab"]
fn killed_job_reports_the_exceeded_limit() {
    let timeout_job_id = ALICE.submit_job("-t 1 --mem=100", "sleep 300");
    let oom_job_id = ALICE.run_job("--mem=200", "work hold 400");
    ALICE.wait_for_job_end(&timeout_job_id);
    for (job_id, state, finding) in [
        (oom_job_id, "OUT_OF_MEMORY", "Killed at its memory limit"),
        (timeout_job_id, "TIMEOUT", "Killed at its time limit"),
    ] {
        let job = ALICE.query_json(&job_id);
        assert!(job["state"] == state && job["verdicts"][0].as_str().unwrap().starts_with(finding), "{job}");
        assert!(state == "TIMEOUT" || job["memory_peak_bytes"].as_u64().is_none_or(|peak| peak > 100 << 20), "{job}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn running_job_reports_current_usage_and_requeued_job_has_two_runs() {
    let script = format!("[ -n \"$SLURM_RESTART_COUNT\" ] || work hold 200 burn 2.5 {SPAN_ACCOUNTING_SAMPLES} pause");
    let job_id = ALICE.run_job_until_pause("--mem=400", &script, 1);
    let job = ALICE.query_json(&job_id);
    assert_eq!(json!([job["state"], job["exit_code"], job["end"]]), json!(["RUNNING", null, null]));
    assert_mib(&job["memory_peak_bytes"], 202.0);
    // sstat reports whole seconds.
    assert_near(&job["cpu_seconds"], 2.5, 1.0);
    ALICE.run_script(&format!("scontrol requeue {job_id}")).expect_success();
    ALICE.wait_for_success(&format!(
        "squeue -h -j {job_id} -t PD | grep . && scontrol update job={job_id} StartTime=now"
    ));
    ALICE.wait_for_job_end(&job_id);
    // The database may receive the second run after slurmctld has finished it.
    ALICE.wait_for_success(&format!("sacct -nX -j {job_id} -o state | grep COMPLETED"));
    assert_eq!(collect_field(&ALICE.query_json(&format!("jobs {job_id}")), "state"), json!(["REQUEUED", "COMPLETED"]));
    assert_eq!(collect_field(&ALICE.query_json(&job_id)["other_runs"], "state"), json!(["REQUEUED"]));
}

#[test]
#[ignore = "needs the lab"]
fn pending_array_reports_its_reason_and_unknown_job_is_an_error() {
    let job_id = ALICE.submit_job("-H -a 1-9", "true");
    assert_eq!(ALICE.query_json(&job_id)["tasks_by_state"], json!({"PENDING": 9}));
    assert!(ALICE.query_json(&format!("{job_id}_4"))["verdicts"].to_string().contains("JobHeldUser"));
    assert!(ALICE.query_json("jobs --state PD").to_string().contains(&format!("{job_id}_[1-9]")));
    ALICE.run_script(&format!("scancel {job_id}")).expect_success();
    assert!(ALICE.run_script("jobmeter 999999").expect_failure(1).contains("not found"));
}

#[test]
#[ignore = "needs the lab"]
fn heterogeneous_job_reports_each_component() {
    let job_id = ALICE.run_job_until_pause(
        "-n1 -w cn01 --mem=200 : -n2 -N1 --mem=300 --gres=gpu:1",
        "jobmeter record; srun work hold 50 pause sleep 5 : work hold 100 pause sleep 5",
        3,
    );
    ALICE.finish_job(&job_id);
    let jobs = ALICE.query_json(&format!("jobs {job_id}"));
    assert_eq!(collect_field(&jobs, "id"), json!([format!("{job_id}+0"), format!("{job_id}+1")]));
    assert_eq!(collect_field(&jobs, "cpus"), json!([1, 2]));
    assert_eq!(collect_field(&jobs, "gpus"), json!([0, 1]));
    assert_mib(&ALICE.query_json(&job_id)["components"][0]["memory_peak_bytes"], 200.0);
}

/// Runs an array of 8 serial tasks, and returns its id and the seconds from the first start to the last end.
fn run_serial_array(extra_options: &str) -> (String, i64) {
    let job_id = ALICE.run_job(
        &format!("-a 1-8 -w cn02 -c4 --mem=2G -t 60 {extra_options}"),
        "jobmeter record; work hold $((100 + SLURM_ARRAY_TASK_ID)) burn 0.5 sleep 3",
    );
    let array = ALICE.query_json(&job_id);
    assert_eq!(array["tasks_by_state"], json!({"COMPLETED": 8}));
    let parse_time = |field: &str| array[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    (job_id, parse_time("end") - parse_time("start"))
}

#[test]
#[ignore = "needs the lab"]
fn array_completes_sooner_with_the_advised_options() {
    let (job_id, original_seconds) = run_serial_array("");
    let advice = &ALICE.query_json(&format!("advise {job_id}"))[0];
    assert_eq!(json!([advice["cpus"], advice["based_on_jobs"]]), json!([1, 8]), "{advice}");
    let (job_id, advised_seconds) = run_serial_array(advice["options"].as_str().unwrap());
    ALICE.query_json(&format!("advise {job_id}"));
    assert!(advised_seconds < original_seconds, "{advised_seconds} s with {advice}, {original_seconds} s without");
}

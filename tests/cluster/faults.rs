//! Killed processes, failing commands, clock jumps and high concurrency lose no acknowledged data and falsify no value.

use serde_json::{Value, json};

use crate::harness::lab::{ALICE, DEFAULT_STORE, FAKETIME, ROOT, SPAN_ACCOUNTING_SAMPLES};
use crate::support::{CommandOutput, assert_mib, assert_near, collect_field};

const TRIVIAL_JOB_COUNT: usize = 3;

/// Ended jobs with a common name, and the path of a store that does not exist yet.
struct TrivialJobs {
    name: &'static str,
    job_ids: Vec<String>,
    store: String,
}

impl TrivialJobs {
    fn run_with_name(name: &'static str) -> Self {
        let job_ids: Vec<_> = (0..TRIVIAL_JOB_COUNT).map(|_| ALICE.submit_job(&format!("-J {name}"), "true")).collect();
        for job_id in &job_ids {
            ALICE.wait_for_job_end(job_id);
        }
        Self { name, store: format!("store-{name}-{}", job_ids[0]), job_ids }
    }

    /// Asserts that these are the latest jobs of their name in the store.
    #[track_caller]
    fn assert_stored(&self) {
        let jobs = ALICE.query_json(&format!("jobs --offline --store {} --name {}", self.store, self.name));
        let stored_ids = collect_field(&jobs, "id");
        assert_eq!(json!(stored_ids.as_array().unwrap().last_chunk::<TRIVIAL_JOB_COUNT>()), json!(self.job_ids));
    }
}

#[test]
#[ignore = "needs the lab"]
fn killed_sync_is_completed_by_the_next_sync() {
    let jobs = TrivialJobs::run_with_name("killed-sync");
    let store = &jobs.store;
    let script = format!(
        "RANDOM=2027
        for attempt in $(seq 25); do
            timeout -s KILL 0.$((RANDOM % 900 + 100)) jobmeter sync --since 200d --store {store}
            jobmeter jobs --offline --store {store} --format csv >jobs.csv || exit
            [ -z \"$(sort jobs.csv | uniq -d)\" ] || exit
        done 2>/dev/null
        jobmeter sync --since 200d --store {store}"
    );
    ALICE.run_script(&script).expect_success();
    jobs.assert_stored();
}

#[test]
#[ignore = "needs the lab"]
fn truncated_sacct_output_adds_no_coverage_and_sacct_warnings_are_ignored() {
    let jobs = TrivialJobs::run_with_name("broken-sacct");
    let store = &jobs.store;
    let sync_command = format!("jobmeter sync --since 1d --store {store}");
    let job_command = format!("jobmeter {} --store {store}", jobs.job_ids[2]);
    for (mock_script, timeout_seconds) in [
        ("real \"$@\" | head -n 2; exit 1", 600),
        ("real \"$@\" | head -c 300; kill -9 $$", 600),
        ("real \"$@\" | head -n 2; exec sleep 60", 5),
    ] {
        for command in [&sync_command, &job_command] {
            let command = format!("JOBMETER_TIMEOUT={timeout_seconds} {command}");
            let error = ALICE.run_with_mock_sacct(mock_script, &command).expect_failure(1);
            assert!(error.contains("sacct"), "{mock_script}: {error}");
            ALICE.run_script(&format!("[ ! -e {store}/coverage ]")).expect_success();
        }
    }
    let mock_script = "yes 'sacct: warning: an old option' | head -n 9000 >&2; real \"$@\"";
    ALICE.run_with_mock_sacct(mock_script, &sync_command).expect_success();
    jobs.assert_stored();
}

#[test]
#[ignore = "needs the lab"]
fn job_missing_from_the_database_is_listed_and_gets_its_usage_later() {
    let job_id = ALICE.submit_job("-J database-lag", "work burn 1");
    let command = format!("jobmeter jobs --since 1h --name database-lag --store store-lag-{job_id} --format json");
    let find_job = |output: CommandOutput| -> Value {
        output.parse_json().as_array().unwrap().iter().find(|job| job["id"] == job_id).unwrap().clone()
    };
    ALICE.wait_for_success(&format!("[ -z \"$(squeue -h -j {job_id})\" ]"));
    let job = find_job(ALICE.run_with_mock_sacct("true", &command));
    assert_eq!(json!([job["state"], job["cpu_seconds"]]), json!(["COMPLETED", null]));
    ALICE.wait_for_job_end(&job_id);
    assert_near(&find_job(ALICE.run_script(&command))["cpu_seconds"], 1.0, 0.2);
}

#[test]
#[ignore = "needs the lab"]
fn read_only_store_is_read_and_missing_jobs_are_fetched() {
    let store = TrivialJobs::run_with_name("read-only").store;
    let sync_command = format!("jobmeter sync --since 1d --store {store}");
    ALICE.run_script(&format!("{sync_command} && chmod -R a-w {store}")).expect_success();
    let later_job_id = ALICE.run_job("-J read-only", "true");
    let listed_ids = collect_field(&ALICE.query_json(&format!("jobs --store {store} --name read-only")), "id");
    let listed_ids = listed_ids.as_array().unwrap();
    assert!(listed_ids.len() > TRIVIAL_JOB_COUNT && listed_ids.contains(&json!(later_job_id)), "{listed_ids:?}");
    assert!(ALICE.run_script(&sync_command).expect_failure(1).contains("Permission denied"));
}

#[test]
#[ignore = "needs the lab"]
fn clock_jumps_corrupt_neither_sync_nor_recording() {
    let store = format!("store-clock-{}", std::process::id());
    ALICE.run_script(&format!("{FAKETIME} FAKETIME=+20d jobmeter sync --since 30d --store {store}")).expect_success();
    let script = "work pause
        for offset in +1d -1d; do work hold 100 burn 1 pause; echo $offset >clock.new; mv clock.new clock; done
        work hold 300 burn 3 pause";
    let job_id = ALICE.run_job_until_pause("-J clock-jumps -w cn01 --mem=500", script, 1);
    // The probe runs outside the job. Inside, Slurm may kill it before it records the end, which the upper bound needs.
    let record_script = format!(
        "echo +0 >clock
        {FAKETIME} FAKETIME_TIMESTAMP_FILE=$PWD/clock FAKETIME_NO_CACHE=1 jobmeter record {job_id} --store {store}"
    );
    ALICE.run_script_on("cn01", &record_script).expect_success();
    ROOT.run_script_on("cn01", "grep -q libfaketime /proc/$(pgrep -nx jobmeter-probe)/maps").expect_success();
    for _ in 0..4 {
        ALICE.wait_for_pause(&job_id, 1);
        ALICE.wait_for_new_samples(&store, &job_id, 1);
        ALICE.resume_job(&job_id);
    }
    ALICE.wait_for_job_end(&job_id);
    ALICE.wait_for_probe_exit();
    let job = ALICE.query_json(&format!("{job_id} --store {store}"));
    assert_mib(&job["memory_peak_at_most_bytes"], 300.0);
    assert_near(&job["cpu_seconds"], 5.0, 0.7);
    ALICE.wait_for_success(&format!("(($(date +%s) > $(SLURM_TIME_FORMAT=%s sacct -nXP -j {job_id} -o end) + 1))"));
    let jobs = ALICE.query_json(&format!("jobs --since $(date -Is -d '-1 day') --until $(date -Is) --store {store}"));
    assert!(collect_field(&jobs, "id").as_array().unwrap().contains(&json!(job_id)));
}

#[test]
#[ignore = "needs the lab"]
fn killed_probe_leaves_only_a_lower_bound() {
    // The workload outlives the probe by enough for the recording to count as incomplete.
    let submit_job = |(node, kill_delay_seconds)| {
        let script = format!(
            "jobmeter record; work hold 100 sleep {kill_delay_seconds}; pkill -9 -x jobmeter-probe
            work burn 1 hold 400 {SPAN_ACCOUNTING_SAMPLES} sleep 7"
        );
        ALICE.submit_job(&format!("-w {node} --mem=600"), &script)
    };
    for job_id in [("cn01", 0.03), ("cn02", 1.02), ("cn03", 2.6)].map(submit_job) {
        ALICE.wait_for_job_end(&job_id);
        let job = ALICE.query_json(&job_id);
        assert_eq!(json!([job["state"], job["memory_peak_source"]]), json!(["COMPLETED", "accounting"]), "{job}");
        assert_mib(&job["memory_peak_bytes"], 400.0);
        assert!(job["cpu_seconds"].as_f64() >= Some(1.0), "{job}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn probe_exits_when_slurm_cannot_remove_the_job_cgroups() {
    let job_id = ALICE.run_job_until_pause("-w cn01,cn02 -N2 -n2 --mem=200", "srun work hold 100 burn 1 pause", 2);
    let message = ALICE.run_script(&format!("jobmeter record {job_id}")).stderr;
    assert!(message.contains("2 nodes"), "{message}");
    ALICE.wait_for_new_samples(DEFAULT_STORE, &job_id, 2);
    let apply_to_child_cgroups = |command: &str| {
        let cgroups = format!("/sys/fs/cgroup/{{freezer,memory}}/slurm*/uid_*/job_{job_id}");
        ROOT.run_script_on("cn02", &format!("set -e; for cgroup in {cgroups}; do {command} $cgroup/blocker; done"))
            .expect_success();
    };
    apply_to_child_cgroups("mkdir");
    ALICE.finish_job(&job_id);
    ALICE.wait_for_probe_exit();
    apply_to_child_cgroups("rmdir");
    let node = &ALICE.query_json(&job_id)["nodes"][1];
    assert_mib(&node["memory_peak_bytes"], 100.0);
    assert_near(&node["cpu_seconds"], 1.0, 0.2);
}

/// Needs an otherwise idle machine: while other labs modify cgroups, Slurm takes minutes to end this many jobs.
#[test]
#[ignore = "needs the lab"]
fn two_hundred_array_tasks_record_concurrently() {
    const TASK_COUNT: usize = 200;
    const MAX_FILE_COUNT: usize = 209;
    ROOT.run_script("scontrol update PartitionName=main OverSubscribe=FORCE:20").expect_success();
    let store = format!("store-concurrent-{}", std::process::id());
    // The tasks wait at a barrier, so that all of them start recording at the same time.
    let script = format!(
        "mkdir -p barrier-$SLURM_ARRAY_JOB_ID; cd barrier-$SLURM_ARRAY_JOB_ID; touch $SLURM_ARRAY_TASK_ID
        until set -- *; (($# >= {TASK_COUNT})); do sleep 3; done
        jobmeter record --store ~/{store}; work hold 20 sleep 8"
    );
    let job_id = ALICE.run_job(&format!("--array 1-{TASK_COUNT} --mem=55 --time=9 -o /dev/null"), &script);
    ROOT.run_script("scontrol update PartitionName=main OverSubscribe=NO").expect_success();
    for setup_command in ["true", "jobmeter sync --since 1d"] {
        let script = format!("export JOBMETER_STORE={store}; {setup_command} && jobmeter jobs {job_id} --format json");
        let tasks = ALICE.run_script(&script).parse_json();
        assert_eq!(collect_field(&tasks, "memory_peak_source"), json!(vec!["measured"; TASK_COUNT]));
        for task in tasks.as_array().unwrap() {
            assert_mib(&task["memory_peak_bytes"], 21.0);
        }
    }
    let file_count = ALICE.run_script(&format!("find {store}/recordings -type f")).expect_success().lines().count();
    assert!(file_count <= MAX_FILE_COUNT, "{file_count} recording files");
}

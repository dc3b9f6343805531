//! A job's state, exit code and output are the same with and without jobmeter.

use serde_json::Value;

use crate::harness::lab::{ALICE, DEFAULT_STORE, LAB_DIRECTORY, ROOT};
use crate::support::assert_mib;

/// The essential part of the error of a probe that reached the job and found too little free memory to stay.
const LOW_MEMORY_ERROR: &str = "memory limit";

/// Asserts that a `top` snapshot has `node_count` nodes without an error, and a `work` process on the first.
#[track_caller]
fn assert_attached(snapshot: &Value, node_count: usize) {
    let nodes = snapshot["jobs"][0]["nodes"].as_array().unwrap();
    assert_eq!(nodes.len(), node_count, "{snapshot}");
    assert!(nodes.iter().all(|node| node["error"].is_null() && node["memory_bytes"].is_number()), "{snapshot}");
    let is_workload =
        |process: &Value| process["command"].as_str().unwrap().split(' ').next().unwrap().ends_with("work");
    assert!(nodes[0]["processes"].as_array().unwrap().iter().any(is_workload), "{snapshot}");
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum RecordingStart {
    InJobScript,
    BeforeAllocation,
    AfterAllocation,
}

#[test]
#[ignore = "needs the lab"]
fn job_at_195_of_200_mib_survives_top_and_record() {
    for start in [RecordingStart::InJobScript, RecordingStart::BeforeAllocation, RecordingStart::AfterAllocation] {
        let first_line = if start == RecordingStart::InJobScript { "jobmeter record" } else { "" };
        let script = format!("{first_line}\nwork pause hold 195 pause sleep 5 touch && echo intact");
        let job_id = ALICE.run_job_until_pause("--mem=200", &script, 1);
        // With srun, unlike with the lab's ssh, the probe is charged to the job.
        let record_command = format!("PATH=$PROGRAMS/no-ssh:$PATH jobmeter record {job_id}");
        let top_arguments = format!("top {job_id} --once");

        assert_attached(&ALICE.query_json(&top_arguments), 1);
        if start == RecordingStart::BeforeAllocation {
            ALICE.run_script(&record_command).expect_success();
        }
        if start != RecordingStart::AfterAllocation {
            ALICE.wait_for_new_samples(DEFAULT_STORE, &job_id, 1);
        }
        ALICE.resume_job(&job_id);
        ALICE.wait_for_pause(&job_id, 1);

        // Known fault, see docs/recording.md: under Slurm 24.11, two concurrent probe steps exceed the free 5 MiB.
        let has_attached = start == RecordingStart::BeforeAllocation || {
            // This close to the limit a probe may decline to stay. Any other failure fails the test.
            let snapshot = ALICE.query_json(&top_arguments);
            match snapshot["jobs"][0]["nodes"][0]["error"].as_str() {
                Some(error) => assert!(error.contains(LOW_MEMORY_ERROR), "{start:?}: {snapshot}"),
                None => assert_attached(&snapshot, 1),
            }
            let output = ALICE.run_script(&record_command);
            let has_succeeded = output.exit_code == Some(0);
            assert!(has_succeeded || output.stderr.contains(LOW_MEMORY_ERROR), "{start:?}: {}", output.stderr);
            has_succeeded
        };

        ALICE.resume_job(&job_id);
        assert_eq!(ALICE.get_job_outcome(&job_id), "COMPLETED|0:0|0:0\nintact\n", "{start:?}");
        if has_attached || start != RecordingStart::AfterAllocation {
            let job = ALICE.query_json(&job_id);
            assert!(job["commands"].to_string().contains("\"work\""), "{start:?}: no recorded process in {job}");
            assert_mib(&job["memory_peak_bytes"], 195.0);
        }
    }
}

/// Starts `top`, sends `signal` to its process group after its first snapshot, and returns that snapshot.
fn interrupt_top(job_id: &str, signal: &str) -> Value {
    let script = format!(
        "set -m; : >top.jsonl; jobmeter top {job_id} --format jsonl >>top.jsonl &
        until (($(wc -l <top.jsonl))); do kill -0 $! || exit; sleep 0.1; done
        kill -{signal} -- -$!; wait; head -1 top.jsonl"
    );
    ALICE.run_script(&script).parse_json()
}

#[test]
#[ignore = "needs the lab"]
fn interrupted_top_and_unwritable_store_do_not_affect_the_job() {
    const FILE_SIZE_LIMIT_LINE: &str = "(trap '' XFSZ; ulimit -f 1; jobmeter record --interval 0.05)";
    let run_job = |first_line: &str, while_paused: &dyn Fn(&str)| {
        let script = format!("set -e\n{first_line}\nwork pause; srun work pause; echo done; exit 3");
        let job_id = ALICE.submit_job("-N2 -n2 --mem=200", &script);
        for process_count in [1, 2] {
            ALICE.wait_for_pause(&job_id, process_count);
            while_paused(&job_id);
            ALICE.resume_job(&job_id);
        }
        ALICE.get_job_outcome(&job_id)
    };
    let expected_outcome = run_job("", &|_| ());
    assert_eq!(expected_outcome, "FAILED|3:0|0:0\ndone\n");
    for first_line in ["jobmeter record --store /proc/none", FILE_SIZE_LIMIT_LINE] {
        let outcome = run_job(first_line, &|job_id| {
            if first_line == FILE_SIZE_LIMIT_LINE {
                ALICE.wait_for_success(&format!("find {DEFAULT_STORE} -name '{job_id}.cn*.rec' -size 1024c | grep ."));
            }
            for signal in ["INT", "KILL"] {
                assert_attached(&interrupt_top(job_id, signal), 2);
            }
        });
        assert_eq!(outcome, expected_outcome, "{first_line}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn full_disk_ends_only_the_recording() {
    let mount_point = LAB_DIRECTORY.join(format!("home/full-{}", std::process::id())).display().to_string();
    let mount_script = format!("mkdir {mount_point} && mount -t tmpfs -o size=16k,mode=777 none {mount_point}");
    ROOT.run_script_on("cn01", &mount_script).expect_success();
    let script = format!("set -e; jobmeter record --store {mount_point}/store --interval 0.01; work pause; echo done");
    let job_id = ALICE.run_job_until_pause("-w cn01 --mem=100", &script, 1);
    ROOT.wait_for_success_on("cn01", &format!("df --output=avail {mount_point} | grep -qw 0"));
    ALICE.wait_for_probe_exit();
    ALICE.resume_job(&job_id);
    let outcome = ALICE.get_job_outcome(&job_id);
    ROOT.run_script_on("cn01", &format!("umount -l {mount_point}")).expect_success();
    assert_eq!(outcome, "COMPLETED|0:0|0:0\ndone\n");
}

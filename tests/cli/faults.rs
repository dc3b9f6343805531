//! Scheduler failures, simulated with stand-in commands.

use std::time::{Duration, Instant};

use crate::harness::{TestHome, capture_output, record_pbs_job};

fn create_home_with_sacct(script: &str) -> TestHome {
    let home = TestHome::new();
    home.install_script("sacct", script);
    home
}

#[test]
fn sacct_failure_is_one_line_with_cause_and_remedy() {
    for (script, expected_text) in [
        ("echo 'Slurm accounting storage is disabled' >&2; exit 1", "jobmeter record"),
        ("echo 'sacct: error: Problem talking to the database: Connection refused' >&2; exit 1", "slurmdbd"),
        ("echo 'sacct: fatal: something new' >&2; exit 1", "something new"),
    ] {
        for command in ["job 1", "jobs", "usage", "sync"] {
            let message = create_home_with_sacct(script).run_command(command).expect_failure(1);
            assert!(message.contains(expected_text), "{command}: {message}");
        }
    }
    let message = create_home_with_sacct("echo 'sacct: warning: old' >&2").run_command("job 1").expect_failure(1);
    assert!(message.contains("job 1") && message.contains("not found"), "{message}");
}

#[test]
fn hanging_sacct_times_out() {
    let home = create_home_with_sacct("exec sleep 600");
    let start_time = Instant::now();
    let message = capture_output(home.build_command("job 1").env("JOBMETER_TIMEOUT", "1")).expect_failure(1);
    assert!(message.contains("sacct") && message.contains("JOBMETER_TIMEOUT"), "{message}");
    assert!(start_time.elapsed() < Duration::from_secs(500));
}

#[test]
fn failed_sync_window_is_not_marked_as_covered() {
    let home = create_home_with_sacct("echo 'sacct: error: lost the connection' >&2; exit 1");
    home.run_command("sync --since 2025-03-01 --until 2025-03-02").expect_failure(1);
    assert!(!home.get_path("store/coverage").exists());
}

#[test]
fn record_fails_silently_inside_job() {
    let home = TestHome::new();
    let mut command = home.write_file("store", "a file in place of the store directory").build_command("record");
    command.env("SLURM_JOB_ID", "5").env("SLURM_JOB_NODELIST", "n1").env("SLURMD_NODENAME", "n1");
    let output = capture_output(&mut command);
    assert_eq!((output.exit_code, output.stdout + &output.stderr), (Some(0), String::new()));
    assert!(home.run_command("record").expect_failure(2).contains("job script"));
}

#[test]
fn record_detects_script_exit_before_pbs_reports_session_id() {
    let job = record_pbs_job(&TestHome::new(), "alice", "sleep 1");
    assert_eq!(job["memory_peak_source"], "measured");
    assert_ne!(job["state"], "RUNNING");
}

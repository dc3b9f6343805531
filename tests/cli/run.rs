//! `run`, on programs of known size.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{TestHome, capture_output};
use crate::support::{CommandOutput, assert_mib, assert_near, get_examples_directory};

fn build_shell_command(home: &TestHome, script: &str) -> Command {
    let mut command = home.build_command("run --interval 5 --output report.json -- /bin/sh -c");
    command.arg(script).env("PATH", format!("{}:/usr/bin:/bin", get_examples_directory().display()));
    command
}

fn read_report(home: &TestHome) -> Value {
    serde_json::from_slice(&std::fs::read(home.get_path("report.json")).unwrap()).unwrap()
}

fn measure_script(script: &str) -> Value {
    let home = TestHome::new();
    capture_output(&mut build_shell_command(&home, script)).expect_success();
    read_report(&home)
}

#[test]
fn memory_spike_shorter_than_interval_is_measured() {
    for script in ["work sleep 0.2 hold 400 free sleep 0.3", "work hold 400; sleep 0.2"] {
        assert_mib(&measure_script(script)["memory_peak_bytes"], 400.0);
    }
}

#[test]
fn memory_shared_by_five_processes_counts_once() {
    for script in ["work share 300 fork 4 touch sleep 1", "work hold 300 fork 4 touch sleep 1"] {
        assert_mib(&measure_script(script)["memory_peak_bytes"], 300.0);
    }
}

#[test]
fn page_cache_is_excluded() {
    let report = measure_script("work hold 100 cache 1000");
    assert_mib(&report["memory_peak_bytes"], 100.0);
    assert_mib(&report["memory_peak_at_most_bytes"], 100.0);
    assert_eq!(json!([report["memory_peak_source"], report["memory_peak_includes_cache"]]), json!(["measured", false]));
}

#[test]
fn only_concurrent_peaks_are_summed() {
    assert_mib(&measure_script("work fork 3 hold 100 sleep 3")["memory_peak_bytes"], 400.0);
    assert_mib(&measure_script("work hold 100 sleep 0.1; work hold 100 sleep 0.1")["memory_peak_bytes"], 100.0);
}

#[test]
fn cpu_time_includes_short_lived_children() {
    let home = TestHome::new();
    let times =
        CommandOutput::from(build_shell_command(&home, "work children 400; times").output().unwrap()).expect_success();
    let expected_seconds = times
        .split_whitespace()
        .map(|time| time.trim_start_matches("0m").trim_end_matches('s').parse::<f64>().unwrap())
        .sum();
    assert!(expected_seconds > 0.75);
    assert_near(&read_report(&home)["cpu_seconds"], expected_seconds, 0.1);
}

#[test]
fn major_page_faults_equal_the_kernels_count() {
    let home = TestHome::new();
    let output = capture_output(&mut build_shell_command(&home, "work fault 600; work fault 400")).expect_success();
    let expected_count: f64 = output.lines().map(|line| line.parse::<f64>().unwrap()).sum();
    // The shell's own faults are not printed.
    assert_near(&read_report(&home)["major_page_faults"], expected_count, 50.0);
}

#[test]
fn cpu_time_includes_daemonized_child() {
    // cat runs until the daemon closes the write end of the pipe.
    assert_near(&measure_script("work daemon 1 burn 1 | cat; sleep 0.1")["cpu_seconds"], 1.0, 0.1);
}

#[test]
fn standard_streams_and_exit_status_are_forwarded() {
    let home = TestHome::new();
    let mut child = build_shell_command(&home, "cat; echo oops >&2; exit 7")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"hello").unwrap();
    let output = CommandOutput::from(child.wait_with_output().unwrap());
    assert_eq!(
        (output.exit_code, output.stdout.as_str(), output.stderr.as_str(), &read_report(&home)["exit_code"]),
        (Some(7), "hello", "oops\n", &json!(7))
    );
    assert_eq!(build_shell_command(&home, "kill -USR1 $$").status().unwrap().signal(), Some(libc::SIGUSR1));
    assert!(home.run_command("run -- no-such-program").expect_failure(127).contains("no-such-program"));
    let output = home.run_command("run -- /bin/sh -c :");
    assert!(output.stdout.is_empty() && output.stderr.contains("Memory"));
}

#[test]
fn signal_is_forwarded_exactly_once() {
    let home = TestHome::new();
    let script = "trap 'echo caught; kill $!; exit 3' TERM; sleep 20 >&- & echo ready; wait";
    let mut child = build_shell_command(&home, script).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
    assert_eq!((lines.collect::<Vec<_>>(), child.wait().unwrap().code()), (vec!["caught".to_owned()], Some(3)));
}

#[test]
fn only_visible_gpus_are_measured() {
    let home = TestHome::new();
    home.write_file("libnvidia-ml.so.1", std::fs::read(get_examples_directory().join("libstand_in_nvml.so")).unwrap());
    let measure_with_gpus = |visible_devices: &str| {
        let mut command = build_shell_command(&home, "echo $$ > pid; exec work sleep 3.2");
        command
            .env("LD_LIBRARY_PATH", home.get_path(""))
            .env("STAND_IN_NVML_PID", home.get_path("pid"))
            .env("CUDA_VISIBLE_DEVICES", visible_devices);
        capture_output(&mut command).expect_success();
        read_report(&home)
    };
    let one_gpu = measure_with_gpus("1");
    assert_eq!(json!([one_gpu["gpu_utilization"], one_gpu["gpu_memory_peak_bytes"]]), json!([0.8, 3u64 << 30]));
    let two_gpus = measure_with_gpus("0,1");
    assert_eq!(two_gpus["gpu_utilization"], 0.4);
    assert!(two_gpus["verdicts"].to_string().contains("1 of its 2 GPUs stood idle"), "{two_gpus}");
    assert_eq!(measure_script("CUDA_VISIBLE_DEVICES=0 work sleep 0.1")["gpu_utilization"], Value::Null);
}

//! The probe on a cgroup v2 kernel, in a virtual machine without Slurm. The guest script creates Slurm's cgroups.
//!
//! The guest counts the time for which the host deschedules it as CPU time, so this needs an otherwise idle machine.

use std::process::Command;

use serde_json::Value;

use crate::support::{self, CommandOutput, assert_mib, assert_near};

const GUEST_SCRIPT: &str = r#"#!/bin/sh
export HOME=/tmp SLURM_JOB_NODELIST=n1 SLURMD_NODENAME=n1 SLURM_JOB_CPUS_PER_NODE=2
# run_job JOB_ID MEMORY_LIMIT SCRIPT
run_job() {
    cgroup=/sys/fs/cgroup
    for name in system.slice slurmstepd.scope job_$1 step_batch user task_0; do
        echo '+cpu +memory' > $cgroup/cgroup.subtree_control
        cgroup=$cgroup/$name; mkdir -p $cgroup
        [ $name != job_$1 ] || echo $2 > $cgroup/memory.max
    done
    SLURM_JOB_ID=$1 sh -c "echo \$\$ > $cgroup/cgroup.procs; jobmeter record; $3; exit 0"
    while pidof jobmeter-probe > /dev/null; do sleep 0.2; done
    jobmeter $1 --offline --format jsonl
}
cd /tmp
run_job 1 600M 'sleep 2; work hold 300; sleep 2'
run_job 2 600M 'work share 200 fork 4 touch sleep 4'
run_job 3 600M 'work daemon 1 burn 3 | cat'
run_job 4 100M 'work hold 300'
"#;

#[test]
#[ignore = "needs QEMU"]
fn jobs_are_recorded_on_a_cgroup_v2_kernel() {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, GUEST_SCRIPT).unwrap();
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/lab/cgroup2-vm"))
        .arg("--add")
        .arg(support::get_binary_path())
        .arg("--add")
        .arg(support::get_examples_directory().join("work"))
        .arg(script.path())
        .env("CGROUP2_VM_TIMEOUT", "600")
        .output()
        .unwrap();
    let stdout = CommandOutput::from(output).expect_success();
    let jobs: Vec<Value> = stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_mib(&jobs[0]["memory_peak_bytes"], 300.0);
    assert_mib(&jobs[1]["memory_peak_bytes"], 200.0);
    // Under emulation, process startup adds about 0.3 s of CPU time.
    assert_near(&jobs[2]["cpu_seconds"], 3.3, 0.4);
    assert_mib(&jobs[3]["memory_peak_bytes"], 100.0);
}

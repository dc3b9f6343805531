//! `top` on running jobs.

use serde_json::{Value, json};

use crate::harness::lab::{ALICE, CAROL, COMPUTE_NODES};
use crate::support::{assert_mib, assert_near, collect_field};

fn find_workload(node: &Value) -> &Value {
    let mut processes = node["processes"].as_array().unwrap().iter();
    let workload = processes.find(|process| process["command"].as_str().unwrap().starts_with("work "));
    workload.unwrap_or_else(|| panic!("no `work` process in {node}"))
}

#[test]
#[ignore = "needs the lab"]
fn processes_have_their_node_cpu_and_memory_through_srun_or_ssh() {
    const BUSY_RANK: u32 = 1;
    let rank_script = format!(
        "exec work hold $((100 + 100 * SLURM_PROCID)) pause $([ $SLURM_PROCID = {BUSY_RANK} ] && echo burn || echo sleep) 300"
    );
    let job_id = ALICE.run_job_until_pause("-N3 -n3 --mem=500", &format!("srun bash -c '{rank_script}'"), 3);
    ALICE.resume_job(&job_id);
    ALICE.wait_for_success_on(COMPUTE_NODES[BUSY_RANK as usize], "pgrep --runstates R -x work");
    for mock_directory in ["no-ssh", "no-srun"] {
        let script = format!("PATH=$PROGRAMS/{mock_directory}:$PATH jobmeter top {job_id} --once --format json");
        let nodes = &ALICE.run_script(&script).parse_json()["jobs"][0]["nodes"];
        assert_eq!(collect_field(nodes, "name"), json!(["cn01", "cn02", "cn03"]));
        for (node, rank) in nodes.as_array().unwrap().iter().zip(0..) {
            let workload = find_workload(node);
            assert_mib(&workload["memory_bytes"], f64::from(100 + 100 * rank));
            assert_mib(&node["memory_bytes"], f64::from(102 + 100 * rank));
            if rank == BUSY_RANK {
                // The lab's nodes share the machine's cores.
                assert_near(&workload["cpus_used"], 0.6, 0.5);
            } else {
                assert_near(&workload["cpus_used"], 0.0, 0.02);
            }
        }
    }
    let script = format!("PATH=$PROGRAMS/no-ssh:$PROGRAMS/no-srun:$PATH jobmeter top {job_id}");
    let report = ALICE.run_script(&script).expect_success();
    assert!(report.contains("No node could be reached"), "{report}");
    assert!(report.lines().any(|line| line.contains("cn[01-03]") && line.contains("refused")), "{report}");
    let script = format!("jobmeter top {job_id} --format jsonl --interval 0.3 | head -3; scancel {job_id}");
    let snapshots = ALICE.run_script(&script).expect_success();
    assert_eq!(snapshots.lines().filter(|line| serde_json::from_str::<Value>(line).is_ok()).count(), 3);
}

#[test]
#[ignore = "needs the lab"]
fn interactive_screen_shows_processes_and_restores_the_terminal() {
    let job_id = CAROL.run_job_until_pause("--mem=200", "work hold 50 pause", 1);
    // The socket is in the home directory, since all labs share /tmp.
    let tmux = format!("tmux -S ~/tmux-{job_id}");
    let run_tmux = |arguments: &str| CAROL.run_script(&format!("{tmux} {arguments}")).expect_success();
    let wait_for_text = |text: &str| CAROL.wait_for_success(&format!("{tmux} capture-pane -p | grep -q '{text}'"));
    let session_script = "before=$(stty -g); jobmeter top; [ $before = $(stty -g) ] && echo restored; sleep 60";
    run_tmux(&format!("new -d -x 80 -y 24 '{session_script}' >&- 2>&-"));
    wait_for_text("work hold 50");
    run_tmux("resize-window -x 120 -y 40");
    wait_for_text("THREADS");
    CAROL.run_script("pkill -TERM -u carol -f '^jobmeter top'").expect_success();
    wait_for_text("restored");
    run_tmux("kill-server");
    CAROL.wait_for_success(&format!(
        "sacct -nP -j {job_id} -o jobname,state | grep -x 'jobmeter-probe|COMPLETED' && scancel {job_id}"
    ));
}

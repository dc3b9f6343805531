//! Starts and stops a site's server and agents in the lab, as `docs/site.md` sets them up.

use serde_json::Value;

use super::lab::{ALICE, COMPUTE_NODES, LAB_DIRECTORY, ROOT};

pub const SERVER_STORE: &str = "/var/spool/jobmeter-site";
pub const AGENT_SPOOL: &str = "/var/spool/jobmeter";

/// Dropping it stops the server, the agents and the monitoring systems, and removes their files.
pub struct Site;

/// Runs the `ExecStart` command of a systemd unit, since the lab has no systemd.
fn start_unit(unit: &str, node: &str) {
    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/bin/")).unwrap();
    let command = command.replace("/var/lib/jobmeter", SERVER_STORE);
    let log_path = LAB_DIRECTORY.join(format!("log/jobmeter-{node}.log"));
    ROOT.run_script_on(node, &format!("setsid -f {command} </dev/null &>>{}", log_path.display())).expect_success();
}

impl Site {
    /// Writes the configuration file, and starts nothing.
    pub fn with_config(config: &str) -> Self {
        ROOT.run_script(&format!("cat >/etc/jobmeter/config.toml <<'END'\n{config}\nEND")).expect_success();
        Self
    }

    pub fn start_all() -> Self {
        let site = Self::with_config("server = 'https://head:9443'");
        site.start_server();
        site.start_agents();
        site
    }

    pub fn start_server(&self) {
        start_unit(include_str!("../../../packaging/jobmeter-server.service"), "head");
        ALICE.wait_for_success("jobmeter login");
    }

    pub fn start_agent(&self, node: &str) {
        start_unit(include_str!("../../../packaging/jobmeter-agent.service"), node);
    }

    pub fn start_agents(&self) {
        for node in COMPUTE_NODES {
            self.start_agent(node);
        }
    }

    /// Sends SIGKILL to the server or agent on `node`, and waits for its exit.
    pub fn kill_daemon(&self, node: &str) {
        ROOT.wait_for_success_on(node, "! pkill -9 -f '^jobmeter (agent|serve)'");
    }

    /// Waits until the job has ended and the server has acknowledged all its samples, then queries it.
    pub fn query_ended_job(&self, job_id: &str) -> Value {
        ALICE.wait_for_job_end(job_id);
        for node in COMPUTE_NODES {
            // An agent closes a job's cgroup files only after it has spooled the last sample.
            let script = format!(
                "! ls -l /proc/$(pgrep -f '^jobmeter agent')/fd | grep -w job_{job_id} && [ -z \"$(ls {AGENT_SPOOL})\" ]"
            );
            ROOT.wait_for_success_on(node, &script);
        }
        let output = ALICE.run_script(&format!("jobmeter {job_id} --format json"));
        assert_eq!(output.stderr, "");
        output.parse_json()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let cleanup_script = format!(
            "while pkill -9 -f '^(jobmeter (agent|serve)|prometheus|victoria-metrics)'; do sleep 0.1; done
            rm -rf /etc/jobmeter/* {AGENT_SPOOL} {SERVER_STORE}; ip link set eth0 up"
        );
        for node in COMPUTE_NODES.iter().chain(&["head"]) {
            ROOT.run_script_on(node, &cleanup_script);
        }
    }
}

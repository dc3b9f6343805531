//! A site with a server, an agent on each node, and real MUNGE.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::harness::frames::{find_chunks, find_frames};
use crate::harness::lab::{ALICE, BOB, CAROL, LAB_DIRECTORY, ROOT, User};
use crate::harness::site::{AGENT_SPOOL, SERVER_STORE, Site};
use crate::support::{assert_mib, assert_near, collect_field, wait_until};

const LOGIN_ROUTE: &str = "/v1/login";
const REPORT_ROUTE: &str = "/v1/samples";
const QUERY_ROUTE: &str = "/v1/query";

/// Logs in to the dashboard, and returns the concatenated responses for the space-separated `paths`.
fn fetch_pages(user: User, paths: &str) -> String {
    let curl = "curl -s --cacert /etc/jobmeter/server.pem -b cookies -c cookies";
    let script =
        format!("{curl} -f \"$(jobmeter login)\" && for path in {paths}; do {curl} https://head:9443$path; done");
    user.run_script(&script).expect_success()
}

fn count_idle_workloads(snapshot: &Value) -> usize {
    const MAX_IDLE_CPUS: f64 = 0.02;
    let nodes = snapshot["jobs"][0]["nodes"].as_array().into_iter().flatten();
    let processes = nodes.filter_map(|node| node["processes"].as_array()).flatten();
    let is_idle = |process: &Value| process["cpus_used"].as_f64().is_some_and(|cpus| cpus < MAX_IDLE_CPUS);
    processes.filter(|process| process["command"] == "work" && is_idle(process)).count()
}

#[test]
#[ignore = "needs the lab"]
fn unmodified_job_is_measured_and_visible_only_to_authorized_users() {
    const JOB_NAME: &str = "private-name";
    let can_see_job = |user, paths: &str| fetch_pages(user, paths).contains(JOB_NAME);
    ROOT.run_script("sacctmgr -i add coordinator account=physics names=carol");
    let site = Site::start_all();
    let mentions_agents = |command| ALICE.run_script(command).expect_success().contains("agents record jobs");
    assert!(mentions_agents("jobmeter doctor"));
    assert!(!mentions_agents("jobmeter doctor --server none"));

    let script = "srun work hold 100 burn 1 pause; work hold 800; sleep 5";
    let job_id = ALICE.run_job_until_pause(&format!("-J {JOB_NAME} -N3 -n6 --mem=1500"), script, 6);
    wait_until("top shows 6 idle ranks", || {
        count_idle_workloads(&ALICE.query_json(&format!("top {job_id} --once"))) == 6
    });
    let paths = format!("/running /running/{job_id} /api/top");
    assert_eq!([ALICE, BOB].map(|user| can_see_job(user, &paths)), [true, false]);
    assert!(!BOB.run_script("jobmeter top --all-users --once").expect_success().contains(JOB_NAME));

    ALICE.resume_job(&job_id);
    ALICE.wait_for_job_purge(&job_id);
    let job = site.query_ended_job(&job_id);
    assert_mib(&job["memory_peak_bytes"], 800.0);
    assert_eq!(job["memory_peak_source"], "measured");
    assert_eq!(collect_field(&job["nodes"], "cpus_source"), json!(["recorded", "recorded", "recorded"]));
    for node in job["nodes"].as_array().unwrap().iter().skip(1) {
        let cpu_count = node["cpus"].as_f64().unwrap();
        assert_near(&node["cpu_seconds"], cpu_count, 0.25);
        assert_mib(&node["memory_peak_bytes"], 100.0 * cpu_count);
    }
    assert!(ALICE.run_script(&format!("jobmeter {job_id}")).expect_success().contains("Memory │"));
    assert!(!ALICE.run_script(&format!("sacct -j {job_id} -o jobname%30")).expect_success().contains("probe"));
    let jobs = ALICE.query_json(&format!("jobs --name {JOB_NAME}"));
    assert_mib(&jobs.as_array().unwrap().last().unwrap()["memory_peak_bytes"], 800.0);

    let paths = format!(
        "/jobs /jobs/{job_id} /api/jobs/{job_id} '/api/jobs?format=csv' '/waste?by=kind' '/advice?user=alice' /metrics"
    );
    assert_eq!([ALICE, BOB, CAROL, ROOT].map(|user| can_see_job(user, &paths)), [true, false, true, true]);
    let error = BOB.run_script(&format!("jobmeter {job_id}")).expect_failure(1);
    assert!(error.contains("not yours"), "{error}");
    assert!(!BOB.run_script("jobmeter jobs -a; jobmeter usage --by user").expect_success().contains("alice"));
    ROOT.run_script("sacctmgr -i remove coordinator account=physics names=carol");

    site.kill_daemon("head");
    let fallback_output = ALICE.run_script(&format!("jobmeter {job_id} --format json"));
    assert!(fallback_output.stderr.contains("the scheduler"), "{}", fallback_output.stderr);
    assert_eq!(fallback_output.parse_json()["state"], "COMPLETED");
}

#[test]
#[ignore = "needs the lab"]
fn munge_credential_authenticates_one_request_and_only_root_may_report() {
    let _site = Site::start_all();
    let script = format!(
        r#"
        # sign_request ROUTE BODY
        sign_request() {{
            printf "$(printf 'jobmeter\nPOST\n%s\n%s' "$1" "$2" | sha256sum | cut -c-64 | sed 's/../\\x&/g')" | munge
        }}
        # send_request CREDENTIAL ROUTE BODY
        send_request() {{
            curl -s -o /dev/null -w '%{{http_code}} ' --cacert /etc/jobmeter/server.pem \
                -H "authorization: Munge $1" -H "jobmeter-protocol: 2" --data-binary "$3" https://head:9443$2
        }}
        credential=$(sign_request {LOGIN_ROUTE} '')
        send_request $credential {LOGIN_ROUTE} ''
        send_request $credential {LOGIN_ROUTE} ''
        send_request $(sign_request {LOGIN_ROUTE} '') {LOGIN_ROUTE} other
        send_request $(sign_request {LOGIN_ROUTE} '' | tr A-M B-N | sed s/^NUNHF/MUNGE/) {LOGIN_ROUTE} ''
        send_request $(sign_request {REPORT_ROUTE} invalid) {REPORT_ROUTE} invalid
        head -c 5000000 /dev/zero | send_request $(sign_request {QUERY_ROUTE} '') {QUERY_ROUTE} @-
        curl -s -o /dev/null -w '%{{http_code}}' http://head:9443/ || true"#
    );
    // Valid, replayed, other body, corrupted credential, malformed report, oversized body, no TLS.
    assert_eq!(BOB.run_script(&script).expect_success(), "200 401 401 401 403 413 000");
    assert_eq!(ROOT.run_script(&script).expect_success(), "200 401 401 401 400 413 000");
}

/// Returns the contents of the files below a node-local `directory` whose names match `pattern`, in order of name.
fn read_node_files(node: &str, directory: &str, pattern: &str) -> Vec<Vec<u8>> {
    let copy = tempfile::tempdir_in(LAB_DIRECTORY.join("home/root")).unwrap();
    // The copy fails if a file is removed meanwhile.
    let script = format!("find {directory} -type f -name '{pattern}' -exec cp -t {} {{}} +", copy.path().display());
    ROOT.wait_for_success_on(node, &script);
    let mut paths: Vec<_> = copy.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    // Spool files are numbered without padding.
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    paths.iter().map(|path| std::fs::read(path).unwrap()).collect()
}

/// Returns the server's recordings of a job: one for each agent process that measured it.
fn read_stored_recordings(job_id: &str) -> Vec<Vec<u8>> {
    read_node_files("head", SERVER_STORE, &format!("{job_id}.*.agent.rec"))
}

fn read_spooled_chunks(node: &str) -> Vec<Vec<u8>> {
    read_node_files(node, AGENT_SPOOL, "*").iter().flat_map(|file| find_chunks(file)).collect()
}

/// Waits until an agent that cannot reach the server has spooled 3 more chunks, so that it has sampled the paused job.
fn wait_for_spooled_samples(node: &str) {
    let expected_count = read_spooled_chunks(node).len() + 3;
    wait_until("the agent spools 3 chunks", || read_spooled_chunks(node).len() >= expected_count);
}

/// Asserts that each of `chunks` occurs exactly once in `recording`, in the same order.
#[track_caller]
fn assert_stored_once_in_order(recording: &[u8], chunks: &[Vec<u8>]) {
    let find_offset = |(index, chunk): (usize, &Vec<u8>)| {
        let offsets: Vec<_> = (0..recording.len()).filter(|&offset| recording[offset..].starts_with(chunk)).collect();
        assert_eq!(offsets.len(), 1, "chunk {index} of {} is stored at the offsets {offsets:?}", chunks.len());
        offsets[0]
    };
    let offsets: Vec<_> = chunks.iter().enumerate().map(find_offset).collect();
    assert!(offsets.is_sorted_by(|a, b| a < b), "chunks are stored out of order: {offsets:?}");
}

/// Asserts that no sample is stored twice. Other frames may repeat, but of two adjacent frames one is unique.
#[track_caller]
fn assert_no_duplicate_samples(recording: &[u8]) {
    let frames = find_frames(recording);
    let mut seen_pairs = HashSet::new();
    for (index, pair @ [frame, next_frame]) in frames.array_windows().enumerate() {
        assert!(frame != next_frame && seen_pairs.insert(pair), "frame {index} of {} is a duplicate", frames.len());
    }
}

#[test]
#[ignore = "needs the lab"]
fn killed_server_killed_agent_and_network_outage_lose_no_samples() {
    const NODE: &str = "cn02";
    let site = Site::start_all();
    let script = "work burn 1 pause; work hold 600 burn 1 pause; work burn 1 pause; work burn 1 pause; sleep 2";
    let job_id = ALICE.run_job_until_pause(&format!("-w {NODE} --mem=1500"), script, 1);
    let run_to_next_pause = || {
        ALICE.resume_job(&job_id);
        ALICE.wait_for_pause(&job_id, 1);
    };
    ROOT.wait_for_new_samples(SERVER_STORE, &job_id, 1);
    site.kill_daemon("head");
    let acknowledged_bytes = find_frames(&read_stored_recordings(&job_id)[0]).concat();
    run_to_next_pause();
    wait_for_spooled_samples(NODE);
    site.kill_daemon(NODE);
    let first_agent_chunks = read_spooled_chunks(NODE);
    run_to_next_pause();
    site.start_server();
    ROOT.run_script_on(NODE, "ip link set eth0 down").expect_success();
    site.start_agent(NODE);
    run_to_next_pause();
    wait_for_spooled_samples(NODE);
    let second_agent_chunks = read_spooled_chunks(NODE).split_off(first_agent_chunks.len());
    ROOT.run_script_on(NODE, "ip link set eth0 up").expect_success();
    ALICE.resume_job(&job_id);

    let job = site.query_ended_job(&job_id);
    assert_mib(&job["memory_peak_bytes"], 600.0);
    let accounted_job = ALICE.query_json(&format!("{job_id} --server none"));
    assert_near(&job["cpu_seconds"], accounted_job["cpu_seconds"].as_f64().unwrap(), 0.3);
    let (first_agent_recordings, second_agent_recordings): (Vec<_>, Vec<_>) =
        read_stored_recordings(&job_id).into_iter().partition(|recording| recording.starts_with(&acknowledged_bytes));
    assert_eq!([first_agent_recordings.len(), second_agent_recordings.len()], [1, 1]);
    for (recording, chunks) in
        [(&first_agent_recordings[0], first_agent_chunks), (&second_agent_recordings[0], second_agent_chunks)]
    {
        assert_stored_once_in_order(recording, &chunks);
        assert_no_duplicate_samples(recording);
    }
}

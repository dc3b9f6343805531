//! A site server with a key file. Recordings reach it from a real agent that sends a spool fixture.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{
    BASE_TIME, ChildGuard, PROXY_SECRET, SACCT_HEADER, Site, TestHome, capture_output, format_sacct_rows, list_files,
};
use crate::support::{CommandOutput, collect_field, get_binary_path, wait_until};

/// Starts a site with two jobs: job 1 is alice's, in the account that carol coordinates, and job 2 is bob's.
fn start_site() -> Site {
    let alice_rows =
        format_sacct_rows("1", "hidden-name", "alice", BASE_TIME, 600, 100).replace("|lab|", "|hidden-account|");
    let bob_rows = format_sacct_rows("2", "own", "bob", BASE_TIME, 600, 100);
    let home = TestHome::new();
    home.write_file("jobs.txt", [SACCT_HEADER, &alice_rows, &bob_rows].concat());
    home.run_command("import jobs.txt").expect_success();
    Site::start(home)
}

/// Starts an agent that reports to `server_url` and whose spool is `tests/data/spool-format-1/{spool_fixture}`.
/// The user namespace gives it uid 0, which it requires. The PID namespace hides this machine's jobs from it.
fn start_agent(site: &Site, spool_fixture: &str, server_url: &str) -> ChildGuard {
    // The previous agent may still hold the lock on its directory.
    if site.home.get_path("spool").exists() {
        std::fs::remove_dir_all(site.home.get_path("spool")).unwrap();
    }
    site.home.copy_fixture(&format!("spool-format-1/{spool_fixture}"), "spool");
    let namespace_options = ["--map-root-user", "--pid", "--mount-proc", "--kill-child"];
    let build_unshare = || {
        let mut command = site.home.build_process("/usr/bin/unshare");
        command.args(namespace_options).arg(get_binary_path()).env("JOBMETER_CONFIG", "config.toml");
        command
    };
    // Fails with unshare's message where user namespaces are disabled.
    capture_output(build_unshare().arg("--version")).expect_success();
    let mut agent = build_unshare();
    agent.args(["agent", "--node", "n1", "--server", server_url]).stderr(Stdio::null());
    ChildGuard(agent.spawn().unwrap())
}

/// Runs an agent until the server has acknowledged its whole spool.
fn deliver_spool(site: &Site, spool_fixture: &str) {
    let _agent = start_agent(site, spool_fixture, site.server.get_origin());
    wait_until("the agent's spool is empty", || list_files(&site.home.get_path("spool")).is_empty());
}

/// An HTTP request as a client or an agent sent it.
#[derive(Clone)]
struct RawRequest {
    /// The request line and the headers, with the empty line that ends them.
    head: String,
    body: Vec<u8>,
}

impl RawRequest {
    /// Calls `start_process` with the URL of a local listener, and returns the first request to that listener.
    fn capture(start_process: impl FnOnce(&str) -> ChildGuard) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let _process = start_process(&format!("http://{}", listener.local_addr().unwrap()));
        let mut connection = None;
        wait_until("the process connects", || {
            connection = listener.accept().ok();
            connection.is_some()
        });
        let mut reader = BufReader::new(connection.unwrap().0);
        let mut request = Self { head: String::new(), body: Vec::new() };
        while !request.head.ends_with("\r\n\r\n") {
            assert_ne!(reader.read_line(&mut request.head).unwrap(), 0, "incomplete request: {}", request.head);
        }
        request.body.resize(request.get_content_length().parse().unwrap(), 0);
        reader.read_exact(&mut request.body).unwrap();
        request
    }

    fn get_path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    fn get_content_length(&self) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap()
    }

    #[track_caller]
    fn replace_in_head(&self, old: &str, new: &str) -> Self {
        assert!(self.head.contains(old), "{old:?} is not in {}", self.head);
        Self { head: self.head.replacen(old, new, 1), body: self.body.clone() }
    }

    /// Sends the request to the site's server and returns the response status.
    fn send_to(&self, site: &Site) -> u16 {
        let mut socket = TcpStream::connect(site.server.get_origin().strip_prefix("http://").unwrap()).unwrap();
        socket.write_all(&[self.head.as_bytes(), &self.body].concat()).unwrap();
        let mut status_line = String::new();
        BufReader::new(socket).read_line(&mut status_line).unwrap();
        status_line.split(' ').nth(1).unwrap().parse().unwrap()
    }
}

#[test]
fn every_route_shows_only_jobs_visible_to_user() {
    let site = start_site();
    deliver_spool(&site, "first-part");
    for (user, expected_ids) in [
        ("alice", json!(["1"])),
        ("bob", json!(["2"])),
        ("carol", json!(["1"])),
        ("dora", json!(["1", "2"])),
        ("eve", json!([])),
    ] {
        let client_jobs = site.run_command(user, "jobs -a --since 2025-01-01 --format json").parse_json();
        assert_eq!(collect_field(&client_jobs, "id"), expected_ids, "{user}");
        let api_jobs = site.server.fetch_json("/api/jobs", &site.log_in(user));
        assert_eq!(collect_field(&api_jobs, "id"), expected_ids, "{user}");
    }
    let [bob_token, admin_token] = ["bob", "dora"].map(|user| site.log_in(user));
    let reveals_job_1 =
        |body: &str| ["hidden-", ">alice", "\"alice\"", ",alice"].iter().any(|text| body.contains(text));
    for path in [
        "/jobs",
        "/jobs/1",
        "/jobs?search=1",
        "/jobs?search=*name",
        "/api/jobs/1",
        "/api/jobs?format=csv",
        "/usage?by=user",
        "/api/usage",
        "/api/usage?by=user&format=jsonl",
        "/waste",
        "/api/waste?by=kind",
        "/advice?user=",
        "/advice/1",
        "/api/advise?all-users",
    ] {
        let is_revealed = [&bob_token, &admin_token].map(|token| reveals_job_1(&site.server.fetch_text(path, token).1));
        assert_eq!(is_revealed, [false, true], "{path}");
        assert_eq!(site.server.fetch_text(path, "").0, 401);
    }
    for (arguments, private_text) in [
        ("job 1", "hidden-"),
        ("jobs 1 2", "hidden-"),
        ("seff 1", "alice"),
        ("usage --since 2025-03-01 --until 2025-04-01", "hidden-"),
        ("waste --by kind --since 2025-03-01", "hidden-"),
        ("advise -a --since 2025-03-01", "hidden-"),
    ] {
        let reveals_text = |output: CommandOutput| (output.stdout + &output.stderr).contains(private_text);
        let is_revealed = ["bob", "dora"].map(|user| reveals_text(site.run_command(user, arguments)));
        assert_eq!(is_revealed, [false, true], "{arguments}");
    }
    // A hidden job must be indistinguishable from one that does not exist.
    assert_eq!(
        site.server.fetch_text("/api/jobs/1", &bob_token).1.replace('1', "9"),
        site.server.fetch_text("/api/jobs/9", &bob_token).1
    );
}

#[test]
fn proxy_user_header_requires_proxy_secret() {
    let site = start_site();
    let get_status = |headers: &[(&str, &str)]| site.server.send_request("/api/jobs/1", headers).status().as_u16();
    let [alice, bob] = ["alice", "bob"].map(|user| ("x-remote-user", user));
    let [secret, wrong_secret] = [PROXY_SECRET, "guess"].map(|value| ("jobmeter-proxy-secret", value));
    assert_eq!([get_status(&[alice, secret]), get_status(&[bob, secret])], [200, 404]);
    assert_eq!([get_status(&[alice]), get_status(&[alice, wrong_secret]), get_status(&[alice, bob, secret])], [401; 3]);
}

#[test]
fn forged_replayed_oversized_or_malformed_request_is_rejected() {
    let site = start_site();
    let capture_report = |spool_fixture| RawRequest::capture(|url| start_agent(&site, spool_fixture, url));
    let login = RawRequest::capture(|url| {
        let mut client = site.build_command("bob", "login");
        ChildGuard(client.env("JOBMETER_SERVER", url).stderr(Stdio::null()).spawn().unwrap())
    });
    let report = capture_report("first-part");
    assert_eq!([report.send_to(&site), report.send_to(&site)], [200, 401], "replayed report");

    let mut modified_report = capture_report("first-part");
    *modified_report.body.last_mut().unwrap() ^= 1;
    assert_eq!(modified_report.send_to(&site), 401);
    assert_eq!(capture_report("first-part").replace_in_head(report.get_path(), login.get_path()).send_to(&site), 401);
    let oversized_report = capture_report("first-part").replace_in_head("content-length: ", "content-length: 99999");
    assert_eq!(oversized_report.send_to(&site), 413);
    assert_eq!(capture_report("invalid-node").send_to(&site), 400);

    // The credential starts with the user name in base64: bob is replaced with root.
    assert_eq!(login.replace_in_head("Key Ym9i.", "Key cm9vdA.").send_to(&site), 401);
    assert_eq!(login.replace_in_head(login.get_path(), report.get_path()).send_to(&site), 403);
}

#[test]
fn client_refuses_unencrypted_connection_beyond_loopback() {
    let site = start_site();
    // 0.0.0.0 is not a loopback address, yet a connection to it would reach only this test's server.
    let url = site.server.get_origin().replace("127.0.0.1", "0.0.0.0");
    let message = site.run_command("bob", &format!("login --server {url}")).expect_failure(1);
    assert!(message.contains("allow_unencrypted"), "{message}");
}

#[test]
fn extreme_time_ranges_and_ids_select_correct_jobs() {
    const PAST: [&str; 3] = ["-009999-01-03T00:00:00Z", "1969-12-31T23:59:59Z", "1970-01-01T00:00:00Z"];
    const FUTURE: [&str; 2] = ["9000-01-01T00:00:00Z", "9999-12-30T00:00:00Z"];
    let site = start_site();
    let times = [&PAST[..], &FUTURE].concat();
    for (index, since) in times.iter().enumerate() {
        for until in &times[index + 1..] {
            let options = format!("-a --since={since} --until={until} --format json");
            let jobs = site.run_command("dora", &format!("jobs {options}")).parse_json();
            let expected_count = if PAST.contains(since) && FUTURE.contains(until) { 2 } else { 0 };
            assert_eq!(jobs.as_array().unwrap().len(), expected_count, "{options}");
            assert_eq!(site.run_command("dora", &format!("top --once {options}")).parse_json()["jobs"], json!([]));
        }
    }
    for separator in ['_', '+'] {
        let id = format!("{0}{separator}{0}", u64::MAX);
        let message = site.run_command("dora", &format!("job {id}")).expect_failure(1);
        assert!(message.starts_with(&format!("jobmeter: job {id}")), "{message}");
    }
}

#[test]
fn acknowledged_report_survives_server_crash_and_is_stored_once() {
    let site = start_site();
    deliver_spool(&site, "first-part");
    let Site { server, home } = site;
    drop(server);
    let site = Site::start(home);
    let sum_recording_bytes = || -> u64 {
        list_files(&site.home.get_path("store/recordings")).iter().map(|file| file.metadata().unwrap().len()).sum()
    };
    deliver_spool(&site, "second-part");
    let recording_bytes = sum_recording_bytes();
    deliver_spool(&site, "first-part");
    deliver_spool(&site, "second-part");
    assert_eq!(sum_recording_bytes(), recording_bytes);

    let job = site.run_command("alice", "job 1 --format json").parse_json();
    assert_eq!(
        json!([job["memory_peak_bytes"], job["cpu_seconds"], job["memory_peak_source"]]),
        json!([900 << 20, 1200.0, "measured"])
    );
    assert!(site.run_command("alice", "job 1").expect_success().contains("Cores │"));
    let html = site.run_command("alice", "job 1 --format html").expect_success();
    let chart_data =
        html.split_once("<script type=\"application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let charts: Value = serde_json::from_str(chart_data).unwrap();
    // A chart has two points for each of the 11 samples.
    assert_eq!(charts[0]["labels"].as_array().unwrap().len(), 22, "{charts}");
}

#[test]
fn client_warns_and_falls_back_when_server_is_down() {
    let site = start_site();
    let mut command = site.build_command("bob", "job 2 --format json --store store");
    let server_url = site.server.get_origin().to_owned();
    drop(site.server);
    let output = capture_output(&mut command);
    assert!(output.stderr.contains(&server_url) && output.stderr.contains("scheduler"), "{}", output.stderr);
    assert_eq!(output.parse_json()["user"], "bob");
}

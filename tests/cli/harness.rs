//! An isolated environment for the binary, generated sacct input, and servers that run as child processes.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{CommandOutput, get_binary_path, wait_until};

pub const SACCT_HEADER: &str = "JobID|JobName|User|Account|State|Submit|Start|End|Elapsed|Timelimit|AllocCPUS|NodeList|ReqMem|TotalCPU|NTasks|MaxRSS\n";

/// 2025-03-09T00:00:00Z.
pub const BASE_TIME: i64 = 1_741_478_400;

/// Returns the sacct rows of a job with 4 CPUs and 8 GiB that kept one CPU busy.
pub fn format_sacct_rows(id: &str, name: &str, user: &str, start: i64, seconds: i64, peak_mib: u64) -> String {
    let end = start + seconds;
    let elapsed = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds % 3600 / 60, seconds % 60);
    format!(
        "{id}|{name}|{user}|lab|COMPLETED|{start}|{start}|{end}|{elapsed}|2-00:00:00|4|n1|8G|{elapsed}||\n\
         {id}.batch|batch||lab|COMPLETED|{start}|{start}|{end}|{elapsed}||4|n1||{elapsed}|1|{peak_mib}M\n"
    )
}

pub fn get_data_path(relative_path: &str) -> String {
    format!("{}/tests/data/{relative_path}", env!("CARGO_MANIFEST_DIR"))
}

/// Lists the files under `directory` recursively, sorted by path.
pub fn list_files(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { list_files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// Runs `command` to completion and captures its output.
pub fn capture_output(command: &mut Command) -> CommandOutput {
    command.output().unwrap().into()
}

/// A temporary home and working directory. `PATH` contains only the scripts that the test installs.
pub struct TestHome(TempDir);

impl TestHome {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn get_path(&self, relative_path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative_path)
    }

    pub fn read_file(&self, relative_path: &str) -> String {
        std::fs::read_to_string(self.get_path(relative_path)).unwrap()
    }

    pub fn write_file(&self, relative_path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.get_path(relative_path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// Writes a file with mode 600.
    pub fn write_secret(&self, relative_path: &str, secret: &str) -> &Self {
        self.write_file(relative_path, secret);
        std::fs::set_permissions(self.get_path(relative_path), PermissionsExt::from_mode(0o600)).unwrap();
        self
    }

    /// Copies the directory `tests/data/{fixture}` to `destination`.
    pub fn copy_fixture(&self, fixture: &str, destination: &str) -> &Self {
        let source = get_data_path(fixture);
        for file in list_files(source.as_ref()) {
            let target = Path::new(destination).join(file.strip_prefix(&source).unwrap());
            self.write_file(target, std::fs::read(&file).unwrap());
        }
        self
    }

    /// Installs the shell script `body` as the command `name`.
    pub fn install_script(&self, name: &str, body: &str) -> &Self {
        // A child process writes the file. If this process did, a concurrent fork would inherit the open descriptor,
        // and exec would fail with ETXTBSY.
        let script = r#"mkdir -p bin && printf '#!/bin/sh\nPATH=/usr/bin:/bin\n%s\n' "$1" > bin/$2 && chmod +x bin/$2"#;
        capture_output(Command::new("sh").args(["-c", script, "sh", body, name]).current_dir(self.get_path("")))
            .expect_success();
        self
    }

    /// Builds a command for `program` with this home's environment and working directory.
    pub fn build_process(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.get_path(""))
            .stdin(Stdio::null())
            .env_clear()
            .env("HOME", self.get_path(""))
            .env("TZ", "UTC")
            .env("PATH", self.get_path("bin"))
            .env("JOBMETER_CONFIG", "/dev/null")
            .env("JOBMETER_STORE", self.get_path("store"));
        command
    }

    /// Builds a jobmeter command. `arguments` is split at whitespace.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = self.build_process(get_binary_path());
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run_command(&self, arguments: &str) -> CommandOutput {
        capture_output(&mut self.build_command(arguments))
    }
}

/// A child process that is killed on drop.
pub struct ChildGuard(pub Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// A running `jobmeter serve`.
pub struct Server {
    _process: ChildGuard,
    /// The first line of its stdout.
    pub url: String,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut process = ChildGuard(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut url = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut url).unwrap();
        Self { _process: process, url: url.trim().into() }
    }

    pub fn get_origin(&self) -> &str {
        self.url.rsplit_once('/').expect("the server printed no URL").0
    }

    /// Returns the access token of a personal dashboard.
    pub fn get_token(&self) -> &str {
        self.url.split_once("?token=").expect("the server's URL has no token").1
    }

    pub fn send_request(&self, path: &str, headers: &[(&str, &str)]) -> ureq::http::Response<ureq::Body> {
        let request = ureq::get(format!("{}{path}", self.get_origin()))
            .config()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .build();
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).call().unwrap()
    }

    /// Returns the status and the body of a GET request with a bearer token.
    pub fn fetch_text(&self, path: &str, token: &str) -> (u16, String) {
        let mut response = self.send_request(path, &[("authorization", &format!("Bearer {token}"))]);
        (response.status().as_u16(), String::from_utf8_lossy(&response.body_mut().read_to_vec().unwrap()).into())
    }

    pub fn fetch_json(&self, path: &str, token: &str) -> Value {
        let (status, body) = self.fetch_text(path, token);
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }
}

pub const PROXY_SECRET: &str = "a-secret-that-only-the-proxy-knows";

/// The retention is 100 years, so that the samples of the fixtures are never downsampled.
const SITE_CONFIG: &str = "key_file = 'site.key'
[serve]
admins = ['dora']
coordinators = { carol = ['hidden-account'] }
keep_samples_days = 36500
[serve.proxy]
user_header = 'X-Remote-User'
secret_file = 'proxy.secret'
[agent]
spool = 'spool'
";

/// A site server that authenticates with a key file. dora is an admin, and carol coordinates `hidden-account`.
pub struct Site {
    pub server: Server,
    pub home: TestHome,
}

impl Site {
    /// Starts a server on the store and the scheduler scripts of `home`.
    pub fn start(home: TestHome) -> Self {
        home.write_secret("site.key", "the key of a site that has no MUNGE")
            .write_secret("proxy.secret", PROXY_SECRET)
            .write_file("config.toml", SITE_CONFIG);
        // An empty log directory keeps the server from reading this machine's PBS accounting logs.
        std::fs::create_dir_all(home.get_path("pbs-logs")).unwrap();
        let mut command = home.build_command("serve --site --listen 127.0.0.1:0");
        command.env("JOBMETER_CONFIG", "config.toml").env("JOBMETER_PBS_LOGS", "pbs-logs");
        Self { server: Server::start(&mut command), home }
    }

    /// Builds a client command with `user`'s key. The client has neither a store nor scheduler commands.
    pub fn build_command(&self, user: &str, arguments: &str) -> Command {
        let key_path = format!("{user}/.config/jobmeter/key");
        if !self.home.get_path(&key_path).exists() {
            let mut issue_key = self.home.build_command(&format!("login --issue-key {user}"));
            let key = capture_output(issue_key.env("JOBMETER_CONFIG", "config.toml")).expect_success();
            self.home.write_secret(&key_path, &key);
        }
        let mut command = self.home.build_command(arguments);
        command
            .env("HOME", self.home.get_path(user))
            .env("PATH", self.home.get_path(user))
            .env_remove("JOBMETER_STORE")
            .env("JOBMETER_CONFIG", "config.toml")
            .env("JOBMETER_SERVER", self.server.get_origin());
        command
    }

    pub fn run_command(&self, user: &str, arguments: &str) -> CommandOutput {
        capture_output(&mut self.build_command(user, arguments))
    }

    /// Redeems a login link for `user` and returns the session token.
    pub fn log_in(&self, user: &str) -> String {
        let link = self.run_command(user, "login").expect_success().trim().replace(self.server.get_origin(), "");
        let response = self.server.send_request(&link, &[]);
        let cookie = response.headers()["set-cookie"].to_str().unwrap();
        assert_eq!(self.server.send_request(&link, &[]).status(), 401, "a login link must be single-use");
        cookie.split([';', '=']).nth(1).unwrap().into()
    }
}

/// Runs `jobmeter record` and then `script` as PBS job 7 of `owner`, and returns its report once it has ended.
/// qstat reports the job on this host and without a session id, as PBS does just after the job starts.
pub fn record_pbs_job(home: &TestHome, owner: &str, script: &str) -> Value {
    let listing = format!(
        "Job Id: 7.head\n    Job_Name = early\n    Job_Owner = {owner}@head\n    job_state = R\n    substate = 41\n    exec_host = $(uname -n)/0"
    );
    home.install_script("qstat", &format!("echo \"{listing}\""));
    let mut job = home.build_process("setsid");
    job.args(["--wait", "sh", "-c", &format!("\"$0\" record --scheduler pbs; {script}")])
        .arg(get_binary_path())
        .env("PATH", format!("{}:/usr/bin:/bin", home.get_path("bin").display()))
        .env("PBS_JOBID", "7.head");
    assert!(job.status().unwrap().success());
    let exit_time = Instant::now();
    wait_until("the recording of job 7 has ended", || {
        let output = home.run_command("job 7 --offline --format json");
        output.exit_code == Some(0) && !output.parse_json()["end"].is_null()
    });
    // After 90 s without a sample, a job also counts as ended although the probe recorded no end.
    assert!(exit_time.elapsed().as_secs() < 60, "the probe did not record the end of job 7");
    home.run_command("job 7 --offline --format json").parse_json()
}

//! Snapshots of the output of every command and dashboard route, in `snapshots/`.
//!
//! To update them, run `INSTA_UPDATE=always cargo test --test cli snapshots` and review `git diff`.
//! `JOBMETER_BINARY` selects another binary, such as a release.

use std::fmt::Write;
use std::io::Cursor;

use calamine::{Data, Reader, Xlsx};

use crate::harness::{Server, Site, TestHome, capture_output, get_data_path, list_files};
use crate::support::CommandOutput;

const ALL_FORMATS: &[&str] = &["table", "json", "jsonl", "csv", "html", "xlsx"];
const TABLE_AND_CSV: &[&str] = &["table", "csv"];
const TABLE_AND_JSON: &[&str] = &["table", "json"];
const TERMINAL_WIDTH: &str = "120";
/// Shorter outputs are repeated, which is easier to read than a reference to their first occurrence.
const MIN_DEDUPLICATED_BYTES: usize = 300;

/// The text of one snapshot: a heading line for each invocation, followed by its output.
#[derive(Default)]
struct Transcript {
    text: String,
    /// The heading and the body of each invocation so far.
    entries: Vec<(String, String)>,
}

impl Transcript {
    fn add_entry(&mut self, heading: &str, body: &str) {
        let body = strip_html_assets(body).replace('\r', "\\r").replace(env!("CARGO_PKG_VERSION"), "[version]");
        writeln!(self.text, "\n=== {heading}").unwrap();
        match self.entries.iter().find(|(_, earlier)| body.len() >= MIN_DEDUPLICATED_BYTES && *earlier == body) {
            Some((earlier_heading, _)) => writeln!(self.text, "[same as {earlier_heading}]").unwrap(),
            None => self.add_lines(&body),
        }
        self.entries.push((heading.into(), body));
    }

    fn add_lines(&mut self, lines: &str) {
        self.text += lines;
        if !self.text.ends_with('\n') {
            self.text += "\n[no final newline]\n";
        }
    }

    fn add_output(&mut self, arguments: &str, output: &CommandOutput) {
        self.add_entry(format!("jobmeter {arguments}").trim_end(), &output.stdout);
        if !output.stderr.is_empty() {
            self.text += "--- stderr\n";
            self.add_lines(&output.stderr);
        }
        if output.exit_code != Some(0) {
            writeln!(self.text, "--- exit code {}", output.exit_code.expect("killed by a signal")).unwrap();
        }
    }

    fn add_response(&mut self, server: &Server, token: &str, path: &str) {
        let mut response = server.send_request(path, &[("authorization", &format!("Bearer {token}"))]);
        let body = decode_output(&response.body_mut().read_to_vec().unwrap());
        self.add_entry(&format!("GET {path}"), &redact_response(&body));
        let headers = ["content-type", "content-disposition"].map(|name| response.headers().get(name));
        let headers: Vec<_> = headers.iter().flatten().map(|value| value.to_str().unwrap()).collect();
        writeln!(self.text, "--- status {}, {}", response.status().as_u16(), headers.join(", ")).unwrap();
    }

    #[track_caller]
    fn assert_snapshot(self, name: &str) {
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, self.text.trim_start());
        });
    }
}

/// Decodes UTF-8 text, or an xlsx workbook as one line for each row with its text cells quoted.
fn decode_output(bytes: &[u8]) -> String {
    if !bytes.starts_with(b"PK\x03\x04") {
        return String::from_utf8(bytes.into()).unwrap();
    }
    let format_cell = |cell: &Data| match cell {
        Data::String(text) => format!("{text:?}"),
        Data::DateTime(time) => format!("datetime({:.6})", time.as_f64()),
        other => other.to_string(),
    };
    let mut text = String::new();
    for (name, sheet) in Xlsx::new(Cursor::new(bytes)).unwrap().worksheets() {
        writeln!(text, "[sheet {name}]").unwrap();
        for row in sheet.rows() {
            writeln!(text, "{}", row.iter().map(format_cell).collect::<Vec<_>>().join("|")).unwrap();
        }
    }
    text
}

/// Replaces the text between each `prefix` and the next `suffix`.
fn replace_between(text: &str, prefix: &str, suffix: &str, replacement: &str) -> String {
    let mut result = String::new();
    let mut remainder = text;
    while let Some((before, after)) = remainder.split_once(prefix)
        && let Some(end) = after.find(suffix)
    {
        result.extend([before, prefix, replacement]);
        remainder = &after[end..];
    }
    result + remainder
}

/// Removes the inlined CSS and JavaScript from an HTML page and splits it into lines. Chart data stays.
fn strip_html_assets(text: &str) -> String {
    if !text.starts_with("<!DOCTYPE") {
        return text.into();
    }
    let mut html = replace_between(text, "<style>", "</style>", "");
    for script_tag in ["<script>", "<script type=\"module\">"] {
        html = replace_between(&html, script_tag, "</script>", "");
    }
    for tag in ["head", "header", "form", "h1", "h2", "dl", "tr", "li", "p", "pre", "section", "html"] {
        html = html.replace(&format!("</{tag}>"), &format!("</{tag}>\n"));
    }
    html
}

/// Redacts the time of a `top` snapshot, and the login name that a personal dashboard shows.
fn redact_response(body: &str) -> String {
    static LOGIN_NAME: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        capture_output(std::process::Command::new("id").arg("-un")).stdout.trim().to_owned()
    });
    let body = replace_between(body, "\"time\": \"", "\"", "[now]");
    let body = replace_between(&body, "\"time\":\"", "\"", "[now]");
    body.replace(&format!("<span class=\"dim\">{}</span>", *LOGIN_NAME), "<span class=\"dim\">[user]</span>")
}

/// Runs commands in a home that has `examples` and `data` as symbolic links, so that all paths are relative.
struct SnapshotRunner {
    home: TestHome,
    transcript: Transcript,
}

impl SnapshotRunner {
    fn new() -> Self {
        Self { home: create_linked_home(), transcript: Transcript::default() }
    }

    fn run_command(&mut self, arguments: &str) {
        let mut command = self.home.build_command(arguments);
        let raw_output = command.env("COLUMNS", TERMINAL_WIDTH).env("JOBMETER_PBS_LOGS", "data/openpbs/accounting");
        let raw_output = raw_output.env("JOBMETER_STORE", "store").output().unwrap();
        let home_path = self.home.get_path("").display().to_string();
        let decode = |bytes: &[u8]| decode_output(bytes).replace(&home_path, "[home]/");
        let output = CommandOutput {
            exit_code: raw_output.status.code(),
            stdout: decode(&raw_output.stdout),
            stderr: decode(&raw_output.stderr),
        };
        self.transcript.add_output(arguments, &output);
    }

    fn run_in_formats(&mut self, arguments: &str, formats: &[&str]) {
        for format in formats {
            self.run_command(&format!("{arguments} --format {format}"));
        }
    }

    /// Compares the transcript with the snapshot `name`, and starts a new transcript.
    #[track_caller]
    fn assert_snapshot(&mut self, name: &str) {
        std::mem::take(&mut self.transcript).assert_snapshot(name);
    }
}

fn create_linked_home() -> TestHome {
    let home = TestHome::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"), home.get_path("examples")).unwrap();
    std::os::unix::fs::symlink(get_data_path(""), home.get_path("data")).unwrap();
    home.write_file("groups.csv", "user,group\nalice,optics\nbob,genomics\n");
    home
}

/// A source of jobs on which every report command runs.
struct InputFamily {
    name: &'static str,
    /// A directory in `tests/data` to copy to the store.
    store_fixture: Option<&'static str>,
    source_options: &'static str,
    /// The options that select all jobs of the source.
    range_options: &'static str,
    /// Reported in every format.
    primary_ids: &'static [&'static str],
    /// Reported as a table and as JSON.
    other_ids: &'static [&'static str],
    /// A job script for the first of `primary_ids`.
    script: &'static str,
}

const SLURM_SCRIPT: &str =
    "#!/bin/bash\n#SBATCH --job-name=relax\n#SBATCH -c 4  # cores\n#SBATCH --mem=3G\n#SBATCH --time=1:00:00\n./relax\n";
const PBS_SCRIPT: &str =
    "#!/bin/bash\n#PBS -N serial\n#PBS -l select=1:ncpus=4:mem=4gb\n#PBS -l walltime=00:10:00\n./serial\n";
const STORE_RANGE: &str = "--all-users --since 2027-01-03 --until 2027-01-05";

const EXAMPLES: InputFamily = InputFamily {
    name: "examples",
    store_fixture: None,
    source_options: "--from examples",
    range_options: "",
    primary_ids: &["1", "3"],
    other_ids: &["2", "3_2", "4"],
    script: SLURM_SCRIPT,
};
const OPENPBS_LOG: InputFamily = InputFamily {
    name: "openpbs_log",
    store_fixture: None,
    source_options: "--from data/openpbs/accounting --tz +05:30",
    range_options: "",
    primary_ids: &["0", "14[]"],
    other_ids: &["3", "5", "6", "9", "13.head", "14[3]", "17", "18", "20"],
    script: PBS_SCRIPT,
};
const PERSONAL_STORE: InputFamily = InputFamily {
    name: "personal_store",
    store_fixture: Some("store-format-1"),
    source_options: "--offline",
    range_options: STORE_RANGE,
    primary_ids: &["1", "2", "3"],
    other_ids: &["3_2", "4"],
    script: SLURM_SCRIPT,
};
const SITE_STORE: InputFamily = InputFamily {
    name: "site_store",
    store_fixture: Some("store-format-1-site"),
    source_options: "--offline",
    range_options: STORE_RANGE,
    primary_ids: &["1"],
    other_ids: &["2"],
    script: SLURM_SCRIPT,
};

impl InputFamily {
    fn create_runner(&self) -> SnapshotRunner {
        let runner = SnapshotRunner::new();
        if let Some(fixture) = self.store_fixture {
            runner.home.copy_fixture(fixture, "store");
        }
        runner
    }

    fn format_options(&self) -> String {
        format!("{} {}", self.source_options, self.range_options).trim_end().into()
    }

    fn check_job(&self) {
        let mut runner = self.create_runner();
        for (ids, formats) in [(self.primary_ids, ALL_FORMATS), (self.other_ids, TABLE_AND_JSON)] {
            for id in ids {
                runner.run_in_formats(&format!("job {id} {}", self.source_options), formats);
                runner.run_command(&format!("seff {id} {}", self.source_options));
            }
        }
        runner.run_command(&format!("job {} --all {}", self.primary_ids[0], self.source_options));
        runner.assert_snapshot(&format!("{}_job", self.name));
    }

    fn check_jobs(&self) {
        let mut runner = self.create_runner();
        let options = self.format_options();
        runner.run_in_formats(&format!("jobs {options}"), ALL_FORMATS);
        for variant in ["--tasks", "--columns +account,node_list --user alice", "--sort -memory_peak,id --not-state CD"]
        {
            runner.run_command(&format!("jobs {variant} {}", options.replace(" --all-users", " --user alice,bob")));
        }
        runner.run_in_formats(&format!("jobs 1 2 --columns id,name,cpus {}", self.source_options), TABLE_AND_CSV);
        runner.assert_snapshot(&format!("{}_jobs", self.name));
    }

    fn check_advise(&self) {
        let mut runner = self.create_runner();
        runner.run_in_formats(&format!("advise {}", self.format_options()), ALL_FORMATS);
        for id in self.primary_ids {
            runner.run_command(&format!("advise {id} {}", self.source_options));
        }
        runner.home.write_file("job.sh", self.script);
        let arguments = format!("advise {} --script job.sh {}", self.primary_ids[0], self.source_options);
        runner.run_in_formats(&arguments, TABLE_AND_JSON);
        runner.run_command(&format!("{arguments} --write"));
        runner.transcript.add_entry("cat job.sh", &runner.home.read_file("job.sh"));
        runner.assert_snapshot(&format!("{}_advise", self.name));
    }

    fn check_usage(&self) {
        let mut runner = self.create_runner();
        let options = self.format_options();
        runner.run_in_formats(&format!("usage {options}"), ALL_FORMATS);
        for key in ["account", "user", "group", "group --groups groups.csv", "partition", "qos", "node", "cluster"] {
            runner.run_in_formats(&format!("usage --by {key} --per total {options}"), TABLE_AND_CSV);
        }
        for period in ["hour", "week", "month"] {
            runner.run_in_formats(&format!("usage --by user --per {period} {options}"), TABLE_AND_CSV);
        }
        runner.assert_snapshot(&format!("{}_usage", self.name));
    }

    fn check_waste(&self) {
        let mut runner = self.create_runner();
        let options = self.format_options();
        runner.run_in_formats(&format!("waste {options}"), ALL_FORMATS);
        for variant in ["--by account", "--by kind", "--by kind --sort memory --limit 2"] {
            runner.run_in_formats(&format!("waste {variant} {options}"), TABLE_AND_CSV);
        }
        runner.run_command(&format!("waste --letters - --min-idle 0 {options}"));
        runner.assert_snapshot(&format!("{}_waste", self.name));
    }
}

/// Defines a module with one test for each report command on an `InputFamily`.
macro_rules! define_family_tests {
    ($($module:ident: $family:ident),*) => {$(
        mod $module {
            #[test]
            fn check_job_and_seff() {
                super::$family.check_job();
            }

            #[test]
            fn check_jobs() {
                super::$family.check_jobs();
            }

            #[test]
            fn check_advise() {
                super::$family.check_advise();
            }

            #[test]
            fn check_usage() {
                super::$family.check_usage();
            }

            #[test]
            fn check_waste() {
                super::$family.check_waste();
            }
        }
    )*};
}

define_family_tests!(examples: EXAMPLES, openpbs_log: OPENPBS_LOG, personal_store: PERSONAL_STORE, site_store: SITE_STORE);

/// Lists the files under `tests/data/{directory}` whose name starts with `prefix`, relative to a linked home.
fn list_inputs(directory: &str, prefix: &str) -> Vec<String> {
    let files = list_files(get_data_path(directory).as_ref()).into_iter();
    files
        .filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix))
        .map(|path| path.to_str().unwrap().replacen(&get_data_path(""), "data/", 1))
        .collect()
}

#[test]
fn check_cases_jobs() {
    let mut runner = SnapshotRunner::new();
    for input in list_inputs("cases", "input") {
        runner.run_in_formats(&format!("jobs --from {input}"), ALL_FORMATS);
    }
    runner.assert_snapshot("cases_jobs");
}

#[test]
fn check_cases_job_and_seff() {
    let mut runner = SnapshotRunner::new();
    for input in list_inputs("cases", "input") {
        let id_listing = runner.home.run_command(&format!("jobs --from {input} --columns id --format csv")).stdout;
        if let Some(first_id) = id_listing.lines().nth(1) {
            runner.run_in_formats(&format!("job {first_id} --from {input}"), &["table", "jsonl"]);
            runner.run_command(&format!("seff {first_id} --from {input}"));
        }
    }
    runner.assert_snapshot("cases_job");
}

#[test]
fn check_cases_advise_usage_and_waste() {
    let mut runner = SnapshotRunner::new();
    for input in list_inputs("cases", "input") {
        runner.run_command(&format!("advise --from {input}"));
        for command in ["usage --by node --per total", "waste"] {
            runner.run_command(&format!("{command} --from {input} --format csv"));
        }
    }
    runner.assert_snapshot("cases_advise_usage_waste");
}

#[test]
fn check_openpbs_qstat_captures() {
    let mut runner = SnapshotRunner::new();
    for input in [list_inputs("openpbs", "qstat"), list_inputs("openpbs", "odd")].concat() {
        let zone = if input.contains("utc") { "UTC" } else { "+05:30" };
        runner.run_in_formats(&format!("jobs --from {input} --tz {zone}"), TABLE_AND_CSV);
    }
    for command in ["job 13", "job 14[]", "advise", "usage --by node", "waste"] {
        let arguments = format!("{command} --from data/openpbs/live/qstat-fxtw.txt --tz +05:30");
        runner.run_in_formats(&arguments, &["table", "jsonl"]);
    }
    runner.assert_snapshot("openpbs_qstat");
}

#[test]
fn check_openpbs_hook_captures() {
    let mut runner = SnapshotRunner::new();
    for input in ["20270105", "qstat-fx.txt"] {
        for command in ["jobs", "job 14", "job 17", "advise", "waste"] {
            runner.run_in_formats(&format!("{command} --from data/openpbs-hook/{input}"), &["table", "jsonl"]);
        }
    }
    runner.assert_snapshot("openpbs_hook");
}

#[test]
fn check_gpu_store() {
    let mut runner = SnapshotRunner::new();
    runner.home.copy_fixture("store-format-1-gpu", "store");
    runner.run_in_formats("job 5 --offline", ALL_FORMATS);
    for command in ["jobs", "advise", "waste --sort gpu"] {
        let arguments = format!("{command} --offline --all-users --since 2027-01-06 --until 2027-01-07T01:35");
        runner.run_in_formats(&arguments, TABLE_AND_CSV);
    }
    runner.assert_snapshot("gpu_store");
}

#[test]
fn check_import() {
    let mut runner = SnapshotRunner::new();
    for source in ["examples", "examples", "data/openpbs/accounting --tz +05:30", "data/openpbs/README.md"] {
        runner.run_command(&format!("import {source}"));
    }
    for command in ["jobs", "usage --by user", "waste", "advise"] {
        let arguments = format!("{command} --offline --all-users --since 2027-01-01 --until 2027-01-05");
        runner.run_in_formats(&arguments, TABLE_AND_CSV);
    }
    runner.assert_snapshot("import");
}

#[test]
fn check_doctor() {
    const SLURM_VERSIONS: [(&str, &str, &[&str]); 2] =
        [("22.05.8", "jobacct_gather/linux", ALL_FORMATS), ("24.11.5", "jobacct_gather/cgroup", TABLE_AND_JSON)];
    let mut transcript = String::new();
    let mut run_doctor = |title: &str, scripts: &[(&str, &str)], formats: &[&str]| {
        let mut runner = SnapshotRunner::new();
        for (name, body) in scripts {
            runner.home.install_script(name, body);
        }
        runner.run_in_formats("doctor", formats);
        writeln!(transcript, "\n### {title}{}", runner.transcript.text).unwrap();
    };
    for (version, plugin, formats) in SLURM_VERSIONS {
        let scontrol = format!(
            "echo 'ClusterName = lab\nSLURM_VERSION = {version}\nJobAcctGatherType = {plugin}\n\
             JobAcctGatherFrequency = 30\nAccountingStorageType = accounting_storage/slurmdbd\n\
             ProctrackType = proctrack/cgroup\nCgroupPlugin = cgroup/v2'"
        );
        run_doctor(&format!("Slurm {version}"), &[("scontrol", &scontrol), ("sacct", ":"), ("sacctmgr", ":")], formats);
    }
    let qstat =
        "[ \"$1\" = --version ] && echo 'pbs_version = 23.06.06' || echo 'Server: head\n job_history_enable = True'";
    run_doctor("OpenPBS", &[("qstat", qstat)], TABLE_AND_JSON);
    run_doctor("No scheduler", &[], TABLE_AND_JSON);
    Transcript { text: redact_host_facts(&transcript), ..Transcript::default() }.assert_snapshot("doctor");
}

/// Redacts what `doctor` finds on this machine: its cgroup version and whether it has a GPU driver.
fn redact_host_facts(text: &str) -> String {
    let facts = TestHome::new().run_command("doctor --format json").stdout;
    let facts: serde_json::Value = serde_json::from_str(&facts).unwrap();
    let cgroup = facts["cgroup"].as_str().unwrap();
    let gpu_driver = facts["gpu_driver"].as_str().unwrap();
    // In every format, this machine's cgroup version is the last one before the GPU fact.
    let redact_segment = |segment: &str| match segment.strip_suffix(gpu_driver).and_then(|s| s.rsplit_once(cgroup)) {
        Some((before, between)) => format!("{before}[cgroup]{between}[gpu driver]"),
        None => segment.to_owned(),
    };
    text.split_inclusive(gpu_driver).map(redact_segment).collect()
}

#[test]
fn check_run() {
    const STABLE_FIELDS: [&str; 6] = ["name", "state", "exit_code", "signal", "memory_peak_source", "gpus"];
    let home = TestHome::new();
    let mut transcript = Transcript::default();
    for script in ["exit 0", "exit 3"] {
        let output = capture_output(home.build_command("run --output report.json -- /bin/sh -c").arg(script));
        let report = home.read_file("report.json");
        // The top-level fields are the lines with an indent of two spaces.
        let fields = report.lines().filter_map(|line| line.strip_prefix("  \"")?.split_once("\": "));
        let format_field = |(name, value)| {
            if STABLE_FIELDS.contains(&name) { format!("{name}: {value}\n") } else { format!("{name}\n") }
        };
        let stdout = output.stdout.clone() + &fields.map(format_field).collect::<String>();
        transcript.add_output(
            &format!("run --output report.json -- /bin/sh -c '{script}'"),
            &CommandOutput { stdout, ..output },
        );
    }
    transcript.assert_snapshot("run");
}

#[test]
fn check_help() {
    let mut runner = SnapshotRunner::new();
    runner.run_command("--version");
    runner.run_command("--help");
    let commands = "job jobs top run record advise usage waste import sync serve agent login seff doctor completions";
    for command in commands.split(' ') {
        runner.run_command(&format!("{command} --help"));
    }
    runner.assert_snapshot("help");
}

#[test]
fn check_errors() {
    let mut runner = SnapshotRunner::new();
    runner
        .home
        .write_file("letter.txt", "Dear Ann,\nhow are you?\n")
        .write_file("no-user.txt", "JobID|Start|End|AllocCPUS\n1|2025-03-09T00:00:00|2025-03-09T01:00:00|4\n")
        .write_file("bad-row.txt", "JobID|User|AllocCPUS\n1|ann|four\n2|ann|4\n")
        .write_file("dates.csv", "JobID,Start,End\n1,03/04/2025 10:00,03/04/2025 11:00\n")
        .write_file("newer-store/FORMAT", "99\n");
    for arguments in [
        "",
        "job 1",
        "job twelve",
        "job 99 --from examples",
        "job 99 --offline",
        "job 1 --store newer-store",
        "seff 99 --from examples",
        "jobs 1 99 --from examples",
        "jobs --from missing.txt",
        "jobs --from letter.txt",
        "jobs --from bad-row.txt",
        "jobs --from dates.csv",
        "jobs --from examples --columns id,colour",
        "jobs --from examples --state SLEEPING",
        "jobs --from examples --since never",
        "jobs --from examples --since 2027-01-02 --until 2027-01-01T00:00",
        "jobs --from examples --tz Mars/Olympus",
        "jobs --from examples --format yaml",
        "jobs --from examples --output missing/jobs.csv",
        "jobs --unknown-option",
        "usage --by user --from no-user.txt",
        "usage --by group --groups missing.csv --from examples",
        "advise --script missing.sh --from examples",
        "advise --script letter.txt --from examples",
        "import missing.txt",
        "top --once",
        "top --once --offline",
        "sync",
        "record",
        "run -- missing-program",
        "login",
        "agent",
        "serve --site --from examples",
    ] {
        runner.run_command(arguments);
    }
    runner.assert_snapshot("errors");
}

const DASHBOARD_RANGE: &str = "since=2027-01-03&until=2027-01-05";

/// Requests every page, and every API route in each of its formats.
fn request_dashboard_routes(transcript: &mut Transcript, server: &Server, token: &str, ids: &[&str]) {
    let mut pages = ["/", "/running", "/jobs", "/jobs?search=rel", "/jobs?search=2"].map(String::from).to_vec();
    let mut api_routes = vec!["/api/top?".to_owned()];
    for (page, command) in [("usage", "usage"), ("waste", "waste"), ("advice", "advise"), ("jobs", "jobs")] {
        pages.push(format!("/{page}?{DASHBOARD_RANGE}&user="));
        api_routes.push(format!("/api/{command}?{DASHBOARD_RANGE}&user=&"));
    }
    pages.push(format!("/usage?{DASHBOARD_RANGE}&by=node&per=total"));
    pages.push(format!("/waste?{DASHBOARD_RANGE}&by=kind&sort=memory"));
    for id in ids {
        pages.extend(["jobs", "running", "advice"].map(|page| format!("/{page}/{id}")));
    }
    api_routes.extend(["jobs", "advise"].map(|command| format!("/api/{command}/{}?", ids[0])));
    let api_paths = api_routes.iter().flat_map(|route| {
        let other_formats = ["jsonl", "csv", "xlsx"].map(|format| format!("{route}format={format}"));
        std::iter::once(route.trim_end_matches(['?', '&']).to_owned()).chain(other_formats)
    });
    let invalid_paths = [
        "/jobs/99",
        "/api/jobs/99",
        "/api/jobs/x",
        "/api/jobs?colour=red",
        "/api/jobs?since=never",
        "/api/jobs?format=html",
        "/missing",
    ];
    for path in pages.into_iter().chain(api_paths).chain(invalid_paths.map(String::from)) {
        transcript.add_response(server, token, &path);
    }
    transcript.add_response(server, "invalid-token", "/api/jobs?unauthenticated");
}

#[test]
fn check_personal_dashboard() {
    let home = create_linked_home();
    let server = Server::start(&mut home.build_command("serve --from examples"));
    let mut transcript = Transcript::default();
    request_dashboard_routes(&mut transcript, &server, server.get_token(), &["1", "3"]);
    transcript.assert_snapshot("personal_dashboard");
}

fn start_fixture_site() -> Site {
    let home = TestHome::new();
    home.copy_fixture("store-format-1-site", "store");
    Site::start(home)
}

#[test]
fn check_site_dashboard() {
    let site = start_fixture_site();
    let mut transcript = Transcript::default();
    request_dashboard_routes(&mut transcript, &site.server, &site.log_in("dora"), &["1"]);
    for user in ["alice", "bob"] {
        let token = site.log_in(user);
        writeln!(transcript.text, "\n### As {user}").unwrap();
        for path in ["/jobs".into(), "/api/jobs/2?format=csv".into(), format!("/usage?{DASHBOARD_RANGE}")] {
            transcript.add_response(&site.server, &token, &path);
        }
    }
    transcript.assert_snapshot("site_dashboard");
}

#[test]
fn check_site_client() {
    let site = start_fixture_site();
    let mut transcript = Transcript::default();
    for user in ["alice", "bob"] {
        writeln!(transcript.text, "\n### As {user}").unwrap();
        let id_commands = ["job 1", "job 1 --format json", "seff 2", "jobs 1 2", "advise 2", "top 1 --once"];
        let list_commands = ["jobs", "usage", "waste", "advise"].map(|command| format!("{command} {STORE_RANGE}"));
        for arguments in id_commands.into_iter().chain(list_commands.iter().map(String::as_str)) {
            let output = capture_output(site.build_command(user, arguments).env("COLUMNS", TERMINAL_WIDTH));
            transcript.add_output(arguments, &output);
        }
    }
    transcript.assert_snapshot("site_client");
}

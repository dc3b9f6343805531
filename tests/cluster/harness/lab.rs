//! Runs commands and jobs as the users of the lab in `SLURM_LAB_DIR`, and waits for their effects.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::WAIT_TIMEOUT;
use crate::support::{self, CommandOutput, wait_until};

pub const ALICE: User = User("alice");
pub const BOB: User = User("bob");
pub const CAROL: User = User("carol");
pub const ROOT: User = User("root");

pub const COMPUTE_NODES: [&str; 3] = ["cn01", "cn02", "cn03"];

/// The default store, as a shell word.
pub const DEFAULT_STORE: &str = "~/.local/share/jobmeter";

/// Variable assignments that make the following command read its wall clock from libfaketime.
pub const FAKETIME: &str = "LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketime.so.1) FAKETIME_DONT_FAKE_MONOTONIC=1";

/// A `work` step that spans three accounting samples, given the lab's `JobAcctGatherFrequency` of 2 seconds.
pub const SPAN_ACCOUNTING_SAMPLES: &str = "sleep 7";

pub static LAB_DIRECTORY: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("SLURM_LAB_DIR").unwrap_or("/var/tmp/slurm-lab".into()).into());

/// A directory with the programs under test that all lab users can read; scripts know it as `$PROGRAMS`.
/// Its subdirectories `no-ssh` and `no-srun` hold an `ssh` and an `srun` that always fail.
static PROGRAM_DIRECTORY: LazyLock<String> = LazyLock::new(|| {
    const INSTALL_SCRIPT: &str = r#"
        install -D "$2" "$1/jobmeter"
        install "$3/work" "$1"
        install "$3/libstand_in_nvml.so" "$1/libnvidia-ml.so.1"
        cd "$1"
        for name in ssh srun; do
            mkdir no-$name
            printf '#!/bin/sh\necho refused >&2; exit 255\n' >no-$name/$name
        done
        chmod -R a+rx ."#;
    let directory = LAB_DIRECTORY.join(format!("home/programs-{}", std::process::id()));
    let mut command = Command::new("sh");
    command.args(["-ec", INSTALL_SCRIPT, "sh"]);
    command.args([&directory, support::get_binary_path(), &support::get_examples_directory()]);
    CommandOutput::from(command.output().unwrap()).expect_success();
    directory.display().to_string()
});

/// Includes the process id, because home directories outlive a lab while its job ids restart at 1.
fn format_pause_file_prefix(job_id: &str) -> String {
    format!("paused-{}-{job_id}.", std::process::id())
}

#[derive(Clone, Copy)]
pub struct User(&'static str);

impl User {
    /// Runs a Bash script on the head node, in the user's home directory.
    pub fn run_script(self, script: &str) -> CommandOutput {
        self.run_script_on("head", script)
    }

    pub fn run_script_on(self, node: &str, script: &str) -> CommandOutput {
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/lab/slurm-lab"))
            .args(["exec", "--user", self.0, "--node", node, "--"])
            .args(["timeout", "--signal=KILL", &WAIT_TIMEOUT.as_secs().to_string()])
            // Whoever started the tests may have left signals ignored.
            .args(["env", "--default-signal"])
            .arg(format!("PATH={}:/usr/bin:/bin:/usr/sbin", *PROGRAM_DIRECTORY))
            .arg(format!("PROGRAMS={}", *PROGRAM_DIRECTORY))
            .args(["bash", "-c", script])
            .output()
            .unwrap()
            .into()
    }

    /// Runs `jobmeter ARGUMENTS --format json`, and parses its output.
    #[track_caller]
    pub fn query_json(self, arguments: &str) -> Value {
        self.run_script(&format!("jobmeter {arguments} --format json")).parse_json()
    }

    /// Submits a batch job, and returns its id.
    #[track_caller]
    pub fn submit_job(self, options: &str, script: &str) -> String {
        let script = format!("#!/bin/bash\nexport PAUSED={}\n{script}", format_pause_file_prefix("$SLURM_JOB_ID"));
        let output = self.run_script(&format!("sbatch --parsable {options} <<'END'\n{script}\nEND"));
        output.expect_success().trim().to_owned()
    }

    /// Submits a job, waits for its end, and returns its id.
    #[track_caller]
    pub fn run_job(self, options: &str, script: &str) -> String {
        let job_id = self.submit_job(options, script);
        self.wait_for_job_end(&job_id);
        job_id
    }

    /// Submits a job, waits until `process_count` of its processes pause, and returns its id.
    #[track_caller]
    pub fn run_job_until_pause(self, options: &str, script: &str, process_count: usize) -> String {
        let job_id = self.submit_job(options, script);
        self.wait_for_pause(&job_id, process_count);
        job_id
    }

    /// Releases all paused processes of a job.
    #[track_caller]
    pub fn resume_job(self, job_id: &str) {
        self.run_script(&format!("rm {}*", format_pause_file_prefix(job_id))).expect_success();
    }

    /// Resumes a paused job, and waits for its end.
    #[track_caller]
    pub fn finish_job(self, job_id: &str) {
        self.resume_job(job_id);
        self.wait_for_job_end(job_id);
    }

    /// Returns `STATE|EXIT_CODE|DERIVED_EXIT_CODE` and the output of a job, once it has ended.
    #[track_caller]
    pub fn get_job_outcome(self, job_id: &str) -> String {
        self.wait_for_job_end(job_id);
        let script = format!("sacct -nXP -j {job_id} -o state,exitcode,derivedexitcode; cat slurm-{job_id}.out");
        self.run_script(&script).expect_success()
    }

    /// Polls a script on the head node until it exits with 0.
    #[track_caller]
    pub fn wait_for_success(self, script: &str) {
        self.wait_for_success_on("head", script);
    }

    #[track_caller]
    pub fn wait_for_success_on(self, node: &str, script: &str) {
        let description = format!("this succeeds on {node}: {script}");
        wait_until(&description, || self.run_script_on(node, script).exit_code == Some(0));
    }

    /// Waits until the database has the job's final record. It names a short job `allocation` until it has the start.
    #[track_caller]
    pub fn wait_for_job_end(self, job_id: &str) {
        self.wait_for_success(&format!(
            "[ -z \"$(squeue -h -j {job_id})\" ] && states=$(sacct -n -j {job_id} -o state,jobname) &&
            [[ $states && ! $states =~ RUNNING|PENDING|allocation ]]"
        ));
    }

    /// Waits until slurmctld has purged an ended job, so that only the database knows it.
    #[track_caller]
    pub fn wait_for_job_purge(self, job_id: &str) {
        self.wait_for_success(&format!("! scontrol show job {job_id}"));
    }

    #[track_caller]
    pub fn wait_for_pause(self, job_id: &str, process_count: usize) {
        self.wait_for_success(&format!(
            "set -- {}*; [ -e $1 ] && (($# >= {process_count}))",
            format_pause_file_prefix(job_id)
        ));
    }

    /// Waits until no compute node runs a probe.
    #[track_caller]
    pub fn wait_for_probe_exit(self) {
        for node in COMPUTE_NODES {
            self.wait_for_success_on(node, "! pgrep -x jobmeter-probe");
        }
    }

    /// Waits until the job's recordings in `store` have, for each of `node_count` nodes, a sample taken after this call.
    #[track_caller]
    pub fn wait_for_new_samples(self, store: &str, job_id: &str, node_count: usize) {
        let script = format!("find {store}/recordings -name '{job_id}.cn*.rec' -printf '%f %s\\n'");
        // The first append may hold an earlier measurement, so each file must grow twice.
        for _ in 0..2 {
            let mut previous_sizes = String::new();
            wait_until(&format!("job {job_id} has {node_count} recordings in {store}"), || {
                previous_sizes = self.run_script(&script).stdout;
                previous_sizes.lines().count() >= node_count
            });
            wait_until(&format!("these recordings in {store} grow: {previous_sizes}"), || {
                let sizes = self.run_script(&script).stdout;
                sizes.lines().filter(|line| !previous_sizes.lines().any(|previous| previous == *line)).count()
                    >= node_count
            });
        }
    }

    /// Runs `command` with a mock `sacct` that executes `mock_script`, in which `real` calls Slurm's `sacct`.
    pub fn run_with_mock_sacct(self, mock_script: &str, command: &str) -> CommandOutput {
        let mock = format!("#!/bin/bash\nreal() {{ /usr/bin/sacct \"$@\"; }}\n{mock_script}");
        self.run_script(&format!(
            "mkdir -p mocks; cat >mocks/sacct <<'END'\n{mock}\nEND\nchmod +x mocks/sacct; PATH=~/mocks:$PATH {command}"
        ))
    }
}

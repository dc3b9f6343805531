//! Helpers shared by the `cli` and `cluster` test crates.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::LazyLock;
use std::time::Instant;

use serde_json::Value;

pub const MIB: f64 = 1_048_576.0;

const CARGO_BINARY_PATH: &str = env!("CARGO_BIN_EXE_jobmeter");
const RELATIVE_TOLERANCE: f64 = 0.05;
const MEMORY_TOLERANCE_MIB: f64 = 10.0;

/// Returns the binary under test: `JOBMETER_BINARY` if it is set, otherwise the one that Cargo built.
pub fn get_binary_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        std::path::absolute(std::env::var_os("JOBMETER_BINARY").unwrap_or(CARGO_BINARY_PATH.into())).unwrap()
    });
    &PATH
}

/// Returns the directory in which `cargo test` builds `work` and the stand-in NVML library.
pub fn get_examples_directory() -> PathBuf {
    Path::new(CARGO_BINARY_PATH).with_file_name("examples")
}

/// The exit code and the decoded output streams of a finished process.
pub struct CommandOutput {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for CommandOutput {
    fn from(output: Output) -> Self {
        let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { exit_code: output.status.code(), stdout: decode(&output.stdout), stderr: decode(&output.stderr) }
    }
}

impl CommandOutput {
    /// Asserts exit code 0 and returns stdout.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert_eq!(self.exit_code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts exit code 0 and parses stdout as JSON.
    #[track_caller]
    pub fn parse_json(self) -> Value {
        serde_json::from_str(&self.expect_success()).unwrap()
    }

    /// Asserts `exit_code` and exactly one line on stderr, and returns stderr.
    #[track_caller]
    pub fn expect_failure(self, exit_code: i32) -> String {
        let line_count = self.stderr.lines().count();
        assert_eq!((self.exit_code, line_count), (Some(exit_code), 1), "{}{}", self.stdout, self.stderr);
        self.stderr
    }
}

/// Polls `condition` at the test crate's `POLL_INTERVAL`, and panics with `description` after its `WAIT_TIMEOUT`.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(start_time.elapsed() < crate::WAIT_TIMEOUT, "timed out waiting until {description}");
        std::thread::sleep(crate::POLL_INTERVAL);
    }
}

/// Asserts that `actual` is within 5% of `expected`, or within `absolute_tolerance` if that is larger.
#[track_caller]
pub fn assert_near(actual: &Value, expected: f64, absolute_tolerance: f64) {
    let tolerance = absolute_tolerance.max(RELATIVE_TOLERANCE * expected);
    let is_near = actual.as_f64().is_some_and(|actual| (actual - expected).abs() <= tolerance);
    assert!(is_near, "{actual} is not within {tolerance} of {expected}");
}

/// Asserts that `actual_bytes` is within 5% or 10 MiB of `expected_mib`.
#[track_caller]
pub fn assert_mib(actual_bytes: &Value, expected_mib: f64) {
    assert_near(&actual_bytes.as_f64().map(|bytes| bytes / MIB).into(), expected_mib, MEMORY_TOLERANCE_MIB);
}

/// Returns the value of `field` in each object of the JSON array `objects`.
pub fn collect_field(objects: &Value, field: &str) -> Value {
    objects.as_array().unwrap().iter().map(|object| object[field].clone()).collect()
}

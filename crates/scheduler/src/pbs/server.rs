//! The installed version, and the default server's name and settings.

use std::process::Command;

use model::hostlist::strip_domain;

use super::dialect::Dialect;
use super::qstat::run_client_command;
use crate::command::{RunningCommand, SHORT_TIMEOUT};

/// The first line of `qstat --version`, which Torque prints to standard error.
pub(super) fn query_version() -> Option<String> {
    let output =
        RunningCommand::spawn(Command::new("qstat").arg("--version"), SHORT_TIMEOUT).ok()?.read_output().ok()?;
    Some((output.stdout + &output.stderr).lines().next()?.trim().to_owned())
}

/// Returns `None` if qstat belongs to another scheduler, or wraps one.
pub(super) fn detect_dialect() -> Option<Dialect> {
    let version = query_version()?.to_ascii_lowercase();
    if version.contains("pbs_version") {
        Some(Dialect::Pbs)
    } else {
        version.starts_with("version:").then_some(Dialect::Torque)
    }
}

/// The output of `qstat -Bf`.
pub(super) struct ServerStatus(String);

impl ServerStatus {
    /// Returns `None` if the server is unreachable.
    pub fn fetch() -> Option<Self> {
        let output = run_client_command("qstat", &["-Bf"]).ok()?;
        output.is_success.then_some(Self(output.stdout))
    }

    fn get_attribute(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(" = "))
    }

    pub fn get_name(&self) -> Option<&str> {
        Some(self.0.lines().find_map(|line| line.strip_prefix("Server: "))?.trim())
    }

    /// Whether `suffix` is this server's name or host name, with or without the domain.
    pub fn matches_suffix(&self, suffix: &str) -> bool {
        let mut names = [self.get_name(), self.get_attribute("server_host")].into_iter().flatten();
        names.any(|name| suffix.eq_ignore_ascii_case(name) || suffix.eq_ignore_ascii_case(strip_domain(name)))
    }

    /// Whether qstat lists finished jobs.
    pub fn keeps_history(&self) -> bool {
        self.get_attribute("job_history_enable") == Some("True")
            || self.get_attribute("keep_completed").is_some_and(|seconds| seconds != "0")
    }

    pub fn shows_other_users(&self) -> bool {
        self.get_attribute("query_other_jobs") == Some("True")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_names_match() {
        let status = ServerStatus("Server: head\n    server_host = head.site.invalid\n".into());
        for suffix in ["head", "HEAD", "head.site.invalid"] {
            assert!(status.matches_suffix(suffix), "{suffix}");
        }
        for suffix in ["", "other", "head.other.invalid", "head@other.invalid", "head.site.invalid@other", "head:15001"]
        {
            assert!(!status.matches_suffix(suffix), "{suffix}");
        }
    }
}

//! Runs a scheduler's command with a timeout, and streams its output.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::error::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
/// For commands that only add detail to a result.
pub(crate) const SHORT_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a health check can extend a timeout.
const MAX_QUERY_DURATION: Duration = Duration::from_hours(1);
const MAX_STDERR_BYTES: usize = 1 << 16;
const READ_BUFFER_BYTES: usize = 1 << 16;

/// `JOBMETER_TIMEOUT`, or the default.
pub(crate) fn get_command_timeout() -> Duration {
    let seconds = std::env::var("JOBMETER_TIMEOUT").ok().and_then(|seconds| seconds.parse::<u32>().ok());
    seconds.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.into()))
}

pub(crate) fn find_on_path(program: &str) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH")?;
    std::env::split_paths(&search_path).map(|directory| directory.join(program)).find(|path| path.is_file())
}

/// The standard output of `command`, which must succeed.
pub(crate) fn run_command(command: &mut Command, timeout: Duration) -> Result<String> {
    RunningCommand::spawn(command, timeout)?.read_stdout()
}

/// The result of a command that has exited.
pub(crate) struct CommandOutput {
    pub stdout: String,
    pub stderr: String,
    pub is_success: bool,
}

/// A child process, which is killed on drop.
pub(crate) struct RunningCommand {
    program: String,
    child: Child,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    stderr_bytes: Vec<u8>,
    /// The longest time without data on standard output.
    timeout: Duration,
    started_at: Instant,
    health_check: Option<fn() -> bool>,
    parse_error: fn(&str, &str) -> Error,
}

impl RunningCommand {
    pub fn spawn(command: &mut Command, timeout: Duration) -> Result<Self> {
        let program = command.get_program().to_string_lossy().into_owned();
        command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| Error::Spawn { program: program.clone(), cause })?;
        Ok(Self {
            program,
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            child,
            stderr_bytes: Vec::new(),
            timeout,
            started_at: Instant::now(),
            health_check: None,
            parse_error: Error::from_stderr,
        })
    }

    /// Restarts an expired timeout as long as `health_check` finds the service responsive, and thus only slow.
    pub fn with_health_check(mut self, health_check: fn() -> bool) -> Self {
        self.health_check = Some(health_check);
        self
    }

    /// Sets the function that converts the program's name and its standard error into an error.
    pub fn with_error_parser(mut self, parse_error: fn(&str, &str) -> Error) -> Self {
        self.parse_error = parse_error;
        self
    }

    /// Waits for the complete output, whatever the exit status.
    pub fn read_output(&mut self) -> Result<CommandOutput> {
        let mut stdout_bytes = Vec::new();
        let mut buffer = vec![0; READ_BUFFER_BYTES];
        while let byte_count @ 1.. = self.read_available(&mut buffer)? {
            stdout_bytes.extend_from_slice(&buffer[..byte_count]);
        }
        Ok(CommandOutput {
            stdout: String::from_utf8_lossy(&stdout_bytes).into(),
            stderr: String::from_utf8_lossy(&self.stderr_bytes).into(),
            is_success: self.child.wait().is_ok_and(|status| status.success()),
        })
    }

    /// Waits for the standard output of a command that must succeed.
    pub fn read_stdout(mut self) -> Result<String> {
        let output = self.read_output()?;
        if output.is_success { Ok(output.stdout) } else { Err((self.parse_error)(&self.program, &output.stderr)) }
    }

    /// Reads from standard output, and drains standard error meanwhile. Returns 0 once both pipes have closed.
    fn read_available(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let poll_timeout = Timespec { tv_sec: self.timeout.as_secs() as _, tv_nsec: 0 };
        let program = &self.program;
        let to_error = |cause: io::Error| Error::CommandFailed { program: program.clone(), message: cause.to_string() };
        let mut idle_since = Instant::now();
        while self.stdout.is_some() || self.stderr.is_some() {
            let mut pipes: Vec<_> = self.stdout.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
            pipes.extend(self.stderr.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            match poll(&mut pipes, Some(&poll_timeout)) {
                Err(rustix::io::Errno::INTR) => continue,
                result => result.map_err(|cause| to_error(cause.into()))?,
            };
            let is_ready = |pipe: Option<&PollFd>| pipe.is_some_and(|pipe| !pipe.revents().is_empty());
            let is_stdout_ready = is_ready(pipes.first());
            let is_stderr_ready = is_ready(pipes.last());
            if is_stdout_ready && let Some(stdout) = &mut self.stdout {
                match stdout.read(buffer).map_err(to_error)? {
                    0 => self.stdout = None,
                    byte_count => return Ok(byte_count),
                }
                continue;
            }
            if is_stderr_ready && let Some(stderr) = &mut self.stderr {
                match stderr.read(buffer).unwrap_or(0) {
                    0 => self.stderr = None,
                    byte_count if self.stderr_bytes.len() < MAX_STDERR_BYTES => {
                        self.stderr_bytes.extend_from_slice(&buffer[..byte_count]);
                    }
                    _ => {}
                }
            }
            if idle_since.elapsed() >= self.timeout {
                let may_continue = self.started_at.elapsed() <= MAX_QUERY_DURATION
                    && self.health_check.is_some_and(|health_check| health_check());
                if !may_continue {
                    return Err(Error::Timeout {
                        program: program.clone(),
                        seconds: self.started_at.elapsed().as_secs(),
                    });
                }
                idle_since = Instant::now();
            }
        }
        Ok(0)
    }
}

/// The output of a command that fails midway ends in an error, so that it isn't mistaken for a complete one.
impl Read for RunningCommand {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let byte_count = self.read_available(buffer).map_err(io::Error::other)?;
        if byte_count == 0 && !self.child.wait()?.success() {
            let stderr = String::from_utf8_lossy(&self.stderr_bytes);
            return Err(io::Error::other((self.parse_error)(&self.program, &stderr)));
        }
        Ok(byte_count)
    }
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

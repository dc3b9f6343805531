//! `jobmeter run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use engine::{RunRequest, RunResult};
use render::Detail;

use crate::args::parse_interval;
use crate::console::print_message;
use crate::invocation::Invocation;
use crate::output::create_temporary_file;

// As a shell's exit codes.
const NOT_EXECUTABLE_EXIT_CODE: u8 = 126;
const NOT_FOUND_EXIT_CODE: u8 = 127;

#[derive(clap::Args)]
pub struct RunArgs {
    /// Seconds between samples [default: from 1, growing to 60 with the command's age]
    #[arg(long, value_name = "S", value_parser = parse_interval)]
    interval: Option<Duration>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl RunArgs {
    pub fn run(self, invocation: &Invocation) -> Result<ExitCode> {
        // An unwritable `--output` must fail before the command has run for hours.
        if let Some(path) = invocation.output_path.as_ref().filter(|path| !path.exists()) {
            create_temporary_file(path).with_context(|| path.display().to_string())?;
        }
        let request = RunRequest { command: self.command, interval: self.interval };
        let RunResult { report, status } = match invocation.engine.run_command(&request) {
            Ok(result) => result,
            Err(error) => {
                print_message(&error);
                let is_missing = error.cause.kind() == ErrorKind::NotFound;
                return Ok(ExitCode::from(if is_missing { NOT_FOUND_EXIT_CODE } else { NOT_EXECUTABLE_EXIT_CODE }));
            }
        };
        let written = invocation.write_output_to(std::io::stderr().as_fd(), |output| {
            render::write_job_report(output, &report, Detail::Summary)
        });
        if let Err(error) = written {
            print_message(format_args!("the report is lost: {error:#}"));
        }
        collector::exit_with_status(status)
    }
}

//! `jobmeter seff`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use engine::ErrorKind;

use crate::args::parse_job_id;
use crate::invocation::Invocation;

/// Scripts that parse seff rely on this code, and on its message.
const NOT_FOUND_EXIT_CODE: u8 = 2;

#[derive(clap::Args)]
pub struct SeffArgs {
    /// An id, or the job's output file
    job: OsString,
    /// The job's cluster, if it isn't this one
    #[arg(long, short = 'M')]
    pub cluster: Option<String>,
}

impl SeffArgs {
    pub fn run(self, invocation: &Invocation) -> Result<ExitCode> {
        let engine = &invocation.engine;
        match engine.query_single_run(&parse_job_id(&self.job)?) {
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && (engine.has_scheduler() || engine.options().has_input_paths()) =>
            {
                eprintln!("Job not found.");
                Ok(ExitCode::from(NOT_FOUND_EXIT_CODE))
            }
            result => {
                let job = result?;
                invocation.write_output(|output| render::write_seff(output, &job))?;
                Ok(invocation.get_exit_code())
            }
        }
    }
}

//! The command line: it turns arguments into an engine's query, and gives the result to `render`.

mod args;
mod cli;
mod commands;
mod console;
mod invocation;
mod output;

use std::io;
use std::process::ExitCode;

use args::UsageError;

const USAGE_EXIT_CODE: u8 = 2;

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io_error = match error.downcast_ref() {
        Some(engine::Error::Output(io_error)) => Some(io_error),
        _ => error.downcast_ref(),
    };
    io_error.is_some_and(|io_error| io_error.kind() == io::ErrorKind::BrokenPipe)
}

fn is_usage_error(error: &anyhow::Error) -> bool {
    error.is::<UsageError>()
        || error.is::<render::ColumnError>()
        || error.downcast_ref::<engine::Error>().is_some_and(|error| error.kind() == engine::ErrorKind::InvalidQuery)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    // A probe's memory is charged to the job, so it does without the option parser.
    if let [_, command, argument] = &arguments[..]
        && command == remote::PROBE_COMMAND
    {
        remote::run_probe(argument.as_encoded_bytes());
        return ExitCode::SUCCESS;
    }
    collector::retain_freed_memory();
    match cli::parse_arguments(arguments).run() {
        Ok(exit_code) => exit_code,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            console::print_message(format_args!("{error:#}"));
            if is_usage_error(&error) { ExitCode::from(USAGE_EXIT_CODE) } else { ExitCode::FAILURE }
        }
    }
}

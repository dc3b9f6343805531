//! One run of the program: its engine, and where its result goes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use engine::Engine;
use render::{Format, Output};

use crate::args::{SharedArgs, UsageError};
use crate::console::Console;
use crate::output::{is_color_enabled, replace_file};

const OUTPUT_BUFFER_BYTES: usize = 64 << 10;
/// For a terminal that reports no size.
const DEFAULT_TERMINAL_WIDTH: usize = 80;

pub struct Invocation {
    pub engine: Engine,
    pub format: Format,
    pub output_path: Option<PathBuf>,
    console: Arc<Console>,
}

impl Invocation {
    pub fn new(args: SharedArgs, clusters: Vec<String>) -> Self {
        let console = Arc::new(Console::default());
        let format = args.get_format();
        let output_path = args.output.clone();
        Self { engine: Engine::new(args.into_engine_options(clusters), console.clone()), format, output_path, console }
    }

    /// 1 if the result lacks something.
    pub fn get_exit_code(&self) -> ExitCode {
        if self.console.has_failure() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    /// Writes to the file of `--output`, or else to standard output.
    pub fn write_output<E>(&self, write: impl FnOnce(&mut Output) -> Result<(), E>) -> Result<()>
    where
        anyhow::Error: From<E>,
    {
        self.write_output_to(io::stdout().as_fd(), write)
    }

    /// Writes to the file of `--output`, or else to `stream`.
    pub fn write_output_to<E>(&self, stream: BorrowedFd, write: impl FnOnce(&mut Output) -> Result<(), E>) -> Result<()>
    where
        anyhow::Error: From<E>,
    {
        let write_file = |file: &File| {
            let terminal_width = rustix::termios::tcgetwinsize(file).ok().map(|size| usize::from(size.ws_col));
            if terminal_width.is_some() && self.format == Format::Xlsx {
                return Err(anyhow::Error::new(UsageError::WorkbookToTerminal));
            }
            let mut sink = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, file);
            write(&mut Output {
                sink: &mut sink,
                format: self.format,
                zone: self.engine.options().zone.clone(),
                width: self.choose_width(terminal_width),
                has_color: terminal_width.is_some() && is_color_enabled(),
                page: None,
            })?;
            sink.flush().map_err(anyhow::Error::new)
        };
        match self.output_path.as_deref().filter(|&path| path != "-") {
            Some(path) => replace_file(path, write_file),
            None => write_file(&stream.try_clone_to_owned().map_err(anyhow::Error::new)?.into()),
        }
    }

    fn choose_width(&self, terminal_width: Option<usize>) -> Option<usize> {
        let columns_variable = if self.output_path.is_none() { std::env::var("COLUMNS").ok() } else { None };
        terminal_width
            .filter(|&width| width > 0)
            .or(columns_variable.and_then(|columns| columns.parse().ok()))
            .or(terminal_width.map(|_| DEFAULT_TERMINAL_WIDTH))
    }
}

//! Messages, progress bars and log lines, all on standard error.

use std::fmt::Display;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use engine::{Notice, Observer, Progress};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing_subscriber::fmt::format::debug_fn;

fn format_message(message: impl Display) -> String {
    format!("jobmeter: {}", render::sanitize(&message.to_string()))
}

pub fn print_message(message: impl Display) {
    // `eprintln!` would panic on a closed pipe.
    let _ = writeln!(std::io::stderr(), "{}", format_message(message));
}

/// Prints `tracing` events as messages. The service manager's journal adds the time.
pub fn install_logger() {
    let fields = debug_fn(|writer, _, value| writer.write_str(&format_message(format_args!("{value:?}"))));
    let logger = tracing_subscriber::fmt().fmt_fields(fields).without_time().with_level(false).with_target(false);
    logger.log_internal_errors(false).with_writer(std::io::stderr).init();
}

/// Shows the engine's notices and progress.
#[derive(Default)]
pub struct Console {
    has_failure: AtomicBool,
    progress_bar: Mutex<Option<ProgressBar>>,
}

impl Console {
    /// Whether the result lacks something.
    pub fn has_failure(&self) -> bool {
        self.has_failure.load(Ordering::Relaxed)
    }
}

impl Observer for Console {
    fn notify(&self, notice: &Notice) {
        print_message(notice);
        self.has_failure.fetch_or(notice.is_failure(), Ordering::Relaxed);
    }

    fn report_progress(&self, progress: Progress) {
        let mut progress_bar = self.progress_bar.lock().expect("no thread panics with the lock");
        let (template, position, length) = match progress {
            Progress::Reading { bytes_read, total_bytes: None } => ("importing {bytes}", bytes_read, 0),
            Progress::Reading { bytes_read, total_bytes: Some(total_bytes) } => {
                ("importing {bar:30} {bytes} of {total_bytes}, {eta} left", bytes_read, total_bytes)
            }
            Progress::Fetching { with_steps, fetched_windows, total_windows } => {
                let template = if with_steps {
                    "fetching jobs and steps: {bar:30} month {pos} of {len}"
                } else {
                    "fetching allocations: {bar:30} month {pos} of {len}"
                };
                (template, fetched_windows as u64, total_windows as u64)
            }
            Progress::Finished => return *progress_bar = None,
        };
        let create_bar = || {
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
        };
        progress_bar.get_or_insert_with(create_bar).set_position(position);
    }
}

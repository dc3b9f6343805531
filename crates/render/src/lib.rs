//! Presents results: as reports for a terminal or a browser, and as JSON, CSV or xlsx. It computes no figure.
//!
//! Each command has one entry point in `commands`, which takes an [`Output`]. For a human-readable [`Format`] it builds
//! a `Document`, which `terminal` or `html` renders; for the others it builds `Record`s, which `export` writes. The
//! texts of findings, advice reasons and setup issues are in `wording`.

mod columns;
mod commands;
mod document;
mod export;
mod format;
mod html;
mod output;
mod page;
mod record;
mod selection;
mod style;
mod table;
mod terminal;
mod text;
mod wording;

pub use commands::advice::{format_advice_reasons, format_script_diff, write_advice};
pub use commands::dashboard::{
    JobHistoryPage, RunningJobsPage, write_error_page, write_job_history_page, write_running_jobs_page,
};
pub use commands::doctor::write_doctor_report;
pub use commands::job::{Detail, write_array_report, write_job_report, write_job_result};
pub use commands::job_list::{JobListOptions, JobListWriter};
pub use commands::seff::write_seff;
pub use commands::top::{run_top_screen, write_live_jobs};
pub use commands::usage::write_usage;
pub use commands::waste::{format_waste_letter, write_waste};
pub use format::Format;
pub use output::Output;
pub use page::{FormControl, FormField, Link, Page, Tab};
pub use selection::{ColumnError, ColumnSelection, SortOrder};
pub use text::sanitize;

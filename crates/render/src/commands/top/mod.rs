//! `top`: the current usage of running jobs, as one snapshot or on an interactive screen.

mod process_table;
mod records;
mod screen;
mod snapshot;
mod sorting;
mod tables;

pub use screen::run_top_screen;
pub(super) use snapshot::build_overview;
pub use snapshot::write_live_jobs;

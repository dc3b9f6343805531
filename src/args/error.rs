//! Invalid arguments that the option parser cannot detect.

use std::path::PathBuf;

/// Exits with code 2.
#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error(
        "{0:?} is neither a job's id, such as 12 or 12_3, nor its output file; saved scheduler output goes after --from"
    )]
    InvalidJobId(String),
    #[error("cannot serve --from {}: only a dashboard of your own takes --from, and only existing files or directories", .0.display())]
    UnservableInput(PathBuf),
    #[error("a workbook can't go to a terminal; add --output FILE.xlsx")]
    WorkbookToTerminal,
}

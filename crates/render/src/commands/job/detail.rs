//! The length of a job's report.

const MAX_SUMMARY_ROW_COUNT: usize = 6;

/// How many rows the tables of a job's report have in a terminal. HTML and the data formats always have all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The most significant rows, so that the report fits on a screen.
    Summary,
    /// Every row.
    Full,
}

impl Detail {
    pub(super) fn get_max_row_count(self) -> usize {
        match self {
            Self::Summary => MAX_SUMMARY_ROW_COUNT,
            Self::Full => usize::MAX,
        }
    }
}

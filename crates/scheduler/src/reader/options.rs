//! The caller's settings for a read.

use jiff::tz::TimeZone;

use crate::time_parser::DateOrder;

/// What the input doesn't state itself, and what it must contain.
#[derive(Clone, Debug)]
pub struct InputOptions {
    /// Applies to times that have no offset.
    pub time_zone: TimeZone,
    /// Inferred from each source if `None`.
    pub date_order: Option<DateOrder>,
    /// The columns of a table without a header, as in sacct's `--format`.
    pub sacct_format: Option<String>,
    /// The cell delimiter to try first.
    pub delimiter: Option<String>,
    /// A table without a column for one of these is rejected.
    pub required_fields: Vec<RequiredField>,
}

impl InputOptions {
    /// Detects everything but the time zone, and requires no field.
    pub fn new(time_zone: TimeZone) -> Self {
        Self { time_zone, date_order: None, sacct_format: None, delimiter: None, required_fields: Vec::new() }
    }
}

/// A job field without which a command's result would be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequiredField {
    /// The submit time.
    Submit,
    /// The start time.
    Start,
    /// The elapsed time or the end time.
    Duration,
    /// The allocated CPU count.
    Cpus,
    /// CPU time or memory usage.
    Usage,
    /// The owner.
    User,
    /// The owner's Unix group.
    Group,
    /// The charged account.
    Account,
    /// The partition or queue.
    Partition,
    /// The quality of service.
    Qos,
    /// The cluster's name.
    Cluster,
    /// The node list.
    Nodes,
    /// The job name.
    Name,
    /// The job state.
    State,
}

//! The values of `--columns` and `--sort`.

use std::cmp::Reverse;
use std::str::FromStr;

use model::{Job, Text};

use crate::columns::{COLUMNS, Column, find_column};
use crate::record::Value;

/// The field names of the default columns, each with its drop priority.
const DEFAULT_COLUMNS: [(&str, u8); 14] = [
    ("id", 0),
    ("cluster", 8),
    ("name", 1),
    ("user", 2),
    ("state", 0),
    ("start", 9),
    ("elapsed_seconds", 0),
    ("time_efficiency", 5),
    ("cpus", 3),
    ("cpu_efficiency", 0),
    ("memory_requested_bytes", 6),
    ("memory_peak_bytes", 0),
    ("memory_efficiency", 0),
    ("gpu_utilization", 4),
];
/// The low bits of an id's sort key, which hold its array index or component.
const ID_SUFFIX_BITS: u32 = 60;
/// Floats are compared as fixed-point numbers with nine decimals.
const FLOAT_KEY_SCALE: f64 = 1e9;

/// A list of columns has a name that no column has.
#[derive(Debug, thiserror::Error)]
#[error("there is no column {name:?}; there are {}", list_column_names())]
pub struct ColumnError {
    name: String,
}

fn list_column_names() -> String {
    COLUMNS.iter().map(|column| column.name).collect::<Vec<_>>().join(", ")
}

fn parse_column(name: &str) -> Result<&'static Column, ColumnError> {
    find_column(name).ok_or_else(|| ColumnError { name: name.into() })
}

/// The default columns of a table, each with its drop priority.
pub(crate) fn iter_default_columns() -> impl Iterator<Item = (&'static Column, u8)> {
    DEFAULT_COLUMNS.into_iter().filter_map(|(name, drop_priority)| Some((find_column(name)?, drop_priority)))
}

/// The columns of a job list. Parsed from comma-separated names; a leading `+` appends them to the default columns.
#[derive(Clone)]
pub struct ColumnSelection {
    pub(crate) columns: Vec<&'static Column>,
}

impl FromStr for ColumnSelection {
    type Err = ColumnError;

    fn from_str(names: &str) -> Result<Self, ColumnError> {
        let mut columns = Vec::new();
        if names.starts_with('+') {
            columns.extend(iter_default_columns().map(|(column, _)| column));
        }
        for name in names.trim_start_matches('+').split(',') {
            columns.push(parse_column(name)?);
        }
        Ok(Self { columns })
    }
}

/// The order of a job list. Parsed from comma-separated column names; a leading `-` sorts that column descending.
#[derive(Clone)]
pub struct SortOrder {
    criteria: Vec<SortCriterion>,
}

#[derive(Clone)]
struct SortCriterion {
    column: &'static Column,
    is_descending: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortValue {
    Number(i128),
    Text(Text),
    DescendingText(Reverse<Text>),
    Unknown,
}

impl FromStr for SortOrder {
    type Err = ColumnError;

    fn from_str(names: &str) -> Result<Self, ColumnError> {
        let parse_criterion = |name: &str| {
            Ok(SortCriterion {
                column: parse_column(name.trim_start_matches('-'))?,
                is_descending: name.starts_with('-'),
            })
        };
        Ok(Self { criteria: names.split(',').map(parse_criterion).collect::<Result<_, _>>()? })
    }
}

impl SortOrder {
    /// The key by which `job` sorts. Unknown values come last, in either direction.
    pub fn get_key(&self, job: &Job) -> impl Ord + Send + use<> {
        self.criteria.iter().map(|criterion| criterion.get_value(job)).collect::<Vec<_>>()
    }
}

impl SortCriterion {
    fn get_value(&self, job: &Job) -> SortValue {
        let number = match self.column.get_value(job) {
            _ if self.column.name == "id" => {
                let (number, suffix) = job.id_sort_key();
                i128::from(number) << ID_SUFFIX_BITS | i128::from(suffix % (1 << ID_SUFFIX_BITS))
            }
            Value::Integer(number) | Value::Timestamp(number) => number.into(),
            Value::Float(number) => (number * FLOAT_KEY_SCALE) as i128,
            Value::Bool(flag) => flag.into(),
            Value::Text(text) if self.is_descending => return SortValue::DescendingText(Reverse(text.into())),
            Value::Text(text) => return SortValue::Text(text.into()),
            Value::Null | Value::List(_) | Value::Record(_) => return SortValue::Unknown,
        };
        SortValue::Number(if self.is_descending { -number } else { number })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_plus_appends_to_the_default_columns() {
        let selection: ColumnSelection = "+disk_read,WRITTEN".parse().unwrap();
        let added_names: Vec<_> = selection.columns[DEFAULT_COLUMNS.len()..].iter().map(|column| column.name).collect();
        assert_eq!(added_names, ["disk_read_bytes", "disk_written_bytes"]);
        assert_eq!("id,speed".parse::<ColumnSelection>().err().unwrap().name, "speed");
    }

    #[test]
    fn unknown_values_sort_last_in_both_directions() {
        for (names, expected) in [("cpus", [Some(2), Some(10), None]), ("-cpus", [Some(10), Some(2), None])] {
            let order: SortOrder = names.parse().unwrap();
            let mut jobs = [None, Some(10), Some(2)].map(|cpu_count| Job { cpu_count, ..Job::default() });
            jobs.sort_by_key(|job| order.get_key(job));
            assert_eq!(jobs.map(|job| job.cpu_count), expected);
        }
    }
}

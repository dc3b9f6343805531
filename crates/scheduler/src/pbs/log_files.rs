//! Finds the server's accounting logs, of which there is one file for each day.

use std::env;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use model::SECONDS_PER_DAY;

use crate::error::Result;
use crate::reader::Source;

const DEFAULT_HOMES: [&str; 2] = ["/var/spool/pbs", "/var/spool/torque"];
/// The D or u records that qualify an E record may precede it by this long.
const LOOKBACK_SECONDS: i64 = SECONDS_PER_DAY;

/// The first log directory that this user can read.
pub(super) fn find_log_directory() -> Option<PathBuf> {
    let config_path = env::var_os("PBS_CONF_FILE").unwrap_or("/etc/pbs.conf".into());
    let config = std::fs::read_to_string(config_path).unwrap_or_default();
    let configured_homes = config.lines().filter_map(|line| line.strip_prefix("PBS_HOME=")).map(str::trim);
    let homes = env::var_os("PBS_HOME")
        .map(PathBuf::from)
        .into_iter()
        .chain(configured_homes.chain(DEFAULT_HOMES).map(PathBuf::from));
    let log_copy = env::var_os("JOBMETER_PBS_LOGS").map(PathBuf::from);
    let mut directories = log_copy.into_iter().chain(homes.map(|home| home.join("server_priv/accounting")));
    directories.find(|directory| directory.read_dir().is_ok())
}

/// The logs from `start` to the present, since a job's final record is in the file of the day on which it ends.
pub(super) fn list_logs_since(start: i64) -> Result<Vec<Source>> {
    let Some(directory) = find_log_directory() else { return Ok(Vec::new()) };
    let first_time = Timestamp::from_second((start - LOOKBACK_SECONDS).max(0)).unwrap_or_default();
    let first_name = first_time.to_zoned_datetime(TimeZone::system()).strftime("%Y%m%d").to_string();
    let mut sources = Source::from_path(&directory)?;
    sources.retain(|source| {
        let name = source.file_name();
        name.starts_with(|character: char| character.is_ascii_digit()) && name >= first_name.as_str()
    });
    Ok(sources)
}

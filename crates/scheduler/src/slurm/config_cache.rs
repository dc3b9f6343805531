//! A per-user file cache for the cluster's configuration, which rarely changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::command::find_on_path;

const FILE_NAME: &str = "slurm.json";
const MAX_AGE: Duration = Duration::from_hours(1);

#[derive(Serialize, Deserialize)]
struct CacheEntry<T> {
    fingerprint: u64,
    config: T,
}

/// Returns `None` if the entry is absent, expired, undecodable or of another installation.
pub(super) fn read_config<T: DeserializeOwned>() -> Option<T> {
    let path = get_cache_directory()?.join(FILE_NAME);
    if get_modified_time(&path)?.elapsed().ok()? >= MAX_AGE {
        return None;
    }
    let entry: CacheEntry<T> = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
    (entry.fingerprint == compute_fingerprint()).then_some(entry.config)
}

/// Replaces the entry atomically. Does nothing for a user without a home directory.
pub(super) fn write_config(config: &impl Serialize) -> std::io::Result<()> {
    let Some(directory) = get_cache_directory() else { return Ok(()) };
    std::fs::create_dir_all(&directory)?;
    let mut file = tempfile::NamedTempFile::new_in(&directory)?;
    file.write_all(&serde_json::to_vec(&CacheEntry { fingerprint: compute_fingerprint(), config })?)?;
    file.persist(directory.join(FILE_NAME))?;
    Ok(())
}

fn get_cache_directory() -> Option<PathBuf> {
    let root = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(root.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("jobmeter"))
}

fn get_modified_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Changes with slurm.conf, Slurm's release, and the host name, since one home directory may serve several clusters.
fn compute_fingerprint() -> u64 {
    let config_path = std::env::var_os("SLURM_CONF").map_or("/etc/slurm/slurm.conf".into(), PathBuf::from);
    let mut hasher = DefaultHasher::new();
    rustix::system::uname().nodename().hash(&mut hasher);
    for path in [Some(config_path), find_on_path("scontrol")].into_iter().flatten() {
        (get_modified_time(&path), path).hash(&mut hasher);
    }
    hasher.finish()
}

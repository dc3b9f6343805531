//! Jobs that are named by their ids, their output files, or a directory of those.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use model::JobRef;
use scheduler::{parse_job_ref, parse_output_file_name};

use super::error::UsageError;

pub fn parse_job_id(argument: &OsStr) -> Result<JobRef, UsageError> {
    let text = argument.to_string_lossy();
    let path = Path::new(argument);
    let parse_file_name = || parse_output_file_name(&path.file_name()?.to_string_lossy());
    // If no such file exists, `12.o34` is job 12 of the server `o34`.
    let id = match path.metadata() {
        Ok(metadata) if metadata.is_file() => parse_file_name(),
        Ok(metadata) if metadata.is_dir() => parse_job_ref(text.trim()),
        _ => parse_job_ref(text.trim()).or_else(parse_file_name),
    };
    id.ok_or_else(|| UsageError::InvalidJobId(text.into()))
}

fn list_output_files(directory: &Path) -> Result<Vec<JobRef>> {
    let entries = directory.read_dir().with_context(|| directory.display().to_string())?;
    let files = entries.flatten().filter(|entry| !entry.path().is_dir());
    let ids: Vec<_> = files.filter_map(|entry| parse_output_file_name(&entry.file_name().to_string_lossy())).collect();
    ensure!(
        !ids.is_empty(),
        "{} holds no job's output file, such as slurm-12.out or name.o12; saved scheduler output goes after --from",
        directory.display()
    );
    Ok(ids)
}

/// An argument may also be a list of ids with commas.
pub fn parse_job_ids(arguments: &[OsString]) -> Result<Vec<JobRef>> {
    let mut ids = Vec::new();
    for argument in arguments {
        let path = Path::new(argument);
        match argument.to_string_lossy().split(',').map(parse_job_ref).collect::<Option<Vec<_>>>() {
            Some(listed_ids) if !path.is_file() => ids.extend(listed_ids),
            _ if path.is_dir() => ids.extend(list_output_files(path)?),
            _ => ids.push(parse_job_id(argument)?),
        }
    }
    Ok(ids)
}

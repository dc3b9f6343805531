//! Output files, which are written whole or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Before the umask is applied.
const NEW_FILE_MODE: u32 = 0o666;

/// A file beside `target`, with the permissions that `target` has or would get.
pub fn create_temporary_file(target: &Path) -> io::Result<NamedTempFile> {
    let directory = target.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new()
        .prefix(".jobmeter-")
        .permissions(Permissions::from_mode(NEW_FILE_MODE))
        .tempfile_in(directory)
        // tempfile's message would name the temporary file, which means nothing to the user.
        .map_err(|error| io::Error::from(error.kind()))?;
    if let Ok(existing) = target.metadata() {
        file.as_file().set_permissions(existing.permissions())?;
    }
    Ok(file)
}

/// Replaces `target` atomically by what `write` writes. A symbolic link stays, and its target is replaced.
pub fn replace_file(target: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let describe_target = || target.display().to_string();
    // A device or a pipe cannot be replaced, and /dev/stdout may resolve to a file that the shell has opened.
    let is_device_path = target.starts_with("/dev") && !target.starts_with("/dev/shm");
    if is_device_path || target.metadata().is_ok_and(|existing| !existing.is_file()) {
        return write(&File::options().append(true).open(target).with_context(describe_target)?);
    }
    let resolved_target = target.canonicalize().unwrap_or(target.to_owned());
    let file = create_temporary_file(&resolved_target).with_context(describe_target)?;
    write(file.as_file())?;
    file.as_file().sync_all().with_context(describe_target)?;
    file.persist(resolved_target).map_err(|failure| failure.error).with_context(describe_target)?;
    Ok(())
}

/// Whether the environment allows color on a terminal.
pub fn is_color_enabled() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

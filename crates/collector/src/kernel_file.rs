//! Reads and parses the small text files of /proc and /sys.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Holds any of the files that are read at every poll.
const BUFFER_BYTES: usize = 8192;

/// Reads a file with one system call and no allocation.
pub(crate) struct ReadBuffer([u8; BUFFER_BYTES]);

impl ReadBuffer {
    pub fn new() -> Self {
        Self([0; BUFFER_BYTES])
    }

    /// The kernel regenerates a file's content at each read from offset 0.
    pub fn reread(&mut self, file: &File) -> Option<&[u8]> {
        let length = file.read_at(&mut self.0, 0).ok()?;
        Some(&self.0[..length])
    }

    pub fn read(&mut self, path: impl AsRef<Path>) -> Option<&[u8]> {
        self.reread(&File::open(path).ok()?)
    }
}

/// Parses the leading decimal number of `text`, after any whitespace.
pub(crate) fn parse_number(text: &[u8]) -> Option<u64> {
    let mut digits = text.trim_ascii_start().iter().take_while(|byte| byte.is_ascii_digit()).peekable();
    digits.peek()?;
    Some(digits.fold(0u64, |number, digit| number.saturating_mul(10).saturating_add(u64::from(digit - b'0'))))
}

/// Parses the number of the `key value` or `Key: value` line of each of `keys`.
pub(crate) fn parse_values<const N: usize>(text: &[u8], keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    let mut line_start = 0;
    for line_end in memchr::memchr_iter(b'\n', text) {
        let line = &text[line_start..line_end];
        line_start = line_end + 1;
        if let Some(separator) = memchr::memchr2(b' ', b':', line)
            && let Some(index) = keys.iter().position(|key| key.as_bytes() == &line[..separator])
        {
            values[index] = parse_number(&line[separator + 1..]);
        }
    }
    values
}

/// The name and the path of each subdirectory; none if `directory` is unreadable.
pub(crate) fn list_subdirectories(directory: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()))
        .map(|entry| (entry.file_name().to_string_lossy().into(), entry.path()))
}

//! The format of a spool file: one checksummed frame for each chunk, in the encoding that the file's extension names.

use std::io;
use std::path::Path;

use model::Text;
use protocol::Chunk;
use store::framing;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SpoolFormat {
    /// Format 1, which is only read: [`PostcardChunk`].
    Postcard,
    /// Format 2: [`Chunk::encode`].
    Tagged,
}

/// The encoding is positional, so these fields must not change.
#[derive(serde::Deserialize)]
struct PostcardChunk {
    raw_id: Text,
    node: Text,
    stream_id: u64,
    offset: u64,
    frames: Vec<u8>,
}

impl SpoolFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Postcard => "spool",
            Self::Tagged => "chunks",
        }
    }

    pub fn from_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        [Self::Postcard, Self::Tagged].into_iter().find(|format| extension == format.extension())
    }

    fn decode_chunk(self, body: &[u8]) -> Result<Chunk, Box<dyn std::error::Error>> {
        match self {
            // The frames stay in their own format, since the stream's offsets count their bytes.
            Self::Postcard => {
                let PostcardChunk { raw_id, node, stream_id, offset, frames } = postcard::from_bytes(body)?;
                Ok(Chunk { raw_id, node, stream_id, offset, frames })
            }
            Self::Tagged => Ok(Chunk::decode(body)?),
        }
    }
}

/// Returns the bytes to append to a file of [`SpoolFormat::Tagged`].
pub(crate) fn encode_chunk(chunk: &Chunk) -> Vec<u8> {
    let mut bytes = Vec::new();
    framing::append_frame(&mut bytes, &chunk.encode());
    bytes
}

/// Reads the chunks of a spool file of any format, and logs a warning for each part that cannot be decoded.
pub fn read_spool_file(path: &Path) -> io::Result<Vec<Chunk>> {
    let format = SpoolFormat::from_path(path).ok_or(io::ErrorKind::InvalidFilename)?;
    let content = std::fs::read(path)?;
    let mut remainder = content.as_slice();
    let mut chunks = Vec::new();
    while let Some(body) = framing::take_body(&mut remainder) {
        match format.decode_chunk(body) {
            Ok(chunk) => chunks.push(chunk),
            Err(error) => tracing::warn!("skipped a chunk of {} bytes in {}: {error}", body.len(), path.display()),
        }
    }
    if !remainder.is_empty() {
        tracing::warn!("skipped the last {} bytes of {}: truncated or corrupt", remainder.len(), path.display());
    }
    Ok(chunks)
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn undecodable_parts_are_logged_and_the_rest_is_read() {
        let directory = tempfile::tempdir().unwrap();
        let chunk = Chunk { raw_id: "12".into(), ..Chunk::default() };
        let mut content = Vec::new();
        framing::append_frame(&mut content, b"\xff");
        content.extend(encode_chunk(&chunk));
        content.extend(&encode_chunk(&chunk)[..9]);
        let spool_path = directory.path().join("0.chunks");
        std::fs::write(&spool_path, content).unwrap();

        let log_path = directory.path().join("log");
        let subscriber = tracing_subscriber::fmt().with_writer(File::create(&log_path).unwrap()).finish();
        assert_eq!(tracing::subscriber::with_default(subscriber, || read_spool_file(&spool_path)).unwrap(), [chunk]);
        let log = std::fs::read_to_string(log_path).unwrap();
        assert!(log.contains("skipped a chunk of 1 bytes") && log.contains("skipped the last 9 bytes"), "{log}");
    }
}

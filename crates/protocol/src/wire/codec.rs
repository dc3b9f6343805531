//! Size limits and errors of decoding.

use std::io;

use prost::Message;

/// The size limit of a request, a report, a receipt and a snapshot.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// The size limit of one response item. The largest is a running job with the snapshots of all of its nodes.
pub const MAX_ITEM_BYTES: usize = 1 << 30;

/// Why bytes cannot be decoded.
#[derive(Debug, thiserror::Error)]
#[error("cannot decode {subject} ({size} bytes): {cause}")]
pub struct DecodeError {
    subject: &'static str,
    size: usize,
    cause: DecodeCause,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DecodeCause {
    #[error("the limit is {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Malformed(#[from] prost::DecodeError),
    #[error("unknown {field} {code}")]
    UnknownCode { field: &'static str, code: u32 },
    #[error("unexpected end of input")]
    Truncated,
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for DecodeCause {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}

impl DecodeError {
    pub(super) fn new(subject: &'static str, size: usize, cause: impl Into<DecodeCause>) -> Self {
        Self { subject, size, cause: cause.into() }
    }
}

/// Decodes a message of at most [`MAX_MESSAGE_BYTES`]. `subject` names it in an error.
pub(super) fn decode_message<W: Message + Default>(subject: &'static str, bytes: &[u8]) -> Result<W, DecodeError> {
    if bytes.len() > MAX_MESSAGE_BYTES {
        return Err(DecodeError::new(subject, bytes.len(), DecodeCause::TooLarge(MAX_MESSAGE_BYTES)));
    }
    W::decode(bytes).map_err(|cause| DecodeError::new(subject, bytes.len(), cause))
}

//! The wire format. Its types are private, and separate from the model's so that the two can change independently.
//!
//! A released field tag, enum code or item kind is never changed or reused.

mod codec;
mod convert;
mod job;
mod query;
mod report;
mod response;
mod samples;
#[cfg(test)]
mod tests;

pub use codec::{DecodeError, MAX_ITEM_BYTES, MAX_MESSAGE_BYTES};
pub use report::{decode_snapshot, encode_snapshot};
pub use response::{ResponseReader, ResponseWriter};

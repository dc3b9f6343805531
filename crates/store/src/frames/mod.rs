//! The encoding of a recording's frames.

mod decoder;
mod encoder;
mod messages;
#[cfg(test)]
mod tests;

pub use decoder::FrameDecoder;
pub use encoder::FrameEncoder;

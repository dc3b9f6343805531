//! Splits recordings and spool files into frames, without decoding them.
//!
//! A frame is the length of its body and the body's CRC-32, both as 32-bit little-endian integers, and then the body.

const HEADER_BYTES: usize = 8;

/// Returns the frame at the start of `bytes`, header included, if it is complete and its checksum matches.
fn read_frame(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (expected_checksum, rest) = rest.split_first_chunk()?;
    let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
    let mut checksum = flate2::Crc::new();
    checksum.update(body);
    let is_valid = !body.is_empty() && checksum.sum() == u32::from_le_bytes(*expected_checksum);
    is_valid.then(|| &bytes[..HEADER_BYTES + body.len()])
}

/// Returns the outermost valid frames in `bytes`, and skips all other bytes.
pub fn find_frames(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let frame = read_frame(bytes);
        frames.extend(frame);
        bytes = &bytes[frame.map_or(1, <[u8]>::len)..];
    }
    frames
}

/// Returns the chunks of a spool file. A chunk is the consecutive recording frames that one spool frame contains.
pub fn find_chunks(spool_file: &[u8]) -> Vec<Vec<u8>> {
    let chunks = find_frames(spool_file).into_iter().map(|frame| find_frames(&frame[HEADER_BYTES..]).concat());
    chunks.filter(|chunk| !chunk.is_empty()).collect()
}

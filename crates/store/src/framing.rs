//! Checksummed framing for append-only files, in which a torn tail costs one frame.
//!
//! A frame is the length and the CRC-32 of its body, both 32-bit little-endian, and then the body, which is not empty.

pub(crate) const HEADER_BYTES: usize = 8;

/// Appends a frame to `output`. `body` must not be empty, since zeros that a crash leaves would read as such frames.
pub fn append_frame(output: &mut Vec<u8>, body: &[u8]) {
    output.extend((body.len() as u32).to_le_bytes());
    output.extend(crc32fast::hash(body).to_le_bytes());
    output.extend(body);
}

/// The body length that the header at the start of `bytes` states.
#[inline]
pub(crate) fn read_body_length(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

/// Removes the first frame from `bytes` and returns its body. If that frame is truncated or its checksum is wrong,
/// returns `None` and leaves `bytes` unchanged.
#[inline]
pub fn take_body<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (header, payload) = bytes.split_at_checked(HEADER_BYTES)?;
    let (body, remainder) = payload.split_at_checked(read_body_length(header)?)?;
    if body.is_empty() || !header.ends_with(&crc32fast::hash(body).to_le_bytes()) {
        return None;
    }
    *bytes = remainder;
    Some(body)
}

/// The bodies of the frames in `bytes`, up to the first invalid frame.
pub fn read_bodies(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || take_body(&mut bytes))
}

/// Whether `bytes` consists only of valid frames.
pub fn is_valid(mut bytes: &[u8]) -> bool {
    while take_body(&mut bytes).is_some() {}
    bytes.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn torn_tail_costs_only_the_last_frame() {
        let mut bytes = Vec::new();
        append_frame(&mut bytes, b"a");
        append_frame(&mut bytes, b"second");
        assert!(is_valid(&bytes) && read_bodies(&bytes).eq([b"a".as_slice(), b"second"]));
        for length in HEADER_BYTES + 1..bytes.len() {
            let zero_padded = [&bytes[..length], &[0; 20]].concat();
            assert!(read_bodies(&bytes[..length]).eq([b"a"]) && read_bodies(&zero_padded).eq([b"a"]));
            assert!(!is_valid(&zero_padded));
        }
    }
}

//! Any bytes as a recording file: decoding must not panic, and the decoded frames must survive a round trip.

#![no_main]

use model::Frame;
use store::{FrameDecoder, FrameEncoder, framing};

/// Splits the input into frame bodies.
const BODY_SEPARATOR: u8 = 0xfe;

fn check_round_trip(bytes: &[u8]) {
    let frames: Vec<Frame> = FrameDecoder::new(bytes, scheduler::KINDS).collect();
    let mut encoder = FrameEncoder::default();
    let mut encoded = Vec::new();
    for frame in &frames {
        encoder.encode(frame, &mut encoded);
    }
    let mut decoder = FrameDecoder::new(&encoded, scheduler::KINDS);
    assert_eq!(decoder.by_ref().collect::<Vec<_>>(), frames);
    assert_eq!(decoder.lost_frame_count(), 0);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_round_trip(bytes);
    // The fuzzer rarely finds a valid checksum, so the input is also framed here.
    let mut framed = Vec::new();
    for body in bytes.split(|&byte| byte == BODY_SEPARATOR).filter(|body| !body.is_empty()) {
        framing::append_frame(&mut framed, body);
    }
    check_round_trip(&framed);
});

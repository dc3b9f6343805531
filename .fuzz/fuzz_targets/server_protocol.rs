//! Arbitrary bytes through every decoder of the site protocol. Whatever decodes must re-encode to a fixed point.

#![no_main]

use protocol::{DecodeError, Receipt, Report, Request, ResponseItem, ResponseReader, ResponseWriter};

/// Compares bytes instead of values, since a decoded NaN does not equal itself.
fn check_round_trip<T>(bytes: &[u8], decode: fn(&[u8]) -> Result<T, DecodeError>, encode: fn(&T) -> Vec<u8>) {
    if let Ok(value) = decode(bytes) {
        let encoded = encode(&value);
        assert_eq!(encode(&decode(&encoded).expect("an encoded value decodes")), encoded);
    }
}

fn encode_item(item: &ResponseItem) -> Vec<u8> {
    let mut bytes = Vec::new();
    ResponseWriter::new(&mut bytes).write_item(item).expect("the item is within the size limit");
    bytes
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_round_trip(bytes, Request::decode, Request::encode);
    check_round_trip(bytes, Report::decode, Report::encode);
    check_round_trip(bytes, Receipt::decode, Receipt::encode);
    check_round_trip(bytes, protocol::decode_snapshot, protocol::encode_snapshot);
    let mut reader = ResponseReader::new(bytes);
    while let Ok(item) = reader.read_item() {
        check_round_trip(&encode_item(&item), |bytes| ResponseReader::new(bytes).read_item(), encode_item);
    }
});

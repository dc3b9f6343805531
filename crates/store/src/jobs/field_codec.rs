//! Encodes records whose fields mostly equal a value that the reader can predict.
//!
//! The output is two byte strings. The *layout* says for each field where its value comes from. Few jobs differ in it,
//! so Parquet stores it in a dictionary. The *literals* are the values that no prediction matches.
//!
//! In the layout, a record is a list of varint keys, `tag << 3 | mode`, in ascending order and terminated by 0. A field
//! without a key equals its first prediction. The mode gives the size of the value, so a reader can skip the tags that
//! a later release appends.

use model::{KIB, Text};
use prost::encoding::{decode_varint, encode_varint};

const END_OF_RECORD: u64 = 0;
const MODE_BITS: u32 = 3;
const MODE_MASK: u64 = (1 << MODE_BITS) - 1;

const UNKNOWN: u64 = 0;
/// A varint in the literals.
const INTEGER: u64 = 1;
/// A varint in the literals, to be multiplied by 1024.
const KIB_INTEGER: u64 = 2;
/// A varint length and UTF-8 bytes, in the literals.
const LITERAL_TEXT: u64 = 3;
/// A varint length and UTF-8 bytes, after the key.
const LAYOUT_TEXT: u64 = 4;
/// Prediction `n`, for `n` from 1 to 3, has the mode `PREDICTION_BASE + n`.
const PREDICTION_BASE: u64 = 4;

/// Where to write a text that no prediction matches.
#[derive(Clone, Copy)]
pub(super) enum TextStream {
    /// For a field with few distinct values.
    Layout,
    Literals,
}

/// One direction of the encoding, so that a single function defines a record's fields for both.
/// Each field has one to four predictions.
pub(super) trait FieldCodec {
    /// The encoder writes `value` and returns it. The decoder ignores it, and returns the stored value.
    fn code_integer(&mut self, tag: u64, value: Option<u64>, predictions: &[Option<u64>]) -> Option<u64>;

    /// The encoder writes `value` and returns `None`. The decoder ignores it, and returns the stored value.
    fn code_text(&mut self, tag: u64, value: &str, stream: TextStream, predictions: &[&str]) -> Option<Text>;

    fn end_record(&mut self);
}

/// Most varints here have one byte, for which the general function takes several times as long.
#[inline(always)]
pub(super) fn write_varint(value: u64, output: &mut Vec<u8>) {
    if value < 0x80 { output.push(value as u8) } else { encode_varint(value, output) }
}

#[derive(Default)]
pub(super) struct FieldEncoder {
    pub layout: Vec<u8>,
    pub literals: Vec<u8>,
}

impl FieldEncoder {
    #[inline(always)]
    fn write_key(&mut self, tag: u64, mode: u64) {
        write_varint(tag << MODE_BITS | mode, &mut self.layout);
    }

    /// Returns false if no prediction equals `value`.
    #[inline(always)]
    fn write_prediction<T: PartialEq>(&mut self, tag: u64, value: &T, predictions: &[T]) -> bool {
        let index = predictions.iter().position(|prediction| prediction == value);
        if let Some(index @ 1..) = index {
            self.write_key(tag, PREDICTION_BASE + index as u64);
        }
        index.is_some()
    }

    fn write_integer(&mut self, tag: u64, value: Option<u64>) {
        let Some(value) = value else { return self.write_key(tag, UNKNOWN) };
        let (mode, literal) = if value.is_multiple_of(KIB) { (KIB_INTEGER, value / KIB) } else { (INTEGER, value) };
        self.write_key(tag, mode);
        write_varint(literal, &mut self.literals);
    }

    fn write_text(&mut self, tag: u64, value: &str, stream: TextStream) {
        let output = match stream {
            TextStream::Layout => {
                self.write_key(tag, LAYOUT_TEXT);
                &mut self.layout
            }
            TextStream::Literals => {
                self.write_key(tag, LITERAL_TEXT);
                &mut self.literals
            }
        };
        write_varint(value.len() as u64, output);
        output.extend(value.as_bytes());
    }
}

impl FieldCodec for FieldEncoder {
    #[inline(always)]
    fn code_integer(&mut self, tag: u64, value: Option<u64>, predictions: &[Option<u64>]) -> Option<u64> {
        if !self.write_prediction(tag, &value, predictions) {
            self.write_integer(tag, value);
        }
        value
    }

    #[inline(always)]
    fn code_text(&mut self, tag: u64, value: &str, stream: TextStream, predictions: &[&str]) -> Option<Text> {
        if !self.write_prediction(tag, &value, predictions) {
            self.write_text(tag, value, stream);
        }
        None
    }

    #[inline]
    fn end_record(&mut self) {
        write_varint(END_OF_RECORD, &mut self.layout);
    }
}

enum StoredValue<'a> {
    Unknown,
    Integer(u64),
    Text(&'a str),
    Prediction(usize),
}

pub(super) struct FieldDecoder<'a> {
    layout: &'a [u8],
    literals: &'a [u8],
    is_valid: bool,
}

/// Removes a varint length and that many bytes from `input`, and returns the bytes.
pub(super) fn take_length_prefixed<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(decode_varint(input).ok()?).ok()?;
    input.split_off(..length)
}

impl<'a> FieldDecoder<'a> {
    pub fn new(layout: &'a [u8], literals: &'a [u8]) -> Self {
        Self { layout, literals, is_valid: true }
    }

    pub fn has_more_records(&self) -> bool {
        self.is_valid && !self.layout.is_empty()
    }

    /// Whether every field so far was well formed.
    pub fn is_valid(&self) -> bool {
        self.is_valid
    }

    fn read_value(&mut self, key: u64) -> Option<StoredValue<'a>> {
        Some(match key & MODE_MASK {
            UNKNOWN => StoredValue::Unknown,
            INTEGER => StoredValue::Integer(decode_varint(&mut self.literals).ok()?),
            KIB_INTEGER => StoredValue::Integer(decode_varint(&mut self.literals).ok()?.checked_mul(KIB)?),
            LITERAL_TEXT => StoredValue::Text(str::from_utf8(take_length_prefixed(&mut self.literals)?).ok()?),
            LAYOUT_TEXT => StoredValue::Text(str::from_utf8(take_length_prefixed(&mut self.layout)?).ok()?),
            mode => StoredValue::Prediction((mode - PREDICTION_BASE) as usize),
        })
    }

    fn read_field(&mut self, tag: u64) -> Option<StoredValue<'a>> {
        let mut after_key = self.layout;
        let key = decode_varint(&mut after_key).ok()?;
        if key >> MODE_BITS != tag {
            return Some(StoredValue::Prediction(0));
        }
        self.layout = after_key;
        self.read_value(key)
    }
}

impl FieldCodec for FieldDecoder<'_> {
    fn code_integer(&mut self, tag: u64, _: Option<u64>, predictions: &[Option<u64>]) -> Option<u64> {
        match self.read_field(tag) {
            Some(StoredValue::Unknown) => None,
            Some(StoredValue::Integer(value)) => Some(value),
            Some(StoredValue::Prediction(index)) if let Some(&value) = predictions.get(index) => value,
            _ => {
                self.is_valid = false;
                None
            }
        }
    }

    fn code_text(&mut self, tag: u64, _: &str, _: TextStream, predictions: &[&str]) -> Option<Text> {
        match self.read_field(tag) {
            Some(StoredValue::Text(value)) => Some(value.into()),
            Some(StoredValue::Prediction(index)) if let Some(&value) = predictions.get(index) => Some(value.into()),
            _ => {
                self.is_valid = false;
                None
            }
        }
    }

    fn end_record(&mut self) {
        while self.is_valid {
            match decode_varint(&mut self.layout) {
                Ok(END_OF_RECORD) => return,
                Ok(key) => self.is_valid = self.read_value(key).is_some(),
                Err(_) => self.is_valid = false,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reader_skips_later_tags_and_predicts_absent_ones() {
        let mut encoder = FieldEncoder::default();
        for value in [7, 4096] {
            encoder.code_integer(1, Some(value), &[None]);
            encoder.code_integer(40, Some(9), &[None]);
            encoder.code_text(41, "later", TextStream::Layout, &[""]);
            encoder.code_text(42, "release", TextStream::Literals, &[""]);
            encoder.end_record();
        }
        let mut decoder = FieldDecoder::new(&encoder.layout, &encoder.literals);
        for expected in [7, 4096] {
            assert_eq!(decoder.code_integer(1, None, &[None]), Some(expected));
            assert_eq!(decoder.code_integer(2, None, &[None]), None);
            decoder.end_record();
        }
        assert!(decoder.is_valid() && !decoder.has_more_records());
    }
}

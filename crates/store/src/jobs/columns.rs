//! Converts the values of one job field to an Arrow column and back.

use std::sync::Arc;

use arrow_array::builder::GenericByteBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, Float64Type, Int32Type, Int64Type, TimestampMillisecondType, Utf8Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, new_null_array};
use model::{MemoryForm, MemorySource, Sampling, State, Text};

/// The initial capacity of a string or binary column, for each row.
const EXPECTED_VALUE_BYTES: usize = 8;

/// A type of field that has a column type.
pub(super) trait ColumnValue: Sized {
    fn build_column<'a>(values: impl ExactSizeIterator<Item = &'a Self> + Clone) -> ArrayRef
    where
        Self: 'a;

    /// Copies `column` into `fields`, which have their default values.
    fn read_column<'a>(column: &ArrayRef, fields: impl Iterator<Item = &'a mut Self>)
    where
        Self: 'a;
}

/// Builds a string or binary column.
pub(super) fn build_bytes<T: ByteArrayType>(
    values: impl ExactSizeIterator<Item = Option<impl AsRef<T::Native>>> + Clone,
) -> ArrayRef {
    if values.clone().all(|value| value.is_none()) {
        return new_null_array(&T::DATA_TYPE, values.len());
    }
    let mut builder = GenericByteBuilder::<T>::with_capacity(values.len(), EXPECTED_VALUE_BYTES * values.len());
    for value in values {
        builder.append_option(value);
    }
    Arc::new(builder.finish())
}

/// Most columns are known for all jobs or for none, and then need no validity bitmap built bit by bit.
pub(super) fn build_numbers<T: ArrowPrimitiveType>(
    values: impl ExactSizeIterator<Item = Option<T::Native>> + Clone,
) -> PrimitiveArray<T> {
    let mut known_count = 0;
    let count_and_unwrap = |value: Option<T::Native>| {
        known_count += usize::from(value.is_some());
        value.unwrap_or_default()
    };
    let numbers: Vec<_> = values.clone().map(count_and_unwrap).collect();
    match known_count {
        0 => PrimitiveArray::new_null(numbers.len()),
        _ if known_count == numbers.len() => PrimitiveArray::new(numbers.into(), None),
        _ => values.collect(),
    }
}

macro_rules! impl_column_value {
    ($type:ty, |$values:ident| $build:expr, |$column:ident| $read:expr) => {
        impl ColumnValue for $type {
            fn build_column<'a>($values: impl ExactSizeIterator<Item = &'a Self> + Clone) -> ArrayRef {
                $build
            }

            fn read_column<'a>($column: &ArrayRef, fields: impl Iterator<Item = &'a mut Self>) {
                if $column.null_count() < $column.len() {
                    for (field, value) in fields.zip($read) {
                        *field = value;
                    }
                }
            }
        }
    };
    (numbers: $($type:ty as $arrow_type:ty),+) => {
        $(impl_column_value!(
            Option<$type>,
            |values| Arc::new(build_numbers::<$arrow_type>(values.map(|value| value.map(|number| number as _)))),
            |column| column.as_primitive::<$arrow_type>().iter().map(|value| value.map(|number| number as $type))
        );)+
    };
    (named_enums: $($type:ty),+) => {
        $(impl_column_value!(
            Option<$type>,
            |values| build_bytes::<Utf8Type>(values.map(|value| value.map(<$type>::name))),
            |column| column.as_string::<i32>().iter().map(|name| <$type>::from_name(name?))
        );)+
    };
}

impl_column_value!(
    Text,
    |values| build_bytes::<Utf8Type>(values.map(|text| (!text.is_empty()).then_some(text.as_str()))),
    |column| column.as_string::<i32>().iter().map(|text| Text::from(text.unwrap_or("")))
);
impl_column_value!(Option<bool>, |values| Arc::new(values.collect::<BooleanArray>()), |column| column.as_boolean());
// Every i64 of a job is a timestamp.
impl_column_value!(
    Option<i64>,
    |values| {
        let times_ms = values.map(|time| time.map(|seconds| seconds.saturating_mul(1000)));
        Arc::new(build_numbers::<TimestampMillisecondType>(times_ms).with_timezone("UTC"))
    },
    |column| column.as_primitive::<TimestampMillisecondType>().iter().map(|time| time.map(|ms| ms / 1000))
);
// Spark has no unsigned types.
impl_column_value!(numbers: i32 as Int32Type, u32 as Int32Type, u64 as Int64Type, f64 as Float64Type);
impl_column_value!(named_enums: State, MemoryForm, MemorySource, Sampling);

//! Records of named values: the data that JSON, CSV and xlsx share.

use std::borrow::Cow;

/// Floats are rounded to nine decimals, which removes summation noise and still resolves a core-second in core-hours.
const ROUNDING_SCALE: f64 = 1e9;
/// From here on, a scaled float would exceed the integers that `f64` represents exactly.
const MAX_ROUNDED_MAGNITUDE: f64 = 1e6;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
    /// Unix seconds.
    Timestamp(i64),
    List(Vec<Value<'a>>),
    Record(Record<'a>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record<'a> {
    pub fields: Vec<(&'static str, Value<'a>)>,
}

/// Builds a [`Record`] from `"name": value` pairs.
macro_rules! record {
    ($($name:literal: $value:expr),+ $(,)?) => {
        $crate::record::Record { fields: vec![$(($name, $value.into())),+] }
    };
}
pub(crate) use record;

impl<'a> Record<'a> {
    /// Appends the fields of `other`.
    pub fn concat(mut self, mut other: Record<'a>) -> Self {
        self.fields.append(&mut other.fields);
        self
    }
}

impl<'a> FromIterator<(&'static str, Value<'a>)> for Record<'a> {
    fn from_iter<I: IntoIterator<Item = (&'static str, Value<'a>)>>(fields: I) -> Self {
        Self { fields: fields.into_iter().collect() }
    }
}

macro_rules! impl_value_from {
    ($($type:ty: |$value:ident| $conversion:expr),+ $(,)?) => {
        $(impl<'a> From<$type> for Value<'a> {
            fn from($value: $type) -> Self {
                $conversion
            }
        })+
    };
}

impl_value_from! {
    bool: |flag| Self::Bool(flag),
    i32: |number| Self::Integer(number.into()),
    u32: |number| Self::Integer(number.into()),
    u64: |number| Self::Integer(number.try_into().unwrap_or(i64::MAX)),
    usize: |number| Self::Integer(number as i64),
    f64: |number| if number.is_finite() { Self::Float(round_float(number)) } else { Self::Null },
    &'a str: |text| if text.is_empty() { Self::Null } else { Self::Text(text.into()) },
    &'a model::Text: |text| text.as_str().into(),
    String: |text| if text.is_empty() { Self::Null } else { Self::Text(text.into()) },
    Record<'a>: |record| Self::Record(record),
}

fn round_float(number: f64) -> f64 {
    if number.abs() >= MAX_ROUNDED_MAGNITUDE {
        return number;
    }
    // Faster than `f64::round`, which is a library call on baseline x86-64.
    (number * ROUNDING_SCALE + 0.5f64.copysign(number)) as i64 as f64 / ROUNDING_SCALE
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a> Value<'a> {
    pub fn from_items<T: Into<Value<'a>>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

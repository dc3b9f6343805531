//! Conversions between in-memory types and wire types, and the macros that declare both directions at once.

use model::{Metric, MetricValues, Text};

/// A wire type that represents the in-memory type `M`.
pub(super) trait Wire<M>: Default {
    /// Overwrites `self` with `value`. Strings keep their buffers, so a reused message does not allocate for them.
    fn assign(&mut self, value: &M);

    fn to_model(&self) -> M;

    fn from_model(value: &M) -> Self {
        let mut wire = Self::default();
        wire.assign(value);
        wire
    }
}

/// Declares a message with one tagged field for each field of a struct, which has the same name.
/// A field that is added to that struct is a compile error until it has a tag here, or is listed as `omitted`.
macro_rules! wire_message {
    (
        $name:ident for $model:path { $($field:ident: $type:ty = ($($options:tt)+),)+ }
        $(omitted $($omitted:ident),+)?
    ) => {
        #[derive(prost::Message)]
        pub(super) struct $name {
            $(#[prost($($options)+)] $field: $type,)+
        }

        impl $crate::wire::convert::Wire<$model> for $name {
            #[inline]
            fn assign(&mut self, value: &$model) {
                $($crate::wire::convert::Wire::assign(&mut self.$field, &value.$field);)+
            }

            #[inline]
            fn to_model(&self) -> $model {
                $model {
                    $($field: $crate::wire::convert::Wire::to_model(&self.$field),)+
                    $($($omitted: Default::default(),)+)?
                }
            }
        }
    };
}

/// Assigns a code to each variant of an enum. Code 0 and unknown codes decode as `None`, or else as the `fallback`.
macro_rules! wire_enum {
    ($model:ident { $($variant:ident = $code:literal),+ $(,)? } $(fallback $fallback:ident)?) => {
        impl $crate::wire::convert::Wire<Option<$model>> for u32 {
            #[inline]
            fn assign(&mut self, value: &Option<$model>) {
                *self = match value { $(Some($model::$variant) => $code,)+ None => 0 };
            }

            #[inline]
            fn to_model(&self) -> Option<$model> {
                match self { $($code => Some($model::$variant),)+ _ => None }
            }
        }

        $(impl $crate::wire::convert::Wire<$model> for u32 {
            fn assign(&mut self, value: &$model) {
                self.assign(&Some(*value));
            }

            fn to_model(&self) -> $model {
                $crate::wire::convert::Wire::<Option<$model>>::to_model(self).unwrap_or($model::$fallback)
            }
        })?
    };
}

pub(super) use {wire_enum, wire_message};

macro_rules! impl_wire_by_cloning {
    ($($type:ty),+) => {$(
        impl Wire<$type> for $type {
            #[inline]
            fn assign(&mut self, value: &$type) {
                self.clone_from(value);
            }

            #[inline]
            fn to_model(&self) -> $type {
                self.clone()
            }
        }
    )+};
}

impl_wire_by_cloning!(bool, u32, u64, i32, i64, f32, f64, String, Vec<u8>);

impl Wire<Text> for String {
    #[inline]
    fn assign(&mut self, value: &Text) {
        self.clear();
        self.push_str(value);
    }

    #[inline]
    fn to_model(&self) -> Text {
        Text::new(self)
    }
}

impl<M, W: Wire<M>> Wire<Option<M>> for Option<W> {
    #[inline]
    fn assign(&mut self, value: &Option<M>) {
        match value {
            Some(value) => self.get_or_insert_default().assign(value),
            None => *self = None,
        }
    }

    #[inline]
    fn to_model(&self) -> Option<M> {
        self.as_ref().map(W::to_model)
    }
}

impl<M, W: Wire<M>> Wire<Box<M>> for Box<W> {
    fn assign(&mut self, value: &Box<M>) {
        W::assign(self, value);
    }

    fn to_model(&self) -> Box<M> {
        Box::new(W::to_model(self))
    }
}

fn assign_elements<M, W: Wire<M>>(elements: &mut Vec<W>, values: &[M]) {
    elements.resize_with(values.len(), W::default);
    for (element, value) in elements.iter_mut().zip(values) {
        element.assign(value);
    }
}

impl<M, W: Wire<M>> Wire<Vec<M>> for Vec<W> {
    fn assign(&mut self, value: &Vec<M>) {
        assign_elements(self, value);
    }

    fn to_model(&self) -> Vec<M> {
        self.iter().map(W::to_model).collect()
    }
}

impl<M, W: Wire<M>> Wire<Box<[M]>> for Vec<W> {
    fn assign(&mut self, value: &Box<[M]>) {
        assign_elements(self, value);
    }

    fn to_model(&self) -> Box<[M]> {
        self.iter().map(W::to_model).collect()
    }
}

/// Each known metric is its registry tag followed by its value.
impl<const SET: u8, const N: usize> Wire<MetricValues<SET, N>> for Vec<u64> {
    #[inline]
    fn assign(&mut self, values: &MetricValues<SET, N>) {
        self.clear();
        self.reserve(2 * N);
        for (metric, value) in values.iter() {
            self.extend([metric.definition().tag.into(), value]);
        }
    }

    #[inline]
    fn to_model(&self) -> MetricValues<SET, N> {
        let (entries, _) = self.as_chunks();
        entries.iter().filter_map(|&[tag, value]| Some((Metric::from_tag(tag.try_into().ok()?)?, value))).collect()
    }
}

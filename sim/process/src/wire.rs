//! The binary encoding of values that cross a process boundary.
//!
//! Both ends are the same build, so there is no version. The harness's types hold `&'static str` and
//! their serde forms are the stored formats, which only a self-describing format can read back.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use seedfall_contract::Value;
use seedfall_contract::client::ClientError;

pub(crate) trait Wire: Sized {
    fn encode(&self, output: &mut Vec<u8>);

    /// Reads a value from the start of `input`, and advances past it. Returns `None` if the bytes
    /// are not an encoding.
    fn decode(input: &mut &[u8]) -> Option<Self>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut output = Vec::new();
        self.encode(&mut output);
        output
    }
}

/// Implements [`Wire`] for a struct, given all of its fields.
macro_rules! wire_struct {
    ($($name:ident { $($field:tt),* })*) => {$(
        impl Wire for $name {
            fn encode(&self, output: &mut Vec<u8>) {
                $(self.$field.encode(output);)*
            }

            fn decode(input: &mut &[u8]) -> Option<Self> {
                Some($name { $($field: Wire::decode(input)?),* })
            }
        }
    )*};
}

/// Implements [`Wire`] for an enum, given all of its variants.
macro_rules! wire_enum {
    ($name:ident $(<$($parameter:ident),*>)? {
        $($variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),* $(,)?
    }) => {
        impl $(<$($parameter: Wire),*>)? Wire for $name $(<$($parameter),*>)? {
            fn encode(&self, output: &mut Vec<u8>) {
                enum Tag { $($variant),* }
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        output.push(Tag::$variant as u8);
                        $($($item.encode(output);)*)?
                        $($($field.encode(output);)*)?
                    }
                )*}
            }

            fn decode(input: &mut &[u8]) -> Option<Self> {
                enum Tag { $($variant),* }
                let tag = *input.split_off_first()?;
                $(if tag == Tag::$variant as u8 {
                    $($(let $item = Wire::decode(input)?;)*)?
                    $($(let $field = Wire::decode(input)?;)*)?
                    return Some(Self::$variant $(($($item),*))? $({ $($field),* })?);
                })*
                None
            }
        }
    };
}

/// Implements [`Wire`] for a type by converting it to and from another.
macro_rules! wire_converted {
    ($($name:ty as $proxy:ty: $to_proxy:expr, $from_proxy:expr;)*) => {$(
        impl Wire for $name {
            fn encode(&self, output: &mut Vec<u8>) {
                let to_proxy: fn(&$name) -> $proxy = $to_proxy;
                to_proxy(self).encode(output);
            }

            fn decode(input: &mut &[u8]) -> Option<Self> {
                <$proxy>::decode(input).map($from_proxy)
            }
        }
    )*};
}

pub(crate) use {wire_converted, wire_enum, wire_struct};

macro_rules! wire_numbers {
    ($($number:ty),*) => {$(
        impl Wire for $number {
            fn encode(&self, output: &mut Vec<u8>) {
                output.extend_from_slice(&self.to_le_bytes());
            }

            fn decode(input: &mut &[u8]) -> Option<Self> {
                let (bytes, rest) = input.split_first_chunk()?;
                *input = rest;
                Some(Self::from_le_bytes(*bytes))
            }
        }
    )*};
}

macro_rules! wire_strings {
    ($($string:ty: $from_str:expr;)*) => {$(
        impl Wire for $string {
            fn encode(&self, output: &mut Vec<u8>) {
                self.len().encode(output);
                output.extend_from_slice(self.as_bytes());
            }

            fn decode(input: &mut &[u8]) -> Option<Self> {
                let length = usize::decode(input)?;
                str::from_utf8(input.split_off(..length)?).ok().map($from_str)
            }
        }
    )*};
}

wire_numbers!(u8, u16, u32, u64, usize, i32, i64, f64);
wire_strings! {
    String: String::from;
    std::sync::Arc<str>: Into::into;
    Cow<'static, str>: |text| Cow::Borrowed(intern_string(text));
    &'static str: intern_string;
}
wire_converted! {
    bool as u8: |flag| u8::from(*flag), |byte| byte != 0;
    Duration as (u64, u32): |it| (it.as_secs(), it.subsec_nanos()), |it| Duration::new(it.0, it.1);
    std::sync::Arc<[Value]> as Vec<Value>: |items| items.to_vec(), Into::into;
}
wire_enum!(Option<T> { None, Some(value) });
wire_enum!(Result<T, E> { Ok(value), Err(error) });
wire_enum!(ClientError { Failed(reason), Unknown(reason) });
wire_enum!(Value { Nil, Bool(flag), Int(number), Text(text), List(items), Decimal(text) });

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn encode(&self, output: &mut Vec<u8>) {
        self.0.encode(output);
        self.1.encode(output);
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        Some((A::decode(input)?, B::decode(input)?))
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        self.len().encode(output);
        self.iter().for_each(|item| item.encode(output));
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        (0..usize::decode(input)?)
            .map(|_| T::decode(input))
            .collect()
    }
}

impl<K: Wire + Ord, V: Wire> Wire for BTreeMap<K, V> {
    fn encode(&self, output: &mut Vec<u8>) {
        self.len().encode(output);
        for (key, value) in self {
            key.encode(output);
            value.encode(output);
        }
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        Vec::decode(input).map(BTreeMap::from_iter)
    }
}

/// Returns a `'static` copy of `text`. Each thread leaks one copy of each distinct text, and these
/// are names that were `'static` before they were encoded.
pub(crate) fn intern_string(text: &str) -> &'static str {
    thread_local! {
        static STRINGS: RefCell<BTreeSet<&'static str>> = const { RefCell::new(BTreeSet::new()) };
    }
    STRINGS.with_borrow_mut(|strings| {
        strings.get(text).copied().unwrap_or_else(|| {
            let copy = &*String::from(text).leak();
            strings.insert(copy);
            copy
        })
    })
}

//! SQL values and their text output.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use seedfall_contract::Value;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::interval::Interval;
use super::json::Json;
use super::numeric::Numeric;
use super::{Timestamp, array};

/// The values of one row.
pub type Row = Rc<[Datum]>;

/// A SQL value. Cloning is cheap. Two values of one type compare as they do in SQL.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Datum {
    /// True or false.
    Bool(bool),
    /// An integer of any width.
    Int(i64),
    /// A `text` or `varchar`.
    Text(Arc<str>),
    /// Bytes.
    Bytes(Arc<[u8]>),
    /// A row's page, and its offset in the page counting from one.
    Tid(u32, u32),
    /// A value of any other type. One variant for all keeps clones and comparisons of the rest fast.
    Extended(Arc<Extended>),
    /// NULL, which sorts last.
    #[default]
    Null,
}

/// A value of a type that has no variant of its own in [`Datum`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Extended {
    /// A `numeric`.
    Numeric(Numeric),
    /// A `char(n)`.
    Char(PaddedText),
    /// A `date`, as its midnight.
    Date(Timestamp),
    /// A `timestamp`.
    Timestamp(Timestamp),
    /// A `timestamptz`.
    TimestampTz(Timestamp),
    /// An `interval`.
    Interval(Interval),
    /// A `uuid`.
    Uuid(u128),
    /// A `jsonb`.
    Json(Json),
    /// The index of an enum's label, and the label.
    Enum(usize, String),
    /// The elements of an array.
    Array(Vec<Datum>),
}

/// Text whose trailing spaces are printed, and ignored in comparisons.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct PaddedText(pub(super) String);

impl PaddedText {
    pub(super) fn trim_padding(&self) -> &str {
        self.0.trim_end_matches(' ')
    }
}

impl PartialEq for PaddedText {
    fn eq(&self, other: &PaddedText) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Ord for PaddedText {
    fn cmp(&self, other: &PaddedText) -> Ordering {
        self.trim_padding().cmp(other.trim_padding())
    }
}

impl PartialOrd for PaddedText {
    fn partial_cmp(&self, other: &PaddedText) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for PaddedText {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.trim_padding().hash(state);
    }
}

impl Datum {
    /// Returns the number, if this is an integer or a 64-bit `numeric` with no decimal point, such
    /// as a sum of `bigint`s.
    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        match (self, self.as_extended()) {
            (Datum::Int(number), _) => Some(*number),
            (_, Some(Extended::Numeric(number))) if number.scale() == 0 => number.round_to_i64(),
            _ => None,
        }
    }

    /// Returns the elements, if this is an array.
    pub fn as_array(&self) -> Option<&[Datum]> {
        match self.as_extended()? {
            Extended::Array(elements) => Some(elements),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn as_extended(&self) -> Option<&Extended> {
        match self {
            Datum::Extended(value) => Some(value),
            _ => None,
        }
    }

    /// Converts the value for a history or an observation. A type that [`Value`] lacks becomes text.
    pub fn to_value(&self) -> Value {
        match self {
            Datum::Null => Value::Nil,
            Datum::Bool(flag) => Value::Bool(*flag),
            Datum::Text(text) => Value::Text(text.clone()),
            other => (other.as_int()).map_or_else(|| other.to_string().into(), Value::Int),
        }
    }

    /// Whether this is NULL.
    pub fn is_null(&self) -> bool {
        matches!(self, Datum::Null)
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self, Datum::Bool(true))
    }

    /// Whether this is of a type whose values often come from the clock or from the seed.
    pub(crate) fn is_time_or_uuid(&self) -> bool {
        use Extended::{Interval, Timestamp, TimestampTz, Uuid};
        matches!(
            self.as_extended(),
            Some(Timestamp(_) | TimestampTz(_) | Interval(_) | Uuid(_))
        )
    }

    /// Creates a version 4 `uuid` from `random_bytes`.
    pub(crate) fn new_random_uuid(random_bytes: [u8; 16]) -> Datum {
        let uuid = uuid::Builder::from_random_bytes(random_bytes).into_uuid();
        Extended::Uuid(uuid.as_u128()).into()
    }
}

/// Implements `From<$source> for Datum`.
macro_rules! convert_to_datum {
    ($($value:ident: $source:ty => $datum:expr;)*) => {$(
        impl From<$source> for Datum {
            fn from($value: $source) -> Datum {
                $datum
            }
        }
    )*};
}

convert_to_datum! {
    flag: bool => Datum::Bool(flag);
    number: i64 => Datum::Int(number);
    text: &str => Datum::Text(text.into());
    text: String => Datum::Text(text.into());
    value: Extended => Datum::Extended(Arc::new(value));
    number: Numeric => Extended::Numeric(number).into();
    interval: Interval => Extended::Interval(interval).into();
    json: Json => Extended::Json(json).into();
    elements: Vec<Datum> => Extended::Array(elements).into();
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Datum {
        value.map_or(Datum::Null, Into::into)
    }
}

/// PostgreSQL's text output, in which NULL is empty.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Datum::Bool(flag) => f.write_str(if *flag { "t" } else { "f" }),
            Datum::Int(number) => write!(f, "{number}"),
            Datum::Text(text) => f.write_str(text),
            Datum::Bytes(bytes) => {
                f.write_str("\\x")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
            Datum::Tid(page, offset) => write!(f, "({page},{offset})"),
            Datum::Extended(value) => value.fmt(f),
            Datum::Null => Ok(()),
        }
    }
}

impl fmt::Display for Extended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Extended::Numeric(number) => number.fmt(f),
            Extended::Char(PaddedText(text)) | Extended::Enum(_, text) => f.write_str(text),
            Extended::Date(date) => f.write_str(&date.format_date()),
            Extended::Timestamp(time) => f.write_str(&time.format(' ', "")),
            Extended::TimestampTz(time) => f.write_str(&time.format(' ', "+00")),
            Extended::Interval(interval) => interval.fmt(f),
            Extended::Uuid(bits) => Uuid::from_u128(*bits).fmt(f),
            Extended::Json(json) => json.fmt(f),
            Extended::Array(elements) => array::write_array(f, elements),
        }
    }
}

//! `jsonb`: JSON with exact numbers and with object keys in PostgreSQL's storage order.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::numeric::Numeric;
use super::{Datum, Extended, MAX_VALUE_LENGTH};
use crate::error::{Fallible, SqlError, raise};

const MAX_DEPTH: usize = 64;

/// A `jsonb` value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Json {
    Null,
    String(String),
    Number(Numeric),
    Bool(bool),
    Array(Vec<Json>),
    /// Keys are distinct, and sorted by length and then by bytes.
    Object(Vec<(String, Json)>),
}

fn nested_too_deeply() -> SqlError {
    SqlError::not_modelled(format!("jsonb nested more than {MAX_DEPTH} deep"))
}

fn deserialize<'a, T: Deserialize<'a>>(text: &'a str) -> Fallible<T> {
    serde_json::from_str(text).or_else(|_| raise("22P02", "invalid input syntax for type json"))
}

impl Json {
    pub(super) fn parse(text: &str) -> Fallible<Json> {
        Json::from_raw(deserialize(text)?, 0)
    }

    /// Reads one level at a time, because `serde_json::Value` would round numbers to `f64`.
    fn from_raw(raw: &RawValue, depth: usize) -> Fallible<Json> {
        if depth > MAX_DEPTH {
            return Err(nested_too_deeply());
        }
        let (text, from_child) = (raw.get(), |child| Json::from_raw(child, depth + 1));
        Ok(match text.as_bytes()[0] {
            b'n' => Json::Null,
            b't' | b'f' => Json::Bool(deserialize(text)?),
            b'"' => match deserialize::<String>(text)? {
                string if string.contains('\0') => {
                    return raise("22P05", "unsupported Unicode escape sequence");
                }
                string => Json::String(string),
            },
            b'[' => {
                let elements = deserialize::<Vec<&RawValue>>(text)?.into_iter();
                Json::Array(elements.map(from_child).collect::<Fallible<_>>()?)
            }
            b'{' => {
                let entries = deserialize::<BTreeMap<String, &RawValue>>(text)?.into_iter();
                let entries = entries.map(|(key, value)| Ok((key, from_child(value)?)));
                Json::new_object(entries.collect::<Fallible<_>>()?)
            }
            _ => Json::Number(Numeric::parse(text)?),
        })
    }

    /// Creates an object. Of entries with equal keys, the last is kept.
    pub(super) fn new_object(mut entries: Vec<(String, Json)>) -> Json {
        entries.reverse();
        entries.sort_by(|(left, _), (right, _)| (left.len(), left).cmp(&(right.len(), right)));
        entries.dedup_by(|later, earlier| later.0 == earlier.0);
        Json::Object(entries)
    }

    /// Converts a SQL value as `to_jsonb` does.
    pub(super) fn from_datum(datum: &Datum) -> Json {
        match (datum, datum.as_extended()) {
            (Datum::Null, _) => Json::Null,
            (Datum::Bool(flag), _) => Json::Bool(*flag),
            (Datum::Int(number), _) => Json::Number((*number).into()),
            (_, Some(Extended::Numeric(number))) => Json::Number(number.clone()),
            (_, Some(Extended::Json(json))) => json.clone(),
            (_, Some(Extended::Timestamp(time))) => Json::String(time.format('T', "")),
            (_, Some(Extended::TimestampTz(time))) => Json::String(time.format('T', "+00:00")),
            (_, Some(Extended::Array(elements))) => {
                Json::Array(elements.iter().map(Json::from_datum).collect())
            }
            _ => Json::String(datum.to_string()),
        }
    }

    /// Returns a computed value unless it exceeds the limits on depth and size.
    pub(super) fn check_limits(self) -> Fallible<Json> {
        fn measure(json: &Json, depth: usize) -> Fallible<usize> {
            let measure_child = |child| measure(child, depth + 1);
            let content_size: Fallible<usize> = match json {
                _ if depth > MAX_DEPTH => Err(nested_too_deeply()),
                Json::String(text) => Ok(text.len()),
                Json::Array(elements) => elements.iter().map(measure_child).sum(),
                Json::Object(entries) => (entries.iter())
                    .map(|(key, value)| Ok(key.len() + measure_child(value)?))
                    .sum(),
                _ => Ok(0),
            };
            Ok((content_size? + size_of::<Json>()).min(MAX_VALUE_LENGTH + 1))
        }
        super::check_value_length(measure(&self, 0)?)?;
        Ok(self)
    }

    /// Returns the name that `jsonb_typeof` gives.
    pub(super) fn type_name(&self) -> &'static str {
        ["null", "string", "number", "boolean", "array", "object"][self.sort_rank().0]
    }

    /// Values sort by type, then by number of children, and only then by content.
    fn sort_rank(&self) -> (usize, usize) {
        match self {
            Json::Null => (0, 0),
            Json::String(_) => (1, 0),
            Json::Number(_) => (2, 0),
            Json::Bool(_) => (3, 0),
            Json::Array(elements) => (4, elements.len()),
            Json::Object(entries) => (5, entries.len()),
        }
    }
}

impl Ord for Json {
    fn cmp(&self, other: &Json) -> Ordering {
        let compare_content = || match (self, other) {
            (Json::String(left), Json::String(right)) => left.cmp(right),
            (Json::Number(left), Json::Number(right)) => left.cmp(right),
            (Json::Bool(left), Json::Bool(right)) => left.cmp(right),
            (Json::Array(left), Json::Array(right)) => left.cmp(right),
            (Json::Object(left), Json::Object(right)) => left.cmp(right),
            _ => Ordering::Equal,
        };
        (self.sort_rank().cmp(&other.sort_rank())).then_with(compare_content)
    }
}

impl PartialOrd for Json {
    fn partial_cmp(&self, other: &Json) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |text: &str| serde_json::Value::from(text);
        let separator = |index| if index == 0 { "" } else { ", " };
        match self {
            Json::Null => f.write_str("null"),
            Json::String(text) => write!(f, "{}", quote(text)),
            Json::Number(number) => number.fmt(f),
            Json::Bool(flag) => flag.fmt(f),
            Json::Array(elements) => {
                f.write_str("[")?;
                for (index, element) in elements.iter().enumerate() {
                    write!(f, "{}{element}", separator(index))?;
                }
                f.write_str("]")
            }
            Json::Object(entries) => {
                f.write_str("{")?;
                for (index, (key, value)) in entries.iter().enumerate() {
                    write!(f, "{}{}: {value}", separator(index), quote(key))?;
                }
                f.write_str("}")
            }
        }
    }
}

//! Which casts exist, and how they convert values. Text input is the cast from `text`.

use std::num::IntErrorKind;

use uuid::Uuid;

use super::data_type::Category;
use super::datum::PaddedText;
use super::interval::Interval;
use super::json::Json;
use super::numeric::Numeric;
use super::{Datum, Extended, Timestamp, Type, array, invalid_input};
use crate::error::{Fallible, SqlError, raise};

/// Where a cast is applied. Each context includes the casts of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CastContext {
    Implicit,
    Assignment,
    Explicit,
}

/// Returns the first context in which `from` casts to `to`, or `None` if there is no such cast.
pub fn find_cast_context(from: Type, to: Type) -> Option<CastContext> {
    let (from, to) = (from.without_modifier(), to.without_modifier());
    Some(match (from, to) {
        _ if from == to || from.is_untyped() => CastContext::Implicit,
        (Type::Array(from), Type::Array(to)) => return find_cast_context(*from, *to),
        _ if from.category() == to.category() && (from < to || to.is_string()) => {
            CastContext::Implicit
        }
        _ if from.category() == to.category() || to.is_string() => CastContext::Assignment,
        (Type::Bool, Type::Int4) | (Type::Int4 | Type::Jsonb, Type::Bool) => CastContext::Explicit,
        (Type::Jsonb, _) if to.category() == Category::Number => CastContext::Explicit,
        _ if from.is_string() => CastContext::Explicit,
        _ => return None,
    })
}

impl Datum {
    /// Converts the value to `to`. A string longer than its modifier is an error, as in assignment.
    #[inline]
    pub(crate) fn cast(self, to: Type) -> Fallible<Datum> {
        match (&self, to) {
            (Datum::Null, _)
            | (_, Type::Unknown | Type::Parameter)
            | (Datum::Text(_), Type::Text | Type::Varchar(None) | Type::Snapshot)
            | (Datum::Bool(_), Type::Bool)
            | (Datum::Bytes(_), Type::Bytea)
            | (Datum::Tid(..), Type::Tid)
            | (Datum::Int(_), Type::Int8 | Type::Xid8) => Ok(self),
            (Datum::Int(number), Type::Int2 | Type::Int4) => to.fit(Some(*number)),
            _ => convert(&self, to),
        }
    }

    /// Shortens a string, or each string of an array, to the modifier of `to`, as an explicit cast
    /// does.
    pub(crate) fn truncate(self, to: Type) -> Datum {
        match (to, self.as_array()) {
            (Type::Array(element_type), Some(elements)) => {
                let truncate = |element: &Datum| element.clone().truncate(*element_type);
                elements.iter().map(truncate).collect::<Vec<_>>().into()
            }
            (Type::Varchar(Some(length)) | Type::Char(Some(length)), _) if !self.is_null() => {
                split_at_character(&self.to_string(), length).0.into()
            }
            _ => self,
        }
    }
}

fn convert(value: &Datum, to: Type) -> Fallible<Datum> {
    match (value, to) {
        (Datum::Text(text), _) => parse(text, to),
        (Datum::Int(number), Type::Bool) => Ok((*number != 0).into()),
        (Datum::Bool(flag), Type::Int4) => Ok(Datum::Int((*flag).into())),
        (Datum::Bool(flag), _) if to.is_string() => parse(&flag.to_string(), to),
        (Datum::Extended(value), _) => convert_extended(value, to),
        _ => parse(&value.to_string(), to),
    }
}

fn convert_extended(value: &Extended, to: Type) -> Fallible<Datum> {
    match (value, to) {
        (Extended::Numeric(number), _) if to.is_integer() => to.fit(number.round_to_i64()),
        (Extended::Numeric(number), Type::Numeric(modifier)) => {
            Ok(number.apply_modifier(modifier)?.into())
        }
        (Extended::Char(text), Type::Text | Type::Varchar(_)) => parse(text.trim_padding(), to),
        (Extended::Date(time) | Extended::Timestamp(time) | Extended::TimestampTz(time), _)
            if to.category() == Category::DateTime =>
        {
            time.into_datum(to)
        }
        (Extended::Json(json), Type::Bool) | (Extended::Json(json), Type::Numeric(_)) => {
            convert_json(json, to)
        }
        (Extended::Json(json), _) if to.is_integer() => convert_json(json, to),
        (Extended::Array(elements), Type::Array(element_type)) => {
            let elements = elements.iter().map(|it| it.clone().cast(*element_type));
            Ok(elements.collect::<Fallible<Vec<_>>>()?.into())
        }
        _ => parse(&value.to_string(), to),
    }
}

fn convert_json(json: &Json, to: Type) -> Fallible<Datum> {
    match json {
        Json::Bool(flag) if to == Type::Bool => Ok((*flag).into()),
        Json::Number(number) if to != Type::Bool => Datum::from(number.clone()).cast(to),
        _ => {
            let from = json.type_name().replace("number", "numeric");
            raise("22023", format!("cannot cast jsonb {from} to type {to}"))
        }
    }
}

/// The input function of `to`.
fn parse(text: &str, to: Type) -> Fallible<Datum> {
    let invalid = || invalid_input(text, to);
    Ok(match to {
        Type::Int2 | Type::Int4 | Type::Int8 | Type::Xid8 => parse_integer(text, to)?,
        Type::Numeric(modifier) => Numeric::parse(text)?.apply_modifier(modifier)?.into(),
        Type::Bool => parse_bool(&text.trim_ascii().to_ascii_lowercase()).ok_or_else(invalid)?,
        Type::Varchar(Some(length)) => limit_characters(text, length, to)?.into(),
        Type::Char(length) => {
            let text = length.map_or(Ok(text), |length| limit_characters(text, length, to))?;
            let padding = (length.unwrap_or(0) as usize).saturating_sub(text.chars().count());
            Extended::Char(PaddedText(text.to_owned() + &" ".repeat(padding))).into()
        }
        Type::Bytea => parse_bytes(text)?,
        Type::Date | Type::Timestamp(_) | Type::TimestampTz(_) => {
            Timestamp::parse(text, to)?.into_datum(to)?
        }
        Type::Interval => Interval::parse(text)?.into(),
        Type::Uuid => Extended::Uuid(parse_uuid(text).ok_or_else(invalid)?).into(),
        Type::Jsonb => Json::parse(text)?.into(),
        Type::Enum(definition) => match definition.labels.iter().position(|it| it == text) {
            Some(index) => Extended::Enum(index, text.to_owned()).into(),
            None => {
                let message = format!("invalid input value for enum {to}: \"{text}\"");
                return raise("22P02", message);
            }
        },
        Type::Array(element_type) => array::parse_array(text, *element_type)?.into(),
        Type::Tid => parse_tid(text.trim_ascii()).ok_or_else(invalid)?,
        Type::Text
        | Type::Varchar(None)
        | Type::Snapshot
        | Type::Void
        | Type::Unknown
        | Type::Parameter => text.into(),
    })
}

fn split_at_character(text: &str, character_count: u32) -> (&str, &str) {
    let next = text.char_indices().nth(character_count as usize);
    text.split_at(next.map_or(text.len(), |(offset, _)| offset))
}

/// Returns the first `length` characters of `text`. Only spaces may follow them.
fn limit_characters(text: &str, length: u32, to: Type) -> Fallible<&str> {
    match split_at_character(text, length) {
        (kept, excess) if excess.bytes().all(|it| it == b' ') => Ok(kept),
        _ => raise("22001", format!("value too long for type {to}({length})")),
    }
}

fn parse_integer(text: &str, to: Type) -> Fallible<Datum> {
    let parsed = text.trim_ascii().parse::<i64>();
    match parsed.map_err(|error| *error.kind()) {
        Ok(number) if to.fit(Some(number)).is_ok() => Ok(Datum::Int(number)),
        Ok(_) | Err(IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => {
            let message = format!("value \"{text}\" is out of range for type {to}");
            raise("22003", message)
        }
        Err(_) => Err(invalid_input(text, to)),
    }
}

fn parse_bool(word: &str) -> Option<Datum> {
    let abbreviates = |whole: &str| !word.is_empty() && whole.starts_with(word);
    let is_true = abbreviates("true") || abbreviates("yes") || matches!(word, "on" | "1");
    let is_false = abbreviates("false") || abbreviates("no") || matches!(word, "of" | "off" | "0");
    (is_true || is_false).then_some(Datum::Bool(is_true))
}

fn parse_tid(text: &str) -> Option<Datum> {
    let (page, offset) = text.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    Some(Datum::Tid(page.parse().ok()?, offset.trim().parse().ok()?))
}

/// PostgreSQL accepts braces, and a hyphen after any group of four digits.
fn parse_uuid(text: &str) -> Option<u128> {
    let unbraced = text.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    let groups: Vec<_> = unbraced.unwrap_or(text).split('-').collect();
    let digits = groups.concat();
    let is_grouped = groups.iter().all(|it| !it.is_empty() && it.len() % 4 == 0);
    let uuid = Uuid::try_parse(&digits).ok()?;
    (is_grouped && digits.len() == 32).then(|| uuid.as_u128())
}

fn parse_bytes(text: &str) -> Fallible<Datum> {
    let Some(hex) = text.strip_prefix("\\x") else {
        if text.contains('\\') {
            return Err(SqlError::not_modelled("the escape format of bytea"));
        }
        return Ok(Datum::Bytes(text.as_bytes().into()));
    };
    let mut digits = Vec::new();
    for digit in hex.chars().filter(|it| !it.is_ascii_whitespace()) {
        match digit.to_digit(16) {
            Some(value) => digits.push(value as u8),
            None => return raise("22023", format!("invalid hexadecimal digit: \"{digit}\"")),
        }
    }
    let (pairs, []) = digits.as_chunks() else {
        return raise("22023", "invalid hexadecimal data: odd number of digits");
    };
    let bytes = pairs.iter().map(|[high, low]| high << 4 | low);
    Ok(Datum::Bytes(bytes.collect()))
}

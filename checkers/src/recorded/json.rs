//! Histories in JSON: an array of entries, or one entry after another.

use std::fmt;

use seedfall_contract::Value;
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

use super::MAX_DEPTH;
use super::entry::{Entry, ParseError, parse_number, sort_into_list};

/// Reads one entry at a time, so that each has an offset and none is kept.
pub(super) fn read(
    text: &str,
    visit: &mut dyn FnMut(Entry) -> Result<(), ParseError>,
) -> Result<(), ParseError> {
    let skip_space = |offset: usize| text.len() - text[offset..].trim_start().len();
    let mut offset = skip_space(0);
    let mut in_array = text[offset..].starts_with('[');
    offset = skip_space(offset + usize::from(in_array));
    while in_array || offset < text.len() {
        let (entry, end) = entry(text, offset)?;
        visit(entry)?;
        offset = skip_space(end);
        if in_array {
            match text.as_bytes().get(offset) {
                Some(b',') => {}
                Some(b']') if skip_space(offset + 1) == text.len() => in_array = false,
                Some(b']') => {
                    return ParseError::at(
                        skip_space(offset + 1),
                        "there is more after the end of the history",
                    );
                }
                Some(_) => return ParseError::at(offset, "expected `,` or `]` after an entry"),
                None => {
                    return ParseError::at(
                        end,
                        "the file ends before the `]` that would close it; is it cut short?",
                    );
                }
            }
            offset = skip_space(offset + 1);
        }
    }
    Ok(())
}

/// The entry at this offset, and where it ends.
pub(super) fn entry(text: &str, offset: usize) -> Result<(Entry, usize), ParseError> {
    let rest = &text[offset..];
    let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Entry>();
    match stream.next() {
        Some(Ok(entry)) => Ok((Entry { offset, ..entry }, offset + stream.byte_offset())),
        Some(Err(error)) if !error.is_eof() => {
            let lines_before = rest
                .split_inclusive('\n')
                .take(error.line().saturating_sub(1));
            let message = error.to_string();
            let cause = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(cause, _)| cause);
            ParseError::at(offset + lines_before.map(str::len).sum::<usize>(), cause)
        }
        _ => ParseError::at(
            offset.min(text.trim_end().len()),
            "the file ends inside an entry; is it cut short?",
        ),
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Entry, D::Error> {
        deserializer.deserialize_map(Entry::default())
    }
}

impl<'de> Visitor<'de> for Entry {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"an entry such as {"type": "ok", ...}"#)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Entry, A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match self.field_mut(&name) {
                Some(field) => *field = fields.next_value_seed(AtDepth(1))?,
                None => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

/// Reads any value, in the form that [`Entry`] describes.
#[derive(Clone, Copy)]
struct AtDepth(usize);

impl<'de> DeserializeSeed<'de> for AtDepth {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.0 > MAX_DEPTH {
            true => Err(de::Error::custom(format!(
                "values are nested more than the limit of {MAX_DEPTH} deep"
            ))),
            false => deserializer.deserialize_any(AtDepth(self.0 + 1)),
        }
    }
}

impl<'de> Visitor<'de> for AtDepth {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nil)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(i64::try_from(number)
            .map_or_else(|_| Value::Decimal(number.to_string().into()), Value::Int))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        // The parser has rounded it, so above 2^53 two different integers could compare equal.
        let is_exact = number.abs() < (1_u64 << f64::MANTISSA_DIGITS) as f64;
        let value = parse_number(&number.to_string()).filter(|_| is_exact);
        value.ok_or_else(|| {
            E::custom("a number is beyond 64 bits, or 53 with a fraction or exponent; write it as a string")
        })
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = smallvec::SmallVec::<[Value; 8]>::new();
        while let Some(item) = items.next_element_seed(self)? {
            list.push(item);
        }
        Ok(Value::List(<&[Value]>::into(&list)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut pairs = Vec::new();
        while let Some((key, value)) = fields.next_entry_seed(self, self)? {
            pairs.push(Value::list([key, value]));
        }
        Ok(sort_into_list(pairs))
    }
}

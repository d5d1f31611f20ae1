//! The text form of one-dimensional arrays.

use std::fmt;

use super::{Datum, Type};
use crate::error::{Fallible, SqlError};

/// Parses `text`, such as `{a,"b c",NULL}`, into elements of `element_type`.
pub fn parse_array(text: &str, element_type: Type) -> Fallible<Vec<Datum>> {
    let malformed = || SqlError::new("22P02", format!("malformed array literal: \"{text}\""));
    let unsupported = || SqlError::not_modelled("an array with bounds or several dimensions");
    let trimmed = text.trim_ascii();
    if trimmed.starts_with('[') && trimmed.contains('=') {
        return Err(unsupported());
    }
    let body = trimmed
        .strip_prefix('{')
        .and_then(|it| it.strip_suffix('}'));
    let mut rest = body.ok_or_else(malformed)?.trim_ascii();
    let mut elements = Vec::new();
    while !rest.is_empty() {
        if rest.starts_with('{') {
            return Err(unsupported());
        }
        let (element, tail) = split_element(rest).ok_or_else(malformed)?;
        elements.push(element);
        rest = match tail.strip_prefix(',').map(str::trim_ascii_start) {
            Some(next) if !next.is_empty() => next,
            None if tail.is_empty() => tail,
            _ => return Err(malformed()),
        };
    }
    elements
        .into_iter()
        .map(|it| it.cast(element_type))
        .collect()
}

/// Returns the first element of `text`, as text or NULL, and what follows it.
fn split_element(text: &str) -> Option<(Datum, &str)> {
    let is_quoted = text.starts_with('"');
    let (mut value, mut characters) = (String::new(), text[usize::from(is_quoted)..].chars());
    // Whitespace before this offset was escaped, and is not trimmed.
    let mut escaped_length = 0;
    loop {
        let rest = characters.as_str();
        match characters.next() {
            Some('\\') => {
                value.push(characters.next()?);
                escaped_length = value.len();
            }
            Some('"') if is_quoted => {
                return Some((value.into(), characters.as_str().trim_ascii_start()));
            }
            Some(',') | None if !is_quoted => {
                value.truncate(value.trim_ascii_end().len().max(escaped_length));
                let is_null = escaped_length == 0 && value.eq_ignore_ascii_case("null");
                return (!value.is_empty()).then(|| ((!is_null).then_some(value).into(), rest));
            }
            Some('"' | '{' | '}') if !is_quoted => return None,
            other => value.push(other?),
        }
    }
}

pub fn write_array(f: &mut fmt::Formatter<'_>, elements: &[Datum]) -> fmt::Result {
    let is_special = |it: char| it.is_ascii_whitespace() || "\"\\{},".contains(it);
    f.write_str("{")?;
    for (index, element) in elements.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { "," })?;
        let text = element.to_string();
        if element.is_null() {
            f.write_str("NULL")?;
        } else if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special)
        {
            write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))?;
        } else {
            f.write_str(&text)?;
        }
    }
    f.write_str("}")
}

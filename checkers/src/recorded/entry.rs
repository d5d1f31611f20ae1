//! The entries of a history file, in any of its formats, one at a time.

use seedfall_contract::Value;

use super::edn::Edn;
use super::{json, log};
use crate::finding::quote;

/// The version of the histories that seedfall writes.
pub(super) const VERSION: i64 = 1;
pub(super) const VERSION_FIELD: &str = "seedfall/version";
/// On the first entry of a bank history, the total that the bank was opened with.
pub(super) const TOTAL_FIELD: &str = "seedfall/total";
/// On a failed compare-and-set, `false` means that the register held another value.
pub(super) const RESULT_FIELD: &str = "seedfall/result";

/// An error in a file, and its byte offset.
pub(super) struct ParseError {
    pub offset: usize,
    pub cause: String,
}

impl ParseError {
    #[cold]
    pub fn at<T>(offset: usize, cause: impl Into<String>) -> Result<T, ParseError> {
        Err(ParseError {
            offset,
            cause: cause.into(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Invoke,
    Ok,
    Fail,
    Info,
}

impl Type {
    pub fn parse(name: &str) -> Option<Type> {
        let types = [
            ("invoke", Type::Invoke),
            ("ok", Type::Ok),
            ("fail", Type::Fail),
            ("info", Type::Info),
        ];
        types
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, found)| found)
    }
}

/// An invocation or a completion. Keywords are text, sets are sorted lists, and maps are sorted
/// lists of `[key value]`. A field that is missing is nil.
#[derive(Default)]
pub(super) struct Entry {
    pub offset: usize,
    pub kind: Value,
    pub process: Value,
    pub function: Value,
    pub key: Value,
    pub value: Value,
    pub time: Value,
    pub result: Value,
    pub version: Value,
    pub total: Value,
    /// Maelstrom's `:final?` mark on the reads that end a test.
    pub is_final: Value,
    /// Whether the entry has a value field, even a nil one.
    pub has_value: bool,
}

impl Entry {
    /// Returns the field called `name` in any letter case, or `None` if no check reads it.
    #[inline]
    pub fn field_mut(&mut self, name: &str) -> Option<&mut Value> {
        Some(match name {
            "type" => &mut self.kind,
            "process" => &mut self.process,
            "f" => &mut self.function,
            "key" => &mut self.key,
            "value" => {
                self.has_value = true;
                &mut self.value
            }
            "final?" => &mut self.is_final,
            TOTAL_FIELD => &mut self.total,
            "time" => &mut self.time,
            RESULT_FIELD => &mut self.result,
            VERSION_FIELD => &mut self.version,
            _ if name.bytes().any(|byte| byte.is_ascii_uppercase()) => {
                return self.field_mut(&name.to_ascii_lowercase());
            }
            _ => return None,
        })
    }

    pub fn entry_type(&self) -> Result<Type, ParseError> {
        if !self.version.is_nil() && self.version != Value::Int(VERSION) {
            let version = quote(&self.version);
            return ParseError::at(
                self.offset,
                format!(
                    "the history is of version {version}, and this release reads version {VERSION}"
                ),
            );
        }
        match self.kind.as_text().and_then(Type::parse) {
            Some(found) => Ok(found),
            None => ParseError::at(
                self.offset,
                format!(
                    "an entry's type must be invoke, ok, fail or info, not {}",
                    quote(&self.kind)
                ),
            ),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Edn,
    /// An array of objects, or one object after another.
    Json,
    Log,
}

impl Format {
    /// Detects the format from the content, because Jepsen's `.txt` and `.log` files come in every format.
    pub fn detect(text: &str) -> Format {
        let text = text.trim_start();
        let inner = text.strip_prefix('[').unwrap_or(text).trim_start();
        match inner.strip_prefix('{') {
            Some(fields) if fields.trim_start().starts_with('"') => Format::Json,
            // A logger's prefix, such as `[2020-01-01]` or `[main]`.
            _ if text.starts_with('[') && inner.starts_with(char::is_alphanumeric) => Format::Log,
            _ if text.starts_with(['{', '[', '(', '#', ';']) => Format::Edn,
            _ => Format::Log,
        }
    }

    /// Parses the entry that starts at `offset`.
    pub fn entry_at(self, text: &str, offset: usize) -> Result<Entry, ParseError> {
        match self {
            Format::Edn => Edn::new(text, offset).entry(),
            Format::Json => json::entry(text, offset).map(|(entry, _)| entry),
            Format::Log => log::entry_at(text, offset),
        }
    }

    /// Passes each entry to `visit`, in order.
    pub fn read(
        self,
        text: &str,
        visit: &mut dyn FnMut(Entry) -> Result<(), ParseError>,
    ) -> Result<(), ParseError> {
        match self {
            Format::Edn => Edn::new(text, 0).read(visit),
            Format::Json => json::read(text, visit),
            Format::Log => log::read(text, visit),
        }
    }
}

/// A map, or a set, as one value that does not depend on the order in which it was written.
pub(super) fn sort_into_list(mut items: Vec<Value>) -> Value {
    items.sort();
    Value::List(items.into())
}

/// Parses a decimal number so that equal numbers give equal values: `1`, `1.0` and `1e0` are one
/// integer. Returns `None` if `text` is not a number.
pub(super) fn parse_number(text: &str) -> Option<Value> {
    if let Ok(integer) = text.parse() {
        return Some(Value::Int(integer));
    }
    let approximation = text.parse::<f64>().ok().filter(|it| it.is_finite())?;
    if text.contains(['e', 'E']) {
        // `Display` for `f64` never prints an exponent.
        return parse_number(&approximation.to_string());
    }
    let digits = match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.'),
        false => text,
    };
    let decimal = |_| Value::Decimal(digits.trim_start_matches('+').into());
    Some(digits.parse().map_or_else(decimal, Value::Int))
}

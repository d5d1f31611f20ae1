//! Formats a pin's JSON for readable diffs, with one line per operation, fault and setting.

use std::fmt::{self, Write};

use serde_json::Value;

use crate::text::wrap_items;

const WIDTH: usize = 96;
/// The fields with one item per line. The items of other fields are wrapped at `WIDTH`.
const ONE_ITEM_PER_LINE: [&str; 7] = [
    "expected",
    "operations",
    "faults",
    "struck",
    "choices",
    "settings",
    "mutated_settings",
];

pub fn write_pin(pin: &Value, out: &mut impl Write) -> fmt::Result {
    let fields = pin.as_object().into_iter().flatten();
    let fields: Vec<_> = fields
        .map(|(key, value)| format!("  \"{key}\": {}", format_field(key, value)))
        .collect();
    writeln!(out, "{{\n{}\n}}", fields.join(",\n"))
}

fn format_field(key: &str, value: &Value) -> String {
    let (Some((open, items, close)), line) = (split_container(value), format_inline(value)) else {
        return format_inline(value);
    };
    let lines = match ONE_ITEM_PER_LINE.contains(&key) {
        true if !items.is_empty() => items,
        _ if key.len() + line.len() < WIDTH - 4 => return line,
        _ => wrap_items(items, WIDTH - 2),
    };
    format!("{open}\n    {}\n  {close}", lines.join(",\n    "))
}

fn format_inline(value: &Value) -> String {
    match split_container(value) {
        Some((open, items, close)) => format!("{open}{}{close}", items.join(", ")),
        None => value.to_string(),
    }
}

fn split_container(value: &Value) -> Option<(char, Vec<String>, char)> {
    let pair =
        |(key, value): (&String, _)| format!("{}: {}", Value::from(&**key), format_inline(value));
    match value {
        Value::Array(items) => Some(('[', items.iter().map(format_inline).collect(), ']')),
        Value::Object(fields) => Some(('{', fields.iter().map(pair).collect(), '}')),
        _ => None,
    }
}

//! Formatting helpers for plain-text reports.

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

use tabwriter::TabWriter;

/// Formats rows in aligned columns. Control characters in a cell become spaces.
pub fn format_table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut columns = TabWriter::new(Vec::new()).minwidth(0).padding(2);
    for row in rows {
        let cells: Vec<_> = row
            .iter()
            .map(|cell| cell.replace(char::is_control, " "))
            .collect();
        writeln!(columns, "{}", cells.join("\t")).expect("a write to memory cannot fail");
    }
    let bytes = columns.into_inner().expect("a write to memory cannot fail");
    let text = String::from_utf8_lossy(&bytes);
    text.lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect()
}

/// Formats rows in aligned columns, below a row of `headings`.
pub(crate) fn format_headed_table(
    headings: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let headings = headings.iter().map(|it| (*it).to_owned()).collect();
    format_table([headings].into_iter().chain(rows))
}

/// Formats an integer with thousands separators: `12,345`.
pub(crate) fn format_integer(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", format_integer(number / 1000), number % 1000),
    }
}

/// Formats `number` and `noun`, adding an `s` in the plural.
pub fn format_count(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        format_integer(number),
        if number == 1 { "" } else { "s" }
    )
}

/// Formats `value` to about four significant digits.
pub fn format_measurement(value: f64) -> String {
    let decimals = (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{value:.decimals$}");
    match decimals {
        0 => text,
        _ => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
    }
}

/// Formats `label` and a wrapped, comma-separated list. Returns an empty string for no items.
pub(crate) fn format_labelled(
    label: &str,
    items: impl IntoIterator<Item = impl Display>,
) -> String {
    const INDENT: usize = 10;
    const WIDTH: usize = 100;
    let lines = wrap_items(items, WIDTH - INDENT);
    if lines.is_empty() {
        return String::new();
    }
    format!(
        "  {label:<8}{}\n",
        lines.join(&format!(",\n{:INDENT$}", ""))
    )
}

/// Joins `items` with commas into lines of at most `width` bytes, including a trailing comma.
pub(crate) fn wrap_items(
    items: impl IntoIterator<Item = impl Display>,
    width: usize,
) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items.into_iter().map(|item| item.to_string()) {
        match lines.last_mut() {
            Some(line) if line.len() + 3 + item.len() <= width => line.extend([", ", &item]),
            _ => lines.push(item),
        }
    }
    lines
}

/// Returns `text` on one line of at most `max_length` bytes. It first shortens the longest lists
/// and strings, and then cuts the middle, so the fields after a large payload remain.
pub(crate) fn abbreviate_text(text: &str, max_length: usize) -> String {
    const MIN_PAYLOAD_LENGTH: usize = 48;
    const MAX_SHORTENED_PAYLOADS: usize = 8;
    let mut text = text.replace(char::is_control, " ");
    for _ in 0..MAX_SHORTENED_PAYLOADS {
        let excess = text.len().saturating_sub(max_length);
        match find_longest_payload(&text) {
            Some(range) if excess > 0 && range.len() > MIN_PAYLOAD_LENGTH => {
                let length = range.len().saturating_sub(excess).max(MIN_PAYLOAD_LENGTH);
                text.replace_range(range.clone(), &cut_middle(&text[range], length));
            }
            _ => break,
        }
    }
    cut_middle(&text, max_length)
}

/// Returns the inside of the longest `[...]` that contains no other, or of the longest `"..."`.
fn find_longest_payload(text: &str) -> Option<Range<usize>> {
    let (mut ranges, mut list_start, mut string_start) = (Vec::new(), None, None);
    let mut is_escaped = false;
    for (offset, byte) in text.bytes().enumerate() {
        match (byte, string_start) {
            (b'"', Some(_)) if !is_escaped => {
                ranges.extend(string_start.take().map(|it| it..offset))
            }
            (b'"', None) => string_start = Some(offset + 1),
            (b'[', None) => list_start = Some(offset + 1),
            (b']', None) => ranges.extend(list_start.take().map(|it| it..offset)),
            _ => {}
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    ranges.into_iter().max_by_key(Range::len)
}

/// Replaces the middle of `text` with `...` if it is longer than `max_length` bytes.
fn cut_middle(text: &str, max_length: usize) -> String {
    if text.len() <= max_length {
        return text.to_owned();
    }
    let tail_length = max_length / 3;
    let head = &text[..text.floor_char_boundary(max_length - tail_length - "...".len())];
    format!(
        "{head}...{}",
        &text[text.ceil_char_boundary(text.len() - tail_length)..]
    )
}

/// Quotes `word` for a POSIX shell, if necessary.
pub fn quote_shell_word(word: &str) -> String {
    // The quoting library also quotes `=` and `,`, which an argument does not need.
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "_-./:=,%".contains(character);
    if word.chars().all(is_plain) && !word.is_empty() && !word.starts_with('=') {
        return word.to_owned();
    }
    let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
    quoted.expect("only a nul can be rejected").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measurement_keeps_four_significant_digits() {
        let shown = [0.0, 100.0, 1252.4, 61.234, -0.5, 0.00002].map(format_measurement);
        assert_eq!(shown, ["0", "100", "1252", "61.23", "-0.5", "0.00002"]);
        assert_eq!(format_integer(1_002_030), "1,002,030");
    }

    #[test]
    fn abbreviation_keeps_the_fields_around_a_payload() {
        let (bytes, string) = (vec![7; 500], "é".repeat(500));
        let message = format!("Put {{ data: {bytes:?}, term: 4, name: {string:?}, commit: 9 }}");
        let text = abbreviate_text(&message, 160);
        assert!(text.len() <= 160, "{text}");
        for field in [
            "Put { data: [7, 7",
            "7], term: 4, name: \"é",
            "é\", commit: 9 }",
        ] {
            assert!(text.contains(field), "{text}");
        }
        assert_eq!(abbreviate_text("a\nb", 160), "a b");
        assert_eq!(abbreviate_text("abcdefghijklmnop", 12), "abcde...mnop");
    }

    #[test]
    fn quoted_word_round_trips_through_shell() {
        for word in [
            "a=1",
            "my file.toml",
            "x={ any = [\"1s\"] }",
            "it's",
            "$(id);",
            "",
        ] {
            assert_eq!(
                shlex::split(&quote_shell_word(word)),
                Some(vec![word.to_owned()])
            );
        }
        assert_eq!(quote_shell_word("$HOME"), "'$HOME'");
    }
}

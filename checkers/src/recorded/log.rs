//! Histories as lines of process, type, function, value and optional error: Jepsen's `history.txt`,
//! or its `jepsen.log`, where a logger's prefix comes first and other messages lie between entries.
//!
//! A log message or an error can span several lines. A line that looks like a truncated or corrupt
//! entry is an error, because skipping it could change the verdict.

use super::edn::Edn;
use super::entry::{Entry, ParseError, Type};
use crate::finding::quote;

/// The loggers that Jepsen writes entries to: the first in older releases, the second in newer.
const ENTRY_LOGGERS: [&str; 2] = ["jepsen.util", "jepsen.print"];
/// Jepsen logs this once in each test, before the first entry.
const TEST_START_MESSAGE: &str = "Relative time begins now";
const LINE_ENDINGS: [char; 2] = ['\n', '\r'];

pub(super) fn read(
    text: &str,
    visit: &mut dyn FnMut(Entry) -> Result<(), ParseError>,
) -> Result<(), ParseError> {
    let lines = || text.split_inclusive(LINE_ENDINGS);
    // If an entry logger wrote any entry, text from other sources is never one, whatever its shape.
    let is_jepsen_log = lines()
        .filter_map(strip_logger_prefix)
        .any(starts_with_entry);
    let (mut next_offset, mut edn) = (0, Edn::new(text, 0));
    let (mut has_entries, mut allows_continuation) = (false, false);
    for line in lines() {
        let offset = next_offset;
        next_offset += line.len();
        let message = match is_jepsen_log {
            true => strip_logger_prefix(line),
            false => Some(find_entry_start(line)),
        };
        let is_strict = is_jepsen_log || allows_continuation || has_log_level(line);
        let candidate = message.filter(|it| !is_strict || starts_with_entry(it));
        if let Some(entry) = candidate.map_or(Ok(None), |it| parse_entry(&mut edn, offset, it))? {
            let has_error = !edn.remainder().trim().is_empty();
            allows_continuation =
                is_jepsen_log || has_error || is_informational(&entry) || has_log_level(line);
            has_entries = true;
            visit(entry)?;
        } else if message.is_some_and(is_corrupt_entry) || !(is_strict || line.trim().is_empty()) {
            let line = quote(line.trim());
            let cause = format!(
                "expected EDN, JSON, or a line such as `3 :invoke :read nil`, not `{line}`"
            );
            return ParseError::at(offset, cause);
        } else if has_entries && line.contains(TEST_START_MESSAGE) {
            return ParseError::at(
                offset,
                "a second test starts here; split the log into one file per test",
            );
        } else {
            allows_continuation = is_strict;
        }
    }
    Ok(())
}

pub(super) fn entry_at(text: &str, offset: usize) -> Result<Entry, ParseError> {
    let line = text[offset..]
        .split(LINE_ENDINGS)
        .next()
        .unwrap_or_default();
    let logged_entry = strip_logger_prefix(line).filter(|it| starts_with_entry(it));
    let message = logged_entry.unwrap_or_else(|| find_entry_start(line));
    parse_entry(&mut Edn::new(text, 0), offset, message).map(Option::unwrap_or_default)
}

/// Parses the entry that `message` starts with. Returns `None` if its second field is not a type.
fn parse_entry<'a>(
    edn: &mut Edn<'a>,
    offset: usize,
    message: &'a str,
) -> Result<Option<Entry>, ParseError> {
    edn.restart(message);
    let mut read_field = || edn.value(1).map_err(|error| ParseError { offset, ..error });
    let [process, kind] = [read_field(), read_field()].map(Result::unwrap_or_default);
    if process.is_nil() || kind.as_text().and_then(Type::parse).is_none() {
        return Ok(None);
    }
    let entry = Entry {
        offset,
        process,
        kind,
        has_value: true,
        ..Entry::default()
    };
    let [function, value] = match [read_field(), read_field()] {
        // The nemesis may log any text as its value.
        fields if is_informational(&entry) => fields.map(Result::unwrap_or_default),
        [function, value] => [function?, value?],
    };
    if strip_logger_prefix(message).is_some_and(starts_with_process) {
        return ParseError::at(offset, "two lines of the log have run together");
    }
    Ok(Some(Entry {
        function,
        value,
        ..entry
    }))
}

/// Whether `entry` is an `:info` of a process that has a name instead of a number.
fn is_informational(entry: &Entry) -> bool {
    entry.process.as_int().is_none()
        && entry.kind.as_text().and_then(Type::parse) == Some(Type::Info)
}

/// Returns the message of a line that one of [`ENTRY_LOGGERS`] wrote.
fn strip_logger_prefix(line: &str) -> Option<&str> {
    let strip_name = |start: usize| {
        ENTRY_LOGGERS
            .iter()
            .find_map(|it| line[start..].strip_prefix(it))
    };
    // Both names start with `j`, and a byte search is much faster than a substring search.
    let rest = memchr::memchr_iter(b'j', line.as_bytes()).find_map(strip_name)?;
    let rest = rest
        .strip_prefix(':')
        .unwrap_or(rest)
        .strip_prefix([' ', '\t'])?;
    Some(rest.trim_start().strip_prefix("- ").unwrap_or(rest))
}

/// Returns `line` from the first process that a type follows, or all of it if there is none.
fn find_entry_start(line: &str) -> &str {
    let mut word_pairs = (line.split_ascii_whitespace()).zip(line.split_ascii_whitespace().skip(1));
    let is_start = |(process, kind): &(&str, &str)| is_type(kind) && starts_with_process(process);
    match word_pairs.find(is_start) {
        Some((process, _)) if has_prefix(line) => {
            &line[process.as_ptr().addr() - line.as_ptr().addr()..]
        }
        _ => line,
    }
}

fn has_prefix(line: &str) -> bool {
    !starts_with_entry(line) && (has_log_level(line) || !line.starts_with([' ', '\t']))
}

fn has_log_level(line: &str) -> bool {
    line.split([' ', '\t', '[', ']'])
        .any(|word| matches!(word, "TRACE" | "DEBUG" | "INFO" | "WARN" | "ERROR"))
}

fn is_type(word: &str) -> bool {
    word.strip_prefix(':').and_then(Type::parse).is_some()
}

fn starts_with_process(message: &str) -> bool {
    let first_word = message.split_ascii_whitespace().next();
    first_word.is_some_and(|word| word == ":nemesis" || word.parse::<i64>().is_ok())
}

/// Whether `message` starts with a process and a type. A named process needs a tab after it, which
/// tells it from a line of a pretty-printed map, such as `:type :ok`.
fn starts_with_entry(message: &str) -> bool {
    let has_type = |mut words: std::str::SplitAsciiWhitespace| words.next().is_some_and(is_type);
    let mut words = message.split_ascii_whitespace();
    match (words.next(), message.trim_start().split_once('\t')) {
        (Some(process), _) if starts_with_process(process) => has_type(words),
        (_, Some((_, rest))) => has_type(rest.split_ascii_whitespace()),
        _ => false,
    }
}

/// Whether `message` is a process followed by two keywords, as in `1 :okk :read`, or ends at a
/// process and the start of a type, as in `1 :o`.
fn is_corrupt_entry(message: &str) -> bool {
    let words: Vec<_> = message.split_ascii_whitespace().collect();
    let is_type_prefix = |word| {
        [":invoke", ":ok", ":fail", ":info"]
            .iter()
            .any(|it| it.starts_with(word))
    };
    match words[..] {
        [.., process, kind] if starts_with_process(process) && is_type_prefix(kind) => true,
        [process, kind, function, ..] => {
            starts_with_process(process) && kind.starts_with(':') && function.starts_with(':')
        }
        _ => false,
    }
}

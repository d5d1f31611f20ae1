//! Failure signatures, and the file that lists the ones that a sweep tolerates.
//!
//! A signature is `checker (kind)`. That of a panic continues with its source location and its
//! message, in which `*` replaces whatever varies between seeds.

use std::path::Path;

use crate::files::read_file;
use crate::{Error, Failure};

const MAX_FILE_MEBIBYTES: u64 = 1;
/// A signature has at most this many characters of a panic's message.
const MAX_MESSAGE_LENGTH: usize = 160;
const WILDCARD: char = '*';

/// The failures that a sweep counts and does not report as violations.
#[derive(Clone, Debug, Default)]
pub struct KnownFailures {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    /// The line without its comment, as reports show it.
    text: String,
    /// The result of [`normalize_text`] for `text`.
    pattern: String,
}

impl KnownFailures {
    /// Reads a file with one signature per line.
    pub fn read(path: impl AsRef<Path>) -> Result<KnownFailures, Error> {
        let path = path.as_ref();
        let text = read_file(path, "list of known failures", MAX_FILE_MEBIBYTES)?;
        KnownFailures::parse(&text, &path.display().to_string())
    }

    /// Parses one signature per line. `file_name` is for errors.
    pub fn parse(text: &str, file_name: &str) -> Result<KnownFailures, Error> {
        let (mut entries, mut patterns) = (Vec::new(), std::collections::BTreeSet::new());
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            let line = line.split('#').next().unwrap_or_default().trim();
            // A line may be pasted from a report together with its label.
            let line = line.strip_prefix("known:").unwrap_or(line);
            let text = Vec::from_iter(line.split_whitespace()).join(" ");
            let pattern = normalize_text(&text);
            if !pattern.is_empty() && !is_signature(&pattern) {
                return Err(Error::new(format!(
                    "{file_name}:{number}: expected `CHECKER (KIND)` or `CHECKER (KIND): PATTERN`, \
                     as on the `known:` line of a failure report"
                )));
            }
            if !pattern.is_empty() && patterns.insert(pattern.clone()) {
                entries.push(Entry { text, pattern });
            }
        }
        Ok(KnownFailures { entries })
    }

    /// Returns the first entry that matches `failure`.
    pub fn find_entry(&self, failure: &Failure) -> Option<&str> {
        let title = failure.format_title().replace('#', "*");
        let details = format!("{title}: {}", format_details(failure));
        let candidates = [title, details].map(|text| normalize_text(&text));
        let is_match =
            |entry: &&Entry| (candidates.iter()).any(|it| matches_pattern(&entry.pattern, it));
        Some(&self.entries.iter().find(is_match)?.text)
    }

    pub(super) fn iter_entries(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.text.as_str())
    }
}

/// Returns the entry that matches `failure`, and the same bug under other seeds.
pub(super) fn format_signature(failure: &Failure) -> String {
    let title = failure.format_title().replace(['#', '\n', '\r'], "*");
    let Some(location) = get_portable_location(failure) else {
        return title;
    };
    let mut message = mask_variable_text(&get_panic_message(failure));
    if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_LENGTH) {
        message.replace_range(end.., "*");
    }
    format!("{title}: {}: {message}", location.replace('#', "*"))
}

/// Returns the location of a panic. An absolute path, which depends on the machine, is reduced to
/// the part from the crate's directory.
pub(super) fn get_portable_location(failure: &Failure) -> Option<&str> {
    let location = failure.panic_location.as_deref()?;
    if !location.starts_with('/') {
        return Some(location);
    }
    let crate_path = location.rsplit_once("/src/").map_or(location, |it| it.0);
    Some(&location[crate_path.rfind('/')? + 1..])
}

/// The text that the pattern of an entry must match.
fn format_details(failure: &Failure) -> String {
    match get_portable_location(failure) {
        Some(location) => format!("{location}: {}", get_panic_message(failure)),
        None => failure.violation.summary.clone(),
    }
}

fn get_panic_message(failure: &Failure) -> String {
    let suffix = format!(" ({})", failure.panic_location.as_deref().unwrap_or(""));
    let summary = &failure.violation.summary;
    summary.strip_suffix(&suffix).unwrap_or(summary).to_owned()
}

/// Replaces lists, quoted strings without a space, and words that have a digit with `*`.
fn mask_variable_text(text: &str) -> String {
    let is_word_character = |it: char| it.is_alphanumeric() || "_-./".contains(it);
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let (length, is_variable) = match first {
            '[' => (find_list_end(rest), true),
            '"' => match rest[1..].split_once('"') {
                Some((string, _)) if !string.contains(' ') => (string.len() + 2, true),
                _ => (1, false),
            },
            _ if is_word_character(first) => {
                let length = rest.find(|it| !is_word_character(it)).unwrap_or(rest.len());
                (length, rest[..length].contains(char::is_numeric))
            }
            _ => (first.len_utf8(), first == '#' || first.is_control()),
        };
        match is_variable {
            true if masked.ends_with(WILDCARD) => {}
            true => masked.push(WILDCARD),
            false => masked.push_str(&rest[..length]),
        }
        rest = &rest[length..];
    }
    masked
}

/// Returns the offset after the `]` that closes the `[` at the start of `text`, or else its length.
fn find_list_end(text: &str) -> usize {
    let mut depth = 0;
    let end = text.find(|character| {
        depth += i32::from(character == '[') - i32::from(character == ']');
        depth == 0
    });
    end.map_or(text.len(), |offset| offset + 1)
}

/// Letter case and whitespace are not compared.
fn normalize_text(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect()
}

/// The checker must be literal, so that no entry tolerates every failure.
fn is_signature(pattern: &str) -> bool {
    pattern.split_once('(').is_some_and(|(checker, rest)| {
        let has_kind = !rest.starts_with(')') && (rest.ends_with(')') || rest.contains("):"));
        has_kind && !checker.is_empty() && !checker.contains(WILDCARD) && !rest.ends_with("):")
    })
}

/// Whether `pattern`, in which `*` matches any text, matches all of `text`.
fn matches_pattern(pattern: &str, text: &str) -> bool {
    let mut literals = pattern.split(WILDCARD);
    let Some(mut rest) = literals.next().and_then(|it| text.strip_prefix(it)) else {
        return false;
    };
    let Some(suffix) = literals.next_back() else {
        return rest.is_empty();
    };
    for literal in literals {
        match rest.split_once(literal) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(suffix)
}

#[cfg(test)]
mod tests {
    use seedfall_contract::Violation;

    use super::*;

    fn new_panic(node: &str, message: &str, location: &str) -> Failure {
        let summary = format!("{node} panicked: {message} ({location})");
        Failure {
            panic_location: Some(location.to_owned()),
            ..Failure::new("no-panic", Violation::new("panic", summary))
        }
    }

    fn is_known(text: &str, failure: &Failure) -> bool {
        let known = KnownFailures::parse(text, "known.txt").unwrap();
        known.find_entry(failure).is_some()
    }

    #[test]
    fn panic_signature_is_independent_of_seed_and_machine() {
        let first = new_panic(
            "server-0",
            r#"page #12 of "a" has [1, [2]] after 1.5s: "bad checksum""#,
            "/home/a/.cargo/registry/src/index-1/tree-0.3.1/src/page/mod.rs:10:5",
        );
        let second = new_panic(
            "server-2",
            r#"page #0x1f of "bc" has [] after 900ms: "bad checksum""#,
            "/ci/vendor/tree-0.3.1/src/page/mod.rs:10:5",
        );
        let signature = format_signature(&first);
        assert_eq!(
            signature,
            "no-panic (panic): tree-0.3.1/src/page/mod.rs:10:5: \
             * panicked: page * of * has * after *: \"bad checksum\""
        );
        assert_eq!(signature, format_signature(&second));
        assert!(is_known(&signature, &first) && is_known(&signature, &second));
    }

    #[test]
    fn panic_signature_distinguishes_locations_and_messages() {
        let signature = format_signature(&new_panic("server-0", "open: NotFound", "a.rs:1:1"));
        for (message, location) in [
            ("open: Corrupt", "a.rs:1:1"),
            ("open: NotFound", "a.rs:2:1"),
        ] {
            let other = new_panic("server-0", message, location);
            assert!(!is_known(&signature, &other));
        }
    }

    #[test]
    fn signature_matches_its_own_failure() {
        for message in [
            "",
            "é # [ \" *",
            "\"\" \"a b\" \t\u{7}",
            &"long ".repeat(99),
        ] {
            let failure = new_panic("server-0", message, "/a#b.rs:1:1");
            assert!(is_known(&format_signature(&failure), &failure), "{message}");
        }
    }

    #[test]
    fn entry_matches_kind_and_optional_summary_pattern() {
        let failure = Failure::new("durable", Violation::new("lost", "key 7 is missing"));
        for (text, expected) in [
            ("durable (lost)", true),
            (
                "\u{feff}# open bugs\r\n\r\n  Durable(LOST)  # why\r\n",
                true,
            ),
            ("  known:  durable (lost)", true),
            ("durable (*)", true),
            ("durable (lost): key * is missing", true),
            ("durable (lost): key * is stale", false),
            ("durable (lost): key", false),
            ("durable (los)", false),
            ("other (lost)", false),
        ] {
            assert_eq!(is_known(text, &failure), expected, "{text}");
        }
    }

    #[test]
    fn malformed_entry_is_rejected_with_its_line() {
        for entry in ["durable", "* (*)", "(lost)", "a ()", "a (b) c", "a (b):"] {
            let error = KnownFailures::parse(&format!("\n{entry}"), "known.txt").unwrap_err();
            assert!(error.to_string().starts_with("known.txt:2: expected"));
        }
    }
}

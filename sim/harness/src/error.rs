//! Errors about bad input, with a source location and a suggestion for a misspelt name.

use std::fmt;
use std::sync::Arc;

/// Where a value was written: `file:line`, or a command-line argument.
pub(crate) type SourceLocation = Arc<str>;

/// An invalid scenario, pin, name or override, or a file that cannot be read or written.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", location.as_ref().map(|it| format!("{it}: ")).unwrap_or_default())]
pub struct Error {
    location: Option<SourceLocation>,
    message: String,
}

/// An error lists the valid names only if there are at most this many.
const MAX_LISTED_NAMES: usize = 12;
/// Longer input is truncated, because comparing names takes quadratic time.
const MAX_NAME_LENGTH: usize = 200;
/// The similarity above which a valid name is suggested.
const MIN_SUGGESTION_SIMILARITY: f64 = 0.6;

impl Error {
    /// Returns an error without a source location.
    pub fn new(message: impl fmt::Display) -> Error {
        Error {
            location: None,
            message: message.to_string(),
        }
    }

    /// Returns the error that `name` is not a known `category`, with the most similar valid name.
    pub fn unknown<'a>(
        category: &str,
        name: &str,
        valid_names: impl IntoIterator<Item = &'a str>,
    ) -> Error {
        let name: String = name.chars().take(MAX_NAME_LENGTH).collect();
        let mut valid_names: Vec<_> = valid_names.into_iter().collect();
        valid_names.sort_unstable();
        valid_names.dedup();
        let lowercase = name.to_lowercase();
        let score = |valid: &str| compute_similarity(&lowercase, valid);
        let nearest = (valid_names.iter()).max_by(|a, b| score(a).total_cmp(&score(b)));
        let hint = match nearest {
            None => "there are none".to_owned(),
            Some(nearest) if score(nearest) > MIN_SUGGESTION_SIMILARITY => {
                format!("did you mean `{nearest}`?")
            }
            Some(_) if valid_names.len() <= MAX_LISTED_NAMES => {
                format!("choose from {}", valid_names.join(", "))
            }
            Some(nearest) => format!("the nearest is `{nearest}`"),
        };
        Error::new(format!("unknown {category} `{name}`; {hint}"))
    }

    /// Sets the source location, unless the error has one already.
    pub(crate) fn at(mut self, location: &SourceLocation) -> Error {
        self.location.get_or_insert_with(|| location.clone());
        self
    }
}

/// `unwrap` and `?` in a test print this form, so it is the message.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Returns a score from 0 to 1. A misspelling, a key in the wrong table and a substring score high.
fn compute_similarity(given: &str, valid: &str) -> f64 {
    fn get_last_segment(key: &str) -> &str {
        key.rsplit('.').next().unwrap_or(key)
    }
    let whole = strsim::normalized_damerau_levenshtein(given, valid);
    let last_segment =
        strsim::normalized_damerau_levenshtein(get_last_segment(given), get_last_segment(valid));
    let is_substring = given.len() >= 3 && valid.contains(given);
    (whole.max(0.85 * last_segment + 0.1 * whole)).max(if is_substring {
        0.65 + 0.1 * whole
    } else {
        0.0
    })
}

/// Whether `given` is `name`, ignoring letter case and surrounding whitespace.
pub(crate) fn matches_name(given: &str, name: &str) -> bool {
    given.trim().eq_ignore_ascii_case(name)
}

/// Finds the item called `name`, ignoring letter case. The error suggests the nearest name.
pub fn find_named<'a, T>(
    category: &str,
    name: &str,
    items: impl IntoIterator<Item = T, IntoIter: Clone>,
    get_name: impl Fn(&T) -> &'a str,
) -> Result<T, Error> {
    let items = items.into_iter();
    let found = (items.clone()).find(|item| matches_name(name, get_name(item)));
    found.ok_or_else(|| Error::unknown(category, name, items.map(|item| get_name(&item))))
}

//! Changes that a command applies on top of a scenario.

use std::fmt;
use std::str::FromStr;

use seedfall_contract::Domain;

use super::layer::{Entry, LIST_KEYS, Layer};
use crate::Error;
use crate::error::SourceLocation;

/// Changes applied on top of a scenario and its variant.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The mutation to enable.
    pub mutation: Option<String>,
    /// The keys to set. If a key is assigned twice, the later assignment wins.
    pub set: Vec<Assignment>,
    /// Whether to run only the checkers of client-visible behaviour.
    pub black_box: bool,
}

/// `KEY=VALUE`. The key may be a suffix of a dotted key, and the value is TOML or bare text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub(super) key: String,
    value: String,
}

impl Assignment {
    pub(super) fn get_location(&self) -> SourceLocation {
        format!("--set {self}").into()
    }

    pub(super) fn matches_key(&self, key: &str) -> bool {
        (key.strip_suffix(&self.key)).is_some_and(|table| table.is_empty() || table.ends_with('.'))
    }

    /// Returns the one of `keys` that it names, if any. An exact match wins over a suffix.
    pub(super) fn resolve_key<'a>(
        &self,
        keys: impl Iterator<Item = &'a str>,
    ) -> Result<Option<&'a str>, Error> {
        let matching: Vec<_> = keys.filter(|key| self.matches_key(key)).collect();
        let exact = matching.iter().find(|key| **key == self.key);
        match (exact, matching.as_slice()) {
            (Some(key), _) | (None, [key]) => Ok(Some(key)),
            (None, []) => Ok(None),
            (None, _) => {
                let message = format!("`{}` could be any of {}", self.key, matching.join(", "));
                Err(Error::new(message).at(&self.get_location()))
            }
        }
    }

    /// Parses the value. `key` and its `domain` decide how bare text is read.
    pub(super) fn parse_value(&self, key: &str, domain: Option<&Domain>) -> toml::Value {
        let is_list = LIST_KEYS.contains(&key) || matches!(domain, Some(Domain::Choices(_)));
        let is_text = matches!(domain, Some(Domain::Text | Domain::Choice(_)));
        match self.value.parse() {
            Ok(toml::Value::Integer(_) | toml::Value::Boolean(_)) if is_text => {
                self.value.as_str().into()
            }
            Ok(value) => value,
            Err(_) if is_list => self.parse_bare_list(),
            Err(_) => self.value.as_str().into(),
        }
    }

    /// Returns the layer that assigns the value to `key`.
    pub(super) fn to_layer(&self, key: &str, domain: Option<&Domain>) -> Layer {
        let new_entry = |value| Entry::new(value, self.get_location());
        let mut layer = Layer::default();
        match (self.parse_value(key, domain), LIST_KEYS.contains(&key)) {
            (toml::Value::Array(items), true) => {
                layer
                    .lists
                    .insert(key.into(), items.into_iter().map(new_entry).collect());
            }
            (item, true) => drop(layer.lists.insert(key.into(), vec![new_entry(item)])),
            (value, false) => drop(layer.entries.insert(key.into(), new_entry(value))),
        }
        layer
    }

    /// Parses `a,b` or `[a, b]`, which is what a shell leaves of `["a","b"]`.
    fn parse_bare_list(&self) -> toml::Value {
        let items = self.value.trim_start_matches('[').trim_end_matches(']');
        let items = Vec::from_iter(items.split(',').map(str::trim).filter(|it| !it.is_empty()));
        match items.as_slice() {
            [item] => (*item).into(),
            _ => items.into(),
        }
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}

impl FromStr for Assignment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Assignment, Error> {
        match text.split_once('=') {
            Some((key, value)) if !key.trim().is_empty() => Ok(Assignment {
                key: key.trim().to_owned(),
                value: value.trim().to_owned(),
            }),
            _ => Err(Error::new("write KEY=VALUE, such as duration=30s")),
        }
    }
}

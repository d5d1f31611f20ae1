//! A flat map of dotted keys with source locations, and the rules for overlaying one on another.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::DeserializeOwned;

use super::mutations;
use crate::error::{Error, SourceLocation};

/// In a list, or as a line of a string, this stands for the inherited value.
pub const INHERITED: &str = "...";

/// The keys whose value is a list that a later layer can extend.
pub const LIST_KEYS: [&str; 4] = ["checkers", "metrics", "require.probes", "script"];

/// A value and its source location.
#[derive(Clone, Debug)]
pub struct Entry {
    pub value: toml::Value,
    pub location: SourceLocation,
    /// The key belongs to a system, workload or checker that a later layer replaced. If the key is
    /// unknown, it is dropped without an error.
    pub is_optional: bool,
}

impl Entry {
    pub fn new(value: toml::Value, location: SourceLocation) -> Entry {
        Entry {
            value,
            location,
            is_optional: false,
        }
    }

    pub fn deserialize<T: DeserializeOwned>(&self, key: &str) -> Result<T, Error> {
        let result = self.value.clone().try_into();
        result.map_err(|cause: toml::de::Error| self.reject(key, cause.message()))
    }

    pub fn reject(&self, key: &str, problem: &str) -> Error {
        Error::new(format!("`{key}`: {problem}")).at(&self.location)
    }

    fn is_inherited_marker(&self) -> bool {
        self.value.as_str() == Some(INHERITED)
    }
}

/// The keys of one file, variant or override, or of several overlaid.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub entries: BTreeMap<String, Entry>,
    pub lists: BTreeMap<String, Vec<Entry>>,
    /// The files that it was read from.
    pub files: Vec<PathBuf>,
}

impl Layer {
    /// Applies `upper` on top of this layer.
    pub fn overlay(&mut self, upper: Layer) {
        for prefix in self.find_replaced_tables(&upper) {
            for (key, entry) in &mut self.entries {
                entry.is_optional |= key.starts_with(&prefix);
            }
        }
        for (key, mut entry) in upper.entries {
            if let (Some(lower), toml::Value::String(text)) = (self.get_str(&key), &mut entry.value)
            {
                *text = insert_inherited_lines(text, lower);
            }
            self.entries.insert(key, entry);
        }
        self.files.extend(upper.files);
        for (key, mut items) in upper.lists {
            // Without a lower list the marker stays, because a variant is overlaid again later.
            let marker_index = items.iter().position(Entry::is_inherited_marker);
            if let (Some(index), Some(lower)) = (marker_index, self.lists.remove(&key)) {
                items.splice(index..=index, lower);
            }
            self.lists.insert(key, items);
        }
    }

    pub fn get_str(&self, key: &str) -> Option<&str> {
        self.entries.get(key)?.value.as_str()
    }

    /// Returns the key prefixes of the system, workload and checkers that `upper` replaces.
    fn find_replaced_tables(&self, upper: &Layer) -> Vec<String> {
        let get_replaced = |key| {
            let new = upper.get_str(key)?;
            self.get_str(key).filter(|old| *old != new)
        };
        let workload = get_replaced("workload.name").map(|_| "workload");
        let mut tables = Vec::from_iter(get_replaced("system").into_iter().chain(workload));
        if !tables.is_empty() {
            tables.push(mutations::TABLE);
        }
        if let (Some(old), Some(new)) = (self.lists.get("checkers"), upper.lists.get("checkers"))
            && !new.iter().any(Entry::is_inherited_marker)
        {
            let removed = old
                .iter()
                .filter(|old| new.iter().all(|new| new.value != old.value));
            tables.extend(removed.filter_map(|entry| entry.value.as_str()));
        }
        Vec::from_iter(tables.iter().map(|table| table.trim().to_lowercase() + "."))
    }

    /// Adds the checkers and required probes of `other`, so that a second parent cannot drop those
    /// of the first.
    pub fn merge_requirements(&mut self, other: &Layer) {
        for key in ["checkers", "require.probes"] {
            for item in other.lists.get(key).into_iter().flatten() {
                let items = self.lists.entry(key.into()).or_default();
                if items.iter().all(|existing| existing.value != item.value) {
                    items.push(item.clone());
                }
            }
        }
    }

    pub fn take<T: DeserializeOwned>(
        &mut self,
        key: &str,
    ) -> Result<Option<(T, SourceLocation)>, Error> {
        let deserialize = |entry: Entry| Ok((entry.deserialize(key)?, entry.location));
        self.entries.remove(key).map(deserialize).transpose()
    }

    pub fn take_list<T: DeserializeOwned>(
        &mut self,
        key: &str,
    ) -> Result<Vec<(T, SourceLocation)>, Error> {
        (self.lists.remove(key).into_iter().flatten())
            .filter(|item| !item.is_inherited_marker())
            .map(|item| Ok((item.deserialize(key)?, item.location)))
            .collect()
    }
}

/// Replaces the first [`INHERITED`] line of `text` with `inherited`.
fn insert_inherited_lines(text: &str, inherited: &str) -> String {
    let mut lines = Vec::from_iter(text.split('\n'));
    if let Some(marker) = lines.iter_mut().find(|line| line.trim() == INHERITED) {
        *marker = inherited;
    }
    lines.join("\n")
}

//! `versions.toml`, whose header describes the fields.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

/// Returns the directory of the example workspace.
pub fn get_workspace_directory() -> &'static Path {
    let runner_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    runner_directory.parent().expect("a member has a parent")
}

pub fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let describe = || format!("cannot read {}", path.display());
    toml::from_str(&std::fs::read_to_string(path).with_context(describe)?).with_context(describe)
}

pub struct Table {
    pub releases: Vec<Release>,
}

/// One version of a crate under test. It displays as `ADAPTER@VERSION`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    #[serde(skip)]
    pub adapter: String,
    #[serde(rename = "crate")]
    crate_name: Option<String>,
    pub version: String,
    pub role: Role,
    #[serde(default)]
    pub features: Vec<String>,
    #[serde(default)]
    pub exact_versions: BTreeMap<String, String>,
    #[serde(default)]
    pub bugs: Vec<Bug>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Affected,
    Fixed,
    Newest,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bug {
    pub name: String,
    pub symptom: String,
    pub signature: String,
    pub fixed_in: Option<String>,
    #[serde(default)]
    pub arguments: Vec<String>,
}

impl Role {
    pub fn get_name(self) -> &'static str {
        match self {
            Role::Affected => "affected",
            Role::Fixed => "fixed",
            Role::Newest => "newest",
        }
    }
}

impl Release {
    pub fn get_crate_name(&self) -> &str {
        self.crate_name.as_ref().unwrap_or(&self.adapter)
    }

    /// Returns whether `selector`, which is `ADAPTER` or `ADAPTER@VERSION`, includes this release.
    pub fn matches(&self, selector: &str) -> bool {
        selector == self.adapter || selector == self.to_string()
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.adapter, self.version)
    }
}

impl Table {
    pub fn load() -> Result<Table> {
        let adapters: BTreeMap<String, Vec<Release>> =
            read_toml(&get_workspace_directory().join("versions.toml"))?;
        let releases = adapters.into_iter().flat_map(|(adapter, releases)| {
            releases.into_iter().map(move |release| Release {
                adapter: adapter.clone(),
                ..release
            })
        });
        Ok(Table {
            releases: releases.collect(),
        })
    }

    /// Returns the release `ADAPTER@VERSION`, or the newest of `ADAPTER`.
    pub fn find_release(&self, selector: &str) -> Result<&Release> {
        let is_selected = |release: &&Release| {
            release.matches(selector) && (selector.contains('@') || release.role == Role::Newest)
        };
        match self.releases.iter().find(is_selected) {
            Some(release) => Ok(release),
            None => {
                bail!("versions.toml has no `{selector}`; `cargo engines list` prints its rows")
            }
        }
    }
}

//! The interface through which reports get the commands that they show.

use std::fmt::Debug;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{CrashPoint, DerivedSeed, Overrides, Scenario};

/// Where a plan comes from.
#[derive(Clone, Debug)]
pub enum RunSource {
    /// A seed of a scenario.
    Seed {
        /// The scenario's name or path.
        scenario: String,
        /// The seed.
        seed: DerivedSeed,
    },
    /// A pin file.
    Pin(PathBuf),
}

/// Identifies a run, so that a command can repeat it.
#[derive(Clone, Debug)]
pub struct RunReference {
    /// The seed or pin.
    pub source: RunSource,
    /// The crash point of the seed.
    pub crash_point: Option<CrashPoint>,
    /// The overrides to apply.
    pub overrides: Overrides,
    /// The back end, if it is not the kernel.
    pub backend: Option<&'static str>,
}

impl RunReference {
    /// Returns the reference to `seed` of `scenario`.
    pub fn from_seed(scenario: &Scenario, seed: impl Into<DerivedSeed>) -> RunReference {
        RunReference {
            source: RunSource::Seed {
                scenario: scenario.name.clone(),
                seed: seed.into(),
            },
            crash_point: None,
            overrides: scenario.overrides.clone(),
            backend: scenario.model.backend.map(|backend| backend.name),
        }
    }
}

/// Formats the commands that reports show. `None` means that there is no such command.
pub trait CommandFormatter: Debug + Send + Sync {
    /// Formats the command that repeats `run`.
    fn format_replay(&self, run: &RunReference) -> String;

    /// Formats the command that shrinks `run` into the file `output`.
    fn format_shrink(&self, _run: &RunReference, _output: &Path) -> Option<String> {
        None
    }

    /// Formats the command that writes the disk images of `run`.
    fn format_disk_image(&self, _run: &RunReference) -> Option<String> {
        None
    }

    /// Formats the command that refreshes the pins at `path`.
    fn format_refresh(&self, _path: &Path) -> Option<String> {
        None
    }

    /// Formats the command that writes pins of `mutations` into `directory`.
    fn format_pin_mutations(&self, _mutations: &[&str], _directory: &Path) -> Option<String> {
        None
    }

    /// Formats `overrides` as a list of arguments.
    fn format_overrides(&self, overrides: &Overrides) -> Vec<String> {
        (overrides
            .mutation
            .iter()
            .map(|name| format!("mutation={name}")))
        .chain(overrides.set.iter().map(ToString::to_string))
        .chain(overrides.black_box.then(|| "black-box".to_owned()))
        .collect()
    }
}

/// A shared [`CommandFormatter`]. The default one describes a run, for a caller without commands.
#[derive(Clone, Debug)]
pub struct Commands(Arc<dyn CommandFormatter>);

impl Commands {
    /// Wraps `formatter`.
    pub fn new(formatter: impl CommandFormatter + 'static) -> Commands {
        Commands(Arc::new(formatter))
    }
}

impl Default for Commands {
    fn default() -> Commands {
        Commands::new(RunDescriptions)
    }
}

impl Deref for Commands {
    type Target = dyn CommandFormatter;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

#[derive(Debug)]
struct RunDescriptions;

impl CommandFormatter for RunDescriptions {
    fn format_replay(&self, run: &RunReference) -> String {
        let mut parts = vec![match &run.source {
            RunSource::Seed { scenario, seed } => format!("seed {seed} of {scenario}"),
            RunSource::Pin(path) => path.display().to_string(),
        }];
        parts.extend(run.crash_point.map(|point| format!("crash point {point}")));
        parts.extend(self.format_overrides(&run.overrides));
        parts.join(", ")
    }
}

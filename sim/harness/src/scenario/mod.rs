//! Scenarios: validated data that says what to run, and what each seed may vary.
//!
//! A source is parsed into a `Document`, overlaid on its parents to give a `Draft`, and validated
//! by `build` into a [`Scenario`].

pub(crate) mod build;
mod distribution;
pub(crate) mod document;
pub(crate) mod draft;
pub(crate) mod layer;
pub(crate) mod mutations;
mod overrides;
mod script;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use distribution::Distribution;
use mutations::DeclaredMutation;
pub use overrides::{Assignment, Overrides};
use seedfall_contract::{Schema, SettingError, SettingValues, Settings, Value};
use seedfall_kernel::Mutation;

use crate::error::{Error, SourceLocation};
use crate::faults::{Fault, FaultContext, FaultGenerator, Targeted};
use crate::{CheckerEntry, ConfiguredModel, KERNEL, Model};

/// When a scenario runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It must pass. A sweep or mutation search that names no scenario runs it.
    Test,
    /// It measures something or demonstrates a failure, and runs only when named.
    Compare,
    /// Other scenarios extend it. It may be incomplete.
    Base,
}

impl Purpose {
    const ALL: [Purpose; 3] = [Purpose::Test, Purpose::Compare, Purpose::Base];

    /// The value of the `purpose` key.
    pub fn name(self) -> &'static str {
        match self {
            Purpose::Test => "test",
            Purpose::Compare => "compare",
            Purpose::Base => "base",
        }
    }
}

/// A scenario's metadata, which is available without validating it.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The registered name, or the path of the file.
    pub name: String,
    /// The `description` key.
    pub description: String,
    /// The `purpose` key.
    pub purpose: Purpose,
    /// The names of the variants, in source order.
    pub variants: Vec<String>,
}

/// The `require` table: the coverage that a sweep needs to pass.
#[derive(Clone, Debug)]
pub struct Requirements {
    /// From this many seeds, every checker must have checked something, every enabled fault kind
    /// must have taken effect, and each of `probes` must have been hit.
    pub after_seeds: u64,
    /// The required probes.
    pub probes: Vec<&'static str>,
}

/// A validated scenario, with its variant and overrides applied.
#[derive(Clone)]
pub struct Scenario {
    /// The reference that loads it: a name or a path, with `:variant` if it is a variant.
    pub name: String,
    /// The variant's name.
    pub variant: Option<String>,
    /// The system and the workload.
    pub model: Model,
    /// The checkers.
    pub checkers: Vec<CheckerEntry>,
    /// The enabled mutation.
    pub mutation: Option<&'static str>,
    /// The default number of seeds in a sweep.
    pub seed_count: u64,
    /// The coverage that a sweep needs to pass.
    pub require: Requirements,
    /// The overrides that applied to it.
    pub overrides: Overrides,
    /// The files that it was read from.
    pub files: Vec<PathBuf>,
    /// The settings that its model and checkers accept.
    pub schema: Schema,
    pub(crate) settings: BTreeMap<String, (Distribution, SourceLocation)>,
    pub(crate) script: Vec<(Fault, SourceLocation)>,
    pub(crate) metrics: Vec<(String, SourceLocation)>,
    pub(crate) declared_mutations: Vec<DeclaredMutation>,
    pub(crate) location: SourceLocation,
}

impl Scenario {
    /// Returns the name of the back end.
    pub fn get_backend_name(&self) -> &'static str {
        self.model.backend.map_or(KERNEL, |backend| backend.name)
    }

    /// Lists the fault kinds and settings that the back end does not support.
    pub fn list_unsupported(&self) -> Vec<&'static str> {
        let Some(backend) = self.model.backend else {
            return Vec::new();
        };
        let faults = backend.unsupported_faults.iter().map(|kind| kind.name());
        faults
            .chain(backend.unsupported_settings.iter().copied())
            .collect()
    }

    /// Lists the system's mutations, and then those that the scenario declares.
    pub fn list_mutations(&self) -> impl Iterator<Item = Mutation> + Clone {
        let declared = self.declared_mutations.iter().map(|it| it.mutation);
        self.model.mutations.iter().copied().chain(declared)
    }

    /// Returns a copy with `mutation` enabled, or with none.
    pub fn with_mutation(&self, mutation: Option<&'static str>) -> Scenario {
        let mut scenario = self.clone();
        scenario.mutation = mutation;
        scenario.overrides.mutation = mutation.map(str::to_owned);
        scenario
    }

    /// Returns the distribution that the scenario gives `key`, if it sets the key.
    pub fn get_distribution(&self, key: &str) -> Option<&Distribution> {
        self.settings.get(key).map(|(distribution, _)| distribution)
    }

    /// Lists the settings whose value depends on the seed.
    pub(crate) fn list_random_settings(&self) -> impl Iterator<Item = (&str, &Distribution)> {
        let settings = self
            .settings
            .iter()
            .map(|(key, (it, _))| (key.as_str(), it));
        settings.filter(|(_, distribution)| !matches!(distribution, Distribution::Constant(_)))
    }

    pub(crate) fn sample_settings(&self, seed: u64) -> SettingValues {
        let settings = self.settings.iter();
        settings
            .map(|(key, (it, _))| (key.clone(), it.sample(seed, key)))
            .collect()
    }

    /// Whether `key` has `value` for some seed.
    pub(crate) fn can_sample(&self, key: &str, value: &Value) -> bool {
        match self.get_distribution(key) {
            Some(distribution) => distribution.contains(value),
            None => (self.schema.get(key)).is_some_and(|setting| setting.default == *value),
        }
    }

    pub(crate) fn configure_model(&self, values: &SettingValues) -> Result<ConfiguredModel, Error> {
        let configured = self.model.configure(&Settings::new(values.clone()));
        configured.map_err(|cause| self.locate_error(None, &cause))
    }

    /// Returns the fault context of `model`, if a variation may replace its faults at an anchor. A
    /// script or another generator may stand for limits that the new faults would exceed, and a
    /// longer run may exceed a fixed `event_budget`.
    pub(crate) fn get_anchor_context<'a>(
        &self,
        model: &'a ConfiguredModel,
    ) -> Option<&'a FaultContext> {
        let context = &model.fault_context;
        let has_default_limits = self.script.is_empty()
            && !self.settings.contains_key("event_budget")
            && model.fault_generator_name == Targeted::name();
        (has_default_limits && !context.kinds.is_empty() && context.server_count > 0)
            .then_some(context)
    }

    /// Returns the schema under `values`, on which some defaults depend.
    pub(crate) fn resolve_schema(&self, values: &SettingValues) -> Result<Schema, Error> {
        let values = values.clone();
        let lookup = move |setting: &seedfall_contract::Setting| values.get(&setting.key).cloned();
        let schema = build::record_schema(&self.model, &self.checkers, lookup);
        schema.map_err(|cause| self.locate_error(None, &cause))
    }

    /// Returns the mutation called `name` if the scenario declares it, and not the system.
    pub(crate) fn get_declared_mutation(&self, name: Option<&str>) -> Option<&DeclaredMutation> {
        (self.declared_mutations.iter()).find(|it| Some(it.mutation.name) == name)
    }

    /// Returns the settings that the mutation `name` changes. A system's mutation changes none.
    pub(crate) fn get_mutated_settings(&self, name: Option<&str>) -> Result<SettingValues, Error> {
        let declared = self.get_declared_mutation(name);
        declared.map_or(Ok(SettingValues::new()), |it| it.settings.clone())
    }

    /// Locates an invalid setting at `mutation`, if the scenario declares it, or else at its key.
    pub(crate) fn locate_error(&self, mutation: Option<&str>, cause: &SettingError) -> Error {
        if let Some(declared) = self.get_declared_mutation(mutation) {
            let message = format!("with mutation `{}`, {cause}", declared.mutation.name);
            return Error::new(message).at(&declared.location);
        }
        let setting = self.settings.get(&cause.key);
        Error::new(cause).at(setting.map_or(&self.location, |(_, location)| location))
    }
}

//! Resolves the names in a pin against a registry, giving a case that this build can run.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use seedfall_kernel::schedule::Choices;

use crate::case::PinFile;
use crate::error::SourceLocation;
use crate::faults::{Target, Trigger};
use crate::runner::ClusterSize;
use crate::scenario::build::{build_all, find_probe};
use crate::scenario::draft::{Draft, is_path};
use crate::scenario::layer::{Entry, Layer};
use crate::scenario::mutations;
use crate::text::format_count;
use crate::{Case, Error, Operations, Overrides, Pin, Plan, Registry, find_named};

/// A pin that is ready to run.
#[derive(Clone)]
pub struct LoadedPin {
    /// The pin as it was read.
    pub pin: Pin,
    /// The pin's plan, with the overrides applied.
    pub case: Case,
    /// The names in the pin that this build lacks. The plan runs without them.
    pub unknown_references: Vec<UnknownReference>,
}

/// A name in a pin that this build lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnknownReference {
    /// The key of a setting.
    Setting(String),
    /// A checker.
    Checker(String),
    /// The probe of a trigger. Its fault is dropped.
    Probe(String),
}

impl fmt::Display for UnknownReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            UnknownReference::Setting(key) => write!(f, "setting {key}"),
            UnknownReference::Checker(name) => write!(f, "checker {name}"),
            UnknownReference::Probe(name) => write!(f, "probe {name}"),
        }
    }
}

impl LoadedPin {
    /// Reads and resolves the pin at `path`.
    pub fn read(
        registry: &Registry,
        path: &Path,
        overrides: &Overrides,
    ) -> Result<LoadedPin, Error> {
        LoadedPin::resolve(registry, Pin::read(path)?, path, overrides)
    }

    /// Resolves `pin` as if it had been read from `path`.
    pub fn resolve(
        registry: &Registry,
        pin: Pin,
        path: &Path,
        overrides: &Overrides,
    ) -> Result<LoadedPin, Error> {
        let location = path.display().to_string().into();
        let file = PinFile {
            path: path.to_owned(),
            overrides: overrides.clone(),
            original_assignments: pin.set.clone(),
        };
        resolve_pin(registry, pin, file, &location).map_err(|error| error.at(&location))
    }

    /// Whether its overrides may have changed the plan or the checkers.
    pub fn is_overridden(&self) -> bool {
        (self.case.pin_file.iter()).any(|PinFile { overrides, .. }| {
            overrides.black_box
                || !overrides.set.is_empty()
                || (overrides.mutation.is_some() && self.case.plan.mutation != self.pin.mutation)
        })
    }
}

fn resolve_pin(
    registry: &Registry,
    pin: Pin,
    file: PinFile,
    location: &SourceLocation,
) -> Result<LoadedPin, Error> {
    if let (Some(backend), None) = (&pin.backend, registry.backend_override) {
        registry.find_backend(backend)?;
    }
    let name = pin
        .scenario
        .rsplit_once(':')
        .map_or(&*pin.scenario, |it| it.0);
    // A scenario file is not needed, and need not exist any more.
    if !is_path(name) && !is_path(&pin.scenario) && !Path::new(name).is_file() {
        find_named("scenario", name, registry.sources.keys(), |name| name)?;
    }
    let (mut checkers, unknown_checkers): (Vec<_>, Vec<_>) =
        (pin.checkers.iter().cloned()).partition(|name| registry.find_checker(name).is_ok());
    checkers.push(registry.find_checker(&pin.expected.checker)?.to_owned());
    let overrides = Overrides {
        black_box: file.overrides.black_box || pin.black_box,
        ..file.overrides.clone()
    };
    let draft = Draft::from_layer(
        &pin.scenario,
        location,
        to_layer(&pin, &checkers, location)?,
    );
    let mut scenario = build_all(registry, vec![draft], &overrides)?.remove(0);
    let mut plan = Plan {
        settings: scenario.sample_settings(pin.seed),
        operations: Operations::Listed(pin.operations.clone()),
        faults: pin.faults.clone(),
        schedule_seed: pin.schedule_seed,
        choices: Choices {
            uses_defaults: pin.uses_default_choices,
            overrides: pin.choices.clone(),
        },
        branches: Vec::new(),
        mutation: scenario.mutation.map(str::to_owned),
    };
    validate_nodes(&pin, ClusterSize::of(&scenario, &plan)?)?;

    let unknown_keys = pin
        .settings
        .keys()
        .filter(|key| scenario.schema.get(key).is_none());
    let mut unknown_references =
        Vec::from_iter(unknown_keys.cloned().map(UnknownReference::Setting));
    unknown_references.extend(unknown_checkers.into_iter().map(UnknownReference::Checker));
    let is_unknown = |Trigger { probe, .. }: &Trigger| {
        probe != Trigger::RARE && !find_probe(&scenario.model, probe).is_ok_and(|it| it == probe)
    };
    let dropped = plan
        .faults
        .extract_if(.., |fault| fault.trigger.as_ref().is_some_and(is_unknown));
    unknown_references
        .extend(dropped.filter_map(|it| Some(UnknownReference::Probe(it.trigger?.probe))));

    // If the original scenario still loads, further shrinking may use the values that it samples.
    let original = registry.load(&pin.scenario, &Overrides::default());
    scenario.settings = original.map(|it| it.settings).unwrap_or_default();
    scenario.files = vec![file.path.clone()];
    let case = Case {
        crash_point: None,
        scenario: Arc::new(scenario),
        seed: pin.seed,
        variations: Vec::new(),
        fault_seed: pin.seed,
        plan,
        required_fault_kinds: Vec::new(),
        pin_file: Some(file),
    };
    Ok(LoadedPin {
        pin,
        case,
        unknown_references,
    })
}

fn validate_nodes(pin: &Pin, cluster: ClusterSize) -> Result<(), Error> {
    let operations = (1..).zip(&pin.operations);
    let mut references =
        Vec::from_iter(operations.map(|(number, it)| ("operation", number, it.client)));
    for (number, fault) in (1..).zip(&pin.faults) {
        for target in fault.iter_targets_and_peers() {
            if let Target::Node(node) = target {
                references.push(("fault", number, *node));
            }
        }
    }
    references.extend(
        (1..)
            .zip(&pin.choices)
            .map(|(number, it)| ("choice", number, it.node)),
    );
    let Some((item, number, node)) = references.iter().find(|it| !cluster.contains(it.2)) else {
        return Ok(());
    };
    let servers = format_count(cluster.server_count.into(), "server");
    let clients = format_count(cluster.client_count.into(), "client");
    Err(Error::new(format!(
        "{item} {number} names the unknown node `{node}`; there are {servers} and {clients}"
    )))
}

/// Returns the keys of a scenario whose settings are constants with the pin's values.
fn to_layer(pin: &Pin, checkers: &[String], location: &SourceLocation) -> Result<Layer, Error> {
    let mut layer = Layer::default();
    let mut insert_setting = |key: String, value, is_optional| {
        let value = toml::Value::try_from(value)
            .map_err(|_| Error::new(format!("`{key}`: a setting cannot be null")))?;
        let location = location.clone();
        layer.entries.insert(
            key,
            Entry {
                value,
                location,
                is_optional,
            },
        );
        Ok::<_, Error>(())
    };
    for (key, value) in pin.defaults.iter().chain(&pin.settings) {
        insert_setting(key.clone(), value, true)?;
    }
    if let Some(name) = &pin.mutation {
        for (key, value) in &pin.mutated_settings {
            insert_setting(
                format!("{}.{}.{key}", mutations::TABLE, name.trim()),
                value,
                false,
            )?;
        }
    }
    let new_entry = |text: &String| Entry::new(text.as_str().into(), location.clone());
    for (key, value) in [
        ("system", Some(&pin.system)),
        ("workload.name", Some(&pin.workload)),
        ("mutation", pin.mutation.as_ref()),
        ("backend", pin.backend.as_ref()),
    ] {
        layer
            .entries
            .extend(value.map(|it| (key.to_owned(), new_entry(it))));
    }
    layer.lists.insert(
        "checkers".to_owned(),
        checkers.iter().map(new_entry).collect(),
    );
    Ok(layer)
}

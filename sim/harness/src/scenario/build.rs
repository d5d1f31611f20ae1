//! Validates a draft into a scenario, so that unknown names and invalid values are rejected before
//! any seed runs.

use std::collections::BTreeMap;

use seedfall_contract::{
    Schema, Setting, SettingError, SettingValues, Settings, Value, Visibility,
};

use super::draft::Draft;
use super::layer::{Entry, LIST_KEYS, Layer};
use super::{
    Assignment, Distribution, Overrides, Requirements, Scenario, distribution, mutations, script,
};
use crate::error::{Error, SourceLocation, find_named};
use crate::registry::BUILT_IN_CHECKERS;
use crate::{CheckerEntry, Model, Registry};

/// The scalar keys that the harness reads itself. They are not settings.
const HARNESS_KEYS: [&str; 6] = [
    "system",
    "backend",
    "workload.name",
    "mutation",
    "seeds",
    "require.after_seeds",
];
/// The keys that are valid only at the top level of a file.
const FILE_KEYS: [&str; 5] = ["version", "description", "purpose", "extends", "variants"];
const DEFAULT_SEED_COUNT: u64 = 100;

/// Builds each draft. Every assignment of `overrides` must apply to at least one of them.
pub fn build_all(
    registry: &Registry,
    drafts: Vec<Draft>,
    overrides: &Overrides,
) -> Result<Vec<Scenario>, Error> {
    let scenarios = drafts
        .into_iter()
        .map(|draft| build(registry, draft, overrides));
    let scenarios = scenarios.collect::<Result<Vec<_>, _>>()?;
    for assignment in overrides.set.iter().filter(|_| !scenarios.is_empty()) {
        if scenarios
            .iter()
            .all(|it| !it.overrides.set.contains(assignment))
        {
            let keys = scenarios.iter().flat_map(|it| list_keys(&it.schema));
            let error =
                describe_unlisted_checker(registry, &scenarios[0].checkers, &assignment.key)
                    .unwrap_or_else(|| Error::unknown("key", &assignment.key, keys));
            return Err(error.at(&assignment.get_location()));
        }
    }
    Ok(scenarios)
}

fn build(registry: &Registry, draft: Draft, overrides: &Overrides) -> Result<Scenario, Error> {
    let (mut layer, location): (_, SourceLocation) = (draft.layer, draft.file.into());
    if let Some(backend) = registry.backend_override {
        layer.entries.insert(
            "backend".to_owned(),
            Entry::new(backend.into(), "--backend".into()),
        );
    }
    // The harness's keys determine the schema, so their assignments apply first.
    let (mut applied, mut setting_assignments) = (Vec::new(), Vec::new());
    for assignment in &overrides.set {
        match list_harness_keys().find(|key| assignment.matches_key(key)) {
            Some(key) => {
                layer.overlay(assignment.to_layer(key, None));
                applied.push(assignment.clone());
            }
            None => setting_assignments.push(assignment.clone()),
        }
    }
    let model = take_model(registry, &mut layer).map_err(|error| error.at(&location))?;
    let checkers = take_checkers(registry, &mut layer)?;
    let schema = read_schema(&model, &checkers, &layer, &setting_assignments);
    let schema = schema.map_err(|error| error.at(&location))?;
    for assignment in setting_assignments {
        if let Some(setting) = assignment
            .resolve_key(schema.keys())?
            .and_then(|key| schema.get(key))
        {
            layer.overlay(assignment.to_layer(&setting.key, Some(&setting.domain)));
            applied.push(assignment);
        }
    }

    let mutation_override = overrides
        .mutation
        .clone()
        .map(|name| (name, "--mutation".into()));
    let mutation = mutation_override.or(layer.take("mutation")?);
    let probes = layer.take_list::<String>("require.probes")?;
    let probes = probes
        .iter()
        .map(|(name, location)| find_probe(&model, name).map_err(|it| it.at(location)));
    let mut scenario = Scenario {
        name: match &draft.variant {
            Some(variant) => format!("{}:{variant}", draft.listing.name),
            None => draft.listing.name,
        },
        variant: draft.variant,
        mutation: None,
        seed_count: take_count(&mut layer, "seeds")?,
        require: Requirements {
            after_seeds: take_count(&mut layer, "require.after_seeds")?,
            probes: probes.collect::<Result<_, _>>()?,
        },
        overrides: Overrides {
            set: applied,
            ..overrides.clone()
        },
        files: std::mem::take(&mut layer.files),
        metrics: layer.take_list("metrics")?,
        script: script::take_script(&model, &mut layer)?,
        settings: parse_settings(registry, &checkers, &schema, &layer)?,
        declared_mutations: Vec::new(),
        model,
        checkers,
        schema,
        location,
    };
    for definition in mutations::list_definitions(&layer)? {
        let declared = mutations::validate_definition(&scenario, definition)?;
        scenario.declared_mutations.push(declared);
    }
    if let Some((name, location)) = mutation {
        let category = format!("mutation of `{}`", scenario.model.system);
        let found = find_named(&category, &name, scenario.list_mutations(), |it| it.name);
        scenario.mutation = Some(found.map_err(|error| error.at(&location))?.name);
    }
    validate_settings(&scenario)?;
    script::validate_script(&scenario)?;
    (scenario.checkers).retain(|it| !overrides.black_box || it.visibility == Visibility::BlackBox);
    Ok(scenario)
}

fn list_harness_keys<'a>() -> impl Iterator<Item = &'a str> {
    HARNESS_KEYS.into_iter().chain(LIST_KEYS)
}

fn list_keys(schema: &Schema) -> impl Iterator<Item = &str> {
    schema.keys().chain(list_harness_keys())
}

fn take_model(registry: &Registry, layer: &mut Layer) -> Result<Model, Error> {
    if let Some(entry) = layer.entries.get("workload") {
        return Err(entry.reject(
            "workload",
            "is a table; name the workload with `workload.name`",
        ));
    }
    let system = layer.take::<String>("system")?;
    let (system, location) = system.ok_or_else(|| describe_missing_key("system", layer))?;
    let found = find_named("system", &system, registry.models(), |it| it.system);
    let system = found.map_err(|error| error.at(&location))?.system;
    let models = Vec::from_iter(registry.models().iter().filter(|it| it.system == system));
    let model = match (layer.take::<String>("workload.name")?, models.as_slice()) {
        (Some((name, location)), _) => {
            find_named(&format!("workload for `{system}`"), &name, models, |it| {
                it.workload
            })
            .map_err(|error| error.at(&location))?
        }
        (None, [only]) => only,
        (None, _) => return Err(describe_missing_key("workload.name", layer)),
    };
    match layer.take::<String>("backend")? {
        Some((name, location)) => {
            (registry.assign_backend(model.clone(), &name)).map_err(|it| it.at(&location))
        }
        None => Ok(model.clone()),
    }
}

/// The error points at a misspelling of `key`, if the layer has one.
fn describe_missing_key(key: &str, layer: &Layer) -> Error {
    let is_similar = |other: &str| strsim::damerau_levenshtein(&other.to_lowercase(), key) <= 2;
    match layer.entries.iter().find(|(other, _)| is_similar(other)) {
        Some((misspelt, entry)) => Error::unknown("key", misspelt, [key]).at(&entry.location),
        None => Error::new(format!("`{key}` is missing")),
    }
}

fn take_checkers(registry: &Registry, layer: &mut Layer) -> Result<Vec<CheckerEntry>, Error> {
    let mut checkers: Vec<CheckerEntry> = Vec::new();
    for (name, location) in layer.take_list::<String>("checkers")? {
        if BUILT_IN_CHECKERS.contains(&name.as_str()) {
            continue;
        }
        let found = find_named("checker", &name, registry.checkers(), |it| it.name);
        let checker = found.map_err(|error| error.at(&location))?;
        if checkers.iter().all(|listed| listed.name != checker.name) {
            checkers.push(*checker);
        }
    }
    Ok(checkers)
}

fn list_probes(model: &Model) -> impl Iterator<Item = &'static str> + Clone + use<> {
    model.iter_probes().map(|probe| probe.name)
}

/// Finds a built-in probe, or one of the system's.
pub fn find_probe(model: &Model, name: &str) -> Result<&'static str, Error> {
    find_named("probe", name, list_probes(model), |it| it)
}

fn take_count(layer: &mut Layer, key: &str) -> Result<u64, Error> {
    let Some(entry) = layer.entries.remove(key) else {
        return Ok(DEFAULT_SEED_COUNT);
    };
    match entry.value.as_integer() {
        Some(count @ 1..) => Ok(count.unsigned_abs()),
        _ => Err(entry.reject(
            key,
            &format!("must be a positive integer, not {}", entry.value),
        )),
    }
}

/// Records the tables of the simulator, the system, the workload and each of `checkers`.
pub(super) fn record_schema(
    model: &Model,
    checkers: &[CheckerEntry],
    lookup: impl Fn(&Setting) -> Option<Value> + 'static,
) -> Result<Schema, SettingError> {
    Schema::record(lookup, |settings| {
        model.configure(settings)?;
        (checkers.iter()).try_for_each(|checker| checker.configure(settings).map(drop))
    })
}

/// Records the schema under the values of seed 0, so that a setting without a usable default works.
fn read_schema(
    model: &Model,
    checkers: &[CheckerEntry],
    layer: &Layer,
    assignments: &[Assignment],
) -> Result<Schema, Error> {
    let (base, all_assignments) = (layer.clone(), assignments.to_vec());
    let lookup = move |Setting { key, domain, .. }: &Setting| {
        let mut layer = Layer::default();
        layer.entries.extend(
            base.entries
                .get(key)
                .map(|entry| (key.clone(), entry.clone())),
        );
        for assignment in all_assignments.iter().filter(|it| it.matches_key(key)) {
            layer.overlay(assignment.to_layer(key, Some(domain)));
        }
        Some(
            Distribution::parse(&layer.entries.get(key)?.value)
                .ok()?
                .sample(0, key),
        )
    };
    record_schema(model, checkers, lookup).map_err(|cause| {
        let assignment = assignments.iter().rfind(|it| it.matches_key(&cause.key));
        let location = (assignment.map(Assignment::get_location))
            .or_else(|| Some(layer.entries.get(&cause.key)?.location.clone()));
        location.iter().fold(Error::new(&cause), Error::at)
    })
}

fn parse_settings(
    registry: &Registry,
    checkers: &[CheckerEntry],
    schema: &Schema,
    layer: &Layer,
) -> Result<BTreeMap<String, (Distribution, SourceLocation)>, Error> {
    let mut settings = BTreeMap::new();
    for (key, entry) in &layer.entries {
        if schema.get(key).is_some() {
            let distribution =
                Distribution::parse(&entry.value).map_err(|it| entry.reject(key, &it))?;
            settings.insert(key.clone(), (distribution, entry.location.clone()));
        } else if !entry.is_optional && mutations::strip_table(key).is_none() {
            let error = describe_unlisted_checker(registry, checkers, key);
            return Err(error
                .unwrap_or_else(|| describe_unknown_key(schema, key))
                .at(&entry.location));
        }
    }
    Ok(settings)
}

/// Returns an error if `key` is in the table of a registered checker that is not in `listed`.
fn describe_unlisted_checker(
    registry: &Registry,
    listed: &[CheckerEntry],
    key: &str,
) -> Option<Error> {
    let name = registry.checkers().iter().find(|it| it.owns_key(key))?.name;
    let message = format!("`{key}`: has no effect unless `checkers` lists `{name}`");
    (listed.iter().all(|it| it.name != name)).then(|| Error::new(message))
}

pub(super) fn describe_unknown_key(schema: &Schema, key: &str) -> Error {
    let (table, last_segment) = key.rsplit_once('.').unwrap_or(("", key));
    if schema.get(table).is_some() {
        Error::unknown(
            &format!("distribution for `{table}`:"),
            last_segment,
            distribution::KEYS,
        )
    } else if FILE_KEYS.contains(&last_segment) {
        Error::new(format!(
            "`{last_segment}` belongs at the top of the file, above every table"
        ))
    } else {
        Error::unknown("key", key, list_keys(schema).chain(FILE_KEYS))
    }
}

/// Configures a run with each boundary value of each distribution, and seed 0's other values.
fn validate_settings(scenario: &Scenario) -> Result<(), Error> {
    let validate = |changes: SettingValues, mutation| {
        let mut values = scenario.sample_settings(0);
        values.extend(changes);
        let settings = Settings::new(values);
        let mut checkers = scenario.checkers.iter();
        (scenario.model.configure(&settings))
            .and_then(|_| checkers.try_for_each(|it| validate_checker(scenario, it, &settings)))
            .map_err(|cause| scenario.locate_error(mutation, &cause))
    };
    for (key, distribution) in scenario.list_random_settings() {
        for value in distribution.list_boundary_values() {
            validate([(key.to_owned(), value)].into(), None)?;
        }
    }
    validate(SettingValues::new(), None)?;
    validate(
        scenario.get_mutated_settings(scenario.mutation)?,
        scenario.mutation,
    )
}

/// Configures `checker`, and verifies that the model has every counter that it requests.
fn validate_checker(
    scenario: &Scenario,
    checker: &CheckerEntry,
    settings: &Settings,
) -> Result<(), SettingError> {
    let counters = list_probes(&scenario.model).chain(crate::COUNTER_NAMES);
    for counter in checker.configure(settings)?.run_counters() {
        if let Err(unknown) = find_named("total", &counter.name, counters.clone(), |it| it) {
            let key = scenario.settings.keys().find(|key| checker.owns_key(key));
            return Err(settings.error(
                key.map_or(checker.name, String::as_str),
                unknown.to_string(),
            ));
        }
    }
    Ok(())
}

//! Mutations that a scenario declares, for a protocol that is written in its settings.
//!
//! Such a mutation is a set of changed settings. They are applied only when a plan runs, so the
//! plan differs from its control run only in the mutation's name, as with a system's mutation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use seedfall_contract::{SettingValues, Value};
use seedfall_kernel::Mutation;

use super::build::describe_unknown_key;
use super::layer::{Entry, Layer};
use super::{Distribution, Scenario};
use crate::error::{Error, SourceLocation};

pub const TABLE: &str = "mutations";

/// Returns the rest of `key` if it is in the `mutations` table.
pub fn strip_table(key: &str) -> Option<&str> {
    key.strip_prefix(TABLE)?.strip_prefix('.')
}

/// A `[mutations.NAME]` table, before validation.
pub struct MutationDefinition {
    pub mutation: Mutation,
    location: SourceLocation,
    changes: BTreeMap<String, Entry>,
}

/// A validated `[mutations.NAME]` table.
#[derive(Clone)]
pub struct DeclaredMutation {
    pub mutation: Mutation,
    pub location: SourceLocation,
    /// An error if a variant rewrote the text that the mutation edits. It is reported only when
    /// the mutation is enabled.
    pub settings: Result<SettingValues, Error>,
}

/// Lists the mutations that `layer` declares, in order of name.
pub fn list_definitions(layer: &Layer) -> Result<Vec<MutationDefinition>, Error> {
    let mut tables: BTreeMap<&str, (SourceLocation, Layer)> = BTreeMap::new();
    for (key, entry) in layer.entries.iter().filter(|(_, it)| !it.is_optional) {
        let Some(rest) = strip_table(key) else {
            continue;
        };
        let not_a_table = || entry.reject(key, "write a mutation as a table `[mutations.NAME]`");
        let (name, key) = rest.split_once('.').ok_or_else(not_a_table)?;
        let (_, table) =
            (tables.entry(name)).or_insert_with(|| (entry.location.clone(), Layer::default()));
        table.entries.insert(key.to_owned(), entry.clone());
    }
    let mut definitions = Vec::new();
    for (name, (location, mut table)) in tables {
        let mut take_text = |key| -> Result<_, Error> {
            Ok(table
                .take::<String>(key)?
                .map_or("", |(text, _)| intern(&text)))
        };
        let (description, source) = (take_text("description")?, take_text("source")?);
        definitions.push(MutationDefinition {
            mutation: Mutation::new(intern(name), description).seen_in(source),
            location,
            changes: table.entries,
        });
    }
    Ok(definitions)
}

/// Gives `text` the static lifetime that [`Mutation`] needs. Each distinct text is leaked once.
fn intern(text: &str) -> &'static str {
    static INTERNED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut interned = INTERNED.lock().unwrap_or_else(PoisonError::into_inner);
    let text = (interned.get(text).copied()).unwrap_or_else(|| text.to_owned().leak());
    interned.insert(text);
    text
}

pub fn validate_definition(
    scenario: &Scenario,
    definition: MutationDefinition,
) -> Result<DeclaredMutation, Error> {
    let MutationDefinition {
        mutation,
        location,
        mut changes,
    } = definition;
    let name = mutation.name;
    let reject = |problem| Error::new(format!("mutation `{name}` {problem}")).at(&location);
    if (scenario.list_mutations()).any(|it| it.name.eq_ignore_ascii_case(name)) {
        return Err(reject("is already defined"));
    } else if changes.is_empty() {
        return Err(reject("changes no setting"));
    }
    let mut settings = Vec::new();
    while let Some((key, entry)) = changes.pop_first() {
        let replacement = (key.strip_suffix(".replace"))
            .and_then(|setting| Some((setting, changes.remove(&format!("{setting}.with"))?)));
        let setting = replacement.as_ref().map_or(&*key, |(setting, _)| setting);
        let value = match &replacement {
            Some((_, with)) => replace_text(
                scenario,
                setting,
                &entry,
                &with.deserialize::<String>(&key)?,
            ),
            None => Ok(parse_constant(name, setting, &entry)?),
        };
        validate_mutated_key(scenario, setting, &entry)?;
        settings.push(value.map(|value| (setting.to_owned(), value)));
    }
    let settings = settings.into_iter().collect();
    Ok(DeclaredMutation {
        mutation,
        location,
        settings,
    })
}

/// A mutation of a checker's or a fault's setting would be caught without any bug.
fn validate_mutated_key(scenario: &Scenario, key: &str, entry: &Entry) -> Result<(), Error> {
    let (table, system) = (key.split('.').next(), scenario.model.system);
    if key == "workload.name" {
        Err(entry.reject(key, "a mutation cannot change the workload"))
    } else if key.ends_with(".replace") || key.ends_with(".with") {
        Err(entry.reject(key, "write `{ replace = \"...\", with = \"...\" }`"))
    } else if scenario.schema.get(key).is_none() {
        Err(describe_unknown_key(&scenario.schema, key).at(&entry.location))
    } else if table != Some("workload") && table != Some(system) {
        Err(entry.reject(
            key,
            &format!("a mutation changes only keys of `workload` and `{system}`"),
        ))
    } else {
        Ok(())
    }
}

fn parse_constant(mutation: &str, key: &str, entry: &Entry) -> Result<Value, Error> {
    match Distribution::parse(&entry.value).map_err(|problem| entry.reject(key, &problem))? {
        Distribution::Constant(value) => Ok(value),
        _ => Err(entry.reject(
            key,
            &format!("must be a constant in mutation `{mutation}`, not `any` or `between`"),
        )),
    }
}

/// Returns the scenario's text for `key`, with the one occurrence of `pattern` replaced.
fn replace_text(
    scenario: &Scenario,
    key: &str,
    pattern: &Entry,
    replacement: &str,
) -> Result<Value, Error> {
    let old: String = pattern.deserialize(key)?;
    let Some(Distribution::Constant(Value::Text(text))) = scenario.get_distribution(key) else {
        return Err(pattern.reject(
            key,
            "`replace` needs the scenario to set it to a constant string",
        ));
    };
    match text.matches(&old).count() {
        1 => Ok(text.replace(&old, replacement).into()),
        count => Err(pattern.reject(
            key,
            &format!("the text must contain {old:?} once, not {count} times"),
        )),
    }
}

//! Typed access to a scenario's settings, and their schema.
//!
//! The `configure` function of a system, workload or checker is also the declaration of its table:
//! each read gives a key, its default and its bounds. [`Schema::record`] collects these, so that the
//! harness can reject unknown keys and shrink values. Read every key on every call.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use crate::text::duration;
use crate::{Ratio, Value};

/// Values by dotted key, such as `store.ranges`.
pub type SettingValues = BTreeMap<String, Value>;

/// An invalid value of a setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}`: {problem}")]
pub struct SettingError {
    /// The dotted key.
    pub key: String,
    /// Why the value is invalid.
    pub problem: String,
}

/// The valid values of a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Domain {
    /// A boolean.
    Flag,
    /// An integer in this range.
    Integer(RangeInclusive<i64>),
    /// A duration in this range.
    Duration(RangeInclusive<Duration>),
    /// A percentage from 0% to this maximum.
    Ratio(Ratio),
    /// One of these names.
    Choice(Vec<&'static str>),
    /// A list of these names.
    Choices(Vec<&'static str>),
    /// Any string.
    Text,
}

/// The declaration of one setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The dotted key.
    pub key: String,
    /// The value if a scenario gives none.
    pub default: Value,
    /// The valid values.
    pub domain: Domain,
}

/// The declarations of one or more tables of settings, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema(BTreeMap<String, Setting>);

impl Schema {
    /// Records the settings that `configure` reads, or returns its error.
    ///
    /// `lookup` supplies the values, because some defaults depend on other settings. A value outside
    /// its domain reads as the default, so that the schema is complete before values are validated.
    pub fn record(
        lookup: impl Fn(&Setting) -> Option<Value> + 'static,
        configure: impl FnOnce(&Settings) -> Result<(), SettingError>,
    ) -> Result<Schema, SettingError> {
        let schema = Rc::new(RefCell::default());
        configure(&Settings {
            prefix: String::new(),
            source: Rc::new(Source::Recorder(Box::new(lookup), Rc::clone(&schema))),
        })?;
        Ok(schema.take())
    }

    /// Returns the declaration of `key`.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.0.get(key)
    }

    /// Iterates over the declarations.
    pub fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.0.values()
    }

    /// Iterates over the dotted keys.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Pairs each declaration with its value in `values`, or else with its default.
    pub fn resolve_values(&self, values: &SettingValues) -> Vec<(Setting, Value)> {
        let resolve = |it: &Setting| {
            (
                it.clone(),
                values.get(&it.key).unwrap_or(&it.default).clone(),
            )
        };
        self.iter().map(resolve).collect()
    }

    /// Returns the declared ones of `values` that differ from their defaults.
    pub fn select_non_defaults(&self, values: &SettingValues) -> SettingValues {
        let mut selected = values.clone();
        selected.retain(|key, value| self.get(key).is_some_and(|it| it.default != *value));
        selected
    }
}

type Lookup = dyn Fn(&Setting) -> Option<Value>;

enum Source {
    Values(SettingValues),
    Recorder(Box<Lookup>, Rc<RefCell<Schema>>),
}

/// One table of a plan's settings.
#[derive(Clone)]
pub struct Settings {
    prefix: String,
    source: Rc<Source>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings::new(SettingValues::new())
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}

impl Settings {
    /// Returns the top-level table of `values`.
    pub fn new(values: SettingValues) -> Settings {
        Settings {
            prefix: String::new(),
            source: Rc::new(Source::Values(values)),
        }
    }

    /// Returns the top-level table `name`.
    pub fn table(&self, name: &str) -> Settings {
        Settings {
            prefix: [name, "."].concat(),
            source: Rc::clone(&self.source),
        }
    }

    /// Returns an error about `key` of this table, for a rule that spans several keys.
    pub fn error(&self, key: &str, problem: impl Into<String>) -> SettingError {
        SettingError {
            key: [&self.prefix, key].concat(),
            problem: problem.into(),
        }
    }

    /// Reads a boolean.
    pub fn flag(&self, key: &str, default: bool) -> Result<bool, SettingError> {
        self.read(key, default.into(), Domain::Flag, |value| match value {
            Value::Bool(flag) => Ok(*flag),
            _ => Err(format!("must be true or false, not {value}")),
        })
    }

    /// Reads an integer in `range`.
    pub fn integer<T: TryFrom<i64>>(
        &self,
        key: &str,
        default: i64,
        range: RangeInclusive<i64>,
    ) -> Result<T, SettingError> {
        let (min, max) = (range.start(), range.end());
        self.read(
            key,
            default.into(),
            Domain::Integer(range.clone()),
            |value| {
                (value.as_int().filter(|number| range.contains(number)))
                    .and_then(|number| T::try_from(number).ok())
                    .ok_or_else(|| format!("must be an integer from {min} to {max}, not {value}"))
            },
        )
    }

    /// Reads a duration in `range`, such as `"12ms"`.
    pub fn duration(
        &self,
        key: &str,
        default: Duration,
        range: RangeInclusive<Duration>,
    ) -> Result<Duration, SettingError> {
        if range.contains(&default) && self.is_unset(key) {
            return Ok(default);
        }
        let default = duration::format(default).into();
        self.read(key, default, Domain::Duration(range.clone()), |value| {
            let parsed = duration::parse(expect_text(value, "a duration like \"12ms\"")?)?;
            if range.contains(&parsed) {
                return Ok(parsed);
            }
            let [min, max] = [range.start(), range.end()].map(|bound| duration::format(*bound));
            Err(format!("must be from {min} to {max}, not {value}"))
        })
    }

    /// Reads a percentage of at most `max`, such as `"2.5%"`.
    pub fn ratio(&self, key: &str, default: Ratio, max: Ratio) -> Result<Ratio, SettingError> {
        if default <= max && self.is_unset(key) {
            return Ok(default);
        }
        self.read(
            key,
            default.to_string().into(),
            Domain::Ratio(max),
            |value| match expect_text(value, "a percentage like \"2.5%\"")?.parse()? {
                ratio if ratio <= max => Ok(ratio),
                _ => Err(format!("must be at most {max}, not {value}")),
            },
        )
    }

    /// Reads the name of one of `options`. The first is the default.
    pub fn choice<T: Copy>(
        &self,
        key: &str,
        options: &[(&'static str, T)],
    ) -> Result<T, SettingError> {
        let domain = Domain::Choice(list_names(options));
        self.read(key, options[0].0.into(), domain, |value| {
            find_option(value, options)
        })
    }

    /// Reads a list of names of `options`, or `"all"`. The default is an empty list.
    pub fn choices<T: Copy>(
        &self,
        key: &str,
        options: &[(&'static str, T)],
    ) -> Result<Vec<T>, SettingError> {
        let domain = Domain::Choices(list_names(options));
        self.read(key, Value::List([].into()), domain, |value| match value {
            Value::List(items) => items
                .iter()
                .map(|item| find_option(item, options))
                .collect(),
            Value::Text(text) if text.trim().eq_ignore_ascii_case("all") => {
                Ok(options.iter().map(|(_, option)| *option).collect())
            }
            single => Ok(vec![find_option(single, options)?]),
        })
    }

    /// Reads a string.
    pub fn text(&self, key: &str, default: &str) -> Result<String, SettingError> {
        self.read(key, default.into(), Domain::Text, |value| {
            expect_text(value, "text").map(str::to_owned)
        })
    }

    /// Returns whether `key` has its default, which then need not be formatted and parsed.
    fn is_unset(&self, key: &str) -> bool {
        let dotted_key = [&self.prefix, key].concat();
        matches!(&*self.source, Source::Values(values) if !values.contains_key(&dotted_key))
    }

    fn read<T>(
        &self,
        key: &str,
        default: Value,
        domain: Domain,
        convert: impl Fn(&Value) -> Result<T, String>,
    ) -> Result<T, SettingError> {
        let dotted_key = [&self.prefix, key].concat();
        let result = match &*self.source {
            Source::Values(values) => convert(values.get(&dotted_key).unwrap_or(&default)),
            Source::Recorder(lookup, schema) => {
                let setting = Setting {
                    key: dotted_key,
                    default,
                    domain,
                };
                let given = lookup(&setting).and_then(|value| convert(&value).ok());
                let result = given.map_or_else(|| convert(&setting.default), Ok);
                (schema.borrow_mut().0.entry(setting.key.clone())).or_insert(setting);
                result
            }
        };
        result.map_err(|problem| self.error(key, problem))
    }
}

fn expect_text<'a>(value: &'a Value, expected: &str) -> Result<&'a str, String> {
    (value.as_text()).ok_or_else(|| format!("must be {expected}, not {value}"))
}

fn list_names<T>(options: &[(&'static str, T)]) -> Vec<&'static str> {
    options.iter().map(|(name, _)| *name).collect()
}

fn find_option<T: Copy>(value: &Value, options: &[(&'static str, T)]) -> Result<T, String> {
    let given = value.as_text().unwrap_or_default().trim();
    (options
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(given)))
    .map(|(_, option)| *option)
    .ok_or_else(|| format!("{value} is not one of {}", list_names(options).join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_store_table(key: &str, value: impl Into<Value>) -> Settings {
        Settings::new([(format!("store.{key}"), value.into())].into()).table("store")
    }

    #[test]
    fn schema_has_every_key_even_after_invalid_value() {
        let lookup = |it: &Setting| Some(Value::Int(if it.key == "store.ranges" { 7 } else { 0 }));
        let schema = Schema::record(lookup, |settings| {
            let store = settings.table("store");
            assert_eq!(store.integer("stores", 3, 1..=9), Ok(3));
            let ranges = store.integer("ranges", 4, 1..=9)?;
            store
                .integer::<i64>("max_ranges", 2 * ranges, ranges..=99)
                .map(drop)
        });
        let schema = schema.unwrap();
        assert!(
            schema
                .keys()
                .eq(["store.max_ranges", "store.ranges", "store.stores"])
        );
        assert_eq!(schema.get("store.max_ranges").unwrap().default, 14.into());
    }

    #[test]
    fn schema_propagates_error_of_configure() {
        let error = Schema::record(
            |_| None,
            |settings| Err(settings.error("sql", "is required")),
        );
        assert_eq!(error.unwrap_err().key, "sql");
    }

    #[test]
    fn error_names_key_and_bounds() {
        let error = new_store_table("ranges", 0).integer::<u8>("ranges", 4, 1..=9);
        let expected = "`store.ranges`: must be an integer from 1 to 9, not 0";
        assert_eq!(error.unwrap_err().to_string(), expected);
    }

    #[test]
    fn option_names_ignore_letter_case() {
        let options = [("log", 0), ("lease", 1)];
        assert_eq!(
            new_store_table("reads", " Lease").choice("reads", &options),
            Ok(1)
        );
        assert_eq!(
            new_store_table("reads", "ALL").choices("reads", &options),
            Ok(vec![0, 1])
        );
    }
}

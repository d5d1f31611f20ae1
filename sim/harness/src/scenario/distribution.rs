//! The distribution from which a setting is sampled for each seed.
//!
//! Each key has its own random stream, so adding or fixing one key changes no other.

use std::fmt;
use std::time::Duration;

use seedfall_contract::text::duration;
use seedfall_contract::{Ratio, Value, micros};
use seedfall_kernel::Random;

/// The keys that mark a TOML table as a distribution.
pub const KEYS: [&str; 2] = ["any", "between"];
const MAX_ALTERNATIVES: usize = 1_000;
const MILLION: u64 = 1_000_000;

/// The values that a scenario gives one setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// A constant.
    Constant(Value),
    /// A uniform choice among these values.
    Any(Vec<Value>),
    /// An integer in this inclusive range.
    Integer(i64, i64),
    /// A duration in this inclusive range.
    Duration(Duration, Duration),
    /// A percentage in this inclusive range.
    Ratio(Ratio, Ratio),
}

impl Distribution {
    pub(super) fn parse(value: &toml::Value) -> Result<Distribution, String> {
        let Some(table) = value.as_table() else {
            return convert_value(value).map(Distribution::Constant);
        };
        let list = |key| table.get(key)?.as_array().filter(|_| table.len() == 1);
        match (list("any"), list("between").map(Vec::as_slice)) {
            (Some(items), _) if (1..=MAX_ALTERNATIVES).contains(&items.len()) => items
                .iter()
                .map(convert_value)
                .collect::<Result<_, _>>()
                .map(Distribution::Any),
            (Some(_), _) => Err(format!("`any` takes from 1 to {MAX_ALTERNATIVES} values")),
            (_, Some([low, high])) => parse_range(&convert_value(low)?, &convert_value(high)?),
            _ => {
                Err("a distribution is `{ any = [...] }` or `{ between = [low, high] }`".to_owned())
            }
        }
    }

    /// Samples the value of `key` for `seed`.
    pub fn sample(&self, seed: u64, key: &str) -> Value {
        let random = || Random::new(seed, key, u64::MAX);
        match self {
            Distribution::Constant(value) => value.clone(),
            Distribution::Any(values) => random().pick(values).clone(),
            Distribution::Integer(low, high) => low
                .wrapping_add_unsigned(random().between(0..=high.abs_diff(*low)))
                .into(),
            Distribution::Duration(low, high) => {
                duration::format(random().duration(*low..=*high)).into()
            }
            Distribution::Ratio(low, high) => {
                let parts = random().between(low.of(MILLION)..=high.of(MILLION));
                Ratio::per_million(parts as u32).to_string().into()
            }
        }
    }

    /// Whether some seed can sample `value`. Only the bounds of a duration or percentage range count.
    pub(crate) fn contains(&self, value: &Value) -> bool {
        match (self, value) {
            (Distribution::Integer(low, high), Value::Int(number)) => {
                (low..=high).contains(&number)
            }
            _ => self.list_boundary_values().contains(value),
        }
    }

    /// Returns every alternative of a choice, or both bounds of a range.
    pub fn list_boundary_values(&self) -> Vec<Value> {
        match self {
            Distribution::Constant(value) => vec![value.clone()],
            Distribution::Any(values) => values.clone(),
            Distribution::Integer(low, high) => vec![(*low).into(), (*high).into()],
            Distribution::Duration(low, high) => {
                [low, high].map(|end| duration::format(*end).into()).into()
            }
            Distribution::Ratio(low, high) => [low, high].map(|end| end.to_string().into()).into(),
        }
    }
}

/// The scenario syntax.
impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Distribution::Constant(value) => write!(f, "{value}"),
            Distribution::Any(values) => write!(f, "{{ any = {values:?} }}"),
            range => write!(f, "{{ between = {:?} }}", range.list_boundary_values()),
        }
    }
}

fn parse_range(low: &Value, high: &Value) -> Result<Distribution, String> {
    let parse_duration = |text| duration::parse(text).map(|it| Duration::from_micros(micros(it)));
    let range = match (low, high) {
        (Value::Int(low), Value::Int(high)) => {
            (low <= high).then_some(Distribution::Integer(*low, *high))
        }
        (Value::Text(low), Value::Text(high)) if low.contains('%') || high.contains('%') => {
            let (low, high) = (low.parse()?, high.parse()?);
            (low <= high).then_some(Distribution::Ratio(low, high))
        }
        (Value::Text(low), Value::Text(high)) => {
            let (low, high) = (parse_duration(low)?, parse_duration(high)?);
            (low <= high).then_some(Distribution::Duration(low, high))
        }
        _ => {
            return Err(
                "`between` takes two integers, two durations or two percentages".to_owned(),
            );
        }
    };
    range.ok_or_else(|| format!("`between` takes the lower bound first, but {low} is above {high}"))
}

fn convert_value(value: &toml::Value) -> Result<Value, String> {
    Ok(match value {
        toml::Value::Boolean(flag) => (*flag).into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::String(text) => text.as_str().into(),
        toml::Value::Array(items) => {
            Value::List(items.iter().map(convert_value).collect::<Result<_, _>>()?)
        }
        toml::Value::Table(_) => {
            return Err("a list cannot hold a table or a distribution".to_owned());
        }
        // No setting has these types. As text, they get the setting's own type error.
        toml::Value::Float(_) | toml::Value::Datetime(_) => value.to_string().into(),
    })
}

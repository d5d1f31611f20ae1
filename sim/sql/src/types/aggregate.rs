//! The transition functions of aggregates.
//!
//! `count`, `sum`, `min`, `max`, `bool_and` and `bool_or` keep one running value. The others, and
//! any with DISTINCT, collect their inputs in an array, which a [`Collector`] then reduces.

use std::cmp::Ordering;
use std::sync::Arc;

use super::json::Json;
use super::numeric::Numeric;
use super::{Datum, Extended, Type, check_value_length};
use crate::error::{Fallible, raise};
use crate::syntax::tree::{Aggregate, Direction};

/// Returns `state` after one more `input`. `kind` is the type of the aggregate's result. The initial
/// state is zero for `count` and NULL for the others.
#[inline]
pub fn accumulate(aggregate: Aggregate, kind: Type, state: Datum, input: Datum) -> Fallible<Datum> {
    Ok(match (aggregate, state, input) {
        (_, state, Datum::Null) => state,
        (Aggregate::Collect, state, input) => append(state, input)?,
        (_, Datum::Null, first) => first,
        (Aggregate::Count, Datum::Int(count), _) => Datum::Int(count + 1),
        (Aggregate::Sum, Datum::Int(sum), Datum::Int(number)) => match sum.checked_add(number) {
            None if !kind.is_integer() => add_extended(sum.into(), number.into())?,
            sum => kind.fit(sum)?,
        },
        (Aggregate::Sum, state, input) => add_extended(state, input)?,
        (Aggregate::Min | Aggregate::All, state, input) => input.min(state),
        (_, state, input) => state.max(input),
    })
}

fn append(mut state: Datum, input: Datum) -> Fallible<Datum> {
    if let Datum::Extended(value) = &mut state
        && let Extended::Array(inputs) = Arc::make_mut(value)
    {
        check_value_length(inputs.len() * size_of::<Datum>())?;
        inputs.push(input);
        return Ok(state);
    }
    Ok(vec![input].into())
}

/// Adds two intervals, or two numbers as `numeric`.
fn add_extended(left: Datum, right: Datum) -> Fallible<Datum> {
    let to_numeric = |value: &Datum| match value.as_extended() {
        Some(Extended::Numeric(number)) => number.clone(),
        _ => Numeric::from(value.as_int().unwrap_or_default()),
    };
    Ok(match (left.as_extended(), right.as_extended()) {
        (Some(Extended::Interval(left)), Some(Extended::Interval(right))) => {
            left.add(right, 1)?.into()
        }
        _ => to_numeric(&left).add(&to_numeric(&right))?.into(),
    })
}

/// Compares two sort keys.
pub fn compare_in_direction(left: &Datum, right: &Datum, direction: Direction) -> Ordering {
    let is_reversed = if left.is_null() || right.is_null() {
        direction.nulls_first
    } else {
        direction.descending
    };
    if is_reversed {
        right.cmp(left)
    } else {
        left.cmp(right)
    }
}

/// The final function of an aggregate whose inputs were collected. Each input is an array of the
/// aggregate's arguments followed by its sort keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collector {
    pub function: CollectorFunction,
    pub is_distinct: bool,
    /// The direction of each ORDER BY key.
    pub directions: [Option<Direction>; Collector::MAX_SORT_KEYS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectorFunction {
    Running(Aggregate),
    Array,
    String,
    JsonArray,
    JsonObject,
}

impl Collector {
    pub const MAX_SORT_KEYS: usize = 4;

    /// Reduces the `collected` inputs to a result of type `kind`.
    pub fn finish(self, kind: Type, collected: &Datum) -> Fallible<Datum> {
        let inputs = collected.as_array().unwrap_or_default().iter();
        let mut rows: Vec<_> = inputs.filter_map(Datum::as_array).collect();
        if self.is_distinct {
            rows.sort();
            rows.dedup();
        }
        let directions: Vec<_> = self.directions.into_iter().flatten().collect();
        rows.sort_by(|left, right| {
            let keys = left.iter().zip(*right).skip(left.len() - directions.len());
            (keys.zip(&directions))
                .map(|((left, right), direction)| compare_in_direction(left, right, *direction))
                .find(|ordering| ordering.is_ne())
                .unwrap_or(Ordering::Equal)
        });
        let mut values = rows.iter().map(|row| row[0].clone());
        Ok(match self.function {
            CollectorFunction::Running(aggregate) => {
                let initial = (aggregate == Aggregate::Count).then_some(0_i64).into();
                values.try_fold(initial, |state, it| accumulate(aggregate, kind, state, it))?
            }
            _ if rows.is_empty() => Datum::Null,
            CollectorFunction::Array => values.collect::<Vec<_>>().into(),
            CollectorFunction::String => join_strings(&rows)?,
            CollectorFunction::JsonArray => {
                let elements = values.map(|it| Json::from_datum(&it)).collect();
                Json::Array(elements).check_limits()?.into()
            }
            CollectorFunction::JsonObject => {
                if values.any(|key| key.is_null()) {
                    return raise("22023", "field name must not be null");
                }
                let entries = rows.iter().map(|row| Json::build_entry(&row[0], &row[1]));
                let object = Json::new_object(entries.collect::<Fallible<_>>()?);
                object.check_limits()?.into()
            }
        })
    }
}

/// `string_agg`: each row is a value and the delimiter that precedes it.
fn join_strings(rows: &[&[Datum]]) -> Fallible<Datum> {
    let mut joined: Option<String> = None;
    for row in rows.iter().filter(|row| !row[0].is_null()) {
        let delimiter = joined.as_ref().map(|_| row[1].to_string());
        let text = joined.get_or_insert_default();
        text.extend(delimiter.into_iter().chain([row[0].to_string()]));
        check_value_length(text.len())?;
    }
    Ok(joined.into())
}

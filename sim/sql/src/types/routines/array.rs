//! Functions and operators on one-dimensional arrays.

use super::*;
use crate::types::check_value_length;

pub const STRICT: &[Routine] = routines! {
    "[]"(array: &[Datum], subscript: i32) -> ELEMENT = {
        let index = usize::try_from(i64::from(subscript) - 1).ok();
        index.and_then(|index| array.get(index).cloned())
    };
    "@>"(left: &[Datum], right: &[Datum]) -> BOOL = right.iter().all(|it| contains(left, it));
    "<@"(left: &[Datum], right: &[Datum]) -> BOOL = left.iter().all(|it| contains(right, it));
    "&&"(left: &[Datum], right: &[Datum]) -> BOOL = left.iter().any(|it| contains(right, it));
    "cardinality"(array: &[Datum]) -> INT4 = array.len() as i64;
    "array_length"(array: &[Datum], dimension: i32) -> INT4 =
        (dimension == 1 && !array.is_empty()).then_some(array.len() as i64);
    "array_to_string"(array: &[Datum], separator: &str) -> TEXT = text::join(array, separator)?;
};

pub const NON_STRICT: &[Routine] = &[
    Routine::new_non_strict("||", &[ARRAY, ARRAY], ARRAY, concatenate),
    Routine::new_non_strict("||", &[ARRAY, ELEMENT], ARRAY, append),
    Routine::new_non_strict("||", &[ELEMENT, ARRAY], ARRAY, prepend),
    Routine::new_non_strict("array_cat", &[ARRAY, ARRAY], ARRAY, concatenate),
    Routine::new_non_strict("array_append", &[ARRAY, ELEMENT], ARRAY, append),
    Routine::new_non_strict("array_prepend", &[ELEMENT, ARRAY], ARRAY, prepend),
    Routine::new_non_strict("array_remove", &[ARRAY, ELEMENT], ARRAY, |arguments| {
        let remove = |array: &[Datum]| {
            let kept = array.iter().filter(|it| **it != arguments[1]);
            kept.cloned().collect::<Vec<_>>()
        };
        Ok(arguments[0].as_array().map(remove).into())
    }),
    Routine::new_non_strict("array_position", &[ARRAY, ELEMENT], INT4, |arguments| {
        let array = arguments[0].as_array().unwrap_or_default();
        let index = array.iter().position(|it| *it == arguments[1]);
        Ok(index.map(|index| index as i64 + 1).into())
    }),
];

fn contains(array: &[Datum], element: &Datum) -> bool {
    !element.is_null() && array.contains(element)
}

/// A NULL array counts as empty, unless all are NULL.
fn concatenate(arrays: &[Datum]) -> Fallible<Datum> {
    let arrays: Vec<_> = arrays.iter().filter_map(Datum::as_array).collect();
    check_value_length(arrays.iter().map(|array| size_of_val(*array)).sum())?;
    Ok((!arrays.is_empty()).then(|| arrays.concat()).into())
}

fn append(arguments: &[Datum]) -> Fallible<Datum> {
    concatenate(&[arguments[0].clone(), arguments[1..].to_vec().into()])
}

fn prepend(arguments: &[Datum]) -> Fallible<Datum> {
    concatenate(&[arguments[..1].to_vec().into(), arguments[1].clone()])
}

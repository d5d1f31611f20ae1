//! Functions and operators on `jsonb`.

use super::*;
use crate::error::raise;

pub const STRICT: &[Routine] = routines! {
    "->"(json: &Json, key: &str) -> JSONB = json.get_field(key).cloned();
    "->"(json: &Json, index: i32) -> JSONB = json.get_element(index).cloned();
    "->>"(json: &Json, key: &str) -> TEXT = json.get_field(key).and_then(Json::to_text);
    "->>"(json: &Json, index: i32) -> TEXT = json.get_element(index).and_then(Json::to_text);
    "#>"(json: &Json, path: TextArray) -> JSONB = json.get_path(path.0).cloned();
    "#>>"(json: &Json, path: TextArray) -> TEXT = json.get_path(path.0).and_then(Json::to_text);
    "@>"(left: &Json, right: &Json) -> BOOL = left.contains_at_top_level(right);
    "<@"(left: &Json, right: &Json) -> BOOL = right.contains_at_top_level(left);
    "?"(json: &Json, key: &str) -> BOOL = json.has_key(key);
    "?|"(json: &Json, keys: TextArray) -> BOOL = keys.iterate().any(|key| json.has_key(key));
    "?&"(json: &Json, keys: TextArray) -> BOOL = keys.iterate().all(|key| json.has_key(key));
    "||"(left: &Json, right: &Json) -> JSONB = left.concatenate(right).check_limits()?;
    "-"(json: &Json, key: &str) -> JSONB = json.remove_keys(&[key])?;
    "-"(json: &Json, keys: TextArray) -> JSONB = json.remove_keys(&Vec::from_iter(keys.iterate()))?;
    "-"(json: &Json, index: i32) -> JSONB = match json {
        Json::Array(_) => json.edit(&[index.to_string().into()], Edit::Delete)?,
        Json::Object(_) => return raise("22023", "cannot delete from object using integer index"),
        _ => return raise("22023", "cannot delete from scalar"),
    };
    "#-"(json: &Json, path: TextArray) -> JSONB = json.edit(path.0, Edit::Delete)?;
    "jsonb_set"(json: &Json, path: TextArray, value: &Json) -> JSONB =
        json.edit(path.0, Edit::Upsert(value))?;
    "jsonb_set"(json: &Json, path: TextArray, value: &Json, create: bool) -> JSONB =
        json.edit(path.0, if create { Edit::Upsert(value) } else { Edit::Replace(value) })?;
    "jsonb_typeof"(json: &Json) -> TEXT = json.type_name();
    "jsonb_array_length"(json: &Json) -> INT4 = match json {
        Json::Array(elements) => elements.len() as i64,
        Json::Object(_) => return raise("22023", "cannot get array length of a non-array"),
        _ => return raise("22023", "cannot get array length of a scalar"),
    };
    "to_jsonb"(value: &Datum) -> JSONB = Json::from_datum(value).check_limits()?;
};

pub const NON_STRICT: &[Routine] = &[
    Routine::new_non_strict("jsonb_build_array", &[ANY], JSONB, |arguments| {
        let elements = arguments.iter().map(Json::from_datum).collect();
        Ok(Json::Array(elements).check_limits()?.into())
    }),
    Routine::new_non_strict("jsonb_build_object", &[ANY], JSONB, |arguments| {
        let (pairs, []) = arguments.as_chunks() else {
            return raise("22023", "argument list must have even number of elements");
        };
        if let Some(index) = pairs.iter().position(|[key, _]| key.is_null()) {
            let message = format!("argument {}: key must not be null", 2 * index + 1);
            return raise("22023", message);
        }
        let entries = pairs
            .iter()
            .map(|[key, value]| Json::build_entry(key, value));
        let object = Json::new_object(entries.collect::<Fallible<_>>()?);
        Ok(object.check_limits()?.into())
    }),
];

impl<'a> TextArray<'a> {
    /// Returns the elements that are not NULL.
    fn iterate(self) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter_map(|it| <&str>::extract(it).ok())
    }
}

/// What to do at the end of a path.
#[derive(Clone, Copy)]
enum Edit<'a> {
    Delete,
    Replace(&'a Json),
    Upsert(&'a Json),
}

/// Converts a `subscript`, which counts from the end if it is negative, to an index below `length`.
fn resolve_subscript(subscript: i32, length: usize) -> Option<usize> {
    let offset = if subscript < 0 { length as i64 } else { 0 };
    let index = usize::try_from(i64::from(subscript) + offset).ok();
    index.filter(|index| *index < length)
}

impl Json {
    /// Converts a `key` that is not NULL and its `value` to an entry of an object.
    pub(in crate::types) fn build_entry(key: &Datum, value: &Datum) -> Fallible<(String, Json)> {
        if let Some(Extended::Json(_) | Extended::Array(_)) = key.as_extended() {
            let message = "key value must be scalar, not array, composite, or json";
            return raise("22023", message);
        }
        let key = Json::from_datum(key).to_text().unwrap_or_default();
        Ok((key, Json::from_datum(value)))
    }

    fn is_scalar(&self) -> bool {
        !matches!(self, Json::Array(_) | Json::Object(_))
    }

    fn to_text(&self) -> Option<String> {
        match self {
            Json::Null => None,
            Json::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    /// Returns the elements of an array. Any other value counts as an array of itself.
    fn as_elements(&self) -> &[Json] {
        match self {
            Json::Array(elements) => elements,
            other => std::slice::from_ref(other),
        }
    }

    fn get_field(&self, key: &str) -> Option<&Json> {
        let Json::Object(entries) = self else {
            return None;
        };
        let index = entries.binary_search_by_key(&(key.len(), key), |(it, _)| (it.len(), it));
        Some(&entries[index.ok()?].1)
    }

    /// PostgreSQL stores a scalar as an array of one element, which a subscript can reach.
    fn get_element(&self, subscript: i32) -> Option<&Json> {
        let elements = self.as_elements();
        let index = resolve_subscript(subscript, elements.len())?;
        (!matches!(self, Json::Object(_))).then(|| &elements[index])
    }

    fn get_path(&self, path: &[Datum]) -> Option<&Json> {
        path.iter().try_fold(self, |json, key| match (json, key) {
            (Json::Array(_), Datum::Text(key)) => json.get_element(key.parse().ok()?),
            (_, Datum::Text(key)) => json.get_field(key),
            _ => None,
        })
    }

    fn has_key(&self, key: &str) -> bool {
        self.get_field(key).is_some() || self.as_elements().contains(&Json::String(key.into()))
    }

    /// Only at the top level does an array contain a bare scalar.
    fn contains_at_top_level(&self, other: &Json) -> bool {
        self.contains(other) || (other.is_scalar() && self.as_elements().contains(other))
    }

    fn contains(&self, other: &Json) -> bool {
        match (self, other) {
            (Json::Object(_), Json::Object(expected)) => (expected.iter())
                .all(|(key, value)| self.get_field(key).is_some_and(|it| it.contains(value))),
            (Json::Array(elements), Json::Array(expected)) => {
                (expected.iter()).all(|value| elements.iter().any(|it| it.contains(value)))
            }
            _ => self == other,
        }
    }

    fn concatenate(&self, other: &Json) -> Json {
        match (self, other) {
            (Json::Object(left), Json::Object(right)) => {
                Json::new_object([&left[..], right].concat())
            }
            _ => Json::Array([self.as_elements(), other.as_elements()].concat()),
        }
    }

    fn remove_keys(&self, keys: &[&str]) -> Fallible<Json> {
        let mut result = self.clone();
        match &mut result {
            Json::Object(entries) => entries.retain(|(key, _)| !keys.contains(&&**key)),
            Json::Array(elements) => {
                elements.retain(|it| !matches!(it, Json::String(key) if keys.contains(&&**key)));
            }
            _ => return raise("22023", "cannot delete from scalar"),
        }
        Ok(result)
    }

    fn edit(&self, path: &[Datum], edit: Edit) -> Fallible<Json> {
        let mut result = self.clone();
        match edit {
            Edit::Delete if self.is_scalar() => {
                return raise("22023", "cannot delete path in scalar");
            }
            _ if self.is_scalar() => return raise("22023", "cannot set path in scalar"),
            _ => result.edit_in_place(path, 0, edit)?,
        }
        result.check_limits()
    }

    /// Follows `path` from index `level`, as `setPath` in PostgreSQL's `jsonfuncs.c` does.
    fn edit_in_place(&mut self, path: &[Datum], level: usize, edit: Edit) -> Fallible<()> {
        let position = level + 1;
        let key = match path.get(level) {
            None => return Ok(()),
            Some(Datum::Text(key)) => &**key,
            Some(_) => {
                return raise(
                    "22004",
                    format!("path element at position {position} is null"),
                );
            }
        };
        let is_last = position == path.len();
        let child = match self {
            Json::Object(entries) => match (entries.iter().position(|(it, _)| it == key), edit) {
                (Some(index), Edit::Delete) if is_last => {
                    entries.remove(index);
                    None
                }
                (None, Edit::Upsert(value)) if is_last => {
                    entries.push((key.to_owned(), value.clone()));
                    *self = Json::new_object(std::mem::take(entries));
                    None
                }
                (index, _) => index.map(|index| &mut entries[index].1),
            },
            Json::Array(elements) => {
                let Ok(subscript) = key.parse() else {
                    let problem = format!("at position {position} is not an integer: \"{key}\"");
                    return raise("22P02", format!("path element {problem}"));
                };
                match (resolve_subscript(subscript, elements.len()), edit) {
                    (Some(index), Edit::Delete) if is_last => {
                        elements.remove(index);
                        None
                    }
                    (None, Edit::Upsert(value)) if is_last => {
                        let index = if subscript < 0 { 0 } else { elements.len() };
                        elements.insert(index, value.clone());
                        None
                    }
                    (index, _) => index.map(|index| &mut elements[index]),
                }
            }
            _ => None,
        };
        match (child, edit) {
            (Some(child), Edit::Replace(value) | Edit::Upsert(value)) if is_last => {
                *child = value.clone();
            }
            (Some(child), _) => child.edit_in_place(path, position, edit)?,
            (None, _) => {}
        }
        Ok(())
    }
}

//! Chooses among overloads by the rules of PostgreSQL's manual, chapter "Type Conversion".

use super::{ANY, ARRAY, ELEMENT, Routine, find_routines};
use crate::error::{Fallible, SqlError};
use crate::types::data_type::Category;
use crate::types::{CastContext, Type, find_cast_context};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RoutineKind {
    Function,
    Operator,
}

/// A routine with its polymorphic types replaced by actual ones.
pub struct Overload {
    pub routine: &'static Routine,
    /// One type for each argument.
    pub parameters: Vec<Type>,
    pub result: Type,
}

impl RoutineKind {
    /// Builds error 42883 for a call of `name` on `arguments`.
    pub fn build_undefined_error(self, name: &str, arguments: &[Type]) -> SqlError {
        SqlError::new("42883", self.describe(name, arguments, "does not exist"))
    }

    /// Builds error 42725 for a call of `name` on `arguments`.
    pub fn build_ambiguous_error(self, name: &str, arguments: &[Type]) -> SqlError {
        SqlError::new("42725", self.describe(name, arguments, "is not unique"))
    }

    fn describe(self, name: &str, arguments: &[Type], problem: &str) -> String {
        let mut types: Vec<_> = arguments.iter().map(Type::to_string).collect();
        if self == RoutineKind::Function {
            return format!("function {name}({}) {problem}", types.join(", "));
        }
        types.insert(types.len().saturating_sub(1), name.to_owned());
        format!("operator {problem}: {}", types.join(" "))
    }
}

/// Finds the overload of `name` for arguments of these types.
pub fn resolve_overload(kind: RoutineKind, name: &str, arguments: &[Type]) -> Fallible<Overload> {
    let arguments: Vec<_> = arguments.iter().map(|it| it.without_modifier()).collect();
    let routines = find_routines(name);
    let mut candidates: Vec<_> = routines
        .filter_map(|it| instantiate(it, &arguments))
        .collect();
    let known_type = arguments.iter().copied().find(|it| !it.is_untyped());
    if kind == RoutineKind::Operator {
        // An untyped operand is first assumed to have the type of the other.
        let assume = |it: &Type| known_type.filter(|_| it.is_untyped()).unwrap_or(*it);
        let assumed: Vec<_> = arguments.iter().map(assume).collect();
        keep_best(&mut candidates, |it| it.parameters == assumed);
    }
    let count_matches = |candidate: &Overload, is_match: fn(Type, Type) -> bool| {
        let pairs = arguments.iter().zip(candidate.routine.parameters);
        let typed_pairs = pairs.filter(|(argument, _)| !argument.is_untyped());
        typed_pairs
            .filter(|(from, to)| is_match(**from, **to))
            .count()
    };
    keep_best(&mut candidates, |it| {
        count_matches(it, |from, to| from == to)
    });
    keep_best(&mut candidates, |it| {
        count_matches(it, |from, to| from == to || is_preferred(to))
    });
    for index in (0..arguments.len()).filter(|index| arguments[*index].is_untyped()) {
        keep_best(&mut candidates, |it| it.parameters[index].is_string());
        let mut pairs = candidates.windows(2);
        let get_category = |it: &Overload| it.parameters[index].category();
        if pairs.all(|pair| get_category(&pair[0]) == get_category(&pair[1])) {
            keep_best(&mut candidates, |it| is_preferred(it.parameters[index]));
        }
    }
    if let Some(known_type) = known_type {
        let accepts_known_type = |to: &Type| is_implicit(known_type, *to);
        keep_best(&mut candidates, |it| {
            it.parameters.iter().all(accepts_known_type)
        });
    }
    match candidates.pop() {
        None => Err(kind.build_undefined_error(name, &arguments)),
        Some(only) if candidates.is_empty() => Ok(only),
        Some(_) => Err(kind.build_ambiguous_error(name, &arguments)),
    }
}

fn keep_best<S: Ord>(candidates: &mut Vec<Overload>, score: impl Fn(&Overload) -> S) {
    let best = candidates.iter().map(&score).max();
    candidates.retain(|it| Some(score(it)) == best);
}

/// `numeric` stands in for `double precision`, the preferred number type.
fn is_preferred(kind: Type) -> bool {
    matches!(kind, Type::Text | Type::TimestampTz(_) | Type::Numeric(_))
}

fn is_implicit(from: Type, to: Type) -> bool {
    find_cast_context(from, to) == Some(CastContext::Implicit)
}

/// Returns the overload that `routine` has for `arguments`, if they cast to it implicitly.
fn instantiate(routine: &'static Routine, arguments: &[Type]) -> Option<Overload> {
    let mut declared = routine.parameters.to_vec();
    if routine.is_variadic && arguments.len() + 1 >= declared.len() {
        declared.resize(arguments.len(), ANY);
    }
    if declared.len() != arguments.len() {
        return None;
    }
    let elements = (declared.iter().zip(arguments)).filter_map(|(to, from)| match *to {
        ELEMENT if from.category() != Category::Array => Some(*from),
        ARRAY => from.element_type(),
        _ => None,
    });
    let element = Type::find_common(elements).ok()?.resolve_untyped();
    let substitute = |declared: Type, argument: Type| match declared {
        ANY => argument.resolve_literal(),
        ELEMENT => element,
        ARRAY => Type::new_array(element),
        other => other,
    };
    let pairs = declared.iter().zip(arguments);
    let parameters: Vec<_> = pairs.map(|(to, from)| substitute(*to, *from)).collect();
    let mut pairs = arguments.iter().zip(&parameters);
    let is_applicable = pairs.all(|(from, to)| {
        is_implicit(*from, *to) && !(to.is_string() && from.category() == Category::Array)
    });
    is_applicable.then(|| Overload {
        routine,
        parameters,
        result: substitute(routine.result, element),
    })
}

impl Type {
    /// Returns the type that all of `types` convert to, as `select_common_type` does, or the first
    /// two that have none. If none is typed, the result is `Parameter` if any is, else `Unknown`.
    pub(crate) fn find_common(types: impl IntoIterator<Item = Type>) -> Result<Type, [Type; 2]> {
        let mut types = types.into_iter().map(Type::without_modifier);
        types.try_fold(Type::Unknown, |common, next| match (common, next) {
            _ if common.is_untyped() && next.is_untyped() => Ok(common.max(next)),
            _ if next.is_untyped() => Ok(common),
            _ if is_implicit(next, common) && !common.is_untyped() => Ok(common),
            _ if is_implicit(common, next) => Ok(next),
            _ => Err([common, next]),
        })
    }
}

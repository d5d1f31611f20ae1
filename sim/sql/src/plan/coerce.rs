//! Inserts the casts that PostgreSQL applies: implicit, in assignment and explicit.

use super::Expr;
use crate::Type;
use crate::error::{Fallible, raise};
use crate::schema::TableColumn;
use crate::syntax::tree::Operator;
use crate::types::{CastContext, RoutineKind, find_cast_context};

/// An expression and the type of its value.
pub type Typed = (Expr, Type);

pub fn get_types(list: &[Typed]) -> Vec<Type> {
    list.iter().map(|(_, kind)| *kind).collect()
}

fn can_cast(from: Type, to: Type, context: CastContext) -> bool {
    find_cast_context(from, to).is_some_and(|first| first <= context)
}

/// Whether every value of `from` is already a value of `to`. Such a cast is omitted, so that an
/// index on the column still applies.
fn is_binary_compatible(from: Type, to: Type) -> bool {
    match (from, to) {
        _ if from == to || from.without_modifier() == to => true,
        (Type::Text | Type::Varchar(_), Type::Text | Type::Varchar(None)) => true,
        (Type::Array(from), Type::Array(to)) => is_binary_compatible(*from, *to),
        _ => from < to && to.is_integer(),
    }
}

/// Applies a cast that is known to exist. A constant is converted at once.
pub fn cast((expr, from): Typed, to: Type) -> Fallible<Expr> {
    Ok(match expr {
        _ if is_binary_compatible(from, to) || to.is_untyped() => expr,
        Expr::Constant(value) => Expr::Constant(value.cast(to)?),
        _ => Expr::Cast(Box::new(expr), to),
    })
}

pub fn cast_all(list: Vec<Typed>, to: Type) -> Fallible<Vec<Expr>> {
    list.into_iter().map(|it| cast(it, to)).collect()
}

/// Casts each of `list` to the type at the same index of `types`.
pub fn cast_each(list: Vec<Typed>, types: &[Type]) -> Fallible<Vec<Expr>> {
    let pairs = list.into_iter().zip(types);
    pairs.map(|(value, to)| cast(value, *to)).collect()
}

/// Applies `value::to`, which shortens a string that is too long for `to`.
pub fn cast_explicitly(value: Typed, to: Type) -> Fallible<Expr> {
    let from = value.1;
    if !can_cast(from, to, CastContext::Explicit) {
        return raise("42846", format!("cannot cast type {from} to {to}"));
    }
    let base = to.without_modifier();
    if base == to || !to.element_type().unwrap_or(to).is_string() {
        return cast(value, to);
    }
    let truncated = match cast(value, base)? {
        Expr::Constant(value) => Expr::Constant(value.truncate(to)),
        expr => Expr::Apply(Operator::Truncate, to, vec![expr]),
    };
    cast((truncated, base), to)
}

/// Casts a value that is stored in `column`.
pub fn assign(value: Typed, column: &TableColumn) -> Fallible<Expr> {
    let (name, from, to) = (&column.name, value.1, column.kind);
    if !can_cast(from, to, CastContext::Assignment) {
        let message = format!("column \"{name}\" is of type {to} but expression is of type {from}");
        return raise("42804", message);
    }
    cast(value, to)
}

/// Casts the argument of a `clause` such as WHERE or LIMIT.
pub fn argument(value: Typed, to: Type, clause: &str) -> Fallible<Expr> {
    let from = value.1;
    if !can_cast(from, to, CastContext::Assignment) {
        let message = format!("argument of {clause} must be type {to}, not type {from}");
        return raise("42804", message);
    }
    cast(value, to)
}

/// Casts the alternatives of a `construct` such as CASE or VALUES to their common type.
pub fn unify(list: Vec<Typed>, construct: &str) -> Fallible<(Vec<Expr>, Type)> {
    match Type::find_common(get_types(&list)).map(Type::resolve_literal) {
        Ok(kind) => Ok((cast_all(list, kind)?, kind)),
        Err([first, second]) if is_same_category(first, second) => raise(
            "42846",
            format!("{construct} could not convert type {second} to {first}"),
        ),
        Err([first, second]) => {
            let message = format!("{construct} types {first} and {second} cannot be matched");
            raise("42804", message)
        }
    }
}

/// Whether two types that have no common type are in one of PostgreSQL's categories.
fn is_same_category(first: Type, second: Type) -> bool {
    use Type::{Array, Bytea, Enum, Jsonb, Uuid};
    matches!(
        (first, second),
        (Bytea | Jsonb | Uuid, Bytea | Jsonb | Uuid) | (Array(_), Array(_)) | (Enum(_), Enum(_))
    )
}

/// Returns the type in which the operator `symbol` compares values of these `types`.
pub fn find_comparison_type(types: &[Type], symbol: &str) -> Fallible<Type> {
    let undefined = |types: &[Type]| RoutineKind::Operator.build_undefined_error(symbol, types);
    let common = Type::find_common(types.iter().copied()).map_err(|pair| undefined(&pair))?;
    let has_char = types.iter().any(|it| matches!(it, Type::Char(_)));
    let is_other_array = |it: &Type| it.element_type().is_some() && it.without_modifier() != common;
    Ok(match common {
        _ if types.iter().any(is_other_array) => return Err(undefined(types)),
        // A parameter has no declared width, so it gets the widest.
        _ if common.is_integer() && types.contains(&Type::Parameter) => Type::Int8,
        _ if has_char && !types.contains(&Type::Text) => Type::Char(None),
        _ if common.is_string() => Type::Text,
        Type::Snapshot | Type::Void => return Err(undefined(types)),
        _ => common,
    })
}

/// Casts the operands of the comparison `symbol` to one type.
pub fn make_comparable(list: Vec<Typed>, symbol: &str) -> Fallible<Vec<Expr>> {
    let kind = find_comparison_type(&get_types(&list), symbol)?;
    cast_all(list, kind)
}

/// Casts the arguments of the function `name`, which has only this list of `parameters`.
pub fn match_signature(name: &str, list: Vec<Typed>, parameters: &[Type]) -> Fallible<Vec<Expr>> {
    let types = get_types(&list);
    let is_implicit = |(from, to): (&Type, &Type)| can_cast(*from, *to, CastContext::Implicit);
    if types.len() != parameters.len() || !types.iter().zip(parameters).all(is_implicit) {
        return Err(RoutineKind::Function.build_undefined_error(name, &types));
    }
    cast_each(list, parameters)
}

//! Types the operators and functions whose result depends only on their arguments.

use super::Expr;
use super::coerce::{
    Typed, argument, cast, cast_all, cast_each, find_comparison_type, get_types, make_comparable,
    unify,
};
use crate::error::{Fallible, SqlError, raise};
use crate::syntax::tree::{Arithmetic, Comparison, Operator};
use crate::types::{Overload, RoutineKind, resolve_overload};
use crate::{Datum, Type};

/// Types `operator` on the operands in `list`. Error messages call it `name`.
pub fn apply_named(operator: Operator, name: &str, list: Vec<Typed>) -> Fallible<Typed> {
    use Operator::*;
    let types = get_types(&list);
    let undefined = || RoutineKind::Function.build_undefined_error(name, &types);
    let (list, kind) = match operator {
        And | Or | Not => {
            let list = list.into_iter().map(|it| argument(it, Type::Bool, name));
            (list.collect::<Fallible<_>>()?, Type::Bool)
        }
        IsNull => (cast_each(list, &types)?, Type::Bool),
        IsDistinct | Compare(_) | In => (make_comparable(list, name)?, Type::Bool),
        Quantified { .. } => return apply_quantified(operator, list),
        NullIf if list.len() != 2 => return Err(undefined()),
        NullIf => {
            let kind = find_comparison_type(&types, "=")?.resolve_literal();
            let result = Expr::Apply(operator, kind, cast_all(list, kind)?);
            return Ok(match types[0] {
                // These are compared across types, so the first operand keeps its own.
                first if first.is_integer() && kind.is_integer() => (result, first),
                first @ (Type::Date | Type::Timestamp(_)) => (cast((result, kind), first)?, first),
                _ => (result, kind),
            });
        }
        Coalesce | Greatest | Least if list.is_empty() => return Err(undefined()),
        Coalesce | Greatest | Least => unify(list, &name.to_ascii_uppercase())?,
        Arithmetic(_) => match find_integer_type(name, &types)? {
            Some(kind) => (cast_all(list, kind)?, kind),
            None => return call_routine(RoutineKind::Operator, name, list),
        },
        Concatenate => match find_string_type(&types) {
            Some(kind) => (cast_all(list, kind)?, kind),
            None => return call_routine(RoutineKind::Operator, name, list),
        },
        Case | SearchedCase => return apply_case(operator, list),
        Array => return build_array(list),
        Named(symbol) => return call_routine(RoutineKind::Operator, symbol, list),
        Row => return Err(SqlError::not_modelled("a row outside a comparison")),
        Routine(_) | Truncate | Collect(_) => unreachable!("only plans contain {operator:?}"),
    };
    Ok((Expr::Apply(operator, kind, list), kind))
}

/// Types an `operator` that is written as a symbol or a keyword.
pub fn apply(operator: Operator, list: Vec<Typed>) -> Fallible<Typed> {
    apply_named(operator, get_symbol(operator), list)
}

/// Types a call of one of the overloads of `name`.
pub fn call_routine(kind: RoutineKind, name: &str, list: Vec<Typed>) -> Fallible<Typed> {
    let types = get_types(&list);
    if may_resolve_outside_model(name, &types) {
        let types: Vec<_> = types.iter().map(Type::to_string).collect();
        let feature = format!("{name} on ({}); add a cast", types.join(", "));
        return Err(SqlError::not_modelled(feature));
    }
    let Overload {
        routine,
        parameters,
        result,
    } = resolve_overload(kind, name, &types)?;
    let arguments = cast_each(list, &parameters)?;
    let call = Expr::Apply(Operator::Routine(routine), result, arguments);
    Ok((call, result))
}

/// Whether PostgreSQL's choice of an overload of `name` depends on types that the model lacks, such
/// as `double precision`, `json` and ranges.
fn may_resolve_outside_model(name: &str, types: &[Type]) -> bool {
    use Type::{Array, Bytea, Jsonb, Unknown};
    match (name, types) {
        ("round" | "trunc" | "floor" | "ceil" | "ceiling", [only]) => {
            only.is_integer() || *only == Unknown
        }
        ("date", [only]) => only.resolve_literal().is_string(),
        ("*" | "/", [Unknown, Type::Interval] | [Type::Interval, Unknown])
        | ("array_append" | "array_remove" | "array_position", [Unknown, Array(_)])
        | ("abs" | "+" | "-" | "to_jsonb" | "to_timestamp" | "cardinality", [Unknown])
        | ("mod" | "&" | "|", [Unknown, Unknown])
        | ("->" | "->>" | "#>" | "#>>" | "array_length" | "array_to_string", [Unknown, _])
        | ("btrim" | "ltrim" | "rtrim" | "position", [Bytea, _] | [_, Bytea])
        | ("substr" | "substring", [Bytea, ..]) => true,
        ("@>" | "<@" | "&&" | "?" | "?|" | "?&", [Unknown, other])
        | ("<@" | "@>" | "&&", [other, Unknown]) => !matches!(other, Jsonb | Array(_)),
        _ => false,
    }
}

/// Returns the integer type in which `symbol` runs on `types`, or `None` if they are not integers.
fn find_integer_type(symbol: &str, types: &[Type]) -> Fallible<Option<Type>> {
    Ok(match Type::find_common(types.iter().copied()) {
        Ok(Type::Unknown) => return Err(RoutineKind::Operator.build_ambiguous_error(symbol, types)),
        // A parameter has no declared width, so it gets the widest.
        Ok(Type::Parameter) => Some(Type::Int8),
        Ok(kind) if kind.is_integer() && types.contains(&Type::Parameter) => Some(Type::Int8),
        common => common.ok().filter(|kind| kind.is_integer()),
    })
}

/// Returns the type in which `||` joins `types`, or `None` if it does not join strings.
fn find_string_type(types: &[Type]) -> Option<Type> {
    match Type::find_common(types.iter().copied()) {
        Ok(Type::Bytea) => Some(Type::Bytea),
        Ok(Type::Jsonb) => None,
        _ if types.iter().any(|it| it.element_type().is_some()) => None,
        _ => (types.iter().any(|it| it.resolve_untyped().is_string())).then_some(Type::Text),
    }
}

/// Types `value op ANY (array)` or `ALL`. Membership of a listed array becomes IN, which can use an
/// index.
fn apply_quantified(operator: Operator, list: Vec<Typed>) -> Fallible<Typed> {
    let Ok([value, array]) = <[Typed; 2]>::try_from(list) else {
        unreachable!("ANY and ALL have two operands");
    };
    let element_type = match array.1 {
        Type::Array(element_type) => *element_type,
        untyped if untyped.is_untyped() => untyped,
        _ => return raise("42809", "op ANY/ALL (array) requires array on right side"),
    };
    let kind = find_comparison_type(&[value.1, element_type], get_symbol(operator))?;
    let kind = kind.resolve_untyped();
    let (value, array) = (cast(value, kind)?, cast(array, Type::new_array(kind))?);
    let elements = match &array {
        Expr::Apply(Operator::Array, _, elements) => elements.clone(),
        Expr::Constant(array) => {
            let elements = array.as_array().unwrap_or_default().iter();
            elements.cloned().map(Expr::Constant).collect()
        }
        _ => Vec::new(),
    };
    let is_membership = operator
        == Operator::Quantified {
            comparison: Comparison::Equal,
            is_all: false,
        };
    let expr = if is_membership && !elements.is_empty() {
        Expr::Apply(Operator::In, Type::Bool, [vec![value], elements].concat())
    } else {
        Expr::Apply(operator, Type::Bool, vec![value, array])
    };
    Ok((expr, Type::Bool))
}

fn build_array(list: Vec<Typed>) -> Fallible<Typed> {
    if list.is_empty() {
        return raise("42P18", "cannot determine type of empty array");
    }
    let (elements, element_type) = unify(list, "ARRAY")?;
    assemble_array(elements, element_type.resolve_untyped())
}

/// Builds an array of `elements`, which have `element_type`. It is a constant if they all are.
pub fn assemble_array(elements: Vec<Expr>, element_type: Type) -> Fallible<Typed> {
    if element_type.element_type().is_some() {
        return Err(SqlError::not_modelled("an array of several dimensions"));
    }
    let constants = elements.iter().map(|element| match element {
        Expr::Constant(value) => Some(value.clone()),
        _ => None,
    });
    let kind = Type::new_array(element_type);
    Ok(match constants.collect::<Option<Vec<Datum>>>() {
        Some(values) => (Expr::Constant(values.into()), kind),
        None => (Expr::Apply(Operator::Array, kind, elements), kind),
    })
}

/// `list` is a value, pairs of a match and a result, and the default result.
fn apply_case(operator: Operator, mut list: Vec<Typed>) -> Fallible<Typed> {
    // The default comes first, because it has priority in the choice of the type.
    let (mut results, mut compared) = (Vec::from_iter(list.pop()), Vec::new());
    for (index, (expr, kind)) in list.into_iter().enumerate() {
        if index == 0 {
            compared.push((expr, kind.resolve_literal()));
        } else if index % 2 == 0 {
            results.push((expr, kind));
        } else if operator == Operator::SearchedCase {
            compared.push((argument((expr, kind), Type::Bool, "CASE/WHEN")?, Type::Bool));
        } else {
            compared.push((expr, kind));
        }
    }
    let mut compared = make_comparable(compared, "=")?.into_iter();
    let (mut results, kind) = unify(results, "CASE")?;
    results.rotate_left(1);
    let mut operands = Vec::from_iter(compared.next());
    for result in results {
        operands.extend(compared.next().into_iter().chain([result]));
    }
    Ok((Expr::Apply(Operator::Case, kind, operands), kind))
}

/// Expands a comparison of two rows into comparisons of their fields.
pub fn compare_rows(operator: Operator, left: &[Typed], right: &[Typed]) -> Fallible<Typed> {
    if left.len() != right.len() {
        return raise("42601", "unequal number of entries in row expressions");
    }
    let ([first_left, rest_left @ ..], [first_right, rest_right @ ..]) = (left, right) else {
        return raise("0A000", "cannot compare rows of zero length");
    };
    let compare_first = |operator| apply(operator, vec![first_left.clone(), first_right.clone()]);
    if rest_left.is_empty() {
        return compare_first(operator);
    }
    let rest = compare_rows(operator, rest_left, rest_right)?;
    let (strict, inclusive) = match operator {
        Operator::Compare(Comparison::Equal) => {
            return apply(Operator::And, vec![compare_first(operator)?, rest]);
        }
        Operator::Compare(Comparison::Less | Comparison::AtMost) => {
            (Comparison::Less, Comparison::AtMost)
        }
        Operator::Compare(Comparison::Greater | Comparison::AtLeast) => {
            (Comparison::Greater, Comparison::AtLeast)
        }
        _ => return apply(Operator::Or, vec![compare_first(operator)?, rest]),
    };
    // The first fields decide, unless they are equal.
    let is_tied = compare_first(Operator::Compare(Comparison::Equal))?;
    let decision = compare_first(Operator::Compare(strict))?;
    let always = (Expr::Constant(true.into()), Type::Bool);
    let ordered = apply(
        Operator::SearchedCase,
        vec![always, is_tied, rest, decision],
    )?;
    // The bound is implied, and lets an index apply. With NULL it is NULL, as `ordered` is.
    let bound = compare_first(Operator::Compare(inclusive))?;
    apply(Operator::And, vec![bound, ordered])
}

fn get_symbol(operator: Operator) -> &'static str {
    match operator {
        Operator::And => "AND",
        Operator::Or => "OR",
        Operator::Not => "NOT",
        Operator::Concatenate => "||",
        Operator::Compare(comparison) | Operator::Quantified { comparison, .. } => match comparison
        {
            Comparison::Equal => "=",
            Comparison::NotEqual => "<>",
            Comparison::Less => "<",
            Comparison::AtMost => "<=",
            Comparison::Greater => ">",
            Comparison::AtLeast => ">=",
        },
        Operator::Arithmetic(Arithmetic::Add) => "+",
        Operator::Arithmetic(Arithmetic::Subtract) => "-",
        Operator::Arithmetic(Arithmetic::Multiply) => "*",
        Operator::Arithmetic(Arithmetic::Divide) => "/",
        Operator::Arithmetic(Arithmetic::Remainder) => "%",
        _ => "=",
    }
}

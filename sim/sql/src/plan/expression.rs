//! Types expressions. Once one has passed here, its values have the types that its operators need.

use super::binder::{Binder, VOLATILE};
use super::coerce::{
    Typed, argument, cast, cast_explicitly, find_comparison_type, get_types, match_signature,
};
use super::operator::{apply, apply_named, assemble_array, call_routine, compare_rows};
use super::{EffectKind, Expr, Query};
use crate::error::{Fallible, SqlError, raise};
use crate::schema::SequenceId;
use crate::syntax::parse_relation_name;
use crate::syntax::tree::{
    self, Clock, Comparison, Function, Operator, SequenceFunction, ServerFunction,
};
use crate::types::RoutineKind;
use crate::{Datum, Type};

/// BETWEEN and row comparisons copy an operand, so nested ones would double at each level.
const MAX_COPIED_NODES: usize = 100;

impl Binder<'_> {
    pub fn expression(&mut self, expr: &tree::Expr) -> Fallible<Typed> {
        match expr {
            tree::Expr::Literal(value, kind) => Ok((Expr::Constant(value.clone()), *kind)),
            tree::Expr::Parameter(number) => {
                self.parameters = self.parameters.max(number + 1);
                Ok((Expr::Parameter(*number), Type::Parameter))
            }
            tree::Expr::Column(relation, name) => self.column(relation.as_deref(), name),
            tree::Expr::Default => raise("42601", "DEFAULT is not allowed in this context"),
            tree::Expr::Cast(inner, to) => {
                self.cast_to(inner, self.get_catalog().resolve_type(to)?)
            }
            tree::Expr::Operator(operator, list) => match list.first().and_then(as_row) {
                Some(row) => self.row_comparison(*operator, row, &list[1..]),
                None => apply(*operator, self.list(list)?),
            },
            tree::Expr::Call(name, function, list) => self.call(name, *function, list),
            tree::Expr::Aggregate(call) => self.aggregate(call),
            tree::Expr::Between(list) => self.between(list),
            tree::Expr::Exists(query) => {
                let (query, _, reads) = self.subquery(query, false)?;
                Ok((
                    Expr::Effect(self.add_effect(EffectKind::Exists(query), reads)),
                    Type::Bool,
                ))
            }
            tree::Expr::Scalar(query) => match self.subquery(query, false)? {
                (query, columns, reads) if columns.len() == 1 => {
                    self.subquery_heading = columns[0].name.clone();
                    let effect = self.add_effect(EffectKind::Scalar(query), reads);
                    Ok((Expr::Effect(effect), columns[0].kind.resolve_literal()))
                }
                _ => raise("42601", "subquery must return only one column"),
            },
            tree::Expr::InQuery(value, query) => {
                let value = self.expression(value)?;
                let (mut query, columns, reads) = self.subquery(query, false)?;
                let [column] = &columns[..] else {
                    let quantity = if columns.is_empty() { "few" } else { "many" };
                    return raise("42601", format!("subquery has too {quantity} columns"));
                };
                let column_type = column.kind.resolve_untyped();
                let kind = find_comparison_type(&[value.1, column_type], "=")?;
                let value = cast(value, kind)?;
                cast_output(&mut query, column_type, kind)?;
                Ok((
                    Expr::InSet(
                        Box::new(value),
                        self.add_effect(EffectKind::Set(query), reads),
                    ),
                    Type::Bool,
                ))
            }
        }
    }

    /// The conditions that an optional clause joins with AND.
    pub fn conditions(&mut self, clause: Option<&tree::Expr>, name: &str) -> Fallible<Vec<Expr>> {
        let mut conditions = Vec::new();
        if let Some(clause) = clause {
            argument(self.expression(clause)?, Type::Bool, name)?.split_conjuncts(&mut conditions);
        }
        Ok(conditions)
    }

    pub fn list(&mut self, list: &[tree::Expr]) -> Fallible<Vec<Typed>> {
        list.iter().map(|it| self.expression(it)).collect()
    }

    fn call(&mut self, name: &str, function: Function, list: &[tree::Expr]) -> Fallible<Typed> {
        match function {
            Function::Pure(operator) => apply_named(operator, name, self.list(list)?),
            Function::Routine => call_routine(RoutineKind::Function, name, self.list(list)?),
            Function::Sequence(function) => self.call_sequence_function(name, function, list),
            Function::SerialSequence => Err(SqlError::not_modelled(format!(
                "{name} outside nextval, currval or setval"
            ))),
            Function::Series => Err(SqlError::not_modelled(
                "generate_series outside FROM, except one call in a SELECT with no FROM",
            )),
            Function::CurrentSchema => {
                match_signature(name, self.list(list)?, &[])?;
                let namespace = self.get_catalog().get_current_namespace();
                Ok((
                    Expr::Constant(namespace.map_or(Datum::Null, |it| it.as_str().into())),
                    Type::Text,
                ))
            }
            Function::Server(function) => {
                use ServerFunction::*;
                let list = self.list(list)?;
                let takes: &[Type] = match function {
                    Lock(..) | TryLock(..) | Unlock(_) if list.len() == 2 => &[Type::Int4; 2],
                    Lock(..) | TryLock(..) | Unlock(_) => &[Type::Int8],
                    _ => &[],
                };
                let gives = match function {
                    Lock(..) | UnlockAll => Type::Void,
                    TryLock(..) | Unlock(_) => Type::Bool,
                    TransactionId(kind) => kind,
                    Snapshot => Type::Snapshot,
                    ProcessId => Type::Int4,
                    Time(_) => Type::TimestampTz(None),
                    RandomUuid => Type::Uuid,
                };
                let argument_types = get_types(&list);
                let mut list = match_signature(name, list, takes)?;
                // Widening changes no value, but it counts in the cost that orders conditions.
                for ((argument, from), to) in list.iter_mut().zip(argument_types).zip(takes) {
                    if from.is_integer() && from != *to && self.reads(argument) != 0 {
                        *argument = Expr::Cast(Box::new(argument.clone()), *to);
                    }
                }
                let volatile = if matches!(gives, Type::Void | Type::Bool | Type::Uuid)
                    || function == Time(Clock::Current)
                {
                    VOLATILE
                } else {
                    0
                };
                let reads = list.iter().fold(volatile, |all, it| all | self.reads(it));
                Ok((
                    Expr::Effect(self.add_effect(EffectKind::Server(function, list), reads)),
                    gives,
                ))
            }
        }
    }

    fn call_sequence_function(
        &mut self,
        name: &str,
        function: SequenceFunction,
        list: &[tree::Expr],
    ) -> Fallible<Typed> {
        let unsupported =
            || SqlError::not_modelled(format!("{name} of anything but a constant name"));
        let (first, rest) = list.split_first().ok_or_else(unsupported)?;
        let sequence = self
            .resolve_sequence_argument(first)?
            .ok_or_else(unsupported)?;
        let parameter_types = match function {
            SequenceFunction::Set => &[Type::Int8, Type::Bool][..rest.len().clamp(1, 2)],
            _ => &[],
        };
        let arguments = match_signature(name, self.list(rest)?, parameter_types)?;
        let reads = arguments
            .iter()
            .fold(VOLATILE, |slots, it| slots | self.reads(it));
        Ok((
            Expr::Effect(
                self.add_effect(EffectKind::Sequence(function, sequence, arguments), reads),
            ),
            Type::Int8,
        ))
    }

    /// The sequence that `argument` names, or `None` if it is not constant.
    fn resolve_sequence_argument(&self, argument: &tree::Expr) -> Fallible<Option<SequenceId>> {
        let catalog = self.get_catalog();
        let parse_name = |text: &str| {
            parse_relation_name(text).ok_or_else(|| SqlError::new("42602", "invalid name syntax"))
        };
        match argument {
            tree::Expr::Literal(Datum::Text(name), _) => {
                catalog.resolve_sequence(&parse_name(name)?).map(Some)
            }
            tree::Expr::Cast(name, tree::TypeName::Builtin(Type::Text)) => {
                self.resolve_sequence_argument(name)
            }
            tree::Expr::Call(_, Function::SerialSequence, list) => {
                let [
                    tree::Expr::Literal(Datum::Text(table), _),
                    tree::Expr::Literal(Datum::Text(column), _),
                ] = &list[..]
                else {
                    return Ok(None);
                };
                let table = catalog.resolve_table(&parse_name(table)?)?;
                let owner = Some((table.id, table.resolve_column(column)?));
                Ok(catalog
                    .schema
                    .sequences
                    .iter()
                    .position(|it| it.as_ref().is_some_and(|it| it.owner == owner)))
            }
            _ => Ok(None),
        }
    }

    /// Types `expr::to`. The cast of an array constructor applies to each element.
    fn cast_to(&mut self, expr: &tree::Expr, to: Type) -> Fallible<Typed> {
        let (tree::Expr::Operator(Operator::Array, list), Type::Array(element_type)) = (expr, to)
        else {
            return Ok((cast_explicitly(self.expression(expr)?, to)?, to));
        };
        let elements = list.iter().map(|it| Ok(self.cast_to(it, *element_type)?.0));
        assemble_array(elements.collect::<Fallible<_>>()?, *element_type)
    }

    /// Types two comparisons, each of which evaluates the value, as PostgreSQL does.
    fn between(&mut self, [value, low, high]: &[tree::Expr; 3]) -> Fallible<Typed> {
        check_copy_size(value, "BETWEEN")?;
        let mut comparisons = Vec::new();
        for (comparison, bound) in [(Comparison::AtLeast, low), (Comparison::AtMost, high)] {
            let operands = vec![self.expression(value)?, self.expression(bound)?];
            comparisons.push(apply(Operator::Compare(comparison), operands)?);
        }
        apply(Operator::And, comparisons)
    }

    /// Types `operator` on the row `left` and the rows in `others`.
    fn row_comparison(
        &mut self,
        operator: Operator,
        left: &[tree::Expr],
        others: &[tree::Expr],
    ) -> Fallible<Typed> {
        const MAX_ROW_WIDTH: usize = 32;
        let rows: Option<Vec<_>> = others.iter().map(as_row).collect();
        let (comparison, rows) = match (operator, rows.filter(|_| left.len() <= MAX_ROW_WIDTH)) {
            (Operator::In, Some(rows)) => (Operator::Compare(Comparison::Equal), rows),
            (Operator::Compare(_) | Operator::IsDistinct, Some(rows)) => (operator, rows),
            _ => return Err(SqlError::not_modelled("a row outside a comparison of rows")),
        };
        let mut fields = left.iter().chain(rows.iter().copied().flatten());
        fields.try_for_each(|it| check_copy_size(it, "a row comparison"))?;
        let (left, mut alternatives) = (self.list(left)?, Vec::new());
        for row in rows {
            alternatives.push(compare_rows(comparison, &left, &self.list(row)?)?);
        }
        // Joining in pairs keeps a long list shallow.
        while let [_, _, ..] = alternatives[..] {
            let join = |pair: &[Typed]| match pair {
                [only] => Ok(only.clone()),
                _ => apply(Operator::Or, pair.to_vec()),
            };
            alternatives = alternatives.chunks(2).map(join).collect::<Fallible<_>>()?;
        }
        Ok(alternatives.swap_remove(0))
    }
}

fn as_row(expr: &tree::Expr) -> Option<&[tree::Expr]> {
    match expr {
        tree::Expr::Operator(Operator::Row, fields)
        | tree::Expr::Call(_, Function::Pure(Operator::Row), fields) => Some(fields),
        _ => None,
    }
}

/// Rejects an operand of `construct` whose plan would have more than `MAX_COPIED_NODES` nodes.
fn check_copy_size(operand: &tree::Expr, construct: &str) -> Fallible<()> {
    fn count_nodes(expr: &tree::Expr) -> usize {
        let copy_count = match expr {
            tree::Expr::Between(_) => 2,
            _ if as_row(expr).is_some() => 3,
            _ => 1,
        };
        let child_nodes: usize = expr.children().map(count_nodes).sum();
        (1 + copy_count * child_nodes).min(MAX_COPIED_NODES + 1)
    }
    if count_nodes(operand) > MAX_COPIED_NODES {
        return Err(SqlError::not_modelled(format!(
            "{construct} on an expression of more than {MAX_COPIED_NODES} parts"
        )));
    }
    Ok(())
}

/// Casts the only output column of `query`.
fn cast_output(query: &mut Query, from: Type, to: Type) -> Fallible<()> {
    let outputs = match query {
        Query::Select(select) => std::slice::from_mut(&mut select.outputs),
        Query::Values(rows) => rows,
        _ => &mut [],
    };
    for output in outputs.iter_mut().flatten() {
        *output = cast((output.clone(), from), to)?;
    }
    Ok(())
}

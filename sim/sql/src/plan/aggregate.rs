//! Plans calls of aggregates.

use super::binder::{Binder, VOLATILE};
use super::coerce::{Typed, argument, cast, get_types, match_signature};
use super::operator::apply;
use super::{Expr, Total};
use crate::error::{Fallible, SqlError};
use crate::syntax::tree::{
    self, Aggregate, AggregateCall, AggregateFunction, Arithmetic, Operator,
};
use crate::types::{Collector, CollectorFunction, RoutineKind};
use crate::{Datum, Type};

const NUMERIC: Type = Type::Numeric(None);

impl Binder<'_> {
    pub fn aggregate(&mut self, call: &AggregateCall) -> Fallible<Typed> {
        let function = match call.function {
            AggregateFunction::Reduce(function) => function,
            AggregateFunction::Average => {
                let [sum, count] =
                    [Aggregate::Sum, Aggregate::Count].map(CollectorFunction::Running);
                let mut sum = self.reduce(call, sum)?;
                if sum.1.is_integer() {
                    sum = (cast(sum, NUMERIC)?, NUMERIC);
                }
                let operands = vec![sum, self.reduce(call, count)?];
                return apply(Operator::Arithmetic(Arithmetic::Divide), operands);
            }
        };
        self.reduce(call, function)
    }

    /// Adds `function` over the inputs of `call` to the aggregates of the current query.
    fn reduce(&mut self, call: &AggregateCall, function: CollectorFunction) -> Fallible<Typed> {
        let name = &call.name;
        let Some((slot, mut totals)) = self.scope().aggregates.take() else {
            return Err(SqlError::not_modelled(format!(
                "{name} outside a query's output, HAVING or ORDER BY"
            )));
        };
        let (total, collector, kind) = self.plan_total(call, function)?;
        let relations = self.scope().relations.iter();
        let own_slots = relations.fold(VOLATILE, |slots, it| slots | 1 << it.slot);
        let read_slots = self.reads(&total.2);
        if read_slots != 0 && read_slots & own_slots == 0 {
            return Err(SqlError::not_modelled(
                "an aggregate over an outer query's rows",
            ));
        }
        let state = Expr::Column(slot, totals.len());
        totals.push(total);
        self.scope().aggregates = Some((slot, totals));
        let result = match collector {
            Some(collector) => Expr::Apply(Operator::Collect(collector), kind, vec![state]),
            // A sum of `bigint`s stays an integer until it overflows.
            None if kind == NUMERIC => Expr::Cast(Box::new(state), kind),
            None => state,
        };
        Ok((result, kind))
    }

    /// Returns what to accumulate for each row, the final function if one is needed, and the type of
    /// the result.
    fn plan_total(
        &mut self,
        call: &AggregateCall,
        function: CollectorFunction,
    ) -> Fallible<(Total, Option<Collector>, Type)> {
        let arguments = self.list(&call.arguments).or_else(|error| {
            // `count(table)` counts the rows that are not the NULL side of an outer join.
            if let (
                CollectorFunction::Running(Aggregate::Count),
                [tree::Expr::Column(None, name)],
            ) = (function, &call.arguments[..])
            {
                return self
                    .column(Some(name), "ctid")
                    .map(|it| vec![it])
                    .map_err(|_| error);
            }
            Err(error)
        })?;
        let (parameters, kind) = find_signature(&call.name, function, &get_types(&arguments))?;
        let mut inputs = match_signature(&call.name, arguments, &parameters)?;
        let (aggregate, mut input, collector) = match function {
            CollectorFunction::Running(aggregate) if !call.is_distinct => {
                (aggregate, inputs.swap_remove(0), None)
            }
            _ => {
                let mut directions = [None; Collector::MAX_SORT_KEYS];
                for ((key, direction), entry) in call.order.iter().zip(&mut directions) {
                    let (key, _) = self.expression(key)?;
                    if call.is_distinct && !inputs.contains(&key) {
                        let message = "in an aggregate with DISTINCT, \
                                       ORDER BY expressions must appear in argument list";
                        return Err(SqlError::new("42P10", message));
                    }
                    inputs.push(key);
                    *entry = Some(*direction);
                }
                let collector = Collector {
                    function,
                    is_distinct: call.is_distinct,
                    directions,
                };
                let row = Expr::Apply(Operator::Array, Type::Unknown, inputs);
                (Aggregate::Collect, row, Some(collector))
            }
        };
        if let Some(filter) = &call.filter {
            // Every aggregate skips a NULL input.
            let filter = argument(self.expression(filter)?, Type::Bool, "FILTER")?;
            let [always, null] = [true.into(), Datum::Null].map(Expr::Constant);
            input = Expr::Apply(
                Operator::Case,
                Type::Unknown,
                vec![always, filter, input, null],
            );
        }
        Ok(((aggregate, kind, input), collector, kind))
    }
}

/// Returns the parameter types and the result type of `function` on `arguments`.
fn find_signature(
    name: &str,
    function: CollectorFunction,
    arguments: &[Type],
) -> Fallible<(Vec<Type>, Type)> {
    use CollectorFunction::{Array, JsonArray, JsonObject, Running, String};
    let get_input = |it: &Type| it.resolve_untyped().without_modifier();
    let inputs: Vec<_> = arguments.iter().map(get_input).collect();
    let result = match (function, &inputs[..]) {
        (Running(Aggregate::Sum) | Array, _) if arguments == [Type::Unknown] => {
            return Err(RoutineKind::Function.build_ambiguous_error(name, arguments));
        }
        (JsonArray, _) if arguments == [Type::Unknown] => {
            let message = "could not determine polymorphic type because input has type unknown";
            return Err(SqlError::new("42804", message));
        }
        (Running(Aggregate::Count), [_]) | (Running(Aggregate::Sum), [Type::Int2 | Type::Int4]) => {
            Type::Int8
        }
        (Running(Aggregate::Sum), [Type::Int8 | Type::Numeric(_)]) => NUMERIC,
        (Running(Aggregate::Sum), [Type::Interval]) => Type::Interval,
        (Running(Aggregate::Min | Aggregate::Max), [Type::Varchar(_)]) => Type::Text,
        (Running(Aggregate::Min | Aggregate::Max), [input]) if has_extremes(*input) => *input,
        (Running(Aggregate::All | Aggregate::Any), [_]) => {
            return Ok((vec![Type::Bool], Type::Bool));
        }
        (Array, [Type::Array(_)]) | (String, [Type::Bytea, _] | [_, Type::Bytea]) => {
            return Err(SqlError::not_modelled(format!(
                "{name} of an array or of bytea"
            )));
        }
        (Array, [input]) => Type::new_array(*input),
        (String, [_, _]) => return Ok((vec![Type::Text; 2], Type::Text)),
        (JsonArray, [_]) | (JsonObject, [_, _]) => Type::Jsonb,
        _ => return Err(RoutineKind::Function.build_undefined_error(name, arguments)),
    };
    Ok((inputs, result))
}

/// Whether PostgreSQL has `min` and `max` for `kind`.
fn has_extremes(kind: Type) -> bool {
    use Type::{Bool, Bytea, Jsonb, Snapshot, Uuid, Void};
    !matches!(kind, Bool | Bytea | Uuid | Jsonb | Snapshot | Void)
}

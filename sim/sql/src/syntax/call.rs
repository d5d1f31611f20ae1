//! Lowers function calls, including those that SQL writes with keywords.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause};

use super::expression::{build_cast, build_text_literal, lower, lower_some};
use super::tree::{
    Aggregate, AggregateCall, AggregateFunction, Clock, Expr, Function, Operator, SequenceFunction,
    ServerFunction,
};
use super::words::object_name;
use super::{Parsed, query, refuse};
use crate::locking::{Hold, Mode};
use crate::types::{Collector, CollectorFunction, is_routine_name};
use crate::{Datum, Type};

/// Builds a call of the built-in function `name`.
pub fn build_call(name: &str, arguments: Vec<Expr>) -> Expr {
    Expr::Call(name.to_owned(), Function::Routine, arguments)
}

/// Lowers `extract`, `substring` and the like. Any other expression is unsupported.
pub fn lower_keyword_call(expr: &ast::Expr) -> Parsed<Expr> {
    use ast::Expr as Ast;
    let no_scale = ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime);
    let (name, arguments): (&str, Vec<&Ast>) = match expr {
        Ast::Extract {
            field,
            syntax: ast::ExtractSyntax::From,
            expr,
        } => {
            let field = field.to_string().to_ascii_lowercase();
            let arguments = vec![build_text_literal(field.trim_matches('\'')), lower(expr)?];
            return Ok(build_call("extract", arguments));
        }
        Ast::AtTimeZone {
            timestamp,
            time_zone,
        } => ("timezone", vec![time_zone, timestamp]),
        Ast::Ceil { expr, field } if *field == no_scale => ("ceil", vec![expr]),
        Ast::Floor { expr, field } if *field == no_scale => ("floor", vec![expr]),
        Ast::Position { expr, r#in } => ("position", vec![r#in, expr]),
        Ast::Substring {
            expr,
            substring_from: Some(start),
            substring_for,
            shorthand,
            ..
        } => {
            let name = if *shorthand { "substr" } else { "substring" };
            let arguments = [expr, start].into_iter().chain(substring_for);
            (name, arguments.map(Box::as_ref).collect())
        }
        Ast::Trim {
            trim_where,
            trim_what,
            expr,
            trim_characters,
        } => {
            let name = match trim_where {
                Some(ast::TrimWhereField::Leading) => "ltrim",
                Some(ast::TrimWhereField::Trailing) => "rtrim",
                _ => "btrim",
            };
            let arguments = std::iter::once(expr).chain(trim_what).map(Box::as_ref);
            (
                name,
                arguments.chain(trim_characters.iter().flatten()).collect(),
            )
        }
        other => return refuse(format!("the expression {other}")),
    };
    let arguments = arguments.into_iter().map(lower);
    Ok(build_call(name, arguments.collect::<Parsed<_>>()?))
}

pub fn lower_call(call: &ast::Function) -> Parsed<Expr> {
    let name = object_name(&call.name)?;
    let unsupported = || refuse(format!("the call {call}"));
    let is_plain = call.within_group.is_empty()
        && call.null_treatment.is_none()
        && call.over.is_none()
        && call.parameters == ast::FunctionArguments::None;
    let list = match &call.args {
        _ if !is_plain => return unsupported(),
        ast::FunctionArguments::List(list) => match find_aggregate(&name) {
            Some(function) => return lower_aggregate(name, function, list, call),
            None if list.duplicate_treatment.is_none() && list.clauses.is_empty() => &list.args[..],
            None => return unsupported(),
        },
        ast::FunctionArguments::None => &[],
        ast::FunctionArguments::Subquery(_) => return unsupported(),
    };
    if call.filter.is_some() {
        return unsupported();
    }
    if let Some(function) = find_function(&name) {
        return Ok(Expr::Call(name, function, lower_arguments(list)?));
    }
    let precision = match lower_arguments(list).as_deref() {
        Ok([]) => Some(None),
        Ok([Expr::Literal(Datum::Int(digits @ 0..=6), _)]) => Some(Some(*digits as u8)),
        _ => None,
    };
    let kind = match (&*name, precision) {
        ("current_timestamp", Some(precision)) => Type::TimestampTz(precision),
        ("localtimestamp", Some(precision)) => Type::Timestamp(precision),
        ("current_date", Some(None)) => Type::Date,
        _ => return refuse(format!("the function {name}")),
    };
    let now = Function::Server(ServerFunction::Time(Clock::Transaction));
    Ok(build_cast(Expr::Call(name, now, Vec::new()), kind))
}

fn lower_aggregate(
    name: String,
    function: AggregateFunction,
    list: &ast::FunctionArgumentList,
    call: &ast::Function,
) -> Parsed<Expr> {
    let order = match &list.clauses[..] {
        [] => &[][..],
        [FunctionArgumentClause::OrderBy(keys)] if keys.len() <= Collector::MAX_SORT_KEYS => keys,
        _ => return refuse(format!("the call {call}")),
    };
    let arguments = match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" => {
            vec![Expr::Literal(true.into(), Type::Bool)]
        }
        arguments => lower_arguments(arguments)?,
    };
    Ok(Expr::Aggregate(Box::new(AggregateCall {
        name,
        function,
        arguments,
        is_distinct: list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct),
        order: order
            .iter()
            .map(query::lower_sort_key)
            .collect::<Parsed<_>>()?,
        filter: lower_some(call.filter.as_deref())?,
    })))
}

pub fn lower_arguments(list: &[FunctionArg]) -> Parsed<Vec<Expr>> {
    let lower_argument = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => match expr {
            ast::Expr::Cast {
                expr,
                data_type: ast::DataType::Regclass,
                ..
            } => lower(expr),
            _ => lower(expr),
        },
        other => refuse(format!("the argument {other}")),
    };
    list.iter().map(lower_argument).collect()
}

fn find_aggregate(name: &str) -> Option<AggregateFunction> {
    Some(AggregateFunction::Reduce(match name {
        "avg" => return Some(AggregateFunction::Average),
        "count" => CollectorFunction::Running(Aggregate::Count),
        "sum" => CollectorFunction::Running(Aggregate::Sum),
        "min" => CollectorFunction::Running(Aggregate::Min),
        "max" => CollectorFunction::Running(Aggregate::Max),
        "bool_and" | "every" => CollectorFunction::Running(Aggregate::All),
        "bool_or" => CollectorFunction::Running(Aggregate::Any),
        "array_agg" => CollectorFunction::Array,
        "string_agg" => CollectorFunction::String,
        "jsonb_agg" => CollectorFunction::JsonArray,
        "jsonb_object_agg" => CollectorFunction::JsonObject,
        _ => return None,
    }))
}

fn find_function(name: &str) -> Option<Function> {
    use Function::{Pure, Server};
    Some(match name {
        "coalesce" => Pure(Operator::Coalesce),
        "nullif" => Pure(Operator::NullIf),
        "greatest" => Pure(Operator::Greatest),
        "least" => Pure(Operator::Least),
        "row" => Pure(Operator::Row),
        "nextval" => Function::Sequence(SequenceFunction::Next),
        "currval" => Function::Sequence(SequenceFunction::Current),
        "setval" => Function::Sequence(SequenceFunction::Set),
        "current_schema" => Function::CurrentSchema,
        "generate_series" => Function::Series,
        "pg_get_serial_sequence" => Function::SerialSequence,
        "now" | "transaction_timestamp" => Server(ServerFunction::Time(Clock::Transaction)),
        "statement_timestamp" => Server(ServerFunction::Time(Clock::Statement)),
        "clock_timestamp" => Server(ServerFunction::Time(Clock::Current)),
        "gen_random_uuid" | "uuid_generate_v4" => Server(ServerFunction::RandomUuid),
        "pg_current_xact_id" => Server(ServerFunction::TransactionId(Type::Xid8)),
        "txid_current" => Server(ServerFunction::TransactionId(Type::Int8)),
        "pg_current_snapshot" => Server(ServerFunction::Snapshot),
        "pg_backend_pid" => Server(ServerFunction::ProcessId),
        "pg_advisory_unlock_all" => Server(ServerFunction::UnlockAll),
        _ if is_routine_name(name) => Function::Routine,
        _ => Server(find_advisory_function(name)?),
    })
}

fn find_advisory_function(name: &str) -> Option<ServerFunction> {
    let (name, mode) = match name.strip_suffix("_shared") {
        Some(name) => (name, Mode::Share),
        None => (name, Mode::Exclusive),
    };
    Some(match name {
        "pg_advisory_lock" => ServerFunction::Lock(mode, Hold::Session),
        "pg_advisory_xact_lock" => ServerFunction::Lock(mode, Hold::Transaction),
        "pg_try_advisory_lock" => ServerFunction::TryLock(mode, Hold::Session),
        "pg_try_advisory_xact_lock" => ServerFunction::TryLock(mode, Hold::Transaction),
        "pg_advisory_unlock" => ServerFunction::Unlock(mode),
        _ => return None,
    })
}

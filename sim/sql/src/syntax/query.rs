//! Lowers `sqlparser`'s queries, which allow the clauses of many dialects.

use sqlparser::ast;

use super::call::lower_arguments;
use super::expression::{self, lower_all, lower_some};
use super::modify::{lower_delete, lower_insert, lower_merge, lower_plain_name, lower_update};
use super::tree::{
    Alias, Body, Direction, Expr, Function, Item, Lock, Operator, Query, Relation, Select, Source,
    WithQuery,
};
use super::words::{check_unreserved, identifier, lower_qualified_name};
use super::{Parsed, raise_syntax_error, refuse, refuse_any};
use crate::locking::{Mode, WaitPolicy};
use crate::{Datum, Type};

pub fn lower_statement(statement: &ast::Statement) -> Parsed<Query> {
    let modify = match statement {
        ast::Statement::Query(query) => return lower(query),
        ast::Statement::Insert(it) => lower_insert(it)?,
        ast::Statement::Update(it) => lower_update(it)?,
        ast::Statement::Delete(it) => lower_delete(it)?,
        ast::Statement::Merge(it) => lower_merge(it)?,
        other => return refuse(other),
    };
    Ok(Query {
        with: Vec::new(),
        body: Body::Modify(Box::new(modify)),
    })
}

pub fn lower(query: &ast::Query) -> Parsed<Query> {
    refuse_any(&[
        (
            query.with.as_ref().is_some_and(|it| it.recursive),
            "WITH RECURSIVE",
        ),
        (
            query
                .fetch
                .as_ref()
                .is_some_and(|it| it.with_ties || it.percent),
            "FETCH with TIES or PERCENT",
        ),
        (query.for_clause.is_some(), "FOR XML or JSON"),
        (
            query.settings.is_some() || query.format_clause.is_some(),
            "SETTINGS or FORMAT",
        ),
        (!query.pipe_operators.is_empty(), "pipe operators"),
    ])?;
    let mut with = Vec::new();
    for table in query.with.iter().flat_map(|it| &it.cte_tables) {
        refuse_any(&[(table.from.is_some(), "FROM after a WITH query")])?;
        refuse_any(&[(
            matches!(*table.query.body, ast::SetExpr::Merge(_)),
            "MERGE in a WITH query",
        )])?;
        with.push(WithQuery {
            alias: lower_alias(&table.alias)?,
            query: lower(&table.query)?,
            is_materialized: table.materialized == Some(ast::CteAsMaterialized::Materialized),
        });
    }
    let has_tail = query.order_by.is_some()
        || query.limit_clause.is_some()
        || query.fetch.is_some()
        || !query.locks.is_empty();
    let inner = match &*query.body {
        ast::SetExpr::Select(body) => {
            let body = Body::Select(Box::new(lower_tail_clauses(lower_select(body)?, query)?));
            return Ok(Query { with, body });
        }
        ast::SetExpr::SetOperation { op, .. } => return refuse(op),
        _ if has_tail => return refuse("ORDER BY, LIMIT or FOR on anything but a plain SELECT"),
        ast::SetExpr::Values(values) => {
            let rows = values.rows.iter().map(|row| lower_all(&row.content));
            let body = Body::Values(rows.collect::<Parsed<_>>()?);
            return Ok(Query { with, body });
        }
        ast::SetExpr::Query(inner) => lower(inner)?,
        ast::SetExpr::Insert(it)
        | ast::SetExpr::Update(it)
        | ast::SetExpr::Delete(it)
        | ast::SetExpr::Merge(it) => lower_statement(it)?,
        other => return refuse(other),
    };
    if !with.is_empty() && !inner.with.is_empty() {
        return raise_syntax_error("multiple WITH clauses not allowed".into());
    }
    with.extend(inner.with);
    Ok(Query {
        with,
        body: inner.body,
    })
}

fn lower_select(it: &ast::Select) -> Parsed<Select> {
    refuse_any(&[
        (
            matches!(it.distinct, Some(ast::Distinct::On(_))),
            "DISTINCT ON",
        ),
        (it.into.is_some(), "SELECT INTO"),
        (!it.named_window.is_empty(), "WINDOW"),
        (
            it.top.is_some() || it.select_modifiers.is_some(),
            "a modifier of SELECT",
        ),
        (
            it.exclude.is_some() || it.value_table_mode.is_some(),
            "EXCLUDE or AS VALUE",
        ),
        (
            it.prewhere.is_some() || it.qualify.is_some(),
            "PREWHERE or QUALIFY",
        ),
        (
            !it.lateral_views.is_empty() || !it.connect_by.is_empty(),
            "LATERAL VIEW or CONNECT BY",
        ),
        (
            it.cluster_by.len() + it.distribute_by.len() + it.sort_by.len() > 0,
            "CLUSTER, DISTRIBUTE or SORT BY",
        ),
    ])?;
    let group = match &it.group_by {
        ast::GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => lower_all(keys)?,
        other => return refuse(other),
    };
    let mut select = Select {
        distinct: it.distinct == Some(ast::Distinct::Distinct),
        from: lower_sources(&it.from)?,
        filter: lower_some(it.selection.as_ref())?,
        group,
        having: lower_some(it.having.as_ref())?,
        ..Select::default()
    };
    for item in &it.projection {
        let mut item = lower_item(item)?;
        if let Item::One(expr, _) = &mut item
            && select.from.is_empty()
        {
            select.from.extend(extract_series_call(expr));
        }
        select.items.push(item);
    }
    Ok(select)
}

/// With no FROM clause, an output that calls `generate_series` equals a scan of that function. This
/// replaces the call in `expr` with a column of the source that it returns.
fn extract_series_call(expr: &mut Expr) -> Option<Source> {
    match expr {
        Expr::Call(name, Function::Series, arguments) => {
            let [first, last] = <[Expr; 2]>::try_from(std::mem::take(arguments)).ok()?;
            let source = Source::new(Relation::Series(first, last), name.clone());
            *expr = Expr::Column(None, source.alias.name.clone());
            Some(source)
        }
        Expr::Cast(inner, _) => extract_series_call(inner),
        Expr::Operator(Operator::Arithmetic(_) | Operator::Concatenate, operands) => {
            operands.iter_mut().find_map(extract_series_call)
        }
        _ => None,
    }
}

/// Adds ORDER BY, LIMIT and the locking clause.
fn lower_tail_clauses(mut select: Select, query: &ast::Query) -> Parsed<Select> {
    match &query.order_by {
        Some(ast::OrderBy {
            kind: ast::OrderByKind::Expressions(keys),
            interpolate: None,
        }) => {
            select.order = keys.iter().map(lower_sort_key).collect::<Parsed<_>>()?;
        }
        Some(other) => return refuse(other),
        None => {}
    }
    match &query.limit_clause {
        Some(ast::LimitClause::LimitOffset {
            limit,
            offset,
            limit_by,
        }) if limit_by.is_empty() => {
            select.limit = lower_some(limit.as_ref())?;
            select.offset = lower_some(offset.as_ref().map(|it| &it.value))?;
        }
        Some(other) => return refuse(other),
        None => {}
    }
    if let Some(fetch) = &query.fetch {
        let count = lower_some(fetch.quantity.as_ref())?;
        select.limit = Some(count.unwrap_or(Expr::Literal(Datum::Int(1), Type::Int4)));
    }
    // `tokens::rewrite_locking_clauses` puts a marker before each clause in a weak mode.
    let mut is_weak = false;
    for clause in &query.locks {
        let is_marker = clause
            .of
            .as_ref()
            .is_some_and(|it| it.to_string() == "\"\"");
        if !is_marker {
            select.locks.push(lower_lock(clause, is_weak)?);
        }
        is_weak = is_marker;
    }
    Ok(select)
}

pub fn lower_sort_key(key: &ast::OrderByExpr) -> Parsed<(Expr, Direction)> {
    let using = matches!(key.options.sort, Some(ast::OrderBySort::Using(_)));
    refuse_any(&[(
        using || key.with_fill.is_some(),
        "ORDER BY with USING or FILL",
    )])?;
    let descending = key.options.sort == Some(ast::OrderBySort::Desc);
    let nulls_first = key.options.nulls_first.unwrap_or(descending);
    Ok((
        expression::lower(&key.expr)?,
        Direction {
            descending,
            nulls_first,
        },
    ))
}

fn lower_lock(clause: &ast::LockClause, is_weak: bool) -> Parsed<Lock> {
    Ok(Lock {
        mode: match (clause.lock_type, is_weak) {
            (ast::LockType::Share, true) => Mode::KeyShare,
            (ast::LockType::Share, false) => Mode::Share,
            (ast::LockType::Update, true) => Mode::NoKeyExclusive,
            (ast::LockType::Update, false) => Mode::Exclusive,
        },
        wait_policy: match clause.nonblock {
            None => WaitPolicy::Wait,
            Some(ast::NonBlock::Nowait) => WaitPolicy::Error,
            Some(ast::NonBlock::SkipLocked) => WaitPolicy::Skip,
        },
        of: clause.of.as_ref().map(lower_plain_name).transpose()?,
    })
}

pub fn lower_item(item: &ast::SelectItem) -> Parsed<Item> {
    use ast::SelectItem::*;
    use ast::SelectItemQualifiedWildcardKind::ObjectName;
    match item {
        UnnamedExpr(expr) => Ok(Item::One(expression::lower(expr)?, None)),
        ExprWithAlias { expr, alias } => {
            Ok(Item::One(expression::lower(expr)?, Some(identifier(alias))))
        }
        Wildcard(options) if options.to_string().is_empty() => Ok(Item::All(None)),
        QualifiedWildcard(ObjectName(name), options) if options.to_string().is_empty() => {
            Ok(Item::All(Some(lower_qualified_name(name)?.name)))
        }
        other => refuse(other),
    }
}

fn lower_alias(alias: &ast::TableAlias) -> Parsed<Alias> {
    if alias.at.is_some() || alias.columns.iter().any(|it| it.data_type.is_some()) {
        return refuse(format!("the alias {alias}"));
    }
    check_unreserved(&alias.name)?;
    let columns = alias.columns.iter().map(|it| identifier(&it.name));
    Ok(Alias {
        name: identifier(&alias.name),
        columns: columns.collect(),
    })
}

impl Source {
    pub(super) fn new(relation: Relation, name: String) -> Source {
        let alias = Alias {
            name,
            columns: Vec::new(),
        };
        Source {
            relation,
            alias,
            is_nullable: false,
            starts_item: true,
            using: Vec::new(),
            on: None,
        }
    }
}

pub fn lower_sources(list: &[ast::TableWithJoins]) -> Parsed<Vec<Source>> {
    use ast::JoinOperator::*;
    let mut sources = Vec::new();
    for table in list {
        sources.push(lower_source(&table.relation)?);
        for join in &table.joins {
            let unsupported = || refuse(join.to_string().trim());
            let (is_nullable, constraint) = match &join.join_operator {
                Join(constraint) | Inner(constraint) => (false, Some(constraint)),
                Left(constraint) | LeftOuter(constraint) => (true, Some(constraint)),
                CrossJoin(ast::JoinConstraint::None) => (false, None),
                _ => return unsupported(),
            };
            let mut source = Source {
                is_nullable,
                starts_item: false,
                ..lower_source(&join.relation)?
            };
            match constraint {
                Some(ast::JoinConstraint::On(condition)) => {
                    source.on = Some(expression::lower(condition)?)
                }
                Some(ast::JoinConstraint::Using(names)) => {
                    source.using = names.iter().map(lower_plain_name).collect::<Parsed<_>>()?
                }
                Some(_) => return unsupported(),
                None => {}
            }
            sources.push(source);
        }
    }
    Ok(sources)
}

pub fn lower_source(factor: &ast::TableFactor) -> Parsed<Source> {
    let (mut source, alias) = match factor {
        ast::TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            partitions,
            index_directives,
            version: None,
            with_ordinality: false,
            json_path: None,
            sample: None,
            inheritance: _,
        } if with_hints.len() + partitions.len() + index_directives.len() == 0 => {
            let name = lower_qualified_name(name)?;
            let arguments = args.as_ref().map(|it| lower_arguments(&it.args));
            let relation = match arguments.transpose()?.map(<[Expr; 2]>::try_from) {
                None => Relation::Named(name.clone()),
                Some(Ok([first, last])) if name.name == "generate_series" => {
                    Relation::Series(first, last)
                }
                Some(_) => return refuse(format!("FROM {factor}")),
            };
            (Source::new(relation, name.name), alias)
        }
        ast::TableFactor::Derived {
            lateral,
            subquery,
            alias,
            sample: None,
        } => {
            let query = lower(subquery)?;
            if alias.is_none() {
                let kind = if matches!(query.body, Body::Values(_)) {
                    "VALUES"
                } else {
                    "subquery"
                };
                return raise_syntax_error(format!("{kind} in FROM must have an alias"));
            }
            (
                Source::new(
                    Relation::Derived {
                        query,
                        is_lateral: *lateral,
                    },
                    String::new(),
                ),
                alias,
            )
        }
        ast::TableFactor::UNNEST {
            alias,
            array_exprs,
            with_offset: false,
            with_offset_alias: None,
            with_ordinality: false,
        } => (
            Source::new(Relation::Unnest(lower_all(array_exprs)?), "unnest".into()),
            alias,
        ),
        _ => return refuse(format!("FROM {factor}")),
    };
    if let Some(alias) = alias {
        source.alias = lower_alias(alias)?;
    }
    Ok(source)
}

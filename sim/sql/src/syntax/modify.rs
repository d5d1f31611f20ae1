//! Lowers `sqlparser`'s INSERT, UPDATE, DELETE and MERGE.

use sqlparser::ast;

use super::expression::{self, lower_all, lower_some};
use super::query::{lower, lower_item, lower_source, lower_sources};
use super::tokens::EMBEDDED_EXPRESSION_QUOTE;
use super::tree::{
    Body, Change, ConflictTarget, Expr, InsertTarget, Item, MergeAction, MergeClause, Modify,
    OnConflict, Overriding, Query, Relation, Source,
};
use super::words::{Words, identifier, lower_qualified_name};
use super::{Parsed, refuse, refuse_any};

pub fn lower_insert(it: &ast::Insert) -> Parsed<Modify> {
    refuse_any(&[
        (!it.into, "INSERT without INTO"),
        (
            it.table_alias.as_ref().is_some_and(|it| !it.explicit),
            "an alias of an INSERT's target without AS",
        ),
        (
            it.or.is_some()
                || it.ignore
                || it.overwrite
                || it.replace_into
                || it.by_name
                || it.priority.is_some()
                || it.multi_table_insert_type.is_some(),
            "a modifier of INSERT",
        ),
        (
            it.partitioned.is_some()
                || it.output.is_some()
                || it.insert_alias.is_some()
                || !it.assignments.is_empty()
                || !it.after_columns.is_empty(),
            "a clause of INSERT from another dialect",
        ),
    ])?;
    let ast::TableObject::TableName(table) = &it.table else {
        return refuse(format!("INSERT INTO {}", it.table));
    };
    let table = lower_qualified_name(table)?;
    let name = it
        .table_alias
        .as_ref()
        .map_or(table.name.clone(), |it| identifier(&it.alias));
    let defaults = Query {
        with: Vec::new(),
        body: Body::Values(vec![Vec::new()]),
    };
    let change = Change::Insert {
        target: InsertTarget {
            columns: it
                .columns
                .iter()
                .map(lower_plain_name)
                .collect::<Parsed<_>>()?,
            overriding: it.overriding.as_ref().map(|it| match it {
                ast::InsertOverriding::System => Overriding::SystemValue,
                ast::InsertOverriding::User => Overriding::UserValue,
            }),
        },
        rows: Box::new(it.source.as_deref().map_or(Ok(defaults), lower)?),
        conflict: it
            .on
            .as_ref()
            .map(lower_on_conflict)
            .transpose()?
            .map(Box::new),
    };
    Ok(Modify {
        from: vec![Source::new(Relation::Named(table), name)],
        filter: None,
        change,
        returning: lower_returning(it.returning.as_deref())?,
    })
}

fn lower_on_conflict(clause: &ast::OnInsert) -> Parsed<OnConflict> {
    let ast::OnInsert::OnConflict(conflict) = clause else {
        return refuse(clause.to_string().trim());
    };
    let target = match &conflict.conflict_target {
        None => ConflictTarget::AnyIndex,
        Some(ast::ConflictTarget::Columns { columns, predicate }) => ConflictTarget::Keys {
            keys: columns
                .iter()
                .map(lower_conflict_key)
                .collect::<Parsed<_>>()?,
            predicate: lower_some(predicate.as_ref())?,
        },
        Some(ast::ConflictTarget::OnConstraint(name)) => {
            ConflictTarget::Constraint(lower_plain_name(name)?)
        }
    };
    let (update, filter) = match &conflict.action {
        ast::OnConflictAction::DoNothing => (Vec::new(), None),
        ast::OnConflictAction::DoUpdate(it) => (
            lower_assignments(&it.assignments)?,
            lower_some(it.selection.as_ref())?,
        ),
    };
    Ok(OnConflict {
        target,
        update,
        filter,
    })
}

fn lower_conflict_key(key: &ast::Ident) -> Parsed<Expr> {
    if key.quote_style != Some(EMBEDDED_EXPRESSION_QUOTE) {
        return Ok(Expr::Column(None, identifier(key)));
    }
    let mut words = Words::new(&key.value)?;
    let expr = words.expression()?;
    refuse_any(&[(
        matches!(expr, Expr::Column(Some(_), _)),
        "a qualified column in ON CONFLICT",
    )])?;
    words.end().map(|()| expr)
}

/// Lowers a name that may not be qualified.
pub fn lower_plain_name(name: &ast::ObjectName) -> Parsed<String> {
    match lower_qualified_name(name)? {
        lowered if lowered.namespace.is_none() => Ok(lowered.name),
        _ => refuse(format!("the qualified name {name} in place of a plain one")),
    }
}

fn lower_returning(items: Option<&[ast::SelectItem]>) -> Parsed<Option<Vec<Item>>> {
    items
        .map(|it| it.iter().map(lower_item).collect())
        .transpose()
}

fn lower_assignments(list: &[ast::Assignment]) -> Parsed<Vec<(String, Expr)>> {
    let mut assignments = Vec::new();
    for assignment in list {
        let (columns, values) = match (&assignment.target, &assignment.value) {
            (ast::AssignmentTarget::ColumnName(name), value) => {
                (std::slice::from_ref(name), vec![expression::lower(value)?])
            }
            (ast::AssignmentTarget::Tuple(names), ast::Expr::Tuple(values))
                if names.len() == values.len() =>
            {
                (&names[..], lower_all(values)?)
            }
            _ => return refuse("SET of a list of columns to anything but as many values"),
        };
        for (column, value) in columns.iter().zip(values) {
            assignments.push((lower_plain_name(column)?, value));
        }
    }
    Ok(assignments)
}

pub fn lower_merge(merge: &ast::Merge) -> Parsed<Modify> {
    refuse_any(&[
        (merge.output.is_some(), "MERGE with RETURNING"),
        (!merge.into, "MERGE without INTO"),
        (merge.clauses.is_empty(), "MERGE without WHEN"),
    ])?;
    Ok(Modify {
        from: vec![lower_source(&merge.table)?, lower_source(&merge.source)?],
        filter: Some(expression::lower(&merge.on)?),
        change: Change::Merge(
            merge
                .clauses
                .iter()
                .map(lower_merge_clause)
                .collect::<Parsed<_>>()?,
        ),
        returning: None,
    })
}

fn lower_merge_clause(clause: &ast::MergeClause) -> Parsed<MergeClause> {
    let is_matched = match clause.clause_kind {
        ast::MergeClauseKind::Matched => true,
        ast::MergeClauseKind::NotMatched => false,
        other => return refuse(format!("WHEN {other}")),
    };
    let action = match &clause.action {
        ast::MergeAction::Insert(ast::MergeInsertExpr {
            columns,
            kind: ast::MergeInsertKind::Values(values),
            insert_predicate: None,
            ..
        }) if values.rows.len() == 1 => {
            let columns = columns
                .iter()
                .map(lower_plain_name)
                .collect::<Parsed<_>>()?;
            MergeAction::Insert(
                InsertTarget {
                    columns,
                    overriding: None,
                },
                lower_all(&values.rows[0].content)?,
            )
        }
        ast::MergeAction::Update(ast::MergeUpdateExpr {
            kind: ast::MergeUpdateKind::Set(assignments),
            update_predicate: None,
            delete_predicate: None,
            ..
        }) => MergeAction::Update(lower_assignments(assignments)?),
        ast::MergeAction::Delete { .. } => MergeAction::Delete,
        ast::MergeAction::DoNothing { .. } => MergeAction::DoNothing,
        other => return refuse(format!("the MERGE action {other}")),
    };
    Ok(MergeClause {
        is_matched,
        condition: lower_some(clause.predicate.as_ref())?,
        action,
    })
}

pub fn lower_update(it: &ast::Update) -> Parsed<Modify> {
    refuse_any(&[
        (
            !it.order_by.is_empty() || it.limit.is_some(),
            "ORDER BY or LIMIT on UPDATE",
        ),
        (
            !it.table.joins.is_empty()
                || it.or.is_some()
                || it.output.is_some()
                || it.settings.is_some()
                || matches!(it.from, Some(ast::UpdateTableFromKind::BeforeSet(_))),
            "a clause of UPDATE from another dialect",
        ),
    ])?;
    let mut from = vec![lower_source(&it.table.relation)?];
    refuse_any(&[(
        !from[0].alias.columns.is_empty(),
        "column aliases on the target of UPDATE",
    )])?;
    if let Some(ast::UpdateTableFromKind::AfterSet(others)) = &it.from {
        from.extend(lower_sources(others)?);
    }
    Ok(Modify {
        from,
        filter: lower_some(it.selection.as_ref())?,
        change: Change::Update(lower_assignments(&it.assignments)?),
        returning: lower_returning(it.returning.as_deref())?,
    })
}

pub fn lower_delete(it: &ast::Delete) -> Parsed<Modify> {
    let (ast::FromTable::WithFromKeyword(tables) | ast::FromTable::WithoutKeyword(tables)) =
        &it.from;
    let mut from = lower_sources(tables)?;
    refuse_any(&[
        (
            !it.order_by.is_empty() || it.limit.is_some(),
            "ORDER BY or LIMIT on DELETE",
        ),
        (
            from.len() != 1
                || !it.tables.is_empty()
                || it.output.is_some()
                || it.settings.is_some(),
            "a clause of DELETE from another dialect",
        ),
    ])?;
    from.extend(lower_sources(it.using.as_deref().unwrap_or_default())?);
    Ok(Modify {
        from,
        filter: lower_some(it.selection.as_ref())?,
        change: Change::Delete,
        returning: lower_returning(it.returning.as_deref())?,
    })
}

//! Binds and checks the expressions in a table's definition.

use std::rc::Rc;

use super::binder::Binder;
use super::coerce::{argument, assign};
use super::optimize::fold_constants;
use super::scope::Relation;
use super::{EffectKind, Expr};
use crate::Type;
use crate::error::{Fallible, SqlError, raise};
use crate::schema::{Catalog, ColumnDefault, SequenceId, Table};
use crate::syntax::tree;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExpressionUsage {
    /// With the index of its column.
    Default(usize),
    Generated(usize),
    Check,
    IndexKey,
    IndexPredicate,
}

pub struct TableExpression {
    /// It reads the table's row from slot 0. Only an immutable one can be evaluated on its own.
    pub expr: Expr,
    /// The columns that it reads, once each.
    pub columns: Vec<usize>,
    pub sequences: Vec<SequenceId>,
}

pub fn bind_table_expression(
    catalog: Catalog,
    table: &Rc<Table>,
    expr: &tree::Expr,
    usage: ExpressionUsage,
) -> Fallible<TableExpression> {
    let context = match usage {
        ExpressionUsage::Default(_) => "DEFAULT expression",
        ExpressionUsage::Generated(_) => "column generation expression",
        ExpressionUsage::Check => "check constraint",
        ExpressionUsage::IndexKey => "index expression",
        ExpressionUsage::IndexPredicate => "index predicate",
    };
    check_constructs(expr, usage, context)?;
    let mut binder = Binder::new(catalog);
    let slot = binder.allocate_slot()?;
    binder
        .scope()
        .relations
        .push(Relation::from_table(table, &table.name, slot));
    let value = binder.expression(expr)?;
    let mut columns = Vec::new();
    value.0.visit_nodes(&mut |node| match node {
        Expr::Column(_, column) if !columns.contains(column) => columns.push(*column),
        _ => {}
    });
    let mut read_columns = columns.iter().map(|it| &table.columns[*it]);
    if let ExpressionUsage::Generated(_) = usage
        && let Some(column) =
            read_columns.find(|it| matches!(it.default, Some(ColumnDefault::Generated(_))))
    {
        return raise(
            "42P17",
            format!(
                "cannot use generated column \"{}\" in {context}",
                column.name
            ),
        );
    }
    let mut expr = match usage {
        ExpressionUsage::Default(column) | ExpressionUsage::Generated(column) => {
            assign(value, &table.columns[column]).map_err(|error| SqlError {
                message: error
                    .message
                    .replace("but expression is", "but default expression is")
                    .into(),
                ..error
            })?
        }
        ExpressionUsage::Check => argument(value, Type::Bool, "CHECK")?,
        ExpressionUsage::IndexKey => value.0,
        ExpressionUsage::IndexPredicate => argument(value, Type::Bool, "WHERE")?,
    };
    match usage {
        ExpressionUsage::Default(_) | ExpressionUsage::Check => {}
        _ if binder.effects.is_empty() => fold_constants(&mut expr)?,
        ExpressionUsage::Generated(_) => {
            return raise("42P17", "generation expression is not immutable");
        }
        _ => {
            return raise(
                "42P17",
                format!("functions in {context} must be marked IMMUTABLE"),
            );
        }
    }
    let sequences = binder.effects.iter().filter_map(|it| match it.kind {
        EffectKind::Sequence(_, sequence, _) => Some(sequence),
        _ => None,
    });
    Ok(TableExpression {
        expr,
        columns,
        sequences: sequences.collect(),
    })
}

/// Rejects what may not appear in `context`.
fn check_constructs(expr: &tree::Expr, usage: ExpressionUsage, context: &str) -> Fallible<()> {
    match expr {
        tree::Expr::Scalar(_) | tree::Expr::Exists(_) | tree::Expr::InQuery(..) => {
            raise("0A000", format!("cannot use subquery in {context}"))
        }
        tree::Expr::Column(..) if matches!(usage, ExpressionUsage::Default(_)) => {
            raise("0A000", format!("cannot use column reference in {context}"))
        }
        tree::Expr::Aggregate(_) => raise(
            "42803",
            format!("aggregate functions are not allowed in {context}s"),
        ),
        tree::Expr::Parameter(index) => {
            raise("42P02", format!("there is no parameter ${}", index + 1))
        }
        _ => expr
            .children()
            .try_for_each(|it| check_constructs(it, usage, context)),
    }
}

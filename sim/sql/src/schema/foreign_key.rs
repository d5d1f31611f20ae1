//! Foreign keys. As in PostgreSQL's `ri_triggers.c`, each is a set of triggers that run generated
//! queries, so its row locks, table locks and SIREAD locks are those of ordinary SQL.

use std::rc::Rc;

use super::builder::{SchemaBuilder, prepare_internal_query};
use super::{Table, TableId, TriggerAction, Validation};
use crate::Prepared;
use crate::error::{Fallible, SqlError, raise};
use crate::locking::LockMode;
use crate::syntax::definition_tree::{self as tree, Deferral, Event, IndexKind, ReferentialAction};
use crate::syntax::quote_identifier;
use crate::types::{CastContext, find_cast_context};

/// Its queries read the changed row as `new` and `old`.
#[derive(Debug)]
pub struct ForeignKey {
    pub name: String,
    pub table: TableId,
    pub columns: Vec<usize>,
    pub referenced_table: TableId,
    pub referenced_columns: Vec<usize>,
    /// The position of the unique index in the referenced table.
    pub(super) referenced_index: usize,
    pub is_match_full: bool,
    /// Locks the referenced row of a new referencing row.
    pub lock_referenced_row: Prepared,
    /// Locks another referenced row with the key that was removed.
    pub lock_replacement_row: Prepared,
    /// Locks a row that still references the key that was removed.
    pub lock_referencing_row: Prepared,
    /// Each action, with the statement that changes the referencing rows if it has one.
    pub on_delete: (ReferentialAction, Option<Prepared>),
    pub on_update: (ReferentialAction, Option<Prepared>),
    /// The errors for a missing referenced row, and for a remaining referencing row.
    pub missing_key_error: SqlError,
    pub referenced_key_error: SqlError,
    pub(super) validation: Validation,
}

/// The quoted names of one side of a foreign key.
struct QuotedNames {
    table: String,
    columns: Vec<String>,
}

impl QuotedNames {
    fn new(table: &Table, columns: &[usize]) -> QuotedNames {
        QuotedNames {
            table: table.get_object_name().to_sql(),
            columns: columns
                .iter()
                .map(|it| quote_identifier(&table.columns[*it].name))
                .collect(),
        }
    }

    /// Joins with `separator` what `format` makes of each column and its counterpart in `other`.
    fn join_pairs(
        &self,
        other: &QuotedNames,
        separator: &str,
        format: impl Fn(&str, &str) -> String,
    ) -> String {
        let pairs = self.columns.iter().zip(&other.columns);
        pairs
            .map(|(own, other)| format(own, other))
            .collect::<Vec<_>>()
            .join(separator)
    }

    /// The condition that the row `x` has the key of the row `alias`, which has the columns of `other`.
    fn build_match(&self, alias: &str, other: &QuotedNames) -> String {
        self.join_pairs(other, " AND ", |own, other| {
            format!("x.{own} = {alias}.{other}")
        })
    }

    fn prepare_lock_query(&self, alias: &str, other: &QuotedNames) -> Fallible<Prepared> {
        let condition = self.build_match(alias, other);
        prepare_internal_query(&format!(
            "SELECT 1 FROM {} x WHERE {condition} LIMIT 1 FOR KEY SHARE",
            self.table
        ))
    }

    /// The statement that applies `action` to this table after `event` on the table `parent`.
    fn prepare_action(
        &self,
        action: ReferentialAction,
        event: Event,
        parent: &QuotedNames,
    ) -> Fallible<(ReferentialAction, Option<Prepared>)> {
        let (table, condition) = (&self.table, self.build_match("old", parent));
        let assignments = self.join_pairs(parent, ", ", |own, other| match action {
            ReferentialAction::SetNull => format!("{own} = NULL"),
            ReferentialAction::SetDefault => format!("{own} = DEFAULT"),
            _ => format!("{own} = new.{other}"),
        });
        let sql = match (action, event) {
            (ReferentialAction::NoAction | ReferentialAction::Restrict, _) => {
                return Ok((action, None));
            }
            (ReferentialAction::Cascade, Event::Delete) => {
                format!("DELETE FROM {table} x WHERE {condition}")
            }
            _ => format!("UPDATE {table} x SET {assignments} WHERE {condition}"),
        };
        Ok((action, Some(prepare_internal_query(&sql)?)))
    }
}

fn resolve_columns(table: &Table, names: &[String]) -> Fallible<Vec<usize>> {
    let resolve_column = |name: &String| match table.find_column(name) {
        Some(column) => Ok(column),
        None => raise(
            "42703",
            format!("column \"{name}\" referenced in foreign key constraint does not exist"),
        ),
    };
    names.iter().map(resolve_column).collect()
}

/// The position of the unique index on the columns `names` of `table`, and those columns. No names
/// means the primary key.
fn find_referenced_key(table: &Table, names: &[String]) -> Fallible<(usize, Vec<usize>)> {
    let (columns, name) = (resolve_columns(table, names)?, &table.name);
    let candidates = table
        .live_indexes()
        .filter(|(_, index)| match index.get_unique_columns() {
            _ if names.is_empty() => index.kind == IndexKind::PrimaryKey,
            Some(keys) => keys.len() == columns.len() && keys.iter().all(|it| columns.contains(it)),
            None => false,
        });
    let subject = if names.is_empty() {
        "primary key"
    } else {
        "unique constraint"
    };
    match candidates.min_by_key(|(_, it)| it.deferral) {
        Some((_, index)) if index.deferral != Deferral::NotDeferrable => raise(
            "55000",
            format!("cannot use a deferrable {subject} for referenced table \"{name}\""),
        ),
        Some((position, index)) if names.is_empty() => {
            Ok((position, index.plain_columns.clone().unwrap_or_default()))
        }
        Some((position, _)) => Ok((position, columns)),
        None if names.is_empty() => raise(
            "42704",
            format!("there is no primary key for referenced table \"{name}\""),
        ),
        None => raise(
            "42830",
            format!(
                "there is no unique constraint matching given keys for referenced table \"{name}\""
            ),
        ),
    }
}

impl SchemaBuilder<'_> {
    pub fn add_foreign_key(
        &mut self,
        table: &Table,
        definition: &tree::ForeignKey,
    ) -> Fallible<()> {
        let referenced = self
            .get_catalog()
            .resolve_table(&definition.referenced_table)?
            .clone();
        self.lock_table(referenced.id, LockMode::ShareRowExclusive);
        let name = definition
            .name
            .clone()
            .unwrap_or_else(|| self.schema.choose_name(table, &definition.columns, "fkey"));
        table.check_constraint_name(&name)?;
        let key = Rc::new(build_foreign_key(name, table, &referenced, definition)?);
        if !definition.skips_validation {
            self.validations.push(key.validation.clone());
        }
        for (event, action) in [
            (Event::Delete, definition.on_delete),
            (Event::Update, definition.on_update),
        ] {
            let deferral = match action {
                ReferentialAction::NoAction => definition.deferral,
                _ => Deferral::NotDeferrable,
            };
            let action = TriggerAction::ReferentialAction(key.clone());
            self.add_internal_trigger(
                referenced.id,
                "RI_ConstraintTrigger_a",
                &[event],
                deferral,
                action,
            );
        }
        let (events, action) = (
            [Event::Insert, Event::Update],
            TriggerAction::CheckReference(key.clone()),
        );
        self.add_internal_trigger(
            table.id,
            "RI_ConstraintTrigger_c",
            &events,
            definition.deferral,
            action,
        );
        self.get_table_mut(table.id).foreign_keys.push(key);
        Ok(())
    }
}

fn build_foreign_key(
    name: String,
    table: &Table,
    referenced: &Table,
    definition: &tree::ForeignKey,
) -> Fallible<ForeignKey> {
    let columns = resolve_columns(table, &definition.columns)?;
    let (referenced_index, referenced_columns) =
        find_referenced_key(referenced, &definition.referenced_columns)?;
    if columns.len() != referenced_columns.len() {
        return raise(
            "42830",
            "number of referencing and referenced columns for foreign key disagree",
        );
    }
    for (column, referenced_column) in columns.iter().zip(&referenced_columns) {
        let (from, to) = (
            table.columns[*column].kind,
            referenced.columns[*referenced_column].kind,
        );
        if !(from.is_integer() && to.is_integer())
            && find_cast_context(from, to) != Some(CastContext::Implicit)
        {
            return raise(
                "42804",
                format!("foreign key constraint \"{name}\" cannot be implemented"),
            );
        }
    }
    let child = QuotedNames::new(table, &columns);
    let parent = QuotedNames::new(referenced, &referenced_columns);
    let violation = format!("violates foreign key constraint \"{name}\"");
    let missing_key_error = SqlError::new(
        "23503",
        format!("insert or update on table \"{}\" {violation}", table.name),
    );
    let referenced_key_message = format!(
        "update or delete on table \"{}\" {violation} on table \"{}\"",
        referenced.name, table.name
    );
    let separator = if definition.is_match_full {
        " OR "
    } else {
        " AND "
    };
    let orphan_query = format!(
        "SELECT 1 FROM {} y WHERE ({}) AND NOT EXISTS (SELECT 1 FROM {} x WHERE {}) LIMIT 1",
        child.table,
        child.join_pairs(&parent, separator, |own, _| format!("y.{own} IS NOT NULL")),
        parent.table,
        parent.build_match("y", &child),
    );
    Ok(ForeignKey {
        name,
        table: table.id,
        columns,
        referenced_table: referenced.id,
        referenced_columns,
        referenced_index,
        is_match_full: definition.is_match_full,
        lock_referenced_row: parent.prepare_lock_query("new", &child)?,
        lock_replacement_row: parent.prepare_lock_query("old", &parent)?,
        lock_referencing_row: child.prepare_lock_query("old", &parent)?,
        on_delete: child.prepare_action(definition.on_delete, Event::Delete, &parent)?,
        on_update: child.prepare_action(definition.on_update, Event::Update, &parent)?,
        validation: Validation {
            table: table.id,
            query: prepare_internal_query(&orphan_query)?,
            error: missing_key_error.clone(),
        },
        missing_key_error,
        referenced_key_error: SqlError::new("23503", referenced_key_message),
    })
}

//! CREATE TABLE and ALTER TABLE: columns, defaults and check constraints.

use std::rc::Rc;

use super::builder::{SchemaBuilder, prepare_internal_query};
use super::{
    Check, ColumnDefault, ObjectName, StoredExpression, Table, TableColumn, TableId, Validation,
};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::LockMode;
use crate::plan::{ExpressionUsage, TableExpression, bind_table_expression};
use crate::syntax::definition_tree::{self as tree, IndexKind, SequenceOptions, TableAction};
use crate::syntax::quote_identifier;
use crate::syntax::tree::Expr;

const MAX_COLUMN_COUNT: usize = 1600;
const SYSTEM_COLUMNS: [&str; 6] = ["ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"];

impl TableAction {
    /// PostgreSQL runs the actions of one statement in passes, whatever order they were written in.
    fn get_pass(&self) -> u8 {
        match self {
            TableAction::DropConstraint { .. } => 0,
            TableAction::AddColumn(_) => 1,
            TableAction::SetDefault { .. } | TableAction::SetNotNull { .. } => 2,
            TableAction::AddCheck(_) => 3,
            TableAction::AddIndex(index) if index.kind == IndexKind::PrimaryKey => 4,
            TableAction::AddIndex(_) => 5,
            TableAction::AddForeignKey(_) => 6,
            TableAction::ValidateConstraint(_) | TableAction::SetTriggerEnabled { .. } => 7,
        }
    }

    fn get_lock_mode(&self) -> LockMode {
        match self {
            TableAction::ValidateConstraint(_) => LockMode::ShareUpdateExclusive,
            TableAction::AddForeignKey(_) | TableAction::SetTriggerEnabled { .. } => {
                LockMode::ShareRowExclusive
            }
            _ => LockMode::AccessExclusive,
        }
    }
}

impl Table {
    pub fn resolve_column(&self, name: &str) -> Fallible<usize> {
        match self.find_column(name) {
            Some(column) => Ok(column),
            None => raise(
                "42703",
                format!(
                    "column \"{name}\" of relation \"{}\" does not exist",
                    self.name
                ),
            ),
        }
    }

    pub(super) fn check_constraint_name(&self, name: &str) -> Fallible<()> {
        match self.has_constraint(name) {
            true => raise(
                "42710",
                format!(
                    "constraint \"{name}\" for relation \"{}\" already exists",
                    self.name
                ),
            ),
            false => Ok(()),
        }
    }

    pub(super) fn build_missing_constraint_message(&self, name: &str) -> String {
        format!(
            "constraint \"{name}\" of relation \"{}\" does not exist",
            self.name
        )
    }

    /// A validation that raises `error` if some row satisfies the SQL condition `violation`.
    pub(super) fn build_validation(
        &self,
        violation: &str,
        error: SqlError,
    ) -> Fallible<Validation> {
        let sql = format!(
            "SELECT 1 FROM {} WHERE {violation} LIMIT 1",
            self.get_object_name().to_sql()
        );
        Ok(Validation {
            table: self.id,
            query: prepare_internal_query(&sql)?,
            error,
        })
    }
}

impl SchemaBuilder<'_> {
    pub fn create_table(&mut self, name: ObjectName, actions: &[TableAction]) -> Fallible<()> {
        self.check_type_name(&name)?;
        let id = self.schema.tables.len() as TableId;
        self.schema.tables.push(Some(Rc::new(Table {
            id,
            namespace: name.namespace,
            name: name.name,
            columns: Vec::new(),
            indexes: Vec::new(),
            checks: Vec::new(),
            foreign_keys: Vec::new(),
            triggers: Vec::new(),
        })));
        self.alter_table(id, actions)
    }

    pub fn alter_table(&mut self, id: TableId, actions: &[TableAction]) -> Fallible<()> {
        if let Some(mode) = actions.iter().map(TableAction::get_lock_mode).max() {
            self.lock_table(id, mode);
        }
        let mut actions: Vec<_> = actions.iter().collect();
        actions.sort_by_key(|it| it.get_pass());
        let (before_defaults, after_defaults) =
            actions.split_at(actions.partition_point(|it| it.get_pass() < 2));
        before_defaults
            .iter()
            .try_for_each(|it| self.apply_action(id, it, &[]))?;
        // A generated column may read a later column, so defaults are bound once all exist.
        for action in before_defaults {
            if let TableAction::AddColumn(column) = action {
                self.set_default(id, &column.name, column.default.as_ref())?;
            }
        }
        after_defaults
            .iter()
            .try_for_each(|it| self.apply_action(id, it, after_defaults))
    }

    /// Applies `action`, which is one of `siblings` if it adds an index.
    fn apply_action(
        &mut self,
        id: TableId,
        action: &TableAction,
        siblings: &[&TableAction],
    ) -> Fallible<()> {
        let table = self.get_table(id);
        match action {
            TableAction::AddColumn(column) => self.add_column(&table, column),
            TableAction::AddIndex(index) => {
                // One index serves all the constraints of a new table that have the same keys.
                let mut duplicates = siblings.iter().filter_map(|it| match it {
                    TableAction::AddIndex(other) if std::ptr::eq(other, index) => Some(other),
                    TableAction::AddIndex(other)
                        if self.is_new_table(id) && index.is_redundant_with(other) =>
                    {
                        Some(other)
                    }
                    _ => None,
                });
                let name = duplicates.clone().find_map(|it| it.name.as_ref());
                match duplicates
                    .next()
                    .is_some_and(|first| std::ptr::eq(first, index))
                {
                    true => self.add_index(id, index, name, false),
                    false => Ok(()),
                }
            }
            TableAction::AddCheck(check) => self.add_check(&table, check),
            TableAction::AddForeignKey(key) => self.add_foreign_key(&table, key),
            TableAction::SetDefault { column, default } => {
                self.set_default(id, column, default.as_ref())
            }
            TableAction::SetNotNull {
                column,
                not_null: true,
            } => self.set_not_null(id, table.resolve_column(column)?),
            TableAction::SetNotNull { column: name, .. } => {
                let column = table.resolve_column(name)?;
                if table
                    .get_primary_key()
                    .is_some_and(|it| it.contains(&column))
                {
                    return raise("42P16", format!("column \"{name}\" is in a primary key"));
                }
                if let Some(ColumnDefault::Identity { .. }) = table.columns[column].default {
                    return raise(
                        "42601",
                        format!(
                            "column \"{name}\" of relation \"{}\" is an identity column",
                            table.name
                        ),
                    );
                }
                self.get_table_mut(id).columns[column].not_null = false;
                Ok(())
            }
            TableAction::ValidateConstraint(name) => self.validate_constraint(&table, name),
            TableAction::DropConstraint { name, if_exists } => {
                self.drop_constraint(&table, name, *if_exists)
            }
            TableAction::SetTriggerEnabled { name, is_enabled } => {
                match self
                    .get_table_mut(id)
                    .triggers
                    .iter_mut()
                    .find(|it| it.name == *name)
                {
                    Some(trigger) => Rc::make_mut(trigger).is_enabled = *is_enabled,
                    None => {
                        return raise(
                            "42704",
                            format!(
                                "trigger \"{name}\" for table \"{}\" does not exist",
                                table.name
                            ),
                        );
                    }
                }
                Ok(())
            }
        }
    }

    fn add_column(&mut self, table: &Table, column: &tree::ColumnDefinition) -> Fallible<()> {
        let name = column.name.clone();
        if table.find_column(&name).is_some() {
            return raise(
                "42701",
                match self.is_new_table(table.id) {
                    true => format!("column \"{name}\" specified more than once"),
                    false => format!(
                        "column \"{name}\" of relation \"{}\" already exists",
                        table.name
                    ),
                },
            );
        }
        if SYSTEM_COLUMNS.contains(&&*name) {
            return raise(
                "42701",
                format!("column name \"{name}\" conflicts with a system column name"),
            );
        }
        if table.columns.len() == MAX_COLUMN_COUNT {
            return raise(
                "54011",
                format!("tables can have at most {MAX_COLUMN_COUNT} columns"),
            );
        }
        if !self.is_new_table(table.id) {
            self.widened_tables.push(table.id);
        }
        let kind = self.get_catalog().resolve_type(&column.kind)?;
        self.get_table_mut(table.id).columns.push(TableColumn {
            name,
            kind,
            not_null: column.not_null,
            default: None,
        });
        Ok(())
    }

    pub fn set_not_null(&mut self, id: TableId, column: usize) -> Fallible<()> {
        let table = self.get_table(id);
        let TableColumn { name, not_null, .. } = &table.columns[column];
        if !not_null && !self.is_new_table(id) {
            let message = format!(
                "column \"{name}\" of relation \"{}\" contains null values",
                table.name
            );
            let violation = format!("{} IS NULL", quote_identifier(name));
            self.validations
                .push(table.build_validation(&violation, SqlError::new("23502", message))?);
        }
        self.get_table_mut(id).columns[column].not_null = true;
        Ok(())
    }

    fn set_default(
        &mut self,
        id: TableId,
        name: &str,
        default: Option<&tree::ColumnDefault>,
    ) -> Fallible<()> {
        let table = self.get_table(id);
        let column = table.resolve_column(name)?;
        let subject = format!("column \"{name}\" of relation \"{}\"", table.name);
        let default = match (default, &table.columns[column].default) {
            (Some(tree::ColumnDefault::Identity { .. }), Some(_)) => {
                return raise("55000", format!("{subject} already has a default value"));
            }
            (_, Some(ColumnDefault::Identity { .. })) => {
                return raise("42601", format!("{subject} is an identity column"));
            }
            (_, Some(ColumnDefault::Generated(_))) => {
                return raise("42601", format!("{subject} is a generated column"));
            }
            (None, _) => None,
            (Some(tree::ColumnDefault::Expression(expr)), _) => Some(ColumnDefault::Expression(
                self.store_expression(&table, expr, ExpressionUsage::Default(column))?
                    .0,
            )),
            (Some(tree::ColumnDefault::Generated(expr)), _) => Some(ColumnDefault::Generated(
                self.store_expression(&table, expr, ExpressionUsage::Generated(column))?
                    .0,
            )),
            (Some(tree::ColumnDefault::Serial), _) => Some(ColumnDefault::Serial(
                self.create_column_sequence(&table, column, &SequenceOptions::default())?,
            )),
            (Some(tree::ColumnDefault::Identity { is_always, options }), _) => {
                if !table.columns[column].kind.is_integer() {
                    return raise(
                        "22023",
                        "identity column type must be smallint, integer, or bigint",
                    );
                }
                if !table.columns[column].not_null {
                    return raise(
                        "55000",
                        format!("{subject} must be declared NOT NULL before identity can be added"),
                    );
                }
                let sequence = self.create_column_sequence(&table, column, options)?;
                Some(ColumnDefault::Identity {
                    sequence,
                    is_always: *is_always,
                })
            }
        };
        self.get_table_mut(id).columns[column].default = default;
        Ok(())
    }

    fn store_expression(
        &self,
        table: &Rc<Table>,
        expr: &Rc<Expr>,
        usage: ExpressionUsage,
    ) -> Fallible<(StoredExpression, TableExpression)> {
        let bound = bind_table_expression(self.get_catalog(), table, expr, usage)?;
        let stored = StoredExpression {
            expr: expr.clone(),
            search_path: self.search_path.clone(),
            sequences: bound.sequences.clone(),
        };
        Ok((stored, bound))
    }

    fn add_check(&mut self, table: &Rc<Table>, check: &tree::Check) -> Fallible<()> {
        let (condition, bound) =
            self.store_expression(table, &check.condition, ExpressionUsage::Check)?;
        // An unnamed check is named after its column, if it reads exactly one.
        let name = check
            .name
            .clone()
            .unwrap_or_else(|| match bound.columns[..] {
                [only] => self.schema.choose_name(
                    table,
                    std::slice::from_ref(&table.columns[only].name),
                    "check",
                ),
                _ => self.schema.choose_name(table, &[], "check"),
            });
        if self.is_new_table(table.id) && table.has_constraint(&name) {
            return raise(
                "42710",
                format!("check constraint \"{name}\" already exists"),
            );
        }
        table.check_constraint_name(&name)?;
        let message = format!(
            "check constraint \"{name}\" of relation \"{}\" is violated by some row",
            table.name
        );
        let validation = table.build_validation(
            &format!("NOT ({})", check.text),
            SqlError::new("23514", message),
        )?;
        if !check.skips_validation {
            self.validations.push(validation.clone());
        }
        let checks = &mut self.get_table_mut(table.id).checks;
        let position = checks.partition_point(|it| it.name < name);
        checks.insert(
            position,
            Check {
                name,
                condition,
                validation,
            },
        );
        Ok(())
    }

    fn validate_constraint(&mut self, table: &Table, name: &str) -> Fallible<()> {
        if let Some(check) = table.checks.iter().find(|it| it.name == name) {
            self.validations.push(check.validation.clone());
        } else if let Some(key) = table.foreign_keys.iter().find(|it| it.name == name) {
            self.lock_table(key.referenced_table, LockMode::RowShare);
            self.validations.push(key.validation.clone());
        } else if table.has_constraint(name) {
            let message = format!(
                "constraint \"{name}\" of relation \"{}\" is not a foreign key or check constraint",
                table.name
            );
            return raise("42809", message);
        } else {
            return raise("42704", table.build_missing_constraint_message(name));
        }
        Ok(())
    }
}

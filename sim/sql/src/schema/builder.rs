//! Applies one definition to a copy of a schema, and lists the locks and checks that it requires.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Catalog, ObjectName, Schema, SearchPath, Table, TableId, Trigger, TriggerAction};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::{LockMode, RelationId};
use crate::syntax::definition_tree::{
    self as tree, Deferral, Definition, Event, FunctionStatement,
};
use crate::syntax::tree::QualifiedName;
use crate::{Prepared, Type, prepare};

pub struct AppliedDefinition {
    pub schema: Rc<Schema>,
    /// The locks to take on relations that already existed, in order.
    pub locks: Vec<(RelationId, LockMode)>,
    pub notices: Vec<String>,
    pub validations: Vec<Validation>,
    /// Tables that must have no rows, because a column is added to them.
    pub widened_tables: Vec<TableId>,
    /// The error that the definition raises once it holds `locks`.
    pub error: Option<SqlError>,
}

/// A check of the existing rows of `table` against a new constraint.
#[derive(Clone, Debug)]
pub struct Validation {
    pub table: TableId,
    /// Returns a row that violates the constraint, if there is one.
    pub query: Prepared,
    pub error: SqlError,
}

pub(super) struct SchemaBuilder<'a> {
    original: &'a Schema,
    pub search_path: &'a SearchPath,
    pub schema: Schema,
    locks: Vec<(RelationId, LockMode)>,
    pub notices: Vec<String>,
    pub validations: Vec<Validation>,
    pub widened_tables: Vec<TableId>,
}

/// Parses a query that the engine generated from a definition.
pub(super) fn prepare_internal_query(sql: &str) -> Fallible<Prepared> {
    prepare(sql).map_err(|refusal| {
        SqlError::not_modelled(format!("a constraint whose check gives: {refusal}"))
    })
}

impl Schema {
    pub fn apply(&self, definition: &Definition, search_path: &SearchPath) -> AppliedDefinition {
        let mut builder = SchemaBuilder {
            original: self,
            search_path,
            schema: self.clone(),
            locks: Vec::new(),
            notices: Vec::new(),
            validations: Vec::new(),
            widened_tables: Vec::new(),
        };
        let error = builder.apply(definition).err();
        AppliedDefinition {
            error,
            schema: Rc::new(builder.schema),
            locks: builder.locks,
            notices: builder.notices,
            validations: builder.validations,
            widened_tables: builder.widened_tables,
        }
    }
}

impl SchemaBuilder<'_> {
    fn apply(&mut self, definition: &Definition) -> Fallible<()> {
        match definition {
            Definition::CreateSchema {
                name,
                if_not_exists,
            } => self.create_namespace(name, *if_not_exists),
            Definition::CreateEnum { name, labels } => self.create_enum(name, labels),
            Definition::CreateTable {
                name,
                if_not_exists,
                actions,
            } => {
                let name = self.get_catalog().qualify_new_name(name)?;
                match self.reserve_relation_name(&name, *if_not_exists)? {
                    true => self.create_table(name, actions),
                    false => Ok(()),
                }
            }
            Definition::AlterTable {
                name, if_exists, ..
            } if *if_exists && self.get_catalog().find_relation(name).is_none() => {
                self.notices.push(format!(
                    "relation \"{}\" does not exist, skipping",
                    name.name
                ));
                Ok(())
            }
            Definition::AlterTable { name, actions, .. } => {
                let id = self.get_catalog().resolve_table(name)?.id;
                self.alter_table(id, actions)
            }
            Definition::CreateIndex {
                table,
                if_not_exists,
                index,
            } => {
                let id = self.get_catalog().resolve_table(table)?.id;
                self.lock_table(id, LockMode::Share);
                self.add_index(id, index, index.name.as_ref(), *if_not_exists)
            }
            Definition::CreateSequence {
                name,
                if_not_exists,
                options,
            } => {
                let name = self.get_catalog().qualify_new_name(name)?;
                match self.reserve_relation_name(&name, *if_not_exists)? {
                    true => self.create_sequence(name, Type::Int8, options).map(drop),
                    false => Ok(()),
                }
            }
            Definition::AlterSequence { name, options } => self.alter_sequence(name, options),
            Definition::CreateFunction {
                name,
                or_replace,
                body,
            } => self.create_function(name, *or_replace, body),
            Definition::CreateTrigger { table, trigger } => self.create_trigger(table, trigger),
            Definition::DropTrigger {
                table,
                name,
                if_exists,
            } => self.drop_trigger(table, name, *if_exists),
            Definition::Drop {
                kind,
                names,
                if_exists,
                cascade,
            } => self.drop_objects(*kind, names, *if_exists, *cascade),
            Definition::Ignored => Ok(()),
        }
    }

    pub fn get_catalog(&self) -> Catalog<'_> {
        Catalog {
            schema: &self.schema,
            search_path: self.search_path,
        }
    }

    /// Whether the table was created by this definition, and so is empty and invisible to others.
    pub fn is_new_table(&self, id: TableId) -> bool {
        self.original.get_table(id).is_none()
    }

    pub fn lock_table(&mut self, id: TableId, mode: LockMode) {
        if !self.is_new_table(id) {
            self.lock_relation(RelationId::Table(id), mode);
        }
    }

    pub fn lock_relation(&mut self, relation: RelationId, mode: LockMode) {
        if !self.locks.contains(&(relation, mode)) {
            self.locks.push((relation, mode));
        }
    }

    pub fn get_table(&self, id: TableId) -> Rc<Table> {
        self.schema.get_table(id).expect("the table exists").clone()
    }

    pub fn get_table_mut(&mut self, id: TableId) -> &mut Table {
        Rc::make_mut(
            self.schema.tables[id as usize]
                .as_mut()
                .expect("the table exists"),
        )
    }

    /// Returns whether `name` is free. If it is not, that is an error unless `if_not_exists`.
    pub fn reserve_relation_name(
        &mut self,
        name: &ObjectName,
        if_not_exists: bool,
    ) -> Fallible<bool> {
        let is_free = self
            .schema
            .find_relation(&name.namespace, &name.name)
            .is_none();
        if !is_free {
            self.skip_or_raise(
                if_not_exists,
                "42P07",
                format!("relation \"{}\" already exists", name.name),
            )?;
        }
        Ok(is_free)
    }

    /// Reports `message` as a notice if `may_skip`, and otherwise as an error with `code`.
    pub fn skip_or_raise(
        &mut self,
        may_skip: bool,
        code: &'static str,
        message: String,
    ) -> Fallible<()> {
        if !may_skip {
            return raise(code, message);
        }
        self.notices.push(format!("{message}, skipping"));
        Ok(())
    }

    fn create_namespace(&mut self, name: &str, if_not_exists: bool) -> Fallible<()> {
        if name.starts_with("pg_") {
            return raise("42939", format!("unacceptable schema name \"{name}\""));
        }
        if self.schema.check_namespace(name).is_ok() {
            return self.skip_or_raise(
                if_not_exists,
                "42P06",
                format!("schema \"{name}\" already exists"),
            );
        }
        self.schema.namespaces.push(name.to_owned());
        Ok(())
    }

    /// A table has a row type of the same name, so tables and enums share one set of names.
    pub fn check_type_name(&self, name: &ObjectName) -> Fallible<()> {
        let is_table = self
            .schema
            .all_tables()
            .any(|it| it.get_object_name() == *name);
        match is_table || self.schema.enums.iter().any(|it| it.0 == *name) {
            true => raise("42710", format!("type \"{}\" already exists", name.name)),
            false => Ok(()),
        }
    }

    fn create_enum(&mut self, name: &QualifiedName, labels: &[String]) -> Fallible<()> {
        let name = self.get_catalog().qualify_new_name(name)?;
        self.check_type_name(&name)?;
        if labels.iter().collect::<BTreeSet<_>>().len() < labels.len() {
            return raise(
                "23505",
                "duplicate key value violates unique constraint \"pg_enum_typid_label_index\"",
            );
        }
        let kind = Type::new_enum(name.to_label(), labels.to_vec());
        self.schema.enums.push((name, kind));
        Ok(())
    }

    fn create_function(
        &mut self,
        name: &QualifiedName,
        or_replace: bool,
        body: &Rc<[FunctionStatement]>,
    ) -> Fallible<()> {
        let name = self.get_catalog().qualify_new_name(name)?;
        if !or_replace && self.schema.get_function_body(&name).is_some() {
            return raise(
                "42723",
                format!(
                    "function \"{}\" already exists with same argument types",
                    name.name
                ),
            );
        }
        self.schema.functions.retain(|it| it.0 != name);
        self.schema.functions.push((name, body.clone()));
        Ok(())
    }

    fn create_trigger(&mut self, table: &QualifiedName, trigger: &tree::Trigger) -> Fallible<()> {
        let table = self.get_catalog().resolve_table(table)?.clone();
        self.lock_table(table.id, LockMode::ShareRowExclusive);
        let Some(function) = self.get_catalog().find_function(&trigger.function).cloned() else {
            return raise(
                "42883",
                format!("function {}() does not exist", trigger.function),
            );
        };
        let updated_columns = trigger
            .updated_columns
            .iter()
            .map(|it| table.resolve_column(it))
            .collect::<Fallible<_>>()?;
        let name = trigger.name.clone();
        if table.triggers.iter().any(|it| it.name == name) {
            return raise(
                "42710",
                format!(
                    "trigger \"{name}\" for relation \"{}\" already exists",
                    table.name
                ),
            );
        }
        self.insert_trigger(
            table.id,
            Trigger {
                name,
                is_before: trigger.is_before,
                is_for_each_row: trigger.is_for_each_row,
                is_enabled: true,
                events: trigger.events.clone(),
                updated_columns,
                condition: trigger.condition.clone(),
                is_constraint: trigger.is_constraint,
                deferral: trigger.deferral,
                action: TriggerAction::Function(function),
            },
        );
        Ok(())
    }

    /// Adds a trigger that enforces a constraint. `prefix` is PostgreSQL's, which fixes its order
    /// among the user's triggers.
    pub fn add_internal_trigger(
        &mut self,
        table: TableId,
        prefix: &str,
        events: &[Event],
        deferral: Deferral,
        action: TriggerAction,
    ) {
        self.schema.internal_trigger_count += 1;
        self.insert_trigger(
            table,
            Trigger {
                name: format!("{prefix}_{:010}", self.schema.internal_trigger_count),
                is_before: false,
                is_for_each_row: true,
                is_enabled: true,
                events: events.to_vec(),
                updated_columns: Vec::new(),
                condition: None,
                is_constraint: true,
                deferral,
                action,
            },
        );
    }

    fn insert_trigger(&mut self, table: TableId, trigger: Trigger) {
        let triggers = &mut self.get_table_mut(table).triggers;
        let position = triggers.partition_point(|it| it.name < trigger.name);
        triggers.insert(position, Rc::new(trigger));
    }
}

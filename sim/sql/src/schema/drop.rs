//! DROP, with the dependencies that RESTRICT protects and CASCADE follows.

use std::rc::Rc;

use super::builder::SchemaBuilder;
use super::catalog::Relation;
use super::{
    ColumnDefault, DEFAULT_NAMESPACE, ForeignKey, ObjectName, SequenceId, Table, TableId,
    TriggerAction,
};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::{LockMode, RelationId};
use crate::syntax::definition_tree::{IndexKind, ObjectKind};
use crate::syntax::quote_identifier;
use crate::syntax::tree::QualifiedName;

enum Object {
    Relation(Relation),
    Function(ObjectName),
    Enum(ObjectName),
    Namespace(String),
}

/// Quotes `name` if PostgreSQL's description of an object would.
fn quote_if_needed(name: &str) -> String {
    let is_plain = name
        .chars()
        .all(|it| matches!(it, 'a'..='z' | '0'..='9' | '_'));
    if is_plain {
        name.to_owned()
    } else {
        quote_identifier(name)
    }
}

impl SchemaBuilder<'_> {
    /// The name as PostgreSQL describes it: qualified unless its namespace is on the search path.
    fn describe_name(&self, name: &ObjectName) -> String {
        let is_on_path = match self.search_path {
            Some(path) => path.contains(&name.namespace),
            None => name.namespace == DEFAULT_NAMESPACE,
        };
        match is_on_path {
            true => quote_if_needed(&name.name),
            false => format!(
                "{}.{}",
                quote_if_needed(&name.namespace),
                quote_if_needed(&name.name)
            ),
        }
    }

    fn describe_table(&self, table: &Table) -> String {
        format!("table {}", self.describe_name(&table.get_object_name()))
    }

    pub fn drop_objects(
        &mut self,
        kind: ObjectKind,
        names: &[QualifiedName],
        if_exists: bool,
        cascade: bool,
    ) -> Fallible<()> {
        let mut objects = Vec::new();
        for name in names {
            objects.extend(self.find_object(kind, name, if_exists)?);
        }
        let subject = match &objects[..] {
            [only] => format!(
                "{} because other objects depend on it",
                self.describe_object(only)
            ),
            _ => "desired object(s) because other objects depend on them".to_owned(),
        };
        let mut dependents = Vec::new();
        self.remove_objects(&objects, &mut dependents)?;
        match &dependents[..] {
            [] => {}
            _ if !cascade => return raise("2BP01", format!("cannot drop {subject}")),
            [only] => self.notices.push(format!("drop cascades to {only}")),
            all => self.notices.push(format!(
                "drop cascades to {} other objects\nDETAIL:  drop cascades to {}",
                all.len(),
                all.join("\ndrop cascades to ")
            )),
        }
        self.check_enum_columns(&subject, cascade)
    }

    /// Finds an object to drop. Returns `None` if it is missing and `if_exists`.
    fn find_object(
        &mut self,
        kind: ObjectKind,
        name: &QualifiedName,
        if_exists: bool,
    ) -> Fallible<Option<Object>> {
        if let Some(Err(error)) = name
            .namespace
            .as_ref()
            .map(|it| self.schema.check_namespace(it))
        {
            return self
                .skip_or_raise(if_exists, error.state.0, error.to_string())
                .map(|()| None);
        }
        let catalog = self.get_catalog();
        let (object, code, description) = match kind {
            ObjectKind::Function => (
                catalog.find_function(name).cloned().map(Object::Function),
                "42883",
                format!("{name}()"),
            ),
            ObjectKind::Type => (
                catalog.find_enum(name).map(|it| Object::Enum(it.0.clone())),
                "42704",
                format!("\"{name}\""),
            ),
            ObjectKind::Schema => {
                let exists = self.schema.check_namespace(&name.name).is_ok();
                (
                    exists.then(|| Object::Namespace(name.name.clone())),
                    "3F000",
                    format!("\"{name}\""),
                )
            }
            _ => {
                let code = if kind == ObjectKind::Index {
                    "42704"
                } else {
                    "42P01"
                };
                (
                    catalog.find_relation(name).map(Object::Relation),
                    code,
                    format!("\"{}\"", name.name),
                )
            }
        };
        match (&object, kind) {
            (None, _) => self.skip_or_raise(
                if_exists,
                code,
                format!("{kind} {description} does not exist"),
            )?,
            (Some(Object::Relation(Relation::Index(id, position))), ObjectKind::Index) => {
                let table = self.get_table(*id);
                if table.indexes[*position].kind < IndexKind::Unique {
                    let (index, table) = (&name.name, self.describe_table(&table));
                    return raise(
                        "2BP01",
                        format!(
                            "cannot drop index {} because constraint {index} on {table} requires it",
                            quote_if_needed(index)
                        ),
                    );
                }
            }
            (Some(Object::Relation(Relation::Table(_))), ObjectKind::Table)
            | (Some(Object::Relation(Relation::Sequence(_))), ObjectKind::Sequence) => {}
            (Some(Object::Relation(_)), _) => {
                let article = if kind == ObjectKind::Index { "an" } else { "a" };
                return raise("42809", format!("{description} is not {article} {kind}"));
            }
            (Some(_), _) => {}
        }
        Ok(object)
    }

    fn describe_object(&self, object: &Object) -> String {
        match object {
            Object::Relation(Relation::Table(id)) => self.describe_table(&self.get_table(*id)),
            Object::Relation(Relation::Index(id, position)) => {
                format!(
                    "index {}",
                    quote_if_needed(&self.get_table(*id).indexes[*position].name)
                )
            }
            Object::Relation(Relation::Sequence(id)) => {
                let name = self
                    .schema
                    .get_sequence(*id)
                    .map(|it| self.describe_name(&it.name));
                format!("sequence {}", name.unwrap_or_default())
            }
            Object::Function(name) => format!("function {}()", self.describe_name(name)),
            Object::Enum(name) => format!("type {}", self.describe_name(name)),
            Object::Namespace(name) => format!("schema {name}"),
        }
    }

    /// Removes `objects` and all that depends on them, and describes the latter in `dependents`.
    fn remove_objects(&mut self, objects: &[Object], dependents: &mut Vec<String>) -> Fallible<()> {
        // Tables go first and together, so that what depends only on them is not reported.
        let mut dropped_tables = Vec::new();
        for object in objects {
            if let Object::Relation(Relation::Table(id)) = object {
                self.lock_table(*id, LockMode::AccessExclusive);
                dropped_tables.extend(self.schema.tables[*id as usize].take());
            }
        }
        for table in dropped_tables {
            table
                .foreign_keys
                .iter()
                .for_each(|key| self.remove_foreign_key(key));
            self.remove_referencing_keys(|key| key.referenced_table == table.id, dependents);
            for id in 0..self.schema.sequences.len() {
                if self
                    .schema
                    .get_sequence(id)
                    .and_then(|it| it.owner)
                    .is_some_and(|it| it.0 == table.id)
                {
                    self.remove_sequence(id, dependents)?;
                }
            }
        }
        for object in objects {
            match object {
                Object::Relation(Relation::Table(_)) => {}
                Object::Relation(Relation::Index(id, position)) => {
                    self.remove_index(*id, *position, dependents)
                }
                Object::Relation(Relation::Sequence(id)) => {
                    self.remove_sequence(*id, dependents)?
                }
                Object::Function(name) => self.remove_function(name, dependents),
                Object::Enum(name) => self.schema.enums.retain(|it| it.0 != *name),
                Object::Namespace(name) => {
                    let members = self.list_members(name);
                    dependents.extend(members.iter().map(|it| self.describe_object(it)));
                    self.remove_objects(&members, dependents)?;
                    self.schema.namespaces.retain(|it| it != name);
                }
            }
        }
        Ok(())
    }

    fn list_members(&self, namespace: &str) -> Vec<Object> {
        let schema = &self.schema;
        let enums = schema
            .enums
            .iter()
            .map(|it| &it.0)
            .filter(|it| it.namespace == namespace);
        let functions = schema
            .functions
            .iter()
            .map(|it| &it.0)
            .filter(|it| it.namespace == namespace);
        let sequences = (0..schema.sequences.len()).filter(|id| {
            schema
                .get_sequence(*id)
                .is_some_and(|it| it.name.namespace == namespace && it.owner.is_none())
        });
        let tables = schema.all_tables().filter(|it| it.namespace == namespace);
        let relations = sequences
            .map(Relation::Sequence)
            .chain(tables.map(|it| Relation::Table(it.id)));
        let members = enums
            .cloned()
            .map(Object::Enum)
            .chain(functions.cloned().map(Object::Function));
        members.chain(relations.map(Object::Relation)).collect()
    }

    /// Fails if a remaining column has an enum type that has been removed.
    fn check_enum_columns(&self, subject: &str, cascade: bool) -> Fallible<()> {
        let mut kinds = self
            .schema
            .all_tables()
            .flat_map(|it| &it.columns)
            .map(|it| it.kind.element_type().unwrap_or(it.kind));
        let is_dropped = |kind| {
            matches!(kind, crate::Type::Enum(_)) && self.schema.enums.iter().all(|it| it.1 != kind)
        };
        match kinds.any(is_dropped) {
            true if cascade => Err(SqlError::not_modelled(
                "DROP with CASCADE to a column of a remaining table",
            )),
            true => raise("2BP01", format!("cannot drop {subject}")),
            false => Ok(()),
        }
    }

    fn list_tables(&self) -> Vec<Rc<Table>> {
        self.schema.all_tables().cloned().collect()
    }

    fn remove_foreign_key(&mut self, key: &Rc<ForeignKey>) {
        for id in [key.table, key.referenced_table] {
            if self.schema.get_table(id).is_some() {
                self.lock_table(id, LockMode::AccessExclusive);
                let table = self.get_table_mut(id);
                table.foreign_keys.retain(|it| !Rc::ptr_eq(it, key));
                table.triggers.retain(|it| match &it.action {
                    TriggerAction::CheckReference(it) | TriggerAction::ReferentialAction(it) => {
                        !Rc::ptr_eq(it, key)
                    }
                    _ => true,
                });
            }
        }
    }

    fn remove_referencing_keys(
        &mut self,
        is_dependent: impl Fn(&ForeignKey) -> bool,
        dependents: &mut Vec<String>,
    ) {
        for table in self.list_tables() {
            for key in table.foreign_keys.iter().filter(|it| is_dependent(it)) {
                dependents.push(format!(
                    "constraint {} on {}",
                    key.name,
                    self.describe_table(&table)
                ));
                self.remove_foreign_key(key);
            }
        }
    }

    fn remove_index(&mut self, id: TableId, position: usize, dependents: &mut Vec<String>) {
        self.lock_table(id, LockMode::AccessExclusive);
        self.remove_referencing_keys(
            |key| (key.referenced_table, key.referenced_index) == (id, position),
            dependents,
        );
        let table = self.get_table_mut(id);
        Rc::make_mut(&mut table.indexes[position]).is_dropped = true;
        table.triggers.retain(
            |it| !matches!(it.action, TriggerAction::CheckUnique(index, _) if index == position),
        );
    }

    fn remove_sequence(&mut self, id: SequenceId, dependents: &mut Vec<String>) -> Fallible<()> {
        let subject = self.describe_object(&Object::Relation(Relation::Sequence(id)));
        self.lock_relation(RelationId::Sequence(id), LockMode::AccessExclusive);
        self.schema.sequences[id] = None;
        for table in self.list_tables() {
            for (position, column) in table.columns.iter().enumerate() {
                let describe_column =
                    || format!("column {} of {}", column.name, self.describe_table(&table));
                match &column.default {
                    Some(ColumnDefault::Identity { sequence, .. }) if *sequence == id => {
                        return raise(
                            "2BP01",
                            format!(
                                "cannot drop {subject} because {} requires it",
                                describe_column()
                            ),
                        );
                    }
                    Some(ColumnDefault::Serial(sequence)) if *sequence == id => {}
                    Some(ColumnDefault::Expression(stored)) if stored.sequences.contains(&id) => {}
                    _ => continue,
                }
                dependents.push(format!("default value for {}", describe_column()));
                self.lock_table(table.id, LockMode::AccessExclusive);
                self.get_table_mut(table.id).columns[position].default = None;
            }
        }
        Ok(())
    }

    fn remove_function(&mut self, name: &ObjectName, dependents: &mut Vec<String>) {
        self.schema.functions.retain(|it| it.0 != *name);
        for table in self.list_tables() {
            let triggers = table.triggers.iter();
            for trigger in triggers
                .filter(|it| matches!(&it.action, TriggerAction::Function(it) if it == name))
            {
                dependents.push(format!(
                    "trigger {} on {}",
                    trigger.name,
                    self.describe_table(&table)
                ));
                self.remove_trigger(table.id, &trigger.name);
            }
        }
    }

    fn remove_trigger(&mut self, id: TableId, name: &str) {
        self.lock_table(id, LockMode::AccessExclusive);
        self.get_table_mut(id).triggers.retain(|it| it.name != name);
    }

    pub fn drop_trigger(
        &mut self,
        table_name: &QualifiedName,
        name: &str,
        if_exists: bool,
    ) -> Fallible<()> {
        let table = match self.get_catalog().resolve_table(table_name) {
            Ok(table) => table.clone(),
            Err(error) => return self.skip_or_raise(if_exists, error.state.0, error.to_string()),
        };
        if table.triggers.iter().all(|it| it.name != name) {
            let noun = if if_exists { "relation" } else { "table" };
            return self.skip_or_raise(
                if_exists,
                "42704",
                format!(
                    "trigger \"{name}\" for {noun} \"{}\" does not exist",
                    table.name
                ),
            );
        }
        self.remove_trigger(table.id, name);
        Ok(())
    }

    pub fn drop_constraint(&mut self, table: &Table, name: &str, if_exists: bool) -> Fallible<()> {
        if !table.has_constraint(name) {
            return self.skip_or_raise(
                if_exists,
                "42704",
                table.build_missing_constraint_message(name),
            );
        }
        let mut dependents = Vec::new();
        if let Some(key) = table.foreign_keys.iter().find(|it| it.name == name) {
            self.remove_foreign_key(key);
        } else if let Some(position) = table.checks.iter().position(|it| it.name == name) {
            self.get_table_mut(table.id).checks.remove(position);
        } else if let Some((position, _)) = table.live_indexes().find(|(_, it)| it.name == name) {
            self.remove_index(table.id, position, &mut dependents);
        }
        match dependents.is_empty() {
            true => Ok(()),
            false => raise(
                "2BP01",
                format!(
                    "cannot drop constraint {name} on {} because other objects depend on it",
                    self.describe_table(table)
                ),
            ),
        }
    }
}

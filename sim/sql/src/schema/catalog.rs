//! Resolves names in a schema through a search path.

use std::rc::Rc;

use super::{DEFAULT_NAMESPACE, ObjectName, Schema, SequenceId, Table, TableId};
use crate::Type;
use crate::error::{Fallible, SqlError, raise};
use crate::syntax::tree::QualifiedName;

/// The namespaces of `search_path`. `None` is the default, `public`.
pub type SearchPath = Option<Rc<[String]>>;

/// Tables, indexes and sequences share one set of names in each namespace.
#[derive(Clone, Copy)]
pub(super) enum Relation {
    Table(TableId),
    /// With its position in the table.
    Index(TableId, usize),
    Sequence(SequenceId),
}

#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub schema: &'a Schema,
    pub search_path: &'a SearchPath,
}

impl Schema {
    pub(super) fn find_relation(&self, namespace: &str, name: &str) -> Option<Relation> {
        let in_table = |table: &Rc<Table>| {
            let index = table.live_indexes().find(|(_, it)| it.name == name);
            let index = index.map(|(position, _)| Relation::Index(table.id, position));
            index.or((table.name == name).then_some(Relation::Table(table.id)))
        };
        let mut sequences = self
            .sequences
            .iter()
            .map(|it| it.as_ref().map(|it| &it.name));
        self.all_tables()
            .filter(|it| it.namespace == namespace)
            .find_map(in_table)
            .or_else(|| {
                let id = sequences.position(|it| {
                    it.is_some_and(|it| it.namespace == namespace && it.name == name)
                });
                id.map(Relation::Sequence)
            })
    }

    pub(super) fn check_namespace(&self, namespace: &str) -> Fallible<()> {
        match self.namespaces.iter().any(|it| it == namespace) {
            true => Ok(()),
            false => raise("3F000", format!("schema \"{namespace}\" does not exist")),
        }
    }
}

impl<'a> Catalog<'a> {
    /// The first result of `find` in the namespace of `name` or, if it has none, on the search path.
    fn search<T>(self, name: &QualifiedName, mut find: impl FnMut(&str) -> Option<T>) -> Option<T> {
        match (&name.namespace, self.search_path) {
            (Some(namespace), _) => find(namespace),
            (None, Some(path)) => path.iter().find_map(|it| find(it)),
            (None, None) => find(DEFAULT_NAMESPACE),
        }
    }

    /// `current_schema`: the first namespace on the search path that exists.
    pub fn get_current_namespace(self) -> Option<&'a String> {
        let unqualified = QualifiedName {
            namespace: None,
            name: String::new(),
        };
        self.search(&unqualified, |name| {
            self.schema.namespaces.iter().find(|it| *it == name)
        })
    }

    /// The full name of an object that is about to be created as `name`.
    pub(super) fn qualify_new_name(self, name: &QualifiedName) -> Fallible<ObjectName> {
        let Some(namespace) = name.namespace.as_ref().or(self.get_current_namespace()) else {
            return raise("3F000", "no schema has been selected to create in");
        };
        if namespace.starts_with("pg_") {
            return Err(SqlError::not_modelled(format!(
                "an object in the schema {namespace}"
            )));
        }
        self.schema.check_namespace(namespace)?;
        Ok(ObjectName {
            namespace: namespace.clone(),
            name: name.name.clone(),
        })
    }

    pub(super) fn find_relation(self, name: &QualifiedName) -> Option<Relation> {
        self.search(name, |namespace| {
            self.schema.find_relation(namespace, &name.name)
        })
    }

    fn resolve_relation(self, name: &QualifiedName) -> Fallible<Relation> {
        let namespace = name.namespace.as_deref();
        match self.find_relation(name) {
            Some(relation) => Ok(relation),
            None if name.name.starts_with("pg_") || namespace == Some("information_schema") => {
                Err(SqlError::not_modelled(format!("the system catalog {name}")))
            }
            None => raise("42P01", format!("relation \"{name}\" does not exist")),
        }
    }

    pub fn resolve_table(self, name: &QualifiedName) -> Fallible<&'a Rc<Table>> {
        match self.resolve_relation(name)? {
            Relation::Table(id) => Ok(self.schema.get_table(id).expect("it was just found")),
            Relation::Index(..) => raise("42809", format!("\"{}\" is an index", name.name)),
            Relation::Sequence(_) => Err(SqlError::not_modelled(format!(
                "the sequence {name} used as a table"
            ))),
        }
    }

    pub fn resolve_sequence(self, name: &QualifiedName) -> Fallible<SequenceId> {
        match self.resolve_relation(name)? {
            Relation::Sequence(id) => Ok(id),
            _ => raise("42809", format!("\"{}\" is not a sequence", name.name)),
        }
    }

    pub fn find_enum(self, name: &QualifiedName) -> Option<&'a (ObjectName, Type)> {
        self.find_named(&self.schema.enums, name)
    }

    pub(super) fn find_function(self, name: &QualifiedName) -> Option<&'a ObjectName> {
        self.find_named(&self.schema.functions, name)
            .map(|it| &it.0)
    }

    fn find_named<T>(
        self,
        objects: &'a [(ObjectName, T)],
        name: &QualifiedName,
    ) -> Option<&'a (ObjectName, T)> {
        self.search(name, |namespace| {
            objects
                .iter()
                .find(|(it, _)| it.namespace == namespace && it.name == name.name)
        })
    }
}

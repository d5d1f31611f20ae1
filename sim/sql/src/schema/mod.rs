//! The catalog: namespaces, types, tables, indexes, constraints, sequences, functions and triggers.
//!
//! A schema is immutable. A definition produces a new one, which its statement caches, so all the
//! engines of a thread that run the same definitions share one schema and its plans.

mod builder;
mod cache;
mod catalog;
mod drop;
mod foreign_key;
mod index;
mod names;
mod sequence;
mod table;

use std::rc::Rc;

pub use builder::{AppliedDefinition, Validation};
pub use cache::Cache;
pub use catalog::{Catalog, SearchPath};
pub use foreign_key::ForeignKey;
pub use index::Index;
pub use sequence::Sequence;

use crate::Type;
use crate::syntax::definition_tree::{Deferral, Event, FunctionStatement};
use crate::syntax::{Statement, quote_identifier, tree};

const DEFAULT_NAMESPACE: &str = "public";

/// A table's index in the schema and in storage. The id of a dropped table is not reused.
pub type TableId = u32;
pub type SequenceId = usize;

#[derive(Clone, Debug)]
pub struct Schema {
    namespaces: Vec<String>,
    enums: Vec<(ObjectName, Type)>,
    pub tables: Vec<Option<Rc<Table>>>,
    pub sequences: Vec<Option<Rc<Sequence>>>,
    /// The first value of each sequence counter. RESTART gives a sequence a new counter.
    pub counter_starts: Vec<i64>,
    functions: Vec<(ObjectName, Rc<[FunctionStatement]>)>,
    /// The number of internal triggers ever created. Their names, and so their order, include it.
    internal_trigger_count: u32,
}

/// A name with its namespace resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectName {
    pub namespace: String,
    pub name: String,
}

impl ObjectName {
    /// The name, qualified unless it is in `public`.
    pub fn to_label(&self) -> String {
        match &*self.namespace {
            DEFAULT_NAMESPACE => self.name.clone(),
            namespace => format!("{namespace}.{}", self.name),
        }
    }

    fn to_sql(&self) -> String {
        format!(
            "{}.{}",
            quote_identifier(&self.namespace),
            quote_identifier(&self.name)
        )
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub id: TableId,
    pub namespace: String,
    pub name: String,
    pub columns: Vec<TableColumn>,
    /// In the order of storage, dropped ones included.
    pub indexes: Vec<Rc<Index>>,
    /// In order of name, which is the order of evaluation.
    pub checks: Vec<Check>,
    pub foreign_keys: Vec<Rc<ForeignKey>>,
    /// In order of name, which is the order of firing.
    pub triggers: Vec<Rc<Trigger>>,
}

#[derive(Clone, Debug)]
pub struct TableColumn {
    pub name: String,
    pub kind: Type,
    pub not_null: bool,
    pub default: Option<ColumnDefault>,
}

#[derive(Clone, Debug)]
pub enum ColumnDefault {
    Expression(StoredExpression),
    Serial(SequenceId),
    Identity {
        sequence: SequenceId,
        is_always: bool,
    },
    Generated(StoredExpression),
}

/// An expression in a definition. Each statement that needs it binds it again.
#[derive(Clone, Debug)]
pub struct StoredExpression {
    pub expr: Rc<tree::Expr>,
    /// The search path at its definition.
    pub search_path: SearchPath,
    /// The sequences that it names.
    sequences: Vec<SequenceId>,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub condition: StoredExpression,
    validation: Validation,
}

#[derive(Clone, Debug)]
pub struct Trigger {
    pub name: String,
    pub is_before: bool,
    pub is_for_each_row: bool,
    pub is_enabled: bool,
    pub events: Vec<Event>,
    /// If there are any, an update fires it only if it sets one of them.
    pub updated_columns: Vec<usize>,
    /// The WHEN clause.
    pub condition: Option<Rc<Statement>>,
    pub is_constraint: bool,
    pub deferral: Deferral,
    pub action: TriggerAction,
}

/// As in PostgreSQL, foreign keys and deferrable unique constraints are enforced by triggers.
#[derive(Clone, Debug)]
pub enum TriggerAction {
    Function(ObjectName),
    /// On the referencing table: the referenced row must exist.
    CheckReference(Rc<ForeignKey>),
    /// On the referenced table: the ON DELETE or ON UPDATE action.
    ReferentialAction(Rc<ForeignKey>),
    /// With the index's position in its table.
    CheckUnique(usize, Rc<Index>),
}

impl Trigger {
    /// The name by which SET CONSTRAINTS refers to it.
    pub fn get_constraint_name(&self) -> &str {
        match &self.action {
            TriggerAction::Function(_) => &self.name,
            TriggerAction::CheckReference(key) | TriggerAction::ReferentialAction(key) => &key.name,
            TriggerAction::CheckUnique(_, index) => &index.name,
        }
    }
}

impl Schema {
    pub fn empty() -> Rc<Schema> {
        thread_local! {
            static EMPTY: Rc<Schema> = Rc::new(Schema {
                namespaces: vec![DEFAULT_NAMESPACE.to_owned()],
                enums: Vec::new(),
                tables: Vec::new(),
                sequences: Vec::new(),
                counter_starts: Vec::new(),
                functions: Vec::new(),
                internal_trigger_count: 0,
            });
        }
        EMPTY.with(Rc::clone)
    }

    /// Whether every object that was created has been dropped.
    pub fn is_empty(&self) -> bool {
        self.all_tables().next().is_none()
            && self.sequences.iter().all(Option::is_none)
            && self.functions.is_empty()
            && self.enums.is_empty()
            && self.namespaces == [DEFAULT_NAMESPACE]
    }

    pub fn all_tables(&self) -> impl Iterator<Item = &Rc<Table>> {
        self.tables.iter().flatten()
    }

    pub fn get_table(&self, id: TableId) -> Option<&Rc<Table>> {
        self.tables.get(id as usize)?.as_ref()
    }

    pub fn get_table_name(&self, id: TableId) -> &str {
        self.get_table(id).map_or("a dropped table", |it| &it.name)
    }

    /// Finds the table for which [`ObjectName::to_label`] returns `label`.
    pub fn find_table_by_label(&self, label: &str) -> Option<&Rc<Table>> {
        let (namespace, name) = label.split_once('.').unwrap_or((DEFAULT_NAMESPACE, label));
        self.all_tables()
            .find(|it| it.name == name && it.namespace == namespace)
    }

    pub fn get_sequence(&self, id: SequenceId) -> Option<&Rc<Sequence>> {
        self.sequences.get(id)?.as_ref()
    }

    pub fn get_function_body(&self, name: &ObjectName) -> Option<&Rc<[FunctionStatement]>> {
        self.functions
            .iter()
            .find(|it| it.0 == *name)
            .map(|it| &it.1)
    }
}

impl Table {
    pub fn get_object_name(&self) -> ObjectName {
        ObjectName {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }

    pub fn find_column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.name == name)
    }

    /// The indexes that have not been dropped, each with its position in storage.
    pub fn live_indexes(&self) -> impl Iterator<Item = (usize, &Rc<Index>)> + Clone {
        self.indexes
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.is_dropped)
    }

    /// The columns whose update takes the strongest row lock: those that a foreign key could use.
    pub fn key_columns(&self) -> impl Iterator<Item = usize> {
        let indexes = self
            .live_indexes()
            .filter_map(|(_, it)| it.get_unique_columns());
        indexes.flatten().copied()
    }
}

//! The syntax tree of CREATE, ALTER and DROP, with names not yet resolved.

use std::fmt;
use std::rc::Rc;

use super::Statement;
use super::tree::{Expr, QualifiedName, TypeName};
use crate::error::SqlState;

#[derive(Debug)]
pub enum Definition {
    CreateSchema {
        name: String,
        if_not_exists: bool,
    },
    CreateEnum {
        name: QualifiedName,
        labels: Vec<String>,
    },
    CreateTable {
        name: QualifiedName,
        if_not_exists: bool,
        actions: Vec<TableAction>,
    },
    AlterTable {
        name: QualifiedName,
        if_exists: bool,
        actions: Vec<TableAction>,
    },
    CreateIndex {
        table: QualifiedName,
        if_not_exists: bool,
        index: Index,
    },
    CreateSequence {
        name: QualifiedName,
        if_not_exists: bool,
        options: SequenceOptions,
    },
    AlterSequence {
        name: QualifiedName,
        options: SequenceOptions,
    },
    CreateFunction {
        name: QualifiedName,
        or_replace: bool,
        body: Rc<[FunctionStatement]>,
    },
    CreateTrigger {
        table: QualifiedName,
        trigger: Trigger,
    },
    DropTrigger {
        table: QualifiedName,
        name: String,
        if_exists: bool,
    },
    Drop {
        kind: ObjectKind,
        names: Vec<QualifiedName>,
        if_exists: bool,
        cascade: bool,
    },
    /// Ownership, privileges, comments and extensions, which do not affect concurrency.
    Ignored,
}

impl Definition {
    /// The command tag, which is also the name that a read-only transaction's error uses.
    pub fn get_command_tag(&self) -> &'static str {
        match self {
            Definition::CreateSchema { .. } => "CREATE SCHEMA",
            Definition::CreateEnum { .. } => "CREATE TYPE",
            Definition::CreateTable { .. } => "CREATE TABLE",
            Definition::AlterTable { .. } => "ALTER TABLE",
            Definition::CreateIndex { .. } => "CREATE INDEX",
            Definition::CreateSequence { .. } => "CREATE SEQUENCE",
            Definition::AlterSequence { .. } => "ALTER SEQUENCE",
            Definition::CreateFunction { .. } => "CREATE FUNCTION",
            Definition::CreateTrigger { .. } => "CREATE TRIGGER",
            Definition::DropTrigger { .. } => "DROP TRIGGER",
            Definition::Drop { kind, .. } => match kind {
                ObjectKind::Table => "DROP TABLE",
                ObjectKind::Index => "DROP INDEX",
                ObjectKind::Sequence => "DROP SEQUENCE",
                ObjectKind::Function => "DROP FUNCTION",
                ObjectKind::Type => "DROP TYPE",
                ObjectKind::Schema => "DROP SCHEMA",
            },
            Definition::Ignored => "ALTER",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    Index,
    Sequence,
    Function,
    Type,
    Schema,
}

impl ObjectKind {
    pub const NAMES: [(&str, ObjectKind); 6] = [
        ("table", ObjectKind::Table),
        ("index", ObjectKind::Index),
        ("sequence", ObjectKind::Sequence),
        ("function", ObjectKind::Function),
        ("type", ObjectKind::Type),
        ("schema", ObjectKind::Schema),
    ];
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(ObjectKind::NAMES[*self as usize].0)
    }
}

/// An element of CREATE TABLE, or a subcommand of ALTER TABLE.
#[derive(Debug)]
pub enum TableAction {
    AddColumn(ColumnDefinition),
    AddIndex(Index),
    AddCheck(Check),
    AddForeignKey(ForeignKey),
    SetDefault {
        column: String,
        default: Option<ColumnDefault>,
    },
    SetNotNull {
        column: String,
        not_null: bool,
    },
    ValidateConstraint(String),
    DropConstraint {
        name: String,
        if_exists: bool,
    },
    SetTriggerEnabled {
        name: String,
        is_enabled: bool,
    },
}

#[derive(Debug)]
pub struct ColumnDefinition {
    pub name: String,
    pub kind: TypeName,
    pub not_null: bool,
    pub default: Option<ColumnDefault>,
}

#[derive(Debug)]
pub enum ColumnDefault {
    Expression(Rc<Expr>),
    Serial,
    Identity {
        is_always: bool,
        options: Box<SequenceOptions>,
    },
    /// GENERATED ALWAYS AS (expression) STORED.
    Generated(Rc<Expr>),
}

#[derive(Debug)]
pub struct Check {
    pub name: Option<String>,
    pub condition: Rc<Expr>,
    /// The SQL of `condition`.
    pub text: String,
    pub skips_validation: bool,
}

#[derive(Debug)]
pub struct Index {
    pub name: Option<String>,
    pub kind: IndexKind,
    /// The access method, if it is not `btree`.
    pub other_method: Option<String>,
    pub keys: Vec<IndexKey>,
    pub included_columns: Vec<String>,
    pub predicate: Option<Expr>,
    pub nulls_are_distinct: bool,
    pub deferral: Deferral,
}

#[derive(Debug)]
pub struct IndexKey {
    pub expr: Expr,
    /// It has neither DESC nor NULLS FIRST.
    pub has_default_order: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IndexKind {
    PrimaryKey,
    UniqueConstraint,
    Unique,
    Plain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deferral {
    #[default]
    NotDeferrable,
    InitiallyImmediate,
    InitiallyDeferred,
}

#[derive(Debug)]
pub struct ForeignKey {
    pub name: Option<String>,
    pub columns: Vec<String>,
    pub referenced_table: QualifiedName,
    /// Empty for the primary key.
    pub referenced_columns: Vec<String>,
    pub is_match_full: bool,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
    pub deferral: Deferral,
    pub skips_validation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

/// The options that were written. An inner `None` is the option's NO form, or its default.
#[derive(Debug, Default)]
pub struct SequenceOptions {
    pub name: Option<QualifiedName>,
    pub kind: Option<TypeName>,
    pub start: Option<i64>,
    pub restart: Option<Option<i64>>,
    pub increment: Option<i64>,
    pub min_value: Option<Option<i64>>,
    pub max_value: Option<Option<i64>>,
    pub cache: Option<i64>,
    /// The table and column of OWNED BY.
    pub owner: Option<Option<(QualifiedName, String)>>,
}

#[derive(Debug)]
pub struct Trigger {
    pub name: String,
    pub is_before: bool,
    pub is_for_each_row: bool,
    pub events: Vec<Event>,
    /// The columns after UPDATE OF.
    pub updated_columns: Vec<String>,
    /// The WHEN clause.
    pub condition: Option<Rc<Statement>>,
    pub function: QualifiedName,
    pub is_constraint: bool,
    pub deferral: Deferral,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Insert,
    Update,
    Delete,
}

impl Event {
    pub fn get_command_tag(self) -> &'static str {
        match self {
            Event::Insert => "INSERT",
            Event::Update => "UPDATE",
            Event::Delete => "DELETE",
        }
    }
}

/// A PL/pgSQL statement. Each expression in it is held as a query that returns one row.
#[derive(Debug)]
pub enum FunctionStatement {
    /// PERFORM, INSERT, UPDATE, DELETE or MERGE. It sets FOUND.
    Query(Statement),
    /// An assignment to a column of NEW. The query returns the whole new row.
    Assign(Statement),
    If {
        branches: Vec<(Statement, Vec<FunctionStatement>)>,
        otherwise: Vec<FunctionStatement>,
    },
    /// `arguments` fill the gaps between `message_parts`.
    Raise {
        level: RaiseLevel,
        message_parts: Vec<String>,
        arguments: Option<Statement>,
    },
    Return(TriggerResult),
}

#[derive(Clone, Copy, Debug)]
pub enum RaiseLevel {
    Notice,
    Warning,
    Exception(SqlState),
}

#[derive(Clone, Copy, Debug)]
pub enum TriggerResult {
    New,
    Old,
    Null,
}

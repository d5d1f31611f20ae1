//! The SQL that the model supports, with names not yet resolved.
//!
//! Whatever cannot be written in these types has been refused.

use std::fmt;
use std::time::Duration;

use super::definition_tree::Definition;
pub use super::type_name::TypeName;
use crate::locking::{Hold, LockMode, Mode, WaitPolicy};
use crate::schema::SearchPath;
use crate::types::{Collector, CollectorFunction, Routine};
use crate::{Datum, Isolation, SqlError, Type};

#[derive(Debug)]
pub enum Command {
    Query(Box<Query>),
    Define(Box<Definition>),
    Begin(Modes),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    SetTransaction(Modes),
    Set {
        local: bool,
        setting: Setting,
        /// The result row, if the command was written as a call of `set_config`.
        echoed_value: Option<String>,
    },
    /// No names means all.
    SetConstraints {
        names: Vec<QualifiedName>,
        deferred: bool,
    },
    LockTable {
        tables: Vec<QualifiedName>,
        mode: LockMode,
        nowait: bool,
    },
    /// ANALYZE or VACUUM. No tables means all.
    Analyze {
        tables: Vec<QualifiedName>,
        is_vacuum: bool,
    },
    /// A text that PostgreSQL's parser rejects with this error.
    Invalid(SqlError),
}

/// A name with an optional schema, which the engine calls a namespace, as PostgreSQL's catalog does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QualifiedName {
    pub namespace: Option<String>,
    pub name: String,
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Modes {
    pub isolation: Option<Isolation>,
    pub read_only: Option<bool>,
    pub deferrable: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum Setting {
    /// `None` restores the server's value.
    DeadlockTimeout(Option<Duration>),
    /// Zero disables the timeout.
    LockTimeout(Duration),
    /// Zero disables the timeout.
    StatementTimeout(Duration),
    Defaults(Modes),
    SearchPath(SearchPath),
    SequentialScans(bool),
    BitmapScans(bool),
    MinMessageLevel(MessageLevel),
    /// A parameter that has no effect on the model.
    Inert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MessageLevel {
    Notice,
    Warning,
    Error,
}

#[derive(Debug)]
pub struct Query {
    pub with: Vec<WithQuery>,
    pub body: Body,
}

#[derive(Debug)]
pub struct WithQuery {
    pub alias: Alias,
    pub query: Query,
    /// It is marked MATERIALIZED.
    pub is_materialized: bool,
}

impl Query {
    pub fn returns_rows(&self) -> bool {
        !matches!(&self.body, Body::Modify(modify) if modify.returning.is_none())
    }
}

#[derive(Debug)]
pub enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    Modify(Box<Modify>),
    /// In a trigger function, the row NEW with this column set to this value.
    TriggerAssignment(String, Expr),
}

#[derive(Debug, Default)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<Item>,
    pub from: Vec<Source>,
    pub filter: Option<Expr>,
    pub group: Vec<Expr>,
    pub having: Option<Expr>,
    pub order: Vec<(Expr, Direction)>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    pub locks: Vec<Lock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug)]
pub struct Lock {
    pub mode: Mode,
    pub wait_policy: WaitPolicy,
    pub of: Option<String>,
}

#[derive(Debug)]
pub enum Item {
    /// `*`, or `name.*`.
    All(Option<String>),
    One(Expr, Option<String>),
}

#[derive(Debug)]
pub struct Source {
    pub relation: Relation,
    pub alias: Alias,
    /// It is the right side of a LEFT JOIN.
    pub is_nullable: bool,
    /// It is the first relation of an item in the FROM list, so an ON clause sees no earlier one.
    pub starts_item: bool,
    pub using: Vec<String>,
    pub on: Option<Expr>,
}

#[derive(Debug)]
pub enum Relation {
    Named(QualifiedName),
    Derived { query: Query, is_lateral: bool },
    Series(Expr, Expr),
    Unnest(Vec<Expr>),
}

#[derive(Clone, Debug, Default)]
pub struct Alias {
    pub name: String,
    pub columns: Vec<String>,
}

#[derive(Debug)]
pub struct Modify {
    /// The table that it changes, then any that it joins.
    pub from: Vec<Source>,
    pub filter: Option<Expr>,
    pub change: Change,
    pub returning: Option<Vec<Item>>,
}

#[derive(Debug)]
pub enum Change {
    Insert {
        target: InsertTarget,
        rows: Box<Query>,
        conflict: Option<Box<OnConflict>>,
    },
    Update(Vec<(String, Expr)>),
    Delete,
    /// The filter is the join condition between the target and the one source.
    Merge(Vec<MergeClause>),
}

#[derive(Debug, Default)]
pub struct InsertTarget {
    pub columns: Vec<String>,
    pub overriding: Option<Overriding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overriding {
    SystemValue,
    UserValue,
}

#[derive(Debug)]
pub struct MergeClause {
    pub is_matched: bool,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Debug)]
pub enum MergeAction {
    Insert(InsertTarget, Vec<Expr>),
    Update(Vec<(String, Expr)>),
    Delete,
    DoNothing,
}

#[derive(Debug)]
pub struct OnConflict {
    pub target: ConflictTarget,
    /// Empty for DO NOTHING.
    pub update: Vec<(String, Expr)>,
    pub filter: Option<Expr>,
}

#[derive(Debug)]
pub enum ConflictTarget {
    AnyIndex,
    Keys {
        keys: Vec<Expr>,
        predicate: Option<Expr>,
    },
    Constraint(String),
}

#[derive(Debug)]
pub enum Expr {
    Literal(Datum, Type),
    /// Counting from zero.
    Parameter(usize),
    Column(Option<String>, String),
    Default,
    Cast(Box<Expr>, TypeName),
    Operator(Operator, Vec<Expr>),
    Call(String, Function, Vec<Expr>),
    Aggregate(Box<AggregateCall>),
    /// A value, its least and its greatest.
    Between(Box<[Expr; 3]>),
    Scalar(Box<Query>),
    Exists(Box<Query>),
    InQuery(Box<Expr>, Box<Query>),
}

impl Expr {
    /// Returns the direct subexpressions, except those inside subqueries.
    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let (list, call) = match self {
            Expr::Cast(inner, _) | Expr::InQuery(inner, _) => {
                (std::slice::from_ref(&**inner), None)
            }
            Expr::Operator(_, list) | Expr::Call(_, _, list) => (&list[..], None),
            Expr::Between(list) => (&list[..], None),
            Expr::Aggregate(call) => (&call.arguments[..], Some(call)),
            _ => (&[][..], None),
        };
        let clauses = call.into_iter().flat_map(|call| {
            let keys = call.order.iter().map(|(key, _)| key);
            keys.chain(&call.filter)
        });
        list.iter().chain(clauses)
    }
}

#[derive(Debug)]
pub struct AggregateCall {
    pub name: String,
    pub function: AggregateFunction,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub order: Vec<(Expr, Direction)>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Copy, Debug)]
pub enum AggregateFunction {
    Reduce(CollectorFunction),
    /// A sum divided by a count.
    Average,
}

/// Anything whose result depends on its arguments alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    Not,
    IsNull,
    IsDistinct,
    Compare(Comparison),
    Arithmetic(Arithmetic),
    Concatenate,
    /// The first argument is among the others.
    In,
    /// A value, then pairs of a match for it and a result, then the result for no match.
    Case,
    /// A `Case` whose value is TRUE. Plans contain it as `Case`.
    SearchedCase,
    Coalesce,
    NullIf,
    Greatest,
    Least,
    /// Compares a value with ANY or ALL of an array.
    Quantified {
        comparison: Comparison,
        is_all: bool,
    },
    Array,
    /// A row constructor. Plans contain comparisons of its fields instead.
    Row,
    /// An operator with this symbol. Plans contain the `Routine` that it resolves to.
    Named(&'static str),
    Routine(&'static Routine),
    /// Shortens a string to the modifier of the result's type.
    Truncate,
    /// Reduces the state of an `Aggregate::Collect`.
    Collect(Collector),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Pure(Operator),
    /// Resolved by its name and the types of its arguments.
    Routine,
    Sequence(SequenceFunction),
    /// `pg_get_serial_sequence`, as the first argument of a sequence function.
    SerialSequence,
    CurrentSchema,
    /// `generate_series` outside FROM.
    Series,
    Server(ServerFunction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Count,
    Sum,
    Min,
    Max,
    All,
    Any,
    /// Appends each input to an array.
    Collect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SequenceFunction {
    Next,
    Current,
    Set,
}

/// A function that reads or changes the state of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerFunction {
    Lock(Mode, Hold),
    TryLock(Mode, Hold),
    Unlock(Mode),
    UnlockAll,
    TransactionId(Type),
    Snapshot,
    ProcessId,
    Time(Clock),
    RandomUuid,
}

/// Which time a function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The start of the transaction.
    Transaction,
    /// When the server received the current SQL.
    Statement,
    Current,
}

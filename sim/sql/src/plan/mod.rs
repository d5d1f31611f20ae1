//! Plans: queries with their names resolved, their types checked and their scans chosen.
//!
//! Each relation of a statement has a numbered slot, which holds its current row while the
//! statement runs. An expression reads slots, so a correlated subquery needs nothing more.
//!
//! The binder builds these types from the syntax tree. `optimize` then rewrites them in place.

mod aggregate;
mod binder;
mod coerce;
mod definition;
mod expression;
mod from;
mod insert;
mod modify;
mod operator;
mod optimize;
mod scope;
mod select;
mod walk;

use std::rc::Rc;

pub use definition::{ExpressionUsage, TableExpression, bind_table_expression};
pub use optimize::{PlanContext, plan_alternatives, plan_statement};
pub use walk::list_slots;

use crate::locking::{LockMode, Mode, WaitPolicy};
use crate::schema::{SequenceId, Table, TableId};
use crate::syntax::definition_tree::Event;
use crate::syntax::tree::{Aggregate, Direction, Operator, SequenceFunction, ServerFunction};
use crate::{Column, Datum, Type};

pub type Slot = usize;

/// The slot of `NEW` in a trigger's statement.
pub const NEW: Slot = 0;
/// The slot of `OLD` in a trigger's statement.
pub const OLD: Slot = 1;
/// The slot of [`TRIGGER_VARIABLES`] in a trigger's statement.
pub const VARIABLES: Slot = 2;

pub const TRIGGER_VARIABLES: [(&str, Type); 5] = [
    ("found", Type::Bool),
    ("tg_op", Type::Text),
    ("tg_name", Type::Text),
    ("tg_table_name", Type::Text),
    ("tg_when", Type::Text),
];

/// A set of slots, one bit each.
pub type Slots = u64;

pub struct Plan {
    pub root: Query,
    pub columns: Option<Rc<[Column]>>,
    pub command: &'static str,
    /// The command that a read-only transaction would reject in it.
    pub writes: Option<&'static str>,
    /// In the order in which the parser takes them.
    pub table_locks: Vec<(TableId, LockMode)>,
    /// An index that PostgreSQL could scan, and whose SIREAD locks are not modelled.
    pub unmodelled_index: Option<String>,
    /// Its scans and joins in English. Plans of one statement differ only if this does.
    pub description: String,
    pub slots: usize,
    pub parameters: usize,
    pub effects: Vec<Effect>,
    pub shared: Vec<Shared>,
}

/// A WITH query or a subquery in FROM. It runs only as far as it is read.
pub struct Shared {
    pub query: Query,
    /// Its rows serve the whole statement. Otherwise each scan runs it again.
    pub once: bool,
    /// The slots of outer queries that it reads.
    reads: Slots,
    is_with_query: bool,
    /// It is a WITH query that is marked MATERIALIZED, writes, locks or is volatile.
    is_materialized: bool,
    reference_count: usize,
}

pub enum Query {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    Modify(Box<Modify>),
}

impl Default for Query {
    fn default() -> Query {
        Query::Values(Vec::new())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    Constant(Datum),
    Parameter(usize),
    Column(Slot, usize),
    Ctid(Slot),
    Cast(Box<Expr>, Type),
    /// With the type of its result.
    Apply(Operator, Type, Vec<Expr>),
    /// The value of one of the plan's effects.
    Effect(usize),
    /// Whether a value is among those of an effect.
    InSet(Box<Expr>, usize),
}

/// A part of an expression that takes steps of its own, and may wait.
pub struct Effect {
    pub kind: EffectKind,
    /// It runs when first needed, and its value serves the whole statement.
    pub once: bool,
    reads: Slots,
    /// The columns of outer queries that it reads.
    outer_columns: Vec<Expr>,
}

pub enum EffectKind {
    Scalar(Query),
    Exists(Query),
    Set(Query),
    /// With the arguments after the name of the sequence.
    Sequence(SequenceFunction, SequenceId, Vec<Expr>),
    Server(ServerFunction, Vec<Expr>),
}

#[derive(Default)]
pub struct Select {
    pub from: Join,
    pub grouping: Option<Grouping>,
    /// Empty if the scan gives the order.
    pub order: Vec<(Expr, Direction)>,
    pub row_marks: Vec<RowMark>,
    pub outputs: Vec<Expr>,
    pub distinct: bool,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    /// It has a WITH clause or a locking clause of its own, so it is never merged into its parent.
    is_barrier: bool,
}

/// Nested loops, the first source outermost.
#[derive(Clone, Default)]
pub struct Join {
    /// Once optimised, only those that read no source. They are tested before any is read.
    pub conditions: Vec<Expr>,
    pub sources: Vec<Source>,
}

#[derive(Clone)]
pub struct Source {
    /// Unused if the access is a join, whose own sources have slots.
    pub slot: Slot,
    pub access: Access,
    pub kind: JoinKind,
    /// A row matches if it passes these.
    pub on: Vec<Expr>,
    /// Tested after `kind` has been applied.
    pub filter: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    /// Gives each matching row.
    Inner,
    /// Gives each matching row, or a row of NULLs if there is none.
    Left,
    /// Gives the first matching row. EXISTS and IN become this.
    Semi,
    /// Gives a row of NULLs if no row matches. NOT EXISTS becomes this.
    Anti,
}

#[derive(Clone)]
pub enum Access {
    Table(TableScan),
    Shared(usize),
    Series(Expr, Expr),
    Unnest(Vec<Expr>),
    AdvisoryLocks,
    /// A join that runs again for each outer row.
    Join(Join),
    Buffered(Box<BufferedJoin>),
}

/// A join that runs to its end once, and whose rows are kept: the inner side of a hash join.
#[derive(Clone)]
pub struct BufferedJoin {
    pub join: Join,
    /// Rows are stored under these values, and looked up by those of `outer_keys`.
    pub inner_keys: Vec<Expr>,
    pub outer_keys: Vec<Expr>,
    /// If there are any, only the first row with each combination of these values is kept.
    pub distinct_keys: Vec<Expr>,
}

#[derive(Clone)]
pub struct TableScan {
    pub table: Rc<Table>,
    pub path: Path,
    /// Which of the source's `on` conditions the path itself enforces.
    pub keyed: Vec<usize>,
    /// The rest of them, which are tested on each row.
    pub residual: Vec<Expr>,
    /// Its rows are to be changed or locked against change.
    pub for_update: bool,
}

#[derive(Clone)]
pub enum Path {
    Sequential,
    Index(IndexPath),
    Ctid(Expr),
}

#[derive(Clone, Default)]
pub struct IndexPath {
    pub index: usize,
    /// For each leading key, the values that it may have.
    pub equal: Vec<Vec<Expr>>,
    /// The bounds on the next key, and whether each is inclusive.
    pub lower: Vec<(Expr, bool)>,
    pub upper: Vec<(Expr, bool)>,
    pub order: ScanOrder,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ScanOrder {
    /// A bitmap scan: it reads the index first, and then the rows in the order of the heap.
    #[default]
    Heap,
    Forward,
    Backward,
}

/// An aggregate, the type of its result, and its input.
pub type Total = (Aggregate, Type, Expr);

pub struct Grouping {
    /// Holds the values of the aggregates.
    pub slot: Slot,
    pub keys: Vec<Expr>,
    pub aggregates: Vec<Total>,
    pub having: Vec<Expr>,
    /// The only aggregate is a minimum or maximum, and the scan gives that value first.
    pub first_suffices: bool,
}

/// A table whose rows a SELECT locks.
pub struct RowMark {
    pub slot: Slot,
    pub table: TableId,
    pub mode: Mode,
    pub wait_policy: WaitPolicy,
}

pub struct Modify {
    pub table: Rc<Table>,
    /// Holds the old row, then the new one.
    pub slot: Slot,
    /// The change is applied for each row of this. For INSERT it does not include the target.
    pub from: Join,
    pub change: Change,
    /// The events whose statement-level triggers fire.
    pub events: Vec<Event>,
    /// The table's [`key_columns`](Table::key_columns).
    pub key_columns: Vec<usize>,
    /// The columns that its SET clauses name.
    pub updated_columns: Vec<usize>,
    /// The lock for a row whose new values are not yet known: the strongest if SET names a key column.
    pub update_lock_mode: Mode,
    /// The generated columns, each with its expression on the new row.
    pub generated: Vec<(usize, Expr)>,
    /// One for each of the table's check constraints.
    pub checks: Vec<Expr>,
    pub returning: Vec<Expr>,
}

/// A list of values has one for each column of the table.
pub enum Change {
    Insert {
        values: Vec<Expr>,
        conflict: Option<OnConflict>,
    },
    Update(Vec<Expr>),
    Delete,
    Merge(Vec<MergeClause>),
}

pub struct MergeClause {
    pub is_matched: bool,
    pub conditions: Vec<Expr>,
    pub action: MergeAction,
}

pub enum MergeAction {
    Insert(Vec<Expr>),
    Update(Vec<Expr>),
    Delete,
    DoNothing,
}

pub struct OnConflict {
    /// The positions of the arbiter indexes.
    pub indexes: Vec<usize>,
    pub update: Option<Upsert>,
}

pub struct Upsert {
    pub excluded: Slot,
    pub values: Vec<Expr>,
    pub filter: Vec<Expr>,
}

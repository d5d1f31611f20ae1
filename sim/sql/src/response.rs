//! What running SQL gives back.

use std::rc::Rc;

use crate::{Datum, SqlError, Type};

/// What some SQL gave. Its statements run in order, up to the first error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Response {
    /// One for each statement that succeeded.
    pub results: Vec<Rows>,
    /// The error that stopped it.
    pub error: Option<SqlError>,
    /// Warnings and notices, such as `WARNING:  there is no transaction in progress`, each with
    /// the index of the statement that raised it.
    pub notices: Vec<(usize, String)>,
}

/// The result of one statement.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    /// The columns, if it is a query or has RETURNING.
    pub columns: Option<Rc<[Column]>>,
    /// The rows.
    pub rows: Vec<Vec<Datum>>,
    /// The start of the command tag: `SELECT`, `COMMIT`, or `ROLLBACK` for a failed COMMIT.
    pub command: &'static str,
    /// How many rows it returned or changed.
    pub count: u64,
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its heading.
    pub name: String,
    /// Its type.
    pub kind: Type,
}

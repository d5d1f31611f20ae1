//! The two ways in which SQL fails: the model refuses it, or PostgreSQL would raise an error.

use std::borrow::Cow;
use std::fmt;

/// SQL that the model cannot run. This says nothing about what PostgreSQL would do with it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It could not be parsed.
    #[error("cannot parse SQL: {0}")]
    Syntax(String),
    /// It uses this feature, which is not modelled.
    #[error("unsupported SQL: {0}")]
    Unsupported(String),
}

/// One of PostgreSQL's five-character error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SqlState(pub &'static str);

impl SqlState {
    /// 40001: the transaction could not be serialized, and may be retried.
    pub const SERIALIZATION_FAILURE: SqlState = SqlState("40001");
    /// 40P01: the transaction was chosen to break a deadlock, and may be retried.
    pub const DEADLOCK_DETECTED: SqlState = SqlState("40P01");
    /// 23505: a duplicate key.
    pub const UNIQUE_VIOLATION: SqlState = SqlState("23505");
    /// 25P02: an earlier statement of the transaction failed.
    pub const IN_FAILED_TRANSACTION: SqlState = SqlState("25P02");
    /// 55P03: a lock was not free, and the statement would not wait.
    pub const LOCK_NOT_AVAILABLE: SqlState = SqlState("55P03");
    /// Not one of PostgreSQL's: a [`Refusal`] that needed the tables' definitions to find.
    pub const NOT_MODELLED: SqlState = SqlState("0AZZZ");

    /// Whether PostgreSQL asks for the transaction to be retried: 40001 or 40P01.
    pub fn is_transient(self) -> bool {
        [SqlState::SERIALIZATION_FAILURE, SqlState::DEADLOCK_DETECTED].contains(&self)
    }
}

impl fmt::Display for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// An error or warning, as PostgreSQL words it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub struct SqlError {
    /// Its code.
    pub state: SqlState,
    /// Its primary message.
    pub message: Cow<'static, str>,
}

impl SqlError {
    pub(crate) fn new(state: &'static str, message: impl Into<Cow<'static, str>>) -> SqlError {
        SqlError {
            state: SqlState(state),
            message: message.into(),
        }
    }

    pub(crate) fn not_modelled(feature: impl Into<String>) -> SqlError {
        let refusal = Refusal::Unsupported(feature.into());
        SqlError::new(SqlState::NOT_MODELLED.0, refusal.to_string())
    }
}

/// The result of anything that can raise a SQL error.
pub(crate) type Fallible<T> = Result<T, SqlError>;

/// Raises an error with this code and message.
pub(crate) fn raise<T>(state: &'static str, message: impl Into<Cow<'static, str>>) -> Fallible<T> {
    Err(SqlError::new(state, message))
}

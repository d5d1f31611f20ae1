//! The engine's settings.

use std::time::Duration;

/// An isolation level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isolation {
    /// A snapshot for each statement.
    #[default]
    ReadCommitted,
    /// One snapshot for the transaction.
    RepeatableRead,
    /// As if one at a time.
    Serializable,
}

/// How SERIALIZABLE transactions are kept serializable. Only the first is PostgreSQL's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Serializability {
    /// Serializable snapshot isolation: nobody waits to read, and dangerous structures abort.
    #[default]
    Ssi,
    /// Two-phase locking, in which a read locks its whole condition.
    PredicateLocks,
    /// Two-phase locking, in which a read locks the index range that it scans, or else its table.
    IndexRangeLocks,
    /// One transaction at a time.
    Serial,
}

/// The server's settings. The default is PostgreSQL's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// `default_transaction_isolation`.
    pub isolation: Isolation,
    /// What SERIALIZABLE means.
    pub serializability: Serializability,
    /// `deadlock_timeout`.
    pub deadlock_timeout: Duration,
    /// `max_pred_locks_per_transaction`.
    pub max_pred_locks_per_transaction: i32,
    /// `max_pred_locks_per_relation`.
    pub max_pred_locks_per_relation: i32,
    /// `max_pred_locks_per_page`.
    pub max_pred_locks_per_page: i32,
    /// The row versions in one page of a table. The default is for rows of two integers.
    pub rows_per_page: u32,
    /// The entries in one leaf page of an index. The default is for keys of one integer.
    pub keys_per_page: u32,
    /// Vacuum runs each time that this many more row versions have died.
    pub vacuum_threshold: u32,
    /// The seed of `gen_random_uuid()`.
    pub seed: u64,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            isolation: Isolation::default(),
            serializability: Serializability::default(),
            deadlock_timeout: Duration::from_secs(1),
            max_pred_locks_per_transaction: 64,
            max_pred_locks_per_relation: -2,
            max_pred_locks_per_page: 2,
            rows_per_page: 226,
            keys_per_page: 407,
            vacuum_threshold: 50,
            seed: 0,
        }
    }
}

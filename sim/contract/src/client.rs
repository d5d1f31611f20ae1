//! The client traits: the interface between a system and a workload.
//!
//! A run has one thread, so no future here is `Send`.
#![allow(async_fn_in_trait)]

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Value;

/// A key. Workloads use the keys from zero up to the count that they declare.
pub type Key = u64;

/// A logical timestamp of a database.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The smallest timestamp above this one.
    #[inline]
    pub const fn next(self) -> Timestamp {
        Timestamp(self.0 + 1)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{}", self.0)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a call returned no result. Reporting an unknown outcome as failed is a bug in the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    /// It did not take effect and never will.
    #[error("failed: {0}")]
    Failed(&'static str),
    /// It may have taken effect, or may still.
    #[error("unknown: {0}")]
    Unknown(&'static str),
}

/// The result of a call.
pub type Reply<T> = Result<T, ClientError>;

/// Registers that each start at [`Value::Nil`].
pub trait Registers {
    /// The register's value.
    async fn read(&self, key: Key) -> Reply<Value>;

    /// Replaces the register's value.
    async fn write(&self, key: Key, value: Value) -> Reply<()>;

    /// Replaces the value if it is `expected`, and returns whether it was.
    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool>;
}

/// A transactional key-value store.
pub trait Database {
    /// One of its transactions.
    type Transaction: Transaction;

    /// Begins a transaction.
    async fn begin(&self) -> Reply<Self::Transaction>;

    /// Runs `body` in a transaction: commits if it succeeds, and rolls back if it fails.
    async fn transact<T>(
        &self,
        body: impl AsyncFnOnce(&mut Self::Transaction) -> Reply<T>,
    ) -> Reply<T> {
        let mut transaction = self.begin().await?;
        match body(&mut transaction).await {
            Ok(result) => transaction.commit().await.map(|()| result),
            Err(ClientError::Failed(reason) | ClientError::Unknown(reason)) => {
                transaction.rollback().await;
                Err(ClientError::Failed(reason))
            }
        }
    }
}

/// An open transaction. A key with no value reads as [`Value::Nil`]. After an error, the only
/// valid call is [`Transaction::rollback`].
pub trait Transaction {
    /// Reads a key, seeing this transaction's own writes.
    async fn get(&mut self, key: Key) -> Reply<Value>;

    /// Reads a key, and keeps any other writer of it from committing before this one ends. The
    /// value may be newer than the transaction's snapshot.
    async fn get_for_update(&mut self, key: Key) -> Reply<Value>;

    /// Reads the keys in the range that have a value, in order.
    async fn scan(&mut self, keys: Range<Key>) -> Reply<Vec<(Key, Value)>>;

    /// Writes a key.
    async fn put(&mut self, key: Key, value: Value) -> Reply<()>;

    /// Removes a key's value.
    async fn delete(&mut self, key: Key) -> Reply<()>;

    /// Commits.
    async fn commit(self) -> Reply<()>;

    /// Aborts. None of its writes takes effect.
    async fn rollback(self);
}

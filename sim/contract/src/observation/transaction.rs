//! The events of multi-version transactions. A transaction is identified by its start timestamp.
//!
//! Every replica of a key reports each change to it, and reports it again after a restart. A change
//! therefore carries the key's `revision`, and checkers use only the first report of each revision.

use std::fmt;

use crate::Value;
use crate::client::{Key, Timestamp};

/// A client is about to request a snapshot. A client has at most one such request open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SnapshotRequested;

/// A client received its snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TransactionBegan {
    /// The transaction's start timestamp.
    pub start: Timestamp,
    /// The transaction's isolation level.
    pub isolation: Isolation,
}

/// A client read a key from the database, not from its own write buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyRead {
    /// The transaction's start timestamp.
    pub start: Timestamp,
    /// The key.
    pub key: Key,
    /// The effective timestamp: `start`, or a later one if the read took a lock.
    pub read_timestamp: Timestamp,
    /// The value read.
    pub content: Content,
}

/// A client's scan found no value in a key range, as of its start timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GapRead {
    /// The transaction's start timestamp.
    pub start: Timestamp,
    /// The first key.
    pub from: Key,
    /// The exclusive upper bound.
    pub to: Key,
}

/// A client is about to attempt to commit a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WriteIntended {
    /// The transaction's start timestamp.
    pub start: Timestamp,
    /// The key.
    pub key: Key,
    /// The value to write.
    pub content: Content,
}

/// A client reported a transaction's outcome to its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TransactionEnded {
    /// The transaction's start timestamp.
    pub start: Timestamp,
    /// The reported outcome.
    pub outcome: TransactionOutcome,
}

/// A replica granted a key's lock to a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyLocked {
    /// The transaction's start timestamp.
    pub start: Timestamp,
    /// The key.
    pub key: Key,
    /// Whether a value is staged under the lock. Readers may ignore any other lock.
    pub blocks_readers: bool,
    /// The number of changes to the key, including this one.
    pub revision: u32,
}

/// A replica committed a transaction on a key, and released its lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyCommitted {
    /// The transaction's start timestamp.
    pub start: Timestamp,
    /// The key.
    pub key: Key,
    /// The commit timestamp.
    pub commit: Timestamp,
    /// The value written.
    pub content: Content,
    /// The number of changes to the key, including this one.
    pub revision: u32,
}

/// A replica rolled a transaction back on a key, and released its lock if it held one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyRolledBack {
    /// The transaction's start timestamp.
    pub start: Timestamp,
    /// The key.
    pub key: Key,
    /// The number of changes to the key, including this one.
    pub revision: u32,
}

/// A replica started to discard old versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GcStarted {
    /// The timestamp below which records are discarded.
    pub safe_point: Timestamp,
}

/// The garbage collector has processed every range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GcRoundFinished {
    /// The timestamp below which records are discarded.
    pub safe_point: Timestamp,
}

/// At the end of a run with garbage collection, a leader has several records of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FinalVersions {
    /// The key.
    pub key: Key,
    /// The timestamp of the second oldest record.
    pub second_oldest: Timestamp,
}

/// A transaction's isolation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isolation {
    /// It reads one snapshot, and no concurrent writer of a key that it writes commits.
    Snapshot,
    /// In addition, everything that it read is still current at its commit timestamp.
    Serializable,
}

/// A transaction's outcome, as its client reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TransactionOutcome {
    /// It had nothing to commit.
    ReadOnly,
    /// It committed at this timestamp.
    Committed(Timestamp),
    /// It did not commit and never will.
    Failed,
    /// It may have committed, or may still.
    Unknown,
}

/// A value in eight bytes: an integer unchanged, and any other value as a hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Content(#[doc(hidden)] pub i64);

/// Hashes, `NIL` and `UNCHANGED` are below this.
const MIN_INTEGER: i64 = i64::MIN / 2;

impl Content {
    /// No value: the key was never written, or is deleted.
    pub const NIL: Content = Content(i64::MIN);
    /// What a transaction writes to a key that it only locks.
    pub const UNCHANGED: Content = Content(i64::MIN + 1);

    /// The content of a value.
    #[inline]
    pub fn of(value: &Value) -> Content {
        match value {
            Value::Nil => Content::NIL,
            Value::Int(number @ MIN_INTEGER..) => Content(*number),
            other => Content(MIN_INTEGER - 1 - (hash(other) >> 3) as i64),
        }
    }
}

fn hash(value: &Value) -> u64 {
    let mix =
        |state: u64, word: u64| (state.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    match value {
        Value::Nil => mix(1, 0),
        Value::Bool(flag) => mix(2, u64::from(*flag)),
        Value::Int(number) => mix(3, *number as u64),
        Value::Text(text) | Value::Decimal(text) => {
            text.bytes().map(u64::from).fold(mix(4, 0), mix)
        }
        Value::List(items) => items.iter().map(hash).fold(mix(5, 0), mix),
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Content::NIL => f.write_str("nil"),
            Content::UNCHANGED => f.write_str("no change"),
            Content(number @ MIN_INTEGER..) => write!(f, "{number}"),
            Content(hash) => write!(f, "#{:08x}", (hash >> 29) as u32),
        }
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_values_have_different_contents() {
        let values = [
            Value::Nil,
            Value::Int(0),
            Value::Int(i64::MIN),
            Value::Int(i64::MIN + 1),
            Value::Bool(false),
            Value::from(""),
            Value::list::<i64>([]),
            Value::list([1_i64, 2]),
            Value::list([2_i64, 1]),
        ];
        for (index, value) in values.iter().enumerate() {
            let same = |other: &Value| Content::of(other) == Content::of(value);
            assert_eq!(values.iter().position(same), Some(index));
            assert_ne!(Content::of(value), Content::UNCHANGED);
        }
    }
}

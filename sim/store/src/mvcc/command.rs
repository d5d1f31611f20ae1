//! What a client asks of a range, and what it is told. A transaction is named by its `start`.

use std::fmt;
use std::rc::Rc;

use seedfall_contract::Value;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::transaction::Content;
use seedfall_kernel::WallTime;
use serde::{Deserialize, Serialize};

use crate::machine::Span;

/// A request to one range. Each is safe to repeat.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Reads a key as of a timestamp.
    Get { key: Key, at: Timestamp },
    /// Reads the keys that have a value as of a timestamp.
    Scan { span: Span, at: Timestamp },
    /// Confirms that what a transaction read at its start still holds at `to`.
    Refresh {
        span: Span,
        start: Timestamp,
        to: Timestamp,
    },
    /// Locks a key and stages its change.
    Prewrite(Rc<Prewrite>),
    /// Turns the transaction's lock into a commit record.
    Commit {
        key: Key,
        start: Timestamp,
        commit: Timestamp,
    },
    /// Ends the transaction on this key, unless it has committed there.
    Rollback { key: Key, start: Timestamp },
    /// Asks the primary for the outcome, and rolls it back if its lock has expired by `now`. A
    /// primary with no trace of the transaction is rolled back only with `force`.
    CheckStatus {
        primary: Key,
        start: Timestamp,
        now: WallTime,
        force: bool,
    },
    /// Puts off the expiry of the primary's lock.
    Heartbeat(Holder),
    /// Asks whether the transaction has prewritten this key and, if not, sees that it never will.
    Seal { key: Key, start: Timestamp },
    /// Commits a whole transaction in one entry.
    OnePhase(Rc<OnePhase>),
    /// Takes a pessimistic lock and reads the latest value. Waits for the key only while the
    /// transaction `behind` holds it, so that the client knows whom it waits for.
    Lock {
        key: Key,
        holder: Holder,
        behind: Option<Timestamp>,
    },
    /// Tells the deadlock detector of a wait.
    WaitsFor {
        waiter: Timestamp,
        holder: Timestamp,
    },
    /// Shuts out transactions older than the safe point, and lists the locks that they hold.
    Fence { span: Span, safe_point: Timestamp },
    /// Discards one batch of the records that no read from the safe point on needs.
    Collect { span: Span, safe_point: Timestamp },
}

/// Who holds a lock, where its outcome is decided, and when others may give it up for dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub start: Timestamp,
    pub primary: Key,
    pub expires: WallTime,
}

/// What a transaction does to a key.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Change {
    /// Sets its value. Setting it to nil deletes it.
    Set(#[serde(with = "super::stored")] Value),
    /// Leaves its value, but conflicts with other writers like a write.
    Lock,
}

/// The argument of [`Command::Prewrite`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Prewrite {
    pub key: Key,
    pub holder: Holder,
    pub change: Change,
    /// Present under async commit.
    pub timing: Option<Timing>,
    /// Under async commit, the primary lists the other keys, so that recovery can find them.
    pub secondaries: Vec<Key>,
}

/// The argument of [`Command::OnePhase`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OnePhase {
    pub start: Timestamp,
    /// In order of key, and not empty.
    pub changes: Vec<(Key, Change)>,
    pub timing: Timing,
}

/// What a range needs to work out a commit timestamp without the oracle.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Timing {
    /// The latest timestamp at which the transaction itself has read.
    pub floor: Timestamp,
    /// Its reads must hold when it commits, so it must commit just above the floor or not at all.
    pub pinned: bool,
    /// The latest timestamp at which anyone has read the keys. The leader fills it in.
    pub last_read: Timestamp,
}

/// Another transaction's lock, in a command's way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Obstacle {
    pub key: Key,
    pub holder: Holder,
}

/// The answer to a [`Command`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Response {
    Done,
    Value(Value),
    Rows(Vec<(Key, Value)>),
    /// The pessimistic lock is held, and this is the value as of this timestamp.
    Acquired(Value, Timestamp),
    /// The key is prewritten, and cannot commit below this timestamp.
    Prewritten(Timestamp),
    /// The transaction has committed at this timestamp.
    Committed(Timestamp),
    /// The transaction can never commit on this key.
    RolledBack,
    /// The transaction may still be running.
    Alive,
    /// An async commit's primary has expired. Its least commit timestamp, and its secondaries.
    Undecided(Timestamp, Vec<Key>),
    Locked(Obstacle),
    /// Another transaction committed on the key after this one's start.
    Conflict,
    /// Someone has read the key above a pinned floor.
    Pushed,
    /// The transaction began below the safe point.
    TooOld,
    /// The wait would close a cycle.
    Deadlock,
    /// The locks below the safe point.
    Fenced(Vec<Obstacle>),
    /// The batch is full, and garbage remains from this key on.
    ResumeAt(Key),
}

impl Command {
    /// The least span with every key that it touches.
    #[inline(always)]
    pub fn span(&self) -> Span {
        match self {
            Command::Get { key, .. }
            | Command::Commit { key, .. }
            | Command::Rollback { key, .. }
            | Command::Seal { key, .. }
            | Command::Lock { key, .. }
            | Command::CheckStatus { primary: key, .. }
            | Command::Heartbeat(Holder { primary: key, .. }) => Span::of(*key),
            Command::Prewrite(prewrite) => Span::of(prewrite.key),
            Command::Scan { span, .. }
            | Command::Refresh { span, .. }
            | Command::Fence { span, .. }
            | Command::Collect { span, .. } => *span,
            Command::OnePhase(writes) => Span {
                start: writes.changes[0].0,
                end: writes.changes[writes.changes.len() - 1].0 + 1,
            },
            // Whoever leads the first range is the deadlock detector.
            Command::WaitsFor { .. } => Span::of(0),
        }
    }

    /// The timestamp at which it reads, if that is all that it does.
    pub fn read_timestamp(&self) -> Option<Timestamp> {
        match self {
            Command::Get { at, .. } | Command::Scan { at, .. } => Some(*at),
            Command::Refresh { to, .. } => Some(*to),
            _ => None,
        }
    }
}

impl Change {
    pub fn content(&self) -> Content {
        match self {
            Change::Set(value) => Content::of(value),
            Change::Lock => Content::UNCHANGED,
        }
    }

    pub fn value(&self) -> Option<&Value> {
        match self {
            Change::Set(value) => Some(value),
            Change::Lock => None,
        }
    }
}

impl Timing {
    /// The least timestamp above every read, unless the transaction cannot move that far.
    pub fn least_commit(self) -> Option<Timestamp> {
        let pushed = self.pinned && self.last_read > self.floor;
        (!pushed).then(|| self.floor.max(self.last_read).next())
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Command::Get { key, at } => write!(f, "Get(key {key} at {at})"),
            Command::Scan { span, at } => write!(f, "Scan({span:?} at {at})"),
            Command::Refresh { span, start, to } => write!(f, "Refresh({start}, {span:?} to {to})"),
            Command::Prewrite(it) => {
                let name = it.timing.map_or("Prewrite", |_| "AsyncPrewrite");
                let Holder { start, primary, .. } = it.holder;
                let (key, change) = (it.key, &it.change);
                write!(
                    f,
                    "{name}({start}, key {key}: {change:?}, primary {primary})"
                )
            }
            Command::Commit { key, start, commit } => {
                write!(f, "Commit({start}, key {key} at {commit})")
            }
            Command::Rollback { key, start } => write!(f, "Rollback({start}, key {key})"),
            Command::CheckStatus { primary, start, .. } => {
                write!(f, "CheckStatus({start}, primary {primary})")
            }
            Command::Heartbeat(it) => write!(f, "Heartbeat({}, primary {})", it.start, it.primary),
            Command::Seal { key, start } => write!(f, "Seal({start}, key {key})"),
            Command::OnePhase(it) => write!(f, "OnePhase({}, {:?})", it.start, it.changes),
            Command::Lock { key, holder, .. } => write!(f, "Lock({}, key {key})", holder.start),
            Command::WaitsFor { waiter, holder } => write!(f, "WaitsFor({waiter}, {holder})"),
            Command::Fence { span, safe_point } => write!(f, "Fence({span:?} below {safe_point})"),
            Command::Collect { span, safe_point } => {
                write!(f, "Collect({span:?} below {safe_point})")
            }
        }
    }
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Change::Set(Value::Nil) => f.write_str("delete"),
            Change::Set(value) => write!(f, "put {value}"),
            Change::Lock => f.write_str("lock"),
        }
    }
}

impl fmt::Debug for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key {} by {}", self.key, self.holder.start)
    }
}

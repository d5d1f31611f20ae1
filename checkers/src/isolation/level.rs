//! Isolation levels: what a transaction may see of others, and which order of time they respect.

use std::fmt;

/// An isolation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// The anomalies that it forbids.
    pub base: Base,
    /// The order that transactions must also keep.
    pub order: Order,
}

/// Each forbids what the one before does, and more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    /// Forbids G0.
    ReadUncommitted,
    /// Forbids G1 too.
    ReadCommitted,
    /// Forbids every cycle that does not have two anti-dependencies in a row.
    SnapshotIsolation,
    /// Adya's, which forbids G2-item. With no predicate reads it is the same as serializable.
    RepeatableRead,
    /// Forbids every cycle.
    Serializable,
}

/// Each keeps the order of the one before, and more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// Any order will do.
    Any,
    /// A transaction follows those that its process committed before.
    Process,
    /// A transaction follows all that were acknowledged before it began.
    RealTime,
}

impl Level {
    /// Every level by name, the strongest first.
    pub const ALL: [(&'static str, Level); 15] = {
        use {Base::*, Order::*};
        const fn level(base: Base, order: Order) -> Level {
            Level { base, order }
        }
        [
            ("strict-serializable", level(Serializable, RealTime)),
            ("strong-session-serializable", level(Serializable, Process)),
            ("serializable", level(Serializable, Any)),
            ("strong-repeatable-read", level(RepeatableRead, RealTime)),
            (
                "strong-session-repeatable-read",
                level(RepeatableRead, Process),
            ),
            ("repeatable-read", level(RepeatableRead, Any)),
            (
                "strong-snapshot-isolation",
                level(SnapshotIsolation, RealTime),
            ),
            (
                "strong-session-snapshot-isolation",
                level(SnapshotIsolation, Process),
            ),
            ("snapshot-isolation", level(SnapshotIsolation, Any)),
            ("strong-read-committed", level(ReadCommitted, RealTime)),
            (
                "strong-session-read-committed",
                level(ReadCommitted, Process),
            ),
            ("read-committed", level(ReadCommitted, Any)),
            ("strong-read-uncommitted", level(ReadUncommitted, RealTime)),
            (
                "strong-session-read-uncommitted",
                level(ReadUncommitted, Process),
            ),
            ("read-uncommitted", level(ReadUncommitted, Any)),
        ]
    };

    /// Whether a transaction reads from one state, which makes anti-dependencies count.
    pub(super) fn has_snapshots(self) -> bool {
        self.base >= Base::SnapshotIsolation
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = Level::ALL.iter().find(|(_, level)| level == self);
        f.write_str(named.map_or("", |(name, _)| name))
    }
}

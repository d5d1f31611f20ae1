//! The identifiers of a replicated log.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::NodeId;

/// A log index, counted from one.
pub type Index = u64;

/// A Raft group. Groups are numbered densely from zero.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Group(pub u32);

/// A Raft term.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Term(pub u64);

/// Identifies an entry, and so the log up to it. Positions are ordered by Raft's up-to-date rule.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    /// The term of the leader that created the entry.
    pub term: Term,
    /// Its index.
    pub index: Index,
}

/// The identity under which a member of a group votes and acknowledges. It is never reused.
#[derive(Clone, Copy, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct Replica {
    /// The number of its server.
    pub server: u16,
    /// Increases with each member that the group adds.
    pub serial: u16,
    /// Changes when the server discards its disk.
    pub disk: u32,
}

impl Replica {
    /// The replica's server.
    pub fn node(self) -> NodeId {
        NodeId::server(self.server)
    }

    /// Packs the fields into one word, because replicas are compared and hashed for most events.
    #[inline]
    fn to_u64(self) -> u64 {
        u64::from(self.disk) << 32 | u64::from(self.serial) << 16 | u64::from(self.server)
    }
}

impl PartialEq for Replica {
    #[inline]
    fn eq(&self, other: &Replica) -> bool {
        self.to_u64() == other.to_u64()
    }
}

impl Hash for Replica {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.to_u64());
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "g{}", self.0)
    }
}

impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{}", self.0)
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:?}", self.index, self.term)
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.node(), self.serial)
    }
}

//! Snapshots of the state machine, which replace a prefix of the log.

use std::rc::Rc;

use seedfall_contract::observation::replication::{Position, Replica};
use serde::{Deserialize, Serialize};

use super::Membership;

/// Identifies the log prefix that a state machine has applied.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SnapshotMetadata {
    /// The last entry of the prefix.
    pub position: Position,
    /// A hash of all entries of the prefix.
    pub log_hash: u64,
    /// The last membership in the prefix.
    pub membership: Rc<Membership>,
}

impl SnapshotMetadata {
    /// The metadata of a state machine that has applied no entry.
    pub fn new(position: Position, membership: Rc<Membership>) -> SnapshotMetadata {
        SnapshotMetadata {
            position,
            log_hash: 0,
            membership,
        }
    }
}

pub(crate) struct Snapshot {
    pub metadata: SnapshotMetadata,
    /// The encoded state machine, which Raft does not interpret.
    pub data: Rc<[u8]>,
}

/// What a step requires of the state machine's owner.
pub(crate) enum SnapshotRequest {
    /// Send a snapshot to this follower, which needs entries that were compacted.
    Send(Replica),
    /// Write this snapshot in the same batch as the step's writes, and load it once it is durable.
    Install(Rc<Snapshot>),
}

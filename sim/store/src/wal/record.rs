//! The records of the write-ahead log. Replaying them in order gives a server's durable state.

use std::borrow::Cow;

use seedfall_contract::observation::replication::{Group, Index, Position, Replica, Term};
use serde::{Deserialize, Serialize, Serializer};

use crate::entry::Payload;
use crate::raft::{HardState, SnapshotMetadata};

#[derive(Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    /// The disk's identity, and whether groups still lack replicas that an earlier disk held.
    Disk { disk_id: u32, is_rebuilding: bool },
    /// A change to this server's replica of a group.
    Replica(Group, #[serde(borrow)] Change<'a>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Change<'a> {
    /// An uninitialised replica replaces any existing one.
    Create(Replica),
    /// The replica is deleted, and none may be created with this serial number or a lower one.
    Tombstone(u16),
    HardState(HardState),
    /// Adds an entry to the end of the log.
    Append(Term, Cow<'a, Payload>),
    /// Removes the entries after this index.
    Truncate(Index),
    /// Removes the entries up to and including this index.
    Compact(Index),
    /// Removes all entries. The log continues after this position.
    Reset(Position),
    /// The encoded state machine of a checkpoint.
    CheckpointData(#[serde(serialize_with = "serialize_bytes")] &'a [u8]),
    CheckpointMetadata(SnapshotMetadata),
}

/// Copies the whole slice at once, where serde's default would visit each byte.
fn serialize_bytes<S: Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

impl Record<'_> {
    /// Decodes the records of a batch whose checksum has been verified.
    pub fn decode_batch(mut batch: &[u8]) -> impl Iterator<Item = Record<'_>> {
        std::iter::from_fn(move || {
            (!batch.is_empty()).then(|| {
                let (record, rest) = postcard::take_from_bytes(batch)
                    .expect("a batch with a valid checksum is decodable");
                batch = rest;
                record
            })
        })
    }
}

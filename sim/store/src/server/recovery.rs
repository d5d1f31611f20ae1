//! Recovery of a server's state from its write-ahead log.

use std::rc::Rc;

use seedfall_contract::observation::replication::{Group, Replica};

use super::rebuild::Rebuild;
use super::replicas::{ReplicaTable, Slot};
use crate::context::ServerContext;
use crate::entry::Entry;
use crate::raft::{HardState, Log, Snapshot, SnapshotMetadata};
use crate::range::Range;
use crate::wal::{Change, FileScan, Record, Tail};

/// The state of one group after the records replayed so far.
#[derive(Default)]
struct RecoveredSlot<'a> {
    id: Option<Replica>,
    tombstone: u16,
    hard_state: HardState,
    log: Log<Rc<Entry>>,
    checkpoint_metadata: Option<SnapshotMetadata>,
    checkpoint_data: Option<&'a [u8]>,
}

impl<'a> RecoveredSlot<'a> {
    fn apply_change(&mut self, group: Group, change: Change<'a>) {
        let make_empty = |id, tombstone| RecoveredSlot {
            id,
            tombstone,
            ..RecoveredSlot::default()
        };
        match change {
            Change::Create(id) => *self = make_empty(Some(id), self.tombstone),
            Change::Tombstone(serial) => *self = make_empty(None, serial),
            Change::HardState(hard_state) => self.hard_state = hard_state,
            Change::Append(term, payload) => {
                (self.log).append(Entry::new(group, term, payload.into_owned()));
            }
            Change::Truncate(index) => self.log.truncate(index),
            Change::Compact(index) => self.log.compact(index),
            Change::Reset(start) => self.log.reset(start),
            Change::CheckpointData(data) => self.checkpoint_data = Some(data),
            Change::CheckpointMetadata(metadata) => self.checkpoint_metadata = Some(metadata),
        }
    }

    fn into_slot(self, group: Group, cx: &mut ServerContext) -> Slot {
        let checkpoint = self.checkpoint_metadata.zip(self.checkpoint_data);
        let checkpoint = checkpoint.map(|(metadata, data)| Snapshot {
            metadata,
            data: data.into(),
        });
        let restore = |id| Range::restore(group, id, self.hard_state, self.log, checkpoint, cx);
        Slot {
            range: self.id.map(restore).map(Box::new),
            tombstone: self.tombstone,
        }
    }
}

/// Replays `file`, the contents of the write-ahead log, and sets `cx.disk_id`.
pub(super) fn recover_state(file: &[u8], cx: &mut ServerContext) -> (ReplicaTable, Rebuild) {
    let scan = FileScan::new(file);
    if scan.has_used_mirror {
        cx.probe("batch-restored-from-mirror");
    }
    match scan.tail {
        // The unreadable records may include votes and acknowledged entries.
        Tail::Corrupted
            if scan.batches.is_empty() || !cx.mutated("mid-log-damage-taken-for-end") =>
        {
            return (ReplicaTable::new_empty(cx), Rebuild::discard_disk(cx));
        }
        Tail::Corrupted | Tail::Torn => cx.probe("torn-tail-trimmed"),
        Tail::Empty => {}
    }
    let mut slots = Vec::new();
    slots.resize_with(cx.config.layout.max_group_count(), RecoveredSlot::default);
    let mut rebuild = Rebuild::Inactive;
    for record in scan.batches.into_iter().flat_map(Record::decode_batch) {
        match record {
            Record::Disk {
                disk_id,
                is_rebuilding,
            } => {
                cx.disk_id = disk_id;
                rebuild = match is_rebuilding {
                    true => Rebuild::start_polling(cx),
                    false => Rebuild::Inactive,
                };
            }
            Record::Replica(group, change) => slots[group.0 as usize].apply_change(group, change),
        }
    }
    let slots = (0..).map(Group).zip(slots);
    let replicas = slots.map(|(group, slot)| slot.into_slot(group, cx));
    (replicas.collect(), rebuild)
}

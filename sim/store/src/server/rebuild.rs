//! Rebuilding a server whose disk was corrupted.
//!
//! A server that has lost synced records cannot know what it acknowledged, so it discards them all
//! and takes a new disk identity. To Raft, its old replicas have crashed permanently. Each leader
//! learns this from the response to its next heartbeat, removes the lost member and adds a new one.
//! The server polls until every group has done so, because only then can the cluster tolerate the
//! loss of another disk.

use seedfall_contract::observation::replication::{DiskWiped, Group};

use crate::context::ServerContext;
use crate::layout::ORACLE;
use crate::machine::Span;
use crate::raft::Lsn;
use crate::wal::Record;

pub(super) enum Rebuild {
    Inactive,
    /// For every possible group, whether it is known to be repaired.
    Polling(Vec<bool>),
    /// All groups are repaired, and the record of that is durable once this LSN is synced.
    Finishing(Lsn),
}

impl Rebuild {
    /// Gives the server a new disk identity, and starts a rebuild.
    pub fn discard_disk(cx: &mut ServerContext) -> Rebuild {
        cx.probe("disk-wiped");
        cx.observe(DiskWiped);
        cx.disk_id = 1 + cx.random_below(u32::MAX.into()) as u32;
        Rebuild::start_polling(cx)
    }

    pub fn start_polling(cx: &ServerContext) -> Rebuild {
        Rebuild::Polling(vec![false; cx.config.layout.max_group_count()])
    }

    pub fn is_polling(&self) -> bool {
        matches!(self, Rebuild::Polling(_))
    }

    /// Handles a leader's report that `group`, which holds `span`, is repaired.
    #[cold]
    pub fn on_group_repaired(&mut self, group: Group, span: Span, cx: &mut ServerContext) {
        let Rebuild::Polling(is_repaired) = self else {
            return;
        };
        match group {
            ORACLE => is_repaired[0] = true,
            _ => is_repaired[cx.config.layout.get_groups_within(span)].fill(true),
        }
        if !is_repaired.contains(&false) {
            *self = Rebuild::Finishing(write_disk_record(false, cx));
        }
    }

    #[inline]
    pub fn on_synced(&mut self, cx: &ServerContext) {
        if matches!(*self, Rebuild::Finishing(lsn) if cx.wal.is_synced(lsn)) {
            *self = Rebuild::Inactive;
            cx.probe("disk-rebuilt");
            cx.disk().rebuilt();
        }
    }
}

pub(super) fn write_disk_record(is_rebuilding: bool, cx: &mut ServerContext) -> Lsn {
    cx.wal.write(&Record::Disk {
        disk_id: cx.disk_id,
        is_rebuilding,
    })
}

//! Checkpoints: a range's whole state in the write-ahead log, which allows log compaction.
//!
//! A checkpoint's data, its metadata and the compaction share one batch. The snapshot that a leader
//! sends to a follower is its latest checkpoint.

use std::rc::Rc;

use seedfall_contract::observation::replication::Replica;

use super::state::ReplicaState;
use crate::context::ServerContext;
use crate::raft::{Lsn, Snapshot};
use crate::wal::Change;

/// A large state is checkpointed less often: at most this many bytes are written per log entry.
const MAX_BYTES_PER_ENTRY: u64 = 128;

#[derive(Default)]
pub(super) struct Checkpointer {
    /// The last checkpoint written. An uninitialised replica has none.
    latest: Option<Rc<Snapshot>>,
    /// Set while `latest` is a received snapshot, which replaces the state once this LSN is synced.
    install_lsn: Option<Lsn>,
}

impl Checkpointer {
    /// Loads a checkpoint that recovery read from disk.
    pub fn restore(
        checkpoint: Snapshot,
        replica: &mut ReplicaState,
        cx: &ServerContext,
    ) -> Checkpointer {
        replica.applied = checkpoint.metadata.clone();
        load_state(&checkpoint, replica, cx);
        Checkpointer {
            latest: Some(Rc::new(checkpoint)),
            install_lsn: None,
        }
    }

    pub fn has_checkpoint(&self) -> bool {
        self.latest.is_some()
    }

    /// While this is true, the replica's applied metadata is ahead of its state.
    #[inline]
    pub fn is_installing(&self) -> bool {
        self.install_lsn.is_some()
    }

    #[inline]
    pub fn checkpoint_if_due(&mut self, replica: &mut ReplicaState, cx: &mut ServerContext) {
        let (Some(latest), None) = (&self.latest, self.install_lsn) else {
            return;
        };
        let min_entry_count = cx.config.checkpoint_entries;
        let entry_count = replica.applied_index() - latest.metadata.position.index;
        if entry_count < min_entry_count.max(latest.data.len() as u64 / MAX_BYTES_PER_ENTRY) {
            return;
        }
        // The newest entries are kept, so that a follower that lags slightly needs no snapshot.
        let compact_index = replica.applied_index() - min_entry_count / 2;
        // The compaction must not become durable before the checkpoint that replaces the entries.
        if cx.mutated("log-compacted-before-state-sync") {
            replica.raft.compact_log(compact_index, cx);
            cx.wal.end_batch();
        }
        self.take_checkpoint(replica, cx);
        replica.raft.compact_log(compact_index, cx);
    }

    #[cold]
    pub fn take_checkpoint(&mut self, replica: &mut ReplicaState, cx: &mut ServerContext) {
        let capacity = self.latest.as_ref().map_or(0, |it| 2 * it.data.len());
        let data = postcard::to_extend(&replica.state, Vec::with_capacity(capacity));
        let data = data.expect("the state is serialisable").into();
        let metadata = replica.applied.clone();
        replica.raft.on_snapshot_taken(&metadata);
        self.write_checkpoint(Rc::new(Snapshot { metadata, data }), replica, cx);
    }

    /// Writes the latest checkpoint again, for a new file.
    pub fn write_image(&mut self, replica: &ReplicaState, cx: &mut ServerContext) {
        if let Some(latest) = self.latest.clone() {
            self.write_checkpoint(latest, replica, cx);
        }
    }

    fn write_checkpoint(
        &mut self,
        checkpoint: Rc<Snapshot>,
        replica: &ReplicaState,
        cx: &mut ServerContext,
    ) -> Lsn {
        let (group, metadata) = (replica.raft.group(), &checkpoint.metadata);
        cx.write_change(group, Change::CheckpointMetadata(metadata.clone()));
        // With new metadata and old data, recovery would skip the entries between the two.
        let is_older = |latest: &Rc<Snapshot>| latest.metadata.position < metadata.position;
        if self.latest.as_ref().is_some_and(is_older)
            && cx.mutated("applied-index-saved-before-data")
        {
            cx.wal.end_batch();
        }
        let lsn = cx.write_change(group, Change::CheckpointData(&checkpoint.data));
        self.latest = Some(checkpoint);
        lsn
    }

    #[cold]
    pub fn send_snapshot(
        &mut self,
        to: Replica,
        replica: &mut ReplicaState,
        cx: &mut ServerContext,
    ) {
        if self.is_installing() {
            return;
        }
        // The snapshot's metadata covers every applied entry, so its data must too.
        let is_outdated = |it: &Rc<Snapshot>| it.metadata.position < replica.applied.position;
        if self.latest.as_ref().is_some_and(is_outdated)
            && !cx.mutated("snapshot-omits-buffered-applies")
        {
            self.take_checkpoint(replica, cx);
        }
        if let Some(latest) = &self.latest {
            let (metadata, data) = (replica.applied.clone(), Rc::clone(&latest.data));
            let snapshot = Rc::new(Snapshot { metadata, data });
            (replica.raft.as_leader(cx.now)).send_snapshot(to, snapshot, cx);
        }
    }

    #[cold]
    pub fn start_install(
        &mut self,
        snapshot: Rc<Snapshot>,
        replica: &mut ReplicaState,
        cx: &mut ServerContext,
    ) {
        cx.probe("snapshot-received");
        replica.applied = snapshot.metadata.clone();
        self.install_lsn = Some(self.write_checkpoint(snapshot, replica, cx));
    }

    /// Loads a received snapshot, if it has become durable.
    #[inline]
    pub fn finish_install(&mut self, replica: &mut ReplicaState, cx: &ServerContext) {
        if (self.install_lsn.take_if(|lsn| cx.wal.is_synced(*lsn))).is_some()
            && let Some(snapshot) = &self.latest
        {
            cx.probe("snapshot-installed");
            load_state(snapshot, replica, cx);
        }
    }
}

#[cold]
fn load_state(checkpoint: &Snapshot, replica: &mut ReplicaState, cx: &ServerContext) {
    replica.state = postcard::from_bytes(&checkpoint.data).expect("a checkpoint is decodable");
    replica.report_applied(cx);
}

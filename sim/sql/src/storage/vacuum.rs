//! Removes the row versions that no snapshot can see.
//!
//! Versions are listed as tsuccessor transactions end, so the cost is in the garbage and not in the
//! table, and each chain is always cut from its old end.

use std::collections::VecDeque;

use super::{Snapshot, Status, Tid, Xid};
use crate::Session;
use crate::locking::Target;
use crate::schema::TableId;
use crate::state::State;

/// A version that this transaction either deleted and committed, or made and aborted.
#[derive(Clone, Copy)]
pub struct Dead {
    pub table: TableId,
    pub tid: Tid,
    pub xid: Xid,
}

#[derive(Default)]
pub struct Garbage {
    pub queue: VecDeque<Dead>,
    /// How much the last vacuum had to leave.
    left: usize,
    /// Who has taken a snapshot, and after how many ends, oldest first. Some have since let go.
    snapshots: VecDeque<(Session, u64)>,
}

impl State {
    /// Gives a session's transaction a new snapshot, which holds back vacuum for as long as it is kept.
    pub fn take_snapshot(&mut self, session: Session) -> Snapshot {
        let snapshot = self.transactions.snapshot();
        self.transaction_mut(session).snapshot = None;
        self.oldest_snapshot();
        self.transaction_mut(session).snapshot = Some(snapshot);
        self.garbage.snapshots.push_back((session, snapshot.ends));
        snapshot
    }

    /// The oldest snapshot that is still kept. Those before it are forgotten.
    fn oldest_snapshot(&mut self) -> Option<Snapshot> {
        loop {
            let &(session, ends) = self.garbage.snapshots.front()?;
            let own = self.sessions.get(session.0 as usize);
            match own.and_then(|it| it.transaction.snapshot) {
                Some(snapshot) if snapshot.ends == ends => return Some(snapshot),
                _ => self.garbage.snapshots.pop_front(),
            };
        }
    }

    /// Whether no snapshot can see any version of the chain at `root`, by the xmin horizon.
    pub fn is_chain_dead(&mut self, table: TableId, root: Tid) -> bool {
        let horizon = self
            .oldest_snapshot()
            .unwrap_or(self.transactions.snapshot())
            .xmin;
        self.tables[table as usize].heap.chain(root).all(|(_, it)| {
            self.transactions.is(it.xmin, Status::Aborted)
                || (it.updater < horizon && self.transactions.is(it.updater, Status::Committed))
        })
    }

    pub fn vacuum_if_due(&mut self) {
        if self.garbage.queue.len() >= self.garbage.left + self.config.vacuum_threshold as usize {
            self.vacuum();
        }
    }

    /// Tries to make room beside a version, as PostgreSQL prunes a page that is full.
    pub fn prune(&mut self, table: TableId, tid: Tid) {
        let heap = &self.tables[table as usize].heap;
        if self.garbage.queue.len() > self.garbage.left
            && heap.find_free_tid_in(heap.page(tid)).is_none()
        {
            self.vacuum();
        }
    }

    pub fn vacuum(&mut self) {
        let oldest = self
            .oldest_snapshot()
            .unwrap_or(self.transactions.snapshot());
        while let Some(&dead) = self.garbage.queue.front() {
            if !self.transactions.had_ended(dead.xid, oldest)
                && !self.mutated("vacuum-ignores-snapshots")
            {
                break;
            }
            self.garbage.queue.pop_front();
            self.remove(dead);
        }
        self.garbage.left = self.garbage.queue.len();
    }

    fn remove(&mut self, Dead { table, tid, xid }: Dead) {
        let committed = self.transactions.is(xid, Status::Committed);
        let stored = &mut self.tables[table as usize];
        let is_dead = |it: &&super::Version| xid == if committed { it.updater } else { it.xmin };
        let Some(version) = stored.heap.get(tid).filter(is_dead) else {
            return;
        };
        let (root, row) = (version.root, version.row.clone());
        let successor = stored
            .heap
            .successor(version)
            .filter(|(_, it)| committed && it.root == root);
        let successor = successor.map(|(tid, _)| tid);
        stored.heap.free(tid);
        if let Some(successor) = successor {
            return stored.heap.redirect(root, successor);
        }
        if !committed && root != tid {
            return;
        }
        stored.heap.free(root);
        for index in 0..stored.indexes.len() {
            let stored_index = &mut self.tables[table as usize].indexes[index];
            // A row on which an index expression fails was never entered.
            let entry = stored_index.build_entry(&row).ok().flatten();
            if let Some(pages) = entry.and_then(|it| stored_index.remove(&it, root)) {
                self.probe("index-page-merged");
                self.ssi
                    .copy_locks(pages.map(|page| Target::index_page(table, index, page)));
            }
        }
    }
}

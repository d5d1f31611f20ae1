//! Writes versions and index entries, after PostgreSQL's `heapam.c` and `nbtinsert.c`.
//!
//! A unique check uses no snapshot. It looks at the index as it is, and waits for any transaction
//! that is inserting or deleting the same key.

use smallvec::SmallVec;

use super::Backend;
use crate::Session;
use crate::error::{Fallible, SqlError, raise};
use crate::locking::{Mode, RowId, Target};
use crate::schema::{Index, Table, TableId};
use crate::state::{Change, State};
use crate::storage::{Holder, NO_XID, Status, Tid, Version, Xid};
use crate::syntax::definition_tree::Deferral;
use crate::types::Row;

/// Raises 40001 for a concurrent `change`, which is "update" or "delete".
pub fn raise_concurrent_change<T>(change: &str) -> Fallible<T> {
    raise(
        "40001",
        format!("could not serialize access due to concurrent {change}"),
    )
}

pub fn build_duplicate_key_error(index: &Index) -> SqlError {
    SqlError::new(
        "23505",
        format!(
            "duplicate key value violates unique constraint \"{}\"",
            index.name
        ),
    )
}

/// Which row has a key of a unique index.
#[derive(PartialEq, Eq)]
enum KeyOwner {
    None,
    Row(Tid),
    /// That depends on how this transaction ends.
    InProgress(Xid),
}

impl State {
    fn record_write(&mut self, session: Session, target: Target) -> Fallible<()> {
        let own = &self.sessions[session.0 as usize].transaction;
        own.serial.map_or(Ok(()), |writer| {
            self.ssi.write(writer, target, !own.savepoints.is_empty())
        })
    }

    /// Checks for a serialization conflict on the page of the index at `position` that holds `entry`.
    /// It precedes a duplicate key error, so that a duplicate which SSI can explain is retried.
    pub fn record_index_write(
        &mut self,
        session: Session,
        (table, position): (TableId, usize),
        entry: &Row,
        tid: Tid,
    ) -> Fallible<()> {
        if self.transaction(session).serial.is_none() {
            return Ok(());
        }
        let page = self.tables[table as usize].indexes[position].page_for(entry, tid);
        self.record_write(session, Target::index_page(table, position, page))
    }

    /// Finds the owner of the key of `entry` in the index at `position`, other than the chain at
    /// `excluded_root`.
    fn find_key_owner(
        &self,
        session: Session,
        table: TableId,
        position: usize,
        entry: &Row,
        excluded_root: Option<Tid>,
    ) -> KeyOwner {
        let (stored, own_xid) = (&self.tables[table as usize], self.transaction(session).xid);
        let get_status = |xid: Xid| match xid {
            NO_XID => Status::Aborted,
            _ if self.transactions.is_own(xid, own_xid) => Status::Committed,
            _ => self.transactions.entry(xid).status,
        };
        let roots = stored.indexes[position]
            .find_duplicates(entry)
            .into_iter()
            .filter(|it| Some(*it) != excluded_root);
        for (tid, version) in roots.flat_map(|it| stored.heap.chain(it)) {
            match (get_status(version.xmin), get_status(version.updater)) {
                (Status::Running, _) if self.mutated("unique-check-ignores-running") => {}
                (Status::Running, _) => return KeyOwner::InProgress(version.xmin),
                (Status::Committed, Status::Running) => {
                    return KeyOwner::InProgress(version.updater);
                }
                (Status::Committed, Status::Aborted | Status::Unlocked) => {
                    return KeyOwner::Row(tid);
                }
                _ => {}
            }
        }
        KeyOwner::None
    }

    /// Adds a new row, or else the successor of `old`. Also returns whether the version is heap-only.
    fn add_version(
        &mut self,
        session: Session,
        table: &Table,
        row: &Row,
        old: Option<Tid>,
    ) -> (Tid, bool) {
        if let Some(old) = old {
            self.prune(table.id, old);
        }
        let xid = self.assign_current_xid(session);
        let own = &mut self.sessions[session.0 as usize].transaction;
        let heap = &mut self.tables[table.id as usize].heap;
        let tid = heap.find_free_tid(old);
        let mut version = Version::new(row.clone(), xid, own.command, tid);
        let is_same_page = old.is_some_and(|it| heap.page(it) == heap.page(tid));
        if let Some(old) = old.and_then(|it| heap.get_mut(it)) {
            old.next = Some(tid);
            let mut indexed_columns = table
                .live_indexes()
                .flat_map(|(_, it)| &it.referenced_columns);
            if is_same_page && indexed_columns.all(|it| old.row[*it] == row[*it]) {
                version.root = old.root;
            }
            // The locks of other transactions can only be KEY SHARE. Those of this one's outer
            // subtransactions are carried over unchanged.
            let lockers = old.holders.iter().filter(|it| it.xid != xid);
            version.holders.extend(lockers.map(
                |it| match self.transactions.is_own(it.xid, own.xid) {
                    true => *it,
                    false => Holder {
                        mode: Mode::KeyShare,
                        ..*it
                    },
                },
            ));
        }
        let is_heap_only = version.root != tid;
        heap.put(tid, version);
        own.changes.push(Change::Added(
            RowId {
                table: table.id,
                tid,
            },
            xid,
        ));
        (tid, is_heap_only)
    }

    /// Marks a version, on which no other transaction has a conflicting lock, as deleted or about to be
    /// replaced.
    pub fn remove_version(&mut self, session: Session, row: RowId, mode: Mode) -> Fallible<()> {
        let page = self.tables[row.table as usize].heap.page(row.tid);
        self.record_write(session, Target::row(row.table, page, row.tid))?;
        let xid = self.assign_current_xid(session);
        let own = &mut self.sessions[session.0 as usize].transaction;
        if let Some(version) = self.tables[row.table as usize].heap.get_mut(row.tid) {
            version.hold(xid, mode, &self.transactions);
            (version.updater, version.cmax, version.next) = (xid, own.command, None);
            own.changes.push(Change::Removed(row, xid));
        }
        Ok(())
    }
}

impl Backend {
    /// Whether a change since the snapshot fails the transaction, in place of a re-check.
    pub fn first_updater_wins(&self) -> bool {
        let state = self.state();
        state.keeps_snapshot(self.session) && !state.mutated("second-updater-wins")
    }

    /// The row that has the key of `entry` in a unique index, once that is decided. Also returns
    /// whether it had to wait.
    pub async fn await_key_owner(
        &self,
        table: TableId,
        position: usize,
        entry: &Row,
        excluded_root: Option<Tid>,
    ) -> Fallible<(Option<Tid>, bool)> {
        let mut has_waited = false;
        loop {
            match self
                .with(|it| it.find_key_owner(self.session, table, position, entry, excluded_root))
            {
                KeyOwner::None => return Ok((None, has_waited)),
                KeyOwner::Row(tid) => return Ok((Some(tid), has_waited)),
                KeyOwner::InProgress(xid) => self.await_end(xid).await?,
            }
            has_waited = true;
        }
    }

    /// Stores a new row, or the successor of a version that has just been removed. Also returns the
    /// positions of the deferrable unique indexes in which it may be a duplicate.
    pub async fn store(
        &self,
        table: &Table,
        row: &Row,
        old: Option<Tid>,
    ) -> Fallible<(Tid, SmallVec<[usize; 1]>)> {
        let (session, mut unchecked_indexes) = (self.session, SmallVec::new());
        if old.is_none() {
            self.state()
                .record_write(session, Target::table(table.id))?;
        }
        let (tid, is_heap_only) = self.state().add_version(session, table, row, old);
        for (position, index) in table.live_indexes().filter(|_| !is_heap_only) {
            let Some(entry) =
                self.with(|it| it.tables[table.id as usize].indexes[position].build_entry(row))?
            else {
                continue;
            };
            let mut is_duplicate = false;
            if index.deferral == Deferral::NotDeferrable {
                is_duplicate = index.is_unique()
                    && self
                        .await_key_owner(table.id, position, &entry, None)
                        .await?
                        .0
                        .is_some();
            } else if self
                .state()
                .find_key_owner(session, table.id, position, &entry, None)
                != KeyOwner::None
            {
                unchecked_indexes.push(position);
            }
            let state = &mut *self.state();
            let to_target = |page| Target::index_page(table.id, position, page);
            state.record_index_write(session, (table.id, position), &entry, tid)?;
            if is_duplicate {
                return Err(build_duplicate_key_error(index));
            }
            if let Some(pages) =
                state.tables[table.id as usize].indexes[position].insert(entry, tid)
            {
                state.probe("index-page-split");
                if !state.mutated("page-split-drops-siread-locks") {
                    state.ssi.copy_locks(pages.map(to_target));
                }
            }
        }
        Ok((tid, unchecked_indexes))
    }
}

//! Row locks, after PostgreSQL's `heapam.c` and `README.tuplock`.
//!
//! A row's locks are written in the row. To wait for one is to wait for its holder's transaction,
//! after queueing in the lock manager for the right to be next. Whoever does not conflict with the
//! holders skips that queue, so a new KEY SHARE overtakes a waiting DELETE.

use smallvec::SmallVec;

use super::{Acquired, Mode, Request, Tag, WaitPolicy};
use crate::Session;
use crate::error::{Fallible, raise};
use crate::execute::{Action, Backend};
use crate::schema::TableId;
use crate::state::State;
use crate::storage::{Holder, NO_XID, Status, Tid, Version, Xid};

/// One version of a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RowId {
    pub table: TableId,
    pub tid: Tid,
}

/// What came of trying to lock or change a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowLockResult {
    Granted,
    /// The current statement, or a trigger that it fired, created or changed the version.
    SelfModified,
    Updated,
    Deleted,
    Skipped,
}

/// A version's header at one moment, which a waiter compares with what it finds on waking.
#[derive(PartialEq, Eq)]
struct Header {
    holders: SmallVec<[Holder; 2]>,
    updater: Xid,
    next: Option<Tid>,
}

impl Header {
    fn of(version: &Version) -> Header {
        Header {
            holders: version.holders.clone(),
            updater: version.updater,
            next: version.next,
        }
    }

    fn get_update_result(&self) -> RowLockResult {
        if self.next.is_some() {
            RowLockResult::Updated
        } else {
            RowLockResult::Deleted
        }
    }
}

impl State {
    /// The header of a version, or why this session's statement can have nothing to do with it.
    fn read_header(&self, session: Session, row: RowId) -> Result<Header, RowLockResult> {
        let own = self.transaction(session);
        match self.version(row) {
            None => Err(RowLockResult::Deleted),
            Some(it) if it.cmin >= own.command && self.transactions.is_own(it.xmin, own.xid) => {
                Err(RowLockResult::SelfModified)
            }
            Some(it) if self.transactions.is_own(it.updater, own.xid) => {
                Err(RowLockResult::SelfModified)
            }
            Some(it) => Ok(Header::of(it)),
        }
    }

    fn is_busy(&self, header: &Header) -> bool {
        header
            .holders
            .iter()
            .any(|it| self.transactions.is(it.xid, Status::Running))
    }

    fn is_replaced(&self, header: &Header) -> bool {
        self.transactions.is(header.updater, Status::Committed)
    }

    /// Whether another's lock, or its committed change, conflicts with this mode.
    fn has_conflict(&self, header: &Header, own: Xid, mode: Mode) -> bool {
        let stands = |xid| {
            self.transactions.is(xid, Status::Running)
                || (xid == header.updater && self.is_replaced(header))
        };
        let mut holders = header.holders.iter();
        holders.any(|it| self.is_conflicting(it, own, mode) && stands(it.xid))
    }

    /// Whether `holder` is outside the top-level transaction `own` and conflicts with `mode`.
    fn is_conflicting(&self, holder: &Holder, own: Xid, mode: Mode) -> bool {
        holder.mode.conflicts(mode) && !self.transactions.is_own(holder.xid, own)
    }

    /// The strongest lock that the top-level transaction `own` or its subtransactions hold.
    fn get_own_mode(&self, header: &Header, own: Xid) -> Option<Mode> {
        let holders = header.holders.iter();
        let own_holders = holders.filter(|it| self.transactions.is_own(it.xid, own));
        own_holders.map(|it| it.mode).max()
    }

    fn hold(&mut self, session: Session, row: RowId, mode: Mode) {
        let xid = self.assign_current_xid(session);
        self.transaction_mut(session).logged = true;
        if let Some(version) = self.tables[row.table as usize].heap.get_mut(row.tid) {
            version.hold(xid, mode, &self.transactions);
        }
    }
}

impl Backend {
    /// Waits until nobody else's lock stands in the way of updating or deleting a version.
    pub async fn await_writable(&self, row: RowId, mode: Mode) -> Fallible<RowLockResult> {
        self.state().assign_current_xid(self.session);
        let own = self.state().transaction(self.session).xid;
        let mut queued = false;
        let result = loop {
            let header = match self.state().read_header(self.session, row) {
                Ok(header) => header,
                Err(result) => break result,
            };
            let must_wait =
                self.with(|it| it.is_busy(&header) && it.has_conflict(&header, own, mode));
            if !must_wait {
                break if self.state().is_replaced(&header) {
                    header.get_update_result()
                } else {
                    RowLockResult::Granted
                };
            }
            if !queued && self.state().get_own_mode(&header, own).is_none() {
                queued = self.acquire_tuple_lock(row, mode, WaitPolicy::Wait).await?;
            }
            self.await_holders(&header, row, mode, WaitPolicy::Wait)
                .await?;
            // A KEY SHARE can outlast the update that it allowed, and keep the old version busy.
            let unchanged = self.state().read_header(self.session, row).as_ref() == Ok(&header);
            if unchanged && self.state().is_replaced(&header) {
                break header.get_update_result();
            }
        };
        self.release_tuple_lock(queued, row, mode);
        Ok(result)
    }

    /// Locks one version. With `follow_updates`, a lock that an update in progress allows is also put on
    /// the versions that it has made.
    pub async fn lock_version(
        &self,
        row: RowId,
        mode: Mode,
        wait_policy: WaitPolicy,
        follow_updates: bool,
    ) -> Fallible<RowLockResult> {
        let own = self.state().transaction(self.session).xid;
        let mut queued = false;
        let result = loop {
            let header = match self.state().read_header(self.session, row) {
                Ok(header) => header,
                Err(result) => break result,
            };
            let held = self.state().get_own_mode(&header, own);
            let (busy, replaced) = self.with(|it| (it.is_busy(&header), it.is_replaced(&header)));
            if held >= Some(mode) {
                // A second entry, for the current subtransaction, would add nothing.
                self.release_tuple_lock(queued, row, mode);
                return Ok(RowLockResult::Granted);
            }
            if !(busy || replaced) {
                break RowLockResult::Granted;
            }
            // For the shared modes PostgreSQL trusts the header's bits, which an ended holder leaves set.
            let must_wait = match mode {
                Mode::KeyShare | Mode::Share => {
                    header.holders.iter().any(|it| it.mode.conflicts(mode))
                }
                Mode::NoKeyExclusive | Mode::Exclusive => {
                    self.state().has_conflict(&header, own, mode)
                }
            };
            if must_wait && !busy {
                break header.get_update_result();
            }
            if must_wait {
                if !queued && held.is_none() {
                    queued = self.acquire_tuple_lock(row, mode, wait_policy).await?;
                }
                if !((queued || held.is_some())
                    && self.await_holders(&header, row, mode, wait_policy).await?)
                {
                    break RowLockResult::Skipped;
                }
            }
            if follow_updates && header.next.is_some() {
                match self.lock_successors(row, &header, mode).await? {
                    RowLockResult::Granted => {}
                    other => break other,
                }
            }
            if self.state().read_header(self.session, row).as_ref() == Ok(&header) {
                break if must_wait && self.state().is_replaced(&header) {
                    header.get_update_result()
                } else {
                    RowLockResult::Granted
                };
            }
        };
        if result == RowLockResult::Granted {
            self.state().hold(self.session, row, mode);
        }
        self.release_tuple_lock(queued, row, mode);
        Ok(result)
    }

    /// Locks the newest version of a row that has been updated, and moves `row` there.
    pub async fn lock_latest_version(
        &self,
        row: &mut RowId,
        mode: Mode,
        wait_policy: WaitPolicy,
        follow_updates: bool,
    ) -> Fallible<RowLockResult> {
        // It has left the row's queue, so the next in that queue may get to the new version first.
        let old = self.with(|it| it.version(*row).map(|it| it.row.clone()));
        self.step(Action::Lock(row.table, old.unwrap_or_default(), mode))
            .await;
        loop {
            let Some((tid, updater, status)) = self.with(|state| {
                let (tid, next) = state.tables[row.table as usize]
                    .heap
                    .successor(state.version(*row)?)?;
                let own = state.transaction(self.session).xid;
                let other = next.updater != NO_XID && !state.transactions.is_own(next.updater, own);
                Some((
                    tid,
                    next.updater,
                    other.then(|| state.transactions.entry(next.updater).status),
                ))
            }) else {
                return Ok(RowLockResult::Deleted);
            };
            if status == Some(Status::Running) {
                // This wait takes no place in the row's queue.
                if !self.await_holder(updater, *row, wait_policy).await? {
                    return Ok(RowLockResult::Skipped);
                }
                continue;
            }
            row.tid = tid;
            if status != Some(Status::Committed) {
                match self
                    .lock_version(*row, mode, wait_policy, follow_updates)
                    .await?
                {
                    RowLockResult::Updated => {}
                    other => return Ok(other),
                }
            }
        }
    }

    async fn lock_successors(
        &self,
        row: RowId,
        header: &Header,
        mode: Mode,
    ) -> Fallible<RowLockResult> {
        let own = self.state().assign_xid(self.session);
        let (mut next, mut creator) = (header.next, header.updater);
        while let Some(row) = next.map(|tid| RowId { tid, ..row }) {
            let Some(header) = self.with(|state| {
                let aborted = state.transactions.is(creator, Status::Aborted);
                state
                    .version(row)
                    .filter(|it| it.xmin == creator && !aborted)
                    .map(Header::of)
            }) else {
                break;
            };
            // The first holder that is this transaction, or that conflicts with it, decides.
            let decisive_holder = self.with(|state| {
                header.holders.iter().find_map(|it| {
                    let is_own = state.transactions.is_own(it.xid, own);
                    let is_running = state.transactions.is(it.xid, Status::Running);
                    let is_active =
                        is_running || (it.xid == header.updater && state.is_replaced(&header));
                    (is_active && (is_own || it.mode.conflicts(mode)))
                        .then_some((it.xid, is_own, is_running))
                })
            });
            match decisive_holder {
                // PostgreSQL skips a version on which it holds any lock, even a weaker one.
                Some((_, true, _)) => {}
                Some((blocker, false, true)) => {
                    self.await_end(blocker).await?;
                    continue;
                }
                Some((_, false, false)) => return Ok(header.get_update_result()),
                None => self.state().hold(self.session, row, mode),
            }
            (next, creator) = (header.next, header.updater);
        }
        Ok(RowLockResult::Granted)
    }

    /// Takes the right to be next for a row, and says whether it got it.
    async fn acquire_tuple_lock(
        &self,
        row: RowId,
        mode: Mode,
        wait_policy: WaitPolicy,
    ) -> Fallible<bool> {
        let (tag, request) = (
            Tag::Row(row),
            Request::new(self.session, mode.to_tuple_lock_mode()),
        );
        if wait_policy == WaitPolicy::Wait {
            return self.lock(tag, request).await.map(|_| true);
        }
        let granted = self.state().locks.acquire(tag, request, false) == Acquired::Granted;
        if granted {
            Ok(true)
        } else {
            self.handle_unavailable_lock(row, wait_policy)
        }
    }

    fn release_tuple_lock(&self, queued: bool, row: RowId, mode: Mode) {
        if queued {
            self.state().locks.release(
                Tag::Row(row),
                Request::new(self.session, mode.to_tuple_lock_mode()),
            );
        }
    }

    /// Waits for each holder that conflicts, and says whether it did.
    async fn await_holders(
        &self,
        header: &Header,
        row: RowId,
        mode: Mode,
        wait_policy: WaitPolicy,
    ) -> Fallible<bool> {
        let own = self.state().transaction(self.session).xid;
        for holder in header
            .holders
            .iter()
            .filter(|it| self.state().is_conflicting(it, own, mode))
        {
            if !self.await_holder(holder.xid, row, wait_policy).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn await_holder(
        &self,
        holder: Xid,
        row: RowId,
        wait_policy: WaitPolicy,
    ) -> Fallible<bool> {
        if wait_policy != WaitPolicy::Wait && self.state().transactions.is(holder, Status::Running)
        {
            return self.handle_unavailable_lock(row, wait_policy);
        }
        self.await_end(holder).await.map(|()| true)
    }

    fn handle_unavailable_lock(&self, row: RowId, wait_policy: WaitPolicy) -> Fallible<bool> {
        if wait_policy == WaitPolicy::Skip {
            return Ok(false);
        }
        let state = self.state();
        let table = state.get_schema(self.session).get_table_name(row.table);
        raise(
            "55P03",
            format!("could not obtain lock on row in relation \"{table}\""),
        )
    }
}

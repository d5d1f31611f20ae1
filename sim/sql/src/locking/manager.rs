//! The lock manager, after PostgreSQL's `lock.c` and `proc.c`.
//!
//! Waiters queue in order of arrival, and it is the releaser who grants them their locks.
//!
//! The three weakest relation locks, which every statement takes, do not conflict with each other.
//! They use a fast path: a list in the session, moved to the shared table only when some session
//! requests a stronger mode on that relation.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Hold, LockMode, RowId};
use crate::Session;
use crate::schema::{SequenceId, TableId};
use crate::storage::Xid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RelationId {
    Table(TableId),
    Sequence(SequenceId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    Relation(RelationId),
    /// Held by a transaction while it runs. It is entered only when someone has to wait for it.
    Transaction(Xid),
    /// The right to be next for a row.
    Row(RowId),
    /// With the number of arguments that named it, since the two forms do not overlap.
    Advisory(i64, u8),
    /// The right to run, when transactions run one at a time.
    Turn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub session: Session,
    pub mode: LockMode,
    pub hold: Hold,
}

impl Request {
    pub fn new(session: Session, mode: LockMode) -> Request {
        Request {
            session,
            mode,
            hold: Hold::Transaction,
        }
    }

    pub(super) fn conflicts(&self, other: &Request) -> bool {
        self.session != other.session && self.mode.conflicts(other.mode)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acquired {
    Granted,
    Queued,
    NotAvailable,
    /// It would wait for a waiter that waits for it.
    Deadlock,
}

#[derive(Default)]
pub(super) struct Lock {
    pub holders: SmallVec<[Request; 2]>,
    pub queue: VecDeque<Request>,
}

impl Lock {
    fn has_conflicting_holder(&self, request: &Request) -> bool {
        self.holders.iter().any(|it| it.conflicts(request))
    }

    fn blocks_waiter(&self, holder: Session, waiter: &Request) -> bool {
        self.holders
            .iter()
            .any(|it| it.session == holder && it.conflicts(waiter))
    }
}

#[derive(Clone, Copy)]
struct HeldLock {
    tag: Tag,
    request: Request,
    /// The owner's epoch when the lock was granted.
    epoch: u64,
}

#[derive(Default)]
struct Owner {
    /// One for each of its entries among the holders.
    held: Vec<HeldLock>,
    /// Weak relation locks that are not in the shared table, each with its epoch.
    fast_path: Vec<(RelationId, LockMode, u64)>,
    waiting: Option<Tag>,
    /// The number of savepoints that the session has created.
    epoch: u64,
}

impl Owner {
    fn add_lock(&mut self, tag: Tag, request: Request) {
        let epoch = self.epoch;
        self.held.push(HeldLock {
            tag,
            request,
            epoch,
        });
    }
}

#[derive(Default)]
pub struct Locks {
    pub(super) table: FxHashMap<Tag, Lock>,
    owners: Vec<Owner>,
    /// The relations that have an entry in `table`, and so bypass the fast path.
    contended_relations: Vec<RelationId>,
    /// The sessions whose waits have ended, for a driver to collect.
    pub woken: Vec<Session>,
}

fn get_owner(owners: &mut Vec<Owner>, session: Session) -> &mut Owner {
    let position = session.0 as usize;
    if owners.len() <= position {
        owners.resize_with(position + 1, Owner::default);
    }
    &mut owners[position]
}

impl Locks {
    #[inline]
    pub fn waiting(&self, session: Session) -> Option<Tag> {
        self.owners.get(session.0 as usize)?.waiting
    }

    pub fn holds_any(&self, session: Session) -> bool {
        self.owners
            .get(session.0 as usize)
            .is_some_and(|it| !it.held.is_empty())
    }

    /// Takes a relation lock by the fast path. Returns `false` if `acquire` must be used.
    #[inline]
    pub fn try_fast_path(
        &mut self,
        session: Session,
        relation: RelationId,
        mode: LockMode,
    ) -> bool {
        if mode > LockMode::RowExclusive || self.contended_relations.contains(&relation) {
            return false;
        }
        let owner = get_owner(&mut self.owners, session);
        if !owner
            .fast_path
            .iter()
            .any(|it| (it.0, it.1) == (relation, mode))
        {
            owner.fast_path.push((relation, mode, owner.epoch));
        }
        true
    }

    /// Moves every fast-path lock on `relation` to the shared table.
    fn transfer_fast_path_locks(&mut self, relation: RelationId) {
        if self.contended_relations.contains(&relation) {
            return;
        }
        self.contended_relations.push(relation);
        let tag = Tag::Relation(relation);
        let lock = self.table.entry(tag).or_default();
        for (session, owner) in (0..).map(Session).zip(&mut self.owners) {
            for (_, mode, epoch) in owner.fast_path.extract_if(.., |it| it.0 == relation) {
                let request = Request::new(session, mode);
                lock.holders.push(request);
                owner.held.push(HeldLock {
                    tag,
                    request,
                    epoch,
                });
            }
        }
    }

    pub fn acquire(&mut self, tag: Tag, request: Request, may_wait: bool) -> Acquired {
        if let Tag::Relation(relation) = tag {
            self.transfer_fast_path_locks(relation);
        }
        let lock = self.table.entry(tag).or_default();
        let owner = get_owner(&mut self.owners, request.session);
        if request.hold == Hold::Transaction && lock.holders.contains(&request) {
            return Acquired::Granted;
        }
        let is_free = |ahead: usize| {
            !lock.has_conflicting_holder(&request)
                && !lock
                    .queue
                    .iter()
                    .take(ahead)
                    .any(|it| it.conflicts(&request))
        };
        let again = lock
            .holders
            .iter()
            .any(|it| (it.session, it.mode) == (request.session, request.mode));
        if !again && !is_free(usize::MAX) {
            if !may_wait {
                return Acquired::NotAvailable;
            }
            // It goes ahead of the first waiter that it holds up itself.
            let position = lock
                .queue
                .iter()
                .position(|it| lock.blocks_waiter(request.session, it));
            if position.is_some_and(|it| lock.blocks_waiter(lock.queue[it].session, &request)) {
                return Acquired::Deadlock;
            }
            if !position.is_some_and(is_free) {
                lock.queue
                    .insert(position.unwrap_or(lock.queue.len()), request);
                owner.waiting = Some(tag);
                return Acquired::Queued;
            }
        }
        lock.holders.push(request);
        owner.add_lock(tag, request);
        Acquired::Granted
    }

    /// Releases one acquisition, and says whether there was one.
    pub fn release(&mut self, tag: Tag, request: Request) -> bool {
        let held = &mut get_owner(&mut self.owners, request.session).held;
        let Some(position) = held
            .iter()
            .rposition(|it| (it.tag, it.request) == (tag, request))
        else {
            return false;
        };
        held.remove(position);
        let holders = &mut self.table.get_mut(&tag).expect("it is held").holders;
        holders.remove(
            holders
                .iter()
                .position(|it| *it == request)
                .expect("it is held"),
        );
        self.grant(tag);
        true
    }

    pub fn release_all(&mut self, session: Session, hold: Hold) {
        if hold == Hold::Transaction {
            get_owner(&mut self.owners, session).fast_path.clear();
        }
        self.release_matching(session, |it| it.request.hold == hold);
    }

    /// Marks a savepoint, and returns the epoch to pass to `release_since`.
    pub fn begin_epoch(&mut self, session: Session) -> u64 {
        let owner = get_owner(&mut self.owners, session);
        owner.epoch += 1;
        owner.epoch
    }

    /// Releases the transaction-level locks granted in `epoch` or later. A lock on a transaction id
    /// is entered when its first waiter arrives, so its epoch is meaningless and it is skipped.
    pub fn release_since(&mut self, session: Session, epoch: u64) {
        get_owner(&mut self.owners, session)
            .fast_path
            .retain(|it| it.2 < epoch);
        self.release_matching(session, |it| {
            it.epoch >= epoch
                && it.request.hold == Hold::Transaction
                && !matches!(it.tag, Tag::Transaction(_))
        });
    }

    fn release_matching(&mut self, session: Session, predicate: impl Fn(&HeldLock) -> bool) {
        let find_last = |locks: &Locks| {
            let held = &locks.owners.get(session.0 as usize)?.held;
            held.iter().rfind(|it| predicate(it)).copied()
        };
        while let Some(lock) = find_last(self) {
            self.release(lock.tag, lock.request);
        }
    }

    /// Takes a session out of its queue, and says whether it was in one.
    pub fn stop_waiting(&mut self, session: Session) -> bool {
        let Some(tag) = get_owner(&mut self.owners, session).waiting.take() else {
            return false;
        };
        self.table
            .get_mut(&tag)
            .expect("it has a waiter")
            .queue
            .retain(|it| it.session != session);
        self.grant(tag);
        true
    }

    /// Grants the lock to each waiter that conflicts with no holder and nobody ahead of it.
    pub(super) fn grant(&mut self, tag: Tag) {
        let Entry::Occupied(mut entry) = self.table.entry(tag) else {
            return;
        };
        // `blocked_modes` is the set of modes that conflict with a waiter ahead of `position`.
        let (lock, mut position, mut blocked_modes) = (entry.get_mut(), 0, 0);
        while let Some(&waiter) = lock.queue.get(position) {
            if blocked_modes & waiter.mode.to_bit() != 0 || lock.has_conflicting_holder(&waiter) {
                blocked_modes |= waiter.mode.get_conflict_mask();
                // Only relations and rows have waiters in a mode that an exclusive waiter does not block.
                let blocks_all = waiter.mode == LockMode::AccessExclusive
                    || (waiter.mode == LockMode::Exclusive
                        && !matches!(tag, Tag::Relation(_) | Tag::Row(_)));
                if blocks_all {
                    break;
                }
                position += 1;
                continue;
            }
            lock.queue.remove(position);
            lock.holders.push(waiter);
            let owner = get_owner(&mut self.owners, waiter.session);
            owner.add_lock(tag, waiter);
            owner.waiting = None;
            self.woken.push(waiter.session);
        }
        if lock.holders.is_empty() {
            entry.remove();
            if let Tag::Relation(relation) = tag {
                self.contended_relations.retain(|it| *it != relation);
            }
        }
    }

    /// Every lock that is held or awaited, once each, and whether it is held.
    pub fn all(&self) -> Vec<(Tag, Request, bool)> {
        let mut all = Vec::new();
        for (session, owner) in (0..).map(Session).zip(&self.owners) {
            let first = all.len();
            for HeldLock { tag, request, .. } in &owner.held {
                let entry = (*tag, Request::new(session, request.mode), true);
                if !all[first..].contains(&entry) {
                    all.push(entry);
                }
            }
            all.extend(
                self.find_request(session)
                    .map(|(tag, _, position)| (tag, self.table[&tag].queue[position], false)),
            );
        }
        all
    }

    /// The lock that a session waits for, and its position in the queue.
    pub(super) fn find_request(&self, session: Session) -> Option<(Tag, &Lock, usize)> {
        let tag = self.waiting(session)?;
        let lock = &self.table[&tag];
        Some((
            tag,
            lock,
            lock.queue.iter().position(|it| it.session == session)?,
        ))
    }
}

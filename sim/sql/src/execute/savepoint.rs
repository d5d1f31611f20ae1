//! Savepoints. Each is a subtransaction with an id of its own, so rolling it back invalidates its row
//! versions and row locks, and wakes whoever waits for them.

use std::collections::VecDeque;
use std::rc::Rc;

use super::Firing;
use crate::Session;
use crate::error::{Fallible, raise};
use crate::locking::{LockMode, Request, Tag};
use crate::schema::Schema;
use crate::state::{Settings, State, Transaction};
use crate::storage::{NO_XID, Status, Xid};

/// A subtransaction, and the state to restore if it is rolled back.
pub struct Savepoint {
    name: String,
    /// `NO_XID` until it first writes or locks a row.
    xid: Xid,
    /// The subtransactions that were released into it.
    released_xids: Vec<Xid>,
    change_count: usize,
    lock_epoch: u64,
    read_only: bool,
    settings: Settings,
    committed_settings: Option<Box<Settings>>,
    deferred: VecDeque<Firing>,
    constraint_count: usize,
    /// The schema at the time, if the transaction had already changed it.
    uncommitted_schema: Option<Rc<Schema>>,
}

impl Savepoint {
    fn list_xids(&self) -> impl Iterator<Item = Xid> {
        self.released_xids
            .iter()
            .copied()
            .chain([self.xid])
            .filter(|it| *it != NO_XID)
    }
}

impl Transaction {
    /// The ids of all its subtransactions that have not been rolled back.
    pub fn list_subtransaction_xids(&self) -> impl Iterator<Item = Xid> {
        self.released_xids
            .iter()
            .copied()
            .chain(self.savepoints.iter().flat_map(Savepoint::list_xids))
    }

    /// The index of the innermost savepoint called `name`.
    pub fn find_savepoint(&self, name: &str) -> Fallible<usize> {
        match self.savepoints.iter().rposition(|it| it.name == name) {
            Some(index) => Ok(index),
            None => raise("3B001", format!("savepoint \"{name}\" does not exist")),
        }
    }
}

impl State {
    /// The id under which the session writes: that of its innermost subtransaction, if it has one.
    #[inline]
    pub fn assign_current_xid(&mut self, session: Session) -> Xid {
        let top_xid = self.assign_xid(session);
        let own = &mut self.sessions[session.0 as usize].transaction;
        let assigned_count = own.savepoints.partition_point(|it| it.xid != NO_XID);
        for savepoint in &mut own.savepoints[assigned_count..] {
            savepoint.xid = self.transactions.begin(session, own.serial, Some(top_xid));
        }
        own.savepoints.last().map_or(top_xid, |it| it.xid)
    }

    pub fn create_savepoint(&mut self, session: Session, name: &str) {
        let is_definer = self.definer.as_ref().is_some_and(|it| it.0 == session);
        let own = &mut self.sessions[session.0 as usize].transaction;
        own.savepoints.push(Savepoint {
            name: name.to_owned(),
            xid: NO_XID,
            released_xids: Vec::new(),
            change_count: own.changes.len(),
            lock_epoch: self.locks.begin_epoch(session),
            read_only: own.read_only,
            settings: own.settings.clone(),
            committed_settings: own.committed_settings.clone(),
            deferred: own.deferred.clone(),
            constraint_count: own.constraints.len(),
            uncommitted_schema: is_definer.then(|| self.schema.clone()),
        });
    }

    /// Merges the savepoint at `index`, and those inside it, into their parent.
    pub fn release_savepoint(&mut self, session: Session, index: usize) {
        let own = self.transaction_mut(session);
        let xids: Vec<_> = own.savepoints[index..]
            .iter()
            .flat_map(Savepoint::list_xids)
            .collect();
        own.read_only = own.savepoints[index].read_only;
        own.savepoints.truncate(index);
        own.savepoints
            .last_mut()
            .map_or(&mut own.released_xids, |it| &mut it.released_xids)
            .extend(&xids);
        for xid in xids {
            self.transactions.mark_released(xid);
            self.release_xid_lock(session, xid);
        }
    }

    /// Undoes everything since the savepoint at `index`, which stays open.
    pub fn roll_back_to_savepoint(&mut self, session: Session, index: usize) {
        let keeps_snapshot = self.keeps_snapshot(session);
        let own = self.transaction_mut(session);
        let xids: Vec<_> = own.savepoints[index..]
            .iter()
            .flat_map(Savepoint::list_xids)
            .collect();
        own.savepoints.truncate(index + 1);
        let savepoint = &mut own.savepoints[index];
        (savepoint.xid, savepoint.released_xids) = (NO_XID, Vec::new());
        own.read_only = savepoint.read_only;
        own.settings = savepoint.settings.clone();
        own.committed_settings = savepoint.committed_settings.clone();
        own.deferred = savepoint.deferred.clone();
        own.constraints.truncate(savepoint.constraint_count);
        own.snapshot.take_if(|_| !keeps_snapshot);
        let (change_count, lock_epoch) = (savepoint.change_count, savepoint.lock_epoch);
        let schema = savepoint.uncommitted_schema.clone();
        self.discard_changes(session, change_count, Status::Aborted);
        self.roll_back_definitions(session, schema);
        for xid in xids {
            self.transactions.end(xid, Status::Aborted);
            self.release_xid_lock(session, xid);
        }
        self.locks.release_since(session, lock_epoch);
    }

    fn release_xid_lock(&mut self, session: Session, xid: Xid) {
        self.locks.release(
            Tag::Transaction(xid),
            Request::new(session, LockMode::Exclusive),
        );
    }
}

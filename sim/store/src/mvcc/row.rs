//! One key's lock and records, and the few ways in which they change.
//!
//! Every change goes through [`Edit`], which keeps the fingerprint and tells the checkers.

use seedfall_contract::Event;
use seedfall_contract::Value;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::transaction::{KeyCommitted, KeyLocked, KeyRolledBack};
use seedfall_kernel::Digest;
use serde::{Deserialize, Serialize};

use super::gc::Horizon;
use super::{Change, Holder, Obstacle, Response, probe};
use crate::machine::Place;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Row {
    pub lock: Option<Lock>,
    /// Oldest first, and at most one for each timestamp.
    pub records: Vec<Record>,
    revision: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Lock {
    pub holder: Holder,
    /// None while the lock is only pessimistic.
    pub staged: Option<Staged>,
}

/// What a prewrite leaves under its lock.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Staged {
    pub change: Change,
    /// The transaction cannot commit below this.
    pub least_commit: Timestamp,
    /// Present under async commit, where the primary lists the other keys.
    pub secondaries: Option<Vec<Key>>,
}

/// What happened to a key at one timestamp. A computed commit timestamp can equal another
/// transaction's start, so one record may be both a commit and a rollback marker.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub at: Timestamp,
    /// The start and the change of the transaction that committed at this timestamp.
    pub commit: Option<(Timestamp, Change)>,
    /// The transaction that started at this timestamp is rolled back.
    pub rolled_back: bool,
}

impl Record {
    /// The value that it gives the key, if it gives one.
    pub fn value(&self) -> Option<&Value> {
        self.commit.as_ref()?.1.value()
    }
}

impl Lock {
    /// What is staged under it, if that would change the key's value.
    pub fn staged_write(&self) -> Option<&Staged> {
        self.staged
            .as_ref()
            .filter(|it| it.change.value().is_some())
    }

    pub fn obstacle(&self, key: Key) -> Obstacle {
        Obstacle {
            key,
            holder: self.holder,
        }
    }
}

impl Row {
    /// How many records lie at or below a timestamp.
    pub fn count_through(&self, at: Timestamp) -> usize {
        match self.records.last() {
            Some(last) if last.at > at => self.records.partition_point(|record| record.at <= at),
            _ => self.records.len(),
        }
    }

    /// The latest value committed at or below a timestamp.
    pub fn value_at(&self, at: Timestamp) -> Value {
        let older = &self.records[..self.count_through(at)];
        let latest = older.iter().rev().find_map(Record::value);
        latest.cloned().unwrap_or_default()
    }

    /// The records above a timestamp.
    pub fn after(&self, at: Timestamp) -> &[Record] {
        &self.records[self.count_through(at)..]
    }

    /// The timestamp of the latest commit, if it lies above this one.
    pub fn commit_after(&self, at: Timestamp) -> Option<Timestamp> {
        let latest = self.after(at).iter().rfind(|it| it.commit.is_some());
        latest.map(|record| record.at)
    }

    fn record_mut(&mut self, at: Timestamp) -> &mut Record {
        let count = self.count_through(at);
        if self.records[..count].last().is_some_and(|it| it.at == at) {
            return &mut self.records[count - 1];
        }
        let blank = Record {
            at,
            commit: None,
            rolled_back: false,
        };
        self.records.insert(count, blank);
        &mut self.records[count]
    }
}

/// One key, opened for one transaction's command.
pub(super) struct Edit<'a> {
    pub key: Key,
    pub start: Timestamp,
    pub row: &'a mut Row,
    pub horizon: Horizon,
    pub fingerprint: &'a mut u64,
    pub place: Place<'a>,
}

impl Edit<'_> {
    pub fn own_lock(&self) -> Option<&Lock> {
        let lock = self.row.lock.as_ref();
        lock.filter(|lock| lock.holder.start == self.start)
    }

    /// What the transaction has prewritten here.
    pub fn own_staged(&self) -> Option<&Staged> {
        self.own_lock()?.staged.as_ref()
    }

    /// How the transaction ended on this key, if it has or if the record may have been collected.
    pub fn outcome(&self) -> Option<Response> {
        let (older, newer) = (self.row.records).split_at(self.row.count_through(self.start));
        let is_own = |it: &&Record| matches!(it.commit, Some((start, _)) if start == self.start);
        if let Some(record) = newer.iter().find(is_own) {
            return Some(Response::Committed(record.at));
        }
        match older.last() {
            Some(record) if record.at == self.start && record.rolled_back => {
                Some(Response::RolledBack)
            }
            _ if self.horizon.forgot(self.start) && self.own_lock().is_none() => {
                Some(Response::TooOld)
            }
            _ => None,
        }
    }

    pub fn put_lock(&mut self, lock: Lock) {
        let (start, key) = (self.start, self.key);
        let blocks_readers = lock.staged_write().is_some();
        self.row.lock = Some(lock);
        self.report(|revision| KeyLocked {
            start,
            key,
            blocks_readers,
            revision,
        });
    }

    /// Takes the transaction's lock away, if it holds one.
    pub fn release(&mut self) -> Option<Lock> {
        let start = self.start;
        self.row.lock.take_if(|lock| lock.holder.start == start)
    }

    pub fn put_commit(&mut self, commit: Timestamp, change: Change) {
        let (start, key, content) = (self.start, self.key, change.content());
        let record = self.row.record_mut(commit);
        record.commit = Some((start, change));
        record.rolled_back = record.rolled_back && keeps_rollback_marker(self.place);
        self.report(|revision| KeyCommitted {
            start,
            key,
            commit,
            content,
            revision,
        });
    }

    /// Rolls the transaction back here. The `marker` refuses its later commands, and only a
    /// broken rule leaves it out.
    pub fn put_rollback(&mut self, marker: bool) -> Response {
        let (start, key) = (self.start, self.key);
        if self.release().is_some() || marker {
            self.report(|revision| KeyRolledBack {
                start,
                key,
                revision,
            });
        }
        if marker {
            self.row.record_mut(start).rolled_back = true;
        }
        Response::RolledBack
    }

    fn report<E: Event>(&mut self, create_event: impl FnOnce(u32) -> E) {
        self.row.revision += 1;
        let event = create_event(self.row.revision);
        *self.fingerprint = Digest::of(&(*self.fingerprint, &event));
        self.place.host.observe(event);
    }
}

/// A commit that lands on another transaction's rollback marker shares the record with it.
fn keeps_rollback_marker(place: Place<'_>) -> bool {
    probe(place, "commit-met-rollback-marker");
    !place.host.mutated("commit-overwrites-rollback-marker")
}

//! Percolator on one key: prewrite, commit, rollback and the status check.
//!
//! A transaction commits or rolls back on a key at most once, and each later command of its gets
//! that outcome for an answer.

use seedfall_contract::client::Timestamp;
use seedfall_kernel::{Digest, WallTime};

use super::row::{Edit, Lock, Staged};
use super::{Prewrite, Response, probe};

impl Edit<'_> {
    pub fn prewrite(&mut self, prewrite: &Prewrite) -> Response {
        if let Some(staged) = self.own_staged() {
            return Response::Prewritten(staged.least_commit);
        }
        if let Some(refusal) = self.refuse_write() {
            return refusal;
        }
        let least_commit = match prewrite.timing.map(|timing| timing.least_commit()) {
            None => self.start.next(),
            Some(Some(least_commit)) => least_commit,
            Some(None) => return Response::Pushed,
        };
        self.put_lock(Lock {
            holder: prewrite.holder,
            staged: Some(Staged {
                change: prewrite.change.clone(),
                least_commit,
                secondaries: prewrite.timing.map(|_| prewrite.secondaries.clone()),
            }),
        });
        probe(self.place, "prewrite-applied");
        Response::Prewritten(least_commit)
    }

    /// Why the transaction may not write this key. Under its own pessimistic lock nobody else can
    /// have committed, so the commits since its start are ones that it has read.
    pub fn refuse_write(&self) -> Option<Response> {
        if self.own_lock().is_some() {
            return None;
        }
        self.refuse_lock().or_else(|| {
            let overtaken = self.row.commit_after(self.start).is_some();
            (overtaken && self.first_committer_wins()).then_some(Response::Conflict)
        })
    }

    /// Why the transaction may not take this key's lock, which it does not hold.
    pub fn refuse_lock(&self) -> Option<Response> {
        match (self.outcome(), &self.row.lock) {
            (Some(Response::Committed(_)), Some(_)) if !self.looks_for_own_commit() => {
                Some(Response::Conflict)
            }
            (Some(outcome), _) => {
                probe(self.place, "late-lock-refused");
                Some(outcome)
            }
            _ if self.horizon.shuts_out(self.start) => Some(Response::TooOld),
            (_, lock) => Some(Response::Locked(lock.as_ref()?.obstacle(self.key))),
        }
    }

    pub fn commit(&mut self, commit: Timestamp) -> Response {
        if self.own_staged().is_some()
            && let Some(staged) = self.release().and_then(|lock| lock.staged)
        {
            self.put_commit(commit, staged.change);
            probe(self.place, "commit-applied");
            return Response::Committed(commit);
        }
        let outcome = self.outcome().unwrap_or(Response::RolledBack);
        if outcome == Response::RolledBack {
            probe(self.place, "late-commit-refused");
        }
        outcome
    }

    pub fn roll_back(&mut self) -> Response {
        self.outcome().unwrap_or_else(|| {
            probe(self.place, "rollback-applied");
            self.put_rollback(self.own_lock().is_none() || self.marks_rolled_back_lock())
        })
    }

    /// Called on the primary, where alone a two-phase transaction is decided.
    pub fn check_status(&mut self, now: WallTime, force: bool) -> Response {
        let Some(lock) = self.own_lock() else {
            return match self.outcome() {
                Some(outcome) => outcome,
                None if force => {
                    probe(self.place, "absent-primary-rolled-back");
                    self.put_rollback(self.marks_absent_primary())
                }
                None => Response::Alive,
            };
        };
        if !self.has_expired(lock.holder.expires, now) {
            return Response::Alive;
        }
        probe(self.place, "lock-expired");
        self.undecided().unwrap_or_else(|| self.roll_back())
    }

    /// Puts off the expiry of the transaction's lock.
    pub fn extend(&mut self, expires: WallTime) -> Response {
        if self.own_lock().is_some()
            && self.heeds_heartbeat()
            && let Some(mut lock) = self.release()
        {
            lock.holder.expires = lock.holder.expires.max(expires);
            *self.fingerprint = Digest::of(&(*self.fingerprint, lock.holder));
            self.row.lock = Some(lock);
        }
        Response::Done
    }

    /// Goes by the time in the command, so that every replica decides alike.
    fn has_expired(&self, expires: WallTime, now: WallTime) -> bool {
        let host = self.place.host;
        let [by_command, by_own_clock] = [now, host.wall_time()].map(|time| expires <= time);
        if by_own_clock != by_command && host.mutated("lock-expiry-by-applier-clock") {
            return by_own_clock;
        }
        by_command
    }

    fn heeds_heartbeat(&self) -> bool {
        !self.place.host.mutated("heartbeat-extends-nothing")
    }

    fn first_committer_wins(&self) -> bool {
        !self.place.host.mutated("prewrite-skips-conflict-check")
    }

    /// A resent write may find that its first copy has committed and the key has moved on.
    fn looks_for_own_commit(&self) -> bool {
        let host = self.place.host;
        !host.mutated("retried-prewrite-misses-own-commit")
    }

    fn marks_rolled_back_lock(&self) -> bool {
        !self.place.host.mutated("rollback-leaves-no-marker")
    }

    /// The primary's prewrite may still be on its way.
    fn marks_absent_primary(&self) -> bool {
        let host = self.place.host;
        !host.mutated("absent-primary-aborted-without-marker")
    }
}

//! One-phase commit: a transaction whose keys share a range commits in one entry, with no locks.

use super::{Mvcc, OnePhase, Response, probe};
use crate::machine::Place;

impl Mvcc {
    pub(super) fn commit_at_once(&mut self, writes: &OnePhase, place: Place<'_>) -> Response {
        for (key, _) in &writes.changes {
            if let Some(refusal) = self.edit(*key, writes.start, place).refuse_write() {
                return refusal;
            }
        }
        let Some(commit) = writes.timing.least_commit() else {
            return Response::Pushed;
        };
        for (key, change) in &writes.changes {
            let mut edit = self.edit(*key, writes.start, place);
            edit.release();
            edit.put_commit(commit, change.clone());
        }
        probe(place, "one-phase-applied");
        Response::Committed(commit)
    }
}

//! What a range does for the recovery of an async commit.
//!
//! Such a transaction has committed as soon as every key is prewritten. So its primary cannot be
//! rolled back on expiry, as a two-phase one is: only a key that will never be prewritten ends it.

use super::row::Edit;
use super::{Response, probe};

impl Edit<'_> {
    /// What recovery needs to know, if the transaction's lock here is that of an async commit.
    pub fn undecided(&self) -> Option<Response> {
        let staged = self.own_staged()?;
        let secondaries = staged.secondaries.clone()?;
        Some(Response::Undecided(staged.least_commit, secondaries))
    }

    /// Settles for good whether the transaction has prewritten this key.
    pub fn seal(&mut self) -> Response {
        if let Some(staged) = self.own_staged() {
            return Response::Prewritten(staged.least_commit);
        }
        self.outcome().unwrap_or_else(|| {
            probe(self.place, "unwritten-key-sealed");
            self.put_rollback(self.marks_unwritten_key())
        })
    }

    fn marks_unwritten_key(&self) -> bool {
        !self.place.host.mutated("secondary-probe-leaves-no-marker")
    }
}

//! Pessimistic locks: taken when a key is read, so that the write after it cannot conflict.

use super::row::{Edit, Lock};
use super::{Holder, Response, probe};

impl Edit<'_> {
    /// Locks the key and reads its latest value, which may be newer than the snapshot.
    pub fn acquire(&mut self, holder: Holder) -> Response {
        if self.own_lock().is_none() {
            if let Some(refusal) = self.refuse_lock() {
                probe(self.place, "pessimistic-lock-refused");
                return refusal;
            }
            self.put_lock(Lock {
                holder,
                staged: None,
            });
            probe(self.place, "pessimistic-lock-applied");
        }
        let newer = self.row.commit_after(self.start);
        let at = newer
            .filter(|_| self.reads_past_snapshot())
            .unwrap_or(self.start);
        Response::Acquired(self.row.value_at(at), at)
    }

    /// The write that follows is not checked for conflicts, so it must rest on the latest value.
    fn reads_past_snapshot(&self) -> bool {
        !self.place.host.mutated("locking-read-returns-snapshot")
    }
}

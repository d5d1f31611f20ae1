//! The graph of which transaction waits for which. The wait that would close a cycle is refused.
//!
//! Nobody reports the end of a wait. An edge to a finished transaction closes no cycle as a rule,
//! and at worst costs an abort. Waiters report again and again, so a lost graph is soon rebuilt.

use std::collections::BTreeMap;
use std::iter::successors;

use seedfall_contract::client::Timestamp;

use crate::mvcc::Response;

/// The edges of all but the youngest transactions are forgotten.
const MOST_EDGES: usize = 4096;

/// Each transaction waits for one key at a time, so it has one edge. The graph has no cycle.
#[derive(Default)]
pub(super) struct Detector(BTreeMap<Timestamp, Timestamp>);

impl Detector {
    pub fn add_wait(&mut self, waiter: Timestamp, holder: Timestamp) -> Response {
        self.0.remove(&waiter);
        if successors(Some(holder), |it| self.0.get(it).copied()).any(|it| it == waiter) {
            return Response::Deadlock;
        }
        if self.0.len() == MOST_EDGES {
            self.0.pop_first();
        }
        self.0.insert(waiter, holder);
        Response::Done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_wait_that_closes_a_cycle_is_refused() {
        let mut detector = Detector::default();
        let mut wait = |waiter, holder| detector.add_wait(Timestamp(waiter), Timestamp(holder));
        assert_eq!(wait(1, 2), Response::Done);
        assert_eq!(wait(2, 3), Response::Done);
        assert_eq!(wait(4, 1), Response::Done);
        assert_eq!(wait(3, 1), Response::Deadlock);
        assert_eq!(wait(2, 5), Response::Done);
        assert_eq!(wait(3, 1), Response::Done);
    }
}

//! A set of transactions that a client is busy with. An entry goes when its task does, even if the
//! task is dropped part of the way through.

use std::cell::RefCell;
use std::rc::Rc;

use seedfall_contract::client::Timestamp;

#[derive(Clone, Default)]
pub(super) struct Roster(Rc<RefCell<Vec<Timestamp>>>);

/// Keeps a transaction on a roster.
pub(super) struct Entry(Roster, Timestamp);

impl Roster {
    pub fn enter(&self, start: Timestamp) -> Entry {
        self.0.borrow_mut().push(start);
        Entry(self.clone(), start)
    }

    pub fn has(&self, start: Timestamp) -> bool {
        self.0.borrow().contains(&start)
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.0.borrow().iter().copied().min()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let Entry(Roster(starts), start) = self;
        starts.borrow_mut().retain(|it| it != start);
    }
}

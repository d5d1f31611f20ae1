//! A replica's log in memory, and how much of it is durable.

use std::collections::VecDeque;
use std::rc::Rc;

use seedfall_contract::observation::replication::{Group, Index, Position, Term};

use super::{Lsn, Membership};

/// What Raft needs to know of a log entry. Cloning must be cheap.
pub(crate) trait LogEntry: Clone {
    /// Creates the entry that a new leader appends first.
    fn new_noop(group: Group, term: Term) -> Self;

    /// The term of the leader that created the entry.
    fn term(&self) -> Term;

    /// The new membership, if the entry is a membership change.
    fn as_membership(&self) -> Option<&Rc<Membership>>;
}

/// The entries after a compacted prefix.
pub(crate) struct Log<E> {
    /// The last entry of the compacted prefix.
    start: Position,
    entries: Vec<E>,
    /// The membership of the last snapshot, then each later one, with its index.
    memberships: Vec<(Index, Rc<Membership>)>,
    durable_index: Index,
    /// For each unsynced write, its LSN and the durable index once it is synced.
    unsynced: VecDeque<(Lsn, Index)>,
}

impl<E> Default for Log<E> {
    fn default() -> Log<E> {
        Log {
            start: Position::default(),
            entries: Vec::new(),
            memberships: Vec::new(),
            durable_index: 0,
            unsynced: VecDeque::new(),
        }
    }
}

impl<E: LogEntry> Log<E> {
    /// The last entry of the compacted prefix.
    #[inline]
    pub fn start(&self) -> Position {
        self.start
    }

    #[inline]
    pub fn last_index(&self) -> Index {
        self.start.index + self.entries.len() as Index
    }

    pub fn last_position(&self) -> Position {
        self.get_position(self.last_index())
    }

    /// The index up to which the disk matches memory.
    #[inline]
    pub fn durable_index(&self) -> Index {
        self.durable_index
    }

    /// `index` must be in `start().index..=last_index()`.
    #[inline]
    pub fn get_position(&self, index: Index) -> Position {
        match index == self.start.index {
            true => self.start,
            false => Position {
                term: self.get_entry(index).term(),
                index,
            },
        }
    }

    /// Whether the log has the leader's entry at `position`. Compacted entries are committed, so
    /// they match every leader's.
    #[inline]
    pub fn contains(&self, position: Position) -> bool {
        position.index < self.start.index
            || (position.index <= self.last_index()
                && self.get_position(position.index) == position)
    }

    /// `index` must be in `start().index + 1..=last_index()`.
    #[inline]
    pub fn get_entry(&self, index: Index) -> &E {
        &self.entries[(index - self.start.index - 1) as usize]
    }

    #[inline]
    pub fn get_entries_after(&self, index: Index) -> &[E] {
        &self.entries[(index - self.start.index) as usize..]
    }

    /// Returns the index just before the first entry with the same term as the one at `index`.
    pub fn find_previous_term_end(&self, index: Index) -> Index {
        let term = self.get_position(index).term;
        self.start.index + self.entries.partition_point(|entry| entry.term() < term) as Index
    }

    /// The latest membership. An uninitialised replica has none.
    #[inline]
    pub fn membership(&self) -> Option<&Rc<Membership>> {
        self.memberships.last().map(|(_, membership)| membership)
    }

    /// The index at which the latest membership took effect, or 0.
    pub fn membership_index(&self) -> Index {
        self.memberships.last().map_or(0, |(index, _)| *index)
    }

    #[inline]
    pub fn append(&mut self, entry: E) {
        if let Some(membership) = entry.as_membership() {
            std::hint::cold_path();
            let index = self.last_index() + 1;
            self.memberships.push((index, Rc::clone(membership)));
        }
        self.entries.push(entry);
    }

    /// Removes the entries after `last_index`, which reverts any membership changes among them.
    pub fn truncate(&mut self, last_index: Index) {
        self.entries
            .truncate((last_index - self.start.index) as usize);
        self.memberships.retain(|(index, _)| *index <= last_index);
        self.limit_durable_index(last_index);
    }

    /// Removes the entries up to and including `index`.
    pub fn compact(&mut self, index: Index) {
        let start = self.get_position(index);
        self.entries.drain(..(index - self.start.index) as usize);
        self.start = start;
    }

    /// Removes all entries, so that the log continues after `start`.
    pub fn reset(&mut self, start: Position) {
        self.limit_durable_index(0);
        self.start = start;
        self.entries.clear();
        self.memberships.clear();
    }

    /// Replaces the memberships up to `index` with that of a snapshot at `index`.
    pub(super) fn set_snapshot_membership(&mut self, index: Index, membership: Rc<Membership>) {
        self.memberships.retain(|(other, _)| *other > index);
        self.memberships.insert(0, (index, membership));
    }

    /// Records that the log as it is now will be durable once `lsn` is synced.
    #[inline]
    pub(super) fn record_write(&mut self, lsn: Lsn) {
        self.unsynced.push_back((lsn, self.last_index()));
    }

    #[inline]
    pub(super) fn on_synced(&mut self, synced_lsn: Lsn) {
        while let Some((_, index)) = self.unsynced.pop_front_if(|(lsn, _)| *lsn <= synced_lsn) {
            self.durable_index = self.durable_index.max(index);
        }
    }

    fn limit_durable_index(&mut self, max_index: Index) {
        self.durable_index = self.durable_index.min(max_index);
        for (_, index) in &mut self.unsynced {
            *index = max_index.min(*index);
        }
    }
}

//! SIREAD locks: who has read which row, page or relation. They block nobody.
//!
//! A writer needs to know only how many committed readers a target has and the latest horizon
//! among them, so a write costs the same to simulate however many locks are retained.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::SerialId;
use crate::Config;
use crate::schema::TableId;
use crate::storage::Tid;

const ALL: u32 = u32::MAX;

/// A table or an index, or one page of it, or one row of that page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    table: TableId,
    index: u32,
    page: u32,
    row: u32,
}

impl Target {
    pub fn table(table: TableId) -> Target {
        Target::row(table, ALL, ALL)
    }

    pub fn row(table: TableId, page: u32, row: Tid) -> Target {
        Target {
            table,
            index: ALL,
            page,
            row,
        }
    }

    pub fn index(table: TableId, index: usize) -> Target {
        Target::index_page(table, index, ALL)
    }

    pub fn index_page(table: TableId, index: usize, page: u32) -> Target {
        Target {
            table,
            index: index as u32,
            page,
            row: ALL,
        }
    }

    pub(super) fn is_row(self) -> bool {
        self.row != ALL
    }

    fn parent(self) -> Option<Target> {
        match (self.page, self.row) {
            (ALL, _) => None,
            (_, ALL) => Some(Target { page: ALL, ..self }),
            _ => Some(Target { row: ALL, ..self }),
        }
    }

    /// This target and all that contain it, finest first.
    pub(super) fn and_parents(self) -> impl Iterator<Item = Target> {
        std::iter::successors(Some(self), |it| it.parent())
    }

    fn contains(self, other: Target) -> bool {
        (self.table, self.index) == (other.table, other.index)
            && (self.page == ALL
                || (self.page == other.page && (self.row == ALL || self.row == other.row)))
    }
}

#[derive(Clone, Default)]
pub(super) struct Readers {
    /// In order of arrival.
    pub running: SmallVec<[SerialId; 4]>,
    pub committed: u32,
    /// The latest horizon of any reader that has committed.
    pub horizon: u64,
}

pub(super) struct Sireads {
    pub targets: FxHashMap<Target, Readers>,
    pub count: u64,
    per_page: usize,
    per_relation: usize,
}

impl Sireads {
    pub fn new(config: &Config) -> Sireads {
        let per_relation = match i64::from(config.max_pred_locks_per_relation) {
            share @ ..0 => i64::from(config.max_pred_locks_per_transaction) / -share - 1,
            count => count,
        };
        Sireads {
            targets: FxHashMap::default(),
            count: 0,
            per_page: config.max_pred_locks_per_page.max(0) as usize,
            per_relation: per_relation.max(0) as usize,
        }
    }

    /// Locks a target for a reader that holds `held`, and says whether that led to a promotion.
    pub fn acquire(&mut self, reader: SerialId, held: &mut Vec<Target>, target: Target) -> bool {
        if held.iter().any(|it| it.contains(target)) {
            return false;
        }
        held.push(target);
        self.targets.entry(target).or_default().running.push(reader);
        self.count += 1;
        let exceeds_limit = |parent: &Target| {
            let max_count = if parent.page == ALL {
                self.per_relation
            } else {
                self.per_page
            };
            held.len() > max_count
                && held.iter().filter(|it| parent.contains(**it)).count() > max_count
        };
        if let Some(parent) = target.and_parents().skip(1).filter(exceeds_limit).last() {
            self.acquire(reader, held, parent);
            return true;
        }
        for finer in held.extract_if(.., |it| *it != target && target.contains(*it)) {
            self.release(finer, Some(reader));
        }
        false
    }

    /// Releases the lock of this running reader, or else of a committed one.
    pub fn release(&mut self, target: Target, running: Option<SerialId>) {
        let Entry::Occupied(mut entry) = self.targets.entry(target) else {
            unreachable!("a lock that is held is listed");
        };
        let readers = entry.get_mut();
        match running {
            Some(reader) => readers.running.retain(|it| *it != reader),
            None => readers.committed -= 1,
        }
        self.count -= 1;
        if readers.committed == 0 && readers.running.is_empty() {
            entry.remove();
        }
    }

    /// Keeps the lock of a reader that has committed.
    pub fn retain(&mut self, target: Target, reader: SerialId, horizon: u64) {
        let readers = self
            .targets
            .get_mut(&target)
            .expect("a lock that is held is listed");
        readers.running.retain(|it| *it != reader);
        readers.committed += 1;
        readers.horizon = readers.horizon.max(horizon);
    }
}

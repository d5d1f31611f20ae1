//! A table's row versions, in pages.
//!
//! An update that changes no indexed column and fits in the same page is heap-only: the indexes
//! keep pointing at the root of the chain. That decides which index pages a write touches, and so
//! which SIREAD locks it meets.

use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::SmallVec;

use super::{NO_XID, Status, Transactions, Xid};
use crate::Datum;
use crate::locking::Mode;
use crate::types::Row;

/// A position in a table, counting through all its pages.
pub type Tid = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    pub xid: Xid,
    pub mode: Mode,
}

pub struct Version {
    pub row: Row,
    pub xmin: Xid,
    pub cmin: u32,
    /// Who updated or deleted it. That transaction is among the holders too.
    pub updater: Xid,
    pub cmax: u32,
    /// PostgreSQL's `xmax`, or the members of its multixact. Some may have ended.
    pub holders: SmallVec<[Holder; 2]>,
    /// The version that the updater made, unless it deleted this one.
    pub next: Option<Tid>,
    /// Where the indexes point.
    pub root: Tid,
    /// A bit for each of the first 32 indexes, set once a scan has marked its entry `LP_DEAD`.
    pub killed_entries: u32,
}

impl Version {
    pub fn new(row: Row, xmin: Xid, cmin: u32, root: Tid) -> Version {
        Version {
            row,
            xmin,
            cmin,
            updater: NO_XID,
            cmax: 0,
            holders: SmallVec::new(),
            next: None,
            root,
            killed_entries: 0,
        }
    }

    /// Adds a lock, and forgets the holders that no longer matter.
    pub fn hold(&mut self, xid: Xid, mode: Mode, transactions: &Transactions) {
        let is_live = |it: Xid| {
            transactions.is(it, Status::Running) || transactions.is(it, Status::Committed)
        };
        if !is_live(self.updater) {
            (self.updater, self.next) = (NO_XID, None);
        }
        let updater = self.updater;
        self.holders
            .retain(|it| it.xid == updater || transactions.is(it.xid, Status::Running));
        match self.holders.iter_mut().find(|it| it.xid == xid) {
            Some(own) => own.mode = own.mode.max(mode),
            // A multixact sorts its members by id, and a waiter waits for them in that order.
            None => {
                let index = self.holders.partition_point(|it| it.xid < xid);
                self.holders.insert(index, Holder { xid, mode });
            }
        }
    }
}

enum Slot {
    Free,
    /// The root of a chain whose first versions are gone.
    Redirect(Tid),
    Used(Version),
}

pub struct Heap {
    slots: Vec<Slot>,
    free: BTreeSet<Tid>,
    /// How many versions each page holds, and the most that it can.
    counts: Vec<u32>,
    capacity: u32,
    /// The line pointers in a page. A redirect takes a line pointer but no space, so there are twice as many.
    per_page: u32,
    /// The pages that vacuum has left half empty, which take rows from elsewhere until full.
    sparse_pages: BTreeSet<u32>,
}

impl Heap {
    pub fn new(capacity: u32) -> Heap {
        let capacity = capacity.clamp(1, u16::MAX.into());
        Heap {
            slots: Vec::new(),
            free: BTreeSet::new(),
            counts: Vec::new(),
            capacity,
            per_page: capacity * 2,
            sparse_pages: BTreeSet::new(),
        }
    }

    pub fn page_count(&self) -> u32 {
        self.counts.len() as u32
    }

    pub fn end(&self) -> Tid {
        self.slots.len() as Tid
    }

    #[inline]
    pub fn page(&self, tid: Tid) -> u32 {
        tid / self.per_page
    }

    /// The tids in the same page.
    pub fn get_page_tids(&self, tid: Tid) -> Range<Tid> {
        let first = self.page(tid) * self.per_page;
        first..first.saturating_add(self.per_page)
    }

    pub fn ctid(&self, tid: Tid) -> Datum {
        Datum::Tid(self.page(tid), tid % self.per_page + 1)
    }

    pub fn at(&self, ctid: &Datum) -> Option<Tid> {
        match *ctid {
            Datum::Tid(page, offset) if (1..=self.per_page).contains(&offset) => {
                page.checked_mul(self.per_page)?.checked_add(offset - 1)
            }
            _ => None,
        }
    }

    #[inline]
    pub fn get(&self, tid: Tid) -> Option<&Version> {
        match self.slots.get(tid as usize) {
            Some(Slot::Used(version)) => Some(version),
            _ => None,
        }
    }

    #[inline]
    pub fn get_mut(&mut self, tid: Tid) -> Option<&mut Version> {
        match self.slots.get_mut(tid as usize) {
            Some(Slot::Used(version)) => Some(version),
            _ => None,
        }
    }

    pub fn versions(&self) -> impl Iterator<Item = (Tid, &Version)> {
        (0..self.end()).filter_map(|tid| Some((tid, self.get(tid)?)))
    }

    /// The version that replaced this one, unless its tid has since been given to another.
    #[inline]
    pub fn successor(&self, version: &Version) -> Option<(Tid, &Version)> {
        let tid = version.next?;
        Some((tid, self.get(tid).filter(|it| it.xmin == version.updater)?))
    }

    /// The versions that an index entry is_live for, oldest first.
    #[inline]
    pub fn chain(&self, root: Tid) -> impl Iterator<Item = (Tid, &Version)> {
        let first = match self.slots.get(root as usize) {
            Some(Slot::Redirect(first)) => *first,
            _ => root,
        };
        let first = self.get(first).map(|it| (first, it));
        std::iter::successors(first, |(_, it)| self.successor(it))
            .take_while(move |(_, it)| it.root == root)
    }

    /// A free tid in a page, if it has room for a version.
    pub fn find_free_tid_in(&self, page: u32) -> Option<Tid> {
        self.counts
            .get(page as usize)
            .filter(|count| **count < self.capacity)?;
        let tids = self.get_page_tids(page * self.per_page);
        let unused = tids.contains(&self.end()).then_some(self.end());
        self.free.range(tids).next().copied().or(unused)
    }

    /// A free tid, in the page of `near` if that has room.
    pub fn find_free_tid(&self, near: Option<Tid>) -> Tid {
        let (own, count) = (near.map(|it| self.page(it)), self.counts.len() as u32);
        let mut pages = own
            .into_iter()
            .chain(self.sparse_pages.first().copied())
            .chain(count.checked_sub(1));
        pages
            .find_map(|it| self.find_free_tid_in(it))
            .unwrap_or(count * self.per_page)
    }

    pub fn put(&mut self, tid: Tid, version: Version) {
        while self.end() < tid {
            self.free.insert(self.end());
            self.slots.push(Slot::Free);
        }
        if self.free.remove(&tid) {
            self.slots[tid as usize] = Slot::Used(version);
        } else {
            self.slots.push(Slot::Used(version));
        }
        let page = self.page(tid);
        self.counts
            .resize(self.counts.len().max(page as usize + 1), 0);
        self.counts[page as usize] += 1;
        if self.counts[page as usize] >= self.capacity {
            self.sparse_pages.remove(&page);
        }
    }

    pub fn free(&mut self, tid: Tid) {
        let page = self.page(tid);
        if let Slot::Used(_) = std::mem::replace(&mut self.slots[tid as usize], Slot::Free) {
            self.counts[page as usize] -= 1;
            if self.counts[page as usize] <= self.capacity / 2 {
                self.sparse_pages.insert(page);
            }
        }
        self.free.insert(tid);
    }

    /// Points the root of a chain, whose own version is gone, at the first that is left.
    pub fn redirect(&mut self, root: Tid, first: Tid) {
        self.free(root);
        self.free.remove(&root);
        self.slots[root as usize] = Slot::Redirect(first);
    }
}

//! Transaction ids, their outcomes, and snapshots.
//!
//! A snapshot is a count of the transactions that have ended. That sees just what PostgreSQL's
//! list of running ids sees, and costs nothing to take however many are running.

use super::Version;
use crate::Session;
use crate::locking::SerialId;

pub type Xid = u32;

pub const NO_XID: Xid = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Running,
    /// It has released its locks without ending, which only a mutation does.
    Unlocked,
    Committed,
    Aborted,
}

pub struct Entry {
    pub status: Status,
    pub owner: Session,
    pub serial: Option<SerialId>,
    /// The top-level transaction, which is this one unless it is a subtransaction.
    pub top_xid: Xid,
    /// It is a subtransaction whose savepoint has been released.
    pub is_released: bool,
    /// Its position in the order in which transactions ended.
    ended: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Snapshot {
    pub ends: u64,
    /// Every id below this had ended.
    pub xmin: Xid,
    /// No id from this one on had.
    pub xmax: Xid,
}

/// What one statement sees: a snapshot, and its own transaction's earlier statements.
#[derive(Clone, Copy)]
pub struct View {
    pub snapshot: Snapshot,
    /// The id of the top-level transaction.
    pub xid: Xid,
    pub command: u32,
}

pub struct Transactions {
    /// The id of the first entry, which stands for everything before the server started.
    pub frozen: Xid,
    entries: Vec<Entry>,
    now: Snapshot,
}

impl Transactions {
    pub fn after(frozen: Xid) -> Transactions {
        let mut entries = Vec::with_capacity(8);
        entries.push(Entry {
            status: Status::Committed,
            owner: Session(0),
            serial: None,
            top_xid: frozen,
            is_released: false,
            ended: 0,
        });
        Transactions {
            frozen,
            entries,
            now: Snapshot {
                ends: 0,
                xmin: frozen + 1,
                xmax: frozen + 1,
            },
        }
    }

    pub fn next(&self) -> Xid {
        self.frozen + self.entries.len() as Xid
    }

    /// Assigns an id to a subtransaction of `top_xid` or, given `None`, to a top-level transaction.
    pub fn begin(&mut self, owner: Session, serial: Option<SerialId>, top_xid: Option<Xid>) -> Xid {
        let xid = self.next();
        self.entries.push(Entry {
            status: Status::Running,
            owner,
            serial,
            top_xid: top_xid.unwrap_or(xid),
            is_released: false,
            ended: u64::MAX,
        });
        xid
    }

    pub fn mark_released(&mut self, xid: Xid) {
        self.entries[(xid - self.frozen) as usize].is_released = true;
    }

    /// Whether `xid` is `top_xid` or one of its subtransactions that has not been rolled back.
    #[inline]
    pub fn is_own(&self, xid: Xid, top_xid: Xid) -> bool {
        xid != NO_XID && {
            let entry = self.entry(xid);
            entry.top_xid == top_xid && entry.status != Status::Aborted
        }
    }

    pub fn end(&mut self, xid: Xid, status: Status) {
        self.now.ends += 1;
        self.now.xmax = self.now.xmax.max(xid + 1);
        let entry = &mut self.entries[(xid - self.frozen) as usize];
        (entry.status, entry.ended) = (status, self.now.ends);
        while self.now.xmin < self.now.xmax && self.entry(self.now.xmin).ended != u64::MAX {
            self.now.xmin += 1;
        }
    }

    pub fn unlock(&mut self, xid: Xid) {
        self.entries[(xid - self.frozen) as usize].status = Status::Unlocked;
    }

    #[inline]
    pub fn entry(&self, xid: Xid) -> &Entry {
        &self.entries[(xid - self.frozen) as usize]
    }

    #[inline]
    pub fn is(&self, xid: Xid, status: Status) -> bool {
        xid != NO_XID && self.entry(xid).status == status
    }

    pub fn snapshot(&self) -> Snapshot {
        self.now
    }

    #[inline]
    pub fn had_ended(&self, xid: Xid, snapshot: Snapshot) -> bool {
        self.entry(xid).ended <= snapshot.ends
    }

    #[inline]
    pub fn is_visible(&self, version: &Version, view: View) -> bool {
        let sees = |xid: Xid, command: u32| match xid {
            NO_XID => false,
            _ if self.is_own(xid, view.xid) => command < view.command,
            _ => self.had_ended(xid, view.snapshot) && self.is(xid, Status::Committed),
        };
        sees(version.xmin, version.cmin) && !sees(version.updater, version.cmax)
    }

    /// The snapshot as `pg_current_snapshot` gives it to the transaction `own`.
    pub fn describe(&self, snapshot: Snapshot, own: Xid) -> String {
        let running = (snapshot.xmin..snapshot.xmax).filter(|it| {
            *it != own && self.entry(*it).top_xid == *it && !self.had_ended(*it, snapshot)
        });
        let running: Vec<_> = running.map(|it| it.to_string()).collect();
        format!("{}:{}:{}", snapshot.xmin, snapshot.xmax, running.join(","))
    }
}

//! The advisory locks of one process. A machine runs one process, so there are no others.

use std::ops::Range;

use seedfall_kernel::fs::InodeId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LockOwner {
    /// A POSIX record lock.
    Process,
    /// A record lock of the open file description with this id.
    Description(u64),
    /// An `flock` of the description with this id. It never conflicts with a record lock.
    Flock(u64),
}

#[derive(Clone)]
pub(super) struct Lock {
    pub inode: InodeId,
    pub owner: LockOwner,
    /// An end of `u64::MAX` means the end of the file, however far it grows.
    pub range: Range<u64>,
    pub is_exclusive: bool,
}

impl Lock {
    fn conflicts_with(&self, other: &Lock) -> bool {
        let is_flock = |lock: &Lock| matches!(lock.owner, LockOwner::Flock(_));
        self.inode == other.inode
            && self.owner != other.owner
            && is_flock(self) == is_flock(other)
            && (self.is_exclusive || other.is_exclusive)
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}

#[derive(Default)]
pub(super) struct LockTable(Vec<Lock>);

impl LockTable {
    pub fn find_conflict(&self, request: &Lock) -> Option<Lock> {
        let conflicts = self.0.iter().filter(|held| held.conflicts_with(request));
        conflicts.min_by_key(|held| held.range.start).cloned()
    }

    /// Replaces what the owner of `lock` holds in its range, and merges adjacent locks of one type.
    pub fn acquire(&mut self, mut lock: Lock) {
        self.release(&lock);
        self.0.retain(|held| {
            let is_merged = (held.inode, held.owner, held.is_exclusive)
                == (lock.inode, lock.owner, lock.is_exclusive)
                && (held.range.end == lock.range.start || lock.range.end == held.range.start);
            if is_merged {
                lock.range.start = lock.range.start.min(held.range.start);
                lock.range.end = lock.range.end.max(held.range.end);
            }
            !is_merged
        });
        self.0.push(lock);
    }

    /// Removes the range of `request` from the locks of its owner. Returns whether the owner held
    /// any lock on the file.
    pub fn release(&mut self, request: &Lock) -> bool {
        let is_owned = |held: &mut Lock| (held.inode, held.owner) == (request.inode, request.owner);
        let owned = Vec::from_iter(self.0.extract_if(.., is_owned));
        for held in &owned {
            let before = held.range.start..held.range.end.min(request.range.start);
            let after = held.range.start.max(request.range.end)..held.range.end;
            let remainders = [before, after]
                .into_iter()
                .filter(|range| !range.is_empty());
            self.0
                .extend(remainders.map(|range| Lock { range, ..*held }));
        }
        !owned.is_empty()
    }

    /// Releases the locks of a closed description. As POSIX requires, that includes every record
    /// lock that the process holds on the file, through whichever descriptor.
    pub fn release_description(&mut self, inode: InodeId, id: u64) {
        self.0.retain(|held| match held.owner {
            LockOwner::Process => held.inode != inode,
            LockOwner::Description(owner) | LockOwner::Flock(owner) => owner != id,
        });
    }
}

//! The changes to directories that are not yet durable.
//!
//! Any subset of them can persist, each atomically, provided that it includes every earlier
//! record that one of its members depends on.

use std::collections::BTreeSet;

use super::config::DiskModel;
use super::inode::{InodeId, InodeTable, Name};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub directory: InodeId,
    pub name: Name,
}

/// A creation or hard link (no `from`), a removal (no `to`), or a rename.
#[derive(Clone)]
pub(super) struct Record {
    pub sequence: u64,
    pub inode: InodeId,
    pub from: Option<Entry>,
    pub to: Option<Entry>,
    /// The inode that `to` referred to before.
    pub replaced: Option<InodeId>,
    pub is_creation: bool,
    pub is_directory: bool,
}

/// A record depends on each earlier record that provides a key that it requires.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Entry(&'a Entry),
    Inode(InodeId),
    Creation(InodeId),
    /// Any entry of this directory, which must be empty before it is removed.
    Contents(InodeId),
    /// Directories move in order, or they could form a cycle.
    DirectoryMove,
    /// The creation of any directory.
    DirectoryCreation,
}

impl Record {
    pub fn iter_entries(&self) -> impl Iterator<Item = &Entry> {
        self.from.iter().chain(&self.to)
    }

    /// The keys that this record both provides and requires.
    fn iter_ordering_keys(&self) -> impl Iterator<Item = Key<'_>> {
        let is_move = self.is_directory && self.from.is_some() && self.to.is_some();
        let inodes = [self.inode].into_iter().chain(self.replaced);
        (self.iter_entries().map(Key::Entry))
            .chain(inodes.map(Key::Inode))
            .chain(is_move.then_some(Key::DirectoryMove))
    }

    fn iter_provided_keys(&self) -> impl Iterator<Item = Key<'_>> {
        let directories = self.iter_entries().map(|entry| entry.directory);
        self.iter_ordering_keys()
            .chain(directories.map(Key::Contents))
            .chain(self.is_creation.then_some(Key::Creation(self.inode)))
            .chain((self.is_creation && self.is_directory).then_some(Key::DirectoryCreation))
    }

    fn iter_required_keys(&self, model: DiskModel) -> impl Iterator<Item = Key<'_>> {
        // POSIX lets a directory's entries persist without the directory's own name. A rename into
        // such a directory would not be atomic, since the file would vanish.
        let parent = match (model, &self.from, &self.to) {
            (DiskModel::Linux, _, Some(to)) => Some(Key::Creation(to.directory)),
            (DiskModel::Posix, Some(from), Some(to)) if from.directory != to.directory => {
                Some(Key::DirectoryCreation)
            }
            _ => None,
        };
        let removed = self.to.as_ref().map_or(Some(self.inode), |_| self.replaced);
        self.iter_ordering_keys()
            .chain(parent)
            .chain(removed.map(Key::Contents))
    }

    fn write_to_disk(self, inodes: &mut InodeTable) {
        let mut unlinked = None;
        if let Some(from) = &self.from
            && let Ok(directory) = inodes.get_directory_mut(from.directory)
        {
            unlinked = directory.durable_entries.remove(&from.name);
        }
        // The record's own reference passes to the new entry, if there is one.
        let mut released = Some(self.inode);
        if let Some(to) = self.to
            && let Ok(directory) = inodes.get_directory_mut(to.directory)
        {
            released = directory.durable_entries.insert(to.name, self.inode);
        }
        // Every other record of an inode depends on its creation.
        inodes.update_counts(self.inode, |inode| inode.is_creation_pending = false);
        for inode in unlinked.into_iter().chain(released) {
            inodes.update_counts(inode, |inode| inode.recoverable_count -= 1);
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Journal {
    pub records: Vec<Record>,
    pub next_sequence: u64,
}

impl Journal {
    /// Makes durable the records that `is_selected` accepts, and those that they depend on.
    pub fn commit_records(
        &mut self,
        inodes: &mut InodeTable,
        model: DiskModel,
        mut is_selected: impl FnMut(&Record) -> bool,
    ) {
        let mut required = BTreeSet::new();
        let mut committed = Vec::new();
        for record in self.records.iter().rev() {
            let mut provided = record.iter_provided_keys();
            if is_selected(record) || provided.any(|key| required.contains(&key)) {
                required.extend(record.iter_required_keys(model));
                committed.push(record.sequence);
            }
        }
        let records = self.records.extract_if(.., |record| {
            committed.pop_if(|next| *next == record.sequence).is_some()
        });
        records.for_each(|record| record.write_to_disk(inodes));
    }
}

//! The tree of directories and names.

use super::config::DiskModel;
use super::error::FsError;
use super::file::FileData;
use super::inode::{Attributes, Body, Directory, InodeId, InodeKind, InodeTable, Metadata};
use super::journal::{Entry, Journal, Record};

/// Beyond this many unsynced directory changes the older half is committed, as when a file
/// system's journal fills.
const MAX_JOURNAL_RECORDS: usize = 4096;

/// The inodes of a file system and their names.
///
/// A name is any byte string and is relative to a directory inode: resolving paths is left to the
/// caller.
#[derive(Clone)]
pub struct Namespace {
    pub(super) inodes: InodeTable,
    pub(super) journal: Journal,
    model: DiskModel,
}

impl Namespace {
    pub(super) fn new(model: DiskModel) -> Namespace {
        Namespace {
            inodes: InodeTable::new(),
            journal: Journal::default(),
            model,
        }
    }

    /// Returns the kind, length and link count of `inode`.
    pub fn get_metadata(&self, inode: InodeId) -> Result<Metadata, FsError> {
        Ok(self.inodes.get(inode)?.get_metadata(&self.inodes))
    }

    /// Returns the permissions and timestamp of `inode`, for the caller to change.
    pub fn get_attributes_mut(&mut self, inode: InodeId) -> Result<&mut Attributes, FsError> {
        Ok(&mut self.inodes.get_mut(inode)?.attributes)
    }

    /// Keeps `inode` usable after its last name is removed, until the matching
    /// [`close_inode`](Self::close_inode). An inode that is not open is freed as soon as the
    /// removal of its last name is durable.
    pub fn open_inode(&mut self, inode: InodeId) -> Result<(), FsError> {
        self.inodes.get_mut(inode)?.open_count += 1;
        Ok(())
    }

    /// Undoes one [`open_inode`](Self::open_inode). A power loss closes every inode.
    pub fn close_inode(&mut self, inode: InodeId) {
        self.inodes.update_counts(inode, |inode| {
            inode.open_count = inode.open_count.saturating_sub(1);
        });
    }

    /// Closes every inode, as the end of the machine's process does.
    pub fn close_all_inodes(&mut self) {
        for inode in self.inodes.list_ids() {
            self.inodes
                .update_counts(inode, |inode| inode.open_count = 0);
        }
    }

    /// Returns the inode that `name` refers to in `directory`.
    pub fn look_up(&self, directory: InodeId, name: &[u8]) -> Result<InodeId, FsError> {
        let entries = &self.inodes.get_directory(directory)?.entries;
        entries.get(name).copied().ok_or(FsError::NotFound)
    }

    /// Returns the type of `inode`.
    pub fn get_kind(&self, inode: InodeId) -> Result<InodeKind, FsError> {
        Ok(self.inodes.get(inode)?.get_kind())
    }

    /// Returns the parent of `directory`. The root is its own parent.
    pub fn get_parent(&self, directory: InodeId) -> Result<InodeId, FsError> {
        Ok(self.inodes.get_directory(directory)?.parent)
    }

    /// Returns the entries of `directory` in byte order, without `.` and `..`.
    pub fn list_directory(
        &self,
        directory: InodeId,
    ) -> Result<impl Iterator<Item = (&[u8], InodeId)>, FsError> {
        let entries = &self.inodes.get_directory(directory)?.entries;
        Ok(entries.iter().map(|(name, inode)| (&**name, *inode)))
    }

    /// Returns the target of a symbolic link.
    pub fn read_symlink(&self, symlink: InodeId) -> Result<&[u8], FsError> {
        match &self.inodes.get(symlink)?.body {
            Body::Symlink(target) => Ok(target),
            _ => Err(FsError::InvalidArgument),
        }
    }

    /// Returns a path of `inode` relative to the root, or `None` if it has no name. This searches
    /// the whole tree, so it suits traces and not hot paths.
    pub fn find_path(&self, inode: InodeId) -> Option<Vec<u8>> {
        let mut stack = vec![(Vec::new(), InodeId::ROOT)];
        while let Some((path, current)) = stack.pop() {
            if current == inode {
                return Some(path);
            }
            let children = self.list_directory(current).into_iter().flatten();
            let children =
                children.filter(|(_, child)| *child == inode || self.inodes.is_directory(*child));
            stack.extend(children.map(|(name, child)| (join_path(&path, name), child)));
        }
        None
    }

    /// Returns how a trace refers to `inode`.
    pub fn describe_inode(&self, inode: InodeId) -> String {
        match self.find_path(inode) {
            Some(path) if path.is_empty() => "the directory".to_owned(),
            Some(path) => String::from_utf8_lossy(&path).into_owned(),
            None => "a deleted file".to_owned(),
        }
    }

    /// Returns how a trace refers to the entry `name` of `directory`, which need not exist.
    pub fn describe_entry(&self, directory: InodeId, name: &[u8]) -> String {
        let parent = self
            .find_path(directory)
            .unwrap_or_else(|| b"(deleted)".to_vec());
        String::from_utf8_lossy(&join_path(&parent, name)).into_owned()
    }

    /// Returns the entry `name` of the root. If there is none, creates a directory that is durable
    /// at once, as if it had been installed with the machine.
    pub fn install_directory(&mut self, name: &[u8], mode: u32) -> Result<InodeId, FsError> {
        self.look_up(InodeId::ROOT, name).or_else(|_| {
            let directory = self.create_directory(InodeId::ROOT, name)?;
            self.get_attributes_mut(directory)?.mode = mode;
            self.commit_records(|record| record.inode == directory);
            Ok(directory)
        })
    }

    /// Creates an empty regular file.
    pub fn create_file(&mut self, directory: InodeId, name: &[u8]) -> Result<InodeId, FsError> {
        self.create_inode(directory, name, Body::File(FileData::default()))
    }

    /// Creates an empty directory.
    pub fn create_directory(&mut self, parent: InodeId, name: &[u8]) -> Result<InodeId, FsError> {
        self.create_inode(parent, name, Body::Directory(Directory::new(parent)))
    }

    /// Creates a symbolic link to `target`.
    pub fn create_symlink(
        &mut self,
        directory: InodeId,
        name: &[u8],
        target: &[u8],
    ) -> Result<InodeId, FsError> {
        self.create_inode(directory, name, Body::Symlink(target.into()))
    }

    /// Adds a hard link to `inode`.
    pub fn create_link(
        &mut self,
        inode: InodeId,
        directory: InodeId,
        name: &[u8],
    ) -> Result<(), FsError> {
        self.check_vacant(directory, name)?;
        if self.inodes.is_directory(inode) {
            return Err(FsError::NotPermitted);
        }
        self.check_linked(inode)?;
        self.change_entries(inode, None, Some((directory, name)))
    }

    /// Removes a name of a file or symbolic link.
    pub fn remove_file(&mut self, directory: InodeId, name: &[u8]) -> Result<(), FsError> {
        let inode = self.look_up(directory, name)?;
        self.check_removable(inode, false)?;
        self.change_entries(inode, Some((directory, name)), None)
    }

    /// Removes an empty directory.
    pub fn remove_directory(&mut self, parent: InodeId, name: &[u8]) -> Result<(), FsError> {
        let inode = self.look_up(parent, name)?;
        self.check_removable(inode, true)?;
        self.change_entries(inode, Some((parent, name)), None)
    }

    /// Atomically moves the entry `from` to `to`, each a directory and a name, as `rename(2)` does.
    pub fn rename_entry(
        &mut self,
        from: (InodeId, &[u8]),
        to: (InodeId, &[u8]),
    ) -> Result<(), FsError> {
        self.inodes.get_directory(to.0)?;
        let inode = self.look_up(from.0, from.1)?;
        self.check_linked(to.0)?;
        if self.is_ancestor(inode, to.0) {
            return Err(FsError::InvalidArgument);
        }
        match self.look_up(to.0, to.1) {
            Ok(replaced) if replaced == inode => return Ok(()),
            Ok(replaced) if self.is_ancestor(replaced, from.0) => {
                return Err(FsError::DirectoryNotEmpty);
            }
            Ok(replaced) => self.check_removable(replaced, self.inodes.is_directory(inode))?,
            Err(_) => {}
        }
        self.change_entries(inode, Some(from), Some(to))
    }

    /// Returns whether `directory` is `ancestor` or lies below it.
    fn is_ancestor(&self, ancestor: InodeId, directory: InodeId) -> bool {
        let get_parent = |child: &InodeId| self.get_parent(*child).ok().filter(|id| id != child);
        std::iter::successors(Some(directory), get_parent).any(|id| id == ancestor)
    }

    fn check_linked(&self, inode: InodeId) -> Result<(), FsError> {
        match self.inodes.get(inode)?.link_count {
            0 => Err(FsError::NotFound),
            _ => Ok(()),
        }
    }

    fn check_vacant(&self, directory: InodeId, name: &[u8]) -> Result<(), FsError> {
        match self.look_up(directory, name) {
            Ok(_) => Err(FsError::AlreadyExists),
            Err(FsError::NotFound) => self.check_linked(directory),
            Err(error) => Err(error),
        }
    }

    fn check_removable(&self, inode: InodeId, expects_directory: bool) -> Result<(), FsError> {
        match (self.inodes.get_directory(inode), expects_directory) {
            (Ok(directory), true) if directory.entries.is_empty() => Ok(()),
            (Ok(_), true) => Err(FsError::DirectoryNotEmpty),
            (Ok(_), false) => Err(FsError::IsADirectory),
            (Err(error), true) => Err(error),
            (Err(_), false) => Ok(()),
        }
    }

    fn create_inode(
        &mut self,
        directory: InodeId,
        name: &[u8],
        body: Body,
    ) -> Result<InodeId, FsError> {
        self.check_vacant(directory, name)?;
        let inode = self.inodes.allocate(body);
        self.change_entries(inode, None, Some((directory, name)))?;
        Ok(inode)
    }

    /// Applies a validated change to the visible tree, and appends it to the journal.
    fn change_entries(
        &mut self,
        inode: InodeId,
        from: Option<(InodeId, &[u8])>,
        to: Option<(InodeId, &[u8])>,
    ) -> Result<(), FsError> {
        let [from, to] = [from, to].map(|entry| {
            entry.map(|(directory, name)| Entry {
                directory,
                name: name.into(),
            })
        });
        let state = self.inodes.get_mut(inode)?;
        let is_creation = state.link_count == 0;
        state.is_creation_pending |= is_creation;
        state.recoverable_count += 1;
        state.link_count = state.link_count + u32::from(to.is_some()) - u32::from(from.is_some());
        if let (Body::Directory(moved), Some(to)) = (&mut state.body, &to) {
            moved.parent = to.directory;
        }
        if let Some(from) = &from {
            let directory = self.inodes.get_directory_mut(from.directory)?;
            directory.entries.remove(&from.name);
        }
        let mut replaced = None;
        if let Some(to) = &to {
            let directory = self.inodes.get_directory_mut(to.directory)?;
            replaced = directory.entries.insert(to.name.clone(), inode);
        }
        if let Some(replaced) = replaced {
            self.inodes
                .update_counts(replaced, |inode| inode.link_count -= 1);
        }
        let journal = &mut self.journal;
        journal.records.push(Record {
            sequence: journal.next_sequence,
            inode,
            from,
            to,
            replaced,
            is_creation,
            is_directory: self.inodes.is_directory(inode),
        });
        journal.next_sequence += 1;
        if journal.records.len() > MAX_JOURNAL_RECORDS {
            let middle = journal.records[MAX_JOURNAL_RECORDS / 2].sequence;
            self.commit_records(|record| record.sequence < middle);
        }
        Ok(())
    }

    /// Makes durable the changes that `is_selected` accepts, and those that they depend on.
    pub(super) fn commit_records(&mut self, is_selected: impl FnMut(&Record) -> bool) {
        self.journal
            .commit_records(&mut self.inodes, self.model, is_selected);
    }
}

/// Appends `name` to a path that is relative to the root.
pub(super) fn join_path(directory: &[u8], name: &[u8]) -> Vec<u8> {
    match directory {
        [] => name.to_vec(),
        _ => [directory, b"/", name].concat(),
    }
}

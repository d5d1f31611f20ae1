//! Inodes and their reference counts.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::error::FsError;
use super::error_sequence::ErrorSequence;
use super::file::FileData;

/// An inode number. Numbers are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InodeId(u32);

impl InodeId {
    /// The root directory.
    pub const ROOT: InodeId = InodeId(0);

    /// Returns the number, which counts from 1.
    pub fn to_number(self) -> u64 {
        u64::from(self.0) + 1
    }
}

/// The type of an inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InodeKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
}

/// Values that the file system stores for its caller. A power loss does not revert them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// The permission bits.
    pub mode: u32,
    /// The time of the last modification, in nanoseconds since the Unix epoch.
    pub modified_nanos: i64,
}

/// What `stat` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    /// The type of the inode.
    pub kind: InodeKind,
    /// The length in bytes of a file or of a symbolic link's target; 0 for a directory.
    pub length: u64,
    /// The number of names, including `.` and `..` for a directory.
    pub link_count: u32,
    /// The permissions and timestamp.
    pub attributes: Attributes,
}

pub(super) type Name = Rc<[u8]>;

#[derive(Clone)]
pub(super) struct Directory {
    pub parent: InodeId,
    pub entries: BTreeMap<Name, InodeId>,
    pub durable_entries: BTreeMap<Name, InodeId>,
}

impl Directory {
    pub fn new(parent: InodeId) -> Directory {
        Directory {
            parent,
            entries: BTreeMap::new(),
            durable_entries: BTreeMap::new(),
        }
    }
}

#[derive(Clone)]
pub(super) enum Body {
    File(FileData),
    Directory(Directory),
    Symlink(Name),
}

#[derive(Clone)]
pub(super) struct Inode {
    pub body: Body,
    pub attributes: Attributes,
    pub errors: ErrorSequence,
    /// The number of visible directory entries that refer to this inode.
    pub link_count: u32,
    /// The number of durable directory entries and journal records that refer to it.
    pub recoverable_count: u32,
    pub open_count: u32,
    /// Whether the record that created it is still in the journal.
    pub is_creation_pending: bool,
}

impl Inode {
    pub fn get_kind(&self) -> InodeKind {
        match self.body {
            Body::File(_) => InodeKind::File,
            Body::Directory(_) => InodeKind::Directory,
            Body::Symlink(_) => InodeKind::Symlink,
        }
    }

    pub fn get_metadata(&self, inodes: &InodeTable) -> Metadata {
        let (length, link_count) = match &self.body {
            Body::File(file) => (file.get_length(), self.link_count),
            Body::Symlink(target) => (target.len() as u64, self.link_count),
            Body::Directory(directory) => {
                let children = directory.entries.values();
                let subdirectories = children.filter(|child| inodes.is_directory(**child));
                (0, 2 * self.link_count + subdirectories.count() as u32)
            }
        };
        Metadata {
            kind: self.get_kind(),
            length,
            link_count,
            attributes: self.attributes,
        }
    }
}

/// Indexed by inode number. A freed inode leaves `None`.
#[derive(Clone)]
pub(super) struct InodeTable(Vec<Option<Box<Inode>>>);

impl InodeTable {
    pub fn new() -> InodeTable {
        let mut table = InodeTable(Vec::new());
        let root = table.allocate(Body::Directory(Directory::new(InodeId::ROOT)));
        table.update_counts(root, |root| {
            root.link_count = 1;
            root.attributes.mode = 0o755;
        });
        table
    }

    pub fn allocate(&mut self, body: Body) -> InodeId {
        self.0.push(Some(Box::new(Inode {
            body,
            attributes: Attributes::default(),
            errors: ErrorSequence::default(),
            link_count: 0,
            recoverable_count: 0,
            open_count: 0,
            is_creation_pending: false,
        })));
        InodeId(self.0.len() as u32 - 1)
    }

    pub fn list_ids(&self) -> Vec<InodeId> {
        let slots = (0..).zip(&self.0);
        slots
            .filter_map(|(number, slot)| slot.as_ref().map(|_| InodeId(number)))
            .collect()
    }

    #[inline]
    pub fn get(&self, id: InodeId) -> Result<&Inode, FsError> {
        let slot = self.0.get(id.0 as usize);
        slot.and_then(Option::as_deref).ok_or(FsError::NotFound)
    }

    #[inline]
    pub fn get_mut(&mut self, id: InodeId) -> Result<&mut Inode, FsError> {
        let slot = self.0.get_mut(id.0 as usize);
        slot.and_then(Option::as_deref_mut).ok_or(FsError::NotFound)
    }

    #[inline]
    pub fn get_file(&self, id: InodeId) -> Result<&FileData, FsError> {
        match &self.get(id)?.body {
            Body::File(file) => Ok(file),
            Body::Directory(_) => Err(FsError::IsADirectory),
            Body::Symlink(_) => Err(FsError::InvalidArgument),
        }
    }

    #[inline]
    pub fn get_file_mut(&mut self, id: InodeId) -> Result<&mut FileData, FsError> {
        match &mut self.get_mut(id)?.body {
            Body::File(file) => Ok(file),
            Body::Directory(_) => Err(FsError::IsADirectory),
            Body::Symlink(_) => Err(FsError::InvalidArgument),
        }
    }

    pub fn get_directory(&self, id: InodeId) -> Result<&Directory, FsError> {
        match &self.get(id)?.body {
            Body::Directory(directory) => Ok(directory),
            _ => Err(FsError::NotADirectory),
        }
    }

    pub fn get_directory_mut(&mut self, id: InodeId) -> Result<&mut Directory, FsError> {
        match &mut self.get_mut(id)?.body {
            Body::Directory(directory) => Ok(directory),
            _ => Err(FsError::NotADirectory),
        }
    }

    pub fn is_directory(&self, id: InodeId) -> bool {
        self.get_directory(id).is_ok()
    }

    /// Calls `update` on inode `id`, if it exists, and frees it if no reference remains.
    pub fn update_counts(&mut self, id: InodeId, update: impl FnOnce(&mut Inode)) {
        let Ok(inode) = self.get_mut(id) else { return };
        update(inode);
        if inode.link_count == 0 && inode.recoverable_count == 0 && inode.open_count == 0 {
            self.0[id.0 as usize] = None;
        }
    }
}

//! A node's handle on its disk: the root directory of its [file system](crate::fs), which holds
//! the durability rules.

mod controls;
mod io;
mod raw;

use seedfall_contract::NodeId;

pub(crate) use self::io::finish_sync;
pub use self::raw::RawDisk;
use crate::fs::{FsError, InodeId};
use crate::machine::ProcessState;
use crate::runtime::Runtime;
use crate::storage::{Storage, SyncOwner};
use crate::trace::TraceEventKind;
use crate::world::World;

/// The maximum length of a file that [`Disk::read`] may have to copy.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// An open file. It stays valid when the file is renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File(pub(crate) InodeId);

/// Why a disk operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DiskError {
    /// The file cannot grow. Nothing was written.
    #[error("the disk is full")]
    Full,
    /// This sync failed, or an earlier sync of the same file whose process had stopped. Any part of
    /// the writes that it covered may be on disk. Reads may still see the rest until a power loss,
    /// and a later sync succeeds without writing it.
    #[error("the sync failed")]
    SyncFailed,
    /// The file does not exist.
    #[error("no such file")]
    NotFound,
}

impl From<FsError> for DiskError {
    fn from(error: FsError) -> DiskError {
        match error {
            FsError::FileTooLarge | FsError::NoSpace => DiskError::Full,
            FsError::Io => DiskError::SyncFailed,
            _ => DiskError::NotFound,
        }
    }
}

/// A node's disk, from [`Host::disk`](crate::Host::disk).
#[derive(Clone, Copy)]
pub struct Disk<'a> {
    runtime: &'a Runtime,
    node: NodeId,
}

impl<'a> Disk<'a> {
    #[inline]
    pub(crate) fn new(runtime: &'a Runtime, node: NodeId) -> Disk<'a> {
        Disk { runtime, node }
    }

    /// Opens the file `name`, and creates it empty if it does not exist.
    pub fn open(self, name: &str) -> File {
        let world = &mut *self.runtime.borrow_world_mut();
        let namespace = &mut world.get_machine_mut(self.node).storage.fs.namespace;
        if let Ok(inode) = namespace.look_up(InodeId::ROOT, name.as_bytes()) {
            return File(inode);
        }
        let inode = namespace.create_file(InodeId::ROOT, name.as_bytes());
        io::count_operation(world, self.node);
        self.runtime.deliver_notifications(world);
        File(inode.expect("a vacant name in the root directory can be created"))
    }

    /// Returns the names of the files, sorted.
    pub fn list(self) -> Vec<String> {
        self.with_storage(|Storage { fs, .. }| {
            let entries = fs
                .namespace
                .list_directory(InodeId::ROOT)
                .into_iter()
                .flatten();
            entries
                .map(|(name, _)| String::from_utf8_lossy(name).into_owned())
                .collect()
        })
    }

    /// Returns the length of `file` in bytes.
    #[inline]
    pub fn size(self, file: File) -> u64 {
        self.with_storage(|storage| storage.fs.get_length(file.0).unwrap_or(0))
    }

    /// Returns a copy of the whole of `file`.
    pub fn read(self, file: File) -> Vec<u8> {
        let mut bytes = vec![0; self.size(file) as usize];
        self.read_at(file, 0, &mut bytes);
        bytes
    }

    /// Copies bytes from `offset` into `buffer` and returns their count, which is less than the
    /// buffer's length only at the end of the file.
    pub fn read_at(self, file: File, offset: u64, buffer: &mut [u8]) -> usize {
        self.with_storage(|storage| storage.fs.read_at(file.0, offset, buffer).unwrap_or(0))
    }

    /// Writes `bytes` at the end of `file`.
    pub fn append(self, file: File, bytes: &[u8]) -> Result<(), DiskError> {
        self.write_at(file, self.size(file), bytes)
    }

    /// Writes `bytes` at `offset`. A gap after the previous end of the file reads as zeros.
    pub fn write_at(self, file: File, offset: u64, bytes: &[u8]) -> Result<(), DiskError> {
        self.modify(|world, node| {
            check_growth(world, node, file, offset.saturating_add(bytes.len() as u64))?;
            io::write_at(world, node, file.0, offset, bytes)
        })
    }

    /// Sets the length of `file`, which may shrink or extend it.
    pub fn truncate(self, file: File, length: u64) -> Result<(), DiskError> {
        self.modify(|world, node| {
            check_growth(world, node, file, length)?;
            io::set_length(world, node, file.0, length)
        })
    }

    /// Renames the file `from` atomically, replacing any file named `to`.
    pub fn rename(self, from: &str, to: &str) -> Result<(), DiskError> {
        self.modify(|world, node| {
            let (fs, root) = (&mut world.get_machine_mut(node).storage.fs, InodeId::ROOT);
            fs.namespace
                .rename_entry((root, from.as_bytes()), (root, to.as_bytes()))?;
            world.trace(node, || {
                TraceEventKind::FileChanged(format!("renames {from} to {to}"))
            });
            io::count_replacement(world, node);
            Ok(())
        })
    }

    /// Deletes the file `name`.
    pub fn delete(self, name: &str) -> Result<(), DiskError> {
        self.modify(|world, node| {
            let fs = &mut world.get_machine_mut(node).storage.fs;
            fs.namespace.remove_file(InodeId::ROOT, name.as_bytes())?;
            world.trace(node, || {
                TraceEventKind::FileChanged(format!("deletes {name}"))
            });
            io::count_replacement(world, node);
            Ok(())
        })
    }

    /// Requests a sync of what has been written to `file` so far. On completion,
    /// [`Node::on_synced`](crate::Node::on_synced) receives `token`. A disk runs one sync at a time.
    pub fn sync(self, file: File, token: u64) {
        self.request_sync(file.0, token, SyncOwner::Node);
    }

    /// Like [`Disk::sync`], for the creations, renames and deletions so far.
    pub fn sync_directory(self, token: u64) {
        self.request_sync(InodeId::ROOT, token, SyncOwner::Node);
    }

    /// Reports that the corrupted data on this disk has been durably restored, so that the disk no
    /// longer counts against [`Promise::damaged_disks`](crate::Promise::damaged_disks).
    pub fn rebuilt(self) {
        self.with_storage(|storage| storage.is_corrupted = false);
    }

    pub(crate) fn request_sync(self, inode: InodeId, token: u64, owner: SyncOwner) {
        let _never_fails = self.modify(|world, node| {
            let ticket = world.get_machine(node).storage.fs.begin_sync(inode);
            io::request_sync(world, node, ticket, token, owner);
            Ok(())
        });
    }

    #[inline]
    fn with_storage<T>(self, action: impl FnOnce(&mut Storage) -> T) -> T {
        action(
            &mut self
                .runtime
                .borrow_world_mut()
                .get_machine_mut(self.node)
                .storage,
        )
    }

    /// Runs `action` unless the process has stopped: its destructors must not change the disk.
    fn modify(
        self,
        action: impl FnOnce(&mut World, NodeId) -> Result<(), FsError>,
    ) -> Result<(), DiskError> {
        let world = &mut *self.runtime.borrow_world_mut();
        if world.get_machine(self.node).state == ProcessState::Down {
            return Ok(());
        }
        let result = action(world, self.node);
        self.runtime.deliver_notifications(world);
        Ok(result?)
    }
}

/// Returns an error if `file` cannot hold bytes up to the offset `end`. Unlike on a [`RawDisk`], a
/// hole counts as allocated space.
#[inline]
fn check_growth(world: &mut World, node: NodeId, file: File, end: u64) -> Result<(), FsError> {
    match end {
        _ if end <= world.get_machine(node).storage.fs.get_length(file.0)? => Ok(()),
        0..=MAX_FILE_BYTES => io::check_free_space(world, node),
        _ => Err(FsError::FileTooLarge),
    }
}

//! Access to a node's disk by inode, for back ends that implement system calls.

use seedfall_contract::NodeId;

use super::io;
use crate::fs::{FileSystem, FsError, InodeId, Namespace, SyncTicket};
use crate::runtime::Runtime;
use crate::schedule::{ChoicePoint, Subject};
use crate::storage::{DiskFault, SyncOwner};
use crate::trace::TraceEventKind;
use crate::world::World;

/// A node's whole file system, from [`Host::get_raw_disk`](crate::Host::get_raw_disk).
///
/// Its methods apply the disk's faults and write the trace. Unlike [`Disk`](crate::Disk), it is
/// subject to read errors and short writes.
#[derive(Clone, Copy)]
pub struct RawDisk<'a> {
    runtime: &'a Runtime,
    node: NodeId,
}

impl<'a> RawDisk<'a> {
    #[inline]
    pub(crate) fn new(runtime: &'a Runtime, node: NodeId) -> RawDisk<'a> {
        RawDisk { runtime, node }
    }

    /// Runs `action` on the file system, with no faults and no trace. `action` must not use the
    /// node's [`Host`](crate::Host).
    #[inline]
    pub fn with_file_system<T>(self, action: impl FnOnce(&mut FileSystem) -> T) -> T {
        let mut world = self.runtime.borrow_world_mut();
        action(&mut world.get_machine_mut(self.node).storage.fs)
    }

    /// Like [`FileSystem::read_at`]. A `read-error` fault fails a read that may need the device.
    pub fn read_at(self, file: InodeId, offset: u64, buffer: &mut [u8]) -> Result<usize, FsError> {
        self.with_world(|world, node| {
            let storage = &mut world.get_machine_mut(node).storage;
            let count = storage.fs.read_at(file, offset, buffer)?;
            if count > 0
                && storage.has_fault(DiskFault::FailingReads)
                && !storage
                    .fs
                    .has_dirty_bytes(file, offset..offset + count as u64)
            {
                io::apply_fault(world, node, |fault| fault == DiskFault::FailingReads);
                io::trace_inode(world, node, file, |file| {
                    TraceEventKind::FileChanged(format!("fails to read {file} at {offset}"))
                });
                buffer[..count].fill(0);
                return Err(FsError::Io);
            }
            Ok(count)
        })
    }

    /// Writes `bytes` or, during a `short-write` fault, a non-empty prefix. Returns the count.
    pub fn write_at(self, file: InodeId, offset: u64, bytes: &[u8]) -> Result<usize, FsError> {
        self.with_world(|world, node| {
            let mut count = bytes.len();
            let is_short_write = |fault| fault == DiskFault::ShortWrites;
            if count > 1 && io::apply_fault(world, node, is_short_write).is_some() {
                let random = &mut world.get_machine_mut(node).random.hardware;
                let range = 1..=count as u64 - 1;
                let sampled = random.between(range.clone());
                let subject = Subject::Name("length of a short write");
                count =
                    world.choose(sampled, || ChoicePoint::uniform(node, subject, range)) as usize;
            }
            check_space(world, node, file, offset.saturating_add(count as u64))?;
            io::write_at(world, node, file, offset, &bytes[..count]).map(|()| count)
        })
    }

    /// Like [`FileSystem::set_length`].
    pub fn set_length(self, file: InodeId, length: u64) -> Result<(), FsError> {
        self.with_world(|world, node| io::set_length(world, node, file, length))
    }

    /// Like [`FileSystem::reserve_space`].
    pub fn reserve_space(self, file: InodeId, end: u64) -> Result<(), FsError> {
        self.with_world(|world, node| {
            check_space(world, node, file, end)?;
            let fs = &mut world.get_machine_mut(node).storage.fs;
            fs.reserve_space(file, end)
        })
    }

    /// Returns [`FsError::NoSpace`] during a `disk-full` fault.
    pub fn check_free_space(self) -> Result<(), FsError> {
        self.with_world(io::check_free_space)
    }

    /// Queues the sync of `ticket`. At its end [`Node::on_synced`](crate::Node::on_synced) receives
    /// `token` and the device's result. An error stays on the inode, for
    /// [`FileSystem::check_sync_error`].
    pub fn request_sync(self, ticket: SyncTicket, token: u64) {
        self.with_world(|world, node| io::request_sync(world, node, ticket, token, SyncOwner::Raw));
    }

    /// Traces and counts a change to `inode`. `describe` receives its path, and runs only under a
    /// tracer.
    pub fn report_change(self, inode: InodeId, describe: impl FnOnce(String) -> String) {
        self.with_world(|world, node| {
            io::trace_inode(world, node, inode, |path| {
                TraceEventKind::FileChanged(describe(path))
            });
            io::count_operation(world, node);
        });
    }

    /// Traces and counts a rename, link or deletion.
    pub fn report_replacement(self, describe: impl FnOnce(&Namespace) -> String) {
        self.with_world(|world, node| {
            if world.trace.is_enabled() {
                let text = describe(&world.get_machine(node).storage.fs.namespace);
                world.trace(node, || TraceEventKind::FileChanged(text));
            }
            io::count_replacement(world, node);
        });
    }

    #[inline]
    fn with_world<T>(self, action: impl FnOnce(&mut World, NodeId) -> T) -> T {
        let world = &mut *self.runtime.borrow_world_mut();
        let result = action(world, self.node);
        self.runtime.deliver_notifications(world);
        result
    }
}

/// Returns an error if the disk is full and `file` has no space allocated up to the offset `end`.
fn check_space(world: &mut World, node: NodeId, file: InodeId, end: u64) -> Result<(), FsError> {
    match world.get_machine(node).storage.fs.needs_space(file, end)? {
        true => io::check_free_space(world, node),
        false => Ok(()),
    }
}

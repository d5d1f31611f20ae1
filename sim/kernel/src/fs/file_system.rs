//! Operations on the contents of files, and the syncs that make changes durable.

use std::ops::Range;

use super::config::{DiskModel, FsConfig};
use super::crash;
use super::disk_state::{DiskState, UnsyncedChanges};
use super::error::FsError;
use super::error_sequence::ErrorCursor;
use super::image::DiskImage;
use super::inode::{Body, InodeId};
use super::loss::{Corruption, Loss};
use super::namespace::Namespace;
use crate::random::Random;

/// The maximum length of a file. Holes take no memory.
pub const MAX_FILE_BYTES: u64 = 1 << 40;

/// A sync in progress. It covers the changes made before it began, however long it then takes.
#[derive(Clone, Copy, Debug)]
pub struct SyncTicket {
    inode: InodeId,
    data_sequence: u64,
    journal_sequence: u64,
    is_durable: bool,
}

impl SyncTicket {
    /// Returns the file or directory that is being synced.
    pub fn get_inode(&self) -> InodeId {
        self.inode
    }

    /// Returns `false` for a write-back, which does not flush the device's cache.
    pub fn is_durable(&self) -> bool {
        self.is_durable
    }
}

/// A file system that initially holds only the empty directory [`InodeId::ROOT`].
#[derive(Clone)]
pub struct FileSystem {
    /// The directories and names.
    pub namespace: Namespace,
    config: FsConfig,
}

impl FileSystem {
    /// Creates an empty file system.
    pub fn new(config: FsConfig) -> FileSystem {
        FileSystem {
            namespace: Namespace::new(config.model),
            config,
        }
    }

    /// Returns the length of `file` in bytes.
    #[inline]
    pub fn get_length(&self, file: InodeId) -> Result<u64, FsError> {
        Ok(self.namespace.inodes.get_file(file)?.get_length())
    }

    /// Copies bytes from `offset` into `buffer` and returns their count, which is less than the
    /// buffer's length only at the end of the file.
    pub fn read_at(
        &mut self,
        file: InodeId,
        offset: u64,
        buffer: &mut [u8],
    ) -> Result<usize, FsError> {
        Ok(self
            .namespace
            .inodes
            .get_file_mut(file)?
            .read_at(offset, buffer))
    }

    /// Writes `bytes` at `offset`. A gap after the end of the file reads as zeros.
    #[inline]
    pub fn write_at(&mut self, file: InodeId, offset: u64, bytes: &[u8]) -> Result<(), FsError> {
        let file = self.namespace.inodes.get_file_mut(file)?;
        if !bytes.is_empty() {
            check_length(offset.saturating_add(bytes.len() as u64))?;
            file.write_at(offset, bytes, self.config.sector_bytes);
        }
        Ok(())
    }

    /// Truncates `file`, or extends it with a hole.
    pub fn set_length(&mut self, file: InodeId, length: u64) -> Result<(), FsError> {
        let file = self.namespace.inodes.get_file_mut(file)?;
        check_length(length)?;
        file.set_length(length);
        Ok(())
    }

    /// Reserves space up to offset `end` without changing the length, as `fallocate` does with
    /// `FALLOC_FL_KEEP_SIZE`.
    pub fn reserve_space(&mut self, file: InodeId, end: u64) -> Result<(), FsError> {
        let file = self.namespace.inodes.get_file_mut(file)?;
        check_length(end)?;
        file.allocated_length = file.allocated_length.max(end);
        Ok(())
    }

    /// Returns whether a write that ends at offset `end` would fail on a full disk.
    #[inline]
    pub fn needs_space(&self, file: InodeId, end: u64) -> Result<bool, FsError> {
        let file = self.namespace.inodes.get_file(file)?;
        Ok(end > file.allocated_length)
    }

    /// Returns whether an unsynced write, which is certainly in the page cache, overlaps `range`.
    pub fn has_dirty_bytes(&self, file: InodeId, range: Range<u64>) -> bool {
        let file = self.namespace.inodes.get_file(file);
        file.is_ok_and(|file| file.has_dirty_bytes(range))
    }

    /// Makes `range` read as zeros. The length does not change.
    pub fn punch_hole(&mut self, file: InodeId, range: Range<u64>) -> Result<(), FsError> {
        self.namespace.inodes.get_file_mut(file)?.punch_hole(range);
        Ok(())
    }

    /// Begins an `fsync` of a file or a directory.
    ///
    /// For a file it covers the data and the length; for a directory, the changes to its entries.
    /// Under [`DiskModel::Linux`] it also covers the creation of `inode` itself.
    #[inline]
    pub fn begin_sync(&self, inode: InodeId) -> SyncTicket {
        let file = self.namespace.inodes.get_file(inode);
        SyncTicket {
            inode,
            data_sequence: file.map_or(0, |file| file.get_sequence()),
            journal_sequence: self.namespace.journal.next_sequence,
            is_durable: true,
        }
    }

    /// Begins a `sync_file_range`. It can fail like a sync, but its success makes nothing durable:
    /// it writes no metadata and does not flush the device's cache.
    pub fn begin_writeback(&self, file: InodeId) -> SyncTicket {
        SyncTicket {
            is_durable: false,
            ..self.begin_sync(file)
        }
    }

    /// Ends a sync. `ticket` must not predate a power loss.
    ///
    /// If `failed`, a random part of the covered data reaches the disk and the rest never will.
    /// The error is recorded on the inode. If the process that began the sync is still alive, get
    /// its result from [`take_sync_error`](Self::take_sync_error) or
    /// [`check_sync_error`](Self::check_sync_error), whether or not this sync failed.
    #[inline]
    pub fn finish_sync(&mut self, ticket: SyncTicket, failed: bool, random: &mut Random) {
        let Ok(inode) = self.namespace.inodes.get_mut(ticket.inode) else {
            return;
        };
        if failed {
            std::hint::cold_path();
            inode.errors.record_error();
            if let Body::File(file) = &mut inode.body {
                file.fail_writeback(ticket.data_sequence, self.config, random);
            }
        } else if ticket.is_durable {
            if let Body::File(file) = &mut inode.body {
                file.write_back(ticket.data_sequence);
                if !inode.is_creation_pending || self.config.model == DiskModel::Posix {
                    return;
                }
            }
            self.commit_names(ticket);
        }
    }

    fn commit_names(&mut self, ticket: SyncTicket) {
        let model = self.config.model;
        self.namespace.commit_records(|record| {
            let creates_inode = record.is_creation && record.inode == ticket.inode;
            let mut entries = record.iter_entries();
            record.sequence < ticket.journal_sequence
                && ((creates_inode && model == DiskModel::Linux)
                    || entries.any(|entry| entry.directory == ticket.inode))
        });
    }

    /// Returns the cursor of a description that is opened now. It will be told of an earlier error
    /// only if no other description has been.
    pub fn create_error_cursor(&self, inode: InodeId) -> ErrorCursor {
        let inode = self.namespace.inodes.get(inode);
        inode.map_or(ErrorCursor::default(), |inode| inode.errors.create_cursor())
    }

    /// Returns [`FsError::Io`] if a sync of `inode` has failed since `cursor`, and advances it.
    #[inline]
    pub fn check_sync_error(
        &mut self,
        inode: InodeId,
        cursor: &mut ErrorCursor,
    ) -> Result<(), FsError> {
        let inode = self.namespace.inodes.get_mut(inode);
        inode.map_or(Ok(()), |inode| inode.errors.check_and_advance(cursor))
    }

    /// Like [`check_sync_error`](Self::check_sync_error), for a process with one description per
    /// inode: returns any error that no process has been told of.
    #[inline]
    pub fn take_sync_error(&mut self, inode: InodeId) -> Result<(), FsError> {
        self.check_sync_error(inode, &mut self.create_error_cursor(inode))
    }

    /// Returns the first inode, with a number of at least `min_number`, that has unsynced changes.
    pub fn find_dirty_inode(&self, min_number: u64) -> Option<InodeId> {
        let Namespace {
            inodes, journal, ..
        } = &self.namespace;
        let is_dirty_file = |id: &InodeId| inodes.get_file(*id).is_ok_and(|file| file.is_dirty());
        let files = inodes.list_ids().into_iter().filter(is_dirty_file);
        let entries = journal
            .records
            .iter()
            .flat_map(|record| record.iter_entries());
        let dirty = files.chain(entries.map(|entry| entry.directory));
        dirty.filter(|id| id.to_number() >= min_number).min()
    }

    /// Returns how much is not durable. It visits every inode.
    pub fn count_unsynced_changes(&self) -> UnsyncedChanges {
        let Namespace {
            inodes, journal, ..
        } = &self.namespace;
        let files = inodes
            .list_ids()
            .into_iter()
            .flat_map(|id| inodes.get_file(id));
        UnsyncedChanges {
            file_count: files.filter(|file| file.is_dirty()).count(),
            name_count: journal.records.len(),
        }
    }

    /// Returns a copy of the visible tree, including its unsynced changes.
    pub fn capture_image(&self) -> DiskImage {
        DiskImage::capture(&self.namespace)
    }

    /// Keeps the unsynced changes that `state` selects, and closes every inode. The caller must
    /// drop every outstanding [`SyncTicket`].
    pub fn lose_power(&mut self, state: DiskState, random: &mut Random) -> Vec<Loss> {
        crash::lose_power(&mut self.namespace, self.config, state, random)
    }

    /// Changes a few adjacent synced bytes of one file. Returns `None` if no file has any. Half
    /// the time they are near the file's end, where corruption most resembles a torn write.
    pub fn corrupt(&mut self, random: &mut Random) -> Option<Corruption> {
        crash::corrupt(&mut self.namespace, random)
    }
}

#[inline]
fn check_length(length: u64) -> Result<(), FsError> {
    match length {
        0..=MAX_FILE_BYTES => Ok(()),
        _ => Err(FsError::FileTooLarge),
    }
}

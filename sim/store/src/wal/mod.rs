//! A server's write-ahead log: one file for all its replicas, with group commit.
//!
//! Records accumulate in memory while a sync is in progress, and are written together as the next
//! batch. A batch becomes durable atomically, and never before an earlier one. So the writes of one
//! event handler are atomic, and one [`Lsn`] describes what is durable.
//!
//! A process never appends to a file that an earlier process wrote. After a crash or a failed sync,
//! that file may show data that is only in the page cache and that no later sync will write. At
//! boot, and whenever the file has grown too large, the server writes an *image* of its whole state
//! to a new file, syncs it, renames it over the old one and syncs the directory.

mod frame;
mod record;

use std::collections::VecDeque;

use seedfall_kernel::{DiskError, File, Host};

use self::frame::{FIRST_FRAME_OFFSET, encode_frame, get_mirror_offset};
use crate::raft::Lsn;

pub(crate) use frame::{FileScan, Tail};
pub(crate) use record::{Change, Record};

const FILE_NAME: &str = "wal";
const TEMPORARY_FILE_NAME: &str = "wal.new";

/// What a sync makes durable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SyncKind {
    MirroredFrame,
    /// A frame too large to mirror. An empty, mirrored frame must follow it.
    UnmirroredFrame,
    /// A new file, under its temporary name.
    Image,
    /// The rename of the new file.
    Directory,
}

pub(crate) struct Wal {
    host: Host,
    /// `None` while `pending` starts with an image, which needs a new file.
    file: Option<File>,
    /// The offset of the next frame.
    end_offset: u64,
    rewrite_bytes: u64,
    /// The value of `end_offset` at which the file is rewritten.
    rewrite_offset: u64,
    mirrored_count: u64,
    /// The encoded records after `flushed_lsn`.
    pending: Vec<u8>,
    /// LSNs at which a batch must end.
    batch_boundaries: VecDeque<Lsn>,
    /// The LSN of the last record that is not a log entry.
    last_non_entry_lsn: Lsn,
    /// Reused for each frame.
    frame_buffer: Vec<u8>,
    in_flight_sync: Option<SyncKind>,
    /// Whether the last write failed because the disk was full.
    is_disk_full: bool,
    flushed_lsn: Lsn,
    synced_lsn: Lsn,
}

impl Wal {
    /// Creates a log whose first records must be an image.
    pub fn new(host: Host, rewrite_bytes: u64) -> Wal {
        Wal {
            host,
            file: None,
            end_offset: 0,
            rewrite_bytes,
            rewrite_offset: 0,
            mirrored_count: 0,
            pending: Vec::new(),
            batch_boundaries: VecDeque::new(),
            last_non_entry_lsn: Lsn(0),
            frame_buffer: Vec::new(),
            in_flight_sync: None,
            is_disk_full: false,
            flushed_lsn: Lsn(0),
            synced_lsn: Lsn(0),
        }
    }

    /// Returns the file that the previous process left, or `None` on an unused disk.
    pub fn read_file(&self) -> Option<Vec<u8>> {
        let disk = self.host.disk();
        let exists = disk.list().iter().any(|name| name == FILE_NAME);
        exists.then(|| disk.read(disk.open(FILE_NAME)))
    }

    /// Adds `record` to the next batch.
    pub fn write(&mut self, record: &Record<'_>) -> Lsn {
        let pending = std::mem::take(&mut self.pending);
        self.pending = postcard::to_extend(record, pending).expect("a record is serialisable");
        self.last_non_entry_lsn = self.last_lsn();
        self.last_lsn()
    }

    /// Like [`Wal::write`], for the already encoded record of a log entry.
    #[inline]
    pub fn write_entry(&mut self, record: &[u8]) -> Lsn {
        self.pending.extend_from_slice(record);
        self.last_lsn()
    }

    /// Ends the current batch, so that later records are not atomic with earlier ones. Only
    /// mutations do this.
    pub fn end_batch(&mut self) {
        self.batch_boundaries.push_back(self.last_lsn());
    }

    #[inline]
    fn last_lsn(&self) -> Lsn {
        Lsn(self.flushed_lsn.0 + self.pending.len() as u64)
    }

    #[inline]
    pub fn synced_lsn(&self) -> Lsn {
        self.synced_lsn
    }

    #[inline]
    pub fn is_synced(&self, lsn: Lsn) -> bool {
        lsn <= self.synced_lsn
    }

    /// Whether there are unsynced records, and neither a sync nor a full disk to wait for.
    #[inline]
    pub fn can_flush(&self) -> bool {
        self.in_flight_sync.is_none() && !self.is_disk_full && self.synced_lsn < self.last_lsn()
    }

    /// Allows the next flush to retry a disk that was full.
    pub fn clear_disk_full(&mut self) {
        self.is_disk_full = false;
    }

    /// If the file has grown too large, discards the pending records and returns `true`. The caller
    /// must then write an image.
    pub fn start_rewrite_if_due(&mut self) -> bool {
        let is_due = self.file.is_some() && self.end_offset >= self.rewrite_offset;
        if is_due {
            self.host.probe("wal-rewrite-began");
            (self.file, self.flushed_lsn) = (None, self.last_lsn());
            self.pending.clear();
            self.batch_boundaries.clear();
        }
        is_due
    }

    /// Writes the next batch and starts its sync. On a full disk the batch stays pending. Returns
    /// whether `synced_lsn` advanced.
    pub fn flush(&mut self) -> bool {
        let end_lsn = self.batch_boundaries.front().copied();
        let end_lsn = end_lsn.unwrap_or(self.last_lsn());
        let length = (end_lsn.0 - self.flushed_lsn.0) as usize;
        let result = match self.file {
            Some(file) => self.write_frame(file, length),
            None => self.write_image(length),
        };
        let Ok(sync_kind) = result else {
            self.host.probe("wal-disk-full");
            self.is_disk_full = true;
            return false;
        };
        self.pending.drain(..length);
        self.batch_boundaries.pop_front();
        self.flushed_lsn = end_lsn;
        // An acknowledgement asserts that entries survive a power loss, just as a vote does.
        let has_only_entries = self.is_synced(self.last_non_entry_lsn);
        if has_only_entries && self.host.mutated("append-acked-without-sync") {
            self.synced_lsn = end_lsn;
            return true;
        }
        self.start_sync(sync_kind);
        false
    }

    /// Handles the completion of a sync. Returns whether `synced_lsn` advanced.
    pub fn on_synced(&mut self, result: Result<(), DiskError>) -> bool {
        let sync_kind = self.in_flight_sync.take().expect("a sync was started");
        if result.is_err() {
            self.host.probe("wal-sync-failed");
            // Linux marks the pages of a failed sync clean, so a retry succeeds without writing them.
            match self.host.mutated("failed-sync-retried-as-success") {
                true => self.start_sync(sync_kind),
                false => self.host.exit(),
            }
            return false;
        }
        match (sync_kind, self.file) {
            (SyncKind::UnmirroredFrame, Some(file)) => match self.write_frame(file, 0) {
                Ok(next_kind) => self.start_sync(next_kind),
                // The next frame that can be written takes the place of the empty one.
                Err(_) => self.is_disk_full = true,
            },
            (SyncKind::Image, _) => {
                let result = self.host.disk().rename(TEMPORARY_FILE_NAME, FILE_NAME);
                result.expect("the image was written to the temporary file");
                self.start_sync(SyncKind::Directory);
            }
            _ => {
                self.synced_lsn = self.flushed_lsn;
                return true;
            }
        }
        false
    }

    fn start_sync(&mut self, kind: SyncKind) {
        self.in_flight_sync = Some(kind);
        match self.file.filter(|_| kind != SyncKind::Directory) {
            Some(file) => self.host.disk().sync(file, 0),
            None => self.host.disk().sync_directory(0),
        }
    }

    /// Appends the first `length` pending bytes to `file` as one frame.
    fn write_frame(&mut self, file: File, length: usize) -> Result<SyncKind, DiskError> {
        let (disk, frame) = (self.host.disk(), &mut self.frame_buffer);
        encode_frame(frame, self.end_offset, &self.pending[..length]);
        disk.write_at(file, self.end_offset, frame)?;
        self.end_offset += frame.len() as u64;
        let Some(mirror_offset) = get_mirror_offset(frame, self.mirrored_count) else {
            return Ok(SyncKind::UnmirroredFrame);
        };
        disk.write_at(file, mirror_offset, frame)
            .expect("writing a mirror slot does not grow the file");
        self.mirrored_count += 1;
        Ok(SyncKind::MirroredFrame)
    }

    /// Writes the first `length` pending bytes as the first frame of a new file.
    fn write_image(&mut self, length: usize) -> Result<SyncKind, DiskError> {
        let (disk, frame) = (self.host.disk(), &mut self.frame_buffer);
        let file = disk.open(TEMPORARY_FILE_NAME);
        disk.truncate(file, 0)?;
        encode_frame(frame, FIRST_FRAME_OFFSET, &self.pending[..length]);
        disk.write_at(file, FIRST_FRAME_OFFSET, frame)?;
        self.file = Some(file);
        self.end_offset = FIRST_FRAME_OFFSET + frame.len() as u64;
        self.rewrite_offset = 2 * self.end_offset + self.rewrite_bytes;
        Ok(SyncKind::Image)
    }
}

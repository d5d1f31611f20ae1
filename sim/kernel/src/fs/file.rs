//! The contents of a regular file: the bytes on disk, and a log of the changes since.
//!
//! Logs are written far more often than they are read, so the page cache is built only by the
//! first read that needs it.

use std::collections::VecDeque;
use std::ops::Range;

use super::change::{Change, WriteBuffer};
use super::config::FsConfig;
use super::disk_state::DiskState;
use super::sparse::{SparseBytes, align_outward, rebase_range};
use super::writeback::{PartialWriteback, WriteCounts};
use crate::random::Random;

/// Beyond either limit the older half of a file's unsynced changes is written back, as Linux does
/// when too much memory is dirty.
const MAX_DIRTY_BYTES: u64 = 64 << 20;
const MAX_DIRTY_CHANGES: usize = 1 << 18;

/// How long the pages of a failed writeback stay in the cache. They are marked clean, so no later
/// sync writes them, and Linux may evict them at any time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Retention {
    UntilNextWrite,
    UntilPowerLoss,
}

/// How a power loss changed a file.
pub(super) struct FileLoss {
    pub counts: WriteCounts,
    pub has_lost_data: bool,
    pub had_failed_pages: bool,
    pub previous_length: u64,
}

#[derive(Clone, Default)]
pub(super) struct FileData {
    /// The length that reads see.
    length: u64,
    /// The end of the space that writes and `fallocate` have allocated.
    pub allocated_length: u64,
    disk: SparseBytes,
    changes: VecDeque<Change>,
    buffer: WriteBuffer,
    /// The number of changes that have left `changes`.
    retired_count: u64,
    /// What reads see. If `None`, that is `disk` with `changes` applied.
    cache: Option<SparseBytes>,
    /// Set while `cache` holds clean pages that may differ from `disk`.
    failed_pages: Option<Retention>,
}

impl FileData {
    #[inline]
    pub fn get_length(&self) -> u64 {
        self.length
    }

    /// Returns a sequence number that covers every change so far.
    #[inline]
    pub fn get_sequence(&self) -> u64 {
        self.retired_count + self.changes.len() as u64
    }

    pub fn is_dirty(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn has_dirty_bytes(&self, range: Range<u64>) -> bool {
        self.changes.iter().any(|change| match change {
            Change::Write { offset, data } => {
                *offset < range.end && range.start < offset + (data.end - data.start)
            }
            _ => false,
        })
    }

    pub fn get_durable_end(&self) -> u64 {
        self.disk.get_stored_end()
    }

    /// Returns the data that reads see, each part with its offset.
    pub fn list_extents(&self) -> Vec<(u64, Vec<u8>)> {
        match &self.cache {
            Some(cache) => cache.list_extents(),
            None => build_cache(&self.disk, &self.changes, &self.buffer).list_extents(),
        }
    }

    pub fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> usize {
        let count = self.length.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if count > 0 {
            let source = match self.cache.is_none() && self.changes.is_empty() {
                true => &self.disk,
                false => self.load_cache(),
            };
            source.read_at(offset, &mut buffer[..count]);
        }
        count
    }

    #[inline]
    pub fn write_at(&mut self, offset: u64, bytes: &[u8], sector_bytes: u64) {
        match self.failed_pages {
            None => self.log_write(offset, bytes),
            Some(retention) => self.write_after_failure(retention, offset, bytes, sector_bytes),
        }
    }

    #[cold]
    fn write_after_failure(
        &mut self,
        retention: Retention,
        offset: u64,
        bytes: &[u8],
        sector_bytes: u64,
    ) {
        if retention == Retention::UntilNextWrite {
            self.evict_clean_pages();
            return self.log_write(offset, bytes);
        }
        // The cached remainder of each written sector becomes dirty too.
        let written = offset..offset + bytes.len() as u64;
        let sectors = align_outward(written.clone(), sector_bytes);
        let end = sectors.end.min(self.length.max(written.end));
        let mut merged = self.load_cache().read_range(sectors.start..end);
        merged[rebase_range(&written, sectors.start)].copy_from_slice(bytes);
        self.log_write(sectors.start, &merged);
    }

    #[inline]
    fn log_write(&mut self, offset: u64, bytes: &[u8]) {
        let end = offset + bytes.len() as u64;
        self.length = self.length.max(end);
        self.allocated_length = self.allocated_length.max(end);
        let data = self.buffer.push_bytes(bytes);
        self.log_change(Change::Write { offset, data });
    }

    pub fn set_length(&mut self, length: u64) {
        if length <= self.length {
            self.allocated_length = self.allocated_length.min(length);
        }
        self.length = length;
        self.log_change(Change::SetLength(length));
    }

    pub fn punch_hole(&mut self, range: Range<u64>) {
        self.log_change(Change::PunchHole(range));
    }

    #[inline]
    fn log_change(&mut self, change: Change) {
        // Borrowing `change` before the push would route it through the stack, which doubles the
        // cost of a small append.
        self.changes.push_back(change);
        if let (Some(cache), Some(change)) = (&mut self.cache, self.changes.back()) {
            change.apply(&self.buffer, cache);
        }
        if self.buffer.get_end() - self.buffer.get_start() > MAX_DIRTY_BYTES
            || self.changes.len() > MAX_DIRTY_CHANGES
        {
            std::hint::cold_path();
            self.write_back(self.retired_count + self.changes.len() as u64 / 2);
        }
    }

    /// Makes the changes before `sequence` durable.
    #[inline]
    pub fn write_back(&mut self, sequence: u64) {
        let mut position = self.buffer.get_start();
        while self.retired_count < sequence
            && let Some(change) = self.changes.front()
        {
            self.retired_count += 1;
            change.apply(&self.buffer, &mut self.disk);
            if let Change::Write { data, .. } = change {
                position = data.end;
            }
            self.changes.pop_front();
        }
        self.buffer.discard_before(position);
    }

    /// Writes a random part of the changes before `sequence`, and marks all of them clean.
    pub fn fail_writeback(&mut self, sequence: u64, config: FsConfig, random: &mut Random) {
        let count = sequence.saturating_sub(self.retired_count) as usize;
        if count == 0 {
            return;
        }
        self.load_cache();
        let changes = self.retire_changes(count);
        let writeback = PartialWriteback::sample_failure(&changes, config, random);
        writeback.apply(&changes, &self.buffer, &mut self.disk, random);
        match random.below(4) {
            // btrfs reverts the pages at once.
            0 => self.evict_clean_pages(),
            1 | 2 => self.failed_pages = Some(Retention::UntilNextWrite),
            _ => self.failed_pages = Some(Retention::UntilPowerLoss),
        }
    }

    /// Writes the part of the unsynced changes that `state` selects, and empties the cache. Returns
    /// `None` if the file was clean.
    pub fn lose_power(
        &mut self,
        config: FsConfig,
        state: DiskState,
        random: &mut Random,
    ) -> Option<FileLoss> {
        let had_failed_pages = self.failed_pages.is_some();
        if self.changes.is_empty() && !had_failed_pages && self.length == self.disk.get_length() {
            self.cache = None;
            return None;
        }
        let previous = std::mem::take(self.load_cache());
        let changes = self.retire_changes(self.changes.len());
        let writeback = PartialWriteback::sample_power_loss(&changes, config, state, random);
        let counts = writeback.apply(&changes, &self.buffer, &mut self.disk, random);
        self.buffer.discard_before(self.buffer.get_end());
        self.evict_clean_pages();
        self.allocated_length = self.allocated_length.min(self.disk.get_length());
        Some(FileLoss {
            counts,
            has_lost_data: !previous.has_same_bytes(&self.disk),
            had_failed_pages,
            previous_length: std::mem::replace(&mut self.length, self.disk.get_length()),
        })
    }

    /// Changes every byte of `range` on disk. Reads see that, except under an unsynced change.
    pub fn corrupt_range(&mut self, range: Range<u64>, random: &mut Random) {
        let mut bytes = self.disk.read_range(range.clone());
        for byte in &mut bytes {
            *byte ^= random.between(1..=255) as u8;
        }
        self.disk.write_at(range.start, &bytes);
        self.evict_clean_pages();
    }

    fn retire_changes(&mut self, count: usize) -> Vec<Change> {
        self.retired_count += count as u64;
        self.changes.drain(..count).collect()
    }

    fn load_cache(&mut self) -> &mut SparseBytes {
        self.cache
            .get_or_insert_with(|| build_cache(&self.disk, &self.changes, &self.buffer))
    }

    fn evict_clean_pages(&mut self) {
        (self.cache, self.failed_pages) = (None, None);
    }
}

fn build_cache(
    disk: &SparseBytes,
    changes: &VecDeque<Change>,
    buffer: &WriteBuffer,
) -> SparseBytes {
    let mut cache = disk.clone();
    for change in changes {
        change.apply(buffer, &mut cache);
    }
    cache
}

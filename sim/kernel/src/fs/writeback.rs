//! Which of a file's unsynced changes reach the disk when writeback is interrupted.
//!
//! Data and metadata (the length, and holes) take separate routes to the disk, so each is cut off
//! independently. Each sector holds its contents as of some write. Metadata changes persist in
//! order.

use std::ops::Range;

use super::change::{Change, WriteBuffer};
use super::config::{DiskModel, FsConfig};
use super::disk_state::DiskState;
use super::sparse::{SparseBytes, align_outward, split_aligned};
use crate::digest::Digest;
use crate::random::Random;

/// The unit in which a file system allocates space.
const BLOCK_BYTES: u64 = 4096;

/// A position in a list of changes. It covers the changes before `index`, and the part of the
/// write at `index` that lies below the file offset `offset`.
#[derive(Clone, Copy)]
struct Cutoff {
    index: usize,
    offset: u64,
}

impl Cutoff {
    const NOTHING: Cutoff = Cutoff::before(0);
    const EVERYTHING: Cutoff = Cutoff::before(usize::MAX);

    const fn before(index: usize) -> Cutoff {
        Cutoff { index, offset: 0 }
    }

    /// Samples a cutoff between two changes, or at a multiple of `unit` inside a write.
    fn sample(changes: &[Change], unit: u64, random: &mut Random) -> Cutoff {
        let index = random.below(changes.len() as u64) as usize;
        let offset = match changes.get(index) {
            Some(Change::Write { offset, data }) => offset + random.below(data.end - data.start),
            _ => 0,
        };
        Cutoff {
            index,
            offset: offset / unit * unit,
        }
    }

    /// Returns the covered prefix of `range`, which the change at `index` writes.
    fn clip_write(self, index: usize, range: &Range<u64>) -> Range<u64> {
        let end = match index.cmp(&self.index) {
            std::cmp::Ordering::Less => range.end,
            std::cmp::Ordering::Equal => self.offset.clamp(range.start, range.end),
            std::cmp::Ordering::Greater => range.start,
        };
        range.start..end
    }
}

#[derive(Clone, Copy)]
enum DataOrder {
    /// Writes reached the disk in order.
    Prefix(Cutoff),
    /// Each sector has its own cutoff, derived from `salt`.
    PerSector { salt: u64 },
    /// Every write reached the disk, except for the sectors from the offset `start` up to `end`.
    /// Recovery then gets past every other check, and meets one half-written page or record.
    AllExcept { start: u64, end: u64 },
}

impl DataOrder {
    /// Samples a gap in the write at `tear`: the whole write, its part from `tear` on, or one sector.
    fn sample_gap(
        changes: &[Change],
        tear: Cutoff,
        sector_bytes: u64,
        random: &mut Random,
    ) -> Self {
        let write = match changes.get(tear.index) {
            Some(Change::Write { offset, data }) => *offset..offset + (data.end - data.start),
            _ => 0..0,
        };
        let gap = match random.below(3) {
            0 => write,
            1 => tear.offset..write.end,
            _ => tear.offset..write.end.min(tear.offset + 1),
        };
        let Range { start, end } = align_outward(gap, sector_bytes);
        DataOrder::AllExcept { start, end }
    }
}

/// Byte counts over the writes that a [`PartialWriteback`] was applied to.
#[derive(Clone, Copy, Default)]
pub(super) struct WriteCounts {
    pub written_bytes: u64,
    pub lost_bytes: u64,
}

pub(super) struct PartialWriteback {
    data: DataOrder,
    metadata: Cutoff,
    /// Whether truncations and holes persist regardless of `metadata`.
    is_journal_committed: bool,
    /// The aligned unit that is written atomically.
    unit: u64,
    /// The size of the block that a shrunk file keeps, or `None` if freed blocks may be reused
    /// before the truncation is durable.
    block_bytes: Option<u64>,
    /// Whether an appended range whose data is lost holds garbage rather than zeros.
    exposes_garbage: bool,
}

impl PartialWriteback {
    pub fn sample_power_loss(
        changes: &[Change],
        config: FsConfig,
        state: DiskState,
        random: &mut Random,
    ) -> Self {
        use DataOrder::{AllExcept, PerSector, Prefix};
        let is_posix = config.model == DiskModel::Posix;
        let tear_unit = match is_posix && random.one_in(2) {
            true => 1,
            false => config.sector_bytes,
        };
        let tear = Cutoff::sample(changes, tear_unit, random);
        let salt = random.bits();
        let is_resize = |change: &Change| matches!(change, Change::SetLength(_));
        let (data, metadata) = match (state, random.below(12)) {
            (DiskState::OnlyNames, _) => (Prefix(Cutoff::NOTHING), Cutoff::NOTHING),
            (DiskState::OnlyData, _) => (Prefix(Cutoff::EVERYTHING), Cutoff::NOTHING),
            (DiskState::NoData, _) => (Prefix(Cutoff::NOTHING), Cutoff::EVERYTHING),
            (DiskState::NoNames | DiskState::LastName, _) => {
                (Prefix(Cutoff::EVERYTHING), Cutoff::EVERYTHING)
            }
            // A partial state may keep one file whole while it loses another.
            (DiskState::Kept, _) | (DiskState::Partial(_), 0) => {
                (Prefix(Cutoff::EVERYTHING), Cutoff::EVERYTHING)
            }
            (DiskState::Lost, _) | (DiskState::Partial(_), 1) | (DiskState::Random, 0..4) => {
                (Prefix(Cutoff::NOTHING), Cutoff::NOTHING)
            }
            (DiskState::Partial(_), 2 | 3 | 11) => {
                let gap = DataOrder::sample_gap(changes, tear, config.sector_bytes, random);
                (gap, Cutoff::EVERYTHING)
            }
            (DiskState::Partial(_), 5 | 7 | 8)
                if let Some(index) = changes.iter().rposition(is_resize) =>
            {
                (Prefix(Cutoff::EVERYTHING), Cutoff::before(index))
            }
            (_, 4 | 5) => (Prefix(tear), tear),
            (_, 6) => (Prefix(tear), Cutoff::EVERYTHING),
            (_, 7) => (Prefix(Cutoff::NOTHING), Cutoff::EVERYTHING),
            (_, 8) => (Prefix(Cutoff::EVERYTHING), tear),
            (_, 9) => (PerSector { salt }, tear),
            _ => (PerSector { salt }, Cutoff::EVERYTHING),
        };
        PartialWriteback {
            data,
            metadata,
            is_journal_committed: false,
            unit: match data {
                Prefix(_) => tear_unit,
                PerSector { .. } | AllExcept { .. } => config.sector_bytes,
            },
            block_bytes: (!is_posix).then(|| BLOCK_BYTES.next_multiple_of(config.sector_bytes)),
            exposes_garbage: is_posix && random.one_in(2),
        }
    }

    /// A failed sync loses data, and perhaps the length that an append would have set. Truncations
    /// are in the file system's journal, which is unaffected.
    pub fn sample_failure(changes: &[Change], config: FsConfig, random: &mut Random) -> Self {
        PartialWriteback {
            is_journal_committed: true,
            ..PartialWriteback::sample_power_loss(changes, config, DiskState::Random, random)
        }
    }

    /// Writes the selected parts of `changes` to `disk`.
    pub fn apply(
        &self,
        changes: &[Change],
        buffer: &WriteBuffer,
        disk: &mut SparseBytes,
        random: &mut Random,
    ) -> WriteCounts {
        let mut cache = disk.clone();
        let mut length = disk.get_length();
        // After a lost truncation, data beyond this offset went to blocks that the file never got.
        let mut mapped_end = u64::MAX;
        let mut persisted = Vec::new();
        let mut written_bytes = 0;
        for (index, change) in changes.iter().enumerate() {
            let previous_length = cache.get_length();
            change.apply(buffer, &mut cache);
            let is_committed = self.is_journal_committed || index < self.metadata.index;
            match *change {
                Change::Write { offset, ref data } => {
                    let range = offset..offset + (data.end - data.start);
                    written_bytes += range.end - range.start;
                    let sized = self.metadata.clip_write(index, &range);
                    if !sized.is_empty() {
                        length = length.max(sized.end);
                    }
                    let appended = sized.start.max(previous_length)..sized.end;
                    if self.exposes_garbage && !appended.is_empty() {
                        let garbage = appended.clone().map(|_| random.bits() as u8);
                        disk.write_at(appended.start, &Vec::from_iter(garbage));
                    }
                    let mapped = range.start..range.end.min(mapped_end);
                    for run in self.select_runs(index, changes.len(), mapped) {
                        let sectors = align_outward(run.clone(), self.unit);
                        disk.write_at(sectors.start, &cache.read_range(sectors));
                        persisted.push(run);
                    }
                }
                Change::SetLength(new_length) if is_committed => {
                    // Sectors are written whole, so `disk` may extend beyond `length`.
                    disk.set_length(new_length);
                    length = new_length;
                }
                Change::SetLength(new_length) => {
                    if let Some(block_bytes) = self.block_bytes {
                        mapped_end = mapped_end.min(new_length.next_multiple_of(block_bytes));
                    }
                }
                Change::PunchHole(_) if is_committed => change.apply(buffer, disk),
                Change::PunchHole(_) => {}
            }
        }
        disk.set_length(length);
        let readable = persisted.iter();
        let readable = readable.map(|run| run.end.min(length).saturating_sub(run.start));
        WriteCounts {
            written_bytes,
            lost_bytes: written_bytes - readable.sum::<u64>(),
        }
    }

    /// Returns the parts of `range` that reach the disk, for the write at `index`.
    fn select_runs(&self, index: usize, change_count: usize, range: Range<u64>) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        match self.data {
            _ if range.is_empty() => {}
            DataOrder::Prefix(cutoff) => {
                runs.extend(Some(cutoff.clip_write(index, &range)).filter(|run| !run.is_empty()));
            }
            DataOrder::AllExcept { start, end } => {
                let parts = [
                    range.start..range.end.min(start),
                    range.start.max(end)..range.end,
                ];
                runs.extend(parts.into_iter().filter(|run| !run.is_empty()));
            }
            DataOrder::PerSector { salt } => {
                for piece in split_aligned(range, self.unit) {
                    let hash = Digest::of(&(salt, piece.start / self.unit));
                    if hash % (change_count as u64 + 1) <= index as u64 {
                        continue;
                    }
                    match runs.last_mut() {
                        Some(run) if run.end == piece.start => run.end = piece.end,
                        _ => runs.push(piece),
                    }
                }
            }
        }
        runs
    }
}

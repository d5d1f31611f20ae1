//! A machine's storage: its file system, its queue of syncs, and the faults that affect them.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use seedfall_contract::{Ratio, SettingError, Settings, Time, micros};

use crate::fs::{
    Corruption, DiskModel, DiskState, FileSystem, FsConfig, Loss, SyncTicket, UnsyncedChanges,
};
use crate::notification::FaultId;
use crate::random::Random;

/// The `disk` table of a scenario.
#[derive(Clone, Debug)]
pub struct DiskConfig {
    /// The mean latency of a sync.
    pub sync_latency: Duration,
    /// The maximum relative deviation of a sync's latency from the mean.
    pub sync_jitter: Ratio,
    /// The durability rules.
    pub fs: FsConfig,
}

impl DiskConfig {
    pub(crate) fn read(settings: &Settings) -> Result<DiskConfig, SettingError> {
        let latency_range = Duration::ZERO..=Duration::from_hours(1);
        let models = [("linux", DiskModel::Linux), ("posix", DiskModel::Posix)];
        Ok(DiskConfig {
            sync_latency: settings.duration("sync", Duration::from_millis(12), latency_range)?,
            sync_jitter: settings.ratio("jitter", Ratio::percent(25), Ratio::ALL)?,
            fs: FsConfig {
                model: settings.choice("model", &models)?,
                sector_bytes: settings.integer("sector_bytes", 512, 1..=1 << 20)?,
            },
        })
    }
}

/// A condition of a disk that lasts until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskFault {
    /// No sync completes before this time.
    StalledUntil(Time),
    /// Every sync fails.
    FailingSyncs,
    /// No file can grow.
    Full,
    /// Reads through a [`RawDisk`](crate::RawDisk) fail.
    FailingReads,
    /// Writes through a [`RawDisk`](crate::RawDisk) are partial.
    ShortWrites,
}

/// The interface through which a sync was requested.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SyncOwner {
    Node,
    Executor,
    /// The caller collects errors from the inode itself.
    Raw,
}

struct ActiveFault {
    id: FaultId,
    fault: DiskFault,
    has_taken_effect: bool,
}

/// A sync covers the writes that preceded its request, however long it then waits in the queue.
#[derive(Clone, Copy)]
pub(crate) struct SyncRequest {
    pub ticket: SyncTicket,
    /// The incarnation of the process that requested it.
    pub incarnation: u32,
    pub token: u64,
    pub owner: SyncOwner,
}

/// The record of one hit of the probe [`FILE_OPERATION`](crate::probes::FILE_OPERATION).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileOperation {
    /// The true time.
    pub time: Time,
    /// The disk's unsynced changes at that time.
    pub unsynced: UnsyncedChanges,
}

pub(crate) struct Storage {
    pub fs: FileSystem,
    /// The sync in progress, then those that wait. One sync runs at a time, so a system gains
    /// throughput by batching its writes.
    pub syncs: VecDeque<SyncRequest>,
    /// The number of power losses so far.
    pub power_cycle: u32,
    /// Whether synced bytes were corrupted and the node has not yet rebuilt them.
    pub is_corrupted: bool,
    /// The copy of `fs` that the next power loss acts on. While it exists, no sync completes.
    pub frozen_fs: Option<Box<FileSystem>>,
    /// The file operations so far, if they are being recorded.
    pub operation_log: Option<Vec<FileOperation>>,
    faults: Vec<ActiveFault>,
    mean_sync_micros: u64,
    max_sync_jitter_micros: u64,
}

impl Storage {
    pub fn new(config: &DiskConfig) -> Storage {
        let mean_sync_micros = micros(config.sync_latency);
        Storage {
            fs: FileSystem::new(config.fs),
            syncs: VecDeque::new(),
            power_cycle: 0,
            is_corrupted: false,
            frozen_fs: None,
            operation_log: None,
            faults: Vec::new(),
            mean_sync_micros,
            max_sync_jitter_micros: config.sync_jitter.of(mean_sync_micros),
        }
    }

    /// Returns the range of a sync's latency, in microseconds.
    pub fn get_sync_latency_range(&self) -> RangeInclusive<u64> {
        let (mean, jitter) = (self.mean_sync_micros, self.max_sync_jitter_micros);
        mean - jitter..=mean + jitter
    }

    /// Cancels every sync, and keeps the unsynced changes that `state` selects.
    pub fn lose_power(&mut self, state: DiskState, random: &mut Random) -> Vec<Loss> {
        if let Some(frozen_fs) = self.frozen_fs.take() {
            self.fs = *frozen_fs;
        }
        self.power_cycle += 1;
        self.syncs.clear();
        self.fs.lose_power(state, random)
    }

    pub fn corrupt(&mut self, random: &mut Random) -> Option<Corruption> {
        self.fs
            .corrupt(random)
            .inspect(|_| self.is_corrupted = true)
    }

    pub fn add_fault(&mut self, id: FaultId, fault: DiskFault) {
        self.faults.push(ActiveFault {
            id,
            fault,
            has_taken_effect: false,
        });
    }

    pub fn has_fault(&self, fault: DiskFault) -> bool {
        self.faults.iter().any(|active| active.fault == fault)
    }

    pub fn remove_fault(&mut self, id: FaultId) {
        self.faults.retain(|active| active.id != id);
    }

    /// Returns the oldest fault that `is_relevant` accepts, and records that it took effect.
    #[inline]
    pub fn apply_fault(
        &mut self,
        is_relevant: impl Fn(DiskFault) -> bool,
        on_first_effect: impl FnOnce(FaultId),
    ) -> Option<DiskFault> {
        let active = self.faults.iter_mut().find(|it| is_relevant(it.fault))?;
        if !std::mem::replace(&mut active.has_taken_effect, true) {
            on_first_effect(active.id);
        }
        Some(active.fault)
    }
}

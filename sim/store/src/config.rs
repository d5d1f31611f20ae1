//! The `store` table of a scenario.

use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::{Ratio, SettingError, Settings, micros};
use seedfall_kernel::{Load, Promise};

use crate::layout::Layout;
use crate::{raft, transaction};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

const HOUR: Duration = Duration::from_secs(3600);
const TICKS_PER_ELECTION_TIMEOUT: u32 = 5;

/// How a leader serves a read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadMode {
    /// Through a log entry.
    Log,
    /// After a round of heartbeats confirms its leadership.
    ReadIndex,
    /// At once while it holds a lease, and otherwise as with `ReadIndex`.
    Lease,
}

pub(crate) struct Config {
    pub layout: Layout,
    pub raft: raft::Config,
    pub read_mode: ReadMode,
    /// Whether a committed entry is applied before it is on this replica's own disk.
    pub apply_unsynced: bool,
    /// How long a batch waits for more records before its sync starts.
    pub sync_delay: Duration,
    /// The minimum number of entries between two checkpoints.
    pub checkpoint_entries: u64,
    /// The write-ahead log is rewritten when it exceeds twice its initial size by this much.
    pub rewrite_bytes: u64,
    /// The mean intervals between the splits, moves and leadership transfers of a busy range. Zero
    /// disables the action.
    pub split_interval: Duration,
    pub move_interval: Duration,
    pub transfer_interval: Duration,
    /// How far ahead of its clock the oracle reserves timestamps.
    pub oracle_window: Duration,
    /// How long a client waits for one server.
    pub request_timeout: Duration,
    /// How long a client keeps retrying one call.
    pub call_timeout: Duration,
    pub transaction: Rc<transaction::Config>,
}

impl Config {
    pub fn from_settings(settings: &Settings, load: Load) -> Result<Config, SettingError> {
        let read_optional = |key| settings.duration(key, Duration::ZERO, Duration::ZERO..=HOUR);
        let election_timeout = settings.duration("election_timeout", ms(500), ms(10)..=HOUR)?;
        let max_drift = settings.ratio("max_drift", Ratio::percent(5), Ratio::percent(50))?;
        let request_timeout = settings.duration("request_timeout", ms(500), ms(1)..=HOUR)?;
        let split_interval = read_optional("split_every")?;
        let read_modes = [
            ("log", ReadMode::Log),
            ("read-index", ReadMode::ReadIndex),
            ("lease", ReadMode::Lease),
        ];
        Ok(Config {
            layout: Layout::from_settings(settings, load.keys, !split_interval.is_zero())?,
            raft: raft::Config {
                election_timeout,
                heartbeat_interval: election_timeout / TICKS_PER_ELECTION_TIMEOUT,
                lease_duration: compute_lease_duration(election_timeout, max_drift),
                pre_vote: settings.flag("pre_vote", true)?,
                check_quorum: settings.flag("check_quorum", true)?,
                max_append_entries: settings.integer("append_entries", 64, 1..=1 << 16)?,
                max_inflight_entries: settings.integer("window_entries", 256, 1..=1 << 20)?,
            },
            read_mode: settings.choice("reads", &read_modes)?,
            apply_unsynced: settings.flag("apply_unsynced", true)?,
            sync_delay: read_optional("sync_delay")?,
            checkpoint_entries: settings.integer("checkpoint_entries", 4096, 1..=1 << 30)?,
            rewrite_bytes: settings.integer("rewrite_bytes", 1 << 20, 0..=1 << 28)?,
            split_interval,
            move_interval: read_optional("move_every")?,
            transfer_interval: read_optional("transfer_every")?,
            oracle_window: settings.duration("oracle_window", ms(3_000), ms(10)..=HOUR)?,
            request_timeout,
            call_timeout: settings.duration("call_timeout", ms(3_000), ms(1)..=HOUR)?,
            transaction: Rc::new(transaction::Config::read(settings, request_timeout)?),
        })
    }

    /// The period of a server's timer.
    #[inline]
    pub fn tick_interval(&self) -> Duration {
        self.raft.heartbeat_interval
    }

    pub fn get_fault_tolerance(&self) -> Promise {
        let minority_size = (self.layout.replica_count - 1) / 2;
        // Without both, one partially partitioned server can keep the rest from having a leader.
        let has_stable_leader = self.raft.pre_vote && self.raft.check_quorum;
        // The final reads wait for a lock to expire themselves, up to the default `lock_timeout`.
        let extra_lock_wait = self.transaction.lock_ttl.saturating_sub(ms(10_000));
        Promise {
            outsiders: if has_stable_leader { minority_size } else { 0 },
            damaged_disks: minority_size.min(1),
            settle: (self.raft.election_timeout * 4).max(ms(1_200)) + extra_lock_wait,
        }
    }
}

/// Returns how far the slowest clock advances while the fastest advances by `election_timeout`.
fn compute_lease_duration(election_timeout: Duration, max_drift: Ratio) -> Duration {
    const SCALE: u64 = 1_000_000;
    /// Covers the rounding of clock readings.
    const MARGIN_MICROS: u64 = 10;
    let drift = max_drift.of(SCALE);
    let lease_micros = micros(election_timeout) * (SCALE - drift) / (SCALE + drift);
    Duration::from_micros(lease_micros - MARGIN_MICROS)
}

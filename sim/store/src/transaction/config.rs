//! The transaction settings of the `store` table. The defaults are plain Percolator.

use std::time::Duration;

use seedfall_contract::observation::transaction::Isolation;
use seedfall_contract::{SettingError, Settings};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Every combination of these is valid.
pub(crate) struct Config {
    pub isolation: Isolation,
    /// The primary is prewritten beside the secondaries, and not before them.
    pub parallel_prewrite: bool,
    /// A transaction within one range commits in one entry.
    pub one_phase: bool,
    /// A transaction has committed once every key is prewritten.
    pub async_commit: bool,
    /// `get_for_update` locks at once, and not at commit.
    pub pessimistic: bool,
    /// A running transaction keeps its primary lock alive.
    pub lock_heartbeats: bool,
    /// How long after it is taken a lock may be given up for dead.
    pub lock_ttl: Duration,
    /// How long a lock request is queued before its client checks on the holder.
    pub lock_wait: Duration,
    /// How long a client waits for one server's answer.
    pub request_timeout: Duration,
    /// How long a read or a lock request waits for other transactions in all.
    pub lock_timeout: Duration,
    /// Whether old versions are collected.
    pub gc: bool,
    /// How long a snapshot is safe from collection.
    pub gc_life: Duration,
    /// The most records that one entry discards.
    pub gc_batch: usize,
}

impl Config {
    pub fn read(settings: &Settings, request_timeout: Duration) -> Result<Config, SettingError> {
        let duration = |key, default| settings.duration(key, ms(default), ms(1)..=ms(3_600_000));
        let levels = [
            ("snapshot", Isolation::Snapshot),
            ("serializable", Isolation::Serializable),
        ];
        Ok(Config {
            isolation: settings.choice("isolation", &levels)?,
            parallel_prewrite: settings.flag("parallel_prewrite", false)?,
            one_phase: settings.flag("one_phase", false)?,
            async_commit: settings.flag("async_commit", false)?,
            pessimistic: settings.flag("pessimistic", false)?,
            lock_heartbeats: settings.flag("lock_heartbeats", false)?,
            lock_ttl: duration("lock_ttl", 3_000)?,
            lock_wait: duration("lock_wait", 100)?,
            request_timeout,
            lock_timeout: duration("lock_timeout", 10_000)?,
            gc: settings.flag("gc", false)?,
            gc_life: duration("gc_life", 5_000)?,
            gc_batch: settings.integer("gc_batch", 256, 1..=1 << 20)?,
        })
    }

    /// Whether ranges compute commit timestamps, and so must remember reads.
    pub fn computes_commits(&self) -> bool {
        self.one_phase || self.async_commit
    }
}

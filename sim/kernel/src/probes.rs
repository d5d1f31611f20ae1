//! Probes: named points in the code whose hits are counted and can trigger faults.

use seedfall_contract::{NodeId, Time};

/// The hit log has at most this many hits of each probe, and of the mutation site.
const MAX_LOGGED_HIT_COUNT: u64 = 64;

/// The declaration of a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The name in scenarios, triggers and reports.
    pub name: &'static str,
    /// What has happened when the probe is hit.
    pub description: &'static str,
}

impl Probe {
    /// Declares a probe.
    pub const fn new(name: &'static str, description: &'static str) -> Probe {
        Probe { name, description }
    }
}

/// A probe that the kernel hits. The discriminant is its index in [`KERNEL_PROBES`].
#[derive(Clone, Copy)]
pub(crate) enum KernelProbe {
    Booted,
    SyncStarted,
    SyncFinished,
    FileReplaced,
    LeaderElected,
    UnsyncedWriteLost,
    FileOperation,
}

/// The name of the probe that is hit after each change to a disk, and just before and just after
/// each sync completes.
pub const FILE_OPERATION: &str = "file-operation";

/// The probes that the kernel hits for every system.
pub const KERNEL_PROBES: &[Probe] = &[
    Probe::new("booted", "A server's process started"),
    Probe::new("sync-started", "A disk began a sync"),
    Probe::new("sync-finished", "A node handled the completion of a sync"),
    Probe::new(
        "file-replaced",
        "A node truncated, renamed or deleted a file",
    ),
    Probe::new("leader-elected", "A node became the leader of a group"),
    Probe::new(
        "unsynced-write-lost",
        "A power loss dropped or tore unsynced data",
    ),
    Probe::new(
        FILE_OPERATION,
        "A node changed its disk, or a sync is about to complete or has completed",
    ),
];

/// An entry of the hit log, which begins at the first hit of the enabled mutation's site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoggedHit {
    /// The index of the probe, or `None` for the mutation site.
    pub probe_index: Option<u32>,
    /// The node that hit it.
    pub node: NodeId,
    /// The true time.
    pub time: Time,
}

#[derive(Clone, Copy, Default)]
struct ProbeState {
    hit_count: u64,
    /// A hit is logged if `hit_count` is then at most this.
    logged_hit_limit: u64,
    is_watched: bool,
}

/// The hit counts of a run's probes, and which hits the controller is notified of.
pub(crate) struct ProbeCounters {
    states: Vec<ProbeState>,
    /// Every probe is watched until its hit count exceeds this.
    pub watched_hit_limit: u64,
    pub hit_log: Vec<LoggedHit>,
}

impl ProbeCounters {
    pub fn new(probe_count: usize) -> ProbeCounters {
        ProbeCounters {
            states: vec![ProbeState::default(); probe_count],
            watched_hit_limit: 0,
            hit_log: Vec::new(),
        }
    }

    /// Counts a hit. Returns the new hit count if the hit is watched.
    #[inline]
    pub fn count_hit(&mut self, probe_index: usize, node: NodeId, time: Time) -> Option<u64> {
        let state = &mut self.states[probe_index];
        state.hit_count += 1;
        if state.hit_count <= state.logged_hit_limit {
            std::hint::cold_path();
            self.hit_log.push(LoggedHit {
                probe_index: Some(probe_index as u32),
                node,
                time,
            });
        }
        (state.is_watched || state.hit_count <= self.watched_hit_limit).then_some(state.hit_count)
    }

    /// Logs the hit of the mutation site that makes its count `hit_count`.
    pub fn log_mutation_hit(&mut self, hit_count: u64, node: NodeId, time: Time) {
        if hit_count == 1 {
            for state in &mut self.states {
                state.logged_hit_limit = state.hit_count + MAX_LOGGED_HIT_COUNT;
            }
        }
        if hit_count <= MAX_LOGGED_HIT_COUNT {
            self.hit_log.push(LoggedHit {
                probe_index: None,
                node,
                time,
            });
        }
    }

    pub fn set_watched(&mut self, probe_index: usize, is_watched: bool) {
        self.states[probe_index].is_watched = is_watched;
    }

    pub fn iter_hit_counts(&self) -> impl Iterator<Item = u64> {
        self.states.iter().map(|state| state.hit_count)
    }
}

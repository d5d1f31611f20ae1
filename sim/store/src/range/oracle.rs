//! The timestamp oracle: one strictly increasing counter for the cluster, which tracks a clock.
//!
//! The oracle's leader reserves a window of timestamps through the log, and issues them from memory
//! while it holds a lease. Each window lies above all earlier ones, so timestamps increase across
//! failovers whatever the clocks do.

use std::ops::Range;

use seedfall_contract::client::Timestamp;
use seedfall_contract::micros;
use seedfall_kernel::{Instant, WallTime};

use super::state::ReplicaState;
use crate::context::ServerContext;
use crate::entry::Payload;
use crate::oracle_clock::OracleClock;

/// The number of timestamps that are reserved at a time while the clock is behind them.
const MIN_WINDOW_SIZE: u64 = 4_096;

/// The counter follows the clock in steps of this size, and counts by one between them.
const STEP_MICROS: u64 = 50_000;

/// How far the wall clock may be behind the timestamps before it is ignored. This exceeds the
/// default `oracle_window`, by which timestamps jump ahead in an ordinary failover.
const MAX_WALL_CLOCK_LAG_MICROS: u64 = 5_000_000;

/// The oracle's state for one term of its leader.
pub(super) struct Oracle {
    /// The reserved timestamps that have not been issued.
    available: Range<u64>,
    /// The highest timestamp bound that this leader knows to be committed.
    committed_bound: u64,
    is_reserving: bool,
    /// Extrapolates from the highest timestamp so far.
    monotonic_clock: OracleClock,
}

impl Oracle {
    pub fn new(now: Instant) -> Oracle {
        Oracle {
            available: 0..0,
            committed_bound: 0,
            is_reserving: false,
            monotonic_clock: OracleClock::new(WallTime(0), now),
        }
    }

    /// Returns the next timestamp and the oracle's time, or `None` if the window is exhausted.
    #[inline]
    pub fn issue_timestamp(&mut self, cx: &ServerContext) -> Option<(Timestamp, WallTime)> {
        let time = self.read_clock(cx);
        let timestamp = self.available.start.max(round_to_step(time));
        (timestamp < self.available.end).then(|| {
            self.available.start = timestamp + 1;
            (Timestamp(timestamp), time)
        })
    }

    /// Proposes the next window once half of the current one is used.
    pub fn reserve_if_due(&mut self, replica: &mut ReplicaState, cx: &mut ServerContext) {
        let time = round_to_step(self.read_clock(cx));
        let (window_micros, Range { start, end }) =
            (micros(cx.config.oracle_window), self.available.clone());
        let has_enough = (time + window_micros / 2).max(start + MIN_WINDOW_SIZE / 2) < end;
        if has_enough || self.is_reserving || replica.raft.leader_state().is_transferring() {
            return;
        }
        self.is_reserving = true;
        cx.probe("oracle-window-proposed");
        let payload = Payload::ReserveTimestamps {
            start: start.max(time),
            end: (time + window_micros).max(self.committed_bound + MIN_WINDOW_SIZE),
        };
        replica.propose(payload, cx);
    }

    /// Handles the application of this leader's own reservation of `window`. `previous_bound` is
    /// the timestamp bound before it, below which earlier leaders may have issued anything.
    pub fn on_reserved(&mut self, window: Range<u64>, previous_bound: u64, cx: &ServerContext) {
        (self.committed_bound, self.is_reserving) = (previous_bound.max(window.end), false);
        if window.end <= previous_bound {
            cx.probe("oracle-window-refused");
            if cx.mutated("tso-refused-save-looks-successful") {
                self.available = window;
            }
        } else if self.available.end != 0 {
            self.available.end = window.end;
        } else if window.start >= previous_bound || cx.mutated("tso-starts-from-own-clock") {
            self.available = window;
        } else {
            self.available = previous_bound..window.end;
        }
    }

    /// Returns the oracle's time: the wall clock, unless that is far behind the timestamps. Locks
    /// expire by this time, so a backward jump or a failover to a slow clock must not set it back.
    #[inline]
    fn read_clock(&mut self, cx: &ServerContext) -> WallTime {
        let mut monotonic_time = self.monotonic_clock.estimate_time(cx.now);
        if self.available.start > monotonic_time.0 {
            monotonic_time = WallTime(self.available.start);
            self.monotonic_clock = OracleClock::new(monotonic_time, cx.now);
        }
        let wall_time = cx.wall_time();
        let is_wall_clock_behind = monotonic_time.0 > wall_time.0 + MAX_WALL_CLOCK_LAG_MICROS;
        match is_wall_clock_behind && !cx.mutated("tso-waits-for-wall-clock") {
            true => monotonic_time,
            false => wall_time,
        }
    }
}

fn round_to_step(time: WallTime) -> u64 {
    time.0 / STEP_MICROS * STEP_MICROS
}

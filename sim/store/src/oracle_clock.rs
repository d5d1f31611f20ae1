//! Extrapolation of the timestamp oracle's clock with a local monotonic clock.

use seedfall_kernel::{Instant, WallTime};

/// A reading of the oracle's clock, and the local instant at which it was current.
#[derive(Clone, Copy)]
pub(crate) struct OracleClock {
    time: WallTime,
    instant: Instant,
}

impl OracleClock {
    pub fn new(time: WallTime, instant: Instant) -> OracleClock {
        OracleClock { time, instant }
    }

    /// Estimates the oracle's time at `now`, independently of the local wall clock.
    #[inline]
    pub fn estimate_time(self, now: Instant) -> WallTime {
        self.time + (now - self.instant)
    }
}

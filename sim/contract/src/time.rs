//! True simulated time. The kernel, histories and checkers see it; a node never does.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use crate::text;

/// Microseconds since the run began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

/// Converts `duration` to microseconds, the simulator's resolution. Saturates at about 2,000 years,
/// so that adding the result to a time cannot overflow.
#[inline]
pub const fn micros(duration: Duration) -> u64 {
    const MAX_SECONDS: u64 = 1 << 36;
    if duration.as_secs() >= MAX_SECONDS {
        return MAX_SECONDS * 1_000_000;
    }
    duration.as_secs() * 1_000_000 + duration.subsec_micros() as u64
}

impl Time {
    /// The start of the run.
    pub const ZERO: Time = Time(0);

    /// Returns the duration since the start of the run.
    pub const fn elapsed(self) -> Duration {
        Duration::from_micros(self.0)
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    #[inline]
    fn add(self, duration: Duration) -> Time {
        Time(self.0 + micros(duration))
    }
}

/// The time from `earlier` to `self`, or zero if `earlier` is later.
impl Sub for Time {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!(
            "{}.{:06}s",
            self.0 / 1_000_000,
            self.0 % 1_000_000
        ))
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text::duration::parse(text).map(|elapsed| Time::ZERO + elapsed)
    }
}

crate::serde_as_text!(Time);

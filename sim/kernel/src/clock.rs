//! A machine's monotonic clock and wall clock. Both drift at the same rate. Only the wall clock
//! has an offset from true time and can jump.

use std::ops::{Add, AddAssign, RangeInclusive, Sub, SubAssign};
use std::time::Duration;

use seedfall_contract::{Ratio, SettingError, Settings, Time, micros};
use serde::{Deserialize, Serialize};

use crate::random::Random;

/// The wall time at the start of a run, on a clock with no offset.
pub(crate) const EPOCH_MICROS: u64 = 1_800_000_000_000_000;
/// Rate 1.0, as a fixed-point number with 32 fractional bits.
pub(crate) const UNIT_RATE: u64 = 1 << 32;

/// A reading of a monotonic clock, in microseconds. It has no meaning on another machine or after
/// a power loss, so it is not serializable. Its arithmetic follows [`std::time::Instant`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(i64);

/// A reading of a wall clock, in microseconds since the Unix epoch. It can jump in either direction.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct WallTime(pub u64);

macro_rules! impl_clock_arithmetic {
    ($reading:ident, $integer:ty) => {
        impl $reading {
            /// Returns `self + duration`, or `None` on overflow.
            #[inline]
            pub fn checked_add(self, duration: Duration) -> Option<$reading> {
                let micros = <$integer>::try_from(duration.as_micros()).ok()?;
                self.0.checked_add(micros).map($reading)
            }

            /// Returns `self - duration`, or `None` on overflow.
            #[inline]
            pub fn checked_sub(self, duration: Duration) -> Option<$reading> {
                let micros = <$integer>::try_from(duration.as_micros()).ok()?;
                self.0.checked_sub(micros).map($reading)
            }

            /// Returns the time from `earlier` to `self`, or `None` if `earlier` is later.
            #[inline]
            pub fn checked_duration_since(self, earlier: $reading) -> Option<Duration> {
                (earlier <= self).then(|| Duration::from_micros(self.0.abs_diff(earlier.0)))
            }

            /// Returns the time from `earlier` to `self`, or zero if `earlier` is later.
            #[inline]
            pub fn duration_since(self, earlier: $reading) -> Duration {
                self.checked_duration_since(earlier).unwrap_or_default()
            }
        }

        impl Add<Duration> for $reading {
            type Output = $reading;

            #[inline]
            fn add(self, duration: Duration) -> $reading {
                $reading(self.0 + micros(duration) as $integer)
            }
        }

        impl Sub<Duration> for $reading {
            type Output = $reading;

            #[inline]
            fn sub(self, duration: Duration) -> $reading {
                $reading(self.0 - micros(duration) as $integer)
            }
        }

        impl AddAssign<Duration> for $reading {
            #[inline]
            fn add_assign(&mut self, duration: Duration) {
                *self = *self + duration;
            }
        }

        impl SubAssign<Duration> for $reading {
            #[inline]
            fn sub_assign(&mut self, duration: Duration) {
                *self = *self - duration;
            }
        }

        /// The same as `duration_since`.
        impl Sub for $reading {
            type Output = Duration;

            #[inline]
            fn sub(self, earlier: $reading) -> Duration {
                self.duration_since(earlier)
            }
        }
    };
}

impl Instant {
    /// Creates a reading for a test that runs without a simulator.
    pub const fn from_micros(micros: u64) -> Instant {
        Instant(micros as i64)
    }
}

impl_clock_arithmetic!(Instant, i64);
impl_clock_arithmetic!(WallTime, u64);

/// Bounds on how far a machine's clocks differ from true time, in either direction.
#[derive(Clone, Debug)]
pub struct ClockConfig {
    /// The maximum offset of the wall clock at the start of the run.
    pub max_offset: Duration,
    /// The maximum relative error of the rate of both clocks.
    pub max_drift: Ratio,
}

impl ClockConfig {
    pub(crate) fn read(settings: &Settings) -> Result<ClockConfig, SettingError> {
        let offset_range = Duration::ZERO..=Duration::from_hours(24);
        Ok(ClockConfig {
            max_offset: settings.duration("offset", Duration::from_millis(50), offset_range)?,
            max_drift: settings.ratio("drift", Ratio::per_million(200), Ratio::percent(90))?,
        })
    }

    pub(crate) fn get_rate_range(&self) -> RangeInclusive<u64> {
        let max_error = self.max_drift.of(UNIT_RATE);
        UNIT_RATE - max_error..=UNIT_RATE + max_error
    }

    pub(crate) fn get_origin_range(&self) -> RangeInclusive<u64> {
        let max_error = micros(self.max_offset);
        EPOCH_MICROS - max_error..=EPOCH_MICROS + max_error
    }
}

pub(crate) struct Clock {
    rate: u64,
    inverse_rate: u64,
    monotonic_origin: u64,
    wall_origin: u64,
    jump_micros: i64,
}

impl Clock {
    pub fn new(rate: u64, wall_origin: u64, random: &mut Random) -> Clock {
        Clock {
            rate,
            inverse_rate: (1_u128 << 64).div_ceil(rate.into()) as u64,
            wall_origin,
            monotonic_origin: sample_monotonic_origin(random),
            jump_micros: 0,
        }
    }

    #[inline]
    pub fn read_monotonic(&self, now: Time) -> Instant {
        Instant((self.monotonic_origin + apply_rate(now.0, self.rate)) as i64)
    }

    #[inline]
    pub fn read_wall(&self, now: Time) -> WallTime {
        let without_jumps = self.wall_origin + apply_rate(now.0, self.rate);
        WallTime(without_jumps.saturating_add_signed(self.jump_micros))
    }

    /// Returns the true time at which this clock has advanced by `delay`, rounded up.
    #[inline]
    pub fn compute_deadline(&self, now: Time, delay: Duration) -> Time {
        let rounding = u64::from(self.rate != UNIT_RATE);
        Time(now.0 + apply_rate(micros(delay), self.inverse_rate) + rounding)
    }

    pub fn shift_wall(&mut self, offset_micros: i64) {
        self.jump_micros += offset_micros;
    }

    /// Gives the monotonic clock a new origin, as a reboot does.
    pub fn reset_monotonic(&mut self, random: &mut Random) {
        self.monotonic_origin = sample_monotonic_origin(random);
    }
}

#[inline]
fn apply_rate(micros: u64, rate: u64) -> u64 {
    ((u128::from(micros) * u128::from(rate)) >> 32) as u64
}

fn sample_monotonic_origin(random: &mut Random) -> u64 {
    random.below(1 << 36)
}

/// Samples a clock's rate or origin from `range`. Half of the samples are exactly on a bound,
/// because that is where a protocol's assumptions about clocks fail.
pub(crate) fn sample_clock_error(range: RangeInclusive<u64>, random: &mut Random) -> u64 {
    let (min, max) = range.into_inner();
    let interior = random.between(min..=max);
    *random.pick(&[min, max, interior, interior])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deadline_is_never_early_and_drift_is_bounded() {
        let config = ClockConfig {
            max_offset: Duration::from_secs(2),
            max_drift: Ratio::percent(10),
        };
        let mut random = Random::new(1, "clock", 0);
        for _ in 0..10_000 {
            let rate = sample_clock_error(config.get_rate_range(), &mut random);
            let clock = Clock::new(rate, EPOCH_MICROS, &mut random);
            let now = Time(random.below(1 << 32));
            let delay = Duration::from_micros(random.magnitude(0..=1 << 30));
            let deadline = clock.compute_deadline(now, delay);
            let measured = micros(clock.read_monotonic(deadline) - clock.read_monotonic(now));
            assert!((micros(delay)..=micros(delay) + 3).contains(&measured));
            let actual = micros(deadline - now);
            assert!(measured.abs_diff(actual) <= actual / 10 + 1);
        }
    }

    #[test]
    fn instant_arithmetic_works_before_the_clock_origin() {
        let (start, hour) = (Instant(5), Duration::from_hours(1));
        let mut earlier = start - hour;
        assert_eq!(start - earlier, hour);
        assert_eq!(earlier - start, Duration::ZERO);
        assert_eq!(earlier.checked_duration_since(start), None);
        assert_eq!(start.checked_sub(hour), Some(earlier));
        earlier += hour;
        assert_eq!(earlier, start);
        assert_eq!(start.checked_add(Duration::MAX), None);
    }
}

//! The offered load: it rises evenly from nothing, holds, and is then cut.
//!
//! Appends are numbered in order of arrival. Nothing that the server does moves an arrival.

use std::ops::Range;
use std::time::Duration;

use seedfall_contract::{SettingError, Settings, Time, micros};

const MICROS_PER_SECOND: u128 = 1_000_000;
const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Times are in microseconds and rates in appends a second, so a *volume* of load, their product,
/// is in millionths of an append.
pub struct Schedule {
    rise: u128,
    rate: u128,
    cut_at: u128,
    cut_rate: u128,
}

impl Schedule {
    pub fn read(settings: &Settings) -> Result<Schedule, SettingError> {
        let time = |key, default| {
            let read = settings.duration(key, default, Duration::from_millis(1)..=HOUR);
            read.map(|it| u128::from(micros(it)))
        };
        let schedule = Schedule {
            rise: time("rise", SECOND)?,
            rate: settings.integer("rate", 1000, 1..=1_000_000)?,
            cut_at: time("cut_at", SECOND * 5)?,
            cut_rate: settings.integer("cut_rate", 100, 1..=1_000_000)?,
        };
        if schedule.cut_at < schedule.rise {
            return Err(settings.error("cut_at", "must not come before the end of `rise`"));
        }
        Ok(schedule)
    }

    pub fn cut_at(&self) -> Time {
        Time(self.cut_at as u64)
    }

    fn volume_by(&self, time: u128) -> u128 {
        let (rising, uncut) = (time.min(self.rise), time.min(self.cut_at));
        self.rate * rising * rising / (2 * self.rise)
            + self.rate * (uncut - rising)
            + self.cut_rate * (time - uncut)
    }

    /// How many appends arrive in a span of time.
    pub fn arrivals(&self, span: &Range<Time>) -> u64 {
        let [from, to] = [span.start, span.end].map(|it| self.volume_by(it.0.into()));
        (to / MICROS_PER_SECOND - from / MICROS_PER_SECOND) as u64
    }

    /// When the append with this number arrives.
    pub fn arrival(&self, number: u64) -> Time {
        let volume = u128::from(number + 1) * MICROS_PER_SECOND;
        let [risen, uncut] = [self.rise, self.cut_at].map(|it| self.volume_by(it));
        let time = if volume < risen {
            (2 * self.rise * volume / self.rate).isqrt()
        } else if volume < uncut {
            self.rise + (volume - risen) / self.rate
        } else {
            self.cut_at + (volume - uncut) / self.cut_rate
        };
        Time(time as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appends_arrive_as_they_are_counted() {
        let schedule = Schedule {
            rise: 2_000_000,
            rate: 997,
            cut_at: 3_000_000,
            cut_rate: 10,
        };
        for (second, expected) in [(0, 249), (1, 748), (2, 997), (3, 10)] {
            let span = Time(second * 1_000_000 + 1)..Time((second + 1) * 1_000_000 + 1);
            let arrived = (0..3000).filter(|it| span.contains(&schedule.arrival(*it)));
            assert_eq!(arrived.count() as u64, expected);
            assert_eq!(schedule.arrivals(&span), expected);
        }
    }
}

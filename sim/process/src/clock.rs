//! A process's nanosecond clocks, on the kernel's microsecond ones.

use std::cell::Cell;

use seedfall_kernel::{Host, Instant};

/// How far each reading advances the clock, so that two readings always differ, as on real hardware.
pub(crate) const READ_NANOS: u64 = 25;

pub(crate) struct ProcessClock {
    start: Instant,
    /// The last result of [`ProcessClock::read`], or the last reading by the guest itself.
    last_reading: Cell<u64>,
}

impl ProcessClock {
    pub fn new(host: &Host) -> ProcessClock {
        ProcessClock {
            start: host.now(),
            last_reading: Cell::new(0),
        }
    }

    /// Returns the kernel's monotonic time, in nanoseconds since the process started.
    #[inline]
    pub fn get_elapsed(&self, host: &Host) -> u64 {
        (host.now() - self.start).as_nanos() as u64
    }

    #[inline]
    pub fn get_last_reading(&self) -> u64 {
        self.last_reading.get()
    }

    #[inline]
    pub fn set_last_reading(&self, reading: u64) {
        self.last_reading.set(reading);
    }

    /// Converts `reading`, which was just taken, to nanoseconds since the Unix epoch.
    pub fn convert_to_wall_time(&self, host: &Host, reading: u64) -> u64 {
        host.wall_time().0 * 1000 + (reading - self.get_elapsed(host))
    }

    /// Returns the monotonic clock at the start of the process, in nanoseconds.
    #[inline]
    pub fn get_start(&self) -> u64 {
        (self.start - Instant::from_micros(0)).as_nanos() as u64
    }

    /// Returns [`ProcessClock::get_elapsed`], advanced past every earlier reading.
    #[inline]
    pub fn read(&self, host: &Host) -> u64 {
        let reading = (self.get_elapsed(host)).max(self.last_reading.get() + READ_NANOS);
        self.last_reading.set(reading);
        reading
    }
}

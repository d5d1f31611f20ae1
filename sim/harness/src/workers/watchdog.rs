//! Detects jobs that use CPU time, or block, without a heartbeat.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

/// The name of the built-in check that every handler and checker returns.
pub const NO_HANG: &str = "no-hang";
/// The kind of a [`NO_HANG`] violation by a handler or a checker. It ends the sweep.
pub const NEVER_RETURNS: &str = "never-returns";

/// The interval between two polls of the workers.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A worker that uses no CPU may be blocked or only starved, so its timeout is this much longer.
pub(super) const IDLE_TIMEOUT_FACTOR: u32 = 6;
const NO_JOB: u64 = u64::MAX;

/// A job's link to its pool: it shows that the job is alive, and carries the cancellation flag.
#[derive(Clone)]
pub struct Heartbeat {
    pub(crate) count: Arc<AtomicU64>,
    pub(crate) cancellation: Arc<AtomicBool>,
    is_suspended: Arc<AtomicBool>,
    job_number: Arc<AtomicU64>,
}

impl Heartbeat {
    pub(crate) fn new(cancellation: Arc<AtomicBool>) -> Heartbeat {
        Heartbeat {
            count: Arc::default(),
            cancellation,
            is_suspended: Arc::default(),
            job_number: Arc::new(AtomicU64::new(NO_JOB)),
        }
    }

    /// Resets the watchdog's timeout.
    pub fn beat(&self) {
        self.count.fetch_add(1, Relaxed);
    }

    /// Whether a [limit](crate::Limits) was reached, so that the job should return.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.load(Relaxed)
    }

    /// Calls `block`, which may block indefinitely, as a write to a pager does.
    pub fn suspend_watchdog(&self, block: impl FnOnce()) {
        self.is_suspended.store(true, Relaxed);
        block();
        self.is_suspended.store(false, Relaxed);
    }

    pub(super) fn set_job_number(&self, number: Option<u64>) {
        self.job_number.store(number.unwrap_or(NO_JOB), Relaxed);
    }

    fn read_state(&self) -> (u64, u64) {
        (self.job_number.load(Relaxed), self.count.load(Relaxed))
    }
}

struct WatchedWorker {
    heartbeat: Heartbeat,
    /// The job number and the heartbeat count at the last poll.
    last_state: (u64, u64),
    silent_time: Duration,
}

pub(super) struct Watchdog {
    workers: Vec<WatchedWorker>,
    last_poll: (Instant, ProcessTime),
}

impl Watchdog {
    pub fn new() -> Watchdog {
        Watchdog {
            workers: Vec::new(),
            last_poll: (Instant::now(), ProcessTime::now()),
        }
    }

    pub fn worker_count(&self) -> usize {
        self.workers.len()
    }

    pub fn add_worker(&mut self, heartbeat: Heartbeat) {
        self.workers.push(WatchedWorker {
            heartbeat,
            last_state: (NO_JOB, 0),
            silent_time: Duration::ZERO,
        });
    }

    /// Removes the workers that have been silent for `timeout`, and returns their job numbers.
    ///
    /// Each silent worker is charged its share of the CPU time since the last poll, but at most one
    /// poll interval, so time during which the process is suspended or starved does not count.
    pub fn remove_hung_workers(&mut self, timeout: Duration) -> Vec<u64> {
        if self.last_poll.0.elapsed() < POLL_INTERVAL {
            return Vec::new();
        }
        let is_busy = |worker: &&WatchedWorker| worker.heartbeat.read_state().0 != NO_JOB;
        let busy_count = self.workers.iter().filter(is_busy).count();
        let cpu_share = self.last_poll.1.elapsed() / busy_count.max(1) as u32;
        let charge = cpu_share.clamp(POLL_INTERVAL / IDLE_TIMEOUT_FACTOR, POLL_INTERVAL);
        self.last_poll = (Instant::now(), ProcessTime::now());
        for worker in &mut self.workers {
            let state = worker.heartbeat.read_state();
            if std::mem::replace(&mut worker.last_state, state) != state || state.0 == NO_JOB {
                worker.silent_time = Duration::ZERO;
            } else if !worker.heartbeat.is_suspended.load(Relaxed) {
                worker.silent_time += charge;
            }
        }
        let hung = self.workers.extract_if(.., |it| it.silent_time > timeout);
        hung.map(|worker| worker.last_state.0).collect()
    }
}

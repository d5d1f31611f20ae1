//! Runs jobs on worker threads, under a watchdog and time limits.
//!
//! Results are delivered in submission order, so no result depends on the number of workers.

#![allow(clippy::disallowed_methods, reason = "workers are outside every run")]

mod pool;
pub(crate) mod thread;
mod watchdog;

use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use pool::{Job, Pool};
use serde::{Deserialize, Serialize};
pub use watchdog::{Heartbeat, NEVER_RETURNS, NO_HANG};

use crate::{Failure, SeedRange};

/// The worker pool's configuration. Neither field changes a result.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// The number of threads. The default is one per core.
    pub jobs: NonZero<usize>,
    /// The CPU time without a heartbeat after which a job is reported as hung.
    pub hang_after: Duration,
}

impl Default for Workers {
    fn default() -> Workers {
        Workers {
            jobs: std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            hang_after: Duration::from_secs(10),
        }
    }
}

impl Workers {
    /// Runs one job under the watchdog. The error is a hang or a panic.
    pub(crate) fn run_job<T: Send + 'static>(
        self,
        job: impl FnOnce(&Heartbeat) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let result = self.run_job_within(Limits::default(), job);
        result.expect("a job without limits always starts")
    }

    /// Runs one job under the watchdog, and adds its CPU time to the calling thread's. Returns
    /// `None` if `limits` were reached before the job started.
    pub(crate) fn run_job_within<T: Send + 'static>(
        self,
        limits: Limits,
        job: impl FnOnce(&Heartbeat) -> T + Send + 'static,
    ) -> Option<Result<T, Failure>> {
        let mut pool = Pool::new(self, limits);
        pool.submit((), |heartbeat| (job(heartbeat), thread::get_cpu_time()));
        let ((), result) = pool.wait_for_next()?;
        Some(result.map(|(output, cpu_time)| {
            thread::add_delegated_cpu_time(cpu_time);
            output
        }))
    }
}

/// The conditions that cancel unfinished jobs. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// Running jobs are cancelled at this time, and awaited so that a hang is still reported.
    pub deadline: Option<Instant>,
    /// Running jobs are cancelled once this is set, for example by a signal handler. They are
    /// awaited only briefly.
    pub interrupt: Arc<AtomicBool>,
}

impl Limits {
    /// Returns limits whose deadline is `budget` from now.
    pub fn from_budget(budget: Option<Duration>, interrupt: Arc<AtomicBool>) -> Limits {
        Limits {
            deadline: budget.and_then(|budget| Instant::now().checked_add(budget)),
            interrupt,
        }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.load(Relaxed)
    }

    fn is_reached(&self) -> bool {
        self.is_interrupted() || self.deadline.is_some_and(|end| Instant::now() >= end)
    }
}

/// Why a loop over seeds ended. A merged report has the maximum over its shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Termination {
    /// No limit was reached.
    Complete,
    /// The deadline passed.
    OutOfTime,
    /// The interrupt flag was set.
    Interrupted,
    /// A seed sampled an invalid combination of settings, after an earlier one had failed.
    InvalidSettings,
    /// A job hung. Its thread cannot be stopped, so no further job ran.
    Hung,
}

/// Calls `job` for each of `seeds` on worker threads, and passes the results to `on_result` in seed
/// order until it breaks. The error of a result is a hang or a panic of `job`.
pub fn run_seeds<T: Send + 'static>(
    seeds: SeedRange,
    workers: Workers,
    limits: &Limits,
    job: impl Fn(u64, &Heartbeat) -> T + Send + Sync + 'static,
    mut on_result: impl FnMut(u64, Result<T, Failure>) -> ControlFlow<()>,
) -> Termination {
    let job = Arc::new(job);
    let jobs = seeds.iter().map(|seed| {
        let job = Arc::clone(&job);
        let job: Job<T> = Box::new(move |heartbeat| job(seed, heartbeat));
        (seed, job)
    });
    let mut has_hung = false;
    let termination = Pool::new(workers, limits.clone()).run_all(jobs, |_, seed, result| {
        has_hung = result.as_ref().is_err_and(Failure::is_hang);
        match on_result(seed, result) {
            _ if has_hung => ControlFlow::Break(()),
            flow => flow,
        }
    });
    if has_hung {
        Termination::Hung
    } else {
        termination
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn run_seeds_delivers_results_in_seed_order_until_break() {
        let mut results = Vec::new();
        let termination = run_seeds(
            SeedRange::new(u64::MAX, 1_000),
            Workers::default(),
            &Limits::default(),
            |seed, _| seed.wrapping_add(10),
            |seed, result| {
                results.push((seed, result.unwrap()));
                if seed == 1 {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            },
        );
        assert_eq!(termination, Termination::Complete);
        assert_eq!(results, [(u64::MAX, 9), (0, 10), (1, 11)]);
    }
}

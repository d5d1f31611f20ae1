//! A thread pool that returns results in submission order.
//!
//! A hung thread must be abandoned, which rules out scoped threads and library pools.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use seedfall_contract::Violation;

use super::thread::new_thread_builder;
use super::watchdog::{Heartbeat, NEVER_RETURNS, NO_HANG, POLL_INTERVAL, Watchdog};
use super::{Limits, Termination, Workers};
use crate::{Failure, NO_PANIC};

/// How long a running job is awaited after an interrupt.
const INTERRUPT_GRACE_PERIOD: Duration = Duration::from_millis(500);
/// How many results per worker may be buffered behind one slow job.
const MAX_PENDING_PER_WORKER: usize = 64;
/// While the workers have many jobs queued, results are left to accumulate for this long. Waking
/// the collecting thread for each one can cost as much as a short job.
const BATCH_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) type Job<T> = Box<dyn FnOnce(&Heartbeat) -> T + Send>;
type NumberedResult<T> = (u64, Result<T, Failure>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum QueueState {
    Running,
    Paused,
    Closed,
}

struct Queue<T> {
    jobs: VecDeque<(u64, Job<T>)>,
    state: QueueState,
    /// The number of workers that wait for `changed`.
    idle_count: usize,
    limits: Limits,
}

struct SharedQueue<T> {
    queue: Mutex<Queue<T>>,
    changed: Condvar,
}

impl<T> SharedQueue<T> {
    fn lock(&self) -> MutexGuard<'_, Queue<T>> {
        self.queue.lock().expect("no job runs under the lock")
    }

    fn set_state(&self, state: QueueState) {
        if std::mem::replace(&mut self.lock().state, state) != state {
            self.changed.notify_all();
        }
    }

    /// Blocks until a job may start. Returns `None` when the worker should exit.
    fn take_job(&self) -> Option<(u64, Job<T>)> {
        let must_wait = |queue: &mut Queue<T>| match queue.state {
            QueueState::Running => queue.jobs.is_empty(),
            QueueState::Paused => true,
            QueueState::Closed => false,
        };
        let mut queue = self.lock();
        queue.idle_count += 1;
        queue = self.changed.wait_while(queue, must_wait).ok()?;
        queue.idle_count -= 1;
        let may_start = queue.state == QueueState::Running && !queue.limits.is_reached();
        may_start.then(|| queue.jobs.pop_front())?
    }
}

/// Runs jobs that each have a label `L` and return a `T`.
pub(crate) struct Pool<L, T> {
    workers: Workers,
    shared: Arc<SharedQueue<T>>,
    results: (Sender<NumberedResult<T>>, Receiver<NumberedResult<T>>),
    watchdog: Watchdog,
    /// The jobs whose results have not been returned. The first has the number `oldest_number`.
    pending: VecDeque<(L, Option<Result<T, Failure>>)>,
    oldest_number: u64,
    cancellation: Arc<AtomicBool>,
    interrupted_at: Option<Instant>,
}

impl<L, T: Send + 'static> Pool<L, T> {
    pub fn new(workers: Workers, limits: Limits) -> Self {
        let queue = Mutex::new(Queue {
            jobs: VecDeque::new(),
            state: QueueState::Running,
            idle_count: 0,
            limits,
        });
        Pool {
            workers,
            shared: Arc::new(SharedQueue {
                queue,
                changed: Condvar::new(),
            }),
            results: channel(),
            watchdog: Watchdog::new(),
            pending: VecDeque::new(),
            oldest_number: 0,
            cancellation: Arc::default(),
            interrupted_at: None,
        }
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn submit(&mut self, label: L, job: impl FnOnce(&Heartbeat) -> T + Send + 'static) {
        let number = self.oldest_number + self.pending.len() as u64;
        self.pending.push_back((label, None));
        let mut queue = self.shared.lock();
        queue.jobs.push_back((number, Box::new(job)));
        if queue.idle_count > 0 {
            self.shared.changed.notify_one();
        }
        drop(queue);
        if self.watchdog.worker_count() < self.workers.jobs.get().min(self.pending.len()) {
            self.spawn_worker();
        }
    }

    pub fn set_deadline(&self, deadline: Instant) {
        self.shared.lock().limits.deadline = Some(deadline);
    }

    /// Starts no job until the next call of [`Pool::wait_for_next`].
    pub fn pause(&self) {
        self.shared.set_state(QueueState::Paused);
    }

    /// Runs `jobs`, which may be endless, and passes each result to `on_result` until it breaks or
    /// a limit is reached. Jobs that finished behind an abandoned one are delivered too.
    pub fn run_all(
        mut self,
        mut jobs: impl Iterator<Item = (L, Job<T>)>,
        mut on_result: impl FnMut(&Self, L, Result<T, Failure>) -> ControlFlow<()>,
    ) -> Termination {
        let max_pending = MAX_PENDING_PER_WORKER.saturating_mul(self.workers.jobs.get());
        let is_truncated = loop {
            for (label, job) in jobs.by_ref().take(max_pending - self.pending.len()) {
                self.submit(label, job);
            }
            let Some((label, result)) = self.wait_for_next() else {
                break !self.pending.is_empty();
            };
            if on_result(&self, label, result).is_break() {
                break false;
            }
        };
        if is_truncated {
            let mut finished = self.take_finished().into_iter();
            let _ = finished.try_for_each(|(label, result)| on_result(&self, label, result));
        }
        match (self.shared.lock().limits.is_interrupted(), is_truncated) {
            (true, _) => Termination::Interrupted,
            (false, true) => Termination::OutOfTime,
            (false, false) => Termination::Complete,
        }
    }

    /// Waits for the result of the oldest pending job; its error is a panic or a hang. Returns
    /// `None` if no job is pending, or if a limit was reached before that job started.
    pub fn wait_for_next(&mut self) -> Option<(L, Result<T, Failure>)> {
        self.shared.set_state(QueueState::Running);
        while self.pending.front()?.1.is_none() {
            if !self.enforce_limits() {
                return None;
            }
            if let Some((number, result)) = self.receive_result() {
                self.store_result(number, result);
            }
            let timeout = self.workers.hang_after;
            for number in self.watchdog.remove_hung_workers(timeout) {
                let summary = format!("a handler or a checker did not return in {timeout:?}");
                let violation = Violation::new(NEVER_RETURNS, summary);
                self.store_result(number, Err(Failure::new(NO_HANG, violation)));
                self.spawn_worker();
            }
        }
        self.oldest_number += 1;
        let (label, result) = self.pending.pop_front()?;
        Some((label, result?))
    }

    /// Waits for the result of any job, for about one poll interval.
    fn receive_result(&self) -> Option<NumberedResult<T>> {
        self.results.1.try_recv().ok().or_else(|| {
            let queued_per_worker = self.shared.lock().jobs.len() / self.workers.jobs.get();
            if queued_per_worker >= MAX_PENDING_PER_WORKER / 2 {
                std::thread::sleep(BATCH_INTERVAL);
            }
            self.results.1.recv_timeout(POLL_INTERVAL).ok()
        })
    }

    /// Cancels the running jobs if a limit is reached. Returns whether to await the oldest job.
    fn enforce_limits(&mut self) -> bool {
        let queue = self.shared.lock();
        if !queue.limits.is_reached() {
            return true;
        }
        self.cancellation.store(true, Relaxed);
        if queue.limits.is_interrupted() {
            let interrupted_at = self.interrupted_at.get_or_insert_with(Instant::now);
            if interrupted_at.elapsed() > INTERRUPT_GRACE_PERIOD {
                return false;
            }
        }
        (queue.jobs.front()).is_none_or(|(number, _)| *number != self.oldest_number)
    }

    fn take_finished(&mut self) -> Vec<(L, Result<T, Failure>)> {
        while let Ok((number, result)) = self.results.1.try_recv() {
            self.store_result(number, result);
        }
        self.oldest_number += self.pending.len() as u64;
        let pending = self.pending.drain(..);
        Vec::from_iter(pending.filter_map(|(label, result)| Some((label, result?))))
    }

    /// Keeps only a job's first result, because a job reported as hung may still finish.
    fn store_result(&mut self, number: u64, result: Result<T, Failure>) {
        if let Some(index) = number.checked_sub(self.oldest_number) {
            self.pending[index as usize].1.get_or_insert(result);
        }
    }

    fn spawn_worker(&mut self) {
        let watched = Heartbeat::new(Arc::clone(&self.cancellation));
        let (heartbeat, shared) = (watched.clone(), Arc::clone(&self.shared));
        let results = self.results.0.clone();
        let run_jobs = move || {
            raise_mmap_threshold();
            while let Some((number, job)) = shared.take_job() {
                heartbeat.set_job_number(Some(number));
                let result = catch_unwind(AssertUnwindSafe(|| job(&heartbeat)));
                heartbeat.set_job_number(None);
                let result = result.map_err(|payload| describe_panic(&*payload));
                results.send((number, result)).ok();
            }
        };
        match new_thread_builder().spawn(run_jobs) {
            Ok(_) => self.watchdog.add_worker(watched),
            Err(cause) => {
                let has_worker = self.watchdog.worker_count() > 0;
                assert!(has_worker, "cannot start a thread: {cause}");
            }
        }
    }
}

impl<L, T> Drop for Pool<L, T> {
    fn drop(&mut self) {
        self.shared.set_state(QueueState::Closed);
        self.cancellation.store(true, Relaxed);
    }
}

/// glibc returns a run's memory to the system, and the next run faults it in again. Freeing one
/// large block raises the threshold for that: see `M_MMAP_THRESHOLD` in mallopt(3).
fn raise_mmap_threshold() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
}

/// A run catches the panics of nodes and checkers, so this one came from `configure` or `measure`.
fn describe_panic(payload: &(dyn Any + Send)) -> Failure {
    let message = (payload.downcast_ref::<String>().map(String::as_str))
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("no message");
    let summary = format!("panicked while the run was set up or measured: {message}");
    Failure::new(NO_PANIC, Violation::new("panic-outside-run", summary))
}

#[cfg(test)]
mod tests {
    use std::num::NonZero;

    use super::super::watchdog::IDLE_TIMEOUT_FACTOR;
    use super::*;

    fn new_workers(jobs: usize, hang_after: Duration) -> Workers {
        let jobs = NonZero::new(jobs).unwrap();
        Workers { jobs, hang_after }
    }

    #[test]
    fn results_keep_submission_order() {
        let mut pool = Pool::new(new_workers(2, Duration::MAX), Limits::default());
        let (sender, receiver) = channel();
        pool.submit("slow", move |_| receiver.recv().unwrap());
        pool.submit("fast", |_| 2);
        pool.submit("last", move |_| sender.send(1).map_or(0, |()| 3));
        let results: Vec<_> = std::iter::from_fn(|| pool.wait_for_next()).collect();
        assert_eq!(results, [("slow", Ok(1)), ("fast", Ok(2)), ("last", Ok(3))]);
    }

    #[test]
    fn next_job_runs_after_hung_job() {
        let mut pool = Pool::new(new_workers(1, POLL_INTERVAL), Limits::default());
        let (_sender, receiver) = channel::<u8>();
        pool.submit((), move |_| receiver.recv().unwrap_or(0));
        pool.submit((), |_| 7);
        assert!(pool.wait_for_next().unwrap().1.unwrap_err().is_hang());
        assert_eq!(pool.wait_for_next().unwrap().1, Ok(7));
    }

    #[test]
    fn watchdog_ignores_suspended_worker() {
        let sleep = || std::thread::sleep(POLL_INTERVAL * 3 * IDLE_TIMEOUT_FACTOR);
        let workers = new_workers(1, POLL_INTERVAL * 2);
        assert_eq!(
            workers.run_job(move |it| it.suspend_watchdog(sleep)),
            Ok(())
        );
    }
}

//! Thread creation, and CPU time accounting across threads.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

use cpu_time::ThreadTime;

use crate::Error;

const STACK_BYTES: usize = 16 << 20;

thread_local! {
    /// The CPU time that other threads have used on behalf of this one.
    static DELEGATED_CPU_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Every thread that runs a plan has the same stack size, so no result depends on the thread.
pub(crate) fn new_thread_builder() -> thread::Builder {
    thread::Builder::new().stack_size(STACK_BYTES)
}

/// Returns this thread's CPU time, including work that it delegated.
pub(crate) fn get_cpu_time() -> Duration {
    ThreadTime::now().as_duration() + DELEGATED_CPU_TIME.get()
}

pub(crate) fn add_delegated_cpu_time(cpu_time: Duration) {
    DELEGATED_CPU_TIME.set(DELEGATED_CPU_TIME.get() + cpu_time);
}

/// Runs `background` on a new thread and `foreground` on this one, and returns both results.
pub(crate) fn run_concurrently<B: Send, F>(
    background: impl FnOnce() -> B + Send,
    foreground: impl FnOnce() -> F,
) -> Result<(B, F), Error> {
    thread::scope(|scope| {
        let thread = (new_thread_builder().spawn_scoped(scope, || (background(), get_cpu_time())))
            .map_err(|cause| Error::new(format!("cannot start a thread: {cause}")))?;
        let foreground_result = foreground();
        let (result, cpu_time) = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        add_delegated_cpu_time(cpu_time);
        Ok((result, foreground_result))
    })
}

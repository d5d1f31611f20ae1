//! One system call of a simulated thread, as its handler sees it.
//!
//! A handler is safe code that runs on the simulator's stack, between two instructions of the
//! calling thread. It never waits. To block, it subscribes to what it waits for and returns
//! [`CallError::Blocked`]; once the thread is woken, the handler is **called again from the start**
//! with the same arguments. Wake-ups may be spurious. Only [`Call::progress`], the timeout and the
//! sync result are kept from one attempt to the next.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use seedfall_kernel::DiskError;

use crate::descriptor::OpenFile;
use crate::process::{Process, TokenOwner};
use crate::scheduler::{ThreadIndex, WaitQueue, WaitReason};
use crate::sys::Memory;

/// The return value of a system call, or why it has none.
pub(crate) type CallResult<T = usize> = Result<T, CallError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallError {
    /// The call fails with this `errno`.
    Errno(i32),
    /// The thread waits. Only [`Call::block`] and its variants return this.
    Blocked,
    /// The thread never runs again, because it, its process or the run has ended.
    Terminated,
}

pub(crate) use CallError::Errno;

/// A [`CallResult`] as the thread's register holds it: the value, or `-errno`. Unlike the enum, it
/// is never copied through memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ReturnValue(pub isize);

impl ReturnValue {
    pub const BLOCKED: ReturnValue = ReturnValue(isize::MIN);
    pub const TERMINATED: ReturnValue = ReturnValue(isize::MIN + 1);
}

impl From<CallResult> for ReturnValue {
    #[inline(always)]
    fn from(result: CallResult) -> ReturnValue {
        match result {
            Ok(value) => ReturnValue(value as isize),
            Err(Errno(errno)) => ReturnValue(-errno as isize),
            Err(CallError::Blocked) => ReturnValue::BLOCKED,
            Err(CallError::Terminated) => ReturnValue::TERMINATED,
        }
    }
}

/// The part of a call that outlives one attempt.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallState {
    pub number: i64,
    pub arguments: [usize; 6],
    pub progress: usize,
    /// In nanoseconds since the process started.
    pub deadline: Option<u64>,
    pub sync_result: Option<Result<(), DiskError>>,
}

impl CallState {
    #[inline]
    pub fn new(number: i64, arguments: [usize; 6]) -> CallState {
        CallState {
            number,
            arguments,
            ..CallState::default()
        }
    }
}

pub(crate) struct Call<'a> {
    pub process: &'a Process,
    /// The calling process's memory.
    pub memory: Memory<'a>,
    /// One of the `libc::SYS_*` constants, including the legacy ones such as `SYS_open`.
    pub number: i64,
    /// The raw registers. The upper half of an `int` is undefined: use [`Call::get_int`].
    pub arguments: [usize; 6],
    /// Zero on the first attempt, and free for the handler's use, such as for bytes written so far.
    pub progress: usize,
    pub thread: ThreadIndex,
    pub(super) deadline: Option<u64>,
    pub(super) sync_result: Option<Result<(), DiskError>>,
    pub(super) wait_reason: WaitReason,
    pub(super) latency: Duration,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(
        process: &'a Process,
        memory: Memory<'a>,
        thread: ThreadIndex,
        state: CallState,
    ) -> Self {
        Call {
            process,
            memory,
            number: state.number,
            arguments: state.arguments,
            progress: state.progress,
            thread,
            deadline: state.deadline,
            sync_result: state.sync_result,
            wait_reason: WaitReason::Sleep,
            latency: Duration::ZERO,
        }
    }

    #[inline]
    pub fn get_state(&self) -> CallState {
        CallState {
            number: self.number,
            arguments: self.arguments,
            progress: self.progress,
            deadline: self.deadline,
            sync_result: self.sync_result,
        }
    }

    /// Returns argument `index` as a C `int`.
    #[inline]
    pub fn get_int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    /// Returns the open file of the descriptor in argument `index`, or `EBADF`.
    #[inline]
    pub fn get_file(&self, index: usize) -> CallResult<Rc<OpenFile>> {
        self.process.descriptors.get(self.get_int(index))
    }

    /// Has the thread woken by the next [`Process::wake_all`] of `queue`, if this attempt blocks.
    #[inline]
    pub fn subscribe(&self, queue: &WaitQueue) {
        self.process.scheduler.subscribe(queue, self.thread);
    }

    /// Blocks until a subscribed queue is woken or the timeout expires. Return the result as `Err`.
    #[inline]
    pub fn block(&mut self, reason: WaitReason) -> CallError {
        self.wait_reason = reason;
        CallError::Blocked
    }

    /// Subscribes to `queue` and blocks.
    #[inline]
    pub fn block_on(&mut self, queue: &WaitQueue, reason: WaitReason) -> CallError {
        self.subscribe(queue);
        self.block(reason)
    }

    /// Starts the call's timeout, unless an earlier attempt has. Returns whether it has expired.
    #[inline]
    pub fn check_timeout(&mut self, timeout: Duration) -> bool {
        if timeout.is_zero() {
            return true;
        }
        let clock = &self.process.clock;
        let host = &self.process.context;
        let deadline = *self.deadline.get_or_insert_with(|| {
            let nanos = u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX);
            clock.read(host).saturating_add(nanos)
        });
        clock.get_elapsed(host) >= deadline
    }

    /// Calls `start_sync` with a token to pass to the disk, and blocks until that sync has ended.
    /// The next attempt finds the result in [`Call::take_sync_result`].
    pub fn block_on_sync(&mut self, start_sync: impl FnOnce(u64)) -> CallError {
        start_sync(TokenOwner::Scheduler.encode(self.thread.into()));
        self.block(WaitReason::Sync)
    }

    /// Returns the result of the sync that the previous attempt blocked on, if it did.
    pub fn take_sync_result(&mut self) -> Option<Result<(), DiskError>> {
        self.sync_result.take()
    }

    /// Delays the call's return by `latency` of simulated time. Other threads run meanwhile, and a
    /// fault can occur, so a crash can fall between this call and the next.
    #[inline]
    pub fn add_latency(&mut self, latency: Duration) {
        self.latency += latency;
    }

    /// Ends the run as inconclusive because `feature`, such as "setsockopt(SO_MARK)", is not
    /// modelled. Return the result as `Err`.
    #[cold]
    pub fn reject(&self, feature: impl fmt::Display) -> CallError {
        self.process.report_unmodelled(&feature);
        CallError::Terminated
    }
}

//! timerfd with relative deadlines, which the `polling` crate uses for its timeouts.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::notifier::{Notifier, get_file_timeout, select_events};
use super::poll::read_timespec;
use super::timers::Timers;
use crate::call::{Call, CallResult, Errno};
use crate::descriptor::{FileObject, OpenFile};
use crate::process::Process;
use crate::scheduler::WaitQueue;
use crate::sys::Buffer;

const INPUT: u32 = libc::EPOLLIN as u32;
/// Longer delays and intervals are clamped to this, which no run reaches.
const MAX_DELAY: Duration = Duration::from_secs(1 << 32);

#[derive(Default)]
struct TimerState {
    /// The time of the next expiration, since the process started.
    deadline: Cell<Option<Duration>>,
    /// Zero for a timer that expires once.
    interval: Cell<Duration>,
    expiration_count: Cell<u64>,
    notifier: Notifier,
}

#[derive(Default)]
pub(super) struct TimerFd(Rc<TimerState>);

impl TimerFd {
    pub fn get_notifier(&self) -> &Notifier {
        &self.0.notifier
    }
}

fn get_elapsed(process: &Process) -> Duration {
    Duration::from_nanos(process.clock.get_elapsed(&process.context))
}

impl TimerState {
    /// Sets the next expiration `delay` from now. A zero `delay` disarms the timer.
    fn arm(self: &Rc<Self>, process: &Process, delay: Duration) {
        let deadline = (!delay.is_zero()).then(|| get_elapsed(process) + delay);
        self.deadline.set(deadline);
        if deadline.is_none() {
            return;
        }
        let timer = Rc::downgrade(self);
        Timers::get_handle(process).set_timer(delay, move |process| {
            if let Some(timer) = timer.upgrade().filter(|it| it.deadline.get() == deadline) {
                timer.expire(process);
            }
        });
    }

    fn expire(self: &Rc<Self>, process: &Process) {
        let lateness = get_elapsed(process).saturating_sub(self.deadline.get().unwrap_or_default());
        let (lateness, interval) = (lateness.as_nanos() as u64, self.interval.get().as_nanos());
        let interval = interval as u64;
        let missed_count = lateness.checked_div(interval).unwrap_or(0);
        (self.expiration_count).update(|count| count + 1 + missed_count);
        let delay = interval - lateness.checked_rem(interval).unwrap_or(0);
        self.arm(process, Duration::from_nanos(delay));
        self.notifier.notify(process, INPUT);
    }

    /// Writes the interval and the remaining time to the `itimerspec` at `address`.
    fn write_setting(&self, call: &mut Call, address: usize) -> CallResult {
        let deadline = self.deadline.get().unwrap_or_default();
        let remaining = deadline.saturating_sub(get_elapsed(call.process));
        let setting =
            [self.interval.get(), remaining].map(|it| [it.as_secs(), it.subsec_nanos().into()]);
        call.memory.write(address, setting).map(|()| 0)
    }
}

pub(super) fn create_timerfd(call: &mut Call) -> CallResult {
    let (clock, flags) = (call.get_int(0), call.get_int(1));
    let clocks = [
        libc::CLOCK_MONOTONIC,
        libc::CLOCK_REALTIME,
        libc::CLOCK_BOOTTIME,
    ];
    if !clocks.contains(&clock) || flags & !(libc::TFD_CLOEXEC | libc::TFD_NONBLOCK) != 0 {
        return Err(Errno(libc::EINVAL));
    }
    (call.process.descriptors).open(TimerFd::default(), libc::O_RDWR | flags)
}

fn get_timer(call: &Call) -> CallResult<Rc<TimerState>> {
    let file = call.get_file(0)?;
    let timer: &TimerFd = file.downcast().ok_or(Errno(libc::EINVAL))?;
    Ok(Rc::clone(&timer.0))
}

pub(super) fn set_time(call: &mut Call) -> CallResult {
    let timer = get_timer(call)?;
    if call.get_int(1) != 0 {
        return Err(call.reject("timerfd_settime(TFD_TIMER_ABSTIME)"));
    }
    let [_, _, new_address, old_address, ..] = call.arguments;
    let read_field = |address| -> CallResult<Duration> {
        let duration = read_timespec(call, address)?.ok_or(Errno(libc::EFAULT))?;
        Ok(duration.min(MAX_DELAY))
    };
    let interval = read_field(new_address)?;
    let delay = read_field(new_address + size_of::<libc::timespec>())?;
    if old_address != 0 {
        timer.write_setting(call, old_address)?;
    }
    timer.interval.set(interval);
    timer.expiration_count.set(0);
    timer.arm(call.process, delay);
    Ok(0)
}

pub(super) fn get_time(call: &mut Call) -> CallResult {
    get_timer(call)?.write_setting(call, call.arguments[1])
}

impl FileObject for TimerFd {
    fn describe(&self) -> String {
        "timerfd".to_owned()
    }

    fn get_file_type(&self) -> u32 {
        0
    }

    fn read(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        if Buffer::get_total_length(buffers) < size_of::<u64>() {
            return Err(Errno(libc::EINVAL));
        }
        match self.0.expiration_count.take() {
            0 => Err(self.0.notifier.wait(call, "read", get_file_timeout(file))),
            count => call.memory.scatter(buffers, 0, &count.to_ne_bytes()),
        }
    }

    fn get_readiness(&self) -> u32 {
        select_events(self.0.expiration_count.get() > 0, INPUT)
    }

    fn get_wait_queue(&self) -> Option<&WaitQueue> {
        Some(&self.0.notifier.waiters)
    }
}

//! Tells blocked threads and epoll instances that an object's readiness has changed.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::time::Duration;

use smallvec::SmallVec;

use crate::call::{Call, CallError, Errno};
use crate::descriptor::OpenFile;
use crate::process::Process;
use crate::scheduler::{WaitQueue, WaitReason};

pub(super) const READABLE: u32 = (libc::EPOLLIN | libc::EPOLLRDNORM) as u32;
pub(super) const WRITABLE: u32 = (libc::EPOLLOUT | libc::EPOLLWRNORM) as u32;
pub(super) const READ_CLOSED: u32 = libc::EPOLLRDHUP as u32;
pub(super) const HANG_UP: u32 = libc::EPOLLHUP as u32;
pub(super) const ERROR: u32 = libc::EPOLLERR as u32;
pub(super) const ALL_EVENTS: u32 = READABLE | WRITABLE | READ_CLOSED | HANG_UP | ERROR;

/// Returns `events` if `condition` holds, and otherwise no event.
#[inline]
pub(super) fn select_events(condition: bool, events: u32) -> u32 {
    if condition { events } else { 0 }
}

/// The registration of one descriptor in one epoll instance.
pub(super) struct Interest {
    pub ready_list: Weak<ReadyList>,
    pub descriptor: i32,
    pub file: Weak<OpenFile>,
    /// The requested events and flags. Zero once it is removed, or after a one-shot event.
    pub events: Cell<u32>,
    pub user_data: Cell<u64>,
    pub is_queued: Cell<bool>,
}

impl Interest {
    /// Adds the interest to its ready list, and wakes the threads that wait on that list.
    #[inline]
    pub fn enqueue(self: &Rc<Self>, process: &Process) {
        if !self.is_queued.get()
            && let Some(ready_list) = self.ready_list.upgrade()
        {
            self.is_queued.set(true);
            ready_list.interests.borrow_mut().push_back(Rc::clone(self));
            process.wake_all(&ready_list.waiters);
        }
    }

    /// Returns the requested events that are set now.
    #[inline]
    pub fn get_ready_events(&self) -> u32 {
        let file = self.file.upgrade();
        file.map_or(0, |file| file.object.get_readiness() & self.events.get())
    }
}

/// The interests of one epoll instance that may have events to report.
#[derive(Default)]
pub(super) struct ReadyList {
    pub interests: RefCell<VecDeque<Rc<Interest>>>,
    pub waiters: WaitQueue,
}

/// The threads and the epoll interests that wait for one object.
#[derive(Default)]
pub(super) struct Notifier {
    pub waiters: WaitQueue,
    pub interests: RefCell<SmallVec<[Rc<Interest>; 1]>>,
}

impl Notifier {
    /// Reports an edge of `events`.
    #[inline]
    pub fn notify(&self, process: &Process, events: u32) {
        process.wake_all(&self.waiters);
        for interest in self.interests.borrow().iter() {
            if interest.events.get() & events != 0 {
                interest.enqueue(process);
            }
        }
    }

    /// Returns whether a thread has waited since the last notification, or an epoll instance does.
    pub fn is_watched(&self) -> bool {
        !self.waiters.is_empty() || !self.interests.borrow().is_empty()
    }

    /// Blocks `call`, an `operation` on the descriptor in its first argument, until the next
    /// notification. Gives `EAGAIN` once `timeout` has expired. Return the result as `Err`.
    #[inline]
    pub fn wait(
        &self,
        call: &mut Call,
        operation: &'static str,
        timeout: Option<Duration>,
    ) -> CallError {
        if timeout.is_some_and(|timeout| call.check_timeout(timeout)) {
            return Errno(libc::EAGAIN);
        }
        let reason = WaitReason::Descriptor(operation, call.get_int(0));
        call.block_on(&self.waiters, reason)
    }
}

/// Returns the timeout of an operation on `file`: zero if it is non-blocking, and otherwise none.
#[inline]
pub(super) fn get_file_timeout(file: &OpenFile) -> Option<Duration> {
    file.is_nonblocking().then_some(Duration::ZERO)
}

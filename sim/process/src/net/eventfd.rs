//! eventfd: a counter that threads can wait for.

use std::cell::Cell;

use super::notifier::{Notifier, get_file_timeout, select_events};
use crate::call::{Call, CallResult, Errno};
use crate::descriptor::{FileObject, OpenFile};
use crate::scheduler::WaitQueue;
use crate::sys::Buffer;

const MAX_COUNT: u64 = u64::MAX - 1;
const INPUT: u32 = libc::EPOLLIN as u32;
const OUTPUT: u32 = libc::EPOLLOUT as u32;

pub(super) struct EventFd {
    count: Cell<u64>,
    is_semaphore: bool,
    notifier: Notifier,
}

impl EventFd {
    pub fn get_notifier(&self) -> &Notifier {
        &self.notifier
    }
}

pub(super) fn create_eventfd(call: &mut Call, flags: i32) -> CallResult {
    if flags & !(libc::EFD_CLOEXEC | libc::EFD_NONBLOCK | libc::EFD_SEMAPHORE) != 0 {
        return Err(Errno(libc::EINVAL));
    }
    let eventfd = EventFd {
        count: Cell::new((call.arguments[0] as u32).into()),
        is_semaphore: flags & libc::EFD_SEMAPHORE != 0,
        notifier: Notifier::default(),
    };
    (call.process.descriptors).open(eventfd, libc::O_RDWR | flags & !libc::EFD_SEMAPHORE)
}

impl FileObject for EventFd {
    fn describe(&self) -> String {
        "eventfd".to_owned()
    }

    fn get_file_type(&self) -> u32 {
        0
    }

    fn read(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        if Buffer::get_total_length(buffers) < size_of::<u64>() {
            return Err(Errno(libc::EINVAL));
        }
        let value = match self.count.get() {
            0 => return Err(self.notifier.wait(call, "read", get_file_timeout(file))),
            _ if self.is_semaphore => 1,
            count => count,
        };
        self.count.update(|count| count - value);
        self.notifier.notify(call.process, OUTPUT);
        call.memory.scatter(buffers, 0, &value.to_ne_bytes())
    }

    fn write(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        let value: u64 = match buffers.first() {
            Some(buffer) if buffer.length >= size_of::<u64>() => {
                call.memory.read(buffer.address)?
            }
            _ => return Err(Errno(libc::EINVAL)),
        };
        if value > MAX_COUNT {
            return Err(Errno(libc::EINVAL));
        }
        if value > MAX_COUNT - self.count.get() {
            return Err(self.notifier.wait(call, "write", get_file_timeout(file)));
        }
        self.count.update(|count| count + value);
        self.notifier.notify(call.process, INPUT);
        Ok(size_of::<u64>())
    }

    fn get_readiness(&self) -> u32 {
        let count = self.count.get();
        select_events(count > 0, INPUT) | select_events(count < MAX_COUNT, OUTPUT)
    }

    fn get_wait_queue(&self) -> Option<&WaitQueue> {
        Some(&self.notifier.waiters)
    }
}

//! epoll. As in Linux, an object puts its interests on a ready list, so a wait costs time in
//! proportion to the events and not to the registered descriptors.

use std::cell::Cell;
use std::rc::Rc;

use super::eventfd::EventFd;
use super::notifier::{ERROR, HANG_UP, Interest, Notifier, READABLE, ReadyList, select_events};
use super::pipe::PipeEnd;
use super::poll::{convert_millis, read_timespec};
use super::socket::SocketFile;
use super::timerfd::TimerFd;
use crate::call::{Call, CallResult, Errno};
use crate::descriptor::{FileObject, OpenFile};
use crate::scheduler::{WaitQueue, WaitReason};

const EDGE_TRIGGERED: u32 = libc::EPOLLET as u32;
const ONE_SHOT: u32 = libc::EPOLLONESHOT as u32;

#[derive(Default)]
struct Epoll(Rc<ReadyList>);

impl FileObject for Epoll {
    fn describe(&self) -> String {
        "epoll instance".to_owned()
    }

    fn get_file_type(&self) -> u32 {
        0
    }

    fn get_readiness(&self) -> u32 {
        let interests = self.0.interests.borrow();
        let has_events = interests.iter().any(|it| it.get_ready_events() != 0);
        select_events(has_events, READABLE)
    }

    fn get_wait_queue(&self) -> Option<&WaitQueue> {
        Some(&self.0.waiters)
    }
}

pub(super) fn create_epoll(call: &mut Call) -> CallResult {
    let flags = match (call.number, call.get_int(0)) {
        (libc::SYS_epoll_create, 1..) => 0,
        (libc::SYS_epoll_create1, flags @ (0 | libc::EPOLL_CLOEXEC)) => flags,
        _ => return Err(Errno(libc::EINVAL)),
    };
    (call.process.descriptors).open(Epoll::default(), libc::O_RDWR | flags)
}

fn find_notifier(file: &OpenFile) -> Option<&Notifier> {
    (file.downcast().map(SocketFile::get_notifier))
        .or_else(|| file.downcast().map(PipeEnd::get_notifier))
        .or_else(|| file.downcast().map(EventFd::get_notifier))
        .or_else(|| file.downcast().map(TimerFd::get_notifier))
}

pub(super) fn control_interest(call: &mut Call) -> CallResult {
    let (operation, descriptor) = (call.get_int(1), call.get_int(2));
    let (events, user_data) = match operation {
        libc::EPOLL_CTL_DEL => (0, 0),
        _ => {
            let event: libc::epoll_event = call.memory.read(call.arguments[3])?;
            (event.events | ERROR | HANG_UP, event.u64)
        }
    };
    let (epoll_file, file) = (call.get_file(0)?, call.get_file(2)?);
    if file.object.get_wait_queue().is_none() {
        return Err(Errno(libc::EPERM));
    }
    let epoll = (epoll_file.downcast::<Epoll>()).filter(|_| !Rc::ptr_eq(&epoll_file, &file));
    let ready_list = Rc::downgrade(&epoll.ok_or(Errno(libc::EINVAL))?.0);
    let Some(notifier) = find_notifier(&file) else {
        return Err(call.reject(format_args!("epoll_ctl on {}", file.object.describe())));
    };
    let mut interests = notifier.interests.borrow_mut();
    interests.retain(|interest| interest.ready_list.strong_count() > 0);
    let index = (interests.iter())
        .position(|it| it.descriptor == descriptor && it.ready_list.ptr_eq(&ready_list));
    let interest = match (operation, index) {
        (libc::EPOLL_CTL_ADD, None) => {
            let interest = Rc::new(Interest {
                ready_list,
                descriptor,
                file: Rc::downgrade(&file),
                events: Cell::new(0),
                user_data: Cell::new(0),
                is_queued: Cell::new(false),
            });
            interests.push(Rc::clone(&interest));
            interest
        }
        (libc::EPOLL_CTL_MOD, Some(index)) => Rc::clone(&interests[index]),
        (libc::EPOLL_CTL_DEL, Some(index)) => interests.remove(index),
        (libc::EPOLL_CTL_ADD, Some(_)) => return Err(Errno(libc::EEXIST)),
        (libc::EPOLL_CTL_MOD | libc::EPOLL_CTL_DEL, None) => return Err(Errno(libc::ENOENT)),
        _ => return Err(Errno(libc::EINVAL)),
    };
    interest.events.set(events);
    interest.user_data.set(user_data);
    if interest.get_ready_events() != 0 {
        interest.enqueue(call.process);
    }
    Ok(0)
}

#[inline]
pub(crate) fn wait_for_events(call: &mut Call) -> CallResult {
    let timeout = match call.number {
        libc::SYS_epoll_pwait2 => read_timespec(call, call.arguments[3])?,
        _ => convert_millis(call.get_int(3)),
    };
    let file = call.get_file(0)?;
    let (Some(Epoll(ready_list)), 1..) = (file.downcast(), call.get_int(2)) else {
        return Err(Errno(libc::EINVAL));
    };
    let event_count = report_events(call, ready_list)?;
    if event_count > 0 || timeout.is_some_and(|timeout| call.check_timeout(timeout)) {
        return Ok(event_count);
    }
    Err(call.block_on(&ready_list.waiters, WaitReason::Call("epoll_wait")))
}

/// Moves events from `ready_list` to the caller's array, and returns their number.
#[inline]
fn report_events(call: &mut Call, ready_list: &ReadyList) -> CallResult {
    let (array_address, max_event_count) = (call.arguments[1], call.get_int(2) as usize);
    let mut interests = ready_list.interests.borrow_mut();
    let (mut event_count, mut unvisited_count) = (0, interests.len());
    while unvisited_count > 0 && event_count < max_event_count {
        unvisited_count -= 1;
        let events = interests[0].get_ready_events();
        if events != 0 {
            let u64 = interests[0].user_data.get();
            let address = array_address.wrapping_add(event_count * size_of::<libc::epoll_event>());
            (call.memory).write(address, libc::epoll_event { events, u64 })?;
            event_count += 1;
        }
        let interest = interests.pop_front().expect("an interest is unvisited");
        let flags = interest.events.get();
        if events != 0 && flags & (EDGE_TRIGGERED | ONE_SHOT) == 0 {
            interests.push_back(interest);
            continue;
        }
        interest.is_queued.set(false);
        if events != 0 && flags & ONE_SHOT != 0 {
            interest.events.set(0);
        }
    }
    Ok(event_count)
}

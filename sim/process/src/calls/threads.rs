//! Futexes, and the end of threads and of the process.

use std::time::Duration;

use seedfall_kernel::Random;
use smallvec::SmallVec;

use super::time::{get_time_until, read_timespec};
use crate::call::{Call, CallError, CallResult, Errno};
use crate::process::Termination;
use crate::request;
use crate::scheduler::{Status, ThreadIndex, WaitReason};

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    Some(match call.number {
        libc::SYS_exit => exit_thread(call),
        libc::SYS_exit_group => {
            let status = call.get_int(0) & 0xff;
            call.process
                .termination
                .set(Some(Termination::Exit(status)));
            Err(CallError::Terminated)
        }
        request::JOIN_THREAD | request::DETACH_THREAD | request::NAME_THREAD => manage_thread(call),
        _ => return None,
    })
}

fn exit_thread(call: &mut Call) -> CallResult {
    let scheduler = &call.process.scheduler;
    let mut threads = scheduler.threads.borrow_mut();
    let entry = threads.get(call.thread);
    entry.status = Status::Exited(call.arguments[0]);
    if entry.is_detached {
        threads.entries.remove(call.thread as usize);
    }
    if (threads.entries.iter()).all(|(_, entry)| matches!(entry.status, Status::Exited(_))) {
        call.process.termination.set(Some(Termination::Exit(0)));
    }
    drop(threads);
    scheduler.wake_all(&scheduler.exits);
    Err(CallError::Terminated)
}

fn manage_thread(call: &mut Call) -> CallResult {
    let (scheduler, [index, address, ..]) = (&call.process.scheduler, call.arguments);
    let mut threads = scheduler.threads.borrow_mut();
    let entry = threads.entries.get_mut(index).ok_or(Errno(libc::ESRCH))?;
    match (call.number, entry.status) {
        (request::NAME_THREAD, _) => {
            entry.name = String::from_utf8_lossy(call.memory.get_string(address)?).into_owned();
        }
        (_, Status::Exited(value)) => {
            threads.entries.remove(index);
            if address != 0 {
                call.memory.write(address, value)?;
            }
        }
        (request::DETACH_THREAD, _) => entry.is_detached = true,
        _ if index == call.thread as usize => return Err(Errno(libc::EDEADLK)),
        _ => {
            drop(threads);
            return Err(call.block_on(&scheduler.exits, WaitReason::Join(index as ThreadIndex)));
        }
    }
    Ok(0)
}

pub(super) fn handle_futex(call: &mut Call) -> CallResult {
    let operation = call.get_int(1) & libc::FUTEX_CMD_MASK;
    let matches_any = call.get_int(5) == libc::FUTEX_BITSET_MATCH_ANY;
    match (operation, matches_any) {
        (libc::FUTEX_WAIT, _) | (libc::FUTEX_WAIT_BITSET, true) => wait_on_futex(call, operation),
        (libc::FUTEX_WAKE, _) | (libc::FUTEX_WAKE_BITSET, true) => Ok(wake_futex(call)),
        _ => Err(call.reject(format_args!("futex operation {operation}"))),
    }
}

fn wait_on_futex(call: &mut Call, operation: i32) -> CallResult {
    let [address, _, expected, timeout_address, ..] = call.arguments;
    let expected = expected as u32;
    // A wake-up sets the call's result, so only the timeout causes a second attempt.
    if call.deadline.is_some() {
        return Err(Errno(libc::ETIMEDOUT));
    }
    if call.memory.read::<u32>(address)? != expected {
        return Err(Errno(libc::EAGAIN));
    }
    if timeout_address != 0 {
        let time = read_timespec(call, timeout_address)?;
        let timeout: Duration = match (operation, call.get_int(1) & libc::FUTEX_CLOCK_REALTIME) {
            (libc::FUTEX_WAIT, _) => time,
            (_, 0) => get_time_until(call, libc::CLOCK_MONOTONIC, time)?,
            _ => get_time_until(call, libc::CLOCK_REALTIME, time)?,
        };
        if call.check_timeout(timeout) {
            return Err(Errno(libc::ETIMEDOUT));
        }
    }
    Err(call.block(WaitReason::Futex { address, expected }))
}

/// Wakes up to the requested number of waiters. Linux does not promise which, so the seed chooses.
fn wake_futex(call: &mut Call) -> usize {
    let mut threads = call.process.scheduler.threads.borrow_mut();
    let is_waiter = |status| matches!(status, Status::Blocked(WaitReason::Futex { address, .. }) if address == call.arguments[0]);
    let mut waiters: SmallVec<[ThreadIndex; 8]> = (threads.entries.iter())
        .filter_map(|(index, entry)| is_waiter(entry.status).then_some(index as ThreadIndex))
        .collect();
    while waiters.len() > call.get_int(2).max(1) as usize {
        let max_index = waiters.len() as u64 - 1;
        let sample = |random: &mut Random| random.between(0..=max_index);
        let index = (call.process.context).choose("futex waiter left asleep", max_index, sample);
        waiters.swap_remove(index as usize);
    }
    for &index in &waiters {
        threads.get(index).result = Some(0);
        threads.wake(index);
    }
    waiters.len()
}

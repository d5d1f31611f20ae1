//! `poll` and `select`, and the timeout arguments of waiting calls.

use std::time::Duration;

use super::notifier::{ERROR, HANG_UP, READABLE, WRITABLE};
use crate::call::{Call, CallResult, Errno};
use crate::descriptor::MAX_DESCRIPTORS;
use crate::scheduler::WaitReason;

/// Converts a timeout in milliseconds. A negative value means no timeout.
#[inline]
pub(super) fn convert_millis(millis: i32) -> Option<Duration> {
    u64::try_from(millis).ok().map(Duration::from_millis)
}

/// Reads the `timespec` at `address`. A null pointer means no timeout.
pub(super) fn read_timespec(call: &Call, address: usize) -> CallResult<Option<Duration>> {
    if address == 0 {
        return Ok(None);
    }
    let time: libc::timespec = call.memory.read(address)?;
    match (time.tv_sec, time.tv_nsec) {
        (seconds @ 0.., nanos @ 0..1_000_000_000) => {
            Ok(Some(Duration::new(seconds as u64, nanos as u32)))
        }
        _ => Err(Errno(libc::EINVAL)),
    }
}

/// Returns the readiness of `descriptor`, and subscribes `call` to its changes.
fn watch_descriptor(call: &Call, descriptor: i32) -> CallResult<u32> {
    let file = call.process.descriptors.get(descriptor)?;
    if let Some(queue) = file.object.get_wait_queue() {
        call.subscribe(queue);
    }
    Ok(file.object.get_readiness())
}

/// Blocks the call `name` unless `ready_count` is positive or `timeout` has expired.
fn wait_unless_ready(
    call: &mut Call,
    name: &'static str,
    ready_count: usize,
    timeout: Option<Duration>,
) -> CallResult {
    if ready_count > 0 || timeout.is_some_and(|timeout| call.check_timeout(timeout)) {
        return Ok(ready_count);
    }
    Err(call.block(WaitReason::Call(name)))
}

pub(super) fn poll_descriptors(call: &mut Call) -> CallResult {
    let timeout = match call.number {
        libc::SYS_ppoll => read_timespec(call, call.arguments[2])?,
        _ => convert_millis(call.get_int(2)),
    };
    let entry_count = call.arguments[1] as u32 as usize;
    if entry_count > MAX_DESCRIPTORS {
        return Err(Errno(libc::EINVAL));
    }
    let mut ready_count = 0;
    for index in 0..entry_count {
        let address = call.arguments[0].wrapping_add(index * size_of::<libc::pollfd>());
        let mut entry: libc::pollfd = call.memory.read(address)?;
        entry.revents = match watch_descriptor(call, entry.fd) {
            Ok(readiness) => readiness as i16 & (entry.events | libc::POLLERR | libc::POLLHUP),
            Err(_) if entry.fd < 0 => 0,
            Err(_) => libc::POLLNVAL,
        };
        ready_count += usize::from(entry.revents != 0);
        call.memory.write(address, entry)?;
    }
    wait_unless_ready(call, "poll", ready_count, timeout)
}

pub(super) fn select_descriptors(call: &mut Call) -> CallResult {
    /// The events that satisfy the read set, the write set and the exception set.
    const SET_EVENTS: [u32; 3] = [READABLE | HANG_UP | ERROR, WRITABLE | ERROR, 0];
    let timeout = read_select_timeout(call)?;
    let descriptor_count = usize::try_from(call.get_int(0)).or(Err(Errno(libc::EINVAL)))?;
    let descriptor_count = descriptor_count.min(MAX_DESCRIPTORS);
    let (mut ready_count, mut ready_sets) = (0, Vec::new());
    for (&address, events) in call.arguments[1..4].iter().zip(SET_EVENTS) {
        if address == 0 {
            continue;
        }
        let requested_set = (call.memory).get_bytes(address, descriptor_count.div_ceil(8))?;
        let mut ready_set = vec![0; requested_set.len()];
        for descriptor in 0..descriptor_count {
            let (index, bit) = (descriptor / 8, 1 << (descriptor % 8));
            if requested_set[index] & bit != 0
                && watch_descriptor(call, descriptor as i32)? & events != 0
            {
                ready_set[index] |= bit;
                ready_count += 1;
            }
        }
        ready_sets.push((address, ready_set));
    }
    wait_unless_ready(call, "select", ready_count, timeout)?;
    for (address, ready_set) in ready_sets {
        call.memory.write_bytes(address, &ready_set)?;
    }
    Ok(ready_count)
}

fn read_select_timeout(call: &Call) -> CallResult<Option<Duration>> {
    let address = call.arguments[4];
    if address == 0 || call.number == libc::SYS_pselect6 {
        return read_timespec(call, address);
    }
    let time: libc::timeval = call.memory.read(address)?;
    let (Ok(seconds), Ok(micros)) = (time.tv_sec.try_into(), time.tv_usec.try_into()) else {
        return Err(Errno(libc::EINVAL));
    };
    Ok(Some(
        Duration::from_secs(seconds) + Duration::from_micros(micros),
    ))
}

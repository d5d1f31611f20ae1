//! The loops that move the bytes of one call to or from a byte stream. They keep the number of
//! bytes moved in [`Call::progress`], so that a call that blocks continues where it stopped.

use std::collections::VecDeque;

use crate::call::{Call, CallResult, Errno};
use crate::sys::Buffer;

/// Calls `transfer_part` with the number of bytes that remain of `length`, until none remain or it
/// returns 0. An error after some progress gives a short count, as in Linux.
#[inline]
pub(super) fn transfer_all(
    call: &mut Call,
    length: usize,
    mut transfer_part: impl FnMut(&mut Call, usize) -> CallResult,
) -> CallResult {
    loop {
        match transfer_part(call, length.saturating_sub(call.progress)) {
            Ok(0) => return Ok(call.progress),
            Ok(count) => call.progress += count,
            Err(Errno(_)) if call.progress > 0 => return Ok(call.progress),
            Err(error) => return Err(error),
        }
        if call.progress >= length {
            return Ok(call.progress);
        }
    }
}

/// Like [`transfer_all`] if `flags` has `MSG_WAITALL`, and otherwise calls `receive_part` once.
#[inline]
pub(super) fn receive_parts(
    call: &mut Call,
    length: usize,
    flags: i32,
    mut receive_part: impl FnMut(&mut Call, usize) -> CallResult,
) -> CallResult {
    match flags & libc::MSG_WAITALL {
        0 => receive_part(call, length),
        _ => transfer_all(call, length, receive_part),
    }
}

/// Appends the next `length` bytes of `buffers` to `queue`, or none if an address is invalid.
#[inline]
pub(super) fn copy_to_queue(
    call: &Call,
    buffers: &[Buffer],
    length: usize,
    queue: &mut VecDeque<u8>,
) -> CallResult {
    let original_length = queue.len();
    (call.memory)
        .gather(buffers, call.progress, length, |bytes| queue.extend(bytes))
        .inspect_err(|_| queue.truncate(original_length))
}

/// Copies the first `length` bytes of `queue` to the unfilled part of `buffers`.
#[inline]
pub(super) fn copy_from_queue(
    call: &mut Call,
    buffers: &[Buffer],
    length: usize,
    queue: &VecDeque<u8>,
) -> CallResult<()> {
    let (front, back) = queue.as_slices();
    let front = &front[..front.len().min(length)];
    call.memory.scatter(buffers, call.progress, front)?;
    if front.len() < length {
        let back = &back[..length - front.len()];
        (call.memory).scatter(buffers, call.progress + front.len(), back)?;
    }
    Ok(())
}

/// Implements an `ioctl` that returns `count` through an `int` pointer, such as `FIONREAD`.
pub(super) fn return_count(call: &mut Call, count: usize) -> CallResult {
    (call.memory.write(call.arguments[2], count as i32)).map(|()| 0)
}

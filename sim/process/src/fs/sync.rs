//! The calls that wait for the disk. Each blocks its thread for a sync's simulated latency.

use super::file::{FileHandle, start_sync, wait_for_sync};
use super::state::with_file_system;
use crate::call::{Call, CallResult, Errno};

/// Marks `call` as started, and returns whether an earlier attempt already had.
fn mark_started(call: &mut Call) -> bool {
    std::mem::replace(&mut call.progress, 1) > 0
}

/// Implements `fsync` and `fdatasync`, which differ only in timestamps.
pub(super) fn sync_descriptor(call: &mut Call) -> CallResult {
    let file = FileHandle::from_argument(call, 0, libc::EINVAL)?;
    if mark_started(call) {
        return file.finish_sync(call).map(|()| 0);
    }
    let ticket = with_file_system(call, |fs| fs.begin_sync(file.inode));
    Err(start_sync(call, ticket))
}

/// Implements `sync_file_range`, which makes nothing durable.
pub(super) fn write_back_range(
    call: &mut Call,
    offset: i64,
    length: i64,
    flags: i32,
) -> CallResult {
    let file = FileHandle::from_argument(call, 0, libc::ESPIPE)?;
    let wait_flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    let flags = flags as u32;
    if flags & !(wait_flags | libc::SYNC_FILE_RANGE_WRITE) != 0 || offset < 0 || length < 0 {
        return Err(Errno(libc::EINVAL));
    }
    if flags & wait_flags == 0 {
        return Ok(0);
    }
    if mark_started(call) {
        return file.finish_sync(call).map(|()| 0);
    }
    let ticket = with_file_system(call, |fs| fs.begin_writeback(file.inode));
    Err(start_sync(call, ticket))
}

/// Implements `sync` and `syncfs`, by syncing one inode after another.
pub(super) fn sync_all(call: &mut Call) -> CallResult {
    // `progress` holds the number of the next inode, and in its lowest bit whether a sync failed.
    let is_syncfs = call.number == libc::SYS_syncfs;
    if call.progress > 0 {
        call.progress |= usize::from(wait_for_sync(call)?.is_err());
    } else if is_syncfs {
        call.get_file(0)?;
    }
    let (next_number, has_failed) = (call.progress as u64 >> 1, call.progress & 1);
    let ticket = with_file_system(call, |fs| {
        let inode = fs.find_dirty_inode(next_number)?;
        Some(fs.begin_sync(inode))
    });
    match ticket {
        Some(ticket) => {
            call.progress = (ticket.get_inode().to_number() as usize + 1) << 1 | has_failed;
            Err(start_sync(call, ticket))
        }
        None if is_syncfs && has_failed != 0 => Err(Errno(libc::EIO)),
        None => Ok(0),
    }
}

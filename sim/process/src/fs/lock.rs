//! `flock`, and the record locks of `fcntl`.

use std::ops::Range;

use libc::{F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_SETLK, F_SETLKW};

use super::file::{DiskFile, FileHandle, is_readable, is_writable};
use super::lock_table::{Lock, LockOwner};
use crate::call::{Call, CallResult, Errno};
use crate::scheduler::WaitReason;

pub(super) fn lock_whole_file(call: &mut Call, operation: i32) -> CallResult {
    let file = FileHandle::from_argument(call, 0, libc::EINVAL)?;
    let lock_type = operation & !libc::LOCK_NB;
    if !matches!(lock_type, libc::LOCK_SH | libc::LOCK_EX | libc::LOCK_UN) {
        return Err(Errno(libc::EINVAL));
    }
    let lock = Lock {
        inode: file.inode,
        owner: LockOwner::Flock(file.id),
        range: 0..u64::MAX,
        is_exclusive: lock_type == libc::LOCK_EX,
    };
    // A conversion is not atomic: the old lock is gone even if the new one is refused.
    release_lock(call, &lock);
    match lock_type {
        libc::LOCK_UN => Ok(0),
        _ => acquire_lock(call, lock, operation & libc::LOCK_NB == 0),
    }
}

/// Implements the `fcntl` commands of a file. `flags` are those of its description.
pub(super) fn lock_range(call: &mut Call, file: &DiskFile, flags: i32, command: i32) -> CallResult {
    let owner = match command {
        _ if flags & libc::O_PATH != 0 => return Err(Errno(libc::EBADF)),
        F_GETLK | F_SETLK | F_SETLKW => LockOwner::Process,
        F_OFD_GETLK | F_OFD_SETLK | F_OFD_SETLKW => LockOwner::Description(file.id),
        _ => return Err(call.reject(format_args!("fcntl({command}) on a file"))),
    };
    let request: libc::flock = call.memory.read(call.arguments[2])?;
    let lock_type = i32::from(request.l_type);
    let lock = Lock {
        inode: file.inode,
        owner,
        range: get_lock_range(call, file, &request)?,
        is_exclusive: lock_type == libc::F_WRLCK,
    };
    match (command, lock_type) {
        _ if owner != LockOwner::Process && request.l_pid != 0 => Err(Errno(libc::EINVAL)),
        (F_GETLK | F_OFD_GETLK, libc::F_RDLCK | libc::F_WRLCK) => {
            report_conflict(call, &lock, request)
        }
        (F_GETLK | F_OFD_GETLK, _) => Err(Errno(libc::EINVAL)),
        (_, libc::F_UNLCK) => {
            release_lock(call, &lock);
            Ok(0)
        }
        (_, libc::F_RDLCK) if !is_readable(flags) => Err(Errno(libc::EBADF)),
        (_, libc::F_WRLCK) if !is_writable(flags) => Err(Errno(libc::EBADF)),
        (_, libc::F_RDLCK | libc::F_WRLCK) => {
            acquire_lock(call, lock, matches!(command, F_SETLKW | F_OFD_SETLKW))
        }
        _ => Err(Errno(libc::EINVAL)),
    }
}

fn get_lock_range(call: &Call, file: &DiskFile, request: &libc::flock) -> CallResult<Range<u64>> {
    let base = match i32::from(request.l_whence) {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => file.position.get(),
        libc::SEEK_END => file.get_length(call)?,
        _ => return Err(Errno(libc::EINVAL)),
    };
    let start = base
        .checked_add_signed(request.l_start)
        .ok_or(Errno(libc::EINVAL))?;
    let end = start
        .checked_add_signed(request.l_len)
        .ok_or(Errno(libc::EINVAL))?;
    Ok(match request.l_len {
        0 => start..u64::MAX,
        1.. => start..end,
        _ => end..start,
    })
}

fn report_conflict(call: &mut Call, lock: &Lock, mut reply: libc::flock) -> CallResult {
    reply.l_type = libc::F_UNLCK as i16;
    if let Some(held) = call.process.file_system.locks.borrow().find_conflict(lock) {
        reply.l_type = if held.is_exclusive {
            libc::F_WRLCK
        } else {
            libc::F_RDLCK
        } as i16;
        reply.l_whence = libc::SEEK_SET as i16;
        reply.l_start = held.range.start as i64;
        reply.l_len = match held.range.end {
            u64::MAX => 0,
            end => (end - held.range.start) as i64,
        };
        reply.l_pid = match held.owner {
            LockOwner::Process => call.process.get_id() as i32,
            _ => -1,
        };
    }
    call.memory.write(call.arguments[2], reply).map(|()| 0)
}

fn acquire_lock(call: &mut Call, lock: Lock, waits: bool) -> CallResult {
    let state = &call.process.file_system;
    let mut locks = state.locks.borrow_mut();
    match locks.find_conflict(&lock) {
        None => {
            locks.acquire(lock);
            // It may have downgraded an exclusive lock.
            call.process.wake_all(&state.lock_waiters);
            Ok(0)
        }
        Some(_) if waits => {
            let reason = WaitReason::Descriptor("a file lock", call.get_int(0));
            Err(call.block_on(&state.lock_waiters, reason))
        }
        Some(_) => Err(Errno(libc::EAGAIN)),
    }
}

fn release_lock(call: &Call, lock: &Lock) {
    let state = &call.process.file_system;
    if state.locks.borrow_mut().release(lock) {
        call.process.wake_all(&state.lock_waiters);
    }
}

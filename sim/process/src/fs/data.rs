//! Positioned I/O, seeking, and changes of length.

use libc::{FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE, FALLOC_FL_ZERO_RANGE};
use seedfall_kernel::fs::{InodeKind, MAX_FILE_BYTES};

use super::file::{FileHandle, is_readable, is_writable, resize_file, write_file};
use super::mapping::refresh_mappings;
use super::path::PathArgument;
use super::state::{get_disk, record_change, with_file_system};
use crate::call::{Call, CallResult, Errno};
use crate::sys::Buffer;

/// The most that one `copy_file_range` copies. Callers must loop in any case.
const MAX_COPY_BYTES: usize = 1 << 20;

fn check_offset(offset: i64) -> CallResult<u64> {
    u64::try_from(offset).map_err(|_| Errno(libc::EINVAL))
}

/// Returns the offset argument of a positioned call. `None` stands for the file position.
fn get_offset_argument(call: &Call) -> CallResult<Option<u64>> {
    match call.arguments[3] as i64 {
        -1 if matches!(call.number, libc::SYS_preadv2 | libc::SYS_pwritev2) => Ok(None),
        offset => check_offset(offset).map(Some),
    }
}

/// Implements the `pread` family. No `RWF_*` flag affects a read from the page cache.
pub(super) fn read_positioned(call: &mut Call, buffers: &[Buffer], _rwf_flags: i32) -> CallResult {
    let offset = get_offset_argument(call)?;
    let file = FileHandle::from_argument(call, 0, libc::ESPIPE)?;
    file.read_buffers(call, file.get_flags(), buffers, offset)
}

/// Implements the `pwrite` family.
pub(super) fn write_positioned(call: &mut Call, buffers: &[Buffer], rwf_flags: i32) -> CallResult {
    let offset = get_offset_argument(call)?;
    let file = FileHandle::from_argument(call, 0, libc::ESPIPE)?;
    let mut flags = file.get_flags();
    if rwf_flags & (libc::RWF_SYNC | libc::RWF_DSYNC) != 0 {
        flags |= libc::O_DSYNC;
    }
    if rwf_flags & libc::RWF_APPEND != 0 {
        flags |= libc::O_APPEND;
    }
    file.write_buffers(call, flags, buffers, offset)
}

/// Calls `transfer` with the array of `iovec` in arguments 1 and 2.
pub(super) fn transfer_vector(
    call: &mut Call,
    transfer: fn(&mut Call, &[Buffer], i32) -> CallResult,
    rwf_flags: i32,
) -> CallResult {
    let known_flags = libc::RWF_HIPRI | libc::RWF_SYNC | libc::RWF_DSYNC | libc::RWF_APPEND;
    if rwf_flags & !known_flags != 0 {
        return Err(Errno(libc::EOPNOTSUPP));
    }
    let buffers = call
        .memory
        .read_buffers(call.arguments[1], call.arguments[2])?;
    transfer(call, &buffers, rwf_flags)
}

/// Implements `copy_file_range`, which `std::fs::copy` uses.
pub(super) fn copy_range(call: &mut Call) -> CallResult {
    let source = FileHandle::from_argument(call, 0, libc::EINVAL)?;
    let target = FileHandle::from_argument(call, 2, libc::EINVAL)?;
    if call.progress > 0 {
        return target.finish_sync(call).map(|()| call.progress);
    }
    let [_, source_pointer, _, target_pointer, length, _] = call.arguments;
    if source.kind == InodeKind::Directory || target.kind == InodeKind::Directory {
        return Err(Errno(libc::EISDIR));
    }
    let flags = target.get_flags();
    if !is_readable(source.get_flags()) || !is_writable(flags) || flags & libc::O_APPEND != 0 {
        return Err(Errno(libc::EBADF));
    }
    let read_offset = |file: &FileHandle, pointer: usize| match pointer {
        0 => Ok(file.position.get()),
        _ => check_offset(call.memory.read(pointer)?),
    };
    let source_offset = read_offset(&source, source_pointer)?;
    let target_offset = read_offset(&target, target_pointer)?;
    let available = source.get_length(call)?.saturating_sub(source_offset);
    let length = available.min(length as u64);
    if source.inode == target.inode && source_offset.abs_diff(target_offset) < length {
        return Err(Errno(libc::EINVAL));
    }
    let mut bytes = vec![0; MAX_COPY_BYTES.min(length as usize)];
    get_disk(call).read_at(source.inode, source_offset, &mut bytes)?;
    let count = write_file(call, target.inode, target_offset, &bytes)?;
    for (file, pointer, offset) in [
        (&source, source_pointer, source_offset),
        (&target, target_pointer, target_offset),
    ] {
        match pointer {
            0 => file.position.set(offset + count as u64),
            _ => call.memory.write(pointer, offset + count as u64)?,
        }
    }
    target.complete_write(call, flags, count)
}

/// Implements `lseek`. As POSIX allows, the only hole that it reports is the end of the file.
pub(super) fn seek_descriptor(call: &mut Call, offset: i64, whence: i32) -> CallResult {
    let file = FileHandle::from_argument(call, 0, libc::ESPIPE)?;
    let length = file.get_length(call).unwrap_or(0);
    let position = match whence {
        libc::SEEK_SET => 0_u64.checked_add_signed(offset),
        libc::SEEK_CUR => file.position.get().checked_add_signed(offset),
        libc::SEEK_END => length.checked_add_signed(offset),
        libc::SEEK_DATA | libc::SEEK_HOLE if offset as u64 >= length => {
            return Err(Errno(libc::ENXIO));
        }
        libc::SEEK_DATA => Some(offset as u64),
        libc::SEEK_HOLE => Some(length),
        _ => None,
    };
    let position = position.filter(|position| *position <= MAX_FILE_BYTES);
    file.position.set(position.ok_or(Errno(libc::EINVAL))?);
    Ok(file.position.get() as usize)
}

pub(super) fn truncate_path(call: &mut Call, path: PathArgument, length: i64) -> CallResult {
    let length = check_offset(length)?;
    let inode = path.resolve_inode(call, 0)?;
    resize_file(call, inode, length).map(|()| 0)
}

pub(super) fn truncate_descriptor(call: &mut Call, length: i64) -> CallResult {
    let length = check_offset(length)?;
    let file = FileHandle::from_argument(call, 0, libc::EINVAL)?;
    if !is_writable(file.get_flags()) {
        return Err(Errno(libc::EINVAL));
    }
    resize_file(call, file.inode, length).map(|()| 0)
}

/// Implements `fallocate`, without the modes that shift data.
pub(super) fn allocate_range(call: &mut Call, mode: i32, offset: i64, length: i64) -> CallResult {
    let file = FileHandle::from_argument(call, 0, libc::ESPIPE)?;
    if offset < 0 || length <= 0 {
        return Err(Errno(libc::EINVAL));
    }
    let (operation, keeps_size) = (mode & !FALLOC_FL_KEEP_SIZE, mode & FALLOC_FL_KEEP_SIZE != 0);
    let is_punch = operation == FALLOC_FL_PUNCH_HOLE && keeps_size;
    if !is_punch && operation != 0 && operation != FALLOC_FL_ZERO_RANGE {
        return Err(Errno(libc::EOPNOTSUPP));
    }
    if !is_writable(file.get_flags()) {
        return Err(Errno(libc::EBADF));
    }
    let (disk, range) = (get_disk(call), offset as u64..offset as u64 + length as u64);
    if !is_punch {
        disk.reserve_space(file.inode, range.end)?;
    }
    if operation != 0 {
        with_file_system(call, |fs| fs.punch_hole(file.inode, range.clone()))?;
        disk.report_change(file.inode, |path| {
            format!("zeroes {length} bytes of {path} at {offset}")
        });
        record_change(call, file.inode);
        refresh_mappings(call, file.inode, range.clone())?;
    }
    if !keeps_size && range.end > file.get_length(call)? {
        resize_file(call, file.inode, range.end)?;
    }
    Ok(0)
}

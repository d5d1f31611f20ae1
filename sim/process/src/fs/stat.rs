//! The calls that read and change a file's attributes. Permissions are stored and not enforced.

use seedfall_kernel::fs::{InodeKind, MAX_FILE_BYTES};

use super::file::{DiskFile, get_file_type};
use super::path::PathArgument;
use super::state::{get_disk, get_wall_nanos, with_namespace};
use crate::call::{Call, CallResult, Errno};
use crate::sys::zeroed;

const BLOCK_BYTES: u64 = 4096;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// The minor device number of the disk. Other descriptors are on device 0.
const DISK_DEVICE: u64 = 1;

fn get_stat(call: &Call, path: PathArgument, flags: i32) -> CallResult<libc::stat> {
    let mut stat: libc::stat = zeroed();
    stat.st_blksize = BLOCK_BYTES as i64;
    let descriptor = path.get_descriptor(call, flags)?;
    if let Some(descriptor) = descriptor.filter(|descriptor| *descriptor != libc::AT_FDCWD) {
        let file = call.process.descriptors.get(descriptor)?;
        if file.downcast::<DiskFile>().is_none() {
            stat.st_mode = file.object.get_file_type() | 0o600;
            (stat.st_ino, stat.st_nlink) = (descriptor as u64 + 1, 1);
            return Ok(stat);
        }
    }
    let inode = path.resolve_inode(call, flags)?;
    let metadata = with_namespace(call, |namespace| namespace.get_metadata(inode))?;
    let length = match metadata.kind {
        InodeKind::Directory => BLOCK_BYTES,
        _ => metadata.length,
    };
    (stat.st_dev, stat.st_ino) = (DISK_DEVICE, inode.to_number());
    stat.st_mode = get_file_type(metadata.kind) | metadata.attributes.mode;
    stat.st_nlink = metadata.link_count.into();
    stat.st_size = length as i64;
    stat.st_blocks = (length.next_multiple_of(BLOCK_BYTES) / 512) as i64;
    let nanos = metadata.attributes.modified_nanos;
    let time = (
        nanos.div_euclid(NANOS_PER_SECOND),
        nanos.rem_euclid(NANOS_PER_SECOND),
    );
    (stat.st_atime, stat.st_atime_nsec) = time;
    (stat.st_mtime, stat.st_mtime_nsec) = time;
    (stat.st_ctime, stat.st_ctime_nsec) = time;
    Ok(stat)
}

pub(super) fn write_stat(
    call: &mut Call,
    path: PathArgument,
    address: usize,
    flags: i32,
) -> CallResult {
    let stat = get_stat(call, path, flags)?;
    call.memory.write(address, stat).map(|()| 0)
}

pub(super) fn write_statx(
    call: &mut Call,
    path: PathArgument,
    address: usize,
    flags: i32,
) -> CallResult {
    let stat = get_stat(call, path, flags)?;
    let mut statx: libc::statx = zeroed();
    statx.stx_mask = libc::STATX_BASIC_STATS | libc::STATX_BTIME;
    statx.stx_blksize = stat.st_blksize as u32;
    statx.stx_nlink = stat.st_nlink as u32;
    statx.stx_mode = stat.st_mode as u16;
    statx.stx_ino = stat.st_ino;
    statx.stx_size = stat.st_size as u64;
    statx.stx_blocks = stat.st_blocks as u64;
    statx.stx_dev_minor = stat.st_dev as u32;
    statx.stx_mtime.tv_sec = stat.st_mtime;
    statx.stx_mtime.tv_nsec = stat.st_mtime_nsec as u32;
    [statx.stx_atime, statx.stx_btime, statx.stx_ctime] = [statx.stx_mtime; 3];
    call.memory.write(address, statx).map(|()| 0)
}

/// Reports an ext4 volume that is either empty or, during a `disk-full` fault, full.
pub(super) fn write_statfs(
    call: &mut Call,
    path: PathArgument,
    address: usize,
    flags: i32,
) -> CallResult {
    get_stat(call, path, flags)?;
    let mut statfs: libc::statfs = zeroed();
    statfs.f_type = libc::EXT4_SUPER_MAGIC;
    (statfs.f_bsize, statfs.f_frsize) = (BLOCK_BYTES as i64, BLOCK_BYTES as i64);
    statfs.f_namelen = 255;
    statfs.f_blocks = MAX_FILE_BYTES / BLOCK_BYTES;
    (statfs.f_files, statfs.f_ffree) = (statfs.f_blocks, statfs.f_blocks);
    if get_disk(call).check_free_space().is_ok() {
        (statfs.f_bfree, statfs.f_bavail) = (statfs.f_blocks, statfs.f_blocks);
    }
    call.memory.write(address, statfs).map(|()| 0)
}

/// Implements `access` as for root, who may do anything but execute a file with no `x` bit.
pub(super) fn check_access(
    call: &mut Call,
    path: PathArgument,
    mode: i32,
    flags: i32,
) -> CallResult {
    if mode & !(libc::R_OK | libc::W_OK | libc::X_OK) != 0 {
        return Err(Errno(libc::EINVAL));
    }
    let file_mode = get_stat(call, path, flags)?.st_mode;
    let is_executable = file_mode & libc::S_IFMT == libc::S_IFDIR || file_mode & 0o111 != 0;
    if mode & libc::X_OK != 0 && !is_executable {
        return Err(Errno(libc::EACCES));
    }
    Ok(0)
}

pub(super) fn set_mode(call: &mut Call, path: PathArgument, mode: i32, flags: i32) -> CallResult {
    let inode = path.resolve_inode(call, flags)?;
    with_namespace(call, |namespace| {
        namespace.get_attributes_mut(inode)?.mode = mode as u32 & 0o7777;
        Ok(0)
    })
}

/// Implements `utimensat`. Only the modification time is stored.
pub(super) fn set_times(
    call: &mut Call,
    path: PathArgument,
    address: usize,
    flags: i32,
) -> CallResult {
    let flags = if path.is_null() {
        libc::AT_EMPTY_PATH
    } else {
        flags
    };
    let inode = path.resolve_inode(call, flags)?;
    let times = (address != 0).then(|| call.memory.read::<[libc::timespec; 2]>(address));
    let nanos = match times
        .transpose()?
        .map(|[_, time]| (time.tv_sec, time.tv_nsec))
    {
        None | Some((_, libc::UTIME_NOW)) => get_wall_nanos(call),
        Some((_, libc::UTIME_OMIT)) => return Ok(0),
        Some((seconds, nanos @ 0..NANOS_PER_SECOND)) => seconds
            .saturating_mul(NANOS_PER_SECOND)
            .saturating_add(nanos),
        Some(_) => return Err(Errno(libc::EINVAL)),
    };
    with_namespace(call, |namespace| {
        namespace.get_attributes_mut(inode)?.modified_nanos = nanos;
        Ok(0)
    })
}

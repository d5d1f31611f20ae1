//! The file system calls, on the kernel's disk.
//!
//! This module adds what belongs to a process: paths, descriptors, locks and mappings. What
//! survives a crash is decided by [`seedfall_kernel::fs`].

mod data;
mod directory;
mod file;
mod lock;
mod lock_table;
mod mapping;
mod names;
mod open;
mod path;
mod stat;
mod state;
mod sync;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW};
use seedfall_contract::NodeId;
use seedfall_contract::observation::lifecycle::{DiskErrorKind, DiskErrorReturned};

pub(crate) use self::mapping::{flush_mappings, map_file, unmap_file};
use self::path::PathArgument;
pub(crate) use self::state::{FileSystemState, PROBES};
use crate::call::{Call, CallResult, Errno};
use crate::process::Process;
use crate::scheduler::ThreadIndex;
use crate::sys::Buffer;

/// Tells the checkers if the system call `number` failed with `errno` because of a disk fault.
#[inline]
pub(crate) fn report_disk_error(process: &Process, thread: ThreadIndex, number: i64, errno: i32) {
    let kind = match (errno, number) {
        (libc::ENOSPC, _) => DiskErrorKind::DiskFull,
        (
            libc::EIO,
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_pread64
            | libc::SYS_preadv
            | libc::SYS_preadv2
            | libc::SYS_copy_file_range
            | libc::SYS_mmap,
        ) => DiskErrorKind::ReadError,
        (libc::EIO, _) => DiskErrorKind::FailedSync,
        _ => return,
    };
    publish_disk_error(process, thread, kind);
}

#[cold]
fn publish_disk_error(process: &Process, thread: ThreadIndex, kind: DiskErrorKind) {
    let session = process.thread_sessions.borrow().get(&thread).copied();
    let client = session.map(NodeId::client);
    process.context.observe(DiskErrorReturned { kind, client });
}

/// Handles `call` if it is a file system call.
pub(crate) fn handle_call(call: &mut Call) -> Option<CallResult> {
    let words = call.arguments;
    let ints = words.map(|word| word as i32);
    let offsets = words.map(|word| word as i64);
    // The path in argument `index`, relative to the working directory or to the preceding argument.
    let path = |index: usize| PathArgument::new(AT_FDCWD, words[index]);
    let path_at = |index: usize| PathArgument::new(ints[index - 1], words[index]);
    let descriptor = PathArgument::from_descriptor(ints[0]);
    let buffer = [Buffer {
        address: words[1],
        length: words[2],
    }];
    let creat_flags = libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC;
    Some(match call.number {
        libc::SYS_open => open::open_path(call, path(0), ints[1], ints[2]),
        libc::SYS_openat => open::open_path(call, path_at(1), ints[2], ints[3]),
        libc::SYS_creat => open::open_path(call, path(0), creat_flags, ints[1]),

        libc::SYS_pread64 => data::read_positioned(call, &buffer, 0),
        libc::SYS_pwrite64 => data::write_positioned(call, &buffer, 0),
        libc::SYS_preadv => data::transfer_vector(call, data::read_positioned, 0),
        libc::SYS_pwritev => data::transfer_vector(call, data::write_positioned, 0),
        libc::SYS_preadv2 => data::transfer_vector(call, data::read_positioned, ints[5]),
        libc::SYS_pwritev2 => data::transfer_vector(call, data::write_positioned, ints[5]),
        libc::SYS_copy_file_range => data::copy_range(call),
        libc::SYS_lseek => data::seek_descriptor(call, offsets[1], ints[2]),
        libc::SYS_truncate => data::truncate_path(call, path(0), offsets[1]),
        libc::SYS_ftruncate => data::truncate_descriptor(call, offsets[1]),
        libc::SYS_fallocate => data::allocate_range(call, ints[1], offsets[2], offsets[3]),
        libc::SYS_fadvise64 | libc::SYS_readahead => call.get_file(0).map(|_| 0),

        libc::SYS_fsync | libc::SYS_fdatasync => sync::sync_descriptor(call),
        libc::SYS_sync_file_range => sync::write_back_range(call, offsets[1], offsets[2], ints[3]),
        libc::SYS_sync | libc::SYS_syncfs => sync::sync_all(call),
        libc::SYS_msync => mapping::sync_mapping(call, words[0], words[1], ints[2]),
        libc::SYS_mprotect if mapping::enables_writes(call, words[0], words[1], ints[2]) => {
            Err(call.reject("mprotect that makes a file's mapping writable"))
        }
        libc::SYS_flock => lock::lock_whole_file(call, ints[1]),

        libc::SYS_mkdir => names::create_directory(call, path(0), ints[1]),
        libc::SYS_mkdirat => names::create_directory(call, path_at(1), ints[2]),
        libc::SYS_symlink => names::create_symlink(call, words[0], path(1)),
        libc::SYS_symlinkat => names::create_symlink(call, words[0], path_at(2)),
        libc::SYS_link => names::create_link(call, path(0), path(1), 0),
        libc::SYS_linkat => names::create_link(call, path_at(1), path_at(3), ints[4]),
        libc::SYS_unlink => names::remove_path(call, path(0), 0),
        libc::SYS_rmdir => names::remove_path(call, path(0), AT_REMOVEDIR),
        libc::SYS_unlinkat => names::remove_path(call, path_at(1), ints[2]),
        libc::SYS_rename => names::rename_path(call, path(0), path(1), 0),
        libc::SYS_renameat => names::rename_path(call, path_at(1), path_at(3), 0),
        libc::SYS_renameat2 => names::rename_path(call, path_at(1), path_at(3), ints[4] as u32),
        libc::SYS_readlink => names::read_symlink(call, path(0), words[1], ints[2]),
        libc::SYS_readlinkat => names::read_symlink(call, path_at(1), words[2], ints[3]),

        libc::SYS_getdents64 => directory::read_entries(call, words[1], words[2] as u32 as usize),
        libc::SYS_getcwd => directory::get_working_directory(call, words[0], words[1]),
        libc::SYS_chdir => directory::change_directory(call, path(0), 0),
        libc::SYS_fchdir => directory::change_directory(call, descriptor, AT_EMPTY_PATH),

        libc::SYS_stat => stat::write_stat(call, path(0), words[1], 0),
        libc::SYS_lstat => stat::write_stat(call, path(0), words[1], AT_SYMLINK_NOFOLLOW),
        libc::SYS_fstat => stat::write_stat(call, descriptor, words[1], AT_EMPTY_PATH),
        libc::SYS_newfstatat => stat::write_stat(call, path_at(1), words[2], ints[3]),
        libc::SYS_statx => stat::write_statx(call, path_at(1), words[4], ints[2]),
        libc::SYS_statfs => stat::write_statfs(call, path(0), words[1], 0),
        libc::SYS_fstatfs => stat::write_statfs(call, descriptor, words[1], AT_EMPTY_PATH),
        libc::SYS_access => stat::check_access(call, path(0), ints[1], 0),
        libc::SYS_faccessat => stat::check_access(call, path_at(1), ints[2], 0),
        libc::SYS_faccessat2 => stat::check_access(call, path_at(1), ints[2], ints[3]),
        libc::SYS_chmod => stat::set_mode(call, path(0), ints[1], 0),
        libc::SYS_fchmod => stat::set_mode(call, descriptor, ints[1], AT_EMPTY_PATH),
        libc::SYS_fchmodat => stat::set_mode(call, path_at(1), ints[2], 0),
        libc::SYS_utimensat => stat::set_times(call, path_at(1), words[2], ints[3]),
        libc::SYS_umask => Ok(call
            .process
            .file_system
            .umask
            .replace(ints[0] as u32 & 0o777) as usize),
        // Owners are not stored, so changing one only requires that the file exists.
        libc::SYS_chown => stat::check_access(call, path(0), 0, 0),
        libc::SYS_lchown => stat::check_access(call, path(0), 0, AT_SYMLINK_NOFOLLOW),
        libc::SYS_fchown => stat::check_access(call, descriptor, 0, AT_EMPTY_PATH),
        libc::SYS_fchownat => stat::check_access(call, path_at(1), 0, ints[4]),

        // As on a file system without extended attributes.
        libc::SYS_setxattr..=libc::SYS_fremovexattr => Err(Errno(libc::EOPNOTSUPP)),
        // As under a seccomp filter. The standard library and rustix then use older calls.
        libc::SYS_openat2 | libc::SYS_sendfile | libc::SYS_splice => Err(Errno(libc::ENOSYS)),
        _ => return None,
    })
}

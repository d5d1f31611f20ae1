//! `open`, `openat` and `creat`.

use libc::{O_CREAT, O_DIRECTORY, O_EXCL, O_NOFOLLOW, O_PATH, O_TRUNC};
use seedfall_kernel::fs::{InodeId, InodeKind};

use super::file::{DiskFile, resize_file};
use super::path::{Location, PathArgument};
use super::state::{apply_umask, get_disk, initialize_inode, with_namespace};
use crate::call::{Call, CallResult, Errno};

/// The kernel's `O_LARGEFILE`, which it sets on every 64-bit open. libc defines the name as 0.
const LARGE_FILE_FLAG: i32 = 0o100_000;

pub(super) fn open_path(call: &mut Call, path: PathArgument, flags: i32, mode: i32) -> CallResult {
    let flags = match flags & O_PATH {
        0 => flags | LARGE_FILE_FLAG,
        _ => flags & (O_PATH | O_DIRECTORY | O_NOFOLLOW | libc::O_CLOEXEC),
    };
    let has_flags = |bits: i32| flags & bits == bits;
    if has_flags(O_CREAT | O_DIRECTORY) {
        return Err(Errno(libc::EINVAL));
    }
    if has_flags(libc::O_TMPFILE) {
        // Not every file system has it, so callers fall back to creating and unlinking a file.
        return Err(Errno(libc::EOPNOTSUPP));
    }
    let location = path.resolve_parent(call)?;
    let (inode, is_new) = match has_flags(O_CREAT) {
        true => find_or_create_file(call, location, flags, mode)?,
        false => {
            let follows_symlink = !has_flags(O_NOFOLLOW);
            (
                with_namespace(call, |it| location.resolve_inode(it, follows_symlink))?,
                false,
            )
        }
    };
    let kind = with_namespace(call, |namespace| namespace.get_kind(inode))?;
    let modifies = flags & (libc::O_ACCMODE | O_TRUNC | O_CREAT) != libc::O_RDONLY;
    match kind {
        InodeKind::Directory if modifies => return Err(Errno(libc::EISDIR)),
        InodeKind::Directory => {}
        _ if has_flags(O_DIRECTORY) => return Err(Errno(libc::ENOTDIR)),
        InodeKind::Symlink if !has_flags(O_PATH) => return Err(Errno(libc::ELOOP)),
        InodeKind::File if has_flags(O_TRUNC) && !is_new => resize_file(call, inode, 0)?,
        _ => {}
    }
    let file = DiskFile::new(call, inode, kind);
    let status_flags = flags & !(O_CREAT | O_EXCL | O_TRUNC | libc::O_NOCTTY);
    let descriptor = call.process.descriptors.open(file, status_flags)?;
    with_namespace(call, |namespace| namespace.open_inode(inode))?;
    Ok(descriptor)
}

/// Returns the inode at `location`, and whether this call created it.
fn find_or_create_file(
    call: &mut Call,
    mut location: Location,
    flags: i32,
    mode: i32,
) -> CallResult<(InodeId, bool)> {
    let existing = with_namespace(call, |namespace| {
        loop {
            if location.is_entry() && location.has_trailing_slash {
                return Err(Errno(libc::EISDIR));
            }
            if flags & (O_EXCL | O_NOFOLLOW) != 0 || !location.follow_symlink(namespace)? {
                return location.look_up(namespace);
            }
        }
    })?;
    match existing {
        Some(_) if flags & O_EXCL != 0 => Err(Errno(libc::EEXIST)),
        Some(inode) => Ok((inode, false)),
        None => {
            get_disk(call).check_free_space()?;
            let Location {
                directory, name, ..
            } = location;
            let inode = with_namespace(call, |namespace| namespace.create_file(directory, &name))?;
            initialize_inode(call, directory, inode, apply_umask(call, mode))?;
            Ok((inode, true))
        }
    }
}

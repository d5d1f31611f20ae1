//! The calls that create, remove and rename directory entries.
//!
//! Where a call has several faults, the order of the checks gives the `errno` that Linux does.

use seedfall_kernel::fs::{InodeKind, Namespace};

use super::path::{Location, PathArgument, read_path};
use super::state::{apply_umask, get_disk, initialize_inode, record_change, with_namespace};
use crate::call::{Call, CallResult, Errno};

/// Resolves the name of a new entry, which must be vacant.
fn resolve_new_entry(call: &Call, path: PathArgument, is_directory: bool) -> CallResult<Location> {
    let location = path.resolve_parent(call)?;
    if with_namespace(call, |namespace| location.look_up(namespace))?.is_some() {
        return Err(Errno(libc::EEXIST));
    }
    if location.has_trailing_slash && !is_directory {
        return Err(Errno(libc::ENOENT));
    }
    get_disk(call).check_free_space()?;
    Ok(location)
}

/// Returns the type of the entry at `location`, which must exist.
fn get_entry_kind(namespace: &Namespace, location: &Location) -> CallResult<InodeKind> {
    let inode = location.look_up(namespace)?.ok_or(Errno(libc::ENOENT))?;
    Ok(namespace.get_kind(inode)?)
}

pub(super) fn create_directory(call: &mut Call, path: PathArgument, mode: i32) -> CallResult {
    let Location {
        directory, name, ..
    } = resolve_new_entry(call, path, true)?;
    let inode = with_namespace(call, |namespace| {
        namespace.create_directory(directory, &name)
    })?;
    initialize_inode(call, directory, inode, apply_umask(call, mode & 0o1777)).map(|()| 0)
}

pub(super) fn create_symlink(
    call: &mut Call,
    target_address: usize,
    path: PathArgument,
) -> CallResult {
    let target = read_path(call, target_address)?;
    let Location {
        directory, name, ..
    } = resolve_new_entry(call, path, false)?;
    let inode = with_namespace(call, |it| it.create_symlink(directory, &name, target))?;
    initialize_inode(call, directory, inode, 0o777).map(|()| 0)
}

pub(super) fn create_link(
    call: &mut Call,
    existing: PathArgument,
    new: PathArgument,
    flags: i32,
) -> CallResult {
    let resolve_flags = match flags & !libc::AT_EMPTY_PATH {
        0 => flags | libc::AT_SYMLINK_NOFOLLOW,
        libc::AT_SYMLINK_FOLLOW => flags,
        _ => return Err(Errno(libc::EINVAL)),
    };
    let inode = existing.resolve_inode(call, resolve_flags)?;
    let new = resolve_new_entry(call, new, false)?;
    with_namespace(call, |namespace| {
        namespace.create_link(inode, new.directory, &new.name)
    })?;
    record_change(call, new.directory);
    get_disk(call).report_replacement(|namespace| format!("links {}", new.describe(namespace)));
    Ok(0)
}

pub(super) fn remove_path(call: &mut Call, path: PathArgument, flags: i32) -> CallResult {
    if flags & !libc::AT_REMOVEDIR != 0 {
        return Err(Errno(libc::EINVAL));
    }
    let location = path.resolve_parent(call)?;
    let Location {
        directory, name, ..
    } = &location;
    with_namespace(call, |namespace| {
        let kind = get_entry_kind(namespace, &location)?;
        match (flags, name.as_slice()) {
            (0, _) if kind == InodeKind::Directory => Err(Errno(libc::EISDIR)),
            (0, _) if location.has_trailing_slash => Err(Errno(libc::ENOTDIR)),
            (0, _) => Ok(namespace.remove_file(*directory, name)?),
            (_, b"") => Err(Errno(libc::EBUSY)),
            (_, b".") => Err(Errno(libc::EINVAL)),
            (_, b"..") => Err(Errno(libc::ENOTEMPTY)),
            _ => Ok(namespace.remove_directory(*directory, name)?),
        }
    })?;
    record_change(call, *directory);
    get_disk(call).report_replacement(|it| format!("deletes {}", location.describe(it)));
    Ok(0)
}

pub(super) fn rename_path(
    call: &mut Call,
    from: PathArgument,
    to: PathArgument,
    flags: u32,
) -> CallResult {
    if flags & !libc::RENAME_NOREPLACE != 0 {
        return Err(call.reject(format_args!("renameat2 with flags {flags:#x}")));
    }
    let (from, to) = (from.resolve_parent(call)?, to.resolve_parent(call)?);
    let forbids_replacing = flags != 0;
    if !from.is_entry() || (!to.is_entry() && !forbids_replacing) {
        return Err(Errno(libc::EBUSY));
    }
    if !to.is_entry() {
        return Err(Errno(libc::EEXIST));
    }
    with_namespace(call, |namespace| {
        let kind = get_entry_kind(namespace, &from)?;
        if to.look_up(namespace)?.is_some() && forbids_replacing {
            return Err(Errno(libc::EEXIST));
        }
        if kind != InodeKind::Directory && (from.has_trailing_slash || to.has_trailing_slash) {
            return Err(Errno(libc::ENOTDIR));
        }
        Ok(namespace.rename_entry((from.directory, &from.name), (to.directory, &to.name))?)
    })?;
    record_change(call, from.directory);
    record_change(call, to.directory);
    get_disk(call).report_replacement(|namespace| {
        format!(
            "renames {} to {}",
            from.describe(namespace),
            to.describe(namespace)
        )
    });
    Ok(0)
}

pub(super) fn read_symlink(
    call: &mut Call,
    path: PathArgument,
    address: usize,
    capacity: i32,
) -> CallResult {
    if capacity <= 0 {
        return Err(Errno(libc::EINVAL));
    }
    let inode = path.resolve_inode(call, libc::AT_SYMLINK_NOFOLLOW)?;
    let mut target = with_namespace(call, |it| it.read_symlink(inode).map(<[u8]>::to_vec))?;
    target.truncate(capacity as usize);
    call.memory.write_bytes(address, &target)?;
    Ok(target.len())
}

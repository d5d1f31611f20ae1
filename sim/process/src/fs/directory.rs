//! Directory listings and the working directory.

use seedfall_kernel::Digest;
use seedfall_kernel::fs::{FsError, InodeId, InodeKind, Namespace};

use super::file::{FileHandle, get_file_type};
use super::path::PathArgument;
use super::state::with_namespace;
use crate::call::{Call, CallResult, Errno};

/// The size of a `linux_dirent64` without its name.
const ENTRY_HEADER_BYTES: usize = 19;

/// Implements `getdents64`. The seed picks the order, as a file system's hash function would.
pub(super) fn read_entries(call: &mut Call, address: usize, capacity: usize) -> CallResult {
    let file = FileHandle::from_argument(call, 0, libc::ENOTDIR)?;
    let mut listing = file.listing.borrow_mut();
    if file.position.get() == 0 || listing.is_empty() {
        let salt = call.process.context.random_below(u64::MAX);
        *listing = with_namespace(call, |namespace| list_names(namespace, file.inode, salt))?;
    }
    let mut records = Vec::new();
    with_namespace(call, |namespace| {
        if namespace.get_metadata(file.inode)?.link_count == 0 {
            return Err(Errno(libc::ENOENT));
        }
        while let Some(name) = listing.get(file.position.get() as usize) {
            let next_position = file.position.get() + 1;
            // An entry that was removed since the listing began is skipped.
            if let Ok(record) = encode_entry(namespace, file.inode, name, next_position) {
                match records.len() + record.len() <= capacity {
                    true => records.extend(record),
                    false if records.is_empty() => return Err(Errno(libc::EINVAL)),
                    false => break,
                }
            }
            file.position.set(next_position);
        }
        Ok(())
    })?;
    call.memory.write_bytes(address, &records)?;
    Ok(records.len())
}

fn list_names(
    namespace: &Namespace,
    directory: InodeId,
    salt: u64,
) -> Result<Vec<Vec<u8>>, FsError> {
    let entries = namespace.list_directory(directory)?.map(|(name, _)| name);
    let mut names = Vec::from_iter(entries.chain([&b"."[..], b".."]).map(<[u8]>::to_vec));
    names.sort_by_cached_key(|name| Digest::of(&(salt, name)));
    Ok(names)
}

fn encode_entry(
    namespace: &Namespace,
    directory: InodeId,
    name: &[u8],
    next_position: u64,
) -> Result<Vec<u8>, FsError> {
    let inode = match name {
        b"." => directory,
        b".." => namespace.get_parent(directory)?,
        _ => namespace.look_up(directory, name)?,
    };
    // `DT_*` is `S_IF*` shifted right by 12 bits.
    let entry_type = (get_file_type(namespace.get_kind(inode)?) >> 12) as u8;
    let record_bytes = (ENTRY_HEADER_BYTES + name.len() + 1).next_multiple_of(8);
    let mut record = [
        &inode.to_number().to_ne_bytes()[..],
        &next_position.to_ne_bytes(),
        &(record_bytes as u16).to_ne_bytes(),
        &[entry_type],
        name,
    ]
    .concat();
    record.resize(record_bytes, 0);
    Ok(record)
}

pub(super) fn get_working_directory(
    call: &mut Call,
    address: usize,
    capacity: usize,
) -> CallResult {
    let directory = call
        .process
        .file_system
        .get_working_directory(&call.process.context)?;
    let path = with_namespace(call, |namespace| namespace.find_path(directory));
    let path = [b"/", &path.ok_or(Errno(libc::ENOENT))?[..], b"\0"].concat();
    if path.len() > capacity {
        return Err(Errno(libc::ERANGE));
    }
    call.memory.write_bytes(address, &path)?;
    Ok(path.len())
}

pub(super) fn change_directory(call: &mut Call, path: PathArgument, flags: i32) -> CallResult {
    let state = &call.process.file_system;
    let previous = state.get_working_directory(&call.process.context)?;
    let directory = path.resolve_inode(call, flags)?;
    with_namespace(call, |namespace| {
        if namespace.get_kind(directory)? != InodeKind::Directory {
            return Err(FsError::NotADirectory);
        }
        namespace.open_inode(directory)?;
        namespace.close_inode(previous);
        Ok(())
    })?;
    state.working_directory.set(Some(directory));
    Ok(0)
}

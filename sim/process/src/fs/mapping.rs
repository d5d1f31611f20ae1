//! `mmap` of a file.
//!
//! A mapping is a copy of the file in the process's memory. Every call that changes the file
//! updates its mappings, so they stay coherent with `write`. Stores to a writable mapping reach the
//! file before the process's next system call, and therefore before anyone can observe them.

use std::ops::Range;

use seedfall_kernel::fs::{InodeId, InodeKind};

use super::file::{FileHandle, is_readable, is_writable, start_sync, wait_for_sync};
use super::state::{Mapping, get_disk, with_file_system, with_namespace};
use crate::call::{Call, CallResult, Errno};

const PAGE_BYTES: usize = 4096;

/// Every system call compares the writable mappings with their files, so they must be small. This
/// is enough for SQLite's WAL index and LMDB's lock file.
const MAX_WRITABLE_BYTES: usize = 1 << 20;

/// Handles an `mmap` without `MAP_ANONYMOUS`.
pub(crate) fn map_file(call: &mut Call) -> CallResult {
    let [_, length, _, _, _, offset] = call.arguments;
    let (protection, flags) = (call.get_int(2), call.get_int(3));
    let file = FileHandle::from_argument(call, 4, libc::ENODEV)?;
    if length == 0 || offset % PAGE_BYTES != 0 || offset > i64::MAX as usize {
        return Err(Errno(libc::EINVAL));
    }
    let is_shared = flags & libc::MAP_SHARED != 0;
    let writes_file = is_shared && protection & libc::PROT_WRITE != 0;
    if !is_readable(file.get_flags()) || (writes_file && !is_writable(file.get_flags())) {
        return Err(Errno(libc::EACCES));
    }
    if file.kind != InodeKind::File {
        return Err(Errno(libc::ENODEV));
    }
    if flags & libc::MAP_FIXED != 0 {
        return Err(call.reject("mmap of a file with MAP_FIXED"));
    }
    let mapping = Mapping {
        address: call.memory.map(length)?,
        length: length.next_multiple_of(PAGE_BYTES),
        inode: file.inode,
        offset: offset as u64,
        is_writable: writes_file,
    };
    check_writable_limits(call, mapping)?;
    copy_into_mapping(call, mapping, 0..file.get_length(call)?)?;
    // On Linux a private mapping too shows later writes, in the pages that it has not changed.
    if is_shared || protection & libc::PROT_WRITE == 0 {
        with_namespace(call, |namespace| namespace.open_inode(file.inode))?;
        call.process.file_system.mappings.borrow_mut().push(mapping);
    }
    Ok(mapping.address)
}

fn check_writable_limits(call: &Call, new: Mapping) -> CallResult<()> {
    let mappings = call.process.file_system.mappings.borrow();
    let writable = mappings
        .iter()
        .chain([&new])
        .filter(|mapping| mapping.is_writable);
    if writable.map(|mapping| mapping.length).sum::<usize>() > MAX_WRITABLE_BYTES {
        return Err(call.reject("over 1 MiB of writable shared mmap"));
    }
    // Two copies of one page would not see each other's stores.
    let is_alias = |old: &Mapping| {
        let (old_range, new_range) = (old.get_file_range(), new.get_file_range());
        (old.is_writable || new.is_writable)
            && old.inode == new.inode
            && old_range.start < new_range.end
            && new_range.start < old_range.end
    };
    match mappings.iter().any(is_alias) {
        true => Err(call.reject("a second mmap of a page that is mapped writable")),
        false => Ok(()),
    }
}

/// Writes the changed pages of each writable mapping to its file. Called before every system call.
#[inline]
pub(crate) fn flush_mappings(call: &Call) -> CallResult<()> {
    let mappings = call.process.file_system.mappings.borrow();
    let mut writable = mappings.iter().filter(|mapping| mapping.is_writable);
    writable.try_for_each(|mapping| flush_mapping(call, mapping))
}

fn flush_mapping(call: &Call, mapping: &Mapping) -> CallResult<()> {
    let pages = call
        .memory
        .get_bytes(mapping.address, mapping.length)?
        .chunks(PAGE_BYTES);
    let mut stored = [0; PAGE_BYTES];
    let changed_page_count = with_file_system(call, |fs| -> CallResult {
        let mut changed_page_count = 0;
        for (offset, page) in mapping.get_file_range().step_by(PAGE_BYTES).zip(pages) {
            let count = fs.read_at(mapping.inode, offset, &mut stored)?;
            if page[..count] != stored[..count] {
                fs.write_at(mapping.inode, offset, &page[..count])?;
                changed_page_count += 1;
            }
        }
        Ok(changed_page_count)
    })?;
    if changed_page_count > 0 {
        get_disk(call).report_change(mapping.inode, |path| {
            format!("changes {changed_page_count} mapped pages of {path}")
        });
    }
    Ok(())
}

/// Implements `msync`. With `MS_SYNC` it syncs the whole of each file that the range maps.
pub(super) fn sync_mapping(
    call: &mut Call,
    address: usize,
    length: usize,
    flags: i32,
) -> CallResult {
    if !address.is_multiple_of(PAGE_BYTES) {
        return Err(Errno(libc::EINVAL));
    }
    // `progress` is the address after the mapping whose sync is under way.
    if call.progress > 0 && wait_for_sync(call)?.is_err() {
        return Err(Errno(libc::EIO));
    }
    let mappings = call.process.file_system.mappings.borrow();
    let remaining = mappings
        .iter()
        .filter(|it| it.address >= call.progress && it.overlaps_memory(address, length));
    match remaining.min_by_key(|mapping| mapping.address) {
        Some(mapping) if flags & libc::MS_SYNC != 0 => {
            call.progress = mapping.address + mapping.length;
            let ticket = with_file_system(call, |fs| fs.begin_sync(mapping.inode));
            Err(start_sync(call, ticket))
        }
        _ => Ok(0),
    }
}

/// Returns whether an `mprotect` would allow stores to a read-only mapping of a file.
pub(super) fn enables_writes(call: &Call, address: usize, length: usize, protection: i32) -> bool {
    let mappings = call.process.file_system.mappings.borrow();
    let mut read_only = mappings.iter().filter(|mapping| !mapping.is_writable);
    protection & libc::PROT_WRITE != 0 && read_only.any(|it| it.overlaps_memory(address, length))
}

/// Called before `munmap` releases `length` bytes at `address`, whether or not they map a file.
pub(crate) fn unmap_file(call: &mut Call, address: usize, length: usize) {
    let end = address.saturating_add(length.next_multiple_of(PAGE_BYTES));
    let mut mappings = call.process.file_system.mappings.borrow_mut();
    let overlaps = |mapping: &mut Mapping| mapping.overlaps_memory(address, end - address);
    for mapping in Vec::from_iter(mappings.extract_if(.., overlaps)) {
        with_namespace(call, |namespace| {
            for part in [
                mapping.address..address,
                end..mapping.address + mapping.length,
            ] {
                if !part.is_empty() && namespace.open_inode(mapping.inode).is_ok() {
                    mappings.push(Mapping {
                        address: part.start,
                        length: part.len(),
                        offset: mapping.offset + (part.start - mapping.address) as u64,
                        ..mapping
                    });
                }
            }
            namespace.close_inode(mapping.inode);
        });
    }
}

/// Updates the mappings of `inode` after a change to the bytes at the file offsets `range`.
pub(super) fn refresh_mappings(
    call: &mut Call,
    inode: InodeId,
    range: Range<u64>,
) -> CallResult<()> {
    let mappings = call.process.file_system.mappings.borrow();
    let mut mappings = mappings.iter().filter(|mapping| mapping.inode == inode);
    mappings.try_for_each(|mapping| copy_into_mapping(call, *mapping, range.clone()))
}

fn copy_into_mapping(call: &mut Call, mapping: Mapping, range: Range<u64>) -> CallResult<()> {
    let start = range.start.max(mapping.offset);
    let end = range.end.min(mapping.get_file_range().end);
    if start < end {
        let (disk, address) = (
            get_disk(call),
            mapping.address + (start - mapping.offset) as usize,
        );
        let target = call.memory.get_bytes_mut(address, (end - start) as usize)?;
        let count = disk.with_file_system(|fs| fs.read_at(mapping.inode, start, target))?;
        target[count..].fill(0);
    }
    Ok(())
}

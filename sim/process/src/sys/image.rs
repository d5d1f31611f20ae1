//! A guest's private copy of the executable.
//!
//! The copy is mapped from the file and relocated, so its statics start as the compiler wrote them,
//! whatever the test process has done since, and a switch between guests copies nothing.
//!
//! # Invariant
//!
//! Each chunk of the statics is either read-only and has its initial content, or is writable,
//! listed in `dirty_chunks`, and has its initial content in the snapshot. A reset therefore costs
//! time only for the chunks that some process has written to.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::executable::{EXECUTABLE_PATH, Executable, Target};
use super::region::{PAGE_SIZE, READ_WRITE, Region, SNAPSHOT};

/// Maps and relocates the executable.
///
/// # Safety
///
/// The caller must have just reserved `region`.
pub(super) unsafe fn load(executable: &Executable, region: Region) -> io::Result<()> {
    let file = File::open(EXECUTABLE_PATH)?;
    // SAFETY: every range lies in the region's image, which nothing refers to yet.
    unsafe {
        for segment in &executable.segments {
            let (start, padding) = (segment.offsets.start, segment.offsets.start % PAGE_SIZE);
            region.protect(segment.offsets.clone(), segment.protection)?;
            if segment.file_length == 0 {
                continue;
            }
            let address = libc::mmap(
                region.get_pointer(start - padding),
                segment.file_length + padding,
                segment.protection,
                libc::MAP_PRIVATE | libc::MAP_FIXED,
                file.as_raw_fd(),
                (segment.file_offset - padding) as i64,
            );
            if address == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            // The zero-initialised part of a segment starts within its last page of the file.
            let file_end = start + segment.file_length;
            let zero_end = segment
                .offsets
                .end
                .min(file_end.next_multiple_of(PAGE_SIZE));
            (region.get_pointer::<u8>(file_end)).write_bytes(0, zero_end - file_end);
        }
        for &(offset, target) in &executable.relocations {
            region
                .get_pointer::<usize>(offset)
                .write_unaligned(match target {
                    Target::Relative(offset) => region.base.wrapping_add(offset),
                    Target::Absolute(address) => address,
                });
        }
        region.protect(SNAPSHOT, READ_WRITE)?;
        region.protect(executable.statics.clone(), libc::PROT_READ)
    }
}

/// Makes the chunk of statics at `offset` writable. Returns `false` if a write to it is not what
/// faulted.
///
/// # Safety
///
/// The region must be loaded, and the caller must be the worker's thread, with real system calls.
pub(super) unsafe fn track_write(executable: &Executable, region: Region, offset: usize) -> bool {
    let statics = &executable.statics;
    if !statics.contains(&offset) {
        return false;
    }
    let start = offset - (offset - statics.start) % executable.chunk_size;
    let length = executable.chunk_size.min(statics.end - start);
    // SAFETY: the chunk and its snapshot are mapped, and nothing else is using the list.
    unsafe {
        let dirty_chunks = &mut (*region.get_control()).dirty_chunks;
        if dirty_chunks.as_slice().contains(&(start as u32)) {
            return false;
        }
        let snapshot = region.get_pointer::<u8>(SNAPSHOT.start + start);
        snapshot.copy_from_nonoverlapping(region.get_pointer(start), length);
        dirty_chunks.push(start) && region.protect(start..start + length, READ_WRITE).is_ok()
    }
}

/// Gives every static its initial value.
///
/// # Safety
///
/// The region must be loaded, and its guest's threads must never run again.
pub(super) unsafe fn reset_statics(executable: &Executable, region: Region) {
    // SAFETY: each listed chunk is writable and has a snapshot.
    unsafe {
        for &start in (*region.get_control()).dirty_chunks.as_slice() {
            let start = start as usize;
            let length = executable.chunk_size.min(executable.statics.end - start);
            let snapshot = region.get_pointer::<u8>(SNAPSHOT.start + start);
            snapshot.copy_to_nonoverlapping(region.get_pointer(start), length);
        }
    }
}

//! The fixed layout of a guest's addresses.
//!
//! Every address that a guest can obtain is the same in every worker process, with or without
//! ASLR, so hashers that are seeded by an address give the same order on every replay.

use std::io;
use std::ops::Range;

use super::shim::ProcessData;

const GIB: usize = 1 << 30;
pub(super) const PAGE_SIZE: usize = 4096;
pub(super) const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// Far below where Linux maps executables, libraries and stacks.
const FIRST_ADDRESS: usize = 0x1000_0000_0000;
/// Caches and branch predictors tell addresses apart by their low bits. So regions, and the parts
/// of one, are staggered by multiples of this, which keeps every alignment up to that of a huge page.
const STAGGER: usize = 2 << 20;
const REGION_SIZE: usize = 128 * GIB + 37 * STAGGER;
pub(crate) const MAX_REGIONS: usize = 256;

/// How far a jump can reach. A guest also owns this many addresses below its region, which the
/// previous region leaves unused, and an offset into them wraps around.
pub(super) const MAX_JUMP_DISTANCE: usize = 2 * GIB;

// Offsets within a region.

/// The copy of the executable.
pub(super) const IMAGE: Range<usize> = 0..4 * GIB;
/// The initial content of each part of the image that the guest has written to.
pub(super) const SNAPSHOT: Range<usize> = 4 * GIB..8 * GIB;
const CONTROL_START: usize = 8 * GIB + 71 * STAGGER;
pub(super) const CONTROL: Range<usize> = CONTROL_START..CONTROL_START + size_of::<Control>();
/// Never accessible. An unmodelled import is bound to an address here.
pub(super) const IMPORT_TRAPS: Range<usize> = 12 * GIB..13 * GIB;
pub(super) const HEAP: Range<usize> = 16 * GIB + 90 * STAGGER..24 * GIB + 90 * STAGGER;
pub(super) const MAPPINGS: Range<usize> = 30 * GIB..62 * GIB;
pub(super) const STACKS: Range<usize> = 62 * GIB..126 * GIB;

pub(crate) const MAX_THREADS: usize = 1024;
/// Each thread's slot holds, from the bottom: inaccessible pages, the stack, the thread-local
/// storage, one page at the thread pointer for glibc, and one for the shim.
pub(super) const STACK_SLOT_SIZE: usize = (STACKS.end - STACKS.start) / MAX_THREADS;
/// The most separately tracked parts of the statics, and the most disarmed atomic instructions.
pub(super) const LIST_CAPACITY: usize = 4096;

/// What the host, the signal handlers and the shim share about one guest. All zeroes is valid.
#[repr(C)]
pub(super) struct Control {
    /// Zeroed when a process starts.
    pub process: ProcessData,
    /// The heap is untouched, and so zero, from this offset on.
    pub heap_dirty_length: usize,
    pub is_unwind_table_registered: bool,
    /// Offsets in the image.
    pub dirty_chunks: OffsetList,
    /// The atomic instructions that are disarmed between two windows.
    pub disarmed_atomics: OffsetList,
}

#[repr(C)]
pub(super) struct OffsetList {
    length: usize,
    offsets: [u32; LIST_CAPACITY],
}

impl OffsetList {
    /// Returns `false` if the list is full.
    pub fn push(&mut self, offset: usize) -> bool {
        let Some(slot) = self.offsets.get_mut(self.length) else {
            return false;
        };
        *slot = offset as u32;
        self.length += 1;
        true
    }

    pub fn as_slice(&self) -> &[u32] {
        &self.offsets[..self.length]
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }
}

/// The addresses of one guest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Region {
    pub base: usize,
}

impl Region {
    pub fn new(index: usize) -> Region {
        assert!(index < MAX_REGIONS);
        let base = FIRST_ADDRESS + index * REGION_SIZE;
        Region { base }
    }

    /// Returns the region that contains `address`, and the offset in it.
    #[inline]
    pub fn locate(address: usize) -> Option<(Region, usize)> {
        let distance = address.checked_sub(FIRST_ADDRESS)?;
        let offset = distance % REGION_SIZE;
        let base = address - offset;
        (distance < MAX_REGIONS * REGION_SIZE).then_some((Region { base }, offset))
    }

    /// Returns whether the instruction at `address` is a guest's, in its image or in a stub.
    pub(super) fn is_guest_code(address: usize) -> bool {
        Region::locate(address.saturating_add(MAX_JUMP_DISTANCE)).is_some()
    }

    /// Returns whether a fault at `address` is in the inaccessible pages below a stack.
    pub fn is_stack_guard(address: usize) -> bool {
        Region::locate(address).is_some_and(|(_, offset)| STACKS.contains(&offset))
    }

    #[inline]
    pub fn get_addresses(self) -> Range<usize> {
        self.base..self.base + STACKS.end
    }

    #[inline]
    pub(super) fn get_pointer<T>(self, offset: usize) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.base.wrapping_add(offset))
    }

    #[inline]
    pub(super) fn get_control(self) -> *mut Control {
        self.get_pointer(CONTROL.start)
    }

    /// Returns the offset of the thread pointer of thread `index`.
    #[inline]
    pub(super) fn get_thread_offset(index: usize) -> usize {
        STACKS.start + (index + 1) * STACK_SLOT_SIZE - 2 * PAGE_SIZE
    }

    /// Reserves the region's addresses. It fails if anything is mapped there, so a region has at
    /// most one owner.
    pub(super) fn reserve(self) -> io::Result<()> {
        let flags = libc::MAP_PRIVATE
            | libc::MAP_ANONYMOUS
            | libc::MAP_NORESERVE
            | libc::MAP_FIXED_NOREPLACE;
        let address = self.get_pointer(MAX_JUMP_DISTANCE.wrapping_neg());
        // SAFETY: `MAP_FIXED_NOREPLACE` changes no existing mapping.
        match unsafe { libc::mmap(address, REGION_SIZE, libc::PROT_NONE, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Sets the protection of the pages that overlap `offsets`.
    ///
    /// # Safety
    ///
    /// The region must be reserved, and the host must hold no reference into those pages.
    pub(super) unsafe fn protect(self, offsets: Range<usize>, protection: i32) -> io::Result<()> {
        let start = offsets.start - offsets.start % PAGE_SIZE;
        // SAFETY: guaranteed by the caller.
        match unsafe { libc::mprotect(self.get_pointer(start), offsets.end - start, protection) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Releases the anonymous pages at the page-aligned `offsets`. They read as zero afterwards.
    ///
    /// # Safety
    ///
    /// As for [`Region::protect`].
    pub(super) unsafe fn discard(self, offsets: Range<usize>) {
        let address = self.get_pointer(offsets.start);
        // SAFETY: guaranteed by the caller.
        unsafe { libc::madvise(address, offsets.len(), libc::MADV_DONTNEED) };
    }
}

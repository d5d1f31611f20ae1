//! The simulator's access to the memory of a simulated process.
//!
//! # Invariants
//!
//! - A [`Memory`] borrows its address space mutably, so no thread of the process runs while it
//!   exists, and the borrow checker keeps a mutable slice apart from every other slice.
//! - Writes are confined to the process's own region, which holds no object of the simulator.
//! - Reads may go outside it, because libc returns pointers to its own constants. An access to an
//!   unmapped page ends the worker process, which is reported as a failure of the run.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;

use smallvec::SmallVec;

use super::region::{MAPPINGS, PAGE_SIZE, READ_WRITE, Region};
use crate::call::{CallResult, Errno};

/// No mapping exists below this address (`vm.mmap_min_addr`), or above the end of this range.
const USER_ADDRESSES: Range<usize> = 1 << 16..1 << 47;

/// A range of the process's memory that a call reads or fills: a `struct iovec`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Buffer {
    pub address: usize,
    pub length: usize,
}

impl Buffer {
    #[inline]
    pub fn get_total_length(buffers: &[Buffer]) -> usize {
        (buffers.iter()).fold(0, |total, buffer| total.saturating_add(buffer.length))
    }
}

/// A C type that can be copied to and from a process.
///
/// # Safety
///
/// Every bit pattern must be a valid value.
pub(crate) unsafe trait Plain: Copy {}

macro_rules! impl_plain {
    ($($type:ty),* $(,)?) => {
        // SAFETY: each is an integer, or a C struct of integers and raw pointers.
        $(unsafe impl Plain for $type {})*
    };
}

impl_plain!(u8, u16, u32, u64, usize, i16, i32, i64, Buffer);
impl_plain!(
    libc::timespec,
    libc::timeval,
    libc::rlimit,
    libc::rusage,
    libc::utsname,
    libc::sysinfo
);
impl_plain!(libc::stat, libc::statx, libc::statfs, libc::flock);
impl_plain!(libc::epoll_event, libc::pollfd, libc::msghdr, libc::linger);
impl_plain!(libc::sockaddr_in, libc::sockaddr_in6, libc::sockaddr_un);

// SAFETY: an array has no bits other than those of its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Returns a `T` of zero bytes. Many libc structs have private padding fields.
pub(crate) fn zeroed<T: Plain>() -> T {
    // SAFETY: every bit pattern is a valid `T`.
    unsafe { std::mem::zeroed() }
}

/// The memory of the process whose call is being handled. A bad address gives `EFAULT`.
pub(crate) struct Memory<'a> {
    region: Region,
    mappings: &'a mut Mappings,
}

/// The ranges that `mmap` has handed out, by their start offset. Every other page of [`MAPPINGS`]
/// is zero.
#[derive(Default)]
pub(super) struct Mappings(BTreeMap<usize, Mapping>);

#[derive(Clone, Copy)]
struct Mapping {
    end: usize,
    is_file_backed: bool,
}

impl<'a> Memory<'a> {
    #[inline]
    pub(super) fn new(region: Region, mappings: &'a mut Mappings) -> Memory<'a> {
        Memory { region, mappings }
    }

    #[inline]
    fn check_range(valid: &Range<usize>, address: usize, length: usize) -> CallResult<*mut u8> {
        if valid.contains(&address) && length <= valid.end - address {
            Ok(std::ptr::with_exposed_provenance_mut(address))
        } else if length == 0 {
            Ok(std::ptr::dangling_mut())
        } else {
            Err(Errno(libc::EFAULT))
        }
    }

    #[inline]
    pub fn get_bytes(&self, address: usize, length: usize) -> CallResult<&[u8]> {
        let pointer = Self::check_range(&USER_ADDRESSES, address, length)?;
        // SAFETY: the process passed this range to a call, and it is suspended.
        Ok(unsafe { std::slice::from_raw_parts(pointer, length) })
    }

    #[inline]
    pub fn get_bytes_mut(&mut self, address: usize, length: usize) -> CallResult<&mut [u8]> {
        let pointer = Self::check_range(&self.region.get_addresses(), address, length)?;
        // SAFETY: the range is in the suspended process's region, and `self` is borrowed mutably.
        Ok(unsafe { std::slice::from_raw_parts_mut(pointer, length) })
    }

    /// Returns the NUL-terminated string at `address`, without the terminator.
    pub fn get_string(&self, address: usize) -> CallResult<&[u8]> {
        let pointer = Self::check_range(&USER_ADDRESSES, address, 1)?;
        // SAFETY: the process passed a C string to a call, and it is suspended.
        Ok(unsafe { CStr::from_ptr(pointer.cast()) }.to_bytes())
    }

    #[inline]
    pub fn read<T: Plain>(&self, address: usize) -> CallResult<T> {
        let pointer = Self::check_range(&USER_ADDRESSES, address, size_of::<T>())?;
        // SAFETY: as in `get_bytes`, and every bit pattern is a valid `T`.
        Ok(unsafe { pointer.cast::<T>().read_unaligned() })
    }

    #[inline]
    pub fn write<T: Plain>(&mut self, address: usize, value: T) -> CallResult<()> {
        let pointer = Self::check_range(&self.region.get_addresses(), address, size_of::<T>())?;
        // SAFETY: as in `get_bytes_mut`.
        unsafe { pointer.cast::<T>().write_unaligned(value) };
        Ok(())
    }

    #[inline]
    pub fn write_bytes(&mut self, address: usize, bytes: &[u8]) -> CallResult<()> {
        (self.get_bytes_mut(address, bytes.len())?).copy_from_slice(bytes);
        Ok(())
    }

    /// Reads an array of `count` `struct iovec`.
    pub fn read_buffers(&self, address: usize, count: usize) -> CallResult<SmallVec<[Buffer; 4]>> {
        if count > libc::UIO_MAXIOV as usize {
            return Err(Errno(libc::EINVAL));
        }
        (0..count)
            .map(|index| self.read(address.wrapping_add(index * size_of::<Buffer>())))
            .collect()
    }

    /// Passes `sink` the content of `buffers` in order, from byte `skip` on and at most `limit`
    /// bytes in all. Returns the number of bytes passed.
    #[inline]
    pub fn gather(
        &self,
        buffers: &[Buffer],
        skip: usize,
        limit: usize,
        mut sink: impl FnMut(&[u8]),
    ) -> CallResult {
        slice_buffers(buffers, skip, limit).try_fold(0, |total, part| {
            sink(self.get_bytes(part.address, part.length)?);
            Ok(total + part.length)
        })
    }

    /// Copies `bytes` into `buffers`, from byte `skip` of them on. Returns how many fitted.
    #[inline]
    pub fn scatter(&mut self, buffers: &[Buffer], skip: usize, bytes: &[u8]) -> CallResult {
        slice_buffers(buffers, skip, bytes.len()).try_fold(0, |total, part| {
            self.write_bytes(part.address, &bytes[total..total + part.length])?;
            Ok(total + part.length)
        })
    }

    /// Maps `length` bytes of zeroed, writable memory, and returns their page-aligned address.
    pub fn map(&mut self, length: usize) -> CallResult {
        let length = length.min(MAPPINGS.end).next_multiple_of(PAGE_SIZE);
        let mut start = MAPPINGS.start;
        for (&used_start, used) in &self.mappings.0 {
            if used_start - start >= length {
                break;
            }
            start = used.end;
        }
        if length > MAPPINGS.end - start {
            return Err(Errno(libc::ENOMEM));
        }
        self.map_fixed(self.region.base + start, length)
    }

    /// Replaces whatever is mapped in the `length` bytes at `address` by zeroed memory.
    pub fn map_fixed(&mut self, address: usize, length: usize) -> CallResult {
        let offsets = self.get_mapping_offsets(address, length)?;
        self.unmap(address, length)?;
        let mapping = Mapping {
            end: offsets.end,
            is_file_backed: false,
        };
        self.mappings.0.insert(offsets.start, mapping);
        Ok(address)
    }

    pub fn unmap(&mut self, address: usize, length: usize) -> CallResult<()> {
        let offsets = self.get_mapping_offsets(address, length)?;
        let ranges = &mut self.mappings.0;
        while let Some((&start, &mapping)) = ranges.range(..offsets.end).next_back()
            && mapping.end > offsets.start
        {
            ranges.remove(&start);
            ranges.extend((start < offsets.start).then_some((
                start,
                Mapping {
                    end: offsets.start,
                    ..mapping
                },
            )));
            ranges.extend((offsets.end < mapping.end).then_some((offsets.end, mapping)));
        }
        self.set_guard(address, length, false)?;
        self.discard(address, length)
    }

    /// Makes mapped pages inaccessible, or readable and writable again.
    pub fn set_guard(&mut self, address: usize, length: usize, is_guard: bool) -> CallResult<()> {
        let offsets = self.get_mapping_offsets(address, length)?;
        let protection = if is_guard {
            libc::PROT_NONE
        } else {
            READ_WRITE
        };
        // SAFETY: as in `discard`. A call whose buffer is in a guard page ends the worker.
        unsafe { self.region.protect(offsets, protection) }.map_err(|_| Errno(libc::ENOMEM))
    }

    /// Records that the mapping at `address` holds a copy of a file.
    pub fn mark_file_backed(&mut self, address: usize) {
        if let Some(mapping) = self
            .mappings
            .0
            .get_mut(&address.wrapping_sub(self.region.base))
        {
            mapping.is_file_backed = true;
        }
    }

    /// Implements `MADV_DONTNEED`, which zeroes anonymous pages and leaves a file's unchanged.
    pub fn discard_anonymous(&mut self, address: usize, length: usize) -> CallResult<()> {
        let offsets = self.get_mapping_offsets(address, length)?;
        match self.mappings.0.range(..=offsets.start).next_back() {
            Some((_, mapping)) if mapping.is_file_backed => Ok(()),
            _ => self.discard(address, length),
        }
    }

    fn discard(&mut self, address: usize, length: usize) -> CallResult<()> {
        let offsets = self.get_mapping_offsets(address, length)?;
        // SAFETY: the pages are the suspended process's, and `self` is borrowed mutably.
        unsafe { self.region.discard(offsets) };
        Ok(())
    }

    pub(super) fn unmap_all(&mut self) {
        if let Some((_, &Mapping { end, .. })) = self.mappings.0.last_key_value() {
            self.mappings.0.clear();
            // SAFETY: as in `discard`.
            unsafe {
                self.region.protect(MAPPINGS.start..end, READ_WRITE).ok();
                self.region.discard(MAPPINGS.start..end);
            }
        }
    }

    fn get_mapping_offsets(&self, address: usize, length: usize) -> CallResult<Range<usize>> {
        let start = address.wrapping_sub(self.region.base);
        let is_valid = MAPPINGS.contains(&start)
            && start.is_multiple_of(PAGE_SIZE)
            && (1..=MAPPINGS.end - start).contains(&length);
        (is_valid.then(|| start..start + length.next_multiple_of(PAGE_SIZE)))
            .ok_or(Errno(libc::EINVAL))
    }
}

/// Returns the non-empty parts of `buffers` that hold bytes `skip..skip + limit` of them.
#[inline]
fn slice_buffers(
    buffers: &[Buffer],
    mut skip: usize,
    mut limit: usize,
) -> impl Iterator<Item = Buffer> {
    buffers.iter().filter_map(move |buffer| {
        let offset = skip.min(buffer.length);
        let length = (buffer.length - offset).min(limit);
        skip -= offset;
        limit -= length;
        let address = buffer.address.wrapping_add(offset);
        (length > 0).then_some(Buffer { address, length })
    })
}

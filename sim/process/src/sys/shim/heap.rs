//! `malloc` and its relatives, on the guest's own heap.
//!
//! Blocks are carved from the heap in address order and recycled through one free list per size
//! class, so addresses depend only on the process's own calls, and a reset takes constant time.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use super::{get_process, set_errno};
use crate::request;
use crate::sys::context::{CHANNEL, call_host};
use crate::sys::region::HEAP;

const ALIGNMENT: usize = 16;
/// Classes are 16 bytes apart up to this size. Above it, there are four to each doubling.
const MAX_SMALL_SIZE: usize = 256;
const HEAP_SIZE: usize = HEAP.end - HEAP.start;
const CLASS_COUNT: usize = classify(HEAP_SIZE).0 + 1;

#[repr(C)]
pub(super) struct Heap {
    used_length: usize,
    /// The first word of a free block points at the next.
    free_lists: [*mut c_void; CLASS_COUNT],
}

/// Precedes every pointer that is handed out.
#[repr(C)]
struct Header {
    /// How many bytes are usable from the pointer on.
    capacity: usize,
    class: u32,
    /// The distance from the start of the block, which is zero unless the pointer is over-aligned.
    padding: u32,
}

/// Returns the class and the capacity of a block for `size` bytes.
#[inline(always)]
const fn classify(size: usize) -> (usize, usize) {
    if size <= MAX_SMALL_SIZE {
        let class = size.saturating_sub(1) / ALIGNMENT;
        return (class, (class + 1) * ALIGNMENT);
    }
    let shift = (size - 1).ilog2() - 2;
    let quarters = ((size - 1) >> shift) + 1;
    let doublings = (shift + 2 - MAX_SMALL_SIZE.ilog2()) as usize;
    let class = MAX_SMALL_SIZE / ALIGNMENT + doublings * 4 + quarters - 5;
    (class, quarters << shift)
}

#[inline(always)]
unsafe fn get_header(pointer: *mut c_void) -> *mut Header {
    pointer.cast::<Header>().sub(1)
}

#[inline(always)]
pub(super) unsafe fn count_preemption_point() {
    count_preemption_points(1);
}

#[inline(always)]
pub(super) unsafe fn count_preemption_points(count: u32) {
    let countdown = &raw mut (*get_process()).allocation_countdown;
    *countdown = (*countdown).saturating_sub(count);
    if *countdown == 0 {
        request_preemption();
    }
}

#[cold]
#[inline(never)]
unsafe fn request_preemption() {
    call_host(request::ALLOCATION, []);
}

#[inline(always)]
unsafe fn allocate(size: usize) -> *mut c_void {
    let heap = &mut (*get_process()).heap;
    let (class, capacity) = classify(size.min(HEAP_SIZE));
    let recycled = heap.free_lists[class];
    if !recycled.is_null() {
        heap.free_lists[class] = *recycled.cast();
        return recycled;
    }
    let start = heap.used_length + size_of::<Header>();
    if start + capacity > HEAP_SIZE {
        set_errno(libc::ENOMEM);
        return null_mut();
    }
    heap.used_length = start + capacity;
    let dirty_length = &mut (*CHANNEL.region.get_control()).heap_dirty_length;
    *dirty_length = heap.used_length.max(*dirty_length);
    let pointer = CHANNEL.region.get_pointer(HEAP.start + start);
    get_header(pointer).write(Header {
        capacity,
        class: class as u32,
        padding: 0,
    });
    pointer
}

pub(super) unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    count_preemption_point();
    allocate(size)
}

pub(super) unsafe extern "C" fn free(pointer: *mut c_void) {
    if pointer.is_null() {
        return;
    }
    let header = get_header(pointer).read();
    let block = pointer.byte_sub(header.padding as usize);
    let Some(list) = (*get_process())
        .heap
        .free_lists
        .get_mut(header.class as usize)
    else {
        super::system::abort();
    };
    *block.cast() = std::mem::replace(list, block);
}

pub(super) unsafe extern "C" fn calloc(count: usize, element_size: usize) -> *mut c_void {
    count_preemption_point();
    let region = CHANNEL.region;
    let dirty_end = region.base + HEAP.start + (*region.get_control()).heap_dirty_length;
    let size = count.saturating_mul(element_size);
    let pointer = allocate(size);
    if !pointer.is_null() {
        let dirty_size = size.min(dirty_end.saturating_sub(pointer.addr()));
        pointer.cast::<u8>().write_bytes(0, dirty_size);
    }
    pointer
}

pub(super) unsafe extern "C" fn realloc(pointer: *mut c_void, size: usize) -> *mut c_void {
    if pointer.is_null() {
        return malloc(size);
    }
    let capacity = (*get_header(pointer)).capacity;
    if (capacity / 4..=capacity).contains(&size) {
        return pointer;
    }
    let moved = malloc(size);
    if !moved.is_null() {
        (moved.cast::<u8>()).copy_from_nonoverlapping(pointer.cast(), size.min(capacity));
        free(pointer);
    }
    moved
}

pub(super) unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    if !alignment.is_power_of_two() || alignment > u32::MAX as usize {
        set_errno(libc::EINVAL);
        return null_mut();
    }
    let block = malloc(size.saturating_add(alignment));
    let padding = block.addr().wrapping_neg() % alignment;
    let pointer = block.wrapping_byte_add(padding);
    if padding > 0 {
        let header = get_header(block).read();
        get_header(pointer).write(Header {
            capacity: header.capacity - padding,
            padding: padding as u32,
            ..header
        });
    }
    pointer
}

pub(super) unsafe extern "C" fn posix_memalign(
    result: *mut *mut c_void,
    alignment: usize,
    size: usize,
) -> c_int {
    let pointer = aligned_alloc(alignment, size);
    if pointer.is_null() {
        return *libc::__errno_location();
    }
    *result = pointer;
    0
}

pub(super) unsafe extern "C" fn malloc_usable_size(pointer: *mut c_void) -> usize {
    match pointer.is_null() {
        true => 0,
        false => (*get_header(pointer)).capacity,
    }
}

pub(super) unsafe extern "C" fn strndup(text: *const c_char, max_length: usize) -> *mut c_char {
    let length = libc::strnlen(text, max_length);
    let copy = malloc(length + 1).cast::<c_char>();
    if !copy.is_null() {
        copy.copy_from_nonoverlapping(text, length);
        *copy.add(length) = 0;
    }
    copy
}

pub(super) unsafe extern "C" fn strdup(text: *const c_char) -> *mut c_char {
    strndup(text, libc::strlen(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_class_has_one_capacity_that_fits_its_sizes() {
        let mut capacities = [0; CLASS_COUNT];
        let powers = (8..=HEAP_SIZE.ilog2()).flat_map(|bit| [(1 << bit) - 1, 1 << bit]);
        for size in (0..70_000).chain(powers) {
            let (class, capacity) = classify(size);
            assert!(capacity >= size && capacity <= size + size / 4 + ALIGNMENT);
            assert_eq!(capacity % ALIGNMENT, 0);
            assert!([0, capacity].contains(&std::mem::replace(&mut capacities[class], capacity)));
        }
    }
}

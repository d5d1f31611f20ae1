//! The libc functions that a guest calls instead of libc's.
//!
//! They are bound by name when a guest's copy of the executable is relocated, so the test process
//! itself is linked and runs as if this crate were absent.
//!
//! # Invariants
//!
//! - Every `extern "C"` function here is called only by a guest thread, with arguments that meet
//!   the contract of the C function of the same name. That is the safety condition of each, and of
//!   the `unsafe` operations in its body.
//! - They follow the rules of [`super::context`]: no host thread-local, allocation or panic.
//! - Threads switch only inside `call_host`, so the code between two such calls is atomic. No
//!   reference to shared state is held across one.
#![allow(unsafe_op_in_unsafe_fn, reason = "one invariant covers every function")]

mod directory;
mod environment;
mod heap;
mod imports;
mod locks;
mod system;
mod threads;

use std::ffi::{CString, c_char, c_int};

use super::context::CHANNEL;
use super::region::Region;
pub(super) use imports::{Binding, bind_import};
pub(super) use threads::{PAUSE_COUNTDOWN_OFFSET, ThreadData, run_main, start_thread};

/// The state that libc would keep for a process. All zeroes is valid.
#[repr(C)]
pub(super) struct ProcessData {
    pub allocation_countdown: u32,
    pub atomic_window_length: u32,
    /// How often a thread has been found in a cycle.
    pub spin_count: u64,
    /// The monotonic clock at the start of the process, in nanoseconds.
    pub clock_start: u64,
    /// The last reading of that clock or of `rdtsc`, in nanoseconds since then.
    pub clock_reading: u64,
    heap: heap::Heap,
    /// The guest's address of the wrapper of its main function.
    main_wrapper: usize,
    arguments: [*mut c_char; 2],
    environ: *mut *mut c_char,
    rand_state: u32,
    exit_handlers: threads::DestructorList,
    keys: threads::KeyTable,
}

#[inline(always)]
unsafe fn get_process() -> *mut ProcessData {
    &raw mut (*CHANNEL.region.get_control()).process
}

/// Resets the heap and libc's state for a new process.
///
/// # Safety
///
/// The caller must be the host, and no thread of the region's previous process may run again.
pub(super) unsafe fn initialize_process(
    region: Region,
    main_wrapper: usize,
    program_name: &CString,
    environment: &[CString],
) {
    CHANNEL.region = region;
    let process = get_process();
    process.write_bytes(0, 1);
    // The host allocates here, so the countdown must not reach zero.
    (*process).allocation_countdown = u32::MAX;
    (*process).main_wrapper = main_wrapper;
    (*process).rand_state = 1;
    (*process).arguments[0] = heap::strdup(program_name.as_ptr());
    (*process).environ = heap::calloc(environment.len() + 1, size_of::<usize>()).cast();
    for (index, entry) in environment.iter().enumerate() {
        *(*process).environ.add(index) = heap::strdup(entry.as_ptr());
    }
}

#[inline]
unsafe fn set_errno(errno: c_int) {
    *libc::__errno_location() = errno;
}

/// Converts a system call's result to libc's convention: -1, with the error in `errno`.
#[inline(always)]
unsafe fn convert_result(result: isize) -> isize {
    if (-4095..0).contains(&result) {
        set_errno(-result as c_int);
        return -1;
    }
    result
}

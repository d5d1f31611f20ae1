//! Switches the worker's one thread between the host and a guest thread.
//!
//! A switch exchanges the stack pointer and the thread pointer (the `fs` base), so every guest
//! thread has its own thread-locals, and it tells Linux whether to trap system calls.
//!
//! # Invariants
//!
//! - [`CHANNEL`] is accessed only by the worker's one thread, and only through raw pointers.
//! - Code that runs with a guest's thread pointer uses no thread-local of the host's executable: it
//!   does not allocate with the host's allocator, format, or panic.
//! - A guest's stack is never unwound. It is abandoned, so frames of the host's executable on it
//!   own nothing.

use std::arch::asm;
use std::mem::offset_of;

use super::executable::Executable;
use super::region::Region;

const MAX_FRAMES: usize = 128;
/// The values of the selector byte in `prctl(PR_SET_SYSCALL_USER_DISPATCH)`.
pub(super) const ALLOW_SYSCALLS: u8 = 0;
pub(super) const TRAP_SYSCALLS: u8 = 1;

/// A suspended thread of execution.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct SavedContext {
    /// Points at the address to continue from.
    pub stack_pointer: usize,
    pub thread_pointer: usize,
}

/// A system call, or one of [`crate::request`].
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub number: i64,
    pub arguments: [usize; 6],
    /// `false` if libc itself made the call, and so may hold a lock that all guests share.
    pub is_preemptible: bool,
}

#[repr(C)]
pub(super) struct Channel {
    host: SavedContext,
    guest: SavedContext,
    pub selector: u8,
    /// The guest that runs now, or ran last.
    pub region: Region,
    request: Request,
    result: isize,
    is_backtrace_requested: bool,
    pub is_unwinding: bool,
    /// Counts switches to a guest, so that the watchdog can tell progress from a hang.
    switch_count: u64,
    frame_count: usize,
    frames: [usize; MAX_FRAMES],
}

// SAFETY: all zeroes is a valid `Channel`.
pub(super) static mut CHANNEL: Channel = unsafe { std::mem::zeroed() };

/// Suspends the caller into `CHANNEL.$from`, and continues `CHANNEL.$to`.
macro_rules! switch_context {
    ($from:ident => $to:ident, $selector:expr) => {
        asm!(
            "push rbp",
            "push rbx",
            "lea rax, [rip + 2f]",
            "push rax",
            "mov [rdi + {from}], rsp",
            "mov rax, [rdi + {to} + 8]",
            "wrfsbase rax",
            "mov rsp, [rdi + {to}]",
            "mov byte ptr [rdi + {selector_offset}], {selector}",
            // A jump, unlike `ret`, keeps the return-address predictor balanced.
            "pop rax",
            "jmp rax",
            "2:",
            "pop rbx",
            "pop rbp",
            from = const offset_of!(Channel, $from),
            to = const offset_of!(Channel, $to),
            selector_offset = const offset_of!(Channel, selector),
            selector = const $selector,
            in("rdi") &raw mut CHANNEL,
            out("r12") _,
            out("r13") _,
            out("r14") _,
            out("r15") _,
            clobber_abi("sysv64"),
        )
    };
}

#[inline]
pub(super) fn get_thread_pointer() -> usize {
    let pointer;
    // SAFETY: the x86-64 ABI stores the thread pointer at offset 0 from itself.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

pub(super) fn is_guest_running() -> bool {
    // SAFETY: only the worker's thread calls this.
    unsafe { CHANNEL.selector == TRAP_SYSCALLS }
}

/// Returns a number that changes at each request, allocation and clock read of a guest.
///
/// # Safety
///
/// The caller must be the worker's thread.
pub(super) unsafe fn get_progress() -> u64 {
    // SAFETY: the control block of a running guest is mapped.
    unsafe {
        let mut progress = CHANNEL.switch_count << u32::BITS;
        if is_guest_running() {
            progress |= u64::from((*CHANNEL.region.get_control()).process.allocation_countdown);
        }
        progress
    }
}

/// Records the calling thread as the host.
///
/// # Safety
///
/// The process must have no other thread.
pub(super) unsafe fn initialize_host() {
    // SAFETY: no other thread exists.
    unsafe { CHANNEL.host.thread_pointer = get_thread_pointer() };
}

/// Runs `thread` of the guest in `region` until its next request. Its last one returns `result`.
///
/// # Safety
///
/// The caller must be the host, and `thread` a suspended thread whose memory is intact.
#[inline(always)]
pub(super) unsafe fn resume(region: Region, thread: &mut SavedContext, result: isize) -> Request {
    // SAFETY: guaranteed by the caller. The guest switches back with the host's registers intact.
    unsafe {
        CHANNEL.region = region;
        CHANNEL.guest = *thread;
        CHANNEL.result = result;
        CHANNEL.switch_count += 1;
        switch_context!(host => guest, TRAP_SYSCALLS);
        thread.stack_pointer = CHANNEL.guest.stack_pointer;
        CHANNEL.request
    }
}

/// Has `thread` record its backtrace without returning from its request. Returns `false` if it
/// faulted meanwhile, and so cannot continue.
///
/// # Safety
///
/// As for [`resume`]. The thread must have made a request.
pub(super) unsafe fn request_backtrace(region: Region, thread: &mut SavedContext) -> bool {
    // SAFETY: guaranteed by the caller.
    unsafe {
        CHANNEL.request.number = 0;
        CHANNEL.is_backtrace_requested = true;
        let request = resume(region, thread, 0);
        CHANNEL.is_backtrace_requested = false;
        request.number != crate::request::FATAL_SIGNAL
    }
}

/// Returns the instruction addresses of the backtrace that was recorded last, innermost first.
///
/// # Safety
///
/// The caller must be the host.
pub(super) unsafe fn get_backtrace() -> Vec<usize> {
    // SAFETY: no guest runs.
    let (frames, frame_count) = unsafe { (CHANNEL.frames, CHANNEL.frame_count) };
    frames[..frame_count].to_vec()
}

/// Suspends the calling guest thread until the host has handled `request`, and returns the result.
///
/// # Safety
///
/// The caller must be a guest thread.
#[inline(always)]
pub(super) unsafe fn send_to_host(request: Request) -> isize {
    // SAFETY: the host is suspended in `resume`.
    unsafe {
        CHANNEL.request = request;
        loop {
            switch_context!(guest => host, ALLOW_SYSCALLS);
            if !CHANNEL.is_backtrace_requested {
                return CHANNEL.result;
            }
            record_backtrace();
        }
    }
}

/// Makes system call or request `number` with up to six `arguments`. An error is `-errno`.
///
/// # Safety
///
/// The caller must be a guest thread.
#[inline(always)]
pub(super) unsafe fn call_host<const N: usize>(number: i64, arguments: [usize; N]) -> isize {
    let mut request = Request {
        number,
        arguments: [0; 6],
        is_preemptible: true,
    };
    request.arguments[..N].copy_from_slice(&arguments);
    // SAFETY: guaranteed by the caller.
    unsafe { send_to_host(request) }
}

/// Runs `action` with real system calls.
///
/// # Safety
///
/// The caller must be the worker's thread.
pub(super) unsafe fn allow_syscalls<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: guaranteed by the caller. Linux reads the selector, hence the volatile accesses.
    unsafe {
        let selector = &raw mut CHANNEL.selector;
        let previous = selector.read_volatile();
        selector.write_volatile(ALLOW_SYSCALLS);
        let result = action();
        selector.write_volatile(previous);
        result
    }
}

/// Returns the address of a function that a failing thread calls on its own stack.
pub(crate) fn get_failure_breakpoint() -> usize {
    record_backtrace as *const () as usize
}

unsafe extern "C" {
    /// Tells the unwinder about an `.eh_frame` section that the dynamic loader does not know.
    fn __register_frame(section: *const u8);
}

/// Records the calling guest thread's backtrace for [`get_backtrace`].
///
/// # Safety
///
/// The caller must be a guest thread.
#[cold]
#[inline(never)]
pub(super) unsafe fn record_backtrace() {
    // SAFETY: the image stays mapped for the worker's life, and no other thread can be unwinding.
    unsafe {
        let (region, control) = (CHANNEL.region, CHANNEL.region.get_control());
        CHANNEL.frame_count = 0;
        CHANNEL.is_unwinding = true;
        allow_syscalls(|| {
            if !(*control).is_unwind_table_registered
                && let Some(offset) = Executable::get_loaded().unwind_table
            {
                (*control).is_unwind_table_registered = true;
                __register_frame(region.get_pointer(offset));
            }
            backtrace::trace_unsynchronized(|frame| {
                CHANNEL.frames[CHANNEL.frame_count] = frame.ip().addr();
                CHANNEL.frame_count += 1;
                CHANNEL.frame_count < MAX_FRAMES
            });
        });
        CHANNEL.is_unwinding = false;
    }
}

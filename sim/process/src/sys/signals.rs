//! The worker's signal handlers. They catch what a guest does without calling an imported function.
//!
//! # Invariants
//!
//! - A handler may run with a guest's thread pointer, so it follows the rules of [`super::context`].
//! - A handler on the alternate stack never suspends and later continues, because the next signal
//!   would overwrite its frame. The handlers that do suspend run on the guest thread's own stack.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};
use std::time::Duration;

use libc::{
    REG_R8, REG_R9, REG_R10, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP,
};

use super::context::{
    CHANNEL, Request, allow_syscalls, call_host, get_progress, is_guest_running, record_backtrace,
    send_to_host,
};
use super::executable::Executable;
use super::region::Region;
use super::{atomics, image, pauses, spin};
use crate::clock::READ_NANOS;
use crate::request;

const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;
const PR_SYS_DISPATCH_ON: usize = 1;
/// Covers glibc's signal trampoline, whose `rt_sigreturn` must reach Linux.
const TRAMPOLINE_LENGTH: usize = 16;
const ALTERNATE_STACK_SIZE: usize = 256 << 10;
/// The CPU time between two checks of the watchdog.
const WATCHDOG_INTERVAL: Duration = Duration::from_millis(4);
/// A thread that makes no request is traced for a cycle at doubling intervals, up to this many.
const MAX_TRACE_INTERVAL_TICKS: u32 = 128;
/// The host may use this many intervals without running a guest, for example in a checker.
const HOST_HANG_TICKS: u32 = 15_000;
/// The worker's exit code if it does not.
pub(super) const HOST_HANG_EXIT_CODE: i32 = 124;

static HANG_TICKS: AtomicU32 = AtomicU32::new(u32::MAX);
static PARENT_ID: AtomicI32 = AtomicI32::new(0);

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
pub(super) type Registers = [i64; 23];

fn check(operation: &str, result: c_int) -> Result<(), String> {
    match result {
        0 => Ok(()),
        _ => Err(format!(
            "{operation} failed: {}",
            io::Error::last_os_error()
        )),
    }
}

/// Sets how much CPU time a guest thread may use between two requests.
pub(super) fn set_hang_timeout(timeout: Duration) {
    HANG_TICKS.store(timeout.div_duration_f32(WATCHDOG_INTERVAL) as u32, Relaxed);
}

/// Installs the handlers, and has Linux trap system calls and `rdtsc`.
///
/// # Safety
///
/// The caller must be the worker's only thread.
pub(super) unsafe fn install_handlers() -> Result<(), String> {
    let handlers: [(c_int, Handler, c_int); 7] = [
        (libc::SIGSYS, handle_syscall, 0),
        (libc::SIGILL, handle_invalid_instruction, 0),
        (libc::SIGSEGV, handle_fault, libc::SA_ONSTACK),
        (libc::SIGBUS, handle_fault, libc::SA_ONSTACK),
        (libc::SIGFPE, handle_fault, libc::SA_ONSTACK),
        (libc::SIGTRAP, handle_trap, 0),
        (libc::SIGVTALRM, handle_watchdog_tick, 0),
    ];
    // SAFETY: every pointer refers to a live value, and the alternate stack is never freed.
    unsafe {
        spin::initialize();
        let stack = libc::stack_t {
            ss_sp: vec![0_u8; ALTERNATE_STACK_SIZE].leak().as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: ALTERNATE_STACK_SIZE,
        };
        check(
            "sigaltstack",
            libc::sigaltstack(&stack, std::ptr::null_mut()),
        )?;
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_SETMASK, &action.sa_mask, std::ptr::null_mut());
        for (signal, handler, flags) in handlers {
            action.sa_sigaction = handler as usize;
            // A handler may never return, so it must leave its signal unblocked.
            action.sa_flags = flags | libc::SA_SIGINFO | libc::SA_NODEFER | libc::SA_RESTART;
            check(
                "sigaction",
                libc::sigaction(signal, &action, std::ptr::null_mut()),
            )?;
        }
        check(
            "sigaction",
            libc::sigaction(libc::SIGSYS, std::ptr::null(), &mut action),
        )?;
        let trampoline = action.sa_restorer.map_or(0, |function| function as usize);
        let result = libc::prctl(
            PR_SET_SYSCALL_USER_DISPATCH,
            PR_SYS_DISPATCH_ON,
            trampoline,
            TRAMPOLINE_LENGTH,
            &raw const CHANNEL.selector,
        );
        check("syscall user dispatch, which needs Linux 5.11,", result)?;
        check(
            "PR_SET_TSC",
            libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV),
        )?;
        PARENT_ID.store(libc::getppid(), Relaxed);
        let interval = libc::timeval {
            tv_sec: 0,
            tv_usec: WATCHDOG_INTERVAL.as_micros() as i64,
        };
        let timer = [interval, interval];
        let result = libc::syscall(libc::SYS_setitimer, libc::ITIMER_VIRTUAL, &timer, 0_usize);
        check("setitimer", result as c_int)
    }
}

/// # Safety
///
/// `context` must be the third argument of a running handler.
unsafe fn get_registers<'a>(context: *mut c_void) -> &'a mut Registers {
    // SAFETY: guaranteed by the caller.
    unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs }
}

/// Reports a request that the calling guest thread cannot continue from.
///
/// # Safety
///
/// The caller must be a guest thread.
unsafe fn terminate_guest(number: i64, arguments: [usize; 2]) -> ! {
    // SAFETY: guaranteed by the caller. The host never resumes the thread.
    unsafe {
        record_backtrace();
        call_host(number, arguments);
        libc::abort()
    }
}

/// Handles a `syscall` instruction, such as rustix has, or libc in a function that is not replaced.
unsafe extern "C" fn handle_syscall(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: Linux raises `SIGSYS` only while the selector says that a guest runs.
    unsafe {
        let registers = get_registers(context);
        let number = registers[REG_RAX as usize];
        let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9]
            .map(|register| registers[register as usize] as usize);
        let is_from_guest = Region::locate(registers[REG_RIP as usize] as usize).is_some();
        let is_from_libc_allocator = !is_from_guest
            && matches!(
                number,
                libc::SYS_brk
                    | libc::SYS_mmap
                    | libc::SYS_munmap
                    | libc::SYS_mremap
                    | libc::SYS_mprotect
                    | libc::SYS_madvise
            );
        registers[REG_RAX as usize] = if is_from_libc_allocator {
            let [a, b, c, d, e, f] = arguments;
            match allow_syscalls(|| libc::syscall(number, a, b, c, d, e, f)) {
                -1 => -i64::from(*libc::__errno_location()),
                result => result,
            }
        } else {
            send_to_host(Request {
                number,
                arguments,
                is_preemptible: is_from_guest,
            }) as i64
        };
    }
}

unsafe extern "C" fn handle_invalid_instruction(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: only a guest thread executes code in a region.
    unsafe {
        let registers = get_registers(context);
        if is_guest_running() && pauses::handle_fault(CHANNEL.region, registers) {
            return;
        }
        let instruction_pointer = &mut registers[REG_RIP as usize];
        match Region::locate(*instruction_pointer as usize) {
            Some((region, offset)) if atomics::is_atomic(offset) => {
                *instruction_pointer += 1;
                if atomics::consume_window(region, offset) {
                    call_host(request::ATOMIC_INSTRUCTION, []);
                }
            }
            _ => handle_fault(signal, info, context),
        }
    }
}

unsafe extern "C" fn handle_trap(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes valid arguments.
    unsafe {
        match (*info).si_code {
            libc::TRAP_TRACE => spin::handle_step(&mut *context.cast()),
            _ => handle_fault(signal, info, context),
        }
    }
}

unsafe extern "C" fn handle_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes valid arguments, and only a loaded region's addresses are ever in use.
    unsafe {
        let registers = get_registers(context);
        let address = (*info).si_addr().addr();
        let location = Region::locate(address).filter(|_| signal == libc::SIGSEGV);
        if let Some((region, offset)) = location
            && region == CHANNEL.region
            && allow_syscalls(|| image::track_write(Executable::get_loaded(), region, offset))
        {
            return;
        }
        if (*info).si_code == libc::SI_KERNEL && emulate_timestamp_read(registers) {
            return;
        }
        if CHANNEL.is_unwinding {
            // The stack is corrupt. The host gets the frames so far.
            CHANNEL.is_unwinding = false;
            call_host(request::FATAL_SIGNAL, [signal as usize, address]);
        }
        if !is_guest_running() {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            return;
        }
        if signal == libc::SIGSEGV && registers[REG_RIP as usize] as usize == address {
            // A call to an address without code. The backtrace starts at the caller.
            let stack_pointer = registers[REG_RSP as usize] as usize;
            registers[REG_RIP as usize] =
                *std::ptr::with_exposed_provenance::<i64>(stack_pointer) - 1;
            registers[REG_RSP as usize] += 8;
        }
        match location.and_then(|(_, offset)| Executable::locate_import_trap(offset)) {
            Some(index) => terminate_guest(request::UNMODELLED_IMPORT, [index, 0]),
            None => terminate_guest(request::FATAL_SIGNAL, [signal as usize, address]),
        }
    }
}

/// Completes the faulting instruction if it is `rdtsc` or `rdtscp`. A guest reads simulated time,
/// and the host, whose clocks use these instructions, the real counter.
///
/// # Safety
///
/// `registers` must be those of a general protection fault on the worker's thread.
unsafe fn emulate_timestamp_read(registers: &mut Registers) -> bool {
    // SAFETY: the processor has just fetched the instruction, and each byte is read only if the
    // earlier ones say that it belongs to it.
    unsafe {
        let code = std::ptr::with_exposed_provenance::<u8>(registers[REG_RIP as usize] as usize);
        if *code != 0x0f {
            return false;
        } else if *code.add(1) == 0x31 {
            registers[REG_RIP as usize] += 2;
        } else if *code.add(1) == 0x01 && *code.add(2) == 0xf9 {
            registers[REG_RIP as usize] += 3;
            registers[REG_RCX as usize] = 0;
        } else {
            return false;
        }
        let timestamp = if is_guest_running() {
            let timestamp = &raw mut (*CHANNEL.region.get_control()).process.clock_reading;
            *timestamp += READ_NANOS;
            *timestamp
        } else {
            libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_ENABLE);
            let timestamp = std::arch::x86_64::_rdtsc();
            libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV);
            timestamp
        };
        registers[REG_RAX as usize] = (timestamp as u32).into();
        registers[REG_RDX as usize] = (timestamp >> 32) as i64;
    }
    true
}

unsafe extern "C" fn handle_watchdog_tick(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    static LAST_PROGRESS: AtomicU64 = AtomicU64::new(0);
    static IDLE_TICKS: AtomicU32 = AtomicU32::new(0);
    static NEXT_TRACE_TICKS: AtomicU32 = AtomicU32::new(1);
    // SAFETY: the handler runs on the worker's thread, and `terminate_guest` only in a guest.
    unsafe {
        allow_syscalls(|| {
            if libc::getppid() != PARENT_ID.load(Relaxed) {
                libc::_exit(0);
            }
        });
        let progress = get_progress();
        if LAST_PROGRESS.swap(progress, Relaxed) != progress {
            IDLE_TICKS.store(0, Relaxed);
            NEXT_TRACE_TICKS.store(1, Relaxed);
            return;
        }
        let idle_ticks = IDLE_TICKS.fetch_add(1, Relaxed) + 1;
        if !is_guest_running() {
            if idle_ticks >= HOST_HANG_TICKS.saturating_add(HANG_TICKS.load(Relaxed)) {
                libc::_exit(HOST_HANG_EXIT_CODE);
            }
        } else if idle_ticks >= HANG_TICKS.load(Relaxed) {
            terminate_guest(request::HANG, [0, 0]);
        } else if idle_ticks >= NEXT_TRACE_TICKS.load(Relaxed)
            && spin::start_trace(&mut *context.cast(), idle_ticks)
        {
            NEXT_TRACE_TICKS.store(
                idle_ticks + idle_ticks.min(MAX_TRACE_INTERVAL_TICKS),
                Relaxed,
            );
        }
    }
}

//! Wrappers of system calls, and the functions that describe the machine.

use std::ffi::{CStr, c_char, c_int, c_long};
use std::ptr::null_mut;

use super::{convert_result, get_process, heap, imports, set_errno};
use crate::clock::READ_NANOS;
use crate::machine::{AUXILIARY_VECTOR, MEMORY_SIZE};
use crate::request;
use crate::sys::context::call_host;
use crate::sys::region::PAGE_SIZE;

/// A wrapper whose arguments are those of system call `NUMBER`. Unused registers are passed too.
pub(super) unsafe extern "C" fn forward<const NUMBER: c_long>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    convert_result(call_host(NUMBER, [a, b, c, d, e, f]))
}

/// A wrapper that has only the first four arguments of system call `NUMBER`. The rest are zero.
pub(super) unsafe extern "C" fn forward_four<const NUMBER: c_long>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> isize {
    convert_result(call_host(NUMBER, [a, b, c, d]))
}

/// A wrapper that returns the error number instead of setting `errno`.
pub(super) unsafe extern "C" fn forward_error<const NUMBER: c_long>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> c_int {
    -call_host(NUMBER, [a, b, c, d]) as c_int
}

/// A function that does nothing, and returns `VALUE`.
pub(super) extern "C" fn return_constant<const VALUE: isize>() -> isize {
    VALUE
}

pub(super) unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    convert_result(call_host(number, [a, b, c, d, e, f]))
}

/// Reads the monotonic clock without a switch to the host. An async runtime reads it more often
/// than it makes all other calls together.
pub(super) unsafe extern "C" fn clock_gettime(clock_id: c_int, time: *mut [u64; 2]) -> isize {
    /// A reading counts as this many allocations, for preemption and for the time slice.
    const WEIGHT: u32 = 8;
    if clock_id != libc::CLOCK_MONOTONIC || time.is_null() {
        let arguments = [clock_id as usize, time.expose_provenance()];
        return convert_result(call_host(libc::SYS_clock_gettime, arguments));
    }
    let process = get_process();
    (*process).clock_reading = (*process).clock_reading.wrapping_add(READ_NANOS);
    let nanos = (*process)
        .clock_start
        .wrapping_add((*process).clock_reading);
    *time = [nanos / 1_000_000_000, nanos % 1_000_000_000];
    heap::count_preemption_points(WEIGHT);
    0
}

pub(super) unsafe extern "C" fn posix_fallocate(
    file: usize,
    offset: usize,
    length: usize,
) -> c_int {
    -call_host(libc::SYS_fallocate, [file, 0, offset, length]) as c_int
}

pub(super) unsafe extern "C" fn raise(signal: c_int) -> c_int {
    convert_result(call_host(libc::SYS_kill, [0, signal as usize])) as c_int
}

pub(super) unsafe extern "C" fn abort() -> ! {
    loop {
        raise(libc::SIGABRT);
    }
}

/// Reached by a panic whose hook did not end the run, and by `resume_unwind`.
pub(super) unsafe extern "C" fn raise_exception() -> ! {
    loop {
        call_host(request::PANIC, []);
    }
}

pub(super) unsafe extern "C" fn dlsym(_handle: usize, name: *const c_char) -> usize {
    let name = CStr::from_ptr(name).to_str().unwrap_or_default();
    imports::find_replacement(name).unwrap_or(0)
}

pub(super) unsafe extern "C" fn sysconf(name: c_int) -> c_long {
    match name {
        libc::_SC_NPROCESSORS_CONF | libc::_SC_NPROCESSORS_ONLN => {
            let mut mask = 0_u64;
            call_host(
                libc::SYS_sched_getaffinity,
                [0, 8, (&raw mut mask).expose_provenance()],
            );
            mask.count_ones().into()
        }
        libc::_SC_PAGESIZE => PAGE_SIZE as c_long,
        libc::_SC_PHYS_PAGES | libc::_SC_AVPHYS_PAGES => (MEMORY_SIZE / PAGE_SIZE) as c_long,
        libc::_SC_OPEN_MAX => crate::descriptor::MAX_DESCRIPTORS as c_long,
        libc::_SC_CLK_TCK => 100,
        libc::_SC_HOST_NAME_MAX => 64,
        libc::_SC_IOV_MAX | libc::_SC_GETPW_R_SIZE_MAX => 1024,
        libc::_SC_THREAD_STACK_MIN => 16 << 10,
        _ => -1,
    }
}

pub(super) unsafe extern "C" fn sched_getaffinity(
    process: usize,
    size: usize,
    mask: usize,
) -> isize {
    convert_result(call_host(
        libc::SYS_sched_getaffinity,
        [process, size, mask],
    ))
    .min(0)
}

pub(super) unsafe extern "C" fn getauxval(key: u64) -> u64 {
    let entry = AUXILIARY_VECTOR.iter().find(|entry| entry[0] == key);
    entry.map(|entry| entry[1]).unwrap_or_else(|| {
        set_errno(libc::ENOENT);
        0
    })
}

/// The user database is empty.
pub(super) unsafe extern "C" fn getpwuid_r(
    _user: u32,
    _entry: usize,
    _buffer: usize,
    _size: usize,
    result: *mut usize,
) -> c_int {
    *result = 0;
    0
}

pub(super) unsafe extern "C" fn srand(seed: u32) {
    (*get_process()).rand_state = seed;
}

pub(super) unsafe extern "C" fn rand() -> c_long {
    unsafe extern "C" {
        fn rand_r(state: *mut u32) -> c_int;
    }
    rand_r(&raw mut (*get_process()).rand_state).into()
}

/// Gives one IPv4 address. `service` must be null or a port number.
pub(super) unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: *const libc::addrinfo,
    result: *mut *mut libc::addrinfo,
) -> c_int {
    let hints = hints.as_ref().copied().unwrap_or(std::mem::zeroed());
    let host = match (host.is_null(), hints.ai_flags & libc::AI_PASSIVE) {
        (false, _) => host,
        (true, 0) => c"127.0.0.1".as_ptr(),
        (true, _) => c"0.0.0.0".as_ptr(),
    };
    let service = if service.is_null() {
        c"0"
    } else {
        CStr::from_ptr(service)
    };
    let Ok(port) = service.to_str().unwrap_or_default().parse::<u16>() else {
        return libc::EAI_SERVICE;
    };
    let address = call_host(request::RESOLVE_HOST, [host.expose_provenance()]);
    if address < 0 || hints.ai_family == libc::AF_INET6 {
        return libc::EAI_NONAME;
    }
    #[repr(C)]
    struct Entry(libc::addrinfo, libc::sockaddr_in);
    let entry = heap::calloc(1, size_of::<Entry>()).cast::<Entry>();
    let Some(Entry(info, socket_address)) = entry.as_mut() else {
        return libc::EAI_MEMORY;
    };
    socket_address.sin_family = libc::AF_INET as u16;
    socket_address.sin_port = port.to_be();
    socket_address.sin_addr.s_addr = (address as u32).to_be();
    *info = libc::addrinfo {
        ai_family: libc::AF_INET,
        ai_socktype: hints.ai_socktype.max(libc::SOCK_STREAM),
        ai_addrlen: size_of::<libc::sockaddr_in>() as u32,
        ai_addr: std::ptr::from_mut(socket_address).cast(),
        ai_canonname: null_mut(),
        ai_next: null_mut(),
        ..hints
    };
    *result = entry.cast();
    0
}

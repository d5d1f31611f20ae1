//! Entropy, and what a process can learn about itself and its machine.

use super::devices::fill_random;
use crate::call::{Call, CallResult, Errno};
use crate::descriptor::MAX_DESCRIPTORS;
use crate::machine::{AUXILIARY_VECTOR, MEMORY_SIZE};
use crate::sys::zeroed;

const PR_GET_AUXV: i32 = 0x4155_5856;
/// What a node draws its number of processors from. Each one costs a runtime a thread.
const CPU_COUNTS: [u32; 4] = [1, 2, 3, 4];

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    let (process, [first, second, third, fourth, ..]) = (call.process, call.arguments);
    Some(match call.number {
        libc::SYS_getrandom => (call.memory.get_bytes_mut(first, second)).map(|bytes| {
            fill_random(process, bytes);
            second
        }),
        libc::SYS_getpid => Ok(process.get_id() as usize),
        libc::SYS_gettid => Ok((process.get_id() + call.thread) as usize),
        libc::SYS_getppid => Ok(1),
        libc::SYS_getuid | libc::SYS_geteuid | libc::SYS_getgid | libc::SYS_getegid => Ok(0),
        libc::SYS_uname => write_system_name(call),
        libc::SYS_sysinfo => write_system_info(call),
        libc::SYS_sched_getaffinity => write_affinity(call),
        libc::SYS_getcpu => call.memory.write(first, 0_u32).map(|()| 0),
        libc::SYS_getrlimit => write_limit(call, call.get_int(0), second),
        libc::SYS_setrlimit => check_new_limit(call, call.get_int(0), second),
        libc::SYS_prlimit64 => check_new_limit(call, call.get_int(1), third)
            .and_then(|_| write_limit(call, call.get_int(1), fourth)),
        libc::SYS_getrusage => call
            .memory
            .write(second, zeroed::<libc::rusage>())
            .map(|()| 0),
        libc::SYS_prctl => handle_prctl(call),
        // These change nothing that a simulated process can observe. One thread runs at a time, so
        // memory barriers are implied, and no signal is ever delivered.
        libc::SYS_sched_setaffinity
        | libc::SYS_setpriority
        | libc::SYS_membarrier
        | libc::SYS_rt_sigaction
        | libc::SYS_rt_sigprocmask
        | libc::SYS_sigaltstack => Ok(0),
        _ => return None,
    })
}

fn write_system_name(call: &mut Call) -> CallResult {
    let mut name: libc::utsname = zeroed();
    let host_name = call.process.context.id().to_string();
    for (field, text) in [
        (&mut name.sysname, "Linux"),
        (&mut name.nodename, &host_name),
        (&mut name.release, "6.1.0"),
        (&mut name.version, "#1"),
        (&mut name.machine, "x86_64"),
    ] {
        (field.iter_mut().zip(text.bytes())).for_each(|(slot, byte)| *slot = byte as i8);
    }
    call.memory.write(call.arguments[0], name).map(|()| 0)
}

fn write_system_info(call: &mut Call) -> CallResult {
    let mut info: libc::sysinfo = zeroed();
    (info.totalram, info.freeram, info.mem_unit) = (MEMORY_SIZE as u64, MEMORY_SIZE as u64, 1);
    call.memory.write(call.arguments[0], info).map(|()| 0)
}

fn write_affinity(call: &mut Call) -> CallResult {
    let (run, [_, size, address, ..]) = (&call.process.run, call.arguments);
    let cpu_count = match run.cpu_count {
        0 => CPU_COUNTS[run.derive_number(&call.process.context.id()) as usize % CPU_COUNTS.len()],
        count => count,
    };
    if size < size_of::<u64>() {
        return Err(Errno(libc::EINVAL));
    }
    call.memory.get_bytes_mut(address, size)?.fill(0);
    call.memory.write(address, u64::MAX >> (64 - cpu_count))?;
    Ok(size_of::<u64>())
}

fn get_limit(resource: i32) -> u64 {
    match resource as u32 {
        libc::RLIMIT_NOFILE => MAX_DESCRIPTORS as u64,
        libc::RLIMIT_STACK => 8 << 20,
        _ => libc::RLIM_INFINITY,
    }
}

/// No limit is enforced, so one under which a call would fail on Linux is rejected.
fn check_new_limit(call: &mut Call, resource: i32, address: usize) -> CallResult {
    let name = match resource as u32 {
        _ if address == 0 => return Ok(0),
        libc::RLIMIT_FSIZE => "RLIMIT_FSIZE",
        libc::RLIMIT_NOFILE => "RLIMIT_NOFILE",
        _ => return Ok(0),
    };
    match call.memory.read::<u64>(address)? < get_limit(resource) {
        true => Err(call.reject(format_args!("a lower {name}"))),
        false => Ok(0),
    }
}

fn write_limit(call: &mut Call, resource: i32, address: usize) -> CallResult {
    if address != 0 {
        call.memory.write(address, [get_limit(resource); 2])?;
    }
    Ok(0)
}

fn handle_prctl(call: &mut Call) -> CallResult {
    let [_, address, size, ..] = call.arguments;
    match call.get_int(0) {
        libc::PR_SET_NAME | libc::PR_SET_TIMERSLACK | libc::PR_SET_VMA => Ok(0),
        PR_GET_AUXV => {
            if size >= size_of_val(&AUXILIARY_VECTOR) {
                call.memory.write(address, AUXILIARY_VECTOR)?;
            }
            Ok(size_of_val(&AUXILIARY_VECTOR))
        }
        option => Err(call.reject(format_args!("prctl({option})"))),
    }
}

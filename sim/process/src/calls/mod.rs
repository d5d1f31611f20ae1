//! The dispatcher of system calls, and the handlers of those that are neither files nor sockets.

mod descriptors;
mod devices;
mod failures;
mod identity;
mod instrument;
mod mappings;
mod spinning;
mod threads;
mod time;

pub(crate) use self::devices::{flush_output, open_standard_streams};
pub(crate) use self::spinning::FIRST_PAUSE_COUNT;
use crate::call::{Call, CallResult, ReturnValue};
use crate::{fs, net, request};

#[inline]
pub(crate) fn handle_call(call: &mut Call) -> ReturnValue {
    if let Err(error) = fs::flush_mappings(call) {
        return Err(error).into();
    }
    match call.number {
        libc::SYS_read | libc::SYS_write => descriptors::transfer_buffer(call).into(),
        libc::SYS_epoll_wait => net::wait_for_events(call).into(),
        libc::SYS_sendto => net::send_to(call).into(),
        libc::SYS_recvfrom => net::receive_from(call).into(),
        libc::SYS_futex => threads::handle_futex(call).into(),
        libc::SYS_sched_yield | request::ALLOCATION | request::ATOMIC_INSTRUCTION => ReturnValue(0),
        _ => handle_uncommon_call(call).into(),
    }
}

#[inline(never)]
fn handle_uncommon_call(call: &mut Call) -> CallResult {
    let handlers = [
        net::handle_call,
        descriptors::handle_call,
        devices::handle_call,
        fs::handle_call,
        threads::handle_call,
        time::handle_call,
        identity::handle_call,
        mappings::handle_call,
        instrument::handle_call,
        spinning::handle_call,
        failures::handle_call,
    ];
    let result = handlers.iter().find_map(|handle| handle(call));
    result.unwrap_or_else(|| match syscalls::Sysno::new(call.number as usize) {
        Some(name) => Err(call.reject(format_args!("the system call `{name}`"))),
        None => Err(call.reject(format_args!("system call {}", call.number))),
    })
}

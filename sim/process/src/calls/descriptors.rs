//! The calls that apply to any descriptor.

use std::rc::Rc;

use crate::call::{Call, CallResult, Errno};
use crate::descriptor::MAX_DESCRIPTORS;
use crate::sys::Buffer;

/// The status flags that `F_SETFL` can change.
const MUTABLE_FLAGS: i32 = libc::O_APPEND | libc::O_NONBLOCK | libc::O_NOATIME | libc::O_DIRECT;

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    let (process, descriptor) = (call.process, call.get_int(0));
    Some(match call.number {
        libc::SYS_readv | libc::SYS_writev => transfer_vector(call),
        libc::SYS_close => process.descriptors.close(process, descriptor).map(|()| 0),
        libc::SYS_dup => {
            (call.get_file(0)).and_then(|file| process.descriptors.insert(file, 0, false))
        }
        libc::SYS_dup2 | libc::SYS_dup3 => duplicate_onto(call),
        libc::SYS_fcntl => handle_fcntl(call),
        libc::SYS_ioctl => handle_ioctl(call),
        _ => return None,
    })
}

#[inline]
pub(super) fn transfer_buffer(call: &mut Call) -> CallResult {
    let [_, address, length, ..] = call.arguments;
    transfer(
        call,
        call.number == libc::SYS_write,
        &[Buffer { address, length }],
    )
}

fn transfer_vector(call: &mut Call) -> CallResult {
    let buffers = call
        .memory
        .read_buffers(call.arguments[1], call.get_int(2) as usize)?;
    transfer(call, call.number == libc::SYS_writev, &buffers)
}

#[inline]
fn transfer(call: &mut Call, is_write: bool, buffers: &[Buffer]) -> CallResult {
    let file = call.get_file(0)?;
    match (is_write, file.flags.get() & libc::O_ACCMODE) {
        (true, libc::O_RDONLY) | (false, libc::O_WRONLY) => Err(Errno(libc::EBADF)),
        (true, _) => file.object.write(call, &file, buffers),
        (false, _) => file.object.read(call, &file, buffers),
    }
}

fn duplicate_onto(call: &mut Call) -> CallResult {
    let (process, target, is_dup3) = (call.process, call.get_int(1), call.number == libc::SYS_dup3);
    let file = call.get_file(0)?;
    if target as usize >= MAX_DESCRIPTORS {
        return Err(Errno(libc::EBADF));
    }
    if target == call.get_int(0) {
        return if is_dup3 {
            Err(Errno(libc::EINVAL))
        } else {
            Ok(target as usize)
        };
    }
    process.descriptors.close(process, target).ok();
    let close_on_exec = is_dup3 && call.get_int(2) & libc::O_CLOEXEC != 0;
    process
        .descriptors
        .insert(file, target as usize, close_on_exec)
}

fn handle_fcntl(call: &mut Call) -> CallResult {
    let (descriptors, file) = (&call.process.descriptors, call.get_file(0)?);
    let (descriptor, command, argument) = (call.get_int(0), call.get_int(1), call.get_int(2));
    match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC if argument as usize >= MAX_DESCRIPTORS => {
            return Err(Errno(libc::EINVAL));
        }
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => {
            return descriptors.insert(
                Rc::clone(&file),
                argument as usize,
                command != libc::F_DUPFD,
            );
        }
        libc::F_GETFD => return descriptors.get_close_on_exec(descriptor).map(usize::from),
        libc::F_GETFL => return Ok(file.flags.get() as usize),
        libc::F_SETFD => {
            descriptors.set_close_on_exec(descriptor, argument & libc::FD_CLOEXEC != 0)?
        }
        libc::F_SETFL => {
            (file.flags).update(|flags| flags & !MUTABLE_FLAGS | argument & MUTABLE_FLAGS)
        }
        _ => return file.object.fcntl(call, &file, command),
    }
    Ok(0)
}

fn handle_ioctl(call: &mut Call) -> CallResult {
    let (file, request) = (call.get_file(0)?, call.arguments[1] as u32);
    match u64::from(request) {
        libc::FIONBIO => {
            let is_enabled = call.memory.read::<i32>(call.arguments[2])? != 0;
            let flag = if is_enabled { libc::O_NONBLOCK } else { 0 };
            file.flags.update(|flags| flags & !libc::O_NONBLOCK | flag);
        }
        request @ (libc::FIOCLEX | libc::FIONCLEX) => {
            (call.process.descriptors)
                .set_close_on_exec(call.get_int(0), request == libc::FIOCLEX)?;
        }
        libc::TCGETS | libc::TCGETS2 | libc::TIOCGWINSZ => return Err(Errno(libc::ENOTTY)),
        _ => return file.object.ioctl(call, &file, request),
    }
    Ok(0)
}

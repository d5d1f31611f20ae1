//! Anonymous memory mappings. A page is readable and writable unless `mprotect` makes it a guard.

use crate::call::{Call, CallResult, Errno};
use crate::fs;

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    let [address, length, ..] = call.arguments;
    Some(match call.number {
        libc::SYS_mmap => map_memory(call),
        libc::SYS_munmap => {
            fs::unmap_file(call, address, length);
            call.memory.unmap(address, length).map(|()| 0)
        }
        libc::SYS_madvise if call.get_int(2) == libc::MADV_DONTNEED => {
            call.memory.discard_anonymous(address, length).map(|()| 0)
        }
        libc::SYS_mprotect if call.get_int(2) & libc::PROT_EXEC != 0 => {
            Err(call.reject("executable memory"))
        }
        libc::SYS_mprotect => {
            let is_guard = call.get_int(2) == libc::PROT_NONE;
            match call.memory.set_guard(address, length, is_guard) {
                Err(_) if is_guard => Err(call.reject("a guard page outside a mapping")),
                _ => Ok(0),
            }
        }
        libc::SYS_madvise | libc::SYS_mlock | libc::SYS_munlock => Ok(0),
        _ => return None,
    })
}

fn map_memory(call: &mut Call) -> CallResult {
    let ([address, length, ..], flags) = (call.arguments, call.get_int(3));
    if length == 0 {
        Err(Errno(libc::EINVAL))
    } else if call.get_int(2) & libc::PROT_EXEC != 0 {
        Err(call.reject("executable memory"))
    } else if flags & libc::MAP_ANONYMOUS == 0 {
        let address = fs::map_file(call)?;
        call.memory.mark_file_backed(address);
        Ok(address)
    } else if flags & libc::MAP_FIXED != 0 {
        fs::unmap_file(call, address, length);
        call.memory.map_fixed(address, length)
    } else {
        call.memory.map(length)
    }
}

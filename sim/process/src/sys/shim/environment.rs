//! The process's own environment variables. As in glibc, a replaced string is never freed.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use super::{get_process, heap, set_errno};

/// Returns the slot of `environ` that holds the variable `name`, or else its terminating null slot.
unsafe fn find_slot(name: &[u8]) -> *mut *mut c_char {
    let mut slot = (*get_process()).environ;
    while !(*slot).is_null() {
        let entry = CStr::from_ptr(*slot).to_bytes();
        if let Some([b'=', ..]) = entry.strip_prefix(name) {
            break;
        }
        slot = slot.add(1);
    }
    slot
}

unsafe fn parse_name<'a>(name: *const c_char) -> Option<&'a [u8]> {
    let name = CStr::from_ptr(name).to_bytes();
    if name.is_empty() || name.contains(&b'=') {
        set_errno(libc::EINVAL);
        return None;
    }
    Some(name)
}

pub(super) unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    let name = CStr::from_ptr(name).to_bytes();
    let entry = *find_slot(name);
    match entry.is_null() {
        true => null_mut(),
        false => entry.add(name.len() + 1),
    }
}

pub(super) unsafe extern "C" fn setenv(
    name: *const c_char,
    value: *const c_char,
    overwrite: c_int,
) -> c_int {
    let Some(name_bytes) = parse_name(name) else {
        return -1;
    };
    let length = name_bytes.len() + libc::strlen(value) + 2;
    let entry = heap::malloc(length).cast::<c_char>();
    if entry.is_null() {
        return -1;
    }
    libc::snprintf(entry, length, c"%s=%s".as_ptr(), name, value);
    let (environ, slot) = (&raw mut (*get_process()).environ, find_slot(name_bytes));
    if (*slot).is_null() {
        let count = slot.offset_from_unsigned(*environ);
        let grown = heap::realloc((*environ).cast(), (count + 2) * size_of::<usize>());
        if grown.is_null() {
            return -1;
        }
        *environ = grown.cast();
        (*environ)
            .add(count)
            .cast::<[_; 2]>()
            .write([entry, null_mut()]);
    } else if overwrite != 0 {
        *slot = entry;
    }
    0
}

pub(super) unsafe extern "C" fn unsetenv(name: *const c_char) -> c_int {
    let Some(name) = parse_name(name) else {
        return -1;
    };
    let mut slot = find_slot(name);
    while !(*slot).is_null() {
        *slot = *slot.add(1);
        slot = slot.add(1);
    }
    0
}

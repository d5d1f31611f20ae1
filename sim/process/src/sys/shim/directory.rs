//! Directory streams and `realpath`, which allocate on the caller's heap.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

use super::{convert_result, heap};
use crate::sys::context::call_host;

const BUFFER_SIZE: usize = 8192;

#[repr(C)]
pub(super) struct DirectoryStream {
    descriptor: usize,
    position: usize,
    length: usize,
    buffer: [u8; BUFFER_SIZE],
    /// A caller may read a whole `dirent64` from the last, shorter record.
    slack: libc::dirent64,
}

pub(super) unsafe extern "C" fn fdopendir(descriptor: c_int) -> *mut DirectoryStream {
    let stream = heap::calloc(1, size_of::<DirectoryStream>()).cast::<DirectoryStream>();
    if !stream.is_null() {
        (*stream).descriptor = descriptor as usize;
    }
    stream
}

pub(super) unsafe extern "C" fn opendir(path: usize) -> *mut DirectoryStream {
    let flags = libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC;
    let arguments = [libc::AT_FDCWD as usize, path, flags as usize];
    match convert_result(call_host(libc::SYS_openat, arguments)) {
        -1 => null_mut(),
        descriptor => fdopendir(descriptor as c_int),
    }
}

pub(super) unsafe extern "C" fn readdir(stream: *mut DirectoryStream) -> *mut libc::dirent64 {
    let buffer = (&raw mut (*stream).buffer).cast::<u8>();
    if (*stream).position >= (*stream).length {
        let arguments = [(*stream).descriptor, buffer.addr(), BUFFER_SIZE];
        let result = call_host(libc::SYS_getdents64, arguments);
        // POSIX treats a directory that has been removed as empty.
        if result == -libc::ENOENT as isize || convert_result(result) <= 0 {
            return null_mut();
        }
        ((*stream).position, (*stream).length) = (0, result as usize);
    }
    let entry = buffer.add((*stream).position).cast::<libc::dirent64>();
    (*stream).position += usize::from((*entry).d_reclen);
    entry
}

pub(super) unsafe extern "C" fn rewinddir(stream: *mut DirectoryStream) {
    (*stream).length = 0;
    call_host(
        libc::SYS_lseek,
        [(*stream).descriptor, 0, libc::SEEK_SET as usize],
    );
}

pub(super) unsafe extern "C" fn dirfd(stream: *mut DirectoryStream) -> c_int {
    (*stream).descriptor as c_int
}

pub(super) unsafe extern "C" fn closedir(stream: *mut DirectoryStream) -> c_int {
    let descriptor = (*stream).descriptor;
    heap::free(stream.cast());
    convert_result(call_host(libc::SYS_close, [descriptor])) as c_int
}

pub(super) unsafe extern "C" fn realpath(path: *const c_char, result: *mut c_char) -> *mut c_char {
    if !result.is_null() {
        return libc::realpath(path, result);
    }
    let buffer = heap::malloc(libc::PATH_MAX as usize).cast::<c_char>();
    if buffer.is_null() || libc::realpath(path, buffer).is_null() {
        heap::free(buffer.cast());
        return null_mut();
    }
    buffer
}

pub(super) unsafe extern "C" fn getcwd(buffer: *mut c_char, size: usize) -> *mut c_char {
    if buffer.is_null() {
        return realpath(c".".as_ptr(), null_mut());
    }
    match convert_result(call_host(libc::SYS_getcwd, [buffer.addr(), size])) {
        -1 => null_mut(),
        _ => buffer,
    }
}

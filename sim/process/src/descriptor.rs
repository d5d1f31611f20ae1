//! File descriptors: the table, the open files that it refers to, and the trait of their objects.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::call::{Call, CallResult, Errno};
use crate::process::Process;
use crate::scheduler::WaitQueue;
use crate::sys::Buffer;

/// The limit on open descriptors, as `getrlimit` reports it.
pub(crate) const MAX_DESCRIPTORS: usize = 65_536;

/// An object that a descriptor can refer to: a file, a directory, a socket, an epoll instance.
///
/// The generic calls (`read`, `readv`, `write`, `writev`, `close`, `dup`, `fcntl`, `ioctl`) reach it
/// through this trait. A module handles its other calls itself, with [`OpenFile::downcast`].
pub(crate) trait FileObject: Any {
    /// Names the object in reports, such as "TCP connection to server-0:80".
    fn describe(&self) -> String;

    /// Returns the `S_IF*` bits that `fstat` reports.
    fn get_file_type(&self) -> u32;

    /// Implements `read` and `readv`. `file` is the open file that holds `self`.
    fn read(&self, _call: &mut Call, _file: &OpenFile, _buffers: &[Buffer]) -> CallResult {
        Err(Errno(libc::EINVAL))
    }

    /// Implements `write` and `writev`.
    fn write(&self, _call: &mut Call, _file: &OpenFile, _buffers: &[Buffer]) -> CallResult {
        Err(Errno(libc::EINVAL))
    }

    /// Implements the `fcntl` commands other than `F_DUPFD*`, `F_[GS]ETFD` and `F_[GS]ETFL`.
    fn fcntl(&self, call: &mut Call, _file: &OpenFile, command: i32) -> CallResult {
        Err(call.reject(format_args!("fcntl({command}) on {}", self.describe())))
    }

    /// Implements the `ioctl` requests other than `FIONBIO`, `FIOCLEX`, `FIONCLEX` and those of
    /// terminals.
    fn ioctl(&self, call: &mut Call, _file: &OpenFile, request: u32) -> CallResult {
        Err(call.reject(format_args!("ioctl({request:#x}) on {}", self.describe())))
    }

    /// Returns the `EPOLL*` bits that are set now. The `POLL*` bits have the same values.
    fn get_readiness(&self) -> u32 {
        (libc::EPOLLIN | libc::EPOLLOUT) as u32
    }

    /// Returns the queue that is woken when readiness may have changed. `None` means that the
    /// object is always ready, like a regular file, which `epoll_ctl` rejects with `EPERM`.
    fn get_wait_queue(&self) -> Option<&WaitQueue> {
        None
    }

    /// Called when the last descriptor of the open file is closed. A crash does not call it.
    fn close(&self, _process: &Process) {}
}

/// An open file description: what `dup` shares between descriptors.
pub(crate) struct OpenFile<T: ?Sized = dyn FileObject> {
    /// The access mode and the status flags, as `F_GETFL` returns them.
    pub flags: Cell<i32>,
    descriptor_count: Cell<u32>,
    pub object: T,
}

impl OpenFile {
    #[inline]
    pub fn is_nonblocking(&self) -> bool {
        self.flags.get() & libc::O_NONBLOCK != 0
    }

    /// Returns the object if it is a `T`.
    #[inline]
    pub fn downcast<T: FileObject>(&self) -> Option<&T> {
        (&self.object as &dyn Any).downcast_ref()
    }
}

struct Entry {
    file: Rc<OpenFile>,
    close_on_exec: bool,
}

/// The open descriptors of one process.
#[derive(Default)]
pub(crate) struct DescriptorTable {
    entries: RefCell<Vec<Option<Entry>>>,
}

impl DescriptorTable {
    /// Opens the lowest free descriptor on `object`. `flags` holds the access mode, the status
    /// flags and `O_CLOEXEC`.
    pub fn open(&self, object: impl FileObject, flags: i32) -> CallResult {
        let file = Rc::new(OpenFile {
            flags: Cell::new(flags & !libc::O_CLOEXEC),
            descriptor_count: Cell::new(0),
            object,
        });
        self.insert(file, 0, flags & libc::O_CLOEXEC != 0)
    }

    /// Makes the lowest free descriptor from `minimum` on refer to `file`.
    pub fn insert(&self, file: Rc<OpenFile>, minimum: usize, close_on_exec: bool) -> CallResult {
        let mut entries = self.entries.borrow_mut();
        let is_free = |index: &usize| entries.get(*index).is_none_or(Option::is_none);
        let descriptor = (minimum..MAX_DESCRIPTORS).find(is_free);
        let descriptor = descriptor.ok_or(Errno(libc::EMFILE))?;
        if descriptor >= entries.len() {
            entries.resize_with(descriptor + 1, || None);
        }
        file.descriptor_count.update(|count| count + 1);
        entries[descriptor] = Some(Entry {
            file,
            close_on_exec,
        });
        Ok(descriptor)
    }

    /// Returns the open file of `descriptor`, or `EBADF`.
    #[inline]
    pub fn get(&self, descriptor: i32) -> CallResult<Rc<OpenFile>> {
        self.with_entry(descriptor, |entry| Rc::clone(&entry.file))
    }

    pub fn get_close_on_exec(&self, descriptor: i32) -> CallResult<bool> {
        self.with_entry(descriptor, |entry| entry.close_on_exec)
    }

    pub fn set_close_on_exec(&self, descriptor: i32, close_on_exec: bool) -> CallResult<()> {
        self.with_entry(descriptor, |entry| entry.close_on_exec = close_on_exec)
    }

    pub fn close(&self, process: &Process, descriptor: i32) -> CallResult<()> {
        let file = self.get(descriptor)?;
        self.entries.borrow_mut()[descriptor as usize] = None;
        file.descriptor_count.update(|count| count - 1);
        if file.descriptor_count.get() == 0 {
            file.object.close(process);
        }
        Ok(())
    }

    /// Closes every descriptor, as the operating system does when a process exits.
    pub fn close_all(&self, process: &Process) {
        let entry_count = self.entries.borrow().len();
        for descriptor in 0..entry_count {
            self.close(process, descriptor as i32).ok();
        }
    }

    #[inline]
    fn with_entry<T>(&self, descriptor: i32, visit: impl FnOnce(&mut Entry) -> T) -> CallResult<T> {
        match self.entries.borrow_mut().get_mut(descriptor as usize) {
            Some(Some(entry)) => Ok(visit(entry)),
            _ => Err(Errno(libc::EBADF)),
        }
    }
}

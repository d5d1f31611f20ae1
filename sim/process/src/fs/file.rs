//! An open file or directory, and the reads and writes through it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use seedfall_contract::observation::lifecycle::DiskErrorKind;
use seedfall_kernel::DiskError;
use seedfall_kernel::fs::{ErrorCursor, InodeId, InodeKind, SyncTicket};

use super::lock;
use super::mapping::refresh_mappings;
use super::state::{
    CHANGE_LATENCY, FILE_RESIZED, FILE_WRITTEN, get_disk, record_change, with_file_system,
};
use crate::call::{Call, CallError, CallResult, Errno};
use crate::descriptor::{FileObject, OpenFile};
use crate::process::Process;
use crate::scheduler::WaitReason;
use crate::sys::Buffer;

/// The most that one call transfers on Linux.
const MAX_TRANSFER_BYTES: usize = 0x7fff_f000;

pub(super) struct DiskFile {
    /// Identifies the open file description, as the owner of locks.
    pub id: u64,
    pub inode: InodeId,
    pub kind: InodeKind,
    /// The file offset or, for a directory, an index into `listing`.
    pub position: Cell<u64>,
    /// The names that a directory had when it was last read from position 0.
    pub listing: RefCell<Vec<Vec<u8>>>,
    error_cursor: Cell<ErrorCursor>,
}

impl DiskFile {
    pub fn new(call: &Call, inode: InodeId, kind: InodeKind) -> DiskFile {
        let last_id = &call.process.file_system.last_description_id;
        last_id.update(|id| id + 1);
        DiskFile {
            id: last_id.get(),
            inode,
            kind,
            position: Cell::new(0),
            listing: RefCell::default(),
            error_cursor: Cell::new(with_file_system(call, |fs| fs.create_error_cursor(inode))),
        }
    }

    pub fn get_length(&self, call: &Call) -> CallResult<u64> {
        Ok(with_file_system(call, |fs| fs.get_length(self.inode))?)
    }

    /// Reads at `offset` or, if that is `None`, at the file position, which then advances.
    pub fn read_buffers(
        &self,
        call: &mut Call,
        flags: i32,
        buffers: &[Buffer],
        offset: Option<u64>,
    ) -> CallResult {
        if !is_readable(flags) {
            return Err(Errno(libc::EBADF));
        }
        let start = offset.unwrap_or(self.position.get());
        let (disk, mut count) = (get_disk(call), 0);
        for buffer in buffers {
            let length = buffer.length.min(MAX_TRANSFER_BYTES - count);
            let target = call.memory.get_bytes_mut(buffer.address, length)?;
            count += disk.read_at(self.inode, start + count as u64, target)?;
        }
        if offset.is_none() {
            self.position.set(start + count as u64);
        }
        Ok(count)
    }

    /// Writes at `offset` or, if that is `None`, at the file position, which then advances. With
    /// `O_APPEND` in `flags` it writes at the end in either case, as Linux does.
    pub fn write_buffers(
        &self,
        call: &mut Call,
        flags: i32,
        buffers: &[Buffer],
        offset: Option<u64>,
    ) -> CallResult {
        if call.progress > 0 {
            return self.finish_sync(call).map(|()| call.progress);
        }
        if !is_writable(flags) {
            return Err(Errno(libc::EBADF));
        }
        let start = match flags & libc::O_APPEND {
            0 => offset.unwrap_or(self.position.get()),
            _ => self.get_length(call)?,
        };
        let mut bytes = Vec::new();
        call.memory.gather(buffers, 0, MAX_TRANSFER_BYTES, |part| {
            bytes.extend_from_slice(part)
        })?;
        let count = write_file(call, self.inode, start, &bytes)?;
        if offset.is_none() && count > 0 {
            self.position.set(start + count as u64);
        }
        self.complete_write(call, flags, count)
    }

    /// Returns `count`, the number of bytes written, but first syncs them if `flags` asks for it.
    pub fn complete_write(&self, call: &mut Call, flags: i32, count: usize) -> CallResult {
        // `O_SYNC` includes the bit of `O_DSYNC`.
        if flags & libc::O_DSYNC == 0 || count == 0 {
            return Ok(count);
        }
        call.progress = count;
        let ticket = with_file_system(call, |fs| fs.begin_sync(self.inode));
        Err(start_sync(call, ticket))
    }

    /// Returns the result of the sync that an earlier attempt of `call` started.
    pub fn finish_sync(&self, call: &mut Call) -> CallResult<()> {
        // A failure is recorded on the inode, where each description finds it once.
        let _device_result = wait_for_sync(call)?;
        let mut cursor = self.error_cursor.get();
        let result = with_file_system(call, |fs| fs.check_sync_error(self.inode, &mut cursor));
        self.error_cursor.set(cursor);
        if result.is_err() {
            refresh_mappings(call, self.inode, 0..self.get_length(call).unwrap_or(0))?;
        }
        Ok(result?)
    }
}

impl FileObject for DiskFile {
    fn describe(&self) -> String {
        match self.kind {
            InodeKind::Directory => "a directory".to_owned(),
            _ => "a file".to_owned(),
        }
    }

    fn get_file_type(&self) -> u32 {
        get_file_type(self.kind)
    }

    fn read(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        self.read_buffers(call, file.flags.get(), buffers, None)
    }

    fn write(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        self.write_buffers(call, file.flags.get(), buffers, None)
    }

    fn fcntl(&self, call: &mut Call, file: &OpenFile, command: i32) -> CallResult {
        lock::lock_range(call, self, file.flags.get(), command)
    }

    fn ioctl(&self, call: &mut Call, _: &OpenFile, request: u32) -> CallResult {
        match request.into() {
            libc::FIONREAD if self.kind == InodeKind::File => {
                let remaining = self.get_length(call)?.wrapping_sub(self.position.get());
                call.memory
                    .write(call.arguments[2], remaining as i32)
                    .map(|()| 0)
            }
            libc::FICLONE => Err(Errno(libc::EOPNOTSUPP)),
            _ => Err(call.reject(format_args!("ioctl({request:#x}) on a file"))),
        }
    }

    fn close(&self, process: &Process) {
        let state = &process.file_system;
        state
            .locks
            .borrow_mut()
            .release_description(self.inode, self.id);
        process.wake_all(&state.lock_waiters);
        let disk = process.context.get_raw_disk();
        disk.with_file_system(|fs| fs.namespace.close_inode(self.inode));
    }
}

/// Returns the `S_IF*` bits of `kind`.
pub(super) fn get_file_type(kind: InodeKind) -> u32 {
    match kind {
        InodeKind::File => libc::S_IFREG,
        InodeKind::Directory => libc::S_IFDIR,
        InodeKind::Symlink => libc::S_IFLNK,
    }
}

pub(super) fn is_readable(flags: i32) -> bool {
    flags & libc::O_PATH == 0 && matches!(flags & libc::O_ACCMODE, libc::O_RDONLY | libc::O_RDWR)
}

pub(super) fn is_writable(flags: i32) -> bool {
    matches!(flags & libc::O_ACCMODE, libc::O_WRONLY | libc::O_RDWR)
}

/// A descriptor that is open on a [`DiskFile`].
pub(super) struct FileHandle(Rc<OpenFile>);

impl FileHandle {
    /// Looks up the descriptor in argument `index`. If it is a socket, a pipe or the like, the
    /// call fails with `errno`.
    pub fn from_argument(call: &Call, index: usize, errno: i32) -> CallResult<FileHandle> {
        let file = call.get_file(index)?;
        match file.downcast::<DiskFile>() {
            None => Err(Errno(errno)),
            Some(_) if file.flags.get() & libc::O_PATH != 0 => Err(Errno(libc::EBADF)),
            Some(_) => Ok(FileHandle(file)),
        }
    }

    pub fn get_flags(&self) -> i32 {
        self.0.flags.get()
    }
}

impl std::ops::Deref for FileHandle {
    type Target = DiskFile;

    fn deref(&self) -> &DiskFile {
        self.0.downcast().expect("from_argument checked the type")
    }
}

/// Writes `bytes`, or under a `short-write` fault a prefix of them, and returns the count.
pub(super) fn write_file(call: &mut Call, inode: InodeId, offset: u64, bytes: &[u8]) -> CallResult {
    if bytes.is_empty() {
        return Ok(0);
    }
    let result = get_disk(call).write_at(inode, offset, bytes);
    // A failed write takes time too, so that a fault can end between it and the next.
    let count = result.inspect_err(|_| call.add_latency(CHANGE_LATENCY))?;
    if count < bytes.len() {
        super::publish_disk_error(call.process, call.thread, DiskErrorKind::ShortWrite);
    }
    call.process.context.probe(FILE_WRITTEN);
    record_change(call, inode);
    refresh_mappings(call, inode, offset..offset + count as u64)?;
    Ok(count)
}

pub(super) fn resize_file(call: &mut Call, inode: InodeId, length: u64) -> CallResult<()> {
    let previous_length = with_file_system(call, |fs| fs.get_length(inode))?;
    get_disk(call).set_length(inode, length)?;
    if length != previous_length {
        call.process.context.probe(FILE_RESIZED);
    }
    record_change(call, inode);
    refresh_mappings(call, inode, length..previous_length)
}

/// Queues `ticket` on the disk and blocks. Return the result as `Err`.
pub(super) fn start_sync(call: &mut Call, ticket: SyncTicket) -> CallError {
    let disk = get_disk(call);
    call.block_on_sync(|token| disk.request_sync(ticket, token))
}

/// Returns the device's result of the sync, or blocks again if the thread was woken early.
pub(super) fn wait_for_sync(call: &mut Call) -> CallResult<Result<(), DiskError>> {
    let result = call.take_sync_result();
    result.ok_or_else(|| call.block(WaitReason::Sync))
}

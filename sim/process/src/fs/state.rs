//! What a process keeps about the file system, and its access to the disk.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use seedfall_kernel::fs::{FileSystem, FsError, InodeId, Namespace};
use seedfall_kernel::{Host, Probe, RawDisk};

use super::lock_table::LockTable;
use crate::call::{Call, CallError, CallResult, Errno};
use crate::scheduler::WaitQueue;

pub(super) const FILE_WRITTEN: &str = "file-written";
pub(super) const FILE_RESIZED: &str = "file-resized";
const FILE_CREATED: &str = "file-created";

/// The probes that the handlers hit.
pub(crate) const PROBES: &[Probe] = &[
    Probe::new(FILE_WRITTEN, "A process wrote to a file"),
    Probe::new(FILE_RESIZED, "A process set the length of a file"),
    Probe::new(
        FILE_CREATED,
        "A process created a file, a directory or a symbolic link",
    ),
];

/// The directory, below the root, in which every process starts.
const INITIAL_DIRECTORY: &[u8] = b"data";

/// How long a call that changes the disk takes, so that a crash can fall between two of them.
pub(super) const CHANGE_LATENCY: Duration = Duration::from_micros(1);

/// A range of memory that is kept equal to a range of a file.
#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub address: usize,
    pub length: usize,
    pub inode: InodeId,
    pub offset: u64,
    /// Whether stores to the memory change the file.
    pub is_writable: bool,
}

impl Mapping {
    pub fn get_file_range(&self) -> Range<u64> {
        self.offset..self.offset + self.length as u64
    }

    pub fn overlaps_memory(&self, address: usize, length: usize) -> bool {
        self.address < address.saturating_add(length) && address < self.address + self.length
    }
}

/// The file system's state in one process. A crash drops it.
pub(crate) struct FileSystemState {
    /// `None` until the first call that needs it, so that a process without files pays nothing.
    pub(super) working_directory: Cell<Option<InodeId>>,
    pub(super) umask: Cell<u32>,
    pub(super) locks: RefCell<LockTable>,
    /// Woken whenever a lock is released or downgraded.
    pub(super) lock_waiters: WaitQueue,
    pub(super) mappings: RefCell<Vec<Mapping>>,
    pub(super) last_description_id: Cell<u64>,
}

impl Default for FileSystemState {
    fn default() -> FileSystemState {
        FileSystemState {
            working_directory: Cell::new(None),
            umask: Cell::new(0o022),
            locks: RefCell::default(),
            lock_waiters: WaitQueue::default(),
            mappings: RefCell::default(),
            last_description_id: Cell::new(0),
        }
    }
}

impl FileSystemState {
    /// Returns the working directory. The first call prepares the disk for a new process.
    pub(super) fn get_working_directory(&self, host: &Host) -> CallResult<InodeId> {
        if let Some(directory) = self.working_directory.get() {
            return Ok(directory);
        }
        let directory = host.get_raw_disk().with_file_system(|fs| {
            let namespace = &mut fs.namespace;
            namespace.close_all_inodes();
            namespace.install_directory(b"tmp", 0o1777)?;
            let directory = namespace.install_directory(INITIAL_DIRECTORY, 0o755)?;
            namespace.open_inode(directory).map(|()| directory)
        })?;
        self.working_directory.set(Some(directory));
        Ok(directory)
    }
}

impl From<FsError> for CallError {
    fn from(error: FsError) -> CallError {
        Errno(match error {
            FsError::NotFound => libc::ENOENT,
            FsError::AlreadyExists => libc::EEXIST,
            FsError::NotADirectory => libc::ENOTDIR,
            FsError::IsADirectory => libc::EISDIR,
            FsError::DirectoryNotEmpty => libc::ENOTEMPTY,
            FsError::InvalidArgument => libc::EINVAL,
            FsError::NotPermitted => libc::EPERM,
            FsError::FileTooLarge => libc::EFBIG,
            FsError::NoSpace => libc::ENOSPC,
            FsError::Io => libc::EIO,
        })
    }
}

pub(super) fn get_disk<'a>(call: &Call<'a>) -> RawDisk<'a> {
    call.process.context.get_raw_disk()
}

/// Runs `action`, which must not use the kernel in any other way.
pub(super) fn with_file_system<T>(call: &Call, action: impl FnOnce(&mut FileSystem) -> T) -> T {
    get_disk(call).with_file_system(action)
}

pub(super) fn with_namespace<T>(call: &Call, action: impl FnOnce(&mut Namespace) -> T) -> T {
    with_file_system(call, |fs| action(&mut fs.namespace))
}

/// Sets the modification time of `inode`, and charges the call for having changed the disk.
pub(super) fn record_change(call: &mut Call, inode: InodeId) {
    call.add_latency(CHANGE_LATENCY);
    let now_nanos = get_wall_nanos(call);
    with_namespace(call, |namespace| {
        if let Ok(attributes) = namespace.get_attributes_mut(inode) {
            attributes.modified_nanos = now_nanos;
        }
    });
}

pub(super) fn get_wall_nanos(call: &Call) -> i64 {
    (call.process.context.wall_time().0 as i64).saturating_mul(1000)
}

/// Gives the new `inode` in `directory` its permissions and timestamps.
pub(super) fn initialize_inode(
    call: &mut Call,
    directory: InodeId,
    inode: InodeId,
    mode: u32,
) -> CallResult<()> {
    with_namespace(call, |namespace| {
        namespace.get_attributes_mut(inode).map(|it| it.mode = mode)
    })?;
    record_change(call, inode);
    record_change(call, directory);
    get_disk(call).report_change(inode, |path| format!("creates {path}"));
    call.process.context.probe(FILE_CREATED);
    Ok(())
}

/// Returns the permission bits of `mode` that the process's umask allows.
pub(super) fn apply_umask(call: &Call, mode: i32) -> u32 {
    mode as u32 & 0o7777 & !call.process.file_system.umask.get()
}

//! Path resolution, as `path_resolution(7)` describes it.

use seedfall_kernel::fs::{FsError, InodeId, InodeKind, Namespace};

use super::file::DiskFile;
use super::state::with_namespace;
use crate::call::{Call, CallResult, Errno};

const MAX_NAME_BYTES: usize = 255;
const MAX_SYMLINK_COUNT: u32 = 40;

/// A path in the process's memory, and the descriptor of the directory that it is relative to.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    directory: i32,
    address: usize,
}

impl PathArgument {
    pub fn new(directory: i32, address: usize) -> PathArgument {
        PathArgument { directory, address }
    }

    /// With `AT_EMPTY_PATH`, this refers to the file that `descriptor` is open on.
    pub fn from_descriptor(descriptor: i32) -> PathArgument {
        // `AT_FDCWD` is not a descriptor, so it must give `EBADF` like any negative number.
        PathArgument::new(descriptor.max(-1), 0)
    }

    pub fn is_null(self) -> bool {
        self.address == 0
    }

    /// Returns the descriptor, if the argument refers to it and not to a path below it.
    pub fn get_descriptor(self, call: &Call, flags: i32) -> CallResult<Option<i32>> {
        let is_descriptor = flags & libc::AT_EMPTY_PATH != 0
            && (self.is_null() || call.memory.get_string(self.address)?.is_empty());
        Ok(is_descriptor.then_some(self.directory))
    }

    /// Resolves every component but the last.
    pub fn resolve_parent(self, call: &Call) -> CallResult<Location> {
        let path = read_path(call, self.address)?;
        let start = match path.starts_with(b"/") {
            true => get_directory_inode(call, libc::AT_FDCWD)?,
            false => get_directory_inode(call, self.directory)?,
        };
        with_namespace(call, |namespace| walk_to_parent(namespace, start, path, 0))
    }

    /// Resolves the whole path. `flags` may hold `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub fn resolve_inode(self, call: &Call, flags: i32) -> CallResult<InodeId> {
        if let Some(descriptor) = self.get_descriptor(call, flags)? {
            return get_directory_inode(call, descriptor);
        }
        let location = self.resolve_parent(call)?;
        let follows_symlink = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        with_namespace(call, |namespace| {
            location.resolve_inode(namespace, follows_symlink)
        })
    }
}

/// The last component of a path, and the directory that holds it.
pub(super) struct Location {
    pub directory: InodeId,
    /// Empty for the root.
    pub name: Vec<u8>,
    pub has_trailing_slash: bool,
    /// The number of symbolic links followed so far.
    symlink_count: u32,
}

impl Location {
    /// Returns whether the name can be a directory entry, unlike `.`, `..` and the root.
    pub fn is_entry(&self) -> bool {
        !matches!(self.name.as_slice(), b"" | b"." | b"..")
    }

    /// Returns the inode of the last component, without following it, or `None` if it is vacant.
    pub fn look_up(&self, namespace: &Namespace) -> CallResult<Option<InodeId>> {
        match self.name.as_slice() {
            b"" | b"." => Ok(Some(self.directory)),
            b".." => Ok(Some(namespace.get_parent(self.directory)?)),
            name if name.len() > MAX_NAME_BYTES => Err(Errno(libc::ENAMETOOLONG)),
            name => match namespace.look_up(self.directory, name) {
                Err(FsError::NotFound) => Ok(None),
                result => Ok(Some(result?)),
            },
        }
    }

    /// If the last component is a symbolic link, moves to its target and returns `true`.
    pub fn follow_symlink(&mut self, namespace: &Namespace) -> CallResult<bool> {
        let inode = self.look_up(namespace)?;
        let Some(target) = inode.and_then(|inode| namespace.read_symlink(inode).ok()) else {
            return Ok(false);
        };
        if self.symlink_count >= MAX_SYMLINK_COUNT {
            return Err(Errno(libc::ELOOP));
        }
        let had_trailing_slash = self.has_trailing_slash;
        *self = walk_to_parent(namespace, self.directory, target, self.symlink_count + 1)?;
        self.has_trailing_slash |= had_trailing_slash;
        Ok(true)
    }

    pub fn resolve_inode(
        mut self,
        namespace: &Namespace,
        follows_symlink: bool,
    ) -> CallResult<InodeId> {
        self.resolve_in_place(namespace, follows_symlink)
    }

    fn resolve_in_place(
        &mut self,
        namespace: &Namespace,
        follows_symlink: bool,
    ) -> CallResult<InodeId> {
        while (follows_symlink || self.has_trailing_slash) && self.follow_symlink(namespace)? {}
        let inode = self.look_up(namespace)?.ok_or(Errno(libc::ENOENT))?;
        match namespace.get_kind(inode)? {
            InodeKind::File if self.has_trailing_slash => Err(Errno(libc::ENOTDIR)),
            _ => Ok(inode),
        }
    }

    /// Returns how a trace refers to this location.
    pub fn describe(&self, namespace: &Namespace) -> String {
        namespace.describe_entry(self.directory, &self.name)
    }
}

/// Returns the non-empty path at `address`.
pub(super) fn read_path<'a>(call: &'a Call, address: usize) -> CallResult<&'a [u8]> {
    match call.memory.get_string(address)? {
        [] => Err(Errno(libc::ENOENT)),
        path if path.len() >= libc::PATH_MAX as usize => Err(Errno(libc::ENAMETOOLONG)),
        path => Ok(path),
    }
}

fn get_directory_inode(call: &Call, descriptor: i32) -> CallResult<InodeId> {
    let process = call.process;
    if descriptor == libc::AT_FDCWD {
        return process.file_system.get_working_directory(&process.context);
    }
    let file = process.descriptors.get(descriptor)?;
    let inode = file.downcast::<DiskFile>().map(|file| file.inode);
    inode.ok_or(Errno(libc::ENOTDIR))
}

fn walk_to_parent(
    namespace: &Namespace,
    start: InodeId,
    path: &[u8],
    symlink_count: u32,
) -> CallResult<Location> {
    let directory = if path.starts_with(b"/") {
        InodeId::ROOT
    } else {
        start
    };
    if namespace.get_kind(directory)? != InodeKind::Directory {
        return Err(Errno(libc::ENOTDIR));
    }
    let mut location = Location {
        directory,
        name: Vec::new(),
        has_trailing_slash: true,
        symlink_count,
    };
    for name in path
        .split(|byte| *byte == b'/')
        .filter(|name| !name.is_empty())
    {
        location.directory = location.resolve_in_place(namespace, true)?;
        name.clone_into(&mut location.name);
    }
    location.has_trailing_slash = path.ends_with(b"/");
    Ok(location)
}

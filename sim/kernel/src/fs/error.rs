//! The errors of file system operations.

/// Why an operation failed. Each variant corresponds to one `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FsError {
    /// `ENOENT`: the name does not exist, or the inode has been freed.
    #[error("no such file or directory")]
    NotFound,
    /// `EEXIST`
    #[error("file exists")]
    AlreadyExists,
    /// `ENOTDIR`
    #[error("not a directory")]
    NotADirectory,
    /// `EISDIR`
    #[error("is a directory")]
    IsADirectory,
    /// `ENOTEMPTY`
    #[error("directory not empty")]
    DirectoryNotEmpty,
    /// `EINVAL`
    #[error("invalid argument")]
    InvalidArgument,
    /// `EPERM`: a hard link to a directory.
    #[error("operation not permitted")]
    NotPermitted,
    /// `EFBIG`: the length would exceed the maximum.
    #[error("file too large")]
    FileTooLarge,
    /// `ENOSPC`
    #[error("no space left on device")]
    NoSpace,
    /// `EIO`: a writeback or a read failed.
    #[error("input/output error")]
    Io,
}

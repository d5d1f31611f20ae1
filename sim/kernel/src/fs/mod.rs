//! One machine's file system: a tree of inodes, a page cache, and the disk behind it.
//!
//! Every change is visible at once and survives the process. It is certain to survive a power loss
//! only once a sync that began after it has succeeded. `docs/disk.md` lists the possible states.
//!
//! This module has no notion of time, processes or faults. Its caller decides when a sync ends and
//! whether it fails.

mod change;
mod config;
mod crash;
mod disk_state;
mod error;
mod error_sequence;
mod file;
mod file_system;
mod image;
mod inode;
mod journal;
mod loss;
mod namespace;
mod sparse;
#[cfg(test)]
mod tests;
mod writeback;

pub use self::config::{DiskModel, FsConfig};
pub use self::disk_state::{DiskState, UnsyncedChanges};
pub use self::error::FsError;
pub use self::error_sequence::ErrorCursor;
pub use self::file_system::{FileSystem, MAX_FILE_BYTES, SyncTicket};
pub use self::image::{DiskImage, ImageContents, ImageEntry};
pub use self::inode::{Attributes, InodeId, InodeKind, Metadata};
pub use self::loss::{Corruption, Loss};
pub use self::namespace::Namespace;

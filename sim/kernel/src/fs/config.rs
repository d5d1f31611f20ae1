//! The parameters of a file system.

/// Which states a power loss or a failed sync can leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskModel {
    /// Those that ext4, XFS or btrfs can leave with default mount options.
    Linux,
    /// Also garbage in an unsynced tail, a tear inside a sector, and a synced file with no name.
    Posix,
}

/// The parameters of a file system.
#[derive(Clone, Copy, Debug)]
pub struct FsConfig {
    /// The durability model.
    pub model: DiskModel,
    /// The aligned unit that the disk writes atomically. At least 1.
    pub sector_bytes: u64,
}

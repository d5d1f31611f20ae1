//! Events that the simulator reports for every system.

/// The node's process stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessStopped {
    /// Whether its machine lost power, and so may have lost unsynced writes.
    pub power_lost: bool,
}

/// Synced bytes on the node's disk were corrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DiskCorrupted;

/// The run completed its final phase. Nodes report their final state after this event.
///
/// A run that ends early has no such event. Its `node` is meaningless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RunFinished;

/// A system call of an unmodified program failed, or was cut short, because of a disk fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DiskErrorReturned {
    /// The cause.
    pub kind: DiskErrorKind,
    /// The client whose request the calling thread was running, if it was running one.
    pub client: Option<crate::NodeId>,
}

/// The cause of a [`DiskErrorReturned`], in increasing order of the damage that it can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DiskErrorKind {
    /// A read failed with `EIO`.
    ReadError,
    /// A write returned a count below its length. A correct program retries the rest.
    ShortWrite,
    /// A call failed with `ENOSPC`.
    DiskFull,
    /// A sync failed with `EIO`.
    FailedSync,
}

impl DiskErrorKind {
    /// Returns the name of the fault kind that causes it.
    pub fn get_name(self) -> &'static str {
        match self {
            DiskErrorKind::ReadError => "read-error",
            DiskErrorKind::ShortWrite => "short-write",
            DiskErrorKind::DiskFull => "disk-full",
            DiskErrorKind::FailedSync => "failed-sync",
        }
    }
}

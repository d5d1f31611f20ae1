//! What a power loss or a corruption did, for traces.

use std::fmt;

/// One thing that a power loss undid. Paths are those from before the power loss.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum Loss {
    /// `lost_bytes` of the `written_bytes` since the last sync did not reach the disk.
    Data {
        path: String,
        lost_bytes: u64,
        written_bytes: u64,
    },
    /// Data that a failed sync had left only in the page cache.
    FailedWrites { path: String },
    /// A change of length: the file has `actual_length` bytes instead of `expected_length`.
    Length {
        path: String,
        expected_length: u64,
        actual_length: u64,
    },
    /// A truncation or a punched hole: the old data is back, though the length is as expected.
    Deallocation { path: String },
    /// The creation of a file, directory or link.
    Creation { path: String },
    /// The removal of a name.
    Deletion { path: String },
    /// A rename.
    Rename { from: String, to: String },
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Loss::Data {
                path,
                lost_bytes,
                written_bytes,
            } => write!(
                f,
                "{lost_bytes} of {written_bytes} unsynced bytes of {path}"
            ),
            Loss::FailedWrites { path } => {
                write!(f, "the cached bytes of {path} that a failed sync skipped")
            }
            Loss::Length {
                path,
                expected_length,
                actual_length,
            } => write!(
                f,
                "the unsynced length of {path}, which has {actual_length} bytes instead of \
                 {expected_length}"
            ),
            Loss::Deallocation { path } => write!(f, "an unsynced truncation of {path}"),
            Loss::Creation { path } => write!(f, "the unsynced creation of {path}"),
            Loss::Deletion { path } => write!(f, "the unsynced deletion of {path}"),
            Loss::Rename { from, to } => write!(f, "the unsynced rename of {from} to {to}"),
        }
    }
}

/// The synced bytes that a corruption changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Corruption {
    /// The file.
    pub path: String,
    /// The offset of the first changed byte.
    pub offset: u64,
    /// The number of adjacent changed bytes.
    pub byte_count: u64,
}

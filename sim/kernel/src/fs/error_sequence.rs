//! The writeback errors of one inode, with the semantics of Linux's `errseq_t`.

use super::error::FsError;

#[derive(Clone, Default)]
pub(super) struct ErrorSequence {
    error_count: u32,
    /// The value of `error_count` when an error was last reported to any description.
    reported_count: u32,
}

/// The writeback errors that one open file description has already been told of.
#[derive(Clone, Copy, Debug, Default)]
pub struct ErrorCursor(u32);

impl ErrorSequence {
    pub fn record_error(&mut self) {
        self.error_count += 1;
    }

    #[inline]
    pub fn create_cursor(&self) -> ErrorCursor {
        ErrorCursor(self.reported_count)
    }

    #[inline]
    pub fn check_and_advance(&mut self, cursor: &mut ErrorCursor) -> Result<(), FsError> {
        if cursor.0 == self.error_count {
            return Ok(());
        }
        self.reported_count = self.error_count;
        cursor.0 = self.error_count;
        Err(FsError::Io)
    }
}

//! The unsynced changes to a file's contents.

use std::ops::Range;

use super::sparse::{SparseBytes, rebase_range};

#[derive(Clone)]
pub(super) enum Change {
    /// `data` is a range of positions in the file's [`WriteBuffer`].
    Write {
        offset: u64,
        data: Range<u64>,
    },
    SetLength(u64),
    PunchHole(Range<u64>),
}

impl Change {
    #[inline]
    pub fn apply(&self, buffer: &WriteBuffer, target: &mut SparseBytes) {
        match self {
            Change::Write { offset, data } => {
                target.write_at(*offset, &buffer.bytes[rebase_range(data, buffer.start)]);
            }
            Change::SetLength(length) => target.set_length(*length),
            Change::PunchHole(range) => target.zero_range(range.clone()),
        }
    }
}

/// The data of the unsynced writes, in order.
#[derive(Clone, Default)]
pub(super) struct WriteBuffer {
    /// The position of `bytes[0]`.
    start: u64,
    bytes: Vec<u8>,
}

impl WriteBuffer {
    /// Appends `bytes`, and returns their positions.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Range<u64> {
        let start = self.get_end();
        self.bytes.extend_from_slice(bytes);
        start..self.get_end()
    }

    #[inline]
    pub fn get_start(&self) -> u64 {
        self.start
    }

    #[inline]
    pub fn get_end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Frees the bytes before `position` once they are half of the buffer, in amortised O(1).
    #[inline]
    pub fn discard_before(&mut self, position: u64) {
        let count = (position - self.start) as usize;
        if count == self.bytes.len() {
            self.bytes.clear();
        } else if 2 * count >= self.bytes.len() {
            self.bytes.drain(..count);
        } else {
            return;
        }
        self.start = position;
    }
}

//! A sparse byte array whose clones share memory until one is written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

const CHUNK_BYTES: u64 = 1 << 16;

/// The array is divided into chunks, indexed by `offset / CHUNK_BYTES`. A chunk stores a prefix of
/// its range, and the rest is zero. Nothing is stored at or beyond `length`.
#[derive(Clone, Default)]
pub(super) struct SparseBytes {
    length: u64,
    /// The chunks before `tail`. None is empty.
    chunks: BTreeMap<u64, Rc<Vec<u8>>>,
    /// The last chunk. It is not shared, so that an append needs no look-up.
    tail: Vec<u8>,
    tail_index: u64,
}

impl SparseBytes {
    pub fn get_length(&self) -> u64 {
        self.length
    }

    /// Returns the offset after the last stored byte, which excludes a trailing hole.
    #[inline]
    pub fn get_stored_end(&self) -> u64 {
        self.tail_index * CHUNK_BYTES + self.tail.len() as u64
    }

    /// Fills `buffer` from `offset`. Bytes beyond the length read as zero.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) {
        for piece in split_aligned(offset..offset + buffer.len() as u64, CHUNK_BYTES) {
            let target = &mut buffer[rebase_range(&piece, offset)];
            let chunk = self.get_chunk(piece.start / CHUNK_BYTES);
            let stored = chunk
                .get((piece.start % CHUNK_BYTES) as usize..)
                .unwrap_or_default();
            let count = stored.len().min(target.len());
            target[..count].copy_from_slice(&stored[..count]);
            target[count..].fill(0);
        }
    }

    pub fn read_range(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(range.start, &mut bytes);
        bytes
    }

    /// Writes `bytes` at `offset`, and extends the length to cover them.
    #[inline]
    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) {
        if offset == self.get_stored_end() && self.tail.len() + bytes.len() <= CHUNK_BYTES as usize
        {
            self.tail.extend_from_slice(bytes);
            self.length = self.length.max(offset + bytes.len() as u64);
        } else {
            self.write_chunks(offset, bytes);
        }
    }

    fn write_chunks(&mut self, mut offset: u64, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let start = (offset % CHUNK_BYTES) as usize;
            let (piece, rest) = bytes.split_at(bytes.len().min(CHUNK_BYTES as usize - start));
            let chunk = self.get_chunk_mut(offset / CHUNK_BYTES);
            if let Some(existing) = chunk.get_mut(start..start + piece.len()) {
                existing.copy_from_slice(piece);
            } else {
                chunk.resize(start, 0);
                chunk.extend_from_slice(piece);
            }
            (offset, bytes) = (offset + piece.len() as u64, rest);
            self.length = self.length.max(offset);
        }
    }

    pub fn set_length(&mut self, length: u64) {
        self.zero_range(length..self.length);
        self.length = length;
    }

    /// Makes `range` read as zeros and frees its memory. The length does not change.
    pub fn zero_range(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        self.move_tail_to_chunks();
        let indexes = range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES);
        let emptied = self.chunks.extract_if(indexes, |index, chunk| {
            let base = index * CHUNK_BYTES;
            let start = range.start.saturating_sub(base) as usize;
            let end = (range.end - base).min(CHUNK_BYTES) as usize;
            if end < chunk.len() {
                Rc::make_mut(chunk)[start..end].fill(0);
                return false;
            }
            if start > 0 {
                Rc::make_mut(chunk).truncate(start);
            }
            start == 0
        });
        emptied.for_each(drop);
        let (index, chunk) = self.chunks.pop_last().unwrap_or_default();
        (self.tail_index, self.tail) = (index, Rc::unwrap_or_clone(chunk));
    }

    /// Returns whether both arrays read the same at every offset, whatever their lengths.
    pub fn has_same_bytes(&self, other: &SparseBytes) -> bool {
        let tail_indexes = [&self.tail_index, &other.tail_index];
        let mut indexes = self
            .chunks
            .keys()
            .chain(other.chunks.keys())
            .chain(tail_indexes);
        indexes.all(|index| {
            let (left, right) = (self.get_chunk(*index), other.get_chunk(*index));
            let shared = left.len().min(right.len());
            let mut excess = left[shared..].iter().chain(&right[shared..]);
            std::ptr::eq(left, right)
                || (left[..shared] == right[..shared] && excess.all(|byte| *byte == 0))
        })
    }

    /// Returns the stored part of each chunk without its trailing zeros, with its offset. The
    /// result depends only on the contents.
    pub fn list_extents(&self) -> Vec<(u64, Vec<u8>)> {
        let indexes = self.chunks.keys().chain([&self.tail_index]);
        let extents = indexes.filter_map(|index| {
            let chunk = self.get_chunk(*index);
            let last_index = chunk.iter().rposition(|byte| *byte != 0)?;
            Some((index * CHUNK_BYTES, chunk[..=last_index].to_vec()))
        });
        extents.collect()
    }

    fn get_chunk(&self, index: u64) -> &[u8] {
        match index == self.tail_index {
            true => &self.tail,
            false => self
                .chunks
                .get(&index)
                .map_or(&[], |chunk| chunk.as_slice()),
        }
    }

    fn get_chunk_mut(&mut self, index: u64) -> &mut Vec<u8> {
        if index < self.tail_index {
            return Rc::make_mut(self.chunks.entry(index).or_default());
        }
        if index > self.tail_index {
            // A file that has filled one chunk is likely to fill the next.
            let capacity = self.tail.len();
            self.move_tail_to_chunks();
            (self.tail_index, self.tail) = (index, Vec::with_capacity(capacity));
        }
        &mut self.tail
    }

    fn move_tail_to_chunks(&mut self) {
        if !self.tail.is_empty() {
            self.chunks
                .insert(self.tail_index, Rc::new(std::mem::take(&mut self.tail)));
        }
    }
}

/// Splits a range at the multiples of `unit`.
pub(super) fn split_aligned(range: Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    let indexes = range.start / unit..range.end.div_ceil(unit);
    indexes.map(move |index| range.start.max(index * unit)..range.end.min((index + 1) * unit))
}

/// Widens a range to multiples of `unit`.
pub(super) fn align_outward(range: Range<u64>, unit: u64) -> Range<u64> {
    range.start / unit * unit..range.end.next_multiple_of(unit)
}

/// Converts offsets to indexes into a slice that starts at offset `base`.
#[inline]
pub(super) fn rebase_range(range: &Range<u64>, base: u64) -> Range<usize> {
    (range.start - base) as usize..(range.end - base) as usize
}

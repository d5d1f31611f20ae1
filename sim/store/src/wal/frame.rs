//! The file format of the write-ahead log, and how recovery tells a torn write from corruption.
//!
//! ```text
//! file:  | mirror 0 | mirror 1 | frame | frame | ...
//! frame: | checksum | offset of the frame | length | batch of records |
//! ```
//!
//! A frame is written only after all earlier frames are synced, so only the last can be torn. A bad
//! checksum alone does not distinguish that from corruption of synced bytes. The two mirror slots
//! therefore hold copies of the last two frames. A copy restores its frame, and its offset proves
//! that every earlier frame was synced. A frame too large to mirror is followed by an empty frame
//! before it counts as durable. The first frame is synced before the file gets its final name, so
//! it is never torn.

const HEADER_BYTES: usize = 12;
const MIRROR_BYTES: usize = 1024;
/// Unused bytes at the end of a mirror slot, so that one corrupted range cannot reach both a copy
/// and the data after it.
const MIRROR_PADDING_BYTES: usize = 32;

pub(super) const FIRST_FRAME_OFFSET: u64 = 2 * MIRROR_BYTES as u64;

/// Replaces the contents of `frame` with the frame that stores `batch` at `offset`.
pub(super) fn encode_frame(frame: &mut Vec<u8>, offset: u64, batch: &[u8]) {
    frame.clear();
    for word in [0, offset as u32, batch.len() as u32] {
        frame.extend_from_slice(&word.to_le_bytes());
    }
    frame.extend_from_slice(batch);
    let checksum = crc32fast::hash(&frame[4..]);
    frame[..4].copy_from_slice(&checksum.to_le_bytes());
}

/// Returns the offset of the mirror slot for `frame`, after `mirrored_count` frames have been
/// mirrored, or `None` if it is too large.
pub(super) fn get_mirror_offset(frame: &[u8], mirrored_count: u64) -> Option<u64> {
    (frame.len() <= MIRROR_BYTES - MIRROR_PADDING_BYTES)
        .then_some(mirrored_count % 2 * MIRROR_BYTES as u64)
}

/// Returns the stored offset and the batch, if `bytes` starts with an intact frame.
fn decode_frame(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (words, _) = bytes.get(..HEADER_BYTES)?.as_chunks();
    let [checksum, offset, length] = [0, 1, 2].map(|index| u32::from_le_bytes(words[index]));
    let batch = bytes[HEADER_BYTES..].get(..length as usize)?;
    let is_intact = crc32fast::hash(&bytes[4..HEADER_BYTES + batch.len()]) == checksum;
    is_intact.then_some((offset as usize, batch))
}

/// What follows the last readable frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    Empty,
    /// Bytes that were never reported durable.
    Torn,
    /// Frames that were synced and are now unreadable.
    Corrupted,
}

/// The readable prefix of a file.
pub(crate) struct FileScan<'a> {
    pub batches: Vec<&'a [u8]>,
    /// Whether a batch was readable only in a mirror slot.
    pub has_used_mirror: bool,
    pub tail: Tail,
}

impl FileScan<'_> {
    pub fn new(file: &[u8]) -> FileScan<'_> {
        let decode_at = |offset: usize| decode_frame(file.get(offset..)?);
        let mirrors = [0, MIRROR_BYTES].map(decode_at).into_iter().flatten();
        let (mut batches, mut has_used_mirror) = (Vec::new(), false);
        let mut end = FIRST_FRAME_OFFSET as usize;
        loop {
            let is_next = |(offset, _): &(usize, &[u8])| *offset == end;
            let original = decode_at(end).filter(is_next);
            let Some((_, batch)) = original.or(mirrors.clone().find(is_next)) else {
                break;
            };
            has_used_mirror |= original.is_none();
            batches.push(batch);
            end += HEADER_BYTES + batch.len();
        }
        let has_later_frame = mirrors.clone().any(|(offset, _)| offset > end);
        let tail = if has_later_frame || batches.is_empty() {
            Tail::Corrupted
        } else if end < file.len() {
            Tail::Torn
        } else {
            Tail::Empty
        };
        FileScan {
            batches,
            has_used_mirror,
            tail,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCHES: [&[u8]; 4] = [b"image", b"second", b"the third batch", b"last"];

    fn build_file(batches: &[&[u8]]) -> Vec<u8> {
        let (mut file, mut frame) = (vec![0; FIRST_FRAME_OFFSET as usize], Vec::new());
        for (index, batch) in (0..).zip(batches) {
            encode_frame(&mut frame, file.len() as u64, batch);
            file.extend_from_slice(&frame);
            if let Some(offset) = get_mirror_offset(&frame, index).filter(|_| index > 0) {
                file[offset as usize..][..frame.len()].copy_from_slice(&frame);
            }
        }
        file
    }

    /// The files that a power loss can leave during the write of the last batch: each prefix and
    /// suffix of the changed bytes, over zeros or garbage, with the new length or the old one.
    fn list_torn_files() -> Vec<Vec<u8>> {
        let (old_file, new_file) = (build_file(&BATCHES[..3]), build_file(&BATCHES));
        let mut files = Vec::new();
        for filler in [0, 0xa5] {
            let mut base = old_file.clone();
            base.resize(new_file.len(), filler);
            let changed_offsets: Vec<_> = (0..new_file.len())
                .filter(|offset| base[*offset] != new_file[*offset])
                .collect();
            for split_index in 0..changed_offsets.len() {
                let (prefix, suffix) = changed_offsets.split_at(split_index);
                for persisted_offsets in [prefix, suffix] {
                    let mut file = base.clone();
                    for &offset in persisted_offsets {
                        file[offset] = new_file[offset];
                    }
                    files.push(file[..old_file.len()].to_vec());
                    files.push(file);
                }
            }
        }
        files
    }

    #[test]
    fn torn_write_is_never_reported_as_corruption() {
        for file in list_torn_files() {
            let scan = FileScan::new(&file);
            assert_ne!(scan.tail, Tail::Corrupted);
            assert!(scan.batches == BATCHES || scan.batches == BATCHES[..3]);
        }
    }

    #[test]
    fn loss_of_a_synced_batch_is_detected_even_beside_a_torn_write() {
        let mut detected_count = 0;
        for torn_file in list_torn_files() {
            let mirror_offsets = (0..40).chain(MIRROR_BYTES - 16..MIRROR_BYTES + 40);
            for start in mirror_offsets.chain(FIRST_FRAME_OFFSET as usize - 16..torn_file.len()) {
                let mut file = torn_file.clone();
                for byte in file[start..].iter_mut().take(16) {
                    *byte ^= 0x5a;
                }
                let scan = FileScan::new(&file);
                detected_count += u32::from(scan.tail == Tail::Corrupted);
                assert!(scan.tail == Tail::Corrupted || scan.batches.starts_with(&BATCHES[..3]));
            }
        }
        assert!(detected_count > 0);
    }
}

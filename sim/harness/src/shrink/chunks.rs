//! Delta debugging of one list.

use std::ops::Range;

use super::shrinker::Shrinker;

/// Offers chunks of a list of `length` items to `try_removing`, which returns the list's length
/// afterwards. The chunk length halves from the whole list down to one item.
///
/// A late item cannot change an earlier event, so each round goes from the back.
pub fn remove_chunks(
    shrinker: &mut Shrinker,
    mut length: usize,
    mut try_removing: impl FnMut(&mut Shrinker, Range<usize>) -> usize,
) {
    let mut chunk_length = length;
    while chunk_length > 0 {
        let mut end = length;
        while end > 0 && !shrinker.is_exhausted() {
            let start = end.saturating_sub(chunk_length);
            length = try_removing(shrinker, start..end);
            end = start.min(length);
        }
        chunk_length = match chunk_length {
            1 => 0,
            _ => chunk_length.min(length).div_ceil(2),
        };
    }
}

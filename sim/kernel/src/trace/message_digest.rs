//! A hash of the contents of messages, which need to implement only `Debug`.

use std::fmt::{self, Debug, Write};
use std::hash::Hasher;

use crate::digest::Digest;

/// Formatting a message costs several times as much as simulating it. So after this many messages
/// of one enum variant, only one in [`SAMPLING_PERIOD`] is hashed.
const EXHAUSTIVE_MESSAGE_COUNT: u64 = 4_096;
const SAMPLING_PERIOD: u64 = 64;

#[derive(Default)]
pub(crate) struct MessageDigest {
    digest: Digest,
    /// The number of messages so far, by the hash of their discriminant.
    counts_by_variant: Vec<(u64, u64)>,
}

impl MessageDigest {
    #[inline]
    pub fn add_message<M: Debug>(&mut self, message: &M) {
        let count = self.count_variant(Digest::of(&std::mem::discriminant(message)));
        if count <= EXHAUSTIVE_MESSAGE_COUNT || count.is_multiple_of(SAMPLING_PERIOD) {
            self.digest.write_u64(hash_message(message));
        }
    }

    pub fn finish(&self) -> u64 {
        self.digest.finish()
    }

    #[inline]
    fn count_variant(&mut self, variant: u64) -> u64 {
        let counts = &mut self.counts_by_variant;
        let (_, count) = match counts.iter().position(|(known, _)| *known == variant) {
            Some(index) => &mut counts[index],
            None => counts.push_mut((variant, 0)),
        };
        *count += 1;
        *count
    }
}

/// Hashes the multiset of words in the `Debug` text of `message`. Word order is ignored because a
/// deterministic node may send a `HashMap`, which prints in a different order in each run.
fn hash_message(message: &dyn Debug) -> u64 {
    let mut hasher = WordHasher::default();
    // The writer never fails. An error from a `Debug` impl only shortens the text.
    let _ = write!(hasher, "{message:?} ");
    hasher.sum
}

#[derive(Default)]
struct WordHasher {
    current_word: Digest,
    sum: u64,
}

impl Write for WordHasher {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if matches!(byte, b' ' | b',' | b'{' | b'}' | b'[' | b']' | b'(' | b')') {
                let word = std::mem::take(&mut self.current_word);
                self.sum = self.sum.wrapping_add(word.finish());
            } else {
                self.current_word.write_u8(byte);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_variant_is_hashed_after_many_common_messages() {
        let [first, second] = [1, 2].map(|payload| {
            let mut digest = MessageDigest::default();
            (0..10_001).for_each(|_| digest.add_message(&None::<u8>));
            digest.add_message(&Some::<u8>(payload));
            digest.finish()
        });
        assert_ne!(first, second);
    }

    #[test]
    fn hash_depends_on_values_but_not_on_their_order() {
        let original = hash_message(&[("a", 12), ("b", 3)]);
        assert_eq!(hash_message(&[("b", 3), ("a", 12)]), original);
        assert_ne!(hash_message(&[("a", 21), ("b", 3)]), original);
    }
}

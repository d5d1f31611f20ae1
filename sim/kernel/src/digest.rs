//! The hash function of run digests.

use std::hash::{Hash, Hasher};

/// An order-sensitive 64-bit hash that does not depend on the machine's word size.
///
/// It is updated on every event, so it is one rotation and one multiplication per word. Each step is
/// a bijection of the state: two sequences that differ in one word never collide.
#[derive(Clone, Copy, Debug)]
pub struct Digest(u64);

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

impl Digest {
    /// Returns the digest of `value`.
    pub fn of(value: &(impl Hash + ?Sized)) -> u64 {
        let mut digest = Digest::default();
        value.hash(&mut digest);
        digest.finish()
    }
}

impl Default for Digest {
    fn default() -> Digest {
        Digest(MULTIPLIER)
    }
}

impl Hasher for Digest {
    #[inline]
    fn finish(&self) -> u64 {
        let mixed = (self.0 ^ (self.0 >> 32)).wrapping_mul(MULTIPLIER);
        mixed ^ (mixed >> 29)
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0.rotate_left(26) ^ word).wrapping_mul(MULTIPLIER);
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        for word in words {
            self.write_u64(u64::from_le_bytes(*word));
        }
        self.write_u64(
            rest.iter()
                .fold(1, |word, byte| word << 8 | u64::from(*byte)),
        );
    }

    #[inline]
    fn write_u8(&mut self, word: u8) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u16(&mut self, word: u16) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }
}

//! Random streams. Each purpose and entity has its own, so an extra sample from one stream does
//! not shift the others.
//!
//! The samplers are written here, with integers only, because those of `rand` change between versions.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use seedfall_contract::{Ratio, micros};

use crate::digest::Digest;

/// One stream of random numbers.
#[derive(Clone, Debug)]
pub struct Random {
    /// The next output, generated in advance so that a caller's dependency chain is a single load.
    next: u64,
    stream: ChaCha8Rng,
}

impl Random {
    /// Creates the stream of `entity` (such as a node or a fault) for `purpose`, under `seed`.
    pub fn new(seed: u64, purpose: &str, entity: u64) -> Random {
        let words = [seed, Digest::of(purpose), entity, 0].map(u64::to_le_bytes);
        let mut key = [0; 32];
        key.copy_from_slice(words.as_flattened());
        let mut stream = ChaCha8Rng::from_seed(key);
        let next = stream.next_u64();
        Random { next, stream }
    }

    /// Returns 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        std::mem::replace(&mut self.next, self.stream.next_u64())
    }

    /// Samples uniformly from `0..bound`, or returns 0 if `bound` is 0. The bias is at most `bound` in 2^64.
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(bound)) >> 64) as u64
    }

    /// Samples uniformly from `range`.
    #[inline]
    pub fn between(&mut self, range: RangeInclusive<u64>) -> u64 {
        let span = range.end().saturating_sub(*range.start());
        range.start() + self.below(span.saturating_add(1))
    }

    /// Samples log-uniformly from `range`: each power of two is equally likely.
    pub fn magnitude(&mut self, range: RangeInclusive<u64>) -> u64 {
        let (min, max) = range.into_inner();
        let log2 = |number: u64| u64::from(number.max(1).ilog2());
        let floor = 1 << self.between(log2(min)..=log2(max));
        let low = if floor == 1 { min } else { min.max(floor) };
        self.between(low..=max.min(floor + (floor - 1)))
    }

    /// Samples a duration uniformly from `range`, in microseconds.
    #[inline]
    pub fn duration(&mut self, range: RangeInclusive<Duration>) -> Duration {
        Duration::from_micros(self.between(micros(*range.start())..=micros(*range.end())))
    }

    /// Returns `true` with the given `probability`.
    #[inline]
    pub fn chance(&mut self, probability: Ratio) -> bool {
        self.below(1 << 32) < probability.of(1 << 32)
    }

    /// Returns `true` with probability `1 / denominator`.
    #[inline]
    pub fn one_in(&mut self, denominator: u64) -> bool {
        self.below(denominator) == 0
    }

    /// Returns a uniformly chosen element of `items`, which must not be empty.
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len() as u64) as usize]
    }

    /// Permutes `items` uniformly.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u64 + 1) as usize);
        }
    }
}

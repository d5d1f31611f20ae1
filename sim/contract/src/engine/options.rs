//! An adapter's per-seed draws of its engine's own settings.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use super::EngineParameters;

/// Returns 64 bits that look random and depend only on `input`. It is SplitMix64's output function.
#[inline]
pub fn mix_bits(input: u64) -> u64 {
    let bits = input.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Maps random `bits` into `range`, so that each power of two is about equally likely.
pub fn sample_magnitude(bits: u64, range: RangeInclusive<u64>) -> u64 {
    let (min, max) = range.into_inner();
    assert!(min <= max, "the range {min}..={max} is empty");
    let [min_width, max_width] = [min, max].map(|it| u64::from(u64::BITS - it.leading_zeros()));
    let width = min_width + bits % (max_width - min_width + 1);
    let width_max = ((1_u128 << width) - 1) as u64;
    let (low, high) = (width_max.div_ceil(2).max(min), width_max.min(max));
    low + mix_bits(bits) % (high - low + 1)
}

/// Draws the engine's settings. A name gets the same value on every open of one run, and failure
/// reports list the values.
#[derive(Debug)]
pub struct Options {
    parameters: EngineParameters,
    assignments: Vec<String>,
}

impl Options {
    /// Creates the options of the run with these `parameters`.
    pub fn new(parameters: EngineParameters) -> Options {
        Options {
            parameters,
            assignments: Vec::new(),
        }
    }

    /// Returns whether a transaction of this run may both read and write. If not, every write is a
    /// blind batch, for which an engine may have an interface of its own.
    pub fn has_transactions(&self) -> bool {
        self.parameters.has_transactions
    }

    /// Returns an upper bound on the bytes of the keys and values in one commit of this run, for an
    /// engine that needs a commit to fit in a buffer.
    pub fn get_max_commit_bytes(&self) -> u64 {
        self.parameters.max_commit_bytes
    }

    /// Draws a size or a count from `range`, so that each power of two is about equally likely.
    pub fn draw_size(&mut self, name: &str, range: RangeInclusive<u64>) -> u64 {
        self.record_value(name, sample_magnitude(self.derive_bits(name), range))
    }

    /// Draws `true` or `false`.
    pub fn draw_flag(&mut self, name: &str) -> bool {
        self.draw_choice(name, &[false, true])
    }

    /// Draws one of `choices`, which must not be empty.
    pub fn draw_choice<T: Clone + Debug>(&mut self, name: &str, choices: &[T]) -> T {
        let index = self.derive_bits(name) % choices.len() as u64;
        self.record_value(name, choices[index as usize].clone())
    }

    /// Returns every draw so far, as `name=value, ...`.
    pub fn describe_draws(&self) -> String {
        self.assignments.join(", ")
    }

    fn derive_bits(&self, name: &str) -> u64 {
        let add_byte = |bits: u64, byte: u8| mix_bits(bits ^ u64::from(byte));
        name.bytes()
            .fold(mix_bits(self.parameters.options_seed), add_byte)
    }

    fn record_value<T: Debug>(&mut self, name: &str, value: T) -> T {
        self.assignments.push(format!("{name}={value:?}"));
        value
    }
}

//! Derives the bytes of keys and values from their numbers, and checks the bytes that are read.
//!
//! | Item | Layout |
//! |---|---|
//! | Key | A prefix that all keys share, the number as a big-endian `u16`, and random bytes |
//! | Value | The id, a checksum of the key, the id and the length, and a body |

use std::ops::Range;

use seedfall_contract::client::Key;
use seedfall_contract::engine::{
    EngineParameters, MIN_KEY_BYTES, MIN_VALUE_BYTES, Rows, ValueId, mix_bits, sample_magnitude,
};

/// A range that includes every key.
pub(super) const ALL_KEYS: Range<Key> = 0..u16::MAX as Key;

const MAX_PREFIX_LENGTH: usize = 256;

pub(super) struct Codec {
    parameters: EngineParameters,
    prefix_length: usize,
}

/// What fills a key or a value.
#[derive(Clone, Copy)]
enum Filler {
    Random,
    RepeatedWord,
    /// Bytes from 0 to 3. Real data is full of small integers, and a stale sector of them can pass
    /// for the tags and lengths of a file format.
    SmallIntegers,
}

/// Fills `bytes` with words that depend on `seed`.
fn fill_bytes(bytes: &mut [u8], seed: u64, filler: Filler) {
    let (increment, mask) = match filler {
        Filler::Random => (1, u64::MAX),
        Filler::RepeatedWord => (0, u64::MAX),
        Filler::SmallIntegers => (1, u64::from_le_bytes([3; 8])),
    };
    let (words, rest) = bytes.as_chunks_mut::<8>();
    for (index, word) in words.iter_mut().enumerate() {
        *word = (mix_bits(seed.wrapping_add(increment * index as u64)) & mask).to_le_bytes();
    }
    rest.copy_from_slice(&seed.to_le_bytes()[..rest.len()]);
}

impl Codec {
    pub fn new(parameters: EngineParameters) -> Codec {
        let spare_length = (parameters.max_key_bytes - MIN_KEY_BYTES) as usize;
        let has_prefix = mix_bits(parameters.options_seed).is_multiple_of(2);
        Codec {
            parameters,
            prefix_length: if has_prefix {
                MAX_PREFIX_LENGTH.min(spare_length / 2)
            } else {
                0
            },
        }
    }

    /// Returns bytes that sort after every smaller key, and not after `key`.
    pub fn encode_bound(&self, key: Key) -> Vec<u8> {
        let mut bytes = vec![b'k'; self.prefix_length];
        bytes.extend((key as u16).to_be_bytes());
        bytes
    }

    pub fn encode_key(&self, key: Key) -> Vec<u8> {
        let mut bytes = self.encode_bound(key);
        let (seed, start) = (
            mix_bits(self.parameters.options_seed << 16 ^ key),
            bytes.len(),
        );
        let spare_length = self.parameters.max_key_bytes - start as u64;
        bytes.resize(start + sample_magnitude(seed, 0..=spare_length) as usize, 0);
        fill_bytes(&mut bytes[start..], seed, Filler::Random);
        bytes
    }

    pub fn encode_value(&self, key: Key, id: ValueId, length: u64) -> Vec<u8> {
        let seed = mix_bits(mix_bits(key << 32 | u64::from(id as u32)) ^ length);
        let filler = match seed % 100 < self.parameters.compressible_percent {
            true if (seed >> 16).is_multiple_of(3) => Filler::RepeatedWord,
            true => Filler::SmallIntegers,
            false => Filler::Random,
        };
        let mut bytes = vec![0; length as usize];
        let (header, body) = bytes.split_at_mut(MIN_VALUE_BYTES as usize);
        header[..4].copy_from_slice(&id.to_le_bytes());
        header[4..].copy_from_slice(&((seed >> 32) as u32).to_le_bytes());
        fill_bytes(body, seed, filler);
        bytes
    }

    /// Returns the numbers and ids of `rows`, which were read from `range`, or what is wrong with them.
    pub fn decode_rows(
        &self,
        rows: &Rows,
        mut range: Range<Key>,
    ) -> Result<Vec<(Key, ValueId)>, String> {
        let decode_row = |(key_bytes, value_bytes): (&[u8], &[u8])| {
            let key = self.decode_key(key_bytes)?;
            if !range.contains(&key) {
                return Err(format!(
                    "a read returned key {key} out of order or out of its range"
                ));
            }
            range.start = key + 1;
            Ok((key, self.decode_value(key, value_bytes)?))
        };
        rows.iter().map(decode_row).collect()
    }

    fn decode_key(&self, bytes: &[u8]) -> Result<Key, String> {
        let number = bytes
            .get(self.prefix_length..)
            .and_then(<[u8]>::first_chunk);
        let key = number.map(|number| Key::from(u16::from_be_bytes(*number)));
        key.filter(|key| self.encode_key(*key) == bytes)
            .ok_or_else(|| {
                format!(
                    "a read returned a key of {} bytes that was never written",
                    bytes.len()
                )
            })
    }

    pub fn decode_value(&self, key: Key, bytes: &[u8]) -> Result<ValueId, String> {
        let length = bytes.len() as u64;
        let describe = |problem| format!("a read of key {key} returned {length} bytes {problem}");
        let Some(id) = bytes.first_chunk().filter(|_| length >= MIN_VALUE_BYTES) else {
            return Err(describe("although every value is longer".to_owned()));
        };
        let id = ValueId::from_le_bytes(*id);
        let expected = self.encode_value(key, id, length);
        if expected == bytes {
            return Ok(id);
        }
        let offset = (expected.iter().zip(bytes))
            .take_while(|(a, b)| a == b)
            .count() as u64;
        Err(describe(match offset < MIN_VALUE_BYTES {
            true => "that begin no value of that key and length".to_owned(),
            false => format!("that differ from value {id}, first at offset {offset}"),
        }))
    }
}

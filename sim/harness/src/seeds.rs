//! Seed selection: start seeds, ranges and shards.

use std::fmt;
use std::str::FromStr;

use seedfall_kernel::Digest;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Parses a number, and hashes any other text, such as a commit hash.
pub fn seed_from_text(text: &str) -> u64 {
    let text = text.trim();
    text.parse().unwrap_or_else(|_| Digest::of(text))
}

/// A seed that serializes as a string, because `jq` and JavaScript round 64-bit numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seed(#[serde(with = "self")] pub u64);

impl Seed {
    /// Returns its position in a range that begins at `start` and may wrap around.
    pub(crate) fn get_offset(self, start: Seed) -> u64 {
        self.0.wrapping_sub(start.0)
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) fn serialize<S: Serializer>(seed: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(seed)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let text = String::deserialize(deserializer)?;
    let invalid = |_| de::Error::custom(format!("`{text}` is not a seed like \"42\""));
    text.trim().parse().map_err(invalid)
}

/// Consecutive seeds, or one shard of them. Seeds wrap around after `u64::MAX`.
#[derive(Clone, Copy, Debug)]
pub struct SeedRange {
    /// The first seed of the whole range.
    pub start: u64,
    /// The number of seeds in the whole range, or `None` for no limit.
    pub count: Option<u64>,
    /// The shard to select.
    pub shard: Shard,
}

impl SeedRange {
    /// Returns all `count` seeds from `start`.
    pub fn new(start: u64, count: u64) -> SeedRange {
        SeedRange {
            start,
            count: Some(count),
            shard: Shard::WHOLE,
        }
    }

    /// Returns the number of seeds in the shard, or `None` if there is no limit.
    pub fn count_selected(self) -> Option<u64> {
        let remaining = self.count?.saturating_sub((self.shard.number - 1).into());
        Some(remaining.div_ceil(self.shard.count.into()))
    }

    /// Returns the shard's seed at `index`.
    pub(crate) fn get(self, index: u64) -> u64 {
        (self.start.wrapping_add((self.shard.number - 1).into()))
            .wrapping_add(index.wrapping_mul(self.shard.count.into()))
    }

    /// Iterates over the shard's seeds.
    pub fn iter(self) -> impl Iterator<Item = u64> {
        (0..self.count_selected().unwrap_or(u64::MAX)).map(move |index| self.get(index))
    }
}

/// One of several equal parts of a sweep, written `2/8`. Seeds are assigned round-robin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: u32,
    count: u32,
}

impl Shard {
    /// The whole sweep.
    pub const WHOLE: Shard = Shard {
        number: 1,
        count: 1,
    };

    /// The shard's number, from 1.
    pub fn number(self) -> u32 {
        self.number
    }

    /// The number of shards.
    pub fn count(self) -> u32 {
        self.count
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let (number, count) = text.split_once('/').unwrap_or((text, ""));
        match (number.trim().parse(), count.trim().parse()) {
            (Ok(number), Ok(count)) if (1..=count).contains(&number) => Ok(Shard { number, count }),
            _ => Err("a shard is I/N with I from 1 to N, such as 2/8".to_owned()),
        }
    }
}

seedfall_contract::serde_as_text!(Shard);

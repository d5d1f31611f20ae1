//! Chooses requests near the head of a few short logs, where races are.
//!
//! Clients pool what they have learned of each head, so most writes are contested and many succeed.
//! A shard that has grown long gives way to an empty one: first writes then race all through a run,
//! and a failure needs only a few operations before it.

use std::collections::BTreeMap;
use std::time::Duration;

use seedfall_contract::{Ratio, Request, SettingError, Settings};
use seedfall_kernel::{Random, Turn};
use seedfall_sql::Stall;

use super::call::{Call, LARGEST};

/// A stall comes after up to this many steps. Most come early, since most statements are short.
const MOST_STEPS: u64 = 15;
/// A shard that few runs reach, and that fits any integer column.
const CLOSING_SHARD: i64 = i16::MAX as i64;
const MILLISECOND: Duration = Duration::from_millis(1);

/// What the answers so far have shown.
pub struct Knowledge {
    /// The shards in use. Each stays in the place of its number modulo their count.
    open: Vec<i64>,
    /// A shard is left once it has had this many entries.
    length: i64,
    /// For every shard that was ever named, a number that its next entry is not below.
    next: BTreeMap<i64, i64>,
    /// The same shards, in the order in which they were named.
    named: Vec<i64>,
}

impl Knowledge {
    pub fn new(shards: u64, length: i64) -> Knowledge {
        Knowledge {
            open: (0..shards as i64).collect(),
            length,
            next: BTreeMap::new(),
            named: Vec::new(),
        }
    }

    /// Notes a shard, and perhaps that it has had this entry.
    pub fn learn(&mut self, shard: i64, entry: Option<i64>) {
        let next = self.next.entry(shard).or_insert_with(|| {
            self.named.push(shard);
            0
        });
        // Faulty SQL may answer with any number, and the next request must still be a valid one.
        *next = (*next).max(entry.map_or(0, |it| it.min(LARGEST / 2) + 1));
        let count = self.open.len() as i64;
        let open = &mut self.open[(shard % count) as usize];
        if *open == shard && *next >= self.length {
            *open += count;
        }
    }

    fn next(&self, shard: i64) -> i64 {
        self.next.get(&shard).copied().unwrap_or(0)
    }

    /// Each statement once, so that one that always fails cannot pass unnoticed, and then a scan
    /// of every shard.
    pub fn closing(&self, turn: Turn) -> Option<Call> {
        let shard = CLOSING_SHARD;
        Some(match turn.index {
            number @ (0 | 1) => Call::CompareAndSet {
                shard,
                number: number as i64,
                value: turn.unique,
            },
            2 => Call::Truncate { shard, cut: 1 },
            3 => Call::Head { shard },
            later => Call::Scan {
                shard: *self.named.get(later as usize - 4)?,
                from: 0,
                limit: LARGEST,
            },
        })
    }
}

/// How often each kind of request is drawn.
pub struct Mix {
    /// The weights of appends, truncates, heads and scans.
    weights: [u64; 4],
    stall_chance: Ratio,
    stall: Duration,
}

impl Mix {
    pub fn read(settings: &Settings) -> Result<Mix, SettingError> {
        let longest = MILLISECOND..=Duration::from_secs(3600);
        Ok(Mix {
            weights: [
                settings.integer("appends", 6, 1..=1000)?,
                settings.integer("truncates", 3, 0..=1000)?,
                settings.integer("heads", 1, 1..=1000)?,
                settings.integer("scans", 1, 0..=1000)?,
            ],
            stall_chance: settings.ratio("stall_chance", Ratio::percent(0), Ratio::ALL)?,
            stall: settings.duration("stall", MILLISECOND * 20, longest)?,
        })
    }

    pub fn draw(&self, knowledge: &Knowledge, value: i64, random: &mut Random) -> Request {
        let shard = *random.pick(&knowledge.open);
        let next = knowledge.next(shard);
        // Now and then any number will do: one that is long gone, or one past the head.
        let mut usually = |usual: i64, odds| match random.one_in(odds) {
            true => random.below(next as u64 + 2) as i64,
            false => usual.max(0),
        };
        let (number, cut, from) = (usually(next, 16), usually(next - 1, 5), usually(0, 3));
        let limit = random.between(1..=next as u64 + 2) as i64;
        let [appends, truncates, heads, _] = self.weights;
        let call = match random.below(self.weights.iter().sum()) {
            it if it < appends => Call::CompareAndSet {
                shard,
                number,
                value,
            },
            it if it < appends + truncates => Call::Truncate { shard, cut },
            it if it < appends + truncates + heads => Call::Head { shard },
            _ => Call::Scan { shard, from, limit },
        };
        let stall = random.chance(self.stall_chance).then(|| Stall {
            after_steps: random.magnitude(1..=MOST_STEPS) as u32,
            lasts: MILLISECOND * random.between(1..=self.stall.as_millis() as u64) as u32,
        });
        call.request(stall)
    }
}

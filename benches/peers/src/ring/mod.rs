//! The token ring of `scenarios/token-ring.toml`, written for each peer in its fastest form. The
//! peers run it with no checker and no digest.

pub mod on_madsim;
pub mod on_turmoil;

use std::ops::Range;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

const NODES: u32 = 5;
const TOKENS: u32 = 32;
const TICK: Duration = Duration::from_millis(100);
const HOLD: Duration = Duration::from_millis(12);
const HOLD_EVERY: u64 = 4;
const LATENCY: Range<Duration> = Duration::from_millis(1)..Duration::from_millis(10);
const PORT: u16 = 9000;

/// What a node decides, whichever simulator it runs on.
struct Member {
    number: u32,
    deliveries: u64,
    random: ChaCha8Rng,
}

impl Member {
    fn new(number: u32, seed: u64) -> Member {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(number.into());
        Member {
            number,
            deliveries: 0,
            random,
        }
    }

    fn first_tokens(&self) -> impl Iterator<Item = u32> + use<> {
        (self.number..TOKENS).step_by(NODES as usize)
    }

    /// Counts a delivery, and says whether to hold it.
    fn holds(&mut self) -> bool {
        self.deliveries += 1;
        self.deliveries.is_multiple_of(HOLD_EVERY)
    }

    fn next_node(&mut self) -> u32 {
        (self.number + 1 + self.random.next_u32() % (NODES - 1)) % NODES
    }
}

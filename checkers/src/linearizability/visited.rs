//! The points that a search has been to.
//!
//! A point is the set of successful operations placed, the state, and the set of unknown operations
//! used. Unused ones stay available for ever, so a point is no better than one that differs only
//! in having used fewer. The first set is kept as a 128-bit fingerprint, which makes a point's size
//! constant. A collision could only make the search miss an order, never invent one.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

const NONE: u32 = u32::MAX;

/// A cell of a linked list in a shared arena.
#[derive(Clone, Copy)]
struct Link {
    item: u32,
    rest: u32,
}

pub(super) struct Visited<S> {
    /// For each fingerprint and state, a list of the sets of unknown operations it was met with.
    points: FxHashMap<([u64; 2], S), u32>,
    links: Vec<Link>,
    placed: [u64; 2],
    /// The current set of unknown operations, as a list.
    used: u32,
    /// For each event, its link in that list.
    link_of: Vec<u32>,
    state_bytes: Weight,
}

impl<S: Clone + Eq + Hash> Visited<S> {
    pub fn new(events: usize) -> Visited<S> {
        Visited {
            points: FxHashMap::with_capacity_and_hasher(events / 2, Default::default()),
            links: Vec::with_capacity(events),
            placed: [0; 2],
            used: NONE,
            link_of: vec![NONE; events],
            state_bytes: Weight(0),
        }
    }

    /// Adds a successful operation to the current point, or takes it out again.
    pub fn toggle_known(&mut self, event: u32) {
        self.placed[0] ^= scatter(2 * u64::from(event));
        self.placed[1] ^= scatter(2 * u64::from(event) + 1);
    }

    pub fn push_unknown(&mut self, event: u32) {
        let rest = std::mem::replace(&mut self.used, self.links.len() as u32);
        self.link_of[event as usize] = self.used;
        self.links.push(Link { item: event, rest });
    }

    pub fn pop_unknown(&mut self) {
        let Link { item, rest } = self.links[self.used as usize];
        self.link_of[item as usize] = NONE;
        self.used = rest;
    }

    /// Records the current point, unless one at least as good is known. Adds its work to `steps`.
    pub fn is_new(&mut self, state: &S, steps: &mut u64) -> bool {
        let sets = self
            .points
            .entry((self.placed, state.clone()))
            .or_insert_with(|| {
                if std::mem::needs_drop::<S>() {
                    state.hash(&mut self.state_bytes);
                }
                NONE
            });
        let mut cursor = *sets;
        while let Some(set) = self.links.get(cursor as usize) {
            // Walks the set until it joins the current one, or holds something that this lacks.
            let mut member = set.item;
            loop {
                *steps += 1;
                let Some(link) = self.links.get(member as usize) else {
                    return false;
                };
                match self.link_of[link.item as usize] {
                    NONE => break,
                    current if current == member => return false,
                    _ => member = link.rest,
                }
            }
            cursor = set.rest;
        }
        let rest = std::mem::replace(sets, self.links.len() as u32);
        self.links.push(Link {
            item: self.used,
            rest,
        });
        true
    }

    /// About the most memory that it takes, counting the moment at which the table next doubles.
    pub fn bytes(&self) -> usize {
        let table = self.points.capacity() * size_of::<([u64; 2], S, u64)>();
        3 * table + 2 * self.links.capacity() * size_of::<Link>() + self.state_bytes.0
    }
}

/// The SplitMix64 finaliser.
fn scatter(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

/// Estimates what states hold on the heap by how many bytes they hash.
struct Weight(usize);

impl Hasher for Weight {
    fn write(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}

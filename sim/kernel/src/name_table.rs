//! Maps the declared names of probes or mutations to indexes.
//!
//! Nodes look a name up several times per event, so the table caches results by the address of
//! the string. The cache only shortens the search by content, so addresses cannot change a run.

use std::cell::Cell;

const CACHE_BITS: u32 = 9;
const CACHE_SLOT_COUNT: usize = 1 << CACHE_BITS;
/// How many consecutive cache slots a lookup tries before it compares strings.
const MAX_PROBE_LENGTH: usize = 4;
const EMPTY_KEY: u64 = 0;

pub(crate) struct NameTable {
    names: Vec<&'static str>,
    /// Pairs of a cache key and an index into `names`, with open addressing.
    cache: [Cell<(u64, usize)>; CACHE_SLOT_COUNT],
}

impl NameTable {
    pub fn new(names: Vec<&'static str>) -> NameTable {
        NameTable {
            names,
            cache: [const { Cell::new((EMPTY_KEY, 0)) }; CACHE_SLOT_COUNT],
        }
    }

    pub fn names(&self) -> &[&'static str] {
        &self.names
    }

    /// Returns the index of `name` by comparing strings.
    pub fn find_index(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|declared| *declared == name)
    }

    /// Returns the index of `name`, from the cache if this literal was looked up before.
    #[inline(always)]
    pub fn get_index(&self, name: &'static str) -> Option<usize> {
        let (key, slot_index) = locate_in_cache(name);
        match self.cache[slot_index].get() {
            (cached_key, index) if cached_key == key => Some(index),
            _ => self.get_index_after_collision(name),
        }
    }

    #[cold]
    fn get_index_after_collision(&self, name: &'static str) -> Option<usize> {
        let (key, first_slot_index) = locate_in_cache(name);
        for offset in 0..MAX_PROBE_LENGTH {
            let slot = &self.cache[(first_slot_index + offset) % CACHE_SLOT_COUNT];
            match slot.get() {
                (cached_key, index) if cached_key == key => return Some(index),
                (EMPTY_KEY, _) => return self.find_index(name).inspect(|it| slot.set((key, *it))),
                _ => {}
            }
        }
        self.find_index(name)
    }
}

/// Returns the cache key of `name` and its first slot. The key includes the length, in bits that
/// no address uses, because a string and its prefix can share an address.
#[inline(always)]
fn locate_in_cache(name: &'static str) -> (u64, usize) {
    let address = name.as_ptr().addr() as u64;
    let hash = (address as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - CACHE_BITS);
    (address ^ (name.len() as u64) << 48, hash as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_name_when_addresses_collide() {
        // All prefixes share one address, and so one cache slot.
        const TEXT: &str = "abcdefghij";
        let names = Vec::from_iter((1..TEXT.len()).map(|length| &TEXT[..length]));
        let table = NameTable::new(names.clone());
        for (index, name) in names.iter().enumerate().cycle().take(3 * names.len()) {
            assert_eq!(table.get_index(name), Some(index));
        }
        assert_eq!(table.get_index(TEXT), None);
    }
}

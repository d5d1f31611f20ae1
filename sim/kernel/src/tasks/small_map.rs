//! An ordered map that stores up to four entries inline. A process rarely waits on more than that
//! many timers or calls, so the B-tree is rarely used.

use std::collections::BTreeMap;

pub(super) struct SmallMap<K, V> {
    inline: [Option<(K, V)>; 4],
    overflow: BTreeMap<K, V>,
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        SmallMap {
            inline: Default::default(),
            overflow: BTreeMap::new(),
        }
    }
}

impl<K: Copy + Ord, V> SmallMap<K, V> {
    /// Inserts `key`, which must be absent.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) {
        match self.inline.iter_mut().find(|slot| slot.is_none()) {
            Some(slot) => *slot = Some((key, value)),
            None => self.with_overflow(|overflow| _ = overflow.insert(key, value)),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        match self.find_inline_index(key) {
            Some(index) => self.inline[index].as_mut().map(|(_, value)| value),
            None => self.with_overflow(|overflow| overflow.get_mut(&key)),
        }
    }

    #[inline]
    pub fn remove(&mut self, key: K) -> Option<V> {
        match self.find_inline_index(key) {
            Some(index) => self.inline[index].take().map(|(_, value)| value),
            None => self.with_overflow(|overflow| overflow.remove(&key)),
        }
    }

    #[inline]
    pub fn get_min_key(&self) -> Option<K> {
        let inline = self.inline.iter().flatten().map(|(key, _)| key);
        inline.chain(self.overflow.keys().next()).min().copied()
    }

    #[inline]
    fn find_inline_index(&self, key: K) -> Option<usize> {
        let has_key = |slot: &Option<_>| matches!(slot, Some((stored, _)) if *stored == key);
        self.inline.iter().position(has_key)
    }

    /// Prevents the B-tree's code from being inlined into callers.
    #[inline(never)]
    fn with_overflow<'a, T>(&'a mut self, action: impl FnOnce(&'a mut BTreeMap<K, V>) -> T) -> T {
        action(&mut self.overflow)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn behaves_like_a_btree_map() {
        let mut random = Random::new(1, "map", 0);
        let (mut map, mut expected) = (SmallMap::default(), BTreeMap::new());
        for value in 0..2_000 {
            let key = random.below(10);
            assert_eq!(map.get_mut(key), expected.get_mut(&key));
            let removed = expected.remove(&key);
            assert_eq!(map.remove(key), removed);
            if removed.is_none() {
                map.insert(key, value);
                expected.insert(key, value);
            }
            assert_eq!(map.get_min_key(), expected.keys().next().copied());
        }
    }
}

//! A table by key. Workloads count their keys from zero, so small keys index a vector.

use rustc_hash::FxHashMap;
use seedfall_contract::client::Key;

const MAX_DENSE_KEYS: Key = 1 << 14;

/// Every key has a value, which starts as the default.
#[derive(Default)]
pub(super) struct ByKey<T> {
    dense: Vec<T>,
    sparse: FxHashMap<Key, T>,
}

impl<T: Default> ByKey<T> {
    #[inline]
    pub fn entry(&mut self, key: Key) -> &mut T {
        match key < self.dense.len() as Key {
            true => &mut self.dense[key as usize],
            false => self.insert_entry(key),
        }
    }

    #[cold]
    fn insert_entry(&mut self, key: Key) -> &mut T {
        if key >= MAX_DENSE_KEYS {
            return self.sparse.entry(key).or_default();
        }
        self.dense.resize_with(key as usize + 1, T::default);
        &mut self.dense[key as usize]
    }

    /// The value of a key that was passed to [`ByKey::entry`].
    pub fn get_existing(&self, key: Key) -> &T {
        match key < MAX_DENSE_KEYS {
            true => &self.dense[key as usize],
            false => &self.sparse[&key],
        }
    }

    /// Every value that may have changed, in no order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.dense.iter().chain(self.sparse.values())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_large_keys_keep_their_values() {
        let keys = [7, 0, MAX_DENSE_KEYS, MAX_DENSE_KEYS - 1, Key::MAX];
        let mut table = ByKey::<usize>::default();
        for (value, key) in (1..).zip(keys) {
            *table.entry(key) += value;
        }
        assert_eq!(keys.map(|key| *table.get_existing(key)), [1, 2, 3, 4, 5]);
        assert_eq!(table.values().sum::<usize>(), 15);
    }
}

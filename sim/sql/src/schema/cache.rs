//! A cache of values that are computed from a schema.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use super::Schema;
use crate::error::Fallible;

const MAX_ENTRY_COUNT: usize = 8;

/// Values keyed by the identity of a schema and by a context of type `K`, newest first.
pub struct Cache<K, T>(RefCell<Vec<Entry<K, T>>>);

struct Entry<K, T> {
    schema: Rc<Schema>,
    context: K,
    value: Rc<T>,
}

impl<K: Clone + PartialEq, T> Cache<K, T> {
    pub fn get_or_compute(
        &self,
        schema: &Rc<Schema>,
        context: &K,
        compute: impl FnOnce() -> Fallible<T>,
    ) -> Fallible<Rc<T>> {
        let mut entries = self.0.borrow_mut();
        let matches = |it: &&Entry<K, T>| Rc::ptr_eq(&it.schema, schema) && it.context == *context;
        if let Some(entry) = entries.iter().find(matches) {
            return Ok(entry.value.clone());
        }
        let value = Rc::new(compute()?);
        entries.truncate(MAX_ENTRY_COUNT - 1);
        entries.insert(
            0,
            Entry {
                schema: schema.clone(),
                context: context.clone(),
                value: value.clone(),
            },
        );
        Ok(value)
    }
}

impl<K, T> Default for Cache<K, T> {
    fn default() -> Self {
        Cache(RefCell::default())
    }
}

impl<K, T> fmt::Debug for Cache<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cache")
    }
}

//! The leaf level of a B-tree. SIREAD locks name its pages, so they split and merge as real ones do.

use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Tid;
use crate::error::Fallible;
use crate::execute::{Bindings, Current};
use crate::types::Row;
use crate::{Datum, schema};

pub type Key = SmallVec<[Datum; 2]>;

/// Where a position lies among the entries that start with its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edge {
    Before,
    At(Tid),
    After,
}

/// A point in the order of an index. The key may have fewer columns than the index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position(pub Key, pub Edge);

#[inline]
fn compare<'a>(
    key: impl ExactSizeIterator<Item = &'a Datum>,
    edge: Edge,
    other: &Position,
) -> Ordering {
    let side = |edge| {
        if edge == Edge::After {
            Ordering::Greater
        } else {
            Ordering::Less
        }
    };
    let length = key.len();
    let mut columns = key.zip(&other.0).map(|(a, b)| a.cmp(b));
    columns
        .find(|it| it.is_ne())
        .unwrap_or_else(|| match length.cmp(&other.0.len()) {
            Ordering::Less => side(edge),
            Ordering::Equal => edge.cmp(&other.1),
            Ordering::Greater => side(other.1).reverse(),
        })
}

impl Ord for Position {
    fn cmp(&self, other: &Position) -> Ordering {
        compare(self.0.iter(), self.1, other)
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Position) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

struct Leaf {
    number: u32,
    /// Where its part of the order begins.
    low: Position,
    entries: Vec<(Row, Tid)>,
    /// For each entry, the [`compute_prefix`] of its key. A search then visits few of the rows themselves.
    prefixes: Vec<i64>,
}

/// A number for a key's first column, which never falls as keys rise.
fn compute_prefix(first: &Datum) -> i64 {
    match first {
        Datum::Bool(_) => i64::MIN,
        Datum::Int(number) => *number,
        _ => i64::MAX,
    }
}

pub struct Index {
    definition: Rc<schema::Index>,
    /// Where each key is in an entry.
    columns: Vec<usize>,
    /// In order. There is none until the first insertion.
    leaves: Vec<Leaf>,
    split_count: u32,
    per_page: usize,
}

/// The part of one leaf that lies in a range.
pub struct Visit<'a> {
    pub page: u32,
    pub entries: &'a [(Row, Tid)],
    /// The edge of the leaf, if the range goes on beyond it.
    pub rest: Option<&'a Position>,
}

impl Index {
    pub fn new(definition: Rc<schema::Index>, per_page: u32) -> Index {
        Index {
            columns: definition
                .plain_columns
                .clone()
                .unwrap_or_else(|| (0..definition.keys.len()).collect()),
            definition,
            leaves: Vec::new(),
            split_count: 0,
            per_page: per_page.max(2) as usize,
        }
    }

    /// The entry for a table's `row`, or `None` if the index omits it. For an index on plain columns
    /// the entry is the row itself, and otherwise it is the values of the keys.
    pub fn build_entry(&self, row: &Row) -> Fallible<Option<Row>> {
        let schema::Index {
            keys,
            predicate,
            plain_columns,
            other_method,
            ..
        } = &*self.definition;
        if other_method.is_some() {
            return Ok(None);
        }
        let slots = [Current::from(row.clone())];
        let bindings = Bindings {
            slots: &slots,
            ..Bindings::default()
        };
        for condition in predicate {
            if !bindings.evaluate_immutable(condition)?.is_true() {
                return Ok(None);
            }
        }
        match plain_columns {
            Some(_) => Ok(Some(row.clone())),
            None => keys
                .iter()
                .map(|it| bindings.evaluate_immutable(it))
                .collect::<Fallible<Row>>()
                .map(Some),
        }
    }

    fn key(&self, row: &[Datum]) -> Key {
        self.columns.iter().map(|it| row[*it].clone()).collect()
    }

    fn same_key(&self, a: &[Datum], b: &[Datum]) -> bool {
        self.columns.iter().all(|it| a[*it] == b[*it])
    }

    /// The last leaf that begins at or before a position, or with `strictly` before it.
    fn leaf(&self, position: &Position, strictly: bool) -> Option<usize> {
        let begins_before = |it: &Leaf| {
            if strictly {
                it.low < *position
            } else {
                it.low <= *position
            }
        };
        Some(self.leaves.get(1..)?.partition_point(begins_before))
    }

    fn count_before(&self, leaf: usize, position: &Position) -> usize {
        let Leaf {
            entries, prefixes, ..
        } = &self.leaves[leaf];
        let tied = position
            .0
            .first()
            .map(compute_prefix)
            .map_or(0..prefixes.len(), |own| {
                prefixes.partition_point(|it| *it < own)..prefixes.partition_point(|it| *it <= own)
            });
        let is_before = |(row, tid): &(Row, Tid)| {
            let key = self.columns.iter().map(|it| &row[*it]);
            compare(key, Edge::At(*tid), position).is_lt()
        };
        tied.start + entries[tied].partition_point(is_before)
    }

    /// The first leaf of a range, or with `backward` the last.
    pub fn visit(&self, range: &Range<Position>, backward: bool) -> Option<Visit<'_>> {
        let leaf_index = self.leaf(if backward { &range.end } else { &range.start }, backward)?;
        let leaf = &self.leaves[leaf_index];
        let rest = match backward {
            true => Some(&leaf.low).filter(|it| **it > range.start),
            false => self
                .leaves
                .get(leaf_index + 1)
                .map(|it| &it.low)
                .filter(|it| **it < range.end),
        };
        let entries = &leaf.entries[self.count_before(leaf_index, &range.start)
            ..self.count_before(leaf_index, &range.end)];
        Some(Visit {
            page: leaf.number,
            entries,
            rest,
        })
    }

    /// The entries that `entry` would duplicate, which are none unless the index is unique.
    pub fn find_duplicates(&self, entry: &Row) -> SmallVec<[Tid; 4]> {
        let key = self.key(entry);
        if !self.definition.is_unique()
            || (self.definition.nulls_are_distinct && key.iter().any(Datum::is_null))
        {
            return SmallVec::new();
        }
        let mut range = Position(key.clone(), Edge::Before)..Position(key, Edge::After);
        let mut found = SmallVec::new();
        while let Some(visit) = self.visit(&range, false) {
            found.extend(visit.entries.iter().map(|(_, tid)| *tid));
            let Some(rest) = visit.rest else { break };
            range.start = rest.clone();
        }
        found
    }

    /// The page that an entry would go into.
    pub fn page_for(&self, row: &Row, tid: Tid) -> u32 {
        let leaf = self.leaf(&Position(self.key(row), Edge::At(tid)), false);
        leaf.map_or(0, |it| self.leaves[it].number)
    }

    /// Adds an entry. If its page splits, gives the numbers of the old page and the new one.
    pub fn insert(&mut self, row: Row, tid: Tid) -> Option<[u32; 2]> {
        let position = Position(self.key(&row), Edge::At(tid));
        let leaf_index = self.leaf(&position, false).unwrap_or_else(|| {
            self.leaves.push(Leaf {
                number: 0,
                low: Position(Key::new(), Edge::Before),
                entries: Vec::new(),
                prefixes: Vec::new(),
            });
            0
        });
        let at = self.count_before(leaf_index, &position);
        self.leaves[leaf_index].entries.insert(at, (row, tid));
        self.leaves[leaf_index]
            .prefixes
            .insert(at, compute_prefix(&position.0[0]));
        (self.leaves[leaf_index].entries.len() > self.per_page).then(|| self.split(leaf_index))
    }

    fn split(&mut self, leaf_index: usize) -> [u32; 2] {
        // The last page is left 90% full, in case keys keep rising.
        let percent = if leaf_index + 1 == self.leaves.len() {
            90
        } else {
            50
        };
        let kept = (self.per_page + 1) * percent / 100;
        let entries = self.leaves[leaf_index].entries.split_off(kept);
        let prefixes = self.leaves[leaf_index].prefixes.split_off(kept);
        let (left, (right, tid)) = (&self.leaves[leaf_index].entries[kept - 1].0, &entries[0]);
        let mut low = Position(self.key(right), Edge::At(*tid));
        if let Some(differing) = self.columns.iter().position(|it| left[*it] != right[*it]) {
            low.0.truncate(differing + 1);
            low.1 = Edge::Before;
        }
        self.split_count += 1;
        self.leaves.insert(
            leaf_index + 1,
            Leaf {
                number: self.split_count,
                low,
                entries,
                prefixes,
            },
        );
        [self.leaves[leaf_index].number, self.split_count]
    }

    /// Removes an entry if it is there. If that empties its page, the next page takes over its
    /// part of the order, and this gives the numbers of the two.
    pub fn remove(&mut self, row: &Row, tid: Tid) -> Option<[u32; 2]> {
        let position = Position(self.key(row), Edge::At(tid));
        let leaf_index = self.leaf(&position, false)?;
        let at = self.count_before(leaf_index, &position);
        self.leaves[leaf_index]
            .entries
            .get(at)
            .filter(|it| it.1 == tid && self.same_key(&it.0, row))?;
        self.leaves[leaf_index].entries.remove(at);
        self.leaves[leaf_index].prefixes.remove(at);
        if !self.leaves[leaf_index].entries.is_empty() || leaf_index + 1 == self.leaves.len() {
            return None;
        }
        let emptied = self.leaves.remove(leaf_index);
        self.leaves[leaf_index].low = emptied.low;
        Some([emptied.number, self.leaves[leaf_index].number])
    }
}

//! Range boundaries, group numbers and the initial placement of replicas.
//!
//! The key space is divided into equal cells, and a range is a sequence of whole cells. Ranges
//! never merge, so a range's first cell determines its group number, and a split needs no
//! coordinator to allocate one.

use std::ops::Range;

use seedfall_contract::client::Key;
use seedfall_contract::observation::replication::{Group, Replica};
use seedfall_contract::{NodeId, SettingError, Settings};
use serde::{Deserialize, Serialize};

use crate::machine::Span;

/// The group of the timestamp oracle, which holds no keys.
pub(crate) const ORACLE: Group = Group(0);

/// A range's keys in one epoch. Each split starts a new epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Descriptor {
    pub span: Span,
    pub epoch: u32,
}

impl Descriptor {
    /// The descriptor of a group that holds no keys.
    pub const EMPTY: Descriptor = Descriptor {
        span: Span { start: 0, end: 0 },
        epoch: 0,
    };
}

pub(crate) struct Layout {
    pub store_count: u16,
    /// The number of voters in a group that is not being moved or repaired.
    pub replica_count: u16,
    initial_range_count: u32,
    /// The first key of each cell.
    cell_starts: Vec<Key>,
}

impl Layout {
    pub fn from_settings(
        settings: &Settings,
        key_count: u64,
        can_split: bool,
    ) -> Result<Layout, SettingError> {
        let store_count = settings.integer("stores", 3, 1..=1_000)?;
        let replica_count: u16 = settings.integer("replicas", 3, 1..=9)?;
        let range_count: u64 = settings.integer("ranges", 4, 1..=10_000)?;
        let max_range_count: u64 = settings.integer("most_ranges", 12, 1..=10_000)?;
        let cell_count = range_count.max(if can_split { max_range_count } else { 0 });
        let cell_count = cell_count.min(key_count).max(1);
        let get_start =
            |cell| (u128::from(key_count) * u128::from(cell) / u128::from(cell_count)) as Key;
        Ok(Layout {
            store_count,
            replica_count: replica_count.min(store_count),
            initial_range_count: range_count.min(cell_count) as u32,
            cell_starts: (0..cell_count).map(get_start).collect(),
        })
    }

    pub fn iter_stores(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.store_count).map(NodeId::server)
    }

    /// Whether there are more stores than a group has replicas, so that a group can move.
    pub fn has_spare_stores(&self) -> bool {
        self.store_count > self.replica_count
    }

    /// One more than the highest possible group number.
    pub fn max_group_count(&self) -> usize {
        self.cell_starts.len() + 1
    }

    /// Returns the group of the range whose first key is `start`.
    pub fn get_group_at(&self, start: Key) -> Group {
        Group(self.count_cells_below(start) as u32 + 1)
    }

    /// Returns the group numbers of the range `span` and of every range that can split from it.
    pub fn get_groups_within(&self, span: Span) -> Range<usize> {
        self.count_cells_below(span.start) + 1..self.count_cells_below(span.end) + 1
    }

    /// Returns the keys at which the range `span` can be split.
    pub fn get_split_keys(&self, span: Span) -> &[Key] {
        let cells = self.count_cells_below(span.start)..self.count_cells_below(span.end);
        self.cell_starts[cells].get(1..).unwrap_or_default()
    }

    /// The ranges of a new cluster, in key order.
    pub fn initial_ranges(&self) -> impl Iterator<Item = (Group, Descriptor)> {
        let get_start = |range: u32| {
            let cell = range as usize * self.cell_starts.len() / self.initial_range_count as usize;
            self.cell_starts.get(cell).copied().unwrap_or(Key::MAX)
        };
        (0..self.initial_range_count).map(move |range| {
            let (start, end) = (get_start(range), get_start(range + 1));
            let span = Span { start, end };
            (self.get_group_at(start), Descriptor { span, epoch: 0 })
        })
    }

    /// The groups of a new cluster: the oracle, then the ranges.
    pub fn initial_groups(&self) -> impl Iterator<Item = (Group, Descriptor)> {
        std::iter::once((ORACLE, Descriptor::EMPTY)).chain(self.initial_ranges())
    }

    /// The voters of the group at `index` in [`Layout::initial_groups`]. The first of them starts
    /// the first election.
    pub fn initial_voters(&self, index: usize) -> impl Iterator<Item = Replica> {
        (0..self.replica_count).map(move |offset| Replica {
            server: ((index + usize::from(offset)) % usize::from(self.store_count)) as u16,
            serial: offset + 1,
            disk: 0,
        })
    }

    fn count_cells_below(&self, key: Key) -> usize {
        self.cell_starts.partition_point(|start| *start < key)
    }
}

//! Chooses how one table is scanned.
//!
//! A condition on the first key of an index uses the index, and anything else scans the table. The
//! rows come in heap order, as from the bitmap scan that PostgreSQL picks for a table with no
//! statistics, unless it expects few: those of a whole unique key, or of a range under an equal prefix.

use super::cost::{Estimate, apply_selectivity, estimate_selectivity};
use super::{Optimizer, ScanChoice, implies};
use crate::plan::{Access, Expr, IndexPath, Join, Path, ScanOrder, Slot, Slots, Source};
use crate::schema::{Index, Table};
use crate::syntax::tree::{Comparison, Direction, Operator};

/// Below this estimate, sorting the rows that pass a filter is cheaper than scanning an index for a LIMIT.
const MIN_ROWS_FOR_ORDERED_SCAN: u64 = 3;

/// A condition that compares an expression on one table with values known before its scan.
struct Restriction<'a> {
    condition: usize,
    key: &'a Expr,
    comparison: Comparison,
    values: Vec<Expr>,
}

impl IndexPath {
    pub(super) fn has_whole_unique_key(&self, table: &Table) -> bool {
        let index = &table.indexes[self.index];
        index.is_unique() && self.equal.len() == index.keys.len()
    }
}

/// The B-tree indexes of `table` that contain every row which passes `conditions`.
fn list_usable_indexes<'a>(
    table: &'a Table,
    slot: Slot,
    conditions: &'a [Expr],
) -> impl Iterator<Item = (usize, &'a std::rc::Rc<Index>)> {
    table.live_indexes().filter(move |(_, index)| {
        index.other_method.is_none()
            && index
                .predicate
                .iter()
                .all(|it| implies(conditions, &it.move_to_slot(slot)))
    })
}

impl Optimizer<'_> {
    fn allows_indexes(&self, table: &Table) -> bool {
        match self.choices.scan {
            ScanChoice::Default => !self.context.is_small(table),
            ScanChoice::Sequential => false,
            ScanChoice::Index => true,
        }
    }

    /// Sets the path of `source`, if it is a table. The values of `unknown_slots` cannot be used.
    pub(super) fn choose_path(&self, source: &mut Source, unknown_slots: Slots) {
        let Access::Table(scan) = &mut source.access else {
            return;
        };
        let conditions = source.on.iter().enumerate();
        let restrictions: Vec<_> = conditions
            .filter_map(|(index, it)| self.find_restriction(index, it, unknown_slots))
            .collect();
        let is_ctid_lookup = |it: &&Restriction| {
            *it.key == Expr::Ctid(source.slot)
                && it.comparison == Comparison::Equal
                && it.values.len() == 1
        };
        if let Some(lookup) = restrictions.iter().find(is_ctid_lookup) {
            (scan.path, scan.keyed) =
                (Path::Ctid(lookup.values[0].clone()), vec![lookup.condition]);
            return;
        }
        let mut best_rank = Default::default();
        for (position, index) in list_usable_indexes(&scan.table, source.slot, &source.on)
            .filter(|_| self.allows_indexes(&scan.table))
        {
            let (mut path, keyed) = build_index_path(position, index, source.slot, &restrictions);
            let is_unique = path.has_whole_unique_key(&scan.table);
            let is_bounded = !(path.lower.is_empty() && path.upper.is_empty());
            let expects_few_rows = (is_unique || (is_bounded && !path.equal.is_empty()))
                && path.equal.iter().all(|it| it.len() == 1);
            if expects_few_rows || self.choices.scan == ScanChoice::Index {
                path.order = ScanOrder::Forward;
            }
            let is_selective_subset =
                apply_selectivity(100, estimate_selectivity(&index.predicate)) < 50;
            let rank = (is_unique, path.equal.len(), is_bounded, is_selective_subset);
            if rank > best_rank {
                (best_rank, scan.path, scan.keyed) = (rank, Path::Index(path), keyed);
            }
        }
    }

    fn find_restriction<'a>(
        &self,
        condition: usize,
        expr: &'a Expr,
        unknown_slots: Slots,
    ) -> Option<Restriction<'a>> {
        let is_known = |it: &Expr| self.get_read_slots(it) & unknown_slots == 0;
        let (key, comparison, values) = match expr {
            Expr::Apply(Operator::Or, _, list) => {
                let find_equality = |it| {
                    self.find_restriction(condition, it, unknown_slots)
                        .filter(|it| it.comparison == Comparison::Equal)
                };
                let (mut left, right) = (find_equality(&list[0])?, find_equality(&list[1])?);
                left.values.extend(right.values);
                return (left.key == right.key).then_some(left);
            }
            Expr::Apply(Operator::In, _, list) => (&list[0], Comparison::Equal, &list[1..]),
            Expr::Apply(Operator::Compare(it), _, list) if is_known(&list[1]) => {
                (&list[0], *it, &list[1..])
            }
            Expr::Apply(Operator::Compare(it), _, list) => (&list[1], commute(*it), &list[..1]),
            _ => return None,
        };
        values.iter().all(is_known).then(|| Restriction {
            condition,
            key,
            comparison,
            values: values.into(),
        })
    }

    /// Has an index deliver the rows of `join` in `order`, and returns whether one does. It does if it
    /// is scanned anyway, if there is a LIMIT, or if there is no condition.
    pub(super) fn order_by_index(
        &self,
        join: &mut Join,
        order: &[(Expr, Direction)],
        is_limited: bool,
        estimate: Estimate,
    ) -> bool {
        let (
            Some(Source {
                slot,
                access: Access::Table(scan),
                on,
                ..
            }),
            Some((_, direction)),
        ) = (join.sources.first_mut(), order.first())
        else {
            return false;
        };
        let is_backward = direction.descending;
        let scan_order = if is_backward {
            ScanOrder::Backward
        } else {
            ScanOrder::Forward
        };
        let natural = Direction {
            descending: is_backward,
            nulls_first: is_backward,
        };
        // Whether the keys of `index`, after the first `skipped_count`, start with `order`.
        let provides_order = |index: &Index, skipped_count: usize| {
            order.iter().enumerate().all(|(offset, (key, direction))| {
                let position = skipped_count + offset;
                index
                    .keys
                    .get(position)
                    .is_some_and(|it| it.move_to_slot(*slot) == *key)
                    && index.has_default_order[position]
                    && *direction == natural
            })
        };
        let expects_many_rows =
            estimate.row_count >= MIN_ROWS_FOR_ORDERED_SCAN || self.context.assumes_large_tables;
        let is_worthwhile = (is_limited && expects_many_rows)
            || on.is_empty()
            || self.choices.scan == ScanChoice::Index;
        let path = match &scan.path {
            Path::Index(path) => {
                let fixed_count = path.equal.iter().take_while(|it| it.len() == 1).count();
                (0..=fixed_count)
                    .any(|it| provides_order(&scan.table.indexes[path.index], it))
                    .then(|| path.clone())
            }
            Path::Sequential if is_worthwhile && self.allows_indexes(&scan.table) => {
                let index = list_usable_indexes(&scan.table, *slot, on)
                    .find(|(_, it)| provides_order(it, 0));
                index.map(|(index, _)| IndexPath {
                    index,
                    ..IndexPath::default()
                })
            }
            _ => None,
        };
        path.map(|path| {
            scan.path = Path::Index(IndexPath {
                order: scan_order,
                ..path
            })
        })
        .is_some()
    }
}

fn commute(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::AtMost => Comparison::AtLeast,
        Comparison::Greater => Comparison::Less,
        Comparison::AtLeast => Comparison::AtMost,
        symmetric => symmetric,
    }
}

/// The narrowest scan of the index at `position`, and the conditions that it enforces.
fn build_index_path(
    position: usize,
    index: &Index,
    slot: Slot,
    restrictions: &[Restriction],
) -> (IndexPath, Vec<usize>) {
    let (mut path, mut keyed) = (
        IndexPath {
            index: position,
            ..IndexPath::default()
        },
        Vec::new(),
    );
    for key in index.keys.iter().map(|it| it.move_to_slot(slot)) {
        let on_key = restrictions.iter().filter(|it| *it.key == key);
        if let Some(equality) = on_key.clone().find(|it| it.comparison == Comparison::Equal) {
            path.equal.push(equality.values.clone());
            keyed.push(equality.condition);
            continue;
        }
        for restriction in on_key {
            let (bounds, is_inclusive) = match restriction.comparison {
                Comparison::Greater => (&mut path.lower, false),
                Comparison::AtLeast => (&mut path.lower, true),
                Comparison::Less => (&mut path.upper, false),
                Comparison::AtMost => (&mut path.upper, true),
                Comparison::Equal | Comparison::NotEqual => continue,
            };
            bounds.push((restriction.values[0].clone(), is_inclusive));
            keyed.push(restriction.condition);
        }
        break;
    }
    (path, keyed)
}

/// Describes an index of `table` that is not a B-tree and covers a column in a condition of `source`.
pub fn find_unmodelled_index(table: &Table, source: &Source) -> Option<String> {
    table.live_indexes().find_map(|(_, index)| {
        let (method, mut is_restricted) = (index.other_method.as_ref()?, false);
        for condition in &source.on {
            condition.visit_nodes(&mut |node| {
                is_restricted |= index
                    .referenced_columns
                    .iter()
                    .any(|it| *node == Expr::Column(source.slot, *it));
            });
        }
        is_restricted.then(|| format!("the {method} index {}", index.name))
    })
}

/// Whether a scan of `pg_locks` has the condition `locktype = 'advisory'`.
pub fn selects_advisory_locks(source: &Source) -> bool {
    let expected = [
        &Expr::Column(source.slot, 0),
        &Expr::Constant("advisory".into()),
    ];
    source
        .on
        .iter()
        .filter_map(Expr::as_equality)
        .any(|sides| expected.iter().all(|it| sides.contains(it)))
}

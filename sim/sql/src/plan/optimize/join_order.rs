//! Orders the sources of a join, places each condition, and chooses a nested loop or a hash join for
//! each inner source. The plans are left-deep.

use super::cost::{
    DEFAULT_DISTINCT_COUNT, Estimate, apply_selectivity, estimate_selectivity, get_lookup_cost,
};
use super::{MethodChoice, Optimizer, OrderChoice, ScanChoice};
use crate::plan::binder::VOLATILE;
use crate::plan::{Access, BufferedJoin, Expr, Join, JoinKind, Path, Slots, Source};
use crate::syntax::tree::Direction;

/// A join of more sources runs in the order written, as beyond PostgreSQL's `join_collapse_limit`.
const MAX_REORDERED_SOURCES: usize = 8;
/// A join that is nested deeper is not searched, since each level multiplies the planning time.
const MAX_SEARCH_DEPTH: usize = 2;
/// From this estimate on, a LIMIT is served best by starting with the table that gives the order.
const MIN_ROWS_FOR_ORDERED_START: u64 = 20;

/// A join whose first sources have been chosen.
#[derive(Clone)]
struct PartialJoin {
    placed: Vec<Source>,
    remaining: Vec<Source>,
    /// The conditions that need a remaining source.
    conditions: Vec<Expr>,
    estimate: Estimate,
    level_slots: Slots,
    remaining_slots: Slots,
    method: MethodChoice,
    /// The number of joins that it is nested in.
    depth: usize,
}

/// Whether the hashed `source` is one table, hashed on a unique key.
fn has_unique_keys(source: &Source) -> bool {
    let Access::Buffered(buffered) = &source.access else {
        return false;
    };
    let [
        Source {
            slot,
            access: Access::Table(scan),
            ..
        },
    ] = &buffered.join.sources[..]
    else {
        return false;
    };
    let mut unique_keys = scan
        .table
        .live_indexes()
        .filter_map(|(_, it)| it.get_unique_columns());
    unique_keys.any(|columns| {
        columns
            .iter()
            .all(|it| buffered.inner_keys.contains(&Expr::Column(*slot, *it)))
    })
}

impl Optimizer<'_> {
    /// Plans `join`. If a LIMIT applies to it, `order_slots` are those that its sort keys read.
    pub(super) fn plan_join(&self, join: &mut Join, order_slots: Option<Slots>) -> Estimate {
        self.plan_nested_join(join, order_slots, 0)
    }

    fn plan_nested_join(
        &self,
        join: &mut Join,
        order_slots: Option<Slots>,
        depth: usize,
    ) -> Estimate {
        let level_slots = join.get_slots();
        let mut conditions = std::mem::take(&mut join.conditions);
        let needed_slots = if join.sources.is_empty() {
            0
        } else {
            level_slots | VOLATILE
        };
        join.conditions
            .extend(conditions.extract_if(.., |it| self.get_read_slots(it) & needed_slots == 0));
        let source_count = join.sources.len();
        let is_searched = source_count <= MAX_REORDERED_SOURCES && depth <= MAX_SEARCH_DEPTH;
        let empty = PartialJoin {
            placed: Vec::new(),
            remaining: std::mem::take(&mut join.sources),
            conditions,
            estimate: Estimate {
                row_count: 1,
                cost: 0,
            },
            level_slots,
            remaining_slots: level_slots,
            method: if is_searched {
                self.choices.method
            } else {
                MethodChoice::Rescan
            },
            depth,
        };
        let best = match self.choices.order {
            _ if !is_searched || source_count < 2 => None,
            OrderChoice::StartAt(index) => self
                .place_first(&empty, index % source_count)
                .map(|it| self.place_in_written_order(it)),
            OrderChoice::Cheapest => self.find_cheapest_order(&empty, order_slots),
        };
        let best = best.unwrap_or_else(|| self.place_in_written_order(empty));
        join.sources = best.placed;
        if self.choices.scan == ScanChoice::Index {
            self.order_by_join_key(join, best.estimate);
        }
        best.estimate
    }

    /// Scans the first table in the order of a join key, if an index provides that order. The outer
    /// side of a merge join visits and locks its rows in the same order.
    fn order_by_join_key(&self, join: &mut Join, estimate: Estimate) {
        let Some(inner) = join.sources.get(1) else {
            return;
        };
        let equalities = inner.on.iter().filter_map(Expr::as_equality);
        let mut keys: Vec<Expr> = equalities.flatten().cloned().collect();
        if let Access::Buffered(buffered) = &inner.access {
            keys.extend(buffered.outer_keys.iter().cloned());
        }
        let ascending = Direction {
            descending: false,
            nulls_first: false,
        };
        for key in keys {
            if self.order_by_index(join, &[(key, ascending)], false, estimate) {
                return;
            }
        }
    }

    /// Tries each source as the first, and then always adds the cheapest of the rest.
    fn find_cheapest_order(
        &self,
        empty: &PartialJoin,
        order_slots: Option<Slots>,
    ) -> Option<PartialJoin> {
        let complete_from = |start: usize| {
            let mut join = self.place_first(empty, start)?;
            while !join.remaining.is_empty() {
                let ready = (0..join.remaining.len())
                    .filter(|it| self.get_dependencies(&join, &join.remaining[*it]) == 0);
                join = ready
                    .map(|it| self.place_next(join.clone(), it))
                    .min_by_key(|it| it.estimate.cost)?;
            }
            Some(join)
        };
        let cheapest = (0..empty.remaining.len())
            .filter_map(complete_from)
            .min_by_key(|it| it.estimate.cost)?;
        let ordered_start = empty
            .remaining
            .iter()
            .position(|it| Some(it.get_slots()) == order_slots);
        let ordered = ordered_start
            .filter(|_| cheapest.estimate.row_count >= MIN_ROWS_FOR_ORDERED_START)
            .and_then(|start| {
                self.place_first(
                    &PartialJoin {
                        method: MethodChoice::IndexLoop,
                        ..empty.clone()
                    },
                    start,
                )
            });
        Some(ordered.map_or(cheapest, |it| self.place_in_written_order(it)))
    }

    fn place_in_written_order(&self, mut join: PartialJoin) -> PartialJoin {
        while !join.remaining.is_empty() {
            let next = join
                .remaining
                .iter()
                .position(|it| self.get_dependencies(&join, it) == 0);
            join = self.place_next(join, next.unwrap_or(0));
        }
        join
    }

    /// The remaining sources that must be placed before `source`.
    fn get_dependencies(&self, join: &PartialJoin, source: &Source) -> Slots {
        self.get_source_reads(&mut source.clone()) & join.remaining_slots & !source.get_slots()
    }

    /// Starts a join with the source at `index`, if that is possible.
    fn place_first(&self, empty: &PartialJoin, index: usize) -> Option<PartialJoin> {
        let mut join = empty.clone();
        if join.remaining[index].kind != JoinKind::Semi {
            let source = &join.remaining[index];
            let can_start =
                source.kind == JoinKind::Inner && self.get_dependencies(&join, source) == 0;
            return can_start.then(|| self.place_next(join, index));
        }
        // A semi-join on equalities is an inner join with the distinct rows of its subquery.
        let mut source = join.remaining.remove(index);
        let join_conditions = self.extract_join_conditions(&mut source, join.level_slots);
        let (distinct_keys, _) =
            self.find_hash_keys(&join_conditions, source.get_slots(), join.level_slots);
        if distinct_keys.is_empty()
            || distinct_keys.len() < join_conditions.len()
            || self.get_dependencies(&join, &source) != 0
        {
            return None;
        }
        join.remaining_slots &= !source.get_slots();
        join.conditions.extend(join_conditions);
        let (inner, estimate) = self.plan_buffer_input(source, &join);
        let buffered = BufferedJoin {
            join: inner,
            inner_keys: Vec::new(),
            outer_keys: Vec::new(),
            distinct_keys,
        };
        join.placed.push(Source::new(
            0,
            Access::Buffered(Box::new(buffered)),
            JoinKind::Inner,
        ));
        join.estimate = Estimate {
            cost: estimate.get_hash_cost(0, false),
            row_count: estimate.row_count.min(DEFAULT_DISTINCT_COUNT),
        };
        Some(join)
    }

    /// Appends the remaining source at `index` to `join`, with each condition that can then be tested.
    fn place_next(&self, mut join: PartialJoin, index: usize) -> PartialJoin {
        let mut source = join.remaining.remove(index);
        join.remaining_slots &= !source.get_slots();
        // A volatile condition that reads no source is tested once for each row of the whole join.
        let is_ready =
            |condition: &mut Expr| match self.get_read_slots(condition) & join.level_slots {
                0 => join.remaining.is_empty(),
                slots => slots & join.remaining_slots == 0,
            };
        let ready: Vec<_> = join.conditions.extract_if(.., is_ready).collect();
        if source.kind == JoinKind::Inner {
            &mut source.on
        } else {
            &mut source.filter
        }
        .extend(ready);
        self.sort_conditions(&mut source.filter);
        let (kind, outer) = (source.kind, join.estimate);
        let hashed = self.plan_hash_join(&source, &join);
        let inner = self.plan_scan(&mut source, &join);
        let uses_outer_row = self.uses_outer_row(&source, join.level_slots);
        let mut cost = match &hashed {
            _ if join.placed.is_empty() => inner.cost,
            _ if uses_outer_row && source.access.get_join().is_some() => {
                inner.cost.saturating_mul(outer.row_count)
            }
            _ if uses_outer_row => get_lookup_cost(outer.row_count, inner.row_count),
            Some((_, input)) => input.get_rescan_cost(outer.row_count),
            None => inner.get_rescan_cost(outer.row_count),
        };
        if let Some((hashed_source, input)) = hashed {
            // A semi-join stops at its first match, or hashes distinct rows.
            let may_repeat = matches!(kind, JoinKind::Inner | JoinKind::Left)
                && !has_unique_keys(&hashed_source);
            let hash_cost = input.get_hash_cost(outer.row_count, may_repeat);
            let prefers_hash = match join.method {
                MethodChoice::Cheapest => hash_cost < cost,
                MethodChoice::IndexLoop => {
                    !uses_outer_row && matches!(source.access, Access::Shared(_))
                }
                MethodChoice::Rescan => false,
                MethodChoice::Hash => true,
            };
            if prefers_hash {
                (source, cost) = (hashed_source, hash_cost);
            }
        }
        let row_count = match kind {
            JoinKind::Inner | JoinKind::Left => outer.row_count * inner.row_count,
            JoinKind::Semi | JoinKind::Anti => outer.row_count / 2,
        };
        let row_count = apply_selectivity(row_count, estimate_selectivity(&source.filter));
        join.estimate = Estimate {
            row_count,
            cost: outer.cost.saturating_add(cost),
        };
        join.placed.push(source);
        join
    }

    /// Plans `source` to be scanned once for each row of the sources that `join` has placed.
    fn plan_scan(&self, source: &mut Source, join: &PartialJoin) -> Estimate {
        if let Access::Join(nested) = &mut source.access {
            nested.conditions.append(&mut source.on);
            return self.plan_nested_join(nested, None, join.depth + 1);
        }
        self.sort_conditions(&mut source.on);
        self.choose_path(source, VOLATILE | join.remaining_slots | source.get_slots());
        if let Access::Table(scan) = &mut source.access {
            let residual = source
                .on
                .iter()
                .enumerate()
                .filter(|(index, _)| !scan.keyed.contains(index));
            scan.residual = residual.map(|(_, it)| it.clone()).collect();
        }
        self.estimate_leaf(source)
    }

    /// Whether an index lookup in the planned `source` takes its key from a slot in `level_slots`.
    fn uses_outer_row(&self, source: &Source, level_slots: Slots) -> bool {
        match &source.access {
            Access::Table(scan) if !matches!(scan.path, Path::Sequential) => {
                scan.keyed.iter().any(|it| {
                    self.get_read_slots(&source.on[*it]) & level_slots & !source.get_slots() != 0
                })
            }
            Access::Join(nested) => nested
                .sources
                .first()
                .is_some_and(|it| self.uses_outer_row(it, level_slots)),
            _ => false,
        }
    }

    /// Plans `source` as the inner side of a hash join, and returns the estimate of its input.
    fn plan_hash_join(&self, source: &Source, join: &PartialJoin) -> Option<(Source, Estimate)> {
        if join.placed.is_empty() || join.depth > MAX_SEARCH_DEPTH {
            return None;
        }
        let (mut input, own_slots) = (source.clone(), source.get_slots());
        let mut on = self.extract_join_conditions(&mut input, join.level_slots);
        let (inner_keys, outer_keys) = self.find_hash_keys(&on, own_slots, join.level_slots);
        let filter = std::mem::take(&mut input.filter);
        if inner_keys.is_empty()
            || self.get_source_reads(&mut input) & join.level_slots & !own_slots != 0
        {
            return None;
        }
        self.sort_conditions(&mut on);
        let (inner, estimate) = self.plan_buffer_input(input, join);
        let buffered = BufferedJoin {
            join: inner,
            inner_keys,
            outer_keys,
            distinct_keys: Vec::new(),
        };
        Some((
            Source {
                slot: 0,
                access: Access::Buffered(Box::new(buffered)),
                kind: source.kind,
                on,
                filter,
            },
            estimate,
        ))
    }

    fn plan_buffer_input(&self, mut source: Source, join: &PartialJoin) -> (Join, Estimate) {
        source.kind = JoinKind::Inner;
        let estimate = self.plan_scan(&mut source, join);
        (
            Join {
                conditions: Vec::new(),
                sources: vec![source],
            },
            estimate,
        )
    }

    /// Removes from `source` the conditions that are not tested on its own rows alone.
    fn extract_join_conditions(&self, source: &mut Source, level_slots: Slots) -> Vec<Expr> {
        let own_slots = source.get_slots();
        let is_join_condition = |it: &mut Expr| match self.get_read_slots(it) & level_slots {
            0 => it.is_volatile(&self.effects),
            slots => slots & !own_slots != 0,
        };
        source.on.extract_if(.., is_join_condition).collect()
    }

    /// The two sides of each condition that equates an expression on `own_slots` with one on the other
    /// slots of the level.
    fn find_hash_keys(
        &self,
        conditions: &[Expr],
        own_slots: Slots,
        level_slots: Slots,
    ) -> (Vec<Expr>, Vec<Expr>) {
        let reads_only = |expr: &Expr, slots: Slots| {
            let read_slots = self.get_read_slots(expr) & (level_slots | VOLATILE);
            read_slots != 0 && read_slots & !slots == 0
        };
        let sides = conditions
            .iter()
            .filter_map(Expr::as_equality)
            .flat_map(|[left, right]| [(left, right), (right, left)]);
        let keys = sides.filter(|(inner, outer)| {
            reads_only(inner, own_slots) && reads_only(outer, level_slots & !own_slots)
        });
        keys.map(|(inner, outer)| (inner.clone(), outer.clone()))
            .unzip()
    }
}

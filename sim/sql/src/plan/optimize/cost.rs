//! Row and cost estimates that approximate PostgreSQL's for tables which were never analysed.
//!
//! The planner takes such a table to have ten pages, and uses the default selectivities of
//! `selfuncs.h`. Costs are in ten-thousandths of a sequential page read.

use super::Optimizer;
use crate::plan::{Access, EffectKind, Expr, Path, Select, Source, TableScan};
use crate::schema::Table;
use crate::syntax::tree::{Comparison, Operator};
use crate::{Datum, Type};

const PAGE_COST: u64 = 10_000;
const RANDOM_PAGE_COST: u64 = 4 * PAGE_COST;
const TUPLE_COST: u64 = 100;
const OPERATOR_COST: u64 = 25;
const ASSUMED_PAGE_COUNT: u64 = 10;
const SMALL_TABLE_ROW_COUNT: u64 = 3;
pub const DEFAULT_DISTINCT_COUNT: u64 = 200;
/// Keeps products of row counts within 64 bits.
const MAX_ROW_COUNT: u64 = 1 << 24;
/// The selectivity of a condition that every row passes.
const ALL_ROWS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Estimate {
    pub row_count: u64,
    pub cost: u64,
}

impl Estimate {
    /// The estimate for rows that are already in memory.
    pub fn for_rows(row_count: u64) -> Estimate {
        let row_count = row_count.clamp(1, MAX_ROW_COUNT);
        Estimate {
            row_count,
            cost: row_count * TUPLE_COST,
        }
    }

    /// Applies the grouping and the limit of `select` to the estimate of its join.
    pub fn apply_clauses(self, select: &Select) -> Estimate {
        let group_count = match &select.grouping {
            Some(grouping) if grouping.keys.is_empty() => 1,
            Some(_) => DEFAULT_DISTINCT_COUNT,
            None => MAX_ROW_COUNT,
        };
        let limit = select
            .limit
            .as_ref()
            .and_then(Expr::as_constant)
            .and_then(Datum::as_int);
        let row_count = self
            .row_count
            .min(group_count)
            .min(limit.map_or(MAX_ROW_COUNT, |it| it.max(1) as u64));
        Estimate { row_count, ..self }
    }

    /// The cost of hashing these rows and probing them with `outer_row_count` rows. If the key
    /// `may_repeat`, PostgreSQL assumes that a tenth of the rows share a bucket.
    pub fn get_hash_cost(self, outer_row_count: u64, may_repeat: bool) -> u64 {
        let build_cost = self.row_count * (TUPLE_COST + OPERATOR_COST);
        let bucket_size = if may_repeat {
            (self.row_count / 10).max(1)
        } else {
            1
        };
        self.cost
            .saturating_add(build_cost + outer_row_count * OPERATOR_COST * (2 + bucket_size) / 2)
    }

    /// The cost of storing these rows and reading them again for each of `loop_count` outer rows.
    pub fn get_rescan_cost(self, loop_count: u64) -> u64 {
        let storage_cost = if loop_count > 1 { 2 * OPERATOR_COST } else { 0 };
        self.cost.saturating_add(
            self.row_count * (storage_cost + loop_count * (TUPLE_COST + OPERATOR_COST)),
        )
    }
}

/// The cost of `loop_count` index lookups that each fetch `row_count` rows. A page is read only once.
pub fn get_lookup_cost(loop_count: u64, row_count: u64) -> u64 {
    let fetch_count = (loop_count * row_count).min(MAX_ROW_COUNT);
    // Mackert and Lohman's formula, as in `index_pages_fetched`.
    let page_count =
        (2 * ASSUMED_PAGE_COUNT * fetch_count).div_ceil(2 * ASSUMED_PAGE_COUNT + fetch_count);
    let heap_cost = match row_count {
        1 => page_count.min(ASSUMED_PAGE_COUNT) * RANDOM_PAGE_COST,
        // A bitmap scan reads pages in order.
        _ => ASSUMED_PAGE_COUNT * PAGE_COST,
    };
    RANDOM_PAGE_COST + heap_cost + loop_count * 60 * OPERATOR_COST + fetch_count * 2 * TUPLE_COST
}

/// The average width of a value in bytes, as `get_typavgwidth` guesses it.
fn estimate_width(kind: Type) -> u64 {
    match kind {
        Type::Bool => 1,
        Type::Int2 => 2,
        Type::Int4 | Type::Date | Type::Enum(_) => 4,
        Type::Int8 | Type::Timestamp(_) | Type::TimestampTz(_) | Type::Xid8 | Type::Tid => 8,
        Type::Uuid | Type::Interval | Type::Numeric(Some(_)) => 16,
        Type::Char(Some(length)) => 4 * u64::from(length) + 4,
        Type::Varchar(Some(length)) => match 4 * u64::from(length) + 4 {
            max_width @ ..=32 => max_width,
            max_width => 32 + (max_width.min(1000) - 32) / 2,
        },
        _ => 32,
    }
}

pub fn apply_selectivity(row_count: u64, selectivity: u64) -> u64 {
    ((row_count.min(1 << 40) * selectivity + ALL_ROWS / 2) / ALL_ROWS).clamp(1, MAX_ROW_COUNT)
}

/// The fraction of rows, in millionths, that pass all of `conditions`.
pub fn estimate_selectivity(conditions: &[Expr]) -> u64 {
    conditions.iter().fold(ALL_ROWS, |product, it| {
        product * estimate_condition(it) / ALL_ROWS
    })
}

fn estimate_condition(condition: &Expr) -> u64 {
    let equality = ALL_ROWS / DEFAULT_DISTINCT_COUNT;
    let Expr::Apply(operator, _, list) = condition else {
        return ALL_ROWS / 2;
    };
    match operator {
        Operator::Compare(Comparison::Equal) | Operator::IsNull => equality,
        Operator::Compare(Comparison::NotEqual) | Operator::IsDistinct => ALL_ROWS - equality,
        Operator::Compare(_) => ALL_ROWS / 3,
        Operator::In => (equality * (list.len() as u64 - 1)).min(ALL_ROWS),
        Operator::Not => ALL_ROWS - estimate_condition(&list[0]),
        Operator::And => estimate_selectivity(list),
        Operator::Or => list
            .iter()
            .map(estimate_condition)
            .sum::<u64>()
            .min(ALL_ROWS),
        _ => ALL_ROWS / 2,
    }
}

impl Optimizer<'_> {
    /// The estimate for a sequential scan of `table`, with no condition.
    fn estimate_table(&self, table: &Table) -> Estimate {
        let row_width = table
            .columns
            .iter()
            .map(|it| estimate_width(it.kind))
            .sum::<u64>()
            + 28;
        let (page_count, row_count) = match self.context.is_small(table) {
            true => (1, SMALL_TABLE_ROW_COUNT),
            false => (
                ASSUMED_PAGE_COUNT,
                ASSUMED_PAGE_COUNT * (8168 / row_width).max(1),
            ),
        };
        Estimate {
            row_count,
            cost: page_count * PAGE_COST + row_count * TUPLE_COST,
        }
    }

    fn estimate_scan(&self, scan: &TableScan, conditions: &[Expr]) -> Estimate {
        let table = self.estimate_table(&scan.table);
        let keyed: Vec<_> = scan
            .keyed
            .iter()
            .map(|it| conditions[*it].clone())
            .collect();
        let fetched_count = match &scan.path {
            Path::Sequential => table.row_count,
            Path::Ctid(_) => 1,
            Path::Index(path) if path.has_whole_unique_key(&scan.table) => {
                path.equal.iter().fold(1, |count, it| {
                    (count * it.len() as u64).min(table.row_count)
                })
            }
            Path::Index(_) => apply_selectivity(table.row_count, estimate_selectivity(&keyed)),
        };
        let cost = match scan.path {
            Path::Sequential => {
                table.cost + table.row_count * OPERATOR_COST * conditions.len() as u64
            }
            _ => get_lookup_cost(1, fetched_count),
        };
        let others: Vec<_> = conditions
            .iter()
            .filter(|it| !keyed.contains(it))
            .cloned()
            .collect();
        Estimate {
            row_count: apply_selectivity(fetched_count, estimate_selectivity(&others)),
            cost,
        }
    }

    /// The estimate for one scan of a source that is not a join, with its conditions.
    pub(super) fn estimate_leaf(&self, source: &Source) -> Estimate {
        let get_integer = |expr: &Expr| expr.as_constant().and_then(Datum::as_int);
        let input = match &source.access {
            Access::Table(scan) => return self.estimate_scan(scan, &source.on),
            Access::Shared(index) => {
                self.shared_estimates[*index].expect("it is optimised before its reader")
            }
            Access::Series(first, last) => {
                let bounds = get_integer(first).zip(get_integer(last));
                Estimate::for_rows(
                    bounds.map_or(1000, |(first, last)| last.abs_diff(first).saturating_add(1)),
                )
            }
            Access::Unnest(arrays) => {
                let elements = arrays
                    .first()
                    .and_then(Expr::as_constant)
                    .and_then(Datum::as_array);
                Estimate::for_rows(elements.map_or(10, |it| it.len() as u64))
            }
            _ => Estimate::for_rows(1000),
        };
        Estimate {
            row_count: apply_selectivity(input.row_count, estimate_selectivity(&source.on)),
            ..input
        }
    }

    /// Sorts conditions as `order_qual_clauses` does: cheapest first. Among equals, equalities come
    /// last, because PostgreSQL regenerates them from its equivalence classes.
    pub(super) fn sort_conditions(&self, conditions: &mut [Expr]) {
        conditions.sort_by_cached_key(|it| {
            (
                self.count_operators(it),
                it.as_equality().is_some() && !it.is_volatile(&self.effects),
            )
        });
    }

    /// Twice the number of operators and functions that evaluating `expr` calls.
    fn count_operators(&self, expr: &Expr) -> usize {
        use Operator::{And, Array, Coalesce, IsNull, Not, Or};
        let own_count = match (expr, expr.get_effect().map(|it| &self.effects[it])) {
            (_, Some(effect)) => match &effect.kind {
                EffectKind::Server(_, list) | EffectKind::Sequence(_, _, list) => {
                    2 + list
                        .iter()
                        .map(|it| self.count_operators(it))
                        .sum::<usize>()
                }
                _ if !effect.once => 10_000,
                EffectKind::Set(_) => 2,
                _ => 0,
            },
            (Expr::Apply(And | Or | Not | IsNull | Coalesce | Array, ..), _) => 0,
            // On average half of the list is tested.
            (Expr::Apply(Operator::In, _, list), _) => (list.len() - 1).max(2),
            (Expr::Apply(..) | Expr::Cast(..), _) => 2,
            _ => 0,
        };
        own_count
            + expr
                .children()
                .iter()
                .map(|it| self.count_operators(it))
                .sum::<usize>()
    }
}

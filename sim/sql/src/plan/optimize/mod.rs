//! The optimiser: rewrites a bound statement as PostgreSQL's planner would, and chooses its scans
//! and joins.
//!
//! The plan decides which rows a statement locks, in which order, and what it re-checks after a lock
//! wait. A real server's choice depends on its statistics, so besides the default plan this module
//! lists the others that a server could choose.

mod cost;
mod describe;
mod join_order;
mod path;
mod predicate;
mod pull_up;

use std::rc::Rc;

pub use predicate::{fold_constants, implies};

use self::cost::Estimate;
use super::binder::Binder;
use super::{Access, Effect, EffectKind, Expr, Join, JoinKind, Plan, Query, Select, Shared, Slots};
use crate::error::{Fallible, SqlError, raise};
use crate::schema::{Catalog, Schema, SearchPath, Table, TableId};
use crate::syntax::tree::{self, Aggregate, Direction};

/// Everything besides the schema that a plan depends on.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PlanContext {
    pub search_path: SearchPath,
    /// The table whose trigger runs the statement.
    pub trigger_table: Option<TableId>,
    /// The tables that the planner knows to be small, as a bit for each id below 64.
    pub small_tables: u64,
    pub avoids_bitmap_scans: bool,
    /// Plan as for large tables and selective conditions: in the order written, through indexes.
    pub assumes_large_tables: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ScanChoice {
    #[default]
    Default,
    Sequential,
    /// Plain index scans in place of bitmap scans.
    Index,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum OrderChoice {
    #[default]
    Cheapest,
    /// Start with the source at this index, modulo their number, then go in the order written.
    StartAt(usize),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum MethodChoice {
    #[default]
    Cheapest,
    /// Nested loops, except that a subquery which no index serves is hashed.
    IndexLoop,
    /// Nested loops that run an inner subquery again for each outer row.
    Rescan,
    Hash,
}

/// The decisions that are forced on the optimiser, to obtain one of the possible plans.
#[derive(Clone, Copy, Default)]
struct Choices {
    scan: ScanChoice,
    order: OrderChoice,
    method: MethodChoice,
}

struct Optimizer<'a> {
    context: &'a PlanContext,
    choices: Choices,
    effects: Vec<Effect>,
    shared: Vec<Shared>,
    slot_count: usize,
    constant_slots: Slots,
    /// For each shared query, its estimate once it has been optimised.
    shared_estimates: Vec<Option<Estimate>>,
    optimized_effects: Vec<bool>,
    /// The description of each join that has been planned.
    descriptions: Vec<String>,
    unmodelled_index: Option<String>,
    has_multiple_sources: bool,
}

/// The plan that PostgreSQL is most likely to choose.
pub fn plan_statement(
    query: &tree::Query,
    schema: &Schema,
    context: &PlanContext,
) -> Fallible<Plan> {
    build_plan(query, schema, context, context.get_default_choices()).map(|it| it.0)
}

/// Every distinct plan, the default first.
pub fn plan_alternatives(
    query: &tree::Query,
    schema: &Schema,
    context: &PlanContext,
) -> Fallible<Vec<Rc<Plan>>> {
    let (default, has_joins) = build_plan(query, schema, context, context.get_default_choices())?;
    let mut join_choices = vec![(OrderChoice::Cheapest, MethodChoice::Cheapest)];
    for start in (0..4).filter(|_| has_joins) {
        let methods = [
            MethodChoice::IndexLoop,
            MethodChoice::Rescan,
            MethodChoice::Hash,
        ];
        join_choices.extend(methods.map(|method| (OrderChoice::StartAt(start), method)));
    }
    let mut plans = vec![Rc::new(default)];
    for scan in [
        ScanChoice::Default,
        ScanChoice::Sequential,
        ScanChoice::Index,
    ] {
        for &(order, method) in &join_choices {
            let (plan, _) = build_plan(
                query,
                schema,
                context,
                Choices {
                    scan,
                    order,
                    method,
                },
            )?;
            if plans.iter().all(|it| it.description != plan.description) {
                plans.push(Rc::new(plan));
            }
        }
    }
    Ok(plans)
}

impl PlanContext {
    fn get_default_choices(&self) -> Choices {
        let scan = if self.avoids_bitmap_scans {
            ScanChoice::Index
        } else {
            ScanChoice::Default
        };
        match self.assumes_large_tables {
            true => Choices {
                scan,
                order: OrderChoice::StartAt(0),
                method: MethodChoice::IndexLoop,
            },
            false => Choices {
                scan,
                ..Choices::default()
            },
        }
    }

    fn is_small(&self, table: &Table) -> bool {
        self.small_tables
            .checked_shr(table.id)
            .is_some_and(|it| it & 1 == 1)
    }
}

/// Binds and optimises a statement. Also returns whether any of its joins has a choice of order.
fn build_plan(
    query: &tree::Query,
    schema: &Schema,
    context: &PlanContext,
    choices: Choices,
) -> Fallible<(Plan, bool)> {
    let mut binder = Binder::new(Catalog {
        schema,
        search_path: &context.search_path,
    });
    if let Some(id) = context.trigger_table {
        let table = schema
            .get_table(id)
            .ok_or_else(|| SqlError::not_modelled("a trigger on a dropped table"))?;
        binder.add_trigger_variables(table);
    }
    let (mut root, mut columns) = binder.bind_query(query, true)?;
    columns
        .iter_mut()
        .for_each(|it| it.kind = it.kind.resolve_untyped());
    let command = match &root {
        Query::Modify(modify) => modify.change.get_command_tag(),
        _ => "SELECT",
    };
    let mut optimizer = Optimizer {
        context,
        choices,
        optimized_effects: vec![false; binder.effects.len()],
        shared_estimates: vec![None; binder.shared.len()],
        effects: binder.effects,
        shared: binder.shared,
        slot_count: binder.slot_count,
        constant_slots: binder.constant_slots,
        descriptions: Vec::new(),
        unmodelled_index: None,
        has_multiple_sources: false,
    };
    optimizer.optimize_query(&mut root)?;
    for index in 0..optimizer.shared.len() {
        if matches!(optimizer.shared[index].query, Query::Modify(_)) {
            optimizer.optimize_shared(index)?;
        }
    }
    let plan = Plan {
        root,
        columns: query.returns_rows().then(|| columns.into()),
        command,
        // A read-only transaction's error names the whole statement, whichever part of it writes.
        writes: binder.writes.map(|part| {
            if part.starts_with(command) {
                part
            } else {
                command
            }
        }),
        table_locks: binder
            .table_locks
            .into_iter()
            .map(|(_, table, mode)| (table, mode))
            .collect(),
        unmodelled_index: optimizer.unmodelled_index,
        description: optimizer.descriptions.join("; "),
        slots: optimizer.slot_count,
        parameters: binder.parameters,
        effects: optimizer.effects,
        shared: optimizer.shared,
    };
    Ok((plan, optimizer.has_multiple_sources))
}

impl Optimizer<'_> {
    fn get_read_slots(&self, expr: &Expr) -> Slots {
        expr.get_read_slots(&self.effects)
    }

    /// Optimises `query` and everything inside it.
    fn optimize_query(&mut self, query: &mut Query) -> Fallible<Estimate> {
        self.pull_up_subqueries(query)?;
        let mut result = Ok(());
        query.visit_expressions(&mut |expr| {
            result = std::mem::replace(&mut result, Ok(())).and_then(|()| fold_constants(expr))
        });
        result?;
        self.remove_unused_outputs(query);
        let estimate = match query {
            Query::Values(rows) => Estimate::for_rows(rows.len() as u64),
            Query::Select(select) => self.optimize_select(select)?,
            Query::Modify(modify) => {
                self.prepare_join(&mut modify.from)?;
                let estimate = self.plan_join(&mut modify.from, None);
                self.finish_join(&modify.from)?;
                estimate
            }
        };
        let mut effects = Vec::new();
        query.visit_expressions(&mut |expr| {
            expr.visit_nodes(&mut |node| effects.extend(node.get_effect()))
        });
        effects
            .into_iter()
            .try_for_each(|it| self.optimize_effect(it))?;
        Ok(estimate)
    }

    fn optimize_effect(&mut self, index: usize) -> Fallible<()> {
        if std::mem::replace(&mut self.optimized_effects[index], true) {
            return Ok(());
        }
        let kind = &mut self.effects[index].kind;
        if let EffectKind::Exists(Query::Select(select)) = kind {
            select.simplify_for_exists();
        }
        let Some(mut query) = kind.get_query_mut().map(std::mem::take) else {
            let mut nested = Vec::new();
            kind.visit_expressions(&mut |expr| {
                expr.visit_nodes(&mut |node| nested.extend(node.get_effect()))
            });
            return nested
                .into_iter()
                .try_for_each(|it| self.optimize_effect(it));
        };
        self.optimize_query(&mut query)?;
        *self.effects[index]
            .kind
            .get_query_mut()
            .expect("it had a query") = query;
        Ok(())
    }

    fn optimize_shared(&mut self, index: usize) -> Fallible<()> {
        if self.shared_estimates[index].is_none() {
            let mut query = std::mem::take(&mut self.shared[index].query);
            self.shared_estimates[index] = Some(self.optimize_query(&mut query)?);
            self.shared[index].query = query;
        }
        Ok(())
    }

    fn optimize_select(&mut self, select: &mut Select) -> Fallible<Estimate> {
        if let Some(grouping) = select.grouping.as_mut().filter(|it| !it.keys.is_empty()) {
            let blocking_slots = super::binder::VOLATILE | 1 << grouping.slot;
            select.from.conditions.extend(
                grouping
                    .having
                    .extract_if(.., |it| self.get_read_slots(it) & blocking_slots == 0),
            );
        }
        self.prepare_join(&mut select.from)?;
        check_row_marks(select)?;
        // The order in which an index could deliver the rows, to spare a sort or end the scan early.
        let (order, is_limited) = match select
            .grouping
            .as_ref()
            .map(|it| (&it.aggregates[..], it.keys.is_empty()))
        {
            None => (select.order.clone(), select.limit.is_some()),
            Some(([(extreme @ (Aggregate::Min | Aggregate::Max), _, input)], true)) => {
                let descending = *extreme == Aggregate::Max;
                (
                    vec![(
                        input.clone(),
                        Direction {
                            descending,
                            nulls_first: descending,
                        },
                    )],
                    true,
                )
            }
            Some(_) => (Vec::new(), false),
        };
        let order_slots = order
            .iter()
            .fold(0, |slots, it| slots | self.get_read_slots(&it.0));
        let estimate = self.plan_join(&mut select.from, is_limited.then_some(order_slots));
        if self.order_by_index(&mut select.from, &order, is_limited, estimate) {
            match &mut select.grouping {
                Some(grouping) => grouping.first_suffices = true,
                None => select.order.clear(),
            }
        }
        self.finish_join(&select.from)?;
        Ok(estimate.apply_clauses(select))
    }

    /// Rewrites the conditions of `join`, and optimises the shared queries that it scans.
    fn prepare_join(&mut self, join: &mut Join) -> Fallible<()> {
        self.simplify_conditions(join);
        self.has_multiple_sources |= join.sources.len() > 1;
        for source in &mut join.sources {
            match &mut source.access {
                Access::Join(nested) => self.prepare_join(nested)?,
                Access::Shared(index) => {
                    let conditions = if source.kind == JoinKind::Inner {
                        &mut join.conditions
                    } else {
                        &mut source.on
                    };
                    self.push_down_conditions(*index, source.slot, conditions);
                    self.optimize_shared(*index)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Applies to the shared queries what the final form of `join` implies, and describes it.
    fn finish_join(&mut self, join: &Join) -> Fallible<()> {
        for source in join
            .sources
            .iter()
            .skip(1)
            .filter(|_| self.choices.method == MethodChoice::Rescan)
        {
            if let Access::Shared(index) = source.access {
                self.shared[index].once &= self.shared[index].is_with_query;
            }
        }
        let mut result = Ok(());
        join.visit_leaves(&mut |source| match &source.access {
            Access::Table(scan) if self.unmodelled_index.is_none() => {
                self.unmodelled_index = path::find_unmodelled_index(&scan.table, source);
            }
            Access::AdvisoryLocks if !path::selects_advisory_locks(source) => {
                result = Err(SqlError::not_modelled(
                    "pg_locks without locktype = 'advisory'",
                ));
            }
            _ => {}
        });
        self.descriptions.extend(self.describe_join(join));
        result
    }
}

/// Rejects a lock on a table that is still on the nullable side of a join.
fn check_row_marks(select: &Select) -> Fallible<()> {
    let nullable_sources = select
        .from
        .sources
        .iter()
        .filter(|it| it.kind == JoinKind::Left);
    let nullable_slots = nullable_sources.fold(0, |slots, it| slots | it.get_slots());
    match select
        .row_marks
        .iter()
        .find(|it| nullable_slots & 1 << it.slot != 0)
    {
        Some(mark) => raise(
            "0A000",
            format!(
                "{} cannot be applied to the nullable side of an outer join",
                mark.mode.clause()
            ),
        ),
        None => Ok(()),
    }
}

//! Merges subqueries into their parent, after PostgreSQL's `prepjointree.c` and `subselect.c`.
//!
//! EXISTS, NOT EXISTS and IN become joins. This changes results: after a lock wait, a changed row is
//! re-checked against the rows that it first joined, and the subquery does not run again.

use super::Optimizer;
use crate::error::Fallible;
use crate::plan::binder::{VOLATILE, allocate_slot};
use crate::plan::{
    Access, EffectKind, Expr, Join, JoinKind, Query, RowMark, Select, Shared, Slot, Slots, Source,
};
use crate::syntax::tree::{Comparison, Operator};
use crate::{Datum, Type};

/// What the subqueries that were merged leave for their parent to apply.
#[derive(Default)]
struct MergedSubqueries {
    /// The slot of each, and the expressions that replace its columns.
    outputs: Vec<(Slot, Vec<Expr>)>,
    row_marks: Vec<RowMark>,
}

impl Select {
    /// Drops the clauses that cannot affect EXISTS, if the query is simple enough, and returns whether
    /// it is. The outputs are among them, so a function there is never called.
    pub(super) fn simplify_for_exists(&mut self) -> bool {
        let is_simple = self
            .grouping
            .as_ref()
            .is_none_or(|it| it.aggregates.is_empty() && it.having.is_empty())
            && self.offset.is_none()
            && self.row_marks.is_empty()
            && matches!(
                self.limit,
                None | Some(Expr::Constant(Datum::Int(1..) | Datum::Null))
            );
        if is_simple {
            *self = Select {
                from: std::mem::take(&mut self.from),
                is_barrier: self.is_barrier,
                ..Select::default()
            };
        }
        is_simple
    }
}

impl Shared {
    /// Whether its one reader may rewrite it.
    fn is_private(&self) -> bool {
        !self.is_materialized && self.reference_count == 1
    }
}

impl Optimizer<'_> {
    pub(super) fn pull_up_subqueries(&mut self, query: &mut Query) -> Fallible<()> {
        let mut merged = MergedSubqueries::default();
        let Some(join) = query.get_join_mut() else {
            return Ok(());
        };
        self.flatten_join(join, &mut merged)?;
        if let Query::Select(select) = query {
            select.row_marks.append(&mut merged.row_marks);
        }
        merged.outputs.reverse();
        while let Some((slot, outputs)) = merged.outputs.pop() {
            let replace = &mut |expr: &mut Expr| {
                expr.replace_columns(slot, &|column| outputs[column].clone())
            };
            query.visit_expressions(replace);
            merged
                .outputs
                .iter_mut()
                .flat_map(|it| &mut it.1)
                .for_each(&mut *replace);
            let new_slots = outputs
                .iter()
                .fold(0, |slots, it| slots | self.get_read_slots(it));
            let update_reads = |reads: &mut Slots| {
                let is_affected = *reads & 1 << slot != 0;
                if is_affected {
                    *reads = *reads & !(1 << slot) | new_slots;
                }
            };
            for effect in &mut self.effects {
                effect.kind.visit_expressions(replace);
                update_reads(&mut effect.reads);
            }
            for shared in &mut self.shared {
                shared.query.visit_expressions(replace);
                update_reads(&mut shared.reads);
            }
        }
        Ok(())
    }

    fn flatten_join(&mut self, join: &mut Join, merged: &mut MergedSubqueries) -> Fallible<()> {
        let level_slots = join.get_slots();
        for condition in std::mem::take(&mut join.conditions) {
            match self.convert_sublink(&condition, level_slots)? {
                Some(source) => join.sources.push(source),
                None => join.conditions.push(condition),
            }
        }
        for mut source in std::mem::take(&mut join.sources) {
            if let Access::Shared(index) = source.access
                && let Some(mut select) = self.take_simple_subquery(index, source.kind)
            {
                merged.outputs.push((source.slot, select.outputs));
                merged.row_marks.append(&mut select.row_marks);
                source.access = Access::Join(select.from);
            }
            if let Access::Join(nested) = &mut source.access {
                self.flatten_join(nested, merged)?;
                if source.kind == JoinKind::Inner {
                    join.conditions.append(&mut nested.conditions);
                    join.sources.append(&mut nested.sources);
                    continue;
                }
            }
            join.sources.push(source);
        }
        Ok(())
    }

    /// Converts `condition` to a semi-join or an anti-join with the sources in `level_slots`, if
    /// PostgreSQL would.
    fn convert_sublink(
        &mut self,
        condition: &Expr,
        level_slots: Slots,
    ) -> Fallible<Option<Source>> {
        let (effect, kind) = match condition {
            Expr::InSet(value, effect) => {
                return self.convert_in_sublink(value, *effect, level_slots);
            }
            Expr::Effect(effect) => (*effect, JoinKind::Semi),
            Expr::Apply(Operator::Not, _, list) => match list[0] {
                Expr::Effect(effect) => (effect, JoinKind::Anti),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let EffectKind::Exists(Query::Select(select)) = &mut self.effects[effect].kind else {
            return Ok(None);
        };
        if !select.simplify_for_exists() || select.is_barrier {
            return Ok(None);
        }
        let mut join = select.from.clone();
        let where_slots = join
            .conditions
            .iter()
            .fold(0, |slots, it| slots | self.get_read_slots(it));
        let from_slots = join
            .sources
            .iter_mut()
            .fold(0, |slots, it| slots | self.get_source_reads(it));
        let is_convertible = where_slots & level_slots != 0
            && where_slots & VOLATILE == 0
            && from_slots & level_slots == 0;
        Ok(is_convertible.then(|| Source::new(0, Access::Join(join), kind)))
    }

    fn convert_in_sublink(
        &mut self,
        value: &Expr,
        effect: usize,
        level_slots: Slots,
    ) -> Fallible<Option<Source>> {
        let (value_slots, reads) = (self.get_read_slots(value), self.effects[effect].reads);
        if value_slots & level_slots == 0 || value_slots & VOLATILE != 0 || reads & level_slots != 0
        {
            return Ok(None);
        }
        let query = self.effects[effect]
            .kind
            .get_query_mut()
            .map(std::mem::take);
        self.shared
            .push(Shared::new(query.expect("IN has a subquery"), reads));
        self.shared_estimates.push(None);
        let slot = allocate_slot(&mut self.slot_count)?;
        let operands = vec![value.clone(), Expr::Column(slot, 0)];
        let on = vec![Expr::Apply(
            Operator::Compare(Comparison::Equal),
            Type::Bool,
            operands,
        )];
        Ok(Some(Source {
            on,
            ..Source::new(slot, Access::Shared(self.shared.len() - 1), JoinKind::Semi)
        }))
    }

    /// The slots that `source` reads, in its conditions or in its input.
    pub(super) fn get_source_reads(&self, source: &mut Source) -> Slots {
        let mut slots = 0;
        source.visit_expressions(&mut |expr| slots |= self.get_read_slots(expr));
        let mut add_shared_reads = |leaf: &Source| {
            if let Access::Shared(index) = leaf.access {
                slots |= self.shared[index].reads;
            }
        };
        match source.access.get_join() {
            Some(join) => join.visit_leaves(&mut add_shared_reads),
            None => add_shared_reads(source),
        }
        slots
    }

    /// Takes the shared query `index`, if it can be merged into a source of `kind`.
    fn take_simple_subquery(&mut self, index: usize, kind: JoinKind) -> Option<Select> {
        let (outputs, own_slots) = match &self.shared[index].query {
            _ if !self.shared[index].is_private() => return None,
            Query::Values(rows) if rows.len() == 1 => (&rows[0], 0),
            Query::Select(select)
                if !select.is_barrier
                    && !select.distinct
                    && select.grouping.is_none()
                    && select.order.is_empty()
                    && select.limit.is_none()
                    && select.offset.is_none()
                    // Only a SELECT can lock rows, and a semi-join's parent may be any statement.
                    && (kind != JoinKind::Semi || select.row_marks.is_empty()) =>
            {
                (&select.outputs, select.from.get_slots())
            }
            _ => return None,
        };
        // On the nullable side of a join, each output must become NULL with the subquery's row.
        let is_mergeable = |output: &Expr| match (kind, output) {
            (JoinKind::Left, Expr::Column(slot, _)) => own_slots & 1 << slot != 0,
            (JoinKind::Left, _) => false,
            _ => !output.is_volatile(&self.effects),
        };
        if !outputs.iter().all(is_mergeable) {
            return None;
        }
        match std::mem::take(&mut self.shared[index].query) {
            Query::Select(select) => Some(*select),
            Query::Values(mut rows) => Some(Select {
                outputs: rows.swap_remove(0),
                ..Select::default()
            }),
            Query::Modify(_) => None,
        }
    }

    /// Replaces with NULL each output that nothing reads, in the subqueries that `query` scans. A
    /// scalar subquery in such an output is then never run, and takes no locks.
    pub(super) fn remove_unused_outputs(&mut self, query: &mut Query) {
        let mut subqueries = Vec::new();
        if let Some(join) = query.get_join_mut() {
            join.visit_leaves(&mut |source| match source.access {
                Access::Shared(index) if self.shared[index].is_private() => {
                    subqueries.push((source.slot, index))
                }
                _ => {}
            });
        }
        for (slot, index) in subqueries {
            let mut used_columns = Vec::new();
            let record_uses = &mut |expr: &mut Expr| {
                expr.visit_nodes(&mut |node| match node {
                    Expr::Column(own_slot, column) if *own_slot == slot => {
                        used_columns.push(*column)
                    }
                    _ => {}
                });
            };
            query.visit_expressions(record_uses);
            self.effects
                .iter_mut()
                .for_each(|it| it.kind.visit_expressions(record_uses));
            self.shared
                .iter_mut()
                .for_each(|it| it.query.visit_expressions(record_uses));
            if let Query::Select(select) = &mut self.shared[index].query
                && !select.distinct
            {
                for (column, output) in select.outputs.iter_mut().enumerate() {
                    if !used_columns.contains(&column) && !output.is_volatile(&self.effects) {
                        *output = Expr::Constant(Datum::Null);
                    }
                }
            }
        }
    }

    /// Moves into the shared query `index` those `conditions` that read only its row, in `slot`. A
    /// locking subquery then locks only the rows that pass them.
    pub(super) fn push_down_conditions(
        &mut self,
        index: usize,
        slot: Slot,
        conditions: &mut Vec<Expr>,
    ) {
        let (shared, effects) = (&mut self.shared[index], &self.effects);
        let is_private = shared.is_private();
        let Query::Select(select) = &mut shared.query else {
            return;
        };
        if !is_private || select.limit.is_some() || select.offset.is_some() {
            return;
        }
        conditions.retain(|condition| {
            let mut pushed = condition.clone();
            pushed.replace_columns(slot, &|column| select.outputs[column].clone());
            let mut reads_slot_in_effect = false;
            condition.visit_nodes(&mut |node| {
                reads_slot_in_effect |= node.get_effect().is_some_and(|it| !effects[it].once)
            });
            let is_safe = condition.get_read_slots(effects) & !self.constant_slots == 1 << slot
                && !reads_slot_in_effect
                && !pushed.is_volatile(effects);
            match &mut select.grouping {
                _ if !is_safe => {}
                Some(grouping) => grouping.having.push(pushed),
                None => select.from.conditions.push(pushed),
            }
            !is_safe
        });
    }
}

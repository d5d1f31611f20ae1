//! Binds SELECT: its outputs, grouping, order and locking clauses.

use super::binder::{Binder, VOLATILE};
use super::coerce::argument;
use super::{Access, EffectKind, Expr, Grouping, Query, RowMark, Select, Slot, Slots};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::{LockMode, Mode};
use crate::syntax::tree::{self, Item, Operator};
use crate::{Column, Datum, Type};

/// The expressions and the headings of a query's output.
type Outputs = (Vec<Expr>, Vec<Column>);

/// The heading of a scalar subquery, until it has been bound.
const SUBQUERY_HEADING: &str = "\0";

impl Binder<'_> {
    pub fn bind_select(
        &mut self,
        select: &tree::Select,
        has_with_clause: bool,
    ) -> Fallible<(Query, Vec<Column>)> {
        let from = self.bind_join(&select.from, select.filter.as_ref())?;
        let slot = self.allocate_slot()?;
        self.scope().aggregates = Some((slot, Vec::new()));
        let outputs = self.bind_outputs(&select.items)?;
        let having = self.conditions(select.having.as_ref(), "HAVING")?;
        let mut order = Vec::new();
        for (key, direction) in &select.order {
            order.push((self.bind_key(key, &outputs, "ORDER BY")?, *direction));
        }
        let (_, aggregates) = self.scope().aggregates.take().unwrap_or_default();
        let keys = self.bind_group_keys(&select.group, &outputs, slot)?;
        let (outputs, mut columns) = outputs;
        // To be compared, an untyped literal must become text.
        let is_key = |output: &Expr| {
            select.distinct || keys.contains(output) || order.iter().any(|it| it.0 == *output)
        };
        for (column, _) in columns.iter_mut().zip(&outputs).filter(|it| is_key(it.1)) {
            column.kind = column.kind.resolve_literal();
        }
        if select.distinct && order.iter().any(|(key, _)| !outputs.contains(key)) {
            return raise(
                "42P10",
                "for SELECT DISTINCT, ORDER BY expressions must appear in select list",
            );
        }
        let limit = self.bind_row_count(select.limit.as_ref(), "LIMIT", from.get_slots())?;
        let offset = self.bind_row_count(select.offset.as_ref(), "OFFSET", from.get_slots())?;
        let mut grouping = None;
        if keys.len() + aggregates.len() + having.len() > 0 {
            for expr in outputs
                .iter()
                .chain(order.iter().map(|it| &it.0))
                .chain(&having)
            {
                self.check_grouped(expr, &keys, false)?;
            }
            grouping = Some(Grouping {
                slot,
                keys,
                aggregates,
                having,
                first_suffices: false,
            });
        }
        let mut bound = Select {
            from,
            grouping,
            order,
            row_marks: Vec::new(),
            outputs,
            distinct: select.distinct,
            limit,
            offset,
            is_barrier: has_with_clause || !select.locks.is_empty(),
        };
        for lock in &select.locks {
            let slot = lock
                .of
                .as_ref()
                .map(|name| self.find_locked_slot(select, &bound, name, lock.mode));
            self.apply_locking_clause(&mut bound, lock, slot.transpose()?)?;
        }
        Ok((Query::Select(Box::new(bound)), columns))
    }

    /// Binds LIMIT or OFFSET, which may not read the query's `own_slots`.
    fn bind_row_count(
        &mut self,
        count: Option<&tree::Expr>,
        clause: &str,
        own_slots: Slots,
    ) -> Fallible<Option<Expr>> {
        let count = count
            .map(|it| argument(self.expression(it)?, Type::Int8, clause))
            .transpose()?;
        match count
            .as_ref()
            .is_some_and(|it| self.reads(it) & own_slots != 0)
        {
            true => raise(
                "42P10",
                format!("argument of {clause} must not contain variables"),
            ),
            false => Ok(count),
        }
    }

    pub fn bind_outputs(&mut self, items: &[Item]) -> Fallible<Outputs> {
        let (mut outputs, mut columns) = (Vec::new(), Vec::new());
        for item in items {
            let relations = match item {
                Item::One(expr, alias) => {
                    let (output, kind) = self.expression(expr)?;
                    let name = match alias.as_deref().or(expr.get_heading()) {
                        Some(SUBQUERY_HEADING) => &self.subquery_heading,
                        heading => heading.unwrap_or(expr.get_fallback_heading()),
                    };
                    outputs.push(output);
                    columns.push(Column {
                        name: name.to_owned(),
                        kind,
                    });
                    continue;
                }
                Item::All(Some(name)) => std::slice::from_ref(
                    self.find_relation(name)
                        .ok_or_else(|| self.build_missing_relation_error(name))?,
                ),
                Item::All(None) => match &self.scopes[self.scopes.len() - 1].relations[..] {
                    [] => return raise("42601", "SELECT * with no tables specified is not valid"),
                    relations if relations.iter().any(|it| !it.merged_columns.is_empty()) => {
                        return Err(SqlError::not_modelled("* over a join with USING"));
                    }
                    relations => relations,
                },
            };
            let mut read_slots = 0;
            for relation in relations {
                read_slots |= 1 << relation.slot;
                outputs
                    .extend((0..relation.columns.len()).map(|it| Expr::Column(relation.slot, it)));
                columns.extend_from_slice(&relation.columns);
            }
            self.reads |= read_slots;
        }
        Ok((outputs, columns))
    }

    fn bind_group_keys(
        &mut self,
        keys: &[tree::Expr],
        outputs: &Outputs,
        aggregate_slot: Slot,
    ) -> Fallible<Vec<Expr>> {
        let mut bound_keys = Vec::new();
        for key in keys {
            // Here, unlike in ORDER BY, an input column hides an output of the same name.
            let input = match key {
                tree::Expr::Column(..) => self.expression(key).ok(),
                _ => None,
            };
            let bound =
                input.map_or_else(|| self.bind_key(key, outputs, "GROUP BY"), |it| Ok(it.0))?;
            if self.reads(&bound) & 1 << aggregate_slot != 0 {
                return raise("42803", "aggregate functions are not allowed in GROUP BY");
            }
            bound_keys.push(bound);
        }
        Ok(bound_keys)
    }

    /// Binds a key of ORDER BY or GROUP BY, which may be the name or the number of an output.
    fn bind_key(
        &mut self,
        key: &tree::Expr,
        (outputs, columns): &Outputs,
        clause: &str,
    ) -> Fallible<Expr> {
        let output = match key {
            tree::Expr::Column(None, name) => {
                let mut matches = outputs
                    .iter()
                    .zip(columns)
                    .filter(|it| it.1.name == *name)
                    .map(|it| it.0);
                let first = matches.next();
                if matches.any(|other| Some(other) != first) {
                    return raise("42702", format!("{clause} \"{name}\" is ambiguous"));
                }
                first
            }
            tree::Expr::Literal(Datum::Int(number), Type::Int4) => {
                match usize::try_from(*number - 1)
                    .ok()
                    .and_then(|it| outputs.get(it))
                {
                    None => {
                        return raise(
                            "42P10",
                            format!("{clause} position {number} is not in select list"),
                        );
                    }
                    output => output,
                }
            }
            tree::Expr::Literal(..) => {
                return raise("42601", format!("non-integer constant in {clause}"));
            }
            _ => None,
        };
        match output {
            // It would be evaluated once for the key and again for the output.
            Some(output) if self.reads(output) & VOLATILE != 0 => Err(SqlError::not_modelled(
                format!("{clause} a volatile output"),
            )),
            Some(output) => Ok(output.clone()),
            None => Ok(self.expression(key)?.0),
        }
    }

    /// Fails if `expr` reads a column of this query that `keys` do not determine.
    fn check_grouped(&self, expr: &Expr, keys: &[Expr], is_in_subquery: bool) -> Fallible<()> {
        if keys.contains(expr) {
            return Ok(());
        }
        expr.children()
            .iter()
            .try_for_each(|it| self.check_grouped(it, keys, is_in_subquery))?;
        if let Some(effect) = expr.get_effect().map(|it| &self.effects[it]) {
            let is_subquery = !matches!(
                effect.kind,
                EffectKind::Server(..) | EffectKind::Sequence(..)
            );
            return effect
                .outer_columns
                .iter()
                .try_for_each(|it| self.check_grouped(it, keys, is_subquery));
        }
        let relations = &self.scopes[self.scopes.len() - 1].relations;
        let Expr::Column(slot, column) = *expr else {
            return Ok(());
        };
        let Some(relation) = relations.iter().find(|it| it.slot == slot) else {
            return Ok(());
        };
        let primary_key = relation.table.as_ref().and_then(|it| it.get_primary_key());
        if primary_key.is_some_and(|it| {
            it.iter()
                .all(|column| keys.contains(&Expr::Column(slot, *column)))
        }) {
            return Ok(());
        }
        let name = format!("{}.{}", relation.name, relation.columns[column].name);
        raise(
            "42803",
            match is_in_subquery {
                true => format!("subquery uses ungrouped column \"{name}\" from outer query"),
                false => format!(
                    "column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
                ),
            },
        )
    }

    /// The slot of the relation that a locking clause names after OF.
    fn find_locked_slot(
        &self,
        select: &tree::Select,
        bound: &Select,
        name: &str,
        mode: Mode,
    ) -> Fallible<Slot> {
        let clause = mode.clause();
        let Some(index) = select.from.iter().position(|it| it.alias.name == name) else {
            return raise(
                "42P01",
                format!("relation \"{name}\" in {clause} clause not found in FROM clause"),
            );
        };
        let source = &bound.from.sources[index];
        match source.access {
            Access::Shared(index) if self.shared[index].is_with_query => raise(
                "0A000",
                format!("{clause} cannot be applied to a WITH query"),
            ),
            Access::Series(..) | Access::Unnest(_) => {
                raise("0A000", format!("{clause} cannot be applied to a function"))
            }
            _ => Ok(source.slot),
        }
    }

    /// Marks for locking the relation in `slot` or, given `None`, every relation of `select`. A
    /// subquery in FROM passes the clause on to its own tables.
    fn apply_locking_clause(
        &mut self,
        select: &mut Select,
        lock: &tree::Lock,
        slot: Option<Slot>,
    ) -> Fallible<()> {
        self.locking_clause_count += 1;
        let obstacle = match &select.grouping {
            _ if select.distinct => Some("DISTINCT clause"),
            Some(grouping) if !grouping.keys.is_empty() => Some("GROUP BY clause"),
            Some(grouping) if !grouping.having.is_empty() => Some("HAVING clause"),
            grouping => grouping.as_ref().map(|_| "aggregate functions"),
        };
        if let Some(obstacle) = obstacle {
            return raise(
                "0A000",
                format!("{} is not allowed with {obstacle}", lock.mode.clause()),
            );
        }
        for source in select
            .from
            .sources
            .iter_mut()
            .filter(|it| slot.is_none_or(|slot| it.slot == slot))
        {
            match &mut source.access {
                Access::Table(scan) => {
                    let (slot, mode, wait_policy) = (source.slot, lock.mode, lock.wait_policy);
                    match select.row_marks.iter_mut().find(|it| it.slot == slot) {
                        Some(mark) => {
                            (mark.mode, mark.wait_policy) =
                                (mark.mode.max(mode), mark.wait_policy.max(wait_policy))
                        }
                        None => select.row_marks.push(RowMark {
                            slot,
                            table: scan.table.id,
                            mode,
                            wait_policy,
                        }),
                    }
                    scan.for_update |= mode >= Mode::NoKeyExclusive;
                    let table_locks = self.table_locks.iter_mut().filter(|it| it.0 == slot);
                    table_locks.for_each(|it| it.2 = LockMode::RowShare);
                    self.writes.get_or_insert(mode.command());
                }
                Access::Shared(index) if !self.shared[*index].is_with_query => {
                    let mut query = std::mem::take(&mut self.shared[*index].query);
                    if let Query::Select(subquery) = &mut query {
                        self.apply_locking_clause(subquery, lock, None)?;
                    }
                    self.shared[*index].query = query;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl tree::Expr {
    /// The name that an output or an index key takes from a column or a function.
    pub fn get_heading(&self) -> Option<&str> {
        match self {
            tree::Expr::Column(_, name) | tree::Expr::Call(name, ..) => Some(name),
            tree::Expr::Cast(inner, _) => inner.get_heading(),
            tree::Expr::Aggregate(call) => Some(&call.name),
            tree::Expr::Operator(Operator::Case | Operator::SearchedCase, list) => {
                list.last()?.get_heading()
            }
            tree::Expr::Operator(Operator::Array, _) => Some("array"),
            tree::Expr::Operator(Operator::Named("[]"), list) => list[0].get_heading(),
            tree::Expr::Exists(_) => Some("exists"),
            tree::Expr::Scalar(_) => Some(SUBQUERY_HEADING),
            _ => None,
        }
    }

    fn get_fallback_heading(&self) -> &str {
        match self {
            tree::Expr::Operator(Operator::Case | Operator::SearchedCase, _) => "case",
            tree::Expr::Cast(_, to) => to.heading(),
            _ => "?column?",
        }
    }
}

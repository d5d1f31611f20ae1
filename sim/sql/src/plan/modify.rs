//! Binds UPDATE, DELETE and MERGE, and what they share with INSERT.

use std::rc::Rc;

use super::binder::{Binder, VOLATILE};
use super::coerce::{argument, assign};
use super::scope::Relation;
use super::{
    Change, EffectKind, Expr, Join, JoinKind, MergeAction, MergeClause, Modify, Query, Slot, Source,
};
use crate::error::{Fallible, raise};
use crate::locking::Mode;
use crate::schema::{ColumnDefault, Table, TableColumn};
use crate::syntax::definition_tree::Event;
use crate::syntax::tree::{self, SequenceFunction};
use crate::{Column, Datum, Type};

impl Change {
    pub fn get_command_tag(&self) -> &'static str {
        match self {
            Change::Insert { .. } => "INSERT",
            Change::Update(_) => "UPDATE",
            Change::Delete => "DELETE",
            Change::Merge(_) => "MERGE",
        }
    }
}

impl tree::Change {
    /// The events that the statement can cause, and all of its SET clauses.
    fn list_actions(&self) -> (Vec<Event>, Vec<&(String, tree::Expr)>) {
        match self {
            tree::Change::Insert {
                conflict: Some(conflict),
                ..
            } if !conflict.update.is_empty() => (
                vec![Event::Insert, Event::Update],
                conflict.update.iter().collect(),
            ),
            tree::Change::Insert { .. } => (vec![Event::Insert], Vec::new()),
            tree::Change::Update(assignments) => {
                (vec![Event::Update], assignments.iter().collect())
            }
            tree::Change::Delete => (vec![Event::Delete], Vec::new()),
            tree::Change::Merge(clauses) => {
                let (mut events, mut assignments) = (Vec::new(), Vec::new());
                for clause in clauses {
                    match &clause.action {
                        tree::MergeAction::Insert(..) => events.push(Event::Insert),
                        tree::MergeAction::Delete => events.push(Event::Delete),
                        tree::MergeAction::DoNothing => {}
                        tree::MergeAction::Update(list) => {
                            events.push(Event::Update);
                            assignments.extend(list);
                        }
                    }
                }
                events.sort_by_key(|it| *it as u8);
                events.dedup();
                (events, assignments)
            }
        }
    }
}

impl TableColumn {
    /// Whether a statement may set it only to DEFAULT.
    pub(super) fn is_always_generated(&self) -> bool {
        matches!(
            self.default,
            Some(
                ColumnDefault::Generated(_)
                    | ColumnDefault::Identity {
                        is_always: true,
                        ..
                    }
            )
        )
    }
}

/// Resolves the column `names` of `table`. `describe_repeat` builds the error for a repeated one.
pub fn resolve_distinct_columns<'a>(
    table: &Table,
    names: impl Iterator<Item = &'a String>,
    describe_repeat: impl Fn(&str) -> (&'static str, String),
) -> Fallible<Vec<usize>> {
    let mut columns = Vec::new();
    for name in names {
        let column = table.resolve_column(name)?;
        if columns.contains(&column) {
            let (code, message) = describe_repeat(name);
            return raise(code, message);
        }
        columns.push(column);
    }
    Ok(columns)
}

impl Binder<'_> {
    pub fn bind_modify(&mut self, modify: &tree::Modify) -> Fallible<(Query, Vec<Column>)> {
        let (target, table) = self.bind_target(&modify.from[0])?;
        let slot = target.slot;
        let (from, change) = match &modify.change {
            tree::Change::Insert {
                target,
                rows,
                conflict,
            } => self.bind_insert(&table, slot, target, rows, conflict.as_deref())?,
            tree::Change::Update(list) => {
                let from = self.bind_target_join(target, modify)?;
                (
                    from,
                    Change::Update(self.bind_assignments(&table, slot, list)?),
                )
            }
            tree::Change::Delete => (self.bind_target_join(target, modify)?, Change::Delete),
            tree::Change::Merge(clauses) => self.bind_merge(&table, target, modify, clauses)?,
        };
        self.writes.get_or_insert(change.get_command_tag());
        let (returning, columns) =
            self.bind_outputs(modify.returning.as_deref().unwrap_or_default())?;
        let (mut generated, mut checks) = (Vec::new(), Vec::new());
        let new_row = || Some(Relation::from_table(&table, &table.name, slot));
        for (index, column) in table.columns.iter().enumerate() {
            if let Some(ColumnDefault::Generated(stored)) = &column.default {
                generated.push((
                    index,
                    assign(self.bind_stored_expression(stored, new_row())?, column)?,
                ));
            }
        }
        for check in &table.checks {
            checks.push(argument(
                self.bind_stored_expression(&check.condition, new_row())?,
                Type::Bool,
                "CHECK",
            )?);
        }
        let (events, assignments) = modify.change.list_actions();
        let updated_columns: Vec<_> = assignments
            .iter()
            .filter_map(|it| table.find_column(&it.0))
            .collect();
        let key_columns: Vec<_> = table.key_columns().collect();
        let sets_key = key_columns.iter().any(|it| updated_columns.contains(it));
        let update_lock_mode = if sets_key {
            Mode::Exclusive
        } else {
            Mode::NoKeyExclusive
        };
        let modify = Modify {
            table,
            slot,
            from,
            change,
            events,
            key_columns,
            updated_columns,
            update_lock_mode,
            generated,
            checks,
            returning,
        };
        Ok((Query::Modify(Box::new(modify)), columns))
    }

    fn bind_target_join(&mut self, target: Source, modify: &tree::Modify) -> Fallible<Join> {
        // The target is visible in WHERE, but not within the other sources.
        let hidden_target = self.scope().relations.remove(0);
        let mut join = self.bind_join(&modify.from[1..], None)?;
        if self
            .scope()
            .relations
            .iter()
            .any(|it| it.name == hidden_target.name)
        {
            return raise(
                "42712",
                format!(
                    "table name \"{}\" specified more than once",
                    hidden_target.name
                ),
            );
        }
        self.scope().relations.insert(0, hidden_target);
        join.conditions
            .extend(self.conditions(modify.filter.as_ref(), "WHERE")?);
        join.sources.insert(0, target);
        Ok(join)
    }

    fn bind_merge(
        &mut self,
        table: &Rc<Table>,
        mut target: Source,
        modify: &tree::Modify,
        clauses: &[tree::MergeClause],
    ) -> Fallible<(Join, Change)> {
        let (slot, mut join) = (target.slot, self.bind_join(&modify.from[1..], None)?);
        let conditions = self.conditions(modify.filter.as_ref(), "JOIN/ON")?;
        match clauses
            .iter()
            .any(|it| matches!(it.action, tree::MergeAction::Insert(..)))
        {
            true => (target.kind, target.on) = (JoinKind::Left, conditions),
            false => join.conditions.extend(conditions),
        }
        join.sources.push(target);
        let mut bound_clauses: Vec<MergeClause> = Vec::new();
        for clause in clauses {
            let is_matched = clause.is_matched;
            if bound_clauses
                .iter()
                .any(|it| it.is_matched == is_matched && it.conditions.is_empty())
            {
                return raise(
                    "42601",
                    "unreachable WHEN clause specified after unconditional WHEN clause",
                );
            }
            let hidden_target = (!is_matched).then(|| self.scope().relations.remove(0));
            let conditions = self.conditions(clause.condition.as_ref(), "WHEN")?;
            let action = match &clause.action {
                tree::MergeAction::Insert(target, row) => {
                    MergeAction::Insert(self.bind_single_row(table, target, row)?)
                }
                tree::MergeAction::Update(list) => {
                    MergeAction::Update(self.bind_assignments(table, slot, list)?)
                }
                tree::MergeAction::Delete => MergeAction::Delete,
                tree::MergeAction::DoNothing => MergeAction::DoNothing,
            };
            self.scope().relations.splice(..0, hidden_target);
            bound_clauses.push(MergeClause {
                is_matched,
                conditions,
                action,
            });
        }
        Ok((join, Change::Merge(bound_clauses)))
    }

    /// Binds a value, or DEFAULT, that is stored in `column`.
    pub fn bind_column_value(
        &mut self,
        value: &tree::Expr,
        column: &TableColumn,
    ) -> Fallible<Expr> {
        let value = match (value, &column.default) {
            (tree::Expr::Default, None | Some(ColumnDefault::Generated(_))) => {
                return Ok(Expr::Constant(Datum::Null));
            }
            (tree::Expr::Default, Some(ColumnDefault::Expression(stored))) => {
                self.bind_stored_expression(stored, None)?
            }
            (
                tree::Expr::Default,
                Some(ColumnDefault::Serial(sequence) | ColumnDefault::Identity { sequence, .. }),
            ) => {
                let call = EffectKind::Sequence(SequenceFunction::Next, *sequence, Vec::new());
                (Expr::Effect(self.add_effect(call, VOLATILE)), Type::Int8)
            }
            _ => self.expression(value)?,
        };
        assign(value, column)
    }

    /// Binds a SET clause on the row in `slot`, and returns a value for every column.
    pub fn bind_assignments(
        &mut self,
        table: &Table,
        slot: Slot,
        list: &[(String, tree::Expr)],
    ) -> Fallible<Vec<Expr>> {
        let describe_repeat = |name: &str| {
            (
                "42601",
                format!("multiple assignments to same column \"{name}\""),
            )
        };
        let columns =
            resolve_distinct_columns(table, list.iter().map(|it| &it.0), describe_repeat)?;
        let mut values: Vec<_> = (0..table.columns.len())
            .map(|it| Expr::Column(slot, it))
            .collect();
        for (index, (name, value)) in columns.into_iter().zip(list) {
            values[index] = self.bind_column_value(value, &table.columns[index])?;
            if table.columns[index].is_always_generated() && !matches!(value, tree::Expr::Default) {
                return raise(
                    "428C9",
                    format!("column \"{name}\" can only be updated to DEFAULT"),
                );
            }
        }
        Ok(values)
    }
}

//! Binds INSERT and ON CONFLICT.

use std::rc::Rc;

use super::binder::{Binder, get_values_width};
use super::coerce::assign;
use super::modify::resolve_distinct_columns;
use super::optimize::{fold_constants, implies};
use super::scope::Relation;
use super::{Access, Change, Expr, Join, JoinKind, OnConflict, Query, Slot, Source, Upsert};
use crate::error::{Fallible, raise};
use crate::schema::{ColumnDefault, Index, Table};
use crate::syntax::definition_tree::{Deferral, IndexKind};
use crate::syntax::tree::{self, Body, ConflictTarget, InsertTarget, Overriding};

/// The columns that receive a row of `width` values.
fn resolve_target_columns(
    table: &Table,
    target: &InsertTarget,
    width: usize,
) -> Fallible<Vec<usize>> {
    let describe_repeat = |name: &str| {
        (
            "42701",
            format!("column \"{name}\" specified more than once"),
        )
    };
    let mut columns = resolve_distinct_columns(table, target.columns.iter(), describe_repeat)?;
    if target.columns.is_empty() {
        columns.extend((0..table.columns.len()).take(width));
    }
    match width.cmp(&columns.len()) {
        std::cmp::Ordering::Less => {
            raise("42601", "INSERT has more target columns than expressions")
        }
        std::cmp::Ordering::Greater => {
            raise("42601", "INSERT has more expressions than target columns")
        }
        std::cmp::Ordering::Equal => Ok(columns),
    }
}

impl Binder<'_> {
    pub fn bind_insert(
        &mut self,
        table: &Rc<Table>,
        slot: Slot,
        target: &InsertTarget,
        rows: &tree::Query,
        conflict: Option<&tree::OnConflict>,
    ) -> Fallible<(Join, Change)> {
        let hidden_target = std::mem::take(&mut self.scope().relations);
        let (from, values) = match &rows.body {
            Body::Values(list) if rows.with.is_empty() => match &list[..] {
                [row] => (Join::default(), self.bind_single_row(table, target, row)?),
                list => self.bind_values_list(table, target, list)?,
            },
            _ => {
                let (query, outputs, reads) = self.subquery(rows, false)?;
                let (source_slot, mut given_values) = (self.allocate_slot()?, Vec::new());
                for (index, column) in resolve_target_columns(table, target, outputs.len())?
                    .into_iter()
                    .enumerate()
                {
                    let value = (Expr::Column(source_slot, index), outputs[index].kind);
                    given_values.push((column, assign(value, &table.columns[column])?));
                }
                (
                    self.build_input_join(query, reads, source_slot),
                    self.complete_row(table, target, given_values)?,
                )
            }
        };
        self.scope().relations = hidden_target;
        let conflict = conflict
            .map(|it| self.bind_on_conflict(table, slot, it))
            .transpose()?;
        Ok((from, Change::Insert { values, conflict }))
    }

    fn build_input_join(&mut self, query: Query, reads: super::Slots, slot: Slot) -> Join {
        let access = Access::Shared(self.add_shared(query, reads));
        Join {
            conditions: Vec::new(),
            sources: vec![Source::new(slot, access, JoinKind::Inner)],
        }
    }

    /// Binds one row of VALUES. Its expressions are evaluated in the table's order of columns.
    pub fn bind_single_row(
        &mut self,
        table: &Table,
        target: &InsertTarget,
        row: &[tree::Expr],
    ) -> Fallible<Vec<Expr>> {
        let mut given_values = Vec::new();
        for (column, value) in resolve_target_columns(table, target, row.len())?
            .into_iter()
            .zip(row)
        {
            if !matches!(value, tree::Expr::Default) {
                given_values.push((
                    column,
                    self.bind_column_value(value, &table.columns[column])?,
                ));
            }
        }
        self.complete_row(table, target, given_values)
    }

    /// Binds several rows of VALUES. Each value takes the type of its column.
    fn bind_values_list(
        &mut self,
        table: &Table,
        target: &InsertTarget,
        rows: &[Vec<tree::Expr>],
    ) -> Fallible<(Join, Vec<Expr>)> {
        let columns = resolve_target_columns(table, target, get_values_width(rows)?)?;
        // A generated column that is DEFAULT in every row is the same as one that is left out.
        let is_given = |&(index, column): &(usize, usize)| {
            !table.columns[column].is_always_generated()
                || rows
                    .iter()
                    .any(|row| !matches!(row[index], tree::Expr::Default))
        };
        let given_columns: Vec<_> = columns.into_iter().enumerate().filter(is_given).collect();
        let mut bound_rows = Vec::new();
        for row in rows {
            let values = given_columns.iter().map(|&(index, column)| {
                self.bind_column_value(&row[index], &table.columns[column])
            });
            bound_rows.push(values.collect::<Fallible<_>>()?);
        }
        let slot = self.allocate_slot()?;
        let given_values = given_columns
            .iter()
            .enumerate()
            .map(|(index, it)| (it.1, Expr::Column(slot, index)));
        let values = self.complete_row(table, target, given_values.collect())?;
        Ok((
            self.build_input_join(Query::Values(bound_rows), 0, slot),
            values,
        ))
    }

    /// Returns a value for every column: the one in `given_values`, or else its default.
    fn complete_row(
        &mut self,
        table: &Table,
        target: &InsertTarget,
        mut given_values: Vec<(usize, Expr)>,
    ) -> Fallible<Vec<Expr>> {
        let mut values = Vec::new();
        for (index, column) in table.columns.iter().enumerate() {
            let given = given_values
                .iter()
                .position(|it| it.0 == index)
                .map(|it| given_values.swap_remove(it).1);
            let is_identity = matches!(column.default, Some(ColumnDefault::Identity { .. }));
            values.push(match (given, target.overriding.filter(|_| is_identity)) {
                (None, _) | (_, Some(Overriding::UserValue)) => {
                    self.bind_column_value(&tree::Expr::Default, column)?
                }
                (Some(_), None) if column.is_always_generated() => {
                    return raise(
                        "428C9",
                        format!(
                            "cannot insert a non-DEFAULT value into column \"{}\"",
                            column.name
                        ),
                    );
                }
                (Some(value), _) => value,
            });
        }
        Ok(values)
    }

    fn bind_on_conflict(
        &mut self,
        table: &Rc<Table>,
        slot: Slot,
        clause: &tree::OnConflict,
    ) -> Fallible<OnConflict> {
        if matches!(clause.target, ConflictTarget::AnyIndex) && !clause.update.is_empty() {
            return raise(
                "42601",
                "ON CONFLICT DO UPDATE requires inference specification or constraint name",
            );
        }
        let (indexes, mut update) = (self.infer_arbiters(table, slot, &clause.target)?, None);
        if !clause.update.is_empty() {
            let excluded = self.allocate_slot()?;
            self.scope()
                .relations
                .push(Relation::from_table(table, "excluded", excluded));
            let values = self.bind_assignments(table, slot, &clause.update)?;
            update = Some(Upsert {
                excluded,
                values,
                filter: self.conditions(clause.filter.as_ref(), "WHERE")?,
            });
            self.scope().relations.pop();
            self.scope().range_names.push("excluded".to_owned());
        }
        if indexes
            .iter()
            .any(|it| table.indexes[*it].deferral != Deferral::NotDeferrable)
        {
            return raise(
                "55000",
                "ON CONFLICT does not support deferrable unique constraints/exclusion constraints as arbiters",
            );
        }
        Ok(OnConflict { indexes, update })
    }

    /// The positions of the unique indexes that `target` selects.
    fn infer_arbiters(
        &mut self,
        table: &Table,
        slot: Slot,
        target: &ConflictTarget,
    ) -> Fallible<Vec<usize>> {
        let find_indexes = |matches: &dyn Fn(&Index) -> bool| -> Vec<usize> {
            table
                .live_indexes()
                .filter(|(_, it)| it.is_unique() && matches(it))
                .map(|it| it.0)
                .collect()
        };
        match target {
            ConflictTarget::AnyIndex => Ok(find_indexes(&|_| true)),
            ConflictTarget::Constraint(name) => {
                match find_indexes(&|it| it.name == *name && it.kind < IndexKind::Unique) {
                    indexes if !indexes.is_empty() => Ok(indexes),
                    _ if table.has_constraint(name) => raise(
                        "42809",
                        "constraint in ON CONFLICT clause has no associated index",
                    ),
                    _ => raise(
                        "42704",
                        format!(
                            "constraint \"{name}\" for table \"{}\" does not exist",
                            table.name
                        ),
                    ),
                }
            }
            ConflictTarget::Keys { keys, predicate } => {
                let mut keys: Vec<_> = self.list(keys)?.into_iter().map(|it| it.0).collect();
                let mut conditions = self.conditions(predicate.as_ref(), "WHERE")?;
                keys.iter_mut()
                    .chain(&mut conditions)
                    .try_for_each(fold_constants)?;
                let indexes = find_indexes(&|index| {
                    let index_keys: Vec<_> =
                        index.keys.iter().map(|it| it.move_to_slot(slot)).collect();
                    index_keys.iter().all(|it| keys.contains(it))
                        && keys.iter().all(|it| index_keys.contains(it))
                        && index
                            .predicate
                            .iter()
                            .all(|it| implies(&conditions, &it.move_to_slot(slot)))
                });
                match indexes.is_empty() {
                    true => raise(
                        "42P10",
                        "there is no unique or exclusion constraint matching the ON CONFLICT specification",
                    ),
                    false => Ok(indexes),
                }
            }
        }
    }
}

//! Runs UPDATE, DELETE and MERGE, after PostgreSQL's `nodeModifyTable.c`.

use super::Action;
use super::evaluate::Current;
use super::join::Loops;
use super::run::Run;
use super::trigger::RowChange;
use super::write::raise_concurrent_change;
use crate::Datum;
use crate::error::{Fallible, raise};
use crate::locking::{Mode, RowId, RowLockResult, WaitPolicy};
use crate::plan::{Change, Expr, MergeAction, MergeClause, Modify};
use crate::storage::{Snapshot, Tid, View};
use crate::syntax::definition_tree::Event;
use crate::types::Row;

/// A statement that writes, which runs one row at a time as its RETURNING rows are read.
pub struct Modification<'a> {
    modify: &'a Modify,
    loops: Loops<'a>,
    is_started: bool,
}

/// The result of one attempt to update or delete a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChangeResult {
    Changed,
    /// A BEFORE trigger returned NULL.
    Suppressed,
    /// This statement has already changed the row.
    SelfModified,
    /// Another transaction deleted it.
    Deleted,
    /// Another transaction updated it. The slot now holds the latest version, which is locked.
    Updated,
}

impl<'a> Modification<'a> {
    pub fn new(modify: &'a Modify) -> Modification<'a> {
        Modification {
            modify,
            loops: Loops::new(&modify.from),
            is_started: false,
        }
    }

    /// Changes the next row, and returns its RETURNING values, which are empty if there is no such
    /// clause. It must not be called again once it has returned `None`.
    pub async fn next(&mut self, run: &mut Run<'a>) -> Fallible<Option<Vec<Datum>>> {
        let modify = self.modify;
        if !std::mem::replace(&mut self.is_started, true) && !modify.table.triggers.is_empty() {
            Box::pin(run.fire_before_statement(modify)).await?;
        }
        while self.loops.advance(run).await? {
            let scanned = run.slots[modify.slot].clone();
            let has_changed = match &modify.change {
                Change::Insert { values, conflict } => {
                    Box::pin(run.insert_row(modify, values, conflict.as_ref())).await?
                }
                Change::Merge(clauses) => Box::pin(run.merge_row(modify, clauses)).await?,
                Change::Update(values) => run.change_with_recheck(modify, Some(values)).await?,
                Change::Delete => run.change_with_recheck(modify, None).await?,
            };
            let returned = if has_changed {
                Some(run.values(&modify.returning).await?)
            } else {
                None
            };
            run.slots[modify.slot] = scanned;
            if returned.is_some() {
                return Ok(returned);
            }
        }
        run.queue_statement_triggers(modify);
        Ok(None)
    }
}

impl Run<'_> {
    /// Updates the row in the slot to `values` or, given `None`, deletes it. Returns whether it did.
    async fn change_with_recheck(
        &mut self,
        modify: &Modify,
        values: Option<&[Expr]>,
    ) -> Fallible<bool> {
        loop {
            let result = self.change_row(modify, values).await?;
            if result != ChangeResult::Updated || !self.recheck(&modify.from).await? {
                return Ok(result == ChangeResult::Changed);
            }
        }
    }

    /// Applies the first clause that holds for the current row of the join. A target row that was
    /// concurrently updated chooses its clause again, and one that no longer matches counts as absent.
    async fn merge_row(&mut self, modify: &Modify, clauses: &[MergeClause]) -> Fallible<bool> {
        let mut is_matched = self.slots[modify.slot].row.is_some();
        loop {
            let values = match self.choose_merge_action(clauses, is_matched).await? {
                None | Some(MergeAction::DoNothing) => return Ok(false),
                Some(MergeAction::Insert(values)) => {
                    return self.insert_row(modify, values, None).await;
                }
                Some(MergeAction::Update(values)) => Some(&values[..]),
                Some(MergeAction::Delete) => None,
            };
            is_matched = match self.change_row(modify, values).await? {
                ChangeResult::Changed => return Ok(true),
                ChangeResult::Suppressed => return Ok(false),
                ChangeResult::SelfModified => {
                    return raise("21000", "MERGE command cannot affect row a second time");
                }
                ChangeResult::Deleted => false,
                ChangeResult::Updated => {
                    self.recheck(&modify.from).await? && self.slots[modify.slot].row.is_some()
                }
            };
        }
    }

    async fn choose_merge_action<'b>(
        &mut self,
        clauses: &'b [MergeClause],
        is_matched: bool,
    ) -> Fallible<Option<&'b MergeAction>> {
        for clause in clauses.iter().filter(|it| it.is_matched == is_matched) {
            if self.all(&clause.conditions).await? {
                return Ok(Some(&clause.action));
            }
        }
        Ok(None)
    }

    /// Makes one attempt to update the row in the slot to `values` or, given `None`, to delete it.
    pub(super) async fn change_row(
        &mut self,
        modify: &Modify,
        values: Option<&[Expr]>,
    ) -> Fallible<ChangeResult> {
        let (backend, table) = (self.backend, &modify.table);
        let Current { row: old, tid, .. } = self.slots[modify.slot].clone();
        let (old, row_id) = (
            old.unwrap_or_default(),
            RowId {
                table: table.id,
                tid,
            },
        );
        let (event, mut new) = match values {
            Some(values) => (Event::Update, Some(Row::from(self.values(values).await?))),
            None => (Event::Delete, None),
        };
        if !table.triggers.is_empty() && modify.list_triggers(event, true, true).next().is_some() {
            match Box::pin(self.run_before_triggers(modify, row_id, &old, new.clone())).await? {
                Ok(row) => new = new.map(|_| row),
                Err(result) => return Ok(result),
            }
        }
        if let Some(row) = &mut new {
            self.complete_new_row(modify, row).await?;
        }
        let keeps_keys = new
            .as_ref()
            .is_some_and(|new| modify.key_columns.iter().all(|&it| new[it] == old[it]));
        let mode = if keeps_keys {
            Mode::NoKeyExclusive
        } else {
            Mode::Exclusive
        };
        backend
            .step(
                new.clone()
                    .map_or(Action::Delete(table.id, old.clone()), |new| {
                        Action::Update(table.id, new)
                    }),
            )
            .await;
        for image in std::iter::once(&old).chain(&new) {
            backend.claim_write(table.id, image).await?;
        }
        let lock_result = backend.await_writable(row_id, mode).await?;
        if lock_result != RowLockResult::Granted {
            let mode = if matches!(modify.change, Change::Merge(_)) {
                modify.update_lock_mode
            } else {
                mode
            };
            return Box::pin(self.follow_concurrent_change(
                modify,
                row_id,
                lock_result,
                mode,
                event,
            ))
            .await;
        }
        if self
            .crosscheck
            .is_some_and(|snapshot| !self.is_visible(row_id, snapshot))
        {
            return raise_concurrent_change("update");
        }
        backend
            .state()
            .remove_version(backend.session, row_id, mode)?;
        match new {
            Some(new) => self.store_row(modify, new, Some((tid, &old))).await?,
            None => self.queue_row_triggers(
                modify,
                RowChange {
                    old: Some((tid, &old)),
                    new: None,
                    unchecked_indexes: &[],
                },
            ),
        }
        Ok(ChangeResult::Changed)
    }

    /// Locks the row, as PostgreSQL does before any BEFORE ROW trigger sees it, and fires them. Returns
    /// the row that they pass on, or why the attempt ends.
    async fn run_before_triggers(
        &mut self,
        modify: &Modify,
        row_id: RowId,
        old: &Row,
        new: Option<Row>,
    ) -> Fallible<Result<Row, ChangeResult>> {
        let (event, mode) = if new.is_some() {
            (Event::Update, modify.update_lock_mode)
        } else {
            (Event::Delete, Mode::Exclusive)
        };
        self.backend
            .step(Action::Lock(row_id.table, old.clone(), mode))
            .await;
        match self
            .backend
            .lock_version(row_id, mode, WaitPolicy::Wait, false)
            .await?
        {
            RowLockResult::Granted => Ok(self
                .fire_before_row(modify, event, Some(old.clone()), new)
                .await?
                .ok_or(ChangeResult::Suppressed)),
            lock_result => self
                .follow_concurrent_change(modify, row_id, lock_result, mode, event)
                .await
                .map(Err),
        }
    }

    /// Handles a version that could not be changed for `lock_result`. At READ COMMITTED this locks the
    /// latest version in `mode`.
    async fn follow_concurrent_change(
        &mut self,
        modify: &Modify,
        mut row_id: RowId,
        mut lock_result: RowLockResult,
        mode: Mode,
        event: Event,
    ) -> Fallible<ChangeResult> {
        let backend = self.backend;
        match lock_result {
            RowLockResult::Updated if backend.first_updater_wins() => {
                return raise_concurrent_change("update");
            }
            RowLockResult::Deleted if backend.first_updater_wins() => {
                return raise_concurrent_change("delete");
            }
            RowLockResult::Updated => {
                lock_result = backend
                    .lock_latest_version(&mut row_id, mode, WaitPolicy::Wait, false)
                    .await?
            }
            _ => {}
        }
        match lock_result {
            RowLockResult::Granted => {
                self.load_latest_version(modify.slot, row_id);
                Ok(ChangeResult::Updated)
            }
            RowLockResult::SelfModified => {
                let state = backend.state();
                if state
                    .version(row_id)
                    .is_some_and(|it| it.cmax > state.transaction(backend.session).command)
                {
                    let verb = match (&modify.change, event) {
                        (Change::Merge(_), _) => "updated or deleted",
                        (_, Event::Delete) => "deleted",
                        _ => "updated",
                    };
                    return raise(
                        "27000",
                        format!(
                            "tuple to be {verb} was already modified by an operation triggered by the current command"
                        ),
                    );
                }
                Ok(ChangeResult::SelfModified)
            }
            _ => Ok(ChangeResult::Deleted),
        }
    }

    /// Whether `snapshot`, with all of this transaction's own changes, sees the version `row_id`.
    pub(super) fn is_visible(&self, row_id: RowId, snapshot: Snapshot) -> bool {
        let state = self.backend.state();
        let view = View {
            snapshot,
            xid: state.transaction(self.backend.session).xid,
            command: u32::MAX,
        };
        state
            .version(row_id)
            .is_some_and(|it| state.transactions.is_visible(it, view))
    }

    /// Computes the generated columns of `row`, and tests its NOT NULL and check constraints.
    pub(super) async fn complete_new_row(
        &mut self,
        modify: &Modify,
        row: &mut Row,
    ) -> Fallible<()> {
        let table = &modify.table;
        let old = std::mem::replace(&mut self.slots[modify.slot], row.clone().into());
        for (column, expr) in &modify.generated {
            Row::make_mut(row)[*column] = self.value(expr).await?;
            self.slots[modify.slot] = row.clone().into();
        }
        if let Some((column, _)) = table
            .columns
            .iter()
            .zip(&**row)
            .find(|(column, value)| column.not_null && value.is_null())
        {
            return raise(
                "23502",
                format!(
                    "null value in column \"{}\" of relation \"{}\" violates not-null constraint",
                    column.name, table.name
                ),
            );
        }
        for (condition, check) in modify.checks.iter().zip(&table.checks) {
            if self.value(condition).await? == Datum::Bool(false) {
                return raise(
                    "23514",
                    format!(
                        "new row for relation \"{}\" violates check constraint \"{}\"",
                        table.name, check.name
                    ),
                );
            }
        }
        self.slots[modify.slot] = old;
        Ok(())
    }

    /// Stores `row`, as the successor of `old` if that is given, and leaves it in the slot.
    pub(super) async fn store_row(
        &mut self,
        modify: &Modify,
        row: Row,
        old: Option<(Tid, &Row)>,
    ) -> Fallible<()> {
        let table = &modify.table;
        let (tid, unchecked_indexes) = self.backend.store(table, &row, old.map(|it| it.0)).await?;
        self.queue_row_triggers(
            modify,
            RowChange {
                old,
                new: Some((tid, &row)),
                unchecked_indexes: &unchecked_indexes,
            },
        );
        self.slots[modify.slot] = Current::stored(
            &self.backend.state().tables[table.id as usize].heap,
            tid,
            row,
        );
        Ok(())
    }
}

//! Runs INSERT and ON CONFLICT, after PostgreSQL's `nodeModifyTable.c`.

use super::Action;
use super::evaluate::Current;
use super::modify::ChangeResult;
use super::run::Run;
use super::write::raise_concurrent_change;
use crate::error::{Fallible, raise};
use crate::locking::{RowId, RowLockResult, WaitPolicy};
use crate::plan::{Expr, Modify, OnConflict, Upsert};
use crate::syntax::definition_tree::Event;
use crate::types::Row;

impl Run<'_> {
    /// Inserts a row of `values`, and returns whether it inserted or updated one.
    pub(super) async fn insert_row(
        &mut self,
        modify: &Modify,
        values: &[Expr],
        conflict: Option<&OnConflict>,
    ) -> Fallible<bool> {
        let (backend, table) = (self.backend, &modify.table);
        let mut row = Row::from(self.values(values).await?);
        if !table.triggers.is_empty() {
            match Box::pin(self.fire_before_row(modify, Event::Insert, None, Some(row))).await? {
                Some(changed_row) => row = changed_row,
                None => return Ok(false),
            }
        }
        self.complete_new_row(modify, &mut row).await?;
        backend.step(Action::Insert(table.id, row.clone())).await;
        backend.claim_write(table.id, &row).await?;
        let all_arbiters = conflict.map_or(&[][..], |it| &it.indexes);
        let mut arbiters = all_arbiters.iter();
        while let Some(&position) = arbiters.next() {
            let Some(entry) = backend
                .with(|it| it.tables[table.id as usize].indexes[position].build_entry(&row))?
            else {
                continue;
            };
            let (owner, mut must_restart) = backend
                .await_key_owner(table.id, position, &entry, None)
                .await?;
            if let Some(tid) = owner.filter(|_| !must_restart) {
                let upsert = conflict.and_then(|it| it.update.as_ref());
                match Box::pin(self.resolve_conflict(
                    modify,
                    RowId {
                        table: table.id,
                        tid,
                    },
                    &row,
                    upsert,
                ))
                .await?
                {
                    Some(has_changed) => return Ok(has_changed),
                    None => must_restart = true,
                }
            }
            if must_restart {
                arbiters = all_arbiters.iter();
            }
        }
        self.store_row(modify, row, None).await.map(|()| true)
    }

    /// Applies ON CONFLICT to the `existing` row, and returns whether that changed it. Returns `None`
    /// if another transaction has changed it meanwhile.
    async fn resolve_conflict(
        &mut self,
        modify: &Modify,
        existing: RowId,
        proposed: &Row,
        upsert: Option<&Upsert>,
    ) -> Fallible<Option<bool>> {
        let backend = self.backend;
        let row = backend
            .with(|it| it.version(existing).map(|it| it.row.clone()))
            .unwrap_or_default();
        if backend.claim_write(existing.table, &row).await? {
            return Ok(None);
        }
        if upsert.is_some() {
            match backend
                .lock_version(existing, modify.update_lock_mode, WaitPolicy::Wait, false)
                .await?
            {
                RowLockResult::Granted => {}
                RowLockResult::SelfModified => {
                    return raise(
                        "21000",
                        "ON CONFLICT DO UPDATE command cannot affect row a second time",
                    );
                }
                RowLockResult::Updated if backend.first_updater_wins() => {
                    return raise_concurrent_change("update");
                }
                RowLockResult::Deleted if backend.first_updater_wins() => {
                    return raise_concurrent_change("delete");
                }
                _ => return Ok(None),
            }
        }
        if !self.is_visible(existing, self.snapshot) && backend.first_updater_wins() {
            return raise_concurrent_change("update");
        }
        let Some(upsert) = upsert else {
            return Ok(Some(false));
        };
        self.slots[upsert.excluded] = proposed.clone().into();
        self.slots[modify.slot] = Current::stored(
            &backend.state().tables[existing.table as usize].heap,
            existing.tid,
            row,
        );
        Ok(Some(
            self.all(&upsert.filter).await?
                && self.change_row(modify, Some(&upsert.values)).await? == ChangeResult::Changed,
        ))
    }
}

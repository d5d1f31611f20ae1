//! The triggers of foreign keys, after PostgreSQL's `ri_triggers.c`, and of deferrable unique
//! constraints, after `constraint.c`.

use super::query::Origin;
use super::trigger::RowChange;
use super::write::build_duplicate_key_error;
use super::{Backend, Firing};
use crate::Prepared;
use crate::error::Fallible;
use crate::locking::RowId;
use crate::schema::{ForeignKey, TableId, TriggerAction};
use crate::syntax::definition_tree::{Event, ReferentialAction};
use crate::types::Row;

fn count_nulls(row: &Row, columns: &[usize]) -> usize {
    columns.iter().filter(|it| row[**it].is_null()).count()
}

fn has_same_key(old: &Row, new: &Row, columns: &[usize]) -> bool {
    columns.iter().all(|it| old[*it] == new[*it])
}

impl ForeignKey {
    /// Whether the NULLs in the key of the referencing `row` satisfy the constraint by themselves.
    fn is_exempt(&self, row: &Row) -> bool {
        let required_count = if self.is_match_full {
            self.columns.len()
        } else {
            1
        };
        count_nulls(row, &self.columns) >= required_count
    }
}

impl Backend {
    /// Whether `change` to a row of `table` could matter to a trigger with `action`.
    pub(super) fn is_firing_needed(
        &self,
        table: TableId,
        action: &TriggerAction,
        change: &RowChange,
    ) -> bool {
        match (action, change.old, change.new) {
            (TriggerAction::CheckUnique(position, _), ..) => {
                change.unchecked_indexes.contains(position)
            }
            (TriggerAction::ReferentialAction(key), Some((_, old)), new) => {
                let columns = &key.referenced_columns;
                count_nulls(old, columns) == 0
                    && new.is_none_or(|(_, new)| !has_same_key(old, new, columns))
            }
            (TriggerAction::CheckReference(key), Some((tid, old)), Some((_, new))) => {
                // The check of a version that this transaction made is skipped once it is replaced, so its
                // successor is checked even if the key is the same.
                let state = self.state();
                let own_xid = state.transaction(self.session).xid;
                let is_own_version = state
                    .version(RowId { table, tid })
                    .is_some_and(|it| state.transactions.is_own(it.xmin, own_xid));
                !key.is_exempt(new) && (is_own_version || !has_same_key(old, new, &key.columns))
            }
            _ => true,
        }
    }

    /// Whether this transaction has updated or deleted the version `row`.
    fn is_superseded(&self, row: RowId) -> bool {
        let state = self.state();
        let own_xid = state.transaction(self.session).xid;
        state
            .version(row)
            .is_none_or(|it| state.transactions.is_own(it.updater, own_xid))
    }

    /// Runs a query of a foreign key, and returns whether it found a row.
    async fn find_row(&self, query: &Prepared, firing: &Firing, origin: Origin) -> Fallible<bool> {
        let frame = firing.build_frame(0);
        let (rows, _) =
            Box::pin(self.execute_query(&query.statements()[0], &[], Some(&frame), origin)).await?;
        Ok(rows.count > 0)
    }

    /// Locks the row that the new referencing row points to, FOR KEY SHARE.
    pub(super) async fn check_reference(&self, key: &ForeignKey, firing: &Firing) -> Fallible<()> {
        let row = firing
            .new
            .as_ref()
            .expect("the event is an insert or an update");
        let is_satisfied = key.is_exempt(row)
            || self.is_superseded(firing.get_new_row_id())
            || (count_nulls(row, &key.columns) == 0
                && self
                    .find_row(&key.lock_referenced_row, firing, Origin::Constraint)
                    .await?);
        if is_satisfied {
            Ok(())
        } else {
            Err(key.missing_key_error.clone())
        }
    }

    /// Applies the action for a referenced key that was removed, and returns the triggers that it queues.
    pub(super) async fn run_referential_action(
        &self,
        key: &ForeignKey,
        firing: &Firing,
        depth: u32,
    ) -> Fallible<Vec<Firing>> {
        const ORIGIN: Origin = Origin::ConstraintOnLatestRows;
        let (action, statement) = if firing.event == Event::Delete {
            &key.on_delete
        } else {
            &key.on_update
        };
        let mut firings = Vec::new();
        if let Some(statement) = statement {
            let frame = firing.build_frame(depth);
            (_, firings) =
                Box::pin(self.execute_query(&statement.statements()[0], &[], Some(&frame), ORIGIN))
                    .await?;
        }
        let is_satisfied = match action {
            ReferentialAction::Cascade | ReferentialAction::SetNull => true,
            // The default may be the very key that was removed.
            ReferentialAction::NoAction | ReferentialAction::SetDefault
                if self
                    .find_row(&key.lock_replacement_row, firing, ORIGIN)
                    .await? =>
            {
                true
            }
            _ => {
                !self
                    .find_row(&key.lock_referencing_row, firing, ORIGIN)
                    .await?
            }
        };
        if is_satisfied {
            Ok(firings)
        } else {
            Err(key.referenced_key_error.clone())
        }
    }

    /// Checks that the new row of `firing` is no duplicate in the deferrable index at `position`.
    pub(super) async fn recheck_unique(&self, firing: &Firing, position: usize) -> Fallible<()> {
        let table = &firing.table;
        // A heap-only update keeps the index entry, so any version of the chain keeps the check alive.
        let Some((root, chain, entry)) = self.with(|state| {
            let (stored, version) = (
                &state.tables[table.id as usize],
                state.version(firing.get_new_row_id())?,
            );
            let chain: Vec<_> = stored.heap.chain(version.root).map(|it| it.0).collect();
            Some((
                version.root,
                chain,
                stored.indexes[position].build_entry(&version.row).ok()??,
            ))
        }) else {
            return Ok(());
        };
        let is_live = chain.into_iter().any(|tid| {
            !self.is_superseded(RowId {
                table: table.id,
                tid,
            })
        });
        match is_live
            && self
                .await_key_owner(table.id, position, &entry, Some(root))
                .await?
                .0
                .is_some()
        {
            true => {
                self.state().record_index_write(
                    self.session,
                    (table.id, position),
                    &entry,
                    root,
                )?;
                Err(build_duplicate_key_error(&table.indexes[position]))
            }
            false => Ok(()),
        }
    }
}

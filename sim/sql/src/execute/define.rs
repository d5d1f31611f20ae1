//! Runs CREATE, ALTER and DROP.
//!
//! A definition takes PostgreSQL's table locks, and other sessions see the old schema until it
//! commits. The catalog has only those two versions, so only one transaction at a time may change it.

use std::rc::Rc;

use super::query::Origin;
use super::{Action, Backend, Counter};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::RelationId;
use crate::schema::{self, AppliedDefinition, Schema, TableId};
use crate::state::{Change, State};
use crate::storage::{Heap, Index, NO_XID, Status, Stored, View};
use crate::syntax::definition_tree::{Definition, ObjectKind};
use crate::syntax::tree::MessageLevel;
use crate::{Prepared, Session};

impl Backend {
    /// Runs `definition`, which is statement `index` of `sql`.
    pub async fn define(
        &self,
        sql: &Prepared,
        index: usize,
        definition: &Definition,
    ) -> Fallible<()> {
        let (session, tag) = (self.session, definition.get_command_tag());
        self.begin_statement(false).await?;
        self.end_statement(false);
        if self.state().transaction(session).read_only {
            return raise(
                "25006",
                format!("cannot execute {tag} in a read-only transaction"),
            );
        }
        if matches!(definition, Definition::Ignored) {
            return Ok(());
        }
        self.step(Action::Define(tag)).await;
        let search_path = self
            .state()
            .transaction(session)
            .settings
            .search_path
            .clone();
        let applied = loop {
            let applied = self.with(|it| {
                sql.statements()[index].apply_definition(it.get_schema(session), &search_path)
            })?;
            if !self.lock_relations(applied.locks.clone()).await? {
                self.state().check_no_other_definer(session)?;
                break applied.error.clone().map_or(Ok(applied), Err)?;
            }
        };
        self.with(|state| {
            state.check_affected_tables(session, definition, &applied)?;
            applied
                .notices
                .iter()
                .for_each(|it| state.send_message(session, MessageLevel::Notice, it));
            state.assign_current_xid(session);
            state
                .definer
                .get_or_insert_with(|| (session, state.schema.clone()));
            state.transaction_mut(session).changes.push(Change::Defined(
                sql.clone(),
                index,
                search_path,
            ));
            state.install_schema(applied.schema.clone())
        })?;
        for validation in &applied.validations {
            if self.state().tables[validation.table as usize]
                .heap
                .page_count()
                > 0
            {
                let query = &validation.query.statements()[0];
                let (violations, _) = self
                    .execute_query(query, &[], None, Origin::ConstraintOnLatestRows)
                    .await?;
                if violations.count > 0 {
                    return Err(validation.error.clone());
                }
            }
        }
        Ok(())
    }
}

impl State {
    fn check_no_other_definer(&self, session: Session) -> Fallible<()> {
        match &self.definer {
            Some((definer, _)) if *definer != session => Err(SqlError::not_modelled(
                "CREATE, ALTER or DROP while another session has uncommitted definitions",
            )),
            _ => Ok(()),
        }
    }

    fn check_affected_tables(
        &self,
        session: Session,
        definition: &Definition,
        applied: &AppliedDefinition,
    ) -> Fallible<()> {
        let needs_no_events = matches!(
            definition,
            Definition::AlterTable { .. }
                | Definition::CreateIndex { .. }
                | Definition::Drop {
                    kind: ObjectKind::Table,
                    ..
                }
        );
        let mut pending_tables = self
            .transaction(session)
            .deferred
            .iter()
            .map(|it| &it.table);
        let is_locked = |id: TableId| applied.locks.iter().any(|it| it.0 == RelationId::Table(id));
        if let Some(table) = pending_tables.find(|it| needs_no_events && is_locked(it.id)) {
            let tag = definition.get_command_tag();
            return raise(
                "55006",
                format!(
                    "cannot {tag} \"{}\" because it has pending trigger events",
                    table.name
                ),
            );
        }
        match applied
            .widened_tables
            .iter()
            .all(|id| self.tables[*id as usize].heap.versions().next().is_none())
        {
            true => Ok(()),
            false => Err(SqlError::not_modelled(
                "ADD COLUMN on a table that has rows",
            )),
        }
    }

    /// Undoes the session's definitions back to `uncommitted_schema` or, given `None`, all of them.
    pub fn roll_back_definitions(
        &mut self,
        session: Session,
        uncommitted_schema: Option<Rc<Schema>>,
    ) {
        let Some((_, committed_schema)) = self.definer.clone().filter(|it| it.0 == session) else {
            return;
        };
        self.definer.take_if(|_| uncommitted_schema.is_none());
        self.install_schema(uncommitted_schema.unwrap_or(committed_schema))
            .expect("an earlier schema needs no new index");
    }

    /// Makes storage match a later or an earlier schema.
    pub fn install_schema(&mut self, schema: Rc<Schema>) -> Fallible<()> {
        let (table_count, counter_count) = (schema.tables.len(), schema.counter_starts.len());
        let rows_per_page = self.config.rows_per_page;
        self.tables.resize_with(table_count, || Stored {
            heap: Heap::new(rows_per_page),
            indexes: Vec::new(),
        });
        self.analyzed_tables &= !u64::MAX.checked_shl(table_count as u32).unwrap_or(0);
        self.garbage
            .queue
            .retain(|it| (it.table as usize) < table_count);
        self.counters.truncate(counter_count);
        self.counters.extend(
            schema.counter_starts[self.counters.len()..]
                .iter()
                .copied()
                .map(Counter::new),
        );
        self.sessions
            .iter_mut()
            .for_each(|(_, it)| it.cached_sequences.truncate(counter_count));
        self.schema = schema.clone();
        for table in schema.all_tables() {
            let indexes = &mut self.tables[table.id as usize].indexes;
            indexes.truncate(table.indexes.len());
            for definition in &table.indexes[indexes.len()..] {
                let index = self.build_index(table.id, definition)?;
                self.tables[table.id as usize].indexes.push(index);
            }
        }
        Ok(())
    }

    /// Indexes the rows that are live now. A snapshot that sees others would need their keys too.
    fn build_index(&mut self, table: TableId, definition: &Rc<schema::Index>) -> Fallible<Index> {
        let mut index = Index::new(definition.clone(), self.config.keys_per_page);
        let definer = self.definer.as_ref().map(|it| it.0);
        let view = View {
            snapshot: self.transactions.snapshot(),
            xid: definer.map_or(NO_XID, |it| self.transaction(it).xid),
            command: u32::MAX,
        };
        let snapshots = self
            .sessions
            .iter()
            .filter_map(|(_, it)| it.transaction.snapshot);
        let oldest_snapshot = snapshots.min_by_key(|it| it.ends).unwrap_or(view.snapshot);
        let mut has_rows = false;
        for (_, version) in self.tables[table as usize].heap.versions() {
            if self.transactions.is(version.updater, Status::Committed)
                && !self
                    .transactions
                    .had_ended(version.updater, oldest_snapshot)
            {
                return Err(SqlError::not_modelled(
                    "CREATE INDEX while an open snapshot sees rows that have since changed",
                ));
            }
            if !self.transactions.is_visible(version, view) {
                continue;
            }
            has_rows = true;
            if let Some(entry) = index.build_entry(&version.row)? {
                if !index.find_duplicates(&entry).is_empty() {
                    return raise(
                        "23505",
                        format!("could not create unique index \"{}\"", definition.name),
                    );
                }
                index.insert(entry, version.root);
            }
        }
        // Building an index records the table's size for the planner, unless it is empty.
        if has_rows {
            self.mark_analyzed(table);
        }
        Ok(index)
    }
}

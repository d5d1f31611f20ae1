//! Runs one query: its snapshot, its plan, its table locks, and the triggers that it queues.

use std::rc::Rc;

use super::run::Run;
use super::trigger::TriggerFrame;
use super::{Action, Backend, Firing};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::{LockMode, RelationId, Request, Tag};
use crate::plan::{Plan, PlanContext, list_slots};
use crate::schema::TableId;
use crate::state::State;
use crate::storage::Snapshot;
use crate::syntax::Statement;
use crate::{AssumedPlan, Datum, Rows, Serializability, Session};

/// Up to this many pages, a sequential scan is cheaper than one index lookup.
const MAX_SMALL_TABLE_PAGES: u32 = 2;

/// Who runs a query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The client, or a trigger function.
    User,
    /// A constraint's check, which uses the same snapshot as a user's query would.
    Constraint,
    /// A constraint's check that must also see rows committed since the transaction's snapshot.
    ConstraintOnLatestRows,
}

impl State {
    pub fn mark_analyzed(&mut self, table: TableId) {
        self.analyzed_tables |= 1_u64.checked_shl(table).unwrap_or(0);
    }

    fn build_plan_context(&self, session: Session, trigger_table: Option<TableId>) -> PlanContext {
        let settings = &self.transaction(session).settings;
        // A simulated server stands for a production database, however few rows a run gives it.
        let assumes_large_tables = self.served.is_some();
        let analyzed_tables = if assumes_large_tables || !settings.enable_seqscan {
            0
        } else {
            self.analyzed_tables
        };
        let small_tables = list_slots(analyzed_tables)
            .filter(|id| self.tables[*id].heap.page_count() <= MAX_SMALL_TABLE_PAGES);
        PlanContext {
            search_path: settings.search_path.clone(),
            trigger_table,
            small_tables: small_tables.fold(0, |bits, id| bits | 1 << id),
            avoids_bitmap_scans: !settings.enable_bitmapscan,
            assumes_large_tables,
        }
    }

    fn choose_plan(
        &mut self,
        session: Session,
        statement: &Statement,
        trigger_table: Option<TableId>,
        origin: Origin,
    ) -> Fallible<Rc<Plan>> {
        let (schema, context) = (
            self.get_schema(session),
            self.build_plan_context(session, trigger_table),
        );
        let plan = statement
            .get_plan(schema, &context)
            .map_err(|error| match error.state.0 {
                // PostgreSQL would first wait for the table, and might then find the column.
                "42703" if !Rc::ptr_eq(schema, &self.schema) => SqlError::not_modelled(
                    "an unknown column beside another session's uncommitted definitions",
                ),
                _ => error,
            })?;
        let hooks = self.hooks.as_ref().filter(|_| origin == Origin::User);
        let Some(choice) = hooks.and_then(|it| it.choose_plan(&plan.description)) else {
            return Ok(plan);
        };
        let alternatives = statement.get_alternative_plans(schema, &context)?;
        let index = (choice % alternatives.len() as u64) as usize;
        if alternatives.len() > 1 {
            let description = alternatives[index].description.clone();
            self.session_mut(session).assumed_plans.push(AssumedPlan {
                description,
                is_default: index == 0,
            });
        }
        Ok(alternatives[index].clone())
    }

    fn check_plan(&self, session: Session, plan: &Plan, parameter_count: usize) -> Fallible<()> {
        let own = self.transaction(session);
        match (plan.writes, &plan.unmodelled_index) {
            _ if plan.parameters > parameter_count => raise(
                "42P02",
                format!("there is no parameter ${}", plan.parameters),
            ),
            (Some(command), _) if own.read_only => raise(
                "25006",
                format!("cannot execute {command} in a read-only transaction"),
            ),
            (_, Some(index)) if own.serial.is_some() => Err(SqlError::not_modelled(format!(
                "a SERIALIZABLE query that could scan {index}"
            ))),
            _ => Ok(()),
        }
    }
}

impl Backend {
    /// Runs a query of the client's or, given `frame`, of a trigger function, and then its triggers.
    pub async fn run_query(
        &self,
        statement: &Statement,
        parameters: &[Datum],
        frame: Option<&TriggerFrame>,
    ) -> Fallible<Rows> {
        let (rows, firings) = self
            .execute_query(statement, parameters, frame, Origin::User)
            .await?;
        if !firings.is_empty() {
            Box::pin(self.dispatch_triggers(
                firings.into(),
                frame.map_or(0, |it| it.depth + 1),
                false,
            ))
            .await?;
        }
        Ok(rows)
    }

    /// Runs a query, and returns the AFTER triggers that it queued.
    pub async fn execute_query(
        &self,
        statement: &Statement,
        parameters: &[Datum],
        frame: Option<&TriggerFrame>,
        origin: Origin,
    ) -> Fallible<(Rows, Vec<Firing>)> {
        let session = self.session;
        let is_nested = self.state().transaction(session).snapshot.is_some();
        let mut snapshot = self.begin_statement(is_nested).await?;
        // The snapshot comes before the table locks, so only READ COMMITTED sees what a wait let commit.
        let plan = loop {
            let (plan, contended_lock) = self.with(|state| {
                let plan =
                    state.choose_plan(session, statement, frame.map(|it| it.table), origin)?;
                let mut locks = plan.table_locks.iter().copied();
                let contended = locks.position(|(table, mode)| {
                    !state
                        .locks
                        .try_fast_path(session, RelationId::Table(table), mode)
                });
                Fallible::Ok((plan, contended))
            })?;
            let Some(first) = contended_lock else {
                break plan;
            };
            let locks = plan.table_locks[first..]
                .iter()
                .map(|&(table, mode)| (RelationId::Table(table), mode));
            if !Box::pin(self.lock_relations(locks.collect())).await? {
                break plan;
            }
            snapshot = Box::pin(self.begin_statement(is_nested)).await?;
        };
        self.state().check_plan(session, &plan, parameters.len())?;
        let mut crosscheck = None;
        if origin == Origin::ConstraintOnLatestRows && self.state().keeps_snapshot(session) {
            crosscheck = Some(std::mem::replace(
                &mut snapshot,
                self.state().transactions.snapshot(),
            ));
        }
        let mut run = Run::new(self, &plan, parameters, snapshot, frame);
        run.crosscheck = crosscheck;
        let mut rows = run.finish().await?;
        self.end_statement(is_nested);
        let count = rows.len() as u64;
        if plan.columns.is_none() {
            rows.clear();
        }
        Ok((
            Rows {
                columns: plan.columns.clone(),
                rows,
                command: plan.command,
                count,
            },
            run.firings,
        ))
    }

    /// Begins a statement, and returns its snapshot. If `is_nested`, an older snapshot of the session
    /// already holds back vacuum.
    pub async fn begin_statement(&self, is_nested: bool) -> Fallible<Snapshot> {
        let session = self.session;
        let (kept_snapshot, method) = self.with(|state| {
            let own = state.transaction_mut(session);
            own.command_count += 1;
            own.command = own.command_count;
            (
                own.snapshot.filter(|_| state.keeps_snapshot(session)),
                state.serializability(session),
            )
        });
        if let Some(snapshot) =
            kept_snapshot.filter(|_| !self.state().mutated("snapshot-for-each-statement"))
        {
            return Ok(snapshot);
        }
        self.step(Action::Snapshot).await;
        if is_nested && kept_snapshot.is_none() {
            return Ok(self.state().transactions.snapshot());
        }
        if method == Some(Serializability::Serial) {
            self.lock(Tag::Turn, Request::new(session, LockMode::Exclusive))
                .await?;
        }
        loop {
            let (snapshot, is_deferred) = self.with(|state| {
                let snapshot = state.take_snapshot(session);
                let own = &mut state.sessions[session.0 as usize].transaction;
                if method == Some(Serializability::Ssi) && kept_snapshot.is_none() {
                    // As in PostgreSQL, an id from before the first snapshot is not registered with
                    // SSI, so readers find no conflict in the versions that carry it.
                    own.serial = state.ssi.begin(snapshot.xmin, own.read_only);
                }
                (
                    snapshot,
                    own.serial.is_some() && own.read_only && own.deferrable,
                )
            });
            if !is_deferred || Box::pin(self.await_safe_snapshot()).await? {
                return Ok(snapshot);
            }
        }
    }

    pub fn end_statement(&self, is_nested: bool) {
        let mut state = self.state();
        if !is_nested && !state.keeps_snapshot(self.session) {
            state.transaction_mut(self.session).snapshot = None;
        }
        if state.uses_claims(self.session) && state.mutated("read-locks-released-early") {
            let xid = state.transaction(self.session).xid;
            state.claims.release_reads(xid);
        }
    }
}

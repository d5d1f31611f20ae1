//! The waits of a session, and the timeouts and cancellations that end them.

use std::time::Duration;

use super::{Action, Backend, build_deadlock_error, yield_once};
use crate::Session;
use crate::error::{Fallible, SqlError};
use crate::locking::{Acquired, LockMode, RelationId, Request, Tag};
use crate::state::State;
use crate::storage::{Status, Xid};

impl State {
    pub fn start_statement_timeout(&mut self, session: Session) {
        let own = &mut self.sessions[session.0 as usize];
        own.statement_deadline_micros = compute_deadline(
            self.clock_micros,
            own.transaction.settings.statement_timeout,
        );
    }

    /// The clock reading at which a timeout ends the session's wait, and the error that it raises.
    pub fn find_wait_deadline(&self, session: Session) -> Option<(i64, SqlError)> {
        let (own, awaits_lock) = (self.session(session), self.locks.waiting(session).is_some());
        let statement_deadline = own
            .statement_deadline_micros
            .filter(|_| awaits_lock || own.awaits_safe_snapshot);
        let lock_deadline =
            compute_deadline(own.wait_start_micros, own.transaction.settings.lock_timeout)
                .filter(|_| awaits_lock);
        let deadlines = [
            statement_deadline.map(|it| {
                (
                    it,
                    SqlError::new("57014", "canceling statement due to statement timeout"),
                )
            }),
            lock_deadline.map(|it| {
                (
                    it,
                    SqlError::new("55P03", "canceling statement due to lock timeout"),
                )
            }),
        ];
        deadlines.into_iter().flatten().min_by_key(|it| it.0)
    }

    /// Ends the session's wait with `error`. Returns `false` if it was not waiting.
    pub fn interrupt_wait(&mut self, session: Session, error: SqlError) -> bool {
        let was_waiting = self.locks.stop_waiting(session)
            || std::mem::take(&mut self.session_mut(session).awaits_safe_snapshot);
        if was_waiting {
            self.session_mut(session).interruption = Some(error);
            self.locks.woken.push(session);
        }
        was_waiting
    }

    /// The sessions that `session` waits for before it can tell whether its snapshot is safe.
    pub fn list_safe_snapshot_blockers(&self, session: Session) -> Vec<Session> {
        let writers = self
            .transaction(session)
            .serial
            .map_or(&[][..], |it| self.ssi.get_awaited_writers(it));
        let blockers = self.sessions.iter().filter(|(_, it)| {
            it.transaction
                .serial
                .is_some_and(|it| writers.contains(&it))
        });
        blockers.map(|(index, _)| Session(index as u32)).collect()
    }

    /// Wakes each DEFERRABLE transaction that no longer waits for any writer.
    pub fn wake_deferred_readers(&mut self) {
        if !self.ssi.has_deferred_readers() {
            return;
        }
        for (index, own) in self
            .sessions
            .iter_mut()
            .filter(|(_, it)| it.awaits_safe_snapshot)
        {
            if own
                .transaction
                .serial
                .is_none_or(|it| self.ssi.get_awaited_writers(it).is_empty())
            {
                own.awaits_safe_snapshot = false;
                self.locks.woken.push(Session(index as u32));
            }
        }
    }

    fn record_wait_start(&mut self, session: Session) {
        let own = &mut self.sessions[session.0 as usize];
        own.wait_count += 1;
        own.wait_start_micros = self.clock_micros;
    }
}

/// Returns `None` if `timeout` is zero, which disables it.
fn compute_deadline(start_micros: i64, timeout: Duration) -> Option<i64> {
    (!timeout.is_zero()).then(|| start_micros + timeout.as_micros() as i64)
}

impl Backend {
    /// Yields until the engine finds the session no longer blocked.
    pub(super) async fn block(&self) -> Fallible<()> {
        yield_once().await;
        let mut state = self.state();
        state.has_stepped = true;
        state
            .session_mut(self.session)
            .interruption
            .take()
            .map_or(Ok(()), Err)
    }

    /// Takes a lock, and returns whether it had to wait.
    pub async fn lock(&self, tag: Tag, request: Request) -> Fallible<bool> {
        match self.with(|it| it.locks.acquire(tag, request, true)) {
            Acquired::Granted => return Ok(false),
            Acquired::Deadlock | Acquired::NotAvailable => return Err(build_deadlock_error()),
            Acquired::Queued => self.with(|state| {
                state.record_wait_start(self.session);
                state.probe("lock-awaited");
            }),
        }
        self.block().await.map(|()| true)
    }

    /// Locks a table or a sequence, and returns whether it had to wait.
    pub async fn lock_relation(&self, relation: RelationId, mode: LockMode) -> Fallible<bool> {
        if mode == LockMode::AccessExclusive {
            // PostgreSQL logs this lock for standbys, which needs a transaction id.
            self.state().assign_current_xid(self.session);
        }
        if self
            .state()
            .locks
            .try_fast_path(self.session, relation, mode)
        {
            return Ok(false);
        }
        if let RelationId::Table(table) = relation {
            self.state().session_mut(self.session).action = Action::LockTable(table, mode);
        }
        self.lock(Tag::Relation(relation), Request::new(self.session, mode))
            .await
    }

    /// Takes `locks` in order until one has to wait, and returns whether one did. The schema may then
    /// have changed, so the caller must work out its locks again.
    pub async fn lock_relations(&self, locks: Vec<(RelationId, LockMode)>) -> Fallible<bool> {
        for (relation, mode) in locks {
            if self.lock_relation(relation, mode).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Waits until a transaction has ended and released its locks. Once a subtransaction has been
    /// released, the wait is for its top-level transaction, as in `XactLockTableWait`.
    pub async fn await_end(&self, xid: Xid) -> Fallible<()> {
        while let Some(tag) = self.with(|state| {
            let entry = state.transactions.entry(xid);
            let tag = Tag::Transaction(if entry.is_released {
                entry.top_xid
            } else {
                xid
            });
            let request = Request::new(entry.owner, LockMode::Exclusive);
            (entry.status == Status::Running)
                .then(|| state.locks.acquire(tag, request, false))
                .map(|_| tag)
        }) {
            let request = Request::new(self.session, LockMode::Share);
            self.lock(tag, request).await?;
            self.state().locks.release(tag, request);
        }
        Ok(())
    }

    /// Waits for the writers that overlap the snapshot just taken, and returns whether it is safe. Either
    /// way the transaction leaves SSI.
    pub(super) async fn await_safe_snapshot(&self) -> Fallible<bool> {
        let must_wait = self.with(|state| {
            let serial = state
                .transaction(self.session)
                .serial
                .expect("it has just begun");
            state.ssi.defer_reader(serial);
            let must_wait = !state.ssi.get_awaited_writers(serial).is_empty();
            state.session_mut(self.session).awaits_safe_snapshot = must_wait;
            state.record_wait_start(self.session);
            must_wait
        });
        if must_wait {
            self.block().await?;
        }
        let state = &mut *self.state();
        let serial = state
            .transaction_mut(self.session)
            .serial
            .take()
            .expect("it is still in SSI");
        Ok(state.ssi.finish_deferred_reader(serial))
    }
}

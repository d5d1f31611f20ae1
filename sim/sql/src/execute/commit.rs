//! The end of a transaction, in the order of PostgreSQL's `xact.c`.
//!
//! A commit fires deferred triggers, passes the SSI check, makes its record durable, becomes
//! visible, and only then releases its locks. So whoever gets one of them sees the commit.

use super::{Action, Backend};
use crate::Session;
use crate::error::Fallible;
use crate::locking::Hold;
use crate::state::{Change, State, TableChanges, Transaction};
use crate::storage::log::Record;
use crate::storage::{Dead, NO_XID, Status};

impl Backend {
    pub async fn commit(&self) -> Fallible<()> {
        let session = self.session;
        if !self.state().transaction(session).deferred.is_empty() {
            Box::pin(self.fire_deferred(true)).await?;
        }
        let (serial, xid) =
            self.with(|it| (it.transaction(session).serial, it.transaction(session).xid));
        if let Some(serial) = serial {
            self.step(Action::Check).await;
            let mut state = self.state();
            if !state.mutated("no-check-at-commit") {
                state.ssi.doom_pivots(serial)?;
            }
            state.ssi.prepare(serial);
        }
        self.state().transaction_mut(session).committing = true;
        if self.state().needs_flush(session) {
            self.step(Action::Log).await;
            if self.state().log_commit(session) {
                self.block().await?;
                self.state().session_mut(session).action = Action::Durable;
            }
        }
        if xid != NO_XID {
            self.step(Action::MarkVisible).await;
        }
        self.state().end(session, Status::Committed);
        if self.state().locks.holds_any(session) {
            self.step(Action::Release).await;
        }
        self.state().release(session, Status::Committed);
        Ok(())
    }
}

impl State {
    fn needs_flush(&self, session: Session) -> bool {
        let own = self.transaction(session);
        self.served.is_some() && (own.logged || !own.changes.is_empty())
    }

    /// Logs a commit, and says whether the session must wait for the disk.
    fn log_commit(&mut self, session: Session) -> bool {
        let own = self.transaction(session);
        let xid = own.xid;
        let mut records = Vec::with_capacity(own.changes.len() + 1);
        for change in &own.changes {
            match change {
                Change::Added(row, _) => records.extend(
                    self.version(*row)
                        .map(|it| Record::Insert(row.table, row.tid, it.row.clone())),
                ),
                Change::Removed(row, _) => records.push(Record::Delete(row.table, row.tid)),
                Change::Defined(sql, index, search_path) => {
                    records.extend(
                        search_path
                            .as_ref()
                            .map(|it| Record::SearchPath(it.to_vec())),
                    );
                    records.push(Record::Define(sql.text().to_owned(), *index));
                }
            }
        }
        records.push(Record::Commit(xid));
        if self.mutated("locks-released-before-visibility") {
            self.transactions.unlock(xid);
            self.claims.release(xid);
            self.locks.release_all(session, Hold::Transaction);
        }
        let waits = !self.mutated("commit-skips-sync");
        self.session_mut(session).awaits_flush = waits;
        let served = self.served.as_mut().expect("only a server has a log");
        served.log.extend(records);
        served.committers.extend(waits.then_some(session));
        waits
    }

    pub fn abort(&mut self, session: Session) {
        self.session_mut(session).action = Action::Abort;
        self.end(session, Status::Aborted);
        self.release(session, Status::Aborted);
    }

    /// Makes the transaction's outcome known to every later snapshot, unless it already is.
    pub fn end(&mut self, session: Session, outcome: Status) {
        let committed = outcome == Status::Committed;
        if committed {
            self.report_changes(session);
        }
        self.discard_changes(session, 0, outcome);
        let own = &mut self.sessions[session.0 as usize].transaction;
        let (xid, serial) = (std::mem::replace(&mut own.xid, NO_XID), own.serial.take());
        own.snapshot = None;
        if xid != NO_XID {
            own.list_subtransaction_xids()
                .for_each(|it| self.transactions.end(it, outcome));
            self.transactions.end(xid, outcome);
            self.claims.release(xid);
        }
        match serial {
            Some(serial) if committed => {
                if self.mutated("siread-locks-dropped-at-commit") {
                    self.ssi.release_locks(serial);
                }
                self.ssi.commit(serial, self.transactions.next());
            }
            Some(serial) => self.ssi.abort(serial),
            None => {}
        }
        self.wake_deferred_readers();
        match committed {
            true => drop(self.definer.take_if(|it| it.0 == session)),
            false => self.roll_back_definitions(session, None),
        }
    }

    /// Forgets the transaction's changes after the first `kept_count`, and queues for vacuum the versions
    /// that `outcome` makes dead.
    pub fn discard_changes(&mut self, session: Session, kept_count: usize, outcome: Status) {
        for change in self.sessions[session.0 as usize]
            .transaction
            .changes
            .drain(kept_count..)
        {
            if let (Change::Removed(row, xid), Status::Committed)
            | (Change::Added(row, xid), Status::Aborted) = (change, outcome)
            {
                self.garbage.queue.push_back(Dead {
                    table: row.table,
                    tid: row.tid,
                    xid,
                });
            }
        }
    }

    /// Releases the transaction's locks, and readies the session for its next.
    pub fn release(&mut self, session: Session, outcome: Status) {
        self.locks.release_all(session, Hold::Transaction);
        let own = self.session_mut(session);
        if let Some(settings) = own
            .transaction
            .committed_settings
            .take()
            .filter(|_| outcome == Status::Committed)
        {
            own.settings = *settings;
        }
        let changes = std::mem::take(&mut own.transaction.changes);
        own.transaction = Transaction {
            changes,
            ..Transaction::new(&own.settings)
        };
        self.vacuum_if_due();
    }

    fn report_changes(&mut self, session: Session) {
        let Some(watched) = self.served.as_ref().map(|it| it.watched.clone()) else {
            return;
        };
        let own = &self.sessions[session.0 as usize].transaction;
        for table in watched
            .iter()
            .filter_map(|it| self.schema.find_table_by_label(it))
        {
            let mut changes = TableChanges {
                table: table.id,
                removed: Vec::new(),
                added: Vec::new(),
            };
            for change in &own.changes {
                let (list, row) = match change {
                    Change::Added(row, _) => (&mut changes.added, row),
                    Change::Removed(row, _) => (&mut changes.removed, row),
                    Change::Defined(..) => continue,
                };
                // Nobody else ever sees a version that the transaction both made and removed.
                let version = self.version(*row).filter(|it| {
                    row.table == table.id
                        && ![it.xmin, it.updater]
                            .iter()
                            .all(|xid| self.transactions.is_own(*xid, own.xid))
                });
                list.extend(version.map(|it| it.row.clone()));
            }
            if let Some(served) = self
                .served
                .as_mut()
                .filter(|_| changes.removed.len() + changes.added.len() > 0)
            {
                served.committed_changes.push(changes);
            }
        }
    }
}

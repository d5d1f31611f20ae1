//! Runs a text of SQL statement by statement, as PostgreSQL runs a simple query.

use super::Backend;
use crate::TransactionStatus::{Failed, Idle};
use crate::error::{Fallible, raise};
use crate::syntax::tree::{Command, MessageLevel};
use crate::{Datum, Prepared, Response, Rows};

impl Rows {
    /// The result of a statement that returns no rows.
    pub(super) fn from_tag(command: &'static str) -> Rows {
        Rows {
            command,
            ..Rows::default()
        }
    }
}

impl Backend {
    pub async fn run_script(self, sql: Prepared, parameters: Vec<Datum>) -> Response {
        let mut response = Response::default();
        for index in 0..sql.statements().len() {
            let result = self.run_statement(&sql, index, &parameters).await;
            let notices = std::mem::take(&mut self.state().session_mut(self.session).notices);
            response
                .notices
                .extend(notices.into_iter().map(|it| (index, it)));
            match result {
                Ok(rows) => response.results.push(rows),
                Err(error) => {
                    self.abort_after_error();
                    response.error = Some(error);
                    break;
                }
            }
        }
        response
    }

    /// Rolls back the innermost subtransaction or the whole transaction, which releases its locks at
    /// once. Only the transaction block itself waits for ROLLBACK.
    fn abort_after_error(&self) {
        let mut state = self.state();
        let own = state.transaction(self.session);
        let is_in_block = own.status != Idle;
        match own.savepoints.len().checked_sub(1).filter(|_| is_in_block) {
            Some(innermost) => state.roll_back_to_savepoint(self.session, innermost),
            None => state.abort(self.session),
        }
        state.transaction_mut(self.session).status = if is_in_block { Failed } else { Idle };
    }

    /// Runs statement `index` of `sql`, and commits after the last if no block is open.
    async fn run_statement(
        &self,
        sql: &Prepared,
        index: usize,
        parameters: &[Datum],
    ) -> Fallible<Rows> {
        let (session, statement) = (self.session, &sql.statements()[index]);
        let status = self.with(|state| {
            state.start_statement_timeout(session);
            state.transaction(session).status
        });
        let is_last = index + 1 == sql.statements().len();
        let (rows, commits) = match &statement.command {
            Command::Invalid(error) => return Err(error.clone()),
            Command::Commit | Command::Rollback => {
                let commits = self.end_block(matches!(statement.command, Command::Commit));
                (
                    Rows::from_tag(if commits { "COMMIT" } else { "ROLLBACK" }),
                    commits,
                )
            }
            command if status == Failed && !matches!(command, Command::RollbackTo(_)) => {
                return raise(
                    "25P02",
                    "current transaction is aborted, commands ignored until end of transaction block",
                );
            }
            Command::Query(_) => (
                self.run_query(statement, parameters, None).await?,
                is_last && status == Idle,
            ),
            command => {
                let rows = match self.run_control_command(command, sql.statements().len() > 1)? {
                    Some(rows) => rows,
                    None => Rows::from_tag(Box::pin(self.run_utility(sql, index)).await?),
                };
                (
                    rows,
                    is_last && self.state().transaction(session).status == Idle,
                )
            }
        };
        if commits {
            self.state().session_mut(session).statement_deadline_micros = None;
            self.commit().await?;
        }
        self.state().record_transaction_start(session);
        Ok(rows)
    }

    /// Leaves the transaction block, and returns whether its work is to be committed.
    fn end_block(&self, is_commit: bool) -> bool {
        let status =
            std::mem::replace(&mut self.state().transaction_mut(self.session).status, Idle);
        if status == Idle {
            self.warn("there is no transaction in progress");
        }
        let commits = is_commit && status != Failed;
        if !commits {
            self.state().abort(self.session);
        }
        commits
    }

    pub fn warn(&self, message: &str) {
        self.state()
            .send_message(self.session, MessageLevel::Warning, message);
    }
}

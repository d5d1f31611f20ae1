//! The client: SQL over one connection, which is made again after it is lost.
//!
//! A lost connection stays lost for whoever holds it, so no statement ever runs outside the
//! transaction that it was meant for.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::NodeId;
use seedfall_contract::client::ClientError;
use seedfall_kernel::Io;

use super::message::{Kind, Link, Message, Stall};
use super::options::Options;
use crate::{Datum, Prepared, Rows, SqlError, SqlState, TransactionStatus};

const SERVER: NodeId = NodeId::server(0);
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

/// Why SQL gave no rows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The server raised an error, and rolled back the transaction that it was in.
    #[error(transparent)]
    Sql(SqlError),
    /// There was no connection, so it was not sent.
    #[error("no connection")]
    NotSent,
    /// It may have taken effect, or may yet: the connection was lost, or an error followed a COMMIT.
    #[error("the connection was lost")]
    Lost,
}

impl From<Failure> for ClientError {
    fn from(failure: Failure) -> ClientError {
        match failure {
            Failure::Lost => ClientError::Unknown("connection lost"),
            Failure::NotSent => ClientError::Failed("no connection"),
            Failure::Sql(error) => ClientError::Failed(match error.state {
                SqlState::SERIALIZATION_FAILURE => "serialization failure",
                SqlState::DEADLOCK_DETECTED => "deadlock",
                SqlState::UNIQUE_VIOLATION => "duplicate key",
                SqlState::NOT_MODELLED => "unsupported SQL",
                SqlState(code) => code,
            }),
        }
    }
}

/// A client of the `postgres` system. Cloning is cheap, and clones share the one connection.
#[derive(Clone)]
pub struct Client(Rc<Shared>);

struct Shared {
    io: Io<Message>,
    options: Rc<Options>,
    /// The connection, while nobody holds it.
    idle: Cell<Option<Link>>,
}

/// The use of a client's connection. Dropping it inside a transaction closes the connection.
pub struct Connection {
    client: Client,
    link: Option<Link>,
    status: TransactionStatus,
    stall: Option<Stall>,
}

impl Client {
    pub(super) fn new(io: Io<Message>, options: Rc<Options>) -> Client {
        Client(Rc::new(Shared {
            io,
            options,
            idle: Cell::new(None),
        }))
    }

    pub(super) fn options(&self) -> &Options {
        &self.0.options
    }

    /// Takes the connection, making one if need be. That ends any that is still held.
    pub async fn connection(&self) -> Result<Connection, Failure> {
        let Shared { io, options, idle } = &*self.0;
        let mut link = idle.take();
        if link.is_none() {
            let request = Message(Kind::Connect(io.random_below(u64::MAX)));
            match io
                .call(SERVER, request, CONNECT_TIMEOUT.min(options.client_timeout))
                .await
            {
                Some(Message(Kind::Accepted(accepted))) => link = Some(accepted),
                _ => return Err(Failure::NotSent),
            }
        }
        Ok(Connection {
            client: self.clone(),
            link,
            status: TransactionStatus::Idle,
            stall: None,
        })
    }

    /// Runs SQL that needs no transaction kept open after it.
    pub async fn execute(&self, sql: &Prepared, parameters: &[Datum]) -> Result<Rows, Failure> {
        self.connection().await?.execute(sql, parameters).await
    }

    /// Closes the connection, and says whether the server has confirmed that no SQL sent so far,
    /// on any connection, runs or ever will. An operator learns this from `pg_stat_activity`.
    pub async fn drain(&self) -> bool {
        let Shared { io, options, idle } = &*self.0;
        idle.take();
        let answer = io.call(SERVER, Message(Kind::Drain), options.client_timeout);
        matches!(answer.await, Some(Message(Kind::Drained(true))))
    }
}

impl Connection {
    /// Has the server stall the next SQL that this runs.
    pub fn stall_next(&mut self, stall: Option<Stall>) {
        self.stall = stall;
    }

    /// Runs SQL in one round trip, with values for `$1` and up. Gives the result of its last
    /// statement that has columns, or else of its last.
    pub async fn execute(&mut self, sql: &Prepared, parameters: &[Datum]) -> Result<Rows, Failure> {
        let results = self.execute_all(sql, parameters).await?.into_iter();
        Ok((results.max_by_key(|it| it.columns.is_some())).unwrap_or_default())
    }

    /// The same, but gives the result of each statement.
    pub async fn execute_all(
        &mut self,
        sql: &Prepared,
        parameters: &[Datum],
    ) -> Result<Vec<Rows>, Failure> {
        let Shared { io, options, .. } = &*self.client.0;
        let link = self.link.take().ok_or(Failure::NotSent)?;
        let stall = self.stall.take();
        let query = Message(Kind::Query(link, sql.clone(), parameters.to_vec(), stall));
        let Some(Message(Kind::Answer(response, status))) =
            io.call(SERVER, query, options.client_timeout).await
        else {
            io.probe("connection-lost");
            io.send(SERVER, Message(Kind::Close(link)));
            return Err(Failure::Lost);
        };
        (self.link, self.status) = (
            Some(Link {
                number: link.number + 1,
                ..link
            }),
            status,
        );
        match response.error {
            None => Ok(response.results),
            // An error after a commit does not say that nothing happened.
            Some(_) if response.results.iter().any(|it| it.command == "COMMIT") => {
                Err(Failure::Lost)
            }
            Some(error) => Err(Failure::Sql(error)),
        }
    }

    /// Whether a transaction block was open after the last answer.
    pub fn in_transaction(&self) -> bool {
        self.status != TransactionStatus::Idle
    }

    /// Rolls back whatever transaction is open, so that the connection can be used again.
    pub async fn rollback(mut self) {
        if self.in_transaction() {
            let client = self.client.clone();
            // If this is lost, so is the connection, and the server rolls back by itself.
            drop(self.execute(&client.options().keyed.rollback, &[]).await);
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        match self.link {
            Some(link) if !self.in_transaction() => self.client.0.idle.set(Some(link)),
            Some(link) => self.client.0.io.send(SERVER, Message(Kind::Close(link))),
            None => {}
        }
    }
}

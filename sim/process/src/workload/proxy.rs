//! The simulator's side of a session: the client that a workload calls.

use std::cell::Cell;
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::Poll;

use seedfall_contract::client::{Database, Key, Registers, Reply, Transaction};
use seedfall_contract::engine::{EngineClient, EngineParameters};
use seedfall_contract::{Request, Value};
use seedfall_kernel::Host;

use super::table::{ReplySlot, SessionTable};
use super::{Command, Statement};
use crate::wire::Wire;

/// The client that a cluster's workload runs on. It forwards each call to a
/// [`Session`](crate::Session).
#[derive(Clone)]
pub struct ProcessClient {
    sessions: Rc<SessionTable>,
    host: Host,
}

impl ProcessClient {
    pub(crate) fn new(sessions: &Rc<SessionTable>, host: &Host) -> ProcessClient {
        ProcessClient {
            sessions: Rc::clone(sessions),
            host: host.clone(),
        }
    }

    /// Submits `command` at once, whether or not the reply is awaited.
    fn call(&self, command: Command) -> impl Future<Output = Reply<Value>> + use<> {
        let slot = Rc::new(ReplySlot {
            client: self.host.clone(),
            reply: Cell::new(None),
            waker: Cell::new(None),
        });
        self.sessions.submit(command.to_bytes(), Rc::clone(&slot));
        poll_fn(move |context| {
            slot.waker.set(Some(context.waker().clone()));
            slot.reply.take().map_or(Poll::Pending, Poll::Ready)
        })
    }
}

impl Registers for ProcessClient {
    async fn read(&self, key: Key) -> Reply<Value> {
        self.call(Command::Read(key)).await
    }

    async fn write(&self, key: Key, value: Value) -> Reply<()> {
        self.call(Command::Write(key, value)).await.map(drop)
    }

    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool> {
        Ok(self
            .call(Command::CompareAndSet(key, expected, value))
            .await?
            == Value::Bool(true))
    }
}

impl EngineClient for ProcessClient {
    async fn execute(&self, parameters: EngineParameters, request: &Request) -> Reply<Value> {
        let Request { function, input } = request.clone();
        self.call(Command::Engine(parameters, function, input))
            .await
    }
}

impl Database for ProcessClient {
    type Transaction = ProcessTransaction;

    async fn begin(&self) -> Reply<ProcessTransaction> {
        self.sessions.last_transaction_id.update(|id| id + 1);
        let transaction = ProcessTransaction {
            client: self.clone(),
            id: self.sessions.last_transaction_id.get(),
            is_open: true,
        };
        self.call(Command::Begin(transaction.id)).await?;
        Ok(transaction)
    }
}

/// A transaction of a [`ProcessClient`]. Dropping it rolls it back.
pub struct ProcessTransaction {
    client: ProcessClient,
    id: u64,
    is_open: bool,
}

impl ProcessTransaction {
    async fn execute(&self, statement: Statement) -> Reply<Value> {
        (self.client.call(Command::InTransaction(self.id, statement))).await
    }
}

impl Transaction for ProcessTransaction {
    async fn get(&mut self, key: Key) -> Reply<Value> {
        self.execute(Statement::Get(key)).await
    }

    async fn get_for_update(&mut self, key: Key) -> Reply<Value> {
        self.execute(Statement::GetForUpdate(key)).await
    }

    async fn scan(&mut self, keys: Range<Key>) -> Reply<Vec<(Key, Value)>> {
        let reply = self.execute(Statement::Scan(keys.start, keys.end)).await?;
        let (pairs, _) = reply.as_list().unwrap_or_default().as_chunks();
        let decode_row = |[key, value]: &[Value; 2]| Some((key.as_int()? as Key, value.clone()));
        Ok(pairs.iter().filter_map(decode_row).collect())
    }

    async fn put(&mut self, key: Key, value: Value) -> Reply<()> {
        self.execute(Statement::Put(key, value)).await.map(drop)
    }

    async fn delete(&mut self, key: Key) -> Reply<()> {
        self.execute(Statement::Delete(key)).await.map(drop)
    }

    async fn commit(mut self) -> Reply<()> {
        self.is_open = false;
        self.client.call(Command::Commit(self.id)).await.map(drop)
    }

    async fn rollback(mut self) {
        self.is_open = false;
        self.client.call(Command::Rollback(self.id)).await.ok();
    }
}

impl Drop for ProcessTransaction {
    fn drop(&mut self) {
        if self.is_open {
            drop(self.client.call(Command::Rollback(self.id)));
        }
    }
}

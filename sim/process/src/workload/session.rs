//! A process's side of a session. This code runs inside the guest.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use seedfall_contract::client::{ClientError, Database, Registers, Reply, Transaction};
use seedfall_contract::engine::EngineParameters;
use seedfall_contract::{Request, Value};

use super::{Command, Statement};
use crate::request;
#[cfg(supported)]
pub(crate) use crate::sys::send_request;
use crate::wire::Wire;

#[cfg(not(supported))]
pub(crate) fn send_request(_: i64, _: &[u8], _: &mut [u8]) -> isize {
    unreachable!("no process runs on this platform, so no session exists")
}

thread_local! {
    /// Whether the thread is in [`block_on`], and so has no other task to run while it waits.
    static MAY_BLOCK: Cell<bool> = const { Cell::new(false) };
}

/// The calls of one workload client, for a process to serve one at a time.
pub struct Session {
    number: u16,
    /// Commands from a receiving thread, which is started if this one must not block.
    inbox: Option<Receiver<Command>>,
    waker: Arc<Mutex<Option<Waker>>>,
}

impl Session {
    /// Applies the workload's calls to `client`. It never completes: the simulator ends the process.
    pub async fn serve_registers(mut self, client: &impl Registers) {
        loop {
            let reply = match self.receive_command().await {
                Command::Read(key) => client.read(key).await,
                Command::Write(key, value) => client.write(key, value).await.map(to_nil),
                Command::CompareAndSet(key, expected, value) => {
                    (client.compare_and_set(key, expected, value).await).map(Value::Bool)
                }
                _ => panic!("the workload uses `Database`, so call `serve_database`"),
            };
            self.send_reply(reply);
        }
    }

    /// Applies the workload's calls to `database`. It never completes: the simulator ends the process.
    pub async fn serve_database(mut self, database: &impl Database) {
        const LOST: Reply<Value> = Err(ClientError::Failed("the process restarted"));
        let mut transactions = BTreeMap::new();
        loop {
            let reply = match self.receive_command().await {
                Command::Begin(id) => (database.begin().await)
                    .map(|transaction| transactions.insert(id, transaction))
                    .map(to_nil),
                Command::InTransaction(id, statement) => match transactions.get_mut(&id) {
                    Some(transaction) => execute_statement(transaction, statement).await,
                    None => LOST,
                },
                Command::Commit(id) => match transactions.remove(&id) {
                    Some(transaction) => transaction.commit().await.map(to_nil),
                    None => LOST,
                },
                Command::Rollback(id) => match transactions.remove(&id) {
                    Some(transaction) => {
                        transaction.rollback().await;
                        Ok(Value::Nil)
                    }
                    None => LOST,
                },
                _ => panic!("the workload uses `Registers`, so call `serve_registers`"),
            };
            self.send_reply(reply);
        }
    }

    /// Blocks until the workload of an engine or a queue has a request.
    pub(crate) fn receive_engine_request(&self) -> (EngineParameters, Request) {
        let Command::Engine(parameters, function, input) = wait_for_command(self.number) else {
            unreachable!("an engine's workload uses `EngineClient`")
        };
        (parameters, Request { function, input })
    }

    async fn receive_command(&mut self) -> Command {
        if MAY_BLOCK.get() && self.inbox.is_none() {
            return wait_for_command(self.number);
        }
        let inbox = self.inbox.get_or_insert_with(|| {
            let (sender, inbox) = channel();
            spawn_receiver(self.number, sender, Arc::clone(&self.waker));
            inbox
        });
        let waker = &self.waker;
        poll_fn(move |context| {
            *waker.lock().expect("no holder panics") = Some(context.waker().clone());
            inbox.try_recv().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub(crate) fn send_reply(&self, reply: Reply<Value>) {
        send_request(
            request::SEND_REPLY,
            &(self.number, reply).to_bytes(),
            &mut [],
        );
    }
}

fn to_nil<T>(_: T) -> Value {
    Value::Nil
}

async fn execute_statement(
    transaction: &mut impl Transaction,
    statement: Statement,
) -> Reply<Value> {
    match statement {
        Statement::Get(key) => transaction.get(key).await,
        Statement::GetForUpdate(key) => transaction.get_for_update(key).await,
        Statement::Put(key, value) => transaction.put(key, value).await.map(to_nil),
        Statement::Delete(key) => transaction.delete(key).await.map(to_nil),
        Statement::Scan(start, end) => {
            let rows = transaction.scan(start..end).await?.into_iter();
            Ok(Value::list(
                rows.flat_map(|(key, value)| [Value::Int(key as i64), value]),
            ))
        }
    }
}

fn wait_for_command(number: u16) -> Command {
    let mut buffer = vec![0; 128];
    loop {
        let length = send_request(request::RECEIVE_COMMAND, &number.to_le_bytes(), &mut buffer);
        if length as usize <= buffer.len() {
            return Command::decode(&mut &buffer[..]).expect("the simulator encoded a command");
        }
        buffer.resize(length as usize, 0);
    }
}

#[allow(clippy::disallowed_methods, reason = "the thread is a simulated one")]
fn spawn_receiver(number: u16, sender: Sender<Command>, waker: Arc<Mutex<Option<Waker>>>) {
    thread::spawn(move || {
        while sender.send(wait_for_command(number)).is_ok() {
            let waker = waker.lock().expect("no holder panics").take();
            waker.into_iter().for_each(Waker::wake);
        }
    });
}

/// The sessions of all workload clients, for an embedded engine to serve. Iterate over it to serve
/// them in tasks of your own.
pub struct Sessions(Vec<Session>);

impl Sessions {
    pub(crate) fn open() -> Sessions {
        let mut range = [0; 4];
        send_request(request::LIST_SESSIONS, &[], &mut range);
        let (start, end) = Wire::decode(&mut &range[..]).expect("the simulator encoded a range");
        let create_session = |number| Session {
            number,
            inbox: None,
            waker: Arc::default(),
        };
        Sessions((start..end).map(create_session).collect())
    }

    /// Serves each session on a thread of its own. The engine's methods may block. It never returns.
    pub fn serve_registers(self, engine: &(impl Registers + Sync)) {
        self.serve_each(|session| block_on(session.serve_registers(engine)));
    }

    /// Serves each session on a thread of its own. The engine's methods may block. It never returns.
    pub fn serve_database(self, engine: &(impl Database + Sync)) {
        self.serve_each(|session| block_on(session.serve_database(engine)));
    }

    /// Calls `serve` with each session on a thread of its own, for example to open a connection per
    /// session. It returns when every call has.
    pub fn serve_each(self, serve: impl Fn(Session) + Sync) {
        thread::scope(|scope| {
            for session in self.0 {
                scope.spawn(|| serve(session));
            }
        });
    }
}

impl IntoIterator for Sessions {
    type Item = Session;
    type IntoIter = std::vec::IntoIter<Session>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// Runs `future` on the calling thread, for a client or an engine that needs no async runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unparker(Thread);

    impl Wake for Unparker {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unparker(thread::current())));
    let (mut future, could_block) = (pin!(future), MAY_BLOCK.replace(true));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            MAY_BLOCK.set(could_block);
            return output;
        }
        thread::park();
    }
}

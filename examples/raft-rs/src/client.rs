//! A client that knows no leader. It asks any server, and the crate forwards what it must.

use std::cell::Cell;

use seedfall::prelude::*;

use crate::config::Config;
use crate::machine::{Action, Answer, Command, CommandId, Number};
use crate::message::Message;

/// How many times a command is sent before the client gives up.
const ATTEMPTS: usize = 3;

pub struct Client {
    io: Io<Message>,
    config: Config,
    session: u64,
    commands_sent: Cell<u64>,
}

impl Client {
    pub fn new(io: Io<Message>, config: Config) -> Client {
        Client {
            session: io.random_below(u64::MAX),
            commands_sent: Cell::new(0),
            io,
            config,
        }
    }

    /// Gives the value that the register had just before the action.
    async fn run(&self, action: Action) -> Reply<Number> {
        let id = CommandId {
            session: self.session,
            sequence: self.commands_sent.replace(self.commands_sent.get() + 1),
        };
        for _ in 0..ATTEMPTS {
            let server = NodeId::server(self.io.random_below(self.config.servers.into()) as u16);
            let request = Message::Request(Command { id, action });
            let reply = self.io.call(server, request, self.config.request_timeout);
            if let Some(Message::Answer(Answer(number))) = reply.await {
                return Ok(number);
            }
        }
        Err(ClientError::Unknown("no server answered"))
    }
}

/// The `register` workload writes only whole numbers.
impl Registers for Client {
    async fn read(&self, key: Key) -> Reply<Value> {
        self.run(Action::Read(key)).await.map(Value::from)
    }

    async fn write(&self, key: Key, value: Value) -> Reply<()> {
        self.run(Action::Write(key, value.as_int())).await.map(drop)
    }

    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool> {
        let (expected, new) = (expected.as_int(), value.as_int());
        Ok(self.run(Action::Swap { key, expected, new }).await? == expected)
    }
}

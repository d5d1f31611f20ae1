//! The client that the register workload drives.

use std::io::ErrorKind;
use std::time::Duration;

use engines_common::seedfall::prelude::*;
use engines_common::seedfall::process::Session;
use tokio::sync::Mutex;

use crate::machine::Command;
use crate::rpc::{ClientReply, Connection, Request, count_servers};

const TIMEOUT: Duration = Duration::from_millis(500);

/// Holds the connection to the presumed leader.
struct Client(Mutex<Connection>);

#[tokio::main(flavor = "current_thread")]
pub async fn run_client(session: Session) {
    let connection = Connection::new(choose_server());
    session.serve_registers(&Client(connection.into())).await
}

fn choose_server() -> u64 {
    fastrand::u64(..count_servers())
}

impl Client {
    /// Returns the key's value before `request`. After an error, it moves to another server.
    async fn call(&self, request: Request) -> Reply<Value> {
        let mut connection = self.0.lock().await;
        let (error, leader) = match connection.call(&request, TIMEOUT).await {
            Ok(ClientReply::Value(value)) => return Ok(value.into()),
            Ok(ClientReply::NotLeader(leader)) => (ClientError::Failed("not the leader"), leader),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                (ClientError::Failed("connection refused"), None)
            }
            Ok(ClientReply::Unknown) | Err(_) => (ClientError::Unknown("not confirmed"), None),
        };
        *connection = Connection::new(leader.unwrap_or_else(choose_server));
        Err(error)
    }

    async fn submit(&self, key: Key, expected: Option<&Value>, value: Value) -> Reply<Value> {
        let (expected, value) = (expected.map(Value::as_int), value.as_int());
        self.call(Request::Write(Command {
            key,
            expected,
            value,
        }))
        .await
    }
}

impl Registers for Client {
    async fn read(&self, key: Key) -> Reply<Value> {
        self.call(Request::Read(key)).await
    }

    async fn write(&self, key: Key, value: Value) -> Reply<()> {
        self.submit(key, None, value).await.map(drop)
    }

    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool> {
        Ok(self.submit(key, Some(&expected), value).await? == expected)
    }
}

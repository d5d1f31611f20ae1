//! Durable registers, spread over two servers. Each register is a file and a madsim task, and its
//! key is the tag that the task receives on.
//!
//! A server shows a value to nobody until it is on disk.

use std::net::SocketAddr;

use madsim::net::Endpoint;
use madsim::time::timeout;
use seedfall::madsim::{Machine, Service, address};
use seedfall::prelude::*;

const SERVERS: u16 = 2;
const PORT: u16 = 7000;
const TIMEOUT: Duration = Duration::from_millis(200);
const REPLY_BEFORE_SYNC: &str = "reply-before-sync";
const NO_SYNC_AFTER_RESTART: &str = "no-sync-after-restart";

/// Sets the register if `new` is given and it holds what is `expected`. Zero is nil. The answer is
/// the old value.
struct Call {
    expected: Option<i64>,
    new: Option<i64>,
    answer_tag: u64,
}

fn owner(key: Key) -> NodeId {
    NodeId::server((key % u64::from(SERVERS)) as u16)
}

pub struct Shards {
    keys: u64,
}

impl Service for Shards {
    type Client = Client;

    const NAME: &str = "shards";
    const MUTATIONS: &[Mutation] = &[
        Mutation::new(
            REPLY_BEFORE_SYNC,
            "A write is answered before it is on disk",
        ),
        Mutation::new(
            NO_SYNC_AFTER_RESTART,
            "A restarted server serves what it finds in its file, which may be only in the page cache",
        ),
    ];

    fn configure(_: &Settings, load: Load) -> Result<Shards, SettingError> {
        Ok(Shards { keys: load.keys })
    }

    fn servers(&self) -> u16 {
        SERVERS
    }

    fn serve(&self, machine: Machine) -> impl Future<Output = ()> + 'static {
        let own_keys = (0..self.keys).filter(move |key| owner(*key) == machine.id());
        async move {
            let endpoint = Endpoint::bind(("0.0.0.0", PORT)).await.unwrap();
            for key in own_keys {
                let endpoint = endpoint.clone();
                madsim::task::spawn(async move {
                    // After an error, the file may show a value that will never reach the disk.
                    if keep_register(machine, endpoint, key).await.is_err() {
                        machine.with(|host| host.exit());
                    }
                });
            }
        }
    }

    fn connect(&self, _: Machine) -> Client {
        Client
    }
}

async fn keep_register(machine: Machine, endpoint: Endpoint, key: Key) -> Result<(), DiskError> {
    let file = machine.with(|host| host.disk().open(&format!("key-{key}")));
    let stored = machine.with(|host| host.disk().read(file));
    let mut value = stored.try_into().map_or(0, i64::from_le_bytes);
    if !machine.with(|host| host.mutated(NO_SYNC_AFTER_RESTART)) {
        // A sync alone would not do: if an earlier one failed, the page looks clean.
        machine.with(|host| host.disk().write_at(file, 0, &value.to_le_bytes()))?;
        machine.sync(file).await?;
    }
    while let Ok((payload, client)) = endpoint.recv_from_raw(key).await {
        let (call, old) = (payload.downcast::<Call>().unwrap(), value);
        if let Some(new) = call.new
            && call.expected.is_none_or(|expected| expected == old)
        {
            value = new;
            machine.with(|host| host.disk().write_at(file, 0, &new.to_le_bytes()))?;
            if !machine.with(|host| host.mutated(REPLY_BEFORE_SYNC)) {
                machine.sync(file).await?;
            }
        }
        let answer = endpoint.send_to_raw(client, call.answer_tag, Box::new(old));
        answer.await.unwrap();
    }
    Ok(())
}

pub struct Client;

impl Client {
    async fn call(&self, key: Key, expected: Option<i64>, new: Option<i64>) -> Reply<i64> {
        let endpoint = Endpoint::bind("0.0.0.0:0").await.unwrap();
        let (server, answer_tag) = (
            SocketAddr::new(address(owner(key)), PORT),
            madsim::rand::random(),
        );
        let call = Box::new(Call {
            expected,
            new,
            answer_tag,
        });
        endpoint.send_to_raw(server, key, call).await.unwrap();
        match timeout(TIMEOUT, endpoint.recv_from_raw(answer_tag)).await {
            Ok(Ok((answer, _))) => Ok(*answer.downcast().unwrap()),
            _ => Err(ClientError::Unknown("no answer")),
        }
    }
}

fn number(value: &Value) -> i64 {
    value.as_int().unwrap_or(0)
}

impl Registers for Client {
    async fn read(&self, key: Key) -> Reply<Value> {
        let value = self.call(key, None, None).await?;
        Ok((value != 0).then_some(value).into())
    }

    async fn write(&self, key: Key, value: Value) -> Reply<()> {
        self.call(key, None, Some(number(&value))).await.map(drop)
    }

    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool> {
        let (expected, new) = (number(&expected), number(&value));
        Ok(self.call(key, Some(expected), Some(new)).await? == expected)
    }
}

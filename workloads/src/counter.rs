//! Jepsen's counter workload: clients add to one counter, and read it.
//!
//! | Request | Input | Result |
//! |---|---|---|
//! | `add` | the delta, which is positive | nil |
//! | `read` | nil | the counter's value |
//!
//! The counter is the sum of `keys` shards. An add rewrites one shard, and a read scans them all.

use seedfall_contract::client::{Database, Reply, Transaction};
use seedfall_contract::{Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Tasks, Turn, Workload};

use crate::add_read::AddReadMix;

const MAX_DELTA: u64 = 100;

/// The `counter` workload.
#[derive(Clone, Copy, Debug)]
pub struct Counter(AddReadMix);

impl Generator for Counter {
    fn name() -> &'static str {
        "counter"
    }

    fn description() -> &'static str {
        "Clients add to a sharded counter, and read its total"
    }

    fn configure(settings: &Settings) -> Result<Counter, SettingError> {
        AddReadMix::configure(settings).map(Counter)
    }

    fn load(&self) -> Load {
        self.0.load
    }

    fn request(&self, _: Turn, random: &mut Random) -> Request {
        match self.0.sample_is_read(random) {
            true => Request::new("read", Value::Nil),
            false => Request::new("add", random.between(1..=MAX_DELTA) as i64),
        }
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        AddReadMix::create_final_request(turn.index, 1)
    }

    fn accepts(&self, request: &Request) -> bool {
        let is_in_range = |delta: i64| delta.unsigned_abs() <= MAX_DELTA;
        AddReadMix::is_valid_request(request) && request.input.as_int().is_none_or(is_in_range)
    }
}

impl<D: Database> Workload<D> for Counter {
    async fn apply(&self, database: &D, _: &Tasks, request: &Request) -> Reply<Value> {
        let key_count = self.0.load.keys;
        let body = async |transaction: &mut D::Transaction| match request.input.as_int() {
            Some(delta) => {
                let key = delta.unsigned_abs() % key_count;
                let count = transaction.get(key).await?.as_int().unwrap_or(0);
                transaction.put(key, (count + delta).into()).await?;
                Ok(Value::Nil)
            }
            None => {
                let rows = transaction.scan(0..key_count).await?;
                Ok(Value::Int(
                    rows.iter().filter_map(|(_, count)| count.as_int()).sum(),
                ))
            }
        };
        database.transact(body).await
    }
}

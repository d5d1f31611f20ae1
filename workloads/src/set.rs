//! Jepsen's set workload: clients add unique elements to one set, and read all of it.
//!
//! | Request | Input | Result |
//! |---|---|---|
//! | `add` | the element | nil |
//! | `read` | nil | every element |
//!
//! The set is stored as `keys` lists. An add rewrites one list, and a read scans them all.

use seedfall_contract::client::{Database, Key, Reply, Transaction};
use seedfall_contract::{Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Tasks, Turn, Workload};

use crate::add_read::AddReadMix;

/// The `set` workload.
#[derive(Clone, Copy, Debug)]
pub struct Set(AddReadMix);

impl Generator for Set {
    fn name() -> &'static str {
        "set"
    }

    fn description() -> &'static str {
        "Clients add unique elements to a set, and read every element"
    }

    fn configure(settings: &Settings) -> Result<Set, SettingError> {
        AddReadMix::configure(settings).map(Set)
    }

    fn load(&self) -> Load {
        self.0.load
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        match self.0.sample_is_read(random) {
            true => Request::new("read", Value::Nil),
            false => Request::new("add", turn.unique),
        }
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        AddReadMix::create_final_request(turn.index, turn.unique)
    }

    fn accepts(&self, request: &Request) -> bool {
        AddReadMix::is_valid_request(request)
    }
}

impl<D: Database> Workload<D> for Set {
    async fn apply(&self, database: &D, _: &Tasks, request: &Request) -> Reply<Value> {
        let key_count = self.0.load.keys;
        let body = async |transaction: &mut D::Transaction| match request.input.as_int() {
            Some(element) => {
                add_element(transaction, element.unsigned_abs() % key_count, element).await
            }
            None => {
                let rows = transaction.scan(0..key_count).await?;
                let lists = rows.iter().filter_map(|(_, list)| list.as_list());
                Ok(Value::list(lists.flatten().cloned()))
            }
        };
        database.transact(body).await
    }
}

async fn add_element(transaction: &mut impl Transaction, key: Key, element: i64) -> Reply<Value> {
    let (stored, element) = (transaction.get(key).await?, Value::Int(element));
    // A final request is retried until it succeeds, so the element may be present already.
    let others = stored
        .as_list()
        .unwrap_or_default()
        .iter()
        .filter(|it| **it != element);
    let list = Value::list(others.chain([&element]).cloned());
    transaction.put(key, list).await.map(|()| Value::Nil)
}

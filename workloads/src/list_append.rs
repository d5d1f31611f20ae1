//! Transactions that read lists and append unique numbers to them, so that one read shows the order
//! of every write before it.
//!
//! The one request is `txn`. Its input is a list of steps, `["append", key, number]` or
//! `["r", key, nil]`, and its result is the same with each read filled in.
//!
//! An append reads the list and writes it back. To keep lists short, the keys in use move on as
//! time passes: there are `generations` sets of `keys` keys, each used for `generation_lasts`.

use std::time::Duration;

use seedfall_contract::client::{Database, Key, Reply, Transaction};
use seedfall_contract::{Metrics, Request, SettingError, Settings, Value, micros};
use seedfall_kernel::{Generator, Load, Random, Run, Tasks, Turn, Workload};

use crate::{MAX_CLIENTS, measure};

/// The most steps in a transaction, and so the most numbers that one turn appends.
const MAX_STEPS: i64 = 100;
/// The keys that one closing transaction reads.
const KEYS_PER_CLOSING: u64 = 8;

/// The `list-append` workload.
#[derive(Clone, Copy, Debug)]
pub struct ListAppend {
    clients: u16,
    keys: u64,
    generations: u64,
    generation_lasts: Duration,
    steps: u64,
    locks: Locks,
}

/// Which steps read for update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Locks {
    None,
    /// Read committed needs this, or an append could overwrite another.
    Appends,
    All,
}

fn step(function: &str, key: Key, value: Value) -> Value {
    Value::list([function.into(), Value::Int(key as i64), value])
}

/// A step's key, and the number that it appends if it is not a read.
fn parse(step: &Value) -> Option<(Key, Option<i64>)> {
    let [function, key, value] = step.as_list()? else {
        return None;
    };
    let appended = match (function.as_text()?, value) {
        ("r", Value::Nil) => None,
        ("append", Value::Int(number)) => Some(*number),
        _ => return None,
    };
    Some((key.as_int()?.try_into().ok()?, appended))
}

impl Generator for ListAppend {
    fn name() -> &'static str {
        "list-append"
    }

    fn description() -> &'static str {
        "Transactions read lists and append unique numbers to them"
    }

    fn configure(settings: &Settings) -> Result<ListAppend, SettingError> {
        let locks = [
            ("none", Locks::None),
            ("appends", Locks::Appends),
            ("all", Locks::All),
        ];
        let lasts = Duration::from_millis(1)..=Duration::from_secs(3600);
        Ok(ListAppend {
            clients: settings.integer("clients", 5, 1..=MAX_CLIENTS)?,
            keys: settings.integer("keys", 4, 1..=1000)?,
            generations: settings.integer("generations", 4, 1..=1000)?,
            generation_lasts: settings.duration(
                "generation_lasts",
                Duration::from_secs(1),
                lasts,
            )?,
            steps: settings.integer("steps", 4, 1..=MAX_STEPS)?,
            locks: settings.choice("locks", &locks)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.clients,
            keys: self.keys * self.generations,
        }
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        let generation = turn.now.0 / micros(self.generation_lasts) % self.generations;
        let steps = (0..random.between(1..=self.steps) as i64).map(|index| {
            // Generations interleave, so that each is spread over all of a store's ranges.
            let key = random.below(self.keys) * self.generations + generation;
            match random.one_in(2) {
                true => step("r", key, Value::Nil),
                false => step("append", key, Value::Int(turn.unique * MAX_STEPS + index)),
            }
        });
        Request::new("txn", Value::list(steps))
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        let Some(batch) = turn.index.checked_sub(1) else {
            let append = step("append", 0, Value::Int(turn.unique * MAX_STEPS));
            return Some(Request::new("txn", Value::list([append])));
        };
        let keys = batch * KEYS_PER_CLOSING..self.load().keys.min((batch + 1) * KEYS_PER_CLOSING);
        (!keys.is_empty()).then(|| {
            Request::new(
                "txn",
                Value::list(keys.map(|key| step("r", key, Value::Nil))),
            )
        })
    }

    fn accepts(&self, request: &Request) -> bool {
        let is_step = |step| parse(step).is_some_and(|(key, _)| key < self.load().keys);
        request.function == "txn"
            && request
                .input
                .as_list()
                .is_some_and(|steps| steps.iter().all(is_step))
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        measure::transactions(run, "txn", metrics);
    }
}

impl<D: Database> Workload<D> for ListAppend {
    async fn apply(&self, database: &D, _: &Tasks, request: &Request) -> Reply<Value> {
        let steps = request.input.as_list().unwrap_or_default();
        let body = async |transaction: &mut D::Transaction| {
            let mut results = Vec::with_capacity(steps.len());
            for step in steps {
                results.push(self.run(transaction, step).await?);
            }
            Ok(Value::list(results))
        };
        database.transact(body).await
    }
}

impl ListAppend {
    async fn run(&self, transaction: &mut impl Transaction, asked: &Value) -> Reply<Value> {
        let (key, appended) = parse(asked).expect("the request was accepted");
        let list = match (self.locks, appended) {
            (Locks::All, _) | (Locks::Appends, Some(_)) => transaction.get_for_update(key).await?,
            _ => transaction.get(key).await?,
        };
        let Some(number) = appended else {
            return Ok(step("r", key, list));
        };
        let before = list.as_list().unwrap_or_default().iter().cloned();
        transaction
            .put(key, Value::list(before.chain([number.into()])))
            .await?;
        Ok(asked.clone())
    }
}

//! Short random transactions that use every call. Each value written is unique, so a read names
//! its writer.
//!
//! The one request is `transaction`. Its input is a list of steps, and its result has one item for
//! each: what the step read, or nil.
//!
//! | Step | Does |
//! |---|---|
//! | `["get", key]`, `["lock", key]` | Reads a key, plainly or for update |
//! | `["scan", from, to]` | Reads the keys from `from` up to `to`, as `[key, value]` pairs |
//! | `["put", key, value]`, `["delete", key]` | Writes a key without reading it |
//! | `["wait", milliseconds]` | Keeps the transaction open |

use std::time::Duration;

use seedfall_contract::client::{Database, Key, Reply, Transaction};
use seedfall_contract::{Metrics, Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Run, Tasks, Turn, Workload};

use crate::{MAX_CLIENTS, MAX_KEYS, batch, measure};

/// The most steps in a drawn transaction. A value is its turn times this, plus its step.
const MAX_STEPS: i64 = 100;
const LONGEST_WAIT_MILLIS: u64 = 500;

/// The `mixed` workload.
#[derive(Clone, Debug)]
pub struct Mixed {
    keys: u64,
    clients: u16,
    steps: u64,
    /// Each kind of step, as many times as its weight.
    deck: Vec<Kind>,
    /// The name of each kind, made once so that a step allocates no text.
    names: [Value; KINDS.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Get,
    Lock,
    Scan,
    Put,
    Delete,
    Wait,
}

/// Each kind's name, the setting of its weight, and the default weight.
const KINDS: [(Kind, &str, &str, i64); 6] = [
    (Kind::Get, "get", "gets", 4),
    (Kind::Lock, "lock", "locks", 1),
    (Kind::Scan, "scan", "scans", 1),
    (Kind::Put, "put", "puts", 4),
    (Kind::Delete, "delete", "deletes", 1),
    (Kind::Wait, "wait", "waits", 0),
];

/// A step's kind and its arguments, of which the second may be unused.
type Step = (Kind, i64, i64);

impl Generator for Mixed {
    fn name() -> &'static str {
        "mixed"
    }

    fn description() -> &'static str {
        "Random transactions of gets, locking reads, scans, blind puts and deletes"
    }

    fn configure(settings: &Settings) -> Result<Mixed, SettingError> {
        let mut deck = Vec::new();
        for (kind, _, key, default) in KINDS {
            // Without puts there would be nothing to check.
            let least = i64::from(kind == Kind::Put);
            deck.extend(vec![kind; settings.integer(key, default, least..=100)?]);
        }
        Ok(Mixed {
            keys: settings.integer("keys", 8, 1..=MAX_KEYS)?,
            clients: settings.integer("clients", 4, 1..=MAX_CLIENTS)?,
            steps: settings.integer("steps", 4, 1..=MAX_STEPS)?,
            deck,
            names: KINDS.map(|(_, name, ..)| name.into()),
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.clients,
            keys: self.keys,
        }
    }

    fn setup(&self) -> Vec<Request> {
        // It writes nothing, and only waits for the system to be up.
        vec![self.transaction([(Kind::Scan, 0, self.keys as i64)])]
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        let count = random.between(1..=self.steps) as i64;
        self.transaction((0..count).map(|index| {
            let (kind, key) = (*random.pick(&self.deck), random.below(self.keys));
            match kind {
                Kind::Scan => (kind, key as i64, random.between(key + 1..=self.keys) as i64),
                Kind::Wait => (kind, random.magnitude(1..=LONGEST_WAIT_MILLIS) as i64, 0),
                _ => (kind, key as i64, turn.unique * MAX_STEPS + index),
            }
        }))
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        let Some(number) = turn.index.checked_sub(1) else {
            let write = (Kind::Put, 0, turn.unique * MAX_STEPS);
            return Some(self.transaction([(Kind::Scan, 0, self.keys as i64), write]));
        };
        // A plain read need not notice a lock that was only taken for a read.
        let keys = batch(number, self.keys).filter(|_| self.deck.contains(&Kind::Lock))?;
        Some(self.transaction(keys.map(|key| (Kind::Lock, key as i64, 0))))
    }

    fn accepts(&self, request: &Request) -> bool {
        let steps = request.input.as_list();
        request.function == "transaction"
            && steps.is_some_and(|steps| steps.iter().all(|step| self.parse(step).is_some()))
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        measure::transactions(run, "transaction", metrics);
    }
}

impl<D: Database> Workload<D> for Mixed {
    async fn apply(&self, database: &D, tasks: &Tasks, request: &Request) -> Reply<Value> {
        let steps = request.input.as_list().unwrap_or_default();
        let body = async |it: &mut D::Transaction| {
            let mut results = Vec::with_capacity(steps.len());
            for step in steps.iter().filter_map(|step| self.parse(step)) {
                results.push(take(step, it, tasks).await?);
            }
            Ok(Value::list(results))
        };
        database.transact(body).await
    }
}

impl Mixed {
    fn transaction(&self, steps: impl IntoIterator<Item = Step>) -> Request {
        let write = |(kind, first, second): Step| {
            let items = [
                self.names[kind as usize].clone(),
                first.into(),
                second.into(),
            ];
            Value::list(items.into_iter().take(1 + arguments(kind)))
        };
        Request::new("transaction", Value::list(steps.into_iter().map(write)))
    }

    fn parse(&self, step: &Value) -> Option<Step> {
        let (name, rest) = step.as_list()?.split_first()?;
        let kind = KINDS[self.names.iter().position(|known| known == name)?].0;
        let first = rest.first()?.as_int()?;
        let second = rest.get(1).map_or(Some(0), Value::as_int)?;
        let keys = self.keys as i64;
        let valid = match kind {
            Kind::Scan => first < second && second <= keys,
            Kind::Wait => first <= LONGEST_WAIT_MILLIS as i64,
            _ => first < keys,
        };
        (valid && first >= 0 && rest.len() == arguments(kind)).then_some((kind, first, second))
    }
}

fn arguments(kind: Kind) -> usize {
    match kind {
        Kind::Scan | Kind::Put => 2,
        Kind::Get | Kind::Lock | Kind::Delete | Kind::Wait => 1,
    }
}

async fn take(step: Step, transaction: &mut impl Transaction, tasks: &Tasks) -> Reply<Value> {
    let (kind, first, second) = step;
    let key = first as Key;
    match kind {
        Kind::Get => return transaction.get(key).await,
        Kind::Lock => return transaction.get_for_update(key).await,
        Kind::Scan => {
            let rows = transaction.scan(key..second as Key).await?;
            let pair = |(key, value)| Value::list([Value::Int(key as i64), value]);
            return Ok(Value::list(rows.into_iter().map(pair)));
        }
        Kind::Put => transaction.put(key, second.into()).await?,
        Kind::Delete => transaction.delete(key).await?,
        Kind::Wait => tasks.sleep(Duration::from_millis(first as u64)).await,
    }
    Ok(Value::Nil)
}

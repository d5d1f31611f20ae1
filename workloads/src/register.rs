//! Reads, writes and compare-and-sets of a few registers.
//!
//! | Request | Input | Result |
//! |---|---|---|
//! | `read` | `[key, nil]` | `[key, value]` |
//! | `write` | `[key, value]` | nil |
//! | `cas` | `[key, [expected, new]]` | whether it held `expected` |
//!
//! A unique value names its writer, but a request is drawn with no knowledge of the run, so a `cas`
//! could never expect one. Where there are any, half of the writes store a small value instead.

use seedfall_contract::client::{Key, Registers, Reply};
use seedfall_contract::{Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Tasks, Turn, Workload};

use crate::{MAX_CLIENTS, MAX_KEYS};

/// How many small values there are. They are negative, so that no unique value is one of them.
const SMALL_VALUES: u64 = 2;

/// The `register` workload.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    clients: u16,
    keys: u64,
    /// The weights of the three requests.
    reads: u64,
    writes: u64,
    swaps: u64,
}

fn keyed(function: &'static str, key: Key, argument: Value) -> Request {
    Request::new(function, Value::list([Value::Int(key as i64), argument]))
}

impl Generator for Register {
    fn name() -> &'static str {
        "register"
    }

    fn description() -> &'static str {
        "Clients read, write and compare-and-set a few registers"
    }

    fn configure(settings: &Settings) -> Result<Register, SettingError> {
        Ok(Register {
            clients: settings.integer("clients", 5, 1..=MAX_CLIENTS)?,
            keys: settings.integer("keys", 3, 1..=MAX_KEYS)?,
            reads: settings.integer("reads", 4, 1..=1000)?,
            writes: settings.integer("writes", 2, 1..=1000)?,
            swaps: settings.integer("swaps", 1, 0..=1000)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.clients,
            keys: self.keys,
        }
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        let small = |random: &mut Random| -1 - random.below(SMALL_VALUES) as i64;
        let (key, choice) = (
            random.below(self.keys),
            random.below(self.reads + self.writes + self.swaps),
        );
        if choice < self.reads {
            keyed("read", key, Value::Nil)
        } else if choice < self.reads + self.swaps {
            keyed("cas", key, Value::list([small(random), turn.unique]))
        } else if self.swaps > 0 && random.one_in(2) {
            keyed("write", key, small(random).into())
        } else {
            keyed("write", key, turn.unique.into())
        }
    }

    /// Reads every key before it writes one, so that the write hides no loss.
    fn closing(&self, turn: Turn) -> Option<Request> {
        match turn.index.checked_sub(self.keys) {
            None => Some(keyed("read", turn.index, Value::Nil)),
            Some(0) => Some(keyed("write", 0, turn.unique.into())),
            Some(1) => Some(keyed("read", 0, Value::Nil)),
            Some(_) => None,
        }
    }

    fn accepts(&self, request: &Request) -> bool {
        Action::of(request).is_some_and(|(key, _)| key < self.keys)
    }
}

enum Action<'a> {
    Read,
    Write(&'a Value),
    Swap(&'a Value, &'a Value),
}

impl Action<'_> {
    fn of(request: &Request) -> Option<(Key, Action<'_>)> {
        let [key, argument] = request.input.as_list()? else {
            return None;
        };
        let action = match (&*request.function, argument.as_list()) {
            ("read", _) if argument.is_nil() => Action::Read,
            ("write", _) => Action::Write(argument),
            ("cas", Some([expected, new])) => Action::Swap(expected, new),
            _ => return None,
        };
        Some((key.as_int()?.try_into().ok()?, action))
    }
}

impl<R: Registers> Workload<R> for Register {
    async fn apply(&self, registers: &R, _: &Tasks, request: &Request) -> Reply<Value> {
        let (key, action) = Action::of(request).expect("the request was accepted");
        Ok(match action {
            Action::Read => Value::list([Value::Int(key as i64), registers.read(key).await?]),
            Action::Write(value) => registers
                .write(key, value.clone())
                .await
                .map(|()| Value::Nil)?,
            Action::Swap(expected, new) => registers
                .compare_and_set(key, expected.clone(), new.clone())
                .await?
                .into(),
        })
    }
}

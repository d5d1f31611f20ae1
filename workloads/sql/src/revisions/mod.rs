//! Writers and readers of a store that numbers its writes, inside an application's transactions.
//!
//! The scheme that numbers them is the scenario's SQL, and a revision is whatever that returns.
//! Each writer has a key of its own and gives its writes rising ids. A *state* is the id of the
//! newest write of each key at some revision. It fingerprints all the writes at that revision, yet
//! costs the same to read however many there are.
//!
//! | Request | Result |
//! |---|---|
//! | `write [id key hold_us manner]` | The number of attempts |
//! | `resolve id` | The write's revision, or nil if it is not there |
//! | `at-least [id key]` | `[revision state]` at a head that has reached the write, or nil |
//! | `observe` | `[revision state]` at the head |
//! | `at-exactly pause_us` | `[revision state state]` at the head, before and after a pause |
//! | `audit` | `[ids writes]`: the application's rows, and the store's as `[id key stamp]` |

mod measure;
mod read;
mod scheme;
mod write;

use std::time::Duration;

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::{Metrics, Ratio, Request, SettingError, Settings, Time, Value, micros};
use seedfall_kernel::{Generator, Load, Random, Run, Tasks, Turn, Workload};
use seedfall_sql::Client;

use self::scheme::Scheme;
use self::write::{Manner, Retries, Write};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
const MOST_CLIENTS: i64 = 1_000;
/// Closing writes count up from here, past every other id.
const CLOSING_IDS: i64 = 1_000_000_000_000;

/// The `revisions` workload. Its clients are the writers, the slow writers and the readers, in
/// that order.
pub struct Revisions {
    scheme: Scheme,
    retries: Retries,
    writers: u16,
    slow_writers: u16,
    readers: u16,
    hold_share: Ratio,
    hold: Duration,
    slow_hold: Duration,
    slow_every: Duration,
    precondition_share: Ratio,
    rollback_share: Ratio,
    at_least_share: Ratio,
    at_exactly_share: Ratio,
}

/// A request, understood.
enum Task {
    Write(Write),
    Resolve(i64),
    AtLeast(i64),
    Observe,
    AtExactly(Duration),
    Audit,
}

impl Task {
    fn parse(Request { function, input }: &Request) -> Option<Task> {
        Some(match &**function {
            "write" => Task::Write(Write::parse(input)?),
            "resolve" => Task::Resolve(input.as_int()?),
            "at-least" => Task::AtLeast(input.as_ints::<2>()?[0]),
            "observe" => Task::Observe,
            "at-exactly" => Task::AtExactly(pause(input)?),
            "audit" => Task::Audit,
            _ => return None,
        })
    }
}

fn pause(micros: &Value) -> Option<Duration> {
    Some(Duration::from_micros(micros.as_int()?.try_into().ok()?))
}

impl Revisions {
    fn keys(&self) -> u16 {
        self.writers + self.slow_writers
    }

    fn is_slow(&self, turn: Turn) -> bool {
        (self.writers..self.keys()).contains(&turn.client.number())
    }

    fn draw_write(&self, turn: Turn, random: &mut Random) -> Write {
        let mut write = Write::plain(turn.unique, turn.client.number().into());
        if self.is_slow(turn) {
            (write.hold, write.manner) = (self.slow_hold, Manner::Slow);
            return write;
        }
        if random.chance(self.hold_share) {
            write.hold = random.duration(Duration::ZERO..=self.hold);
        }
        if random.chance(self.rollback_share) {
            write.manner = Manner::RolledBack;
        } else if random.chance(self.precondition_share) {
            write.manner = Manner::Conditional;
        }
        write
    }
}

impl Generator for Revisions {
    fn name() -> &'static str {
        "revisions"
    }

    fn description() -> &'static str {
        "Writers commit out of order, and readers read at the revisions that the scenario's SQL gives"
    }

    fn configure(settings: &Settings) -> Result<Revisions, SettingError> {
        let share = |key, percent| settings.ratio(key, Ratio::percent(percent), Ratio::ALL);
        let period = |key, default| settings.duration(key, default, Duration::ZERO..=HOUR);
        Ok(Revisions {
            scheme: Scheme::read(settings)?,
            retries: Retries {
                most: settings.integer("retries", 10, 0..=1_000)?,
                back_off: period("back_off", MILLISECOND * 2)?,
            },
            writers: settings.integer("writers", 8, 1..=MOST_CLIENTS)?,
            slow_writers: settings.integer("slow_writers", 0, 0..=MOST_CLIENTS)?,
            readers: settings.integer("readers", 4, 0..=MOST_CLIENTS)?,
            hold_share: share("hold_share", 50)?,
            hold: period("hold", MILLISECOND * 30)?,
            slow_hold: period("slow_hold", SECOND * 3)?,
            slow_every: period("slow_every", SECOND * 4)?,
            precondition_share: share("precondition_share", 0)?,
            rollback_share: share("rollback_share", 0)?,
            at_least_share: share("at_least_share", 0)?,
            at_exactly_share: share("at_exactly_share", 0)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.keys() + self.readers,
            keys: self.keys().into(),
        }
    }

    /// A writer follows each write with a question about it, whatever its outcome.
    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        let last = turn.unique - i64::from(self.load().clients);
        match (turn.client.number(), turn.index % 2) {
            (reader, _) if reader >= self.keys() => match random.chance(self.at_exactly_share) {
                true => {
                    let pause = random.duration(Duration::ZERO..=self.hold * 2);
                    Request::new("at-exactly", micros(pause) as i64)
                }
                false => Request::new("observe", Value::Nil),
            },
            (_, 0) => self.draw_write(turn, random).request(),
            (key, _) if random.chance(self.at_least_share) => {
                Request::new("at-least", Value::list([last, key.into()]))
            }
            _ => Request::new("resolve", last),
        }
    }

    fn start(&self, turn: Turn, _: &Request, _: &mut Random) -> Time {
        let due = match self.is_slow(turn) {
            true => Time(micros(self.slow_every).saturating_mul(turn.index / 2)),
            false => Time::ZERO,
        };
        turn.now.max(due)
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        match turn.index {
            0 => Some(Write::plain(CLOSING_IDS - turn.unique, 0).request()),
            1 => Some(Request::new("audit", Value::Nil)),
            _ => None,
        }
    }

    fn accepts(&self, request: &Request) -> bool {
        let is_key = |key: i64| (0..self.keys().into()).contains(&key);
        match Task::parse(request) {
            Some(Task::Write(write)) => is_key(write.key),
            Some(Task::AtLeast(_)) => request.input.as_ints().is_some_and(|[_, key]| is_key(key)),
            // Checkers take the audit for the final state.
            Some(Task::Audit) | None => false,
            Some(_) => true,
        }
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        measure::all(run, self.retries, metrics);
    }
}

impl Workload<Client> for Revisions {
    async fn apply(&self, client: &Client, tasks: &Tasks, request: &Request) -> Reply<Value> {
        let store = Store {
            scheme: &self.scheme,
            keys: self.keys().into(),
            client,
            tasks,
        };
        match Task::parse(request).ok_or(ClientError::Failed("unknown request"))? {
            Task::Write(write) => store.write(write, self.retries).await,
            Task::Resolve(id) => Ok(store.resolve(id).await?.to_value()),
            Task::AtLeast(id) => store.read_at_least(id).await,
            Task::Observe => store.observe().await,
            Task::AtExactly(pause) => store.read_twice(pause).await,
            Task::Audit => store.audit().await,
        }
    }
}

/// The store, as one client reaches it.
struct Store<'a> {
    scheme: &'a Scheme,
    keys: i64,
    client: &'a Client,
    tasks: &'a Tasks,
}

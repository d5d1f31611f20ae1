//! Clients of a sharded log, whose statements are the scenario's.
//!
//! An operation is one round trip, sent again after a serialization failure or a deadlock. Requests
//! name their numbers outright, so a history says what an operation with no answer may have done.

mod call;
mod draw;
mod rollout;

use std::cell::RefCell;

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::{Metrics, Outcome, Phase, Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Run, Tasks, Turn, Workload};
use seedfall_sql::{Client, Datum, Failure, Prepared, Rows, SqlState, Stall};

use self::call::Call;
use self::draw::{Knowledge, Mix};
use self::rollout::{Rollout, Statements};

const UPGRADE: &str = "upgrade";
/// How often a statement is tried before its operation fails.
const MOST_ATTEMPTS: u32 = 10;

/// The `log` workload.
pub struct Log {
    load: Load,
    mix: Mix,
    knowledge: RefCell<Knowledge>,
    rollout: Rollout,
}

impl Generator for Log {
    fn name() -> &'static str {
        "log"
    }

    fn description() -> &'static str {
        "Clients read, extend and truncate a sharded log with the scenario's own SQL"
    }

    fn configure(settings: &Settings) -> Result<Log, SettingError> {
        let load = Load {
            clients: settings.integer("clients", 3, 1..=10_000)?,
            keys: settings.integer("shards", 1, 1..=100_000)?,
        };
        let length = settings.integer("length", 8, 1..=1_000_000)?;
        Ok(Log {
            load,
            mix: Mix::read(settings)?,
            knowledge: RefCell::new(Knowledge::new(load.keys, length)),
            rollout: Rollout::read(settings, load.clients)?,
        })
    }

    fn load(&self) -> Load {
        self.load
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        if self.rollout.draws_upgrade(turn.client, random) {
            return Request::new(UPGRADE, Value::Nil);
        }
        (self.mix).draw(&self.knowledge.borrow(), turn.unique, random)
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        let call = self.knowledge.borrow().closing(turn)?;
        Some(call.request(None))
    }

    fn accepts(&self, request: &Request) -> bool {
        request.function == UPGRADE || Call::of(request).is_some()
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        let (mut appended, mut mismatches, mut truncated, mut unknown) = (0, 0, 0, 0);
        for operation in run.history.iter().filter(|it| it.phase == Phase::Main) {
            match operation.outcome {
                Outcome::Ok(Value::Bool(true)) => appended += 1,
                Outcome::Ok(Value::Bool(false)) => mismatches += 1,
                Outcome::Ok(Value::Int(count)) => truncated += count,
                Outcome::Unknown(_) => unknown += 1,
                _ => {}
            }
        }
        let counts = [
            ("appended", appended),
            ("mismatches", mismatches),
            ("truncated", truncated),
            ("unknown", unknown),
            ("releases_reached", self.rollout.reached()),
        ];
        metrics.extend(counts.map(|(name, count)| (name.to_owned(), count as f64)));
    }
}

impl Workload<Client> for Log {
    async fn apply(&self, client: &Client, tasks: &Tasks, request: &Request) -> Reply<Value> {
        let Some((call, stall)) = Call::of(request) else {
            return self.rollout.upgrade(tasks.id(), client).await;
        };
        self.knowledge.borrow_mut().learn(call.shard(), None);
        let statements = self.rollout.statements(tasks.id());
        let (output, head) = perform(client, statements, call, stall).await?;
        self.knowledge.borrow_mut().learn(call.shard(), head);
        Ok(output)
    }
}

/// Gives the result of a call, and the number of an entry that it proves to have been written.
async fn perform(
    client: &Client,
    statements: &Statements,
    call: Call,
    stall: Option<Stall>,
) -> Reply<(Value, Option<i64>)> {
    let parameters: Vec<_> = call.arguments().map(Datum::Int).collect();
    let run = |sql| execute(client, sql, &parameters, stall);
    let entry = |row: &Vec<Datum>| Value::list(row.iter().map(Datum::to_value));
    let number = |row: &Vec<Datum>| row.first().and_then(Datum::as_int);
    Ok(match call {
        Call::Head { .. } => {
            let Rows { rows, .. } = run(&statements.head).await?;
            let head = rows.first();
            (head.map(entry).into(), head.and_then(number))
        }
        Call::Scan { .. } => {
            let Rows { rows, .. } = run(&statements.scan).await?;
            let entries = Value::list(rows.iter().map(entry));
            (entries, rows.last().and_then(number))
        }
        Call::CompareAndSet { number, .. } => {
            let sql = match number {
                0 => &statements.first_write,
                _ => &statements.compare_and_set,
            };
            match run(sql).await {
                Ok(Rows { count: 0, .. }) => (false.into(), None),
                Ok(_) => (true.into(), Some(number)),
                Err(Failure::Sql(error)) if error.state == SqlState::UNIQUE_VIOLATION => {
                    (false.into(), Some(number))
                }
                Err(failure) => return Err(ClientError::from(failure)),
            }
        }
        Call::Truncate { .. } => {
            let Rows { rows, count, .. } = run(&statements.truncate).await?;
            let markers = rows.iter().filter_map(number).filter(|it| *it < 0).count();
            (Value::Int(count as i64 - markers as i64), None)
        }
    })
}

/// Runs SQL until it ends in something other than 40001 or 40P01, and gives the result of its last
/// query. Only the first try stalls.
async fn execute(
    client: &Client,
    sql: &Prepared,
    parameters: &[Datum],
    mut stall: Option<Stall>,
) -> Result<Rows, Failure> {
    const QUERIES: [&str; 4] = ["SELECT", "INSERT", "UPDATE", "DELETE"];
    let mut attempts = 0;
    loop {
        let mut connection = client.connection().await?;
        connection.stall_next(stall.take());
        let result = connection.execute_all(sql, parameters).await;
        connection.rollback().await;
        attempts += 1;
        let is_transient = matches!(&result, Err(Failure::Sql(it)) if it.state.is_transient());
        if !is_transient || attempts == MOST_ATTEMPTS {
            let is_query = |it: &Rows| QUERIES.contains(&it.command);
            return Ok(result?.into_iter().rfind(is_query).unwrap_or_default());
        }
    }
}

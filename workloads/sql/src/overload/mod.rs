//! An open-loop load on the log: thousands of writers, each appending to a shard of its own.
//!
//! Each writer has one arrival in every round of the schedule, at a random place in it. Arrivals
//! queue at a writer that is busy. An append that fails is not tried again, so that retries cannot
//! be what keeps a server overloaded.
//!
//! | Request | Input | Result |
//! |---|---|---|
//! | `append` | Its time of arrival in microseconds, and its value | The entry's number |
//! | `truncate` | | |
//! | `scan` | A shard | The number and the value of each of its entries |

mod meter;
mod schedule;

use std::cell::Cell;

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::{Metrics, Phase, Request, SettingError, Settings, Time, Value};
use seedfall_kernel::{Generator, Load, Random, Run, Sample, Tasks, Turn, Workload};
use seedfall_sql::{Client, Datum, Failure, Prepared, SqlState, sql_setting};

use self::meter::{Answer, Meter};
use self::schedule::Schedule;

/// The `overload` workload.
pub struct Overload {
    head: Prepared,
    scan: Prepared,
    first_write: Prepared,
    compare_and_set: Prepared,
    truncate: Prepared,
    truncate_every: u64,
    schedule: Schedule,
    meter: Meter,
    /// The number of each writer's next entry, unless an unknown outcome has left it in doubt.
    next: Vec<Cell<Option<i64>>>,
}

impl Overload {
    /// The round of the schedule that a turn appends in, or none if it truncates. Writers start at
    /// different places in this cycle, so that they do not all truncate at once.
    fn round(&self, turn: Turn) -> Option<u64> {
        let cycle = self.truncate_every + 1;
        let place = turn.index + u64::from(turn.client.number()) % self.truncate_every;
        (place % cycle != self.truncate_every).then(|| turn.index - place / cycle)
    }

    /// Takes the number of the writer's next entry from its memory, or else from its shard.
    async fn take_next(&self, client: &Client, shard: u16) -> Reply<i64> {
        if let Some(next) = self.next[usize::from(shard)].take() {
            return Ok(next);
        }
        let found = client
            .execute(&self.head, &[Datum::Int(shard.into())])
            .await;
        let rows = found.map_err(|_| ClientError::Failed("the head was not read"))?;
        let head = rows.rows.first().and_then(|row| row.first()?.as_int());
        Ok(head.map_or(0, |it| it.saturating_add(1)))
    }

    async fn append(&self, client: &Client, shard: u16, value: i64) -> Reply<Value> {
        let number = self.take_next(client, shard).await?;
        let sql = match number {
            0 => &self.first_write,
            _ => &self.compare_and_set,
        };
        let parameters = [shard.into(), number, value].map(Datum::Int);
        let (next, reply) = match client.execute(sql, &parameters).await {
            Ok(rows) if rows.count > 0 => (number.checked_add(1), Ok(Value::Int(number))),
            Ok(_) => (None, Err(ClientError::Failed("mismatch"))),
            Err(Failure::Sql(error)) if error.state == SqlState::SERIALIZATION_FAILURE => {
                (Some(number), Err(Failure::Sql(error).into()))
            }
            Err(failure) => (None, Err(failure.into())),
        };
        self.next[usize::from(shard)].set(next);
        reply
    }

    /// Deletes all but the head.
    async fn truncate(&self, client: &Client, shard: u16) -> Reply<Value> {
        let next = self.take_next(client, shard).await?;
        self.next[usize::from(shard)].set(Some(next));
        let parameters = [shard.into(), next - 1].map(Datum::Int);
        client.execute(&self.truncate, &parameters).await?;
        Ok(Value::Nil)
    }

    async fn scan(&self, client: &Client, shard: i64) -> Reply<Value> {
        let parameters = [shard, 0, i64::MAX].map(Datum::Int);
        let found = client.execute(&self.scan, &parameters).await?;
        let entry = |row: &Vec<Datum>| Value::list(row.iter().map(Datum::to_value));
        Ok(Value::list(found.rows.iter().map(entry)))
    }
}

/// The plan's appends that ended, in that order.
fn answers(run: &Run) -> Vec<Answer> {
    let planned = run.history.iter().filter(|it| it.phase == Phase::Main);
    let mut answers: Vec<_> = planned
        .filter_map(|it| {
            let [arrived, _] = it.request.input.as_ints()?;
            Some(Answer {
                arrived: Time(arrived as u64),
                ended: it.completed?.time,
                served: it.output().is_some(),
            })
        })
        .collect();
    answers.sort_by_key(|it| it.ended);
    answers
}

fn append(arrival: Time, turn: Turn) -> Request {
    Request::new("append", Value::list([arrival.0 as i64, turn.unique]))
}

impl Generator for Overload {
    fn name() -> &'static str {
        "overload"
    }

    fn description() -> &'static str {
        "Writers append to a shard each, at a rate that rises, holds and is cut"
    }

    fn configure(settings: &Settings) -> Result<Overload, SettingError> {
        let sql = |key| match sql_setting(settings, key, "")? {
            sql if sql.text().trim().is_empty() => {
                Err(settings.error(key, "is missing; `log-statements` has one to extend"))
            }
            sql => Ok(sql),
        };
        let schedule = Schedule::read(settings)?;
        Ok(Overload {
            head: sql("head")?,
            scan: sql("scan")?,
            first_write: sql("first_write")?,
            compare_and_set: sql("compare_and_set")?,
            truncate: sql("truncate")?,
            truncate_every: settings.integer("truncate_every", 4, 1..=1_000_000)?,
            meter: Meter::read(settings, &schedule)?,
            schedule,
            next: vec![Cell::new(Some(0)); settings.integer("writers", 1000, 1..=30_000)?],
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.next.len() as u16,
            keys: self.next.len() as u64,
        }
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        let writers = self.next.len() as u64;
        match self.round(turn) {
            Some(round) => {
                let number = round * writers + random.below(writers);
                append(self.schedule.arrival(number), turn)
            }
            None => Request::new("truncate", Value::Nil),
        }
    }

    fn start(&self, turn: Turn, request: &Request, _: &mut Random) -> Time {
        let arrival = request.input.as_ints().map(|[time, _]| Time(time as u64));
        arrival.map_or(turn.now, |it| it.max(turn.now))
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        match turn.index.checked_sub(1) {
            None => Some(append(turn.now, turn)),
            Some(shard) => (shard < self.load().keys).then(|| Request::new("scan", shard as i64)),
        }
    }

    fn accepts(&self, request: &Request) -> bool {
        match &*request.function {
            "append" => request.input.as_ints::<2>().is_some(),
            function => function == "truncate" && request.input.is_nil(),
        }
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        self.meter
            .measure(run, &self.schedule, &answers(run), metrics);
    }

    fn series(&self, run: &Run) -> Vec<Sample> {
        self.meter.series(run, &self.schedule, &answers(run))
    }
}

impl Workload<Client> for Overload {
    async fn apply(&self, client: &Client, tasks: &Tasks, request: &Request) -> Reply<Value> {
        let own = tasks.id().number();
        match (request.input.as_ints(), request.input.as_int()) {
            (Some([_, value]), _) => self.append(client, own, value).await,
            (_, Some(shard)) => self.scan(client, shard).await,
            _ => self.truncate(client, own).await,
        }
    }
}

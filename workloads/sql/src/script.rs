//! A workload that is one transaction of a scenario's own SQL, run over and over on random keys.
//!
//! A blank line parts one round trip from the next. The one request is `run`, whose input holds
//! the parameters: two different keys, then a number that no other request has.

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::{Metrics, Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Run, Tasks, Turn, Workload};
use seedfall_sql::{Client, Datum, Prepared, prepare_setting};

/// The `sql` workload.
pub struct Script {
    calls: Vec<Prepared>,
    load: Load,
}

impl Generator for Script {
    fn name() -> &'static str {
        "sql"
    }

    fn description() -> &'static str {
        "Clients repeat one transaction of the scenario's own SQL on random keys"
    }

    fn configure(settings: &Settings) -> Result<Script, SettingError> {
        let text = settings.text("transaction", "SELECT 1")?;
        let lines: Vec<_> = text.lines().collect();
        let calls = lines
            .split(|line| line.trim().is_empty())
            .filter(|it| !it.is_empty());
        let calls = calls.map(|lines| prepare_setting(settings, "transaction", &lines.join("\n")));
        Ok(Script {
            calls: calls.collect::<Result<_, _>>()?,
            load: Load {
                clients: settings.integer("clients", 8, 1..=10_000)?,
                keys: settings.integer("keys", 100, 2..=1_000_000)?,
            },
        })
    }

    fn load(&self) -> Load {
        self.load
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        let keys = self.load.keys;
        let first = random.below(keys);
        let second = (first + random.between(1..=keys - 1)) % keys;
        Request::new(
            "run",
            Value::list([first as i64, second as i64, turn.unique]),
        )
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        (turn.index == 0).then(|| Request::new("run", Value::list([0, 1, turn.unique])))
    }

    fn accepts(&self, request: &Request) -> bool {
        request.function == "run" && request.input.as_ints::<3>().is_some()
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        seedfall_workloads::measure_transactions(run, "run", metrics);
    }
}

impl Workload<Client> for Script {
    /// Gives the rows of the last query.
    async fn apply(&self, client: &Client, _: &Tasks, request: &Request) -> Reply<Value> {
        let parameters = request
            .input
            .as_ints::<3>()
            .unwrap_or_default()
            .map(Datum::Int);
        let (mut connection, mut rows, mut committed) =
            (client.connection().await?, Vec::new(), false);
        for call in &self.calls {
            match connection
                .execute(call, &parameters)
                .await
                .map_err(ClientError::from)
            {
                Ok(result) if result.columns.is_some() => rows = result.rows,
                Ok(_) => {}
                Err(error @ (ClientError::Failed(reason) | ClientError::Unknown(reason))) => {
                    connection.rollback().await;
                    return Err(if committed {
                        ClientError::Unknown(reason)
                    } else {
                        error
                    });
                }
            }
            committed |= !connection.in_transaction();
        }
        if connection.in_transaction() {
            return Err(ClientError::Failed("the transaction was left open"));
        }
        Ok(Value::list(
            rows.iter()
                .map(|row| Value::list(row.iter().map(Datum::to_value))),
        ))
    }
}

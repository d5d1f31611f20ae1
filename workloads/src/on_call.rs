//! Doctors who go off call only while a colleague stays on: the classic write skew.
//!
//! Each shift has two doctors, with a key each. No serial order of transactions leaves a shift
//! with nobody on call, but two that read both keys and write one each do.
//!
//! | Request | Input | Result |
//! |---|---|---|
//! | `staff` | nil | nil |
//! | `toggle` | the doctor | `[n]`, where n doctors of that shift were found on call |
//! | `roll-call` | `[from, to]` | the same number for each of these shifts |

use seedfall_contract::client::{Database, Key, Reply, Transaction};
use seedfall_contract::{Metrics, Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Run, Tasks, Turn, Workload};

use crate::{MAX_CLIENTS, MAX_KEYS, batch, measure};

const ON: Value = Value::Int(1);
const OFF: Value = Value::Int(0);

/// The `on-call` workload.
#[derive(Clone, Copy, Debug)]
pub struct OnCall {
    shifts: u64,
    clients: u16,
    reads: Reads,
}

/// How a doctor learns who is on call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reads {
    Get,
    ForUpdate,
    /// By a scan. Only a doctor who is off call then has a row, so the skew is a phantom.
    Scan,
}

impl Generator for OnCall {
    fn name() -> &'static str {
        "on-call"
    }

    fn description() -> &'static str {
        "Doctors go off call if a colleague is on, which invites write skew"
    }

    fn configure(settings: &Settings) -> Result<OnCall, SettingError> {
        let reads = [
            ("get", Reads::Get),
            ("for-update", Reads::ForUpdate),
            ("scan", Reads::Scan),
        ];
        Ok(OnCall {
            shifts: settings.integer("shifts", 2, 1..=MAX_KEYS / 2)?,
            clients: settings.integer("clients", 4, 1..=MAX_CLIENTS)?,
            reads: settings.choice("reads", &reads)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.clients,
            keys: self.doctors(),
        }
    }

    fn setup(&self) -> Vec<Request> {
        vec![Request::new("staff", Value::Nil)]
    }

    fn request(&self, _: Turn, random: &mut Random) -> Request {
        Request::new("toggle", random.below(self.doctors()) as i64)
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        // The write comes last, because a toggle would mend what the roll call should find.
        let Some(doctors) = batch(turn.index, self.doctors()) else {
            return batch(turn.index - 1, self.doctors()).map(|_| Request::new("toggle", 0));
        };
        let shifts = [doctors.start, doctors.end].map(|doctor| doctor as i64 / 2);
        Some(Request::new("roll-call", Value::list(shifts)))
    }

    fn accepts(&self, request: &Request) -> bool {
        match (&*request.function, &request.input) {
            ("toggle", Value::Int(doctor)) => (0..self.doctors() as i64).contains(doctor),
            _ => false,
        }
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        measure::transactions(run, "toggle", metrics);
    }
}

impl<D: Database> Workload<D> for OnCall {
    async fn apply(&self, database: &D, _: &Tasks, request: &Request) -> Reply<Value> {
        let body = async |it: &mut D::Transaction| match (&*request.function, &request.input) {
            ("toggle", Value::Int(doctor)) => self.toggle(it, *doctor as Key).await,
            ("roll-call", _) => self.roll_call(it, &request.input).await,
            _ => self.staff(it).await,
        };
        database.transact(body).await
    }
}

impl OnCall {
    fn doctors(&self) -> u64 {
        self.shifts * 2
    }

    async fn staff(&self, transaction: &mut impl Transaction) -> Reply<Value> {
        for doctor in 0..self.doctors() {
            self.go_on_call(transaction, doctor).await?;
        }
        Ok(Value::Nil)
    }

    async fn toggle(&self, transaction: &mut impl Transaction, doctor: Key) -> Reply<Value> {
        let on_call = self.on_call(transaction, doctor / 2).await?;
        if !on_call.contains(&doctor) {
            self.go_on_call(transaction, doctor).await?;
        } else if on_call.len() > 1 {
            transaction.put(doctor, OFF).await?;
        }
        Ok(Value::list([on_call.len() as i64]))
    }

    async fn roll_call(&self, transaction: &mut impl Transaction, shifts: &Value) -> Reply<Value> {
        let [from, to] = shifts.as_ints().unwrap_or_default();
        let mut counts = Vec::new();
        for shift in from as u64..to as u64 {
            counts.push(self.on_call(transaction, shift).await?.len() as i64);
        }
        Ok(Value::list(counts))
    }

    async fn go_on_call(&self, transaction: &mut impl Transaction, doctor: Key) -> Reply<()> {
        match self.reads {
            Reads::Scan => transaction.delete(doctor).await,
            Reads::Get | Reads::ForUpdate => transaction.put(doctor, ON).await,
        }
    }

    async fn on_call(&self, transaction: &mut impl Transaction, shift: u64) -> Reply<Vec<Key>> {
        let doctors = shift * 2..shift * 2 + 2;
        if self.reads == Reads::Scan {
            let off = transaction.scan(doctors.clone()).await?;
            return Ok(doctors.filter(|it| !off.contains(&(*it, OFF))).collect());
        }
        let mut on_call = Vec::new();
        for doctor in doctors {
            let state = match self.reads {
                Reads::ForUpdate => transaction.get_for_update(doctor).await?,
                Reads::Get | Reads::Scan => transaction.get(doctor).await?,
            };
            on_call.extend((state == ON).then_some(doctor));
        }
        Ok(on_call)
    }
}

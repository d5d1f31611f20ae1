//! Transfers between accounts, and audits that must always find the same total.
//!
//! | Request | Input | Result |
//! |---|---|---|
//! | `open` | `[accounts, balance]` | nil |
//! | `transfer` | `[from, to, amount]` | the amount moved, which is at most the balance |
//! | `audit` | nil | every balance, read key by key, or by a scan above 500 accounts |
//! | `close` | nil | every balance, read by a scan |
//! | `lock` | `[from, to]` | nil; it meets the locks on these accounts that a plain read passes |

use std::time::Duration;

use seedfall_contract::client::{Database, Key, Reply, Transaction};
use seedfall_contract::{Metrics, Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Run, Tasks, Turn, Workload};

use crate::{MAX_CLIENTS, MAX_KEYS, batch, measure};

const MAX_AMOUNT: u64 = 10;
/// Key by key, an audit of more accounts than this would outlast the run.
const MAX_READS: u64 = 500;
const MAX_HOLD: Duration = Duration::from_secs(10);

/// The `bank` workload.
#[derive(Clone, Copy, Debug)]
pub struct Bank {
    accounts: u64,
    balance: i64,
    workers: u16,
    auditors: u16,
    locks: Locks,
    /// How long a transfer waits between its reads and its writes.
    hold: Duration,
}

/// How a transfer reads its two accounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Locks {
    /// From its snapshot.
    None,
    /// For update, the payer first. Opposite transfers can deadlock.
    PayerFirst,
    /// For update, the lower account first.
    InOrder,
}

impl Generator for Bank {
    fn name() -> &'static str {
        "bank"
    }

    fn description() -> &'static str {
        "Workers move money between accounts while auditors read every balance"
    }

    fn configure(settings: &Settings) -> Result<Bank, SettingError> {
        let locks = [
            ("none", Locks::None),
            ("payer-first", Locks::PayerFirst),
            ("in-order", Locks::InOrder),
        ];
        Ok(Bank {
            accounts: settings.integer("accounts", 100, 2..=MAX_KEYS)?,
            balance: settings.integer("balance", 100, 1..=1_000_000_000)?,
            workers: settings.integer("workers", 6, 1..=MAX_CLIENTS)?,
            auditors: settings.integer("auditors", 2, 0..=MAX_CLIENTS)?,
            locks: settings.choice("locks", &locks)?,
            hold: settings.duration("hold", Duration::ZERO, Duration::ZERO..=MAX_HOLD)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.workers + self.auditors,
            keys: self.accounts,
        }
    }

    fn setup(&self) -> Vec<Request> {
        vec![Request::new(
            "open",
            Value::list([self.accounts as i64, self.balance]),
        )]
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        if turn.client.number() >= self.workers {
            return Request::new("audit", Value::Nil);
        }
        let from = random.below(self.accounts);
        let to = (from + random.between(1..=self.accounts - 1)) % self.accounts;
        let input = [from, to, random.between(1..=MAX_AMOUNT)];
        Request::new("transfer", Value::list(input.map(|it| it as i64)))
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        match turn.index {
            0 => Some(Request::new("transfer", Value::list([0_i64, 1, 1]))),
            1 => Some(Request::new("close", Value::Nil)),
            _ if self.locks == Locks::None => None,
            index => batch(index - 2, self.accounts)
                .map(|it| Request::new("lock", Value::list([it.start as i64, it.end as i64]))),
        }
    }

    fn accepts(&self, request: &Request) -> bool {
        let exists = |account| (0..self.accounts as i64).contains(&account);
        match (&*request.function, request.input.as_ints()) {
            ("transfer", Some([from, to, amount])) => {
                exists(from) && exists(to) && from != to && amount >= 0
            }
            ("audit" | "close", _) => request.input.is_nil(),
            _ => false,
        }
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        measure::transactions(run, "transfer", metrics);
    }
}

impl<D: Database> Workload<D> for Bank {
    async fn apply(&self, database: &D, tasks: &Tasks, request: &Request) -> Reply<Value> {
        let body =
            async |it: &mut D::Transaction| match (&*request.function, request.input.as_ints()) {
                ("transfer", Some([from, to, amount])) => {
                    self.transfer(it, tasks, from as Key, to as Key, amount)
                        .await
                }
                ("audit", _) if self.accounts <= MAX_READS => self.audit(it).await,
                ("audit" | "close", _) => self.scan(it).await,
                ("lock", _) => lock(it, &request.input).await,
                _ => self.open(it).await,
            };
        database.transact(body).await
    }
}

impl Bank {
    async fn open(&self, transaction: &mut impl Transaction) -> Reply<Value> {
        for account in 0..self.accounts {
            transaction.put(account, self.balance.into()).await?;
        }
        Ok(Value::Nil)
    }

    async fn transfer(
        &self,
        transaction: &mut impl Transaction,
        tasks: &Tasks,
        from: Key,
        to: Key,
        amount: i64,
    ) -> Reply<Value> {
        let mut accounts = [(from, 0), (to, 0)];
        let order = match self.locks == Locks::InOrder && to < from {
            true => [1, 0],
            false => [0, 1],
        };
        for index in order {
            let balance = read(transaction, accounts[index].0, self.locks).await?;
            // An account that a broken system has lost counts as empty, and the audits say so.
            accounts[index].1 = balance.as_int().unwrap_or(0);
        }
        if !self.hold.is_zero() {
            tasks.sleep(self.hold).await;
        }
        let [(_, payer), (_, payee)] = accounts;
        let amount = amount.min(payer);
        transaction.put(from, (payer - amount).into()).await?;
        transaction.put(to, (payee + amount).into()).await?;
        Ok(amount.into())
    }

    async fn audit(&self, transaction: &mut impl Transaction) -> Reply<Value> {
        let mut balances = Vec::with_capacity(self.accounts as usize);
        for account in 0..self.accounts {
            balances.push(transaction.get(account).await?);
        }
        Ok(Value::list(balances))
    }

    async fn scan(&self, transaction: &mut impl Transaction) -> Reply<Value> {
        let rows = transaction.scan(0..self.accounts).await?;
        Ok(Value::list(rows.into_iter().map(|(_, balance)| balance)))
    }
}

async fn read(transaction: &mut impl Transaction, account: Key, locks: Locks) -> Reply<Value> {
    match locks {
        Locks::None => transaction.get(account).await,
        Locks::PayerFirst | Locks::InOrder => transaction.get_for_update(account).await,
    }
}

async fn lock(transaction: &mut impl Transaction, accounts: &Value) -> Reply<Value> {
    let [from, to] = accounts.as_ints().unwrap_or_default();
    for account in from..to {
        transaction.get_for_update(account as Key).await?;
    }
    Ok(Value::Nil)
}

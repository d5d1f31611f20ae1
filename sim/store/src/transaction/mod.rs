//! The Percolator client: it coordinates its own transactions, and finishes those of the dead.
//!
//! It never reports more than it knows. A transaction has failed only once no copy of any message
//! that it sent can still commit it; short of that, a commit with no answer is unknown.

mod async_commit;
mod catalogue;
mod collector;
mod commit;
mod config;
mod fan_out;
mod one_phase;
mod open;
mod pessimistic;
mod resolve;
mod roster;
mod serializable;
mod session;
mod two_phase;

use std::rc::Rc;

use seedfall_contract::client::{Database, Key, Registers, Reply, Transaction as _};
use seedfall_contract::{Metrics, NodeId, Value};
use seedfall_kernel::Run;

pub(crate) use catalogue::{MUTATIONS, PROBES};
pub(crate) use config::Config;
pub use open::Transaction;

use self::session::Session;
use crate::router::Router;

/// A client of the store.
pub struct Client(Rc<Session>);

impl Client {
    pub(crate) fn new(router: Router, config: Rc<Config>) -> Client {
        let session = Rc::new(Session::new(router, config));
        if session.config.gc && session.id() == NodeId::client(0) {
            session.spawn(collector::run(Rc::clone(&session)));
        }
        Client(session)
    }
}

impl Database for Client {
    type Transaction = Transaction;

    async fn begin(&self) -> Reply<Transaction> {
        Transaction::begin(&self.0).await
    }
}

impl Registers for Client {
    async fn read(&self, key: Key) -> Reply<Value> {
        self.transact(async |it| it.get(key).await).await
    }

    async fn write(&self, key: Key, value: Value) -> Reply<()> {
        self.transact(async |it| it.put(key, value).await).await
    }

    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool> {
        self.transact(async |it| {
            let matches = it.get(key).await? == expected;
            if matches {
                it.put(key, value).await?;
            }
            Ok(matches)
        })
        .await
    }
}

/// Adds measurements of a finished run.
pub(crate) fn measure(run: &Run, metrics: &mut Metrics) {
    let resolved = run.hits("lock-rolled-forward") + run.hits("lock-rolled-back");
    metrics.insert("locks_resolved".into(), resolved as f64);
    metrics.insert("deadlocks".into(), run.hits("deadlock-found") as f64);
    let succeeded = run.history.iter().filter(|it| it.output().is_some());
    let transfers = succeeded
        .filter(|it| it.request.function == "transfer")
        .count();
    if transfers > 0 {
        for (metric, probe) in [
            ("raft_entries_per_transfer", "command-proposed"),
            ("timestamps_per_transfer", "timestamp-issued"),
        ] {
            metrics.insert(metric.into(), run.hits(probe) as f64 / transfers as f64);
        }
    }
}

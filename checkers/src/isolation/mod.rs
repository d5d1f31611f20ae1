//! Isolation levels, judged by the graph of dependencies between transactions, as Adya defines them.
//!
//! Every anomaly reported is real. For lists the check also misses nothing, except under snapshot
//! isolation among appends that nobody read. For registers it infers every order of writes that is
//! forced, but does not try combinations of those that are not.
//!
//! ```
//! use seedfall_checkers::isolation::{Base, Datatype, Level, Order, TransactionStatus, Transactions};
//! use seedfall_checkers::{Budget, Finding, Interval};
//! use seedfall_contract::Value;
//!
//! // Each finds the other's key empty, and appends to its own.
//! let mut history = Transactions::new(Datatype::List);
//! for (id, theirs, ours) in [(0, "x", "y"), (1, "y", "x")] {
//!     let steps = [["r".into(), theirs.into(), Value::Nil], ["append".into(), ours.into(), Value::Int(1)]];
//!     let interval = Interval { id, invoked: 0, completed: 1 };
//!     history.add(interval, &ours.into(), TransactionStatus::Committed, &Value::list(steps.map(Value::list)))?;
//! }
//! let check = |base| history.check(Level { base, order: Order::Any }, Budget::steps(1000));
//! assert_eq!(check(Base::SnapshotIsolation), Finding::Valid(2));
//! assert!(matches!(check(Base::Serializable), Finding::Invalid(it) if it[0].kind == "G2-item"));
//! # Ok::<(), String>(())
//! ```

mod batch_set;
mod cycles;
mod dependencies;
mod explain;
mod graph;
mod inference;
mod level;
mod paths;
mod reads;
mod transactions;

use seedfall_contract::{Checker, History, Outcome, SettingError, Settings, Value, Verdict};

pub use level::{Base, Level, Order};
pub use transactions::{Datatype, TransactionStatus, Transactions};

use self::dependencies::Dependencies;
use self::graph::{Graph, Shape};
use self::inference::{Causes, Inferred};
use self::reads::Reads;
use crate::{Budget, Finding, Interval};

/// The steps of inference that one run may take.
pub(crate) const STEPS_IN_A_RUN: u64 = 200_000_000;

impl Transactions {
    /// Finds the anomalies that the level forbids.
    pub fn check(&self, level: Level, budget: Budget) -> Finding {
        let mut reads = Reads::of(self, level);
        let mut all = Dependencies::of(self, &mut reads, level);
        let mut anomalies = reads.anomalies;
        let shape = match level.base {
            Base::SnapshotIsolation => Shape::SnapshotAndCommit,
            _ => Shape::Instant,
        };
        // In a serial order, appends that nobody read can come in any order.
        let order_matters =
            self.datatype == Datatype::Register || shape == Shape::SnapshotAndCommit;
        let mut causes = Causes::default();
        let has_cycle = if order_matters && level.has_snapshots() && anomalies.is_empty() {
            match inference::infer(&mut all, level, shape, budget, &mut causes) {
                Inferred::NoCycle => false,
                Inferred::Cycle => true,
                Inferred::OutOfBudget => {
                    return Finding::Unknown(
                        "inferring the order of writes used up the budget".into(),
                    );
                }
            }
        } else {
            Graph::new(&all, &all.edges, shape).sorted().is_none()
        };
        if has_cycle {
            let cycles = cycles::find(&all, level);
            assert!(
                !cycles.is_empty(),
                "a graph that cannot be sorted has a cycle"
            );
            let mut explainer = explain::Explainer::new(&all, &causes, shape);
            anomalies.extend(cycles.iter().map(|cycle| explainer.anomaly(cycle)));
        }
        match anomalies.is_empty() {
            true => Finding::Valid(
                self.all
                    .iter()
                    .filter(|it| it.status == TransactionStatus::Committed)
                    .count() as u64,
            ),
            false => Finding::Invalid(anomalies),
        }
    }

    fn judge(mut self, history: &History, level: Level) -> Verdict {
        for (id, operation) in history.iter().enumerate() {
            let (status, steps) = match &operation.outcome {
                Outcome::Ok(steps) => (TransactionStatus::Committed, steps),
                Outcome::Failed(_) => (TransactionStatus::Aborted, &operation.request.input),
                Outcome::Unknown(_) => (TransactionStatus::Unknown, &operation.request.input),
            };
            let process = Value::Int(operation.client.number().into());
            if let Err(cause) = self.add(Interval::of(id, operation), &process, status, steps) {
                return Verdict::Unknown(format!("op {id}: {cause}"));
            }
        }
        self.check(level, Budget::steps(STEPS_IN_A_RUN))
            .verdict(history, "transactions")
    }
}

/// The `list-append` checker. Its setting `level` is `strict-serializable` unless given.
pub struct ListIsolation(Level);

impl Checker for ListIsolation {
    fn name() -> &'static str {
        "list-append"
    }

    fn description() -> &'static str {
        "Transactions that read and append to lists show no anomaly that the isolation level forbids"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        settings.choice("level", &Level::ALL).map(ListIsolation)
    }

    fn finish(&mut self, history: &History) -> Verdict {
        Transactions::new(Datatype::List).judge(history, self.0)
    }
}

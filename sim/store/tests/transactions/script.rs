//! Writes a plan for the `mixed` workload by hand, and runs it.

use std::time::Duration;

use seedfall_checkers::transaction::{
    AcknowledgedWrites, Atomicity, LeftoverLocks, SerialOrder, SnapshotReads, WriteConflicts,
};
use seedfall_contract::{Checker, NodeId, Operation, Phase, Request, Time, Value};
use seedfall_harness::faults::{Fault, FaultKind, Target, Trigger};
use seedfall_harness::{Model, Operations, Plan, RunOptions, RunResult, Step};
use seedfall_store::Store;
use seedfall_workloads::Mixed;

/// Scripts count time from here, when every range has long had a leader.
const ORIGIN: Time = Time(3_000_000);

/// Eight keys in four ranges, so keys 0 and 1 share a range and key 7 lies in another.
#[derive(Clone, Default)]
pub struct Script {
    settings: Vec<(&'static str, Value)>,
    steps: Vec<Step>,
    faults: Vec<Fault>,
}

/// A finished run in which no checker objected.
pub struct Played(pub RunResult);

impl Script {
    pub fn set(mut self, key: &'static str, value: impl Into<Value>) -> Script {
        self.settings.push((key, value.into()));
        self
    }

    /// Has a client run a transaction such as `get 0, put 7 10`, no sooner than `at_millis`.
    pub fn run(mut self, at_millis: u64, client: u16, steps: &str) -> Script {
        let word = |word: &str| word.parse::<i64>().map_or_else(|_| word.into(), Value::Int);
        let step = |step: &str| Value::list(step.split_whitespace().map(word));
        self.steps.push(Step {
            at: ORIGIN + Duration::from_millis(at_millis),
            client: NodeId::client(client),
            request: Request::new("transaction", Value::list(steps.split(',').map(step))),
        });
        self
    }

    /// Strikes the first node to reach a probe.
    pub fn fault(mut self, probe: &str, kind: FaultKind, millis: u64) -> Script {
        let lasts = Duration::from_millis(millis);
        let on = Some(Trigger::once(probe, Duration::ZERO));
        self.faults.push(Fault {
            trigger: on,
            ..Fault::new(ORIGIN, kind, Target::Trigger, lasts)
        });
        self
    }

    /// Kills the first client to reach a probe, before it can send anything more.
    pub fn crash_at(self, probe: &str) -> Script {
        let silenced = self.fault(probe, FaultKind::Partition, 100);
        silenced.fault(probe, FaultKind::ClientCrash, 100)
    }

    pub fn play(self) -> Played {
        let usual = [
            ("duration", "10s".into()),
            ("network.tail_chance", "0%".into()),
        ];
        let settings = usual.into_iter().chain(self.settings);
        let plan = Plan {
            settings: settings
                .map(|(key, value)| (key.to_owned(), value))
                .collect(),
            operations: Operations::Listed(self.steps),
            faults: self.faults,
            schedule_seed: 1,
            choices: Default::default(),
            branches: Vec::new(),
            mutation: None,
        };
        let checkers = vec![
            checker::<SnapshotReads>(),
            checker::<WriteConflicts>(),
            checker::<Atomicity>(),
            checker::<AcknowledgedWrites>(),
            checker::<LeftoverLocks>(),
            checker::<SerialOrder>(),
        ];
        let options = RunOptions {
            checkers,
            ..RunOptions::default()
        };
        let run = Model::new::<Store, Mixed>().run(&plan, options).unwrap();
        assert_eq!(run.violation(), None);
        Played(run)
    }
}

impl Played {
    fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.0.history.iter().filter(|it| it.phase == Phase::Main)
    }

    /// How the scripted transactions ended, in the order that they began.
    pub fn outcomes(&self) -> Vec<String> {
        self.operations().map(|it| it.outcome.to_string()).collect()
    }

    /// How many milliseconds one of them took.
    pub fn millis(&self, index: usize) -> u128 {
        let operation = self.operations().nth(index).unwrap();
        (operation.completed.unwrap().time - operation.invoked.time).as_millis()
    }
}

/// The Raft entries and timestamps that one transaction adds to a run.
pub fn cost(script: Script, steps: &str) -> [u64; 2] {
    let (with, without) = (script.clone().run(0, 0, steps).play(), script.play());
    ["command-proposed", "timestamp-issued"].map(|it| with.0.hits(it) - without.0.hits(it))
}

fn checker<C: Checker + Default>() -> (&'static str, Box<dyn Checker>) {
    (C::name(), Box::new(C::default()))
}

//! A transaction has one outcome: on every key, and in what its client was told.

use std::fmt;

use rustc_hash::FxHashMap;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::observation::transaction::{
    Content, KeyCommitted, KeyLocked, KeyRolledBack, TransactionEnded, TransactionOutcome,
    WriteIntended,
};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Time, Verdict, Violation};
use smallvec::SmallVec;

use super::versions::Revisions;
use crate::metadata::checker_metadata;

/// The `atomicity` checker.
#[derive(Default)]
pub struct Atomicity {
    revisions: Revisions,
    /// Each transaction's index in `transactions`, which is in order of first event.
    indexes: FxHashMap<Timestamp, u32>,
    transactions: Vec<Transaction>,
    decided_count: u64,
}

struct Transaction {
    start: Timestamp,
    /// The first report of its outcome.
    first_decision: Option<Decision>,
    /// In order of key.
    keys: SmallVec<[KeyState; 2]>,
}

/// A transaction's intended write and progress on one key.
struct KeyState {
    key: Key,
    intended: Option<Content>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Untouched,
    Locked,
    Ended,
}

/// A transaction's outcome on `key`, or at its client if `key` is `None`. An abort has no `commit`.
#[derive(Clone, Copy)]
struct Decision {
    key: Option<Key>,
    commit: Option<Timestamp>,
    time: Time,
}

impl Checker for Atomicity {
    checker_metadata!(
        "atomicity",
        WhiteBox,
        "A transaction commits on all of its keys or on none, and its client is not told otherwise"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_write_intended)
            .add(Self::on_transaction_ended)
            .add(Self::on_key_locked)
            .add(Self::on_key_committed)
            .add(Self::on_key_rolled_back)
            .add(Self::on_run_finished);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.decided_count,
            unit: "decided transactions",
        }
    }
}

impl Atomicity {
    fn on_write_intended(&mut self, event: &Observed<WriteIntended>) {
        self.get_transaction(event.start)
            .get_key_state(event.key)
            .intended = Some(event.content);
    }

    fn on_transaction_ended(
        &mut self,
        event: &Observed<TransactionEnded>,
    ) -> Result<(), Violation> {
        match event.outcome {
            TransactionOutcome::Committed(commit) => {
                self.record_decision(event.start, None, Some(commit), event.time)
            }
            TransactionOutcome::Failed => self.record_decision(event.start, None, None, event.time),
            TransactionOutcome::ReadOnly | TransactionOutcome::Unknown => Ok(()),
        }
    }

    fn on_key_locked(&mut self, event: &Observed<KeyLocked>) -> Result<(), Violation> {
        if !self.revisions.insert(event.key, event.revision) {
            return Ok(());
        }
        self.get_transaction(event.start).record_lock(event.key)
    }

    fn on_key_committed(&mut self, event: &Observed<KeyCommitted>) -> Result<(), Violation> {
        if !self.revisions.insert(event.key, event.revision) {
            return Ok(());
        }
        self.record_decision(event.start, Some(event.key), Some(event.commit), event.time)?;
        self.get_transaction(event.start)
            .check_write(event.key, event.content)
    }

    fn on_key_rolled_back(&mut self, event: &Observed<KeyRolledBack>) -> Result<(), Violation> {
        if !self.revisions.insert(event.key, event.revision) {
            return Ok(());
        }
        self.record_decision(event.start, Some(event.key), None, event.time)
    }

    fn on_run_finished(&mut self, _: &Observed<RunFinished>) -> Result<(), Violation> {
        self.transactions
            .iter()
            .try_for_each(Transaction::check_all_keys_reached)
    }

    fn get_transaction(&mut self, start: Timestamp) -> &mut Transaction {
        let index = self.indexes.entry(start).or_insert_with(|| {
            self.transactions.push(Transaction {
                start,
                first_decision: None,
                keys: SmallVec::new(),
            });
            self.transactions.len() as u32 - 1
        });
        &mut self.transactions[*index as usize]
    }

    fn record_decision(
        &mut self,
        start: Timestamp,
        key: Option<Key>,
        commit: Option<Timestamp>,
        time: Time,
    ) -> Result<(), Violation> {
        let (transaction, decision) = (self.get_transaction(start), Decision { key, commit, time });
        if let Some(key) = key {
            transaction.get_key_state(key).stage = Stage::Ended;
        }
        let Some(first) = transaction.first_decision else {
            transaction.first_decision = Some(decision);
            self.decided_count += 1;
            return Ok(());
        };
        if first.commit == commit {
            return Ok(());
        }
        let client_decision = [first, decision]
            .into_iter()
            .find(|decision| decision.key.is_none());
        let (kind, problem) = match client_decision.map(|decision| decision.commit) {
            _ if first.commit.is_some() && commit.is_some() => {
                ("two-commit-timestamps", "has two commit timestamps")
            }
            Some(Some(_)) => (
                "acknowledged-but-rolled-back",
                "was acknowledged, yet rolled back",
            ),
            Some(None) => (
                "failed-but-committed",
                "was reported as failed, yet committed",
            ),
            None => (
                "half-committed",
                "committed on one key and rolled back on another",
            ),
        };
        Err(
            Violation::new(kind, format!("transaction {start} {problem}"))
                .with_evidence_at(first.time)
                .with_detail(format!("first {first}"))
                .with_detail(format!("then {decision}")),
        )
    }
}

impl Transaction {
    fn get_key_state(&mut self, key: Key) -> &mut KeyState {
        let found = self.keys.binary_search_by_key(&key, |state| state.key);
        let index = found.unwrap_or_else(|index| {
            let untouched = KeyState {
                key,
                intended: None,
                stage: Stage::Untouched,
            };
            self.keys.insert(index, untouched);
            index
        });
        &mut self.keys[index]
    }

    fn record_lock(&mut self, key: Key) -> Result<(), Violation> {
        if std::mem::replace(&mut self.get_key_state(key).stage, Stage::Locked) != Stage::Ended {
            return Ok(());
        }
        let summary = format!(
            "transaction {} locked key {key} after ending there",
            self.start
        );
        let violation = Violation::new("locked-after-ending", summary);
        Err(self.add_first_decision(violation))
    }

    fn check_write(&mut self, key: Key, content: Content) -> Result<(), Violation> {
        if self.get_key_state(key).intended == Some(content) {
            return Ok(());
        }
        let start = self.start;
        let summary = format!("transaction {start} committed an unintended {content} to key {key}");
        Err(Violation::new("unintended-write", summary))
    }

    /// A committed transaction has a record on each of its keys, or a lock that will become one.
    fn check_all_keys_reached(&self) -> Result<(), Violation> {
        let committed = self
            .first_decision
            .is_some_and(|decision| decision.commit.is_some());
        match self
            .keys
            .iter()
            .find(|it| committed && it.stage == Stage::Untouched)
        {
            None => Ok(()),
            Some(KeyState { key, .. }) => {
                let summary = format!("transaction {} never reached key {key}", self.start);
                Err(self.add_first_decision(Violation::new("write-missing", summary)))
            }
        }
    }

    fn add_first_decision(&self, violation: Violation) -> Violation {
        match self.first_decision {
            Some(decision) => violation
                .with_evidence_at(decision.time)
                .with_detail(format!("earlier {decision}")),
            None => violation,
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.key, self.commit) {
            (Some(key), Some(commit)) => write!(f, "it committed on key {key} at {commit}"),
            (Some(key), None) => write!(f, "it was rolled back on key {key}"),
            (None, Some(commit)) => write!(f, "its client reported a commit at {commit}"),
            (None, None) => f.write_str("its client reported a failure"),
        }
    }
}

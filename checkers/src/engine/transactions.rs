//! The transactions of a history, each with its epoch.

use rustc_hash::FxHashMap;
use seedfall_contract::client::Key;
use seedfall_contract::engine::{
    EngineRequest, RequestStep, TransactionMode, ValueId, decode_rows,
};
use seedfall_contract::{History, Outcome, Time, Value, Violation};

use super::timeline::Timeline;
use crate::Interval;
use crate::finding::quote;
use crate::isolation::TransactionStatus;

/// A read or a write of one key. `None` means that the key is absent.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Read(Key, Option<ValueId>),
    Write(Key, Option<ValueId>),
}

pub(super) struct Transaction {
    /// Its index in the history, and its positions among invocations and completions.
    pub interval: Interval,
    pub start_time: Time,
    pub end_time: Time,
    /// The index in [`Timeline::opens`] of the open after which it ran.
    pub epoch: usize,
    pub is_synced: bool,
    pub status: TransactionStatus,
    /// Its reads are listed only if it committed. A scan reads every key in its range.
    pub accesses: Vec<Access>,
}

impl Transaction {
    /// Iterates over the last write to each key.
    pub fn iter_final_writes(&self) -> impl Iterator<Item = (Key, Option<ValueId>)> {
        let mut seen_keys = Vec::new();
        (self.accesses.iter().rev()).filter_map(move |access| match *access {
            Access::Write(key, value) if !seen_keys.contains(&key) => {
                seen_keys.push(key);
                Some((key, value))
            }
            _ => None,
        })
    }

    pub fn is_committed(&self) -> bool {
        self.status == TransactionStatus::Committed
    }

    /// Returns whether it ended before `other` began. An embedded engine's call cannot take effect
    /// later than a call that follows it, even if its outcome is unknown.
    pub fn ends_before(&self, other: &Transaction) -> bool {
        self.epoch < other.epoch || self.interval.completed < other.interval.invoked
    }

    /// Adds its line to the witness of `violation`.
    pub fn add_to_witness(&self, violation: Violation, history: &History) -> Violation {
        let (index, start, end) = (self.interval.id, self.start_time, self.end_time);
        let operation = &history[index];
        let (request, outcome) = (quote(&operation.request), quote(&operation.outcome));
        let client = operation.client;
        let line = format!("op {index} of {client}, {start} to {end}: {request} -> {outcome}");
        violation.with_detail(line).involving(index)
    }
}

pub(super) struct TransactionList {
    /// In order of invocation.
    pub all: Vec<Transaction>,
    /// For each value, the index in `all` of its writer.
    pub writer_indexes: FxHashMap<ValueId, usize>,
}

impl TransactionList {
    /// Returns an error if `history` is not of the `key-value` workload.
    pub fn parse(history: &History, timeline: &Timeline) -> Result<TransactionList, String> {
        let (mut all, mut writer_indexes) = (Vec::new(), FxHashMap::default());
        for (index, operation) in history.iter().enumerate() {
            let request = EngineRequest::decode(&operation.request)
                .ok_or_else(|| format!("op {index} is not a request to an engine"))?;
            let EngineRequest::Transact(mode, steps) = request else {
                continue;
            };
            let end_time = operation.completed.map(|position| position.time);
            let open_count =
                (timeline.opens).partition_point(|open| end_time.is_none_or(|it| open.time <= it));
            let Some(epoch) = open_count.checked_sub(1) else {
                continue;
            };
            for step in &steps {
                if let RequestStep::Put(_, id, _) = *step
                    && writer_indexes.insert(id, all.len()).is_some()
                {
                    return Err(format!("op {index} writes value {id} a second time"));
                }
            }
            all.push(Transaction {
                interval: Interval::of(index, operation),
                start_time: operation.invoked.time,
                end_time: end_time.unwrap_or(operation.invoked.time),
                epoch,
                is_synced: mode == TransactionMode::Synced,
                status: match operation.outcome {
                    _ if mode == TransactionMode::RolledBack => TransactionStatus::Aborted,
                    Outcome::Ok(_) => TransactionStatus::Committed,
                    Outcome::Failed(_) => TransactionStatus::Aborted,
                    Outcome::Unknown(_) => TransactionStatus::Unknown,
                },
                accesses: list_accesses(&steps, operation.output()),
            });
        }
        Ok(TransactionList {
            all,
            writer_indexes,
        })
    }
}

fn list_accesses(steps: &[RequestStep], output: Option<&Value>) -> Vec<Access> {
    let mut results = output.and_then(Value::as_list).unwrap_or_default().iter();
    let mut accesses = Vec::with_capacity(steps.len());
    for step in steps {
        match *step {
            RequestStep::Put(key, id, _) => accesses.push(Access::Write(key, Some(id))),
            RequestStep::Delete(key) => accesses.push(Access::Write(key, None)),
            RequestStep::Get(key) if let Some(result) = results.next() => {
                accesses.push(Access::Read(key, result.as_int().map(|id| id as ValueId)));
            }
            RequestStep::Scan(start, end) if let Some(result) = results.next() => {
                let mut rows = decode_rows(result).peekable();
                accesses.extend((start..end).map(|key| {
                    Access::Read(key, rows.next_if(|row| row.0 == key).map(|row| row.1))
                }));
            }
            _ => {}
        }
    }
    accesses
}

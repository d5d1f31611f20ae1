//! The isolation of an engine's transactions.
//!
//! Each epoch is checked alone, as a history of registers whose initial state is what the engine
//! opened with. That check needs each write to be unique, so a delete writes a value of its own, and
//! a read of an absent key counts only if it is clear which delete it saw.

use std::collections::BTreeMap;

use seedfall_contract::client::Key;
use seedfall_contract::{
    Checker, History, SettingError, Settings, Subscriptions, Value, Verdict, Violation,
};

use super::timeline::{Open, Timeline};
use super::transactions::{Access, Transaction, TransactionList};
use crate::isolation::{Datatype, Level, Order, STEPS_IN_A_RUN, TransactionStatus, Transactions};
use crate::{Budget, Finding};

/// The `engine-isolation` checker. Its setting `level` is `strict-serializable` unless given.
pub struct EngineIsolation {
    timeline: Timeline,
    level: Level,
}

/// The transactions of one epoch.
struct Epoch<'a> {
    open: &'a Open,
    level: Level,
    /// For each key, the transactions that wrote it and did not abort, and whether each deleted it.
    writers: BTreeMap<Key, Vec<(&'a Transaction, bool)>>,
}

/// Returns the value that stands for the delete at `access_index` of `transaction`.
fn get_tombstone(transaction: &Transaction, access_index: usize) -> Value {
    format!("delete {access_index} of op {}", transaction.interval.id).into()
}

/// Returns the tombstone of the last write to `key` among the first `count` accesses, if that write
/// is a delete, and the value that it put otherwise.
fn find_last_write(transaction: &Transaction, key: Key, count: usize) -> Option<Value> {
    let mut accesses = transaction.accesses[..count].iter().enumerate().rev();
    accesses.find_map(|(index, access)| match *access {
        Access::Write(written_key, _) if written_key != key => None,
        Access::Write(_, Some(id)) => Some(Value::Int(id.into())),
        Access::Write(_, None) => Some(get_tombstone(transaction, index)),
        Access::Read(..) => None,
    })
}

impl<'a> Epoch<'a> {
    fn new(open: &'a Open, level: Level, transactions: &[&'a Transaction]) -> Epoch<'a> {
        let mut writers = BTreeMap::<Key, Vec<_>>::new();
        for transaction in transactions {
            if transaction.status != TransactionStatus::Aborted {
                for (key, value) in transaction.iter_final_writes() {
                    let writer = (*transaction, value.is_none());
                    writers.entry(key).or_default().push(writer);
                }
            }
        }
        Epoch {
            open,
            level,
            writers,
        }
    }

    /// Returns the version that `reader` saw when its access at `index` found `key` absent, or
    /// `None` if several are possible. If none is, it returns one that shows the anomaly.
    fn resolve_absent_read(&self, reader: &Transaction, index: usize, key: Key) -> Option<Value> {
        let unexplained = || Value::from("absent");
        if let Some(own_write) = find_last_write(reader, key, index) {
            return Some(own_write.as_int().map_or(own_write, |_| unexplained()));
        }
        let writers = self.writers.get(&key).map_or(&[][..], Vec::as_slice);
        let last_overwriter = (writers.iter().map(|(writer, _)| *writer))
            .rfind(|writer| writer.is_committed() && writer.ends_before(reader))
            .filter(|_| self.level.order == Order::RealTime);
        // `None` stands for the initial state.
        let deleters = (writers.iter().rev())
            .filter(|(writer, is_delete)| *is_delete && writer.interval != reader.interval)
            .filter(|(writer, _)| !reader.ends_before(writer))
            .map(|(writer, _)| Some(*writer));
        let mut sources = deleters.chain(self.open.get_value(key).is_none().then_some(None));
        let mut current_sources = sources.clone().filter(|source| {
            let is_overwritten_by = |overwriter| {
                source.is_none_or(|writer| writer.is_committed() && writer.ends_before(overwriter))
            };
            !last_overwriter.is_some_and(is_overwritten_by)
        });
        let source = match (current_sources.next(), current_sources.next()) {
            (Some(_), Some(_)) => return None,
            (only_source, _) => only_source.or_else(|| sources.next()),
        };
        match source {
            Some(Some(deleter)) => find_last_write(deleter, key, deleter.accesses.len()),
            Some(None) => Some(Value::Nil),
            None => Some(unexplained()),
        }
    }

    /// Returns the steps of `transaction` in the register model, where nil is the initial state.
    fn convert_steps(&self, transaction: &Transaction) -> Value {
        let (read, write) = (Value::from("r"), Value::from("w"));
        let accesses = transaction.accesses.iter().enumerate();
        Value::list(accesses.filter_map(|(index, access)| {
            let (function, key, value) = match *access {
                Access::Write(key, Some(id)) => (&write, key, Value::Int(id.into())),
                Access::Write(key, None) => (&write, key, get_tombstone(transaction, index)),
                Access::Read(key, None) => (
                    &read,
                    key,
                    self.resolve_absent_read(transaction, index, key)?,
                ),
                Access::Read(key, id) if id == self.open.get_value(key) => (&read, key, Value::Nil),
                Access::Read(key, Some(id)) => (&read, key, Value::Int(id.into())),
            };
            Some(Value::list([
                function.clone(),
                Value::Int(key as i64),
                value,
            ]))
        }))
    }

    fn check(&self, transactions: &[&Transaction], history: &History) -> Finding {
        let mut registers = Transactions::new(Datatype::Register);
        for transaction in transactions {
            let (interval, steps) = (transaction.interval, self.convert_steps(transaction));
            let process = Value::Int(history[interval.id].client.number().into());
            if let Err(cause) = registers.add(interval, &process, transaction.status, &steps) {
                return Finding::Unknown(format!("op {}: {cause}", interval.id));
            }
        }
        registers.check(self.level, Budget::steps(STEPS_IN_A_RUN))
    }
}

impl EngineIsolation {
    /// Finds a read of a value from an earlier epoch, other than the one that the engine opened with.
    fn find_resurrected_value(
        &self,
        transactions: &TransactionList,
        history: &History,
    ) -> Option<Violation> {
        transactions.all.iter().find_map(|reader| {
            let open = &self.timeline.opens[reader.epoch];
            let (key, id, writer) = reader.accesses.iter().find_map(|access| match *access {
                Access::Read(key, Some(id)) if open.get_value(key) != Some(id) => {
                    let writer = &transactions.all[*transactions.writer_indexes.get(&id)?];
                    (writer.epoch < reader.epoch).then_some((key, id, writer))
                }
                _ => None,
            })?;
            let state = (open.get_value(key)).map_or("absent".to_owned(), |id| format!("value {id}"));
            let summary = format!(
                "op {} read the old value {id} in key {key}, which was {state} when the engine opened at {}",
                reader.interval.id, open.time
            );
            let violation = (self.timeline).create_violation("resurrected-value", summary, reader.end_time);
            Some([writer, reader].into_iter().fold(violation, |violation, it| it.add_to_witness(violation, history)))
        })
    }
}

impl Checker for EngineIsolation {
    fn name() -> &'static str {
        "engine-isolation"
    }

    fn description() -> &'static str {
        "The engine's transactions show no anomaly that its isolation level forbids"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        Ok(EngineIsolation {
            timeline: Timeline::default(),
            level: settings.choice("level", &Level::ALL)?,
        })
    }

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        Timeline::subscribe(subscriptions, |checker| &mut checker.timeline);
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let transactions = match TransactionList::parse(history, &self.timeline) {
            Ok(transactions) => transactions,
            Err(cause) => return Verdict::Unknown(cause),
        };
        if let Some(violation) = self.find_resurrected_value(&transactions, history) {
            return Verdict::Violated(violation);
        }
        let mut by_epoch = vec![Vec::new(); self.timeline.opens.len()];
        (transactions.all.iter()).for_each(|it| by_epoch[it.epoch].push(it));
        let mut checked_count = 0;
        for (open, transactions) in self.timeline.opens.iter().zip(by_epoch) {
            let finding = Epoch::new(open, self.level, &transactions).check(&transactions, history);
            match finding.verdict(history, "transactions") {
                Verdict::Held { judged, .. } => checked_count += judged,
                Verdict::Violated(anomaly) => {
                    return Verdict::Violated(self.timeline.qualify_violation(anomaly));
                }
                unknown => return unknown,
            }
        }
        Verdict::Held {
            judged: checked_count,
            unit: "transactions",
        }
    }
}

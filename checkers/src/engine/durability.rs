//! What an engine must hold when it opens.
//!
//! A commit is *present* in a recovered state if each key that it wrote has its value, or that of a
//! commit that may have come later. A commit must be present if it is durable, or if any of its
//! writes is visible. Every other commit, including one that failed, may or may not be.

use std::collections::BTreeMap;

use seedfall_contract::client::Key;
use seedfall_contract::engine::{EngineEvent, ValueId};
use seedfall_contract::observation::lifecycle::DiskErrorKind;
use seedfall_contract::{
    Checker, History, Observed, SettingError, Settings, Subscriptions, Verdict, Violation,
};

use super::timeline::{Open, Timeline};
use super::transactions::{Access, Transaction, TransactionList};
use crate::isolation::TransactionStatus;

/// The worst event that an acknowledged, unsynced commit survives, if the disk returns no error.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UnsyncedGuarantee {
    Nothing,
    Close,
    Crash,
}

/// The `engine-durability` checker.
pub struct EngineDurability {
    timeline: Timeline,
    unsynced_guarantee: UnsyncedGuarantee,
    /// Whether a synced commit also makes durable the commits that its epoch acknowledged before.
    sync_covers_earlier_commits: bool,
}

/// The index of a transaction in [`TransactionList::all`], and the last value that it gave a key.
type Write = (usize, Option<ValueId>);

struct RecoveryCheck<'a> {
    checker: &'a EngineDurability,
    history: &'a History,
    transactions: &'a TransactionList,
    /// For each key, the writes of the transactions that did not abort.
    writes: BTreeMap<Key, Vec<Write>>,
    /// For each epoch, the index of the last invoked of its acknowledged, synced commits.
    last_synced_indexes: Vec<Option<usize>>,
}

impl<'a> RecoveryCheck<'a> {
    fn new(
        checker: &'a EngineDurability,
        history: &'a History,
        transactions: &'a TransactionList,
    ) -> RecoveryCheck<'a> {
        let mut writes = BTreeMap::<Key, Vec<Write>>::new();
        let mut last_synced_indexes = vec![None; checker.timeline.opens.len()];
        let indexed = transactions.all.iter().enumerate();
        for (index, transaction) in indexed.filter(|it| it.1.status != TransactionStatus::Aborted) {
            for (key, value) in transaction.iter_final_writes() {
                writes.entry(key).or_default().push((index, value));
                // An engine may skip the sync of a commit that changes nothing, as a delete can be.
                if transaction.is_synced && transaction.is_committed() && value.is_some() {
                    last_synced_indexes[transaction.epoch] = Some(index);
                }
            }
        }
        RecoveryCheck {
            checker,
            history,
            transactions,
            writes,
            last_synced_indexes,
        }
    }

    /// Returns whether `earlier` cannot have taken effect after `later`.
    fn precedes(&self, earlier: usize, later: usize) -> bool {
        let TransactionList {
            all,
            writer_indexes,
        } = self.transactions;
        let reads_from_earlier = |access: &Access| matches!(access, Access::Read(_, Some(id)) if writer_indexes.get(id) == Some(&earlier));
        earlier != later
            && (all[earlier].ends_before(&all[later])
                || all[later].accesses.iter().any(reads_from_earlier))
    }

    /// Returns the synced commit that made `transaction` durable, which may be itself.
    fn find_covering_commit(&self, transaction: &'a Transaction) -> Option<&'a Transaction> {
        if transaction.is_synced {
            return Some(transaction);
        }
        let last = &self.transactions.all[self.last_synced_indexes[transaction.epoch]?];
        (self.checker.sync_covers_earlier_commits && transaction.ends_before(last)).then_some(last)
    }

    /// Returns the first epoch whose unsynced commits must be present at the start of `epoch`.
    fn find_first_intact_epoch(&self, epoch: usize) -> usize {
        let (timeline, guarantee) = (&self.checker.timeline, self.checker.unsynced_guarantee);
        if guarantee == UnsyncedGuarantee::Nothing {
            return epoch;
        }
        let stops = (timeline.stops.iter())
            .filter(|(_, stop)| stop.power_lost || guarantee == UnsyncedGuarantee::Close);
        let errors =
            (timeline.disk_errors.iter()).filter(|it| it.1.kind != DiskErrorKind::ShortWrite);
        let times = stops.map(|it| it.0).chain(errors.map(|it| it.0));
        let last_loss = times.filter(|it| *it <= timeline.opens[epoch].time).max();
        (timeline.opens).partition_point(|open| Some(open.time) <= last_loss)
    }

    /// Checks the state in which `epoch` began.
    fn check_epoch(&self, epoch: usize) -> Result<(), Violation> {
        let (all, open) = (&self.transactions.all, &self.checker.timeline.opens[epoch]);
        let mut is_visible = vec![false; all.len()];
        for &(key, id) in &open.rows {
            let mut writes = self.writes.get(&key).into_iter().flatten();
            match writes.rfind(|(index, value)| *value == Some(id) && all[*index].epoch < epoch) {
                Some((index, _)) => is_visible[*index] = true,
                None => return Err(self.report_uncommitted(open, key, id)),
            }
        }
        while let Some(delete_index) = self.check_keys(epoch, &is_visible)? {
            is_visible[delete_index] = true;
        }
        Ok(())
    }

    /// Checks each key against the commits that must be present. Returns one more transaction that
    /// is visible, if its delete alone explains why a key is absent.
    fn check_keys(&self, epoch: usize, is_visible: &[bool]) -> Result<Option<usize>, Violation> {
        let (all, open) = (&self.transactions.all, &self.checker.timeline.opens[epoch]);
        let (first_intact_epoch, mut visible_delete) = (self.find_first_intact_epoch(epoch), None);
        let is_required = Vec::from_iter(all.iter().zip(is_visible).map(|(it, is_visible)| {
            let is_durable =
                it.epoch >= first_intact_epoch || self.find_covering_commit(it).is_some();
            *is_visible || it.epoch < epoch && it.is_committed() && is_durable
        }));
        for (&key, writes) in &self.writes {
            let found = open.get_value(key);
            let indexes = writes.iter().rev().map(|(index, _)| *index);
            let required = indexes.filter(|index| is_required[*index]);
            let find_successor = |source| required.clone().find(|it| self.precedes(source, *it));
            // One write explains a value. Any delete can explain an absent key.
            let mut sources = (writes.iter().rev())
                .filter(|(index, value)| *value == found && all[*index].epoch < epoch)
                .map(|(index, _)| *index);
            let mut candidates = sources.clone().filter(|it| find_successor(*it).is_none());
            if let Some(candidate) = candidates.next() {
                let is_required_put =
                    |(index, value): &Write| value.is_some() && is_required[*index];
                if !is_required[candidate]
                    && writes.iter().any(is_required_put)
                    && candidates.next().is_none()
                {
                    visible_delete = Some(candidate);
                }
                continue;
            }
            let source = sources.next();
            if let Some(missing) = source.map_or(required.clone().next(), find_successor) {
                return Err(self.report_missing(open, key, missing, source, is_visible[missing]));
            }
        }
        Ok(visible_delete)
    }

    fn report_uncommitted(&self, open: &Open, key: Key, id: ValueId) -> Violation {
        let summary =
            format!("the engine opened with value {id} in key {key}, which no commit left");
        let timeline = &self.checker.timeline;
        let violation = timeline.create_violation("uncommitted-value", summary, open.time);
        let writer = self.transactions.writer_indexes.get(&id).into_iter();
        writer.fold(violation, |violation, index| {
            self.transactions.all[*index].add_to_witness(violation, self.history)
        })
    }

    /// Reports that `key` lacks the write of the transaction at `missing_index`, and has that of the
    /// one at `source_index` if any.
    fn report_missing(
        &self,
        open: &Open,
        key: Key,
        missing_index: usize,
        source_index: Option<usize>,
        is_partly_visible: bool,
    ) -> Violation {
        let (timeline, all) = (&self.checker.timeline, &self.transactions.all);
        let missing = &all[missing_index];
        let covering = (self.find_covering_commit(missing)).filter(|_| !is_partly_visible);
        let state = match open.get_value(key) {
            Some(id) => format!("key {key} has the older value {id}"),
            None => format!("key {key} is absent"),
        };
        let (kind, problem) = match covering {
            _ if is_partly_visible => ("commit-torn", "is only partly present"),
            Some(_) => ("commit-lost", "was acknowledged as durable and is lost"),
            None => (
                "unsynced-commit-lost",
                "is lost although no fault allows it",
            ),
        };
        let index = missing.interval.id;
        let summary = format!("op {index} {problem}: when the engine opened, {state}");
        let client = Some(self.history[index].client);
        let own_error = (timeline.find_disk_error(missing.start_time..=missing.end_time, client))
            .filter(|_| covering.is_some());
        let violation = match own_error {
            Some((time, error)) => timeline.add_options(
                Violation::new(format!("{kind}-during-{}", error.get_name()), summary)
                    .with_time(open.time)
                    .with_evidence_at(time),
            ),
            None => timeline.create_violation(kind, summary, open.time),
        };
        let covering = covering.filter(|it| it.interval != missing.interval);
        let cited = [source_index.map(|it| &all[it]), Some(missing), covering];
        (cited.into_iter().flatten()).fold(violation, |violation, transaction| {
            transaction.add_to_witness(violation, self.history)
        })
    }
}

impl EngineDurability {
    fn check_event(&mut self, event: &Observed<EngineEvent>) -> Result<(), Violation> {
        match &event.what {
            EngineEvent::WrongData(description) => {
                Err((self.timeline).create_violation("wrong-data", description.clone(), event.time))
            }
            _ => Ok(()),
        }
    }
}

impl Checker for EngineDurability {
    fn name() -> &'static str {
        "engine-durability"
    }

    fn description() -> &'static str {
        "The engine opens with every durable commit, and with each other commit whole or absent"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        let guarantees = [
            ("close", UnsyncedGuarantee::Close),
            ("crash", UnsyncedGuarantee::Crash),
            ("nothing", UnsyncedGuarantee::Nothing),
        ];
        Ok(EngineDurability {
            timeline: Timeline::default(),
            unsynced_guarantee: settings.choice("unsynced_survives", &guarantees)?,
            sync_covers_earlier_commits: settings.flag("sync_covers_earlier", true)?,
        })
    }

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        Timeline::subscribe(subscriptions, |checker| &mut checker.timeline);
        subscriptions.add(Self::check_event);
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let transactions = match TransactionList::parse(history, &self.timeline) {
            Ok(transactions) => transactions,
            Err(cause) => return Verdict::Unknown(cause),
        };
        let (check, open_count) = (
            RecoveryCheck::new(self, history, &transactions),
            self.timeline.opens.len(),
        );
        match (0..open_count).try_for_each(|epoch| check.check_epoch(epoch)) {
            Ok(()) => Verdict::Held {
                judged: open_count.saturating_sub(1) as u64,
                unit: "recoveries",
            },
            Err(violation) => Verdict::Violated(violation),
        }
    }
}

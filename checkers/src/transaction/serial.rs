//! The order of commit timestamps is a serial order of the serializable transactions.
//!
//! That holds if what each one read is still current where it commits. A transaction that commits
//! nothing is serialized at its snapshot, which `snapshot-reads` checks.

use std::ops::Range;

use rustc_hash::FxHashMap;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::transaction::{
    Content, GapRead, Isolation, KeyCommitted, KeyRead, TransactionBegan, TransactionEnded,
    TransactionOutcome,
};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Verdict, Violation};

use super::versions::{ReadMark, Revisions, Version, VersionTable};
use crate::metadata::checker_metadata;

/// The `serial-order` checker.
#[derive(Default)]
pub struct SerialOrder {
    revisions: Revisions,
    versions: VersionTable,
    /// What each serializable transaction that may yet commit has read, and as of when.
    read_sets: FxHashMap<Timestamp, Vec<(Range<Key>, Timestamp)>>,
    commit_count: u64,
}

impl Checker for SerialOrder {
    checker_metadata!(
        "serial-order",
        WhiteBox,
        "What a serializable transaction read, gaps included, still holds at its commit timestamp"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_transaction_began)
            .add(Self::on_key_read)
            .add(Self::on_gap_read)
            .add(Self::on_transaction_ended)
            .add(Self::on_key_committed);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.commit_count,
            unit: "serializable commits",
        }
    }
}

impl SerialOrder {
    fn on_transaction_began(&mut self, event: &Observed<TransactionBegan>) {
        if event.isolation == Isolation::Serializable {
            self.read_sets.insert(event.start, Vec::new());
        }
    }

    fn on_key_read(&mut self, event: &Observed<KeyRead>) {
        if let Some(reads) = self.read_sets.get_mut(&event.start) {
            reads.push((event.key..event.key + 1, event.read_timestamp));
        }
    }

    fn on_gap_read(&mut self, event: &Observed<GapRead>) {
        if let Some(reads) = self.read_sets.get_mut(&event.start) {
            reads.push((event.from..event.to, event.start));
        }
    }

    fn on_transaction_ended(&mut self, event: &Observed<TransactionEnded>) {
        if let TransactionOutcome::ReadOnly | TransactionOutcome::Failed = event.outcome {
            self.read_sets.remove(&event.start);
        }
    }

    fn on_key_committed(&mut self, event: &Observed<KeyCommitted>) -> Result<(), Violation> {
        let Some(version) = self.revisions.insert_commit(event) else {
            return Ok(());
        };
        if version.content != Content::UNCHANGED {
            let history = self.versions.entry(event.key);
            history.insert(version);
            let mark = history.read_mark;
            if version.commit <= mark.until && version.start != mark.reader {
                return Err(report_outdated_read(event.key, mark, version));
            }
        }
        self.check_read_set(version)
    }

    /// Checks the reads of a transaction when its first key commits, as `version`.
    fn check_read_set(&mut self, version: Version) -> Result<(), Violation> {
        let (reader, until, time) = (version.start, version.commit, version.time);
        let Some(reads) = self.read_sets.remove(&reader) else {
            return Ok(());
        };
        self.commit_count += 1;
        let mark = ReadMark {
            until,
            reader,
            time,
        };
        for (keys, read_timestamp) in reads {
            for (key, history) in self.versions.range(keys.clone()) {
                let latest = history
                    .get_versions_up_to(until)
                    .iter()
                    .rfind(|it| it.start != reader);
                if let Some(version) = latest.filter(|it| it.commit > read_timestamp) {
                    return Err(report_outdated_read(key, mark, *version));
                }
            }
            self.versions.mark_range(keys, mark);
        }
        Ok(())
    }
}

fn report_outdated_read(
    key: Key,
    ReadMark {
        until,
        reader,
        time,
    }: ReadMark,
    version: Version,
) -> Violation {
    let summary = format!("a serializable transaction committed on an outdated read of key {key}");
    Violation::new("outdated-read", summary)
        .with_evidence_at(time)
        .with_evidence_at(version.time)
        .with_detail(format!("{reader} read key {key}, and committed at {until}"))
        .with_detail(format!("it did not see {version}"))
}

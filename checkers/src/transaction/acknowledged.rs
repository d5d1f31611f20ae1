//! A black-box check: no acknowledged write is lost, and no failed one is seen.
//!
//! A read gives the latest acknowledged write at or below its timestamp, or else a write whose
//! outcome nobody has reported. And a snapshot taken after an acknowledgement includes it.
//!
//! A read often precedes the report of a write that it should or should not have seen. So each
//! reported outcome checks the reads of the transaction's keys again.

use rustc_hash::FxHashMap;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::transaction::{
    Content, GapRead, KeyRead, SnapshotRequested, TransactionBegan, TransactionEnded,
    TransactionOutcome, WriteIntended,
};
use seedfall_contract::{
    Checker, History, NodeId, Observed, Subscriptions, Time, Verdict, Violation,
};
use smallvec::SmallVec;

use super::by_key::ByKey;
use super::versions::{KeyHistory, Version, VersionTable, add_version_evidence, get_content};
use crate::metadata::checker_metadata;

/// The writes of each transaction that is committing, or whose outcome stayed unknown.
type WritesInDoubt = FxHashMap<Timestamp, SmallVec<[(Key, Content); 2]>>;

/// A finished read of one key.
#[derive(Clone, Copy)]
struct PastRead {
    reader: Timestamp,
    timestamp: Timestamp,
    content: Content,
}

/// The `acknowledged-writes` checker.
#[derive(Default)]
pub struct AcknowledgedWrites {
    acknowledged: VersionTable,
    in_doubt: WritesInDoubt,
    /// The reads of each key, sorted by timestamp.
    key_reads: ByKey<Vec<PastRead>>,
    /// Sorted by timestamp.
    gap_reads: Vec<GapRead>,
    /// The highest commit timestamp acknowledged, and the time of that.
    max_commit: (Timestamp, Time),
    /// The value of `max_commit` when each client last requested a snapshot.
    min_snapshots: FxHashMap<NodeId, (Timestamp, Time)>,
    read_count: u64,
}

impl Checker for AcknowledgedWrites {
    checker_metadata!(
        "acknowledged-writes",
        BlackBox,
        "Reads show every acknowledged write, and none that was reported as failed"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_snapshot_requested)
            .add(Self::on_transaction_began)
            .add(Self::on_write_intended)
            .add(Self::on_transaction_ended)
            .add(Self::on_key_read)
            .add(Self::on_gap_read);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.read_count,
            unit: "reads",
        }
    }
}

impl AcknowledgedWrites {
    fn on_snapshot_requested(&mut self, event: &Observed<SnapshotRequested>) {
        self.min_snapshots.insert(event.node, self.max_commit);
    }

    fn on_transaction_began(
        &mut self,
        event: &Observed<TransactionBegan>,
    ) -> Result<(), Violation> {
        let (client, start) = (event.node, event.start);
        let Some((commit, time)) = self.min_snapshots.get(&client).filter(|it| start < it.0) else {
            return Ok(());
        };
        let summary = "a new snapshot omits an acknowledged commit";
        Err(Violation::new("stale-snapshot", summary)
            .with_evidence_at(*time)
            .with_detail(format!("a commit at {commit} was acknowledged"))
            .with_detail(format!(
                "then {client} requested a snapshot, and got {start}"
            )))
    }

    fn on_write_intended(&mut self, event: &Observed<WriteIntended>) {
        if event.content != Content::UNCHANGED {
            let writes = self.in_doubt.entry(event.start).or_default();
            writes.push((event.key, event.content));
        }
    }

    fn on_transaction_ended(
        &mut self,
        event: &Observed<TransactionEnded>,
    ) -> Result<(), Violation> {
        let start = event.start;
        let commit = match event.outcome {
            TransactionOutcome::Committed(commit) => Some(commit),
            TransactionOutcome::Failed => None,
            TransactionOutcome::ReadOnly | TransactionOutcome::Unknown => return Ok(()),
        };
        self.max_commit = self
            .max_commit
            .max((commit.unwrap_or_default(), event.time));
        for (key, content) in self.in_doubt.remove(&start).unwrap_or_default() {
            if let Some(commit) = commit {
                self.acknowledged.entry(key).insert(Version {
                    start,
                    commit,
                    content,
                    time: event.time,
                });
            }
            self.recheck_reads(key, start).map_err(|violation| {
                let outcome = commit.map_or("failed", |_| "committed");
                violation.with_detail(format!("{start} was reported as {outcome} after that read"))
            })?;
        }
        Ok(())
    }

    /// Checks the finished reads of `key` whose timestamps are above `start`.
    fn recheck_reads(&mut self, key: Key, start: Timestamp) -> Result<(), Violation> {
        let key_reads = self.key_reads.entry(key).iter().rev().copied();
        let gap_reads = self.gap_reads.iter().rev();
        let gap_reads = gap_reads
            .take_while(|gap| gap.start > start)
            .filter(|gap| (gap.from..gap.to).contains(&key))
            .map(|gap| PastRead::from_gap(*gap));
        let history = self.acknowledged.entry(key);
        (key_reads.take_while(|read| read.timestamp > start))
            .chain(gap_reads)
            .try_for_each(|read| read.check(key, history, &self.in_doubt))
    }

    fn on_key_read(&mut self, event: &Observed<KeyRead>) -> Result<(), Violation> {
        self.read_count += 1;
        let read = PastRead {
            reader: event.start,
            timestamp: event.read_timestamp,
            content: event.content,
        };
        insert_sorted(self.key_reads.entry(event.key), read, |it| it.timestamp);
        read.check(
            event.key,
            self.acknowledged.entry(event.key),
            &self.in_doubt,
        )
    }

    fn on_gap_read(&mut self, event: &Observed<GapRead>) -> Result<(), Violation> {
        let gap = event.what;
        self.read_count += 1;
        insert_sorted(&mut self.gap_reads, gap, |it| it.start);
        let mut histories = self.acknowledged.range(gap.from..gap.to);
        histories.try_for_each(|(key, history)| {
            PastRead::from_gap(gap).check(key, history, &self.in_doubt)
        })
    }
}

impl PastRead {
    fn from_gap(gap: GapRead) -> PastRead {
        PastRead {
            reader: gap.start,
            timestamp: gap.start,
            content: Content::NIL,
        }
    }

    /// `history` holds the acknowledged versions of `key`.
    #[inline]
    fn check(
        self,
        key: Key,
        history: &KeyHistory,
        in_doubt: &WritesInDoubt,
    ) -> Result<(), Violation> {
        let (reader, actual) = (self.reader, self.content);
        let latest = history.get_version_at(self.timestamp);
        let mut in_doubt = in_doubt.values().flatten();
        if actual == get_content(latest) || in_doubt.any(|write| *write == (key, actual)) {
            return Ok(());
        }
        let summary = format!("a read of key {key} contradicts the reported outcomes");
        Err(
            add_version_evidence(Violation::new("contradicted-outcome", summary), latest)
                .with_detail(format!("{reader} read key {key} and got {actual}"))
                .with_detail(match latest {
                    Some(version) => format!("it should see the acknowledged {version}"),
                    None => "no write of the key was acknowledged by then".to_owned(),
                })
                .with_detail(format!(
                    "no transaction of unknown outcome wrote {actual} there"
                )),
        )
    }
}

/// Reads arrive nearly in order of timestamp, so the search starts at the end.
#[inline]
fn insert_sorted<T>(reads: &mut Vec<T>, read: T, get_timestamp: impl Fn(&T) -> Timestamp) {
    let is_not_later = |other: &T| get_timestamp(other) <= get_timestamp(&read);
    let index = reads.iter().rposition(is_not_later).map_or(0, |it| it + 1);
    reads.insert(index, read);
}

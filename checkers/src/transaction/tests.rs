//! Each checker on short transcripts: one that it must pass, and one for each way to fail it.

use rustc_hash::FxHashMap;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::observation::transaction::{
    Content, FinalVersions, GapRead, GcRoundFinished, GcStarted, Isolation, KeyCommitted,
    KeyLocked, KeyRead, KeyRolledBack, SnapshotRequested, TransactionBegan, TransactionEnded,
    TransactionOutcome, WriteIntended,
};
use seedfall_contract::{
    Checker, Event, HistoryPosition, NodeId, Outcome, Phase, Request, Time, Value, Verdict,
};

use super::*;
use crate::testing::{TestEvent, run_checker};

/// Observations and operations, one microsecond apart. Timestamps are plain numbers.
#[derive(Clone, Default)]
struct Transcript {
    events: Vec<TestEvent>,
    /// The events that changed a key.
    changes: Vec<TestEvent>,
    history: Vec<Operation>,
    revisions: FxHashMap<Key, u32>,
}

fn content(value: i64) -> Content {
    Content::of(&value.into())
}

impl Transcript {
    fn now(&self) -> Time {
        Time((self.events.len() + self.history.len()) as u64)
    }

    fn emit(mut self, event: impl Event + Clone) -> Self {
        self.events
            .push(TestEvent::new(self.now(), NodeId::client(0), event));
        self
    }

    fn change<E: Event + Clone>(mut self, key: Key, create_event: impl FnOnce(u32) -> E) -> Self {
        let revision = self.revisions.entry(key).or_default();
        *revision += 1;
        let event = create_event(*revision);
        self = self.emit(event);
        self.changes.extend(self.events.last().cloned());
        self
    }

    /// A restarted replica reports every change again.
    fn replay(mut self) -> Self {
        for mut event in self.changes.clone() {
            event.time = self.now();
            self.events.push(event);
        }
        self
    }

    fn begin(self, start: u64, isolation: Isolation) -> Self {
        let start = Timestamp(start);
        self.emit(SnapshotRequested)
            .emit(TransactionBegan { start, isolation })
    }

    fn read(self, start: u64, key: Key, value: i64) -> Self {
        self.read_at(start, start, key, value)
    }

    fn read_at(self, start: u64, at: u64, key: Key, value: i64) -> Self {
        let (start, at, content) = (Timestamp(start), Timestamp(at), content(value));
        self.emit(KeyRead {
            start,
            key,
            read_timestamp: at,
            content,
        })
    }

    fn gap(self, start: u64, from: Key, to: Key) -> Self {
        let start = Timestamp(start);
        self.emit(GapRead { start, from, to })
    }

    fn intend(self, start: u64, key: Key, value: i64) -> Self {
        let (start, content) = (Timestamp(start), content(value));
        self.emit(WriteIntended {
            start,
            key,
            content,
        })
    }

    fn lock(self, start: u64, key: Key) -> Self {
        self.lock_as(start, key, true)
    }

    fn lock_as(self, start: u64, key: Key, blocks_readers: bool) -> Self {
        let start = Timestamp(start);
        self.change(key, |revision| KeyLocked {
            start,
            key,
            blocks_readers,
            revision,
        })
    }

    fn commit(self, start: u64, key: Key, value: i64, at: u64) -> Self {
        let (start, commit, content) = (Timestamp(start), Timestamp(at), content(value));
        self.change(key, |revision| KeyCommitted {
            start,
            key,
            commit,
            content,
            revision,
        })
    }

    fn roll_back(self, start: u64, key: Key) -> Self {
        let start = Timestamp(start);
        self.change(key, |revision| KeyRolledBack {
            start,
            key,
            revision,
        })
    }

    fn end(self, start: u64, outcome: TransactionOutcome) -> Self {
        let start = Timestamp(start);
        self.emit(TransactionEnded { start, outcome })
    }

    fn operation(mut self, function: &'static str, input: &[i64], output: &[i64]) -> Self {
        let position = HistoryPosition {
            order: self.now().0,
            time: self.now(),
        };
        self.history.push(Operation {
            client: NodeId::client(0),
            phase: Phase::Closing,
            request: Request::new(function, Value::list(input.iter().copied())),
            invoked: position,
            completed: Some(position),
            outcome: Outcome::Ok(Value::list(output.iter().copied())),
        });
        self
    }

    /// Returns the number of items checked, or the kind of its violation.
    fn check<C: Checker + Default>(&self) -> String {
        match run_checker(C::default(), &self.events, &self.history) {
            Verdict::Held { judged, .. } => format!("held {judged}"),
            Verdict::Violated(violation) => violation.kind.clone(),
            Verdict::Unknown(reason) => reason,
        }
    }
}

fn new() -> Transcript {
    Transcript::default()
}

#[test]
fn a_read_sees_exactly_the_commits_at_or_below_it() {
    let check = |it: Transcript| it.check::<SnapshotReads>();
    let base = || new().commit(1, 5, 10, 2).commit(3, 5, 20, 6);
    assert_eq!(
        check(base().read(5, 5, 10).read(6, 5, 20).gap(1, 0, 9).replay()),
        "held 3"
    );
    assert_eq!(check(base().read(6, 5, 10)), "wrong-read");
    assert_eq!(check(base().read(5, 5, 20)), "wrong-read");
    assert_eq!(check(base().gap(2, 0, 9)), "wrong-read");
    assert_eq!(
        check(base().read(9, 5, 20).commit(7, 5, 30, 9)),
        "commit-beneath-read"
    );
    assert_eq!(
        check(base().gap(9, 0, 5).commit(7, 3, 30, 8)),
        "commit-beneath-read"
    );
}

#[test]
fn overlapping_writers_of_a_key_conflict() {
    let check = |it: Transcript| it.check::<WriteConflicts>();
    let base = || new().commit(1, 0, 10, 4);
    assert_eq!(check(base().commit(4, 0, 20, 5).replay()), "held 2");
    assert_eq!(
        check(base().read_at(3, 4, 0, 10).commit(3, 0, 20, 5)),
        "held 2"
    );
    assert_eq!(
        check(base().lock(3, 0).commit(3, 0, 20, 5)),
        "overlapping-writers"
    );
    assert_eq!(
        check(base().read_at(3, 4, 0, 10).commit(3, 0, 20, 4)),
        "overlapping-writers"
    );
}

#[test]
fn a_transaction_has_one_outcome() {
    let check = |it: Transcript| it.check::<Atomicity>();
    let base = || new().intend(1, 0, 10).intend(1, 1, 20).lock(1, 0);
    let committed = || base().lock(1, 1).commit(1, 0, 10, 2);
    let acknowledged = TransactionOutcome::Committed(Timestamp(2));
    let finished = RunFinished;
    assert_eq!(
        check(committed().end(1, acknowledged).replay().emit(finished)),
        "held 1"
    );
    assert_eq!(check(committed().roll_back(1, 1)), "half-committed");
    assert_eq!(
        check(committed().commit(1, 1, 20, 3)),
        "two-commit-timestamps"
    );
    assert_eq!(check(committed().commit(1, 1, 21, 2)), "unintended-write");
    assert_eq!(
        check(committed().end(1, TransactionOutcome::Failed)),
        "failed-but-committed"
    );
    assert_eq!(
        check(base().end(1, acknowledged).roll_back(1, 0)),
        "acknowledged-but-rolled-back"
    );
    assert_eq!(
        check(base().roll_back(1, 0).lock(1, 0)),
        "locked-after-ending"
    );
    assert_eq!(check(base().commit(1, 0, 10, 2)), "held 1");
    assert_eq!(
        check(base().commit(1, 0, 10, 2).emit(finished)),
        "write-missing"
    );
}

#[test]
fn reads_agree_with_reported_outcomes() {
    let check = |it: Transcript| it.check::<AcknowledgedWrites>();
    let base = || {
        new()
            .intend(1, 0, 10)
            .end(1, TransactionOutcome::Committed(Timestamp(3)))
            .intend(4, 0, 20)
    };
    assert_eq!(
        check(
            base()
                .end(4, TransactionOutcome::Unknown)
                .read(6, 0, 10)
                .read(7, 0, 20)
        ),
        "held 2"
    );
    assert_eq!(
        check(base().end(4, TransactionOutcome::Failed).read(6, 0, 20)),
        "contradicted-outcome"
    );
    assert_eq!(check(base().gap(6, 0, 2)), "contradicted-outcome");
    assert_eq!(check(base().begin(3, Isolation::Snapshot)), "held 0");
    assert_eq!(
        check(base().begin(2, Isolation::Snapshot)),
        "stale-snapshot"
    );
}

#[test]
fn reported_outcome_is_checked_against_earlier_reads() {
    let check = |it: Transcript| it.check::<AcknowledgedWrites>();
    let commit_at = |timestamp| TransactionOutcome::Committed(Timestamp(timestamp));
    let seen = || new().intend(4, 0, 20).read(6, 0, 20);
    assert_eq!(check(seen().end(4, commit_at(6))), "held 1");
    for outcome in [commit_at(7), TransactionOutcome::Failed] {
        assert_eq!(check(seen().end(4, outcome)), "contradicted-outcome");
    }
    let missed = || new().gap(6, 0, 2).gap(3, 0, 2).intend(4, 0, 20);
    assert_eq!(check(missed().end(4, commit_at(7))), "held 2");
    assert_eq!(check(missed().end(4, commit_at(6))), "contradicted-outcome");
}

#[test]
fn lock_is_leftover_only_after_it_should_have_been_resolved() {
    let check = |it: Transcript| it.check::<LeftoverLocks>();
    let base = || new().lock(5, 0);
    let read_all = |it: Transcript| it.operation("close", &[], &[]);
    let close = |it: Transcript| it.emit(RunFinished);
    let collect = |at| {
        base().emit(GcStarted {
            safe_point: Timestamp(at),
        })
    };
    assert_eq!(
        check(close(read_all(base()).roll_back(5, 0).replay().lock(9, 1))),
        "held 1"
    );
    assert_eq!(check(read_all(base())), "held 0");
    assert_eq!(
        check(close(read_all(base().roll_back(4, 0)))),
        "lock-left-at-end"
    );
    assert_eq!(check(close(read_all(new().lock_as(5, 0, false)))), "held 0");
    assert_eq!(check(base().lock(6, 0)), "lock-overrun");
    assert_eq!(check(base().commit(6, 0, 1, 7)), "lock-overrun");
    assert_eq!(check(collect(5)), "held 0");
    assert_eq!(check(collect(6)), "lock-below-safe-point");
}

#[test]
fn a_serializable_read_holds_until_the_commit() {
    let check = |it: Transcript| it.check::<SerialOrder>();
    let reader = |isolation| new().begin(2, isolation).read(2, 0, 10).gap(2, 4, 8);
    let base = || reader(Isolation::Serializable);
    assert_eq!(
        check(
            base()
                .commit(2, 0, 1, 5)
                .commit(2, 4, 1, 5)
                .commit(3, 6, 1, 6)
        ),
        "held 1"
    );
    assert_eq!(
        check(base().commit(3, 0, 1, 4).commit(2, 1, 1, 5)),
        "outdated-read"
    );
    assert_eq!(
        check(base().commit(2, 1, 1, 5).commit(3, 6, 1, 5)),
        "outdated-read"
    );
    assert_eq!(
        check(
            reader(Isolation::Snapshot)
                .commit(3, 0, 1, 4)
                .commit(2, 1, 1, 5)
        ),
        "held 0"
    );
}

#[test]
fn an_audit_finds_the_opening_total() {
    let audit = |balances: &[i64]| {
        let opened = new().operation("open", &[2, 50], &[]);
        opened
            .operation("audit", &[], balances)
            .check::<BankTotal>()
    };
    assert_eq!(audit(&[100, 0]), "held 1");
    assert_eq!(audit(&[50, 49]), "wrong-total");
    assert_eq!(audit(&[100]), "account-missing");
    assert_eq!(audit(&[101, -1]), "overdrawn");
}

#[test]
fn an_empty_shift_is_write_skew() {
    let roll_call = |counts: &[i64]| new().operation("roll-call", &[], counts);
    assert_eq!(roll_call(&[2, 1]).check::<SomeoneOnCall>(), "held 2");
    assert_eq!(roll_call(&[2, 0]).check::<SomeoneOnCall>(), "write-skew");
}

#[test]
fn a_transaction_reads_its_own_writes() {
    let step = |name: &str, arguments: &[i64]| {
        let arguments = arguments.iter().copied().map(Value::Int);
        Value::list([name.into()].into_iter().chain(arguments))
    };
    let check = |got: i64, rows: &[[i64; 2]]| {
        let steps = [
            step("put", &[1, 10]),
            step("delete", &[2]),
            step("get", &[1]),
            step("scan", &[0, 4]),
        ];
        let rows = Value::list(rows.iter().copied().map(Value::list));
        let mut transcript = new().operation("transaction", &[], &[]);
        transcript.history[0].request.input = Value::list(steps);
        transcript.history[0].outcome =
            Outcome::Ok(Value::list([Value::Nil, Value::Nil, got.into(), rows]));
        transcript.check::<OwnWrites>()
    };
    assert_eq!(check(10, &[[1, 10], [3, 30]]), "held 3");
    assert_eq!(check(9, &[[1, 10]]), "own-write-missed");
    assert_eq!(check(10, &[]), "own-write-missed");
    assert_eq!(check(10, &[[1, 10], [2, 20]]), "own-write-missed");
}

#[test]
fn a_round_of_collection_leaves_one_record_below_its_safe_point() {
    let check = |it: Transcript| it.check::<GarbageCollected>();
    let finished = |at| GcRoundFinished {
        safe_point: Timestamp(at),
    };
    let keeps = |at| FinalVersions {
        key: 1,
        second_oldest: Timestamp(at),
    };
    let base = || new().emit(finished(5)).operation("close", &[], &[]);
    assert_eq!(check(base()), "held 0");
    assert_eq!(check(base().emit(keeps(5))), "held 1");
    assert_eq!(check(base().emit(keeps(4))), "garbage-kept");
    assert_eq!(check(base().emit(finished(9)).emit(keeps(8))), "held 1");
}

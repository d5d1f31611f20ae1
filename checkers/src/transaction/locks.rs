//! No lock survives the final reads, garbage collection, or another transaction's write.
//!
//! An abandoned lock may remain until another transaction encounters it. The end of a run is
//! therefore checked only for locks that block readers and predate the final reads.

use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::observation::transaction::{
    GcStarted, KeyCommitted, KeyLocked, KeyRolledBack,
};
use seedfall_contract::{
    Checker, History, Observed, Phase, Subscriptions, Time, Verdict, Violation,
};

use super::by_key::ByKey;
use crate::metadata::checker_metadata;

/// The `leftover-locks` checker.
#[derive(Default)]
pub struct LeftoverLocks {
    /// Each key's latest revision, and its lock.
    keys: ByKey<(u32, Option<Lock>)>,
    released_count: u64,
    end_time: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lock {
    since: Time,
    key: Key,
    holder: Timestamp,
    blocks_readers: bool,
}

impl Checker for LeftoverLocks {
    checker_metadata!(
        "leftover-locks",
        WhiteBox,
        "No lock outlasts the final read of its key, another transaction's write, or the safe point"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_key_locked)
            .add(Self::on_key_committed)
            .add(Self::on_key_rolled_back)
            .add(Self::on_gc_started)
            .add(Self::on_run_finished);
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let first = history.iter().find(|it| it.phase == Phase::Closing);
        if let Some((end_time, first)) = self.end_time.zip(first)
            && let Some(lock) =
                self.find_oldest_lock(|lock| lock.blocks_readers && lock.since < first.invoked.time)
        {
            let violation = lock.create_violation("lock-left-at-end", "the end of the run");
            let read = format!("every key was read from {} on", first.invoked.time);
            return Verdict::Violated(violation.with_detail(read).with_time(end_time));
        }
        Verdict::Held {
            judged: self.released_count,
            unit: "locks",
        }
    }
}

impl LeftoverLocks {
    fn on_key_locked(&mut self, event: &Observed<KeyLocked>) -> Result<(), Violation> {
        let lock = Lock {
            since: event.time,
            key: event.key,
            holder: event.start,
            blocks_readers: event.blocks_readers,
        };
        let slot = self.apply_revision(event.key, event.revision);
        check_lock_holder(event.start, slot.and_then(|it| it.replace(lock)))
    }

    fn on_key_committed(&mut self, event: &Observed<KeyCommitted>) -> Result<(), Violation> {
        let lock = self
            .apply_revision(event.key, event.revision)
            .and_then(Option::take);
        self.released_count += u64::from(lock.is_some());
        check_lock_holder(event.start, lock)
    }

    fn on_key_rolled_back(&mut self, event: &Observed<KeyRolledBack>) {
        let slot = self.apply_revision(event.key, event.revision);
        let lock = slot.and_then(|lock| lock.take_if(|it| it.holder == event.start));
        self.released_count += u64::from(lock.is_some());
    }

    fn on_gc_started(&mut self, event: &Observed<GcStarted>) -> Result<(), Violation> {
        let safe_point = event.safe_point;
        match self.find_oldest_lock(|lock| lock.holder < safe_point) {
            Some(lock) => Err(lock
                .create_violation("lock-below-safe-point", "the collection of its records")
                .with_detail(format!("records below {safe_point} are being discarded"))),
            None => Ok(()),
        }
    }

    fn on_run_finished(&mut self, event: &Observed<RunFinished>) {
        self.end_time = Some(event.time);
    }

    /// Returns the lock slot of `key`, or `None` if `revision` has been reported before.
    fn apply_revision(&mut self, key: Key, revision: u32) -> Option<&mut Option<Lock>> {
        let (latest, lock) = self.keys.entry(key);
        (revision > *latest).then(|| {
            *latest = revision;
            lock
        })
    }

    fn find_oldest_lock(&self, predicate: impl Fn(&Lock) -> bool) -> Option<Lock> {
        let locks = self.keys.values().filter_map(|(_, lock)| *lock);
        locks.filter(predicate).min()
    }
}

fn check_lock_holder(writer: Timestamp, held: Option<Lock>) -> Result<(), Violation> {
    match held.filter(|lock| lock.holder != writer) {
        Some(lock) => Err(lock
            .create_violation("lock-overrun", "another transaction's write")
            .with_detail(format!("{writer} took the key without resolving it"))),
        None => Ok(()),
    }
}

impl Lock {
    fn create_violation(self, kind: &str, event: &str) -> Violation {
        let Lock {
            since, key, holder, ..
        } = self;
        Violation::new(kind, format!("a lock on key {key} outlasted {event}"))
            .with_detail(format!("{holder} has held it since {since}"))
            .with_evidence_at(since)
    }
}

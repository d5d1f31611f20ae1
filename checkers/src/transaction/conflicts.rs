//! Two transactions that overlap in time never both commit to one key.
//!
//! A writer's time on a key runs from its effective timestamp to its commit. That is its start,
//! or the later timestamp at which it read the key under a lock.

use rustc_hash::FxHashMap;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::transaction::{Content, KeyCommitted, KeyRead};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Verdict, Violation};

use super::versions::{Revisions, Version};
use crate::metadata::checker_metadata;

/// The `write-conflicts` checker.
#[derive(Default)]
pub struct WriteConflicts {
    revisions: Revisions,
    latest: FxHashMap<Key, Version>,
    /// The timestamp of each read that is later than its transaction's start.
    read_timestamps: FxHashMap<(Timestamp, Key), Timestamp>,
    commit_count: u64,
}

impl Checker for WriteConflicts {
    checker_metadata!(
        "write-conflicts",
        WhiteBox,
        "No two transactions that overlap in time both commit to one key"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_key_read)
            .add(Self::on_key_committed);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.commit_count,
            unit: "committed writes",
        }
    }
}

impl WriteConflicts {
    fn on_key_read(&mut self, event: &Observed<KeyRead>) {
        if event.read_timestamp > event.start {
            self.read_timestamps
                .insert((event.start, event.key), event.read_timestamp);
        }
    }

    fn on_key_committed(&mut self, event: &Observed<KeyCommitted>) -> Result<(), Violation> {
        let (key, Some(later)) = (event.key, self.revisions.insert_commit(event)) else {
            return Ok(());
        };
        self.commit_count += 1;
        let effective = self
            .read_timestamps
            .remove(&(later.start, key))
            .unwrap_or(later.start);
        let Some(earlier) = self.latest.insert(key, later) else {
            return Ok(());
        };
        // Two transactions that only lock a key do not conflict.
        let has_write = [earlier, later]
            .iter()
            .any(|it| it.content != Content::UNCHANGED);
        let is_sequential = earlier.commit <= effective && effective < later.commit;
        if is_sequential || !has_write {
            return Ok(());
        }
        let summary = format!("two overlapping transactions both committed to key {key}");
        Err(Violation::new("overlapping-writers", summary)
            .with_evidence_at(earlier.time)
            .with_detail(format!("first came {earlier}"))
            .with_detail(format!(
                "then came {later}, on a view of the key as of {effective}"
            )))
    }
}

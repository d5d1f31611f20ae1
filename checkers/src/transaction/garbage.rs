//! Garbage collection removes old versions. Keeping them breaks no read, but fills the disk.
//!
//! Of a key's records below the safe point, a read can need only the latest value. Rounds that
//! finish in the final quiescence period are ignored: a new leader may not have applied them yet.

use seedfall_contract::client::Timestamp;
use seedfall_contract::observation::transaction::{FinalVersions, GcRoundFinished};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Time, Verdict, Violation};

use crate::finding::get_last_completion_time;
use crate::metadata::checker_metadata;

/// The `garbage-collected` checker.
#[derive(Default)]
pub struct GarbageCollected {
    /// The safe point of each round, and when it finished.
    rounds: Vec<(Timestamp, Time)>,
    kept: Vec<Observed<FinalVersions>>,
}

impl Checker for GarbageCollected {
    checker_metadata!(
        "garbage-collected",
        WhiteBox,
        "A finished round of collection leaves each key at most one record below its safe point"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_gc_round_finished)
            .add(Self::on_final_versions);
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let last_completion = get_last_completion_time(history);
        let rounds = self
            .rounds
            .iter()
            .filter(|it| Some(it.1) <= last_completion);
        let latest = rounds.max();
        if let Some((safe_point, finished)) = latest
            && let Some(kept) = self.kept.iter().find(|it| it.second_oldest < *safe_point)
        {
            let (key, second_oldest) = (kept.key, kept.second_oldest);
            let summary = format!("key {key} still has garbage below {safe_point}");
            let violation = Violation::new("garbage-kept", summary)
                .with_evidence_at(*finished)
                .with_evidence_at(kept.time)
                .with_detail(format!("a round with that safe point ended at {finished}"))
                .with_detail(format!(
                    "it has a record at {second_oldest}, and an older one"
                ));
            return Verdict::Violated(violation.with_time(kept.time).with_node(kept.node));
        }
        Verdict::Held {
            judged: latest.map_or(0, |_| self.kept.len() as u64),
            unit: "keys after a collection",
        }
    }
}

impl GarbageCollected {
    fn on_gc_round_finished(&mut self, event: &Observed<GcRoundFinished>) {
        self.rounds.push((event.safe_point, event.time));
    }

    fn on_final_versions(&mut self, event: &Observed<FinalVersions>) {
        self.kept.push(event.clone());
    }
}

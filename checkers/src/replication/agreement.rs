//! State machine safety: replicas at the same index have applied the same entries, with the same result.

use seedfall_contract::observation::replication::{EntryApplied, FinalDataHash, Index};
use seedfall_contract::{
    Checker, History, NodeId, Observed, Subscriptions, Time, Verdict, Violation,
};

use super::tables::{ByGroup, get_or_grow};
use crate::metadata::checker_metadata;

/// The first report of an applied index.
struct FirstReport {
    node: NodeId,
    log_hash: u64,
    state_hash: u64,
    time: Time,
}

/// Compares the hashes that replicas report at equal indexes.
#[derive(Default)]
pub struct ReplicaAgreement {
    /// Indexed by log index.
    reports: ByGroup<Vec<Option<FirstReport>>>,
    /// The first final data hash reported at each index.
    data_hashes: ByGroup<Vec<(Index, NodeId, u64)>>,
    checked_count: u64,
}

impl Checker for ReplicaAgreement {
    checker_metadata!(
        "replica-agreement",
        WhiteBox,
        "Replicas that have applied up to the same index have the same entries and the same state"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_entry_applied)
            .add(Self::on_final_data_hash);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.checked_count,
            unit: "pairs of states",
        }
    }
}

impl ReplicaAgreement {
    fn on_entry_applied(&mut self, event: &Observed<EntryApplied>) -> Result<(), Violation> {
        let EntryApplied {
            group,
            index,
            log_hash,
            state_hash,
            ..
        } = event.what;
        // Indexes increase by one, so grow the list 64 slots at a time.
        let reports = self.reports.entry(group);
        get_or_grow(reports, index as usize | 63);
        let slot = &mut reports[index as usize];
        let Some(first) = slot else {
            *slot = Some(FirstReport {
                node: event.node,
                time: event.time,
                log_hash,
                state_hash,
            });
            return Ok(());
        };
        self.checked_count += 1;
        let (kind, subject, expected, actual) =
            match (first.log_hash == log_hash, first.state_hash == state_hash) {
                (true, true) => return Ok(()),
                (true, false) => ("states-differ", "states", first.state_hash, state_hash),
                (false, _) => ("logs-differ", "entries", first.log_hash, log_hash),
            };
        let summary = format!("replicas of {group:?} have different {subject} at index {index}");
        Err(Violation::new(kind, summary)
            .with_node(first.node)
            .with_evidence_at(first.time)
            .with_detail(format!("{} had the hash {expected:016x}", first.node))
            .with_detail(format!("{} has the hash {actual:016x}", event.node)))
    }

    fn on_final_data_hash(&mut self, event: &Observed<FinalDataHash>) -> Result<(), Violation> {
        let (
            FinalDataHash {
                group,
                index,
                data_hash,
            },
            node,
        ) = (event.what, event.node);
        let reports = self.data_hashes.entry(group);
        let Some(&(_, first_node, expected)) = reports.iter().find(|it| it.0 == index) else {
            reports.push((index, node, data_hash));
            return Ok(());
        };
        self.checked_count += 1;
        if expected == data_hash {
            return Ok(());
        }
        let summary =
            format!("{first_node} and {node} hold different data in {group:?} at index {index}");
        Err(Violation::new("data-differs", summary).with_node(first_node))
    }
}

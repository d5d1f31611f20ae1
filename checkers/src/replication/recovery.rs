//! Raft durability: a restarted replica still has everything that it acknowledged.
//!
//! That is each term in which it voted or acknowledged, and each entry that it acknowledged. The
//! obligation ends only if its group removes it or its disk was corrupted.

use seedfall_contract::observation::lifecycle::{DiskCorrupted, ProcessStopped};
use seedfall_contract::observation::replication::{
    DiskWiped, Group, Index, LogAcknowledged, LogTruncated, RangeSplit, RecoveryFinished, Replica,
    ReplicaRemoved, ReplicaStarted, Term, VoteCast,
};
use seedfall_contract::{
    Checker, History, NodeId, Observed, Subscriptions, Time, Verdict, Violation,
};

use super::tables::{ByGroup, ByReplica, get_or_grow};
use crate::metadata::checker_metadata;

#[derive(Default)]
struct AcknowledgedState {
    term: Term,
    index: Index,
    /// The time of the last vote or acknowledgement.
    time: Time,
    /// The applied index that the replica started at, or `None` if its process has stopped since.
    start_index: Option<Index>,
    /// Whether its server may recover without it.
    is_removed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum DiskState {
    #[default]
    Healthy,
    Corrupted,
    /// Until a replica starts on the disk, a crash may restore the corrupted log.
    Wiped,
}

#[derive(Default)]
struct Server {
    disk: DiskState,
    /// The splits whose child the server has created since it last recovered.
    splits: Vec<RangeSplit>,
}

/// Checks the state that each replica starts with against what it acknowledged before.
#[derive(Default)]
pub struct DurablePromises {
    groups: ByGroup<ByReplica<AcknowledgedState>>,
    servers: Vec<Server>,
    checked_count: u64,
}

impl Checker for DurablePromises {
    checker_metadata!(
        "durable-promises",
        WhiteBox,
        "A replica never starts without a term, an entry or a range that it has acknowledged"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_log_acknowledged)
            .add(Self::on_vote_cast)
            .add(Self::on_log_truncated)
            .add(Self::on_replica_started)
            .add(Self::on_replica_removed)
            .add(Self::on_range_split)
            .add(Self::on_process_stopped)
            .add(Self::on_disk_corrupted)
            .add(Self::on_disk_wiped)
            .add(Self::on_recovery_finished);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.checked_count,
            unit: "starts of replicas",
        }
    }
}

impl DurablePromises {
    fn on_log_acknowledged(&mut self, event: &Observed<LogAcknowledged>) {
        let state = self.groups.entry(event.group).entry(event.replica);
        (state.term, state.time) = (state.term.max(event.term), event.time);
        state.index = state.index.max(event.entry.index);
    }

    fn on_vote_cast(&mut self, event: &Observed<VoteCast>) {
        let state = self.groups.entry(event.group).entry(event.replica);
        (state.term, state.time) = (state.term.max(event.term), event.time);
    }

    fn on_log_truncated(&mut self, event: &Observed<LogTruncated>) {
        let state = self.groups.entry(event.group).entry(event.replica);
        state.index = state.index.min(event.last_index);
    }

    fn on_replica_started(&mut self, event: &Observed<ReplicaStarted>) -> Result<(), Violation> {
        let ReplicaStarted {
            group,
            replica,
            term,
            last_index,
            applied_index,
        } = event.what;
        self.checked_count += 1;
        let server = self.get_server(event.node);
        if server.disk == DiskState::Wiped {
            server.disk = DiskState::Healthy;
        }
        let state = self.groups.entry(group).entry(replica);
        (state.start_index, state.is_removed) = (Some(applied_index), false);
        if term < state.term || last_index < state.index {
            let detail = format!("it started in {term:?} with entries up to {last_index}");
            return Err(state.report_loss(group, replica, detail));
        }
        Ok(())
    }

    fn on_replica_removed(&mut self, event: &Observed<ReplicaRemoved>) {
        self.groups
            .entry(event.group)
            .entry(event.replica)
            .is_removed = true;
        let splits = &mut self.get_server(event.node).splits;
        splits.retain(|split| split.child != event.group);
    }

    fn on_range_split(&mut self, event: &Observed<RangeSplit>) {
        if event.is_child_created {
            self.get_server(event.node).splits.push(event.what);
        }
    }

    fn on_process_stopped(&mut self, event: &Observed<ProcessStopped>) {
        if !event.node.is_client() {
            self.update_replicas(event.node, |state| state.start_index = None);
        }
    }

    fn on_disk_corrupted(&mut self, event: &Observed<DiskCorrupted>) {
        self.get_server(event.node).disk = DiskState::Corrupted;
    }

    fn on_disk_wiped(&mut self, event: &Observed<DiskWiped>) -> Result<(), Violation> {
        let server = self.get_server(event.node);
        if server.disk == DiskState::Healthy {
            let summary = format!("{} discarded a disk that is not corrupted", event.node);
            return Err(Violation::new("log-lost-without-damage", summary)
                .with_detail("records that it considered synced are missing from its log"));
        }
        server.disk = DiskState::Wiped;
        self.update_replicas(event.node, |state| state.is_removed = true);
        Ok(())
    }

    fn on_recovery_finished(
        &mut self,
        event: &Observed<RecoveryFinished>,
    ) -> Result<(), Violation> {
        for (group, replicas) in self.groups.iter_mut() {
            for (replica, state) in replicas.iter_on_server(event.node.number()) {
                if state.start_index.is_none() && !state.is_removed && state.term > Term(0) {
                    let detail = "its server recovered without it".to_owned();
                    return Err(state.report_loss(group, *replica, detail));
                }
            }
        }
        self.check_split_children(event.node)
    }

    /// A parent that recovers past a split no longer has the child's keys, so the child must exist.
    fn check_split_children(&mut self, node: NodeId) -> Result<(), Violation> {
        for split in std::mem::take(&mut self.get_server(node).splits) {
            let (parent, index, child) = (split.group, split.index, split.child);
            let mut get_start_index = |group| {
                let replicas = self.groups.entry(group).iter_on_server(node.number());
                replicas
                    .filter_map(|(_, it)| it.start_index)
                    .max()
                    .unwrap_or(0)
            };
            if get_start_index(parent) >= index && get_start_index(child) == 0 {
                let summary = format!("{node} lost the keys that {parent:?} gave to {child:?}");
                return Err(Violation::new("split-half-durable", summary)
                    .with_detail(format!(
                        "it applied the split at index {index} of {parent:?}"
                    ))
                    .with_detail(format!(
                        "it recovered {parent:?} past that, and no data of {child:?}"
                    )));
            }
        }
        Ok(())
    }

    fn get_server(&mut self, node: NodeId) -> &mut Server {
        get_or_grow(&mut self.servers, node.number().into())
    }

    fn update_replicas(&mut self, node: NodeId, update: impl Fn(&mut AcknowledgedState)) {
        for (_, replicas) in self.groups.iter_mut() {
            replicas
                .iter_on_server(node.number())
                .for_each(|(_, state)| update(state));
        }
    }
}

impl AcknowledgedState {
    #[cold]
    fn report_loss(&self, group: Group, replica: Replica, detail: String) -> Violation {
        let (term, index, time) = (self.term, self.index, self.time);
        let summary = format!("{replica:?} of {group:?} lost acknowledged state");
        Violation::new("promise-forgotten", summary)
            .with_evidence_at(time)
            .with_detail(format!(
                "by {time} it had acknowledged {term:?} and entries up to {index}"
            ))
            .with_detail(detail)
    }
}

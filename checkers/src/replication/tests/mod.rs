//! Each checker on a short event sequence that satisfies its guarantee, and on variants that violate it.

mod consensus;
mod reads;
mod replicas;

use seedfall_contract::client::Timestamp;
use seedfall_contract::observation::lifecycle::{DiskCorrupted, ProcessStopped, RunFinished};
use seedfall_contract::observation::replication::{
    DiskWiped, EntryApplied, EntryCommitted, FinalDataHash, FinalReplicaState, Group, Index,
    JointVotersConfigured, LeaderElected, LeaseUsed, LogAcknowledged, LogTruncated, Position,
    RangeSplit, ReadIndexAcknowledged, ReadIndexConfirmed, ReadIndexStarted, ReadServed,
    RecoveryFinished, Replica, ReplicaStarted, Term, TimestampReceived, TimestampRequested,
    VoteCast, VotersConfigured,
};
use seedfall_contract::{Checker, Event, NodeId, Time, Verdict};

use super::*;
use crate::testing::{TestEvent, run_checker};

const GROUP: Group = Group(1);
const CHILD: Group = Group(2);

/// Events, one second apart.
type Script = Vec<TestEvent>;

/// Returns the number of items checked, or the kind of the violation.
fn check<C: Checker + Default>(parts: &[&Script]) -> Result<u64, String> {
    let mut events: Vec<_> = parts.iter().copied().flatten().cloned().collect();
    for (second, event) in (0..).zip(&mut events) {
        event.time = Time(second * 1_000_000);
    }
    check_events::<C>(&events)
}

fn check_events<C: Checker + Default>(events: &[TestEvent]) -> Result<u64, String> {
    match run_checker(C::default(), events, &[]) {
        Verdict::Held { judged, .. } => Ok(judged),
        Verdict::Violated(violation) => Err(violation.kind.clone()),
        Verdict::Unknown(reason) => panic!("{reason}"),
    }
}

fn violated(kind: &str) -> Result<u64, String> {
    Err(kind.to_owned())
}

fn emit(server: u16, event: impl Event + Clone) -> Script {
    vec![TestEvent::new(Time::ZERO, NodeId::server(server), event)]
}

fn replica(server: u16) -> Replica {
    Replica {
        server,
        serial: server + 1,
        disk: 0,
    }
}

fn position(index: Index, term: u64) -> Position {
    Position {
        term: Term(term),
        index,
    }
}

fn voters(servers: &[u16]) -> Box<[Replica]> {
    servers.iter().copied().map(replica).collect()
}

fn votes(server: u16, term: u64, candidate: u16) -> Script {
    emit(
        server,
        VoteCast {
            group: GROUP,
            replica: replica(server),
            term: Term(term),
            candidate: replica(candidate),
        },
    )
}

fn configures(term: u64, index: Index, servers: &[u16]) -> Script {
    emit(
        0,
        VotersConfigured {
            group: GROUP,
            term: Term(term),
            index,
            voters: voters(servers),
        },
    )
}

fn wins(group: Group, server: u16, term: u64, last: Position) -> Script {
    emit(
        server,
        LeaderElected {
            group,
            replica: replica(server),
            term: Term(term),
            last_entry: last,
        },
    )
}

/// An election among three.
fn elected(server: u16, term: u64, last: Position) -> Script {
    [
        configures(term, 0, &[0, 1, 2]),
        wins(GROUP, server, term, last),
    ]
    .concat()
}

fn stores(server: u16, term: u64, entry: Position) -> Script {
    emit(
        server,
        LogAcknowledged {
            group: GROUP,
            replica: replica(server),
            term: Term(term),
            entry,
        },
    )
}

fn commits(term: u64, entry: Position) -> Script {
    emit(
        0,
        EntryCommitted {
            group: GROUP,
            term: Term(term),
            entry,
        },
    )
}

fn truncates(server: u16, term: u64, last_index: Index) -> Script {
    emit(
        server,
        LogTruncated {
            group: GROUP,
            replica: replica(server),
            term: Term(term),
            last_index,
        },
    )
}

fn applies(server: u16, index: Index, log: u64, state: u64) -> Script {
    emit(
        server,
        EntryApplied {
            group: GROUP,
            index,
            log_hash: log,
            state_hash: state,
            is_leader: server == 0,
        },
    )
}

fn splits(server: u16, index: Index) -> Script {
    emit(
        server,
        RangeSplit {
            group: GROUP,
            index,
            split_key: 10,
            child: CHILD,
            is_child_created: true,
        },
    )
}

/// Server 0 leads term 2, and commits index 5 together with server 1.
fn first_commit() -> Script {
    let stored = [stores(0, 2, position(5, 2)), stores(1, 2, position(5, 2))].concat();
    [
        elected(0, 2, position(1, 1)),
        stored,
        commits(2, position(5, 2)),
    ]
    .concat()
}

//! The state of replicas: after restarts, across servers, and at the end of a run.

use super::*;

#[test]
fn restart_preserves_acknowledged_state() {
    let check = check::<DurablePromises>;
    let starts = |group, term, last| {
        emit(
            1,
            ReplicaStarted {
                group,
                replica: replica(1),
                term: Term(term),
                last_index: last,
                applied_index: last,
            },
        )
    };
    let stops = emit(1, ProcessStopped { power_lost: true });
    let (before, done) = (
        [first_commit(), splits(1, 6), stops].concat(),
        emit(1, RecoveryFinished),
    );
    let (lost_state, wiped) = (violated("promise-forgotten"), emit(1, DiskWiped));
    assert_eq!(check(&[&before, &starts(GROUP, 2, 5), &done]), Ok(1));
    assert_eq!(check(&[&before, &starts(GROUP, 1, 5)]), lost_state);
    assert_eq!(check(&[&before, &starts(GROUP, 2, 4)]), lost_state);
    assert_eq!(check(&[&before, &done]), lost_state);
    assert_eq!(
        check(&[&before, &starts(GROUP, 2, 6), &done]),
        violated("split-half-durable")
    );
    assert_eq!(
        check(&[&before, &starts(GROUP, 2, 6), &starts(CHILD, 1, 1), &done]),
        Ok(2)
    );
    let rebuilt = [emit(1, DiskCorrupted), wiped.clone(), starts(CHILD, 0, 0)].concat();
    assert_eq!(
        check(&[&rebuilt, &wiped]),
        violated("log-lost-without-damage")
    );
    assert_eq!(
        check(&[&before, &wiped]),
        violated("log-lost-without-damage")
    );
    assert_eq!(
        check(&[&before, &emit(1, DiskCorrupted), &wiped, &done]),
        Ok(0)
    );
}

#[test]
fn equal_indexes_have_equal_hashes() {
    let check = check::<ReplicaAgreement>;
    let first = applies(0, 4, 1, 1);
    assert_eq!(
        check(&[&first, &applies(1, 3, 7, 7), &applies(1, 4, 1, 1)]),
        Ok(1)
    );
    assert_eq!(
        check(&[&first, &applies(1, 4, 2, 1)]),
        violated("logs-differ")
    );
    assert_eq!(
        check(&[&first, &applies(1, 4, 1, 2)]),
        violated("states-differ")
    );
    let holds = |server, index, data| {
        emit(
            server,
            FinalDataHash {
                group: GROUP,
                index,
                data_hash: data,
            },
        )
    };
    assert_eq!(
        check(&[&holds(0, 4, 1), &holds(1, 5, 2), &holds(2, 4, 1)]),
        Ok(1)
    );
    assert_eq!(
        check(&[&holds(0, 4, 1), &holds(1, 4, 2)]),
        violated("data-differs")
    );
}

#[test]
fn every_voter_ends_caught_up() {
    let check = check::<ReplicasConverge>;
    let ends = |server, applied| {
        emit(
            server,
            FinalReplicaState {
                group: GROUP,
                replica: replica(server),
                applied_index: applied,
                voters: voters(&[0, 1]),
            },
        )
    };
    let finished = [first_commit(), emit(0, RunFinished)].concat();
    assert_eq!(
        check(&[&finished, &ends(0, 5), &ends(1, 5), &ends(2, 1)]),
        Ok(2)
    );
    assert_eq!(
        check(&[&finished, &ends(0, 5), &ends(1, 4)]),
        violated("replica-behind")
    );
    assert_eq!(
        check(&[&finished, &ends(0, 5)]),
        violated("replica-missing")
    );
    assert_eq!(check(&[&finished]), violated("group-missing"));
    assert_eq!(check(&[&first_commit()]), Ok(0));
}

#[test]
fn a_lagging_voter_passes_only_while_it_reduces_its_lag_fast_enough() {
    // Events are one second apart, so the last applied index falls within the grace period.
    let check = |applied_indexes: &[Index]| {
        let mut events = commits(2, position(10_000, 2));
        for (second, &index) in (1..).zip(applied_indexes) {
            events.extend(applies(1, index, 0, 0));
            events[second].time = Time(second as u64 * 1_000_000);
        }
        let end_time = Time(applied_indexes.len() as u64 * 1_000_000 + 500_000);
        events.push(TestEvent::new(end_time, NodeId::server(0), RunFinished));
        for (server, applied_index) in [(0, 10_000), (1, *applied_indexes.last().unwrap())] {
            let state = FinalReplicaState {
                group: GROUP,
                replica: replica(server),
                applied_index,
                voters: voters(&[0, 1]),
            };
            events.push(TestEvent::new(end_time, NodeId::server(server), state));
        }
        check_events::<ReplicasConverge>(&events)
    };
    assert_eq!(check(&[1_000, 2_000]), Ok(1));
    assert_eq!(
        check(&[1_000, 2_000, 2_000]),
        violated("replica-behind"),
        "stalled"
    );
    assert_eq!(
        check(&[1_000, 1_010]),
        violated("replica-behind"),
        "too slow"
    );
    assert_eq!(
        check(&[2_000, 1_000, 2_000]),
        violated("replica-behind"),
        "restarted"
    );
}

#[test]
fn a_group_gains_only_voters_with_data_and_replaces_those_it_loses() {
    let check = check::<Redundancy>;
    let reduced = [configures(2, 0, &[0, 1, 2]), configures(2, 5, &[0, 1])].concat();
    let (caught_up, restored) = (stores(3, 2, position(6, 2)), configures(2, 7, &[0, 1, 3]));
    let finished = emit(0, RunFinished);
    assert_eq!(check(&[&reduced, &caught_up, &restored, &finished]), Ok(2));
    assert_eq!(check(&[&reduced, &restored]), violated("empty-voter"));
    assert_eq!(
        check(&[&reduced, &finished]),
        violated("voter-never-replaced")
    );
    assert_eq!(check(&[&reduced]), Ok(0));
    let mid_move = [configures(2, 0, &[0, 1, 2]), caught_up].concat();
    let widened = configures(2, 7, &[0, 1, 2, 3]);
    assert_eq!(check(&[&mid_move, &widened, &finished]), Ok(2));
}

#[test]
fn a_parent_waits_for_its_child_to_commit() {
    let check = check::<SplitsBackedUp>;
    let passes = |server| {
        let (group, index, log, state, is_leader) = (GROUP, 6, 0, 0, false);
        emit(
            server,
            EntryApplied {
                group,
                index,
                log_hash: log,
                state_hash: state,
                is_leader,
            },
        )
    };
    let (group, term, entry) = (CHILD, Term(2), position(2, 2));
    let child_commits = emit(0, EntryCommitted { group, term, entry });
    let (split, moves) = (splits(0, 5), configures(2, 7, &[0, 1]));
    let finished = emit(0, RunFinished);
    assert_eq!(
        check(&[&split, &passes(1), &splits(1, 5), &finished]),
        Ok(1)
    );
    assert_eq!(
        check(&[&split, &child_commits, &passes(1), &moves, &finished]),
        Ok(1)
    );
    assert_eq!(
        check(&[&split, &passes(1), &finished]),
        violated("split-skipped")
    );
    assert_eq!(check(&[&split, &moves]), violated("parent-moved-early"));
    let [own, later] = [2, 3].map(|term| commits(term, position(5, term)));
    assert_eq!(
        check(&[&own, &split, &moves]),
        violated("parent-moved-early")
    );
    assert_eq!(check(&[&later, &split, &moves]), Ok(1));
}

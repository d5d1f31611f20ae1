//! The protocols that settings switch on.

use seedfall_harness::faults::FaultKind;

use crate::script::{Script, cost};

fn with(switch: &'static str) -> Script {
    Script::default().set(switch, true)
}

#[test]
fn one_phase_commit_takes_one_entry_within_a_range() {
    let saving = |steps| {
        let (short, long) = (
            cost(with("store.one_phase"), steps),
            cost(Script::default(), steps),
        );
        [long[0] - short[0], long[1] - short[1]]
    };
    assert_eq!(saving("put 0 1, put 1 2"), [3, 1]);
    assert_eq!(saving("put 0 1, put 7 2"), [0, 0]);
}

#[test]
fn an_async_commit_is_recovered_from_its_locks() {
    let played = with("store.async_commit")
        .run(0, 0, "put 0 1, put 7 2")
        .crash_at("async-committed")
        .run(200, 1, "get 7, get 0")
        .play();
    assert_eq!(played.outcomes()[1], "ok [2, 1]");
    assert_eq!(played.0.hits("async-commit-recovered"), 1);
}

#[test]
fn an_async_commit_with_an_unwritten_key_is_abandoned() {
    let played = with("store.async_commit")
        .run(0, 0, "put 0 1, put 7 2")
        .crash_at("primary-prewritten")
        .run(200, 1, "get 0, get 7")
        .play();
    assert_eq!(played.outcomes()[1], "ok [nil, nil]");
    assert_eq!(played.0.hits("async-commit-abandoned"), 1);
}

#[test]
fn an_async_commit_lands_above_an_earlier_read() {
    let played = with("store.async_commit")
        .run(0, 0, "wait 200, put 0 1")
        .run(50, 1, "get 0, wait 400, get 0")
        .play();
    assert_eq!(played.outcomes(), ["ok [nil, nil]", "ok [nil, nil, nil]"]);
}

#[test]
fn waiters_get_a_pessimistic_lock_oldest_first_and_read_the_latest_value() {
    let played = with("store.pessimistic")
        .run(0, 0, "lock 0, wait 300, put 0 1")
        .run(50, 1, "wait 100, lock 0, put 0 2")
        .run(60, 2, "lock 0, put 0 3")
        .play();
    assert_eq!(
        played.outcomes(),
        ["ok [nil, nil, nil]", "ok [nil, 1, nil]", "ok [2, nil]"]
    );
}

#[test]
fn a_deadlock_costs_one_transaction_and_no_expiry() {
    let played = with("store.pessimistic")
        .run(0, 0, "lock 0, wait 100, lock 7")
        .run(10, 1, "lock 7, wait 150, lock 0")
        .play();
    assert_eq!(
        played.outcomes(),
        ["ok [nil, nil, nil]", "failed: deadlock"]
    );
    assert!(played.millis(0) < 500);
}

#[test]
fn heartbeats_keep_a_slow_transaction_alive() {
    let slow_outcome = |heartbeats: bool| {
        let script = with("store.pessimistic")
            .set("store.lock_ttl", "300ms")
            .set("store.lock_heartbeats", heartbeats)
            .run(0, 0, "lock 0, wait 500, wait 500")
            .run(50, 1, "lock 0");
        script.play().outcomes().remove(0)
    };
    assert_eq!(slow_outcome(true), "ok [nil, nil, nil]");
    assert_eq!(slow_outcome(false), "failed: rolled back by another client");
}

#[test]
fn a_snapshot_below_the_safe_point_is_refused() {
    let played = with("store.gc")
        .set("store.gc_life", "200ms")
        .run(0, 1, "put 0 1")
        .run(200, 1, "get 7, get 0")
        .fault("read-sent", FaultKind::ClientPause, 2_000)
        .run(400, 2, "put 0 2")
        .run(3_000, 2, "get 0")
        .play();
    assert_eq!(
        played.outcomes()[1..],
        ["failed: snapshot too old", "ok [nil]", "ok [2]"]
    );
}

#[test]
fn the_serializable_mode_refuses_write_skew_and_phantoms_under_every_protocol() {
    for switch in [
        "store.parallel_prewrite",
        "store.one_phase",
        "store.async_commit",
    ] {
        for read in ["get 7", "scan 4 8"] {
            let played = with(switch)
                .set("store.isolation", "serializable")
                .run(0, 0, &format!("{read}, wait 300, put 0 1"))
                .run(50, 1, "get 0, put 7 1")
                .play();
            assert_eq!(
                played.outcomes(),
                ["failed: a read was overwritten", "ok [nil, nil]"]
            );
        }
    }
}

#[test]
fn a_large_transaction_commits_whole_across_ranges() {
    let puts: Vec<_> = (0..300).map(|key| format!("put {key} 1")).collect();
    for switch in ["store.parallel_prewrite", "store.async_commit"] {
        let played = with(switch)
            .set("workload.keys", 300)
            .set("workload.locks", 0)
            .run(0, 0, &puts.join(","))
            .run(2_000, 1, "get 0, get 150, get 299")
            .play();
        assert_eq!(played.outcomes()[1], "ok [1, 1, 1]");
    }
}

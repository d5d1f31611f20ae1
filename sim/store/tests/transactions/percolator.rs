//! The plain protocol.

use seedfall_harness::faults::FaultKind;

use crate::script::{Script, cost};

#[test]
fn a_transfer_takes_six_entries_and_two_timestamps() {
    assert_eq!(
        cost(Script::default(), "get 0, get 7, put 0 1, put 7 2"),
        [6, 2]
    );
}

#[test]
fn a_reader_rolls_forward_after_a_crash_past_the_commit_point() {
    let played = Script::default()
        .run(0, 0, "put 0 1, put 7 2")
        .crash_at("primary-committed")
        .run(200, 1, "get 7, get 0")
        .play();
    assert_eq!(played.outcomes()[1], "ok [2, 1]");
    assert_eq!(played.0.hits("lock-rolled-forward"), 1);
    assert!(played.millis(1) < 200);
}

#[test]
fn a_reader_rolls_back_after_three_seconds_and_the_late_commit_is_refused() {
    let played = Script::default()
        .run(0, 0, "put 0 1, put 7 2")
        .fault("all-prewritten", FaultKind::ClientPause, 5_000)
        .run(50, 1, "get 7, get 0")
        .play();
    assert_eq!(
        played.outcomes(),
        ["failed: rolled back by another client", "ok [nil, nil]"]
    );
    assert!((2_850..3_250).contains(&played.millis(1)));
    assert_eq!(played.0.hits("late-commit-refused"), 1);
}

#[test]
fn a_commit_with_no_answer_is_unknown() {
    let played = Script::default()
        .set("duration", "60s")
        .run(0, 0, "put 0 1, put 7 2")
        .fault("commit-sent", FaultKind::Partition, 50_000)
        .play();
    assert_eq!(played.outcomes(), ["unknown: the commit got no answer"]);
}

#[test]
fn the_first_of_two_writers_wins() {
    let played = Script::default()
        .run(0, 0, "get 0, wait 200, put 0 1")
        .run(50, 1, "put 0 2")
        .play();
    assert_eq!(played.outcomes(), ["failed: write conflict", "ok [nil]"]);
}

#[test]
fn snapshot_isolation_allows_write_skew() {
    let played = Script::default()
        .run(0, 0, "get 7, wait 200, put 0 1")
        .run(50, 1, "get 0, put 7 1")
        .play();
    assert_eq!(played.outcomes(), ["ok [nil, nil, nil]", "ok [nil, nil]"]);
}

#[test]
fn a_scan_crosses_ranges_and_sees_the_transactions_own_writes() {
    let played = Script::default()
        .run(0, 0, "put 1 10, put 4 40, put 7 70")
        .run(200, 0, "delete 4, put 5 50, lock 1, scan 0 8")
        .run(600, 0, "scan 2 8")
        .play();
    let outcomes = played.outcomes();
    assert_eq!(
        outcomes[1],
        "ok [nil, nil, 10, [[1, 10], [5, 50], [7, 70]]]"
    );
    assert_eq!(outcomes[2], "ok [[[5, 50], [7, 70]]]");
}

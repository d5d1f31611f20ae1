//! Each anomaly has its name, and its witness says why.

use seedfall_checkers::Finding;
use seedfall_checkers::recorded::{self, Bank, Subject};

use crate::{budget, lists, registers, verdict};

/// Transactions that each ran alone, on a process of their own. One that starts with `!` failed.
fn serial(transactions: &[&str]) -> String {
    let entries = transactions.iter().enumerate().map(|(process, steps)| {
        let (outcome, steps) = steps
            .strip_prefix('!')
            .map_or(("ok", *steps), |steps| ("fail", steps));
        format!("{process} :invoke :txn [{steps}]\n{process} :{outcome} :txn [{steps}]\n")
    });
    entries.collect()
}

fn witness(text: &str, subject: Subject) -> Vec<String> {
    let report = recorded::check(text, subject, budget()).unwrap();
    let Finding::Invalid(anomalies) = &report.finding else {
        panic!("{:?}", report.finding);
    };
    let violation = report.violation(&anomalies[0]);
    [std::slice::from_ref(&violation.summary), &violation.witness].concat()
}

#[test]
fn each_anomaly_is_named_at_the_first_level_that_forbids_it() {
    let [committed, snapshot] = ["read-committed", "snapshot-isolation"];
    let cases: [(&str, Option<&str>, &str, &[&str]); 14] = [
        ("never-written", None, "read-uncommitted", &["[:r 1 [7]]"]),
        (
            "duplicate-elements",
            None,
            "read-uncommitted",
            &["[:append 1 7]", "[:r 1 [7 7]]"],
        ),
        (
            "G0",
            None,
            "read-uncommitted",
            &[
                "[:append 1 7] [:append 2 7]",
                "[:append 1 8] [:append 2 8]",
                "[:r 1 [7 8]] [:r 2 [8 7]]",
            ],
        ),
        (
            "G1a",
            Some("read-uncommitted"),
            committed,
            &["![:append 1 7]", "[:r 1 [7]]"],
        ),
        (
            "G1b",
            Some("read-uncommitted"),
            committed,
            &["[:append 1 7] [:append 1 8]", "[:r 1 [7]]"],
        ),
        (
            "G1c",
            Some("read-uncommitted"),
            committed,
            &["[:append 1 7] [:r 2 [8]]", "[:append 2 8] [:r 1 [7]]"],
        ),
        (
            "incompatible-order",
            Some("read-uncommitted"),
            committed,
            &["[:append 1 7]", "[:append 1 8]", "[:r 1 [7]]", "[:r 1 [8]]"],
        ),
        (
            "internal",
            Some("read-uncommitted"),
            committed,
            &["[:append 1 7] [:r 1 []]"],
        ),
        (
            "future-read",
            Some("read-uncommitted"),
            committed,
            &["[:r 1 [7]] [:append 1 7]"],
        ),
        (
            "lost-update",
            Some(committed),
            snapshot,
            &["[:r 1 []] [:append 1 7]", "[:r 1 []] [:append 1 8]"],
        ),
        (
            "G-single",
            Some(committed),
            snapshot,
            &["[:append 1 7] [:append 2 7]", "[:r 1 []] [:r 2 [7]]"],
        ),
        (
            "G-nonadjacent",
            Some(committed),
            snapshot,
            &[
                "[:append 1 7]",
                "[:append 2 7]",
                "[:r 1 []] [:r 2 [7]]",
                "[:r 1 [7]] [:r 2 []]",
            ],
        ),
        (
            "G2-item",
            Some(snapshot),
            "repeatable-read",
            &["[:r 1 []] [:append 2 7]", "[:r 2 []] [:append 1 7]"],
        ),
        (
            "G-single-realtime",
            Some("strong-session-serializable"),
            "strong-snapshot-isolation",
            &["[:append 1 7]", "[:r 1 []]"],
        ),
    ];
    for (name, allowed, forbidden, transactions) in cases {
        let text = serial(transactions);
        assert_eq!(verdict(&text, lists(forbidden)), name);
        if let Some(level) = allowed {
            assert_eq!(verdict(&text, lists(level)), "valid", "{name}");
        }
    }
}

#[test]
fn many_readers_that_miss_many_appends_still_give_a_cycle_of_two() {
    let appends = [
        "[:append 1 1]",
        "[:append 1 2]",
        "[:append 1 3] [:append 2 1]",
    ];
    let reads = [
        "[:r 1 []]",
        "[:r 1 []]",
        "[:r 1 []]",
        "[:r 1 []] [:append 1 4]",
    ];
    let valid = [&reads[..], &appends].concat();
    assert_eq!(
        verdict(&serial(&valid), lists("strict-serializable")),
        "valid"
    );
    let lines = witness(
        &serial(&[&valid[..], &["[:r 1 []] [:r 2 [1]]"]].concat()),
        lists("serializable"),
    );
    assert_eq!(
        lines[3..],
        [
            "op 14 -rw-> op 12: op 14 read key 1 as empty, before op 12 appended 3",
            "op 12 -wr-> op 14: op 14 read key 2 up to 1, which op 12 appended",
        ]
    );
}

#[test]
fn an_inferred_order_shows_the_path_that_forced_it() {
    let text = serial(&[
        "[:w 1 7] [:w 2 7]",
        "[:r 2 7] [:w 1 8] [:w 3 8]",
        "[:r 3 8] [:r 1 7]",
    ]);
    assert_eq!(
        witness(&text, registers("snapshot-isolation"))[3..],
        [
            "op 4 -rw-> op 2: op 4 read key 1 as 7, before op 2 wrote 8 (7 is older: op 0 -wr-> op 2)",
            "op 2 -wr-> op 4: op 4 read key 3 as 8, which op 2 wrote",
        ]
    );
}

#[test]
fn a_stale_read_names_the_write_that_it_missed_and_both_intervals() {
    let text = "0 :invoke :write 1\n0 :ok :write 1\n0 :invoke :write 2\n0 :ok :write 2\n1 :invoke :read nil\n1 :ok :read 1\n";
    assert_eq!(
        witness(text, Subject::CasRegister),
        [
            "stale read: op 4 missed the write of op 2",
            "op 0 of process 0, lines 1 to 2: write 1 -> ok",
            "op 2 of process 0, lines 3 to 4: write 2 -> ok",
            "op 4 of process 1, lines 5 to 6: read -> ok 1",
            "op 2 -realtime-> op 4: op 2 ended before op 4 began",
            "op 4 -rw-> op 2: op 4 saw what op 0 left, from before op 2",
        ]
    );
}

#[test]
fn a_bank_keeps_its_total_and_its_rule_on_overdrafts() {
    let bank = |total, allows_negative| {
        Subject::Bank(Bank {
            total,
            allows_negative,
        })
    };
    let after = |second: &str| format!("0 :ok :read {{0 5, 1 5}}\n0 :ok :read {second}\n");
    assert_eq!(verdict(&after("[3 7]"), bank(None, false)), "valid");
    assert_eq!(
        verdict(&after("[3 7]"), bank(Some(11), false)),
        "wrong-total"
    );
    assert_eq!(
        verdict(&after("{0 3, 1 8}"), bank(None, false)),
        "wrong-total"
    );
    assert_eq!(
        verdict(&after("{0 10, 1 nil}"), bank(None, false)),
        "nil-balance"
    );
    assert_eq!(
        verdict(&after("{0 -1, 1 11}"), bank(None, false)),
        "negative-value"
    );
    assert_eq!(verdict(&after("{0 -1, 1 11}"), bank(None, true)), "valid");
    assert_eq!(verdict(&after("{}"), bank(None, false)), "wrong-total");
    let empty = "0 :ok :read {}\n0 :ok :read []\n";
    assert_eq!(verdict(empty, bank(None, false)), "unknown");
    assert_eq!(
        verdict("0 :ok :transfer {:amount 1}\n", bank(None, true)),
        "unknown"
    );
}

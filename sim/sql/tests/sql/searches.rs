//! Searches on the model: they find each kind of race, and report nothing else.

use seedfall_sql::spec::{Check, Report, Search, SearchOptions, Spec, SpecError, Summary};
use seedfall_sql::{Config, SqlState};

use crate::specs::{ANOMALIES, read_spec};

const SETUP: &str =
    "CREATE SEQUENCE s; CREATE TABLE t (k int PRIMARY KEY, v bigint); INSERT INTO t VALUES (0, 0)";

/// Builds a spec of two sessions over a counter and a sequence. `|` separates a session's steps.
pub fn build_spec(first: &str, second: &str) -> String {
    let mut text = format!("setup {{ {SETUP} }} teardown {{ DROP TABLE t; DROP SEQUENCE s }}\n");
    for (name, steps) in [("a", first), ("b", second)] {
        text += &format!("session {name}\n");
        for (index, sql) in steps.split(" | ").enumerate() {
            text += &format!("step {name}{index} {{ {sql} }}\n");
        }
    }
    text
}

pub fn build_options(allowed_states: &[&str], invariants: &[&str]) -> SearchOptions {
    let convert = |list: &[&str]| list.iter().map(ToString::to_string).collect();
    SearchOptions {
        config: Config::default(),
        allowed_states: convert(allowed_states),
        invariants: convert(invariants),
    }
}

fn try_search(
    text: &str,
    options: SearchOptions,
    seeds: std::ops::Range<u64>,
) -> Result<Report, SpecError> {
    let (search, mut summary) = (
        Search::new(Spec::parse(text)?, options)?,
        Summary::default(),
    );
    for seed in seeds {
        summary.add(search.run_seed(seed)?);
    }
    summary.into_report(&search)
}

fn search(text: &str) -> Report {
    try_search(text, SearchOptions::default(), 0..300).unwrap()
}

fn search_pair(first: &str, second: &str) -> Report {
    search(&build_spec(first, second))
}

fn search_twins(steps: &str, allowed_states: &[&str], invariants: &[&str]) -> Report {
    try_search(
        &build_spec(steps, steps),
        build_options(allowed_states, invariants),
        0..200,
    )
    .unwrap()
}

#[track_caller]
pub fn assert_passes(report: Report) {
    assert_eq!((report.failures, report.doubts), (vec![], vec![]));
}

#[track_caller]
pub fn assert_fails(report: &Report, expected: Check) {
    let mut checks = report.failures.iter().map(|it| it.findings[0].check);
    assert!(
        checks.len() > 0 && checks.all(|it| it == expected),
        "{report:#?}"
    );
}

#[track_caller]
fn assert_inconclusive(report: Report, expected: &str) {
    let has_doubt = report.doubts.iter().any(|it| it.contains(expected));
    assert!(report.failures.is_empty() && has_doubt, "{report:#?}");
}

#[test]
fn race_inside_statement_is_found_and_replayed_by_seed() {
    let text = read_spec("races/last-seat");
    let [failure] = &search(&text).failures[..] else {
        panic!("expected one failing outcome")
    };
    assert!(
        failure.trace.contains("left in bookings: (7, a) (7, b)"),
        "{failure:#?}"
    );
    assert_eq!(failure.permutation, None);
    let seeds = failure.seed..failure.seed + 1;
    let replay = try_search(&text, SearchOptions::default(), seeds).unwrap();
    assert_eq!(replay.failures[0].trace, failure.trace);
    let unique = text.replace("customer text", "customer text, UNIQUE (seat)");
    assert_fails(&search(&unique), Check::SerialErrors);
    assert_passes(try_search(&unique, build_options(&["23505"], &[]), 0..100).unwrap());
}

#[test]
fn anomalies_are_found_where_allowed_and_never_at_serializable() {
    for (name, allowing_level_count) in ANOMALIES {
        let text = read_spec(&format!("anomalies/{name}"));
        let (sessions, permutations) = text.split_at(text.find("\npermutation").unwrap());
        for (level, permutation) in permutations.trim().lines().enumerate() {
            // The final check runs at READ COMMITTED, which SERIALIZABLE does not protect.
            let text = format!("{sessions}\n{}", permutation.trim_end_matches(" check"));
            let report = try_search(&text, build_options(&["40P01"], &[]), 0..400).unwrap();
            assert!(report.doubts.is_empty(), "{name}: {:?}", report.doubts);
            assert!(
                level >= allowing_level_count || !report.failures.is_empty(),
                "{name} at level {level}"
            );
            assert!(
                level < 2 || report.failures.is_empty(),
                "{name}: {report:#?}"
            );
        }
    }
}

#[test]
fn lost_update_shows_in_final_rows() {
    let report = search_twins("UPDATE t SET v = (SELECT v FROM t) + 1", &[], &[]);
    assert_eq!(report.failures.len(), 1);
    assert!(report.failures[0].findings[0].details[0].contains("t is left with (0, 2)"));
    assert_passes(search_pair(
        "UPDATE t SET v = v + 1",
        "UPDATE t SET v = v * 2",
    ));
}

#[test]
fn race_between_steps_is_printed_as_permutation_that_repeats_it() {
    let steps = "BEGIN; SELECT v FROM t | UPDATE t SET v = 1 | COMMIT";
    let text = build_spec(steps, steps).replace("step a0", "step \"a reads\"");
    let permutation = search(&text).failures[0].permutation.clone().unwrap();
    let spec = Spec::parse(&(text + &permutation)).unwrap();
    let output = spec.transcript(&Config::default()).unwrap().output;
    assert_eq!(output.matches("v\n-\n0\n").count(), 2, "{output}");
    assert!(!output.contains("canceling"), "{output}");
}

#[test]
fn replays_get_the_same_sequence_values_times_and_uuids() {
    let twice = "INSERT INTO t VALUES (nextval('s'), 1), (nextval('s'), 1) RETURNING k";
    assert_passes(search_pair(
        twice,
        &format!("BEGIN; {twice}; ROLLBACK; {twice}"),
    ));
    // The update that waits draws one value before its wait, and the one that it keeps after.
    assert_passes(search_twins("UPDATE t SET v = nextval('s')", &[], &[]));
    let volatile =
        "BEGIN; SELECT now(), gen_random_uuid() | SELECT clock_timestamp(), now(); COMMIT";
    let report = search_twins(volatile, &[], &[]);
    assert_eq!(report.outcome_count, 1);
    assert_passes(report);
}

#[test]
fn transactions_of_one_step_are_ordered_separately() {
    let read = "BEGIN; SELECT v FROM t; COMMIT;";
    let report = search_pair(&read.repeat(2), "UPDATE t SET v = 1");
    assert_eq!(report.outcome_count, 3);
    assert_passes(report);
}

#[test]
fn deadlock_fails_with_either_victim_unless_allowed() {
    let lock = |first, second| {
        format!("SELECT pg_advisory_xact_lock({first}); SELECT pg_advisory_xact_lock({second})")
    };
    let text = build_spec(&lock(1, 2), &lock(2, 1));
    let report = search(&text);
    assert_fails(&report, Check::NoDeadlock);
    assert_eq!(report.failures.len(), 2);
    let allowed = try_search(&text, build_options(&["40P01"], &[]), 0..100).unwrap();
    assert!(allowed.accepted_errors[&SqlState::DEADLOCK_DETECTED] > 0);
    assert_passes(allowed);
}

#[test]
fn error_fails_only_if_no_serial_order_gives_it() {
    let (check, insert) = ("SELECT k FROM t WHERE k = 1", "INSERT INTO t VALUES (1, 1)");
    for steps in [
        format!("BEGIN; {check} | {insert} | COMMIT"),
        format!("{check} | {insert}"),
    ] {
        assert_fails(&search_twins(&steps, &[], &[]), Check::SerialErrors);
        assert_fails(&search_twins(&steps, &["23503"], &[]), Check::SerialErrors);
        assert_passes(search_twins(&steps, &["23505"], &[]));
    }
    assert_passes(search_twins(
        &format!("BEGIN | {insert} | COMMIT"),
        &[],
        &[],
    ));
    let nowait = "BEGIN; SELECT 1 FROM t FOR UPDATE NOWAIT | COMMIT";
    assert_fails(&search_twins(nowait, &[], &[]), Check::SerialErrors);
}

#[test]
fn serialization_failures_are_counted() {
    let steps =
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT v FROM t | UPDATE t SET v = 1 | COMMIT";
    let report = search_twins(steps, &[], &[]);
    assert!(report.accepted_errors[&SqlState::SERIALIZATION_FAILURE] > 0);
    assert_passes(report);
}

#[test]
fn invariant_must_be_true_in_every_row() {
    let increment = "UPDATE t SET v = v + 1";
    assert_passes(search_twins(increment, &[], &["SELECT v = 2 FROM t;"]));
    for invariant in [
        "SELECT v = 1 FROM t",
        "SELECT NULL::bool",
        "SELECT true FROM t WHERE k = 9",
        "VALUES (true), (false)",
        "SELECT 1 / k = 0 FROM t",
    ] {
        assert_fails(
            &search_twins(increment, &[], &["SELECT true", invariant]),
            Check::Invariant,
        );
    }
    for (invariant, expected) in [
        ("SELECT v FROM t", "one boolean column"),
        ("DELETE FROM t RETURNING true", "one query"),
        ("", "one query"),
        ("SELECT true FROM missing", "does not exist"),
    ] {
        let text = build_spec(increment, increment);
        let error = try_search(&text, build_options(&[], &[invariant]), 0..1).unwrap_err();
        assert!(error.cause.contains(expected), "{error}");
    }
}

#[test]
fn search_that_checks_nothing_is_inconclusive() {
    let rollback = "BEGIN; UPDATE t SET v = 1; ROLLBACK";
    assert_inconclusive(search_pair(rollback, rollback), "nothing was checked");
    assert_inconclusive(
        search_pair("BEGIN; COMMIT", "BEGIN; COMMIT"),
        "nothing was checked",
    );
    assert_inconclusive(
        search("session a step a { SELECT 1 }"),
        "nothing was checked",
    );
    assert_inconclusive(
        search_pair("BEGIN; UPDATE t SET v = 1", "SELECT v FROM t"),
        "is left open",
    );
    let misspelt = "session a step a { SELECT 1 }\nsession b step b { SELECT * FROM tt }";
    assert_eq!(
        try_search(misspelt, SearchOptions::default(), 0..10)
            .unwrap_err()
            .line,
        2
    );
}

#[test]
fn transaction_that_fails_on_every_seed_is_inconclusive() {
    let (division, update) = (
        "SELECT 1; COMMIT; UPDATE t SET v = 1 / k",
        "UPDATE t SET v = 1",
    );
    assert_inconclusive(search_pair(division, update), "division by zero");
    assert_inconclusive(
        search_pair("INSERT INTO t VALUES (0, 0)", update),
        "duplicate key",
    );
}

#[test]
fn limit_among_unordered_rows_is_inconclusive() {
    let search_with = |clause| {
        let build_steps = |key| {
            let begin = "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE";
            format!(
                "{begin}; INSERT INTO t VALUES ({key}, 1); COMMIT; {begin}; SELECT k FROM t WHERE v = 1 {clause}"
            )
        };
        search_pair(&build_steps(1), &build_steps(2))
    };
    assert_inconclusive(search_with("LIMIT 1"), "LIMIT");
    assert_inconclusive(search_with("ORDER BY v LIMIT 1"), "LIMIT");
    assert_passes(search_with("ORDER BY v, k LIMIT 1"));
    let increment = "UPDATE t SET v = (SELECT v FROM t LIMIT 1) + 1";
    assert_fails(&search_twins(increment, &[], &[]), Check::Serializable);
}

#[test]
fn session_advisory_locks_cause_no_false_failure() {
    let kept = "SELECT pg_advisory_lock(1); COMMIT; UPDATE t SET v = v + 1";
    assert_passes(search_pair(kept, kept));
    let rolled_back = "SELECT pg_advisory_lock(1); ROLLBACK; SELECT pg_advisory_unlock(1)";
    assert_inconclusive(search_pair(rolled_back, rolled_back), "advisory lock");
}

#[test]
fn handled_error_in_savepoint_passes_only_if_allowed() {
    let steps = "BEGIN; SELECT k FROM t WHERE k = 1 | SAVEPOINT s; INSERT INTO t VALUES (1, 1) \
                 | ROLLBACK TO s; INSERT INTO t VALUES (1, 1) ON CONFLICT DO NOTHING | COMMIT";
    let report = search_twins(steps, &[], &[]);
    assert!(
        report
            .failures
            .iter()
            .any(|it| it.findings[0].check == Check::SerialErrors)
    );
    // The commit after the error is checked too: its read of `v` is stale.
    let stale = "BEGIN; SELECT v FROM t | SAVEPOINT s; SELECT 1; INSERT INTO t VALUES (0, 0) \
                 | ROLLBACK TO s; UPDATE t SET v = v + 1 | COMMIT";
    assert_fails(&search_twins(stale, &["23505"], &[]), Check::Serializable);
    let get_or_create =
        "BEGIN; SELECT k FROM t WHERE k = 1 | SAVEPOINT s; INSERT INTO t VALUES (1, 1)";
    let text = build_spec(
        &format!("{get_or_create} | ROLLBACK TO s | COMMIT"),
        "INSERT INTO t VALUES (1, 1)",
    );
    assert_passes(try_search(&text, build_options(&["23505"], &[]), 0..200).unwrap());
}

#[test]
fn lock_timeout_may_fire() {
    let steps = "BEGIN; SET LOCAL lock_timeout = '1s'; UPDATE t SET v = v + 1 | COMMIT";
    assert_fails(&search_twins(steps, &[], &[]), Check::SerialErrors);
    assert_passes(search_twins(steps, &["55P03"], &[]));
    // A timeout below `deadlock_timeout` always fires first.
    let upgrade = "BEGIN; SET LOCAL lock_timeout = '500ms'; SELECT 1 FROM t FOR SHARE \
                   | UPDATE t SET v = v + 1 | COMMIT";
    assert_passes(search_twins(upgrade, &["55P03"], &[]));
}

#[test]
fn failure_names_the_plan_that_it_needs() {
    // Unless the subquery runs again for each row, the claim takes one job.
    let text = "setup { CREATE TABLE jobs (id int PRIMARY KEY, taken bool DEFAULT false); \
                        INSERT INTO jobs VALUES (1), (2), (3) }
        session a step claim { UPDATE jobs SET taken = true WHERE id IN
            (SELECT id FROM jobs WHERE NOT taken ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) }
        session b step other { SELECT 1 }";
    let options = build_options(&[], &["SELECT count(*) = 1 FROM jobs WHERE taken"]);
    let report = try_search(text, options, 0..100).unwrap();
    assert_fails(&report, Check::Invariant);
    assert!(report.failed_run_count < report.run_count);
    assert!(report.failures[0].plans[0].starts_with("step claim: "));
}

/// A spec in which a reader remembers the highest key that it has seen. Writers first run `guard`.
fn build_cursor_spec(guard: &str) -> String {
    let write = format!("BEGIN; {guard} INSERT INTO t VALUES (nextval('s'), 0) | COMMIT");
    let poll = "WITH new AS (SELECT k FROM t WHERE k > (SELECT v FROM t WHERE k = 0)), \
                moved AS (UPDATE t SET v = coalesce((SELECT max(k) FROM new), v) WHERE k = 0) \
                SELECT k FROM new";
    let reader = format!("session reader step first {{ {poll} }} step second {{ {poll} }}");
    build_spec(&write, &write) + &reader
}

#[test]
fn reader_that_skips_a_late_commit_of_a_lower_key_is_found() {
    assert_fails(&search(&build_cursor_spec("")), Check::Serializable);
    assert_passes(search(&build_cursor_spec(
        "SELECT pg_advisory_xact_lock(1);",
    )));
}

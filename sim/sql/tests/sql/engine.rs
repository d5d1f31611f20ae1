//! What no spec can show: steps inside a statement, small pages, the other routes to
//! serializability, and the limits of the SQL subset.

use std::collections::BTreeMap;

use proptest::prelude::*;
use seedfall_sql::{
    Config, Datum, Engine, Isolation, Refusal, Serializability, Session, SqlState, Step, prepare,
};

struct Rig(Engine);

impl Rig {
    fn new<const N: usize>(change: impl FnOnce(&mut Config), setup: &str) -> (Rig, [Session; N]) {
        let mut config = Config::default();
        change(&mut config);
        let mut rig = Rig(Engine::new(config));
        let sessions = [(); N].map(|()| rig.0.open());
        assert_eq!(rig.run(sessions[0], setup), "");
        (rig, sessions)
    }

    /// The last rows as `a,b c,d`, or the error's code, or `waits`.
    fn run(&mut self, session: Session, sql: &str) -> String {
        self.0.start(session, &prepare(sql).unwrap(), &[]);
        self.resume(session)
    }

    fn resume(&mut self, session: Session) -> String {
        let Some(response) = self.0.run(session) else {
            return "waits".into();
        };
        if let Some(error) = response.error {
            return error.state.to_string();
        }
        let line = |row: &Vec<Datum>| {
            row.iter()
                .map(Datum::to_string)
                .collect::<Vec<_>>()
                .join(",")
        };
        let rows = response.results.last().into_iter().flat_map(|it| &it.rows);
        rows.map(line).collect::<Vec<_>>().join(" ")
    }
}

fn serializable(method: Serializability) -> impl FnOnce(&mut Config) {
    move |config| (config.isolation, config.serializability) = (Isolation::Serializable, method)
}

const ROOMS: &str = "CREATE TABLE t (room int, hour int, guest int); CREATE INDEX ON t (room);
    INSERT INTO t VALUES (1, 9, 0)";

#[test]
fn a_unique_check_sees_what_changed_after_the_snapshot_of_its_own_statement() {
    let setup = "CREATE TABLE log (n int PRIMARY KEY); INSERT INTO log VALUES (4)";
    let (mut rig, [slow, other]) = Rig::new(|_| {}, setup);
    rig.0.start(
        slow,
        &prepare("INSERT INTO log SELECT n + 1 FROM log WHERE n = 4").unwrap(),
        &[],
    );
    assert_eq!(rig.0.step(slow), Step::Progressed);
    assert_eq!(rig.0.describe(slow), "takes a snapshot");
    rig.run(other, "INSERT INTO log VALUES (5), (6), (7)");
    rig.run(other, "DELETE FROM log WHERE n < 7");
    assert_eq!(rig.resume(slow), "");
    assert_eq!(rig.run(other, "SELECT n FROM log ORDER BY n"), "5 7");
}

#[test]
fn a_commit_is_visible_one_step_before_its_locks_are_released() {
    let (mut rig, [writer, reader]) = Rig::new(|_| {}, ROOMS);
    rig.run(
        writer,
        "BEGIN; SELECT pg_advisory_xact_lock(1); UPDATE t SET guest = 7",
    );
    rig.0.start(writer, &prepare("COMMIT").unwrap(), &[]);
    let look = "SELECT guest, (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory') FROM t";
    assert_eq!(rig.run(reader, look), "0,1");
    rig.0.step(writer);
    assert_eq!(rig.run(reader, look), "7,1");
    rig.0.step(writer);
    assert_eq!(rig.run(reader, look), "7,0");
}

#[test]
fn a_range_lock_blocks_an_insert_that_a_predicate_lock_allows() {
    for (method, beside) in [
        (Serializability::PredicateLocks, ""),
        (Serializability::IndexRangeLocks, "waits"),
    ] {
        let (mut rig, [reader, elsewhere, near, phantom]) = Rig::new(serializable(method), ROOMS);
        rig.run(
            reader,
            "BEGIN; SELECT * FROM t WHERE room = 1 AND hour = 10",
        );
        assert_eq!(rig.run(elsewhere, "INSERT INTO t VALUES (2, 10, 0)"), "");
        assert_eq!(rig.run(near, "INSERT INTO t VALUES (1, 11, 0)"), beside);
        assert_eq!(rig.run(phantom, "INSERT INTO t VALUES (1, 10, 0)"), "waits");
        rig.run(reader, "COMMIT");
        assert_eq!(rig.resume(phantom), "");
    }
}

#[test]
fn serial_execution_takes_the_snapshot_after_the_wait() {
    let (mut rig, [first, second]) = Rig::new(serializable(Serializability::Serial), ROOMS);
    rig.run(first, "BEGIN; UPDATE t SET guest = 7");
    assert_eq!(rig.run(second, "SELECT guest FROM t"), "waits");
    rig.run(first, "COMMIT");
    assert_eq!(rig.resume(second), "7");
}

#[test]
fn siread_locks_last_until_the_overlapping_transaction_ends() {
    let (mut rig, [long, short]) = Rig::new(serializable(Serializability::Ssi), ROOMS);
    rig.run(long, "BEGIN; SELECT pg_current_xact_id()");
    for _ in 0..10 {
        rig.run(short, "SELECT * FROM t WHERE room = 1");
    }
    assert_eq!(rig.0.siread_locks(), 20, "a leaf page and a row for each");
    rig.run(long, "COMMIT");
    assert_eq!(rig.0.siread_locks(), 0);
}

#[test]
fn a_snapshot_lists_the_transactions_that_it_does_not_see() {
    let (mut rig, [open, other]) = Rig::new(|_| {}, ROOMS);
    assert_eq!(rig.run(open, "BEGIN; SELECT pg_current_xact_id()"), "4");
    assert_eq!(rig.run(other, "SELECT pg_current_xact_id()"), "5");
    let look = "SELECT s, pg_snapshot_xmin(s), pg_visible_in_snapshot('4', s),
        pg_visible_in_snapshot('5', s) FROM (SELECT pg_current_snapshot() AS s) AS now";
    assert_eq!(rig.run(other, look), "4:6:4,4,f,t");
}

#[test]
fn the_value_of_a_case_is_evaluated_once() {
    let (mut rig, [only]) = Rig::new(|_| {}, "CREATE SEQUENCE s");
    let sql = "SELECT CASE nextval('s') WHEN 2 THEN 'b' WHEN 1 THEN 'a' END, nextval('s')";
    assert_eq!(rig.run(only, sql), "a,2");
}

#[test]
fn unsupported_sql_is_refused_by_name() {
    for (sql, name) in [
        ("LISTEN news", "LISTEN"),
        ("SELECT 1 UNION SELECT 2", "UNION"),
        ("SELECT random()", "random"),
        ("SELECT count(*) OVER () FROM t", "OVER"),
        ("SELECT * FROM a RIGHT JOIN b ON true", "RIGHT JOIN"),
        ("SET work_mem = '1MB'", "work_mem"),
        ("COMMIT AND CHAIN", "AND CHAIN"),
        (
            "CREATE TABLE t (k int) PARTITION BY LIST (k)",
            "PARTITION BY",
        ),
        (
            "CREATE TABLE t (k int, EXCLUDE USING gist (k WITH =))",
            "EXCLUDE",
        ),
        ("CREATE INDEX CONCURRENTLY ON t (k)", "CONCURRENTLY"),
        ("CREATE VIEW v AS SELECT 1", "VIEW"),
        ("ALTER TABLE t DROP COLUMN k", "DROP COLUMN"),
        (
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
            "ENABLE ROW LEVEL",
        ),
        ("CREATE SEQUENCE s CYCLE", "CYCLE"),
    ] {
        match prepare(sql) {
            Err(Refusal::Unsupported(feature)) => {
                assert!(feature.contains(name), "{sql}: {feature}")
            }
            other => panic!("{sql}: {other:?}"),
        }
    }
}

#[test]
fn deep_sql_runs_or_is_refused_within_the_stack_of_a_thread() {
    let (mut rig, [only]) = Rig::new(|_| {}, "");
    assert_eq!(
        rig.run(only, &format!("SELECT 0{}", " + 1".repeat(240))),
        "240"
    );
    let nested = |open: &str, close: &str, depth| {
        format!("SELECT {}1{}", open.repeat(depth), close.repeat(depth))
    };
    assert_eq!(rig.run(only, &nested("(SELECT ", ")", 12)), "1");
    let doubling = nested("(", " BETWEEN 0 AND 1)::int", 25);
    assert_eq!(rig.run(only, &doubling), SqlState::NOT_MODELLED.0);
    for sql in [
        nested("(", ")", 100_000),
        nested("(SELECT ", ")", 100),
        nested("abs(", ")", 100),
        nested("NOT ", "", 100),
        nested("", " + 1", 100_000),
        nested("", " + 1", 240) + " SIMILAR TO 'a'",
    ] {
        assert!(prepare(&sql).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn splits_merges_and_vacuum_lose_no_row_of_any_snapshot(
        page in 2..6_u32,
        changes in prop::collection::vec((0..4, 0..4_i64, 0..6_i64), 1..120),
    ) {
        let small = |config: &mut Config| {
            (config.rows_per_page, config.keys_per_page, config.vacuum_threshold) = (page, page, 1);
        };
        let setup = "CREATE TABLE t (a int, b int, v int, PRIMARY KEY (a, b))";
        let (mut rig, [writer, reader]) = Rig::new(small, setup);
        let (mut rows, mut seen) = (BTreeMap::new(), BTreeMap::new());
        for (turn, (kind, a, b)) in changes.into_iter().enumerate() {
            if turn % 8 == 0 {
                rig.run(reader, "ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
                seen = rows.clone();
            }
            let put = "INSERT INTO t VALUES ($1, $2, $3) ON CONFLICT (a, b) DO UPDATE SET v = $3";
            let sql = match kind {
                0 => rows.remove(&(a, b)).map_or("SELECT 1", |_| "DELETE FROM t WHERE a = $1 AND b = $2"),
                1 => "BEGIN; UPDATE t SET v = 0 WHERE a = $1; UPDATE t SET b = b + 9; ROLLBACK",
                _ => rows.insert((a, b), turn).map_or(put, |_| put),
            };
            rig.0.start(writer, &prepare(sql).unwrap(), &[a, b, turn as i64].map(Datum::Int));
            prop_assert_eq!(rig.0.run(writer).unwrap().error, None);
            for (session, rows) in [(writer, &rows), (reader, &seen)] {
                let text = |((a, b), v): (&(i64, i64), &usize)| format!("{a},{b},{v}");
                let all: Vec<_> = rows.iter().map(text).collect();
                prop_assert_eq!(rig.run(session, "SELECT * FROM t ORDER BY a, b"), all.join(" "));
                let some: Vec<_> = rows.range((a, 2)..(a, 5)).rev().map(text).collect();
                let sql = format!("SELECT * FROM t WHERE a = {a} AND b > 1 AND b < 5 ORDER BY b DESC");
                prop_assert_eq!(rig.run(session, &sql), some.join(" "));
            }
        }
    }
}

#[test]
fn pg_dump_restrict_lines_are_skipped() {
    let dump = "\\restrict 7hUR52E9\nCREATE TABLE t (k int);\n\\unrestrict 7hUR52E9\n";
    let (mut rig, [only]) = Rig::new(|_| {}, dump);
    assert_eq!(rig.run(only, "SELECT count(*) FROM t"), "0");
}

#[test]
fn parser_error_names_the_statement_and_the_tokens_near_it() {
    let error = prepare("SELECT 1; DELETE FROM t WHERE k IN (1,, 2)").unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("cannot parse SQL: DELETE near `"),
        "{error}"
    );
    assert!(error.to_string().contains("1 , ,"), "{error}");
}

#[test]
fn unmodelled_concurrent_definitions_are_rejected() {
    let setup =
        "CREATE TABLE t (k int); CREATE INDEX ON t USING hash (k); INSERT INTO t VALUES (1)";
    let (mut rig, [first, second]) = Rig::new(|_| {}, setup);
    let rejected = SqlState::NOT_MODELLED.0;
    assert_eq!(rig.run(first, "ALTER TABLE t ADD COLUMN v int"), rejected);
    assert_eq!(rig.run(first, "BEGIN; CREATE TABLE u (k int)"), "");
    assert_eq!(rig.run(second, "SELECT k FROM t WHERE k = 1"), "1");
    assert_eq!(rig.run(second, "SELECT k FROM u"), "42P01");
    assert_eq!(rig.run(second, "CREATE TABLE w (k int)"), rejected);
    let hash_lookup = "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT k FROM t WHERE k = 1";
    assert_eq!(rig.run(second, hash_lookup), rejected);
}

/// Runs `sql` once under each of 200 plan seeds, and returns each distinct result with one plan that
/// gives it.
fn collect_results_by_plan(setup: &str, sql: &str) -> BTreeMap<String, String> {
    let run_with_seed = |seed| {
        let (mut rig, [only]) = Rig::new(|_| {}, setup);
        rig.0.set_plan_seed(seed);
        let result = rig.run(only, sql);
        (result, rig.0.take_assumed_plans(only).remove(0).description)
    };
    assert_eq!(run_with_seed(7), run_with_seed(7));
    (0..200).map(run_with_seed).collect()
}

const JOBS: &str =
    "CREATE TABLE jobs (id int PRIMARY KEY, owner int); INSERT INTO jobs VALUES (1), (2), (3)";

#[test]
fn plan_seed_can_run_a_locking_subquery_again_for_each_row() {
    let claim = "WITH claimed AS (UPDATE jobs SET owner = 1 WHERE id IN
        (SELECT id FROM jobs WHERE owner IS NULL ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id)
        SELECT count(*) FROM claimed";
    let results = collect_results_by_plan(JOBS, claim);
    assert_eq!(results.keys().collect::<Vec<_>>(), ["1", "3"]);
    assert!(
        results["3"].contains("runs again for each row"),
        "{results:?}"
    );
}

#[test]
fn plan_seed_chooses_the_order_in_which_a_join_locks_rows() {
    let batch = "UPDATE jobs SET owner = 1 FROM (VALUES (3), (1)) v (id) WHERE jobs.id = v.id RETURNING jobs.id";
    let results = collect_results_by_plan(JOBS, batch);
    assert_eq!(results.keys().collect::<Vec<_>>(), ["1 3", "3 1"]);
    assert!(results["3 1"].starts_with("a VALUES list, "), "{results:?}");
}

#[test]
fn plan_seed_chooses_which_rows_a_volatile_condition_sees() {
    let sql = "BEGIN; SELECT id FROM jobs WHERE id = 2 AND pg_try_advisory_xact_lock(id);
        SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'";
    let setup = "CREATE TABLE jobs (id bigint PRIMARY KEY); INSERT INTO jobs VALUES (1), (2), (3)";
    let results = collect_results_by_plan(setup, sql);
    assert_eq!(results["1"], "index scan of jobs using jobs_pkey");
    assert_eq!(results["3"], "sequential scan of jobs");
}

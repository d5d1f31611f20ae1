//! Specs on the private server of `.ci/with-postgres`.

use std::sync::Arc;
use std::{env, fs};

use seedfall_sql::spec::{
    Check, RemoteConnection, Report, ScratchDatabase, Search, ServerSearch, ServerUrl, Spec,
    Summary,
};

use crate::searches::{assert_fails, assert_passes, build_options, build_spec};
use crate::specs::list_specs;

/// Returns the URL of the private server, for `credentials` of the form `user[:password]`.
pub fn get_server_url(credentials: &str) -> ServerUrl {
    let directory = env::var("SEEDFALL_POSTGRES").expect("run under .ci/with-postgres");
    let url = format!("postgres://{credentials}@/postgres?host={directory}");
    url.parse().unwrap()
}

fn create_database() -> ScratchDatabase {
    ScratchDatabase::create(&get_server_url("postgres"), Arc::default()).unwrap()
}

fn search(text: &str, allowed_states: &[&str], invariants: &[&str]) -> Report {
    let spec = Spec::parse_for_server(text).unwrap();
    let search = Search::new(spec, build_options(allowed_states, invariants)).unwrap();
    let (mut database, mut summary) = (create_database(), Summary::default());
    let mut server = ServerSearch::open(&search, &mut database).unwrap();
    (0..40).for_each(|seed| summary.add(server.run_seed(seed).unwrap()));
    summary.into_report(&search).unwrap()
}

#[test]
#[ignore = "needs a server: run it under .ci/with-postgres"]
fn permutations_print_recorded_outputs() {
    for path in list_specs() {
        let expected = fs::read_to_string(path.with_extension("out")).unwrap();
        if expected.contains("after 300 seconds") {
            continue;
        }
        let spec = Spec::parse_for_server(&fs::read_to_string(&path).unwrap()).unwrap();
        let transcript = spec.run_on_server(&create_database(), &[]).unwrap();
        assert!(
            expected.ends_with(&transcript.output),
            "{path:?}:\n{}",
            transcript.output
        );
    }
}

#[test]
#[ignore = "needs a server: run it under .ci/with-postgres"]
fn search_finds_each_kind_of_race() {
    // The model rejects a window function.
    let steps = "BEGIN; SELECT max(v) OVER () FROM t | UPDATE t SET v = 1 | COMMIT";
    let report = search(&build_spec(steps, steps), &[], &[]);
    assert_fails(&report, Check::Serializable);
    assert!(report.failures[0].permutation.is_some());
    let steps = "BEGIN; SELECT k FROM t WHERE k = 1 | INSERT INTO t VALUES (1, 1) | COMMIT";
    let upsert = build_spec(steps, steps);
    assert_fails(&search(&upsert, &[], &[]), Check::SerialErrors);
    assert_passes(search(&upsert, &["23505"], &["SELECT count(*) = 2 FROM t"]));
    assert_fails(
        &search(&upsert, &["23505"], &["SELECT count(*) = 3 FROM t"]),
        Check::Invariant,
    );
    let lock = |first, second| {
        format!(
            "BEGIN; SELECT pg_advisory_xact_lock({first}) | SELECT pg_advisory_xact_lock({second}) | COMMIT"
        )
    };
    assert_fails(
        &search(&build_spec(&lock(1, 2), &lock(2, 1)), &[], &[]),
        Check::NoDeadlock,
    );
}

#[test]
#[ignore = "needs a server: run it under .ci/with-postgres"]
fn sequences_and_volatile_columns_neither_cause_nor_hide_failures() {
    let build = |steps: &str| {
        let log = "CREATE TABLE log (id serial, token uuid DEFAULT gen_random_uuid(), \
                   created timestamptz(0) DEFAULT now(), v int)";
        format!("setup {{ {log} }} {}", build_spec(steps, steps))
    };
    let append = "INSERT INTO log (v) SELECT v FROM t RETURNING *";
    for steps in [
        "BEGIN; INSERT INTO log DEFAULT VALUES | INSERT INTO log DEFAULT VALUES RETURNING id | COMMIT",
        &format!("BEGIN; UPDATE t SET v = v + 1; {append} | {append}; COMMIT"),
    ] {
        assert_passes(search(&build(steps), &[], &[]));
    }
    let racy = format!("BEGIN; {append} | UPDATE t SET v = 1; COMMIT");
    assert_fails(&search(&build(&racy), &[], &[]), Check::Serializable);
}

#[test]
#[ignore = "needs a server: run it under .ci/with-postgres"]
fn passwords_are_checked() {
    let mut admin = RemoteConnection::open(&get_server_url("postgres"), &[]).unwrap();
    for method in ["scram-sha-256", "md5"] {
        let sql = format!(
            "SET password_encryption = '{method}'; DROP ROLE IF EXISTS password_user; \
             CREATE ROLE password_user LOGIN CREATEDB PASSWORD 'p@ss'"
        );
        admin.query(&sql).unwrap();
        let create =
            |credentials| ScratchDatabase::create(&get_server_url(credentials), Arc::default());
        create("password_user:p%40ss").unwrap().remove().unwrap();
        let error = create("password_user:wrong").err().unwrap().cause;
        assert!(
            error.contains("authentication failed") && !error.contains("wrong"),
            "{error}"
        );
    }
}

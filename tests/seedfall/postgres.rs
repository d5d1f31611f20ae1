//! The PostgreSQL model keeps each level and no more, and its tables show what they claim.

use crate::{json, seedfall, stderr};

/// One metric of a comparison, for each of these variants.
fn compare<const N: usize>(scenario: &str, metric: &str, variants: [&str; N]) -> [f64; N] {
    let result = json(
        &format!("compare postgres-{scenario} --seeds 1 --set duration=700ms"),
        0,
    );
    variants.map(|variant| {
        let mut rows = result["rows"].as_array().unwrap().iter();
        let row = rows.find(|it| it["variant"] == variant).unwrap();
        row["metrics"][metric].as_f64().unwrap()
    })
}

#[test]
fn each_weaker_level_fails_at_the_next() {
    for (scenario, level) in [
        ("read-committed", "snapshot-isolation"),
        ("repeatable-read", "serializable"),
    ] {
        let replay = |seed| {
            format!("replay postgres-{scenario} --seed {seed} --set list-append.level={level}")
        };
        let mut codes = (0..20).map(|seed| seedfall(&replay(seed)).get_output().status.code());
        assert!(
            codes.any(|it| it == Some(1)),
            "{scenario} passed as {level}"
        );
    }
}

#[test]
fn each_anomaly_appears_and_has_its_cure() {
    let [skewed, cured] = compare(
        "read-skew",
        "wrong_audits",
        ["read-committed", "repeatable-read"],
    );
    assert!(skewed > 0.0 && cured == 0.0);
    let [skewed, cured @ ..] = compare(
        "write-skew",
        "write_skews",
        ["repeatable-read", "for-update", "serializable"],
    );
    assert!(skewed > 0.0 && cured == [0.0; 2]);
    let [uncured, cured @ ..] = compare(
        "phantoms",
        "double_bookings",
        ["rows-locked", "materialised", "serializable"],
    );
    assert!(uncured > 0.0 && cured == [0.0; 2]);
}

#[test]
fn each_route_to_serializability_has_its_price() {
    let [unordered, ordered] = compare("deadlocks", "deadlocks", ["unordered", "ordered"]);
    assert!(unordered > 0.0 && ordered == 0.0);
    for (scenario, metric, rising) in [
        (
            "range-locks",
            "lock_waits",
            ["predicate-locks", "index-range-locks"],
        ),
        (
            "false-aborts",
            "aborted_percent",
            ["row-locks", "page-locks"],
        ),
        (
            "false-aborts",
            "aborted_percent",
            ["page-locks", "relation-locks"],
        ),
        ("serial", "committed", ["round-trips", "one-call"]),
        (
            "contention",
            "committed",
            ["locking-audited", "ssi-audited"],
        ),
        ("contention", "committed", ["ssi-3", "locking-3"]),
    ] {
        let [less, more] = compare(scenario, metric, rising);
        assert!(less * 1.2 < more, "{scenario}: {less} and {more}");
    }
}

#[test]
fn sql_that_does_not_fit_the_schema_is_bad_input() {
    for (setting, cause) in [
        ("postgres.schema=TRUNCATE", "unsupported SQL: TRUNCATE"),
        (
            "workload.transaction=SELECT(nothing)",
            "column \"nothing\" does not exist",
        ),
        ("postgres.watch=nothing", "`nothing`"),
    ] {
        let assert = seedfall(&format!("replay postgres-serial --seed 0 --set {setting}")).code(2);
        assert!(stderr(&assert).contains(cause), "{}", stderr(&assert));
    }
}

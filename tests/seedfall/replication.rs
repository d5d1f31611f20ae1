//! The store's replication, one scripted fault at a time. Every checker watches each run.

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{json, seedfall, stderr};

const SEEDS: u64 = 30;

/// Writes a scenario that extends `bank` with `settings`.
fn write_bank_scenario(settings: &str) -> NamedTempFile {
    let file = NamedTempFile::with_suffix(".toml").unwrap();
    std::fs::write(&file, format!("version = 1\nextends = 'bank'\n{settings}")).unwrap();
    file
}

/// The probe counts of a clean sweep of a short bank, with these lines added to its scenario.
fn bank_with(lines: &str) -> impl Fn(&str) -> u64 + use<> {
    let scenario = write_bank_scenario(&format!("duration = '3s'\n{lines}"));
    let path = scenario.path().display();
    let result = json(&format!("sweep {path} --seeds {SEEDS}"), 0);
    move |probe| result["probes"][probe].as_u64().unwrap()
}

/// The failures of a sweep that must fail.
fn failures_with(mutation: &str, scenario: &str, seeds: u64) -> std::vec::IntoIter<Value> {
    let sweep = format!("sweep {scenario} --seeds {seeds} --no-shrink --mutation {mutation}");
    let result = json(&sweep, 1);
    result["failures"].as_array().unwrap().clone().into_iter()
}

/// A fault on `server-1` from one second on.
fn fault(kind: &str, rest: &str) -> String {
    format!("[[script]]\nat = '1s'\nkind = '{kind}'\ntargets = ['server-1']\n{rest}\n")
}

#[test]
fn a_damaged_disk_is_discarded_and_every_group_replaces_its_replica() {
    let hits = bank_with(&(fault("corruption", "lasts = '0s'") + &fault("crash", "lasts = '1s'")));
    let (wiped, groups) = (hits("disk-wiped"), 5);
    assert!(wiped > 0);
    assert_eq!(hits("disk-rebuilt"), wiped);
    assert_eq!(hits("learner-promoted"), wiped * groups);
}

#[test]
fn a_failed_sync_stops_the_server_and_a_full_disk_only_delays_it() {
    let hits = bank_with(&fault("failed-sync", "lasts = '100ms'"));
    assert_eq!(
        (hits("wal-sync-failed"), hits("booted")),
        (SEEDS, 4 * SEEDS)
    );
    let hits = bank_with(&fault("disk-full", "lasts = '1s'"));
    assert!(hits("wal-disk-full") >= SEEDS);
    assert_eq!(hits("booted"), 3 * SEEDS);
}

#[test]
fn clients_reach_a_leader_that_is_cut_off_from_them_through_its_followers() {
    let hits = bank_with(&fault("partition", "peers = ['clients']\nlasts = '2s'"));
    assert_eq!(hits("call-abandoned"), 0);
    assert_eq!(hits("leader-stepped-down"), 0);
    assert!(hits("request-relayed") > 50 * SEEDS);
}

#[test]
fn pre_vote_keeps_a_returning_follower_from_deposing_a_leader() {
    // The oracle and the one range are led by the other two servers.
    let script = fault("partition", "lasts = '1500ms'").replace("server-1", "server-2");
    let deposed = |pre_vote| {
        let store = format!("store.ranges = 1\nstore.pre_vote = {pre_vote}\n");
        bank_with(&(store + &script))("leader-stepped-down")
    };
    assert_eq!(deposed(true), 0);
    assert!(deposed(false) >= SEEDS);
}

/// A leader is cut off as it promotes a learner. Its successor reaches some members, and dies. If
/// that was the learner alone, no voter can win.
#[test]
fn a_learner_with_the_best_log_is_elected() {
    let lines = r#"
        store.stores = 4
        store.ranges = 1
        store.move_every = "100ms"
        store.election_timeout = "200ms"

        [[script]]
        at = "100ms"
        on = { probe = "learner-promoted" }
        kind = "partition"
        targets = ["trigger"]
        lasts = "3s"

        [[script]]
        at = "100ms"
        on = { probe = "leader-elected" }
        kind = "loss"
        share = "50%"
        targets = ["trigger"]
        lasts = "1ms"

        [[script]]
        at = "100ms"
        on = { probe = "leader-elected" }
        kind = "crash"
        targets = ["trigger"]
        lasts = "3s"
        stays = true
    "#;
    assert!(bank_with(lines)("learner-elected") > 0);
}

#[test]
fn jitter_does_not_break_a_pipeline_of_single_entries() {
    let hits = bank_with("store.append_entries = 1\nnetwork.tail_chance = '0%'");
    assert!(hits("command-proposed") > 1_000 * SEEDS);
    assert!(hits("append-rejected") * 200 < hits("command-proposed"));
}

/// `client-1` dies while it holds locks, after a jump of its own clock or of the oracle's. Then the
/// oracle fails over to a server whose clock did not jump.
#[test]
fn locks_expire_after_a_clock_jump_of_an_hour() {
    for (node, mutation) in [
        ("client-1", "lock-expiry-by-client-clock"),
        ("server-0", "tso-waits-for-wall-clock"),
    ] {
        let scenario = write_bank_scenario(&format!(
            "duration = '5s'
            script = [
                {{ at = '1s', kind = 'clock-jump', targets = ['{node}'], by = '1h', lasts = '3s' }},
                {{ at = '2s', kind = 'client-crash', targets = ['client-1'], lasts = '3s' }},
                {{ at = '2s', kind = 'crash', targets = ['server-0'], lasts = '2s' }},
            ]"
        ));
        let sweep = format!("sweep {} --seeds 30 --no-shrink", scenario.path().display());
        json(&sweep, 0);
        let result = json(&format!("{sweep} --mutation {mutation}"), 1);
        assert_eq!(result["failures"][0]["checker"], "progress");
    }
}

#[test]
fn locks_expire_under_a_clock_offset_of_an_hour() {
    let sweep = "sweep bank-chaos --seeds 100 --no-shrink --set clock.offset=1h \
                 --set kinds=client-crash,crash";
    json(sweep, 0);
    json(
        &format!("{sweep} --mutation lock-expiry-by-client-clock"),
        1,
    );
}

#[test]
fn clients_and_leaders_find_groups_that_move_among_1000_stores() {
    let replay = "replay bank --seed 0 --set stores=1000 --set duration=5s --set move_every=100ms \
                  --set async_commit=true";
    let result = json(replay, 0);
    assert!(result["metrics"]["committed"].as_f64() > Some(100.0));
}

#[test]
fn redirects_are_followed_without_backoff() {
    json("replay store-calm --seed 2606271007038262530", 0);
    let mut failures = failures_with("redirect-followed-after-backoff", "store-calm", 40);
    assert!(failures.any(|it| it["kind"] == "backoff-began-over-limit"));
}

#[test]
fn a_follower_that_is_still_catching_up_at_the_end_is_no_violation() {
    // The follower receives one entry per sync, so its backlog outlasts the rest of the run.
    let scenario = write_bank_scenario(
        "duration = '20s'
        store = { ranges = 1, window_entries = 1 }
        script = [{ at = '1s', kind = 'pause', targets = ['server-0'], lasts = '19s' }]",
    );
    let result = json(&format!("sweep {} --seeds 1", scenario.path().display()), 0);
    // Two groups have three voters each, and the lagging voter is not counted as checked.
    assert_eq!(result["judged"]["replicas-converge"]["count"], 5);
}

#[test]
fn availability_tells_a_late_operation_from_a_refused_one() {
    for (scenario, mutation, kind) in [
        ("store-calm", "unlock-wakes-no-waiter", "operation-late"),
        (
            "store-failover",
            "unreachable-leader-never-bypassed",
            "operation-refused",
        ),
    ] {
        let mut failures = failures_with(mutation, scenario, 10);
        assert!(failures.any(|it| it["checker"] == "availability" && it["kind"] == kind));
    }
}

#[test]
fn waste_and_needless_aborts_are_caught_where_safety_holds() {
    for (scenario, mutation, kind) in [
        (
            "store-steady",
            "early-append-rejected",
            "append-rejected-over-limit",
        ),
        (
            "store-bulk",
            "fan-out-unbounded",
            "request-timed-out-over-limit",
        ),
        (
            "store-slow",
            "heartbeat-extends-nothing",
            "operation-refused",
        ),
        (
            "replication-chaos",
            "move-keeps-old-voter",
            "voter-never-removed",
        ),
    ] {
        let mut failures = failures_with(mutation, scenario, 20);
        assert!(failures.any(|it| it["kind"] == kind), "{mutation}");
    }
}

#[test]
fn a_limit_on_something_that_is_not_counted_is_refused() {
    let refused = seedfall("sweep store-idle --set work-limits.rules=mesages<=1").code(2);
    assert!(stderr(&refused).contains("unknown total `mesages`; did you mean `messages`?"));
}

#[test]
fn limits_are_never_left_unjudged() {
    let unlisted = seedfall("sweep bank --set work-limits.rules=messages<=1").code(2);
    assert!(stderr(&unlisted).contains("has no effect unless `checkers` lists `work-limits`"));
    json("sweep store-idle --set checkers=availability", 0);
    json("sweep store-idle --set work-limits.rules=#", 3);
}

#[test]
fn a_scenario_adds_to_the_limits_that_it_inherits() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stricter.toml");
    let rules = r#"work-limits.rules = "...\ncommit-unknown <= 0""#;
    std::fs::write(
        &path,
        format!("version = 1\nextends = 'store-steady'\n{rules}"),
    )
    .unwrap();
    let sweep = format!("sweep {} --seeds 10 --no-shrink", path.display());
    json(&sweep, 0);
    json(&format!("{sweep} --mutation early-append-rejected"), 1);
}

#[test]
fn lease_reads_go_stale_only_beyond_the_bound_on_drift() {
    let result = json("compare lease-drift --seeds 100", 0);
    let is_stale = |row: &Value| row["metrics"]["violations"].as_f64() > Some(0.0);
    let rows = result["rows"].as_array().unwrap().iter();
    let stale: Vec<_> = rows
        .filter(|row| is_stale(row))
        .map(|row| &row["variant"])
        .collect();
    assert_eq!(stale, ["beyond-bound"]);
}

#[test]
fn each_checker_alone_catches_a_mutation() {
    for (checker, mutation) in [
        ("election-safety", "votes-tallied-as-bare-counter"),
        ("leader-completeness", "reconfigure-before-own-term-commit"),
        ("committed-on-quorum", "append-cuts-matching-suffix"),
        ("durable-promises", "append-acked-without-sync"),
        ("replica-agreement", "snapshot-omits-buffered-applies"),
        ("replicas-converge", "lost-snapshot-never-resent"),
        ("redundancy", "lost-voter-never-replaced"),
        ("fresh-reads", "read-index-before-own-term-commit"),
        ("lease-overlap", "lease-without-clock-check"),
        ("timestamp-order", "tso-starts-from-own-clock"),
    ] {
        let only = format!("--scenario replication-chaos --set checkers={checker}");
        let result = json(&format!("mutate {mutation} {only}"), 0);
        assert_eq!(result["mutations"][0]["checker"], checker);
    }
}

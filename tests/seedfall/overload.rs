//! The metastable failure at a tenth of its size, and the checker that watches over it.

use assert_cmd::Command;
use serde_json::Value;

use crate::json;

/// A tenth of the writers and their load, on a server that is ten times slower.
const SMALL: &str = "--set workload.writers=400 --set workload.rate=400 --set workload.cut_rate=30 \
    --set workload.measure_from=4.5s --set workload.cut_at=10s --set workload.slow_latency=500ms \
    --set postgres.connections=200 --set postgres.keys_per_page=100 --set duration=30s \
    --set postgres.step_cost=550us --set postgres.latch_cost_ns=250000";

/// The share of the held load that was served after the trigger, the SIREAD locks then, and when
/// the last slow append ended.
fn outcome(variant: &str, more: &str) -> [f64; 3] {
    let words = format!("replay log-overload:{variant} --seed 1 {SMALL} {more}");
    let result = json(&words, 0);
    let metric = |name| result["metrics"][name].as_f64().unwrap();
    [
        metric("served_per_second") / metric("offered_per_second"),
        metric("siread_locks"),
        metric("slow_until_s"),
    ]
}

#[test]
fn the_collapse_needs_the_trigger_and_the_locks_and_ends_after_the_cut() {
    let (trigger, dear_locks) = (
        "--set postgres.slow_for=500ms",
        "--set postgres.lock_cost_ns=250000",
    );
    let both = format!("{trigger} {dear_locks}");
    let [share, piled_up, slow_until] = outcome("serializable", &both);
    assert!(share < 0.5, "{share}");
    assert!((10.0..25.0).contains(&slow_until), "{slow_until}");
    for (variant, more) in [
        ("no-trigger", dear_locks),
        ("free-locks", trigger),
        ("read-committed", &both),
    ] {
        let [share, locks, slow_until] = outcome(variant, more);
        assert!(
            share > 0.9 && locks < piled_up / 10.0,
            "{variant}: {share}, {locks}"
        );
        assert!(slow_until < 6.0, "{variant}: {slow_until}");
    }
}

#[test]
fn past_its_capacity_read_committed_queues_and_keeps_its_throughput() {
    // One core, and about nine steps for an append and its share of a truncate.
    let capacity = 1e6 / 550.0 / 9.0;
    let [share, _, slow_until] = outcome("read-committed-pushed", "--set postgres.cores=1");
    assert!((0.9..1.1).contains(&(share * 400.0 / capacity)), "{share}");
    assert!((10.0..25.0).contains(&slow_until), "{slow_until}");
}

const FEW: &str = "log-overload --set workload.writers=20 --set workload.rate=200 --set duration=3s \
    --set postgres.client_timeout=100ms";

#[test]
fn appends_outlast_faults_unless_commits_skip_their_sync() {
    let faults = r#"--set faults.kinds=["power-loss","crash","partition"] --set disk.sync=12ms"#;
    let sweep = format!("sweep {FEW} {faults} --seeds 20");
    json(&sweep, 0);
    let mutated = json(&format!("{sweep} --mutation commit-skips-sync"), 1);
    assert_eq!(mutated["failures"][0]["checker"], "appends-kept");
}

#[test]
fn each_way_of_losing_an_entry_is_named() {
    for (setting, kind) in [
        (
            "truncate=DELETE FROM entries WHERE shard = $1",
            "append-out-of-turn",
        ),
        (
            "truncate=DELETE FROM entries WHERE shard = $1 AND seq = 1 AND $2 > 1",
            "gap-in-shard",
        ),
        (
            "compare_and_set=INSERT INTO entries VALUES ($1, $2, 0)",
            "append-lost",
        ),
        (
            "compare_and_set=INSERT INTO entries VALUES ($1, $2, $3), ($1, $2 + 1, 0)
                ON CONFLICT (shard, seq) DO UPDATE SET value = $3",
            "wrong-head",
        ),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_seedfall"))
            .args(format!("replay {FEW} --seed 0 --json --set").split_whitespace())
            .arg(format!("workload.{setting}"))
            .args(["--set", r#"checkers=["appends-kept"]"#])
            .output()
            .unwrap();
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(result["kind"], kind, "{result}");
    }
}

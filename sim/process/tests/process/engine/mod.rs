//! The storage-engine kit passes a correct engine, and names what is wrong with each mutation of it.

mod log_engine;

use seedfall_harness::{Overrides, Registry, Status, Sweep, SweepReport, Test};
use seedfall_process::Cluster;

use log_engine::LogEngine;

/// Each mutation, the fault kinds that expose it, and the kind of violation that it must cause.
const MUTATIONS: [(&str, &str, &str); 12] = [
    ("sync-skipped", "power-loss", "commit-lost"),
    ("record-per-write", "power-loss", "commit-torn"),
    ("deletes-logged-first", "power-loss", "commit-torn"),
    ("checksum-unchecked", "power-loss", "wrong-data"),
    (
        "torn-tail-rejected",
        "power-loss",
        "open-failed-the-log-is-corrupt",
    ),
    (
        "unsynced-commit-not-logged",
        "crash",
        "unsynced-commit-lost",
    ),
    ("rollback-logged", "crash", "uncommitted-value"),
    (
        "write-error-ignored",
        "disk-full",
        "commit-lost-during-disk-full",
    ),
    (
        "append-after-error",
        "failed-sync",
        "commit-lost-after-failed-sync",
    ),
    ("conflict-ignored", "crash", "lost-update"),
    ("get-sees-deleted-row", "crash", "resurrected-value"),
    ("get-misses-key", "crash", "never-written"),
];
const NO_COMPACTION: &str = "log-never-rewritten";

fn create_test() -> Test {
    let names = MUTATIONS.iter().map(|it| it.0).chain([NO_COMPACTION]);
    let cluster = Cluster::new().name("log-engine");
    (names.fold(cluster, |cluster, name| cluster.mutation(name, name)))
        .test_engine::<LogEngine>()
        .set("engine-durability.unsynced_survives", "crash")
        .set("duration", "1s")
        .set("faults.gap", "100ms")
        .set("workload.keys", 8)
        .set("workload.key_bytes", "{ any = [2, 40] }")
        .set("workload.value_bytes", 2000)
}

fn run_sweep(test: Test, mutation: &str, start: u64, seed_count: u64) -> SweepReport {
    let overrides = Overrides {
        mutation: Some(mutation.to_owned()),
        ..Overrides::default()
    };
    let sweep = Sweep {
        start,
        seeds: Some(seed_count),
        shrink: false,
        ..Sweep::default()
    };
    let scenario = Registry::from(test).load("log-engine", &overrides).unwrap();
    sweep.run([scenario]).unwrap()
}

#[test]
fn correct_engine_passes() {
    create_test().run();
}

#[test]
fn each_mutation_causes_its_violation() {
    const BATCH_SIZE: u64 = 20;
    for (mutation, fault_kind, expected_kind) in MUTATIONS {
        let test = create_test()
            .set("faults.kinds", fault_kind)
            .set("workload.reopens", "5%");
        let mut kinds = (0..20).flat_map(|batch| {
            let report = run_sweep(test.clone(), mutation, batch * BATCH_SIZE, BATCH_SIZE);
            report.failures.into_iter().map(|failure| failure.kind)
        });
        assert!(
            kinds.any(|kind| kind == expected_kind),
            "{mutation} never causes {expected_kind}"
        );
    }
}

#[test]
fn sweep_without_a_replaced_file_is_inconclusive() {
    let test = create_test().set("require.after_seeds", 20);
    let report = run_sweep(test, NO_COMPACTION, 0, 20);
    assert_eq!(report.verdict, Status::Inconclusive);
    let expected = "probe engine-replaced-file was never hit";
    assert!(report.to_string().contains(expected), "{report}");
}

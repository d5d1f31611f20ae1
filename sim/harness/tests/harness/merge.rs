//! Merging the reports of shards.

use std::time::Duration;

use seedfall_harness::{Error, Status, Sweep, SweepReport, Termination, merge_reports};

use crate::toy::{assert_contains, load_toy, new_sweep};

fn run_shard(part: &str, sweep: &Sweep, set: &[&str]) -> SweepReport {
    let shard = part.parse().unwrap();
    let sweep = Sweep {
        shard,
        shrink: false,
        ..sweep.clone()
    };
    let report = sweep.run([load_toy(set)]).unwrap();
    serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap()
}

fn merge_shards(parts: &[&SweepReport]) -> Result<SweepReport, Error> {
    let named = parts.iter().zip('a'..);
    merge_reports(
        named
            .map(|(part, name)| (name.into(), (*part).clone()))
            .collect(),
    )
}

/// Clears the fields that depend on how the seeds were sharded.
fn clear_timing(mut report: SweepReport) -> SweepReport {
    (report.elapsed_time, report.cpu_time, report.totals.reruns) =
        (Duration::ZERO, Duration::ZERO, 0);
    for scenario in &mut report.scenarios {
        (scenario.cpu_time, scenario.totals.reruns) = (Duration::ZERO, 0);
    }
    report
}

#[test]
fn merged_shards_equal_whole_sweep_when_seeds_wrap_around() {
    let set = [r#"bug={ any = ["none", "wrong", "panic"] }"#];
    for count in [2, 40] {
        let sweep = Sweep {
            start: u64::MAX - 3,
            ..new_sweep(count)
        };
        let [a, b, c, whole] =
            ["1/3", "2/3", "3/3", "1/1"].map(|part| run_shard(part, &sweep, &set));
        assert!(count < 40 || whole.scenarios[0].failure_groups.len() == 2);
        assert_eq!(
            clear_timing(merge_shards(&[&c, &a, &b]).unwrap()),
            clear_timing(whole)
        );
    }
}

#[test]
fn merge_enforces_requirements_that_shards_skip() {
    for (set, expected) in [
        (
            "require.probes=never",
            "probe never was never hit in 100 seeds",
        ),
        ("kinds=crash,disk-full", "fault disk-full never took effect"),
        ("checkers=...,unused", "checker unused checked nothing"),
    ] {
        let [a, b] = ["1/2", "2/2"].map(|part| run_shard(part, &new_sweep(100), &[set]));
        assert_eq!([a.verdict, b.verdict], [Status::Pass; 2]);
        let merged = merge_shards(&[&a, &b]).unwrap();
        assert_eq!(merged.verdict, Status::Inconclusive);
        assert_contains(merged, expected);
    }
}

#[test]
fn merge_with_interrupted_shard_is_inconclusive() {
    let stopped = new_sweep(4);
    stopped
        .interrupt
        .store(true, std::sync::atomic::Ordering::Relaxed);
    let merged = merge_shards(&[
        &run_shard("1/2", &new_sweep(4), &[]),
        &run_shard("2/2", &stopped, &[]),
    ])
    .unwrap();
    assert_eq!(
        (merged.verdict, merged.termination),
        (Status::Inconclusive, Termination::Interrupted)
    );
}

#[test]
fn missing_repeated_mismatched_and_edited_shards_are_rejected() {
    let [first, second] = ["1/2", "2/2"].map(|part| run_shard(part, &new_sweep(4), &[]));
    let edited = |edit: fn(&mut SweepReport)| {
        let mut part = second.clone();
        edit(&mut part);
        part
    };
    assert_contains(merge_shards(&[&first]).unwrap_err(), "shard 2/2 is missing");
    let cases = [
        (first.clone(), "shard 1/2 is repeated: in a and in b"),
        (
            run_shard("2/3", &new_sweep(4), &[]),
            "the number of shards (2 and 3)",
        ),
        (run_shard("2/2", &new_sweep(6), &[]), "--seeds (4 and 6)"),
        (
            run_shard(
                "2/2",
                &Sweep {
                    start: 9,
                    ..new_sweep(4)
                },
                &[],
            ),
            "--start (0 and 9)",
        ),
        (
            run_shard("2/2", &new_sweep(4), &["kinds=crash"]),
            "`kinds=crash`",
        ),
        (
            {
                let mut other_file = run_shard("2/2", &new_sweep(4), &["kinds=crash"]);
                other_file.scenarios[0].arguments.clear();
                other_file
            },
            "the contents of scenario toy",
        ),
        (
            edited(|it| it.scenarios[0].fingerprint.as_mut().unwrap().first_run = Some("0".into())),
            "different builds",
        ),
        (edited(|it| it.totals.failed = 1), "b is corrupted"),
        (edited(|it| it.scenarios.clear()), "b is corrupted"),
    ];
    for (other, expected) in cases {
        assert_contains(merge_shards(&[&first, &other]).unwrap_err(), expected);
    }
}

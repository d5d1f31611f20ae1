//! The verdicts and reports of sweeps.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seedfall_harness::{NO_HANG, Progress, ReplayOptions, Status, Sweep, Termination, Workers};

use crate::toy::{assert_contains, load_toy, new_sweep, new_workers, replay_seed, run_sweep};

#[test]
fn passing_sweep_counts_checked_items() {
    let report = run_sweep(120, &["kinds=crash", "require.probes=ticked"]);
    report.assert_passed();
    let total = &report.totals;
    assert_eq!((total.runs, total.reruns), (120, 4));
    assert!(total.checked["outer"].count > 1000);
    assert_eq!(total.checked["outer"].unit, "observations");
}

#[test]
fn insufficient_checking_is_inconclusive() {
    let cases: [(u64, &[&str], &str); 8] = [
        (0, &[], "no seed ran"),
        (1, &["checkers=[]"], "has no checker"),
        (1, &["checkers=unused"], "no checker checked anything"),
        (
            1,
            &["checkers=...,undecided"],
            "seed 0: undecided returned no verdict: out of budget",
        ),
        (
            1,
            &["mutation=unreachable"],
            "mutation unreachable was never reached",
        ),
        (
            100,
            &["checkers=...,unused"],
            "checker unused checked nothing",
        ),
        (100, &["require.probes=never"], "probe never was never hit"),
        (
            100,
            &["kinds=crash,disk-full"],
            "fault disk-full never took effect",
        ),
    ];
    for (count, set, expected) in cases {
        let report = run_sweep(count, set);
        assert_contains(&report, expected);
        assert_eq!(report.verdict, Status::Inconclusive, "{report}");
    }
    assert_eq!(new_sweep(5).run([]).unwrap().verdict, Status::Inconclusive);
    let replayed = replay_seed(load_toy(&["checkers=unused"]), 0, ReplayOptions::default());
    assert_eq!(replayed.get_status(), Status::Inconclusive);
}

#[test]
fn small_sweep_and_shard_skip_requirements() {
    let set = ["require.probes=never"];
    run_sweep(99, &set).assert_passed();
    let shard = Sweep {
        shard: "1/2".parse().unwrap(),
        ..new_sweep(400)
    };
    shard.run([load_toy(&set)]).unwrap().assert_passed();
}

#[test]
fn failures_are_grouped_by_kind_and_sweep_continues() {
    let bugs = r#"bug={ any = ["none", "wrong", "panic", "livelock", "panic-in-measure"] }"#;
    let report = run_sweep(40, &[bugs, "event_budget=2000"]);
    assert_eq!(
        (report.verdict, report.totals.runs),
        (Status::Violation, 40)
    );
    let groups = &report.scenarios[0].failure_groups;
    let mut kinds: Vec<_> = groups.iter().map(|group| group.kind.as_str()).collect();
    kinds.sort_unstable();
    assert_eq!(
        kinds,
        ["event-budget", "not-zero", "panic", "panic-outside-run"]
    );
    assert_eq!(
        groups.iter().map(|group| group.count).sum::<u64>(),
        report.totals.failed
    );
    assert_eq!(report.to_string().matches("FAILED").count(), 4);
    for group in groups {
        let scenario = load_toy(&[bugs, "event_budget=2000"]);
        let replayed = replay_seed(scenario, group.seed.0, ReplayOptions::default());
        assert_eq!(
            replayed.result.failure.unwrap().violation.summary,
            group.summary
        );
    }
}

#[test]
fn hung_handler_is_reported_with_its_seed() {
    let workers = Workers {
        hang_after: Duration::from_millis(200),
        ..new_workers(1)
    };
    let report = Sweep {
        start: 7,
        workers,
        ..new_sweep(5)
    }
    .run([load_toy(&["bug=hang"])])
    .unwrap();
    assert_eq!(
        (report.verdict, report.termination),
        (Status::Violation, Termination::Hung)
    );
    assert_contains(&report, "no-hang (never-returns), seed 7");
    let replayed = replay_seed(
        load_toy(&["bug=hang"]),
        7,
        ReplayOptions {
            workers,
            ..ReplayOptions::default()
        },
    );
    assert_eq!(replayed.result.failure.unwrap().checker, NO_HANG);
}

#[test]
fn budget_keeps_prefix_of_seeds() {
    let timed = Sweep {
        budget: Some(Duration::from_millis(100)),
        ..Sweep::default()
    };
    let total = timed.clone().run([load_toy(&[])]).unwrap().totals;
    assert_eq!(total, run_sweep(total.runs, &[]).totals);
    let none = Sweep {
        budget: Some(Duration::ZERO),
        ..timed
    }
    .run([load_toy(&[])])
    .unwrap();
    assert_eq!(none.verdict, Status::Inconclusive);
}

#[test]
fn budget_enforces_requirements_of_requested_seeds() {
    let run_with_budget = |probe: &str| {
        let timed = Sweep {
            budget: Some(Duration::from_millis(300)),
            ..new_sweep(1_000_000)
        };
        let scenario = load_toy(&["after_seeds=1000000", &format!("require.probes={probe}")]);
        timed.run([scenario]).unwrap()
    };
    let report = run_with_budget("never");
    assert_eq!(report.verdict, Status::Inconclusive);
    assert_contains(&report, "probe never was never hit");
    run_with_budget("ticked").assert_passed();
}

/// Settings under which one run would take minutes.
const ENDLESS: [&str; 2] = ["duration=30days", "event_budget=1000000000000"];

#[test]
fn run_cancelled_by_budget_is_not_counted() {
    let timed = Sweep {
        budget: Some(Duration::from_millis(50)),
        ..new_sweep(2)
    };
    let report = timed.run([load_toy(&ENDLESS)]).unwrap();
    assert_eq!(
        (report.totals.runs, report.termination),
        (0, Termination::OutOfTime)
    );
    assert_eq!(report.verdict, Status::Inconclusive);
}

#[test]
fn hang_across_deadline_is_reported() {
    let timed = Sweep {
        budget: Some(Duration::from_millis(500)),
        workers: Workers {
            hang_after: Duration::from_millis(600),
            ..new_workers(1)
        },
        ..new_sweep(1)
    };
    let report = timed.run([load_toy(&["bug=hang"])]).unwrap();
    assert_contains(&report, "no-hang (never-returns), seed 0");
}

#[test]
fn interrupted_sweep_keeps_failures_and_never_passes() {
    for (bug, status) in [("none", Status::Inconclusive), ("wrong", Status::Violation)] {
        let sweep = new_sweep(1_000_000);
        let flag = sweep.interrupt.clone();
        let mut interrupt = |at: Progress| flag.store(at.run_count >= 3, Relaxed);
        let scenario = load_toy(&[&format!("bug={bug}")]);
        let report = sweep.run_with_progress([scenario], &mut interrupt).unwrap();
        assert_eq!(
            (report.verdict, report.termination),
            (status, Termination::Interrupted)
        );
        assert!((3..1000).contains(&report.totals.runs));
    }
}

#[test]
fn budget_reserves_time_for_shrinking() {
    let sweep = Sweep {
        budget: Some(Duration::from_secs(4)),
        workers: new_workers(1),
        ..Sweep::default()
    };
    let report = sweep.run([load_toy(&["bug=wrong"])]).unwrap();
    assert_eq!(report.termination, Termination::OutOfTime);
    assert_contains(&report, "shrunk: 0 operations and 0 faults");
}

//! Exhaustive crash points, on the small servers of `durability`.

use std::num::NonZero;
use std::time::Duration;

use seedfall::harness::{
    Case, CrashPoints, Overrides, Replay, ReplayOptions, Scenario, Status, Sweep, SweepReport,
    Workers,
};
use seedfall::prelude::{Io, Registry, Test};

use crate::durability::{
    AppendOnlyLog, AtomicReplace, DiskResult, GrowingFile, Message, Snapshots, State, Storage,
    create_test, read_file, write_durably,
};
use crate::{json, seedfall, stderr};

/// Recovery moves the state from a log to a checkpoint. Bug: it empties the log first, so only a
/// power loss during the recovery loses the state.
struct Checkpoint;

impl Storage for Checkpoint {
    async fn recover_state(io: &Io<Message>, has_bug: bool) -> DiskResult<State> {
        let log = read_file(io, "log");
        let has_record = log.iter().any(|byte| *byte != 0);
        if has_record {
            let empty_log = vec![0; log.len()];
            let mut writes = [("checkpoint", &log), ("log", &empty_log)];
            writes.rotate_left(has_bug.into());
            for (name, bytes) in writes {
                write_durably(io, name, 0, bytes).await?;
            }
        }
        Ok(State::decode(&read_file(io, "checkpoint")))
    }

    async fn store_state(io: &Io<Message>, state: State, _: bool) -> DiskResult<()> {
        write_durably(io, "log", 0, &state.encode()).await
    }
}

/// Bug: acknowledges a write while its sync is in progress.
struct BackgroundSync;

impl Storage for BackgroundSync {
    async fn recover_state(io: &Io<Message>, _: bool) -> DiskResult<State> {
        Ok(State::decode(&read_file(io, "state")))
    }

    async fn store_state(io: &Io<Message>, state: State, has_bug: bool) -> DiskResult<()> {
        let file = io.disk().open("state");
        io.disk().write_at(file, 0, &state.encode())?;
        if has_bug {
            io.disk().sync(file, 0);
            return Ok(());
        }
        io.sync(file).await
    }
}

/// Keeps the state only in memory.
struct Volatile;

impl Storage for Volatile {
    async fn recover_state(_: &Io<Message>, _: bool) -> DiskResult<State> {
        Ok(State::default())
    }

    async fn store_state(_: &Io<Message>, _: State, _: bool) -> DiskResult<()> {
        Ok(())
    }
}

fn shorten_test(test: Test) -> Test {
    test.set("duration", "30ms")
        .set("disk.sync", "3ms")
        .set("workload.think", "5ms")
        .set("workload.clients", 1)
}

fn load_scenario<S: Storage, const HAS_BUG: bool>() -> Scenario {
    let registry = Registry::from(shorten_test(create_test::<S, HAS_BUG>()));
    (registry.load("durable-register", &Overrides::default())).unwrap()
}

fn create_sweep(includes_recovery: bool) -> Sweep {
    Sweep {
        crash_points: Some(CrashPoints {
            includes_recovery,
            partial_state_count: 0,
            ..CrashPoints::default()
        }),
        shrink: false,
        ..Sweep::default()
    }
}

fn run_sweep<S: Storage, const HAS_BUG: bool>(sweep: Sweep) -> SweepReport {
    sweep.run([load_scenario::<S, HAS_BUG>()]).unwrap()
}

#[track_caller]
fn assert_only_bug_fails<S: Storage>() {
    let sweep = Sweep {
        seeds: Some(4),
        ..create_sweep(false)
    };
    run_sweep::<S, false>(sweep.clone()).assert_passed();
    let report = run_sweep::<S, true>(sweep);
    let name = std::any::type_name::<S>();
    assert_eq!(report.verdict, Status::Violation, "{name}: {report}");
}

#[test]
fn one_power_loss_finds_each_durability_bug() {
    assert_only_bug_fails::<AppendOnlyLog>();
    assert_only_bug_fails::<AtomicReplace>();
    assert_only_bug_fails::<BackgroundSync>();
    assert_only_bug_fails::<GrowingFile>();
    assert_only_bug_fails::<Snapshots>();
}

#[test]
fn recovery_bug_needs_a_second_power_loss() {
    run_sweep::<Checkpoint, true>(create_sweep(false)).assert_passed();
    let report = run_sweep::<Checkpoint, true>(create_sweep(true));
    assert_eq!(report.verdict, Status::Violation);

    let (_, point) = report.failures[0]
        .replay
        .split_once("crash point ")
        .unwrap();
    let scenario = load_scenario::<Checkpoint, true>();
    let case = Case::generate_at(scenario, 0, point.parse().ok(), Workers::default()).unwrap();
    assert_eq!(case.plan.faults.len(), 2);
    let replay = Replay::run(case, ReplayOptions::default()).unwrap();
    assert_eq!(replay.get_status(), Status::Violation);
}

#[test]
#[should_panic(expected = "SEEDFALL_CRASH_POINT=server-0:")]
fn test_reports_the_crash_point_of_a_failure() {
    shorten_test(create_test::<Checkpoint, true>()).run_crash_points();
}

#[test]
fn coverage_does_not_depend_on_the_number_of_jobs() {
    let [one, three] = [1, 3].map(|jobs| {
        let mut sweep = create_sweep(true);
        sweep.workers.jobs = NonZero::new(jobs).unwrap();
        run_sweep::<Checkpoint, false>(sweep)
    });
    one.assert_passed();
    let coverage = one.scenarios[0].crash_points.unwrap();
    assert!(coverage.recovery_points > coverage.points && coverage.points > 3);
    assert!(coverage.states > coverage.points + coverage.recovery_points);
    assert_eq!(three.scenarios[0].crash_points, Some(coverage));
    assert_eq!(three.totals, one.totals);
}

#[test]
fn run_without_file_operations_is_inconclusive() {
    let report = run_sweep::<Volatile, false>(create_sweep(true));
    assert_eq!(report.verdict, Status::Inconclusive);
    assert!(
        report
            .to_string()
            .contains("server-0 has no file operation")
    );
}

#[test]
fn sweep_that_its_budget_ends_is_inconclusive() {
    let report = run_sweep::<Checkpoint, false>(Sweep {
        seeds: Some(u64::MAX),
        budget: Some(Duration::from_millis(100)),
        ..create_sweep(true)
    });
    assert_eq!(report.verdict, Status::Inconclusive);
    assert!(report.to_string().contains("before its last crash point"));
}

#[test]
fn command_line_sweeps_and_replays_crash_points() {
    let settings = "--set duration=1s --set workload.workers=1 --set workload.think=500ms";
    let options = "--crash-points --server server-1 --partial-states 0 --no-recovery";
    let report = json(
        &format!("sweep contention:accounts-10 {options} {settings}"),
        0,
    );
    assert!(report["scenarios"][0]["crash_points"]["points"].as_u64() > Some(1));

    let replay = format!("replay contention:accounts-10 --seed 0 {settings} --crash-point");
    assert_eq!(json(&format!("{replay} server-1:1:kept"), 0)["faults"], 1);
    let beyond_end = seedfall(&format!("{replay} server-1:99999:kept")).code(2);
    assert!(stderr(&beyond_end).contains("beyond the last point"));
    let no_server = seedfall(&format!("{replay} server-99")).code(2);
    assert!(stderr(&no_server).contains("server-99 is not one of"));
}

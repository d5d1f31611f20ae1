//! Triggers, targets, healing and the limits of the fault model.

use std::time::Duration;

use seedfall_contract::{Outcome, Time};
use seedfall_harness::faults::{Fault, FaultAction, FaultKind, Trigger};
use seedfall_kernel::trace::TraceEventKind;

use super::fixture::*;

fn create_triggered_fault(kind: FaultKind, probe: &str, times: u32) -> Fault {
    let trigger = Trigger {
        times,
        ..Trigger::once(probe, Duration::ZERO)
    };
    Fault {
        trigger: Some(trigger),
        ..create_fault(kind, "trigger", 0, 5)
    }
}

/// Every 100 ms, three times, `server-1` hits `point` and sends a count to `server-2`, which logs it.
fn create_counting_fixture() -> Fixture {
    Fixture::new(|io| async move {
        if io.id() == server(1) {
            for count in 0..3 {
                io.sleep(ms(100)).await;
                io.probe("point");
                io.send(server(2), count);
            }
        }
        loop {
            let (_, count) = io.receive().await;
            io.log(format_args!("{count}"));
        }
    })
}

#[test]
fn triggered_crash_follows_the_handler_and_repeats_as_often_as_requested() {
    let run = create_counting_fixture()
        .with_fault(create_triggered_fault(FaultKind::Crash, "point", 2))
        .run();
    assert_eq!(run.list_logs(), ["0", "0", "0", "1", "2"]);
    assert_eq!(
        (run.result.fault_effect_counts[0], run.result.hits("point")),
        (2, 5)
    );
}

#[test]
fn triggered_link_fault_affects_the_rest_of_the_handler() {
    let fault = create_triggered_fault(FaultKind::Partition, "point", 1);
    assert_eq!(
        create_counting_fixture()
            .with_fault(fault)
            .run()
            .list_logs(),
        ["1", "2"]
    );
}

#[test]
fn steps_count_only_the_hits_that_involve_the_first_node() {
    let fixture = Fixture::new(|io| async move {
        io.sleep(ms(100 * u64::from(io.id().number()))).await;
        for _ in 0..3 {
            io.sleep(ms(150)).await;
            io.probe("point");
            io.log(format_args!("{}", io.id()));
        }
    });
    let mut fault = create_triggered_fault(FaultKind::Crash, "point", 1);
    fault.duration = ms(1000);
    fault.trigger.as_mut().unwrap().steps = 1;
    let run = fixture.with_fault(fault).run();
    assert_eq!(run.list_stopped_nodes(), [server(0)]);
    assert_eq!(run.list_logs()[..3], ["server-0", "server-1", "server-0"]);
    assert_eq!(run.list_logs()[3..5], ["server-2", "server-1"]);
}

#[test]
fn causes_lead_from_a_stop_to_its_fault_and_its_probe() {
    let fault = create_triggered_fault(FaultKind::Crash, "point", 1);
    let trace = create_counting_fixture().with_fault(fault).run().trace;
    let stop = trace
        .iter()
        .find(|it| matches!(it.kind, TraceEventKind::Stopped { .. }));
    let chain = std::iter::successors(stop, |event| trace.get(event.cause? as usize - 1));
    let lines = Vec::from_iter(chain.take(3).map(|event| event.kind.to_string()));
    assert_eq!(
        lines,
        [
            "stops",
            "crash on server-1, for 5ms (on point)",
            "hits point"
        ]
    );
}

#[test]
fn rare_trigger_is_replaced_by_the_probe_that_it_chose() {
    let mut effect_count = 0;
    for at_millis in 1..40 {
        let mut fixture = create_counting_fixture().with_fault(Fault {
            at: Time::ZERO + ms(at_millis),
            ..create_triggered_fault(FaultKind::Partition, Trigger::RARE, 1)
        });
        let first = fixture.run();
        effect_count += first.result.fault_effect_counts[0];
        fixture.plan.faults = first.result.faults;
        let probe = &fixture.plan.faults[0].trigger.as_ref().unwrap().probe;
        assert_eq!(probe == "point", first.result.fault_effect_counts == [1]);
        assert_eq!(fixture.run().trace, first.trace);
    }
    assert!((10..30).contains(&effect_count));
}

#[test]
fn leader_is_resolved_at_injection_and_a_missing_target_has_no_effect() {
    let fixture = Fixture::new(|io| async move {
        io.sleep(ms(100)).await;
        if io.id() == server(2) {
            io.lead(0);
        }
    });
    let run = fixture
        .with_fault(create_fault(FaultKind::Crash, "leader-0", 50, 10))
        .with_fault(create_fault(FaultKind::Crash, "leader-0", 200, 10))
        .with_fault(create_fault(FaultKind::Crash, "server-7", 200, 10))
        .run();
    assert_eq!(run.result.fault_effect_counts, [0, 1, 0]);
    assert_eq!(run.list_stopped_nodes(), [server(2)]);
}

#[test]
fn leader_or_server_resolves_to_a_server_in_a_system_without_leaders() {
    let crash = create_fault(FaultKind::Crash, "leader-or-server-4", 50, 10);
    assert_eq!(
        Fixture::new(serve_echo)
            .with_fault(crash)
            .run()
            .list_stopped_nodes(),
        [server(1)]
    );
}

#[test]
fn link_or_disk_fault_counts_only_if_it_affects_something() {
    let run = create_counting_fixture()
        .with_fault(create_fault(FaultKind::Partition, "server-0", 0, 500))
        .with_fault(create_fault(FaultKind::FailedSync, "servers", 0, 500))
        .with_fault(create_fault(FaultKind::Loss, "server-2", 0, 500))
        .run();
    assert_eq!(run.result.fault_effect_counts, [0, 0, 1]);
}

#[test]
fn pause_and_clock_jump_are_undone_when_they_heal() {
    let fixture = Fixture::new(|io| async move {
        let start = io.wall_time();
        for _ in 0..2 * u32::from(io.id() == server(0)) {
            io.sleep(ms(100)).await;
            io.log(format_args!("{}", (io.wall_time() - start).as_millis()));
        }
    });
    let jump = FaultAction::ClockJump {
        offset: ms(7_000),
        is_backward: false,
    };
    let run = fixture
        .with_setting("clock.drift", "0%")
        .with_fault(create_fault(FaultKind::Pause, "server-0", 50, 250))
        .with_fault(create_fault(jump, "server-0", 10, 340))
        .run();
    assert_eq!(run.list_logs(), ["7300", "400"]);
}

#[test]
fn corruption_stays_within_the_limit_of_damaged_disks() {
    let fixture = Fixture::new(|io| async move {
        let file = io.disk().open("f");
        io.disk().append(file, b"contents").unwrap();
        io.sync(file).await.unwrap();
        io.sleep(ms(200)).await;
        if io.disk().read(file) != b"contents" {
            io.log(format_args!("corrupted"));
        }
    });
    let run = fixture
        .with_fault(create_fault(FaultKind::Corruption, "servers", 100, 0))
        .run();
    assert_eq!(run.list_logs(), ["corrupted"]);
}

#[test]
fn crashed_client_leaves_its_operation_unknown_and_continues() {
    let crash = create_fault(FaultKind::ClientCrash, "client-0", 100, 10);
    let run = Fixture::new(serve_echo)
        .with_setting("workload.clients", 1)
        .with_fault(crash)
        .run();
    let history = &run.result.history;
    let crash_index = history
        .iter()
        .position(|it| it.outcome == Outcome::Unknown("the client crashed"));
    let later_operations = &history[crash_index.unwrap() + 1..];
    assert!(
        later_operations.len() > 100,
        "{} operations",
        later_operations.len()
    );
    assert!(later_operations.iter().all(|it| it.output().is_some()));
    assert_eq!(run.get_failure(), None);
}

#[test]
fn liveness_is_checked_while_a_permanent_fault_is_active() {
    let create_permanent = |kind, target| Fault {
        is_permanent: true,
        ..create_fault(kind, target, 500, 1)
    };
    let run_with_faults = |faults: Vec<Fault>| {
        let fixture = Fixture::new(serve_echo).with_setting("workload.clients", 2);
        faults.into_iter().fold(fixture, Fixture::with_fault).run()
    };

    // The final request needs `server-0`.
    let run = run_with_faults(vec![create_permanent(FaultKind::Crash, "server-0")]);
    assert_eq!(run.get_failure(), Some(("progress", "no-progress")));
    assert_eq!(run.result.active_faults, ["crash on server-0, permanent"]);

    // A restart ends a permanent pause.
    let run = run_with_faults(vec![
        create_permanent(FaultKind::Pause, "server-0"),
        create_fault(FaultKind::Crash, "server-0", 600, 10),
    ]);
    assert_eq!(
        (run.get_failure(), run.result.hits("quorum-only-healed")),
        (None, 0)
    );

    // The system tolerates one unavailable server, so the second fault heals.
    let run = run_with_faults(vec![
        create_permanent(FaultKind::Crash, "server-1"),
        create_permanent(FaultKind::Crash, "server-0"),
    ]);
    assert_eq!(
        (run.get_failure(), run.result.hits("quorum-only-healed")),
        (None, 1)
    );
}

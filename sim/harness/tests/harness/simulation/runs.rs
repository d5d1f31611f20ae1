//! Determinism, invalid plans, and the built-in checks of panics and of the event budget.

use seedfall_contract::{Request, Time};
use seedfall_harness::faults::{Fault, FaultKind, Trigger};
use seedfall_harness::{Branch, Operations, PlanError, RunOptions};

use super::fixture::*;

fn create_chaos_fixture(seed: u64) -> Fixture {
    let mut fixture = Fixture::new(serve_echo)
        .with_setting("workload.clients", 3)
        .with_setting("workload.think", "20ms")
        .with_setting("faults.kinds", "all")
        .with_setting("faults.gap", "50ms")
        .with_setting("faults.longest", "300ms");
    fixture.plan.faults = fixture.configure_model().generate_faults(seed);
    fixture.plan.faults.retain(|fault| !fault.is_permanent);
    fixture.plan.operations = Operations::Generated(seed);
    fixture.plan.schedule_seed = seed;
    fixture
}

#[test]
fn run_does_not_depend_on_tracing_or_on_listing_its_steps() {
    for seed in 0..100 {
        let mut fixture = create_chaos_fixture(seed);
        let (traced, untraced) = (fixture.run(), fixture.run_untraced());
        assert_eq!(traced.get_failure(), None);
        assert_eq!(untraced.digest, traced.result.digest);

        fixture.plan.operations = Operations::Listed(untraced.steps);
        assert_eq!(fixture.run().trace, traced.trace);
        fixture.plan.schedule_seed += 1;
        assert_ne!(fixture.run_untraced().digest, traced.result.digest);
    }
}

#[test]
fn branch_changes_nothing_before_its_time() {
    let mut fixture = create_chaos_fixture(1);
    let original = fixture.run().trace;
    let at = Time::ZERO + ms(500);
    fixture.plan.branches.push(Branch {
        at,
        schedule_seed: 99,
    });
    let branch = fixture.run().trace;
    let (first_difference, _) = original.iter().zip(&branch).find(|(a, b)| a != b).unwrap();
    assert!(first_difference.time >= at);
}

#[test]
fn panic_is_a_violation_with_its_node_and_location() {
    let fixture = Fixture::new(|io| async move {
        io.sleep(ms(5)).await;
        assert!(io.id() != server(1), "out of order");
    });
    let result = fixture.run_untraced();
    let (checker, violation) = result.violation().unwrap();
    let location = result.checker_results[0].panic_location.as_ref().unwrap();
    assert_eq!(checker, "no-panic");
    assert_eq!(
        violation.summary,
        format!("server-1 panicked: out of order ({location})")
    );
    assert!(location.starts_with(file!()));
}

#[test]
fn livelock_exceeds_the_event_budget() {
    let fixture = Fixture::new(|io| async move {
        loop {
            io.sleep(ms(0)).await;
        }
    });
    let run = fixture.with_setting("event_budget", 5_000).run();
    assert_eq!(run.get_failure(), Some(("event-budget", "event-budget")));
}

#[test]
fn message_storm_fails_before_it_exhausts_memory() {
    let fixture = Fixture::new(|io| async move {
        loop {
            (0..1_000).for_each(|number| io.send(server(0), number));
            io.receive().await;
        }
    });
    let result = fixture.run_untraced();
    assert!(
        result
            .violation()
            .unwrap()
            .1
            .summary
            .contains("pending at once")
    );
}

#[test]
fn mutation_is_enabled_only_by_the_plan() {
    let mut fixture = Fixture::new(|io| async move {
        let is_enabled = io.mutated("bug");
        io.log(format_args!("{is_enabled}"));
    });
    assert_eq!(fixture.run().list_logs(), ["false"; 3]);
    fixture.plan.mutation = Some("bug".into());
    let run = fixture.run();
    assert_eq!(
        (run.list_logs(), run.result.mutation_hit_count),
        (vec!["true"; 3], 3)
    );
}

#[test]
#[should_panic(expected = "probe `piont` is not declared")]
fn hit_count_of_an_undeclared_probe_is_an_error() {
    Fixture::new(serve_echo).run_untraced().hits("piont");
}

#[test]
fn plan_that_does_not_fit_its_model_is_rejected() {
    let get_error = |it: &Fixture| it.model.run(&it.plan, RunOptions::default()).unwrap_err();
    let mut fixture = create_chaos_fixture(2);
    let mut steps = fixture.run_untraced().steps;
    steps[0].request = Request::new("launch", 0);
    fixture.plan.operations = Operations::Listed(steps);
    assert_eq!(
        get_error(&fixture),
        PlanError::UnsupportedRequest(Request::new("launch", 0))
    );
    fixture.plan.faults.push(Fault {
        trigger: Some(Trigger::once("piont", ms(0))),
        ..create_fault(FaultKind::Crash, "trigger", 0, 1)
    });
    assert_eq!(get_error(&fixture), PlanError::UnknownProbe("piont".into()));
    fixture.plan.mutation = Some("bgu".into());
    assert_eq!(
        get_error(&fixture),
        PlanError::UnknownMutation("bgu".into())
    );
}

#[test]
fn crash_loop_after_a_panic_fails_progress() {
    let fixture = Fixture::new(|io| async move {
        assert!(io.id() != server(0), "recovery failed");
        serve_echo(io).await;
    });
    let fixture = (fixture.with_setting("workload.clients", 1)).with_setting("patience", "1s");
    let list_failed_checkers = |restart_after_panic| {
        let options = seedfall_harness::RunOptions {
            restart_after_panic,
            ..Default::default()
        };
        let results = fixture
            .model
            .run(&fixture.plan, options)
            .unwrap()
            .checker_results;
        let failed = results.iter().filter(|it| it.violation().is_some());
        Vec::from_iter(failed.map(|it| it.checker))
    };
    assert_eq!(list_failed_checkers(false), ["no-panic"]);
    assert_eq!(list_failed_checkers(true), ["no-panic", "progress"]);
}

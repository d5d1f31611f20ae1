//! Each fault as a service on madsim feels it, and what a run there promises.

#![cfg(madsim)]

mod chatter;

use std::cell::RefCell;
use std::rc::Rc;

use seedfall_contract::{NodeId, Time};
use seedfall_harness::{Branch, Plan, RunOptions, RunResult};
use seedfall_harness::{Case, Error, Overrides, Registry, Scenario, run_plan};
use seedfall_kernel::Idle;
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use chatter::{Carried, Direct};

/// Three servers that greet each other for a second, with these further lines of TOML.
fn scenario(system: &str, more: &str) -> Scenario {
    let text = format!("version = 1\nsystem = '{system}'\nduration = '1s'\n{more}");
    let mut registry = Registry::new();
    registry
        .add_model(seedfall_madsim::service::<Direct, Idle>())
        .add_model(seedfall_madsim::system::<Carried, Idle>())
        .scenario("chatter", &text);
    registry.load("chatter", &Overrides::default()).unwrap()
}

fn generate_plan(scenario: &Scenario, seed: u64) -> Plan {
    Case::generate(scenario.clone(), seed).unwrap().plan
}

fn script(kind: &str) -> String {
    format!("[[script]]\nat = '300ms'\nlasts = '400ms'\nkind = '{kind}'\ntargets = ['server-0']")
}

fn traced(scenario: &Scenario, plan: &Plan) -> Result<(RunResult, Vec<TraceEvent>), Error> {
    let events = Rc::new(RefCell::new(Vec::new()));
    let seen = Rc::clone(&events);
    let options = RunOptions {
        tracer: Some(Box::new(move |event| seen.borrow_mut().push(event))),
        ..RunOptions::default()
    };
    Ok((run_plan(scenario, plan, options)?, events.take()))
}

fn run(system: &str, more: &str) -> Result<(RunResult, Vec<TraceEvent>), Error> {
    let scenario = scenario(system, more);
    traced(&scenario, &generate_plan(&scenario, 7))
}

/// How many greetings of one server another heard between two times, in milliseconds.
fn heard(trace: &[TraceEvent], (from, by): (u16, u16), (start, end): (u64, u64)) -> usize {
    let line = TraceEventKind::Log(format!("heard {from}"));
    let is_wanted = |event: &&TraceEvent| {
        event.kind == line
            && event.node == Some(NodeId::server(by))
            && (start..end).contains(&(event.time.0 / 1000))
    };
    trace.iter().filter(is_wanted).count()
}

#[test]
fn a_fault_silences_its_links_while_it_lasts_and_no_others() {
    for system in ["direct", "carried"] {
        for (kind, still_hears) in [
            ("crash", false),
            ("power-loss", false),
            ("pause", false),
            ("partition", false),
            ("one-way-partition", true),
        ] {
            let (run, trace) = run(system, &script(kind)).unwrap();
            let (before, during, after) = ((0, 300), (310, 700), (710, 1000));
            let is_heard = |link, span| heard(&trace, link, span) > 0;
            let case = format!("{kind} on {system}");
            assert!(
                is_heard((0, 1), before) && is_heard((0, 1), after),
                "{case}"
            );
            assert!(
                is_heard((1, 0), after) && is_heard((2, 1), during),
                "{case}"
            );
            assert!(!is_heard((0, 1), during), "{case}");
            assert_eq!(is_heard((1, 0), during), still_hears, "{case}");
            assert_eq!(run.fault_effect_counts, [1], "{case}");
            let restarts = u64::from(kind == "crash" || kind == "power-loss");
            assert_eq!(run.hits("booted"), 3 + restarts, "{case}");
        }
    }
}

#[test]
fn a_message_that_madsim_loses_is_traced_with_its_cause() {
    for (kind, expected) in [
        ("partition", "partition"),
        ("crash", "the receiver is down"),
    ] {
        let (_, trace) = run("carried", &script(kind)).unwrap();
        let causes = trace.iter().filter_map(|event| match event.kind {
            TraceEventKind::MessageDropped { reason, .. } => Some(reason.to_string()),
            _ => None,
        });
        let causes: Vec<_> = causes.collect();
        assert!(causes.len() > 50 && causes.iter().all(|cause| *cause == expected));
    }
}

#[test]
fn a_fault_that_madsim_cannot_express_is_refused_or_listed_as_off() {
    let error = run("direct", &script("duplication")).unwrap_err();
    assert!(error.to_string().contains("cannot apply a `duplication`"));

    let scenario = scenario("direct", "faults.kinds = ['duplication', 'pause']");
    assert!(scenario.list_unsupported().contains(&"duplication"));
    let faults = (0..20).flat_map(|seed| generate_plan(&scenario, seed).faults);
    let kinds: Vec<_> = faults.map(|fault| fault.kind().name()).collect();
    assert!(!kinds.is_empty() && kinds.iter().all(|kind| *kind == "pause"));

    let count = |more: &str| heard(&run("carried", more).unwrap().1, (0, 1), (310, 690));
    assert!(count(&script("duplication")) > count("") * 3 / 2);
}

/// The service goes through a hash map, whose order madsim can fix only on a fresh thread.
#[test]
fn a_run_depends_on_its_plan_and_not_on_earlier_runs_or_a_tracer() {
    for system in ["direct", "carried"] {
        let scenario = scenario(system, "faults.kinds = 'all'");
        let [plan, other] = [1, 2].map(|seed| generate_plan(&scenario, seed));
        let digest = |plan| {
            run_plan(&scenario, plan, RunOptions::default())
                .unwrap()
                .digest
        };
        let (first, trace) = traced(&scenario, &plan).unwrap();
        assert_ne!(digest(&other), first.digest);
        assert_eq!(digest(&plan), first.digest);
        assert_eq!(traced(&scenario, &plan).unwrap().1, trace);
    }
}

#[test]
fn a_branch_changes_the_run_only_after_its_time() {
    for system in ["direct", "carried"] {
        let (scenario, at) = (scenario(system, &script("pause")), Time(500_000));
        let mut plan = generate_plan(&scenario, 7);
        let (_, straight) = traced(&scenario, &plan).unwrap();
        plan.faults.clear();
        let (_, calm) = traced(&scenario, &plan).unwrap();
        plan.branches.push(Branch {
            at,
            schedule_seed: 99,
        });
        let (_, branched) = traced(&scenario, &plan).unwrap();
        let parting = |one: &[TraceEvent], other: &[TraceEvent]| {
            let first = one.iter().zip(other).find(|(one, other)| one != other);
            first.map(|(one, _)| one.time).unwrap()
        };
        assert!(parting(&straight, &calm) >= Time(300_000));
        assert!(parting(&calm, &branched) >= at);
    }
}

#[test]
fn a_panic_is_a_violation_and_names_a_node_only_if_that_is_known() {
    for (mutation, start) in [
        ("panic-in-main", "server-2 panicked: planted"),
        ("panic-in-task", "a task panicked: planted"),
    ] {
        let (run, _) = run("direct", &format!("mutation = '{mutation}'")).unwrap();
        let (checker, violation) = run.violation().unwrap();
        assert_eq!(checker, "no-panic");
        assert!(violation.summary.starts_with(start), "{violation:?}");
    }
}

//! Sweeps and searches that must not pass, because they checked too little.

use std::time::Duration;

use seedfall_harness::{Error, Mutate, Scenario, Status, Sweep, Termination};

use crate::toy::{
    Requests, Toy, assert_contains, load_toy, new_registry, new_sweep, new_workers, parse_overrides,
};

fn load_scenario(body: &str, set: &[&str]) -> Result<Scenario, Error> {
    let text = format!("version = 1\nextends = 'toy'\n{body}");
    let mut registry = new_registry();
    // With a second workload, a scenario must name one.
    if body.contains("[workload]") {
        registry.model::<Toy, Requests>();
    }
    registry
        .scenario("mine", &text)
        .load("mine", &parse_overrides(set))
}

fn format_crash(at: &str, target: &str) -> String {
    format!("[[script]]\nat = '{at}'\nkind = 'crash'\ntargets = ['{target}']\nlasts = '5ms'\n")
}

#[test]
fn impossible_scripted_fault_is_rejected() {
    for (at, target, expected) in [
        ("10ms", "server-4", "at most 4 servers"),
        ("10ms", "clients", "at most 0 clients"),
        ("10ms", "trigger", "no `on` trigger"),
        ("100ms", "server-0", "ends at `duration` = 100ms"),
    ] {
        let error = load_scenario(&format_crash(at, target), &[]).err().unwrap();
        assert_contains(&error, "mine.toml:3");
        assert_contains(&error, expected);
    }
    // Only some seeds have a fourth server, or last long enough.
    let duration = "duration={ between = ['10ms', '1s'] }";
    assert!(load_scenario(&format_crash("990ms", "server-3"), &[duration]).is_ok());
}

#[test]
fn scripted_fault_without_effect_is_inconclusive() {
    let effective = format_crash("10ms", "server-0");
    let run_sweep = |script: &str| new_sweep(2).run(load_scenario(script, &[])).unwrap();
    run_sweep(&effective).assert_passed();
    let report = run_sweep(&format!("{effective}{effective}on = {{ probe = 'never' }}"));
    assert_eq!(report.verdict, Status::Inconclusive);
    assert_contains(&report, "crash at mine.toml:8 never took effect");
}

#[test]
fn setting_of_unlisted_checker_is_rejected_unless_an_override_removed_it() {
    let error = load_scenario("unused.strict = true", &[]).err().unwrap();
    assert_contains(error, "unless `checkers` lists `unused`");
    let error = load_scenario("", &["unused.strict=true"]).err().unwrap();
    assert_contains(error, "unless `checkers` lists `unused`");
    assert!(load_scenario("inner.strict = true", &["checkers=outer"]).is_ok());
}

#[test]
fn scenario_with_mostly_inconclusive_seeds_is_inconclusive() {
    let run_sweep = |bugs: &str| {
        let report = new_sweep(40).run([load_toy(&[&format!("bug={{ any = [{bugs}] }}")])]);
        report.unwrap()
    };
    let minority = run_sweep("'silent', 'none', 'none', 'none'");
    assert!(minority.totals.inconclusive > 0);
    minority.assert_passed();
    let majority = run_sweep("'silent', 'silent', 'silent', 'none'");
    assert!(majority.totals.inconclusive < 40);
    assert_eq!(majority.verdict, Status::Inconclusive);
}

#[test]
fn budget_enforces_requirements_below_after_seeds() {
    let sweep = Sweep {
        budget: Some(Duration::from_millis(300)),
        ..new_sweep(999_999)
    };
    let report = sweep.run([load_toy(&["after_seeds=1000000", "require.probes=never"])]);
    assert_contains(report.unwrap(), "probe never was never hit");
}

#[test]
fn full_suite_enforces_requirements_on_system_totals() {
    let run_sweep = |seed_count, other: &[&str]| {
        let sweep = Sweep {
            is_full_suite: true,
            ..new_sweep(seed_count)
        };
        let requiring = load_toy(&["require.probes=leader-elected"]);
        sweep.run([requiring, load_toy(other)]).unwrap()
    };
    let report = run_sweep(10, &[]);
    assert_eq!(report.verdict, Status::Inconclusive);
    assert_contains(&report, "never hit in 20 seeds of system `toy`");
    run_sweep(10, &["leads=true"]).assert_passed();
    run_sweep(9, &[]).assert_passed();
}

#[test]
fn mutation_is_missed_at_event_limit_and_inconclusive_at_time_limit() {
    let search = |max_events, budget, jobs| {
        let mutate = Mutate {
            mutations: vec!["harmless".to_owned()],
            max_events,
            budget,
            workers: new_workers(jobs),
            ..Mutate::default()
        };
        let report = mutate.run(&new_registry()).unwrap();
        (report.get_status(), report.searches[0].run_count)
    };
    let limited = search(Some(20_000), None, 1);
    assert_eq!(limited.0, Status::Violation);
    assert_eq!(limited, search(Some(20_000), None, 3));
    let timed = search(None, Some(Duration::from_millis(50)), 1);
    assert_eq!(timed.0, Status::Inconclusive);
}

#[test]
fn every_scenario_with_an_unmet_system_requirement_is_inconclusive() {
    let sweep = Sweep {
        is_full_suite: true,
        ..new_sweep(10)
    };
    let report = sweep.run([(); 2].map(|()| load_toy(&["require.probes=never"])));
    let verdicts = Vec::from_iter(report.unwrap().scenarios.iter().map(|it| it.verdict));
    assert_eq!(verdicts, [Status::Inconclusive; 2]);
}

#[test]
fn seed_without_a_successful_operation_in_its_fault_phase_is_inconclusive() {
    let run_sweep = |is_available: bool| {
        let body = format!("[workload]\nname = 'requests'\nis_available = {is_available}");
        new_sweep(2)
            .run([load_scenario(&body, &[]).unwrap()])
            .unwrap()
    };
    run_sweep(true).assert_passed();
    let report = run_sweep(false);
    assert_eq!(report.verdict, Status::Inconclusive);
    assert_contains(&report, "no client operation of the fault phase succeeded");
}

#[test]
fn seed_with_invalid_settings_keeps_earlier_failures() {
    let body = "[workload]\nname = 'requests'\nsize = { between = [0, 99] }";
    let run_sweep = |bug| new_sweep(2000).run([load_scenario(body, &[bug]).unwrap()]);
    assert_contains(run_sweep("bug=none").unwrap_err(), "must not be 42");
    let report = run_sweep("bug=wrong").unwrap();
    assert_eq!(report.verdict, Status::Violation);
    assert_eq!(report.termination, Termination::InvalidSettings);
    assert_contains(&report, "FAILED mine: outer (not-zero), seed 0");
    assert_contains(&report, "must not be 42");
}

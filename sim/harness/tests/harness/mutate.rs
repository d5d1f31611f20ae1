//! What counts as catching a mutation.

use seedfall_harness::report::format_mutate;
use seedfall_harness::{
    LoadedPin, Mutate, MutateReport, Registry, Replay, ReplayOptions, Shrink, Status,
};

use crate::toy::{assert_contains, new_registry, new_workers, parse_overrides};

fn new_options(mutations: &[&str], set: &[&str]) -> Mutate {
    Mutate {
        mutations: mutations.iter().map(|name| (*name).to_owned()).collect(),
        set: parse_overrides(set).set,
        seeds: Some(500),
        workers: new_workers(2),
        ..Mutate::default()
    }
}

fn list_outcomes(report: &MutateReport) -> Vec<&str> {
    report
        .searches
        .iter()
        .map(|search| search.get_outcome().name())
        .collect()
}

#[test]
fn outcomes_distinguish_caught_survived_and_never_reached() {
    let report = new_options(&[], &["checkers=...,unused"])
        .run(&new_registry())
        .unwrap();
    assert_eq!(
        list_outcomes(&report),
        ["caught", "caught", "survived", "caught", "never reached"]
    );
    assert_eq!(report.get_status(), Status::Violation);
    assert_eq!(report.list_never_failed_checkers(), ["unused"].into());
    assert_contains(format_mutate(&report, &[]), "caught 3 of 5 mutations");
    for catch in report.searches.iter().flat_map(|search| &search.catch) {
        let replayed = Replay::run(catch.case.clone(), ReplayOptions::default()).unwrap();
        assert_eq!(replayed.result.failure.as_ref(), Some(&catch.failure));
    }
}

#[test]
fn black_box_ignores_white_box_checkers_and_panics() {
    let mutate = Mutate {
        black_box: true,
        ..new_options(&["rarely-wrong", "wrong-inside", "panics"], &[])
    };
    let report = mutate.run(&new_registry()).unwrap();
    assert_eq!(list_outcomes(&report), ["caught", "survived", "survived"]);
    assert_contains(
        format_mutate(&report, &[]),
        "mutation=rarely-wrong, black-box",
    );
    assert_contains(
        format_mutate(&report, &[]),
        "500 seeds had a failure that is not a catch",
    );
}

#[test]
fn failure_without_mutation_is_not_a_catch() {
    let mostly_fine = format!("bug={{ any = [{}\"wrong\"] }}", "\"none\", ".repeat(60));
    let report = new_options(&["harmless"], &[&mostly_fine])
        .run(&new_registry())
        .unwrap();
    assert_eq!(report.baseline.verdict, Status::Pass);
    assert_eq!(list_outcomes(&report), ["survived"]);
    assert_contains(format_mutate(&report, &[]), "FAILED toy: outer");

    let report = new_options(&["wrong-inside"], &["bug=wrong"])
        .run(&new_registry())
        .unwrap();
    assert_eq!(
        (list_outcomes(&report), report.get_status()),
        (vec!["not run"], Status::Violation)
    );
}

#[test]
fn catch_does_not_depend_on_job_count() {
    let mut registry = new_registry();
    registry.scenario("long", "version = 1\nextends = \"toy\"\nduration = \"1s\"");
    registry.scenario(
        "no-sites",
        "version = 1\nextends = \"toy\"\ntoy.has_mutation_sites = false",
    );
    for start in [0, 1000, 2000] {
        let [one, many] = [1, 6].map(|jobs| {
            let mutate = Mutate {
                start,
                seeds: None,
                workers: new_workers(jobs),
                ..new_options(&["rarely-wrong"], &[])
            };
            let report = mutate.run(&registry).unwrap();
            assert_eq!(report.get_status(), Status::Pass);
            let (search, catch) = (
                &report.searches[0],
                report.searches[0].catch.as_ref().unwrap(),
            );
            (
                catch.case.scenario.name.clone(),
                catch.case.seed,
                search.run_count,
                search.reached_count,
            )
        });
        assert_eq!(one, many);
    }
}

#[test]
fn search_prefers_the_seeds_whose_settings_reach_the_site() {
    let one_in_eight = format!(
        "has_mutation_sites={{ any = [{}true] }}",
        "false, ".repeat(7)
    );
    let [one, many] = [1, 6].map(|jobs| {
        let mutate = Mutate {
            workers: new_workers(jobs),
            ..new_options(&["harmless"], &[&one_in_eight])
        };
        mutate.run(&new_registry()).unwrap().searches[0].reached_count
    });
    assert_eq!(one, many);
    assert!(one > 200, "{one} of 500 runs reached the site");
}

#[test]
fn checker_of_a_scenario_that_never_catches_first_still_fails() {
    let mut registry = declare_mutation("toy.bug = \"wrong\"");
    for checker in ["inner", "outer"] {
        let text = format!("version = 1\nextends = \"declaring\"\ncheckers = [\"{checker}\"]");
        registry.scenario(checker, &text);
    }
    let mutate = Mutate {
        scenarios: vec!["inner".to_owned(), "outer".to_owned()],
        seeds: Some(4),
        ..new_options(&[], &["has_mutation_sites=false"])
    };
    let report = mutate.run(&registry).unwrap();
    let catches = report.searches.iter().flat_map(|search| &search.catch);
    assert_eq!(catches.flat_map(|it| &it.failed_checkers).count(), 1);
    assert_eq!(report.list_never_failed_checkers(), [].into());
}

fn declare_mutation(changes: &str) -> Registry {
    let text = format!("version = 1\nextends = \"toy\"\n[mutations.own]\n{changes}");
    let mut registry = new_registry();
    registry.scenario("declaring", &text);
    registry
}

#[test]
fn declared_mutation_is_caught_and_its_pin_survives_scenario_edit() {
    let declaring = declare_mutation("toy.bug = \"wrong\"");
    let report = new_options(&["own"], &[]).run(&declaring).unwrap();
    let catch = report.searches[0].catch.as_ref().unwrap();
    assert_eq!(catch.case.scenario.name, "declaring");

    let pin = Shrink::default().run(&catch.case).unwrap().unwrap().pin;
    assert_eq!(pin.settings.get("toy.bug"), None);
    let rewritten = declare_mutation("toy.has_mutation_sites = false");
    let loaded = LoadedPin::resolve(&rewritten, pin, "pin.json".as_ref(), &parse_overrides(&[]));
    let replayed = Replay::run(loaded.unwrap().case, ReplayOptions::default()).unwrap();
    assert_eq!(replayed.get_status(), Status::Violation);
}

#[test]
fn declared_mutation_without_change_is_never_reached() {
    let registry = declare_mutation("toy.has_mutation_sites = true");
    let report = new_options(&["own"], &["has_mutation_sites=true"]).run(&registry);
    assert_eq!(list_outcomes(&report.unwrap()), ["never reached"]);
}

#[test]
fn invalid_declared_mutation_is_rejected() {
    for (changes, problem) in [
        ("description = \"Nothing\"", "changes no setting"),
        ("patience = \"1ms\"", "only keys of `workload` and `toy`"),
        ("toy.bgu = \"wrong\"", "did you mean `toy.bug`"),
        ("toy.nodes = { any = [2, 3] }", "must be a constant"),
        ("toy.bug = { replace = \"a\" }", "with ="),
        ("", "is empty"),
        ("toy.nodes = 10", "from 1 to 9"),
    ] {
        let error = new_options(&["own"], &[]).run(&declare_mutation(changes));
        assert_contains(error.err().unwrap(), problem);
    }
}

#[test]
fn replacement_requires_exactly_one_occurrence() {
    let registry = declare_mutation("toy.bug = { replace = \"none\", with = \"wrong\" }");
    let run = |bug| new_options(&["own"], &[bug]).run(&registry).unwrap();
    assert_eq!(list_outcomes(&run("bug=none")), ["caught"]);
    let report = run("bug=None");
    assert_eq!(report.get_status(), Status::Inconclusive);
    assert_contains(format_mutate(&report, &[]), "once, not 0 times");
}

#[test]
fn seeds_that_reached_the_site_in_the_baseline_run_first() {
    let one_in_four = "has_mutation_sites={ any = [false, false, false, true] }";
    for start in [0, 1000, 2000, 3000] {
        let mutate = Mutate {
            start,
            seeds: Some(1),
            ..new_options(&[], &[one_in_four])
        };
        let report = mutate.run(&new_registry()).unwrap();
        assert_eq!(list_outcomes(&report)[1], "caught", "start {start}");
    }
}

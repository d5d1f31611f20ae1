//! Snapshots of the text reports. After an intended change, run with `INSTA_UPDATE=always`.

use std::time::Duration;

use insta::assert_snapshot;
use seedfall_harness::report::{self, Commands, Verbosity};
use seedfall_harness::{Case, Corpus, Mutate, Pin, Scenario, Shrink, Sweep, Workers, explain};

use crate::toy::{load_toy, new_registry, new_sweep, replay_seed};

/// Digests depend on the kernel's internals, and have golden tests of their own.
fn redact_digests(text: &str) -> String {
    let redact = |line: &str| {
        line.split_once("digest ")
            .map_or(line.to_owned(), |it| format!("{}digest [..]", it.0))
    };
    Vec::from_iter(text.lines().map(redact)).join("\n")
}

fn format_sweep(sweep: Sweep, scenarios: Vec<Scenario>, verbosity: Verbosity) -> String {
    let mut report = sweep.run(scenarios).unwrap();
    (report.elapsed_time, report.cpu_time) = (Duration::ZERO, Duration::ZERO);
    (report.scenarios.iter_mut()).for_each(|scenario| scenario.cpu_time = Duration::ZERO);
    redact_digests(&report::format_sweep(&report, verbosity))
}

#[test]
fn passing_sweep() {
    let scenarios = || {
        vec![
            load_toy(&[]),
            load_toy(&["after_seeds=3", "mutation=harmless"]),
        ]
    };
    assert_snapshot!(format_sweep(new_sweep(3), scenarios(), Verbosity::Normal));
    assert_snapshot!(format_sweep(new_sweep(3), scenarios(), Verbosity::Verbose));
}

#[test]
fn failing_sweep() {
    let scenarios = vec![
        load_toy(&[]),
        load_toy(&["mutation=wrong-inside"]),
        load_toy(&["checkers=unused"]),
    ];
    assert_snapshot!(format_sweep(new_sweep(8), scenarios, Verbosity::Normal));
}

#[test]
fn replay() {
    for set in [["bug=none"], ["bug=wrong"]] {
        let replay = replay_seed(load_toy(&set), 1, Default::default());
        assert_snapshot!(redact_digests(&report::format_replay(
            &replay,
            &Commands::default()
        )));
    }
}

#[test]
fn explanation() {
    let case = Case::generate(load_toy(&["bug=wrong"]), 1).unwrap();
    let explanation = explain(case, Workers::default()).unwrap();
    assert_snapshot!(report::format_explanation(
        &explanation,
        &Commands::default()
    ));
}

#[test]
fn mutation_testing() {
    let mutations = ["wrong-inside", "harmless", "unreachable"]
        .map(str::to_owned)
        .into();
    let mutate = Mutate {
        mutations,
        seeds: Some(5),
        ..Mutate::default()
    };
    let mut report = mutate.run(&new_registry()).unwrap();
    report.baseline.cpu_time = Duration::ZERO;
    (report.searches.iter_mut()).for_each(|search| search.cpu_time = Duration::ZERO);
    assert_snapshot!(report::format_mutate(&report, &[]));
}

#[test]
fn corpus() {
    let directory = tempfile::tempdir().unwrap();
    let shrunk = Shrink::default().seed(&load_toy(&["mutation=wrong-inside"]), 0);
    let original = shrunk.unwrap().unwrap().pin;
    let write_edited = |name: &str, edit: fn(&mut Pin)| {
        let mut pin = original.clone();
        edit(&mut pin);
        pin.write(&directory.path().join(name)).unwrap();
    };
    write_edited("reproduces.json", |_| {});
    write_edited("fixed.json", |pin| pin.mutation = None);
    write_edited("stale.json", |pin| pin.mutation = Some("harmless".into()));
    write_edited("fails.json", |pin| {
        drop(pin.settings.insert("toy.bug".into(), "wrong".into()))
    });
    let mut report = Corpus::default()
        .run(&new_registry(), directory.path())
        .unwrap();
    (report.pins.iter_mut()).for_each(|pin| pin.path = pin.path.file_name().unwrap().into());
    let text = report::format_corpus(&report, &Commands::default());
    assert_snapshot!(text.replace(directory.path().to_str().unwrap(), "seeds"));
}

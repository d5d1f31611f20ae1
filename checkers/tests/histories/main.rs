//! The history checkers against brute force, and the readers against files as they come.

mod formats;
mod isolation;
mod jepsen;
mod linearizability;
mod queue;
mod witnesses;

use proptest::test_runner::{Config, RngSeed};
use seedfall_checkers::isolation::{Datatype, Level};
use seedfall_checkers::recorded::{self, Subject};
use seedfall_checkers::{Budget, Finding};

/// The same cases on every run. `PROPTEST_CASES` asks for more.
fn seeded(cases: u32) -> Config {
    let config = Config::default();
    Config {
        cases: config.cases.max(cases),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..config
    }
}

fn budget() -> Budget {
    Budget::steps(50_000_000)
}

fn level(name: &str) -> Level {
    Level::ALL
        .into_iter()
        .find(|(known, _)| *known == name)
        .unwrap()
        .1
}

fn lists(name: &str) -> Subject {
    Subject::Transactions(Datatype::List, level(name))
}

fn registers(name: &str) -> Subject {
    Subject::Transactions(Datatype::Register, level(name))
}

/// `valid`, `unknown`, the names of the anomalies, or what is wrong with the text.
fn verdict(text: &str, subject: Subject) -> String {
    match recorded::check(text, subject, budget()).map(|report| report.finding) {
        Ok(Finding::Valid(_)) => "valid".into(),
        Ok(Finding::Unknown(_)) => "unknown".into(),
        Ok(Finding::Invalid(anomalies)) => anomalies
            .iter()
            .map(|it| &*it.kind)
            .collect::<Vec<_>>()
            .join(" "),
        Err(bad) => bad.to_string(),
    }
}

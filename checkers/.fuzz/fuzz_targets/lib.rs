//! No text may make a reader, a checker or a witness panic.

use seedfall_checkers::isolation::{Datatype, Level};
use seedfall_checkers::recorded::{self, Bank, Subject};
use seedfall_checkers::{Budget, Finding};

/// Checks the text under every model. Its length picks the level.
pub fn check(text: &str) {
    let level = Level::ALL[text.len() % Level::ALL.len()].1;
    let subjects = [
        Subject::CasRegister,
        Subject::KeyValue,
        Subject::Mutex,
        Subject::Set,
        Subject::Counter,
        Subject::Transactions(Datatype::List, level),
        Subject::Transactions(Datatype::Register, level),
        Subject::Bank(Bank::default()),
    ];
    for subject in subjects {
        let Ok(report) = recorded::check(text, subject, Budget::steps(20_000)) else {
            continue;
        };
        assert!(report.operations().all(|it| !it.outcome.is_empty()));
        if let Finding::Invalid(anomalies) = &report.finding {
            for anomaly in anomalies {
                assert!(
                    anomaly
                        .operations
                        .iter()
                        .all(|id| report.operation(*id).is_some())
                );
                assert!(!report.violation(anomaly).witness.is_empty());
            }
        }
    }
}

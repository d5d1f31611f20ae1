//! The verdict of a run or a command, and the failure behind a violation.

use seedfall_contract::{Verdict, Violation};
use serde::{Deserialize, Serialize};

use crate::{EVENT_BUDGET, NEVER_RETURNS, NO_HANG, NO_PANIC, RunResult};

/// The verdict of a run or a command. The verdict of several is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Something was checked, and every check held.
    Pass,
    /// No check failed, but too little was checked for a pass.
    Inconclusive,
    /// A guarantee was violated, or a mutation was missed.
    Violation,
    /// Two runs of one plan differed, so no other result is reliable.
    Nondeterministic,
}

impl Status {
    /// The name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Status::Pass => "pass",
            Status::Inconclusive => "inconclusive",
            Status::Violation => "violation",
            Status::Nondeterministic => "nondeterministic",
        }
    }
}

/// A violation and the checker that reported it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The checker's name.
    pub checker: &'static str,
    /// The violation.
    pub violation: Violation,
    /// The `file:line:column`, if the violation is a panic.
    pub panic_location: Option<String>,
}

impl Failure {
    pub(crate) fn new(checker: &'static str, violation: Violation) -> Failure {
        Failure {
            checker,
            violation,
            panic_location: None,
        }
    }

    /// Lists the failures of `run`, the earliest first.
    pub(crate) fn list(run: &RunResult) -> Vec<Failure> {
        let results = run.checker_results.iter();
        let mut failures = Vec::from_iter(results.filter_map(|result| match &result.verdict {
            Verdict::Violated(violation) => Some(Failure {
                checker: result.checker,
                violation: violation.clone(),
                panic_location: result.panic_location.clone(),
            }),
            _ => None,
        }));
        failures.sort_by_key(|it| it.violation.time.map_or(u64::MAX, |time| time.0));
        failures
    }

    /// Returns `checker (kind)`.
    pub fn format_title(&self) -> String {
        format!("{} ({})", self.checker, self.violation.kind)
    }

    /// Whether both have the same checker and kind, by which reports group failures.
    pub fn has_same_kind(&self, other: &Failure) -> bool {
        self.checker == other.checker && self.violation.kind == other.violation.kind
    }

    /// Whether both have the same kind and, if they are panics, the same source location.
    pub(crate) fn is_same_bug(&self, other: &Failure) -> bool {
        self.has_same_kind(other) && self.panic_location == other.panic_location
    }

    /// Whether it is a panic, a hang or a livelock, and not a violated invariant.
    pub fn is_crash(&self) -> bool {
        [NO_PANIC, EVENT_BUDGET, NO_HANG].contains(&self.checker)
    }

    /// Whether a handler or a checker never returned, so that the run has no result. An isolated
    /// node that hangs is stopped, and its run is an ordinary failure.
    pub fn is_hang(&self) -> bool {
        self.checker == NO_HANG && self.violation.kind == NEVER_RETURNS
    }
}

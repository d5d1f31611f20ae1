//! What one seed found.

use std::collections::BTreeMap;

use super::history::TransactionEnd;
use crate::{SqlError, SqlState};

/// The check that a run failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Check {
    /// A serial order of the committed transactions gives their results and the final rows.
    Serializable,
    /// A serial order gives each error that is not allowed.
    SerialErrors,
    /// No transaction is the victim of a deadlock.
    NoDeadlock,
    /// Each invariant holds at the end.
    Invariant,
}

impl Check {
    /// Returns its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Check::Serializable => "serializable",
            Check::SerialErrors => "serial-errors",
            Check::NoDeadlock => "no-deadlock",
            Check::Invariant => "invariant",
        }
    }
}

/// One failed check of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Which check failed.
    pub check: Check,
    /// What went wrong, in one line.
    pub message: String,
    /// Where the nearest serial order differs, or which option accepts the error.
    pub details: Vec<String>,
}

/// The result of one seed, to be added to a [`Summary`](crate::spec::Summary).
#[derive(Clone, Debug, Default)]
pub struct SeedResult {
    pub(super) seed: u64,
    pub(super) outcome_digest: u64,
    pub(super) findings: Vec<Finding>,
    /// Why a check could not be decided.
    pub(super) doubt: Option<&'static str>,
    /// Present if the run failed on a real server, which cannot be relied on to repeat it.
    pub(super) trace: Option<String>,
    pub(super) permutation: Option<Vec<usize>>,
    pub(super) switch_count: usize,
    /// The sessions ran concurrently, and some work committed.
    pub(super) is_meaningful: bool,
    /// For each transaction that did work, its session and first batch, its end and its last error.
    pub(super) transactions: Vec<((usize, usize), TransactionEnd, Option<SqlError>)>,
    /// How often each serialization failure and allowed error occurred.
    pub(super) accepted_errors: BTreeMap<SqlState, u64>,
    /// The plans that the seed chose, and whether each is the model's default.
    pub(super) plans: Vec<(String, bool)>,
}

impl SeedResult {
    /// Whether the run failed a check.
    pub fn has_failed(&self) -> bool {
        !self.findings.is_empty()
    }
}

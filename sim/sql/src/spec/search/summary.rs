//! Combines the results of seeds into a report. A search that checked too little is no pass.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Check, Finding, SeedResult};
use super::history::TransactionEnd;
use super::model_search::Search;
use super::script::Scripts;
use crate::spec::error::SpecResult;
use crate::{SqlError, SqlState};

/// A report describes at most this many failing outcomes.
const MAX_FAILURES: usize = 20;

/// What a search found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// How many seeds ran.
    pub run_count: u64,
    /// How many of them failed a check.
    pub failed_run_count: u64,
    /// How many distinct outcomes they had.
    pub outcome_count: u64,
    /// How many of those failed a check.
    pub failed_outcome_count: u64,
    /// The first 20 failing outcomes, the simplest first.
    pub failures: Vec<Failure>,
    /// How often each serialization failure and allowed error occurred.
    pub accepted_errors: BTreeMap<SqlState, u64>,
    /// Why finding no failure would not be a pass. Empty if it would.
    pub doubts: Vec<String>,
    /// The transactions that never committed.
    pub notes: Vec<String>,
    /// Each query plan that a seed chose for a step, where PostgreSQL could choose another.
    pub plans: Vec<String>,
}

/// An outcome that fails a check, shown by the simplest seed that reached it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// A seed that switches only between steps if there is one, and then as seldom as any.
    pub seed: u64,
    /// How many seeds reached the outcome.
    pub run_count: u64,
    /// The failed checks. There is at least one.
    pub findings: Vec<Finding>,
    /// The seed's steps, their results, and the rows that it left.
    pub trace: String,
    /// A `permutation` line with which `isolationtester` repeats the run, if there is one.
    pub permutation: Option<String>,
    /// The query plans that the seed assumed, where PostgreSQL could choose another.
    pub plans: Vec<String>,
}

/// The best end of a transaction over all seeds. Earlier variants are better.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum BestEnd {
    Committed,
    RolledBack,
    /// It broke a constraint, which may be what the spec sets out to show.
    BrokeConstraint(String),
    Failed(String),
    LeftOpen,
}

/// The results so far of a search's seeds.
#[derive(Default)]
pub struct Summary {
    report: Report,
    outcome_digests: BTreeSet<u64>,
    /// For each failing outcome, its number of seeds and the simplest of them.
    failures: BTreeMap<(u64, Vec<Check>), (u64, SeedResult)>,
    /// The first seed with each doubt.
    doubts: BTreeMap<&'static str, u64>,
    is_meaningful: bool,
    /// A transaction is identified by its session and its first batch.
    best_ends: BTreeMap<(usize, usize), BestEnd>,
    left_open: BTreeSet<(usize, usize)>,
    plans: BTreeSet<String>,
}

/// Smaller is simpler.
fn measure_complexity(result: &SeedResult) -> (usize, bool, usize, u64) {
    let unusual_plan_count = result
        .plans
        .iter()
        .filter(|(_, is_default)| !is_default)
        .count();
    (
        unusual_plan_count,
        result.permutation.is_none(),
        result.switch_count,
        result.seed,
    )
}

fn classify_end(end: TransactionEnd, last_error: Option<SqlError>) -> BestEnd {
    match (end, last_error) {
        (TransactionEnd::Committed, _) => BestEnd::Committed,
        (TransactionEnd::LeftOpen, _) => BestEnd::LeftOpen,
        (_, None) => BestEnd::RolledBack,
        (_, Some(error)) if error.state.0.starts_with("23") => {
            BestEnd::BrokeConstraint(error.to_string())
        }
        (_, Some(error)) => BestEnd::Failed(error.to_string()),
    }
}

impl Summary {
    /// Adds the result of one seed.
    pub fn add(&mut self, mut result: SeedResult) {
        self.report.run_count += 1;
        self.outcome_digests.insert(result.outcome_digest);
        self.is_meaningful |= result.is_meaningful;
        self.plans
            .extend(result.plans.iter().map(|(plan, _)| plan.clone()));
        for (state, count) in &result.accepted_errors {
            *self.report.accepted_errors.entry(*state).or_default() += count;
        }
        for (id, end, last_error) in result.transactions.drain(..) {
            self.left_open
                .extend((end == TransactionEnd::LeftOpen).then_some(id));
            let best = self.best_ends.entry(id).or_insert(BestEnd::LeftOpen);
            *best = classify_end(end, last_error).min(best.clone());
        }
        if let Some(doubt) = result.doubt {
            self.doubts.entry(doubt).or_insert(result.seed);
        }
        if result.has_failed() {
            self.report.failed_run_count += 1;
            let key = (
                result.outcome_digest,
                result.findings.iter().map(|it| it.check).collect(),
            );
            let (count, simplest) = self
                .failures
                .entry(key)
                .or_insert_with(|| (0, result.clone()));
            *count += 1;
            if measure_complexity(&result) < measure_complexity(simplest) {
                *simplest = result;
            }
        }
    }

    /// Builds the report of `search`, whose results were added.
    pub fn into_report(mut self, search: &Search) -> SpecResult<Report> {
        let scripts = &search.checker.scripts;
        self.report_coverage(scripts);
        let mut report = self.report;
        let failed_digests: BTreeSet<_> = self.failures.keys().map(|(digest, _)| *digest).collect();
        report.outcome_count = self.outcome_digests.len() as u64;
        report.failed_outcome_count = failed_digests.len() as u64;
        let mut failures: Vec<_> = self.failures.into_values().collect();
        failures.sort_by_key(|(_, result)| measure_complexity(result));
        for (run_count, result) in failures.into_iter().take(MAX_FAILURES) {
            report.failures.push(Failure {
                seed: result.seed,
                run_count,
                findings: result.findings,
                trace: result
                    .trace
                    .map_or_else(|| search.trace_seed(result.seed), Ok)?,
                permutation: result
                    .permutation
                    .map(|it| scripts.spec.format_permutation(&it)),
                plans: result.plans.into_iter().map(|(plan, _)| plan).collect(),
            });
        }
        report.plans.extend(self.plans);
        Ok(report)
    }

    fn report_coverage(&mut self, scripts: &Scripts) {
        let Report { doubts, notes, .. } = &mut self.report;
        doubts.extend(
            (self.doubts.iter())
                .map(|(doubt, seed)| format!("seed {seed} cannot be checked: {doubt}")),
        );
        if !self.is_meaningful {
            let doubt =
                "nothing was checked: no run both overlapped two sessions and committed any work";
            doubts.push(doubt.to_owned());
        }
        let describe = |&(session, batch): &(usize, usize), problem: &str| {
            let (name, line) = (
                &scripts.spec.sessions[session].name,
                scripts.batches[batch].block.line,
            );
            format!("the transaction of session {name} at line {line} {problem}")
        };
        let problem = "is left open; end it with COMMIT or ROLLBACK";
        doubts.extend(self.left_open.iter().map(|id| describe(id, problem)));
        let committed = self
            .best_ends
            .iter()
            .filter(|(_, end)| **end == BestEnd::Committed);
        let committers: BTreeSet<_> = committed.map(|((session, _), _)| session).collect();
        for (id, end) in &self.best_ends {
            let describe = |cause: &str| describe(id, &format!("never committed: {cause}"));
            match end {
                BestEnd::Committed | BestEnd::LeftOpen => {}
                BestEnd::RolledBack => notes.push(describe("it rolls back")),
                BestEnd::BrokeConstraint(cause) if committers.len() > 1 => {
                    notes.push(describe(cause))
                }
                BestEnd::BrokeConstraint(cause) | BestEnd::Failed(cause) => {
                    doubts.push(describe(cause))
                }
            }
        }
    }
}

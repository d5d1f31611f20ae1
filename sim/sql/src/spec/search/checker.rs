//! Applies the checks of a search to one run.

use super::finding::{Check, Finding, SeedResult};
use super::history::{History, TransactionEnd};
use super::mask::ColumnMask;
use super::run::Run;
use super::script::Scripts;
use super::serial::{SerialSearch, Verdict};
use super::target::Target;
use crate::spec::error::SpecResult;
use crate::spec::invariant::Invariant;
use crate::{SqlError, SqlState};

/// The findings of the serial replays of a history, and why any of them was undecided.
pub type SerialFindings = (Vec<Finding>, Option<&'static str>);

pub struct Checker {
    pub scripts: Scripts,
    /// The SQLSTATEs that the application handles.
    pub allowed_states: Vec<String>,
    pub invariants: Vec<Invariant>,
}

impl Checker {
    /// Whether `error` is only counted.
    fn is_accepted(&self, error: &SqlError) -> bool {
        error.state == SqlState::SERIALIZATION_FAILURE
            || self
                .allowed_states
                .iter()
                .any(|state| state == error.state.0)
    }

    /// Whether `error` is a finding unless a serial order gives it too.
    pub fn needs_serial_order(&self, error: &SqlError) -> bool {
        !self.is_accepted(error) && error.state != SqlState::DEADLOCK_DETECTED
    }

    /// Returns the errors of `history` that satisfy `predicate`, each with the name of its step.
    fn list_errors<'a>(
        &'a self,
        history: &'a History,
        predicate: impl Fn(&SqlError) -> bool,
    ) -> impl Iterator<Item = (&'a str, &'a SqlError)> {
        let executions = history.transactions.iter().flat_map(|it| &it.executions);
        executions.filter_map(move |execution| {
            let error = execution.get_cause().filter(|error| predicate(error))?;
            Some((&*self.scripts.batches[execution.batch].label, error))
        })
    }

    /// Applies the checks that need no replay. `target` must be as `run` left it.
    pub fn check_final_state(&self, target: &mut dyn Target, run: &Run) -> SpecResult<SeedResult> {
        let mut result = SeedResult {
            permutation: run.permutation.clone(),
            plans: run.plans.clone(),
            switch_count: run.switch_count,
            ..SeedResult::default()
        };
        let is_concurrent = run.has_overlap || (run.is_interleaved && !self.invariants.is_empty());
        for transaction in run.history.transactions.iter().filter(|it| it.has_work()) {
            result.is_meaningful |= is_concurrent && transaction.end == TransactionEnd::Committed;
            let id = (transaction.session, transaction.executions[0].batch);
            let last_error = transaction.errors().next_back().cloned();
            result.transactions.push((id, transaction.end, last_error));
        }
        for (_, error) in self.list_errors(&run.history, |it| self.is_accepted(it)) {
            *result.accepted_errors.entry(error.state).or_default() += 1;
        }
        let is_deadlock =
            |it: &SqlError| it.state == SqlState::DEADLOCK_DETECTED && !self.is_accepted(it);
        if let Some((step, error)) = self.list_errors(&run.history, is_deadlock).next() {
            result.findings.push(Finding {
                check: Check::NoDeadlock,
                message: format!("step {step} is the victim of a deadlock"),
                details: vec![suggest_allow(error)],
            });
        }
        for invariant in &self.invariants {
            let violation = invariant.check(|block| target.query(block))?;
            result.findings.extend(violation.map(|message| Finding {
                check: Check::Invariant,
                message,
                details: Vec::new(),
            }));
        }
        Ok(result)
    }

    /// Looks for a serial order of the committed transactions, then for one that also gives the
    /// errors. Each search replays at most `max_replays` transactions.
    pub fn check_serial_orders(
        &self,
        target: &mut dyn Target,
        history: &History,
        mask: &ColumnMask,
        max_replays: u64,
    ) -> SpecResult<SerialFindings> {
        let mut find_order = |is_checked: &dyn Fn(&SqlError) -> bool| {
            SerialSearch::new(&self.scripts, target, history, mask, is_checked)
                .find_order(max_replays)
        };
        let mut finding = Finding {
            check: Check::Serializable,
            message: "no serial order gives this outcome".to_owned(),
            details: Vec::new(),
        };
        let mut verdict = find_order(&|_| false)?;
        let is_checked = |error: &SqlError| self.needs_serial_order(error);
        let errors: Vec<_> = self.list_errors(history, is_checked).collect();
        if matches!(verdict, Verdict::Reproduced) && !errors.is_empty() {
            verdict = find_order(&is_checked)?;
            let descriptions = errors
                .iter()
                .map(|(step, error)| format!("error {} in step {step}: {error}", error.state));
            let descriptions = descriptions.collect::<Vec<_>>().join("; and ");
            finding.check = Check::SerialErrors;
            finding.message = format!("no serial order gives {descriptions}");
            finding.details = errors
                .iter()
                .map(|(_, error)| suggest_allow(error))
                .collect();
            finding.details.dedup();
        }
        Ok(match verdict {
            Verdict::Reproduced => (Vec::new(), None),
            Verdict::Unknown(doubt) => (Vec::new(), Some(doubt)),
            Verdict::Impossible(nearest) => {
                finding.details.insert(0, nearest);
                (vec![finding], None)
            }
        })
    }
}

fn suggest_allow(error: &SqlError) -> String {
    format!(
        "if the application handles this error, pass --allow {}",
        error.state
    )
}

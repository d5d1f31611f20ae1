//! What each session of a search runs.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::spec::Spec;
use crate::spec::block::Block;
use crate::spec::error::{SpecError, SpecResult};

/// These describe the run itself, so no serial order can repeat their values.
const UNREPEATABLE_NAMES: [&str; 4] = [
    "ctid",
    "pg_current_snapshot",
    "pg_locks",
    "txid_current_snapshot",
];

/// The effects of these functions survive a rollback.
const SESSION_LOCK_FUNCTIONS: [&str; 7] = [
    "pg_advisory_lock",
    "pg_advisory_lock_shared",
    "pg_advisory_unlock",
    "pg_advisory_unlock_all",
    "pg_advisory_unlock_shared",
    "pg_try_advisory_lock",
    "pg_try_advisory_lock_shared",
];

/// Statements that are sent together and belong to one transaction.
pub struct Batch {
    pub origin: Origin,
    /// The name of its step, or a description of its setup or teardown.
    pub label: String,
    pub block: Block,
    /// Its last statement is COMMIT or ROLLBACK.
    pub ends_transaction: bool,
    pub uses_session_locks: bool,
    /// The number of batches that follow it in its step. An error skips them.
    pub remaining_count: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Setup,
    /// An index into the spec's steps.
    Step(usize),
    Teardown,
}

/// The sessions of a spec, as lists of batches.
pub struct Scripts {
    pub spec: Spec,
    pub batches: Vec<Batch>,
    /// Each alternative gives every session a list of indexes into `batches`. A seed picks one.
    pub alternatives: Vec<Vec<Vec<usize>>>,
}

impl Scripts {
    pub fn new(spec: Spec) -> SpecResult<Scripts> {
        for block in spec.blocks() {
            if let Some(name) = block.find_word(&UNREPEATABLE_NAMES) {
                let cause = format!("a search cannot check {name}, which no serial order repeats");
                return Err(SpecError::new(block.line, cause));
            }
        }
        let mut batches = Vec::new();
        let mut add_batches = |origin, label: String, block: Option<&Block>| -> Range<usize> {
            let parts = block.map(Block::split_transactions).unwrap_or_default();
            let range = batches.len()..batches.len() + parts.len();
            for (block, ends_transaction) in parts {
                batches.push(Batch {
                    origin,
                    label: label.clone(),
                    uses_session_locks: block.find_word(&SESSION_LOCK_FUNCTIONS).is_some(),
                    block,
                    ends_transaction,
                    remaining_count: range.end - batches.len() - 1,
                });
            }
            range
        };
        let steps: Vec<_> = (spec.steps.iter().enumerate())
            .map(|(index, it)| add_batches(Origin::Step(index), it.name.clone(), Some(&it.block)))
            .collect();
        let mut fixtures = Vec::new();
        for session in &spec.sessions {
            let get_label = |part| format!("({part} of {})", session.name);
            fixtures.push((
                add_batches(Origin::Setup, get_label("setup"), session.setup.as_ref()),
                add_batches(
                    Origin::Teardown,
                    get_label("teardown"),
                    session.teardown.as_ref(),
                ),
            ));
        }
        let build_script = |(order, (setup, teardown)): (Vec<usize>, &(Range<_>, Range<_>))| {
            let middle = order.into_iter().flat_map(|step| steps[step].clone());
            setup
                .clone()
                .chain(middle)
                .chain(teardown.clone())
                .collect()
        };
        let alternatives = list_step_orders(&spec).into_iter();
        let alternatives =
            alternatives.map(|it| it.into_iter().zip(&fixtures).map(build_script).collect());
        Ok(Scripts {
            alternatives: alternatives.collect(),
            spec,
            batches,
        })
    }

    /// Whether any SQL of the spec contains one of `names`.
    pub fn mentions(&self, names: &[&'static str]) -> bool {
        self.spec
            .blocks()
            .any(|block| block.find_word(names).is_some())
    }
}

/// Returns each session's steps in order. Steps may be alternatives, such as a commit and a
/// rollback, so each listed permutation gives its own orders.
fn list_step_orders(spec: &Spec) -> BTreeSet<Vec<Vec<usize>>> {
    if spec.permutations.is_empty() {
        let written = spec.sessions.iter().map(|it| it.steps.clone().collect());
        return BTreeSet::from([written.collect()]);
    }
    let orders = spec.permutations.iter().map(|entries| {
        let mut orders = vec![Vec::new(); spec.sessions.len()];
        for entry in entries {
            orders[spec.steps[entry.step].session].push(entry.step);
        }
        orders
    });
    orders.collect()
}

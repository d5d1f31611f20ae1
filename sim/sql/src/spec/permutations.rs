//! Every order of a spec's steps that keeps each session's own, as `isolationtester` lists them.

use super::{Entry, Spec, SpecError};

/// Their number grows as a factorial, and the whole transcript is held until it is complete.
const MAX_PERMUTATIONS: u64 = 100_000;

pub fn list_all(spec: &Spec) -> Result<impl Iterator<Item = Vec<Entry>>, SpecError> {
    check_count(spec)?;
    let first: Vec<usize> = spec.steps.iter().map(|step| step.session).collect();
    Ok(
        std::iter::successors(Some(first), |turns| find_successor(turns)).map(|turns| {
            let mut remaining_steps: Vec<_> = spec
                .sessions
                .iter()
                .map(|session| session.steps.clone())
                .collect();
            let steps = turns
                .into_iter()
                .filter_map(|session| remaining_steps[session].next());
            steps
                .map(|step| Entry {
                    step,
                    line: spec.steps[step].block.line,
                    markers: Vec::new(),
                })
                .collect()
        }),
    )
}

fn check_count(spec: &Spec) -> Result<(), SpecError> {
    let mut count = 1;
    for (before, step) in spec.steps.iter().enumerate() {
        let own = before - spec.sessions[step.session].steps.start;
        count = count * (before as u64 + 1) / (own as u64 + 1);
        if count > MAX_PERMUTATIONS {
            let cause = format!(
                "with step `{}` the spec has more than {MAX_PERMUTATIONS} permutations; \
                 list the ones to run, or sample them with --seeds",
                step.name
            );
            return Err(SpecError::new(step.block.line, cause));
        }
    }
    Ok(())
}

/// The next arrangement of the sessions' turns, in dictionary order.
fn find_successor(turns: &[usize]) -> Option<Vec<usize>> {
    let pivot = turns.windows(2).rposition(|pair| pair[0] < pair[1])?;
    let larger = turns.iter().rposition(|&turn| turn > turns[pivot])?;
    let mut next = turns.to_vec();
    next.swap(pivot, larger);
    next[pivot + 1..].reverse();
    Some(next)
}

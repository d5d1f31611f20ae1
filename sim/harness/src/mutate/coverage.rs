//! Looks for a catch by each checker that no catch has made fail.
//!
//! A search ends at its first catch, so a checker of a scenario with few seeds may never get a turn.

use crate::{Error, Mutate, MutateReport, MutationSearch, Progress};

use super::baseline::{Baseline, Candidate};

/// The seeds for each pair of a checker and a mutation.
const MAX_SEED_COUNT: u64 = 8;

/// For each such checker, searches its scenarios with no other checker, and with the mutations that
/// were caught soonest first. Adds the searches to `report`.
pub(super) fn search_checker_catches(
    report: &mut MutateReport,
    baseline: &Baseline,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<(), Error> {
    let max_seed_count = report.options.seeds.unwrap_or(u64::MAX);
    let options = Mutate {
        seeds: Some(max_seed_count.min(MAX_SEED_COUNT)),
        ..report.options.clone()
    };
    let mut caught = Vec::from_iter(report.searches.iter().filter(|it| it.catch.is_some()));
    caught.sort_by_key(|search| search.run_count);
    let mut searches = Vec::new();
    for checker in report.list_never_failed_checkers() {
        let mut baseline = baseline.clone();
        baseline
            .candidates
            .retain_mut(|Candidate { scenario, .. }| {
                scenario.checkers.retain(|entry| entry.name == checker);
                !scenario.checkers.is_empty()
            });
        for entry in caught.iter().map(|search| search.entry) {
            let search = MutationSearch::run(&options, entry, &baseline, on_progress)?;
            let has_failed = (search.catch.iter()).any(|it| it.failed_checkers.contains(checker));
            searches.push(search);
            if has_failed {
                break;
            }
        }
    }
    report.checker_searches = searches;
    Ok(())
}

//! Shrinks catches into pins, preferring those that are small and reproduce often.

use std::path::Path;

use crate::pin::sanitize_file_name;
use crate::pin::store::list_pin_files;
use crate::{Catch, Error, Mutate, MutateReport, Pin, Progress, Registry, Shrink, ShrunkFailure};

/// A pin is acceptable if it fails under one schedule seed in this many.
const MAX_SEEDS_PER_FAILURE: u32 = 64;
/// A pin is acceptable with this many operations and faults.
const MAX_PIN_SIZE: usize = 12;
/// The maximum number of catches that are shrunk for one pin.
const MAX_CATCH_COUNT: usize = 4;

/// Shrinks each catch of `report` whose mutation has no pin in `directory`, and saves it there under
/// the mutation's name. No file is replaced.
pub fn pin_catches(
    registry: &Registry,
    report: &MutateReport,
    directory: &Path,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Vec<ShrunkFailure>, Error> {
    let files = directory
        .exists()
        .then(|| list_pin_files(directory))
        .transpose()?;
    let existing = files
        .iter()
        .flatten()
        .map(|it| Pin::read(it))
        .collect::<Result<Vec<_>, _>>()?;
    let mut saved = Vec::new();
    for search in &report.searches {
        let (name, is_pinned) = (
            search.entry.mutation.name,
            existing.iter().any(|it| it.is_for_mutation(&search.entry)),
        );
        let Some(catch) = search.catch.as_ref().filter(|_| !is_pinned) else {
            continue;
        };
        on_progress(Progress {
            subject: name,
            run_count: saved.len() as u64,
            ..Progress::default()
        });
        if let Some(mut shrunk) = find_best_pin(registry, &report.options, catch)? {
            shrunk.save_with_stem(directory, &sanitize_file_name(name))?;
            saved.push(shrunk);
        }
    }
    Ok(saved)
}

/// Searches for `mutation` of `system`, from the seed `start`.
pub(crate) fn find_catch(
    registry: &Registry,
    options: &Mutate,
    system: &str,
    mutation: &str,
    start: u64,
) -> Result<Option<Catch>, Error> {
    let options = Mutate {
        mutations: vec![mutation.to_owned()],
        start,
        ..options.clone()
    };
    let mut searches = options.run(registry)?.searches.into_iter();
    Ok(searches
        .find(|it| it.entry.system == system)
        .and_then(|it| it.catch))
}

/// Shrinks `first_catch`. While the best pin is not acceptable, the next few catches are tried too.
pub(crate) fn find_best_pin(
    registry: &Registry,
    options: &Mutate,
    first_catch: &Catch,
) -> Result<Option<ShrunkFailure>, Error> {
    let shrink = Shrink {
        workers: options.workers,
        ..Shrink::default()
    };
    let scenario = &first_catch.case.scenario;
    let (system, mutation) = (
        scenario.model.system,
        scenario.mutation.expect("a catch has a mutation"),
    );
    let (mut best, mut seed) = (shrink.run(&first_catch.case)?, first_catch.case.seed);
    for _ in 1..MAX_CATCH_COUNT {
        if best.as_ref().is_none_or(|it| compute_penalty(it) == (0, 0)) {
            break;
        }
        let Some(catch) = find_catch(registry, options, system, mutation, seed.wrapping_add(1))?
        else {
            break;
        };
        seed = catch.case.seed;
        best = best
            .into_iter()
            .chain(shrink.run(&catch.case)?)
            .min_by_key(compute_penalty);
    }
    Ok(best)
}

/// Returns how far the pin exceeds the acceptable seeds per failure, and the acceptable size.
fn compute_penalty(ShrunkFailure { pin, .. }: &ShrunkFailure) -> (u32, usize) {
    let rate = pin.reproduction_rate;
    let seeds_per_failure = (rate.runs + 1) / (rate.failed * 2 + 1) * 2;
    (
        seeds_per_failure.saturating_sub(MAX_SEEDS_PER_FAILURE),
        pin.count_items().saturating_sub(MAX_PIN_SIZE),
    )
}

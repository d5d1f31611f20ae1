//! The sweep without mutations, and what its runs show about each mutation site.
//!
//! A run is the same with and without a mutation until it first reaches the site. So the baseline
//! already tells each search which scenarios, settings and seeds reach its site.

use std::sync::Arc;

use super::selector::{Feature, list_features};
use crate::workers::thread::get_cpu_time;
use crate::{Case, Error, Mutate, Progress, Scenario, SeedResult, Status, Sweep, SweepReport};

/// The baseline can be short, because every catch has a control run of its own.
const SEEDS_PER_MUTATION: u64 = 2;
/// The maximum number of seeds of each scenario.
const MAX_SEED_COUNT: u64 = 16;

pub(super) struct BaselineRun {
    pub seed: u64,
    pub event_count: u64,
    pub features: Vec<Feature>,
    /// The names of the mutations whose sites the run reached.
    pub reached_mutations: Vec<&'static str>,
}

/// A scenario that did not fail in the baseline.
#[derive(Clone)]
pub(super) struct Candidate {
    pub scenario: Scenario,
    pub runs: Arc<[BaselineRun]>,
}

/// The input of every search.
#[derive(Clone)]
pub(super) struct Baseline {
    pub candidates: Vec<Candidate>,
    /// The first seed after those of the baseline.
    pub next_seed: u64,
}

/// Runs the baseline for `mutation_count` mutations.
///
/// Each scenario gets seeds of its own, since with one seed they would all sample the same values
/// of the settings that they share.
pub(super) fn run_baseline(
    options: &Mutate,
    scenarios: Vec<Scenario>,
    mutation_count: usize,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<(SweepReport, Baseline), Error> {
    let seed_count = (SEEDS_PER_MUTATION * mutation_count as u64).min(MAX_SEED_COUNT);
    let shortened = Vec::from_iter(scenarios.iter().map(|scenario| {
        Arc::new(Scenario {
            seed_count: scenario.seed_count.min(seed_count),
            ..scenario.clone()
        })
    }));
    let sweep = Sweep {
        start: options.start,
        workers: options.workers,
        shrink: false,
        commands: options.commands.clone(),
        ..Sweep::default()
    };
    let mut runs = Vec::from_iter(scenarios.iter().map(|_| Vec::new()));
    let mut record_run = |scenario_index: usize, seed, result: &SeedResult| {
        runs[scenario_index].push(BaselineRun {
            seed,
            event_count: result.totals.events,
            features: Vec::new(),
            reached_mutations: result.reached_mutations.clone(),
        });
    };
    let mut report = sweep.run_with_stride(&shortened, seed_count, on_progress, &mut record_run)?;

    let (start_time, mut candidates) = (get_cpu_time(), Vec::new());
    for (index, (scenario, mut runs)) in scenarios.into_iter().zip(runs).enumerate() {
        if report.scenarios[index].verdict <= Status::Inconclusive {
            for run in &mut runs {
                let case = Case::generate(Arc::clone(&shortened[index]), run.seed)?;
                run.features = list_features(&case);
            }
            let runs = runs.into();
            candidates.push(Candidate { scenario, runs });
        }
    }
    report.cpu_time += get_cpu_time() - start_time;
    let next_seed = (options.start).wrapping_add(seed_count * shortened.len() as u64);
    let baseline = Baseline {
        candidates,
        next_seed,
    };
    Ok((report, baseline))
}

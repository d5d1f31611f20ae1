//! Chooses the scenario and the plan of a mutation's next run.
//!
//! Scenarios get simulated events in proportion to their default number of seeds, and to how often
//! their runs reach the mutation site. Wall time plays no part, so one start seed gives the same
//! choices on every machine.

use std::collections::VecDeque;
use std::sync::Arc;

use seedfall_kernel::Random;

use super::baseline::BaselineRun;
use super::parents::{ParentPool, RunCoverage};
use super::selector::{Feature, FeatureTable, FeatureWeights, ONE, SeedSelection};
use crate::runner::SETUP_COST_EVENTS;
use crate::{Case, Error, Scenario, Variation};

/// One new seed in this many is chosen with no preference, so that every plan stays possible. The
/// weights are also updated once in this many seeds.
const SELECTION_PERIOD: u64 = 6;
/// A selection generates one plan for this many events of a run, so that it stays the smaller cost.
const EVENTS_PER_PLAN: u64 = 1_500;
const MAX_PLAN_COUNT: u64 = 4;
/// The share of variations rises towards three runs in four, and is half of that after this many.
const WARM_UP_RUN_COUNT: u64 = 16;

/// Where the plan of a run comes from.
pub(super) enum PlanSource {
    /// A seed whose run reached the site in the baseline.
    Baseline(u64),
    NewSeed(SeedSelection),
    Variation(Arc<Case>, Variation),
}

impl PlanSource {
    /// Returns the case and, if it has a new seed, its features.
    pub fn generate_case(
        &self,
        scenario: &Arc<Scenario>,
    ) -> Result<(Case, Option<Vec<Feature>>), Error> {
        Ok(match self {
            PlanSource::Baseline(seed) => (Case::generate(Arc::clone(scenario), *seed)?, None),
            PlanSource::NewSeed(selection) => {
                let (case, features) = selection.select_case(scenario)?;
                (case, Some(features))
            }
            PlanSource::Variation(parent, variation) => (parent.apply_variation(*variation)?, None),
        })
    }
}

#[derive(Default)]
struct ScenarioState {
    /// The scenario's `seeds`.
    default_seed_count: u64,
    /// The seeds that reached the site in the baseline, and have not been scheduled.
    baseline_seeds: VecDeque<u64>,
    parents: ParentPool,
    scheduled_seed_count: u64,
    scheduled_variation_count: u64,
    /// The finished runs that were not known to reach the site. The other fields count those.
    finished_count: u64,
    reached_count: u64,
    total_events: u64,
}

impl ScenarioState {
    fn get_mean_events(&self) -> u64 {
        self.total_events / self.finished_count.max(1)
    }

    /// Returns the events of `run_count` runs and one more, divided by the scenario's weight and by
    /// the estimated chance of reaching the site. That is never zero, so no scenario is starved.
    fn compute_cost(&self, run_count: u64, is_site_reached: bool) -> u128 {
        let events =
            u128::from(run_count + 1) * u128::from(self.get_mean_events() + SETUP_COST_EVENTS);
        let sample_count = self.finished_count + 1;
        let reached_count = match is_site_reached {
            true => sample_count,
            false => self.reached_count,
        };
        let weight = u128::from(reached_count * 8 + 1) * u128::from(self.default_seed_count.max(1));
        ((events * u128::from(sample_count)) << 20) / weight
    }

    /// Returns the reach rate, in units of [`ONE`].
    fn get_reach_rate(&self) -> u64 {
        self.reached_count * ONE / self.finished_count.max(1)
    }

    fn count_run(&mut self, event_count: u64, has_reached_site: bool) {
        self.finished_count += 1;
        self.reached_count += u64::from(has_reached_site);
        self.total_events += event_count;
    }
}

pub(super) struct RunScheduler {
    scenarios: Vec<ScenarioState>,
    features: FeatureTable,
    weights: Arc<FeatureWeights>,
    random: Random,
    next_seed: u64,
    scheduled_count: u64,
    selection_count: u64,
}

impl RunScheduler {
    pub fn new(first_seed: u64) -> RunScheduler {
        RunScheduler {
            scenarios: Vec::new(),
            features: FeatureTable::default(),
            weights: Arc::default(),
            random: Random::new(first_seed, "scheduler", 0),
            next_seed: first_seed,
            scheduled_count: 0,
            selection_count: 0,
        }
    }

    /// Adds a scenario, whose index is the number of those before it.
    pub fn add_scenario(
        &mut self,
        default_seed_count: u64,
        baseline_runs: &[BaselineRun],
        has_reached_site: impl Fn(&BaselineRun) -> bool,
    ) {
        let mut scenario = ScenarioState {
            default_seed_count,
            ..ScenarioState::default()
        };
        for run in baseline_runs {
            scenario.count_run(run.event_count, has_reached_site(run));
            (scenario.baseline_seeds).extend(has_reached_site(run).then_some(run.seed));
        }
        for run in baseline_runs {
            let reach_rate = scenario.get_reach_rate();
            (self.features).record_run(&run.features, has_reached_site(run), reach_rate);
        }
        self.scenarios.push(scenario);
    }

    /// Returns the scenario's index and the plan of the next run, or `None` if there is no scenario.
    pub fn schedule_next(&mut self) -> Option<(usize, PlanSource)> {
        self.scheduled_count += 1;
        let range = (self.scheduled_count + WARM_UP_RUN_COUNT) * 4;
        let is_variation = self.random.below(range) < self.scheduled_count * 3;
        let variation = is_variation.then(|| self.schedule_variation());
        variation.flatten().or_else(|| self.schedule_seed())
    }

    fn schedule_variation(&mut self) -> Option<(usize, PlanSource)> {
        let (index, scenario) = (self.scenarios.iter_mut().enumerate())
            .filter(|(_, it)| !it.parents.is_empty())
            .min_by_key(|(_, it)| it.compute_cost(it.scheduled_variation_count, false))?;
        scenario.scheduled_variation_count += 1;
        let (parent, anchor) = scenario.parents.choose_parent(&mut self.random);
        let number = self.scheduled_count;
        let variation = Variation { number, anchor };
        Some((index, PlanSource::Variation(parent, variation)))
    }

    fn schedule_seed(&mut self) -> Option<(usize, PlanSource)> {
        let (index, scenario) = self
            .scenarios
            .iter_mut()
            .enumerate()
            .min_by_key(|(_, it)| {
                it.compute_cost(it.scheduled_seed_count, !it.baseline_seeds.is_empty())
            })?;
        scenario.scheduled_seed_count += 1;
        if let Some(seed) = scenario.baseline_seeds.pop_front() {
            return Some((index, PlanSource::Baseline(seed)));
        }
        if self.selection_count.is_multiple_of(SELECTION_PERIOD) {
            self.weights = Arc::new(self.features.compute_weights());
        }
        self.selection_count += 1;
        let weights = match self.selection_count.is_multiple_of(SELECTION_PERIOD) {
            true => Arc::default(),
            false => Arc::clone(&self.weights),
        };
        let plan_count = (scenario.get_mean_events() / EVENTS_PER_PLAN).min(MAX_PLAN_COUNT);
        let selection = SeedSelection::new(weights, self.next_seed, plan_count);
        self.next_seed = self.next_seed.wrapping_add(selection.count_seeds());
        Some((index, PlanSource::NewSeed(selection)))
    }

    /// Records the run of a new seed, in the scenario at `index`.
    pub fn record_new_seed(
        &mut self,
        index: usize,
        features: &[Feature],
        event_count: u64,
        has_reached_site: bool,
    ) {
        let scenario = &mut self.scenarios[index];
        scenario.count_run(event_count, has_reached_site);
        (self.features).record_run(features, has_reached_site, scenario.get_reach_rate());
    }

    /// Offers `case`, of the scenario at `index`, as a parent of variations.
    pub fn record_coverage(&mut self, index: usize, case: &Arc<Case>, coverage: RunCoverage) {
        (self.scenarios[index].parents).add_run(case, coverage, &mut self.random);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_baseline_run(seed: u64, event_count: u64) -> BaselineRun {
        BaselineRun {
            seed,
            event_count,
            features: Vec::new(),
            reached_mutations: Vec::new(),
        }
    }

    /// Returns the first scenario's share of 1,000 runs, given each one's events, default seeds and
    /// site coverage.
    fn count_first_runs(scenarios: [(u64, u64, bool); 2]) -> u32 {
        let mut scheduler = RunScheduler::new(0);
        for (event_count, seed_count, has_site) in scenarios {
            let runs = [create_baseline_run(0, event_count)];
            scheduler.add_scenario(seed_count, &runs, |_| has_site);
        }
        let mut run_counts = [0; 2];
        for _ in 0..1000 {
            let (index, _) = scheduler.schedule_next().unwrap();
            scheduler.record_new_seed(index, &[], scenarios[index].0, scenarios[index].2);
            run_counts[index] += 1;
        }
        run_counts[0]
    }

    #[test]
    fn scenario_that_never_reaches_site_gets_few_runs() {
        let run_count = count_first_runs([(1000, 100, false), (1000, 100, true)]);
        assert!((5..20).contains(&run_count), "{run_count}");
    }

    #[test]
    fn runs_follow_default_seeds_and_are_inversely_proportional_to_events() {
        for first in [(14_500, 100, true), (1000, 10, true)] {
            let run_count = count_first_runs([first, (1000, 100, true)]);
            assert!((85..=95).contains(&run_count), "{run_count}");
        }
    }

    #[test]
    fn seed_that_reached_the_site_in_the_baseline_runs_first() {
        let mut scheduler = RunScheduler::new(100);
        for seeds in [0..8, 8..16] {
            let runs = Vec::from_iter(seeds.map(|seed| create_baseline_run(seed, 1000)));
            scheduler.add_scenario(100, &runs, |run| run.seed == 13);
        }
        let first_run = scheduler.schedule_next();
        assert!(matches!(first_run, Some((1, PlanSource::Baseline(13)))));
    }
}

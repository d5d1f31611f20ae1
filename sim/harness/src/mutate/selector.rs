//! Skips the seeds whose plans are unlikely to reach the mutation site.
//!
//! Sampling a few settings costs almost nothing, and generating a plan costs a fraction of running
//! it. So a run chooses among consecutive seeds, first by their settings and then by their faults,
//! in proportion to the predicted chance of reaching the site. The model is naive Bayes, in
//! integers so that every machine agrees.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use seedfall_contract::Value;
use seedfall_kernel::{Digest, Random};

use crate::faults::{Fault, FaultKind};
use crate::{Case, Error, Scenario};

/// The fixed-point representation of 1.
pub(super) const ONE: u64 = 1 << 10;
/// A feature is significant if its squared deviation exceeds this many variances.
const MIN_SQUARED_DEVIATION: u64 = 4;
/// The number of seeds whose settings are compared for each plan that is generated.
const SEEDS_PER_PLAN: u64 = 32;
const NEUTRAL_SCORE: u64 = 1 << 32;
const MAX_SCORE: u64 = 1 << 48;

/// One property of a plan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Feature {
    /// The hashes of a setting's key and value.
    Setting { key: u64, value: u64 },
    /// The hash of a form of fault, or of the absence of a kind.
    Fault(u64),
}

/// The finished runs that had a feature, in units of [`ONE`].
#[derive(Clone, Copy, Default)]
struct FeatureStatistics {
    /// The number of those runs that reached the site.
    observed: u64,
    /// The same number, as predicted by the reach rates of their scenarios.
    expected: u64,
}

impl FeatureStatistics {
    /// Returns the factor by which the feature changes the reach rate, if that is significant.
    fn compute_weight(self) -> Option<u64> {
        let FeatureStatistics { observed, expected } = self;
        let threshold = MIN_SQUARED_DEVIATION * (expected + ONE / 2) * ONE;
        let is_significant = observed.abs_diff(expected) > threshold.isqrt();
        is_significant.then(|| (observed + ONE / 2) * ONE / (expected + ONE / 2))
    }
}

/// What the finished runs of a search show about each feature.
#[derive(Default)]
pub(super) struct FeatureTable {
    statistics: BTreeMap<Feature, FeatureStatistics>,
}

impl FeatureTable {
    /// `reach_rate` is that of the run's scenario, in units of [`ONE`].
    pub fn record_run(&mut self, features: &[Feature], has_reached_site: bool, reach_rate: u64) {
        for feature in features {
            let statistics = self.statistics.entry(*feature).or_default();
            statistics.observed += u64::from(has_reached_site) * ONE;
            statistics.expected += reach_rate;
        }
    }

    pub fn compute_weights(&self) -> FeatureWeights {
        let statistics = self.statistics.iter();
        let weights = statistics.filter_map(|(feature, it)| Some((*feature, it.compute_weight()?)));
        let weights = BTreeMap::from_iter(weights);
        let get_key = |feature: &Feature| match feature {
            Feature::Setting { key, .. } => Some(*key),
            Feature::Fault(_) => None,
        };
        FeatureWeights {
            setting_keys: weights.keys().filter_map(get_key).collect(),
            has_fault_weights: weights.keys().any(|it| get_key(it).is_none()),
            weights,
        }
    }
}

/// The significant features of a [`FeatureTable`] at one time. The default prefers no seed.
#[derive(Default)]
pub(super) struct FeatureWeights {
    weights: BTreeMap<Feature, u64>,
    setting_keys: BTreeSet<u64>,
    has_fault_weights: bool,
}

impl FeatureWeights {
    fn compute_score(&self, features: impl IntoIterator<Item = Feature>) -> u64 {
        let weights = features.into_iter().filter_map(|it| self.weights.get(&it));
        weights.fold(NEUTRAL_SCORE, |score, weight| {
            (score.saturating_mul(*weight) / ONE).clamp(1, MAX_SCORE)
        })
    }
}

/// The consecutive seeds of which a run uses one.
pub(super) struct SeedSelection {
    weights: Arc<FeatureWeights>,
    first_seed: u64,
    plan_count: u64,
    seeds_per_plan: u64,
}

impl SeedSelection {
    /// Creates a selection that generates at most `max_plan_count` plans, and at least one.
    pub fn new(weights: Arc<FeatureWeights>, first_seed: u64, max_plan_count: u64) -> Self {
        let has_setting_weights = !weights.setting_keys.is_empty();
        SeedSelection {
            first_seed,
            plan_count: if weights.has_fault_weights {
                max_plan_count.max(1)
            } else {
                1
            },
            seeds_per_plan: if has_setting_weights {
                SEEDS_PER_PLAN
            } else {
                1
            },
            weights,
        }
    }

    pub fn count_seeds(&self) -> u64 {
        self.plan_count * self.seeds_per_plan
    }

    /// Returns the chosen case and its features.
    pub fn select_case(&self, scenario: &Arc<Scenario>) -> Result<(Case, Vec<Feature>), Error> {
        let (weights, random) = (
            &self.weights,
            &mut Random::new(self.first_seed, "selection", 0),
        );
        let mut settings = Vec::from_iter(scenario.list_random_settings());
        settings.retain(|(key, _)| weights.setting_keys.contains(&Digest::of(key)));
        let score_settings = |offset| {
            let seed = self.first_seed.wrapping_add(offset);
            let features = (settings.iter())
                .map(|(key, distribution)| hash_setting(key, &distribution.sample(seed, key)));
            (weights.compute_score(features), seed)
        };
        let mut plans = Vec::new();
        for plan_index in 0..self.plan_count {
            let offsets = plan_index * self.seeds_per_plan..(plan_index + 1) * self.seeds_per_plan;
            let seed = choose_weighted(offsets.map(score_settings).collect(), random);
            let case = Case::generate(Arc::clone(scenario), seed)?;
            let features = list_fault_features(&case.plan.faults);
            plans.push((weights.compute_score(features), case));
        }
        let case = choose_weighted(plans, random);
        let features = list_features(&case);
        Ok((case, features))
    }
}

/// Lists the features of the faults and of the sampled settings of `case`.
pub(super) fn list_features(case: &Case) -> Vec<Feature> {
    let mut features = list_fault_features(&case.plan.faults);
    let keys = case.scenario.list_random_settings().map(|(key, _)| key);
    features.extend(keys.map(|key| hash_setting(key, &case.plan.settings[key])));
    features
}

/// Returns one of `items`, which must not be empty, in proportion to their positive scores.
fn choose_weighted<T>(items: Vec<(u64, T)>, random: &mut Random) -> T {
    let chosen = items.into_iter().reduce(|(total, chosen), (score, item)| {
        let is_replaced = random.below(total + score) < score;
        (total + score, if is_replaced { item } else { chosen })
    });
    chosen.expect("a selection has a seed").1
}

fn hash_setting(key: &str, value: &Value) -> Feature {
    Feature::Setting {
        key: Digest::of(key),
        value: Digest::of(value),
    }
}

/// Lists the kinds that are absent, and each kind that occurs with each of its triggers.
fn list_fault_features(faults: &[Fault]) -> Vec<Feature> {
    let is_absent = |(_, kind): &&(&str, FaultKind)| faults.iter().all(|it| it.kind() != *kind);
    let absent = FaultKind::ALL
        .iter()
        .filter(is_absent)
        .map(|(name, _)| Digest::of(name));
    let present = faults.iter().map(|fault| {
        let probe = fault.trigger.as_ref().map_or("", |it| &it.probe);
        Digest::of(&(fault.kind().name(), probe, fault.is_permanent))
    });
    let mut features = Vec::from_iter(absent.chain(present).map(Feature::Fault));
    features.sort_unstable();
    features.dedup();
    features
}

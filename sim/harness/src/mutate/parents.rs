//! The runs of one scenario that reached the mutation site, and the choice of one to vary.
//!
//! A run that reaches the site and passes has some of the conditions of a catch. A variation keeps
//! those, and samples the others again.

use std::collections::BTreeMap;
use std::sync::Arc;

use seedfall_contract::{Time, micros};
use seedfall_kernel::Random;

use crate::runner::{ClusterSize, SETUP_COST_EVENTS};
use crate::variation::MAX_VARIATION_COUNT;
use crate::{Anchor, Case, Error, RunResult};

/// The number of runs that are kept. A new one replaces a random one.
const MAX_PARENT_COUNT: usize = 128;
/// A choice takes the best of this many random candidates.
const TOURNAMENT_SIZE: usize = 8;
/// Each anchor lengthens the run, so a plan has at most this many in a row.
const MAX_ANCHOR_COUNT: usize = 3;
/// A probe is rare in a run with at most this many hits after the site was first reached.
const MAX_RARE_HIT_COUNT: usize = 24;
/// A probe hit follows a hit of the site if it is at most this many fault intervals later.
const MAX_PAIR_INTERVAL_COUNT: u64 = 4;

/// A hit of the site, followed by a hit of a rare probe.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HitPair {
    probe_index: u32,
    is_same_node: bool,
    /// Whether less than half a fault interval lies between the hits.
    is_immediate: bool,
}

/// What a run offers to later ones.
#[derive(Default)]
pub(super) struct RunCoverage {
    /// The hits of the site, per 2^30 events.
    hit_rate: u64,
    /// The hits of the site that a variation can use.
    site_anchors: Vec<Anchor>,
    /// The first such occurrence of each pair, by its second hit.
    pair_anchors: BTreeMap<HitPair, Anchor>,
}

impl RunCoverage {
    pub fn collect(case: &Case, run: &RunResult) -> Result<RunCoverage, Error> {
        let mut coverage = RunCoverage {
            hit_rate: (run.mutation_hit_count << 30) / (run.event_count + SETUP_COST_EVENTS),
            ..RunCoverage::default()
        };
        let anchors = case.variations.iter().rev().map_while(|it| it.anchor);
        if run.hit_log.is_empty() || anchors.clone().count() >= MAX_ANCHOR_COUNT {
            return Ok(coverage);
        }
        let model = case.scenario.configure_model(&case.plan.settings)?;
        let Some(context) = case.scenario.get_anchor_context(&model) else {
            return Ok(coverage);
        };
        // The parent already offered the hits up to its anchor.
        let shared_until: Option<Time> = anchors.map(|it| it.time).max();
        let (cluster, interval) = (ClusterSize::of_model(&model), micros(context.interval));
        let mut hit_counts = vec![0; run.probe_hits.len()];
        (run.hit_log.iter().filter_map(|it| it.probe_index))
            .for_each(|index| hit_counts[index as usize] += 1);
        let mut last_site_hit = None;
        for hit in &run.hit_log {
            let (time, node) = (hit.time, hit.node);
            let anchor = Anchor { time, node };
            let is_usable = Some(time) > shared_until && cluster.contains_anchor(anchor);
            let Some(probe_index) = hit.probe_index else {
                last_site_hit = Some(anchor);
                coverage.site_anchors.extend(is_usable.then_some(anchor));
                continue;
            };
            if let Some(site_hit) = last_site_hit
                && let delay = micros(time - site_hit.time)
                && is_usable
                && delay <= interval * MAX_PAIR_INTERVAL_COUNT
                && hit_counts[probe_index as usize] <= MAX_RARE_HIT_COUNT
            {
                let pair = HitPair {
                    probe_index,
                    is_same_node: node == site_hit.node,
                    is_immediate: delay < interval / 2,
                };
                coverage.pair_anchors.entry(pair).or_insert(anchor);
            }
        }
        Ok(coverage)
    }
}

struct Parent {
    case: Arc<Case>,
    hit_rate: u64,
    site_anchors: Vec<Anchor>,
    child_count: u64,
}

/// The latest run that had a pair.
struct PairParent {
    case: Arc<Case>,
    anchor: Anchor,
    /// The number of runs that had the pair, or that were varied at it.
    use_count: u64,
}

#[derive(Default)]
pub(super) struct ParentPool {
    parents: Vec<Parent>,
    pair_parents: BTreeMap<HitPair, PairParent>,
}

impl ParentPool {
    pub fn is_empty(&self) -> bool {
        self.parents.is_empty()
    }

    /// Keeps `case` if its run reached the site.
    pub fn add_run(&mut self, case: &Arc<Case>, coverage: RunCoverage, random: &mut Random) {
        if coverage.hit_rate == 0 || case.variations.len() >= MAX_VARIATION_COUNT {
            return;
        }
        for (pair, anchor) in coverage.pair_anchors {
            let use_count = self.pair_parents.get(&pair).map_or(0, |it| it.use_count);
            let parent = PairParent {
                case: Arc::clone(case),
                anchor,
                use_count: use_count + 1,
            };
            self.pair_parents.insert(pair, parent);
        }
        if self.parents.len() == MAX_PARENT_COUNT {
            (self.parents).swap_remove(random.below(MAX_PARENT_COUNT as u64) as usize);
        }
        self.parents.push(Parent {
            case: Arc::clone(case),
            hit_rate: coverage.hit_rate,
            site_anchors: coverage.site_anchors,
            child_count: 0,
        });
    }

    /// Returns a case to vary, and the anchor of the variation. The pool must not be empty.
    pub fn choose_parent(&mut self, random: &mut Random) -> (Arc<Case>, Option<Anchor>) {
        // Of nine variations, two begin at a pair, three at the site, and four have no anchor.
        let choice = random.below(9);
        if choice < 2
            && let Some(pair) = self.choose_rare_pair(random)
        {
            pair.use_count += 1;
            return (Arc::clone(&pair.case), Some(pair.anchor));
        }
        // The rate alone would concentrate the search on one way of reaching the site.
        let uses_hit_rate = random.one_in(2);
        let indexes = (0..TOURNAMENT_SIZE).map(|_| random.below(self.parents.len() as u64));
        let best_index = indexes.max_by_key(|index| {
            let parent = &self.parents[*index as usize];
            let score = match uses_hit_rate {
                true => parent.hit_rate,
                false => u64::MAX,
            };
            score / (parent.child_count + 1)
        });
        let parent = &mut self.parents[best_index.unwrap_or_default() as usize];
        parent.child_count += 1;
        let has_anchor = choice < 5 && !parent.site_anchors.is_empty();
        let anchor = has_anchor.then(|| *random.pick(&parent.site_anchors));
        (Arc::clone(&parent.case), anchor)
    }

    /// Returns one of the least used pairs.
    fn choose_rare_pair(&mut self, random: &mut Random) -> Option<&mut PairParent> {
        let pairs = self.pair_parents.values_mut();
        pairs.min_by_key(|it| it.use_count * random.between(1..=4))
    }
}

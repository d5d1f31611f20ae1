//! The choices that a seed makes in one run.

use seedfall_kernel::Random;

/// The maximum of the mean number of engine steps for which a session keeps running. Short slices
/// find races that need many switches, and long ones those in which one session must stay paused.
const MAX_MEAN_SLICE: u64 = 48;
/// The same, in the spec's steps.
const MAX_MEAN_WHOLE_STEP_SLICE: u64 = 3;
/// On the model, one seed in this many interleaves whole steps, so that a race that needs nothing
/// finer is reported as a permutation.
const WHOLE_STEP_PERIOD: u64 = 4;

pub struct Scheduler {
    pub random: Random,
    /// An index into `Scripts::alternatives`.
    pub alternative: usize,
    /// Sessions switch only between the spec's steps, and where one blocks.
    pub uses_whole_steps: bool,
    mean_slice: u64,
    pub current: Option<usize>,
}

impl Scheduler {
    pub fn new(seed: u64, alternative_count: usize, can_preempt: bool) -> Scheduler {
        let mut random = Random::new(seed, "sql-race", 0);
        let alternative = random.below(alternative_count as u64) as usize;
        let uses_whole_steps = random.one_in(WHOLE_STEP_PERIOD) || !can_preempt;
        let max_mean_slice = if uses_whole_steps {
            MAX_MEAN_WHOLE_STEP_SLICE
        } else {
            MAX_MEAN_SLICE
        };
        Scheduler {
            mean_slice: random.magnitude(1..=max_mean_slice),
            random,
            alternative,
            uses_whole_steps,
            current: None,
        }
    }

    /// Picks one of the `runnable` sessions, of which there is at least one.
    pub fn pick_session(&mut self, runnable: &[usize]) -> usize {
        let current = self.current.filter(|it| runnable.contains(it));
        let kept = current.filter(|_| !self.random.one_in(self.mean_slice));
        *(self.current).insert(kept.unwrap_or_else(|| *self.random.pick(runnable)))
    }
}

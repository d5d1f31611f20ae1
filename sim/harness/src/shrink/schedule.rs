//! The passes that replace a sampled schedule with defaults and the few choices that matter.
//!
//! They do not change how often the plan fails under other schedule seeds, so a candidate needs to
//! fail only once.

use std::time::Duration;

use seedfall_contract::micros;
use seedfall_kernel::schedule::{Choice, ChoiceKind, Choices};

use super::chunks::remove_chunks;
use super::edits::round_duration;
use super::shrinker::Shrinker;
use crate::Plan;

/// The number of schedule seeds that are tried with no override at all.
const DEFAULT_SCHEDULE_ATTEMPTS: u64 = 8;
/// A pin with more overrides than this would be unreadable, so it keeps its sampled schedule.
const MAX_OVERRIDES: usize = 256;

fn with_overrides(plan: &Plan, overrides: Vec<Choice>) -> Plan {
    Plan {
        choices: Choices {
            uses_defaults: true,
            overrides,
        },
        ..plan.clone()
    }
}

fn try_plan(shrinker: &mut Shrinker, plan: Plan) -> bool {
    let run = shrinker.reproduce(&plan, 2 * shrinker.get_event_limit());
    run.is_some_and(|run| shrinker.accept(plan, run))
}

/// Gives every choice its default, except those that the failure needs.
pub fn reduce_schedule(shrinker: &mut Shrinker) {
    let mut plain = with_overrides(&shrinker.best.plan, Vec::new());
    for _ in 0..DEFAULT_SCHEDULE_ATTEMPTS {
        if try_plan(shrinker, plain.clone()) {
            return;
        }
        plain.schedule_seed = plain.schedule_seed.wrapping_add(1);
    }
    remove_overrides(shrinker);
}

/// Lists the best run's choices that differ from their defaults, and removes as many as possible.
pub fn remove_overrides(shrinker: &mut Shrinker) {
    let recorded = shrinker.record_choices().into_iter();
    let mut kept = Vec::from_iter(recorded.filter(|it| !it.is_default).map(|it| it.choice));
    let base = with_overrides(&shrinker.best.plan, Vec::new());
    let try_keeping = |shrinker: &mut Shrinker, kept: &mut Vec<Choice>, subset: Vec<Choice>| {
        let plan = with_overrides(&base, subset);
        let is_reproduced = plan.choices.overrides.len() < kept.len()
            && !shrinker.is_exhausted()
            && (shrinker.reproduce(&plan, 2 * shrinker.get_event_limit())).is_some();
        if is_reproduced {
            *kept = plan.choices.overrides;
        }
    };
    // Most kinds of choice are irrelevant as a whole, and so are most subjects.
    let by_kind: fn(&Choice) -> (ChoiceKind, String) = |it| (it.kind, String::new());
    for get_group in [by_kind, |it| (it.kind, it.subject.to_string())] {
        let mut groups = Vec::from_iter(kept.iter().map(get_group));
        groups.sort_unstable();
        groups.dedup();
        for group in groups {
            let others = kept.iter().filter(|it| get_group(it) != group);
            let others = others.cloned().collect();
            try_keeping(shrinker, &mut kept, others);
        }
    }
    // Removing one choice can make another unnecessary.
    let mut previous_count = usize::MAX;
    while kept.len() < previous_count {
        previous_count = kept.len();
        remove_chunks(shrinker, kept.len(), |shrinker, chunk| {
            let others = [&kept[..chunk.start], &kept[chunk.end..]].concat();
            try_keeping(shrinker, &mut kept, others);
            kept.len()
        });
    }
    if kept.len() <= MAX_OVERRIDES {
        try_plan(shrinker, with_overrides(&base, kept));
    }
}

/// Rounds each overridden duration down to two significant digits.
pub fn round_choices(shrinker: &mut Shrinker) {
    for index in 0..shrinker.best.plan.choices.overrides.len() {
        let mut plan = shrinker.clone_plan();
        let choice = &mut plan.choices.overrides[index];
        let rounded = micros(round_duration(Duration::from_micros(choice.value)));
        if choice.kind.is_duration() && rounded < choice.value && !shrinker.is_exhausted() {
            choice.value = rounded;
            try_plan(shrinker, plan);
        }
    }
}

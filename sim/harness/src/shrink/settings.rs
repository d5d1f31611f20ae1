//! The passes that simplify settings, using only their schema.
//!
//! A setting can make a correct system fail: a short timeout starves it, and a single replica loses
//! data. A passing control run rules that out. Without one, settings keep to values that the
//! scenario samples, except that a safety violation may lose jitter and nodes. The settings of
//! checkers, `patience` and `event_budget` never change.

use seedfall_contract::text::duration;
use seedfall_contract::{Domain, Setting, Value};

use super::edits;
use super::shrinker::Shrinker;
use crate::{EVENT_BUDGET, PROGRESS, Plan};

/// The settings of hardware randomness, and the values that disable it.
const NO_JITTER: [(&str, &str); 6] = [
    ("network.tail_chance", "0%"),
    ("network.jitter", "0s"),
    ("network.spread", "0s"),
    ("disk.jitter", "0%"),
    ("clock.drift", "0%"),
    ("clock.offset", "0s"),
];
const MAX_NEIGHBOURS_PER_SETTING: usize = 4;

type Change = (String, Value);

/// Whether `key = value` disables a source of hardware randomness.
pub fn disables_jitter(key: &str, value: &Value) -> bool {
    NO_JITTER.contains(&(key, value.as_text().unwrap_or_default()))
}

/// Lists the settings of the hardware, the workload and the system, with their values. Text such as
/// SQL is the code under test, and so is whatever the mutation changes, so both are left out.
fn list_adjustable(Shrinker { scenario, best, .. }: &Shrinker) -> Vec<(Setting, Value)> {
    let tables = [
        "network",
        "disk",
        "clock",
        "workload",
        scenario.model.system,
    ];
    let mutated = scenario
        .get_mutated_settings(best.plan.mutation.as_deref())
        .expect("the best plan has run");
    let schema = scenario
        .resolve_schema(&best.plan.settings)
        .expect("the best plan has run");
    let mut settings = schema.resolve_values(&best.plan.settings);
    settings.retain(|(Setting { key, domain, .. }, _)| {
        let is_in_table = key
            .split_once('.')
            .is_some_and(|(table, _)| tables.contains(&table));
        is_in_table && *domain != Domain::Text && !mutated.contains_key(key)
    });
    settings
}

fn is_liveness_failure(shrinker: &Shrinker) -> bool {
    [PROGRESS, EVENT_BUDGET].contains(&shrinker.best.failure.checker)
}

/// Whether a failure under `key = value` is still a bug of the system.
fn is_allowed(shrinker: &Shrinker, key: &str, value: &Value) -> bool {
    shrinker.has_control() || shrinker.scenario.can_sample(key, value)
}

fn apply_changes(shrinker: &Shrinker, changes: &[Change]) -> Plan {
    let mut plan = shrinker.clone_plan();
    plan.settings.extend(changes.iter().cloned());
    plan
}

/// Tries all of `changes` together, and bisects them if that is rejected.
fn try_changes(shrinker: &mut Shrinker, changes: &[Change]) {
    if !changes.is_empty()
        && !shrinker.try_candidate(apply_changes(shrinker, changes))
        && changes.len() > 1
    {
        let (first, second) = changes.split_at(changes.len() / 2);
        try_changes(shrinker, first);
        try_changes(shrinker, second);
    }
}

pub fn disable_jitter(shrinker: &mut Shrinker) {
    let changes: Vec<Change> = (NO_JITTER.iter())
        .map(|(key, zero)| ((*key).to_owned(), (*zero).into()))
        .filter(|(key, zero)| shrinker.best.plan.settings.get(key) != Some(zero))
        .filter(|(key, zero)| is_allowed(shrinker, key, zero) || !is_liveness_failure(shrinker))
        .collect();
    try_changes(shrinker, &changes);
}

/// Resets flags, choices and durations to their defaults.
pub fn reset_to_defaults(shrinker: &mut Shrinker) {
    let changes: Vec<Change> = (list_adjustable(shrinker).into_iter())
        .filter(|(setting, _)| !matches!(setting.domain, Domain::Integer(_)))
        .filter(|(setting, value)| {
            *value != setting.default && !disables_jitter(&setting.key, value)
        })
        .map(|(setting, _)| (setting.key, setting.default))
        .filter(|(key, default)| is_allowed(shrinker, key, default))
        .collect();
    try_changes(shrinker, &changes);
}

/// Reduces each integer that gives fewer nodes or keys, or a shorter run. Resets the others.
pub fn reduce_integers(shrinker: &mut Shrinker) {
    for (setting, value) in list_adjustable(shrinker) {
        let (Domain::Integer(range), Some(current)) = (&setting.domain, value.as_int()) else {
            continue;
        };
        let min = *range.start();
        let mut candidates: Vec<_> = (0..3).map(|offset| min.saturating_add(offset)).collect();
        candidates.extend([min.midpoint(current), current.saturating_sub(1)]);
        candidates.retain(|candidate| (min..current).contains(candidate));
        candidates.sort_unstable();
        candidates.dedup();
        let is_reduced = candidates
            .iter()
            .any(|it| try_integer(shrinker, &setting.key, *it));
        if !is_reduced
            && value != setting.default
            && is_allowed(shrinker, &setting.key, &setting.default)
        {
            let plan = apply_changes(shrinker, &[(setting.key, setting.default)]);
            if has_same_cluster(shrinker, &plan) {
                shrinker.try_candidate_within(plan, shrinker.best.event_count);
            }
        }
    }
}

fn has_same_cluster(shrinker: &Shrinker, plan: &Plan) -> bool {
    shrinker.get_cluster_size(plan) == shrinker.get_cluster_size(&shrinker.best.plan)
}

fn try_integer(shrinker: &mut Shrinker, key: &str, number: i64) -> bool {
    let mut plan = apply_changes(shrinker, &[(key.to_owned(), number.into())]);
    let [Some(old), Some(new)] =
        [&shrinker.best.plan, &plan].map(|it| shrinker.get_cluster_size(it))
    else {
        return false;
    };
    let is_sampled = shrinker.scenario.can_sample(key, &number.into());
    if new == old {
        return is_sampled
            && shrinker.try_candidate_within(plan, shrinker.best.event_count * 9 / 10);
    }
    let keeps_servers = |min_count: u16| new.server_count >= old.server_count.min(min_count);
    let is_safe = !is_liveness_failure(shrinker) && keeps_servers(3);
    edits::remap_nodes(&mut plan, new);
    // A single server sends no replication messages, so its trace would not explain the original.
    (shrinker.has_control() || is_sampled || is_safe)
        && keeps_servers(2)
        && new.fits_within(old)
        && shrinker.try_candidate(plan)
}

/// Lists plans with one setting changed to another value that the scenario samples. With a control
/// run, non-default durations are also shortened, which may make a rare event happen sooner.
pub fn list_setting_neighbours(shrinker: &Shrinker) -> Vec<Plan> {
    let mut plans = Vec::new();
    for (Setting { key, default, .. }, current) in list_adjustable(shrinker) {
        let distribution = shrinker.scenario.get_distribution(&key);
        let mut values = distribution
            .map(|it| it.list_boundary_values())
            .unwrap_or_default();
        if let Some(length) = current
            .as_text()
            .and_then(|text| duration::parse(text).ok())
            && !length.is_zero()
            && current != default
            && shrinker.has_control()
        {
            values.extend(
                [3, 10].map(|it| duration::format(edits::round_duration(length / it)).into()),
            );
        }
        values.push(default);
        values.sort_unstable();
        values.dedup();
        values.retain(|value| *value != current && is_allowed(shrinker, &key, value));
        let values = values.into_iter().take(MAX_NEIGHBOURS_PER_SETTING);
        plans.extend(values.map(|value| apply_changes(shrinker, &[(key.clone(), value)])));
    }
    plans.retain(|plan| has_same_cluster(shrinker, plan));
    plans
}

/// Resets each setting whose value does not change the run's digest.
pub fn reset_unused_settings(shrinker: &mut Shrinker) {
    for (Setting { key, default, .. }, value) in list_adjustable(shrinker) {
        if value == default || !is_allowed(shrinker, &key, &default) || shrinker.is_exhausted() {
            continue;
        }
        let plan = apply_changes(shrinker, &[(key, default)]);
        let run = shrinker.reproduce(&plan, shrinker.get_event_limit());
        if run.is_some_and(|run| run.digest == shrinker.best.digest) {
            shrinker.try_candidate(plan);
        }
    }
}

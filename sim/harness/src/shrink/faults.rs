//! The passes that edit single faults, to simplify them or to raise the reproduction rate.
//!
//! A generated fault often hit its window by chance. Triggering it by the preceding probe, or
//! targeting the leader in place of a node number, hits that window again when the timing changes.

use std::time::Duration;

use seedfall_contract::{Ratio, Time};

use super::edits::{round_duration, set_duration};
use super::injections::{Injection, record_injections, to_timed_fault, to_triggered_fault};
use super::passes::get_fault_phase_end;
use super::settings;
use super::shrinker::{SAMPLE_SIZE, Shrinker, TARGET_REPRODUCTIONS};
use crate::Plan;
use crate::faults::{DiskState, Fault, FaultAction, LinkEffect, LinkFault, Target, Trigger};

/// The number of probes before an injection that are tried as its trigger.
const MAX_TRIGGER_CANDIDATES: usize = 4;
/// Tracing is slow, so a longer run is not traced.
const MAX_TRACED_EVENTS: u64 = 50_000;
/// Durations and delays are not shortened below this.
const MIN_DURATION: Duration = Duration::from_millis(20);

/// Applies each of `edits` to a copy of `fault`, and returns the copies that changed.
fn apply_each(fault: &Fault, edits: &[fn(&mut Fault)]) -> Vec<Fault> {
    let copies = edits.iter().map(|edit| {
        let mut copy = fault.clone();
        edit(&mut copy);
        copy
    });
    copies.filter(|copy| copy != fault).collect()
}

fn edit_trigger(fault: &mut Fault, edit: fn(&mut Trigger)) {
    fault.trigger.iter_mut().for_each(edit);
}

fn edit_link(fault: &mut Fault, edit: fn(&mut LinkFault)) {
    fault.link_mut().into_iter().for_each(edit);
}

fn edit_delay(fault: &mut Fault, edit: fn(Duration) -> Duration) {
    fault
        .delay_mut()
        .into_iter()
        .for_each(|delay| *delay = edit(*delay));
}

fn halve(length: Duration) -> Duration {
    if length > MIN_DURATION {
        round_duration(length / 2)
    } else {
        length
    }
}

/// Keeps one target, because an empty list of peers means every node.
fn remove_last_target(targets: &mut Vec<Target>) {
    targets.truncate(targets.len().max(2) - 1);
}

fn list_simpler_faults(fault: &Fault) -> Vec<Fault> {
    apply_each(
        fault,
        &[
            |it| edit_trigger(it, |trigger| trigger.times = 1),
            |it| edit_trigger(it, |trigger| trigger.times = trigger.times.div_ceil(2)),
            |it| edit_trigger(it, |trigger| trigger.steps = 0),
            |it| edit_trigger(it, |trigger| trigger.delay = Duration::ZERO),
            |it| it.is_permanent = false,
            |it| edit_link(it, |link| link.probability = Ratio::ALL),
            |it| remove_last_target(&mut it.targets),
            |it| edit_link(it, |link| remove_last_target(&mut link.peers)),
            |it| {
                if let FaultAction::PowerLoss(_) = it.action {
                    it.action = FaultAction::Crash;
                }
            },
            |it| {
                if let FaultAction::PowerLoss(state @ (DiskState::Random | DiskState::Partial(_))) =
                    &mut it.action
                {
                    *state = DiskState::Lost;
                }
            },
            |it| edit_trigger(it, |trigger| trigger.skip /= 2),
            |it| it.duration = halve(halve(it.duration)),
            |it| it.duration = halve(it.duration),
            |it| edit_delay(it, halve),
        ],
    )
}

/// Lists the variants of `fault` that may reproduce the failure more often.
fn list_fault_neighbours(fault: &Fault, injection: Option<&Injection>) -> Vec<Fault> {
    let mut neighbours = apply_each(
        fault,
        &[
            |it| edit_link(it, |link| link.probability = Ratio::ALL),
            |it| it.duration *= 2,
            |it| it.duration = round_duration(it.duration * 2 / 3),
            |it| edit_delay(it, |delay| delay * 2),
            |it| edit_delay(it, |delay| (delay / 2).min(round_duration(delay / 2))),
            |it| {
                edit_trigger(it, |trigger| {
                    trigger.times = trigger.times.saturating_mul(3).min(12)
                })
            },
            |it| {
                it.at = if it.trigger.is_some() {
                    Time::ZERO
                } else {
                    it.at
                }
            },
            |it| edit_link(it, |link| link.peers.clear()),
            |it| it.duration *= 5,
            |it| edit_link(it, |link| link.is_outbound = false),
            |it| {
                if let Some(link) = it
                    .link_mut()
                    .filter(|it| it.effect == LinkEffect::OneWayPartition)
                {
                    link.effect = LinkEffect::Partition;
                }
            },
        ],
    );
    let Some(injection) = injection else {
        return neighbours;
    };
    let hits = || injection.recent_hits.iter();
    let own_probe = hits().filter(|hit| {
        fault
            .trigger
            .as_ref()
            .is_some_and(|it| it.probe == hit.probe)
    });
    let on_targets = hits().filter(|hit| injection.nodes.contains(&hit.node));
    let triggers = own_probe
        .chain(hits().take(MAX_TRIGGER_CANDIDATES))
        .chain(on_targets.skip(1).take(MAX_TRIGGER_CANDIDATES));
    neighbours.extend(triggers.map(|hit| to_triggered_fault(fault, injection, *hit)));
    let led_groups = (0..)
        .zip(&injection.leaders)
        .filter(|(_, leader)| injection.nodes == [**leader]);
    neighbours.extend(led_groups.take(2).map(|(group, _)| Fault {
        targets: vec![Target::Leader(group)],
        ..fault.clone()
    }));
    neighbours.push(to_timed_fault(fault, injection));
    neighbours
}

fn replace_fault(shrinker: &Shrinker, index: usize, fault: Fault) -> Plan {
    let mut plan = shrinker.clone_plan();
    plan.faults[index] = fault;
    plan
}

pub fn simplify_faults(shrinker: &mut Shrinker) {
    for index in (0..shrinker.best.plan.faults.len()).rev() {
        let mut rejected_count = 0;
        while let Some(fault) = shrinker.best.plan.faults.get(index)
            && let Some(simpler) = list_simpler_faults(fault).into_iter().nth(rejected_count)
        {
            let is_accepted = shrinker.try_candidate(replace_fault(shrinker, index, simpler));
            rejected_count += usize::from(!is_accepted);
        }
    }
}

/// Hill-climbs over neighbouring plans while the best plan rarely fails under other schedule seeds.
pub fn raise_reproduction_rate(shrinker: &mut Shrinker) {
    shrinker.measure_reproductions();
    let (mut neighbours, mut next_index, mut attempt_count) =
        (list_plan_neighbours(shrinker), 0, 0);
    // Neighbours get a few seeds each, round-robin, so that one good edit is found early.
    let attempts_per_neighbour = 2 + shrinker.retry_count as usize / 2;
    while shrinker.reproductions < TARGET_REPRODUCTIONS
        && attempt_count < neighbours.len() * attempts_per_neighbour
        && !shrinker.is_exhausted()
    {
        let mut plan = neighbours[next_index % neighbours.len()].clone();
        (next_index, attempt_count) = (next_index + 1, attempt_count + 1);
        let Some(run) =
            shrinker.reproduce_with_new_seeds(&mut plan, 3, 3 * shrinker.get_event_limit())
        else {
            continue;
        };
        let (old, new) = (
            shrinker.reproductions,
            shrinker.sample_rate(&plan, SAMPLE_SIZE, SAMPLE_SIZE).failed,
        );
        if new > (old * 3 / 2).max(old + u32::from(old > 0)) && shrinker.accept(plan, run) {
            shrinker.reproductions = new;
            (neighbours, attempt_count) = (list_plan_neighbours(shrinker), 0);
        }
    }
}

/// Lists plans that are no larger than the best one, and may fail more often.
fn list_plan_neighbours(shrinker: &mut Shrinker) -> Vec<Plan> {
    let (mut plans, mut injections) = (Vec::new(), Vec::new());
    if shrinker.reproductions >= TARGET_REPRODUCTIONS {
        return plans;
    }
    if shrinker.best.event_count <= MAX_TRACED_EVENTS
        && !shrinker.best.plan.faults.is_empty()
        && let Ok((run, recorded)) =
            record_injections(&shrinker.scenario, &shrinker.best.plan, &shrinker.heartbeat)
    {
        shrinker.add_cost(&run);
        injections = recorded;
    }
    for (index, fault) in shrinker.best.plan.faults.iter().enumerate() {
        let last_injection = injections.iter().rfind(|it| it.fault_index == index);
        for neighbour in list_fault_neighbours(fault, last_injection) {
            let plan = replace_fault(shrinker, index, neighbour);
            if plan != shrinker.best.plan && !plans.contains(&plan) {
                plans.push(plan);
            }
        }
    }
    for factor in [2, 5] {
        let mut longer = shrinker.clone_plan();
        set_duration(
            &mut longer,
            get_fault_phase_end(shrinker).elapsed() * factor,
        );
        plans.push(longer);
    }
    plans.extend(settings::list_setting_neighbours(shrinker));
    plans
}

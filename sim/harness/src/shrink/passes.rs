//! The schedule of passes, and the passes that remove time, faults and operations.
//!
//! Early rounds retry each candidate under few schedule seeds, because runs are long and most edits
//! succeed. Later rounds retry more, because runs are short and the remaining edits are hard.

use std::time::Duration;

use seedfall_contract::{Time, Value};

use super::chunks::remove_chunks;
use super::edits::{self, PlanSize, get_steps, get_steps_mut};
use super::shrinker::{
    MIN_REPRODUCTIONS, PASS_EVENT_BUDGET, SAMPLE_SIZE, Shrinker, TARGET_REPRODUCTIONS,
};
use super::{faults, schedule, settings};
use crate::Plan;

/// The number of new schedule seeds per candidate, in each round.
const RETRY_COUNTS: [u32; 7] = [1, 4, 10, 20, 20, 40, 40];
/// The limit on those once the plan reproduces often, and in the final passes.
const REDUCED_RETRY_COUNT: u32 = 8;
/// A plan with at most this many operations and faults needs no further round.
const TARGET_SIZE: usize = 6;
/// The fault phase is extended by this much, so that a fixed system, which may be slower, still
/// starts every operation.
const DURATION_SLACK: Duration = Duration::from_secs(2);

type Pass = fn(&mut Shrinker);

const EARLY_PASSES: [Pass; 8] = [
    truncate_fault_phase,
    settings::disable_jitter,
    |shrinker| remove_items(shrinker, |plan| &mut plan.faults),
    remove_time_spans,
    |shrinker| remove_items(shrinker, get_steps_mut),
    settings::reset_to_defaults,
    remove_clients,
    settings::reduce_integers,
];
/// These are skipped in the first round.
const LATE_PASSES: [Pass; 2] = [faults::simplify_faults, simplify_inputs];
const FINAL_PASSES: [Pass; 7] = [
    round_times,
    add_slack,
    settings::reset_unused_settings,
    schedule::reduce_schedule,
    remove_items_under_fixed_schedule,
    schedule::round_choices,
    measure_final_rate,
];

pub fn run_passes(shrinker: &mut Shrinker) {
    for (round, retry_count) in RETRY_COUNTS.into_iter().enumerate() {
        let (old_size, old_reproductions) =
            (PlanSize::of(&shrinker.best.plan), shrinker.reproductions);
        shrinker.retry_count = match old_reproductions >= TARGET_REPRODUCTIONS {
            true => retry_count.min(REDUCED_RETRY_COUNT),
            false => retry_count,
        };
        run_round(shrinker, round == 0);
        let size = PlanSize::of(&shrinker.best.plan);
        let reproductions = shrinker.reproductions.min(TARGET_REPRODUCTIONS);
        let meets_targets =
            size.count_items() <= TARGET_SIZE && reproductions == TARGET_REPRODUCTIONS;
        let has_converged = size == old_size && reproductions <= old_reproductions;
        if round >= 1 && meets_targets || round >= 3 && has_converged {
            break;
        }
    }
    shrinker.retry_count = shrinker.retry_count.min(REDUCED_RETRY_COUNT);
    FINAL_PASSES
        .into_iter()
        .for_each(|pass| shrinker.run_final_pass(pass));
    shrinker.publish_best();
}

fn run_round(shrinker: &mut Shrinker, is_first: bool) {
    for pass in EARLY_PASSES
        .iter()
        .chain(LATE_PASSES.iter().filter(|_| !is_first))
    {
        let old_digest = shrinker.best.digest;
        shrinker.run_pass(PASS_EVENT_BUDGET, pass);
        // A rate that rose by chance is recorded, so that the next pass must preserve it.
        let is_changed = shrinker.best.digest != old_digest;
        if is_changed && shrinker.reproductions < MIN_REPRODUCTIONS && !shrinker.is_plan_large() {
            shrinker.run_pass(PASS_EVENT_BUDGET, Shrinker::measure_reproductions);
        }
    }
    let factor = if is_first || shrinker.is_plan_large() {
        1
    } else {
        3
    };
    shrinker.run_pass(factor * PASS_EVENT_BUDGET, faults::raise_reproduction_rate);
}

pub fn get_fault_phase_end(shrinker: &Shrinker) -> Time {
    let cluster = shrinker.get_cluster_size(&shrinker.best.plan);
    cluster.map_or(Time::ZERO, |cluster| Time::ZERO + cluster.duration)
}

/// Ends the fault phase at the violation, and then as much earlier as possible.
fn truncate_fault_phase(shrinker: &mut Shrinker) {
    let try_end = |shrinker: &mut Shrinker, micros: u64| {
        let (mut plan, end) = (shrinker.clone_plan(), Time(micros.next_multiple_of(10_000)));
        edits::set_duration(&mut plan, end.elapsed());
        end < get_fault_phase_end(shrinker) && shrinker.try_candidate(plan)
    };
    if let Some(time) = shrinker.best.failure.violation.time {
        try_end(shrinker, time.0 + 1);
    }
    for eighths in [1, 4, 6] {
        while try_end(shrinker, get_fault_phase_end(shrinker).0 * eighths / 8) {}
    }
}

/// Removes halves, quarters and eighths of the fault phase.
fn remove_time_spans(shrinker: &mut Shrinker) {
    const MIN_SPAN_MICROS: u64 = 20_000;
    let total_micros = get_fault_phase_end(shrinker).0;
    for width in [2, 4, 8].map(|parts| (total_micros / parts).next_multiple_of(10_000)) {
        let mut start = 0;
        while let end = get_fault_phase_end(shrinker)
            && width >= MIN_SPAN_MICROS
            && start + width < end.0
            && !shrinker.is_exhausted()
        {
            let mut plan = shrinker.clone_plan();
            edits::remove_time_span(&mut plan, Time(start)..Time(start + width), end);
            start += if shrinker.try_candidate(plan) {
                0
            } else {
                width
            };
        }
    }
}

/// Removes as many items as possible from one list of the plan.
fn remove_items<T>(shrinker: &mut Shrinker, get_list: fn(&mut Plan) -> &mut Vec<T>) {
    let count_items = |shrinker: &Shrinker| get_list(&mut shrinker.clone_plan()).len();
    remove_chunks(shrinker, count_items(shrinker), |shrinker, chunk| {
        let mut plan = shrinker.clone_plan();
        get_list(&mut plan).drain(chunk);
        shrinker.try_candidate(plan);
        count_items(shrinker)
    });
}

/// Once choices have identities, removing an item no longer shifts the timing of the others, so
/// items can go that a rare failure needed only for its timing.
fn remove_items_under_fixed_schedule(shrinker: &mut Shrinker) {
    if shrinker.best.plan.choices.uses_defaults {
        let old_size = PlanSize::of(&shrinker.best.plan);
        shrinker.retry_count = 0;
        remove_items(shrinker, |plan| &mut plan.faults);
        remove_items(shrinker, get_steps_mut);
        if PlanSize::of(&shrinker.best.plan) != old_size {
            schedule::remove_overrides(shrinker);
        }
    }
}

/// Removes each client's operations, or else reassigns them to the first client.
fn remove_clients(shrinker: &mut Shrinker) {
    let clients = edits::list_active_clients(&shrinker.best.plan);
    for (index, &client) in clients.iter().enumerate().rev() {
        let (mut without, mut merged) = (shrinker.clone_plan(), shrinker.clone_plan());
        get_steps_mut(&mut without).retain(|step| step.client != client);
        if !shrinker.try_candidate(without) && index > 0 {
            edits::rename_nodes(
                &mut merged,
                |node| if node == client { clients[0] } else { node },
            );
            shrinker.try_candidate(merged);
        }
    }
}

/// Removes elements from each input that is a list of lists, such as a transaction's steps. The
/// workload may panic on the result, so the inputs of a crash are left alone.
fn simplify_inputs(shrinker: &mut Shrinker) {
    let list_elements = |shrinker: &Shrinker, step_index: usize| {
        let step = get_steps(&shrinker.best.plan).get(step_index);
        let elements = step
            .and_then(|it| it.request.input.as_list())
            .unwrap_or_default();
        let is_reducible = elements.len() > 1 && elements.iter().all(|it| it.as_list().is_some());
        if is_reducible {
            elements.to_vec()
        } else {
            Vec::new()
        }
    };
    if shrinker.best.failure.is_crash() {
        return;
    }
    for step_index in (0..get_steps(&shrinker.best.plan).len()).rev() {
        for index in (0..list_elements(shrinker, step_index).len()).rev() {
            let mut elements = list_elements(shrinker, step_index);
            if index < elements.len() {
                elements.remove(index);
                let mut plan = shrinker.clone_plan();
                get_steps_mut(&mut plan)[step_index].request.input = Value::list(elements);
                shrinker.try_candidate(plan);
            }
        }
    }
}

/// Rounds all times to the coarsest unit that keeps the failure.
fn round_times(shrinker: &mut Shrinker) {
    for unit_micros in [100_000, 10_000, 1_000] {
        let mut plan = shrinker.clone_plan();
        let round = |time: Time| Time((time.0 + unit_micros / 2) / unit_micros * unit_micros);
        let steps = get_steps_mut(&mut plan);
        steps.iter_mut().for_each(|step| step.at = round(step.at));
        steps.sort_by_key(|step| step.at);
        for fault in &mut plan.faults {
            (fault.at, fault.duration) = (round(fault.at), edits::round_duration(fault.duration));
        }
        plan.faults.sort_by_key(|fault| fault.at);
        if plan == shrinker.best.plan || shrinker.try_candidate(plan) {
            return;
        }
    }
}

fn add_slack(shrinker: &mut Shrinker) {
    if PlanSize::of(&shrinker.best.plan).count_items() == 0 {
        return;
    }
    let (mut plan, end) = (shrinker.clone_plan(), get_fault_phase_end(shrinker));
    for fault in &mut plan.faults {
        fault.duration = fault.duration.min(end - fault.at);
    }
    edits::set_duration(&mut plan, end.elapsed() + DURATION_SLACK);
    shrinker.try_candidate_within(plan, 8 * shrinker.get_event_limit());
}

fn measure_final_rate(shrinker: &mut Shrinker) {
    shrinker.best.reproduction_rate =
        shrinker.sample_rate(&shrinker.clone_plan(), 16, 10 * SAMPLE_SIZE);
}

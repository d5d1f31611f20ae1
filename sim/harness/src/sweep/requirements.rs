//! Decides whether a sweep without violations checked enough to pass.

use crate::text::{format_count, format_integer};
use crate::{PROGRESS, ScenarioReport, Termination, Totals};

/// Sets `unmet_requirements` and the verdict of each scenario. Required checkers, faults and probes are enforced
/// only if `is_whole_sweep`, which is false for one shard or one replay.
pub(super) fn check_requirements(
    scenarios: &mut [ScenarioReport],
    is_whole_sweep: bool,
    termination: Termination,
) {
    for index in 0..scenarios.len() {
        let scenario = &scenarios[index];
        let mut unmet = Vec::new();
        let belongs_to_other_shards = !is_whole_sweep && scenario.planned_seed_count == Some(0);
        let is_truncated = scenario.planned_seed_count != Some(scenario.totals.runs);
        if scenario.totals.failed > 0 || belongs_to_other_shards {
            // A failing run stops early, so its coverage means nothing.
        } else if let Some(coverage) = scenario.crash_points {
            if termination != Termination::Complete {
                let cases = format_count(scenario.totals.runs, "case");
                unmet.push(format!(
                    "the sweep stopped after {cases}, before its last crash point"
                ));
            } else if coverage.points == 0 {
                unmet.push("there was no crash point".to_owned());
            }
            unmet.extend(find_unchecked(scenario));
            if scenario.totals.known > 0 && scenario.totals.known >= scenario.totals.runs {
                unmet.push("every case had a known failure".to_owned());
            }
        } else if termination >= Termination::Interrupted && is_truncated {
            unmet.extend(scenario.first_unknown.iter().map(|it| it.reason.clone()));
            unmet.push(describe_interruption(scenario));
        } else if scenario.totals.runs == 0 {
            unmet.push("no seed ran".to_owned());
        } else if scenario.totals.known >= scenario.totals.runs {
            unmet.push(
                "every seed had a known failure, so no run was checked to its end".to_owned(),
            );
        } else {
            unmet = find_unchecked(scenario);
            let is_out_of_time = termination == Termination::OutOfTime && is_truncated;
            let suffix = match is_out_of_time {
                true => ", all that fit the budget",
                false => "",
            };
            if is_whole_sweep && scenario.has_enough_seeds() {
                let seeds = format_count(scenario.totals.runs, "seed");
                let missing = find_missing(scenario, &scenario.totals).into_iter();
                unmet.extend(missing.map(|it| format!("{it} in {seeds}{suffix}")));
            } else if is_whole_sweep && (scenario.require.per_system || is_out_of_time) {
                let same_system = scenarios.iter().filter(|it| it.system == scenario.system);
                let totals = Totals::sum(same_system.map(|it| &it.totals));
                let (seeds, system) = (format_count(totals.runs, "seed"), &scenario.system);
                if totals.failed == 0 {
                    let missing = find_missing(scenario, &totals).into_iter();
                    unmet.extend(
                        missing.map(|it| format!("{it} in {seeds} of system `{system}`{suffix}")),
                    );
                }
            }
        }
        scenarios[index].unmet_requirements = unmet;
        scenarios[index].verdict = scenarios[index].compute_verdict();
    }
}

fn describe_interruption(scenario: &ScenarioReport) -> String {
    let planned = scenario
        .planned_seed_count
        .map(|it| format!(" of {}", format_integer(it)));
    let seeds = format_count(scenario.totals.runs, "seed");
    format!(
        "the sweep stopped after {seeds}{}",
        planned.unwrap_or_default()
    )
}

fn has_checked_anything(totals: &Totals) -> bool {
    let mut checkers = totals.checked.iter();
    checkers.any(|(checker, checked)| checker != PROGRESS && checked.count > 0)
}

/// The conditions that apply at any number of seeds.
fn find_unchecked(scenario: &ScenarioReport) -> Vec<String> {
    let (totals, mut unmet) = (&scenario.totals, Vec::new());
    let seeds = format_count(totals.runs, scenario.get_run_unit());
    if let Some(unknown) = &scenario.first_unknown {
        unmet.push(unknown.reason.clone());
    } else if scenario.require.checkers.is_empty() {
        unmet.push("the scenario has no checker, so nothing was checked".to_owned());
    } else if totals.inconclusive > (totals.runs - totals.known) / 2 {
        let inconclusive = format_integer(totals.inconclusive);
        let known = (totals.known > 0).then(|| {
            format!(
                ", and {} with a known failure",
                format_integer(totals.known)
            )
        });
        unmet.push(format!(
            "{inconclusive} of {seeds} inconclusive{}",
            known.unwrap_or_default()
        ));
        unmet.extend(
            scenario
                .first_inconclusive
                .iter()
                .map(|it| it.reason.clone()),
        );
    }
    if let (Some(mutation), 0) = (&scenario.mutation, totals.mutation_hits) {
        unmet.push(format!("mutation {mutation} was never reached in {seeds}"));
    }
    let ineffective = scenario.script.iter().filter(|it| it.effects == 0);
    unmet.extend(ineffective.map(|it| format!("{} never took effect in {seeds}", it.fault)));
    unmet
}

/// The checkers, fault kinds and probes that `scenario` requires and `totals` lacks.
fn find_missing(scenario: &ScenarioReport, totals: &Totals) -> Vec<String> {
    let is_zero = |count: Option<&u64>| count.is_none_or(|count| *count == 0);
    let checkers = (scenario.require.checkers.iter())
        .filter(|name| is_zero(totals.checked.get(name.as_str()).map(|it| &it.count)))
        .filter(|_| has_checked_anything(totals))
        .map(|name| format!("checker {name} checked nothing"));
    let faults = (scenario.totals.faults.keys())
        .filter(|kind| is_zero(totals.faults.get(*kind)))
        .map(|kind| format!("fault {kind} never took effect"));
    let probes = (scenario.require.probes.iter())
        .filter(|name| is_zero(totals.probes.get(name.as_str())))
        .map(|name| format!("probe {name} was never hit"));
    checkers.chain(faults).chain(probes).collect()
}

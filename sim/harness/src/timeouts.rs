//! Detects a liveness failure that is caused by timeouts shorter than the simulated hardware allows.
//!
//! The test is experimental, so it needs no knowledge of the system: the plan must fail without
//! any fault or mutation, and pass once the network and the disks are faster.

use std::time::Duration;

use seedfall_contract::text::duration;
use seedfall_contract::{Domain, Setting, Value};

use crate::runner::{find_failure, new_run_options, run_plan};
use crate::{Case, EVENT_BUDGET, Error, Failure, Heartbeat, PROGRESS};

/// The settings that determine how long a message or a sync takes.
const HARDWARE_DELAYS: [&str; 5] = [
    "network.latency",
    "network.spread",
    "network.jitter",
    "network.tail",
    "disk.sync",
];
/// The factor by which an experiment shortens a hardware delay or lengthens a timeout.
const SCALE_FACTOR: u32 = 100;
/// An experiment must have the same result under this many schedule seeds.
const TRIAL_COUNT: u64 = 3;

/// Returns a note for the failure report if `failure` is explained by short timeouts.
pub(crate) fn diagnose_timeouts(
    Case { scenario, plan, .. }: &Case,
    failure: &Failure,
    heartbeat: &Heartbeat,
) -> Result<Option<String>, Error> {
    if ![PROGRESS, EVENT_BUDGET].contains(&failure.checker) {
        return Ok(None);
    }
    // A combination of settings that the system rejects counts as a different result.
    let always_ends_with = |changes: &[(String, Value)], expected: Option<&str>| {
        let mut plan = plan.clone();
        (plan.faults, plan.mutation) = (Vec::new(), None);
        plan.settings.extend(changes.iter().cloned());
        (0..TRIAL_COUNT).all(|_| {
            plan.resample_schedule(plan.schedule_seed.wrapping_add(1));
            run_plan(scenario, &plan, new_run_options(heartbeat)).is_ok_and(|run| {
                !run.is_cancelled && find_failure(scenario, &run).map(|it| it.checker) == expected
            })
        })
    };
    let settings = scenario
        .resolve_schema(&plan.settings)?
        .resolve_values(&plan.settings);
    let faster_hardware: Vec<_> = (settings.iter())
        .filter(|(setting, _)| HARDWARE_DELAYS.contains(&setting.key.as_str()))
        .filter_map(|(setting, value)| {
            let default = parse_duration(&setting.default)?;
            scale_duration(setting, value, |delay| default.min(delay / SCALE_FACTOR))
        })
        .collect();
    if !always_ends_with(&[], Some(failure.checker)) || !always_ends_with(&faster_hardware, None) {
        return Ok(None);
    }
    let system_table = format!("{}.", scenario.model.system);
    let short_timeouts: Vec<_> = (settings.iter())
        .filter(|(Setting { key, .. }, _)| key.starts_with(&system_table) || key == "patience")
        .filter_map(|(setting, value)| {
            let longer = scale_duration(setting, value, |timeout| timeout * SCALE_FACTOR)?;
            let current = value.as_text()?;
            always_ends_with(&[longer], None).then(|| format!("`{}` ({current})", setting.key))
        })
        .collect();
    let evidence = "the run fails without faults, and passes with a faster network and disk";
    Ok(Some(match short_timeouts.as_slice() {
        [] => format!("a timeout is probably shorter than the hardware allows: {evidence}"),
        keys => format!(
            "a timeout is shorter than the hardware allows: {evidence}, or with a longer {}",
            keys.join(" or ")
        ),
    }))
}

fn parse_duration(value: &Value) -> Option<Duration> {
    duration::parse(value.as_text()?).ok()
}

/// Applies `scale` to a duration setting, within its bounds. Returns `None` for any other setting.
fn scale_duration(
    setting: &Setting,
    value: &Value,
    scale: impl Fn(Duration) -> Duration,
) -> Option<(String, Value)> {
    let Domain::Duration(bounds) = &setting.domain else {
        return None;
    };
    let scaled = scale(parse_duration(value)?).clamp(*bounds.start(), *bounds.end());
    Some((setting.key.clone(), duration::format(scaled).into()))
}

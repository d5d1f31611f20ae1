//! The report of one seed or pin: its failure, or else its coverage.

use seedfall_kernel::probes::FILE_OPERATION;

use super::Commands;
use super::failure::{format_failure, format_image_command, indent_lines};
use super::format_title;
use super::sweep::{format_coverage, format_problems, format_totals};
use crate::text::{format_count, format_labelled, format_measurement};
use crate::{Case, Failure, PinStatus, Replay};

/// Formats the report of `replay`.
pub fn format_replay(replay: &Replay, commands: &Commands) -> String {
    let Replay { case, result, .. } = replay;
    let body = match &result.failure {
        Some(failure) if !result.has_diverged() => format_violation(replay, failure, commands),
        _ => format_run_details(replay),
    };
    format!(
        "{}: {}, {}\n{body}\n{}: {}\n",
        case.format_name(),
        format_count(result.operation_count, "operation"),
        format_count(case.plan.faults.len() as u64, "fault"),
        replay.get_status().name(),
        format_totals(&result.totals)
    )
}

/// Describes a pin that no longer behaves as it did when it was written.
fn describe_pin_status(replay: &Replay) -> Option<String> {
    let check = replay.pin_check.as_ref()?;
    let trials = format_count(check.trial_count.into(), "schedule seed");
    match &check.status {
        PinStatus::Fixed => Some(format!(
            "fixed:  it exercises the same plan, and fails under none of {trials}"
        )),
        PinStatus::Stale(reason) if replay.result.failure.is_some() => {
            Some(format!("stale:  {reason}"))
        }
        PinStatus::Reproduces | PinStatus::Fails(_) if check.trial_count > 1 => Some(format!(
            "moved:  the timing has changed; {} is the first of {trials} to fail",
            check.case.plan.schedule_seed
        )),
        _ => None,
    }
}

fn format_violation(replay: &Replay, failure: &Failure, commands: &Commands) -> String {
    let (
        Case {
            scenario,
            plan,
            pin_file,
            ..
        },
        reference,
    ) = (&replay.case, replay.case.to_reference());
    let mut footer = Vec::from_iter(describe_pin_status(replay));
    let mut settings = Default::default();
    // Without a run, reading the settings is what may have hung or panicked.
    if replay.run.is_some() {
        let shrink = commands
            .format_shrink(&reference, "pin.json".as_ref())
            .filter(|_| pin_file.is_none());
        footer.extend(shrink.map(|command| format!("shrink: {command}")));
        let schema = scenario.resolve_schema(&plan.settings);
        settings = schema
            .as_ref()
            .unwrap_or(&scenario.schema)
            .select_non_defaults(&plan.settings);
    }
    let operation_count = replay.result.totals.probes.get(FILE_OPERATION);
    let has_used_disk = operation_count.is_some_and(|count| *count > 0);
    footer.extend(format_image_command(
        &plan.faults,
        has_used_disk,
        &reference,
        commands,
    ));
    footer.push(format!("replay: {}", commands.format_replay(&reference)));
    format!(
        "\nFAILED {}: {}, seed {}\n{}",
        format_title(&scenario.name, plan.mutation.as_deref()),
        failure.format_title(),
        replay.case.get_derived_seed(),
        format_failure(failure, &replay.excerpt, &settings, footer)
    )
}

fn format_run_details(replay: &Replay) -> String {
    let Case {
        scenario,
        plan,
        pin_file,
        ..
    } = &replay.case;
    let sampled = (scenario
        .list_random_settings()
        .filter(|_| pin_file.is_none()))
    .map(|(key, _)| format!("{key}={}", plan.settings[key]));
    let metrics = (replay.result.metrics.iter())
        .map(|(name, value)| format!("{name} {}", format_measurement(*value)));
    [
        format_labelled("sampled", sampled),
        format_coverage(&replay.report),
        format_labelled("metrics", metrics),
        indent_lines(describe_pin_status(replay)),
        format_problems(&replay.report),
    ]
    .concat()
}

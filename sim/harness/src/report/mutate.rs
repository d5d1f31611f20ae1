//! The report of mutation testing: the baseline, a row per mutation, then each one's details.

use super::Commands;
use super::sweep::{format_backends, format_problems};
use crate::text::{format_count, format_headed_table, format_integer, format_labelled};
use crate::{MutateReport, MutationSearch, SearchOutcome, ShrunkFailure, Status};

const BLACK_BOX_NOTE: &str = "\
black box: only client-visible checkers ran, and a liveness failure counts as a catch.
  A panic, a hang or an exceeded event budget does not.\n";

/// Formats the report of `mutate`, with a table of the new `pins`.
pub fn format_mutate(report: &MutateReport, pins: &[ShrunkFailure]) -> String {
    let MutateReport {
        options,
        baseline,
        searches,
        ..
    } = report;
    let mut text = format!(
        "baseline without mutations: {} of {}, {} failed\n{}",
        format_count(baseline.totals.runs, "seed"),
        format_count(baseline.scenarios.len() as u64, "scenario"),
        format_integer(baseline.totals.failed),
        format_backends(&baseline.scenarios)
    );
    text.extend(options.black_box.then_some(BLACK_BOX_NOTE));
    // An inconclusive baseline matters only as a possible reason for a missed mutation.
    let is_relevant =
        |verdict| verdict > Status::Inconclusive || report.get_status() != Status::Pass;
    text.extend(
        baseline
            .scenarios
            .iter()
            .filter(|it| is_relevant(it.verdict))
            .map(format_problems),
    );

    let headings = [
        "mutation", "result", "checker", "scenario", "seeds", "reached", "CPU s",
    ];
    let mut sections = vec![
        text,
        format_headed_table(&headings, searches.iter().map(format_row)),
    ];
    sections.extend(
        searches
            .iter()
            .map(|search| format_details(search, &options.commands)),
    );
    let never_failed = report.list_never_failed_checkers();
    if options.mutations.is_empty() && !never_failed.is_empty() {
        sections.push(format!(
            "no mutation made these checkers fail:\n{}",
            format_labelled("", never_failed)
        ));
    }
    if !pins.is_empty() {
        let headings = ["new pin", "operations", "faults", "fails under"];
        sections.push(format_headed_table(
            &headings,
            pins.iter().map(format_pin_row),
        ));
    }
    sections.push(format!(
        "{}: caught {} of {} in {:.2} CPU s\n",
        report.get_status().name(),
        searches.iter().filter(|it| it.catch.is_some()).count(),
        format_count(searches.len() as u64, "mutation"),
        report.sum_cpu_time().as_secs_f64()
    ));
    sections.join("\n")
}

fn format_row(search: &MutationSearch) -> Vec<String> {
    let (catch, outcome) = (search.catch.as_ref(), search.get_outcome());
    let prefix = if outcome.to_status() == Status::Violation {
        "MISSED: "
    } else {
        ""
    };
    vec![
        search.entry.mutation.name.to_owned(),
        format!("{prefix}{}", outcome.name()),
        catch.map_or("-", |it| it.failure.checker).to_owned(),
        catch.map_or("-", |it| &it.case.scenario.name).to_owned(),
        format_integer(search.run_count),
        format_integer(search.reached_count),
        format!("{:.2}", search.cpu_time.as_secs_f64()),
    ]
}

fn format_pin_row(shrunk: &ShrunkFailure) -> Vec<String> {
    vec![
        shrunk
            .get_path()
            .map(|it| it.display().to_string())
            .unwrap_or_default(),
        shrunk.pin.operations.len().to_string(),
        shrunk.pin.faults.len().to_string(),
        shrunk.pin.reproduction_rate.to_string(),
    ]
}

fn format_details(search: &MutationSearch, commands: &Commands) -> String {
    let seeds = format_count(search.run_count, "seed");
    let details = match (&search.catch, search.get_outcome()) {
        (Some(catch), _) => format!(
            "{}\n{}  replay: {}",
            catch.failure.violation.summary,
            format_labelled(
                "also:",
                catch
                    .failed_checkers
                    .iter()
                    .filter(|it| **it != catch.failure.checker)
            ),
            commands.format_replay(&catch.case.to_reference())
        ),
        (_, SearchOutcome::OutOfTime) => format!("the time budget ended the search after {seeds}"),
        (_, SearchOutcome::NotRun) => format!(
            "no seed of a passing scenario of `{}` ran",
            search.entry.system
        ),
        _ if search.reached_count == 0 => format!("none of {seeds} reached the mutation site"),
        _ => format!(
            "{} of {seeds} reached the mutation site, and none caught it",
            format_integer(search.reached_count)
        ),
    };
    let mut text = format!("{}: {details}\n", search.entry.mutation.name);
    text.extend(
        search
            .skipped_scenario_errors
            .iter()
            .map(|it| format!("  skipped: {it}\n")),
    );
    if search.ignored_failure_count > 0 {
        text += &format!(
            "  {} had a failure that is not a catch\n",
            format_count(search.ignored_failure_count, "seed")
        );
    }
    text.extend(search.baseline_failure.iter().map(format_problems));
    text
}

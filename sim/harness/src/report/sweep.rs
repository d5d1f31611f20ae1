//! The report of a sweep: a table if it passed and its problems if not, then the totals.

use std::fmt;

use super::failure::indent_lines;
use crate::text::{format_count, format_headed_table, format_integer, format_labelled};
use crate::{
    CheckedCount, FailureGroup, KERNEL, KnownFailureCount, ScenarioReport, Shard, Status,
    SweepReport, Termination, Totals,
};

const MAX_LISTED_PROBES: usize = 5;

/// The level of detail of a sweep's report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verbosity {
    /// One row per scenario for a pass, and otherwise only the problems.
    Normal,
    /// Always the table, and the counts of each checker, fault kind and rare probe.
    Verbose,
}

/// One reason why a scenario did not pass.
pub struct Problem {
    /// One line with the scenario and the kind of problem.
    pub heading: String,
    /// The details and the replay command, indented.
    pub body: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.heading, self.body)
    }
}

/// Formats the report of a sweep or a merge.
pub fn format_sweep(report: &SweepReport, verbosity: Verbosity) -> String {
    let (scenarios, mut sections) = (&report.scenarios, Vec::new());
    if verbosity == Verbosity::Verbose {
        let coverage = scenarios
            .iter()
            .map(|it| format!("{}\n{}", it.format_title(), format_coverage(it)));
        sections.push(coverage.collect());
    } else {
        sections.push(format_backends(scenarios));
    }
    if verbosity == Verbosity::Verbose || report.verdict == Status::Pass {
        let headings = [
            "scenario",
            &format!("{}s", get_run_unit(report)),
            "inconclusive",
            "checks",
            "faults",
            "CPU s",
            "requirements",
        ];
        let rows = scenarios.iter().map(|it| format_row(report, it));
        sections.push(format_headed_table(&headings, rows));
    }
    sections.push(scenarios.iter().filter_map(format_crash_points).collect());
    sections.push(scenarios.iter().map(format_known_failures).collect());
    // An entry may match only in another shard.
    if report.shard == Shard::WHOLE {
        let format_entry = |entry| format!("UNMATCHED known failure: {entry}\n");
        sections.push(report.unmatched_entries.iter().map(format_entry).collect());
    }
    sections.extend(
        scenarios
            .iter()
            .flat_map(list_problems)
            .map(|it| it.to_string()),
    );
    if report.totals.runs == 0 && scenarios.iter().all(|it| it.unmet_requirements.is_empty()) {
        sections.push("There was no seed to run.\n".to_owned());
    }
    sections.extend(format_termination(report.termination).map(|text| format!("{text}\n")));
    sections.push(indent_lines(&report.error));
    sections.push(format_conclusion(report));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn get_run_unit(report: &SweepReport) -> &'static str {
    (report.scenarios.first()).map_or("seed", ScenarioReport::get_run_unit)
}

fn format_crash_points(scenario: &ScenarioReport) -> Option<String> {
    let coverage = scenario.crash_points?;
    Some(format!(
        "{}: {}, {} more in recoveries, {}\n",
        scenario.format_title(),
        format_count(coverage.points, "crash point"),
        format_integer(coverage.recovery_points),
        format_count(coverage.states, "distinct disk state")
    ))
}

fn format_row(report: &SweepReport, scenario: &ScenarioReport) -> Vec<String> {
    let totals = &scenario.totals;
    let planned_count = scenario
        .planned_seed_count
        .filter(|count| *count != totals.runs);
    let is_out_of_time = report.termination == Termination::OutOfTime
        && scenario.planned_seed_count != Some(totals.runs);
    let requirements = if scenario.verdict != Status::Pass {
        scenario.verdict.name().to_owned()
    } else if scenario.crash_points.is_some() {
        "every crash point".to_owned()
    } else if report.shard != Shard::WHOLE {
        "checked by merge".to_owned()
    } else if scenario.has_enough_seeds() {
        "met".to_owned()
    } else if scenario.require.per_system || is_out_of_time {
        "met per system".to_owned()
    } else {
        format!(
            "apply from {}",
            format_count(scenario.require.after_seeds, "seed")
        )
    };
    vec![
        scenario.format_title(),
        format_integer(totals.runs)
            + &planned_count
                .map(|it| format!(" of {}", format_integer(it)))
                .unwrap_or_default(),
        format_integer(totals.inconclusive),
        format_integer(
            totals
                .checked
                .values()
                .map(|it| it.count)
                .fold(0, u64::saturating_add),
        ),
        format_integer(totals.faults.values().copied().fold(0, u64::saturating_add)),
        format!("{:.2}", scenario.cpu_time.as_secs_f64()),
        requirements,
    ]
}

/// Formats each distinct back end other than the kernel, with what it does not support.
pub(super) fn format_backends<'a>(
    scenarios: impl IntoIterator<Item = &'a ScenarioReport>,
) -> String {
    let others = scenarios.into_iter().filter(|it| it.backend != KERNEL);
    let backends =
        std::collections::BTreeSet::from_iter(others.map(|it| (&it.backend, &it.unsupported)));
    let format_backend = |(name, unsupported)| {
        format_labelled("backend", [name]) + &format_labelled("lacks", unsupported)
    };
    backends.into_iter().map(format_backend).collect()
}

/// Formats the counts of a scenario's checkers, fault kinds and rarest probes.
pub fn format_coverage(scenario: &ScenarioReport) -> String {
    let totals = &scenario.totals;
    let has_failed = |checker: &str| {
        scenario
            .failure_groups
            .iter()
            .any(|it| it.checker == checker)
    };
    let checked =
        (totals.checked.iter()).map(|(checker, CheckedCount { count, unit })| match count {
            0 if has_failed(checker) => format!("{checker} failed"),
            0 => format!("{checker} nothing"),
            _ => format!("{checker} {} {unit}", format_integer(*count)),
        });
    let faults = (totals.faults.iter())
        .filter(|(_, count)| **count > 0 || totals.runs > 1)
        .map(|(kind, count)| format!("{kind} {}", format_integer(*count)));
    let mutation = (scenario.mutation.iter()).map(|name| {
        format!(
            "{name} reached {}",
            format_count(totals.mutation_hits, "time")
        )
    });
    [
        format_backends([scenario]),
        format_labelled("checked", checked),
        format_labelled("faults", faults),
        format_labelled("probes", list_rarest_probes(totals)),
        format_labelled("mutated", mutation),
    ]
    .concat()
}

/// A system may have a hundred probes, and the rarest show best how deep its runs went.
fn list_rarest_probes(totals: &Totals) -> Vec<String> {
    let mut hit: Vec<_> = totals
        .probes
        .iter()
        .filter(|(_, hits)| **hits > 0)
        .collect();
    hit.sort_by_key(|(_, hits)| **hits);
    let rarest = hit.iter().take(MAX_LISTED_PROBES);
    let mut items =
        Vec::from_iter(rarest.map(|(name, hits)| format!("{name} {}", format_integer(**hits))));
    if let Some(first) = items.first_mut() {
        *first = format!(
            "{} of {} hit; rarest: {first}",
            hit.len(),
            totals.probes.len()
        );
    }
    items
}

/// Formats the count and the first seed of each known failure that occurred.
pub fn format_known_failures(scenario: &ScenarioReport) -> String {
    let format_known = |known: &KnownFailureCount| {
        format!(
            "KNOWN {}: {}, in {}\n  replay: {}\n",
            scenario.format_title(),
            known.entry,
            format_count(known.count, scenario.get_run_unit()),
            known.replay
        )
    };
    scenario.known_failures.iter().map(format_known).collect()
}

/// Lists a scenario's failure groups, then its divergence, then its unmet requirements.
pub fn list_problems(scenario: &ScenarioReport) -> Vec<Problem> {
    let failures = scenario
        .failure_groups
        .iter()
        .map(|group| describe_failure_group(scenario, group));
    let unmet = (!scenario.unmet_requirements.is_empty()).then(|| Problem {
        heading: format!("INCONCLUSIVE {}", scenario.format_title()),
        body: indent_lines(&scenario.unmet_requirements),
    });
    failures
        .chain(describe_divergence(scenario))
        .chain(unmet)
        .collect()
}

/// Formats each problem of `scenario`, after an empty line.
pub(super) fn format_problems(scenario: &ScenarioReport) -> String {
    list_problems(scenario)
        .iter()
        .map(|problem| format!("\n{problem}"))
        .collect()
}

pub(super) fn describe_divergence(scenario: &ScenarioReport) -> Option<Problem> {
    let (divergence, totals) = (scenario.divergence.as_ref()?, &scenario.totals);
    let mut heading = format!(
        "NONDETERMINISM {}: two runs of seed {} differ",
        scenario.format_title(),
        divergence.seed
    );
    if totals.reruns > 1 {
        heading += &format!(
            " ({} of {} rerun)",
            format_integer(totals.diverged),
            format_count(totals.reruns, "seed")
        );
    }
    Some(Problem {
        heading,
        body: divergence.report.clone(),
    })
}

fn describe_failure_group(scenario: &ScenarioReport, group: &FailureGroup) -> Problem {
    let FailureGroup {
        checker,
        kind,
        seed,
        ..
    } = group;
    let mut heading = format!(
        "FAILED {}: {checker} ({kind}), seed {seed}",
        scenario.format_title()
    );
    if group.count > 1 && scenario.crash_points.is_some() {
        heading += &format!(", in {}", format_count(group.count, "case"));
    } else if group.count > 1 {
        let other_count = group.count - 1;
        let mut seeds = Vec::from_iter(group.next_seeds.iter().map(ToString::to_string));
        seeds.extend((other_count > seeds.len() as u64).then(|| "...".to_owned()));
        heading += &format!(
            " and {} more ({})",
            format_integer(other_count),
            seeds.join(", ")
        );
    }
    // A report of an earlier release has no signature.
    let known = (!group.signature.is_empty()).then(|| format!("known:  {}", group.signature));
    Problem {
        heading,
        body: group.report.clone() + &indent_lines(known),
    }
}

/// Formats the verdict and the totals, in two lines.
pub fn format_conclusion(report: &SweepReport) -> String {
    let shard = (report.shard != Shard::WHOLE).then(|| format!(" (shard {})", report.shard));
    let known = (!report.known_entries.is_empty())
        .then(|| format!(", {} known", format_integer(report.totals.known)));
    format!(
        "{}: {} of {}{}, {} failed{}, {} rerun, in {:.2} s ({:.2} CPU s)\n  {}\n",
        report.verdict.name(),
        format_count(report.totals.runs, get_run_unit(report)),
        format_count(report.scenarios.len() as u64, "scenario"),
        shard.unwrap_or_default(),
        format_integer(report.totals.failed),
        known.unwrap_or_default(),
        format_integer(report.totals.reruns),
        report.elapsed_time.as_secs_f64(),
        report.cpu_time.as_secs_f64(),
        format_totals(&report.totals)
    )
}

pub(super) fn format_totals(totals: &Totals) -> String {
    format!(
        "{} s simulated, {}, {}, digest {}",
        format_integer(totals.simulated_time.as_secs_f64().round() as u64),
        format_count(totals.events, "event"),
        format_count(totals.messages, "message"),
        totals.format_digest()
    )
}

/// Describes a termination that the sweep's options did not ask for.
pub fn format_termination(termination: Termination) -> Option<&'static str> {
    match termination {
        Termination::Complete | Termination::OutOfTime => None,
        Termination::Interrupted => {
            Some("The sweep was interrupted; these are the results so far.")
        }
        Termination::InvalidSettings => Some("The sweep stopped at a seed with invalid settings."),
        Termination::Hung => {
            Some("The sweep stopped at a hung run, whose thread cannot be terminated.")
        }
    }
}

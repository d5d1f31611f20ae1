//! Merges the reports of a sweep's shards into the report of the whole sweep.
//!
//! Every shard must be present exactly once, and all must belong to the same sweep and build.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::report::{MAX_LISTED_SEEDS, MAX_NEXT_SEEDS};
use super::requirements::check_requirements;
use crate::files::read_file;
use crate::{
    Error, FailedSeed, FailureGroup, KnownFailureCount, ScenarioReport, Seed, Shard, Status,
    SweepReport, Termination,
};

/// A hundred kinds of failure with 10,000 seeds each take less than this.
const MAX_FILE_MEBIBYTES: u64 = 512;
const MAX_LISTED_MISSING_SHARDS: usize = 10;

/// A shard's report, and its name in errors.
type NamedReport = (String, SweepReport);

/// Reads the output of `sweep --json`.
pub fn read_report(path: &Path) -> Result<SweepReport, Error> {
    let text = read_file(path, "report", MAX_FILE_MEBIBYTES)?;
    parse_report(text.trim_start_matches('\u{feff}'))
        .map_err(|problem| Error::new(format!("{}: {problem}", path.display())))
}

fn parse_report(text: &str) -> Result<SweepReport, String> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    if text.trim().is_empty() {
        return Err("the file is empty, so its sweep was killed or never ran".to_owned());
    }
    let invalid = |cause| format!("not the whole output of `sweep --json`: {cause}");
    let Header { version } = serde_json::from_str(text).map_err(invalid)?;
    match u32::try_from(version) {
        Ok(1..=SweepReport::VERSION) => serde_json::from_str(text).map_err(invalid),
        Ok(0) => Err("no report has format version 0".to_owned()),
        _ => Err(format!(
            "its format, version {version}, is newer than this build reads ({}); upgrade seedfall",
            SweepReport::VERSION
        )),
    }
}

/// Merges every shard of one sweep, given in any order with the name to use in errors, and checks
/// the scenarios' requirements on the result.
pub fn merge_reports(mut shards: Vec<(String, SweepReport)>) -> Result<SweepReport, Error> {
    shards.sort_by_key(|(_, report)| report.shard.number());
    validate_shards(&shards).map_err(Error::new)?;
    let mut reports = shards.into_iter().map(|(_, report)| report);
    let mut merged = reports.next().expect("validation requires a shard");
    for report in reports {
        merged.termination = merged.termination.max(report.termination);
        merged.elapsed_time = merged.elapsed_time.max(report.elapsed_time);
        merged.error = merged.error.or(report.error);
        merged.failures.extend(report.failures);
        for (scenario, other) in merged.scenarios.iter_mut().zip(report.scenarios) {
            merge_scenario(scenario, other, merged.start);
        }
    }
    (merged.scenarios.iter_mut()).for_each(|scenario| scenario.fingerprint = None);
    merged.shard = Shard::WHOLE;
    check_requirements(&mut merged.scenarios, true, merged.termination);
    sort_failures(&mut merged);
    merged.update_totals();
    Ok(merged)
}

fn merge_scenario(merged: &mut ScenarioReport, other: ScenarioReport, start: Seed) {
    merged.totals.add(&other.totals);
    merged.cpu_time = merged.cpu_time.saturating_add(other.cpu_time);
    let planned_counts = merged.planned_seed_count.zip(other.planned_seed_count);
    merged.planned_seed_count = planned_counts.map(|(a, b)| a.saturating_add(b));
    for (fault, other) in merged.script.iter_mut().zip(other.script) {
        fault.effects = fault.effects.saturating_add(other.effects);
    }
    keep_minimum(&mut merged.first_unknown, other.first_unknown, |it| {
        it.seed.get_offset(start)
    });
    keep_minimum(
        &mut merged.first_inconclusive,
        other.first_inconclusive,
        |it| it.seed.get_offset(start),
    );
    keep_minimum(&mut merged.divergence, other.divergence, |it| {
        it.seed.get_offset(start)
    });
    for other in other.failure_groups {
        let mut groups = merged.failure_groups.iter_mut();
        match groups.find(|it| get_group_key(it) == get_group_key(&other)) {
            Some(group) => merge_group(group, other, start),
            None => merged.failure_groups.push(other),
        }
    }
    merged
        .failure_groups
        .sort_by_key(|it| it.seed.get_offset(start));
    merge_known_failures(&mut merged.known_failures, other.known_failures, start);
}

fn get_group_key(group: &FailureGroup) -> (String, String, Option<String>) {
    (
        group.checker.clone(),
        group.kind.clone(),
        group.location.clone(),
    )
}

fn merge_known_failures(
    merged: &mut Vec<KnownFailureCount>,
    other: Vec<KnownFailureCount>,
    start: Seed,
) {
    merged.extend(other);
    merged.sort_by_cached_key(|it| (it.entry.clone(), it.seed.get_offset(start)));
    merged.dedup_by(|later, first| {
        let is_same_entry = later.entry == first.entry;
        if is_same_entry {
            first.count = first.count.saturating_add(later.count);
        }
        is_same_entry
    });
}

fn keep_minimum<T>(current: &mut Option<T>, other: Option<T>, get_key: impl Fn(&T) -> u64) {
    *current = current.take().into_iter().chain(other).min_by_key(get_key);
}

fn merge_group(merged: &mut FailureGroup, mut other: FailureGroup, start: Seed) {
    if other.seed.get_offset(start) < merged.seed.get_offset(start) {
        std::mem::swap(merged, &mut other);
    }
    merged.count = merged.count.saturating_add(other.count);
    merged.next_seeds.push(other.seed);
    merged.next_seeds.extend(other.next_seeds);
    merged.next_seeds.sort_by_key(|seed| seed.get_offset(start));
    merged.next_seeds.truncate(MAX_NEXT_SEEDS);
}

/// Orders the failing seeds by scenario, then by group, then by position in the sweep.
fn sort_failures(report: &mut SweepReport) {
    let mut by_group: BTreeMap<_, Vec<FailedSeed>> = BTreeMap::new();
    for failed in std::mem::take(&mut report.failures) {
        let group_key = (
            failed.checker.clone(),
            failed.kind.clone(),
            failed.location.clone(),
        );
        let key = (failed.scenario.clone(), group_key);
        by_group.entry(key).or_default().push(failed);
    }
    for scenario in &report.scenarios {
        for group in &scenario.failure_groups {
            let key = (scenario.name.clone(), get_group_key(group));
            let mut seeds = by_group.remove(&key).unwrap_or_default();
            seeds.sort_by_key(|failed| failed.seed.get_offset(report.start));
            report
                .failures
                .extend(seeds.into_iter().take(MAX_LISTED_SEEDS));
        }
    }
}

/// `shards` must be sorted by shard number.
fn validate_shards(shards: &[NamedReport]) -> Result<(), String> {
    let (first_name, first) = shards.first().ok_or("there is no report to merge")?;
    for (name, report) in shards {
        if !is_consistent(report) {
            return Err(format!("{name} is corrupted: its totals do not add up"));
        }
        let mut pairs = list_parameters(first)
            .into_iter()
            .zip(list_parameters(report));
        if let Some(((parameter, expected), (_, actual))) = pairs.find(|(a, b)| a != b) {
            return Err(format!(
                "{first_name} and {name} are not shards of one sweep: they differ in {parameter} \
                 ({expected} and {actual})"
            ));
        }
    }
    for [(name, report), (next_name, next)] in shards.array_windows() {
        if report.shard == next.shard {
            return Err(format!(
                "shard {} is repeated: in {name} and in {next_name}",
                next.shard
            ));
        }
    }
    validate_none_missing(shards, first.shard.count())?;
    validate_same_build(shards)
}

/// Whether the report's redundant fields agree, as they do unless it was edited.
fn is_consistent(report: &SweepReport) -> bool {
    let is_scenario_consistent = |scenario: &ScenarioReport| {
        let counts = scenario.failure_groups.iter().map(|group| group.count);
        let known_counts = scenario.known_failures.iter().map(|known| known.count);
        let has_all_seeds = scenario.planned_seed_count == Some(scenario.totals.runs);
        (has_all_seeds || report.termination != Termination::Complete)
            && counts.fold(0, u64::saturating_add) == scenario.totals.failed
            && known_counts.fold(0, u64::saturating_add) == scenario.totals.known
            && scenario.compute_verdict() == scenario.verdict
    };
    let mut recomputed = report.clone();
    recomputed.update_totals();
    let summarize = |it: &SweepReport| {
        (
            it.verdict,
            it.totals.runs,
            it.totals.failed,
            it.totals.digest,
        )
    };
    report.scenarios.iter().all(is_scenario_consistent)
        && summarize(&recomputed) == summarize(report)
        && report.failures.is_empty() == (report.totals.failed == 0)
}

fn validate_none_missing(shards: &[NamedReport], count: u32) -> Result<(), String> {
    let is_missing = |number: &u32| {
        shards
            .binary_search_by_key(number, |(_, it)| it.shard.number())
            .is_err()
    };
    let missing = (1..=count)
        .filter(is_missing)
        .take(MAX_LISTED_MISSING_SHARDS);
    let list = Vec::from_iter(missing.map(|number| format!("{number}/{count}"))).join(", ");
    match count as usize - shards.len() {
        0 => Ok(()),
        1 => Err(format!("shard {list} is missing")),
        2..=MAX_LISTED_MISSING_SHARDS => Err(format!("shards {list} are missing")),
        missing_count => Err(format!("{missing_count} shards are missing: {list}, ...")),
    }
}

/// Every shard also ran the sweep's first seed, whose digest is the same on one build.
fn validate_same_build(shards: &[NamedReport]) -> Result<(), String> {
    // Nondeterminism explains any difference, and is the more important result.
    if shards
        .iter()
        .any(|(_, it)| it.verdict == Status::Nondeterministic)
    {
        return Ok(());
    }
    let (_, first) = &shards[0];
    for (index, scenario) in first.scenarios.iter().enumerate() {
        let mut digests = shards.iter().filter_map(|(name, report)| {
            let fingerprint = report.scenarios[index].fingerprint.as_ref()?;
            Some((name, fingerprint.first_run.as_ref()?))
        });
        if let Some((name, digest)) = digests.next()
            && let Some((other_name, _)) = digests.find(|(_, other)| *other != digest)
        {
            return Err(format!(
                "{name} and {other_name} have different digests for seed {} of {}: they come from \
                 different builds, or the system depends on its machine",
                first.start, scenario.name
            ));
        }
    }
    Ok(())
}

/// Lists the names and values of the parameters that all shards of a sweep share.
fn list_parameters(report: &SweepReport) -> Vec<(String, String)> {
    let format_list = |items: Vec<&str>| match items.as_slice() {
        [] => "none".to_owned(),
        items => format!("`{}`", items.join(" ")),
    };
    let is_unlimited = (report.scenarios.first()).is_some_and(|it| it.planned_seed_count.is_none());
    let seeds = match report.seeds {
        Some(seeds) => seeds.to_string(),
        None if is_unlimited => "all that fit a budget".to_owned(),
        None => "the default".to_owned(),
    };
    let names = format_list(report.scenarios.iter().map(|it| it.name.as_str()).collect());
    let mut parameters = vec![
        (
            "the number of shards".to_owned(),
            report.shard.count().to_string(),
        ),
        ("--start".to_owned(), report.start.to_string()),
        ("--seeds".to_owned(), seeds),
        (
            "--known".to_owned(),
            format_list(report.known_entries.iter().map(String::as_str).collect()),
        ),
        ("their scenarios".to_owned(), names),
        (
            "the number of scenarios".to_owned(),
            report.scenarios.len().to_string(),
        ),
    ];
    for scenario in &report.scenarios {
        let name = &scenario.name;
        let arguments = format_list(scenario.arguments.iter().map(String::as_str).collect());
        let contents = format_list(
            scenario
                .fingerprint
                .iter()
                .map(|it| it.scenario.as_str())
                .collect(),
        );
        parameters.push((format!("the back end of {name}"), scenario.backend.clone()));
        parameters.push((format!("the options of {name}"), arguments));
        parameters.push((format!("the contents of scenario {name}"), contents));
    }
    parameters
}

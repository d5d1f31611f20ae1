//! The `--json` output of each command. Field names are stable: add fields, and never rename one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use seedfall_contract::{Metrics, SettingValues};
use seedfall_harness::report::{Commands, format_finish_command};
use seedfall_harness::{
    CheckedCount, Comparison, CorpusReport, DerivedSeed, Divergence, Explanation, Failure,
    MutateReport, MutationSearch, PlanSize, Replay, ReproductionRate, ScenarioReport, Seed,
    ShrunkFailure, Status, SweepReport, TraceExcerpt,
};
use serde::Serialize;

pub const VERSION: u32 = 1;

type CountsByName<'a, T> = &'a BTreeMap<std::borrow::Cow<'static, str>, T>;

/// The fields that every result with a verdict begins with.
#[derive(Serialize)]
pub struct Envelope<T> {
    version: u32,
    verdict: Status,
    #[serde(flatten)]
    body: T,
}

impl<T> Envelope<T> {
    pub fn new(verdict: Status, body: T) -> Envelope<T> {
        Envelope {
            version: VERSION,
            verdict,
            body,
        }
    }
}

fn to_seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

fn to_strings(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

fn list_events(excerpt: &TraceExcerpt) -> Vec<String> {
    to_strings(excerpt.select_lines(usize::MAX))
}

fn format_path(path: &Path) -> String {
    path.display().to_string()
}

/// Every field is `null` if there is no failure.
#[derive(Default, Serialize)]
struct FailureJson<'a> {
    checker: Option<&'a str>,
    kind: Option<&'a str>,
    summary: Option<&'a str>,
    witness: Option<&'a [String]>,
    at_seconds: Option<f64>,
}

impl<'a> FailureJson<'a> {
    fn new(failure: Option<&'a Failure>) -> Self {
        failure.map_or_else(
            Self::default,
            |Failure {
                 checker, violation, ..
             }| FailureJson {
                checker: Some(checker),
                kind: Some(&violation.kind),
                summary: Some(&violation.summary),
                witness: Some(&violation.witness),
                at_seconds: violation.time.map(|time| to_seconds(time.elapsed())),
            },
        )
    }
}

#[derive(Serialize)]
pub struct ReplayJson<'a> {
    #[serde(flatten)]
    failure: FailureJson<'a>,
    scenario: &'a str,
    seed: DerivedSeed,
    mutation: Option<&'a str>,
    backend: &'a str,
    #[serde(rename = "off")]
    unsupported: &'a [String],
    digest: String,
    operations: u64,
    faults: usize,
    metrics: &'a Metrics,
    simulated_seconds: f64,
    events: u64,
    messages: u64,
    mutation_hits: u64,
    #[serde(rename = "judged")]
    checked: CountsByName<'a, CheckedCount>,
    fault_effects: CountsByName<'a, u64>,
    probes: CountsByName<'a, u64>,
    settings: &'a SettingValues,
    #[serde(rename = "story")]
    trace_excerpt: Vec<String>,
    note: Option<&'a str>,
    /// The pin's status.
    pin: Option<&'a str>,
    #[serde(rename = "gaps")]
    unmet_requirements: &'a [String],
    divergence: Option<&'a Divergence>,
}

impl<'a> ReplayJson<'a> {
    pub fn new(replay: &'a Replay) -> Self {
        let Replay {
            case,
            result,
            report,
            excerpt,
            ..
        } = replay;
        let totals = &report.totals;
        ReplayJson {
            failure: FailureJson::new(result.failure.as_ref()),
            scenario: &report.name,
            seed: case.get_derived_seed(),
            mutation: case.plan.mutation.as_deref(),
            backend: &report.backend,
            unsupported: &report.unsupported,
            digest: totals.format_digest(),
            operations: result.operation_count,
            faults: case.plan.faults.len(),
            metrics: &result.metrics,
            simulated_seconds: to_seconds(totals.simulated_time),
            events: totals.events,
            messages: totals.messages,
            mutation_hits: totals.mutation_hits,
            checked: &totals.checked,
            fault_effects: &totals.faults,
            probes: &totals.probes,
            settings: &case.plan.settings,
            trace_excerpt: list_events(excerpt),
            note: excerpt.timeout_note.as_deref(),
            pin: replay.pin_check.as_ref().map(|check| check.status.name()),
            unmet_requirements: &report.unmet_requirements,
            divergence: report.divergence.as_ref(),
        }
    }
}

#[derive(Serialize)]
pub struct MutateJson<'a> {
    start: Seed,
    black_box: bool,
    cpu_seconds: f64,
    mutations: Vec<MutationJson<'a>>,
    pins: Vec<ShrinkJson<'a>>,
    #[serde(rename = "untripped_checkers")]
    never_failed_checkers: BTreeSet<&'a str>,
    baseline: &'a SweepReport,
}

impl<'a> MutateJson<'a> {
    pub fn new(report: &'a MutateReport, pins: &'a [ShrunkFailure]) -> Self {
        let commands = &report.options.commands;
        MutateJson {
            start: Seed(report.options.start),
            black_box: report.options.black_box,
            cpu_seconds: to_seconds(report.sum_cpu_time()),
            mutations: report
                .searches
                .iter()
                .map(|it| MutationJson::new(it, commands))
                .collect(),
            pins: pins
                .iter()
                .map(|it| ShrinkJson::new(it, true, commands))
                .collect(),
            never_failed_checkers: report.list_never_failed_checkers(),
            baseline: &report.baseline,
        }
    }
}

#[derive(Serialize)]
struct MutationJson<'a> {
    name: &'a str,
    system: &'a str,
    caught: bool,
    outcome: &'a str,
    scenario: Option<&'a str>,
    seed: Option<DerivedSeed>,
    replay: Option<String>,
    #[serde(rename = "tripped")]
    failed_checkers: Option<&'a BTreeSet<&'static str>>,
    runs: u64,
    reached: u64,
    #[serde(rename = "discounted")]
    ignored_failure_count: u64,
    cpu_seconds: f64,
    #[serde(rename = "trouble")]
    baseline_failure: Option<&'a ScenarioReport>,
    #[serde(flatten)]
    failure: FailureJson<'a>,
}

impl<'a> MutationJson<'a> {
    fn new(search: &'a MutationSearch, commands: &Commands) -> Self {
        let catch = search.catch.as_ref();
        MutationJson {
            name: search.entry.mutation.name,
            system: search.entry.system,
            caught: catch.is_some(),
            outcome: search.get_outcome().name(),
            scenario: catch.map(|it| it.case.scenario.name.as_str()),
            seed: catch.map(|it| it.case.get_derived_seed()),
            replay: catch.map(|it| commands.format_replay(&it.case.to_reference())),
            failed_checkers: catch.map(|it| &it.failed_checkers),
            runs: search.run_count,
            reached: search.reached_count,
            ignored_failure_count: search.ignored_failure_count,
            cpu_seconds: to_seconds(search.cpu_time),
            baseline_failure: search.baseline_failure.as_ref(),
            failure: FailureJson::new(catch.map(|it| &it.failure)),
        }
    }
}

#[derive(Serialize)]
pub struct CompareJson<'a> {
    columns: &'a [String],
    rows: Vec<VariantJson<'a>>,
}

#[derive(Serialize)]
struct VariantJson<'a> {
    variant: &'a str,
    metrics: &'a Metrics,
    runs: u64,
    failed: u64,
    #[serde(rename = "gaps")]
    unmet_requirements: &'a [String],
    divergence: Option<&'a Divergence>,
}

impl<'a> CompareJson<'a> {
    pub fn new(
        Comparison {
            columns,
            rows,
            report,
        }: &'a Comparison,
    ) -> Self {
        let rows = rows
            .iter()
            .zip(&report.scenarios)
            .map(|((variant, metrics), scenario)| VariantJson {
                variant,
                metrics,
                runs: scenario.totals.runs,
                failed: scenario.totals.failed,
                unmet_requirements: &scenario.unmet_requirements,
                divergence: scenario.divergence.as_ref(),
            });
        CompareJson {
            columns,
            rows: rows.collect(),
        }
    }
}

#[derive(Serialize)]
pub struct ShrinkJson<'a> {
    #[serde(flatten)]
    failure: FailureJson<'a>,
    pin: Option<String>,
    /// It is `false` if the file was kept, because it holds a better pin.
    written: bool,
    scenario: &'a str,
    seed: Seed,
    mutation: Option<&'a str>,
    operations: usize,
    faults: usize,
    original: PlanSize,
    #[serde(rename = "recurrence")]
    reproduction_rate: ReproductionRate,
    shrunk: bool,
    #[serde(rename = "story")]
    trace_excerpt: Vec<String>,
    replay: String,
    finish: Option<String>,
}

impl<'a> ShrinkJson<'a> {
    pub fn new(shrunk: &'a ShrunkFailure, written: bool, commands: &Commands) -> Self {
        let pin = &shrunk.pin;
        ShrinkJson {
            failure: FailureJson::new(Some(&shrunk.failure)),
            pin: shrunk.get_path().map(format_path),
            written,
            scenario: &pin.scenario,
            seed: Seed(pin.seed),
            mutation: pin.mutation.as_deref(),
            operations: pin.operations.len(),
            faults: pin.faults.len(),
            original: shrunk.original_size,
            reproduction_rate: pin.reproduction_rate,
            shrunk: pin.is_fully_shrunk,
            trace_excerpt: list_events(&shrunk.excerpt),
            replay: commands.format_replay(&shrunk.to_reference()),
            finish: format_finish_command(shrunk, commands),
        }
    }
}

#[derive(Serialize)]
pub struct ExplainJson<'a> {
    #[serde(flatten)]
    failure: FailureJson<'a>,
    window: Option<WindowJson>,
    event: Option<String>,
    events: Vec<String>,
    branches: u64,
    curve: Vec<CurvePointJson>,
    replay: String,
}

#[derive(Serialize)]
struct WindowJson {
    from_seconds: f64,
    to_seconds: f64,
}

#[derive(Serialize)]
struct CurvePointJson {
    at_seconds: f64,
    percent: u64,
}

impl<'a> ExplainJson<'a> {
    pub fn new(explanation: &'a Explanation, commands: &Commands) -> Self {
        let curve = explanation
            .curve
            .iter()
            .map(|&(time, percent)| CurvePointJson {
                at_seconds: to_seconds(time.elapsed()),
                percent,
            });
        let [from_seconds, to_seconds] =
            explanation.get_window().map(|it| to_seconds(it.elapsed()));
        let decisive_event = explanation
            .get_decisive_point()
            .and_then(|it| it.event.as_ref());
        ExplainJson {
            failure: FailureJson::new(explanation.failure.as_ref()),
            window: explanation.failure.is_some().then_some(WindowJson {
                from_seconds,
                to_seconds,
            }),
            event: decisive_event.map(ToString::to_string),
            events: to_strings(&explanation.window_events),
            branches: explanation.branch_count,
            curve: curve.collect(),
            replay: commands.format_replay(&explanation.case.to_reference()),
        }
    }
}

#[derive(Serialize)]
pub struct CorpusJson<'a> {
    pins: Vec<PinJson<'a>>,
    unpinned: &'a [&'static str],
}

#[derive(Serialize)]
struct PinJson<'a> {
    file: String,
    mutation: Option<&'a str>,
    checker: &'a str,
    result: &'a str,
    reason: Option<&'a str>,
    moved: bool,
    refreshed: bool,
    #[serde(rename = "noises")]
    trial_count: u32,
    operations: usize,
    faults: usize,
    #[serde(rename = "retired")]
    unknown_references: Vec<String>,
    replay: String,
}

impl<'a> CorpusJson<'a> {
    pub fn new(report: &'a CorpusReport, commands: &Commands) -> Self {
        let pins = report.pins.iter().map(|report| {
            let (loaded, check) = (&report.loaded, &report.check);
            PinJson {
                file: format_path(&report.path),
                mutation: loaded.pin.mutation.as_deref(),
                checker: &loaded.pin.expected.checker,
                result: check.status.name(),
                reason: check.status.get_reason(),
                moved: report.has_moved(),
                refreshed: report.is_refreshed,
                trial_count: check.trial_count,
                operations: loaded.pin.operations.len(),
                faults: loaded.pin.faults.len(),
                unknown_references: to_strings(&loaded.unknown_references),
                replay: commands.format_replay(&loaded.case.to_reference()),
            }
        });
        CorpusJson {
            pins: pins.collect(),
            unpinned: &report.unpinned_mutations,
        }
    }
}

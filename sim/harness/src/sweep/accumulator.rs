//! Accumulates the seed results of one scenario, and converts them to a report.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use seedfall_kernel::Sample;

use super::known::{format_signature, get_portable_location};
use super::report::{MAX_LISTED_SEEDS, MAX_NEXT_SEEDS};
use super::requirements::check_requirements;
use crate::case::CaseId;
use crate::divergence::{TraceDifference, find_trace_difference};
use crate::report::{Commands, RunReference, failure};
use crate::{
    Case, CheckedCount, CrashPointCoverage, Divergence, Error, FailedSeed, Failure, FailureGroup,
    Fingerprint, InconclusiveSeed, KnownFailureCount, RequiredCoverage, Scenario, ScenarioReport,
    ScriptedFault, Seed, SeedResult, ShrunkFailure, Status, Termination, Totals, Workers,
};

/// The seeds that failed with one checker, kind and panic location.
pub(super) struct FailureBucket {
    /// The failure of the first seed.
    pub failure: Failure,
    pub cases: Vec<CaseId>,
    /// The signature of each of `cases`. Panics at one location may have different messages.
    signatures: Vec<String>,
    count: u64,
    /// Whether the first seed failed the same way when it was rerun.
    pub is_deterministic: bool,
    pub shrunk: Option<ShrunkFailure>,
    pub timeout_note: Option<String>,
    /// Why there is no pin, although there should be.
    pub pin_error: Option<Error>,
}

pub(crate) struct Accumulator {
    pub(super) scenario: Arc<Scenario>,
    pub(super) totals: Totals,
    pub(super) buckets: Vec<FailureBucket>,
    pub(super) cpu_time: Duration,
    pub(super) samples: Vec<Sample>,
    pub(super) planned_seed_count: Option<u64>,
    pub(super) fingerprint: Option<Fingerprint>,
    pub(super) crash_points: Option<CrashPointCoverage>,
    /// The first seed whose rerun differed, and where.
    pub(super) divergence: Option<(CaseId, Option<TraceDifference>)>,
    /// For each entry of the known failures that matched, its first seed and its number of seeds.
    known_failures: BTreeMap<String, (CaseId, u64)>,
    first_unknown: Option<(CaseId, String)>,
    first_inconclusive: Option<(CaseId, String)>,
    script_effect_counts: Vec<u64>,
    /// The sum of each metric, and the number of runs that measured it.
    metric_sums: BTreeMap<String, (f64, u64)>,
}

impl Accumulator {
    pub(super) fn new(scenario: Arc<Scenario>, planned_seed_count: Option<u64>) -> Accumulator {
        let checkers = scenario.checkers.iter();
        let checked = checkers
            .map(|it| (it.name.into(), CheckedCount::default()))
            .collect();
        Accumulator {
            totals: Totals {
                checked,
                ..Totals::default()
            },
            buckets: Vec::new(),
            cpu_time: Duration::ZERO,
            samples: Vec::new(),
            planned_seed_count,
            fingerprint: None,
            crash_points: None,
            divergence: None,
            known_failures: BTreeMap::new(),
            first_unknown: None,
            first_inconclusive: None,
            script_effect_counts: vec![0; scenario.script.len()],
            metric_sums: BTreeMap::new(),
            scenario,
        }
    }

    /// Returns the report that a sweep of `case` alone would give, without shrinking.
    pub fn report_case(
        case: &Case,
        result: &SeedResult,
        workers: Workers,
        commands: &Commands,
    ) -> ScenarioReport {
        let mut accumulator = Accumulator::new(Arc::clone(&case.scenario), Some(1));
        accumulator.add(case.get_id(), result);
        if let Some((_, difference)) = &mut accumulator.divergence {
            *difference = find_trace_difference(case.clone(), false, workers);
        }
        let mut reports = [accumulator.to_report(commands, &|_| case.to_reference())];
        check_requirements(&mut reports, false, Termination::Complete);
        let [report] = reports;
        report
    }

    /// Counts a seed whose failure matches `entry`. Its run stopped early and its later checks are
    /// unreliable, so it contributes no coverage.
    pub(super) fn add_known_failure(&mut self, id: CaseId, result: &SeedResult, entry: &str) {
        let required_faults = result.totals.faults.keys().map(|kind| (kind.clone(), 0));
        self.totals.add(&Totals {
            failed: 0,
            known: 1,
            checked: BTreeMap::new(),
            faults: required_faults.collect(),
            probes: BTreeMap::new(),
            ..result.totals
        });
        self.cpu_time += result.cpu_time;
        let (_, count) = (self.known_failures.entry(entry.to_owned())).or_insert((id, 0));
        *count += 1;
        if result.has_diverged() {
            self.divergence.get_or_insert((id, None));
        }
    }

    pub(super) fn add(&mut self, id: CaseId, result: &SeedResult) {
        self.totals.add(&result.totals);
        self.cpu_time += result.cpu_time;
        for (sum, count) in (self.script_effect_counts.iter_mut()).zip(&result.script_effect_counts)
        {
            *sum += count;
        }
        for (name, value) in result.metrics.iter().filter(|(_, value)| value.is_finite()) {
            let (sum, run_count) = self.metric_sums.entry(name.clone()).or_default();
            (*sum, *run_count) = (*sum + value, *run_count + 1);
        }
        if let (Status::Inconclusive, Some(reason)) =
            (result.get_status(), &result.inconclusive_reason)
        {
            self.first_inconclusive
                .get_or_insert_with(|| (id, reason.clone()));
            if result.has_unknown_verdict {
                self.first_unknown
                    .get_or_insert_with(|| (id, reason.clone()));
            }
        }
        if result.has_diverged() {
            self.divergence.get_or_insert((id, None));
        }
        let Some(failure) = &result.failure else {
            return;
        };
        match self
            .buckets
            .iter_mut()
            .find(|it| it.failure.is_same_bug(failure))
        {
            Some(bucket) => {
                bucket.count += 1;
                if bucket.cases.len() < MAX_LISTED_SEEDS {
                    bucket.cases.push(id);
                    bucket.signatures.push(format_signature(failure));
                }
            }
            None => self.buckets.push(FailureBucket {
                failure: failure.clone(),
                cases: vec![id],
                signatures: vec![format_signature(failure)],
                count: 1,
                is_deterministic: !result.has_diverged(),
                shrunk: None,
                timeout_note: None,
                pin_error: None,
            }),
        }
    }

    /// The report's requirements have yet to be checked. `get_reference` identifies a seed's run.
    pub(super) fn to_report(
        &self,
        commands: &Commands,
        get_reference: &dyn Fn(CaseId) -> RunReference,
    ) -> ScenarioReport {
        let scenario = &self.scenario;
        let format_replay = |id| commands.format_replay(&get_reference(id));
        let describe_seed = |(id, reason): &(CaseId, String)| InconclusiveSeed {
            seed: Seed(id.seed),
            reason: format!("{id}: {reason}; replay: {}", format_replay(*id)),
        };
        let script = scenario.script.iter().zip(&self.script_effect_counts);
        let script = script.map(|((fault, location), effects)| ScriptedFault {
            fault: format!("the scripted {} at {location}", fault.kind()),
            effects: *effects,
        });
        let divergence = self.divergence.as_ref().map(|(id, difference)| {
            let TraceDifference {
                shared_event_count,
                events,
                ..
            } = difference.clone().unwrap_or_default();
            Divergence {
                seed: Seed(id.seed),
                shared_events: shared_event_count,
                events: events.map(|event| event.as_ref().map(ToString::to_string)),
                report: failure::format_divergence(difference.as_ref(), &format_replay(*id)),
            }
        });
        let groups = self
            .buckets
            .iter()
            .map(|it| it.to_group(commands, format_replay(it.cases[0])));
        let known_failures = self.known_failures.iter();
        let known_failures = known_failures.map(|(entry, &(id, count))| KnownFailureCount {
            entry: entry.clone(),
            count,
            seed: Seed(id.seed),
            replay: format_replay(id),
        });
        let metrics = self.metric_sums.iter();
        ScenarioReport {
            name: scenario.name.clone(),
            verdict: Status::Inconclusive,
            system: scenario.model.system.to_owned(),
            mutation: scenario.mutation.map(str::to_owned),
            backend: scenario.get_backend_name().to_owned(),
            unsupported: scenario
                .list_unsupported()
                .into_iter()
                .map(str::to_owned)
                .collect(),
            arguments: commands.format_overrides(&scenario.overrides),
            require: RequiredCoverage {
                after_seeds: scenario.require.after_seeds,
                checkers: scenario
                    .checkers
                    .iter()
                    .map(|it| it.name.to_owned())
                    .collect(),
                probes: scenario
                    .require
                    .probes
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
                per_system: false,
            },
            planned_seed_count: self.planned_seed_count,
            fingerprint: self.fingerprint.clone(),
            crash_points: self.crash_points,
            totals: self.totals.clone(),
            cpu_time: self.cpu_time,
            failure_groups: groups.collect(),
            known_failures: known_failures.collect(),
            first_unknown: self.first_unknown.as_ref().map(describe_seed),
            first_inconclusive: self.first_inconclusive.as_ref().map(describe_seed),
            script: script.collect(),
            unmet_requirements: Vec::new(),
            divergence,
            mean_metrics: metrics
                .map(|(name, (sum, count))| (name.clone(), sum / *count as f64))
                .collect(),
            samples: self.samples.clone(),
        }
    }

    pub(super) fn list_failed_seeds(
        &self,
        commands: &Commands,
    ) -> impl Iterator<Item = FailedSeed> {
        self.buckets.iter().flat_map(move |bucket| {
            (bucket.cases.iter().zip(&bucket.signatures)).map(move |(id, signature)| FailedSeed {
                scenario: self.scenario.name.clone(),
                seed: Seed(id.seed),
                checker: bucket.failure.checker.to_owned(),
                kind: bucket.failure.violation.kind.clone(),
                location: get_portable_location(&bucket.failure).map(str::to_owned),
                signature: signature.clone(),
                replay: commands.format_replay(&id.to_reference(&self.scenario)),
            })
        })
    }
}

impl FailureBucket {
    fn to_group(&self, commands: &Commands, replay: String) -> FailureGroup {
        let violation = &self.failure.violation;
        let mut report = match &self.shrunk {
            Some(shrunk) => failure::format_shrunk_failure(shrunk, commands),
            None => failure::format_unshrunk_failure(
                &self.failure,
                self.timeout_note.as_deref(),
                &replay,
            ),
        };
        report.extend(
            self.pin_error
                .iter()
                .map(|error| format!("  no pin: {error}\n")),
        );
        let pin_path = self.shrunk.as_ref().and_then(ShrunkFailure::get_path);
        FailureGroup {
            checker: self.failure.checker.to_owned(),
            kind: violation.kind.clone(),
            location: get_portable_location(&self.failure).map(str::to_owned),
            signature: self.signatures[0].clone(),
            summary: violation.summary.clone(),
            witness: violation.witness.clone(),
            at_seconds: violation.time.map(|time| time.0 as f64 / 1e6),
            count: self.count,
            seed: Seed(self.cases[0].seed),
            next_seeds: (self.cases.chunk_by(|left, right| left.seed == right.seed))
                .skip(1)
                .take(MAX_NEXT_SEEDS)
                .map(|cases| Seed(cases[0].seed))
                .collect(),
            pin: pin_path.map(|path| path.display().to_string()),
            report,
            replay,
        }
    }
}

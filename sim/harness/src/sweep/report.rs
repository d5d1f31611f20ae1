//! A sweep's result as plain data. This is the stored report format that `sweep --json` prints.
//!
//! It refers to no registry or file, so any build can read and merge it. Serialized field names
//! are stable: add fields, and never rename one.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use seedfall_contract::Metrics;
use seedfall_kernel::Sample;
use serde::{Deserialize, Serialize};

use super::totals::as_seconds;
use crate::report::{Verbosity, format_sweep, format_title};
use crate::{CrashPointCoverage, Seed, Shard, Status, Termination, Totals};

/// The maximum number of seeds listed per scenario, checker and kind. The rest are only counted.
pub(super) const MAX_LISTED_SEEDS: usize = 10_000;
/// The length of [`FailureGroup::next_seeds`].
pub(super) const MAX_NEXT_SEEDS: usize = 5;

/// The result of a sweep, of one shard, or of merged shards. It displays as plain text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use = "a sweep has passed only if its verdict says so"]
pub struct SweepReport {
    /// The version of the report format.
    pub version: u32,
    /// The verdict.
    pub verdict: Status,
    /// The sum over all scenarios.
    #[serde(flatten)]
    pub totals: Totals,
    /// The first seed.
    pub start: Seed,
    /// The requested number of seeds per scenario, if one was given.
    pub seeds: Option<u64>,
    /// The shard that it covers.
    pub shard: Shard,
    /// Why the sweep ended.
    #[serde(rename = "ending")]
    pub termination: Termination,
    /// The invalid settings that ended it.
    #[serde(default)]
    pub error: Option<String>,
    /// The entries of the list of known failures.
    #[serde(default)]
    pub known_entries: Vec<String>,
    /// Those that matched no seed.
    #[serde(default)]
    pub unmatched_entries: Vec<String>,
    /// The wall time; for merged shards, the maximum.
    #[serde(rename = "elapsed_seconds", with = "as_seconds")]
    pub elapsed_time: Duration,
    /// The CPU time of the runs and of shrinking.
    #[serde(rename = "cpu_seconds", with = "as_seconds")]
    pub cpu_time: Duration,
    /// The result of each scenario.
    pub scenarios: Vec<ScenarioReport>,
    /// The first 10,000 failing seeds of each scenario, checker and kind.
    pub failures: Vec<FailedSeed>,
}

/// One failing seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedSeed {
    /// The scenario's name.
    pub scenario: String,
    /// The seed.
    pub seed: Seed,
    /// The checker that reported the violation.
    pub checker: String,
    /// The violation's kind.
    pub kind: String,
    /// The source location, if the violation is a panic.
    #[serde(default)]
    pub location: Option<String>,
    /// The signature of its failure.
    #[serde(default)]
    pub signature: String,
    /// The command that replays the seed.
    pub replay: String,
}

/// The result of one scenario's seeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScenarioReport {
    /// The scenario's name.
    pub name: String,
    /// The verdict.
    pub verdict: Status,
    /// The system's name.
    #[serde(default)]
    pub system: String,
    /// The enabled mutation.
    pub mutation: Option<String>,
    /// The back end's name.
    pub backend: String,
    /// The fault kinds and settings that the back end does not support.
    #[serde(rename = "off")]
    pub unsupported: Vec<String>,
    /// The overrides, as command-line arguments.
    pub arguments: Vec<String>,
    /// The coverage that a pass needs.
    pub require: RequiredCoverage,
    /// The number of seeds that were to run, unless only a budget limited them.
    #[serde(rename = "planned")]
    pub planned_seed_count: Option<u64>,
    /// In a shard, the evidence that the other shards ran the same scenario on the same build.
    pub fingerprint: Option<Fingerprint>,
    /// In a sweep of crash points, their coverage. Each count of seeds then counts cases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crash_points: Option<CrashPointCoverage>,
    /// The sum over its seeds.
    #[serde(flatten)]
    pub totals: Totals,
    /// The CPU time of the runs and of shrinking.
    #[serde(rename = "cpu_seconds", with = "as_seconds")]
    pub cpu_time: Duration,
    /// One group per checker, kind and panic location, in order of first seed.
    #[serde(rename = "violations")]
    pub failure_groups: Vec<FailureGroup>,
    /// The known failures that occurred, in order of entry text.
    #[serde(default)]
    pub known_failures: Vec<KnownFailureCount>,
    /// The first seed for which a checker returned no verdict.
    #[serde(rename = "undecided")]
    pub first_unknown: Option<InconclusiveSeed>,
    /// The first inconclusive seed.
    #[serde(default)]
    pub first_inconclusive: Option<InconclusiveSeed>,
    /// The coverage of each scripted fault.
    #[serde(default)]
    pub script: Vec<ScriptedFault>,
    /// Why the scenario is inconclusive.
    #[serde(rename = "gaps")]
    pub unmet_requirements: Vec<String>,
    /// The first seed whose two runs differed.
    pub divergence: Option<Divergence>,
    /// The mean of each metric over the runs that measured it. It is not stored.
    #[serde(skip)]
    pub mean_metrics: Metrics,
    /// The time series of the first seed. It is not stored.
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

/// The coverage that a pass needs. Every enabled fault kind is required too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequiredCoverage {
    /// The number of seeds from which the scenario must reach this coverage alone.
    pub after_seeds: u64,
    /// The checkers that must have checked something.
    pub checkers: Vec<String>,
    /// The probes that must have been hit.
    pub probes: Vec<String>,
    /// Whether the requirements also apply below `after_seeds`, to the system's totals.
    #[serde(default)]
    pub per_system: bool,
}

/// The coverage of one entry of a scenario's `script`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptedFault {
    /// The fault's kind and source location.
    pub fault: String,
    /// How often it took effect.
    pub effects: u64,
}

/// Digests that are equal in all shards of one scenario on one build.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The digest of the scenario's contents.
    pub scenario: String,
    /// The digest of the run of the sweep's first seed, if that run finished.
    pub first_run: Option<String>,
}

/// The failures of one checker, kind and panic location. The details are those of the first seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailureGroup {
    /// The checker's name.
    pub checker: String,
    /// The violation's kind.
    pub kind: String,
    /// The source location, if the violation is a panic.
    #[serde(default)]
    pub location: Option<String>,
    /// The entry that makes it a known failure.
    #[serde(default)]
    pub signature: String,
    /// The violation's summary.
    pub summary: String,
    /// The violation's witness.
    pub witness: Vec<String>,
    /// The simulated time of the violation.
    pub at_seconds: Option<f64>,
    /// The number of failing seeds.
    pub count: u64,
    /// The first seed.
    pub seed: Seed,
    /// Up to five further seeds.
    pub next_seeds: Vec<Seed>,
    /// The command that replays the first seed.
    pub replay: String,
    /// The path of the pin.
    pub pin: Option<String>,
    /// The failure report, indented.
    pub report: String,
}

/// The seeds of one scenario whose failure matched one entry of the known failures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownFailureCount {
    /// The entry.
    pub entry: String,
    /// The number of seeds.
    pub count: u64,
    /// The first seed.
    pub seed: Seed,
    /// The command that replays it.
    pub replay: String,
}

/// A seed that neither passed nor failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InconclusiveSeed {
    /// The seed.
    pub seed: Seed,
    /// The reason, and the command that replays the seed.
    pub reason: String,
}

/// The first difference between two runs of one seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Divergence {
    /// The seed.
    pub seed: Seed,
    /// The length of the traces' common prefix.
    pub shared_events: u64,
    /// The next event of each trace. Both are `None` if no two traced runs differed.
    pub events: [Option<String>; 2],
    /// The report, indented.
    pub report: String,
}

impl SweepReport {
    /// The version that this build writes, and the newest that it reads.
    pub const VERSION: u32 = 1;

    /// Recomputes the totals and the verdict from the scenarios.
    pub(super) fn update_totals(&mut self) {
        self.totals = Totals::sum(self.scenarios.iter().map(|it| &it.totals));
        let cpu_times = self.scenarios.iter().map(|it| it.cpu_time);
        self.cpu_time = cpu_times.fold(Duration::ZERO, Duration::saturating_add);
        let matches = self.scenarios.iter().flat_map(|it| &it.known_failures);
        let matched = BTreeSet::from_iter(matches.map(|it| &it.entry));
        let unmatched = self.known_entries.iter().filter(|it| !matched.contains(it));
        self.unmatched_entries = unmatched.cloned().collect();
        let best = match self.totals.runs == 0 || self.termination >= Termination::Interrupted {
            true => Status::Inconclusive,
            false => Status::Pass,
        };
        self.verdict = self
            .scenarios
            .iter()
            .map(|it| it.verdict)
            .fold(best, Status::max);
    }

    /// Panics with the report unless the sweep passed.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(
            self.verdict == Status::Pass,
            "the sweep did not pass\n\n{self}"
        );
    }
}

impl fmt::Display for SweepReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_sweep(self, Verbosity::Normal))
    }
}

impl ScenarioReport {
    /// Returns the scenario's name and the enabled mutation.
    pub fn format_title(&self) -> String {
        format_title(&self.name, self.mutation.as_deref())
    }

    /// Returns the noun for what `totals.runs` counts.
    pub(crate) fn get_run_unit(&self) -> &'static str {
        self.crash_points.map_or("seed", |_| "case")
    }

    /// Whether enough seeds were requested for the scenario to meet its requirements alone.
    pub(crate) fn has_enough_seeds(&self) -> bool {
        self.planned_seed_count.unwrap_or(self.totals.runs) >= self.require.after_seeds
    }

    pub(super) fn compute_verdict(&self) -> Status {
        if self.divergence.is_some() || self.totals.diverged > 0 {
            Status::Nondeterministic
        } else if self.totals.failed > 0 {
            Status::Violation
        } else if self.unmet_requirements.is_empty() {
            Status::Pass
        } else {
            Status::Inconclusive
        }
    }
}

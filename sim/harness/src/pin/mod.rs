//! Pins: failing plans saved as JSON regression cases, which later builds must be able to run.
//!
//! A pin holds its whole plan and the value of every setting, including defaults. Neither an edit
//! of its scenario nor a changed default alters it.

mod choices;
mod layout;
mod load;
pub(crate) mod store;

use std::fmt;
use std::path::Path;

pub use load::{LoadedPin, UnknownReference};
use seedfall_contract::SettingValues;
use seedfall_kernel::Digest;
use seedfall_kernel::schedule::Choice;
use serde::{Deserialize, Serialize};

use crate::error::matches_name;
use crate::faults::Fault;
use crate::files::{read_file, write_file};
use crate::{Case, Error, Failure, MutationEntry, Operations, Plan, Step};

/// The version of the pin format that this build writes. Version 1 is the same without choices.
const VERSION: u64 = 2;
const MAX_FILE_MEBIBYTES: u64 = 256;
const MAX_FILE_NAME_PART_BYTES: usize = 48;

/// A failing plan and its expected violation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    version: u64,
    /// The scenario that found the failure.
    pub scenario: String,
    /// The seed that found the failure.
    #[serde(with = "crate::seeds")]
    pub seed: u64,
    /// The `--set` assignments under which it was found. They identify the failure, and are
    /// already applied to `settings`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set: Vec<String>,
    /// The mutation that causes the failure, or `None` for a real bug.
    #[serde(default)]
    pub mutation: Option<String>,
    /// The violation.
    pub expected: ExpectedViolation,
    /// Whether shrinking ran to completion.
    #[serde(rename = "shrunk")]
    pub is_fully_shrunk: bool,
    /// How often the plan failed under other schedule seeds.
    #[serde(default, rename = "recurrence")]
    pub reproduction_rate: ReproductionRate,
    /// The clients' operations.
    pub operations: Vec<Step>,
    /// The faults.
    pub faults: Vec<Fault>,
    /// If any fault has a trigger, every fault as a timed one, at the time and on the nodes where
    /// it was injected.
    #[serde(default, rename = "struck", skip_serializing_if = "Vec::is_empty")]
    pub timed_faults: Vec<Fault>,
    /// The seed of latencies, clock errors and the nodes' random numbers.
    #[serde(rename = "noise", with = "crate::seeds")]
    pub schedule_seed: u64,
    /// Whether a choice that is not in `choices` has its default. Otherwise it is sampled.
    #[serde(
        default,
        rename = "default_choices",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub uses_default_choices: bool,
    /// The choices of the schedule that the failure needs.
    #[serde(default, with = "choices", skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Choice>,
    /// The back end, if it is not the kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    /// The system's name.
    pub system: String,
    /// The workload's name.
    pub workload: String,
    /// The settings that differ from their defaults.
    pub settings: SettingValues,
    /// The settings that the mutation changes, if the scenario declares it.
    #[serde(default, skip_serializing_if = "SettingValues::is_empty")]
    pub mutated_settings: SettingValues,
    /// The other settings, with the defaults of the build that wrote the pin.
    #[serde(default)]
    pub defaults: SettingValues,
    /// The checkers' names.
    pub checkers: Vec<String>,
    /// Whether a client-visible violation takes precedence over a crash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub black_box: bool,
    /// The probes that the failing run hit.
    #[serde(default)]
    pub probes: Vec<String>,
}

/// The violation that a pin reproduces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedViolation {
    /// The checker's name.
    pub checker: String,
    /// The violation's kind.
    pub kind: String,
    /// The violation's summary. It is not compared.
    #[serde(default)]
    pub summary: String,
}

impl ExpectedViolation {
    /// Whether `failure` has this checker and kind.
    pub fn matches(&self, failure: &Failure) -> bool {
        matches_name(&self.checker, failure.checker) && self.kind == failure.violation.kind
    }
}

impl fmt::Display for ExpectedViolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.checker, self.kind)
    }
}

/// How often a plan failed when only its schedule seed was changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReproductionRate {
    /// The number of runs that failed.
    pub failed: u32,
    /// The number of runs.
    pub runs: u32,
}

impl fmt::Display for ReproductionRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} other schedule seeds", self.failed, self.runs)
    }
}

impl Pin {
    /// Returns a pin of `case`, whose operations must be listed, without shrinking statistics.
    pub(crate) fn new(case: &Case, failure: &Failure) -> Result<Pin, Error> {
        let Case { scenario, plan, .. } = case;
        let Operations::Listed(operations) = &plan.operations else {
            unreachable!("only a plan with listed operations is pinned");
        };
        let original = case
            .pin_file
            .iter()
            .flat_map(|it| it.original_assignments.clone());
        let mut pin = Pin {
            scenario: scenario.name.clone(),
            seed: case.seed,
            set: original
                .chain(scenario.overrides.set.iter().map(ToString::to_string))
                .collect(),
            mutation: plan.mutation.clone(),
            expected: ExpectedViolation {
                checker: failure.checker.to_owned(),
                kind: failure.violation.kind.clone(),
                summary: failure.violation.summary.clone(),
            },
            operations: operations.clone(),
            faults: plan.faults.clone(),
            system: scenario.model.system.to_owned(),
            workload: scenario.model.workload.to_owned(),
            mutated_settings: scenario.get_mutated_settings(plan.mutation.as_deref())?,
            black_box: scenario.overrides.black_box,
            ..Pin::default()
        };
        pin.set_schedule(plan);
        pin.update_configuration(case)?;
        Ok(pin)
    }

    /// Sets the schedule seed and the choices to those of `plan`.
    pub(crate) fn set_schedule(&mut self, plan: &Plan) {
        self.version = VERSION;
        self.schedule_seed = plan.schedule_seed;
        self.uses_default_choices = plan.choices.uses_defaults;
        self.choices.clone_from(&plan.choices.overrides);
    }

    /// Sets the back end, checkers and settings to those with which this build runs `case`.
    pub(crate) fn update_configuration(&mut self, case: &Case) -> Result<(), Error> {
        let Case { scenario, plan, .. } = case;
        self.backend = scenario.model.backend.map(|backend| backend.name.into());
        self.checkers = scenario.checkers.iter().map(|it| it.name.into()).collect();
        let schema = scenario.resolve_schema(&plan.settings)?;
        self.settings = schema.select_non_defaults(&plan.settings);
        let defaults = schema
            .iter()
            .filter(|it| !self.settings.contains_key(&it.key));
        self.defaults = defaults
            .map(|it| (it.key.clone(), it.default.clone()))
            .collect();
        Ok(())
    }

    /// Returns the number of operations and faults.
    pub fn count_items(&self) -> usize {
        self.operations.len() + self.faults.len()
    }

    pub(crate) fn is_for_mutation(&self, entry: &MutationEntry) -> bool {
        matches_name(&self.system, entry.system)
            && (self.mutation.as_ref()).is_some_and(|it| matches_name(it, entry.mutation.name))
    }

    /// Reads a pin file.
    pub fn read(path: &Path) -> Result<Pin, Error> {
        Pin::parse(
            &path.display().to_string(),
            &read_file(path, "pin", MAX_FILE_MEBIBYTES)?,
        )
    }

    /// Parses the text of a pin. `file` is the source location of errors.
    pub fn parse(file: &str, text: &str) -> Result<Pin, Error> {
        /// The only field that every version of the format has.
        #[derive(Deserialize)]
        #[serde(expecting = "an object with a `version`")]
        struct Header {
            version: u64,
        }
        let text = text.trim_start_matches('\u{feff}');
        let invalid = |cause: serde_json::Error| {
            let location = format!("{file}:{}", cause.line().max(1));
            Error::new(format!("not a valid pin: {cause}")).at(&location.into())
        };
        match serde_json::from_str(text).map_err(invalid)? {
            Header {
                version: 1..=VERSION,
            } => serde_json::from_str(text).map_err(invalid),
            Header { version } => {
                let relation = if version > VERSION {
                    "newer"
                } else {
                    "unknown"
                };
                let message = format!(
                    "this seedfall reads pins of `version` 1 to {VERSION}, not the {relation} version {version}"
                );
                Err(Error::new(message).at(&file.into()))
            }
        }
    }

    /// Writes the pin atomically, replacing any file at `path`.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        write_file(path, |out| write!(out, "{self}"))
    }

    /// Returns the default file name, without its extension.
    pub fn format_file_stem(&self) -> String {
        let scenario = self.scenario.replacen(".toml", "", 1);
        // Scenario files in two directories may have the same name.
        let path_hash = (self.scenario.contains(std::path::is_separator))
            .then(|| format!("{:04x}", Digest::of(&self.scenario) >> 48));
        let seed = self.seed.to_string();
        let parts = [
            scenario.rsplit(std::path::is_separator).next(),
            path_hash.as_deref(),
            self.backend.as_deref(),
            self.mutation.as_deref(),
            Some(&self.expected.checker),
            Some(&seed),
        ];
        Vec::from_iter(parts.into_iter().flatten().map(sanitize_file_name)).join("-")
    }
}

/// Truncates `text`, and replaces every character but letters, digits and `_` with `-`.
pub(crate) fn sanitize_file_name(text: &str) -> String {
    let name = text.replace(|it: char| !it.is_alphanumeric() && it != '_', "-");
    name[..name.floor_char_boundary(MAX_FILE_NAME_PART_BYTES)].to_owned()
}

/// The contents of the pin's file.
impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        layout::write_pin(&serde_json::to_value(self).map_err(|_| fmt::Error)?, f)
    }
}

//! One plan of a scenario: generated from a seed, loaded from a pin, or edited by the shrinker.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use seedfall_contract::{SettingValues, Settings};

use crate::faults::{Fault, FaultKind};
use crate::report::{RunReference, RunSource, format_title};
use crate::{CrashPoint, DiskRecording, Error, Operations, Overrides, Plan, Scenario, Variation};

/// A plan, with the scenario whose model and checkers run it.
#[derive(Clone)]
pub struct Case {
    /// The scenario.
    pub scenario: Arc<Scenario>,
    /// The seed that generated the plan, or the plan that it was shrunk from.
    pub seed: u64,
    /// The variations that were applied to the plan of that seed.
    pub variations: Vec<Variation>,
    /// The crash point of that seed, if the plan has it in place of the generated faults.
    pub crash_point: Option<CrashPoint>,
    /// The plan.
    pub plan: Plan,
    /// The fault kinds that the scenario enables, and that a sweep must see take effect.
    pub(crate) required_fault_kinds: Vec<FaultKind>,
    /// The seed that the fault generator was given.
    pub(crate) fault_seed: u64,
    pub(crate) pin_file: Option<PinFile>,
}

/// The file that holds a case's plan.
#[derive(Clone)]
pub(crate) struct PinFile {
    pub path: PathBuf,
    /// The overrides with which it was loaded.
    pub overrides: Overrides,
    /// The assignments under which its failure was found.
    pub original_assignments: Vec<String>,
}

/// Identifies a generated case within its scenario.
#[derive(Clone, Copy)]
pub(crate) struct CaseId {
    pub seed: u64,
    pub crash_point: Option<CrashPoint>,
}

impl CaseId {
    pub fn to_reference(self, scenario: &Scenario) -> RunReference {
        RunReference {
            crash_point: self.crash_point,
            ..RunReference::from_seed(scenario, self.seed)
        }
    }
}

impl fmt::Display for CaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}", self.seed)?;
        (self.crash_point.iter()).try_for_each(|point| write!(f, ", crash point {point}"))
    }
}

impl Case {
    /// Generates the plan of `seed`, which depends on the scenario's contents and not on its name.
    /// It fails only if the seed samples settings that are invalid in combination.
    pub fn generate(scenario: impl Into<Arc<Scenario>>, seed: u64) -> Result<Case, Error> {
        let scenario = scenario.into();
        let settings = scenario.sample_settings(seed);
        Case::generate_with_settings(scenario, seed, settings, seed)
    }

    pub(crate) fn generate_with_settings(
        scenario: Arc<Scenario>,
        seed: u64,
        settings: SettingValues,
        fault_seed: u64,
    ) -> Result<Case, Error> {
        let model = scenario
            .model
            .configure(&Settings::new(settings.clone()))
            .map_err(|mut cause| {
                cause.problem += &format!(" (as sampled for seed {seed})");
                scenario.locate_error(None, &cause)
            })?;
        let script = scenario.script.iter().map(|(fault, _)| fault);
        let mut faults = model.generate_faults(fault_seed);
        faults.extend(script.clone().cloned());
        faults.sort_by_key(|fault| fault.at);
        let required_fault_kinds = model
            .fault_kinds()
            .iter()
            .copied()
            .filter(|kind| scenario.model.requires_fault(*kind))
            .chain(script.map(Fault::kind))
            .collect();
        let plan = Plan {
            settings,
            operations: Operations::Generated(seed),
            faults,
            schedule_seed: seed,
            choices: Default::default(),
            branches: Vec::new(),
            mutation: scenario.mutation.map(str::to_owned),
        };
        Ok(Case {
            scenario,
            seed,
            variations: Vec::new(),
            crash_point: None,
            plan,
            required_fault_kinds,
            fault_seed,
            pin_file: None,
        })
    }

    pub(crate) fn get_id(&self) -> CaseId {
        CaseId {
            seed: self.seed,
            crash_point: self.crash_point,
        }
    }

    /// Returns what a run of this case must record, so that its crash points can be listed.
    pub(crate) fn get_disk_recording(&self) -> DiskRecording {
        DiskRecording {
            server: self.crash_point.map(|point| point.server),
            image_time: None,
        }
    }

    /// Returns a case with the same origin and another plan.
    pub(crate) fn with_plan(&self, plan: Plan) -> Case {
        Case {
            scenario: Arc::clone(&self.scenario),
            seed: self.seed,
            variations: self.variations.clone(),
            crash_point: self.crash_point,
            plan,
            required_fault_kinds: Vec::new(),
            fault_seed: self.fault_seed,
            pin_file: self.pin_file.clone(),
        }
    }

    /// Returns the control case: the same plan with the mutation disabled.
    pub(crate) fn without_mutation(&self) -> Case {
        let mut control = self.clone();
        control.scenario = Arc::new(self.scenario.with_mutation(None));
        control.plan.mutation = None;
        control
    }

    /// Returns what a command needs to run the case's seed or pin again.
    pub fn to_reference(&self) -> RunReference {
        let mut reference = RunReference {
            crash_point: self.crash_point,
            ..RunReference::from_seed(&self.scenario, self.get_derived_seed())
        };
        if let Some(file) = &self.pin_file {
            reference.source = RunSource::Pin(file.path.clone());
            reference.crash_point = None;
            reference.overrides = file.overrides.clone();
        }
        reference
    }

    /// Returns the scenario's name, the mutation, and the seed or pin.
    pub fn format_name(&self) -> String {
        let title = format_title(&self.scenario.name, self.plan.mutation.as_deref());
        match &self.pin_file {
            Some(file) => format!("{title}, pin {}", file.path.display()),
            None if self.variations.is_empty() => format!("{title}, {}", self.get_id()),
            None => format!("{title}, seed {}", self.get_derived_seed()),
        }
    }
}

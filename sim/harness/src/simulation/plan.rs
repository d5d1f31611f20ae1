//! The complete input of a run.

use seedfall_contract::{NodeId, Request, SettingError, SettingValues, Time};
use seedfall_kernel::schedule::Choices;
use serde::{Deserialize, Serialize};

use crate::faults::{Fault, FaultKind};

/// The input of a run. On one build, a plan always produces the same run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The settings, with every per-seed distribution already sampled.
    pub settings: SettingValues,
    /// The clients' operations.
    pub operations: Operations,
    /// The faults.
    pub faults: Vec<Fault>,
    /// The seed of latencies, clock errors, torn writes and the nodes' own random numbers.
    pub schedule_seed: u64,
    /// The choices that do not come from `schedule_seed`.
    pub choices: Choices,
    /// The times at which the schedule seed is replaced.
    pub branches: Vec<Branch>,
    /// The name of the enabled mutation.
    pub mutation: Option<String>,
}

impl Plan {
    /// Makes the plan sample every choice from `schedule_seed`.
    pub fn resample_schedule(&mut self, schedule_seed: u64) {
        (self.schedule_seed, self.choices) = (schedule_seed, Choices::default());
    }
}

/// The clients' operations in the fault phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operations {
    /// Generated from this seed as clients become idle.
    Generated(u64),
    /// Listed explicitly. Listing the [steps of a run](crate::RunResult::steps) reproduces that run.
    Listed(Vec<Step>),
}

/// One operation of a plan. Each client runs its steps in the order listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The earliest start time. It is absolute, so removing an earlier step does not advance it.
    pub at: Time,
    /// The client that runs it.
    pub client: NodeId,
    /// The request.
    #[serde(flatten)]
    pub request: Request,
}

/// A change of the schedule seed during a run. What happens before it does not change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The time from which the new seed applies.
    pub at: Time,
    /// The new seed.
    pub schedule_seed: u64,
}

/// Why a plan cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The worker process could not be started, or rejected the plan.
    #[error("{0}")]
    Isolation(String),
    /// A setting has an invalid value.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// The system does not declare the plan's mutation.
    #[error("the system has no mutation `{0}`")]
    UnknownMutation(String),
    /// The system does not declare the probe of a fault's trigger.
    #[error("the system has no probe `{0}`")]
    UnknownProbe(String),
    /// A step belongs to a node that is not one of the run's clients.
    #[error("an operation is for `{0}`, which is not one of the plan's clients")]
    UnknownClient(NodeId),
    /// The workload does not accept a step's request.
    #[error("the workload cannot run `{0}`")]
    UnsupportedRequest(Request),
    /// The back end with this name does not support the kind of one of the plan's faults.
    #[error("the `{0}` back end cannot apply a `{1}` fault to this system")]
    UnsupportedFault(&'static str, FaultKind),
}

//! The stages of a run.

use std::fmt;

/// A stage of a run. A run enters the stages in the order listed, and may skip `QuorumOnly`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// `client-0` runs the workload's setup requests, with no faults.
    Setup,
    /// Clients run their operations while faults are injected.
    Faults,
    /// Faults have healed, and the open operations must complete.
    Draining {
        /// Whether permanent faults keep some servers unavailable.
        has_unavailable_servers: bool,
    },
    /// The final requests must succeed while some servers remain unavailable.
    QuorumOnly,
    /// Every fault has healed, and delayed messages arrive.
    Quiescing,
    /// `client-0` runs the workload's final requests.
    FinalRequests,
    /// Replicas catch up before they report their final state.
    CatchingUp,
    /// The run completed, and nodes report their final state.
    Completed,
    /// The liveness timeout expired. The run can enter this stage from any that runs requests.
    TimedOut,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Stage::Setup => "the setup begins",
            Stage::Faults => "the fault phase begins",
            Stage::Draining {
                has_unavailable_servers: true,
            } => "a quorum heals",
            Stage::Draining { .. } => "every fault heals",
            Stage::QuorumOnly => "the final requests begin, on the quorum alone",
            Stage::Quiescing => "the system quiesces",
            Stage::FinalRequests => "the final requests begin",
            Stage::CatchingUp => "replicas catch up",
            Stage::Completed => "the run completes",
            Stage::TimedOut => "the liveness timeout expires",
        })
    }
}

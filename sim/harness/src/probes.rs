//! The probes that every system has without declaring them.

use seedfall_kernel::Probe;
use seedfall_kernel::probes::KERNEL_PROBES;

/// A probe that the harness hits. The discriminant is its index in [`HARNESS_PROBES`].
#[derive(Clone, Copy)]
pub(crate) enum HarnessProbe {
    OperationStarted,
    OperationSucceeded,
    QuorumOnlyHealed,
}

impl HarnessProbe {
    /// Returns the probe's index in a run, where these follow the kernel's probes.
    pub fn index(self) -> usize {
        KERNEL_PROBES.len() + self as usize
    }
}

pub(crate) const HARNESS_PROBES: &[Probe] = &[
    Probe::new("operation-started", "A client invoked an operation"),
    Probe::new("operation-succeeded", "A client's operation succeeded"),
    Probe::new(
        "quorum-only-healed",
        "Liveness was checked while a server stayed unavailable",
    ),
];

/// Returns the probes of the kernel and of the harness.
pub fn iter_built_in_probes() -> impl Iterator<Item = &'static Probe> + Clone {
    KERNEL_PROBES.iter().chain(HARNESS_PROBES)
}

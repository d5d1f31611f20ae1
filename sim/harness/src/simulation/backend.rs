//! The description of a back end: another simulator that schedules a run's events.

use seedfall_kernel::backend::{Bridge, Scheduler};

use crate::faults::FaultKind;

/// The back end name that selects the kernel's own scheduler.
pub const KERNEL: &str = "kernel";

/// Another simulator that can run plans. See [`seedfall_kernel::backend`].
pub struct Backend {
    /// Its name in scenarios, pins and commands.
    pub name: &'static str,
    /// The kinds of fault that it cannot apply. They are not generated, and a plan with one is rejected.
    pub unsupported_faults: &'static [FaultKind],
    /// The settings that have no effect on it.
    pub unsupported_settings: &'static [&'static str],
    /// Creates the scheduler of one run. It is dropped after the checkers have finished.
    pub create_scheduler: fn(Bridge) -> Box<dyn Scheduler>,
}

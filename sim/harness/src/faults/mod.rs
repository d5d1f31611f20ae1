//! Faults: their description in a plan, their generation for a seed, and their injection.
//!
//! A [`FaultGenerator`] turns a seed into a list of [`Fault`]s, which is plain data. During the run,
//! the injector waits for each fault's time or [`Trigger`], resolves its [`Target`]s to nodes, and
//! applies it through the kernel's [`Controls`](seedfall_kernel::Controls).

mod active;
mod fault;
mod generator;
mod injector;
mod kind;
mod record;
mod target;
mod triggers;

pub use fault::{Fault, FaultAction, LinkEffect, LinkFault, Trigger};
pub use generator::{FaultContext, FaultGenerator, Targeted};
pub(crate) use generator::{
    FaultGeneratorEntry, configure_generator, generate_faults, vary_faults,
};
pub(crate) use injector::{FaultInjector, InjectionLimits};
pub use kind::FaultKind;
pub use seedfall_kernel::fs::DiskState;
pub use target::Target;

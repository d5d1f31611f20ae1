//! The interface of a fault generator.

use seedfall_kernel::Random;

use super::context::FaultContext;
use crate::faults::fault::Fault;
use crate::faults::kind::FaultKind;

/// Generates the faults of a seed. Jepsen calls this a nemesis.
///
/// Add one to a test with [`Test::fault_generator`](crate::Test::fault_generator). Its faults become
/// part of the plan, so they are replayed, shrunk and pinned like any others.
pub trait FaultGenerator: 'static {
    /// Returns the value of `faults.mix` that selects this generator.
    fn name() -> &'static str
    where
        Self: Sized;

    /// Returns whether the generator can produce faults of `kind`. Other kinds are disabled, so that
    /// a sweep does not require them to take effect.
    fn supports_kind(&self, _kind: FaultKind) -> bool {
        true
    }

    /// Returns the faults of one seed, in any order. `random` must be the only source of randomness.
    /// `context.kinds` is not empty, and faults of other kinds are discarded.
    fn generate(&self, context: &FaultContext, random: &mut Random) -> Vec<Fault>;
}

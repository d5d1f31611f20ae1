//! Probes, mutation switches and assertions for production code.
//!
//! Outside a node of a `seedfall::process::Cluster`, every function here does nothing and costs one
//! load and one branch. The crate has no dependencies.
//!
//! ```
//! use seedfall_instrument::{assert_always, buggify, is_mutation_enabled, probe};
//!
//! fn append(log: &mut Vec<u8>, record: &[u8]) {
//!     let capacity = if buggify("small-log") { 16 } else { 1 << 20 };
//!     if log.len() + record.len() > capacity && !is_mutation_enabled("never-rotate") {
//!         probe("log-rotated");
//!         log.clear();
//!     }
//!     log.extend(record);
//!     assert_always(log.len() <= capacity.max(record.len()), "log-is-bounded");
//! }
//! # let mut log = vec![0; 16];
//! # append(&mut log, b"record");
//! # assert_eq!(log.len(), 22);
//! ```

use std::panic::Location;
use std::sync::OnceLock;

/// The simulator's side of this crate.
#[doc(hidden)]
pub trait Simulator: Sync {
    fn hit_probe(&self, name: &str);
    fn is_mutation_enabled(&self, name: &str) -> bool;
    fn buggify(&self, name: &str) -> bool;
    fn fail_assertion(&self, name: &str, location: &Location<'_>);
}

/// Each simulated process has its own statics, so setting this affects no other code.
#[doc(hidden)]
pub static SIMULATOR: OnceLock<&'static dyn Simulator> = OnceLock::new();

/// Counts a hit of the probe `name`. Faults can be triggered by it, so a crash can follow at once.
#[inline]
pub fn probe(name: &'static str) {
    if let Some(simulator) = SIMULATOR.get() {
        simulator.hit_probe(name);
    }
}

/// Returns whether the run has the mutation `name` enabled: a deliberate bug that a checker or an
/// assertion must detect. Call it only where the result changes behaviour.
#[inline]
#[must_use]
pub fn is_mutation_enabled(name: &'static str) -> bool {
    (SIMULATOR.get()).is_some_and(|simulator| simulator.is_mutation_enabled(name))
}

/// Returns whether to take a legal but unusual path, such as a short timeout or an early flush.
///
/// Each run activates half of all names. An active name returns `true` on one call in four, until
/// the fault phase ends.
#[inline]
#[must_use]
pub fn buggify(name: &'static str) -> bool {
    (SIMULATOR.get()).is_some_and(|simulator| simulator.buggify(name))
}

/// Ends the run with a violation named `name` if `condition` is `false`.
#[inline]
#[track_caller]
pub fn assert_always(condition: bool, name: &'static str) {
    if !condition && let Some(simulator) = SIMULATOR.get() {
        simulator.fail_assertion(name, Location::caller());
    }
}

/// Records that `condition` held. A sweep that declares `name` with `Cluster::sometimes` is
/// inconclusive unless it held in at least one run.
#[inline]
pub fn assert_sometimes(condition: bool, name: &'static str) {
    if condition {
        probe(name);
    }
}

//! Invariant and history checkers, usable with no simulator.
//!
//! No checker imports a system, so none can share its bugs.

mod appends;
mod availability;
mod counter;
pub mod engine;
mod finding;
pub mod isolation;
pub mod linearizability;
pub mod log;
mod metadata;
mod queue;
pub mod recorded;
pub mod replication;
pub mod revisions;
mod set;
mod sql_errors;
#[cfg(test)]
mod testing;
mod token;
pub mod transaction;
mod work;

pub use appends::AppendsKept;
pub use availability::Availability;
pub use counter::CounterBounds;
pub use finding::{Anomaly, Budget, Edge, Finding, Interval, StaleReads};
pub use set::SetElements;
pub use sql_errors::SqlErrors;
pub use token::{TokenCount, TokenReceived};
pub use work::WorkLimits;

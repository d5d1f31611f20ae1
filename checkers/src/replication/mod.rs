//! Checkers of replicated logs and of the timestamp oracle.
//!
//! Each checks its guarantee at the earliest event that can violate it. For example, a double vote is
//! reported when it is cast, not when a second leader overwrites a client's data.

mod agreement;
mod completeness;
mod configuration;
mod convergence;
mod election;
mod lease;
mod quorum;
mod reads;
mod recovery;
mod redundancy;
mod splits;
mod tables;
#[cfg(test)]
mod tests;
mod timestamps;

pub use agreement::ReplicaAgreement;
pub use completeness::LeaderCompleteness;
pub use convergence::ReplicasConverge;
pub use election::ElectionSafety;
pub use lease::LeaseOverlap;
pub use quorum::CommittedOnQuorum;
pub use reads::FreshReads;
pub use recovery::DurablePromises;
pub use redundancy::Redundancy;
pub use splits::SplitsBackedUp;
pub use timestamps::TimestampOrder;

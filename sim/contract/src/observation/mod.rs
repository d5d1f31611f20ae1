//! Events that nodes report to checkers.
//!
//! Any `'static + Hash + Debug` type is an [`Event`]. The submodules define the events that the
//! built-in checkers read. An event states what a node did, not whether that was correct.

mod bus;
mod event;
pub mod lifecycle;
mod raft_ids;
pub mod replication;
pub mod transaction;

pub use bus::EventBus;
pub use event::{Event, Observation, Observed};

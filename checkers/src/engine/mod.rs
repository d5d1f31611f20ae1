//! The guarantees of an embedded storage engine, under the `key-value` workload.
//!
//! The engine is scanned whenever it opens, which divides a run into epochs that each begin in a
//! known state. [`EngineDurability`] checks those states, and [`EngineIsolation`] the transactions
//! between them.

mod durability;
mod errors;
mod isolation;
mod queue;
mod timeline;
mod transactions;

pub use durability::EngineDurability;
pub use errors::EngineErrors;
pub use isolation::EngineIsolation;
pub use queue::QueueOrder;

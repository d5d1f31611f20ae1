//! What seedfall's simulated clients do.
//!
//! A workload uses only the client traits, so it runs on any system that serves them. Any subset
//! of its operations is a valid plan, which is what lets a failure shrink.

mod add_read;
mod bank;
mod booking;
mod counter;
mod engine_load;
mod key_value;
mod list_append;
mod measure;
mod mixed;
mod on_call;
mod queue;
mod register;
mod set;

use std::ops::Range;

use seedfall_contract::client::Key;

pub use bank::Bank;
pub use booking::Booking;
pub use counter::Counter;
pub use key_value::KeyValue;
pub use list_append::ListAppend;
pub use measure::{percentile, transactions as measure_transactions};
pub use mixed::Mixed;
pub use on_call::OnCall;
pub use queue::QueueWorkload;
pub use register::Register;
pub use set::Set;

/// The most clients of one kind in a workload.
const MAX_CLIENTS: i64 = 10_000;
/// The most keys in a workload.
const MAX_KEYS: i64 = 10_000;
/// The most keys that a closing request takes one by one, so that it stays short.
const KEYS_PER_BATCH: u64 = 16;

/// The batch of keys with this number, or none after the last.
fn batch(number: u64, keys: u64) -> Option<Range<Key>> {
    let start = number * KEYS_PER_BATCH;
    (start < keys).then(|| start..keys.min(start + KEYS_PER_BATCH))
}

//! Checkers of multi-version transactions, and of the invariants of the workloads that use them.

mod acknowledged;
mod atomicity;
mod bank;
mod booking;
mod by_key;
mod conflicts;
mod garbage;
mod locks;
mod on_call;
mod own_writes;
mod serial;
mod snapshot;
#[cfg(test)]
mod tests;
mod versions;

pub use acknowledged::AcknowledgedWrites;
pub use atomicity::Atomicity;
pub use bank::BankTotal;
pub use booking::SingleBooking;
pub use conflicts::WriteConflicts;
pub use garbage::GarbageCollected;
pub use locks::LeftoverLocks;
pub use on_call::SomeoneOnCall;
pub use own_writes::OwnWrites;
pub use serial::SerialOrder;
pub use snapshot::SnapshotReads;

use seedfall_contract::{Operation, Violation};

/// Adds `operation`, which is at `index` in the history, to the witness of `violation`.
pub(crate) fn attach_operation(
    violation: Violation,
    index: usize,
    operation: &Operation,
) -> Violation {
    let Operation {
        client,
        request,
        invoked,
        completed,
        ..
    } = operation;
    let (began, ended) = (invoked.time, completed.unwrap_or(*invoked).time);
    violation
        .with_detail(format!(
            "op {index} of {client}, {request}, ran from {began} to {ended}"
        ))
        .with_time(ended)
        .with_node(*client)
        .involving(index)
}

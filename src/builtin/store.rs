//! The Percolator store, with its transactional workloads and checkers.

use seedfall_checkers::transaction::{
    AcknowledgedWrites, Atomicity, BankTotal, GarbageCollected, LeftoverLocks, OwnWrites,
    SerialOrder, SnapshotReads, SomeoneOnCall, WriteConflicts,
};
use seedfall_harness::Registry;
use seedfall_store::Store;
use seedfall_workloads::{Bank, Mixed, OnCall};

pub fn register(registry: &mut Registry) {
    registry.model::<Store, Bank>();
    registry.model::<Store, OnCall>();
    registry.model::<Store, Mixed>();

    registry.checker::<SnapshotReads>();
    registry.checker::<WriteConflicts>();
    registry.checker::<Atomicity>();
    registry.checker::<AcknowledgedWrites>();
    registry.checker::<LeftoverLocks>();
    registry.checker::<GarbageCollected>();
    registry.checker::<SerialOrder>();
    registry.checker::<OwnWrites>();
    registry.checker::<BankTotal>();
    registry.checker::<SomeoneOnCall>();
}

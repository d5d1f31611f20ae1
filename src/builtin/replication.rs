//! The checkers of the replication layer.

use seedfall_checkers::replication::{
    CommittedOnQuorum, DurablePromises, ElectionSafety, FreshReads, LeaderCompleteness,
    LeaseOverlap, Redundancy, ReplicaAgreement, ReplicasConverge, SplitsBackedUp, TimestampOrder,
};
use seedfall_harness::Registry;

pub fn register(registry: &mut Registry) {
    registry.checker::<ElectionSafety>();
    registry.checker::<LeaderCompleteness>();
    registry.checker::<CommittedOnQuorum>();
    registry.checker::<DurablePromises>();
    registry.checker::<ReplicaAgreement>();
    registry.checker::<ReplicasConverge>();
    registry.checker::<Redundancy>();
    registry.checker::<SplitsBackedUp>();
    registry.checker::<FreshReads>();
    registry.checker::<LeaseOverlap>();
    registry.checker::<TimestampOrder>();
}

//! Carries the contract's events from a node's process to the checkers.
#![allow(unused_variables, reason = "the encoding of a unit struct is empty")]

use seedfall_contract::Observation;
use seedfall_contract::client::Timestamp;
use seedfall_contract::observation::replication::*;
use seedfall_contract::observation::transaction::*;
use seedfall_kernel::Host;

use crate::wire::{Wire, wire_converted, wire_enum, wire_struct};

/// An event that [`observe`] accepts: a type of `seedfall_contract::observation::replication` or
/// `seedfall_contract::observation::transaction`, or an [`Observation`]. The `Final*` events
/// are excluded, because a process does not learn that the run has ended.
pub trait ProcessEvent {
    #[doc(hidden)]
    fn encode_with_tag(&self) -> Vec<u8>;
}

/// Passes `event` to the checkers that subscribe to its type, as `Host::observe` does for a native
/// node. A `LeaderElected` also makes the node the target of the faults that are aimed at leaders.
///
/// Outside a node of a [`Cluster`](crate::Cluster), it does nothing.
pub fn observe(event: impl ProcessEvent) {
    #[cfg(supported)]
    if seedfall_instrument::SIMULATOR.get().is_some() {
        crate::sys::send_request(crate::request::OBSERVE, &event.encode_with_tag(), &mut []);
    }
}

/// Defines the encodings of the events, given all of their fields, and `publish_event`.
macro_rules! process_events {
    ($($name:ident { $($field:ident),* })*) => {
        wire_struct! { $($name { $($field),* })* }
        process_events! { @tag Observation $($name)* }
    };
    (@tag $($name:ident)*) => {
        enum Tag { $($name),* }

        $(impl ProcessEvent for $name {
            fn encode_with_tag(&self) -> Vec<u8> {
                let mut output = vec![Tag::$name as u8];
                self.encode(&mut output);
                output
            }
        })*

        /// Reports the event that `input` encodes. Returns `None` if it encodes none.
        pub(crate) fn publish_event(host: &Host, mut input: &[u8]) -> Option<()> {
            let tag = *input.split_off_first()?;
            if tag == Tag::LeaderElected as u8 {
                host.lead(LeaderElected::decode(&mut &*input)?.group.0);
            }
            $(if tag == Tag::$name as u8 {
                return $name::decode(&mut input).map(|event| host.observe(event));
            })*
            None
        }
    };
}

process_events! {
    ReplicaStarted { group, replica, term, last_index, applied_index }
    RecoveryFinished {}
    DiskWiped {}
    ReplicaRemoved { group, replica }
    VoteCast { group, replica, term, candidate }
    VotersConfigured { group, term, index, voters }
    JointVotersConfigured { group, term, index, voter_sets }
    LeaderElected { group, replica, term, last_entry }
    LogAcknowledged { group, replica, term, entry }
    LogTruncated { group, replica, term, last_index }
    EntryCommitted { group, term, entry }
    EntryApplied { group, index, log_hash, state_hash, is_leader }
    RangeSplit { group, index, split_key, child, is_child_created }
    LeaseUsed { group, term, lease_voters }
    ReadIndexStarted { group, term, read_id }
    ReadIndexAcknowledged { group, replica, term }
    ReadIndexConfirmed { group, term, read_id }
    ReadServed { group, term, read_id, index, end_key }
    TimestampRequested { request_id }
    TimestampReceived { request_id, timestamp }

    SnapshotRequested {}
    TransactionBegan { start, isolation }
    KeyRead { start, key, read_timestamp, content }
    GapRead { start, from, to }
    WriteIntended { start, key, content }
    TransactionEnded { start, outcome }
    KeyLocked { start, key, blocks_readers, revision }
    KeyCommitted { start, key, commit, content, revision }
    KeyRolledBack { start, key, revision }
    GcStarted { safe_point }
    GcRoundFinished { safe_point }
}

wire_struct! {
    Group { 0 }
    Term { 0 }
    Timestamp { 0 }
    Content { 0 }
    Position { term, index }
    Replica { server, serial, disk }
}
wire_converted! {
    Box<[Replica]> as Vec<Replica>: |replicas| replicas.to_vec(), Into::into;
}
wire_enum! { Isolation { Snapshot, Serializable } }
wire_enum! { TransactionOutcome { ReadOnly, Committed(timestamp), Failed, Unknown } }

impl Wire for Observation {
    fn encode(&self, output: &mut Vec<u8>) {
        if let Observation::Custom(name, value) = self {
            name.encode(output);
            value.encode(output);
        }
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        Wire::decode(input).map(|(name, value)| Observation::Custom(name, value))
    }
}

//! A replica's log together with the state machine that the log builds.

use std::rc::Rc;

use seedfall_contract::observation::replication::{
    EntryApplied, FinalDataHash, FinalReplicaState, Group, Index, Position, ReplicaStarted,
};
use seedfall_kernel::Digest;
use serde::{Deserialize, Serialize};

use crate::Data;
use crate::context::ServerContext;
use crate::entry::{Entry, Payload};
use crate::layout::Descriptor;
use crate::machine::{Place, StateMachine};
use crate::raft::{Membership, Raft, SnapshotMetadata};

/// The replicated state of a group. It is a function of the applied entries alone.
#[derive(Serialize, Deserialize)]
pub(super) struct RangeState {
    pub descriptor: Descriptor,
    /// The range that last split from this one.
    pub last_child: Option<Group>,
    /// In the oracle's group, an exclusive upper bound on every timestamp ever issued.
    pub timestamp_bound: u64,
    pub data: Data,
}

impl RangeState {
    pub fn new(descriptor: Descriptor, data: Data) -> RangeState {
        RangeState {
            descriptor,
            last_child: None,
            timestamp_bound: 0,
            data,
        }
    }
}

/// The part of a [`Range`](super::Range) that its checkpointer and its leader operate on.
pub(super) struct ReplicaState {
    pub raft: Raft<Rc<Entry>>,
    pub state: RangeState,
    /// The log prefix that `state` reflects, or will reflect once a snapshot is installed.
    pub applied: SnapshotMetadata,
}

impl ReplicaState {
    /// A replica that has applied nothing.
    pub fn new(raft: Raft<Rc<Entry>>) -> ReplicaState {
        ReplicaState {
            raft,
            state: RangeState::new(Descriptor::EMPTY, Data::default()),
            applied: SnapshotMetadata::new(Position::default(), Membership::new([]).into()),
        }
    }

    #[inline]
    pub fn applied_index(&self) -> Index {
        self.applied.position.index
    }

    /// Whether the leader has applied an entry of its own term, and with it every entry that an
    /// earlier leader committed.
    #[inline]
    pub fn has_applied_own_term(&self) -> bool {
        self.applied_index() >= self.raft.leader_state().term_start_index()
    }

    /// Proposes an entry as the leader, and returns its index.
    #[inline]
    pub fn propose(&mut self, payload: Payload, cx: &mut ServerContext) -> Index {
        let entry = Entry::new(self.raft.group(), self.raft.term(), payload);
        self.raft.as_leader(cx.now).propose(entry, cx)
    }

    /// Returns the environment of a call on the state machine.
    #[inline]
    pub fn get_place<'a>(&self, cx: &'a ServerContext) -> Place<'a> {
        Place {
            host: cx,
            config: &cx.config.transaction,
            span: self.state.descriptor.span,
            leading: self.raft.is_leader(),
        }
    }

    pub fn report_started(&self, cx: &ServerContext) {
        cx.observe(ReplicaStarted {
            group: self.raft.group(),
            replica: self.raft.id(),
            term: self.raft.term(),
            last_index: self.raft.log().last_index(),
            applied_index: self.applied_index(),
        });
    }

    pub fn report_applied(&self, cx: &ServerContext) {
        let state = &self.state;
        let fingerprint = state.data.fingerprint();
        cx.observe(EntryApplied {
            group: self.raft.group(),
            index: self.applied_index(),
            log_hash: self.applied.log_hash,
            state_hash: Digest::of(&(state.descriptor, state.timestamp_bound, fingerprint)),
            is_leader: self.raft.is_leader(),
        });
    }

    pub fn report_data_hash(&self, cx: &ServerContext) {
        let data = postcard::to_allocvec(&self.state.data).expect("the data is serialisable");
        cx.observe(FinalDataHash {
            group: self.raft.group(),
            index: self.applied_index(),
            data_hash: Digest::of(&data),
        });
    }

    pub fn report_final_state(&self, cx: &ServerContext) {
        if self.raft.is_leader() {
            self.state.data.close(self.get_place(cx));
        }
        cx.observe(FinalReplicaState {
            group: self.raft.group(),
            replica: self.raft.id(),
            applied_index: self.applied_index(),
            voters: self.applied.membership.voters[..].into(),
        });
    }
}

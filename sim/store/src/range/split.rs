//! Splits: one log entry moves the upper keys of a range to a new group with the same members.
//!
//! Servers apply the entry at different times, so the child's other replicas may request votes
//! before this server has applied it. It votes from an uninitialised replica, which the split later
//! initialises.

use std::rc::Rc;

use seedfall_contract::client::Key;
use seedfall_contract::observation::replication::{Group, Index, RangeSplit};

use super::state::{RangeState, ReplicaState};
use crate::Data;
use crate::context::ServerContext;
use crate::layout::Descriptor;
use crate::machine::{Span, StateMachine};
use crate::raft::Membership;

/// The initial state of a group, from a split or from the creation of the cluster.
pub(crate) struct NewGroup {
    pub group: Group,
    pub membership: Rc<Membership>,
    /// Whether this server starts the group's first election.
    pub(super) should_campaign: bool,
    pub(super) state: RangeState,
    /// The index of the split in the parent's log, or 0.
    split_index: Index,
}

impl NewGroup {
    /// One of the groups that a cluster starts with.
    pub fn new_empty(
        group: Group,
        descriptor: Descriptor,
        membership: Membership,
        should_campaign: bool,
    ) -> NewGroup {
        NewGroup {
            group,
            membership: Rc::new(membership),
            should_campaign,
            state: RangeState::new(descriptor, Data::default()),
            split_index: 0,
        }
    }

    /// Takes the keys from `split_key` on out of `parent`.
    pub(super) fn split_from(
        parent: &mut ReplicaState,
        split_key: Key,
        cx: &ServerContext,
    ) -> NewGroup {
        let Descriptor { span, epoch } = parent.state.descriptor;
        let make_descriptor = |start, end| Descriptor {
            span: Span { start, end },
            epoch: epoch + 1,
        };
        let group = cx.config.layout.get_group_at(split_key);
        parent.state.descriptor = make_descriptor(span.start, split_key);
        parent.state.last_child = Some(group);
        let data = parent.state.data.split_off(split_key);
        NewGroup {
            group,
            membership: parent.applied.membership.clone(),
            should_campaign: parent.raft.is_leader(),
            state: RangeState::new(make_descriptor(split_key, span.end), data),
            split_index: parent.applied_index(),
        }
    }

    /// `created` is whether this server initialises its replica of the child from this state.
    pub fn report_split(&self, parent: Group, created: bool, cx: &ServerContext) {
        cx.observe(RangeSplit {
            group: parent,
            index: self.split_index,
            split_key: self.state.descriptor.span.start,
            child: self.group,
            is_child_created: created,
        });
    }
}

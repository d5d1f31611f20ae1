//! The creation and removal of a server's replicas.
//!
//! A Raft message for a replica that the server does not have creates it, uninitialised. A removed
//! replica therefore leaves a tombstone: recreated under the same identity, it would have forgotten
//! its votes.

use std::rc::Rc;

use seedfall_contract::observation::replication::{Group, Replica, ReplicaRemoved};

use crate::context::ServerContext;
use crate::entry::Entry;
use crate::message::Packet;
use crate::raft::{Envelope, Membership, Message};
use crate::range::{NewGroup, Range};
use crate::wal::{Change, Record};

/// What a server holds of one group.
#[derive(Default)]
pub(super) struct Slot {
    pub range: Option<Box<Range>>,
    /// Replicas with this serial number or a lower one were removed, and must not be recreated.
    pub tombstone: u16,
}

pub(super) struct ReplicaTable {
    /// Indexed by group.
    slots: Vec<Slot>,
}

impl FromIterator<Slot> for ReplicaTable {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> ReplicaTable {
        let slots = slots.into_iter().collect();
        ReplicaTable { slots }
    }
}

impl ReplicaTable {
    pub fn new_empty(cx: &ServerContext) -> ReplicaTable {
        let groups = 0..cx.config.layout.max_group_count();
        groups.map(|_| Slot::default()).collect()
    }

    /// Creates this server's replicas of the groups of a new cluster.
    pub fn create_initial_groups(&mut self, cx: &mut ServerContext) {
        let config = Rc::clone(&cx.config);
        for (index, (group, descriptor)) in config.layout.initial_groups().enumerate() {
            let membership = Membership::new(config.layout.initial_voters(index));
            let should_campaign = membership.voters[0].node() == cx.id();
            let new_group = NewGroup::new_empty(group, descriptor, membership, should_campaign);
            if self.ensure_uninitialized(&new_group, cx) {
                self.with_range(group, cx, |range, cx| range.initialize(new_group, cx));
            }
        }
    }

    /// Iterates over every possible group, whether or not the server has a replica of it.
    pub fn iter_groups(&self) -> impl Iterator<Item = Group> + use<> {
        (0..self.slots.len() as u32).map(Group)
    }

    #[inline]
    pub fn get(&self, group: Group) -> Option<&Range> {
        self.slots[group.0 as usize].range.as_deref()
    }

    /// For operations that apply no entry. All others go through [`ReplicaTable::with_range`].
    #[inline]
    pub fn get_mut(&mut self, group: Group) -> Option<&mut Range> {
        self.slots[group.0 as usize].range.as_deref_mut()
    }

    /// Runs `action` on the replica of `group`, if any, then starts the groups that split from it.
    #[inline]
    pub fn with_range<T>(
        &mut self,
        group: Group,
        cx: &mut ServerContext,
        action: impl FnOnce(&mut Range, &mut ServerContext) -> T,
    ) -> Option<T> {
        let range = self.get_mut(group)?;
        let result = action(range, cx);
        if !range.new_groups.is_empty() {
            let children = std::mem::take(&mut range.new_groups);
            self.start_children(group, children, cx);
        }
        Some(result)
    }

    /// Returns whether `envelope` is for a replica of this server, which it creates if necessary.
    #[inline]
    pub fn accept_message(
        &mut self,
        envelope: &Envelope<Rc<Entry>>,
        cx: &mut ServerContext,
    ) -> bool {
        let Envelope {
            group, from, to, ..
        } = *envelope;
        let is_vote_request = matches!(envelope.message, Message::RequestVote { .. });
        if is_vote_request && self.notify_if_removed(group, from, cx) {
            return false;
        }
        if self.get(group).is_some_and(|range| range.id() == to) {
            return true;
        }
        if to.disk != cx.disk_id {
            let packet = Packet::ReplicaLost {
                group,
                replica: to,
                disk_id: cx.disk_id,
            };
            cx.send(from.node(), packet);
            return false;
        }
        let is_from_leader = matches!(
            envelope.message,
            Message::AppendEntries(_) | Message::InstallSnapshot(_)
        );
        (is_vote_request || is_from_leader) && self.ensure_replica(group, to, cx)
    }

    /// Creates the replica `id` if it is missing. Returns `false` if it has been superseded.
    #[cold]
    fn ensure_replica(&mut self, group: Group, id: Replica, cx: &mut ServerContext) -> bool {
        match self.get(group).map(Range::id) {
            Some(existing) if existing.serial >= id.serial => return existing == id,
            // A group adds a member on a server only after it has removed the previous one there.
            Some(existing) => self.remove_replica(group, existing, cx),
            None => {}
        }
        let slot = &mut self.slots[group.0 as usize];
        if id.serial <= slot.tombstone {
            cx.probe("tombstone-hit");
            return false;
        }
        slot.range = Some(Box::new(Range::create(group, id, cx)));
        true
    }

    /// Tells `replica` if its removal is committed, and returns whether it is.
    pub fn notify_if_removed(&self, group: Group, replica: Replica, cx: &ServerContext) -> bool {
        let membership = self.get(group).map(Range::applied_membership);
        let is_removed = membership.is_some_and(|it| it.has_removed(replica));
        if is_removed {
            cx.send(replica.node(), Packet::ReplicaRemoved(group, replica));
        }
        is_removed
    }

    #[cold]
    pub fn remove_replica(&mut self, group: Group, replica: Replica, cx: &mut ServerContext) {
        let slot = &mut self.slots[group.0 as usize];
        let Some(range) = slot.range.take_if(|range| range.id() == replica) else {
            return;
        };
        cx.probe("replica-erased");
        cx.observe(ReplicaRemoved { group, replica });
        range.shut_down(cx);
        if !cx.mutated("removed-replica-leaves-no-tombstone") {
            slot.tombstone = replica.serial;
        }
        write_tombstone(group, slot.tombstone, cx);
    }

    /// Starts the groups that have split from `parent`, in the batch that records the split.
    #[cold]
    fn start_children(&mut self, parent: Group, children: Vec<NewGroup>, cx: &mut ServerContext) {
        for child in children {
            let should_initialize = self.ensure_uninitialized(&child, cx);
            child.report_split(parent, should_initialize, cx);
            if should_initialize {
                // Once the parent's checkpoint is durable, the child's has the only local copy of
                // the upper keys.
                if cx.mutated("split-child-state-not-atomic") {
                    cx.wal.end_batch();
                }
                self.with_range(child.group, cx, |range, cx| range.initialize(child, cx));
            }
        }
    }

    /// Returns whether this server has an uninitialised replica of `new_group`, which it creates if
    /// necessary. It has none if it is no member, or has already received a later state.
    fn ensure_uninitialized(&mut self, new_group: &NewGroup, cx: &mut ServerContext) -> bool {
        let is_local = |member: &Replica| member.node() == cx.id() && member.disk == cx.disk_id;
        let id = new_group.membership.iter().find(is_local);
        id.is_some_and(|id| self.ensure_replica(new_group.group, id, cx))
            && (self.get(new_group.group)).is_some_and(|range| !range.is_initialized())
    }

    /// Whether the last child of `group` may not yet be initialised on a quorum. Until it is, the
    /// parent's log is the only other source of its data, so no snapshot or membership change may
    /// take a replica of the parent past the split.
    pub fn has_unreplicated_child(&self, group: Group, cx: &ServerContext) -> bool {
        let child = self.get(group).and_then(Range::last_child);
        (child.and_then(|child| self.get(child))).is_some_and(Range::awaits_first_commit)
            && !cx.mutated("parent-leaves-newborn-behind")
    }

    /// Writes every tombstone and replica again, for a new file.
    pub fn write_image(&mut self, cx: &mut ServerContext) {
        for (group, slot) in self.iter_groups().zip(&mut self.slots) {
            if slot.tombstone > 0 {
                write_tombstone(group, slot.tombstone, cx);
            }
            if let Some(range) = &mut slot.range {
                range.write_image(cx);
            }
        }
    }
}

fn write_tombstone(group: Group, serial: u16, cx: &mut ServerContext) {
    (cx.wal).write(&Record::Replica(group, Change::Tombstone(serial)));
}

//! The messages between the store's nodes.

use std::fmt;
use std::rc::Rc;

use seedfall_contract::NodeId;
use seedfall_contract::client::Timestamp;
use seedfall_contract::observation::replication::{Group, Replica, Term};
use seedfall_kernel::{Address, WallTime};

use crate::entry::Entry;
use crate::layout::Descriptor;
use crate::machine::Span;
use crate::raft::Envelope;
use crate::{Command, Response};

/// A message of the store.
#[derive(Clone)]
pub struct Message(pub(crate) Packet);

#[derive(Clone, Debug)]
pub(crate) enum Packet {
    Raft(Envelope<Rc<Entry>>),
    Request(Request),
    Reply(Reply),
    /// A follower forwards the request of a caller that may be unable to reach the leader.
    RelayedRequest(Address, Box<Request>),
    /// The leader's reply, for the follower to forward to the caller.
    RelayedReply(Address, Box<Reply>),
    /// A client asks every server where a group is.
    LocateGroup(Group),
    /// The servers that hold the group's replicas, the leader first.
    GroupLocation(Group, Rc<[u16]>),
    /// A replica that hears from no leader asks whether it is still a member.
    CheckMembership(Group, Replica),
    /// The replica's removal from its group is committed.
    ReplicaRemoved(Group, Replica),
    /// The replica was lost with its disk. Its server now has the disk `disk_id`.
    ReplicaLost {
        group: Group,
        replica: Replica,
        disk_id: u32,
    },
    /// A server that replaced a corrupted disk with `disk_id` asks which groups are repaired.
    CheckRepair {
        disk_id: u32,
    },
    /// `group` has all its voters, and none is on an earlier disk of the server with `disk_id`.
    GroupRepaired {
        disk_id: u32,
        group: Group,
        span: Span,
    },
}

#[derive(Clone)]
pub(crate) struct Request {
    pub group: Group,
    /// The epoch of the descriptor that the caller has cached.
    pub epoch: u32,
    /// Whether a follower should forward the request instead of redirecting the caller.
    pub should_relay: bool,
    pub operation: Operation,
}

#[derive(Clone)]
pub(crate) enum Operation {
    Command(Command),
    /// From a client or, if there is a value, from the leader of that group and term.
    GetTimestamp(Option<(Group, Term)>),
}

#[derive(Clone, Debug)]
pub(crate) enum Reply {
    Response(Response),
    /// A timestamp, the oracle's clock, and the argument of [`Operation::GetTimestamp`].
    Timestamp(Timestamp, WallTime, Option<(Group, Term)>),
    /// The server does not lead the group. It may know the number of the server that does.
    NotLeader(Option<u16>),
    /// The range has split since the request's epoch. This is its current descriptor.
    StaleEpoch(Descriptor),
}

/// The destination of a reply.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub address: Address,
    /// The follower that relayed the request, and must relay the reply.
    pub relay: Option<NodeId>,
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Packet::Raft(envelope) => envelope.fmt(f),
            Packet::Request(request) => request.fmt(f),
            Packet::Reply(Reply::Response(response)) => response.fmt(f),
            Packet::Reply(Reply::Timestamp(timestamp, ..)) => timestamp.fmt(f),
            Packet::Reply(reply) => reply.fmt(f),
            Packet::RelayedRequest(from, request) => write!(f, "from {}: {request:?}", from.node),
            Packet::RelayedReply(to, reply) => write!(f, "for {}: {reply:?}", to.node),
            other => other.fmt(f),
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operation {
            Operation::Command(command) => write!(f, "{:?} {command:?}", self.group),
            Operation::GetTimestamp(_) => f.write_str("GetTimestamp"),
        }
    }
}

//! The events of Raft groups and of the timestamp oracle.

pub use super::raft_ids::{Group, Index, Position, Replica, Term};
use crate::client::{Key, Timestamp};

/// A replica was loaded from disk or created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReplicaStarted {
    /// The Raft group.
    pub group: Group,
    /// The replica.
    pub replica: Replica,
    /// Its current term.
    pub term: Term,
    /// The last index of its log.
    pub last_index: Index,
    /// The index of its state machine.
    pub applied_index: Index,
}

/// The server has started every replica that it found on its disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecoveryFinished;

/// The server found its disk corrupted, and discarded every replica on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DiskWiped;

/// A replica was removed from its group, and the server discarded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReplicaRemoved {
    /// The Raft group.
    pub group: Group,
    /// The replica.
    pub replica: Replica,
}

/// A replica sent its vote. A candidate votes for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VoteCast {
    /// The Raft group.
    pub group: Group,
    /// The voter.
    pub replica: Replica,
    /// The term of the election.
    pub term: Term,
    /// The replica that it voted for.
    pub candidate: Replica,
}

/// A leader adopted a set of voters. The voters that elect it are reported with index zero, before
/// [`LeaderElected`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VotersConfigured {
    /// The Raft group.
    pub group: Group,
    /// The leader's term.
    pub term: Term,
    /// The index of the configuration entry.
    pub index: Index,
    /// The voters.
    pub voters: Box<[Replica]>,
}

/// A leader adopted a joint configuration, in which every decision needs a majority of each set of
/// voters. It takes the place of [`VotersConfigured`], and has the same rule for index zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JointVotersConfigured {
    /// The Raft group.
    pub group: Group,
    /// The leader's term.
    pub term: Term,
    /// The index of the configuration entry.
    pub index: Index,
    /// The sets of voters, usually those before and after the change.
    pub voter_sets: Vec<Box<[Replica]>>,
}

/// A replica won an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeaderElected {
    /// The Raft group.
    pub group: Group,
    /// The leader.
    pub replica: Replica,
    /// The leader's term.
    pub term: Term,
    /// The last entry of its log when it was elected.
    pub last_entry: Position,
}

/// A replica acknowledged its log as durable to a leader, which may be the replica itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LogAcknowledged {
    /// The Raft group.
    pub group: Group,
    /// The replica.
    pub replica: Replica,
    /// The leader's term.
    pub term: Term,
    /// The last entry acknowledged.
    pub entry: Position,
}

/// A replica removed a suffix of its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LogTruncated {
    /// The Raft group.
    pub group: Group,
    /// The replica.
    pub replica: Replica,
    /// Its current term.
    pub term: Term,
    /// The last index that it kept.
    pub last_index: Index,
}

/// A leader advanced its commit index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntryCommitted {
    /// The Raft group.
    pub group: Group,
    /// The leader's term.
    pub term: Term,
    /// The last committed entry.
    pub entry: Position,
}

/// A replica's state machine reached an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntryApplied {
    /// The Raft group.
    pub group: Group,
    /// The applied index.
    pub index: Index,
    /// A hash of every entry up to `index`.
    pub log_hash: u64,
    /// A hash of the state changes that those entries made.
    pub state_hash: u64,
    /// Whether the replica leads, and so has replied to the clients of those entries.
    pub is_leader: bool,
}

/// A replica applied a range split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RangeSplit {
    /// The parent group.
    pub group: Group,
    /// The index of the split entry.
    pub index: Index,
    /// The first key of the child.
    pub split_key: Key,
    /// The child group.
    pub child: Group,
    /// `false` if the server already had a replica of the child.
    pub is_child_created: bool,
}

/// A leader relied on its lease, and so assumed that no later leader exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeaseUsed {
    /// The Raft group.
    pub group: Group,
    /// The leader's term.
    pub term: Term,
    /// One bit per voter, in configuration order, set if the lease assumes that it has not voted since.
    pub lease_voters: u64,
}

/// A leader started to confirm its leadership for a ReadIndex read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadIndexStarted {
    /// The Raft group.
    pub group: Group,
    /// The leader's term.
    pub term: Term,
    /// The number of the read within the term, counted from one.
    pub read_id: u32,
}

/// A follower replied to a ReadIndex round that it knows no later term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadIndexAcknowledged {
    /// The Raft group.
    pub group: Group,
    /// The follower.
    pub replica: Replica,
    /// The leader's term.
    pub term: Term,
}

/// A leader considered its leadership confirmed for a ReadIndex read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadIndexConfirmed {
    /// The Raft group.
    pub group: Group,
    /// The leader's term.
    pub term: Term,
    /// The number of the read within the term, counted from one.
    pub read_id: u32,
}

/// A leader served a read from its state machine, without a log entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadServed {
    /// The Raft group.
    pub group: Group,
    /// The leader's term.
    pub term: Term,
    /// The id from [`ReadIndexStarted`], or `None` for a lease read.
    pub read_id: Option<u32>,
    /// The applied index that the read observed.
    pub index: Index,
    /// The exclusive upper bound of the keys read.
    pub end_key: Key,
}

/// A client sent a request to the timestamp oracle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimestampRequested {
    /// Unique among the client's open requests.
    pub request_id: u32,
}

/// A client received the oracle's reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimestampReceived {
    /// The id from [`TimestampRequested`].
    pub request_id: u32,
    /// The timestamp received.
    pub timestamp: Timestamp,
}

/// At the end of the run, a replica hashed all of its data. [`EntryApplied`] hashes only changes, so
/// it cannot detect data that a checkpoint or a split lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FinalDataHash {
    /// The Raft group.
    pub group: Group,
    /// The applied index.
    pub index: Index,
    /// The hash.
    pub data_hash: u64,
}

/// A replica's state at the end of the run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FinalReplicaState {
    /// The Raft group.
    pub group: Group,
    /// The replica.
    pub replica: Replica,
    /// The index of its state machine.
    pub applied_index: Index,
    /// The voters at that index.
    pub voters: Box<[Replica]>,
}

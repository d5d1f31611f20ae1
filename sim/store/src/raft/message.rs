//! The messages between the replicas of a group.

use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use seedfall_contract::observation::replication::{Group, Index, Position, Replica, Term};
use seedfall_kernel::Instant;

use super::Snapshot;

#[derive(Clone)]
pub(crate) struct Envelope<E> {
    pub group: Group,
    pub from: Replica,
    pub to: Replica,
    /// The sender's term or, in a pre-vote, the term that the candidate would campaign in.
    pub term: Term,
    pub message: Message<E>,
}

#[derive(Clone)]
pub(crate) enum Message<E> {
    RequestVote {
        campaign: CampaignType,
        /// The last entry in the candidate's log.
        last_entry: Position,
    },
    /// Grants a vote. A refusal is not sent: the candidate times out.
    RequestVoteResponse(CampaignType),
    AppendEntries(AppendEntries<E>),
    /// The response to `AppendEntries` and to `InstallSnapshot`.
    AppendEntriesResponse(AppendResult),
    InstallSnapshot(Rc<Snapshot>),
    /// Tells the target of a leadership transfer to campaign at once.
    TimeoutNow,
    /// The response to a request from an earlier term. It carries only the current term.
    StaleTerm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CampaignType {
    /// Asks whether an election would succeed, and changes no replica's term.
    PreVote,
    Election,
    /// An election that the leader requested, so voters do not wait for its lease to expire.
    Transfer,
}

/// Entries for a follower. With no entries it is a heartbeat.
#[derive(Clone)]
pub(crate) struct AppendEntries<E> {
    /// The entry that precedes `entries` in the leader's log.
    pub previous: Position,
    pub entries: Entries<E>,
    pub commit_index: Index,
    pub context: HeartbeatContext,
    /// Whether a read waits for the response, which must then not wait for a sync.
    pub has_pending_read: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum AppendResult {
    /// The follower's durable log matches the leader's up to `match_index`.
    Success {
        match_index: Index,
        context: HeartbeatContext,
    },
    /// The follower lacks the leader's entry at `previous_index`. Its log may match up to
    /// `hint_index`.
    Failure {
        previous_index: Index,
        hint_index: Index,
    },
}

/// When a leader sent an `AppendEntries`. A follower echoes the latest that it has received.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HeartbeatContext {
    /// The number of ReadIndex rounds that the leader had started.
    pub read_round: u32,
    /// On the leader's clock.
    pub send_time: Instant,
}

/// A list of entries that needs no allocation for the most common length, one.
#[derive(Clone)]
pub(crate) enum Entries<E> {
    Inline(E),
    Boxed(Box<[E]>),
}

impl<E: Clone> From<&[E]> for Entries<E> {
    #[inline]
    fn from(entries: &[E]) -> Entries<E> {
        match entries {
            [entry] => Entries::Inline(entry.clone()),
            _ => Entries::Boxed(entries.into()),
        }
    }
}

impl<E> Deref for Entries<E> {
    type Target = [E];

    #[inline]
    fn deref(&self) -> &[E] {
        match self {
            Entries::Inline(entry) => std::slice::from_ref(entry),
            Entries::Boxed(entries) => entries,
        }
    }
}

impl<E: fmt::Debug> fmt::Debug for Envelope<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?} {:?}", self.group, self.term, self.message)
    }
}

impl<E: fmt::Debug> fmt::Debug for Message<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let get_suffix = |campaign: &CampaignType| match campaign {
            CampaignType::PreVote => " pre-vote",
            CampaignType::Election => "",
            CampaignType::Transfer => " transfer",
        };
        match self {
            Message::RequestVote {
                campaign,
                last_entry,
            } => write!(f, "RequestVote{} last={last_entry:?}", get_suffix(campaign)),
            Message::RequestVoteResponse(campaign) => {
                write!(f, "RequestVoteResponse{} granted", get_suffix(campaign))
            }
            Message::AppendEntries(append) => {
                let (previous, commit_index) = (append.previous, append.commit_index);
                write!(f, "AppendEntries prev={previous:?} commit={commit_index} ")?;
                match &append.entries[..] {
                    [] => f.write_str("heartbeat"),
                    [entry] => write!(f, "[{entry:?}]"),
                    entries => write!(f, "[{} entries]", entries.len()),
                }
            }
            Message::AppendEntriesResponse(AppendResult::Success { match_index, .. }) => {
                write!(f, "AppendEntriesResponse match={match_index}")
            }
            Message::AppendEntriesResponse(AppendResult::Failure {
                previous_index,
                hint_index,
            }) => write!(
                f,
                "AppendEntriesResponse rejected prev={previous_index} hint={hint_index}"
            ),
            Message::InstallSnapshot(snapshot) => {
                write!(f, "InstallSnapshot last={:?}", snapshot.metadata.position)
            }
            Message::TimeoutNow => f.write_str("TimeoutNow"),
            Message::StaleTerm => f.write_str("StaleTerm"),
        }
    }
}

//! The boundary between a range and the data that it replicates.
//!
//! Replication knows nothing of transactions, and transactions know nothing of Raft. A command may
//! reach the state machine more than once and at any later time, because routers resend and the
//! network duplicates, so every command must be safe to repeat.

use std::fmt::{self, Debug};
use std::time::Duration;

use seedfall_contract::client::{Key, Timestamp};
use seedfall_kernel::Host;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::transaction;

/// The keys from `start` up to, but without, `end`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub start: Key,
    pub end: Key,
}

impl Span {
    /// The span of one key.
    pub fn of(key: Key) -> Span {
        Span {
            start: key,
            end: key + 1,
        }
    }

    pub fn contains(self, key: Key) -> bool {
        (self.start..self.end).contains(&key)
    }

    pub fn covers(self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

impl Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.end {
            Key::MAX => write!(f, "{}..", self.start),
            end => write!(f, "{}..{end}", self.start),
        }
    }
}

/// Where a call on the state machine happens.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub host: &'a Host,
    pub config: &'a transaction::Config,
    /// The keys that the range holds now.
    pub span: Span,
    /// Whether this replica leads the range. Every replica applies each entry, and applies it
    /// again after a restart.
    pub leading: bool,
}

/// The replicated data of one range. The default is empty, and serde makes its checkpoints.
pub(crate) trait StateMachine: Default + Serialize + DeserializeOwned {
    type Command: Clone + Debug + Serialize + DeserializeOwned;
    type Response: Clone + Debug;
    type Leader: Leader<Self>;

    /// The least span with every key that the command touches. It runs only inside one range.
    fn span(command: &Self::Command) -> Span;

    /// Whether the command goes to [`StateMachine::read`] and not to [`StateMachine::apply`].
    fn is_read_only(command: &Self::Command) -> bool;

    /// Answers a read-only command, on the leader alone, from state no older than the request.
    fn read(&self, command: &Self::Command, place: Place<'_>) -> Self::Response;

    /// Applies a committed command. The change must depend on the state and the command alone.
    fn apply(&mut self, command: &Self::Command, place: Place<'_>) -> Self::Response;

    /// A hash of the state, in constant time, that survives a checkpoint.
    fn fingerprint(&self) -> u64;

    /// Tells the checkers what a leader holds when the run closes.
    fn close(&self, place: Place<'_>);

    /// Gives up the keys from `at` on.
    fn split_off(&mut self, at: Key) -> Self;
}

/// What a leader does with a request.
pub(crate) enum Admission<R> {
    /// Propose it or, if it is a read that needs no log entry, answer it now.
    Proceed,
    /// Answer with this, and run nothing.
    Reply(R),
    /// Ask again when [`Leader::finished`] wakes it, when a timestamp arrives, and after this
    /// long at the latest.
    Park(Duration),
}

/// What a range's leader keeps in memory for one term. It is dropped when the term ends. After a
/// split the parent keeps its own, and the child's first leader starts afresh.
pub(crate) trait Leader<S: StateMachine> {
    /// The replica has won an election.
    fn elected(place: Place<'_>) -> Self;

    /// Whether to fetch a timestamp from the oracle. Asked once, right after the election.
    fn wants_timestamp(&self) -> bool;

    /// Takes the timestamp, which the oracle issued after the election.
    fn on_timestamp(&mut self, timestamp: Timestamp, place: Place<'_>);

    /// Sees each request, and may rewrite it, just before it is proposed or read. By then every
    /// entry of earlier terms is applied. `waited` is the time since the request arrived, and is
    /// zero the first time. Parked requests are asked about again in the order that they arrived.
    fn admit(
        &mut self,
        state: &S,
        command: &mut S::Command,
        waited: Duration,
        place: Place<'_>,
    ) -> Admission<S::Response>;

    /// A command that this leader proposed has been applied, or was refused (`None`) because a
    /// split took its keys. Returns whether to wake the parked requests.
    fn finished(
        &mut self,
        state: &S,
        command: &S::Command,
        response: Option<&S::Response>,
        place: Place<'_>,
    ) -> bool;
}

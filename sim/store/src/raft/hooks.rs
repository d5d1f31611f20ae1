//! The outputs of a Raft replica.

use std::ops::RangeInclusive;
use std::time::Duration;

use seedfall_contract::observation::replication::{Group, Index, Position, Replica, Term};

use super::{Envelope, HardState};

/// A log sequence number: the position just after a write, in the owner's sequence of writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lsn(pub u64);

/// A change to a replica's persistent state.
#[derive(Debug)]
pub(crate) enum Write<'a, E> {
    HardState(HardState),
    /// Adds an entry to the end of the log.
    Append(&'a E),
    /// Removes the entries after this index.
    Truncate(Index),
    /// Removes the entries up to and including this index.
    Compact(Index),
    /// Removes all entries. The log continues after this position.
    Reset(Position),
}

/// A protocol step that checkers need to know of.
#[derive(Debug)]
pub(crate) enum Event<'a> {
    /// The replica's vote for this candidate is durable and takes effect.
    Voted(Replica),
    /// The leader counts these voters from this index on. The index is 0 for those that elected it.
    Configured(Index, &'a [Replica]),
    /// The replica became leader, with its log ending at this position.
    Elected(Position),
    SteppedDown,
    /// The leader may count the replica's log as durable up to this position.
    Stored(Position),
    /// The replica removed the entries after this index.
    Truncated(Index),
    /// The leader's commit index advanced to this position.
    Committed(Position),
    /// The follower received a heartbeat that confirms a read.
    ReadAcknowledged,
}

/// Receives a replica's outputs, and supplies its randomness and mutation switches.
///
/// Outputs are passed as they arise, so the message path needs no intermediate buffer. No method
/// blocks or fails.
pub(crate) trait Hooks<E> {
    /// Sends a message, which may be lost, delayed, reordered or duplicated.
    fn send_message(&mut self, envelope: Envelope<E>);

    /// Queues a write. Writes must become durable in order, and those of one input atomically. The
    /// owner calls [`Raft::on_synced`](super::Raft::on_synced) once the returned LSN is durable.
    fn queue_write(&mut self, group: Group, write: Write<'_, E>) -> Lsn;

    /// Reports an event of `replica`, whose current term is `term`.
    fn report_event(&mut self, group: Group, replica: Replica, term: Term, event: Event<'_>);

    /// Records that the named code path was reached.
    fn hit_probe(&mut self, name: &'static str);

    /// Returns a random election timeout.
    fn sample_timeout(&mut self, range: RangeInclusive<Duration>) -> Duration;

    /// Whether the named mutation, which disables one rule of the protocol, is enabled.
    fn is_mutation_enabled(&self, name: &'static str) -> bool;
}

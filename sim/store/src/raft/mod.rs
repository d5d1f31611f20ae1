//! The Raft consensus protocol, with no I/O.
//!
//! Raft keeps a log of entries identical on a group of replicas. Each replica applies the entries
//! in order to a deterministic state machine, so all of them compute the same state. The group
//! makes progress while a majority of its voters, a *quorum*, can communicate. Every safety
//! argument below rests on one fact: any two quorums share a replica.
//!
//! The names follow Ongaro and Ousterhout's "In Search of an Understandable Consensus Algorithm".
//! The scripts in `tests/scripts` show each mechanism message by message.
//!
//! # Interface
//!
//! A [`Raft`] is one replica. It has no clock, network or disk. Its owner supplies the inputs:
//!
//! | Input | When |
//! |---|---|
//! | [`Raft::step`] | A message arrives |
//! | [`Raft::tick`] | Once per heartbeat interval |
//! | [`Raft::on_synced`] | Earlier writes have become durable |
//! | [`Leader::propose`] | A client submits a command |
//!
//! The outputs are messages, writes and events, which it passes to the owner's [`Hooks`] in the
//! order that they arise. After each input the owner applies the log up to
//! [`Raft::commit_index`].
//!
//! A write takes effect in memory at once, but nothing that depends on it is sent until it is
//! durable: votes and acknowledgements leave from `on_synced`. Otherwise a replica could forget,
//! in a power loss, something that others have already counted.
//!
//! # Terms and elections
//!
//! Time is divided into numbered *terms*, each with at most one leader. Every message carries its
//! sender's term. A replica that sees a later term adopts it and becomes a follower, and a message
//! from an earlier term is rejected.
//!
//! A follower that hears from no leader for a randomised election timeout becomes a candidate: it
//! increments its term, votes for itself and sends `RequestVote`. A replica votes once per term, so
//! only one candidate can collect a quorum. It votes only for a log at least as up to date as its
//! own: a later last term wins, and length breaks a tie. A committed entry is on a quorum, which
//! overlaps the electing quorum, so every leader has every committed entry.
//!
//! Three extensions keep a healthy leader in place. With *pre-vote*, a candidate first asks whether
//! it would win, without changing anyone's term. With *check-quorum*, a leader steps down when a
//! quorum has been silent for an election timeout. And a follower ignores candidates for an
//! election timeout after each message from its leader.
//!
//! # Log replication
//!
//! The leader appends each proposal to its log and sends it in `AppendEntries`, together with the
//! index and term of the preceding entry. A follower accepts the entries only if it has that
//! preceding entry. By induction, two logs that agree on one entry's index and term are identical
//! up to it. After a rejection the leader probes backwards for the last entry in common, and the
//! follower replaces what conflicts with the entries after it.
//!
//! An entry is *committed* once a quorum has stored it and it is from the leader's own term. That
//! commits all earlier entries too. A new leader appends a no-op entry at once, to commit what its
//! predecessors left. The leader sends entries while it is still writing them, and counts its own
//! disk like any follower's.
//!
//! # Snapshots
//!
//! The owner discards applied entries with [`Raft::compact_log`]. A follower that needs a discarded
//! entry gets the whole state machine in `InstallSnapshot` instead.
//!
//! # Membership changes
//!
//! A membership is a log entry, and takes effect as soon as it is appended. Each change adds or
//! removes one replica, so that the quorums before and after it overlap. A new replica first
//! catches up as a *learner*, which no quorum counts.
//!
//! # Leadership transfer
//!
//! The leader stops proposing, waits until the target has its whole log, and sends `TimeoutNow`.
//! The target campaigns at once, and voters do not ignore it.
//!
//! # Reads without a log entry
//!
//! A leader may have been replaced without knowing it, so it must confirm its leadership before it
//! serves a read from its own state. With *ReadIndex* it starts a round of heartbeats, and a quorum
//! of responses proves that no other leader existed when the read arrived. With a [`Lease`] it
//! relies on earlier responses instead, because their senders still ignore candidates. That needs
//! a bound on clock drift.

mod candidate;
mod core;
mod follower;
mod hooks;
mod leader;
mod lease;
mod log;
mod membership;
mod message;
mod node;
mod progress;
mod snapshot;
#[cfg(test)]
mod tests;

pub(crate) use self::core::{Config, HardState};
pub(crate) use hooks::{Event, Hooks, Lsn, Write};
#[cfg(doc)]
use leader::Leader;
pub(crate) use lease::Lease;
pub(crate) use log::{Log, LogEntry};
pub(crate) use membership::Membership;
pub(crate) use message::{Envelope, Message};
pub(crate) use node::Raft;
pub(crate) use snapshot::{Snapshot, SnapshotMetadata, SnapshotRequest};

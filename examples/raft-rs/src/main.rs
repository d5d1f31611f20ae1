//! TiKV's `raft` crate, as published, under the harness: `cargo raft-rs sweep`.
//!
//! The crate is the consensus protocol alone. This adapter adds what any user of it must: a clock,
//! a transport, a log on disk and a state machine. `docs/raft-rs.md` describes what the sweep finds.

mod client;
mod config;
mod log;
mod machine;
mod message;
mod observer;
mod server;

use seedfall::Registry;
use seedfall::checkers::replication::{
    CommittedOnQuorum, DurablePromises, ElectionSafety, LeaderCompleteness, ReplicaAgreement,
};
use seedfall::prelude::*;

use client::Client;
use config::Config;
use message::Message;

/// Mutations of the adapter, to show that a clean sweep could have failed.
const SYNC_SKIPPED: &str = "sync-skipped";
const RECOVERED_RECORD_TRUSTED: &str = "recovered-record-trusted";
const DIRECTORY_NOT_SYNCED: &str = "directory-not-synced";
const VOTE_NOT_PERSISTED: &str = "vote-not-persisted";
const DUPLICATE_APPLIED_AGAIN: &str = "duplicate-applied-again";

struct RaftRs(Config);

impl System for RaftRs {
    type Message = Message;
    type Client = Client;

    const NAME: &str = "raft";
    const MUTATIONS: &[Mutation] = &[
        Mutation::new(SYNC_SKIPPED, "The adapter calls its log durable unsynced"),
        Mutation::new(
            RECOVERED_RECORD_TRUSTED,
            "The adapter syncs the last record that it recovers, and does not write it again",
        ),
        Mutation::new(
            DIRECTORY_NOT_SYNCED,
            "The adapter creates its log file, and never syncs the directory",
        ),
        Mutation::new(
            VOTE_NOT_PERSISTED,
            "The adapter stores the term of a hard state without its vote",
        ),
        Mutation::new(
            DUPLICATE_APPLIED_AGAIN,
            "The adapter applies a command each time that the log has it",
        ),
    ];
    const PROBES: &[Probe] = &[
        Probe::new("command-proposed", "A server proposed a client's command"),
        Probe::new("duplicate-skipped", "The log held a command once more"),
        Probe::new("read-began", "A server asked for a read index"),
        Probe::new("read-served", "A server answered a read at its index"),
        Probe::new("torn-tail-trimmed", "Recovery dropped a partial record"),
    ];

    fn configure(settings: &Settings, _: Load) -> Result<RaftRs, SettingError> {
        Config::read(settings).map(RaftRs)
    }

    fn servers(&self) -> u16 {
        self.0.servers
    }

    fn boot(&self, cx: &Context<Message>) -> Box<dyn Node<Message>> {
        AsyncNode::boot(cx, |io| server::run(io, self.0))
    }

    fn connect(&self, io: Io<Message>) -> Client {
        Client::new(io, self.0)
    }

    /// Without both pre-vote and check-quorum, Raft promises progress only once all has healed.
    fn promise(&self) -> Promise {
        let is_robust = self.0.pre_vote && self.0.check_quorum;
        let minority = (self.0.servers - 1) / 2;
        Promise {
            outsiders: if is_robust { minority } else { 0 },
            ..Promise::default()
        }
    }
}

fn main() -> std::process::ExitCode {
    let mut registry = Registry::new();
    registry
        .program("cargo raft-rs")
        .model::<RaftRs, Register>()
        .checker::<Linearizable<CasRegister>>()
        .checker::<ElectionSafety>()
        .checker::<LeaderCompleteness>()
        .checker::<CommittedOnQuorum>()
        .checker::<DurablePromises>()
        .checker::<ReplicaAgreement>()
        .scenario("chaos", include_str!("../scenarios/chaos.toml"))
        .scenario("log-reads", include_str!("../scenarios/log-reads.toml"))
        .scenario("read-index", include_str!("../scenarios/read-index.toml"));
    seedfall::cli::main(registry)
}

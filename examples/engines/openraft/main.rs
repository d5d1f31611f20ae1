//! openraft: a replicated key-value service on tokio's sockets and real files, with snapshots and
//! membership changes.
//!
//! | Module | Job |
//! |---|---|
//! | `server`, `client`, `rpc` | The service, its client and their transport |
//! | `log`, `machine` | The log and the state machine, each with a file |
//! | `api` | openraft's types and traits, in one version |
//! | `observer` | The events for the Raft checkers. The service works without it |

#[cfg(feature = "v0_9")]
extern crate openraft_0_9 as openraft;

#[cfg_attr(feature = "v0_9", path = "api_0_9.rs")]
#[cfg_attr(not(feature = "v0_9"), path = "api_0_10.rs")]
mod api;
mod client;
mod log;
mod machine;
mod observer;
mod rpc;
mod server;

use engines_common::seedfall::checkers::replication::*;
use engines_common::seedfall::prelude::*;
use engines_common::seedfall::process::Cluster;

fn create_test() -> Test {
    Cluster::new()
        .name("openraft")
        .servers(7, server::run_server)
        .workload::<Register>(client::run_client)
        .setting("snapshot_logs_since_last", 20, 1..=5_000)
        .setting("snapshot_max_chunk_size", 4_096, 1..=4_096)
        .setting("max_in_snapshot_log_to_keep", 5, 0..=1_000)
        .setting("max_payload_entries", 300, 1..=300)
        .setting("enable_pre_vote", 0, 0..=1)
        .setting("membership_interval_ms", 0, 0..=10_000)
        .sometimes(
            "snapshot-installed",
            "A server installed its leader's snapshot",
        )
        .sometimes(
            "membership-changed",
            "A leader completed a change of the voters",
        )
        .sometimes("log-truncated", "A server dropped conflicting entries")
        .probe(
            "membership-appended",
            "A server appended a membership entry",
        )
        .probe("vote-saved", "A server stored a vote")
        .mutation(
            "log-not-synced",
            "The log reports a record as durable without a sync",
        )
        .mutation(
            "replacement-not-synced",
            "A file replaces another before it is synced",
        )
        .mutation(
            "read-not-confirmed",
            "A leader serves a read without asking a quorum",
        )
        .test()
        .checker::<Linearizable<CasRegister>>()
        .checker::<ElectionSafety>()
        .checker::<LeaderCompleteness>()
        .checker::<CommittedOnQuorum>()
        .checker::<DurablePromises>()
        .checker::<ReplicaAgreement>()
        .set("process.servers", "{ between = [3, 7] }")
        .set("process.snapshot_logs_since_last", "{ any = [3, 20, 100] }")
        .set("process.snapshot_max_chunk_size", "{ any = [32, 4096] }")
        .set(
            "process.max_in_snapshot_log_to_keep",
            "{ any = [0, 5, 50] }",
        )
        .set("process.max_payload_entries", "{ any = [1, 4, 300] }")
        .set("process.enable_pre_vote", "{ any = [0, 1] }")
        .set("process.membership_interval_ms", "{ any = [0, 200, 1000] }")
        .set("patience", "20s")
        .set("workload.clients", 3)
        .set("workload.think", "100ms")
}

fn main() -> std::process::ExitCode {
    engines_common::run_cli(create_test())
}

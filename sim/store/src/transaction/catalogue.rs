//! The mutations and probes of transactions, on the client and in the ranges.

use seedfall_kernel::{Mutation, Probe};

pub(crate) const MUTATIONS: &[Mutation] = &[
    Mutation::new(
        "read-ignores-pending-lock",
        "A read returns the older value though an earlier transaction's prewrite holds the key",
    ),
    Mutation::new(
        "lock-expiry-by-applier-clock",
        "The status check compares a lock's expiry with each replica's wall clock, not the time in the command",
    ),
    Mutation::new(
        "lock-expiry-by-client-clock",
        "Clients set and check lock expiry with their wall clocks, so a fast client's lock outlasts healing",
    ),
    Mutation::new(
        "rollback-leaves-no-marker",
        "A rollback only unlocks the key, so a late prewrite of that transaction is accepted",
    )
    .seen_in("https://github.com/tikv/tikv/issues/921"),
    Mutation::new(
        "absent-primary-aborted-without-marker",
        "A primary that was never prewritten is declared rolled back, yet stays open to its prewrite",
    )
    .seen_in("https://github.com/tikv/tikv/pull/5673"),
    Mutation::new(
        "prewrite-skips-conflict-check",
        "A prewrite is accepted though the key has a commit newer than the transaction's snapshot",
    ),
    Mutation::new(
        "scan-shows-own-deleted-key",
        "A scan takes in the transaction's own puts, but not its deletes",
    ),
    Mutation::new(
        "for-update-locks-nothing",
        "An optimistic transaction treats a read for update as a plain read",
    ),
    Mutation::new(
        "conflict-retry-replays-old-writes",
        "After a conflict the client commits its buffered writes in a new transaction, without reading again",
    )
    .seen_in("https://jepsen.io/analyses/tidb-2.1.7"),
    Mutation::new(
        "cleanup-after-unknown-commit",
        "Silence after the primary's commit is taken for failure, and every key is rolled back",
    )
    .seen_in("https://github.com/pingcap/tidb/pull/3420"),
    Mutation::new(
        "orphan-secondary-never-resolved",
        "A secondary lock whose primary never arrived counts as alive for ever",
    )
    .seen_in("https://github.com/tikv/client-rust/issues/543"),
    Mutation::new(
        "max-ts-stale-on-new-leader",
        "A new leader's timestamp cache leaves out the reads that earlier leaders served",
    )
    .seen_in("https://github.com/tikv/tikv/pull/8468"),
    Mutation::new(
        "read-overtakes-stamped-write",
        "A read is served while a write that will commit beneath it is still on its way through the log",
    ),
    Mutation::new(
        "retried-prewrite-misses-own-commit",
        "A resent write that finds the key locked answers with a conflict, though its first copy has committed",
    )
    .seen_in("https://github.com/tikv/tikv/commit/c038c4cfbd9d8d394bdbb306d80ed872cbe81a77"),
    Mutation::new(
        "commit-overwrites-rollback-marker",
        "A commit erases the rollback marker that another transaction left at the same timestamp",
    )
    .seen_in("https://github.com/tikv/tikv/commit/25b77c440f2ef40ee9c02cfaebf4b57793794e7a"),
    Mutation::new(
        "async-prewrite-timeout-means-abort",
        "Silence after a write that can itself commit the transaction is taken for failure",
    )
    .seen_in("https://github.com/pingcap/tidb/pull/20150"),
    Mutation::new(
        "refused-write-left-unsealed",
        "One refusal of such a write is taken for failure, though another copy of it may be accepted",
    ),
    Mutation::new(
        "secondary-probe-leaves-no-marker",
        "Recovery counts an unwritten key against an async commit, yet leaves it open to the prewrite",
    )
    .seen_in("https://github.com/pingcap/tidb/pull/18467"),
    Mutation::new(
        "locking-read-returns-snapshot",
        "A pessimistic lock is granted with the snapshot's value, though the key has a newer one",
    ),
    Mutation::new(
        "lock-wait-outlasts-request",
        "A lock request stays queued until its client has timed out, so nobody checks on a dead holder",
    ),
    Mutation::new(
        "commit-skips-read-refresh",
        "A serializable transaction commits without checking that its reads still hold",
    ),
    Mutation::new(
        "refresh-misses-phantom",
        "A refresh checks only the keys that had a value when they were read",
    ),
    Mutation::new(
        "refresh-ignores-pending-lock",
        "A refresh passes over a prewrite that may commit beneath it",
    ),
    Mutation::new(
        "refresh-skips-timestamp-cache",
        "A refresh is not remembered as a read, so a later write can commit beneath it",
    ),
    Mutation::new(
        "gc-drops-delete-before-older-values",
        "A batch of collection discards a deletion and ends while values beneath it remain",
    )
    .seen_in("https://github.com/tikv/tikv/commit/e94477a488dff3c472b874ca399e3918498bf1df"),
    Mutation::new(
        "read-below-safe-point-succeeds",
        "A read of one key is answered though its snapshot is older than the safe point",
    )
    .seen_in("https://github.com/pingcap/tidb/pull/14459"),
    Mutation::new(
        "gc-skips-lock-resolution",
        "Records are collected while locks below the safe point still depend on them",
    ),
    Mutation::new(
        "gc-keeps-rollback-markers",
        "The collector discards old values, and never a rollback marker",
    ),
    Mutation::new(
        "heartbeat-extends-nothing",
        "A heartbeat is acknowledged, and the lock expires when it would have",
    ),
    Mutation::new(
        "fan-out-unbounded",
        "A large transaction sends every key's command at once, and they queue past their timeout",
    ),
    Mutation::new(
        "unlock-wakes-no-waiter",
        "A queued lock request sleeps on after the key has been released",
    ),
];

pub(crate) const PROBES: &[Probe] = &[
    Probe::new("read-sent", "A client is about to send a get or a scan"),
    Probe::new(
        "prewrite-sent",
        "A client is about to send a transaction's first prewrite",
    ),
    Probe::new(
        "prewrite-applied",
        "A leader has prewritten a key, and is about to answer",
    ),
    Probe::new(
        "primary-prewritten",
        "A client has prewritten the primary, and no secondary yet",
    ),
    Probe::new(
        "all-prewritten",
        "A client has prewritten every key, and has no commit timestamp yet",
    ),
    Probe::new(
        "commit-sent",
        "A client is about to send the primary's commit",
    ),
    Probe::new(
        "commit-applied",
        "A leader has committed a key, and is about to answer",
    ),
    Probe::new(
        "primary-committed",
        "A client is past the commit point, and has committed no secondary yet",
    ),
    Probe::new(
        "commit-unknown",
        "A client could not learn whether its transaction committed",
    ),
    Probe::new(
        "rollback-sent",
        "A client is about to roll back its own keys",
    ),
    Probe::new(
        "rollback-applied",
        "A leader has rolled a key back, and is about to answer",
    ),
    Probe::new(
        "status-check-sent",
        "A client met a lock, and is about to ask its primary",
    ),
    Probe::new(
        "lock-expired",
        "A status check found the primary's lock expired",
    ),
    Probe::new(
        "absent-primary-rolled-back",
        "A status check rolled back a primary that was never prewritten",
    ),
    Probe::new(
        "lock-rolled-forward",
        "A client is about to commit another transaction's lock",
    ),
    Probe::new(
        "lock-rolled-back",
        "A client is about to roll back another transaction's lock",
    ),
    Probe::new(
        "lock-resolved-after-leader-change",
        "A leader was asked about a transaction older than any that it has prewritten for",
    ),
    Probe::new(
        "late-lock-refused",
        "A transaction tried to lock a key on which it had already ended",
    ),
    Probe::new(
        "late-commit-refused",
        "A transaction tried to commit after it was rolled back",
    ),
    Probe::new(
        "span-cut-by-split",
        "A scan, refresh or collection found that its range had split",
    ),
    Probe::new(
        "one-phase-sent",
        "A client is about to send a one-phase commit",
    ),
    Probe::new(
        "one-phase-applied",
        "A leader has committed in one phase, and is about to answer",
    ),
    Probe::new(
        "one-phase-cut-by-split",
        "A one-phase commit found its keys in two ranges",
    ),
    Probe::new(
        "async-committed",
        "An async commit is acknowledged, and has no commit record yet",
    ),
    Probe::new(
        "seal-sent",
        "A client is about to settle whether a key was prewritten",
    ),
    Probe::new(
        "unwritten-key-sealed",
        "A key was closed to a prewrite that had not arrived",
    ),
    Probe::new(
        "async-commit-recovered",
        "Recovery found every key prewritten, and is about to commit",
    ),
    Probe::new(
        "async-commit-abandoned",
        "Recovery found a key unwritten, and is about to roll back",
    ),
    Probe::new(
        "commit-met-rollback-marker",
        "A commit timestamp equalled the start of a rolled-back transaction",
    ),
    Probe::new(
        "read-awaited-write",
        "A read waited for a write that may commit beneath it",
    ),
    Probe::new(
        "lock-request-sent",
        "A client is about to ask for a pessimistic lock",
    ),
    Probe::new(
        "lock-request-queued",
        "A leader made a lock request wait for the holder",
    ),
    Probe::new(
        "pessimistic-lock-applied",
        "A leader has granted a pessimistic lock, and is about to answer",
    ),
    Probe::new(
        "pessimistic-lock-refused",
        "A lock request went through the log, only to be refused",
    ),
    Probe::new(
        "deadlock-found",
        "A transaction gave up because its wait closed a cycle",
    ),
    Probe::new(
        "heartbeat-sent",
        "A client is about to extend its primary's lock",
    ),
    Probe::new(
        "refresh-sent",
        "A serializable transaction is about to check one of its reads",
    ),
    Probe::new(
        "refresh-failed",
        "A serializable transaction found a read overwritten",
    ),
    Probe::new(
        "commit-pushed",
        "A reader pushed a serializable write, which must refresh again",
    ),
    Probe::new("gc-began", "The collector is about to fence the ranges"),
    Probe::new(
        "gc-met-lock",
        "The collector found a lock below the safe point",
    ),
    Probe::new(
        "gc-batch-filled",
        "A batch of collection ended with garbage left",
    ),
    Probe::new("gc-finished", "The collector finished a round"),
    Probe::new(
        "snapshot-too-old",
        "A transaction failed because it began below the safe point",
    ),
];
